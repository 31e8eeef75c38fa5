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
use biplane::{Feature, Properties, Target, warpgroup};

const MAX_BLOCKS: usize = (1 << 31) - (1 << 16);
/// Tiles start at multiples of this, and it is more than all barriers take.
pub(super) const TILE_ALIGN: usize = 1024;
/// The most that a tensor store takes of a row, and the most stores that a warpgroup has under way.
pub(super) const STORED_BYTES: usize = 128;
const MAX_OUTLETS: usize = 4;
/// The longest k of a launch that starts early.
const SHORT_K: usize = 1024;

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
        let mut scratch = Scratch::for_factors(task, config, unit)?;
        let all_steps = scratch.product.nest.sizes[K].div_ceil(depth);
        let steps = all_steps.div_ceil(config.split_k);
        let splits = all_steps.div_ceil(steps.max(1)).max(1);
        let tiles = [sizes[M].div_ceil(rows * config.cluster), sizes[N].div_ceil(columns)];
        let blocks = [tiles[0], tiles[1], config.cluster, splits].into_iter().fold(sizes[BATCH], usize::saturating_mul);
        require(blocks <= MAX_BLOCKS, || format!("there would be {blocks} blocks, but the limit is {MAX_BLOCKS}"))?;

        scratch.split(card, splits)?;
        let Scratch { sources, product } = scratch;
        let producer = product.producer(target, config, unit);
        let has_producer = producer.is_some();
        require(config.cluster == 1 || has_producer && !product.is_awkward(RIGHT, unit), || {
            "clusters need warpgroups with a producer, and a right factor that is a plain, aligned matrix".into()
        })?;
        require(config.teams == 1 || has_producer && config.planes[0] == warpgroup::PLANES, || {
            "teams need a producer, and each is one warpgroup".into()
        })?;
        let [threads, taken_registers] = multiplier.threads(target, config, producer)?;
        let feeders = if has_producer { warpgroup::PLANES * target.plane_width as usize } else { threads };
        let feed = |side| product.feed(side, target, config, unit, feeders, has_producer);
        // A product of warpgroups can run on while another stage is filled. Threads need a third to fill.
        let runs_on = unit == Unit::Groups && !promotes && config.stages >= if has_producer { 2 } else { 3 };
        let is_alone = splits == 1 && sources.iter().all(Option::is_none) && task.memory[RESULT].is_plain;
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
            teams: config.teams,
            has_producer,
            taken_registers,
            staggers: false,
            // Blocks that start at different times share fewer of their loads, so this pays only where they end soon.
            starts_early: has_producer && is_alone && blocks <= card.processors as usize && steps * depth <= SHORT_K,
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
            dies: if matches!(config.order, Order::Grouped(_)) { chip.card.dies as usize } else { 1 },
            cluster: config.cluster,
            part_rows: grain[0],
            part_columns: grain[1],
            stored_columns: 0,
            outlets: 1,
            right_start: 0,
            shared_bytes: 0,
            outlet_bytes: 0,
        };
        let maps_splits = splits == 1 || product.memory[RESULT].len / splits <= MAX_MAPPED;
        let is_mapped = has_producer && maps_splits && product.mapped(RESULT).is_some_and(|(_, runs_down)| !runs_down);
        product.place_tiles(&mut plan, is_mapped, chip.shared_bytes - if has_producer { TILE_ALIGN } else { 0 })?;
        // A producer that gathers hands stages over late, so it could not feed a group that is a whole ring ahead.
        plan.staggers = producer == Some(Route::Engine)
            && (plan.fuses_result || plan.stored_columns == 0)
            && plan.planes_down == 2 * warpgroup::PLANES;
        Ok(Self { sources, product, plan, multiplier, splits, steps, tiles, threads })
    }

    /// How many tiles, or clusters of them, there are to compute.
    pub fn jobs(&self) -> usize {
        self.splits * self.product.nest.sizes[BATCH] * self.tiles[0] * self.tiles[1]
    }
}

impl Task {
    /// If a warpgroup of its own can feed the others, the slower of the routes that it takes.
    fn producer(&self, target: &Target, config: &Config, unit: Unit) -> Option<Route> {
        let route = |side: usize| {
            let (access, memory) = (self.access(side), self.memory[side]);
            let is_copied = memory.is_plain
                && access.width * memory.bytes >= 4
                && memory.is_aligned
                && (!access.runs_down || memory.bytes == 2)
                && self.nest.reach[side] > 0
                && config.stages >= 3
                && target.has(Feature::AsyncCopies);
            if self.is_awkward(side, unit) { is_copied.then_some(Route::Copies) } else { Some(Route::Engine) }
        };
        let routes = (unit == Unit::Groups).then(|| route(LEFT).zip(route(RIGHT)))??;
        Some(if routes.0 == Route::Engine { routes.1 } else { routes.0 })
    }

    /// How a factor gets to its tiles.
    fn feed(
        &self,
        side: usize,
        target: &Target,
        config: &Config,
        unit: Unit,
        threads: usize,
        has_producer: bool,
    ) -> Result<Feed> {
        let (mut access, memory, bytes) = (self.access(side), self.memory[side], self.bytes(side));
        if let Some((_, runs_down)) = self.mapped(side).filter(|_| has_producer && !self.is_awkward(side, unit)) {
            let access = Access { runs_down, width: 1, ..access };
            return Ok(Feed {
                access,
                route: Route::Engine,
                transposes: false,
                is_steady: false,
                side: config.tile[side],
                bytes,
                threads,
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
            && !has_producer
            && access.inner_is_even
            && !self.nest.has_windows(side)
            && self.nest.sizes[K] >= config.tile[2];
        let route = if copies { Route::Copies } else { Route::Registers };
        let feed = Feed { access, route, transposes, is_steady, side: config.tile[side], bytes, threads };
        let runs = feed.runs(config.tile[2]);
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
        // A producer fills the next tile's stages while this one's result leaves.
        let has_producer = plan.has_producer;

        let (room, columns) =
            (limit.saturating_sub(if has_producer { factors } else { 0 }), plan.columns / plan.planes_across);
        let column_bytes = plan.teams * plan.planes_down * plan.planes_across * plan.part_rows * self.bytes(RESULT);
        let (least, bytes) = (plan.part_columns, self.memory[RESULT].bytes);
        let parts = |most: usize| (least..=most).rev().filter(move |part| columns.is_multiple_of(*part));
        let outlet = |part: usize| plan.groups() * kernel::GROUP_ROWS * part * bytes;
        let stored = parts(STORED_BYTES / bytes)
            .find(|&part| is_mapped && bytes <= 4 && (part * bytes).is_multiple_of(4 * least) && outlet(part) <= room);
        if let Some(stored) = stored {
            plan.outlets = 1 << (room / outlet(stored)).min(MAX_OUTLETS).ilog2();
            // A group's planes stage the tiles at an edge in just the bytes of its own tile.
            (plan.stored_columns, plan.part_columns) = (stored, stored * bytes / 4);
        } else if plan.unit != Unit::Scalars {
            plan.part_columns =
                parts(64).find(|part| part.is_multiple_of(least) && part * column_bytes <= room).unwrap_or(least);
        }
        let sums = plan.part_columns * column_bytes * plan.outlets;
        (plan.shared_bytes, plan.outlet_bytes) = if has_producer { (factors, sums) } else { (factors.max(sums), 0) };
        let bytes = plan.shared_bytes + plan.outlet_bytes;
        require(bytes <= limit, || format!("a block needs {bytes} bytes of shared memory, but the limit is {limit}"))
    }
}
