//! What a configuration must keep to, whatever the operands' layouts.

use super::{
    Config, Instruction, Order, Task,
    chip::Chip,
    kernel::{self, Route, Unit},
    nest::{LEFT, RESULT, RIGHT},
    require,
};
use crate::{Result, chunk};
use biplane::{
    Feature, Target,
    mma::catalogue::{Element, MatrixInstruction, Role},
    warpgroup,
};

const MAX_SIDE: usize = 1024;
const MAX_FRAGMENT_SIDE: usize = 256;
pub(super) const MAX_STAGES: usize = 8;
const MAX_SPLITS: usize = 1024;
/// What a thread needs besides its sums, at the least.
const SPARE_REGISTERS: usize = 32;

/// How a configuration's planes multiply.
#[derive(Clone, Copy)]
pub(super) struct Multiplier {
    pub unit: Unit,
    /// The matrix instruction of planes, and its position in the catalogue.
    pub instruction: Option<(usize, &'static MatrixInstruction)>,
    /// The rows, columns and depth that a plane's share is made of.
    pub grain: [usize; 3],
    /// Whether each step's products are added up by themselves first.
    pub promotes: bool,
    /// The 32-bit registers that a thread's sums take.
    pub sum_registers: usize,
}

impl Multiplier {
    pub fn new(task: &Task, target: &Target, config: &Config) -> Result<Self> {
        check_ranges(config)?;
        let instruction = find(task, target, config)?;
        let (unit, grain @ [rows, columns, depth]) = unit_of(task, target, config, instruction)?;
        let ([m, n, k], [down, across], name) = (config.tile, config.planes, &config.instruction);
        require(m.is_multiple_of(down * rows) && n.is_multiple_of(across * columns), || {
            format!(
                "with {name}, each plane takes a multiple of {rows}×{columns}, but {down}×{across} planes share {m}×{n}"
            )
        })?;
        require(k.is_multiple_of(depth), || format!("with {name}, a step takes a multiple of {depth} of k, not {k}"))?;
        // Warpgroups keep only about 14 bits of the sums of FP8 products, which is too few for a long k.
        let promotes = unit == Unit::Groups && task.bytes(LEFT) == 1 && task.elements[RESULT] == Element::F32;
        require(!promotes || m == down * rows, || "with FP8, a warpgroup takes 64 rows".into())?;
        let sums = m * n / (down * across * target.plane_width as usize) * if promotes { 2 } else { 1 };
        Ok(Self { unit, instruction, grain, promotes, sum_registers: sums * task.bytes(RESULT) / 4 })
    }

    /// A block's threads, and the registers that each that multiplies takes from a producer, or 0.
    pub fn threads(&self, target: &Target, config: &Config, producer: Option<Route>) -> Result<[usize; 2]> {
        let (chip, limit) = (Chip::of(target), target.max_block_threads);
        let planes = config.planes[0] * config.planes[1] * config.teams;
        let threads = (planes + producer.map_or(0, |_| warpgroup::PLANES)) * target.plane_width as usize;
        require(threads <= limit as usize, || {
            format!("a block would have {threads} threads, but the limit is {limit}")
        })?;
        let [first, limit] = match producer {
            Some(route) => kernel::register_shares(planes / warpgroup::PLANES, route != Route::Engine),
            None => [chip.thread_registers.min(chip.registers / threads); 2],
        };
        let sums = self.sum_registers;
        require(sums + SPARE_REGISTERS <= limit, || {
            format!("a thread's sums take {sums} registers and the rest {SPARE_REGISTERS}, but it can have {limit}")
        })?;
        let takes = first < limit && sums + 2 * SPARE_REGISTERS > first;
        Ok([threads, if takes { limit } else { 0 }])
    }
}

fn check_ranges(config: &Config) -> Result<()> {
    let group = if let Order::Grouped(rows) = config.order { rows } else { 1 };
    let sides = config.tile.map(|side| ("a tile's side", side, MAX_SIDE));
    let planes = config.planes.map(|count| ("the number of planes along a side", count, 32));
    let others = [
        ("the number of stages", config.stages, if config.prefetch { MAX_STAGES } else { 1 }),
        ("the number of teams", config.teams, 3),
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
    let least_depth = (2 * chunk::BYTES / task.bytes(LEFT).min(task.bytes(RIGHT))).max(8);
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
    let bands = rows * warpgroup::PLANES / kernel::GROUP_ROWS;
    require(
        config.planes[1] == 1 && matches!(config.planes[0], 4 | 8 | 12) && bands <= kernel::MAX_GROUP_BANDS,
        || "one to three warpgroups lie along m: 4, 8 or 12 by 1 planes, with 16 or 32 rows each".into(),
    )?;
    Ok((Unit::Groups, [16, 16, least_depth]))
}
