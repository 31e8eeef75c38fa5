//! Which kernel takes a problem, and how it is cut into blocks.

use super::{
    columns::{Columns, HELD},
    decode::{KEYS_AT_ONCE, MAX_ROWS},
    work::Tiling,
};
use biplane::Properties;

/// The sizes of a call. Lengths are the longest that the tables may give.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub sequences: usize,
    pub groups: usize,
    pub group: usize,
    pub queries: usize,
    pub keys: usize,
    pub key_size: usize,
    pub value_size: usize,
    pub element_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub tiling: Tiling,
    pub threads: usize,
    /// Of one group in one sequence.
    pub tiles: usize,
    pub splits: usize,
}

/// Up to so many steps, one block is sooner done than a second launch.
const UNSPLIT_STEPS: usize = 4;

pub fn choose(shape: &Shape, card: &Properties) -> Plan {
    let (all_rows, run) = (shape.group * shape.queries, 16 / shape.element_bytes);
    let rows = all_rows.next_power_of_two().min(MAX_ROWS);
    let lanes = shape.key_size.max(shape.value_size).div_ceil(HELD).next_power_of_two().max(rows);
    let whole = shape.key_size.is_multiple_of(run) && shape.value_size.is_multiple_of(run);
    // Each plane leaves its rows in shared memory, so the widest tiles have fewer.
    let threads = if rows * lanes > 128 { 4 * card.target.plane_width as usize } else { 256 };
    let tiling = Tiling { rows, step: threads / lanes * KEYS_AT_ONCE, columns: Columns { lanes, run, whole } };
    let tiles = all_rows.div_ceil(rows);

    // Registers let a processor hold a quarter of the threads that it could, and half as many with the most rows.
    let capacity = card.processors as usize * card.threads_per_processor as usize;
    let resident = capacity / if rows == MAX_ROWS { 8 } else { 4 } / threads;
    let steps = shape.keys.div_ceil(tiling.step);
    let wanted = resident / tiles.saturating_mul(shape.sequences).saturating_mul(shape.groups);
    let splits = if steps <= UNSPLIT_STEPS { 1 } else { wanted.clamp(1, steps) };
    Plan { tiling, threads, tiles, splits }
}
