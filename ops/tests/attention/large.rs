//! Sizes that are too slow for every run. `cargo xtask verify attention` runs these, and reads their machine code.

use crate::{on_some_devices, with_processors};
use biplane::{
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_conformance::try_each_device;
use biplane_ops::attention::{Lengths, Options, Position, attention, attention_with};

#[test]
#[ignore = "compiles many kernels, and runs none"]
fn the_shapes_of_models_compile_with_no_check_beside_a_warpgroup_product() {
    try_each_device(|device| {
        // Heads of queries and of keys, queries, keys, the head's size, and whether it is causal and ragged.
        for ([heads, key_heads, queries, keys, size], causal, ragged) in [
            ([16, 16, 8192, 8192, 128], false, false),
            ([16, 16, 8192, 8192, 128], true, false),
            ([32, 8, 2048, 4096, 128], true, true),
            ([8, 2, 2048, 2048, 64], true, false),
            ([8, 1, 1, 8192, 128], false, true),
            ([4, 1, 1, 768, 128], false, true),
            ([9, 3, 1, 256, 64], false, true),
        ] {
            let shapes = [[2, heads, queries, size], [2, key_heads, keys, size]];
            let [query, cache] = shapes.map(|shape| device.alloc::<bf16>(shape.iter().product()));
            let (query, cache, lengths) = (query?, cache?, device.alloc(2)?);
            let (query, cache) = (TensorArg::new(&query, shapes[0])?, TensorArg::new(&cache, shapes[1])?);
            let mut out = device.alloc(shapes[0].iter().product())?;
            let key_lengths = if ragged { Lengths::Padded(lengths.slice(..)) } else { Lengths::Full };
            let graph = device.capture(|stream| {
                let (out, options) = (TensorMutArg::new(&mut out, shapes[0])?, Options::default());
                attention(stream, query, cache, cache, out, Options { causal, key_lengths, ..options })
            })?;
            if queries > 1 && device.properties().target.has(biplane::Feature::GroupProducts) {
                // The lengths are checked once for a tile.
                let checks = graph.compilations().map(|kernel| Ok(kernel?.ir.checks().len()));
                assert_eq!(checks.collect::<biplane::Result<Vec<_>>>()?, [usize::from(ragged)], "{shapes:?}");
            }
        }
        Ok::<_, biplane_ops::Error>(())
    });
}

#[test]
#[ignore = "compiles a kernel of its own"]
fn the_host_checks_a_table_with_an_entry_for_each_head() {
    let (device, shape) = (with_processors("sm_90a", 1), [1, 4, 1024, 128]);
    let [input, mut out] = [(); 2].map(|()| device.alloc::<bf16>(shape.iter().product()).unwrap());
    let (input, slopes) = (TensorArg::new(&input, shape).unwrap(), device.zeros(4).unwrap());
    let graph = device.capture(|stream| {
        let alibi = fuse!([slopes: &[f32] = &slopes] |score: f32, at: Position| {
            score - slopes[at.head] * at.distance as f32
        });
        let options = Options { causal: true, ..Options::default() };
        attention_with(stream, input, input, input, TensorMutArg::new(&mut out, shape)?, options, alibi)
    });
    assert_eq!(Vec::from_iter(graph.unwrap().compilations().map(|kernel| kernel.unwrap().ir.checks().len())), [0]);
}

#[test]
#[ignore = "takes over 4 GiB of addresses"]
fn past_two_to_the_thirty_first_elements() {
    const STRIDE: usize = (1 << 31) + 64;
    const ENTRY: usize = 128 * 64;
    on_some_devices(2, true, |device| {
        let mut cache = device.alloc::<bf16>(STRIDE + ENTRY)?;
        device.fill(&mut cache.slice_mut(..ENTRY), bf16::ONE)?;
        device.fill(&mut cache.slice_mut(STRIDE..), bf16::NEG_ONE)?;
        let view = |tokens: usize| TensorArg::with_strides(&cache, [2, 1, tokens, 64], [STRIDE, ENTRY, 64, 1]);
        // One for each form.
        for queries in [1, 16, 128] {
            let mut out = device.alloc(2 * queries * 64)?;
            let results = TensorMutArg::new(&mut out, [2, 1, queries, 64])?;
            attention(device, view(queries)?, view(128)?, view(128)?, results, Options::default())?;
            assert_eq!(out.to_vec()?, [bf16::ONE, bf16::NEG_ONE].map(|value| vec![value; queries * 64]).concat());
        }
        Ok(())
    });
}
