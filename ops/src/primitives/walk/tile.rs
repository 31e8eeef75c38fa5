//! A block's piece of a line, held in registers in an order that suits both wide accesses and scans.

#![allow(clippy::needless_range_loop, reason = "counters index several arrays")]

use super::{Form, Items, MOST, Source, THREADS, per_access};
use crate::collective::{plane_inclusive_scan, scan_planes};
use biplane::{Argument, device, plane};

/// The most rounds in a tile.
pub const MOST_ROUNDS: usize = 8;

/// Each plane has one run of the tile. In each round, each of its lanes takes the next few elements of that.
#[device]
#[derive(Clone, Copy)]
pub struct Tiling {
    pub rounds: usize,
    pub columns: usize,
}

impl Tiling {
    /// For a line of `len` elements, which are moved in these sizes. A thread has room for `most` of them.
    pub fn choose(len: usize, element_bytes: impl IntoIterator<Item = usize>, most: usize) -> Self {
        let most = most.clamp(1, MOST);
        let columns = per_access(element_bytes).min(1 << most.ilog2());
        Self { rounds: if len <= THREADS * columns { 1 } else { (most / columns).min(MOST_ROUNDS) }, columns }
    }
}

#[device]
impl Tiling {
    pub fn per_thread(self) -> usize {
        self.rounds * self.columns
    }

    pub fn per_block(self) -> usize {
        THREADS * self.per_thread()
    }

    /// Where one of this thread's items lies in the tile.
    pub fn place(self, item: usize) -> usize {
        let chunk = (plane::index() * self.rounds + item / self.columns) * plane::width() + plane::lane();
        chunk * self.columns + item % self.columns
    }

    /// This thread's items of the tile that begins at `start`, in a line that `origin` begins.
    ///
    /// The line has `len` elements, at least one. Past its end, the last is repeated, so no load waits for a branch.
    pub fn load<S: Source<N>, const N: usize>(
        self,
        source: &S,
        origin: [usize; N],
        start: usize,
        len: usize,
    ) -> Items<S::Item> {
        let at = |position: usize| {
            let mut index = origin;
            index[N - 1] = position;
            index
        };
        if start + self.per_block() <= len {
            let form = Form::lines(self.rounds, self.columns);
            source.load(form, &form.origins::<N>(|round| at(start + self.place(round * self.columns))), 0)
        } else {
            let form = Form::lines(self.per_thread(), 1);
            source.load(form, &form.origins::<N>(|item| at((start + self.place(item)).min(len - 1))), 0)
        }
    }

    /// For each round, the total of all that lies before this thread's items in the tile; and the tile's total.
    pub fn scan<A: Argument + Copy>(
        self,
        item: impl Fn(usize) -> A,
        identity: A,
        op: impl Fn(A, A) -> A,
    ) -> ([A; MOST_ROUNDS], A) {
        let (mut starts, mut carried) = ([identity; MOST_ROUNDS], identity);
        #[unroll]
        for round in 0..self.rounds {
            let mut own = item(round * self.columns);
            #[unroll]
            for column in 1..self.columns {
                own = op(own, item(round * self.columns + column));
            }
            let scanned = plane_inclusive_scan(own, &op);
            let below = plane::shuffle_up(scanned, 1);
            starts[round] = if plane::lane() == 0 { carried } else { op(carried, below) };
            carried = op(carried, plane::broadcast(scanned, plane::width() - 1));
        }
        let (planes_below, total) = scan_planes(carried, identity, &op);
        #[unroll]
        for round in 0..self.rounds {
            starts[round] = op(planes_below, starts[round]);
        }
        (starts, total)
    }
}
