//! The schedule in which blocks stay, one thread of each keeps the copy engine busy, and warpgroups multiply.

use super::{
    Feed, Loops, Plan, Tiling,
    index::Matrix,
    plan::{CLUSTER, GROUPS, Outlet, STAGES, STORED_COLUMNS, Shared, Stages, swapped},
    products::{Groups, Product},
    store::{destination, write_sums},
    tiling::Job,
};
use crate::tiled::{At, Factor, Sum};
use biplane::{
    barrier::{self, Ring},
    block,
    cluster::Cluster,
    device,
    mma::Element,
    tile::Best,
    tma, warpgroup,
};

const GROUP_THREADS: u32 = 128;
const GROUP_ROWS: usize = 64;
/// A barrier's name. Each group has the one of its own number.
const STAGGER: usize = 3;

/// The registers of a consumer's thread, where there are so many groups of them. The producer's have the rest.
pub fn consumer_registers(groups: usize) -> usize {
    [255, 224, 152][groups - 1]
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
    let (shared, groups) = (Shared::shared(), plan.planes_down / warpgroup::PLANES);
    let ring = Ring::<STAGES, CLUSTER>::new(plan.planes_down);
    if warpgroup::index() == groups {
        if groups > 1 {
            warpgroup::give_registers::<56>();
        }
        if warpgroup::thread() == 0 {
            produce(left, right, plan.tiles::<S, T>(shared), ring, loops, tiling, plan);
        }
    } else {
        match groups {
            2 => warpgroup::take_registers::<224>(),
            3 => warpgroup::take_registers::<152>(),
            _ => {}
        }
        consume::<F, G, O>(result, shared, ring, loops, tiling, plan, finish);
    }
}

#[device]
fn each_job(loops: Loops, tiling: Tiling, plan: Plan, mut work: impl FnMut(Job)) {
    let mut number = (block::index_x() / plan.cluster) as u32;
    while number < tiling.jobs.get() as u32 {
        work(tiling.job(loops, plan, number, block::index_x() % plan.cluster));
        number += (block::count_x() / plan.cluster) as u32;
    }
}

/// Where a tile starts in its tensor map.
#[device]
fn corner(feed: Feed, outer: usize, k: usize) -> [usize; 2] {
    let (row, column) = swapped(feed.lies_across(), outer, k);
    [row, column]
}

#[device]
fn produce<S: Element, T: Element>(
    left: &[S],
    right: &[T],
    stages: Stages<S, T>,
    mut ring: Ring<STAGES, CLUSTER>,
    loops: Loops,
    tiling: Tiling,
    plan: Plan,
) {
    let bytes = (plan.rows * size_of::<S>() + plan.columns * size_of::<T>()) * plan.depth;
    each_job(loops, tiling, plan, |job| {
        for step in 0..job.steps {
            let ((stage, full), k) = (ring.produce(bytes), (job.first_step + step) * plan.depth);
            tma::load(stages.left.at(stage), left, tiling.left.layer(job.batch), corner(plan.left, job.row, k), full);
            let (tile, view, at) =
                (stages.right.at(stage), tiling.right.layer(job.batch), corner(plan.right, job.column, k));
            if plan.cluster > 1 {
                tma::multicast(tile, right, view, at, full, Cluster::<CLUSTER>::join());
            } else {
                tma::load(tile, right, view, at, full);
            }
        }
    });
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
    let (stages, outlet) = (plan.tiles::<F, G>(shared), Outlet::shared());
    // One group starts after the other, and keeps that distance. So each finishes its sums while the other
    // multiplies, for as many steps as the stages hold.
    let mut leads = plan.staggers() && own_group(plan) == 0;
    if plan.staggers() && !leads {
        barrier::sync::<{ 2 * GROUP_THREADS }>(STAGGER);
    }
    each_job(loops, tiling, plan, |job| {
        let product = multiply(Groups::<F::Sum>::new(), stages, &mut ring, plan, job.steps, leads);
        leads = false;
        let matrix = destination(loops, tiling, plan, job);
        let top = job.row + own_group(plan) * GROUP_ROWS;
        // A closure must not see the sums past an edge, which a tensor copy would drop by itself.
        let is_whole = (top + GROUP_ROWS <= matrix.outer.len()) & (job.column + plan.columns <= matrix.inner.len());
        if plan.stored_columns > 0 && (!plan.fuses_result || is_whole) {
            let view = tiling.result.layer(job.split * loops.batch.len.get() + job.batch);
            store_by_engine(product, result, view, matrix, [top, job.column], outlet, plan, finish);
        } else {
            if plan.stored_columns > 0 {
                await_staging(plan);
            }
            write_sums::<F, G, O, Groups<F::Sum>>(&product, result, matrix, plan, job, outlet.tiles(0), finish);
        }
    });
    tma::wait_for_tiles::<0>();
}

#[device]
fn multiply<F: Factor, G: Factor<Sum = F::Sum>, P: Product<F, G>>(
    mut product: P,
    stages: Stages<F, G>,
    ring: &mut Ring<STAGES, CLUSTER>,
    plan: Plan,
    steps: usize,
    leads: bool,
) -> P {
    let mut before = 0;
    for step in 0..steps {
        let stage = ring.consume();
        product.begin(plan, stages.left.at(stage), stages.right.at(stage));
        product.end(plan, 0);
        // This step's product runs on while the stage of the one before is filled again.
        if plan.in_flight == 0 {
            ring.release(stage);
        } else if step > 0 {
            ring.release(before);
        }
        before = stage;
        if plan.staggers() && leads & (step + 1 == steps.min(plan.stages)) {
            barrier::arrive::<{ 2 * GROUP_THREADS }>(STAGGER);
        }
    }
    product.settle();
    if plan.in_flight > 0 && steps > 0 {
        ring.release(before);
    }
    product
}

#[device]
fn own_group(plan: Plan) -> usize {
    warpgroup::index() % (plan.planes_down / warpgroup::PLANES)
}

/// Waits until this group's last store, which has run beside a whole product, has left shared memory.
#[device]
fn await_staging(plan: Plan) {
    tma::wait_for_tiles::<0>();
    barrier::sync::<GROUP_THREADS>(own_group(plan));
}

#[device]
#[allow(clippy::too_many_arguments)]
fn store_by_engine<S: Sum, O: Element>(
    product: Groups<S>,
    result: &mut [O],
    view: tma::View,
    matrix: Matrix,
    [top, left]: [usize; 2],
    outlet: Outlet,
    plan: Plan,
    finish: &impl Fn(S, At) -> O,
) {
    let tile = outlet.tiles::<O, GROUP_ROWS, STORED_COLUMNS, GROUPS, Best>(0).at(own_group(plan));
    let (width, last_row) = (plan.result.width, result.len().saturating_sub(matrix.inner.len()));
    #[unroll]
    for part in 0..plan.columns / plan.stored_columns {
        let left = left + part * plan.stored_columns;
        await_staging(plan);
        product.sums.columns::<STORED_COLUMNS>(part).store(tile, 0, |row, column, sum| {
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
}
