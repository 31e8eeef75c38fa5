//! The form for a few rows and many keys, whose speed is that of memory. It needs no matrix instruction, and takes
//! any head.
//!
//! A *team* of neighbouring lanes shares each key's columns, and keeps a softmax of its own over every so-manyth key.
//! Each lane has its columns of all the tile's rows, but looks after the scores of only one. Its slot `s` holds the row
//! `s ^ lane % rows`, so that the shuffles which add up the products also leave each score in the lane that wants it.

use super::{
    Position,
    columns::{HELD, Held},
    parts::{NO_PEAK, Part, merge_in_block},
    work::{Outputs, Problem, Tiling},
};
use biplane::{block::SharedSlice, prelude::*, reinterpret, schedule, tensor::Tensor};
use std::array;

/// The most rows whose queries and sums fit a lane's registers.
pub const MAX_ROWS: usize = 8;
/// The most keys that a team takes in a step. The work for those that a tiling lacks is compiled away.
pub const MAX_KEYS: usize = 4;
/// The steps whose keys and values are asked for while the launch before still runs.
const EARLY_STEPS: usize = 2;

/// Elements as they were loaded. They wait for the next step so, since unpacking them would wait for the load.
type Words = [u32; HELD];

/// The product of a key with the row in slot 0, summed over the team.
#[device]
fn product(queries: &[Held<f32>; MAX_ROWS], key: Held<f32>, tiling: Tiling) -> f32 {
    let mut sums = [0.0; MAX_ROWS];
    #[unroll]
    for slot in 0..tiling.rows {
        #[unroll]
        for i in 0..HELD {
            sums[slot] = queries[slot][i].mul_add(key[i], sums[slot]);
        }
    }
    #[unroll]
    for bit in (0..tiling.rows.ilog2()).rev() {
        #[unroll]
        for slot in 0..1_usize << bit {
            sums[slot] += plane::shuffle_xor(sums[slot + (1 << bit)], 1 << bit);
        }
    }
    #[unroll]
    for bit in tiling.rows.ilog2()..tiling.columns.lanes.ilog2() {
        sums[0] += plane::shuffle_xor(sums[0], 1 << bit);
    }
    sums[0]
}

/// From a number for each lane's own row, that for the row in a slot.
#[device]
fn for_slot(own: f32, slot: usize) -> f32 {
    if slot == 0 { own } else { plane::shuffle_xor(own, slot) }
}

#[kernel]
pub fn attention_decode<T: Float>(
    problem: Problem<'_>,
    queries: Tensor<'_, T, 4>,
    keys: Tensor<'_, T, 4>,
    values: Tensor<'_, T, 4>,
    mut outputs: Outputs<'_, T>,
    parts: &mut [f32],
    mut shared: SharedSlice<f32>,
    scale: f32,
    #[comptime] tiling: Tiling,
    score: impl Fn(f32, Position) -> f32,
) {
    schedule::admit_later();
    let Some(work) = problem.own_work(tiling) else { return };
    let (rows, columns) = (tiling.rows, tiling.columns);
    let (team, lane) = (block::thread() / columns.lanes, block::thread() % columns.lanes);
    columns.expect(queries);
    columns.expect(keys);
    columns.expect(values);
    let (keys, values) = (work.keys.of(keys, work.key_head), work.keys.of(values, work.key_head));
    let (own, teams) = (work.row(lane % rows), block::size() / columns.lanes);
    let count = tiling.step / teams;
    let tokens = |first: usize| -> [usize; MAX_KEYS] { array::from_fn(|i| first + i * teams + team) };
    #[unroll]
    for i in 0..EARLY_STEPS * count {
        for matrix in [keys, values] {
            if let Some(element) = matrix.get([work.first_key + i * teams + team, lane * HELD]) {
                schedule::prefetch(element);
            }
        }
    }
    schedule::wait_for_earlier();

    let (mut peak, mut total, mut sums) = (NO_PEAK, 0.0, [Held::<f32>::splat(0.0); MAX_ROWS]);
    if work.queries.len > 0 && work.keys.len > 0 {
        let mut held = [Held::<f32>::splat(0.0); MAX_ROWS];
        #[unroll]
        for slot in 0..rows {
            held[slot] = work.query(queries, work.row(slot ^ (lane % rows)), columns, lane).cast();
        }
        let fetch = |matrix: Tensor<'_, T, 2>, first: usize| {
            tokens(first).map(|token| reinterpret::<Held<T>, Words>(columns.nearest(matrix, token, lane)))
        };
        let mut coming = (fetch(keys, work.first_key), fetch(values, work.first_key));
        for first in (work.first_key..work.end_key).step_by(tiling.step) {
            let (tokens, (own_keys, own_values)) = (tokens(first), coming);
            // Without a step's lead, `ptxas` would put each load off until its use, to save registers.
            if first + tiling.step < work.end_key {
                coming = (fetch(keys, first + tiling.step), fetch(values, first + tiling.step));
            }
            let scores = Vector::<f32, MAX_KEYS>::from_fn(|i| {
                if i >= count {
                    return f32::NEG_INFINITY;
                }
                let key = columns.cleared(reinterpret::<Words, Held<T>>(own_keys[i]), keys.shape()[1], lane);
                let scaled = product(&held, key.cast(), tiling) * scale;
                if tokens[i] < own.seen as usize {
                    score(scaled, work.position(own, tokens[i]))
                } else {
                    f32::NEG_INFINITY
                }
            });
            let mut higher = peak;
            #[unroll]
            for i in 0..count {
                higher = higher.max(scores[i]);
            }
            let (decay, weights) = ((peak - higher).fast_exp(), scores.map(|score| (score - higher).fast_exp()));
            (peak, total) = (higher, decay * total);
            #[unroll]
            for slot in 0..rows {
                sums[slot] *= for_slot(decay, slot);
            }
            #[unroll]
            for i in 0..count {
                total += weights[i];
                let value = own_values[i].map(|word| if tokens[i] < work.keys.len { word } else { 0 });
                let value = reinterpret::<Words, Held<T>>(value).cast::<f32>();
                #[unroll]
                for slot in 0..rows {
                    let weight = for_slot(weights[i], slot);
                    sums[slot] = sums[slot].zip_map(value, |sum, value| value.mul_add(weight, sum));
                }
            }
        }
    }

    let part = |slot: usize| Part { peak: for_slot(peak, slot), total: for_slot(total, slot), sums: sums[slot] };
    merge_in_block(&mut shared[..], rows, columns, part, |row, lane, part| {
        if work.splits == 1 {
            outputs.finish(work, work.row(row), columns, lane, part);
        } else {
            problem.shelf(tiling).put(parts, problem.place(work.tile, work.split, row), lane, part);
        }
    });
}
