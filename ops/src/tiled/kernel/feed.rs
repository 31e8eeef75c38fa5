//! How a block's threads bring a factor to its tiles.

use super::{
    Feed, QUAD, Route,
    index::{Matrix, fit},
    plan::{Arranged, swapped},
};
use crate::tiled::At;
use biplane::{
    block, device,
    mma::Element,
    tile::{Run, Tile},
};
use std::ops::Range;

/// The most runs of one factor that a thread holds.
pub const MAX_RUNS: usize = 64;

/// What a thread has loaded, and has yet to store.
#[device]
pub struct Held<S: Element, const WIDTH: usize> {
    runs: [Run<S, WIDTH>; MAX_RUNS],
    exist: [bool; MAX_RUNS],
}

#[device]
impl<S: Element, const WIDTH: usize> Held<S, WIDTH> {
    pub fn new() -> Self {
        Self { runs: [Run::<S, WIDTH>::zeros(); MAX_RUNS], exist: [false; MAX_RUNS] }
    }
}

/// One of k's steps.
#[device]
#[derive(Clone, Copy)]
pub struct Step {
    pub index: usize,
    /// A constant: whether the step may reach past the end of k. One that lies wholly past it is never multiplied.
    pub may_be_short: bool,
}

/// The band of a factor that a block multiplies. It has at least one run.
#[device]
#[derive(Clone, Copy)]
pub struct Band<'a, S: Element, const WIDTH: usize> {
    pub data: &'a [S],
    pub matrix: Matrix,
    pub feed: Feed,
    /// Where it starts in the outer group.
    pub first: usize,
    pub depth: usize,
}

/// Where a thread's run lies in a tile.
#[device]
#[derive(Clone, Copy)]
struct Place {
    outer: usize,
    inner: usize,
    /// The last round may have too few for all threads.
    is_taken: bool,
}

#[device]
impl<'a, S: Element, const WIDTH: usize> Band<'a, S, WIDTH> {
    pub fn count(self) -> usize {
        self.data.len() / self.feed.access.width
    }

    fn runs(self) -> usize {
        self.feed.runs(self.depth)
    }

    /// Neighbouring threads take neighbouring runs of a line of memory.
    ///
    /// Those that transpose would then all store to the same banks. So only a few lie along a line, and the next take
    /// the lines for 32 bytes of k and for the 32 after the next, which the swizzle of their rows interleaves.
    fn place(self, run: usize) -> Place {
        let (feed, pieces, threads) = (self.feed, self.feed.pieces(self.depth), self.feed.threads);
        let thread = block::thread() % threads;
        let across = swapped(feed.access.runs_down, feed.side, self.depth).1 / feed.access.width;
        let divisor =
            |count: usize, most: usize| if feed.transposes { most.min(1 << count.trailing_zeros()) } else { 1 };
        let (along, near) =
            (divisor(across, (16 / feed.access.width).max(2)), divisor(pieces / across, 32 / QUAD / feed.bytes));
        let next = divisor(pieces / across / near, 2);
        let far = divisor(pieces / across / near / next, 2);

        let skipped = run / feed.piece() * threads;
        let is_taken = pieces.is_multiple_of(threads) || skipped + thread < pieces;
        // Where each round takes whole lines, all of a thread's runs share their arithmetic.
        let (mut rest, skipped) =
            if threads.is_multiple_of(across * near * next * far) && pieces.is_multiple_of(threads) {
                (thread, skipped)
            } else {
                ((skipped + thread).min(pieces - 1), 0)
            };
        let mut digit = |base: usize, weight: usize| {
            let own = rest % base;
            rest /= base;
            own * weight
        };
        let (column, line) = (digit(along, 1), digit(near, 1) + digit(far, near * next));
        let (column, line) = (column + digit(across / along, along), line + digit(next, near));
        let line = (skipped / across + line + rest * near * next * far) * feed.piece() + run % feed.piece();
        let (outer, inner) = swapped(feed.access.runs_down, line, column * feed.access.width);
        Place { outer, inner, is_taken }
    }

    fn is_masked(self, step: Step) -> bool {
        step.may_be_short || !self.feed.is_steady
    }

    /// The row and column of the matrix.
    fn position(self, step: Step, place: Place) -> (usize, usize) {
        (self.first + place.outer, fit(step.index * self.depth, self.matrix.is_wide) + place.inner)
    }

    /// A run of the slice that can be read, and whether it is the matrix's own at that place.
    fn source(self, step: Step, place: Place) -> (usize, bool) {
        let (matrix, last, width) = (self.matrix, self.count() - 1, self.feed.access.width);
        if self.is_masked(step) {
            let (outer, inner) = self.position(step, place);
            let (exists, run) = (matrix.has(outer, inner), matrix.run(outer, inner));
            // A load in place of a missing run takes the first, which costs less than a branch.
            return (if exists | (self.feed.route == Route::Copies) { run } else { 0 }.min(last), exists);
        }
        // Rows past the edge repeat the last, since their sums are dropped. The thread's own part of the address never
        // changes, and the rest is the same for all. Neither limit changes a run that is multiplied.
        let outer =
            (self.first + place.outer).min(matrix.outer.len() - if self.feed.access.runs_down { width } else { 1 });
        let stride = fit(matrix.inner.offset(self.depth), matrix.is_wide) / width;
        let start = |step: usize| fit(step * stride, matrix.is_wide);
        let farthest = start(matrix.inner.len() / self.depth - 1).min(last);
        // This shows that the sum's bytes fit 32 bits, which some cards add to an address for nothing.
        let small = |run: usize| if matrix.is_wide { run } else { run % ((1 << 31) / (width * size_of::<S>())) };
        (small(start(step.index)).min(farthest) + small(matrix.run(outer, place.inner)).min(last - farthest), true)
    }

    /// The pieces that a thread takes through its registers.
    pub fn pieces(self) -> usize {
        if self.feed.route == Route::Registers { self.runs() / self.feed.piece() } else { 0 }
    }

    /// Starts to load some pieces of a step.
    pub fn load(self, step: Step, pieces: Range<usize>, held: &mut Held<S, WIDTH>) {
        if self.feed.route == Route::Registers {
            #[unroll]
            for run in pieces.start * self.feed.piece()..pieces.end * self.feed.piece() {
                let (index, exists) = self.source(step, self.place(run));
                (held.runs[run], held.exist[run]) = (Run::<S, WIDTH>::load(self.data, index), exists);
            }
        }
    }

    /// Stores the factors that `make` gives for what [`load`](Self::load) brought.
    pub fn land<F: Element, const ROWS: usize, const COLUMNS: usize>(
        self,
        step: Step,
        pieces: Range<usize>,
        held: &Held<S, WIDTH>,
        tile: Tile<F, ROWS, COLUMNS, Arranged>,
        make: &impl Fn(S, At) -> F,
    ) {
        if self.feed.route != Route::Registers {
            return;
        }
        #[unroll]
        for piece in pieces {
            let first = piece * self.feed.piece();
            let mut made = [Run::<F, WIDTH>::zeros(); QUAD];
            #[unroll]
            for run in first..first + self.feed.piece() {
                let (outer, inner) = self.position(step, self.place(run));
                // The second test tells the compiler the range of a closure's indices.
                if !self.is_masked(step) || held.exist[run] & self.matrix.contains(outer, inner) {
                    let index = self.matrix.run(outer, inner).min(self.count() - 1);
                    made[run - first] =
                        held.runs[run].map_indexed(|i, x| make(x, self.matrix.at(outer, inner, index, i)));
                }
            }
            let place = self.place(first);
            if !place.is_taken {
                continue;
            }
            if self.feed.transposes {
                #[unroll]
                for i in 0..self.feed.access.width {
                    tile.write_run(place.outer + i, place.inner, Run::<F, QUAD>::from_fn(|k| made[k].get(i)));
                }
            } else {
                let (row, column) = swapped(self.feed.lies_across(), place.outer, place.inner);
                tile.write_run(row, column, made[0]);
            }
        }
    }

    /// Starts to copy a step to a tile, if that is the route.
    pub fn copy<F: Element, const ROWS: usize, const COLUMNS: usize>(
        self,
        step: Step,
        tile: Tile<F, ROWS, COLUMNS, Arranged>,
    ) {
        if self.feed.route == Route::Copies {
            #[unroll]
            for run in 0..self.runs() {
                let place = self.place(run);
                let (row, column) = swapped(self.feed.lies_across(), place.outer, place.inner);
                let (index, exists) = self.source(step, place);
                if place.is_taken {
                    tile.reinterpret::<S>().start_copy::<WIDTH>(row, column, self.data, index, exists);
                }
            }
        }
    }
}
