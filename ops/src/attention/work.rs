//! Which queries and keys a block takes, and where its results go.
//!
//! The heads that share a head of keys are a *group*. Their queries are the *rows* of one problem, token after token
//! with the heads of a token together, so that each key that a block reads serves the whole group. A block takes a
//! *tile* of those rows and a *split* of the keys.

use super::{
    Position,
    columns::{Columns, Held},
    parts::Part,
};
use biplane::{
    prelude::*,
    tensor::{Tensor, TensorMut},
};

/// Kernels count tokens, rows and blocks in 32 bits, with room to round them up.
pub const MAX_COUNT: usize = 1 << 30;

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
    fn at(self, batch: usize, ragged: bool) -> Span {
        if !ragged {
            return Span { entry: batch, first: 0, len: self.longest as usize, room: self.longest as usize };
        }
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
    /// In a problem: a whole group, or one.
    pub heads: usize,
    /// Whether there may be several splits.
    pub splits: bool,
    /// Whether there may be tables of lengths.
    pub ragged: bool,
}

/// All that says which queries see which keys.
#[device(host = ProblemArg)]
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub queries: Spans<'a>,
    pub keys: Spans<'a>,
    pub causal: bool,
    pub sequences: u32,
    /// Of one sequence: its groups, or else its heads.
    pub problems: u32,
    /// The heads in a group.
    pub group: u32,
    /// Of one problem.
    pub tiles: u32,
    pub splits: u32,
    /// The rows of a tile that a split leaves to be merged.
    pub rows: u32,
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
    first_head: u32,
    heads: u32,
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
    pub fn tiles_in_all(self) -> u32 {
        self.sequences * self.problems * self.tiles
    }

    /// The work of a tile and a split, if they have any.
    pub fn work(self, tile: usize, split: usize, tiling: Tiling) -> Option<Work> {
        let (tiles, problems, group) = (self.tiles.max(1), self.problems.max(1), self.group.max(1));
        let (batch, problem) = ((tile as u32 / tiles / problems) as usize, tile as u32 / tiles % problems);
        if batch >= self.sequences as usize {
            return None;
        }
        let (heads, key_head) = (tiling.heads as u32, if tiling.heads > 1 { problem } else { problem / group });
        let mut work = Work {
            batch,
            key_head: key_head as usize,
            queries: self.queries.at(batch, tiling.ragged),
            keys: self.keys.at(batch, tiling.ragged),
            tile,
            split,
            splits: 1,
            first_key: 0,
            end_key: 0,
            // Later queries see more keys, so they start first.
            first_row: (tiles - 1 - tile as u32 % tiles) * tiling.rows as u32,
            first_head: problem * heads,
            heads,
            causal: self.causal,
        };
        let seen = work.seen_by_rows(0, tiling.rows);
        work.end_key = seen as usize;
        if tiling.splits {
            let share = seen.div_ceil(self.splits.max(1)).next_multiple_of(tiling.step as u32).max(1);
            work.splits = seen.div_ceil(share).max(1) as usize;
            work.first_key = (split as u32).wrapping_mul(share).min(seen) as usize;
            work.end_key = (work.first_key + share as usize).min(seen as usize);
        }
        (work.row(0).token < work.queries.room && split < work.splits).then_some(work)
    }

    /// The same position, with limits that the host knows. It can then make the checks of a function's tables.
    pub fn limited(self, at: Position, heads: usize) -> Position {
        let below = |index: usize, count: u32| (index as u32).min(count.max(1) - 1) as usize;
        let (batch, head) = (below(at.batch, self.sequences), below(at.head, heads as u32));
        Position {
            batch,
            head,
            query: below(at.query, self.queries.longest),
            key: below(at.key, self.keys.longest),
            ..at
        }
    }

    /// That of this block.
    pub fn own_work(self, tiling: Tiling) -> Option<Work> {
        let (block, splits) = (block::index() as u32, if tiling.splits { self.splits.max(1) } else { 1 });
        self.work((block / splits) as usize, (block % splits) as usize, tiling)
    }
}

#[device]
impl Work {
    fn seen_by(self, token: usize) -> u32 {
        let later = if self.causal { (self.queries.len as u32).wrapping_sub(token as u32 + 1) } else { 0 };
        (self.keys.len as u32).saturating_sub(later).min(MAX_COUNT as u32)
    }

    /// How many keys any of `count` rows sees.
    pub fn seen_by_rows(self, first: usize, count: usize) -> u32 {
        let last = self.row(first + count - 1).token.min(self.queries.len.saturating_sub(1));
        if self.row(first).token < self.queries.len { self.seen_by(last) } else { 0 }
    }

    pub fn steps(self, keys: usize) -> usize {
        (self.end_key.saturating_sub(self.first_key) as u32).div_ceil(keys as u32) as usize
    }

    pub fn row(self, index: usize) -> Row {
        let (row, heads) = (self.first_row + index as u32, self.heads.max(1));
        let (token, head) = ((row / heads) as usize, (self.first_head + row % heads) as usize);
        Row { head, token, seen: if token < self.queries.len { self.seen_by(token) } else { 0 } }
    }

    /// A lane's elements of a row's query. The sequence has a query.
    pub fn query<T: Float>(self, queries: Tensor<'_, T, 4>, row: Row, columns: Columns, lane: usize) -> Held<T> {
        columns.cleared(columns.nearest(self.queries.of(queries, row.head), row.token, lane), queries.shape()[3], lane)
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
    /// Writes a lane's columns of a row. Padding gives zeros, whatever it held.
    pub fn put(&mut self, work: Work, row: Row, columns: Columns, lane: usize, held: Held<T>) {
        if row.token < work.queries.room {
            let held = if row.token < work.queries.len { held } else { Held::<T>::splat(T::ZERO) };
            columns.store(&mut self.out, [work.queries.entry, row.head, work.queries.first + row.token], lane, held);
        }
    }

    pub fn put_log_sum_exp(&mut self, work: Work, row: Row, value: f32) {
        if row.token < work.queries.room
            && let Some(slot) = self.log_sum_exp.get_mut([work.queries.entry, row.head, work.queries.first + row.token])
        {
            *slot = if row.token < work.queries.len { value } else { f32::NEG_INFINITY };
        }
    }

    /// Writes a lane's share of a row that has seen all its keys.
    pub fn finish(&mut self, work: Work, row: Row, columns: Columns, lane: usize, part: Part) {
        self.put(work, row, columns, lane, part.normalised().cast::<T>());
        if lane == 0 {
            self.put_log_sum_exp(work, row, part.peak + part.total.fast_ln());
        }
    }
}
