//! Rotary embeddings.

use crate::cases::{Matrix, absolute, rotate};
use biplane::{
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_conformance::assert_mentions;
use biplane_ops::{Result, Rope, rope, rope_and_cache, rope_frequencies, rope_in_place};
use biplane_reference::{rows as reference, widen};

const POSITIONS: [u32; 5] = [0, 1, 77, 131_071, 4_000_000];
const HEADS: usize = 7;

/// A head's length, how much of it is turned, whether pairs are interleaved, and whether it is turned in place.
type Case = (usize, usize, bool, bool);

fn check<T: Float>(device: &Device, case: Case) -> Result<()> {
    check_heads::<T>(device, HEADS, case)
}

fn check_heads<T: Float>(device: &Device, heads: usize, (len, turned, interleaved, in_place): Case) -> Result<()> {
    let (shape, flat) = ([POSITIONS.len(), heads, len], [POSITIONS.len() * heads, len]);
    let (mut x, mut out) = (Matrix::<T>::random(device, flat, 1)?, Matrix::blank(device, flat)?);
    let frequencies = rope_frequencies(turned, 1e4);
    let (on_device, positions) = (device.upload(&frequencies)?, device.upload(&POSITIONS)?);
    let how = Rope::new(&on_device, &positions);
    let how = if interleaved { how.interleaved() } else { how };
    if in_place {
        rope_in_place(device, TensorMutArg::new(&mut x.buffer, shape)?, how)?;
    } else {
        rope(device, TensorArg::new(&x.buffer, shape)?, TensorMutArg::new(&mut out.buffer, shape)?, how)?;
    }
    let right = |row| reference::rope(x.row(row), POSITIONS[row / heads].into(), &widen(&frequencies), interleaved);
    (if in_place { &x } else { &out }).assert_rows("rope", absolute(2e-6), right)
}

#[test]
fn pairs_are_half_split_or_interleaved_and_the_rest_is_copied() {
    rotate(
        0,
        &[(128, 128, false, false), (80, 48, true, false), (64, 32, false, true), (80, 20, false, false)],
        check::<bf16>,
    );
    rotate(
        3,
        &[
            (7, 6, true, false),
            (24, 24, true, true),
            (10, 10, false, false),
            (14, 12, true, false),
            (0, 0, false, false),
        ],
        check::<f32>,
    );
}

#[test]
fn among_many_heads_a_thread_takes_several() {
    rotate(2, &[(136, 128, true, true), (91, 90, false, false)], |device, case| check_heads::<bf16>(device, 61, case));
}

#[test]
fn the_usual_frequencies_fall_from_one() {
    assert_eq!(rope_frequencies(8, 1e4), [1.0, 0.1, 0.01, 0.001]);
}

#[test]
fn a_captured_step_fills_the_caches_where_the_positions_say() {
    const CAPACITY: usize = 3;
    rotate(1, &[64], |device, len| {
        // One product gives three query heads, two of keys and two of values.
        let (qkv, frequencies) = (Matrix::<bf16>::random(device, [HEADS, len], 1)?, rope_frequencies(len, 1e4));
        let (on_device, mut position) = (device.upload(&frequencies)?, device.upload(&[0])?);
        let mut q = Matrix::blank(device, [3, len])?;
        let [mut keys, mut values] = [2, 3].map(|seed| Matrix::random(device, [2 * CAPACITY, len], seed).unwrap());
        let mut step = device.capture(|stream| -> Result<()> {
            let all = TensorArg::new(&qkv.buffer, [1, HEADS, len])?;
            let inputs = [all.slice(1, 0..3)?, all.slice(1, 3..5)?, all.slice(1, 5..7)?];
            let cache = |buffer| TensorMutArg::new(buffer, [2, CAPACITY, len])?.permute([1, 0, 2]);
            let outputs =
                [TensorMutArg::new(&mut q.buffer, [1, 3, len])?, cache(&mut keys.buffer)?, cache(&mut values.buffer)?];
            rope_and_cache(stream, inputs, outputs, &position, Rope::new(&on_device, &position))
        })?;
        for at in [1, 2] {
            device.write(&mut position, &[at])?;
            device.replay(&mut step)?;
        }
        let turned = |head, at: usize| reference::rope(qkv.row(head), at as f64, &widen(&frequencies), false);
        q.assert_rows("q", absolute(2e-6), |head| turned(head, 2))?;
        keys.assert_rows("the keys", absolute(2e-6), |row| match row % CAPACITY {
            0 => keys.row(row).into(),
            at => turned(3 + row / CAPACITY, at),
        })?;
        let value = |row| if row % CAPACITY == 0 { values.row(row) } else { qkv.row(5 + row / CAPACITY) }.into();
        values.assert_rows("the values", absolute(0.0), value)?;

        device.write(&mut position, &[3])?;
        device.replay(&mut step)?;
        assert_mentions(&device.sync().unwrap_err().to_string(), &["token 0 has the slot 3, but the cache has 3"]);
        Ok(())
    });
}

#[test]
fn too_many_frequencies_are_refused() -> Result<()> {
    let device = Device::named("sim:sm_80")?;
    let (mut x, frequencies, positions) = (device.zeros::<f32>(5)?, device.zeros(3)?, device.zeros(1)?);
    let how = Rope::new(&frequencies, &positions);
    let error = rope_in_place(&device, TensorMutArg::new(&mut x, [1, 1, 5])?, how).unwrap_err();
    assert_mentions(&error.to_string(), &["3 frequencies", "a head of 5 has only 2 pairs"]);
    Ok(())
}
