//! Two kernels, each written both ways, with bounds checks on.

/// In a block.
pub const THREADS: usize = 256;
/// In a row of softmax.
pub const COLUMNS: usize = 4096;

#[allow(clippy::needless_range_loop, reason = "it keeps the twins alike")]
pub mod native {
    use super::{COLUMNS, THREADS};
    use biplane::prelude::*;

    #[kernel]
    pub fn add(a: &[f32], b: &[f32], sums: &mut [f32]) {
        let i = grid::thread();
        if i < sums.len() {
            sums[i] = a[i] + b[i];
        }
    }

    /// A block takes one row.
    #[kernel]
    pub fn softmax(x: &[f32], y: &mut [f32]) {
        let (mut tops, mut totals) =
            (block::shared::<f32, { THREADS / 32 }>(), block::shared::<f32, { THREADS / 32 }>());
        let (start, end) = (block::index() * COLUMNS + block::thread(), (block::index() + 1) * COLUMNS);
        let mut top = f32::MIN;
        for i in (start..end).step_by(THREADS) {
            top = top.max(x[i]);
        }
        top = plane::max(top);
        if plane::lane() == 0 {
            tops[plane::index()] = top;
        }
        block::sync();
        for other in 0..THREADS / 32 {
            top = top.max(tops[other]);
        }
        let mut total = 0.0;
        for i in (start..end).step_by(THREADS) {
            total += (x[i] - top).exp();
        }
        total = plane::sum(total);
        if plane::lane() == 0 {
            totals[plane::index()] = total;
        }
        block::sync();
        total = 0.0;
        for other in 0..THREADS / 32 {
            total += totals[other];
        }
        for i in (start..end).step_by(THREADS) {
            y[i] = (x[i] - top).exp() / total;
        }
    }
}

#[allow(clippy::needless_range_loop, reason = "`#[cube]` functions loop over ranges")]
pub mod cube {
    use super::{COLUMNS, THREADS};
    use cubecl_core::{self as cubecl, prelude::*};

    #[cube(launch)]
    pub fn add(a: &[f32], b: &[f32], sums: &mut [f32]) {
        let i = ABSOLUTE_POS;
        if i < sums.len() {
            sums[i] = a[i] + b[i];
        }
    }

    /// A cube takes one row.
    #[cube(launch)]
    pub fn softmax(x: &[f32], y: &mut [f32]) {
        let (mut tops, mut totals) = (Shared::new_slice(THREADS / 32), Shared::new_slice(THREADS / 32));
        let (start, end) = (CUBE_POS * COLUMNS + UNIT_POS as usize, (CUBE_POS + 1) * COLUMNS);
        let mut top = f32::min_value();
        for i in range_stepped(start, end, THREADS) {
            top = top.max(x[i]);
        }
        top = plane_max(top);
        if UNIT_POS_PLANE == 0 {
            tops[PLANE_POS as usize] = top;
        }
        sync_cube();
        for other in 0..THREADS / 32 {
            top = top.max(tops[other]);
        }
        let mut total = 0.0f32;
        for i in range_stepped(start, end, THREADS) {
            total += (x[i] - top).exp();
        }
        total = plane_sum(total);
        if UNIT_POS_PLANE == 0 {
            totals[PLANE_POS as usize] = total;
        }
        sync_cube();
        total = 0.0;
        for other in 0..THREADS / 32 {
            total += totals[other];
        }
        for i in range_stepped(start, end, THREADS) {
            y[i] = (x[i] - top).exp() / total;
        }
    }
}
