//! Matrices in global memory, and the copy engine (TMA) that moves tiles of them.
//!
//! [`View`] serves on every card. The functions here need [`Feature::TensorCopies`]; a kernel that is to run anywhere
//! uses a [`Pipeline`](crate::pipeline::Pipeline).

use crate::{
    barrier::Barrier,
    cluster::{Cluster, Line},
    device,
    intrinsic::{issue, only_in_kernels},
    mma::Element,
    tile::{Arrangement, Tile},
};
use biplane_front::{Flow, Intrinsic};
use biplane_ir::{
    Value,
    asynchronous::{AsyncOp, Peers},
    target::Feature,
};

pub use crate::view::View;
pub(crate) use crate::view::window;

/// Whether the card has a copy engine. It is a constant of the compiled kernel.
#[device(lower = |call| crate::intrinsic::has(call, Feature::TensorCopies))]
pub fn is_available() -> bool {
    only_in_kernels("tma::is_available")
}

fn lower_load<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement>(
    call: &mut Intrinsic<'_>,
    peers: [usize; 2],
) -> Flow<Vec<Value>> {
    let (args, b) = ([vec![call.value(0), call.value(4)], window(call, 1)].concat(), call.builder());
    let [count, stride] = [b.size(peers[0])?, b.size(peers[1])?].map(|number| number.try_into().unwrap_or(u32::MAX));
    b.issue(
        AsyncOp::LoadTile { layout: Tile::<T, ROWS, COLUMNS, L>::layout(b)?, peers: Peers { count, stride } },
        &args,
    );
    Ok(Vec::new())
}

/// Starts to fill a tile with the elements from `[row, column]` on, and with zeros past the matrix's edges. One thread
/// calls it. The tile's bytes, zeros and all, count towards the barrier's phase.
#[device(lower = |call| lower_load::<T, ROWS, COLUMNS, L>(call, [1, 1]))]
#[allow(unused_variables)]
pub fn load<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement>(
    tile: Tile<T, ROWS, COLUMNS, L>,
    matrix: &[T],
    view: View,
    corner: [usize; 2],
    barrier: Barrier,
) {
    only_in_kernels("tma::load")
}

/// As [`load`], for a tile that all the blocks of a cluster need. One thread of each calls it, and fetches its block's
/// share of the rows for all. Each block's barrier gets the whole tile's bytes.
#[device(lower = |call| lower_load::<T, ROWS, COLUMNS, L>(call, [BLOCKS, 1]))]
#[allow(unused_variables)]
pub fn multicast<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement, const BLOCKS: usize>(
    tile: Tile<T, ROWS, COLUMNS, L>,
    matrix: &[T],
    view: View,
    corner: [usize; 2],
    barrier: Barrier,
    cluster: Cluster<BLOCKS>,
) {
    only_in_kernels("tma::multicast")
}

/// As [`multicast`], for a tile that only this block's line of its cluster needs.
#[device(lower = |call| lower_load::<T, ROWS, COLUMNS, L>(call, [COUNT, STRIDE]))]
#[allow(unused_variables)]
pub fn multicast_along<
    T: Element,
    const ROWS: usize,
    const COLUMNS: usize,
    L: Arrangement,
    const COUNT: usize,
    const STRIDE: usize,
>(
    tile: Tile<T, ROWS, COLUMNS, L>,
    matrix: &[T],
    view: View,
    corner: [usize; 2],
    barrier: Barrier,
    line: Line<COUNT, STRIDE>,
) {
    only_in_kernels("tma::multicast_along")
}

fn lower_store<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement>(
    call: &mut Intrinsic<'_>,
    adds: bool,
) -> Flow<Vec<Value>> {
    let (args, b) = ([vec![call.value(0)], window(call, 1)].concat(), call.builder());
    b.issue(AsyncOp::StoreTile { layout: Tile::<T, ROWS, COLUMNS, L>::layout(b)?, adds }, &args);
    issue(call, AsyncOp::CommitStores)
}

/// Starts to copy a tile to the matrix at `[row, column]`, but for what lies past its edges. One thread calls it, and
/// [waits](wait_for_tiles) before the tile is written again or the block ends.
#[device(lower = |call| lower_store::<T, ROWS, COLUMNS, L>(call, false))]
#[allow(unused_variables)]
pub fn store<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement>(
    tile: Tile<T, ROWS, COLUMNS, L>,
    matrix: &mut [T],
    view: View,
    corner: [usize; 2],
) {
    only_in_kernels("tma::store")
}

/// As [`store`], but adds each element to the matrix's, atomically. The elements are `f16`, `bf16`, `f32`, `i32` or
/// `u32`. Floats that several blocks add to are summed in no fixed order, and subnormal `f32`s count as zero.
#[device(lower = |call| lower_store::<T, ROWS, COLUMNS, L>(call, true))]
#[allow(unused_variables)]
pub fn add<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement>(
    tile: Tile<T, ROWS, COLUMNS, L>,
    matrix: &mut [T],
    view: View,
    corner: [usize; 2],
) {
    only_in_kernels("tma::add")
}

/// Waits until all but the latest `PENDING` of this thread's stores have read their tiles. That comes sooner than their
/// end, and is all that it takes to write a tile again or to end the block.
#[device(lower = |call| issue(call, AsyncOp::WaitStores { pending: PENDING, reads_only: true }))]
pub fn wait_for_tiles<const PENDING: u32>() {
    only_in_kernels("tma::wait_for_tiles")
}

/// Waits until all but the latest `PENDING` of this thread's stores have ended, so that it can use what they wrote.
#[device(lower = |call| issue(call, AsyncOp::WaitStores { pending: PENDING, reads_only: false }))]
pub fn wait_for_stores<const PENDING: u32>() {
    only_in_kernels("tma::wait_for_stores")
}

/// The proxy fence: lets stores and warpgroups' products see what this thread has written to shared memory. Each
/// thread that writes calls it, before the barrier.
#[device(lower = |call| issue(call, AsyncOp::ProxyFence))]
pub fn fence() {
    only_in_kernels("tma::fence")
}
