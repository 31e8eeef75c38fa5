//! The steps of every row operation: read, summarise, merge, finish.

use super::{
    part::{Part, Values},
    plan::{MAX_DEPTH, MAX_PLANES, MAX_SLOTS, MAX_SUMMARY, Schedule, Stage},
    waiting::Waiting,
};
use crate::{collective::group_reduce, launch::take_head_start};
use biplane::{block::SharedSlice, cluster::Cluster, prelude::*, tensor::TensorMut};
use std::array;

/// In a block that takes several rows at once, with the widest planes.
const MOST_THREADS_OF_SEVERAL_ROWS: usize = MAX_PLANES * 64 / 2;

/// A row kernel's first parameter. [`Plan::launch`](super::Plan::launch) makes its argument.
#[device(host = RowsArg)]
pub struct Rows<'a> {
    pub(super) rows: usize,
    pub(super) columns: usize,
    /// What the rows' pitch leaves over a multiple of [`Schedule::peel`].
    pub(super) skew: u8,
    /// Those of each thread.
    pub(super) batches: u32,
    /// What [`Stage::Summarise`] leaves, by row and block.
    pub(super) summaries: &'a mut [f32],
    /// For the batches that wait for the summary.
    pub(super) stash: SharedSlice<[u32; 4]>,
}

#[device]
impl Rows<'_> {
    /// How many neighbouring blocks have the same rows.
    fn sharers(&self, schedule: Schedule) -> usize {
        if takes_strip(schedule) { self.batches.max(1) as usize } else { schedule.blocks }
    }

    /// The first batch of this thread's first row.
    pub fn first_part(&self, schedule: Schedule) -> Part {
        let Schedule { threads, blocks, .. } = schedule;
        let group = block::index() / self.sharers(schedule);
        let row = group * schedule.depth * (block::size() / threads) + block::thread() / threads;
        let member = block::index() % blocks * threads + block::thread() % threads;
        // A thread's later rows are a multiple of the peel further on, so they have the same head.
        let head = 0_usize.wrapping_sub(row * usize::from(self.skew)) % schedule.peel.max(1);
        let last_batch = if schedule.batched { self.batches - 1 } else { 0 };
        let batch = if takes_strip(schedule) { (block::index() % self.sharers(schedule)) as u32 } else { 0 };
        Part { schedule, shape: [self.rows, self.columns], row, member, batch, last_batch, head }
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
        take_head_start();
        let (first, rows_in_block) = (self.first_part(schedule), block::size() / schedule.threads);
        let (rows, sharers, is_strip) = (self.rows, self.sharers(schedule), takes_strip(schedule));
        let mut work = |part: Part, mut held: [Values<T>; K], written: &mut W| {
            let mut waiting = Waiting::new(&mut self.stash);
            let (total, own) = if schedule.stage == Stage::Finish {
                let total = collect(self.summaries, schedule, part.row, &merge);
                (total, total)
            } else {
                let (mut own, mut batch) = ([0.0; N], 0);
                loop {
                    let part = Part { batch: if schedule.batched { batch } else { 0 }, ..part };
                    let summary = summarise(part, &held);
                    own = if part.batch == 0 { summary } else { merge(own, summary) };
                    if part.batch >= part.last_batch {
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
                return leave(self.summaries, schedule, part.row, total);
            }
            // Backwards: the last batch is in registers, and those before it are the likeliest to be in a cache.
            let mut batch = if is_strip { part.batch } else { part.last_batch };
            loop {
                let part = Part { batch: if schedule.batched && schedule.revisits { batch } else { 0 }, ..part };
                finish(part, written, &held, total, own);
                if is_strip || part.batch == 0 {
                    break;
                }
                batch -= 1;
                if !waiting.take(Part { batch, ..part }, &mut held) {
                    held = read(Part { batch, ..part }, written);
                }
            }
        };
        if schedule.depth > 1 {
            let part = |turn: usize| Part { row: first.row + turn % schedule.depth * rows_in_block, ..first };
            let all: [_; MAX_DEPTH] = array::from_fn(|turn| read(part(turn), written));
            #[unroll]
            for (turn, &held) in all[..schedule.depth].iter().enumerate() {
                work(part(turn), held, written);
            }
            return;
        }

        let starts_last = schedule.stage == Stage::Finish && !is_strip;
        let first = Part { batch: if starts_last { first.last_batch } else { first.batch }, ..first };
        let rows_in_grid = block::count() / sharers * rows_in_block;
        let (mut ahead, mut done) = (read(first, written), 0);
        loop {
            let (held, next) = (ahead, Part { row: first.row + done + rows_in_grid, ..first });
            if schedule.reads_ahead {
                ahead = read(next, written);
            }
            work(Part { row: first.row + done, ..first }, held, written);
            done += rows_in_grid;
            if !schedule.repeats || block::index() / sharers * rows_in_block + done >= rows {
                break;
            }
            if !schedule.reads_ahead {
                ahead = read(next, written);
            }
        }
    }

    /// After [`run`](Self::run), takes what each thread has summed over its rows for each slot, and writes the block's
    /// totals to one of [so many](super::Plan::layout_of_sums) rows. All threads must call it.
    pub fn store_sums(&self, schedule: Schedule, to: &mut TensorMut<'_, f32, 2>, sum: impl Fn(usize) -> f32) {
        if schedule.stage == Stage::Summarise {
            return;
        }
        let (first, threads) = (self.first_part(schedule), schedule.threads);
        let own = |run: usize| {
            Vector::<f32, 4>::from_fn(|at| if 4 * run + at < first.slots() { sum(4 * run + at) } else { 0.0 })
        };
        let mut totals: [_; MAX_SLOTS / 4 + 1] = array::from_fn(own);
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
            Part { row: block::index() / self.sharers(schedule), ..first }.store(to, |at| totals[at / 4][at % 4]);
        }
    }
}

#[device]
fn takes_strip(schedule: Schedule) -> bool {
    schedule.strips && schedule.stage == Stage::Finish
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
    let place = plane::lane() % planes.next_power_of_two();
    let mut total = block::exchange(own, |all| all.get(plane::index() / planes * planes + place.min(planes - 1)));
    // As `group_reduce`, but the planes need not be a power of two.
    #[unroll]
    for step in 0..planes.next_power_of_two().ilog2() {
        let other = plane::shuffle_xor(total, 1 << step);
        let (left, right) = if place >> step & 1 == 0 { (total, other) } else { (other, total) };
        let merged = merge(left, right);
        total = if (place >> step | 1) << step < planes { merged } else { left };
    }
    if schedule.stage != Stage::Whole || schedule.blocks == 1 {
        return total;
    }
    let theirs = match schedule.blocks {
        2 => Cluster::<2>::join().exchange::<f32, N>(total, plane::lane()),
        4 => Cluster::<4>::join().exchange::<f32, N>(total, plane::lane()),
        _ => Cluster::<8>::join().exchange::<f32, N>(total, plane::lane()),
    };
    group_reduce(theirs, schedule.blocks, merge)
}
