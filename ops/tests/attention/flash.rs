//! Many queries, on matrix instructions.

use crate::{
    case::{Case, Tokens},
    on_some_devices, with_processors,
};
use biplane::prelude::*;
use biplane_conformance::try_each_device;
use biplane_ops::attention::Position;

fn full(len: usize) -> Tokens {
    Tokens::Full { batch: 1, len }
}

#[test]
fn causal_ragged_and_grouped() {
    try_each_device(|device| {
        // More keys than queries, fewer, and none.
        let queries = Tokens::Padded { room: 70, lengths: vec![70, 33, 2] };
        let keys = Tokens::Padded { room: 200, lengths: vec![170, 20, 0] };
        Case::<bf16>::new([2, 1], [128; 2], queries, keys).causal().check(device)
    });
}

#[test]
fn packed_sequences() {
    on_some_devices(5, true, |device| {
        let tokens = Tokens::Packed { room: 290, starts: vec![3, 150, 150, 151, 279] };
        let case = Case::<f16>::new([1, 1], [64; 2], tokens.clone(), tokens);
        case.check(device)?;
        case.causal().check(device)
    });
}

#[test]
fn every_query_sees_every_key() {
    on_some_devices(2, true, |device| {
        Case { scale: None, ..Case::<bf16>::new([4, 2], [128; 2], full(65), full(270)) }.check(device)
    });
}

#[test]
fn a_block_takes_long_and_short_tiles() {
    on_some_devices(1, true, |device| Case::<bf16>::new([1, 1], [64; 2], full(384), full(384)).causal().check(device));
}

#[test]
fn blocks_take_the_longest_tiles_of_all_heads_first() {
    // Three rounds, the last not full. The first queries see no key.
    let case = Case::<bf16>::new([3, 1], [64; 2], full(300), full(150));
    case.causal().check(&with_processors("sm_90a", 4)).unwrap();
}

#[test]
#[ignore = "compiles kernels of its own; `cargo xtask verify attention` runs it"]
fn heads_of_other_sizes() {
    on_some_devices(4, true, |device| Case::<bf16>::new([1, 1], [96, 40], full(67), full(35)).check(device));
    on_some_devices(3, false, |device| Case::<bf16>::new([1, 1], [256; 2], full(17), full(35)).check(device));
}

#[test]
#[ignore = "compiles kernels of its own; `cargo xtask verify attention` runs it"]
fn unaligned_tensors_and_a_negative_scale() {
    on_some_devices(1, false, |device| {
        Case { offset: 1, scale: Some(-0.5), ..Case::<bf16>::new([1, 1], [61; 2], full(67), full(70)) }.check(device)
    });
}

#[test]
#[ignore = "compiles kernels of its own; `cargo xtask verify attention` runs it"]
fn the_largest_tiles() {
    on_some_devices(2, false, |device| Case::<f16>::new([8, 1], [64; 2], full(515), full(70)).causal().check(device));
}

/// A table that has only the positions within the lengths, and that depends on each index; and a sliding window.
fn with_bias(device: &Device, heads: usize, room: usize) -> biplane_ops::Result<()> {
    let (queries, keys) = (room.min(67), 141);
    let case = Case::<bf16>::new(
        [heads, 2],
        [64; 2],
        Tokens::Padded { room, lengths: vec![1, queries as u32] },
        Tokens::Padded { room: 300, lengths: vec![20, keys as u32] },
    );
    let bias = biplane_reference::random::<f32>(2 * heads * queries * keys, 4);
    let (buffer, shape) = (device.upload(&bias)?, [2, heads, queries, keys]);
    let table = biplane::tensor::TensorArg::new(&buffer, shape)?;
    for case in [case.clone(), case.causal()] {
        let score = fuse!([table: biplane::tensor::Tensor<'_, f32, 4>] |score: f32, at: Position| {
            if at.distance > 100 { f32::NEG_INFINITY } else { score + table[[at.batch, at.head, at.query, at.key]] }
        });
        case.compare(&case.run_with(device, score)?, |score, at| {
            let bias = bias[((at.batch * heads + at.head) * queries + at.query) * keys + at.key];
            if at.distance > 100 { f64::NEG_INFINITY } else { score + f64::from(bias) }
        });
    }
    Ok(())
}

#[test]
fn a_function_changes_the_scores() {
    on_some_devices(2, true, |device| with_bias(device, 4, 70));
    on_some_devices(5, false, |device| with_bias(device, 4, 2));
}
