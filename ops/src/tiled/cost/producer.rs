//! The cost of blocks that have a producer. These numbers count cycles, and are fitted to an H100's times.

use crate::tiled::{
    chip::Chip,
    kernel::{GROUP_ROWS, Route},
    nest::{GROUPS_OF, K, LEFT, RESULT},
    schedule::Schedule,
};
use biplane::Properties;

/// The widest row of a tile that a copy engine moves, which is also a line of the cache.
const ROW_BYTES: usize = 128;
/// The barriers at both ends of a cluster's life.
const CLUSTER: f64 = 2500.0;
/// From a stage's release until it is full again.
const REFILL: f64 = 1700.0;
/// For each such row in shared memory that a product reads, or a copy writes. Threads' copies make that slower.
const SHARED_ROW: [f64; 2] = [0.67, 1.24];
/// The copy engine's, for a step, for each row, and for each row of zeros past an edge.
const ENGINE: [f64; 3] = [57.0, 0.77, 5.4];
/// A gathering thread's, for a step and for each run.
const GATHERING: [f64; 2] = [187.0, 55.0];
/// The cache's, for a row of each factor. Neighbouring blocks have the same right one, and their loads merge.
const CACHE_ROW: [f64; 2] = [2.3, 1.18];
/// How many times more they take with three teams, whose blocks drift apart.
const OUT_OF_STEP: f64 = 1.5;
/// The share of its time that the widest tile takes in a cluster, which saves power. This one is an estimate.
const SAVING: f64 = 0.98;
/// For an element of the result: by tensor stores, for each instruction of threads' own stores, and for a closure.
const STORED: f64 = 0.015;
const MOVED: f64 = 0.035;
const CLOSURE: f64 = 0.124;
/// How many times longer one warpgroup takes over that than several.
const LONE_GROUP: f64 = 2.4;
/// The share of idle processors' time that the others regain, for each wave and at most. Power limits a long kernel.
const REGAINED: [f64; 2] = [0.06, 0.8];

/// The time of things that run side by side, and wait little for each other.
fn overlapped(times: &[f64]) -> f64 {
    times.iter().map(|time| time.powi(6)).sum::<f64>().powf(1.0 / 6.0)
}

impl Schedule {
    /// The cycles of a step, where this share of the processors has work.
    fn step_with_producer(&self, chip: &Chip, busy: f64) -> f64 {
        let (plan, task) = (&self.plan, &self.product);
        let rows_deep = (plan.depth * task.bytes(LEFT)) as f64 / ROW_BYTES as f64;
        let (mut engine, mut gathering, mut cache) = (ENGINE[0], 0.0, 0.0);
        for (side, feed) in self.feeds() {
            let (outer, across) = (GROUPS_OF[side][0], feed.access.runs_down);
            let row_bytes =
                1 << ((feed.bytes * if across { feed.side } else { plan.depth }) | ROW_BYTES).trailing_zeros();
            let rows = (feed.side * plan.depth * feed.bytes / row_bytes) as f64;
            // Rows that do not start at a line each touch two.
            let pitch = task.nest.stride(if across { K } else { outer }, side).unwrap_or(0);
            let is_shared = side != LEFT && plan.cluster > 1;
            let lines = if is_shared || (pitch * feed.bytes).is_multiple_of(row_bytes) { 1.0 } else { 2.0 };
            cache += CACHE_ROW[side] * rows * lines * busy * if plan.teams > 2 { OUT_OF_STEP } else { 1.0 };
            if feed.route == Route::Engine {
                let covered = self.tiles[side] * feed.side * if side == LEFT { plan.cluster } else { 1 };
                let missing = 1.0 - task.nest.sizes[outer] as f64 / covered.max(1) as f64;
                engine += rows * (ENGINE[1] + ENGINE[2] * missing);
            } else {
                gathering = GATHERING[0].max(gathering) + GATHERING[1] * feed.runs(plan.depth) as f64;
            }
        }
        let is_lone = plan.groups() == plan.teams;
        // A group that waits for each step's products leaves the matrix units to the others, if there are any.
        let gaps = match (plan.in_flight, is_lone) {
            (0, true) => 1.6,
            (0, false) => 1.2,
            _ => 1.05,
        };
        let products = (plan.rows * plan.columns * plan.depth) as f64 / chip.group_rate(task.elements[LEFT]) * gaps;
        let shared = (plan.rows / GROUP_ROWS * (GROUP_ROWS + plan.columns) + plan.rows + plan.columns) as f64
            * rows_deep
            * SHARED_ROW[usize::from(plan.gathers())];
        overlapped(&[products, shared, engine, gathering, cache, REFILL / (plan.stages - plan.in_flight) as f64])
    }

    /// The cycles of the product's own kernel, where memory needs so many.
    pub(super) fn cycles_with_producer(&self, card: &Properties, chip: &Chip, memory: f64) -> f64 {
        let (plan, teams) = (&self.plan, self.plan.teams as f64);
        let share = self.jobs() as f64 / (card.processors as usize / plan.cluster).max(1) as f64;
        let products = self.steps as f64 * self.step_with_producer(chip, share.min(1.0));
        let moves = match plan.stored_columns {
            0 => MOVED * self.moves(),
            _ => STORED * self.product.memory[RESULT].bytes as f64 / 2.0,
        };
        // Three groups with many sums have few registers left for the result.
        let is_cramped = plan.groups() > 2 && plan.taken_registers > 0;
        let closure = CLOSURE * if is_cramped { 1.5 } else { 1.0 };
        let ending = (plan.rows * plan.columns) as f64 * (moves + if plan.fuses_result { closure } else { 0.0 });
        let alone = products + ending * if plan.groups() == plan.teams { LONE_GROUP } else { 1.0 };
        let later = if plan.teams > 1 { overlapped(&[products, ending, alone / teams]) } else { alone };
        let waves = share.ceil().max(1.0);
        let regained = (REGAINED[0] * waves).min(REGAINED[1]) * (waves - share.max(1.0));
        let saves = plan.cluster > 1 && plan.teams == 1 && plan.columns == 256;
        let cycles = (alone + (waves - 1.0 - regained) * later) * if saves { SAVING } else { 1.0 };
        // More teams keep the memory busier.
        let busy_teams = if is_cramped { 1.0 } else { teams.min(waves) };
        overlapped(&[cycles, memory * (1.02 - 0.02 * busy_teams)]) + CLUSTER * (plan.cluster - 1) as f64
    }
}
