//! Values of any plain type, handed between the planes of a block.

use crate::{Argument, block, device, intrinsic::only_in_kernels, plane};
use biplane_front::{Flow, Intrinsic};
use biplane_ir::{Type, Value};
use std::marker::PhantomData;

/// One value from each plane of the block. [`block::exchange`] lends it.
#[device]
pub struct PlaneValues<T> {
    /// The start of an array for each number in a `T`, with an element for each plane.
    memory: &'static u8,
    value: PhantomData<T>,
}

#[device]
impl<T: Argument + Copy> PlaneValues<T> {
    /// The value from one plane. It faults unless that is below [`plane::count`].
    #[track_caller]
    pub fn get(&self, index: usize) -> T {
        assert!(index < plane::count(), "the block has {} planes, so none has the index {index}", plane::count());
        read::<T>(self.memory, index)
    }
}

/// Lets every thread read the value that the last lane of each plane passes, and gives what `reader` gives.
///
/// The value need not be [`Shareable`](block::Shareable): tuples, options and `#[device]` types will do. Every thread
/// of the block must reach it. It has a barrier before the reads and one after, so it may be called in a loop.
#[device]
pub fn exchange<T: Argument + Copy, R>(value: T, reader: impl FnOnce(&PlaneValues<T>) -> R) -> R {
    let memory = allocate(value);
    if plane::lane() == plane::width() - 1 || block::thread() == block::size() - 1 {
        write(memory, plane::index(), value);
    }
    block::sync();
    let result = reader(&PlaneValues::<T> { memory, value: PhantomData });
    block::sync();
    result
}

/// Where the array for each of these numbers starts, and where the last ends.
fn starts(call: &mut Intrinsic<'_>, types: &[Type]) -> (Vec<u64>, u64) {
    let kernel = call.builder().kernel();
    let (planes, mut end) = (u64::from(kernel.geometry.threads().div_ceil(kernel.target.plane_width)), 0);
    let place = |ty: &Type| {
        let start = end;
        end += (planes * u64::from(ty.bytes())).next_multiple_of(biplane_ir::SHARED_ALIGN.into());
        start
    };
    (types.iter().map(place).collect(), end)
}

fn types_of(call: &mut Intrinsic<'_>, position: usize) -> Vec<Type> {
    call.arg(position).into_iter().map(|part| call.builder().kernel().ty(part)).collect()
}

/// The address of each number of one plane's value. The first two arguments are the memory and the plane.
fn addresses(call: &mut Intrinsic<'_>, types: &[Type]) -> Vec<Value> {
    let (starts, memory, plane, b) = (starts(call, types).0, call.value(0), call.value(1), call.builder());
    let address = |(start, ty): (u64, &Type)| {
        let array = b.offset_bytes(memory, start);
        b.offset(array, plane, ty.bytes().into())
    };
    starts.into_iter().zip(types).map(address).collect()
}

fn lower_allocate(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
    let types = types_of(call, 0);
    let bytes = starts(call, &types).1;
    Ok(vec![call.builder().shared(bytes.max(1), 1)])
}

fn lower_write(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
    let types = types_of(call, 2);
    for (address, part) in addresses(call, &types).into_iter().zip(call.arg(2)) {
        call.builder().store(address, part);
    }
    Ok(Vec::new())
}

fn lower_read(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
    let types = call.result_types();
    Ok(addresses(call, &types).into_iter().zip(types).map(|(address, ty)| call.builder().load(address, ty)).collect())
}

#[device(lower = lower_allocate)]
fn allocate<T: Argument>(_like: T) -> &'static u8 {
    only_in_kernels("block::exchange")
}

#[device(lower = lower_write)]
fn write<T: Argument>(_memory: &u8, _plane: usize, _value: T) {
    only_in_kernels("block::exchange")
}

#[device(lower = lower_read)]
fn read<T: Argument>(_memory: &u8, _plane: usize) -> T {
    only_in_kernels("block::exchange")
}
