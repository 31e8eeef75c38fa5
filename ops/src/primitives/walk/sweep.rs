//! Visiting each position of a shape once, in batches that suit the tensors' strides.

use super::{Form, LANES, MOST, Operand, Origins, Peel, Plan, Space, THREADS, corner, per_access};
use crate::{
    chunk,
    counts::Size,
    launch::{grid, take_head_start},
};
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
    /// Neighbouring lanes then take this many columns of patches, in one row after another.
    lane_columns: usize,
}

/// The sizes of a sweep.
#[device]
#[derive(Clone, Copy)]
pub struct Sweep<const N: usize> {
    /// Of patches, or of blocks if they take rectangles.
    space: Space<N>,
    /// Of the last two axes.
    lens: [Size; 2],
    peel: Peel<N>,
}

impl<const N: usize> Sweep<N> {
    /// Neighbouring threads take neighbouring runs of the plan's last axis. In a large sweep, a block has so many threads,
    /// and each takes at least so many elements.
    pub fn along(
        plan: &Plan<N>,
        outputs: &[Operand<N>],
        inputs: &[Operand<N>],
        [threads, least]: [usize; 2],
    ) -> (Grid, Self, Pattern) {
        let (mut lens, axes) = (plan.shape(outputs[0].shape), plan.axes());
        // An input that is the same along the row is read once for each run, so its size does not matter.
        let moving = || outputs.iter().chain(inputs).map(|all| plan.arrange(all)).filter(|all| all.strides[N - 1] > 0);
        let sizes = || moving().map(|operand| operand.element_bytes);
        let (len, widest) = (lens[N - 1], sizes().max().unwrap_or(1).max(1));
        // An input that cannot be read widely costs only more loads, but narrow stores would each fill part of a sector.
        let suits = |&columns: &usize| {
            (axes[0] == N - 1 || len.is_multiple_of(columns))
                && outputs.iter().all(|output| plan.arrange(output).has_runs(N - 1, columns))
        };
        let columns = halves(per_access(sizes())).find(suits).unwrap_or(1);
        let peeled = peel_rows(plan, outputs, inputs, per_access(sizes())).filter(|_| columns < per_access(sizes()));
        let columns = if peeled.is_some() { per_access(sizes()) } else { columns };
        let peel = peeled.unwrap_or(Peel::of_tail(len, columns));
        let aligned = peeled.map(|peel| peel.aligned(inputs.iter().map(|input| plan.arrange(input)), columns));
        lens[N - 1] = peel.body() / columns;
        let (space, tail) = (Space::new(lens, axes), if peeled.is_some() { 0 } else { peel.ends() });
        // The memory does best with one wide access from each thread, but a second shares the cost of a division.
        let bytes = if axes[0] == N - 1 && columns > 1 || peeled.is_some() { chunk::BYTES } else { 2 * chunk::BYTES };
        let in_flight = (bytes / (columns * widest)).max(least / columns).clamp(1, 8).min(MOST / columns);
        let lanes = |operand: Operand<N>| (chunk::BYTES / (columns * operand.element_bytes).max(1)).clamp(1, 8);
        let can_pool = |operand: Operand<N>| {
            let pooled = lanes(operand) * columns;
            operand.element_bytes.is_power_of_two()
                && operand.has_runs(N - 1, pooled)
                && (axes[0] == N - 1 || len.is_multiple_of(pooled))
        };
        let most_lanes = moving().map(lanes).max().unwrap_or(1);
        let pools = space.count() >= MANY && most_lanes > 1 && moving().all(can_pool);
        let patches = if space.count() < MANY { 1 } else { in_flight.max(if pools { most_lanes } else { 1 }) };
        let form = Form { repeated: plan.repeated(inputs), aligned, pools, ..Form::lines(patches, columns) };
        let threads = if space.count() < MANY { THREADS } else { threads };
        let blocks = (space.count() + tail).div_ceil(threads * patches);
        let sweep = Self { space, lens: [1, len].map(Size::new), peel };
        (grid(blocks, threads), sweep, Pattern { form, axes, ragged: tail > 0, block_rows: 0, lane_columns: 0 })
    }

    /// Each thread takes one position, whatever the shape and the strides.
    pub fn plainest(shape: [usize; N]) -> (Grid, Self, Pattern) {
        let (axes, len) = ([0, N], shape[N - 1]);
        let sweep = Self { space: Space::new(shape, axes), lens: [1, len].map(Size::new), peel: Peel::of_tail(len, 1) };
        let pattern = Pattern { form: Form::lines(1, 1), axes, ragged: false, block_rows: 0, lane_columns: 0 };
        (grid(sweep.space.count().div_ceil(THREADS), THREADS), sweep, pattern)
    }

    /// Each thread takes a square on the plan's last two axes, so that both are read and written in runs.
    pub fn across(plan: &Plan<N>, outputs: &[Operand<N>], inputs: &[Operand<N>]) -> (Grid, Self, Pattern) {
        let (mut lens, axes) = (plan.shape(outputs[0].shape), plan.axes());
        let [height, width] = [lens[N.saturating_sub(2)], lens[N - 1]];
        let side = per_access(outputs.iter().chain(inputs).map(|operand| operand.element_bytes));
        let side = side.min(MOST / PATCH);
        // Where a store cannot be wide, only neighbouring lanes can fill a sector.
        let is_wide = outputs.iter().all(|output| plan.arrange(output).has_runs(N - 1, side));
        let (rows, columns, most_rows) = if is_wide { (PATCH, side, 16) } else { (2 * PATCH, 1, 4) };
        let rows = rows.min(height);
        let block_rows = (height / rows).next_power_of_two().min(most_rows);
        let lane_columns = if is_wide { (LANES / block_rows).max(4) } else { LANES };
        lens[N.saturating_sub(2)] = height.div_ceil(rows * block_rows);
        lens[N - 1] = width.div_ceil(columns * THREADS / block_rows);
        let peel = Peel::of_tail(width, columns);
        let sweep = Self { space: Space::new(lens, axes), lens: [height, width].map(Size::new), peel };
        let form = Form { rows, repeated: plan.repeated(inputs), ..Form::lines(1, columns) };
        (grid(sweep.space.count(), THREADS), sweep, Pattern { form, axes, ragged: false, block_rows, lane_columns })
    }
}

/// Rows are peeled if that suits the outputs. An input that it does not suit takes a load for each element, which all
/// go to the same lines of the cache; there is time for one such.
fn peel_rows<const N: usize>(
    plan: &Plan<N>,
    outputs: &[Operand<N>],
    inputs: &[Operand<N>],
    columns: usize,
) -> Option<Peel<N>> {
    let peel = Peel::of_rows(&plan.arrange(&outputs[0]), columns)?;
    let strays = |operands: &[Operand<N>]| {
        let operands = operands.iter().map(|operand| plan.arrange(operand));
        operands.filter(|operand| operand.strides[N - 1] != 0 && !peel.suits(operand, columns)).count()
    };
    (strays(outputs) == 0 && strays(inputs) <= 1).then_some(peel)
}

/// A power of two, and those below it.
pub fn halves(most: usize) -> impl Iterator<Item = usize> {
    (0..=most.ilog2()).map(move |shift| most >> shift)
}

#[device]
impl<const N: usize> Sweep<N> {
    /// Gives `visit` this thread's batches.
    pub fn run(&self, pattern: Pattern, visit: impl FnMut(Form, &Origins<N>)) {
        take_head_start();
        if pattern.block_rows == 0 { self.run_along(pattern, visit) } else { self.run_across(pattern, visit) }
    }

    fn run_along(&self, pattern: Pattern, mut visit: impl FnMut(Form, &Origins<N>)) {
        let (form, count, threads) = (pattern.form, self.space.count(), block::size());
        let head = |index: [usize; N]| if form.aligned.is_some() { self.peel.head(index, form.columns) } else { 0 };
        let origin = |number: usize| {
            let mut origin = self.space.locate(number, pattern.axes);
            origin[N - 1] = origin[N - 1] * form.columns + head(origin);
            origin
        };
        let (start, end) = (block::index() * threads * form.patches, (block::index() + 1) * threads * form.patches);
        let first = start + block::thread();
        if form.patches == 1 && first < count || end <= count {
            visit(form, &form.origins::<N>(|patch| origin(first + patch * threads)));
        } else if form.patches > 1 {
            for number in (0..form.patches).map(|patch| first + patch * threads) {
                if number < count {
                    visit(Form { patches: 1, ..form }, &[origin(number); MOST]);
                }
            }
        }
        if form.aligned.is_some() {
            // The threads of a row's first runs also have an element of its ends each.
            for number in (0..form.patches).map(|patch| first + patch * threads) {
                let mut index = self.space.locate(number, pattern.axes);
                if number < count && index[N - 1] < self.peel.ends() {
                    index[N - 1] += if index[N - 1] < head(index) { 0 } else { self.peel.body() };
                    visit(Form::lines(1, 1), &[index; MOST]);
                }
            }
        }
        let position = count * form.columns + block::thread();
        if pattern.ragged && block::index() == count / (threads * form.patches) && position < self.lens[1].get() {
            visit(Form::lines(1, 1), &[corner::<N>(0, 0, position); MOST]);
        }
    }

    fn run_across(&self, pattern: Pattern, mut visit: impl FnMut(Form, &Origins<N>)) {
        if block::index() >= self.space.count() {
            return;
        }
        let (form, block_columns) = (pattern.form, THREADS / pattern.block_rows.max(1));
        let (tile, row_axis) = (self.space.locate(block::index(), pattern.axes), N.saturating_sub(2));
        let (row, column) = (block::thread() / pattern.lane_columns, block::thread() % pattern.lane_columns);
        let top = (tile[row_axis] * pattern.block_rows + row % pattern.block_rows) * form.rows;
        let column = column + row / pattern.block_rows * pattern.lane_columns;
        let left = (tile[N - 1] * block_columns + column) * form.columns;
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
