//! How rows are shared out among threads, and where they are held.

use super::run::RowsArg;
use crate::{Error, Result};
use biplane::{Feature, Grid, Properties, Stream, block::SharedSlice, bytemuck::Pod, device, tensor::TensorArg};

/// The most elements of one tensor that a thread has in registers.
pub const MAX_SLOTS: usize = 32;
/// The most numbers in a summary.
pub const MAX_SUMMARY: usize = 8;
/// The bytes of the widest access.
pub(super) const WIDE: usize = 16;
/// Every card's processor holds this many planes of threads with [`REGISTERS`] each.
pub(super) const MAX_PLANES: usize = 16;
const REGISTERS: usize = 128;
/// The runs of [`WIDE`] bytes that such a thread can spare for batches that wait.
pub(super) const SPARE_RUNS: usize = 9;
/// The planes of a block that takes several rows.
const PLANES_OF_SHORT_ROWS: usize = 4;
const MAX_CLUSTER: usize = 8;
/// Shared memory that is left to the exchange of summaries, and to the driver.
const RESERVED_SHARED: usize = 2048;
/// With fewer threads than this for each processor, a launch waits on latency, not on bandwidth.
const BUSY_THREADS: usize = 512;
/// A plane that reads no more than this at once leaves the memory idle unless it reads ahead.
const FEW_BYTES: usize = 2048;

/// What a row operation is to do.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    /// The rows and the columns.
    pub shape: [usize; 2],
    /// The strides of the chief tensor, which decide how many neighbours a thread takes at once.
    pub strides: [usize; 2],
    /// Whether its first element is at a multiple of 16 bytes.
    pub aligned: bool,
    /// The size of a held element: 2 or 4.
    pub element_bytes: usize,
    /// How many tensors are held.
    pub held: usize,
    /// Whether it needs many registers for each element. A thread then has half of [`MAX_SLOTS`] at most.
    pub crowded: bool,
    /// Whether the last step uses every element again. If not, it only gets the summary, and nothing is held.
    pub revisits: bool,
    /// Whether threads keep sums over rows. Each then takes the same columns of many rows, and ends with
    /// [`Rows::store_sums`](super::Rows::store_sums).
    pub accumulates: bool,
}

impl Work {
    /// Holds the rows of one tensor, and uses each element again once the summary is known.
    pub fn of<T: Pod>(x: &TensorArg<'_, T, 2>) -> Self {
        let (shape, strides) = (x.shape(), x.strides());
        Self {
            shape,
            strides,
            aligned: x.into_data().is_aligned(),
            element_bytes: size_of::<T>(),
            held: 1,
            crowded: false,
            revisits: true,
            accumulates: false,
        }
    }

    /// The most neighbours for which each access is aligned.
    fn piece(&self) -> usize {
        let ([rows, columns], [pitch, step]) = (self.shape, self.strides);
        let divides = |&piece: &usize| columns.is_multiple_of(piece) && (rows == 1 || pitch.is_multiple_of(piece));
        [WIDE / self.element_bytes, 4].into_iter().filter(|_| self.aligned && step == 1).find(divides).unwrap_or(1)
    }
}

/// Which steps a launch takes.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// All of them. The blocks of a row are a cluster.
    Whole,
    /// Each block leaves the summary of its columns in memory.
    Summarise,
    /// Each block merges those, and reads its columns again.
    Finish,
}

/// What a row kernel is compiled for. It takes this as a `#[comptime]` parameter.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Schedule {
    /// The neighbouring elements that a thread reads at once.
    pub piece: usize,
    /// The pieces in a thread's batch, which it has in registers.
    pub rounds: usize,
    /// The threads of a block that share a row: a power of two.
    pub threads: usize,
    /// The blocks that share a row: a power of two.
    pub blocks: usize,
    /// Which steps the launch takes.
    pub stage: Stage,
    /// Whether a thread has several batches. It keeps the last in registers, and others in shared memory if they fit.
    pub batched: bool,
    /// How many times 16 bytes of the others it keeps in registers too, where shared memory is too small.
    pub kept: usize,
    /// Whether a thread takes several rows in turn.
    pub repeats: bool,
    /// Whether it then reads the next while it works on one.
    pub reads_ahead: bool,
    /// [`Work::revisits`].
    pub revisits: bool,
    /// The most registers for a thread, where the plan counts on blocks sharing a processor.
    pub registers: Option<usize>,
}

/// A schedule with its grid.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    shape: [usize; 2],
    schedule: Schedule,
    block: usize,
    /// How many blocks, or sets of blocks that share a row, there are.
    groups: usize,
    batches: usize,
    /// In units of [`WIDE`].
    stash: usize,
}

impl Plan {
    /// Chooses for a card.
    pub fn choose(card: &Properties, work: Work) -> Self {
        let work = Work { element_bytes: work.element_bytes.clamp(2, 4), held: work.held.clamp(1, MAX_SLOTS), ..work };
        let ([rows, columns], piece, processors) = (work.shape, work.piece(), card.processors.max(1) as usize);
        let (width, pieces) = (card.target.plane_width as usize, columns.div_ceil(piece).max(1));
        let slots = if !work.crowded && piece > 1 && work.element_bytes == 2 { MAX_SLOTS } else { MAX_SLOTS / 2 };
        let most_rounds = slots / piece;

        // Neighbouring lanes fill a line of the cache, and few rows are spread over more threads.
        let line = 128 / (piece * work.element_bytes);
        let busy = (processors * BUSY_THREADS / rows.max(1)).max(line.min(width)).min(pieces);
        let threads = pieces.div_ceil(most_rounds).max(busy).min(MAX_PLANES * width).next_power_of_two();
        let block = match threads > width {
            // A block leaves one row of sums, so they are few; but two share a processor.
            _ if work.accumulates => threads.max(MAX_PLANES * width / 2),
            true => threads,
            false => PLANES_OF_SHORT_ROWS * width,
        };

        let runs = slots * work.element_bytes * work.held / WIDE;
        let Spread { blocks, stage, shared, spare } =
            spread(card, work, pieces.div_ceil(threads * most_rounds), runs, threads);
        let rounds = pieces.div_ceil(threads * blocks);
        let batches = rounds.div_ceil(most_rounds);
        // Coarse steps keep the kernels few.
        let rounds = rounds.next_multiple_of(rounds.next_power_of_two().div_ceil(4)).min(most_rounds);

        let needed = if columns == 0 && work.revisits { 0 } else { rows.div_ceil(block / threads) };
        let most_groups = if work.accumulates {
            // A cluster cannot span two groups of processors, so large ones leave some idle, and more would wait.
            let usable = if stage == Stage::Whole && blocks > 2 { processors - processors / 8 } else { processors };
            usable * MAX_PLANES * width / block
        } else {
            card.target.max_blocks([block as u32, 1, 1])[0] as usize
        };
        let groups = needed.min((most_groups / blocks).max(1));
        let (batched, repeats, revisits) = (batches > 1, work.accumulates || groups < needed, work.revisits);
        let waiting = (batches - 1).min((shared + spare) / runs) * runs;
        let (kept, stash) = (waiting.saturating_sub(shared), waiting.min(shared) * threads);
        let pairs_up = batched && kept == 0 && stash * WIDE < card.target.max_shared_bytes as usize / 2;
        let registers = if work.accumulates { Some(REGISTERS) } else { pairs_up.then_some(REGISTERS / 2) };
        let reads_ahead = repeats && width * rounds * piece * work.element_bytes * work.held <= FEW_BYTES;
        let schedule = Schedule {
            piece,
            rounds,
            threads,
            blocks,
            stage,
            batched,
            kept,
            repeats,
            reads_ahead,
            revisits,
            registers,
        };
        Self { shape: work.shape, schedule, block, groups, batches, stash }
    }

    /// What the first launch is compiled for.
    pub fn schedule(&self) -> Schedule {
        self.schedule
    }

    /// How many rows [`Rows::store_sums`](super::Rows::store_sums) writes.
    pub fn rows_of_sums(&self) -> usize {
        self.groups
    }

    /// Has `launch` queue the kernel: once, or twice if the rows are split over blocks that are no cluster.
    pub fn launch(
        &self,
        stream: &Stream,
        mut launch: impl FnMut(Grid, RowsArg<'_>, Schedule) -> biplane::Result<()>,
    ) -> Result<()> {
        let Self { shape: [rows, columns], schedule, batches, .. } = *self;
        let (stages, summaries) = match schedule.stage {
            Stage::Whole => (&[Stage::Whole][..], 0),
            _ => (&[Stage::Summarise, Stage::Finish][..], rows.saturating_mul(schedule.blocks * MAX_SUMMARY)),
        };
        let batches = batches.try_into().map_err(|_| Error::Argument {
            operation: "a row operation",
            problem: format!("a row of {columns} elements is too long"),
        })?;
        let mut summaries = stream.alloc(summaries)?;
        for &stage in stages {
            let (summaries, stash) = (summaries.slice_mut(..), SharedSlice::new(self.stash));
            let grid = Grid::new(self.groups * schedule.blocks, self.block);
            launch(grid, RowsArg { rows, columns, batches, summaries, stash }, Schedule { stage, ..schedule })?;
        }
        Ok(())
    }
}

/// How a row's batches are spread over blocks.
struct Spread {
    blocks: usize,
    stage: Stage,
    /// The runs that each thread may keep in shared memory.
    shared: usize,
    /// Those that it may keep in registers.
    spare: usize,
}

/// A block of `threads` would take a row in so many batches, each of so many runs.
fn spread(card: &Properties, work: Work, batches: usize, runs: usize, threads: usize) -> Spread {
    let (rows, processors) = (work.shape[0].max(1), card.processors as usize);
    let (bytes, holds) = (card.target.max_shared_bytes as usize, usize::from(work.revisits && !work.accumulates));
    // Two blocks on a processor overlap one's arithmetic with the other's accesses, so half of it is tried first.
    let rooms = [bytes / 2, bytes].map(|bytes| holds * (bytes - RESERVED_SHARED) / (threads * WIDE));
    let most_blocks = if card.target.has(Feature::Clusters) && work.revisits { MAX_CLUSTER } else { 1 };
    let to_fill_card = (processors / rows).clamp(1, most_blocks).min(batches);
    for shared in rooms {
        let blocks = batches.div_ceil(shared / runs + 1).max(to_fill_card).next_power_of_two();
        if blocks <= most_blocks {
            return Spread { blocks, stage: Stage::Whole, shared, spare: 0 };
        }
    }
    if work.accumulates || rows <= processors {
        let blocks = if work.accumulates { batches } else { batches.min(4 * processors / rows) };
        return Spread { blocks: blocks.next_power_of_two(), stage: Stage::Summarise, shared: 0, spare: 0 };
    }
    // Each batch in registers also costs copies, so small ones do not take them all.
    let spare = holds * SPARE_RUNS.min(2 * runs + 1);
    Spread { blocks: most_blocks, stage: Stage::Whole, shared: rooms[1], spare }
}
