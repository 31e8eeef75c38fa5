//! Visiting each position of a shape once, in batches that suit the tensors' strides.

use super::{Form, MOST, Operand, Origins, Plan, Size, Space, THREADS, corner, grid, per_access};
use crate::chunk;
use biplane::{Grid, block, device};

/// From this many accesses on, every card is full, and a thread gains by having several in flight.
const MANY: usize = 1 << 18;

/// The side of a patch, where an input runs across the outputs.
const PATCH: usize = 4;

/// What a sweep is compiled for.
#[device]
#[derive(Clone, Copy)]
pub struct Pattern {
    pub form: Form,
    axes: [usize; 2],
    /// Whether some elements are left over after the last whole patch of the only axis.
    ragged: bool,
    /// If not zero, a block takes a rectangle of patches with this many rows.
    block_rows: usize,
}

/// The sizes of a sweep.
#[device]
#[derive(Clone, Copy)]
pub struct Sweep<const N: usize> {
    /// Of patches, or of blocks if they take rectangles.
    space: Space<N>,
    /// Of the last two axes.
    lens: [Size; 2],
}

impl<const N: usize> Sweep<N> {
    /// Neighbouring threads take neighbouring runs of the plan's last axis.
    pub fn along(plan: &Plan<N>, outputs: &[Operand<N>], inputs: &[Operand<N>]) -> (Grid, Self, Pattern) {
        let (mut lens, axes) = (plan.shape(outputs[0].shape), plan.axes());
        let sizes = || outputs.iter().chain(inputs).map(|operand| operand.element_bytes);
        let (len, widest) = (lens[N - 1], sizes().max().unwrap_or(1).max(1));
        // An input that cannot be read widely costs only more loads, but narrow stores would each fill part of a sector.
        let suits = |&columns: &usize| {
            (axes[0] == N - 1 || len.is_multiple_of(columns))
                && outputs.iter().all(|output| plan.arrange(output).has_runs(N - 1, columns))
        };
        let columns = halves(per_access(sizes())).find(suits).unwrap_or(1);
        lens[N - 1] /= columns;
        let (space, tail) = (Space::new(lens, axes), len % columns);
        let in_flight = (2 * chunk::BYTES / (columns * widest)).clamp(1, 8).min(MOST / columns);
        let patches = if space.count() < MANY { 1 } else { in_flight };
        let form = Form { repeated: plan.repeated(inputs), ..Form::lines(patches, columns) };
        let blocks = (space.count() + tail).div_ceil(THREADS * patches);
        let sweep = Self { space, lens: [1, len].map(Size::new) };
        (grid(blocks, THREADS), sweep, Pattern { form, axes, ragged: tail > 0, block_rows: 0 })
    }

    /// Each thread takes a square on the plan's last two axes, so that both are read and written in runs.
    pub fn across(plan: &Plan<N>, outputs: &[Operand<N>], inputs: &[Operand<N>]) -> (Grid, Self, Pattern) {
        let (mut lens, axes) = (plan.shape(outputs[0].shape), plan.axes());
        let [height, width] = [lens[N.saturating_sub(2)], lens[N - 1]];
        let side = per_access(outputs.iter().chain(inputs).map(|operand| operand.element_bytes));
        let (rows, columns) = (PATCH.min(height), side.min(MOST / PATCH));
        let block_rows = (height / rows).next_power_of_two().min(THREADS / 8);
        lens[N.saturating_sub(2)] = height.div_ceil(rows * block_rows);
        lens[N - 1] = width.div_ceil(columns * THREADS / block_rows);
        let sweep = Self { space: Space::new(lens, axes), lens: [height, width].map(Size::new) };
        let form = Form { patches: 1, rows, columns, repeated: plan.repeated(inputs) };
        (grid(sweep.space.count(), THREADS), sweep, Pattern { form, axes, ragged: false, block_rows })
    }
}

/// A power of two, and those below it.
pub fn halves(most: usize) -> impl Iterator<Item = usize> {
    (0..=most.ilog2()).map(move |shift| most >> shift)
}

#[device]
impl<const N: usize> Sweep<N> {
    /// Gives `visit` this thread's batches.
    pub fn run(&self, pattern: Pattern, visit: impl FnMut(Form, &Origins<N>)) {
        if pattern.block_rows == 0 { self.run_along(pattern, visit) } else { self.run_across(pattern, visit) }
    }

    fn run_along(&self, pattern: Pattern, mut visit: impl FnMut(Form, &Origins<N>)) {
        let (form, count) = (pattern.form, self.space.count());
        let origin = |number: usize| {
            let mut origin = self.space.locate(number, pattern.axes);
            origin[N - 1] *= form.columns;
            origin
        };
        let (start, end) = (block::index() * THREADS * form.patches, (block::index() + 1) * THREADS * form.patches);
        let first = start + block::thread();
        if form.patches == 1 && first < count || end <= count {
            visit(form, &form.origins::<N>(|patch| origin(first + patch * THREADS)));
        } else if form.patches > 1 {
            for number in (first..count).step_by(THREADS) {
                visit(Form { patches: 1, ..form }, &[origin(number); MOST]);
            }
        }
        let position = count * form.columns + block::thread();
        if pattern.ragged && block::index() == count / (THREADS * form.patches) && position < self.lens[1].get() {
            visit(Form::lines(1, 1), &[corner::<N>(0, 0, position); MOST]);
        }
    }

    fn run_across(&self, pattern: Pattern, mut visit: impl FnMut(Form, &Origins<N>)) {
        if block::index() >= self.space.count() {
            return;
        }
        let (form, block_columns) = (pattern.form, THREADS / pattern.block_rows.max(1));
        let (tile, row_axis) = (self.space.locate(block::index(), pattern.axes), N.saturating_sub(2));
        let top = (tile[row_axis] * pattern.block_rows + block::thread() / block_columns) * form.rows;
        let left = (tile[N - 1] * block_columns + block::thread() % block_columns) * form.columns;
        let at = |row: usize, column: usize| {
            let mut index = tile;
            (index[row_axis], index[N - 1]) = (row, column);
            index
        };
        let (height, width) = (self.lens[0].get(), self.lens[1].get());
        if top + form.rows <= height && left + form.columns <= width {
            return visit(form, &[at(top, left); MOST]);
        }
        for row in top..height.min(top + form.rows) {
            for column in left..width.min(left + form.columns) {
                visit(Form::lines(1, 1), &[at(row, column); MOST]);
            }
        }
    }
}
