//! The result of a row over some of its keys, and how those of lanes, planes and splits are put together.
//!
//! They are always merged in the same order, so results repeat bit for bit.

use super::{
    columns::{Columns, HELD, Held},
    work::{Outputs, Problem, Tiling},
};
use biplane::{block::SharedSlice, prelude::*, schedule};

/// The peak before any key. It is finite, so that a masked score less the peak is no NaN.
pub const NO_PEAK: f32 = f32::MIN;

/// The `f32`s in one access.
const PIECE: usize = 4;

/// A lane's share of a row. Each key has had the weight `exp(score - peak)`.
#[device]
#[derive(Clone, Copy)]
pub struct Part {
    pub peak: f32,
    /// Of the weights.
    pub total: f32,
    /// Of the weighted values.
    pub sums: Held<f32>,
}

/// What turns sums of weighted values into their mean. A row with no weight keeps its zeros.
#[device]
pub fn inverse(total: f32) -> f32 {
    if total == 0.0 { 1.0 } else { total.fast_recip() }
}

#[device]
impl Part {
    pub fn empty() -> Self {
        Self { peak: NO_PEAK, total: 0.0, sums: Vector::splat(0.0) }
    }

    pub fn normalised(self) -> Held<f32> {
        self.sums * inverse(self.total)
    }

    /// Adds a part whose peak is no higher.
    fn add(&mut self, other: Self) {
        let weight = (other.peak - self.peak).fast_exp();
        self.total = other.total.mul_add(weight, self.total);
        self.sums = other.sums.zip_map(self.sums, |other, own| other.mul_add(weight, own));
    }

    fn merge(self, other: Self) -> Self {
        let peak = self.peak.max(other.peak);
        let (own, theirs) = ((self.peak - peak).fast_exp(), (other.peak - peak).fast_exp());
        let sum = |a: f32, b: f32| a.mul_add(own, b * theirs);
        Self { peak, total: sum(self.total, other.total), sums: self.sums.zip_map(other.sums, sum) }
    }
}

/// Where `count` rows' parts lie in a slice: first all their sums, and then their peaks and totals.
#[device]
#[derive(Clone, Copy)]
pub struct Shelf {
    pub count: usize,
    pub lanes: usize,
    /// How many of a lane's sums come before the next lane's.
    pub together: usize,
}

#[device]
impl Shelf {
    /// That of a block's planes, whose accesses meet no bank twice.
    pub fn of_planes(planes: usize, rows: usize, columns: Columns) -> Self {
        Self { count: planes * rows, lanes: columns.lanes, together: PIECE }
    }

    /// That of a launch's splits, where a fragment's stores fill whole sectors.
    pub fn of_splits(count: usize, columns: Columns) -> Self {
        Self { count, lanes: columns.lanes, together: HELD }
    }

    pub fn size(self) -> usize {
        self.peak(self.count)
    }

    /// The place of one of the sums that a lane holds.
    pub fn sum(self, index: usize, lane: usize, element: usize) -> usize {
        let within = element % self.together;
        (index * HELD + element - within) * self.lanes + lane * self.together + within
    }

    /// That of a peak, which its total follows.
    pub fn peak(self, index: usize) -> usize {
        self.count * self.lanes * HELD + 2 * index
    }

    pub fn put(self, memory: &mut [f32], index: usize, lane: usize, part: Part) {
        #[unroll]
        for piece in 0..HELD / PIECE {
            let sums = Vector::<f32, PIECE>::from_fn(|i| part.sums[piece * PIECE + i]);
            sums.store(memory, self.sum(index, lane, piece * PIECE));
        }
        if lane == 0 {
            Vector([part.peak, part.total]).store(memory, self.peak(index));
        }
    }

    fn get(self, memory: &[f32], index: usize, lane: usize) -> Part {
        let pieces = [0, 1].map(|piece| Vector::<f32, PIECE>::load(memory, self.sum(index, lane, piece * PIECE)));
        let [peak, total] = Vector::<f32, 2>::load(memory, self.peak(index)).to_array();
        Part { peak, total, sums: Vector::from_fn(|i| pieces[i / PIECE][i % PIECE]) }
    }
}

/// Merges the parts of all the block's threads, and hands each row and lane to one of them.
///
/// `own` gives a thread's part in each slot. A lane's slot `s` is of the row `s ^ lane % rows`.
#[device]
pub fn merge_in_block(
    shared: &mut [f32],
    rows: usize,
    columns: Columns,
    own: impl Fn(usize) -> Part,
    mut take: impl FnMut(usize, usize, Part),
) {
    let (shelf, lanes) = (Shelf::of_planes(plane::count(), rows, columns), columns.lanes);
    #[unroll]
    for slot in 0..rows {
        let mut part = own(slot);
        #[unroll]
        for bit in lanes.ilog2()..plane::width().ilog2() {
            part = part.merge(plane::shuffle_xor(part, 1 << bit));
        }
        if plane::lane() < lanes {
            shelf.put(shared, plane::index() * rows + (slot ^ (plane::lane() % rows)), plane::lane(), part);
        }
    }
    block::sync();
    for share in (block::thread()..rows * lanes).step_by(block::size()) {
        let (row, lane) = (share / lanes, share % lanes);
        // With the peak known first, no plane's weight waits for that of the plane before.
        let mut part = Part::empty();
        #[unroll]
        for plane in 0..plane::count() {
            part.peak = part.peak.max(shelf.get(shared, plane * rows + row, lane).peak);
        }
        #[unroll]
        for plane in 0..plane::count() {
            part.add(shelf.get(shared, plane * rows + row, lane));
        }
        take(row, lane, part);
    }
}

/// Each block finishes one row from its splits. A row that needed only one split is finished already.
#[kernel]
pub fn attention_merge<T: Float>(
    problem: Problem<'_>,
    parts: &[f32],
    mut outputs: Outputs<'_, T>,
    mut shared: SharedSlice<f32>,
    #[comptime] tiling: Tiling,
) {
    schedule::admit_later();
    let (block, rows) = (block::index() as u32, problem.rows.max(1));
    let Some(work) = problem.work((block / rows) as usize, 0, tiling) else { return };
    let (index, columns) = ((block % rows) as usize, tiling.columns);
    let row = work.row(index);
    if work.splits == 1 || row.token >= work.queries.room {
        return;
    }
    schedule::wait_for_earlier();
    let (shelf, mut part) = (problem.shelf(tiling), Part::empty());
    for split in (block::thread() / columns.lanes..work.splits).step_by(block::size() / columns.lanes) {
        let place = problem.place(work.tile, split, index);
        part = part.merge(shelf.get(parts, place, block::thread() % columns.lanes));
    }
    merge_in_block(
        &mut shared[..],
        1,
        columns,
        |_| part,
        |_, lane, part| outputs.finish(work, row, columns, lane, part),
    );
}

#[device]
impl Problem<'_> {
    /// Where the splits leave their parts.
    pub fn shelf(self, tiling: Tiling) -> Shelf {
        Shelf::of_splits(self.place(self.tiles_in_all() as usize, 0, 0), tiling.columns)
    }

    /// The number there of one row of one split.
    pub fn place(self, tile: usize, split: usize, row: usize) -> usize {
        (tile * self.splits as usize + split) * self.rows as usize + row
    }
}
