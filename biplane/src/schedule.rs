//! Hints on when instructions are issued, memory is fetched and launches start. They never change a result, so a card
//! that takes no such hints ignores them.

use crate::{
    device,
    intrinsic::{issue, only_in_kernels},
};
use biplane_front::{Flow, Intrinsic};
use biplane_ir::{
    Value,
    asynchronous::{AsyncOp, InstructionClass},
};

/// A kind of instruction. It must be a constant.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Each lane's own arithmetic.
    Arithmetic,
    /// Matrix instructions.
    Matrix,
    /// Loads from global memory.
    GlobalRead,
    /// Stores to global memory.
    GlobalWrite,
    /// Loads from shared memory.
    SharedRead,
    /// Stores to shared memory.
    SharedWrite,
}

/// The compiler moves no instruction across this.
#[device(lower = |call| issue(call, AsyncOp::ScheduleBarrier))]
pub fn barrier() {
    only_in_kernels("schedule::barrier")
}

fn lower_group(call: &mut Intrinsic<'_>, count: u32) -> Flow<Vec<Value>> {
    use InstructionClass::*;
    let class = [Arithmetic, Matrix, GlobalRead, GlobalWrite, SharedRead, SharedWrite][call.variant(0)?];
    issue(call, AsyncOp::ScheduleGroup { class, count })
}

/// Asks for `COUNT` instructions of a class next. A row of these interleaves the instructions that come before it.
#[device(lower = |call| lower_group(call, COUNT))]
#[allow(unused_variables)]
pub fn group<const COUNT: u32>(class: Class) {
    only_in_kernels("schedule::group")
}

/// Sets this plane's priority among those of its processor, from 0, which it starts with, to 3.
#[device(lower = |call| issue(call, AsyncOp::Priority(LEVEL.min(3))))]
pub fn priority<const LEVEL: u32>() {
    only_in_kernels("schedule::priority")
}

fn lower_prefetch(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
    let pointer = call.value(0);
    call.builder().issue(AsyncOp::Prefetch, &[pointer]);
    Ok(Vec::new())
}

/// Starts to bring an element of a buffer, and its neighbours, into the cache that all processors share.
#[device(lower = lower_prefetch)]
#[allow(unused_variables)]
pub fn prefetch<T>(element: &T) {
    only_in_kernels("schedule::prefetch")
}

/// Gives the kernel a head start in a [`Graph`](crate::Graph): what comes before this may run while earlier launches
/// still do.
///
/// Put loads of weights before it, and loads of those launches' results after it. A launch gets no head start if it
/// would read such a result early, and a thread that comes to a write first waits there.
#[device(lower = |call| issue(call, AsyncOp::AwaitEarlier))]
pub fn wait_for_earlier() {
    only_in_kernels("schedule::wait_for_earlier")
}

/// Lets the next launch take its [head start](wait_for_earlier) once every block has got here. Otherwise that is when
/// the last block ends.
#[device(lower = |call| issue(call, AsyncOp::AdmitLater))]
pub fn admit_later() {
    only_in_kernels("schedule::admit_later")
}
