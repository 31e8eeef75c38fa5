//! Each thread folds its share of a result's elements, and the block joins the shares.

#![allow(clippy::needless_range_loop, clippy::too_many_arguments, reason = "as kernels have them")]

use super::{
    Plain,
    schedule::{Scheme, Work},
};
use crate::{
    collective::{block_reduce, group_reduce},
    launch::take_head_start,
    primitives::{
        elementwise::store_each,
        walk::{Form, MOST, Sink, Source, THREADS, Views},
    },
};
use biplane::{
    block::{self, SharedSlice},
    device, kernel,
    tensor::Tensor,
};

/// The most results of one thread.
const COLUMNS: usize = crate::chunk::BYTES;

#[kernel]
pub fn fold_elements<O: Sink<N>, I: Source<N>, A: Plain, const N: usize>(
    mut out: Views<'_, O>,
    inputs: Views<'_, I>,
    mut staged: SharedSlice<A>,
    work: Work<N>,
    #[comptime] scheme: Scheme,
    identity: A,
    fold: impl Fn(A, I::Item, usize) -> A,
    combine: impl Fn(A, A) -> A,
    finish: impl Fn(A) -> O::Item,
) {
    let share = Share::new(&work, scheme);
    let totals = share.fold(&inputs, &work, identity, fold);
    share.write(&mut out, share.join(totals, &mut staged, combine), finish);
}

/// The same, for elements that are partial results already.
#[kernel]
pub fn combine_parts<O: Sink<N>, A: Plain, const N: usize>(
    mut out: Views<'_, O>,
    parts: Tensor<'_, A, N>,
    mut staged: SharedSlice<A>,
    work: Work<N>,
    #[comptime] scheme: Scheme,
    identity: A,
    combine: impl Fn(A, A) -> A,
    finish: impl Fn(A) -> O::Item,
) {
    let share = Share::new(&work, scheme);
    let totals = share.fold(&parts, &work, identity, |total, part, _| combine(total, part));
    share.write(&mut out, share.join(totals, &mut staged, &combine), finish);
}

/// What one thread does.
#[device]
struct Share<const N: usize> {
    scheme: Scheme,
    /// Whether it has a result at all.
    exists: bool,
    /// The index of its first result.
    result: [usize; N],
    part: usize,
    /// Its number among the threads of the block that share the result.
    sharer: usize,
}

#[device]
impl<const N: usize> Share<N> {
    fn new(work: &Work<N>, scheme: Scheme) -> Self {
        take_head_start();
        let [part, group] = work.blocks.locate(block::index(), [usize::from(!scheme.split), 2]);
        let (thread, results) = (block::thread(), THREADS / scheme.sharers);
        let (slot, sharer) = if scheme.along {
            (thread / scheme.sharers, thread % scheme.sharers)
        } else {
            (thread % results, thread / results)
        };
        let number = group * results + slot;
        let mut result = work.kept.locate(number, scheme.kept);
        result[N - 1] *= scheme.form.columns;
        Self { scheme, exists: number < work.kept.count(), result, part, sharer }
    }

    fn results(&self) -> usize {
        if self.scheme.along { 1 } else { self.scheme.form.columns }
    }

    fn fold<I: Source<N>, A: Copy>(
        &self,
        inputs: &I,
        work: &Work<N>,
        identity: A,
        fold: impl Fn(A, I::Item, usize) -> A,
    ) -> [A; COLUMNS] {
        let Scheme { form, along, sharers, reduced, .. } = self.scheme;
        let mut totals = [identity; COLUMNS];
        if !self.exists {
            return totals;
        }
        let head = if form.aligned.is_some() { work.peel.head(self.result, form.columns) } else { 0 };
        // Steps count patches, which have `form.columns` elements of the reduced axes or one, after so many elements.
        let mut take = |form: Form, first: usize, skipped: usize| {
            let origin = |patch: usize| {
                let mut index = work.reduced.locate(first + patch * sharers, reduced);
                index[N - 1] = index[N - 1] * form.columns + skipped;
                std::array::from_fn::<usize, N, _>(|axis| index[axis] + self.result[axis])
            };
            let items = inputs.load(form, &form.origins::<N>(origin), 0);
            #[unroll]
            for item in 0..form.patches * form.columns {
                let (step, column) = (first + item / form.columns * sharers, item % form.columns);
                let (own, position) = if along { (0, skipped + step * form.columns + column) } else { (column, step) };
                totals[own] = fold(totals[own], items[item].unwrap(), position);
            }
        };
        let (start, count) = (self.part * work.span.get(), work.reduced.count());
        let (mut step, end) = (start + self.sharer, count.min(start + work.span.get()));
        if form.aligned.is_some() && self.part == 0 {
            for position in (self.sharer..head).step_by(sharers) {
                take(Form::lines(1, 1), position, 0);
            }
        }
        while step + (form.patches - 1) * sharers < end {
            take(form, step, head);
            step += form.patches * sharers;
        }
        while form.patches > 1 && step < end {
            take(Form { patches: 1, ..form }, step, head);
            step += sharers;
        }
        if self.scheme.ragged && end == count {
            let body = work.peel.body();
            for position in (head + body + self.sharer..body + work.peel.ends()).step_by(sharers) {
                take(Form::lines(1, 1), position, 0);
            }
        }
        totals
    }

    /// The first sharer gets the block's totals.
    fn join<A: Plain>(&self, mut totals: [A; COLUMNS], staged: &mut [A], combine: impl Fn(A, A) -> A) -> [A; COLUMNS] {
        let sharers = self.scheme.sharers;
        if self.scheme.along {
            let own = totals[0];
            totals[0] =
                if sharers == THREADS { block_reduce(own, combine) } else { group_reduce(own, sharers, combine) };
            return totals;
        }
        // The upper half hands its totals to the lower, again and again. No slot is written twice.
        #[unroll]
        for level in 1..sharers.ilog2() + 1 {
            let (half, thread) = (THREADS >> level, block::thread());
            if (half..2 * half).contains(&thread) {
                #[unroll]
                for column in 0..self.results() {
                    staged[column * THREADS + thread] = totals[column];
                }
            }
            block::sync();
            if thread < half {
                #[unroll]
                for column in 0..self.results() {
                    totals[column] = combine(totals[column], staged[column * THREADS + thread + half]);
                }
            }
        }
        totals
    }

    fn write<O: Sink<N>, A: Copy>(&self, out: &mut O, totals: [A; COLUMNS], finish: impl Fn(A) -> O::Item) {
        if self.exists && self.sharer == 0 {
            let mut index = self.result;
            if self.scheme.split {
                index[self.scheme.reduced[0]] = self.part;
            }
            store_each(out, Form::lines(1, self.results()), &[index; MOST], |column| finish(totals[column]));
        }
    }
}
