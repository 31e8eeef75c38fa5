//! The configurations that are worth trying, and the cost model's choice among them.

use super::{
    Config, Instruction, Order, Task,
    chip::Chip,
    kernel::GROUP_ROWS,
    limits::MAX_STAGES,
    nest::{BATCH, K, LEFT, M, N},
    schedule::{STORED_BYTES, Schedule, TILE_ALIGN},
};
use crate::Result;
use biplane::{Feature, Properties, mma::catalogue::MatrixInstruction, warpgroup};
use std::{cell::RefCell, collections::HashMap};

/// Tiles of the result, with their planes along m and n.
const TILES: [[usize; 4]; 14] = [
    [256, 256, 2, 4],
    [256, 128, 4, 2],
    [128, 256, 2, 4],
    [256, 128, 2, 2],
    [128, 128, 2, 2],
    [128, 128, 4, 2],
    [256, 64, 4, 1],
    [128, 64, 2, 2],
    [64, 128, 2, 2],
    [64, 64, 2, 2],
    [128, 32, 4, 1],
    [32, 128, 1, 4],
    [32, 64, 2, 2],
    [32, 32, 1, 1],
];

/// Tiles for warpgroups, with the bytes of a step's rows, the groups along m, and the teams.
const GROUP_TILES: [[usize; 5]; 26] = [
    [128, 256, 128, 2, 1],
    [128, 224, 128, 2, 1],
    [128, 192, 128, 2, 1],
    [128, 160, 128, 2, 1],
    [192, 192, 128, 3, 1],
    [256, 128, 128, 2, 1],
    [128, 128, 128, 2, 1],
    [128, 96, 128, 2, 1],
    [256, 64, 128, 2, 1],
    [128, 64, 128, 2, 1],
    [256, 32, 128, 2, 1],
    [256, 16, 128, 2, 1],
    [64, 256, 128, 1, 1],
    [64, 128, 128, 1, 1],
    [64, 64, 128, 1, 1],
    [64, 32, 128, 1, 1],
    [64, 128, 256, 1, 1],
    [64, 64, 256, 1, 1],
    [64, 32, 256, 1, 1],
    [128, 192, 128, 1, 2],
    [128, 128, 128, 1, 2],
    [128, 64, 128, 1, 2],
    [128, 16, 128, 1, 2],
    [64, 256, 128, 1, 2],
    [64, 192, 128, 1, 3],
    [64, 128, 128, 1, 3],
];

/// The most choices that a thread remembers.
const REMEMBERED: usize = 1024;

/// The properties that a choice depends on.
type Card = (&'static str, u32, u32, u64);

thread_local! {
    static CHOICES: RefCell<HashMap<Card, HashMap<Task, Config>>> = RefCell::default();
}

impl Task {
    /// The configuration that the cost model expects to be the fastest. It compiles and runs nothing.
    pub fn choose(&self, card: &Properties) -> Result<Config> {
        CHOICES.with_borrow_mut(|choices| {
            let choices = choices
                .entry((card.target.name, card.processors, card.threads_per_processor, card.memory_bytes))
                .or_default();
            if let Some(config) = choices.get(self) {
                return Ok(config.clone());
            }
            let config = self
                .ranked(card, false)
                .into_iter()
                .next()
                .unwrap_or_else(|| usual([32, 32, 32], [1, 1], Instruction::MultiplyAdd));
            self.validate(card, &config)?;
            if choices.len() == REMEMBERED {
                choices.clear();
            }
            Ok(choices.entry(self.clone()).or_insert(config).clone())
        })
    }

    /// Valid configurations for a tuner, from the one that [`choose`](Self::choose) gives to the least promising.
    pub fn candidates(&self, card: &Properties) -> Vec<Config> {
        let mut ranked = self.ranked(card, true);
        // The model does not tell orders apart, so the best few are also tried in others.
        let few = ranked.len().min(4);
        let orders = [Order::Grouped(4), Order::Grouped(16), Order::Plain, Order::Transposed];
        let reordered: Vec<_> =
            ranked[..few].iter().flat_map(|config| orders.map(|order| Config { order, ..config.clone() })).collect();
        let at = ranked.len().min(16);
        let has_choice =
            |config: &Config| [M, N].iter().all(|&group| self.nest.sizes[group] > 4 * config.tile[group - M]);
        ranked.splice(at..at, reordered.into_iter().filter(has_choice));
        ranked
    }

    fn ranked(&self, card: &Properties, every_instruction: bool) -> Vec<Config> {
        let mut ranked = Vec::new();
        for (config, handicap) in self.shapes(card, every_instruction) {
            for (implicit_gemm, channels_last) in [(true, false), (false, false), (true, true)] {
                for split_k in self.splits(card, &config) {
                    let config = Config { implicit_gemm, channels_last, split_k, ..config.clone() };
                    let Ok(schedule) = Schedule::new(self, card, &config) else { break };
                    if implicit_gemm || schedule.sources.iter().any(Option::is_some) {
                        ranked.push((schedule.seconds(self, card) * handicap, config));
                    }
                }
            }
        }
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked.into_iter().map(|(_, config)| config).collect()
    }

    /// The splits of k that could fill processors which the tiles alone leave idle.
    fn splits(&self, card: &Properties, config: &Config) -> impl Iterator<Item = usize> + use<> {
        let (sizes, processors) = (self.nest.sizes, card.processors as usize);
        let tiles = sizes[BATCH]
            .saturating_mul(sizes[M].div_ceil(config.tile[0]))
            .saturating_mul(sizes[N].div_ceil(config.tile[1]))
            .max(1);
        let most = (sizes[K] / (4 * config.tile[2])).min(256);
        // Each of these fills so many waves almost exactly.
        let mut splits: Vec<_> = [0, 1, 2, 3].map(|waves| (waves * processors / tiles).min(most).max(1)).into();
        splits.dedup();
        splits.into_iter()
    }

    /// Configurations with all but their splits and unfolding, and a factor for what the model does not see.
    fn shapes(&self, card: &Properties, every_instruction: bool) -> Vec<(Config, f64)> {
        let (target, bytes, mut shapes) = (card.target, self.bytes(LEFT), Vec::new());
        if target.has(Feature::GroupProducts) && target.group_instructions().any(|row| self.suits(row.elements)) {
            for [m, n, row_bytes, groups, teams] in GROUP_TILES {
                // As many stages as leave each group room for one store, or each team for two.
                let outlets = if teams > 1 { 2 * teams } else { groups } * GROUP_ROWS * STORED_BYTES;
                let room = Chip::of(target).shared_bytes - TILE_ALIGN - outlets;
                let most = (room / ((m + n) * row_bytes)).min(MAX_STAGES);
                let config = usual([m, n, row_bytes / bytes], [groups * warpgroup::PLANES, 1], Instruction::Warpgroup);
                let config = Config { teams, stages: most, ..config };
                // Blocks with no producer share a processor, if they have few.
                let few = [3, 4].into_iter().filter(|&stages| stages < most && teams == 1);
                shapes.extend(few.map(|stages| (Config { stages, ..config.clone() }, 1.0)));
                shapes.extend([1, 2].map(|cluster| (Config { cluster, ..config.clone() }, 1.0)));
            }
        }
        // The catalogue has the best first. The others that give each lane as wide a read can only be told by timing.
        let rows: Vec<_> =
            target.matrix_instructions.iter().filter(|row| self.suits(row.elements) && row.blocks == 1).collect();
        let is_rival =
            |row: &MatrixInstruction| every_instruction && row.m != rows[0].m && row.m * row.k == rows[0].m * rows[0].k;
        let rows = rows.iter().enumerate().filter(|(position, row)| *position == 0 || is_rival(row));
        let mut instructions: Vec<_> = rows
            .map(|(position, row)| (Instruction::Matrix(row.name.into()), if position == 0 { 1.0 } else { 1.05 }))
            .collect();
        if instructions.is_empty() || bytes >= 4 {
            instructions.push((Instruction::MultiplyAdd, 1.0));
        }
        let stages: &[usize] = if target.has(Feature::AsyncCopies) { &[2, 3, 4] } else { &[1, 2] };
        for (instruction, handicap) in instructions {
            for ([m, n, down, across], row_bytes) in TILES.into_iter().flat_map(|tile| [(tile, 128), (tile, 64)]) {
                let config = usual([m, n, row_bytes / bytes], [down, across], instruction.clone());
                shapes.extend(stages.iter().map(|&stages| (Config { stages, ..config.clone() }, handicap)));
            }
        }
        shapes
    }
}

fn usual(tile: [usize; 3], planes: [usize; 2], instruction: Instruction) -> Config {
    Config {
        tile,
        planes,
        teams: 1,
        instruction,
        stages: 1,
        split_k: 1,
        cluster: 1,
        prefetch: true,
        avoid_bank_conflicts: true,
        implicit_gemm: true,
        channels_last: false,
        order: Order::Grouped(8),
    }
}
