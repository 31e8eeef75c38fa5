//! Matrices in global memory, and the copy engine (TMA) that moves tiles of them.
//!
//! [`View`] serves on every card. The functions here need [`Feature::TensorCopies`]; a kernel that is to run anywhere
//! uses a [`Pipeline`](crate::pipeline::Pipeline).

use crate::{
    barrier::Barrier,
    cluster::Cluster,
    device,
    intrinsic::{issue, only_in_kernels},
    mma::Element,
    tile::{Arrangement, Tile},
};
use biplane_front::{Flow, Intrinsic};
use biplane_ir::{Value, asynchronous::AsyncOp, target::Feature};

pub use crate::view::View;
pub(crate) use crate::view::window;

/// Whether the card has a copy engine. It is a constant of the compiled kernel.
#[device(lower = |call| crate::intrinsic::has(call, Feature::TensorCopies))]
pub fn is_available() -> bool {
    only_in_kernels("tma::is_available")
}

fn lower_load<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement>(
    call: &mut Intrinsic<'_>,
    multicast: bool,
) -> Flow<Vec<Value>> {
    let (args, b) = ([vec![call.value(0), call.value(4)], window(call, 1)].concat(), call.builder());
    b.issue(AsyncOp::LoadTile { layout: Tile::<T, ROWS, COLUMNS, L>::layout(b)?, multicast }, &args);
    Ok(Vec::new())
}

/// Starts to fill a tile with the elements from `[row, column]` on, and with zeros past the matrix's edges. One thread
/// calls it. The tile's bytes, zeros and all, count towards the barrier's phase.
#[device(lower = |call| lower_load::<T, ROWS, COLUMNS, L>(call, false))]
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
#[device(lower = |call| lower_load::<T, ROWS, COLUMNS, L>(call, true))]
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

fn lower_store<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement>(
    call: &mut Intrinsic<'_>,
) -> Flow<Vec<Value>> {
    let (args, b) = ([vec![call.value(0)], window(call, 1)].concat(), call.builder());
    b.issue(AsyncOp::StoreTile(Tile::<T, ROWS, COLUMNS, L>::layout(b)?), &args);
    issue(call, AsyncOp::CommitStores)
}

/// Starts to copy a tile to the matrix at `[row, column]`, but for what lies past its edges. One thread calls it, and
/// [waits](wait_for_stores) before the tile is written again or the block ends.
#[device(lower = lower_store::<T, ROWS, COLUMNS, L>)]
#[allow(unused_variables)]
pub fn store<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement>(
    tile: Tile<T, ROWS, COLUMNS, L>,
    matrix: &mut [T],
    view: View,
    corner: [usize; 2],
) {
    only_in_kernels("tma::store")
}

/// Waits until all but the latest `PENDING` of this thread's stores have ended.
#[device(lower = |call| issue(call, AsyncOp::WaitStores { pending: PENDING }))]
pub fn wait_for_stores<const PENDING: u32>() {
    only_in_kernels("tma::wait_for_stores")
}

/// The proxy fence: lets stores and warpgroups' products see what this thread has written to shared memory. Each
/// thread that writes calls it, before the barrier.
#[device(lower = |call| issue(call, AsyncOp::ProxyFence))]
pub fn fence() {
    only_in_kernels("tma::fence")
}
