//! From a configuration to the constants of its kernels, or to the limit that it breaks.

use super::{
    Config, Order, Task,
    access::MAX_MAPPED,
    chip::Chip,
    kernel::{self, Access, Feed, Plan, Route, Unit},
    limits::Multiplier,
    nest::{BATCH, K, LEFT, M, N, OPERANDS, RESULT, RIGHT},
    require,
    scratch::Scratch,
};
use crate::Result;
use biplane::{Feature, Properties, Target};

const MAX_BLOCKS: usize = (1 << 31) - (1 << 16);
/// Tiles start at multiples of this, and it is more than all barriers take.
const TILE_ALIGN: usize = 1024;

/// A valid configuration of a task, worked out.
pub(super) struct Schedule {
    /// As in [`Scratch`].
    pub sources: [Option<Task>; 2],
    pub product: Task,
    pub plan: Plan,
    pub multiplier: Multiplier,
    /// How many blocks really share each tile's k, and the steps of each.
    pub splits: usize,
    pub steps: usize,
    /// The result's tiles along m, counting whole clusters, and along n.
    pub tiles: [usize; 2],
    pub threads: usize,
}

impl Schedule {
    pub fn new(task: &Task, card: &Properties, config: &Config) -> Result<Self> {
        let (target, chip, sizes) = (card.target, Chip::of(card.target), task.nest.sizes);
        let multiplier @ Multiplier { unit, instruction, grain, promotes, .. } = Multiplier::new(task, target, config)?;
        let [rows, columns, depth] = config.tile;
        let steps = sizes[K].div_ceil(depth).div_ceil(config.split_k);
        let splits = sizes[K].div_ceil(depth).div_ceil(steps.max(1)).max(1);
        let tiles = [sizes[M].div_ceil(rows * config.cluster), sizes[N].div_ceil(columns)];
        let blocks = [tiles[0], tiles[1], config.cluster, splits].into_iter().fold(sizes[BATCH], usize::saturating_mul);
        require(blocks <= MAX_BLOCKS, || format!("there would be {blocks} blocks, but the limit is {MAX_BLOCKS}"))?;

        let Scratch { sources, product } = Scratch::new(task, card, config, unit, splits)?;
        let has_engine = unit == Unit::Groups && [LEFT, RIGHT].iter().all(|&side| !product.is_awkward(side, unit));
        require(config.cluster == 1 || has_engine, || {
            "clusters need warpgroups, and factors that tensor copies can read: plain, aligned matrices".into()
        })?;
        let threads = multiplier.threads(target, config, has_engine)?;
        let feed = |side| product.feed(side, target, config, unit, threads, has_engine);
        // A product of warpgroups can run on while another stage is filled. Threads need a third to fill.
        let runs_on = unit == Unit::Groups && !promotes && config.stages >= if has_engine { 2 } else { 3 };
        let mut plan = Plan {
            forms: product.forms(),
            left: feed(LEFT)?,
            right: feed(RIGHT)?,
            result: product.access(RESULT),
            fuses_result: !product.memory[RESULT].is_plain,
            rows,
            columns,
            depth,
            planes_down: config.planes[0],
            planes_across: config.planes[1],
            unit,
            instruction: instruction.map_or(0, |(position, _)| position),
            slice_depth: grain[2],
            stages: config.stages,
            in_flight: usize::from(runs_on),
            promotes,
            prefetch: config.prefetch,
            swizzles: config.avoid_bank_conflicts,
            hints: chip.takes_hints && unit == Unit::Fragments && config.prefetch,
            order: config.order,
            dies: if matches!(config.order, Order::Grouped(_)) { chip.dies } else { 1 },
            cluster: config.cluster,
            part_rows: grain[0],
            part_columns: grain[1],
            stored_columns: 0,
            right_start: 0,
            shared_bytes: 0,
            outlet_bytes: 0,
        };
        let maps_splits = splits == 1 || product.memory[RESULT].len / splits <= MAX_MAPPED;
        let is_mapped = has_engine && maps_splits && product.mapped(RESULT).is_some_and(|(_, runs_down)| !runs_down);
        product.place_tiles(&mut plan, is_mapped, chip.shared_bytes - if has_engine { TILE_ALIGN } else { 0 })?;
        Ok(Self { sources, product, plan, multiplier, splits, steps, tiles, threads })
    }

    /// How many tiles, or clusters of them, there are to compute.
    pub fn jobs(&self) -> usize {
        self.splits * self.product.nest.sizes[BATCH] * self.tiles[0] * self.tiles[1]
    }
}

impl Task {
    /// How a factor gets to its tiles.
    fn feed(
        &self,
        side: usize,
        target: &Target,
        config: &Config,
        unit: Unit,
        threads: usize,
        has_engine: bool,
    ) -> Result<Feed> {
        let (mut access, memory, bytes) = (self.access(side), self.memory[side], self.bytes(side));
        if let Some((_, runs_down)) = self.mapped(side).filter(|_| has_engine) {
            let access = Access { runs_down, width: 1, ..access };
            return Ok(Feed {
                access,
                route: Route::Engine,
                transposes: false,
                is_steady: false,
                side: config.tile[side],
                bytes,
            });
        }
        let reads_columns = match unit {
            Unit::Scalars => true,
            Unit::Groups => bytes == 2,
            // A lane holds single elements of the wider types, however they lie.
            Unit::Fragments => bytes > 2 || bytes == 2 && (target.loads_matrices || target.loads_columns),
        };
        let (transposes, area) = (access.runs_down && !reads_columns, config.tile[side] * config.tile[2]);
        while transposes && access.width > 1 && area < threads * access.width * kernel::QUAD {
            access.width /= 2;
        }
        let copies = target.has(Feature::AsyncCopies)
            && memory.is_plain
            && !transposes
            && config.stages > 1
            && access.width * bytes >= 4
            && memory.is_aligned;
        let is_steady = memory.is_plain
            && access.inner_is_even
            && !self.nest.has_windows(side)
            && self.nest.sizes[K] >= config.tile[2];
        let route = if copies { Route::Copies } else { Route::Registers };
        let feed = Feed { access, route, transposes, is_steady, side: config.tile[side], bytes };
        let runs = feed.runs(config.tile[2], threads);
        require(runs <= kernel::MAX_RUNS, || {
            format!(
                "a thread would load the {} in {runs} pieces a step, but the limit is {}",
                OPERANDS[side],
                kernel::MAX_RUNS
            )
        })?;
        Ok(feed)
    }

    /// Lays out shared memory, and picks the parts in which sums pass through it.
    fn place_tiles(&self, plan: &mut Plan, is_mapped: bool, limit: usize) -> Result<()> {
        let stages =
            |side: usize, len: usize| (plan.stages * len * plan.depth * self.bytes(side)).next_multiple_of(TILE_ALIGN);
        plan.right_start = stages(LEFT, plan.rows);
        let factors = plan.right_start + stages(RIGHT, plan.columns);
        // Copy engines fill the next tile's stages while this one's result leaves.
        let has_engine = plan.left.route == Route::Engine;

        let (room, columns) =
            (limit.saturating_sub(if has_engine { factors } else { 0 }), plan.columns / plan.planes_across);
        let column_bytes = plan.planes_down * plan.planes_across * plan.part_rows * self.bytes(RESULT);
        let (least, bytes) = (plan.part_columns, self.memory[RESULT].bytes);
        let parts = |most: usize| (least..=most).rev().filter(move |part| columns.is_multiple_of(*part));
        let stored = parts(columns).find(|part| {
            is_mapped && bytes <= 4 && (part * bytes).is_multiple_of(4 * least) && plan.rows * part * bytes <= room
        });
        if let Some(stored) = stored {
            // A group's planes stage the tiles at an edge in just the bytes of its own tile.
            (plan.stored_columns, plan.part_columns) = (stored, stored * bytes / 4);
        } else if plan.unit != Unit::Scalars {
            plan.part_columns =
                parts(64).find(|part| part.is_multiple_of(least) && part * column_bytes <= room).unwrap_or(least);
        }
        let sums = plan.part_columns * column_bytes;
        (plan.shared_bytes, plan.outlet_bytes) = if has_engine { (factors, sums) } else { (factors.max(sums), 0) };
        let bytes = plan.shared_bytes + plan.outlet_bytes;
        require(bytes <= limit, || format!("a block needs {bytes} bytes of shared memory, but the limit is {limit}"))
    }
}
