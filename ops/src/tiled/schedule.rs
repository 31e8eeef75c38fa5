//! From a configuration to the constants of its kernels, or to the limit that it breaks.

use super::{
    Config, Instruction, Order, Task,
    access::{MAX_MAPPED, RUN_BYTES},
    chip::Chip,
    kernel::{self, Access, Feed, Plan, Route, Unit},
    nest::{BATCH, GROUPS_OF, K, LEFT, M, N, OPERANDS, RESULT, RIGHT},
    require,
    task::Memory,
};
use crate::Result;
use biplane::{
    Feature, Properties, Target,
    mma::catalogue::{MatrixInstruction, Role},
    warpgroup,
};

const MAX_SIDE: usize = 1024;
const MAX_FRAGMENT_SIDE: usize = 256;
const MAX_STAGES: usize = 8;
const MAX_SPLITS: usize = 1024;
const MAX_BLOCKS: usize = (1 << 31) - (1 << 16);
/// What a thread needs besides its sums, at the least.
const SPARE_REGISTERS: usize = 32;
/// Tiles start at multiples of this, and it is more than all barriers take.
const TILE_ALIGN: usize = 1024;

/// A valid configuration of a task, worked out.
pub(super) struct Schedule {
    /// The task of the product's kernel: on unfolded factors, and for partial sums if k is split.
    pub product: Task,
    pub plan: Plan,
    /// Which operands that kernel has in scratch memory.
    pub scratch: [bool; 3],
    /// The matrix instruction of planes.
    pub instruction: Option<&'static MatrixInstruction>,
    /// How many blocks really share each tile's k, and the steps of each.
    pub splits: usize,
    pub steps: usize,
    /// The result's tiles along m, counting whole clusters, and along n.
    pub tiles: [usize; 2],
    pub threads: usize,
    /// The 32-bit registers that a thread's sums take.
    pub sum_registers: usize,
}

impl Schedule {
    pub fn new(task: &Task, card: &Properties, config: &Config) -> Result<Self> {
        let (target, chip) = (card.target, Chip::of(card.target));
        check_ranges(config)?;
        let (plane_tile, instruction) =
            ([0, 1].map(|axis| config.tile[axis] / config.planes[axis]), find(task, target, config)?);
        let (unit, [rows, columns, depth]) = unit_of(task, target, config, instruction)?;
        require(
            plane_tile[0] * config.planes[0] == config.tile[0]
                && plane_tile[1] * config.planes[1] == config.tile[1]
                && plane_tile[0].is_multiple_of(rows)
                && plane_tile[1].is_multiple_of(columns),
            || {
                let ([m, n, _], [down, across]) = (config.tile, config.planes);
                format!(
                    "with {}, each plane takes a multiple of {rows}×{columns}, but {down}×{across} planes share {m}×{n}",
                    config.instruction
                )
            },
        )?;
        require(config.tile[2].is_multiple_of(depth), || {
            format!("with {}, a step takes a multiple of {depth} of k, not {}", config.instruction, config.tile[2])
        })?;

        let all_steps = task.nest.sizes[K].div_ceil(config.tile[2]);
        let steps = all_steps.div_ceil(config.split_k);
        let splits = all_steps.div_ceil(steps.max(1)).max(1);
        let unfolds = [LEFT, RIGHT].map(|side| !config.implicit_gemm && task.is_awkward(side, unit));
        let scratch = [unfolds[0], unfolds[1], splits > 1];
        let product = task.in_scratch(scratch, splits, card)?;

        let is_specialised = unit == Unit::Groups && [LEFT, RIGHT].iter().all(|&side| !product.is_awkward(side, unit));
        require(config.cluster == 1 || is_specialised, || {
            "clusters need warpgroups, and factors that tensor copies can read: plain, aligned matrices".into()
        })?;
        let lanes = target.plane_width as usize;
        let threads =
            (config.planes[0] * config.planes[1] + if is_specialised { warpgroup::PLANES } else { 0 }) * lanes;
        require(threads <= target.max_block_threads as usize, || {
            format!("a block would have {threads} threads, but the limit is {}", target.max_block_threads)
        })?;
        let sum_registers = plane_tile[0] * plane_tile[1] * task.bytes(RESULT) / 4 / lanes;
        let registers = if is_specialised {
            kernel::consumer_registers(config.planes[0] / warpgroup::PLANES)
        } else {
            chip.thread_registers.min(chip.registers / threads)
        };
        require(sum_registers + SPARE_REGISTERS <= registers, || {
            format!(
                "a thread's sums take {sum_registers} registers and the rest {SPARE_REGISTERS}, but it can have {registers}"
            )
        })?;

        let tiles =
            [task.nest.sizes[M].div_ceil(config.tile[0] * config.cluster), task.nest.sizes[N].div_ceil(config.tile[1])];
        let blocks = [tiles[0], tiles[1], config.cluster, splits]
            .into_iter()
            .fold(task.nest.sizes[BATCH], usize::saturating_mul);
        require(blocks <= MAX_BLOCKS, || format!("there would be {blocks} blocks, but the limit is {MAX_BLOCKS}"))?;

        let feed = |side| product.feed(side, target, config, unit, threads, is_specialised);
        // With three stages, one product of warpgroups can still run while the next stage is filled.
        let in_flight = usize::from(unit == Unit::Groups && config.stages >= if is_specialised { 2 } else { 3 });
        let mut plan = Plan {
            forms: product.forms(),
            left: feed(LEFT)?,
            right: feed(RIGHT)?,
            result: product.access(RESULT),
            fuses_result: !product.memory[RESULT].is_plain,
            rows: config.tile[0],
            columns: config.tile[1],
            depth: config.tile[2],
            planes_down: config.planes[0],
            planes_across: config.planes[1],
            unit,
            instruction: instruction.map_or(0, |(position, _)| position),
            slice_depth: depth,
            stages: config.stages,
            in_flight,
            prefetch: config.prefetch,
            swizzles: config.avoid_bank_conflicts,
            hints: chip.takes_hints && unit == Unit::Fragments && config.prefetch,
            order: config.order,
            dies: if matches!(config.order, Order::Grouped(_)) { chip.dies } else { 1 },
            cluster: config.cluster,
            part_rows: rows,
            part_columns: columns,
            stored_columns: 0,
            right_start: 0,
            result_start: 0,
            shared_bytes: 0,
        };
        let maps_splits = splits == 1 || product.memory[RESULT].len / splits <= MAX_MAPPED;
        let is_mapped =
            is_specialised && maps_splits && product.mapped(RESULT).is_some_and(|(_, runs_down)| !runs_down);
        product.place_tiles(&mut plan, is_mapped, chip.shared_bytes - if is_specialised { TILE_ALIGN } else { 0 })?;
        let instruction = instruction.map(|(_, row)| row);
        Ok(Self { product, plan, scratch, instruction, splits, steps, tiles, threads, sum_registers })
    }

    /// How many tiles, or clusters of them, there are to compute.
    pub fn jobs(&self) -> usize {
        self.splits * self.product.nest.sizes[BATCH] * self.tiles[0] * self.tiles[1]
    }
}

fn check_ranges(config: &Config) -> Result<()> {
    let group = if let Order::Grouped(rows) = config.order { rows } else { 1 };
    let sides = config.tile.map(|side| ("a tile's side", side, MAX_SIDE));
    let planes = config.planes.map(|count| ("the number of planes along a side", count, 32));
    let others = [
        ("the number of stages", config.stages, if config.prefetch { MAX_STAGES } else { 1 }),
        ("split_k", config.split_k, MAX_SPLITS),
        ("the number of blocks in a cluster", config.cluster, 2),
        ("the number of rows in a group", group, MAX_SIDE),
    ];
    sides.into_iter().chain(planes).chain(others).try_for_each(|(name, value, most)| {
        require((1..=most).contains(&value), || match most {
            1 => format!("without prefetch, {name} is 1, not {value}"),
            _ => format!("{name} is from 1 to {most}, not {value}"),
        })
    })
}

/// The instruction that a configuration names, and its position in the catalogue.
fn find(task: &Task, target: &Target, config: &Config) -> Result<Option<(usize, &'static MatrixInstruction)>> {
    let Instruction::Matrix(name) = &config.instruction else { return Ok(None) };
    let suitable =
        || target.matrix_instructions.iter().copied().enumerate().filter(|(_, row)| task.suits(row.elements));
    let found = suitable().find(|(_, row)| row.name == name);
    require(found.is_some(), || {
        let ([left, right, sum], names) = (task.elements, suitable().map(|(_, row)| row.name).collect::<Vec<_>>());
        let others = if names.is_empty() { "none".into() } else { names.join(", ") };
        format!("{target} has no instruction `{name}` for {left} × {right} + {sum}; it has {others}")
    })?;
    Ok(found)
}

/// What multiplies, and the rows, columns and depth that a plane's share is made of.
fn unit_of(
    task: &Task,
    target: &Target,
    config: &Config,
    instruction: Option<(usize, &MatrixInstruction)>,
) -> Result<(Unit, [usize; 3])> {
    let [rows, columns] = [0, 1].map(|axis| config.tile[axis] / config.planes[axis]);
    // A tile's rows are a multiple of 32 bytes, and there is a multiple of 8 of them.
    let least_depth = (2 * RUN_BYTES / task.bytes(LEFT).min(task.bytes(RIGHT))).max(8);
    if let Some((_, row)) = instruction {
        require(rows.max(columns) <= MAX_FRAGMENT_SIDE, || {
            format!("a plane takes at most {MAX_FRAGMENT_SIDE} rows and columns, not {rows}×{columns}")
        })?;
        let [m, n] = row.wide_layout(Role::C).shape();
        let [m, n, k] = [m, n, row.k].map(|side| side.max(16) as usize);
        return Ok((Unit::Fragments, [m, n, k.max(least_depth)]));
    }
    if config.instruction == Instruction::MultiplyAdd {
        let [down, across] = [target.plane_width as usize / kernel::LANES_ACROSS, kernel::LANES_ACROSS];
        let most = kernel::MAX_THREAD_SIDE;
        require(rows <= most * down && columns <= most * across, || {
            format!("with multiply-adds, a plane takes at most {}×{}, not {rows}×{columns}", most * down, most * across)
        })?;
        return Ok((Unit::Scalars, [kernel::QUAD * down, kernel::QUAD * across, least_depth]));
    }
    let [left, right, sum] = task.elements;
    let exists = target.has(Feature::GroupProducts)
        && target.group_instructions().any(|row| row.n as usize == columns && task.suits(row.elements));
    require(exists, || {
        format!("{target} has no warpgroup product with {columns} columns for {left} × {right} + {sum}")
    })?;
    require(config.planes[1] == 1 && matches!(config.planes[0], 4 | 8 | 12) && rows == 16, || {
        "one to three warpgroups lie along m: 4, 8 or 12 by 1 planes, with 16 rows each".into()
    })?;
    Ok((Unit::Groups, [16, 16, least_depth]))
}

impl Task {
    /// Whether a factor cannot take the fastest route to its tiles.
    fn is_awkward(&self, side: usize, unit: Unit) -> bool {
        let (access, memory) = (self.access(side), self.memory[side]);
        let is_matrix = if unit == Unit::Groups {
            self.mapped(side).is_some_and(|(_, runs_down)| !runs_down || memory.bytes == 2)
        } else {
            access.inner_is_even && access.width * memory.bytes == RUN_BYTES && !self.nest.has_windows(side)
        };
        !(memory.is_plain && is_matrix)
    }

    /// The same product, with these operands in scratch memory. The result's holds each split's sums in turn.
    fn in_scratch(&self, which: [bool; 3], splits: usize, card: &Properties) -> Result<Self> {
        let mut task = self.clone();
        for operand in [LEFT, RIGHT, RESULT].into_iter().filter(|&operand| which[operand]) {
            let (bytes, is_factor) = (self.bytes(operand), operand != RESULT);
            let [outer, mut inner] = GROUPS_OF[operand].map(|group| self.nest.sizes[group]);
            inner = inner.next_multiple_of(if is_factor { RUN_BYTES / bytes } else { 1 });
            let is_shared = is_factor && self.nest.stride(BATCH, operand) == Some(0);
            let layers = if is_shared { 1 } else { self.nest.sizes[BATCH] } * if is_factor { 1 } else { splits };
            let (len, limit) = (outer.saturating_mul(inner).saturating_mul(layers), card.memory_bytes / 4);
            require(len as u128 * bytes as u128 <= limit.into(), || {
                format!(
                    "the {} would take {len} elements of scratch memory, more than a quarter of the card's",
                    OPERANDS[operand]
                )
            })?;
            let [down, across] = if !is_factor && self.access(RESULT).runs_down { [1, outer] } else { [inner, 1] };
            task.nest.lay_out(operand, [if is_shared { 0 } else { outer.saturating_mul(inner) }, down, across]);
            task.memory[operand] = Memory { bytes, len, is_aligned: true, is_plain: true, is_padded: is_factor };
        }
        Ok(task)
    }

    /// How a factor gets to its tiles.
    fn feed(
        &self,
        side: usize,
        target: &Target,
        config: &Config,
        unit: Unit,
        threads: usize,
        is_specialised: bool,
    ) -> Result<Feed> {
        let (mut access, memory, bytes) = (self.access(side), self.memory[side], self.bytes(side));
        if let Some((_, runs_down)) = self.mapped(side).filter(|_| is_specialised) {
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
        plan.result_start = if plan.left.route == Route::Engine { factors } else { 0 };

        let (room, columns) = (limit.saturating_sub(plan.result_start), plan.columns / plan.planes_across);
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
        plan.shared_bytes = factors.max(plan.result_start + plan.part_columns * column_bytes);
        require(plan.shared_bytes <= limit, || {
            format!("a block needs {} bytes of shared memory, but the limit is {limit}", plan.shared_bytes)
        })
    }
}
