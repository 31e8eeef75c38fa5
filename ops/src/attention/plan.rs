//! Which kernel takes a problem, and how it is cut into blocks.

use super::{
    MAX_HEAD,
    columns::{Columns, HELD},
    decode::{MAX_KEYS, MAX_ROWS},
    flash::{Lacks, MAX_BANDS, STAGES},
    hopper::{self, Order},
    softmax::BAND,
    work::Tiling,
};
use crate::chunk;
use biplane::{
    Feature, Float, Properties, bf16,
    mma::{self, Best, Element},
};

/// The sizes of a call. Lengths are the longest that the tables may give.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub sequences: usize,
    pub groups: usize,
    pub group: usize,
    pub queries: usize,
    pub keys: usize,
    /// Of a key and of a value.
    pub sizes: [usize; 2],
    pub element_bytes: usize,
    pub causal: bool,
    pub ragged: bool,
    /// As in [`Scoring`](super::softmax::Scoring).
    pub plain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Decode,
    Flash(Lacks),
    Hopper { blocks: usize, cluster: usize, order: Order },
}

/// The numbers are those of a [`Problem`](super::work::Problem).
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub form: Form,
    pub tiling: Tiling,
    pub threads: usize,
    pub problems: usize,
    pub tiles: usize,
    pub splits: usize,
    pub rows: usize,
}

/// With more rows, plain arithmetic cannot keep up with memory.
const DECODE_ROWS: usize = 4;
/// Up to so many steps, one block is sooner done than a second launch.
const UNSPLIT_STEPS: usize = 4;

/// Up to so many keys, even a few of Hopper's blocks are sooner done than splits.
const SHORT_KEYS: usize = 2048;

/// From so many keys for each processor, a launch's time is that of reading them.
const LONG_KEYS: usize = 2048;

/// Up to so many keys for each processor, even if each head reads its own, a launch's time is its latency.
const FEW_KEYS: usize = 512;

/// From so many rows, the largest tiles waste little on the diagonal.
const MANY_ROWS: usize = 4096;

/// A block with fewer steps in all does not repay the barriers that start a cluster.
const CLUSTER_STEPS: usize = 12;

/// `mappable` says whether a copy engine can read the inputs.
pub fn choose<T: Float>(shape: &Shape, mappable: bool, card: &Properties) -> Plan {
    let heads = shape.groups * shape.group;
    if shape.queries == 1 && shape.tiles_in_all(heads, shape.keys.max(FEW_KEYS)) <= FEW_KEYS * card.processors as usize
    {
        return decode(&Shape { groups: heads, group: 1, ..*shape }, card);
    }
    let multiplies = shape.element_bytes == 2 && mma::best_instruction::<T, T, f32, Best>(card.target).is_some();
    // With more than two rows, registers hold too few keys on their way to fill the memory's time. Copies do not.
    let streams = shape.tiles_in_all(shape.groups, shape.keys) >= LONG_KEYS * card.processors as usize;
    let most_rows = if streams && card.target.has(Feature::AsyncCopies) { 2 } else { DECODE_ROWS };
    if !multiplies || shape.rows() <= most_rows {
        return decode(shape, card);
    }
    let fills_a_tile = shape.queries > hopper::ROWS / 2 && shape.size() <= 128;
    let suits_hopper = card.target.has(Feature::GroupProducts) && mappable && fills_a_tile;
    // It never splits the keys, which a few tiles over many keys need.
    let leaves_idle = |plan: &Plan| 2 * shape.tiles_in_all(plan.problems, plan.tiles) <= card.processors as usize;
    let is_short = shape.keys <= SHORT_KEYS;
    let plan = suits_hopper.then(|| warpgroups(shape, card)).filter(|plan| is_short || !leaves_idle(plan));
    plan.unwrap_or_else(|| flash::<T>(shape, card))
}

/// The decode form, with each head as a problem of its own and no splits. Its kernel is for the widest odd head, which
/// takes every other.
pub fn plainest(shape: &Shape, card: &Properties) -> Plan {
    let (groups, sizes) = (shape.groups * shape.group, [MAX_HEAD - 1; 2]);
    let one_tile = decode(&Shape { groups, group: 1, queries: MAX_ROWS, keys: 0, sizes, ..*shape }, card);
    Plan { tiles: shape.queries.div_ceil(MAX_ROWS), ..one_tile }
}

impl Shape {
    fn rows(&self) -> usize {
        self.group * self.queries
    }

    fn size(&self) -> usize {
        self.sizes[0].max(self.sizes[1])
    }

    fn tiles_in_all(&self, problems: usize, tiles: usize) -> usize {
        tiles.saturating_mul(problems).saturating_mul(self.sequences)
    }

    fn tiling(&self, rows: usize, step: usize, lanes: usize) -> Tiling {
        let run = chunk::BYTES / self.element_bytes;
        let (whole, full) = (self.sizes.iter().all(|size| size.is_multiple_of(run)), self.sizes == [lanes * HELD; 2]);
        Tiling {
            rows,
            step,
            columns: Columns { lanes, run, whole, full },
            heads: self.group,
            splits: false,
            ragged: true,
        }
    }

    /// Splits the keys until the blocks fill the card, which holds `resident` of them.
    fn plan(&self, form: Form, tiling: Tiling, threads: usize, resident: usize) -> Plan {
        let (tiles, steps) = (self.rows().div_ceil(tiling.rows), self.keys.div_ceil(tiling.step));
        let wanted = resident / self.tiles_in_all(self.groups, tiles);
        let splits = if steps <= UNSPLIT_STEPS { 1 } else { wanted.clamp(1, steps) };
        let rows = tiling.rows.min(self.rows().next_multiple_of(BAND));
        Plan {
            form,
            tiling: Tiling { splits: splits > 1, ..tiling },
            threads,
            problems: self.groups,
            tiles,
            splits,
            rows,
        }
    }
}

/// The threads that the card holds if each has about so many registers. It holds all that it can if each has as many
/// as a plane has lanes.
fn resident_threads(card: &Properties, registers: usize) -> usize {
    card.processors as usize * card.threads_per_processor as usize * card.target.plane_width as usize / registers
}

fn decode(shape: &Shape, card: &Properties) -> Plan {
    let rows = shape.rows().next_power_of_two().min(MAX_ROWS);
    let lanes = shape.size().div_ceil(HELD).next_power_of_two().max(rows);
    // Each plane leaves its rows in shared memory, so the widest tiles have fewer.
    let threads = if rows * lanes > 128 { 4 * card.target.plane_width as usize } else { 256 };
    let resident = resident_threads(card, if rows > 2 { 256 } else { 128 }) / threads;
    let keys = if rows == MAX_ROWS || shape.element_bytes > 2 { MAX_KEYS / 2 } else { MAX_KEYS };
    shape.plan(Form::Decode, shape.tiling(rows, threads / lanes * keys, lanes), threads, resident)
}

fn flash<T: Float>(shape: &Shape, card: &Properties) -> Plan {
    let (target, head) = (card.target, shape.size().next_power_of_two().max(64));
    let (width, transposes) = (target.plane_width as usize, target.loads_matrices || target.loads_columns);
    // A second band halves the reads of shared memory, if a lane has the registers for it.
    let has_registers = head <= 2 * width && (width == 64 || target.loads_matrices);
    // More planes share the copies' cost, which is high where they pass through registers or are narrow.
    let is_tall = if has_registers { width == 64 && shape.rows() >= MANY_ROWS } else { shape.rows() > 4 * BAND };
    let planes = if is_tall || !target.copy_sizes().contains(&16) { 8 } else { 4 };
    let bands = if has_registers && shape.rows() > planes * BAND { MAX_BANDS } else { 1 };
    // Wide heads take fewer keys at a time, unless there is shared memory to spare, or registers for only one block.
    let (bytes, is_alone) = ((2 * STAGES * 64 * head * shape.element_bytes) as u64, has_registers && is_tall);
    let keys = if head <= 128 && bytes + u64::from(!is_alone) <= target.max_shared_bytes { 64 } else { 32 };
    // The cards that cannot transpose are also those from before an instruction for `bf16`.
    let lacks = Lacks { transposing_loads: !transposes, rounding: !transposes && T::kind() == bf16::kind() };
    let (tiling, threads) = (shape.tiling(planes * bands * BAND, keys, head / HELD), planes * width);
    shape.plan(Form::Flash(lacks), tiling, threads, resident_threads(card, 256) / threads)
}

fn warpgroups(shape: &Shape, card: &Properties) -> Plan {
    let (head, processors) = (shape.size().next_power_of_two().max(64), card.processors as usize);
    let keys = hopper::STEP;
    let tiling = Tiling { heads: 1, ragged: shape.ragged, ..shape.tiling(hopper::ROWS, keys, head / HELD) };
    let (problems, tiles) = (shape.groups * shape.group, shape.queries.div_ceil(hopper::ROWS));
    let all = shape.tiles_in_all(problems, tiles);

    // With the longest first, all heads are read at once. The cache must hold them, or several blocks share each.
    let bytes = shape.tiles_in_all(shape.groups, shape.keys).saturating_mul(2 * head * shape.element_bytes);
    let (fits, pairs) = (bytes as u64 <= card.cache_bytes, all.div_ceil(2));
    let order = if !shape.causal {
        Order::Heads
    } else if !fits && !shape.ragged && pairs.div_ceil(processors) * processors <= pairs + pairs / 16 {
        Order::Pairs
    } else if fits || shape.tiles_in_all(shape.groups, 4) <= processors {
        Order::Lengths
    } else {
        Order::Heads
    };
    // Blocks stay if their shares are even. Otherwise each takes one tile, and the card deals them out.
    let stays = !shape.ragged && (!shape.causal || order != Order::Heads);
    let units = if order == Order::Pairs { pairs } else { all };
    // Neighbouring tiles then read the same keys, and sharing those halves the traffic of the cache.
    let share_keys = stays && !shape.causal && head == 128 && (tiles * shape.group).is_multiple_of(2);
    let steps = (all / processors).saturating_mul(shape.keys.div_ceil(keys));
    let cluster = if share_keys && steps >= CLUSTER_STEPS { 2 } else { 1 };
    let blocks = if stays { units.min((processors / cluster).max(1) * cluster) } else { all };
    let form = Form::Hopper { blocks, cluster, order };
    Plan { form, tiling, threads: hopper::THREADS, problems, tiles, splits: 1, rows: 0 }
}
