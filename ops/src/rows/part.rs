//! The elements of a row that one thread has at a time.

use super::plan::{MAX_SLOTS, Schedule};
use crate::collective::group_reduce;
use biplane::{
    prelude::*,
    reinterpret,
    tensor::{Tensor, TensorMut},
};
use std::{array, marker::PhantomData};

/// Some columns of one row, numbered by *slot*.
///
/// Slots past the row's end hold any number, and are left out of folds and not written. A row past the last is zeros.
///
/// A [peeled](Schedule::peel) row has a *body* of aligned pieces. What lies before and after that are its *ends*, of
/// which the first threads have an element each, in one more slot of their last batch.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub(super) schedule: Schedule,
    pub(super) shape: [usize; 2],
    pub(super) row: usize,
    /// This thread's number among those that share the row.
    pub(super) member: usize,
    pub(super) batch: u32,
    pub(super) last_batch: u32,
    /// The columns before the body.
    pub(super) head: usize,
}

/// An element for each slot of a [`Part`], in registers. Two of 16 bits share one.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Values<T: Float> {
    pub(super) words: [u32; MAX_SLOTS],
    element: PhantomData<T>,
}

#[device]
impl<T: Float> Values<T> {
    pub(super) fn zeros() -> Self {
        const { assert!(size_of::<T>() <= 4, "row operations compute in `f32`, so they do not take `f64`") };
        Self { words: [0; MAX_SLOTS], element: PhantomData }
    }

    /// The element in a slot.
    pub fn element(&self, slot: usize) -> T {
        let byte = slot * size_of::<T>();
        reinterpret::<u32, T>(self.words[byte / 4] >> (byte % 4 * 8))
    }

    /// The same as an `f32`.
    pub fn get(&self, slot: usize) -> f32 {
        self.element(slot).to_f32()
    }

    /// Fills slots that are still zero, from `slot` on.
    fn insert(&mut self, slot: usize, bits: u32) {
        let byte = slot * size_of::<T>();
        self.words[byte / 4] |= bits << (byte % 4 * 8);
    }
}

#[device]
impl Part {
    /// The row's number.
    pub fn row(self) -> usize {
        self.row
    }

    /// The row's length.
    pub fn columns(self) -> usize {
        self.shape[1]
    }

    /// Whether there is such a row.
    pub fn exists(self) -> bool {
        self.row < self.shape[0]
    }

    /// True in one part of each row.
    pub fn leads(self) -> bool {
        self.exists() && self.member == 0 && self.batch == 0
    }

    /// The number of slots, which is a constant of the compiled kernel.
    pub fn slots(self) -> usize {
        self.body_slots() + usize::from(self.is_peeled())
    }

    fn body_slots(self) -> usize {
        self.schedule.rounds * self.schedule.piece
    }

    fn is_peeled(self) -> bool {
        self.schedule.peel > 0
    }

    /// The length of the body in a row of this length. It is the same in every row.
    fn body(self, columns: usize) -> usize {
        let Schedule { piece, peel, .. } = self.schedule;
        if self.is_peeled() { (columns / piece * piece).saturating_sub(peel) } else { columns }
    }

    /// How many of the threads have an element of the ends in this batch.
    fn ends(self) -> usize {
        if self.is_peeled() && self.batch == self.last_batch { self.columns() - self.body(self.columns()) } else { 0 }
    }

    /// The column of this thread's.
    fn end(self) -> Option<usize> {
        let column = if self.member < self.head { self.member } else { self.member + self.body(self.columns()) };
        (self.member < self.ends()).then_some(column)
    }

    /// The column of a slot.
    pub fn column(self, slot: usize) -> usize {
        if !self.is_peeled() {
            return self.place(slot);
        }
        let in_body = (self.place(slot) < self.body(self.columns())).then_some(self.head + self.place(slot));
        (if slot < self.body_slots() { in_body } else { self.end() }).unwrap_or(self.columns())
    }

    /// Where a slot is in the body.
    fn place(self, slot: usize) -> usize {
        let Schedule { piece, rounds, .. } = self.schedule;
        ((self.batch as usize * rounds + slot / piece) * self.team() + self.member) * piece + slot % piece
    }

    /// Whether one of the slots is this column.
    pub fn holds(self, column: usize) -> bool {
        let place = column.wrapping_sub(self.head);
        if self.is_peeled() && place >= self.body(self.columns()) {
            return self.end().is_some_and(|end| end == column);
        }
        let (pieces, rounds) = (place / self.schedule.piece, self.schedule.rounds);
        pieces % self.team() == self.member && pieces / self.team() / rounds == self.batch as usize
    }

    /// How far a round's piece is from the first.
    fn offset(self, round: usize) -> usize {
        round * self.team() * self.schedule.piece
    }

    /// The origin and the shape of what the body of a row of this length has from the first slot on. Within that, each
    /// round's test and address take only a constant.
    fn rest(self, columns: usize) -> ([usize; 2], [usize; 2]) {
        ([self.row, self.head + self.place(0)], [1, self.body(columns).saturating_sub(self.place(0))])
    }

    /// What the compiler cannot prove of a piece's place.
    fn alignment(self) -> usize {
        if self.is_peeled() { self.schedule.piece } else { 1 }
    }

    fn team(self) -> usize {
        self.schedule.threads * self.schedule.blocks
    }

    /// The lanes of this plane that share the row.
    fn lanes(self) -> usize {
        self.schedule.threads.min(plane::width())
    }

    /// Reads this part of a tensor.
    pub fn load<T: Float>(self, from: Tensor<'_, T, 2>) -> Values<T> {
        let end = self.load_end(from);
        self.with_end(self.load_body(from), end)
    }

    /// With a constant on the other side of a branch, LLVM would widen a lone half inside it, and wait for it there.
    fn filler(self) -> u32 {
        u32::from(self.member as u16)
    }

    fn load_end<T: Float>(self, from: Tensor<'_, T, 2>) -> u32 {
        let element = self.end().and_then(|column| from.get([self.row, column]));
        element.map_or(self.filler(), |element| reinterpret::<T, u32>(*element))
    }

    fn with_end<T: Float>(self, mut values: Values<T>, end: u32) -> Values<T> {
        if self.is_peeled() {
            values.insert(self.body_slots(), if self.exists() { end } else { 0 });
        }
        values
    }

    fn load_body<T: Float>(self, from: Tensor<'_, T, 2>) -> Values<T> {
        let (mut values, piece) = (Values::<T>::zeros(), self.schedule.piece);
        let (in_word, (origin, shape)) = (piece.min(4 / size_of::<T>()), self.rest(from.shape()[1]));
        let Some(rest) = from.get_tile(origin, shape) else { return values };
        let rest = rest.aligned_to(self.alignment());
        let filler = if in_word * size_of::<T>() < 4 { self.filler() } else { 0 };
        #[unroll]
        for round in 0..self.schedule.rounds {
            // Whole words leave the branch, so nothing in it waits for the load.
            let mut words = [filler; 8];
            if let Some(tile) = rest.get_tile([0, self.offset(round)], [1, piece]) {
                words = [0; 8];
                #[unroll]
                for at in 0..piece {
                    words[at / in_word] |= reinterpret::<T, u32>(tile[[0, at]]) << (at % in_word * 16);
                }
            }
            #[unroll]
            for (word, &bits) in words[..piece / in_word].iter().enumerate() {
                values.insert(round * piece + word * in_word, bits);
            }
        }
        values
    }

    /// Rounds a number for each slot.
    pub fn values<T: Float>(self, value: impl Fn(usize) -> f32) -> Values<T> {
        let mut values = Values::<T>::zeros();
        #[unroll]
        for slot in 0..self.slots() {
            values.insert(slot, reinterpret::<T, u32>(value(slot).cast::<T>()));
        }
        values
    }

    /// Writes this part of a tensor.
    pub fn store<T: Float, V: Float>(self, to: &mut TensorMut<'_, T, 2>, value: impl Fn(usize) -> V) {
        if let Some(column) = self.end()
            && let Some(element) = to.get_mut([self.row, column])
        {
            *element = value(self.slots() - 1).cast::<T>();
        }
        let (piece, (origin, shape)) = (self.schedule.piece, self.rest(to.shape()[1]));
        let Some(mut rest) = to.get_tile_mut(origin, shape) else { return };
        let mut rest = rest.aligned_to_mut(self.alignment());
        #[unroll]
        for round in 0..self.schedule.rounds {
            // Were later rounds not known to follow this one, each would wait on AMD's cards for the store before it.
            let Some(mut tile) = rest.get_tile_mut([0, self.offset(round)], [1, piece]) else { return };
            #[unroll]
            for at in 0..piece {
                tile[[0, at]] = value(round * piece + at).cast::<T>();
            }
        }
    }

    /// Folds this thread's slots, in order.
    pub fn fold(self, start: f32, step: impl Fn(f32, usize) -> f32) -> f32 {
        let (mut total, piece, (_, [_, rest])) = (start, self.schedule.piece, self.rest(self.columns()));
        #[unroll]
        for round in 0..self.schedule.rounds {
            let mut next = total;
            #[unroll]
            for at in 0..piece {
                next = step(next, round * piece + at);
            }
            total = if self.offset(round) < rest { next } else { total };
        }
        if self.end().is_some() { step(total, self.slots() - 1) } else { total }
    }

    /// The sum of a term for each slot, over the lanes of this plane that share the row. All of them must call it.
    pub fn sum(self, term: impl Fn(usize) -> f32) -> f32 {
        self.sum_lanes(self.fold(0.0, |sum, slot| sum + term(slot)))
    }

    /// As [`sum`](Self::sum), of products.
    pub fn dot(self, left: impl Fn(usize) -> f32, right: impl Fn(usize) -> f32) -> f32 {
        self.sum_lanes(self.fold(0.0, |sum, slot| left(slot).mul_add(right(slot), sum)))
    }

    /// As [`sum`](Self::sum), but the greatest. It passes over NaNs, and is at least `least`.
    pub fn max(self, least: f32, term: impl Fn(usize) -> f32) -> f32 {
        let own = self.fold(least, |top, slot| top.max(term(slot)));
        if self.lanes() == plane::width() { plane::max(own) } else { group_reduce(own, self.lanes(), f32::max) }
    }

    /// How many terms [`sum`](Self::sum) has.
    pub fn count(self) -> f32 {
        let first_lane = Self { member: self.member / self.lanes() * self.lanes(), ..self };
        let (piece, (_, [_, rest])) = (self.schedule.piece, first_lane.rest(self.columns()));
        let mut count = self.ends().saturating_sub(first_lane.member).min(self.lanes()) as u32;
        #[unroll]
        for round in 0..self.schedule.rounds {
            count += rest.saturating_sub(self.offset(round)).min(self.lanes() * piece) as u32;
        }
        count as f32
    }

    fn sum_lanes(self, own: f32) -> f32 {
        if self.lanes() == plane::width() { plane::sum(own) } else { group_reduce(own, self.lanes(), |a, b| a + b) }
    }
}

/// A value for each column, such as a weight, that all rows share.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct ByColumn<'a, T: Float> {
    all: &'a [T],
    early: Values<T>,
}

#[device]
impl<'a, T: Float> ByColumn<'a, T> {
    /// Takes the thread's [first part](super::Rows::first_part).
    pub fn new(first: Part, all: &'a [T]) -> Self {
        Self {
            all,
            early: if reads_early(first.schedule) { load_shared_row(first, all) } else { Values::<T>::zeros() },
        }
    }

    /// Those of a part's columns.
    pub fn of(&self, part: Part) -> Values<T> {
        if reads_early(part.schedule) { self.early } else { load_shared_row(part, self.all) }
    }
}

/// This hides a load's latency, and serves all of a thread's rows, where there are registers to spare.
#[device]
fn reads_early(schedule: Schedule) -> bool {
    schedule.reads_ahead || !schedule.batched && schedule.rounds * schedule.piece <= MAX_SLOTS / 2
}

#[device]
fn load_shared_row<T: Float>(part: Part, all: &[T]) -> Values<T> {
    let (part, all) = (Part { row: 0, ..part }, Tensor::<T, 2>::new(all, [1, all.len()]));
    if !part.is_peeled() {
        return part.load(all);
    }
    // The row's pieces straddle these. The body is short enough that both are always there.
    let (piece, end) = (part.schedule.piece, part.load_end(all));
    let [below, above] = [0, 1].map(|next| Part { head: (part.head / piece + next) * piece, ..part }.load_body(all));
    let (bits, mut values) = (8 * size_of::<T>() * (part.head % piece), Values::<T>::zeros());
    #[unroll]
    for first in (0..4 * part.schedule.rounds).step_by(4) {
        let both: [u32; 8] =
            array::from_fn(|at| if at < 4 { below.words[first + at % 4] } else { above.words[first + at % 4] });
        let both: [u32; 6] = array::from_fn(|at| if bits & 64 == 0 { both[at] } else { both[at + 2] });
        let both: [u32; 5] = array::from_fn(|at| if bits & 32 == 0 { both[at] } else { both[at + 1] });
        #[unroll]
        for at in 0..4 {
            values.words[first + at] = ((u64::from(both[at + 1]) << 32 | u64::from(both[at])) >> (bits % 32)) as u32;
        }
    }
    part.with_end(values, end)
}
