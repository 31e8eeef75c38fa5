//! The warpgroup that feeds a ring of stages, for all of a block's jobs.

use super::{
    Feed, Loops, Plan, Route, Tiling,
    feed::{Band, Step},
    index::Matrix,
    plan::{CLUSTER, LEFT_WIDTH, PENDING_COPIES, RIGHT_WIDTH, STAGES, Stages, swapped},
    tiling::Job,
};
use crate::tiled::nest::{LEFT, RIGHT};
use biplane::{
    barrier::Ring,
    cluster::Cluster,
    comptime::value,
    device,
    mma::Element,
    pipeline::{commit_copies, wait_for_copies},
    tma, warpgroup,
};

/// Where a tile starts in its tensor map.
#[device]
fn corner(feed: Feed, outer: usize, k: usize) -> [usize; 2] {
    let (row, column) = swapped(feed.lies_across(), outer, k);
    [row, column]
}

#[device]
pub fn produce<S: Element, T: Element>(
    left: &[S],
    right: &[T],
    stages: Stages<S, T>,
    mut ring: Ring<STAGES, CLUSTER>,
    loops: Loops,
    tiling: Tiling,
    plan: Plan,
) {
    let ask_engine = |ring: Ring<STAGES, CLUSTER>, stage: usize, job: Job, step: usize| {
        let bytes = |feed: Feed| if feed.route == Route::Engine { feed.side * feed.bytes * plan.depth } else { 0 };
        let (full, k) = (ring.expect(stage, bytes(plan.left) + bytes(plan.right)), step * plan.depth);
        if plan.left.route == Route::Engine {
            tma::load(stages.left.at(stage), left, tiling.left.layer(job.batch), corner(plan.left, job.row, k), full);
        }
        if plan.right.route == Route::Engine {
            let (tile, view, at) =
                (stages.right.at(stage), tiling.right.layer(job.batch), corner(plan.right, job.column, k));
            if plan.cluster > 1 {
                tma::multicast(tile, right, view, at, full, Cluster::<CLUSTER>::join());
            } else {
                tma::load(tile, right, view, at, full);
            }
        }
    };
    if !plan.gathers() {
        if warpgroup::thread() == 0 {
            tiling.each_job(loops, plan, |job, _| {
                for step in 0..job.steps {
                    let stage = ring.claim();
                    ask_engine(ring, stage, job, job.first_step + step);
                }
            });
        }
        return;
    }

    // A stage is handed over once its copies have ended, which is some steps after they started.
    let (count, lag) = (value::<STAGES>(), value::<PENDING_COPIES>());
    let (mut pending, mut latest) = (0_u32, 0);
    let earlier = |stage: usize, steps: usize| {
        let wrapped = (stage + count - steps) as u32;
        wrapped.min(wrapped.wrapping_sub(count as u32)).min(count as u32 - 1) as usize
    };
    tiling.each_job(loops, plan, |job, _| {
        let matrix = Matrix::new(loops, plan.forms, plan.left.access, LEFT, job.batch);
        let left = Band::<S, LEFT_WIDTH> { data: left, matrix, feed: plan.left, first: job.row, depth: plan.depth };
        let matrix = Matrix::new(loops, plan.forms, plan.right.access, RIGHT, job.batch);
        let right =
            Band::<T, RIGHT_WIDTH> { data: right, matrix, feed: plan.right, first: job.column, depth: plan.depth };
        for step in 0..job.steps {
            let (stage, step) = (ring.claim(), Step { index: job.first_step + step, may_be_short: true });
            if warpgroup::thread() == 0 {
                ask_engine(ring, stage, job, step.index);
            }
            // The host sees to this test.
            if left.count() > 0 && right.count() > 0 {
                left.copy(step, stages.left.at(stage));
                right.copy(step, stages.right.at(stage));
            }
            commit_copies();
            wait_for_copies::<PENDING_COPIES>();
            if pending == lag as u32 {
                ring.fill(earlier(stage, lag));
            }
            (pending, latest) = ((pending + 1).min(lag as u32), stage);
        }
    });
    wait_for_copies::<0>();
    for steps in 0..pending as usize {
        ring.fill(earlier(latest, steps));
    }
}
