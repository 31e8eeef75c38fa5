//! Who reduces what. It depends on the tensors alone, so every card adds in much the same order.

use crate::{
    chunk,
    counts::{Size, power_below},
    fallback::Choice,
    launch::grid,
    primitives::numbers::MOST_PLAIN_BYTES,
    primitives::walk::{Form, LANES, MOST, Operand, Peel, Plan, Space, THREADS, by_falling_stride, halves, per_access},
};
use biplane::{Grid, device};
use std::array;

/// Enough blocks to fill any card about twice.
const BLOCKS: usize = 2048;
/// Columns are not cut into parts with fewer rows, whose partial results would cost too many bytes.
const LEAST_ROWS: usize = 256;

/// What a reduction is compiled for.
#[device]
#[derive(Clone, Copy)]
pub struct Scheme {
    /// What a thread loads in each round.
    pub form: Form,
    pub kept: [usize; 2],
    pub reduced: [usize; 2],
    /// Whether the last axis is reduced. Otherwise a thread has a result for each column of a patch.
    pub along: bool,
    /// The threads of a block that share a result.
    pub sharers: usize,
    /// Whether several blocks do.
    pub split: bool,
    /// Whether the only reduced axis has elements that are in no patch.
    pub ragged: bool,
}

impl Scheme {
    /// The partial results that pass through shared memory.
    pub fn staged(self) -> usize {
        if self.along || self.sharers == 1 { 0 } else { THREADS * self.form.columns }
    }
}

/// The sizes of a reduction. Along the last axis they count patches.
#[device]
#[derive(Clone, Copy)]
pub struct Work<const N: usize> {
    pub kept: Space<N>,
    pub reduced: Space<N>,
    /// The parts of the reduced axes, by the groups of results.
    pub blocks: Space<2>,
    /// The size of a part.
    pub span: Size,
    /// Of the last axis.
    pub peel: Peel<N>,
}

#[derive(Clone, Copy)]
pub struct Schedule<const N: usize> {
    pub grid: Grid,
    pub work: Work<N>,
    pub scheme: Scheme,
}

impl<const N: usize> Schedule<N> {
    pub fn choose(
        choice: Choice,
        shape: [usize; N],
        outputs: &[Operand<N>],
        inputs: &[Operand<N>],
        partial_bytes: usize,
        may_split: bool,
    ) -> (Plan<N>, Self) {
        if choice == Choice::Plainest {
            return (Plan::unchanged(), Self::plainest(shape, outputs[0].shape));
        }
        let is_reduced = |axis: usize| outputs[0].shape[axis] == 1;
        // The input that is broadcast least has the most bytes to read.
        let leader = inputs.iter().min_by_key(|input| input.strides.iter().filter(|&&stride| stride == 0).count());
        let leader = leader.unwrap_or(&outputs[0]);
        let along = leader.nearest_axis().is_some_and(is_reduced);
        let mut order = by_falling_stride(leader.strides);
        // Reduced axes keep their order, since positions count through them.
        order.sort_by_key(|&axis| (is_reduced(axis) == along, is_reduced(axis).then_some(axis)));
        let plan = Plan::new(shape, order, |a, b| is_reduced(a) == is_reduced(b), outputs.iter().chain(inputs));
        let (mut lens, [first, _]) = (plan.shape(shape), plan.axes());
        let middle = (first..N).find(|&place| plan.origin(place).is_some_and(is_reduced) == along).unwrap_or(N);
        let (kept, reduced) = if along { ([first, middle], [middle, N]) } else { ([middle, N], [first, middle]) };

        let sizes = || inputs.iter().map(|input| input.element_bytes);
        let (len, leader) = (lens[N - 1], plan.arrange(leader));
        let suits = |&columns: &usize| {
            let whole = len.is_multiple_of(columns);
            let fits = if along { whole || middle == N - 1 } else { whole && middle < N };
            fits && leader.has_runs(N - 1, columns) && (along || columns * partial_bytes <= MOST_PLAIN_BYTES)
        };
        let columns = halves(per_access(sizes())).find(suits).unwrap_or(1);
        let widest = per_access(sizes());
        let peeled = Peel::of_rows(&leader, widest).filter(|_| along && middle == N - 1 && columns < widest);
        let columns = if peeled.is_some() { widest } else { columns };
        let peel = peeled.unwrap_or(Peel::of_tail(len, columns));
        let aligned = peeled.map(|peel| peel.aligned(inputs.iter().map(|input| plan.arrange(input)), columns));
        lens[N - 1] = peel.body() / columns;
        let (results, steps) = (Space::new(lens, kept), Space::new(lens, reduced));
        let in_flight = (4 * chunk::BYTES / (columns * sizes().sum::<usize>()).max(1)).clamp(2, 8).min(MOST / columns);

        let (count, length) = (results.count(), steps.count());
        let sharers = if along {
            sharers_along(count, length, in_flight)
        } else {
            sharers_across(count, length, lens[N - 1], may_split)
        };
        let patches = power_below(in_flight.min(length / sharers));
        let (groups, round) = (count.div_ceil(THREADS / sharers), sharers * patches);
        // A part must be worth the second launch, and the bytes of its partial results. If the groups alone can keep
        // the memory busy, parts only shorten the time in which the last blocks run alone.
        let least = if groups >= BLOCKS / 2 { 16 * round } else { 2 * round };
        let least = if along { least } else { least.max(LEAST_ROWS).next_multiple_of(round) };
        let most_blocks = if along && groups >= BLOCKS / 16 { 2 * BLOCKS } else { BLOCKS };
        let most_parts = if may_split && length >= 2 * least { most_blocks.div_ceil(groups.max(1)) } else { 1 };
        let span = length.div_ceil(most_parts).max(least).next_multiple_of(round);
        let parts = length.div_ceil(span).max(1);

        let form = Form { repeated: plan.repeated(inputs), aligned, ..Form::lines(patches, columns) };
        let scheme = Scheme { form, kept, reduced, along, sharers, split: parts > 1, ragged: peel.ends() > 0 };
        let blocks = Space::new([parts, groups], [0, 2]);
        let work = Work { kept: results, reduced: steps, blocks, span: Size::new(span), peel };
        (plan, Self { grid: grid(blocks.count(), THREADS), work, scheme })
    }

    /// A block for each result. Every axis counts as both kept and reduced, with a length of 1 as the one that it is not.
    fn plainest(shape: [usize; N], out: [usize; N]) -> Self {
        let (all, form) = ([0, N], Form::lines(4, 1));
        let kept = Space::new(out, all);
        let reduced = Space::new(array::from_fn(|axis| if out[axis] == 1 { shape[axis] } else { 1 }), all);
        let (blocks, span) = (Space::new([1, kept.count()], [0, 2]), Size::new(reduced.count()));
        let work = Work { kept, reduced, blocks, span, peel: Peel::of_tail(shape[N - 1], 1) };
        let scheme =
            Scheme { form, kept: all, reduced: all, along: true, sharers: THREADS, split: false, ragged: false };
        Self { grid: grid(blocks.count(), THREADS), work, scheme }
    }

    /// How many blocks share a result.
    pub fn parts(&self) -> usize {
        if self.scheme.split { self.work.reduced.count().div_ceil(self.work.span.get()) } else { 1 }
    }

    /// The partial results lie along the first reduced axis.
    pub fn shape_of_parts(&self, out: [usize; N]) -> [usize; N] {
        array::from_fn(|axis| if axis == self.scheme.reduced[0] { self.parts() } else { out[axis] })
    }
}

/// A few lanes for a short row, and a whole block for a long one, or where rows are too few to fill the card.
fn sharers_along(results: usize, length: usize, in_flight: usize) -> usize {
    if length >= THREADS * in_flight || results < BLOCKS && length > LANES * in_flight {
        return THREADS;
    }
    power_below((length / in_flight).max(length.min(4))).min(LANES)
}

/// Neighbouring threads take neighbouring results, and the rest of the block takes other rows of them.
fn sharers_across(results: usize, length: usize, width: usize, may_split: bool) -> usize {
    if results >= BLOCKS * THREADS && width >= LANES {
        return 1;
    }
    // Only thin groups can spread a few long columns over the card, if the columns cannot be cut.
    let is_whole = !may_split || length < 2 * LEAST_ROWS;
    let neighbours = if is_whole { power_below(results / (BLOCKS / 16)).clamp(2, LANES) } else { LANES };
    (THREADS / neighbours.min(width.next_power_of_two())).min(power_below(length / 4))
}
