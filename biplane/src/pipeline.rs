//! Copies of tiles from global to shared memory that run ahead of their use, in the best way that the card has.
//!
//! ```
//! use biplane::{pipeline::{Pipeline, View}, prelude::*, tile::Tiles};
//!
//! #[kernel]
//! fn column_sums(x: &[f32], sums: &mut [f32], rows: usize) {
//!     let (view, tiles, mut sum) = (View::new(rows, sums.len()), Tiles::<f32, 16, 64, 3>::shared(), 0.0);
//!     let first = 64 * block::index();
//!     Pipeline::<3>::new().run(
//!         rows.div_ceil(16),
//!         |step, fill| fill.copy(tiles, x, view, [16 * step, first]),
//!         |_, stage| {
//!             for row in 0..16 {
//!                 sum += tiles.at(stage).get(row, block::thread());
//!             }
//!         },
//!     );
//!     if first + block::thread() < sums.len() {
//!         sums[first + block::thread()] = sum;
//!     }
//! }
//!
//! let device = Device::open()?;
//! let (x, mut sums) = (device.upload(&[1.0; 50 * 100])?, device.zeros(100)?);
//! device.launch(Grid::new(2, 64), column_sums(&x, &mut sums, 50))?;
//! assert_eq!(sums.to_vec()?, [50.0; 100]);
//! # Ok::<(), biplane::Error>(())
//! ```

use crate::{
    barrier::{Barrier, Barriers, Turn},
    block,
    comptime::value,
    device,
    intrinsic::{issue, only_in_kernels},
    mma::Element,
    tile::{Arrangement, Tile, Tiles},
    tma,
};
use biplane_front::{Flow, Intrinsic};
use biplane_ir::{Value, asynchronous::AsyncOp, target::Feature};

pub use crate::tma::View;

const MAX_STAGES: usize = 64;

/// Fills `STAGES` sets of tiles in turn. There are at least two.
#[device]
pub struct Pipeline<const STAGES: usize> {
    barriers: Barriers<STAGES>,
    turn: Turn<STAGES>,
}

/// Takes the copies of one step.
#[device]
#[derive(Clone, Copy)]
pub struct Fill<const STAGES: usize> {
    stage: usize,
    barrier: Barrier,
    /// Whether the copies have started, and are now to leave the registers.
    lands: bool,
}

#[device]
impl<const STAGES: usize> Fill<STAGES> {
    /// Copies the elements from `[row, column]` on to this step's tile, with zeros past the matrix's edges.
    pub fn copy<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement>(
        self,
        tiles: Tiles<T, ROWS, COLUMNS, STAGES, L>,
        matrix: &[T],
        view: View,
        corner: [usize; 2],
    ) {
        if self.lands {
            land_tile(tiles, self.stage % value::<STAGES>());
        } else {
            start_tile(tiles, self.stage % value::<STAGES>(), self.barrier, matrix, view, corner);
        }
    }
}

#[device]
#[allow(clippy::new_without_default)]
impl<const STAGES: usize> Pipeline<STAGES> {
    /// Every thread of the block must reach this, as it must a barrier.
    pub fn new() -> Self {
        let barriers = Barriers::<STAGES>::reserve();
        if tma::is_available() {
            barriers.init(1);
        }
        Self { barriers, turn: Turn::<STAGES>::first() }
    }

    /// Calls `consume` with each step and the stage that holds its tiles, once they have arrived.
    ///
    /// `copies` says what a step needs. It is called ahead of time, and perhaps twice, so it should do nothing else.
    /// Every thread of the block must reach this, and ask for the same copies.
    pub fn run(&mut self, steps: usize, copies: impl Fn(usize, Fill<STAGES>), mut consume: impl FnMut(usize, usize)) {
        let (ahead, barriers) = (lead::<STAGES>(), self.barriers);
        let start = |step: usize, stage: usize| {
            if step < steps {
                let barrier = barriers.at(stage % value::<STAGES>());
                copies(step, Fill::<STAGES> { stage, barrier, lands: false });
                if tma::is_available() && block::thread() == 0 {
                    barrier.arrive();
                }
            }
            commit_copies();
        };
        for step in 0..ahead {
            start(step, self.turn.stage() + step);
        }
        for step in 0..steps {
            let stage = self.turn.stage();
            let barrier = barriers.at(stage);
            if goes_through_registers() {
                copies(step, Fill::<STAGES> { stage, barrier, lands: true });
            }
            wait::<STAGES>();
            if tma::is_available() {
                barrier.wait(self.turn.lap());
            }
            // This also tells that the step before is done with its stage.
            block::sync();
            start(step + ahead, stage + ahead);
            consume(step, stage);
            self.turn.advance();
        }
        block::sync();
    }
}

/// How many steps the copies can be ahead: one, unless a barrier leaves them running.
fn lead_of(call: &mut Intrinsic<'_>, stages: usize) -> Flow<u32> {
    let stages = call.builder().size(stages)?;
    if !(2..=MAX_STAGES).contains(&stages) {
        return call.refuse(format!("a pipeline has 2 to {MAX_STAGES} stages, not {stages}"));
    }
    Ok(if call.builder().kernel().target.has(Feature::AsyncCopies) { stages as u32 - 1 } else { 1 })
}

#[device(lower = |call| lead_of(call, STAGES).and_then(|lead| crate::intrinsic::size(call, |_| lead)))]
fn lead<const STAGES: usize>() -> usize {
    only_in_kernels("Pipeline::run")
}

#[device(lower = |call| lead_of(call, STAGES).and_then(|lead| issue(call, AsyncOp::WaitCopies { pending: lead - 1 })))]
fn wait<const STAGES: usize>() {
    only_in_kernels("Pipeline::run")
}

/// Closes a group of the copies that this thread has [started](Tile::start_copy).
#[device(lower = |call| issue(call, AsyncOp::CommitCopies))]
pub fn commit_copies() {
    only_in_kernels("pipeline::commit_copies")
}

/// Waits until all but the latest `PENDING` of this thread's groups have ended. After the next barrier, other threads
/// and warpgroups' products see what they brought, and all else that this thread has written to tiles.
#[device(lower = |call| {
    let pending = call.builder().size(PENDING)?.min(MAX_STAGES) as u32;
    issue(call, AsyncOp::WaitCopies { pending })
})]
pub fn wait_for_copies<const PENDING: usize>() {
    only_in_kernels("pipeline::wait_for_copies")
}

fn lower_route(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
    let has_no_copies = call.builder().kernel().target.copy_sizes().is_empty();
    Ok(vec![call.builder().constant(has_no_copies)])
}

#[device(lower = lower_route)]
fn goes_through_registers() -> bool {
    only_in_kernels("Pipeline::run")
}

fn lower_tile<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement>(
    call: &mut Intrinsic<'_>,
    lands: bool,
) -> Flow<Vec<Value>> {
    let (layout, mut args) = (Tile::<T, ROWS, COLUMNS, L>::layout(call.builder())?, vec![call.value(0), call.value(1)]);
    if !lands {
        args.extend([call.value(2)].into_iter().chain(tma::window(call, 3)));
    }
    call.builder().issue(if lands { AsyncOp::LandTile(layout) } else { AsyncOp::StartTile(layout) }, &args);
    Ok(Vec::new())
}

#[device(lower = |call| lower_tile::<T, ROWS, COLUMNS, L>(call, false))]
#[allow(unused_variables)]
fn start_tile<T: Element, const ROWS: usize, const COLUMNS: usize, const STAGES: usize, L: Arrangement>(
    tiles: Tiles<T, ROWS, COLUMNS, STAGES, L>,
    stage: usize,
    barrier: Barrier,
    matrix: &[T],
    view: View,
    corner: [usize; 2],
) {
    only_in_kernels("Fill::copy")
}

#[device(lower = |call| lower_tile::<T, ROWS, COLUMNS, L>(call, true))]
#[allow(unused_variables)]
fn land_tile<T: Element, const ROWS: usize, const COLUMNS: usize, const STAGES: usize, L: Arrangement>(
    tiles: Tiles<T, ROWS, COLUMNS, STAGES, L>,
    stage: usize,
) {
    only_in_kernels("Fill::copy")
}
