//! How rows are shared out among threads, and where they are held.

use super::{run::RowsArg, team::Team};
use crate::{
    Error, Result, chunk,
    fallback::{Choice, or_plainest},
};
use biplane::{Grid, Properties, Stream, block::SharedSlice, bytemuck::Pod, device, tensor::TensorArg};

/// The most elements of one tensor that a thread has in registers, and one more in a [peeled](Schedule::peel) row.
pub const MAX_SLOTS: usize = 32;
/// The most numbers in a summary.
pub const MAX_SUMMARY: usize = 8;
/// Every card's processor holds this many planes of threads with [`REGISTERS`] each.
pub(super) const MAX_PLANES: usize = 16;
const REGISTERS: usize = 128;
/// The runs of [`chunk::BYTES`] bytes that such a thread can spare for batches that wait.
pub(super) const SPARE_RUNS: usize = 9;
/// The threads of a block that takes several rows.
pub(super) const SMALL_BLOCK: usize = 256;
/// The most blocks among which the plainest schedule shares whole rows.
const MOST_PLAIN_BLOCKS: usize = 1 << 16;
/// The most rows that a thread reads at once.
pub(super) const MAX_DEPTH: usize = 8;
/// With fewer threads than this for each processor, a launch waits on latency, not on bandwidth.
pub(super) const BUSY_THREADS: usize = 512;

/// What a row operation is to do.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    /// The rows and the columns.
    pub shape: [usize; 2],
    /// The strides of the chief tensor, which decide how many neighbours a thread takes at once.
    pub strides: [usize; 2],
    /// Whether its first element is at a multiple of 16 bytes.
    pub aligned: bool,
    /// Whether rows may be [peeled](Schedule::peel). [`Work::beside`] finds out.
    pub peels: bool,
    /// The size of a held element: 2 or 4.
    pub element_bytes: usize,
    /// How many tensors are held.
    pub held: usize,
    /// How many [values for each column](super::ByColumn) there are.
    pub by_column: usize,
    /// Whether it needs many registers for each element. A thread then has half as many, or twice the registers.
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
            aligned: x.is_aligned(),
            peels: false,
            element_bytes: size_of::<T>(),
            held: 1,
            by_column: 0,
            crowded: false,
            revisits: true,
            accumulates: false,
        }
    }

    /// Names all the other matrices that parts are loaded from or stored to. Where all lie alike, rows of any length then
    /// move in wide accesses.
    pub fn beside<T: Pod>(self, others: &[TensorArg<'_, T, 2>]) -> Self {
        let ([rows, _], [pitch, _], piece) = (self.shape, self.strides, chunk::BYTES / self.element_bytes.clamp(2, 4));
        let lies_alike = |other: &TensorArg<'_, T, 2>| {
            let [own_pitch, step] = other.strides();
            other.shape().contains(&0)
                || other.is_aligned() && step == 1 && (rows == 1 || own_pitch % piece == pitch % piece)
        };
        let aligned = self.aligned && others.iter().all(lies_alike);
        Self { aligned, peels: true, ..self }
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
    /// If not zero, rows need not start or end at a piece. Each is then peeled of its columns before a multiple of this.
    pub peel: usize,
    /// The pieces in a thread's batch, which it has in registers.
    pub rounds: usize,
    /// The threads of a block that share a row: a power of two, or whole planes.
    pub threads: usize,
    /// The blocks that share a row: a power of two.
    pub blocks: usize,
    /// Which steps the launch takes.
    pub stage: Stage,
    /// Whether a thread has several batches. It keeps the last in registers, and others in shared memory if they fit.
    pub batched: bool,
    /// How many times 16 bytes of the others it keeps in registers too, where shared memory is too small.
    pub kept: usize,
    /// Whether some have no place even so, and are read again.
    pub rereads: bool,
    /// Whether a thread takes several rows in turn.
    pub repeats: bool,
    /// How many it reads at once, where they are so short that one would leave the memory idle.
    pub depth: usize,
    /// Or whether it reads the next while it works on one.
    pub reads_ahead: bool,
    /// Whether in [`Stage::Finish`] a block takes a *strip*: one batch of each of its rows, and so always the same columns.
    pub strips: bool,
    /// [`Work::revisits`].
    pub revisits: bool,
    /// The most registers for a thread, where the plan counts on blocks sharing a processor.
    pub registers: Option<usize>,
}

impl Schedule {
    /// A small block takes one row, with an element for each thread.
    pub(super) fn simplest(revisits: bool) -> Self {
        Self {
            piece: 1,
            peel: 0,
            rounds: 1,
            threads: SMALL_BLOCK,
            blocks: 1,
            stage: Stage::Whole,
            batched: false,
            kept: 0,
            rereads: false,
            repeats: false,
            depth: 1,
            reads_ahead: false,
            strips: false,
            revisits,
            registers: None,
        }
    }
}

/// A schedule with its grid.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    shape: [usize; 2],
    pitch: usize,
    schedule: Schedule,
    block: usize,
    /// How many blocks, or sets of blocks that share a row, there are.
    groups: usize,
    batches: usize,
    /// In units of [`chunk::BYTES`].
    stash: usize,
    accumulates: bool,
}

impl Plan {
    /// Chooses for a card.
    pub fn choose(card: &Properties, work: Work) -> Self {
        let work = Work { element_bytes: work.element_bytes.clamp(2, 4), held: work.held.clamp(1, MAX_SLOTS), ..work };
        let ([rows, columns], processors) = (work.shape, card.processors.max(1) as usize);
        let Team { schedule, batches, shared, planes } = Team::choose(card, work);
        let Schedule { piece, peel, rounds, threads, blocks, stage, batched, kept, .. } = schedule;
        let (width, apart) = (card.target.plane_width as usize, peel.max(1));
        // Shifting several values for each column into step with a peeled row costs more than the row itself.
        let stays = work.accumulates || peel > 0 && work.by_column > 1 && !batched && blocks == 1;
        let block = match threads > width {
            // Only rows with one head have their columns in the same slots.
            _ if work.accumulates && peel > 0 => threads,
            // A block leaves one row of sums, so they are few; but two share a processor.
            _ if work.accumulates => (planes * width / 2 / threads).max(1) * threads,
            true => threads,
            false => SMALL_BLOCK,
        };

        let needed = if columns == 0 && work.revisits { 0 } else { rows.div_ceil(block / threads) };
        let resident = (planes * width / block).max(1);
        let most_blocks = if stays {
            // A cluster cannot span two groups of processors, so large ones leave some idle, and more would wait.
            resident * if stage == Stage::Whole && blocks > 2 { processors - processors / 8 } else { processors }
        } else {
            card.target.max_blocks([block as u32, 1, 1])[0] as usize
        };
        let most_groups = (most_blocks / blocks / apart).max(1) * apart;
        let are_many = rows / processors >= MAX_DEPTH * BUSY_THREADS / threads && needed <= most_groups;
        let bytes = rounds * piece * work.element_bytes * work.held;
        let depth = if are_many && threads <= width && !stays { (chunk::BYTES / bytes).clamp(1, MAX_DEPTH) } else { 1 };
        let groups = needed.div_ceil(depth).min(most_groups);

        let (stash, repeats) = (shared * threads, work.accumulates || groups < needed);
        let pairs_up = batched && kept == 0 && stash * chunk::BYTES < card.target.max_shared_bytes as usize / 2;
        // A processor's registers are in four parts, each for its own planes.
        let each = (MAX_PLANES * REGISTERS / (resident * block / width).next_multiple_of(4)).min(2 * REGISTERS - 1);
        let registers = if stays { Some(each) } else { pairs_up.then_some(REGISTERS / 2) };
        let has_room = each > REGISTERS || work.element_bytes == 2 && piece > 1;
        let reads_ahead = repeats && stays && has_room && !batched;
        let schedule = Schedule { repeats, depth, reads_ahead, registers, ..schedule };
        Self {
            shape: work.shape,
            pitch: work.strides[0],
            schedule,
            block,
            groups,
            batches,
            stash,
            accumulates: work.accumulates,
        }
    }

    /// What the first launch is compiled for.
    pub fn schedule(&self) -> Schedule {
        self.schedule
    }

    /// The shape and the strides of what [`Rows::store_sums`](super::Rows::store_sums) writes.
    pub fn layout_of_sums(&self) -> ([usize; 2], [usize; 2]) {
        let (columns, peel) = (self.shape[1], self.schedule.peel.max(1));
        ([self.groups, columns], [columns + self.pitch.wrapping_sub(columns) % peel, 1])
    }

    /// Has `launch` queue the kernel: once, or twice if the rows are split over blocks that are no cluster.
    ///
    /// If the stream's bundle lacks that kernel, `launch` gets the plainest schedule, which listing adds.
    pub fn launch(
        &self,
        stream: &Stream,
        mut launch: impl FnMut(Grid, RowsArg<'_>, Schedule) -> biplane::Result<()>,
    ) -> Result<()> {
        or_plainest(stream, |choice| {
            if choice == Choice::Best { *self } else { self.plainest() }.launch_stages(stream, &mut launch)
        })
    }

    /// For every shape and alignment: a block takes rows in turn, element by element, and reads each twice.
    ///
    /// Sums over rows are made by a second launch, in strips. They keep [their layout](Self::layout_of_sums).
    fn plainest(&self) -> Self {
        const ROUNDS: usize = 8;
        let simplest = Schedule::simplest(self.schedule.revisits);
        let schedule = Schedule { rounds: ROUNDS, batched: true, rereads: true, repeats: true, ..simplest };
        let (schedule, groups) = match self.accumulates {
            true => (Schedule { stage: Stage::Summarise, strips: true, ..schedule }, self.groups),
            false => (schedule, self.shape[0].min(MOST_PLAIN_BLOCKS)),
        };
        let batches = self.shape[1].div_ceil(SMALL_BLOCK * ROUNDS).max(1);
        Self { schedule, block: SMALL_BLOCK, groups, batches, stash: 0, ..*self }
    }

    fn launch_stages(
        &self,
        stream: &Stream,
        launch: &mut impl FnMut(Grid, RowsArg<'_>, Schedule) -> biplane::Result<()>,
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
        let (mut summaries, skew) = (stream.alloc(summaries)?, (self.pitch % schedule.peel.max(1)) as u8);
        for &stage in stages {
            let (summaries, stash) = (summaries.slice_mut(..), SharedSlice::new(self.stash));
            let blocks = match stage {
                Stage::Summarise if schedule.strips => rows.min(MOST_PLAIN_BLOCKS),
                Stage::Finish if schedule.strips => self.groups * self.batches,
                _ => self.groups * schedule.blocks,
            };
            let grid = Grid::new(blocks, self.block);
            launch(grid, RowsArg { rows, columns, skew, batches, summaries, stash }, Schedule { stage, ..schedule })?;
        }
        Ok(())
    }
}
