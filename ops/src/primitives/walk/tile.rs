//! A block's piece of a line, held in registers in an order that suits both wide accesses and scans.

#![allow(clippy::needless_range_loop, reason = "counters index several arrays")]

use super::{Form, Items, LANES, MOST, Sink, Source, THREADS, corner, per_access};
use crate::collective::{group_inclusive_scan, scan_planes};
use biplane::{Argument, Device, block, bytemuck::Pod, device, plane, tensor::TensorMut};

/// The most rounds in a tile.
const MOST_ROUNDS: usize = 8;

/// Whether a processor has the shared memory of an H100's, for which the largest tiles and blocks are chosen.
pub fn is_roomy(device: &Device) -> bool {
    device.target().max_shared_bytes > 220 << 10
}

/// Each plane has one run of the tile. In each round, each of its lanes takes the next few elements of that.
#[device]
#[derive(Clone, Copy)]
pub struct Tiling {
    pub rounds: usize,
    pub columns: usize,
    /// Whether the line ends within some thread's neighbours.
    ragged: bool,
    /// The threads that share a tile: a block, or a few lanes where lines are short.
    pub team: usize,
}

impl Tiling {
    /// For a line of `len` elements, which are moved in these sizes. A thread has room for `most` of them.
    pub fn choose(len: usize, element_bytes: impl IntoIterator<Item = usize>, most: usize) -> Self {
        Self::for_teams(THREADS, len, element_bytes, most)
    }

    /// The same for blocks of this many threads, or for teams of up to this many lanes.
    pub fn for_teams(team: usize, len: usize, element_bytes: impl IntoIterator<Item = usize>, most: usize) -> Self {
        let most = most.clamp(1, MOST);
        let columns = per_access(element_bytes).min(1 << most.ilog2());
        let team = if team <= LANES { team.min(len.div_ceil(columns).next_power_of_two()) } else { team };
        let rounds = len.div_ceil(team * columns).next_power_of_two().min(most / columns).min(MOST_ROUNDS);
        Self { rounds, columns, ragged: !len.is_multiple_of(columns), team }
    }
}

#[device]
impl Tiling {
    pub fn per_thread(self) -> usize {
        self.rounds * self.columns
    }

    pub fn per_tile(self) -> usize {
        self.team * self.per_thread()
    }

    pub fn is_for_block(self) -> bool {
        self.team > LANES
    }

    fn lanes(self) -> usize {
        self.team.min(plane::width())
    }

    /// Where one of this thread's items lies in the tile.
    pub fn place(self, item: usize) -> usize {
        let (lanes, thread) = (self.lanes(), block::thread() % self.team);
        let chunk = (thread / lanes * self.rounds + item / self.columns) * lanes + thread % lanes;
        chunk * self.columns + item % self.columns
    }

    /// A bit for each of this thread's items of a tile that lies within the line.
    pub fn within(self, start: usize, len: usize) -> u32 {
        if start + self.per_tile() <= len {
            return u32::MAX;
        }
        let (left, mut bits) = (len.saturating_sub(start) as u32, 0);
        #[unroll]
        for round in 0..self.rounds {
            let own = left.saturating_sub(self.place(round * self.columns) as u32).min(self.columns as u32);
            bits |= ((1 << own) - 1) << (round * self.columns);
        }
        bits
    }

    /// This thread's items of the tile that begins at `start`, in a line that `origin` begins.
    ///
    /// The line has `len` elements, at least one. Past its end, the last are repeated, so no load waits for a branch.
    pub fn load<S: Source<N>, const N: usize>(
        self,
        source: &S,
        origin: [usize; N],
        start: usize,
        len: usize,
    ) -> Items<S::Item> {
        if self.ragged && start + self.per_tile() > len {
            let (form, place) = (Form::lines(self.per_thread(), 1), |item| (start + self.place(item)).min(len - 1));
            return source.load(form, &form.origins::<N>(|item| along(origin, place(item))), 0);
        }
        let (form, last) = (Form::lines(self.rounds, self.columns), (len / self.columns).saturating_sub(1));
        let place = |round: usize| {
            let run = start / self.columns + self.place(round * self.columns) / self.columns;
            self.columns * if self.ragged { run } else { run.min(last) }
        };
        source.load(form, &form.origins::<N>(|round| along(origin, place(round))), 0)
    }

    /// Writes this thread's items of that tile, but for those past the line's end.
    pub fn store<T: Pod, const N: usize>(
        self,
        out: &mut TensorMut<'_, T, N>,
        origin: [usize; N],
        start: usize,
        items: Items<T>,
    ) {
        if start + self.per_tile() <= out.shape()[N - 1] {
            let form = Form::lines(self.rounds, self.columns);
            let origins = form.origins::<N>(|round| along(origin, start + self.place(round * self.columns)));
            return out.store(form, &origins, items);
        }
        #[unroll]
        for round in 0..self.rounds {
            let (first, place) = (round * self.columns, start + self.place(round * self.columns));
            if let Some(mut run) = out.get_tile_mut(along(origin, place), corner::<N>(1, 1, self.columns)) {
                #[unroll]
                for column in 0..self.columns {
                    run[corner::<N>(0, 0, column)] = items[first + column].unwrap();
                }
            } else if self.ragged {
                #[unroll]
                for column in 0..self.columns - 1 {
                    if let Some(element) = out.get_mut(along(origin, place + column)) {
                        *element = items[first + column].unwrap();
                    }
                }
            }
        }
    }

    /// As [`store`](Self::store), where no access can be wide: neighbouring lanes then write neighbouring elements.
    ///
    /// `room` has a round's elements.
    pub fn deal_out<T: Copy, const N: usize>(
        self,
        out: &mut TensorMut<'_, T, N>,
        origin: [usize; N],
        start: usize,
        items: Items<T>,
        room: &mut [T],
    ) {
        let (lane, run) = (plane::lane(), plane::width() * self.columns);
        let room = &mut room[plane::index() * run..][..run];
        #[unroll]
        for round in 0..self.rounds {
            #[unroll]
            for column in 0..self.columns {
                room[lane * self.columns + column] = items[round * self.columns + column].unwrap();
            }
            plane::sync();
            #[unroll]
            for column in 0..self.columns {
                let (first, own) = ((plane::index() * self.rounds + round) * run, column * plane::width() + lane);
                let item = room[own];
                if let Some(element) = out.get_mut(along(origin, start + first + own)) {
                    *element = item;
                }
            }
            plane::sync();
        }
    }

    /// For each round, the total of all that lies before this thread's items in the tile; and the tile's total.
    pub fn scan<A: Argument + Copy>(
        self,
        item: impl Fn(usize) -> A,
        identity: A,
        op: impl Fn(A, A) -> A,
    ) -> ([A; MOST_ROUNDS], A) {
        let (mut starts, mut carried, lanes) = ([identity; MOST_ROUNDS], identity, self.lanes());
        #[unroll]
        for round in 0..self.rounds {
            let mut own = item(round * self.columns);
            #[unroll]
            for column in 1..self.columns {
                own = op(own, item(round * self.columns + column));
            }
            let scanned = group_inclusive_scan(own, lanes, &op);
            let below = plane::shuffle_up(scanned, 1);
            starts[round] = if plane::lane().is_multiple_of(lanes) { carried } else { op(carried, below) };
            carried = op(carried, plane::shuffle(scanned, plane::lane() | (lanes - 1)));
        }
        if !self.is_for_block() {
            return (starts, carried);
        }
        let (planes_below, total) = scan_planes(carried, identity, &op);
        #[unroll]
        for round in 0..self.rounds {
            starts[round] = op(planes_below, starts[round]);
        }
        (starts, total)
    }
}

#[device]
fn along<const N: usize>(mut origin: [usize; N], position: usize) -> [usize; N] {
    origin[N - 1] = position;
    origin
}
