//! Any nest of loops, point by point.

#![allow(clippy::needless_range_loop, reason = "the counters are constants once the loops are unrolled")]

use super::{
    slide::Slide,
    walk::{Pattern, Point, Walk, Walker, Word},
};
use crate::{
    collective::group_reduce,
    contraction::Body,
    tiled::{At, Factor, Sum},
};
use biplane::{mma::Element, prelude::*};

/// The most results of one thread.
pub const MOST_RUN: usize = 16;
/// The most elements of an operand that a thread loads at once.
pub const MOST_LOADED: usize = 144;

/// What the kernels are compiled for.
///
/// The counters are the thread's run of results, the two of its unrolled window, its stack of such runs, the result's
/// others, and last the other reduced ones.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub pattern: Pattern,
    /// The extents of the first four counters.
    pub run: usize,
    pub window: [usize; 2],
    pub stack: usize,
    /// Of each operand.
    pub slides: [Slide; 2],
    /// The numbers of the others.
    pub parallel: usize,
    pub reduced: usize,
    /// The neighbouring lanes that share a run.
    pub sharers: usize,
    pub body: Body,
    pub has_two_operands: bool,
    /// Whether blocks take parts of the reduced loops, and so give partial totals.
    pub is_split: bool,
}

#[device]
impl Form {
    fn results(&self) -> usize {
        self.run * self.stack
    }

    /// A *slot* numbers a point of the first four counters, of which the first is the fastest.
    fn slots(&self) -> usize {
        self.results() * self.window[0] * self.window[1]
    }
}

/// The numbers of a launch.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub runs: Word,
    /// The points of the reduced counters outside the window: all, and those of one block.
    pub steps: Word,
    pub share: Word,
    /// The sizes of the batch, m, n and k.
    pub sizes: [Word; 4],
}

/// The first counter after the unrolled ones.
const ROLLED: usize = 4;

#[device]
fn neutral<S: Sum>(body: Body) -> S {
    match body {
        Body::Max => f64::NEG_INFINITY.cast(),
        Body::Min => f64::INFINITY.cast(),
        _ => S::ZERO,
    }
}

#[device]
#[allow(clippy::eq_op, reason = "only a NaN differs from itself, and integers have no `is_nan`")]
fn is_nan<S: Sum>(value: S) -> bool {
    value != value
}

/// One instruction, whose greatest and least pass over a NaN.
#[device]
fn combine_numbers<S: Sum>(body: Body, total: S, value: S) -> S {
    match body {
        Body::Max => total.max(value),
        Body::Min => total.min(value),
        _ => total + value,
    }
}

#[device]
fn combine<S: Sum>(body: Body, total: S, value: S) -> S {
    let passes_over = (body == Body::Max || body == Body::Min) && is_nan(total) | is_nan(value);
    if passes_over { f64::NAN.cast() } else { combine_numbers(body, total, value) }
}

/// This thread's run and its place among the sharers; and whether it is past the end, and only repeats the last run.
#[device]
fn own_run(walker: Walker<'_>, work: Work, form: &Form) -> (Point, usize, bool) {
    let thread = (block::index_y() * block::count_x() + block::index_x()) * block::size() + block::thread();
    let (run, runs) = (thread / form.sharers, work.runs.get());
    let point = walker.numbered(walker.origin(), walker.narrowed(run.min(runs - 1)), ROLLED, form.parallel);
    (point, block::thread() % form.sharers, run >= runs)
}

/// Where a result's total from one part of the reduced loops is kept.
#[device]
fn partial_index(part: usize, at: At, work: Work) -> usize {
    let [batch, m, n, _] = work.sizes.map(|size| size.get());
    ((part * batch + at.batch) * m + at.row) * n + at.column
}

/// The point so many steps along the run from the start of the run with this number among the slots.
#[device]
fn loaded_point(walker: Walker<'_>, first: Point, [number, steps]: [usize; 2], form: &Form) -> Point {
    let [width, height] = form.window;
    // The constants are added up first, so that equal positions are the same expression.
    let in_window = walker.along(walker.along(Point::default(), 1, number % width), 2, number / width % height);
    first.plus(walker.along(walker.along(in_window, 3, number / (width * height)), 0, steps))
}

/// The point of one of the thread's results.
#[device]
fn result_point(walker: Walker<'_>, first: Point, index: usize, form: &Form) -> Point {
    walker.along(walker.along(first, 3, index / form.run), 0, index % form.run)
}

/// The piece of an operand that holds a slot's element, and the element's place in its line.
#[device]
fn source(walker: Walker<'_>, first: Point, slot: usize, tensor: usize, form: &Form) -> (Point, usize) {
    let (slide, number) = (form.slides[tensor], slot / form.run);
    let place = slide.place(slot % form.run, number % slide.taps);
    let piece = (slide.phase + place) / form.pattern.units[tensor];
    (loaded_point(walker, first, [number - number % slide.taps, piece], form), place)
}

/// An operand's value for each slot, with zeros for padding.
#[device]
fn load<T: Copy, F: Factor>(
    (data, tensor): (&[T], usize),
    on_load: &impl Fn(T, At) -> F,
    walker: Walker<'_>,
    first: Point,
    form: &Form,
) -> [F::Sum; MOST_LOADED] {
    let (slide, unit) = (form.slides[tensor], form.pattern.units[tensor]);
    let (span, per_line) = (slide.span(form.run), form.run * slide.taps);
    // In place of padding it loads the first elements, so that no branch holds a load back.
    let (mut stored, pieces) = ([data[0]; MOST_LOADED], data.len() / unit);
    assert!(pieces > 0);
    #[unroll]
    for line in 0..form.slots() / per_line {
        #[unroll]
        for piece in 0..(slide.phase + span).div_ceil(unit) {
            let point = loaded_point(walker, first, [line * slide.taps, piece], form);
            let (number, is_inside) = (walker.piece(point, tensor), tensor > 0 || walker.is_inside(point));
            // The host has checked every index. This bound tells the compiler so, and costs far less than a check.
            let start = walker.least(if is_inside { number } else { 0 }, pieces - 1) * unit;
            #[unroll]
            for at in slide.phase.max(piece * unit)..(slide.phase + span).min((piece + 1) * unit) {
                stored[line * per_line + at - slide.phase] = data[start + at % unit];
            }
        }
    }
    let mut values = [F::Sum::ZERO; MOST_LOADED];
    #[unroll]
    for slot in 0..form.slots() {
        let (piece, place) = source(walker, first, slot, tensor, form);
        if tensor > 0 || walker.is_inside(piece) {
            let point = loaded_point(walker, first, [slot / form.run, slot % form.run], form);
            let at = walker.at(point, tensor, walker.offset(piece, tensor) + (slide.phase + place) % unit);
            values[slot] = on_load(stored[slot - slot % per_line + place], at).widen();
        }
    }
    values
}

/// Writes a thread's results. `counts` are those of the values that were not padding.
#[device]
fn store<S: Sum, O: Element>(
    result: &mut [O],
    on_result: impl Fn(S, At) -> O,
    [totals, counts]: [[S; MOST_RUN]; 2],
    walker: Walker<'_>,
    first: Point,
    (work, form): (Work, &Form),
) {
    let (unit, mut values) = (form.pattern.units[2], [O::default(); MOST_RUN]);
    #[unroll]
    for index in 0..form.results() {
        let is_counted = form.body == Body::MeanWithoutPadding;
        let count = if is_counted { counts[index] } else { work.sizes[3].get().cast() };
        // The mean of no floats is a NaN, and of no integers zero.
        let is_integer = S::ONE / (S::ONE + S::ONE) == S::ZERO;
        let divisor = if is_integer { count.max(S::ONE) } else { count };
        let total = if is_counted || form.body == Body::Mean { totals[index] / divisor } else { totals[index] };
        let point = result_point(walker, first, index, form);
        values[index] = on_result(total, walker.at(point, 2, walker.offset(point, 2) + index % unit));
    }
    #[unroll]
    for piece in 0..form.results() / unit {
        let start = walker.offset(result_point(walker, first, piece * unit, form), 2);
        #[unroll]
        for index in 0..unit {
            result[start + index] = values[piece * unit + index];
        }
    }
}

#[kernel]
pub fn direct<A: Copy, B: Copy, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
    left: &[A],
    right: &[B],
    result: &mut [O],
    partials: &mut [F::Sum],
    on_left: impl Fn(A, At) -> F,
    on_right: impl Fn(B, At) -> G,
    on_result: impl Fn(F::Sum, At) -> O,
    walk: Walk,
    work: Work,
    #[comptime] form: Form,
) {
    let walker = Walker { walk: &walk, pattern: &form.pattern };
    let ((origin, sharer, is_spare), part) = (own_run(walker, work, &form), block::index_z());
    let (mut totals, mut counts) = ([neutral::<F::Sum>(form.body); MOST_RUN], [F::Sum::ZERO; MOST_RUN]);
    // Only a NaN makes a sum of squares a NaN. A flag for each result would cost several instructions more.
    let mut squares = [F::Sum::ZERO; MOST_RUN];
    let mut step = walker.narrowed(part * work.share.get() + sharer);
    while step < walker.narrowed(work.steps.get().min((part + 1) * work.share.get())) {
        let first = walker.numbered(origin, step, ROLLED + form.parallel, form.reduced);
        let (values, mut factors) = (load((left, 0), &on_left, walker, first, &form), [F::Sum::ONE; MOST_LOADED]);
        if form.has_two_operands {
            factors = load((right, 1), &on_right, walker, first, &form);
        }
        #[unroll]
        for slot in 0..form.slots() {
            let index = slot / (form.slots() / form.stack) * form.run + slot % form.run;
            if form.body == Body::Sum || form.body == Body::Mean {
                totals[index] = totals[index].plus_product(values[slot], factors[slot]);
            } else {
                let is_inside = walker.is_inside(source(walker, first, slot, 0, &form).0);
                let value = if is_inside { values[slot] * factors[slot] } else { neutral(form.body) };
                totals[index] = combine_numbers(form.body, totals[index], value);
                squares[index] = squares[index].plus_product(value, value);
                counts[index] += if is_inside { F::Sum::ONE } else { F::Sum::ZERO };
            }
        }
        // With no loop left, nothing is hoisted out of it to crowd the registers.
        if form.reduced == 0 {
            break;
        }
        step = walker.narrowed(step + form.sharers);
    }
    #[unroll]
    for index in 0..form.results() {
        let own = if is_nan(squares[index]) { f64::NAN.cast() } else { totals[index] };
        totals[index] = group_reduce(own, form.sharers, |total, other| combine(form.body, total, other));
    }
    if is_spare || sharer > 0 {
        return;
    }
    if form.is_split {
        #[unroll]
        for index in 0..form.results() {
            let point = result_point(walker, origin, index, &form);
            partials[partial_index(part, walker.at(point, 2, 0), work)] = totals[index];
        }
    } else {
        store(result, on_result, [totals, counts], walker, origin, (work, &form));
    }
}

/// Combines each result's `work.steps` partial totals, and writes it.
#[kernel]
pub fn finish<S: Sum, O: Element>(
    partials: &[S],
    result: &mut [O],
    on_result: impl Fn(S, At) -> O,
    walk: Walk,
    work: Work,
    #[comptime] form: Form,
) {
    let walker = Walker { walk: &walk, pattern: &form.pattern };
    let (point, sharer, is_spare) = own_run(walker, work, &form);
    let (mut total, parts, at) = (neutral::<S>(form.body), work.steps.get(), walker.at(point, 2, 0));
    for first in (sharer..parts).step_by(4 * form.sharers) {
        let four = [0, 1, 2, 3].map(|index| first + index * form.sharers);
        let values = four.map(|part| partials[partial_index(part.min(parts - 1), at, work)]);
        for (part, value) in four.into_iter().zip(values) {
            total = combine(form.body, total, if part < parts { value } else { neutral(form.body) });
        }
    }
    total = group_reduce(total, form.sharers, |total, other| combine(form.body, total, other));
    if !is_spare && sharer == 0 {
        store(result, on_result, [[total; MOST_RUN]; 2], walker, point, (work, &form));
    }
}

/// `to[i][channel] = from[channel][i]`
#[kernel]
pub fn channels_last<T: Copy>(from: &[T], to: &mut [T], channels: usize, pitch: usize) {
    let index = grid::thread();
    if index < to.len() {
        to[index] = from[index % channels * pitch + index / channels];
    }
}
