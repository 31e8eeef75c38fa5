//! A few queries over a cache, and what no matrix instruction suits.

use crate::{
    case::{Case, Tokens},
    on_some_devices, with_processors,
};
use biplane::{
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_conformance::try_each_device;
use biplane_ops::attention::{Lengths, Options, attention};
use biplane_reference::{Tolerance, assert_close};

fn one_token(batch: usize) -> Tokens {
    Tokens::Full { batch, len: 1 }
}

#[test]
fn one_token_over_ragged_caches() {
    try_each_device(|device| {
        for lengths in [[700, 1], [0, 129], [128, 333]] {
            let keys = Tokens::Padded { room: 700, lengths: lengths.into() };
            Case::<bf16>::new([6, 2], [64; 2], one_token(2), keys).check(device)?;
        }
        Ok::<_, biplane_ops::Error>(())
    });
}

#[test]
fn an_idle_card_gives_each_head_its_own_blocks() {
    let keys = Tokens::Padded { room: 700, lengths: vec![650, 3] };
    Case::<bf16>::new([6, 2], [64; 2], one_token(2), keys).check(&with_processors("sm_90a", 32)).unwrap();
}

#[test]
fn odd_heads_and_several_tokens() {
    on_some_devices(4, false, |device| {
        let queries = Tokens::Packed { room: 20, starts: vec![1, 6, 6, 17] };
        let keys = Tokens::Padded { room: 150, lengths: vec![150, 9, 7] };
        Case::<f32>::new([2, 1], [37, 21], queries, keys).causal().check(device)
    });
}

#[test]
#[ignore = "compiles kernels of its own; `cargo xtask verify attention` runs it"]
fn the_narrowest_and_the_widest_head() {
    on_some_devices(2, false, |device| {
        let keys = || Tokens::Full { batch: 1, len: 21 };
        Case::<f16>::new([1, 1], [1; 2], one_token(1), keys()).check(device)?;
        Case::<f32>::new([8, 1], [256; 2], one_token(1), keys()).check(device)
    });
}

#[test]
fn a_large_group_is_split_over_matrix_instructions() {
    on_some_devices(3, true, |device| {
        let keys = Tokens::Padded { room: 400, lengths: vec![390, 40] };
        let queries = Tokens::Padded { room: 2, lengths: vec![2, 1] };
        Case::<bf16>::new([9, 1], [128; 2], queries, keys).causal().check(device)
    });
}

#[test]
fn results_repeat_bit_for_bit() {
    let keys = Tokens::Padded { room: 700, lengths: vec![700, 555] };
    let case = Case::<bf16>::new([6, 2], [64; 2], one_token(2), keys);
    let run = |seed: u64| {
        let mut simulation = biplane::Simulation::default();
        simulation.options.seed = Some(seed);
        case.run(&Device::simulated(biplane::Target::named("sm_80").unwrap(), simulation).unwrap()).unwrap()
    };
    assert_eq!(run(1), run(2));
}

#[test]
fn one_graph_serves_every_length() {
    on_some_devices(0, false, |device| {
        // With equal scores, the result is the mean of the tokens' numbers.
        let counting: Vec<f32> = (0..1000 * 64).map(|at| (at / 64) as f32).collect();
        let (query, cache) = (device.zeros::<f32>(64)?, device.upload(&counting)?);
        let (mut lengths, mut out) = (device.zeros(1)?, device.alloc(64)?);
        let (query, cache) = (TensorArg::new(&query, [1, 1, 1, 64])?, TensorArg::new(&cache, [1, 1, 1000, 64])?);
        let mut graph = device.capture(|stream| {
            let options = Options { key_lengths: Lengths::Padded(lengths.slice(..)), ..Options::default() };
            attention(stream, query, cache, cache, TensorMutArg::new(&mut out, [1, 1, 1, 64])?, options)
        })?;
        for len in [1, 1000, 130] {
            device.write(&mut lengths, &[len])?;
            device.replay(&mut graph)?;
            let mean = [f64::from(len - 1) / 2.0; 64];
            assert_close(len, &out.to_vec()?, &mean, Tolerance::rounding_to::<f32>(0.0));
        }
        Ok(())
    });
}
