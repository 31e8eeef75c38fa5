//! Summaries that several operations share, each with the function that merges two.

use super::part::{Part, Values};
use biplane::prelude::*;

/// Merges summaries that are plain sums.
#[device]
pub fn merge_sums<const N: usize>(a: [f32; N], b: [f32; N]) -> [f32; N] {
    std::array::from_fn(|at| a[at] + b[at])
}

/// `[top, sum]`: the greatest element, and the sum of e^(x − top).
///
/// The top is at least the least finite number, so that a stretch of −∞ sums to zero and not to NaN.
#[device]
pub fn exponentials<T: Float>(part: Part, x: &Values<T>) -> [f32; 2] {
    let top = part.max(f32::MIN, |at| x.get(at));
    [top, part.sum(|at| math::fast_exp(x.get(at) - top))]
}

/// Merges [`exponentials`].
#[device]
pub fn merge_exponentials(a: [f32; 2], b: [f32; 2]) -> [f32; 2] {
    let top = a[0].max(b[0]);
    [top, a[1].mul_add(math::fast_exp(a[0] - top), b[1] * math::fast_exp(b[0] - top))]
}

/// What turns e^(x − `own[0]`) into x's softmax, from the [`exponentials`] of the row and of a stretch that includes x.
#[device]
pub fn softmax_factor(row: [f32; 2], own: [f32; 2]) -> f32 {
    math::fast_exp(own[0] - row[0]) * math::fast_recip(row[1])
}

/// `[count, mean, squares]`, where the last is the sum of (x − mean)².
///
/// A second look corrects the rounding of the first mean, so a large mean costs no accuracy beyond its own last bit,
/// and a constant row has exactly that constant for its mean.
#[device]
pub fn moments<T: Float>(part: Part, x: &Values<T>) -> [f32; 3] {
    let count = part.count();
    let share = math::fast_recip(count.max(1.0));
    let rough = part.sum(|at| x.get(at)) * share;
    let off = |at: usize| x.get(at) - rough;
    let (excess, squares) = (part.sum(off), part.dot(off, off));
    let squares = (excess * share).mul_add(-excess, squares);
    [count, excess.mul_add(share, rough), if squares < 0.0 { 0.0 } else { squares }]
}

/// Merges [`moments`], by Chan's formula.
#[device]
pub fn merge_moments(a: [f32; 3], b: [f32; 3]) -> [f32; 3] {
    let (count, gap) = (a[0] + b[0], b[1] - a[1]);
    let shift = gap * (b[0] * math::fast_recip(count.max(1.0)));
    [count, a[1] + shift, (shift * a[0]).mul_add(gap, a[2] + b[2])]
}
