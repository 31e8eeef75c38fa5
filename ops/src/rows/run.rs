//! The steps of every row operation: read, summarise, merge, finish.

use super::{
    part::{Part, Values},
    plan::{MAX_PLANES, MAX_SLOTS, MAX_SUMMARY, Schedule, Stage},
    waiting::Waiting,
};
use crate::collective::group_reduce;
use biplane::{block::SharedSlice, cluster::Cluster, prelude::*, tensor::TensorMut};
use std::array;

/// In a block that takes several rows at once, with the widest planes.
const MOST_THREADS_OF_SEVERAL_ROWS: usize = MAX_PLANES * 64 / 2;

/// A row kernel's first parameter. [`Plan::launch`](super::Plan::launch) makes its argument.
#[device(host = RowsArg)]
pub struct Rows<'a> {
    pub(super) rows: usize,
    pub(super) columns: usize,
    /// Those of each thread.
    pub(super) batches: u32,
    /// What [`Stage::Summarise`] leaves, by row and block.
    pub(super) summaries: &'a mut [f32],
    /// For the batches that wait for the summary.
    pub(super) stash: SharedSlice<[u32; 4]>,
}

#[device]
impl Rows<'_> {
    /// The first batch of this thread's first row.
    pub fn first_part(&self, schedule: Schedule) -> Part {
        let Schedule { threads, blocks, .. } = schedule;
        let row = block::index() / blocks * (block::size() / threads) + block::thread() / threads;
        let member = block::index() % blocks * threads + block::thread() % threads;
        Part { schedule, shape: [self.rows, self.columns], row, member, batch: 0 }
    }

    /// Works on every row. All threads of the launch must call it, once.
    ///
    /// - `read` gives a part of each of the `K` tensors that are held. It may be asked for a part twice.
    /// - `summarise` gives `N` numbers for the parts in one plane, by [`Part::sum`] and its kin.
    /// - `merge` joins two summaries. The first is of no columns only if the second is too.
    /// - `finish` gets each part again, with the summary of its whole row. Unless the work
    ///   [revisits](super::Work::revisits), it gets only each thread's first, and the values mean nothing.
    ///   Last comes the summary of some stretch that includes the part. Where the row has stayed in registers, that is
    ///   what `summarise` gave, so that what it computed on the way is not computed again.
    ///
    /// `written` is what `finish` changes. `read` may look at it, so that an operation can work in place.
    pub fn run<W, T: Float, const K: usize, const N: usize>(
        &mut self,
        schedule: Schedule,
        written: &mut W,
        read: impl Fn(Part, &W) -> [Values<T>; K],
        summarise: impl Fn(Part, &[Values<T>; K]) -> [f32; N],
        merge: impl Fn([f32; N], [f32; N]) -> [f32; N],
        finish: impl Fn(Part, &mut W, &[Values<T>; K], [f32; N], [f32; N]),
    ) {
        const { assert!(N <= MAX_SUMMARY, "a summary has at most `MAX_SUMMARY` numbers") };
        if let Some(count) = schedule.registers {
            block::limit_registers(count);
        }
        let first = self.first_part(schedule);
        let last = if schedule.batched { self.batches - 1 } else { 0 };
        let start = if schedule.stage == Stage::Finish { last } else { 0 };
        let rows_in_block = block::size() / schedule.threads;
        let rows_in_grid = block::count() / schedule.blocks * rows_in_block;

        let (mut ahead, mut done) = (read(Part { batch: start, ..first }, written), 0);
        loop {
            let (row, mut held, mut waiting) = (first.row + done, ahead, Waiting::new(&mut self.stash));
            let next = Part { row: row + rows_in_grid, batch: start, ..first };
            if schedule.reads_ahead {
                ahead = read(next, written);
            }
            let (total, own) = if schedule.stage == Stage::Finish {
                let total = collect(self.summaries, schedule, row, &merge);
                (total, total)
            } else {
                let (mut own, mut batch) = ([0.0; N], 0);
                loop {
                    let part = Part { row, batch: if schedule.batched { batch } else { 0 }, ..first };
                    let summary = summarise(part, &held);
                    own = if part.batch == 0 { summary } else { merge(own, summary) };
                    if part.batch >= last {
                        break;
                    }
                    if schedule.revisits && schedule.stage == Stage::Whole {
                        waiting.put(part, &held);
                    }
                    batch += 1;
                    held = read(Part { batch, ..part }, written);
                }
                (among_threads(schedule, own, &merge), own)
            };
            if schedule.stage == Stage::Summarise {
                leave(self.summaries, schedule, row, total);
            } else {
                // Backwards: the last batch is in registers, and those before it are the likeliest to be in a cache.
                let mut batch = last;
                loop {
                    let part =
                        Part { row, batch: if schedule.batched && schedule.revisits { batch } else { 0 }, ..first };
                    finish(part, written, &held, total, own);
                    if part.batch == 0 {
                        break;
                    }
                    batch -= 1;
                    if !waiting.take(Part { batch, ..part }, &mut held) {
                        held = read(Part { batch, ..part }, written);
                    }
                }
            }
            done += rows_in_grid;
            if !schedule.repeats || block::index() / schedule.blocks * rows_in_block + done >= self.rows {
                break;
            }
            if !schedule.reads_ahead {
                ahead = read(next, written);
            }
        }
    }

    /// After [`run`](Self::run), takes what each thread has summed over its rows for each slot, and writes the block's
    /// totals to one of [so many](super::Plan::rows_of_sums) rows. All threads must call it.
    pub fn store_sums(&self, schedule: Schedule, to: &mut TensorMut<'_, f32, 2>, sum: impl Fn(usize) -> f32) {
        if schedule.stage == Stage::Summarise {
            return;
        }
        let (first, threads) = (self.first_part(schedule), schedule.threads);
        let own = |run: usize| {
            Vector::<f32, 4>::from_fn(|at| if 4 * run + at < first.slots() { sum(4 * run + at) } else { 0.0 })
        };
        let mut totals: [_; MAX_SLOTS / 4] = array::from_fn(own);
        if block::size() > threads {
            let mut posted = block::shared::<Vector<f32, 4>, MOST_THREADS_OF_SEVERAL_ROWS>();
            #[unroll]
            for total in &mut totals[..first.slots().div_ceil(4)] {
                posted[block::thread()] = *total;
                block::sync();
                if block::thread() < threads {
                    for other in 1..block::size() / threads {
                        *total += posted[other * threads + block::thread()];
                    }
                }
                block::sync();
            }
        }
        if block::thread() < threads {
            Part { row: block::index() / schedule.blocks, ..first }.store(to, |at| totals[at / 4][at % 4]);
        }
    }
}

#[device]
fn leave<const N: usize>(summaries: &mut [f32], schedule: Schedule, row: usize, summary: [f32; N]) {
    if block::thread() == 0 {
        Vector::<f32, N>(summary).store(summaries, (row * schedule.blocks + block::index() % schedule.blocks) * N);
    }
}

/// Merges what the row's blocks have left. Every plane does so for itself.
#[device]
fn collect<const N: usize>(
    summaries: &[f32],
    schedule: Schedule,
    row: usize,
    merge: impl Fn([f32; N], [f32; N]) -> [f32; N],
) -> [f32; N] {
    let lanes = schedule.blocks.min(plane::width());
    let first = row * schedule.blocks + plane::lane() % lanes;
    let left = |turn: usize| Vector::<f32, N>::load(summaries, (first + turn * lanes) * N).0;
    let mut total = left(0);
    for turn in 1..schedule.blocks / lanes {
        total = merge(total, left(turn));
    }
    group_reduce(total, lanes, merge)
}

/// Merges the planes' summaries, for every thread of the block, or of the cluster, that shares the row.
#[device]
fn among_threads<const N: usize>(
    schedule: Schedule,
    own: [f32; N],
    merge: impl Fn([f32; N], [f32; N]) -> [f32; N],
) -> [f32; N] {
    if schedule.threads <= plane::width() {
        return own;
    }
    let planes = schedule.threads / plane::width();
    let theirs = block::exchange(own, |all| all.get(plane::index() / planes * planes + plane::lane() % planes));
    let total = group_reduce(theirs, planes, &merge);
    if schedule.stage != Stage::Whole || schedule.blocks == 1 {
        return total;
    }
    let theirs = match schedule.blocks {
        2 => from_cluster::<2, N>(schedule, total),
        4 => from_cluster::<4, N>(schedule, total),
        _ => from_cluster::<8, N>(schedule, total),
    };
    group_reduce(theirs, schedule.blocks, merge)
}

/// The summary of the block `lane % BLOCKS`.
#[device]
fn from_cluster<const BLOCKS: usize, const N: usize>(schedule: Schedule, own: [f32; N]) -> [f32; N] {
    let (cluster, mut posted) = (Cluster::<BLOCKS>::join(), block::shared::<f32, N>());
    if block::thread() == 0 {
        *posted = own;
    }
    cluster.sync();
    let theirs = array::from_fn(|at| cluster.read(plane::lane(), &posted[at]));
    if schedule.repeats {
        cluster.sync();
    }
    theirs
}
