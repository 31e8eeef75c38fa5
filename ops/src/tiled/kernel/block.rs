//! The schedule in which all of a block's threads both fetch and multiply.

use super::{
    Loops, Plan, Tiling, Unit,
    feed::{Band, Held, Step},
    index::Matrix,
    plan::{LEFT_WIDTH, PENDING_COPIES, RIGHT_WIDTH, Shared, Stages},
    products::{Fragments, Groups, Product, Scalars},
    store::{destination, write_sums},
    tiling::Job,
};
use crate::tiled::{
    At, Factor,
    nest::{LEFT, RIGHT},
};
use biplane::{
    block, device,
    mma::Element,
    pipeline::{commit_copies, wait_for_copies},
    schedule,
};

type Both<S, T> = (Held<S, LEFT_WIDTH>, Held<T, RIGHT_WIDTH>);

/// Computes this block's job, if the grid has one for it.
#[device]
#[allow(clippy::too_many_arguments)]
pub fn run_tile<S: Element, T: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
    left: &[S],
    right: &[T],
    result: &mut [O],
    loops: Loops,
    tiling: Tiling,
    plan: Plan,
    make_left: &impl Fn(S, At) -> F,
    make_right: &impl Fn(T, At) -> G,
    finish: &impl Fn(F::Sum, At) -> O,
) {
    if block::index() >= tiling.jobs.get() {
        return;
    }
    let (job, shared, depth) = (tiling.job(loops, plan, block::index() as u32, 0), Shared::shared(), plan.depth);
    let matrix = Matrix::new(loops, plan.forms, plan.left.access, LEFT, job.batch);
    let left = Band::<S, LEFT_WIDTH> { data: left, matrix, feed: plan.left, first: job.row, depth };
    let matrix = Matrix::new(loops, plan.forms, plan.right.access, RIGHT, job.batch);
    let right = Band::<T, RIGHT_WIDTH> { data: right, matrix, feed: plan.right, first: job.column, depth };
    let (stages, matrix) = (plan.tiles::<F, G>(shared), destination(loops, tiling, plan, job));
    match plan.unit {
        Unit::Scalars => {
            let mut sums = Scalars::<F::Sum>::new();
            add_up(&mut sums, left, right, stages, plan, job, make_left, make_right);
            write_sums::<F, G, O, Scalars<F::Sum>>(&sums, result, matrix, plan, job, shared.tiles(0), finish);
        }
        Unit::Fragments => {
            let mut sums = Fragments::<F, G>::new();
            add_up(&mut sums, left, right, stages, plan, job, make_left, make_right);
            write_sums::<F, G, O, Fragments<F, G>>(&sums, result, matrix, plan, job, shared.tiles(0), finish);
        }
        Unit::Groups => {
            let mut sums = Groups::<F::Sum>::new();
            add_up(&mut sums, left, right, stages, plan, job, make_left, make_right);
            write_sums::<F, G, O, Groups<F::Sum>>(&sums, result, matrix, plan, job, shared.tiles(0), finish);
        }
    }
}

#[device]
impl Job {
    /// The step that is multiplied first. It is the last of k's, which alone can be short, so the loop needs no masks.
    fn opening(self) -> Step {
        Step { index: self.first_step + self.steps - 1, may_be_short: true }
    }

    /// The step of a later round.
    fn step(self, round: usize) -> Step {
        Step { index: self.first_step + round - 1, may_be_short: false }
    }
}

/// The stage that is so many after another.
#[device]
fn after(stage: usize, count: usize, plan: Plan) -> usize {
    let later = (stage + count) as u32;
    later.min(later.wrapping_sub(plan.stages as u32)).min(plan.stages as u32 - 1) as usize
}

/// Adds all of a job's steps to the sums. Afterwards, the block has done with the stages.
#[device]
#[allow(clippy::too_many_arguments)]
fn add_up<S: Element, T: Element, F: Factor, G: Factor<Sum = F::Sum>, P: Product<F, G>>(
    product: &mut P,
    left: Band<'_, S, LEFT_WIDTH>,
    right: Band<'_, T, RIGHT_WIDTH>,
    stages: Stages<F, G>,
    plan: Plan,
    job: Job,
    make_left: &impl Fn(S, At) -> F,
    make_right: &impl Fn(T, At) -> G,
) {
    if job.steps == 0 || left.count() == 0 || right.count() == 0 {
        return;
    }
    let mut held = (Held::<S, LEFT_WIDTH>::new(), Held::<T, RIGHT_WIDTH>::new());
    // The pieces of both factors are dealt among some turns.
    let dealt = |turn: usize, turns: usize| {
        let (own, all) = (left.pieces(), left.pieces() + right.pieces());
        let (first, end) = ((turn * all).div_ceil(turns), ((turn + 1) * all).div_ceil(turns));
        (first.min(own)..end.min(own), first.max(own) - own..end.max(own) - own)
    };
    let load = |step: Step, turn: usize, turns: usize, held: &mut Both<S, T>| {
        left.load(step, dealt(turn, turns).0, &mut held.0);
        right.load(step, dealt(turn, turns).1, &mut held.1);
    };
    let land = |step: Step, turn: usize, turns: usize, held: &Both<S, T>, stage: usize| {
        left.land(step, dealt(turn, turns).0, &held.0, stages.left.at(stage), make_left);
        right.land(step, dealt(turn, turns).1, &held.1, stages.right.at(stage), make_right);
    };
    let copy = |step: Step, stage: usize, is_needed: bool| {
        if is_needed {
            left.copy(step, stages.left.at(stage));
            right.copy(step, stages.right.at(stage));
        }
        commit_copies();
    };

    if plan.prefetch {
        load(job.opening(), 0, 1, &mut held);
        copy(job.opening(), 0, true);
        for round in 1..plan.ahead() {
            copy(job.step(round), round, round < job.steps);
        }
        land(job.opening(), 0, 1, &held, 0);
        load(job.step(1), 0, 1, &mut held);
    }
    let mut stage = 0;
    for round in 0..job.steps {
        if !plan.prefetch {
            let step = Step { index: job.first_step + round, may_be_short: true };
            load(step, 0, 1, &mut held);
            land(step, 0, 1, &held, 0);
        }
        wait_for_copies::<PENDING_COPIES>();
        block::sync();
        let (now, later) = (stage % plan.stages, round + plan.ahead());
        // Warpgroups only start their product here, so it goes first.
        if plan.unit != Unit::Groups {
            copy(job.step(later), after(now, plan.ahead(), plan), later < job.steps);
        }
        product.begin(plan, stages.left.at(now), stages.right.at(now));
        if plan.unit == Unit::Groups {
            copy(job.step(later), after(now, plan.ahead(), plan), later < job.steps);
        }
        if plan.stages == 1 {
            block::sync();
        }
        stage = after(now, 1, plan);
        // Stores and loads hide behind the rest of the products. The last rounds move steps that nobody needs, which
        // costs less than a branch in the middle of the loop.
        let turns = plan.turns();
        #[unroll]
        for turn in 0..turns {
            if plan.hints {
                schedule::barrier();
            }
            if plan.prefetch {
                land(job.step(round + 1), turn, turns, &held, stage);
                load(job.step(round + 2), turn, turns, &mut held);
            }
            product.end(plan, turn);
        }
    }
    product.settle(plan);
    block::sync();
}
