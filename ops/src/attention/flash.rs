//! Flash attention on any card with matrix instructions.
//!
//! Each plane keeps one or two bands of queries, and their sums, in its registers. A pipeline brings the keys and
//! values past them.

use super::{
    Position,
    columns::HELD,
    softmax::{BAND, Band, HEAD, KEYS, Means, Scores, Scoring, Softmax, define_sizes, each_share},
    work::{Outputs, Problem, Tiling},
};
use biplane::{
    mma::{A, B, Chained, Fragment, Major},
    pipeline::Pipeline,
    prelude::*,
    reinterpret, schedule,
    tensor::Tensor,
    tile::{Tile, Tiles},
};

pub const MAX_BANDS: usize = 2;
pub const STAGES: usize = 2;
/// The neighbouring values that a lane reads at once, on a card that cannot transpose as it reads.
const WOVEN: usize = 4;

/// What a card has no instruction for.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lacks {
    pub transposing_loads: bool,
    /// To the tensors' type, which is then `bf16`.
    pub rounding: bool,
}

/// Without an instruction, a weight rounds its ties up, which takes one addition. Its total keeps any NaN.
#[device]
fn rounded<T: Float>(weight: f32, lacks: Lacks) -> T {
    if lacks.rounding { reinterpret::<u32, T>((weight.to_bits() + 0x8000) >> 16) } else { weight.cast::<T>() }
}

/// Which column of the values a fragment's column is, when each lane reads neighbours for four instructions in a row.
#[device]
fn woven(column: usize) -> usize {
    column / (BAND * WOVEN) * (BAND * WOVEN) + column % BAND * WOVEN + column / BAND % WOVEN
}

/// Sixteen of a tile's values, with their columns [`woven`].
#[device]
fn load_woven<T: Float>(tile: Tile<T, KEYS, HEAD>, first_key: usize) -> Fragment<B, T, BAND, HEAD, Chained> {
    Fragment::<B, T, BAND, HEAD, Chained>::from_fn(|key, column| {
        let first = column / (BAND * WOVEN) * (BAND * WOVEN) + column % BAND * WOVEN;
        tile.read::<WOVEN>(first_key + key, first)[column / BAND % WOVEN]
    })
}

#[kernel]
pub fn attention_flash<T: Float>(
    problem: Problem<'_>,
    queries: Tensor<'_, T, 4>,
    keys: Tensor<'_, T, 4>,
    values: Tensor<'_, T, 4>,
    mut outputs: Outputs<'_, T>,
    parts: &mut [f32],
    scale: f32,
    #[comptime] tiling: Tiling,
    #[comptime] plain: bool,
    #[comptime] lacks: Lacks,
    score: impl Fn(f32, Position) -> f32,
) {
    let score = |scaled: f32, at: Position| score(scaled, problem.limited(at, queries.shape()[1]));
    define_sizes(tiling);
    schedule::admit_later();
    let Some(work) = problem.own_work(tiling) else { return };
    let (key_tiles, value_tiles) = (Tiles::<T, KEYS, HEAD, STAGES>::shared(), Tiles::<T, KEYS, HEAD, STAGES>::shared());
    let (count, scoring) = (tiling.rows / BAND / plane::count(), Scoring { scale, plain });
    let weaves = lacks.transposing_loads;
    let band = |index: usize| Band { work, first: (plane::index() * count + index) * BAND, scoring };
    // Before the keys come, and after, each plane has some rows of their tiles to itself.
    let (own, top) = (plane::index() * BAND / tiling.step, plane::index() * BAND % tiling.step);
    let own_tile = if own < STAGES { key_tiles.at(own) } else { value_tiles.at(own % STAGES) };

    schedule::wait_for_earlier();
    let mut held = [Fragment::<A, T, BAND, HEAD>::fill(T::ZERO); MAX_BANDS];
    tiling.columns.expect(queries);
    let seen = work.seen_by_rows(band(0).first, count * BAND) as usize;
    if work.queries.len > 0 && seen > work.first_key {
        #[unroll]
        for index in 0..count {
            each_share(|row, lane| {
                let share = work.query(queries, work.row(band(index).first + row), tiling.columns, lane);
                own_tile.write::<HELD>(top + row, lane * HELD, share.to_array());
            });
            plane::sync();
            held[index] = Fragment::<A, T, BAND, HEAD>::load_tile(own_tile, top, 0, Major::Row);
            plane::sync();
        }
    }
    block::sync();

    let (keys, key_view) = work.keys.of(keys, work.key_head).matrix([]);
    let (values, value_view) = work.keys.of(values, work.key_head).matrix([]);
    let mut softmax = [Softmax::new(); MAX_BANDS];
    let mut sums = [Means::fill(0.0); MAX_BANDS];
    Pipeline::<STAGES>::new().run(
        work.steps(tiling.step),
        |step, fill| {
            fill.copy(key_tiles, keys, key_view, [work.first_key + step * tiling.step, 0]);
            fill.copy(value_tiles, values, value_view, [work.first_key + step * tiling.step, 0]);
        },
        |step, stage| {
            let first_key = work.first_key + step * tiling.step;
            if first_key >= seen {
                return;
            }
            let keys = Fragment::<B, T, HEAD, KEYS>::load_tile(key_tiles.at(stage), 0, 0, Major::Column);
            let mut scores = [Scores::fill(0.0); MAX_BANDS];
            #[unroll]
            for index in 0..count {
                scores[index].accumulate(held[index], keys);
            }
            #[unroll]
            for index in 0..count {
                scores[index] = softmax[index].weigh(band(index), scores[index], first_key, &score);
                if softmax[index].has_risen() {
                    sums[index] = softmax[index].decayed(sums[index]);
                }
            }
            let weights = |index: usize| scores[index].map(|weight| rounded::<T>(weight, lacks));
            if weaves {
                #[unroll]
                for part in 0..tiling.step / BAND {
                    let values = load_woven(value_tiles.at(stage), part * BAND);
                    #[unroll]
                    for index in 0..count {
                        sums[index]
                            .accumulate(weights(index).part::<BAND, BAND>(part).into_role::<A, Chained>(), values);
                    }
                    // Otherwise all the parts are read first, which RDNA has no registers for.
                    if plane::width() < 64 {
                        schedule::barrier();
                    }
                }
            } else {
                let values = Fragment::<B, T, KEYS, HEAD, Chained>::load_tile(value_tiles.at(stage), 0, 0, Major::Row);
                #[unroll]
                for index in 0..count {
                    sums[index].accumulate(weights(index).into_role::<A, Chained>(), values);
                }
            }
        },
    );

    let column = |column: usize| if weaves { woven(column) } else { column };
    #[unroll]
    for index in 0..count {
        if work.row(band(index).first).token >= work.queries.room {
            return;
        } else if work.splits > 1 {
            softmax[index].shelve(band(index), sums[index], (problem, tiling), parts, column);
            continue;
        }
        let results = softmax[index].finish(band(index), sums[index], &mut outputs).cast::<T>();
        if weaves {
            results.for_each(|row, column, result| own_tile.set(top + row, woven(column), result));
        } else {
            results.store_tile(own_tile, top, 0, Major::Row);
        }
        band(index).write(&mut outputs, own_tile, top, tiling);
    }
}
