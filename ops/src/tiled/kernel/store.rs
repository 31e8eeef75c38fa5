//! The epilogue: each plane passes its sums through shared memory, so that lanes get whole runs of the result.

use super::{
    Loops, Plan, Tiling, Unit,
    index::{Matrix, fit},
    plan::{GROUP_ROWS, PLANES, RESULT_WIDTH, STAGING_COLUMNS, STAGING_ROWS, Stagings, swapped},
    products::{Product, plane_corner},
    tiling::Job,
};
use crate::tiled::{At, Factor, nest::RESULT};
use biplane::{comptime::value, device, mma::Element, plane, tile::Run};

/// The most rounds of stores for a part that are worth unrolling.
const UNROLLED: usize = 4;

/// The element whose bits are all zero.
#[device]
pub fn zero<T: Element>() -> T {
    Run::<T, 1>::zeros().get(0)
}

/// The matrix that a job's sums go to.
#[device]
pub fn destination(loops: Loops, tiling: Tiling, plan: Plan, job: Job) -> Matrix {
    Matrix::new(loops, plan.forms, plan.result, RESULT, job.batch).moved(job.split * tiling.split_stride.get())
}

/// Writes what `finish` makes of this plane's sums. Nothing else may still use the shared memory that is for them.
#[device]
pub fn write_sums<F: Factor, G: Factor<Sum = F::Sum>, O: Element, P: Product<F, G>>(
    product: &P,
    result: &mut [O],
    matrix: Matrix,
    plan: Plan,
    job: Job,
    tiles: Stagings<F::Sum>,
    finish: &impl Fn(F::Sum, At) -> O,
) {
    let (tile, (first_row, first_column)) = (tiles.at(plane::index() % value::<PLANES>()), plane_corner(plan));
    let across = plan.columns / plan.planes_across / plan.part_columns;
    let pitch = if plan.unit == Unit::Groups { GROUP_ROWS } else { plan.part_rows };
    let parts = plan.rows / plan.planes_down / plan.part_rows * across;
    let (width, runs_in_row) = (plan.result.width, value::<STAGING_COLUMNS>() / plan.result.width);
    let (runs, count) = (value::<STAGING_ROWS>() * runs_in_row, result.len() / width);

    // This loop need not be unrolled, so a long closure is compiled only a few times.
    for part in 0..parts {
        #[unroll]
        for each in 0..parts {
            if each == part {
                product.stage(plan, each, tile);
            }
        }
        plane::sync();
        let row = fit(job.row + first_row + part / across * pitch, matrix.is_wide);
        let column = fit(job.column + first_column + part % across * plan.part_columns, matrix.is_wide);
        // Lines past the edge are skipped. That also keeps many rounds of narrow runs rolled up, and their addresses
        // out of registers.
        let (first, len) = if plan.result.runs_down { (column, matrix.inner.len()) } else { (row, matrix.outer.len()) };
        let lines = if runs > UNROLLED * plane::width() {
            (len - first.min(len)).min(value::<STAGING_ROWS>())
        } else {
            value::<STAGING_ROWS>()
        };
        for round in 0..(lines * runs_in_row).div_ceil(plane::width()) {
            let own = round * plane::width() + plane::lane();
            let (line, place) = (own.min(runs - 1) / runs_in_row, own % runs_in_row * width);
            let (down, along) = swapped(plan.result.runs_down, line, place);
            let (row, column) = (fit(row + down, matrix.is_wide), fit(column + along, matrix.is_wide));
            let (sums, run) = (tile.read_run::<RESULT_WIDTH>(line, place), matrix.run(row, column));
            if (own < runs) & matrix.contains(row, column) & (run < count) {
                sums.map_indexed(|i, sum| finish(sum, matrix.at(row, column, run, i))).store(result, run);
            }
        }
        plane::sync();
    }
}
