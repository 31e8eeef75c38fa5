//! The online softmax of sixteen rows in a plane's fragments, which both forms with matrix instructions use.

use super::{
    Position,
    columns::{HELD, Held},
    parts::{NO_PEAK, inverse},
    work::{Outputs, Problem, Tiling, Work},
};
use biplane::{
    comptime,
    mma::{Accumulator, Fragment, PerRow},
    prelude::*,
    tile::Tile,
};
use std::f32::consts::{LN_2, LOG2_E};

/// The rows of a [`Band`].
pub const BAND: usize = 16;
/// The keys in a step, and the elements of a head with its padding.
pub const KEYS: usize = comptime::placeholder(0);
pub const HEAD: usize = comptime::placeholder(1);
/// A peak stays until a weight would pass 2 to this power, so that the sums seldom need scaling. `f16` has the room.
const SLACK: f32 = 8.0;
/// Beyond this, rounding changes a number by more than a half.
const HUGE: f32 = (1 << 24) as f32;

pub type Scores = Fragment<Accumulator, f32, BAND, KEYS>;
/// Of weighted values.
pub type Means = Fragment<Accumulator, f32, BAND, HEAD>;

/// Gives [`KEYS`] and [`HEAD`] their values.
#[device]
pub fn define_sizes(tiling: Tiling) {
    comptime::define::<KEYS>(tiling.step);
    comptime::define::<HEAD>(tiling.columns.lanes * HELD);
}

/// How products become scores.
#[device]
#[derive(Clone, Copy)]
pub struct Scoring {
    pub scale: f32,
    /// Whether there is no function, and the scale is positive. Then it is part of the exponential's argument.
    pub plain: bool,
}

/// Some of a tile's rows.
#[device]
#[derive(Clone, Copy)]
pub struct Band {
    pub work: Work,
    pub first: usize,
    pub scoring: Scoring,
}

#[device]
impl Band {
    /// The scores from `first_key` on. Only the steps on the diagonal and at an edge pay for a mask.
    fn scores(self, products: Scores, first_key: usize, score: &impl Fn(f32, Position) -> f32) -> Scores {
        let (work, Scoring { scale, plain }) = (self.work, self.scoring);
        let rows = |row: usize| work.row(self.first + row);
        let changed = |row: usize, column: usize, product: f32| {
            if plain { product } else { score(product * scale, work.position(rows(row), first_key + column)) }
        };
        let end = (first_key + comptime::value::<KEYS>()) as u32;
        if end <= rows(0).seen && (plain || end <= rows(BAND - 1).seen) {
            products.map_indexed(changed)
        } else {
            products.map_indexed(|row, column, product| {
                let is_seen = ((first_key + column) as u32) < rows(row).seen;
                if is_seen { changed(row, column, product) } else { f32::NEG_INFINITY }
            })
        }
    }

    /// Writes the band's results from the rows of a tile that only this plane uses, 16 bytes at a time.
    pub fn write<T: Float, const ROWS: usize>(
        self,
        outputs: &mut Outputs<'_, T>,
        tile: Tile<T, ROWS, HEAD>,
        top: usize,
        tiling: Tiling,
    ) {
        plane::sync();
        each_share(|row, lane| {
            let held: Held<T> = Vector(tile.read::<HELD>(top + row, lane * HELD));
            outputs.put(self.work, self.work.row(self.first + row), tiling.columns, lane, held);
        });
        plane::sync();
    }
}

/// Spreads a band's rows over the plane: calls `visit` with each row, and each lane of that row's team.
#[device]
pub fn each_share(mut visit: impl FnMut(usize, usize)) {
    let lanes = comptime::value::<HEAD>() / HELD;
    #[unroll]
    for first in (0..BAND).step_by(plane::width() / lanes) {
        visit(first + plane::lane() / lanes, plane::lane() % lanes);
    }
}

#[device]
fn any_row(numbers: PerRow<f32, BAND>, test: impl Fn(f32) -> bool) -> bool {
    let mut found = false;
    numbers.for_each(|_, number| found |= test(number));
    plane::any(found)
}

/// What each row remembers of the keys so far.
#[device]
#[derive(Clone, Copy)]
pub struct Softmax {
    /// Near the highest score; if the scoring is plain, as a power of two.
    peak: PerRow<f32, BAND>,
    /// Of the weights in this lane.
    total: PerRow<f32, BAND>,
    /// What the last step's change of the peak does to earlier weights.
    decay: PerRow<f32, BAND>,
}

#[device]
impl Softmax {
    pub fn new() -> Self {
        let fill = |value: f32| PerRow::<f32, BAND>::fill(value);
        Self { peak: fill(NO_PEAK), total: fill(0.0), decay: fill(1.0) }
    }

    /// The weights of the next keys. If a peak has risen, the sums must be [decayed](Self::decayed) before they get these.
    pub fn weigh(
        &mut self,
        band: Band,
        products: Scores,
        first_key: usize,
        score: &impl Fn(f32, Position) -> f32,
    ) -> Scores {
        let (scores, Scoring { scale, plain }) = (band.scores(products, first_key, score), band.scoring);
        let (factor, unit) = if plain { (scale * LOG2_E, 1.0) } else { (1.0, LOG2_E) };
        let highest = scores.reduce_rows(|a, b| a.max(b)).map(|highest| highest * factor);
        let peak = self.peak.zip_map(highest, |old, new| if (new - old) * unit > SLACK { new } else { old });
        // A multiply-add sees how the peak was rounded. Where that could overflow a weight, scores are rounded as it was.
        let (scores, factor) = if plain && any_row(peak, |peak| peak.abs() > HUGE) {
            (scores.map(|score| score * factor), 1.0)
        } else {
            (scores, factor)
        };
        let weights = scores.zip_rows(peak, |score, peak| (score.mul_add(factor, -peak) * unit).fast_exp2());
        self.decay = self.peak.zip_map(peak, |old, new| ((old - new) * unit).fast_exp2());
        let kept = self.total.zip_map(self.decay, |total, decay| total * decay);
        (self.peak, self.total) = (peak, kept.zip_map(weights.reduce_rows_in_lane(|a, b| a + b), |a, b| a + b));
        weights
    }

    /// The same numbers, since no decay is over 1, but computed from every weight of the last step.
    pub fn after_weights(self) -> Self {
        Self { decay: self.decay.zip_map(self.total, |decay, total| decay.min(total + 1.0)), ..self }
    }

    /// Whether any row's peak rose in the last step.
    pub fn has_risen(self) -> bool {
        any_row(self.decay, |decay| decay != 1.0)
    }

    pub fn decayed(self, sums: Means) -> Means {
        sums.zip_rows(self.decay, |sum, decay| sum * decay)
    }

    /// Each row's peak and total, as a [`Part`](super::parts::Part) has them.
    fn summary(self, band: Band) -> (PerRow<f32, BAND>, PerRow<f32, BAND>) {
        let unit = if band.scoring.plain { LN_2 } else { 1.0 };
        (self.peak.map(|peak| peak * unit), self.total.reduce_lanes(|a, b| a + b))
    }

    /// Writes the log-sum-exps of rows that have seen all their keys, and gives their results.
    pub fn finish<T: Float>(self, band: Band, sums: Means, outputs: &mut Outputs<'_, T>) -> Means {
        let (peak, total) = self.summary(band);
        let log_sum_exp = peak.zip_map(total, |peak, total| peak + total.fast_ln());
        log_sum_exp.for_each(|row, value| outputs.put_log_sum_exp(band.work, band.work.row(band.first + row), value));
        sums.zip_rows(total.map(inverse), |sum, inverse| sum * inverse)
    }

    /// Leaves the rows of one split to be merged. `column` says which of a head's columns each of the sums' is.
    pub fn shelve(
        self,
        band: Band,
        sums: Means,
        (problem, tiling): (Problem<'_>, Tiling),
        parts: &mut [f32],
        column: impl Fn(usize) -> usize,
    ) {
        let (shelf, first) = (problem.shelf(tiling), problem.place(band.work.tile, band.work.split, band.first));
        let (peak, total) = self.summary(band);
        sums.for_each(|row, at, sum| parts[shelf.sum(first + row, column(at) / HELD, column(at) % HELD)] = sum);
        peak.for_each(|row, peak| parts[shelf.peak(first + row)] = peak);
        total.for_each(|row, total| parts[shelf.peak(first + row) + 1] = total);
    }
}
