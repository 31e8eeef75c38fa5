//! Calls that are refused.

use crate::on_some_devices;
use biplane::{
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_conformance::assert_mentions;
use biplane_ops::attention::{Lengths, Options, attention};

/// The error of a call with these shapes, or of its launch.
fn failure(device: &Device, shapes: [[usize; 4]; 4], key_lengths: Lengths<'_>) -> String {
    let zeros = |shape: [usize; 4]| device.zeros::<bf16>(shape.iter().product()).unwrap();
    let (inputs, mut out) = ([0, 1, 2].map(|i| zeros(shapes[i])), zeros(shapes[3]));
    let [queries, keys, values] = [0, 1, 2].map(|i| TensorArg::new(&inputs[i], shapes[i]).unwrap());
    let out = TensorMutArg::new(&mut out, shapes[3]).unwrap();
    let queued = attention(device, queries, keys, values, out, Options { key_lengths, ..Options::default() });
    queued.and_then(|()| Ok(device.sync()?)).expect_err("the call should fail").to_string()
}

#[test]
fn shapes_that_do_not_fit_are_named() {
    let device = Device::named("sim:sm_80").unwrap();
    let (table, q, k) = (device.upload(&[0, 1, 2]).unwrap(), [1, 4, 2, 8], [1, 2, 3, 8]);
    let packed = |len: usize| Lengths::Packed { starts: table.slice(..len), longest: 1 };
    for (shapes, lengths, words) in [
        ([q, [1, 2, 3, 9], k, q], Lengths::Full, "`keys` has the shape [1, 2, 3, 9]"),
        ([q, k, [1, 2, 4, 8], q], Lengths::Full, "`values` has the shape"),
        ([q, k, k, k], Lengths::Full, "`out` has the shape"),
        ([q, [1, 3, 3, 8], [1, 3, 3, 8], q], Lengths::Full, "3 heads of keys cannot"),
        ([q, [1, 0, 3, 8], [1, 0, 3, 8], q], Lengths::Full, "0 heads of keys cannot"),
        ([[1, 1, 1, 257]; 4], Lengths::Full, "1 to 256 elements, not 257"),
        ([[1, 1, 1, 0]; 4], Lengths::Full, "1 to 256 elements, not 0"),
        ([[0, 1, 1 << 31, 8]; 4], Lengths::Full, "2147483648 tokens"),
        ([q, k, k, q], Lengths::Padded(table.slice(..)), "there are 3 lengths"),
        ([q, k, k, q], packed(0), "need a start"),
        ([q, k, k, q], packed(3), "1 sequences of queries, but 2 of keys"),
    ] {
        assert_mentions(&failure(&device, shapes, lengths), &["attention", words]);
    }
}

#[test]
fn a_length_past_the_cache_is_a_fault() {
    on_some_devices(4, true, |device| {
        let (table, queries, keys) = (device.upload(&[300, 200])?, [1, 1, 128, 64], [1, 1, 256, 64]);
        let shapes = [queries, keys, keys, queries];
        let message = failure(device, shapes, Lengths::Padded(table.slice(..1)));
        assert_mentions(&message, &["sequence 0 has the tokens 0..300, but there are 256"]);
        let message = failure(device, shapes, Lengths::Packed { starts: table.slice(..), longest: 256 });
        assert_mentions(&message, &["sequence 0 has the tokens 300..200"]);
        Ok(())
    });
}
