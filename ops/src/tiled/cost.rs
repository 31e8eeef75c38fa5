//! The cost model: how long a schedule would take, from the rates of a processor and how the blocks fill them.

use super::{
    Config, Task,
    chip::Chip,
    kernel::{Feed, QUAD, Route, Unit},
    nest::{LEFT, RESULT, RIGHT},
    schedule::Schedule,
};
use crate::Result;
use biplane::Properties;

/// The seconds that another kernel adds.
const LAUNCH: f64 = 2.5e-6;
/// The cycles until a load's bytes arrive, and those that a barrier and the reads after it leave idle.
const LATENCY: f64 = 700.0;
const BARRIER: f64 = 70.0;
/// A processor's schedulers, and the threads' instructions that they issue in a cycle.
const SCHEDULERS: f64 = 4.0;
const ISSUE_RATE: f64 = 96.0;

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
            let (runs, held) =
                (feed.runs(plan.depth, self.threads), (feed.access.width * task.memory[side].bytes).div_ceil(4));
            match feed.route {
                Route::Engine => 0,
                Route::Copies => runs * 2,
                Route::Registers => runs * (held + 1 + usize::from(!feed.is_steady)),
            }
        });
        let [rows, columns] = [plan.rows / plan.planes_down, plan.columns / plan.planes_across];
        let factors = match (plan.unit, self.instruction) {
            (_, Some(row)) => {
                let copies = row.layouts[0].slots() as usize * lanes / (row.m * row.k * row.blocks) as usize;
                (rows + columns) * plan.slice_depth * task.bytes(LEFT) * copies.max(1) / 4 / lanes
            }
            (Unit::Scalars, _) => (rows * 8 / lanes + columns / 8) * QUAD * task.bytes(RESULT) / 8,
            _ => 0,
        };
        self.sum_registers + loads[0] + loads[1] + factors + 24
    }

    /// How many blocks a processor holds.
    pub(super) fn resident(&self, card: &Properties) -> usize {
        if self.plan.left.route == Route::Engine {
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
        let (rate, reads) = match (plan.unit, self.instruction) {
            (Unit::Groups, _) => {
                (chip.group_rate(task.elements[LEFT]), plan.rows + plan.columns * plan.planes_down / 4)
            }
            (_, Some(row)) => {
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
            fetched += elements * memory.bytes as f64 * waste / if side == RIGHT { plan.cluster as f64 } else { 1.0 };
            if feed.route != Route::Engine {
                let each_run =
                    if feed.is_steady { 4.0 } else { 16.0 } + if feed.route == Route::Registers { 3.0 } else { 0.0 };
                let each_element = if memory.is_plain { 0.0 } else { 4.0 } + if feed.transposes { 0.75 } else { 0.0 };
                issued += elements * (each_run / feed.access.width as f64 + each_element);
                shared += elements * task.bytes(side) as f64;
            }
        }
        let shared = shared / f64::from(4 * card.target.shared_banks);
        [products, overlapped(&[products, shared, fetched / chip.cache_rate, issued / ISSUE_RATE])]
    }

    pub(super) fn seconds(&self, task: &Task, card: &Properties) -> f64 {
        let (plan, chip, processors) = (&self.plan, Chip::of(card.target), (card.processors as usize).max(1));
        let [products, step] = self.step(card, &chip);
        let has_engine = plan.left.route == Route::Engine;

        // A block that is alone waits for its loads and its barriers, and may leave schedulers without a plane.
        let planes = (plan.planes_down * plan.planes_across) as f64;
        let through_registers = self.feeds().iter().any(|(_, feed)| feed.route == Route::Registers);
        let ahead = if through_registers { 1.0 } else { plan.ahead() as f64 };
        let busy = step.max(products * SCHEDULERS / planes);
        let barriers = if has_engine {
            0.25
        } else if plan.stages == 1 {
            2.0
        } else {
            1.0
        } * if planes > SCHEDULERS { 1.0 } else { 1.5 };
        let alone =
            if plan.prefetch { overlapped(&[busy, LATENCY / ahead]) } else { busy + LATENCY } + barriers * BARRIER;

        let (elements, result) = ((plan.rows * plan.columns) as f64, self.product.memory[RESULT]);
        let each = if plan.stored_columns > 0 { 1.0 } else { 2.5 + 12.0 / plan.result.width as f64 };
        let store = elements * (each + if result.is_plain { 0.0 } else { 8.0 }) / ISSUE_RATE + 2.0 * BARRIER;
        let rounds_of_stores = plan.columns.checked_div(plan.stored_columns).unwrap_or(1) - 1;
        let pause = if has_engine { rounds_of_stores as f64 * LATENCY } else { 2.0 * LATENCY };

        // The busiest processor sets the time, so a last, partial wave costs nearly as much as a whole one.
        let (share, steps) = (self.jobs() as f64 / (processors / plan.cluster).max(1) as f64, self.steps as f64);
        let hidden =
            if plan.staggers() { (store / 2.0).min(products * self.steps.min(plan.stages) as f64) } else { 0.0 };
        let (blocks, store) = (share.ceil(), store - hidden);
        let waves = (blocks / self.resident(card) as f64).ceil();
        let cycles = (blocks * (steps * step + store)).max(waves * (steps * alone + store + pause));
        let cycles = cycles * (1.0 - REGAINED * (blocks - share.max(1.0)) / blocks.max(1.0))
            + if has_engine { LATENCY * (1 + plan.cluster) as f64 } else { 0.0 };
        let spills = self.registers(card.target.plane_width as usize)
            > chip.thread_registers.min(chip.registers / self.threads)
            && !has_engine;

        let memory_rate = chip.memory_rate * processors as f64;
        let bytes = |task: &Task, operand: usize| task.memory[operand].bytes as f64 * task.nest.reach[operand] as f64;
        let in_scratch =
            |operand: usize| (self.product.memory[operand].bytes * self.product.memory[operand].len) as f64;
        let (mut moved, mut others) = (0.0, 0.0);
        for operand in [LEFT, RIGHT, RESULT] {
            if self.scratch[operand] {
                moved += in_scratch(operand);
                others += LAUNCH + 1.3 * (bytes(task, operand) + in_scratch(operand)) / memory_rate / chip.clock;
            } else {
                moved += bytes(task, operand);
            }
        }
        LAUNCH + others + overlapped(&[cycles * if spills { 3.0 } else { 1.0 }, moved / memory_rate]) / chip.clock
    }
}
