//! Flash attention with a copy engine and warpgroups' products, after FlashAttention-3.
//!
//! Blocks take tile after tile. In each, one thread keeps the copy engine busy, and two warpgroups take 64 queries
//! each. A group starts the next step's scores and the last step's weighted values together, and works out the weights
//! while those products run. One group's softmax also hides behind the other's products.
//! The steps run from the last key to the first, so that the edge is dealt with before the loop.

use super::{
    Position,
    columns::HELD,
    softmax::{BAND, Band, HEAD, KEYS, Scoring, Softmax, define_sizes},
    work::{Outputs, Problem, Tiling, Work},
};
use crate::launch::take_head_start;
use biplane::{
    barrier::{self, Ring},
    cluster::Cluster,
    comptime::{self, value},
    mma::{A, Best, Fragment, Major},
    prelude::*,
    tensor::Tensor,
    tile::{Tile, Tiles},
    tma,
    warpgroup::{self, Sums},
};

/// The queries in a tile.
pub const ROWS: usize = CONSUMERS * warpgroup::PLANES * BAND;
/// The keys in a step.
pub const STEP: usize = 128;
pub const THREADS: usize = CONSUMING as usize + 128;
const CONSUMERS: usize = 2;
const CONSUMING: u32 = 128 * CONSUMERS as u32;
const KEY_STAGES: usize = 2;
/// Values are released later than keys.
const VALUE_STAGES: usize = 3;
/// The blocks of a cluster.
const BLOCKS: usize = comptime::placeholder(2);
/// The barrier of all consumers. Those before it say that it is a group's turn.
const CLEARED: usize = CONSUMERS;

/// How tiles are dealt out to blocks, round after round. Only causal ones differ in length.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Head after head, so that the cache holds the keys that are in use.
    Heads,
    /// The same, in pairs of a long and a short one.
    Pairs,
    /// The longest of all heads first, and every other round backwards.
    Lengths,
}

/// Calls `visit` with each of this block's tiles.
#[device]
fn each_work(problem: Problem<'_>, tiling: Tiling, order: Order, mut visit: impl FnMut(Work)) {
    let (tiles, heads) = (problem.tiles.max(1), (problem.sequences * problem.problems).max(1));
    let (blocks, block, mut turn) = (block::count() as u32, block::index() as u32, 0);
    loop {
        let (round, second) = if order == Order::Pairs { (turn / 2, turn % 2) } else { (turn, 0) };
        let unit = round * blocks + if order == Order::Lengths && round % 2 == 1 { blocks - 1 - block } else { block };
        let number = if order == Order::Pairs { 2 * unit + second } else { unit };
        if number >= problem.tiles_in_all() {
            return;
        }
        let place = number % tiles;
        let folded = if place.is_multiple_of(2) { place / 2 } else { tiles - 1 - place / 2 };
        let tile = match order {
            Order::Heads => number,
            Order::Pairs => number - place + folded,
            Order::Lengths => number % heads * tiles + number / heads,
        };
        if let Some(work) = problem.work(tile as usize, 0, tiling) {
            visit(work);
        }
        turn += 1;
    }
}

/// The stages of keys, or of values. The blocks of a cluster need the same ones, and each fetches its share for all.
#[device]
#[derive(Clone, Copy)]
struct Stages<T: Float, const STAGES: usize> {
    tiles: Tiles<T, KEYS, HEAD, STAGES>,
    ring: Ring<STAGES, BLOCKS>,
}

#[device]
impl<T: Float, const STAGES: usize> Stages<T, STAGES> {
    fn new() -> Self {
        let ring = Ring::<STAGES, BLOCKS>::new(CONSUMERS * warpgroup::PLANES);
        Self { tiles: Tiles::<T, KEYS, HEAD, STAGES>::shared(), ring }
    }

    fn tile(self, stage: usize) -> Tile<T, KEYS, HEAD> {
        self.tiles.at(stage.min(STAGES - 1))
    }

    fn fetch(&mut self, tensor: Tensor<'_, T, 4>, work: Work, step: usize) {
        let (stage, full) = self.ring.produce(value::<KEYS>() * value::<HEAD>() * size_of::<T>());
        let ((data, view), corner) =
            (tensor.matrix([work.keys.entry, work.key_head]), [work.keys.first + step * value::<KEYS>(), 0]);
        if value::<BLOCKS>() > 1 {
            tma::multicast(self.tiles.at(stage), data, view, corner, full, Cluster::<BLOCKS>::join());
        } else {
            tma::load(self.tiles.at(stage), data, view, corner, full);
        }
    }
}

/// Zeroes the values that follow a sequence's last, since even a weight of zero would let a NaN among them through.
#[device]
fn clear_from<T: Float>(tile: Tile<T, KEYS, HEAD>, first: usize) {
    let (lanes, thread) = (value::<HEAD>() / HELD, block::thread() % CONSUMING as usize);
    for row in (thread / lanes..value::<KEYS>()).step_by(CONSUMING as usize / lanes) {
        if row >= first {
            tile.write::<HELD>(row, thread % lanes * HELD, [T::ZERO; HELD]);
        }
    }
    tma::fence();
    barrier::sync::<CONSUMING>(CLEARED);
}

#[kernel]
pub fn attention_hopper<T: Float>(
    problem: Problem<'_>,
    queries: Tensor<'_, T, 4>,
    keys: Tensor<'_, T, 4>,
    values: Tensor<'_, T, 4>,
    mut outputs: Outputs<'_, T>,
    scale: f32,
    #[comptime] order: Order,
    #[comptime] tiling: Tiling,
    #[comptime] plain: bool,
    #[comptime] cluster: usize,
    score: impl Fn(f32, Position) -> f32,
) {
    let score = |scaled: f32, at: Position| score(scaled, problem.limited(at, queries.shape()[1]));
    define_sizes(tiling);
    comptime::define::<BLOCKS>(cluster);
    let (query_tile, out_tile) = (Tile::<T, ROWS, HEAD>::shared(), Tile::<T, ROWS, HEAD>::shared());
    let mut query_ring = Ring::<1, 1>::new(CONSUMERS * warpgroup::PLANES);
    let (mut key_stages, mut value_stages) = (Stages::<T, KEY_STAGES>::new(), Stages::<T, VALUE_STAGES>::new());
    // Pairs are for long work, which a head start would only cost registers.
    if order != Order::Pairs {
        take_head_start();
    }

    if warpgroup::index() == CONSUMERS {
        // A function on the scores needs more registers.
        if plain {
            warpgroup::give_registers::<56>()
        } else {
            warpgroup::give_registers::<40>()
        }
        // `ptxas` keeps the tiles' numbers in uniform registers if one lane is left, or a whole plane. In a cluster no
        // lane can leave.
        if warpgroup::thread() < if cluster > 1 { plane::width() } else { 1 } {
            each_work(problem, tiling, order, |work| {
                let steps = if cluster == 1 || plane::lane() == 0 { work.steps(value::<KEYS>()) } else { 0 };
                for step in (0..steps).rev() {
                    key_stages.fetch(keys, work, step);
                    // The first keys need not wait until the last tile's queries are done with.
                    if step + 1 == steps {
                        let ((_, full), first) =
                            (query_ring.produce(ROWS * value::<HEAD>() * size_of::<T>()), work.row(0));
                        let (data, view) = queries.matrix([work.queries.entry, first.head]);
                        tma::load(query_tile, data, view, [work.queries.first + first.token, 0], full);
                    }
                    value_stages.fetch(values, work, step);
                }
                if cluster > 1 {
                    plane::sync();
                }
            });
        }
        return;
    }

    if plain {
        warpgroup::take_registers::<224>()
    } else {
        warpgroup::take_registers::<232>()
    }
    let (group, top) = (warpgroup::index() % CONSUMERS, plane::index() * BAND % ROWS);
    // Narrow heads leave registers for the queries, and their short tiles need the next ones fetched early.
    let holds_queries = value::<HEAD>() < 128;
    // Turns to start products change no time, but without them `ptxas` spills in this one case.
    let takes_turns = order == Order::Pairs && !holds_queries;
    if takes_turns && group == 1 {
        barrier::arrive::<CONSUMING>(0);
    }
    each_work(problem, tiling, order, |work| {
        let (band, steps) = (Band { work, first: top, scoring: Scoring { scale, plain } }, work.steps(value::<KEYS>()));
        let (mut softmax, mut sums) = (Softmax::new(), Sums::<f32, HEAD>::fill(0.0));
        if steps > 0 {
            query_ring.consume();
            let mut held = Fragment::<A, T, BAND, HEAD>::fill(T::ZERO);
            if holds_queries {
                held = Fragment::<A, T, BAND, HEAD>::load_tile(query_tile, top, 0, Major::Row);
                tma::fence();
                query_ring.release(0);
            }
            let start_scores = |keys: Tile<T, KEYS, HEAD>| {
                if !holds_queries {
                    return Sums::<f32, KEYS>::product(query_tile, Major::Row, group, keys, Major::Column);
                }
                let mut products = Sums::<f32, KEYS>::fill(0.0);
                products.add_fragment_product(held, keys, Major::Column);
                products
            };
            let stage = key_stages.ring.consume();
            let mut products = start_scores(key_stages.tile(stage));
            products.wait::<0>();
            key_stages.ring.release(stage);
            let last = (steps - 1) * value::<KEYS>();
            let mut weights =
                softmax.weigh(band, products.to_fragment(), last, &score).cast::<T>().into_role::<A, Best>();
            let mut value_stage = value_stages.ring.consume();
            // The copy engine gives zeros only past the tensor's end.
            if tiling.ragged && work.keys.len < last + value::<KEYS>() {
                clear_from(value_stages.tile(value_stage), work.keys.len % value::<KEYS>());
            }

            for step in (0..steps - 1).rev() {
                let key_stage = key_stages.ring.consume();
                if takes_turns {
                    barrier::sync::<CONSUMING>(group);
                }
                let mut products = start_scores(key_stages.tile(key_stage));
                sums.add_fragment_product(weights, value_stages.tile(value_stage), Major::Row);
                if takes_turns {
                    barrier::arrive::<CONSUMING>(1 - group);
                }

                products.wait::<1>();
                key_stages.ring.release(key_stage);
                let next = softmax.weigh(band, products.to_fragment(), step * value::<KEYS>(), &score);
                // `ptxas` would work the weights out after the wait that they are to hide, but for a branch on them
                // that holds a loop. An early look at the next stage is one, and does no harm.
                let has_risen = softmax.after_weights().has_risen();
                if has_risen {
                    let mut ahead = value_stages.ring;
                    ahead.consume();
                }
                sums.wait::<0>();
                value_stages.ring.release(value_stage);
                weights = next.cast::<T>().into_role::<A, Best>();
                if has_risen {
                    sums = Sums::<f32, HEAD>::from_fragment(softmax.decayed(sums.to_fragment()));
                }
                value_stage = value_stages.ring.consume();
            }
            if !holds_queries {
                query_ring.release(0);
            }
            sums.add_fragment_product(weights, value_stages.tile(value_stage), Major::Row);
            sums.wait::<0>();
            value_stages.ring.release(value_stage);
        }
        let results = Sums::<f32, HEAD>::from_fragment(softmax.finish(band, sums.to_fragment(), &mut outputs));
        results.store(out_tile, group, |_, _, result| result.cast::<T>());
        band.write(&mut outputs, out_tile, top, tiling);
    });
    if takes_turns && group == 0 {
        barrier::sync::<CONSUMING>(0);
    }
}
