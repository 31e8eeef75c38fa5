//! The threads that share one row, and where they hold it.

use super::plan::{BUSY_THREADS, MAX_PLANES, MAX_SLOTS, SMALL_BLOCK, SPARE_RUNS, Schedule, Stage, Work};
use crate::chunk;
use biplane::{Feature, Properties};

const MAX_CLUSTER: usize = 8;
/// Shared memory that is left to the exchange of summaries, and to the driver.
const RESERVED_SHARED: usize = 2048;
/// In pieces. A shorter row would have too few threads for its ends.
const SHORTEST_PEELED: usize = 32;

pub(super) struct Team {
    /// With one row for each team.
    pub schedule: Schedule,
    pub batches: usize,
    /// The runs that each thread keeps in shared memory.
    pub shared: usize,
    /// How many planes of such threads a processor is sure to have the registers for.
    pub planes: usize,
}

impl Team {
    pub fn choose(card: &Properties, work: Work) -> Self {
        let ([rows, columns], processors) = (work.shape, card.processors.max(1) as usize);
        let (width, (piece, peel)) = (card.target.plane_width as usize, cut(work));
        let pieces = (columns / piece - peel / piece).max(1);
        // Neighbouring lanes fill a line of the cache, and few rows are spread over more threads.
        let line = (128 / (piece * work.element_bytes)).min(width).max(2 * peel);
        let busy = (processors * BUSY_THREADS / rows.max(1)).max(line).min(pieces);
        let busy = if work.accumulates && peel > 0 { busy.max(width) } else { busy };

        // Sums over rows go fastest in half the planes, with twice the registers.
        let whole = if piece > 1 && work.element_bytes == 2 { MAX_SLOTS } else { MAX_SLOTS / 2 };
        let is_roomy = work.accumulates && pieces.div_ceil(whole / piece).max(busy) <= MAX_PLANES / 2 * width;
        let slots = if work.crowded && !is_roomy { MAX_SLOTS / 2 } else { whole };
        let (most_rounds, planes) = (slots / piece, if is_roomy { MAX_PLANES / 2 } else { MAX_PLANES });
        // Otherwise the memory does best with two accesses from each thread, in a block of middling size.
        let eager = if piece > 1 && pieces >= 4 * width && !is_roomy { (pieces / 2).min(SMALL_BLOCK) } else { 1 };
        let most = if work.revisits || rows < processors { MAX_PLANES } else { MAX_PLANES / 2 } * width;
        let threads = pieces.div_ceil(most_rounds).max(busy).max(eager).min(most).next_power_of_two();

        let runs = slots * work.element_bytes * work.held / chunk::BYTES;
        let Spread { blocks, stage, shared, spare } =
            spread(card, work, pieces.div_ceil(threads * most_rounds), runs, threads);
        // The more blocks share a processor, the more of them work while one waits for its cluster.
        let waits = blocks > 1 && stage == Stage::Whole && rows >= processors && !work.accumulates;
        let finer = if waits { (MAX_CLUSTER / blocks).min(2) } else { 1 };
        let (threads, blocks) = (threads / finer, blocks * finer);

        let rounds = pieces.div_ceil(threads * blocks);
        let batches = rounds.div_ceil(most_rounds);
        // Threads that would have nothing are left out. Coarse steps keep the kernels few.
        let rounds = rounds.next_multiple_of(rounds.next_power_of_two().div_ceil(4)).min(most_rounds);
        let step = (threads / 8).max(width).min(threads);
        let threads = pieces.div_ceil(blocks * batches * rounds).next_multiple_of(step);
        let waiting = (batches - 1).min((shared + spare) / runs) * runs;
        let (kept, rereads) = (waiting.saturating_sub(shared), waiting < (batches - 1) * runs);
        let (batched, usual) = (batches > 1, Schedule::simplest(work.revisits));
        let schedule = Schedule { piece, peel, rounds, threads, blocks, stage, batched, kept, rereads, ..usual };
        Self { schedule, batches, shared: waiting - kept, planes }
    }
}

/// The piece, as wide as lets each access be aligned, and the peel.
fn cut(work: Work) -> (usize, usize) {
    let ([rows, columns], [pitch, step]) = (work.shape, work.strides);
    let divides = |&piece: &usize| columns.is_multiple_of(piece) && (rows == 1 || pitch.is_multiple_of(piece));
    let (widest, is_straight) = (chunk::BYTES / work.element_bytes, work.aligned && step == 1);
    let piece = [widest, 4].into_iter().filter(|_| is_straight).find(divides).unwrap_or(1);
    let peels = work.peels && is_straight && piece < widest && columns >= SHORTEST_PEELED * widest;
    if peels { (widest, widest) } else { (piece, 0) }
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
    let rooms = [bytes / 2, bytes].map(|bytes| holds * (bytes - RESERVED_SHARED) / (threads * chunk::BYTES));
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
