//! The cost model: how long a schedule would take, from the rates of a processor and how the blocks fill them.

mod producer;

use super::{
    Config, Task,
    chip::Chip,
    kernel::{Feed, QUAD, Route, Unit},
    nest::{K, LEFT, RESULT, RIGHT},
    schedule::Schedule,
};
use crate::Result;
use biplane::{Feature, Properties};

/// The seconds that another kernel adds.
const LAUNCH: f64 = 2.5e-6;
/// The cycles until a load's bytes arrive, and those that a barrier and the reads after it leave idle.
const LATENCY: f64 = 700.0;
const BARRIER: f64 = 70.0;
/// A processor's schedulers, and the threads' instructions that they issue in a cycle.
const SCHEDULERS: f64 = 4.0;
const ISSUE_RATE: f64 = 96.0;

/// The instructions of a usual closure for a result.
const CLOSURE: f64 = 12.0;
/// How many times slower a loop is that spills.
const SPILLING: f64 = 3.0;
/// How many times longer than these rates say it takes on an H100, where it is compared with a fitted model.
const NOMINAL: f64 = 1.35;
/// The share of idle processors' time that the others regain, as they get more of the caches and of the power.
const REGAINED: f64 = 0.4;

/// The time of things that run side by side. They hinder each other most when they are about as long.
fn overlapped(times: &[f64]) -> f64 {
    times.iter().map(|time| time.powi(3)).sum::<f64>().cbrt()
}

impl Task {
    /// The seconds that the model expects a configuration to take. They rank configurations, and are no measurement.
    pub fn estimate(&self, card: &Properties, config: &Config) -> Result<f64> {
        Ok(Schedule::new(self, card, config)?.seconds(self, card))
    }
}

impl Schedule {
    fn feeds(&self) -> [(usize, Feed); 2] {
        [(LEFT, self.plan.left), (RIGHT, self.plan.right)]
    }

    /// About how many registers a thread needs.
    pub(super) fn registers(&self, lanes: usize) -> usize {
        let (plan, task) = (&self.plan, &self.product);
        let loads = self.feeds().map(|(side, feed)| {
            let (runs, held) = (feed.runs(plan.depth), (feed.access.width * task.memory[side].bytes).div_ceil(4));
            match feed.route {
                Route::Engine => 0,
                Route::Copies => runs * 2,
                Route::Registers => runs * (held + 1 + usize::from(!feed.is_steady)),
            }
        });
        let [rows, columns] = [plan.rows / plan.planes_down, plan.columns / plan.planes_across];
        let factors = match (plan.unit, self.multiplier.instruction) {
            (_, Some((_, row))) => {
                let copies = row.layouts[0].slots() as usize * lanes / (row.m * row.k * row.blocks) as usize;
                (rows + columns) * plan.slice_depth * task.bytes(LEFT) * copies.max(1) / 4 / lanes
            }
            (Unit::Scalars, _) => (rows * 8 / lanes + columns / 8) * QUAD * task.bytes(RESULT) / 8,
            _ => 0,
        };
        self.multiplier.sum_registers + loads[0] + loads[1] + factors + 24
    }

    /// How many blocks a processor holds.
    pub(super) fn resident(&self, card: &Properties) -> usize {
        if self.plan.has_producer {
            return 1;
        }
        let (chip, registers) = (Chip::of(card.target), self.registers(card.target.plane_width as usize));
        let by_registers = chip.registers / (self.threads * registers.next_multiple_of(8));
        (chip.shared_bytes / self.plan.shared_bytes)
            .min(by_registers)
            .min(card.threads_per_processor as usize / self.threads)
            .max(1)
    }

    /// The cycles of a step's products, and of the whole step, on a processor that has enough else to do.
    fn step(&self, card: &Properties, chip: &Chip) -> [f64; 2] {
        let (plan, task) = (&self.plan, &self.product);
        let (rate, reads) = match (plan.unit, self.multiplier.instruction) {
            (Unit::Groups, _) => {
                (chip.group_rate(task.elements[LEFT]), plan.rows + plan.columns * plan.planes_down / 4)
            }
            (_, Some((_, row))) => {
                (chip.matrix_rate(row.elements[LEFT]), plan.rows * plan.planes_across + plan.columns * plan.planes_down)
            }
            _ => (
                0.85 * chip.scalar_rate(task.elements[RESULT]),
                3 * (plan.rows * plan.planes_across + plan.columns * plan.planes_down),
            ),
        };
        let products = (plan.rows * plan.columns * plan.depth) as f64 / rate;
        let conflicts = if plan.swizzles { 1.0 } else { 4.0 };
        let mut shared = (reads * plan.depth * task.bytes(LEFT)) as f64 * conflicts;
        let (mut fetched, mut issued) = (0.0, 0.0);
        for (side, feed) in self.feeds() {
            let (memory, elements) = (task.memory[side], (feed.side * plan.depth) as f64);
            let row_bytes = memory.bytes * if feed.access.runs_down { feed.side } else { plan.depth };
            let waste = 1.0 + 0.5 * chip.line_bytes.saturating_sub(row_bytes) as f64 / row_bytes as f64;
            fetched += elements * memory.bytes as f64 * waste;
            let each_run =
                if feed.is_steady { 4.0 } else { 16.0 } + if feed.route == Route::Registers { 3.0 } else { 0.0 };
            let each_element = if memory.is_plain { 0.0 } else { 4.0 } + if feed.transposes { 0.75 } else { 0.0 };
            issued += elements * (each_run / feed.access.width as f64 + each_element);
            shared += elements * task.bytes(side) as f64;
        }
        let shared = shared / f64::from(4 * card.target.shared_banks);
        [products, overlapped(&[products, shared, fetched / chip.card.cache_rate, issued / ISSUE_RATE])]
    }

    /// The cycles of a step in a block that is alone: it waits for its loads and its barriers, and may leave
    /// schedulers without a plane.
    fn lone_step(&self, [products, step]: [f64; 2]) -> f64 {
        let (plan, planes) = (&self.plan, (self.plan.planes_down * self.plan.planes_across) as f64);
        let through_registers = self.feeds().iter().any(|(_, feed)| feed.route == Route::Registers);
        let (busy, ahead) =
            (step.max(products * SCHEDULERS / planes), if through_registers { 1 } else { plan.ahead() });
        let barriers = if plan.stages == 1 { 2.0 } else { 1.0 };
        let waits = barriers * BARRIER * if planes > SCHEDULERS { 1.0 } else { 1.5 };
        waits + if plan.prefetch { overlapped(&[busy, LATENCY / ahead as f64]) } else { busy + LATENCY }
    }

    /// The instructions for each element of a result that passes through threads.
    fn moves(&self) -> f64 {
        2.5 + 12.0 / self.plan.result.width as f64
    }

    /// The cycles of the product's own kernel, where memory needs so many.
    fn cycles(&self, card: &Properties, chip: &Chip, memory: f64) -> f64 {
        let (plan, steps, both @ [_, step]) = (&self.plan, self.steps as f64, self.step(card, chip));
        let each = self.moves() + if plan.fuses_result { CLOSURE } else { 0.0 };
        let ending = (plan.rows * plan.columns) as f64 * each / ISSUE_RATE + 2.0 * BARRIER;
        // The busiest processor sets the time, so a last, partial wave costs nearly as much as a whole one.
        let share = (self.jobs() as f64 / f64::from(card.processors.max(1))).max(1.0);
        let (blocks, waves) = (share.ceil(), (share / self.resident(card) as f64).ceil());
        let alone = steps * self.lone_step(both) + ending + 2.0 * LATENCY;
        let cycles = (blocks * (steps * step + ending)).max(waves * alone);
        let cycles = cycles * (1.0 - REGAINED * (blocks - share) / blocks);
        let limit = chip.thread_registers.min(chip.registers / self.threads);
        let spills = self.registers(card.target.plane_width as usize) > limit;
        let has_rival = plan.unit != Unit::Scalars && card.target.has(Feature::GroupProducts);
        overlapped(&[cycles * if spills { SPILLING } else { 1.0 } * if has_rival { NOMINAL } else { 1.0 }, memory])
    }

    pub(super) fn seconds(&self, task: &Task, card: &Properties) -> f64 {
        let (chip, processors) = (Chip::of(card.target), f64::from(card.processors.max(1)));
        let (mut moved, mut seconds) = (0.0, LAUNCH);
        for operand in [LEFT, RIGHT, RESULT] {
            let (own, scratch) = (task.memory[operand], self.product.memory[operand]);
            let (bytes, elements) = (own.bytes as f64 * task.nest.reach[operand] as f64, scratch.len as f64);
            // The instructions for each element of the kernel that fills, or empties, its scratch memory.
            let each = match self.sources.get(operand) {
                Some(Some(Task { nest, .. })) => Some(8 + 7 * nest.groups[K].len() + 4 * nest.windows.len()),
                Some(None) => None,
                None => (self.splits > 1).then_some(2),
            };
            moved += if each.is_some() { elements * scratch.bytes as f64 } else { bytes };
            seconds += each.map_or(0.0, |each| {
                let traffic = (bytes + elements * scratch.bytes as f64) / chip.card.memory_rate;
                LAUNCH + overlapped(&[traffic, elements * each as f64 / ISSUE_RATE]) / processors / chip.card.clock
            });
        }
        let cycles = if self.plan.has_producer { Self::cycles_with_producer } else { Self::cycles };
        seconds + cycles(self, card, &chip, moved / chip.card.memory_rate / processors) / chip.card.clock
    }
}
