//! The schedule in which blocks stay, and one warpgroup of each feeds others that multiply.

use super::{
    Loops, Plan, Tiling,
    index::Matrix,
    plan::{CLUSTER, GROUP_ROWS, OUTLET_TILES, Outlet, STAGES, STORED_COLUMNS, Shared, Stages},
    producer::produce,
    products::{Groups, first_band},
    store::{destination, write_sums},
};
use crate::{
    launch::take_head_start,
    tiled::{At, Factor, Sum},
};
use biplane::{
    barrier::{self, Ring},
    cluster::Cluster,
    device,
    mma::Element,
    tile::{Best, Tile},
    tma,
    warpgroup::{self, Sums},
};

const GROUP_THREADS: u32 = 128;
/// Each group has the barrier of its own number. It waits for its turn at the one that is so much higher.
const TURN: usize = 3;

/// The registers that a thread starts with beside so many groups that multiply, and the most that theirs can take
/// from a producer. One that gathers keeps more.
pub fn register_shares(groups: usize, gathers: bool) -> [usize; 2] {
    [[[255, 255]; 2], [[168, 224], [168, 200]], [[128, 152], [128, 144]]][groups - 1][usize::from(gathers)]
}

/// Gives each warpgroup its role, for all of this block's jobs.
#[device]
pub fn run_roles<S: Element, T: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
    left: &[S],
    right: &[T],
    result: &mut [O],
    loops: Loops,
    tiling: Tiling,
    plan: Plan,
    finish: &impl Fn(F::Sum, At) -> O,
) {
    if plan.cluster > 1 {
        Cluster::<CLUSTER>::join();
    }
    let (shared, fillers) = (Shared::shared(), if plan.gathers() { warpgroup::PLANES } else { 0 });
    let ring = Ring::<STAGES, CLUSTER>::with_fillers(plan.planes_down, fillers);
    if plan.starts_early {
        take_head_start();
    }
    if warpgroup::index() == plan.groups() {
        match plan.taken_registers {
            224 | 152 => warpgroup::give_registers::<56>(),
            200 => warpgroup::give_registers::<104>(),
            144 => warpgroup::give_registers::<80>(),
            _ => {}
        }
        produce(left, right, plan.tiles::<S, T>(shared), ring, loops, tiling, plan);
    } else {
        match plan.taken_registers {
            224 => warpgroup::take_registers::<224>(),
            200 => warpgroup::take_registers::<200>(),
            152 => warpgroup::take_registers::<152>(),
            144 => warpgroup::take_registers::<144>(),
            _ => {}
        }
        consume::<F, G, O>(result, shared, ring, loops, tiling, plan, finish);
    }
}

#[device]
fn consume<F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
    result: &mut [O],
    shared: Shared,
    mut ring: Ring<STAGES, CLUSTER>,
    loops: Loops,
    tiling: Tiling,
    plan: Plan,
    finish: &impl Fn(F::Sum, At) -> O,
) {
    let (stages, outlet, group) = (plan.tiles::<F, G>(shared), Outlet::shared(), own_group(plan));
    let (mut team, mut is_first, mut stores) = (0_u32, true, 0_u32);
    tiling.each_job(loops, plan, |job, is_last| {
        if plan.teams > 1 && team as usize != group {
            ring.skip(job.steps);
        } else {
            // Teams multiply one after the other. Staggered groups only start so, and keep that distance.
            let (follows, leads) = if plan.teams > 1 {
                (!is_first, !is_last)
            } else {
                (plan.staggers && is_first & (group == 1), plan.staggers && is_first & (group == 0))
            };
            if follows {
                barrier::sync::<{ 2 * GROUP_THREADS }>(TURN + group);
            }
            let product = multiply(stages, &mut ring, plan, job.steps, leads);
            let (matrix, top) = (destination(loops, tiling, plan, job), job.row + first_band(plan) * GROUP_ROWS);
            // A closure must not see the sums past an edge, which a tensor copy would drop by itself.
            let is_whole = (top + plan.bands() * GROUP_ROWS <= matrix.outer.len())
                & (job.column + plan.columns <= matrix.inner.len());
            if plan.stored_columns > 0 && (!plan.fuses_result || is_whole) {
                let view = tiling.result.layer(job.split * loops.batch.len.get() + job.batch);
                let tiles = outlet.tiles::<O, GROUP_ROWS, STORED_COLUMNS, OUTLET_TILES, Best>(0);
                let across = plan.columns / plan.stored_columns;
                #[unroll]
                for part in 0..plan.bands() * across {
                    let tile = tiles.at(stores as usize % plan.outlets * plan.groups() + group);
                    let corner = [top + part / across * GROUP_ROWS, job.column + part % across * plan.stored_columns];
                    let sums = product.sums[part / across].columns::<STORED_COLUMNS>(part % across);
                    store_by_engine(sums, result, view, matrix, corner, tile, plan, finish);
                    stores = (stores + 1) % plan.outlets as u32;
                }
            } else {
                if plan.stored_columns > 0 {
                    await_outlet(plan, 0);
                }
                write_sums::<F, G, O, Groups<F::Sum>>(&product, result, matrix, plan, job, outlet.tiles(0), finish);
            }
        }
        (team, is_first) = ((team + 1) % plan.teams as u32, false);
    });
    tma::wait_for_tiles::<0>();
}

/// A group that `leads` lets the next one start: a team once it has started its last step, and a staggered group once
/// it is as far ahead as the stages allow.
#[device]
fn multiply<F: Factor, G: Factor<Sum = F::Sum>>(
    stages: Stages<F, G>,
    ring: &mut Ring<STAGES, CLUSTER>,
    plan: Plan,
    steps: usize,
    leads: bool,
) -> Groups<F::Sum> {
    let let_next_start = || barrier::arrive::<{ 2 * GROUP_THREADS }>(TURN + (own_group(plan) + 1) % plan.groups());
    let mut before = ring.consume();
    let mut product = Groups::<F::Sum>::starting::<F, G>(plan, stages.left.at(before), stages.right.at(before));
    if plan.in_flight == 0 {
        product.finish(plan);
        ring.release(before);
    }
    for step in 1..steps {
        if plan.staggers && plan.stages > 1 && leads & (step == plan.stages - 1) {
            let_next_start();
        }
        let stage = ring.consume();
        product.start(plan, stages.left.at(stage), stages.right.at(stage));
        product.finish(plan);
        // This step's product runs on while the stage of the one before is filled again.
        ring.release(if plan.in_flight == 0 { stage } else { before });
        before = stage;
    }
    if leads && (plan.teams > 1 || plan.stages == 1 || steps < plan.stages) {
        let_next_start();
    }
    product.finish_all(plan);
    if plan.in_flight > 0 {
        ring.release(before);
    }
    product
}

#[device]
fn own_group(plan: Plan) -> usize {
    warpgroup::index() % plan.groups()
}

/// Waits until all but so many of this group's stores have left shared memory.
#[device]
fn await_outlet(plan: Plan, pending: usize) {
    match pending {
        0 => tma::wait_for_tiles::<0>(),
        1 => tma::wait_for_tiles::<1>(),
        2 => tma::wait_for_tiles::<2>(),
        _ => tma::wait_for_tiles::<3>(),
    }
    barrier::sync::<GROUP_THREADS>(own_group(plan));
}

#[device]
#[allow(clippy::too_many_arguments)]
fn store_by_engine<S: Sum, O: Element>(
    sums: Sums<S, STORED_COLUMNS>,
    result: &mut [O],
    view: tma::View,
    matrix: Matrix,
    [top, left]: [usize; 2],
    tile: Tile<O, GROUP_ROWS, STORED_COLUMNS>,
    plan: Plan,
    finish: &impl Fn(S, At) -> O,
) {
    let (width, last_row) = (plan.result.width, result.len().saturating_sub(matrix.inner.len()));
    await_outlet(plan, plan.outlets - 1);
    sums.store(tile, 0, |row, column, sum| {
        let (row, column) = (top + row, left + column);
        // In this form, the host can check a closure's loads at the offset, and neighbouring ones merge.
        let offset = matrix.run(row, 0).min(last_row / width) * width + column;
        finish(sum, At { offset, ..matrix.at(row, column, 0, 0) })
    });
    tma::fence();
    barrier::sync::<GROUP_THREADS>(own_group(plan));
    if warpgroup::thread() == 0 {
        tma::store(tile, result, view, [top, left]);
    }
}
