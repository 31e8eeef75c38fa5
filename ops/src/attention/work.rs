//! Which queries and keys a block takes, and where its results go.
//!
//! The heads that share a head of keys are a *group*. Their queries are the *rows* of one problem, token after token
//! with the heads of a token together, so that each key that a block reads serves the whole group. A block takes a
//! *tile* of those rows and a *split* of the keys.

use super::{Position, columns::Columns, parts::Part};
use biplane::{
    prelude::*,
    tensor::{Tensor, TensorMut},
};

/// The tokens of one sequence in a tensor.
#[device]
#[derive(Clone, Copy)]
pub struct Span {
    pub entry: usize,
    pub first: usize,
    pub len: usize,
    /// The length with its padding.
    pub room: usize,
}

#[device]
impl Span {
    /// One head of them.
    pub fn of<'a, T>(self, tensor: Tensor<'a, T, 4>, head: usize) -> Tensor<'a, T, 2> {
        let all = tensor.select::<3>(0, self.entry).select::<2>(0, head);
        all.tile([self.first, 0], [self.len, all.shape()[1]])
    }
}

/// A caller's [`Lengths`](super::Lengths). The table is empty where all are full.
#[device(host = SpansArg)]
#[derive(Clone, Copy)]
pub struct Spans<'a> {
    pub table: &'a [u32],
    pub packed: bool,
    pub longest: u32,
    pub tokens: u32,
}

#[device]
impl Spans<'_> {
    fn at(self, batch: usize) -> Span {
        let entry = |at: usize| self.table.get(at).map_or(self.longest, |entry| *entry);
        let (first, end) = if self.packed { (entry(batch), entry(batch + 1)) } else { (0, entry(batch)) };
        let (longest, tokens) = (self.longest, self.tokens);
        assert!(
            first <= end && end <= tokens && end - first <= longest,
            "sequence {batch} has the tokens {first}..{end}, but there are {tokens}, and at most {longest} in a sequence"
        );
        let len = end.saturating_sub(first).min(longest) as usize;
        let (entry, room) = if self.packed { (0, len) } else { (batch, longest as usize) };
        Span { entry, first: first as usize, len, room }
    }
}

/// How a kernel cuts up a problem. It is compiled for this.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// In a tile.
    pub rows: usize,
    /// The keys that a block takes at a time. Splits start at multiples of it.
    pub step: usize,
    pub columns: Columns,
}

/// All that says which queries see which keys.
#[device(host = ProblemArg)]
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub queries: Spans<'a>,
    pub keys: Spans<'a>,
    pub causal: bool,
    pub sequences: u32,
    pub groups: u32,
    /// The heads in a group.
    pub group: u32,
    /// Of one group in one sequence.
    pub tiles: u32,
    pub splits: u32,
}

/// One tile, and one split of its keys.
#[device]
#[derive(Clone, Copy)]
pub struct Work {
    pub batch: usize,
    pub key_head: usize,
    pub queries: Span,
    pub keys: Span,
    /// The tile's number in the launch.
    pub tile: usize,
    pub split: usize,
    /// How many of the tile's splits have keys at this length, or else 1.
    pub splits: usize,
    pub first_key: usize,
    pub end_key: usize,
    first_row: u32,
    group: u32,
    causal: bool,
}

/// One of a tile's rows.
#[device]
#[derive(Clone, Copy)]
pub struct Row {
    pub head: usize,
    pub token: usize,
    /// How many keys it sees.
    pub seen: u32,
}

#[device]
impl Problem<'_> {
    /// The work of a tile and a split, if they have any.
    pub fn work(self, tile: usize, split: usize, tiling: Tiling) -> Option<Work> {
        let (tiles, groups, group) = (self.tiles.max(1), self.groups.max(1), self.group.max(1));
        let (problem, own) = (tile as u32 / tiles, tile as u32 % tiles);
        let (batch, key_head) = ((problem / groups) as usize, (problem % groups) as usize);
        if batch >= self.sequences as usize {
            return None;
        }
        let (queries, keys) = (self.queries.at(batch), self.keys.at(batch));
        // Later queries see more keys, so they start first.
        let first_row = (tiles - 1 - own) * tiling.rows as u32;
        let mut work = Work {
            batch,
            key_head,
            queries,
            keys,
            tile,
            split,
            splits: 1,
            first_key: 0,
            end_key: 0,
            first_row,
            group,
            causal: self.causal,
        };
        let last = work.row(tiling.rows - 1).token.min(queries.len.saturating_sub(1));
        let seen = if work.row(0).token < queries.len { work.seen_by(last) } else { 0 };
        let share = seen.div_ceil(self.splits.max(1)).next_multiple_of(tiling.step as u32).max(1);
        work.splits = seen.div_ceil(share).max(1) as usize;
        work.first_key = split * share as usize;
        work.end_key = (work.first_key + share as usize).min(seen as usize);
        (work.row(0).token < queries.room && split < work.splits).then_some(work)
    }

    /// That of this block.
    pub fn own_work(self, tiling: Tiling) -> Option<Work> {
        let (block, splits) = (block::index() as u32, self.splits.max(1));
        self.work((block / splits) as usize, (block % splits) as usize, tiling)
    }
}

#[device]
impl Work {
    fn seen_by(self, token: usize) -> u32 {
        let later = if self.causal { (self.queries.len as u32).wrapping_sub(token as u32 + 1) } else { 0 };
        (self.keys.len as u32).saturating_sub(later)
    }

    pub fn row(self, index: usize) -> Row {
        let (row, group) = (self.first_row + index as u32, self.group.max(1));
        let (token, head) = ((row / group) as usize, (self.key_head as u32 * group + row % group) as usize);
        Row { head, token, seen: if token < self.queries.len { self.seen_by(token) } else { 0 } }
    }

    pub fn position(self, row: Row, key: usize) -> Position {
        let distance = (row.token + self.keys.len).wrapping_sub(self.queries.len + key) as i32;
        Position { batch: self.batch, head: row.head, query: row.token, key, distance }
    }
}

/// The results. The second has no elements if it is not wanted.
#[device(host = OutputsArg)]
pub struct Outputs<'a, T: Float> {
    pub out: TensorMut<'a, T, 4>,
    pub log_sum_exp: TensorMut<'a, f32, 3>,
}

#[device]
impl<T: Float> Outputs<'_, T> {
    /// Writes a lane's columns of a row that has seen all its keys.
    pub fn finish(&mut self, work: Work, row: Row, columns: Columns, lane: usize, part: Part) {
        if row.token < work.queries.room {
            let (entry, token) = (work.queries.entry, work.queries.first + row.token);
            // Padding gives zeros, even beside a NaN among the values.
            let sums = if row.token < work.queries.len { part.normalised() } else { Vector::splat(0.0) };
            columns.store(&mut self.out, [entry, row.head, token], lane, sums.cast::<T>());
            if lane == 0
                && let Some(slot) = self.log_sum_exp.get_mut([entry, row.head, token])
            {
                *slot = part.peak + part.total.ln();
            }
        }
    }
}
