//! Softmax, on every schedule; the other operations share those.

use crate::cases::{Matrix, absolute, rotate};
use biplane::{
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_conformance::assert_mentions;
use biplane_ops::{Result, log_softmax, log_softmax_backward, softmax, softmax_backward};
use biplane_reference::{Tolerance, assert_close, rows as reference};

/// What the manual states for elements within 20 of the greatest, with room for the sum's roundings.
pub const ERROR: Tolerance = Tolerance { absolute: 0.0, relative: 4e-6 };

pub fn check<T: Float>(device: &Device, shape: [usize; 2]) -> Result<()> {
    let (x, mut y) = (Matrix::<T>::spoilt(device, shape, 8.0)?, Matrix::blank(device, shape)?);
    softmax(device, x.read(), y.write())?;
    y.assert_rows("softmax", ERROR, |row| reference::softmax(x.row(row)))
}

#[test]
fn short_rows_share_a_plane() {
    rotate(0, &[[300, 1], [70, 3], [0, 3], [3, 0], [90, 20]], check::<f32>);
    rotate(5, &[[70, 24], [67, 136], [1501, 3]], check::<bf16>);
}

#[test]
fn a_plane_or_a_block_holds_a_row_in_registers() {
    rotate(1, &[[17, 1000], [9, 4096], [9, 1031]], check::<bf16>);
    rotate(4, &[[9, 2052]], check::<f16>);
    rotate(5, &[[9, 5000]], check::<f32>);
}

#[test]
fn long_rows_go_in_batches() {
    rotate(2, &[[8, 40_000], [2, 50_257]], check::<bf16>);
    rotate(4, &[[2, 100_000], [1, 100_000]], check::<f32>);
}

#[test]
fn log_softmax_keeps_what_softmax_would_round_to_zero() {
    rotate(3, &[[9, 600]], |device, shape| {
        let (x, mut y) = (Matrix::<f32>::spoilt(device, shape, 300.0)?, Matrix::blank(device, shape)?);
        log_softmax(device, x.read(), y.write())?;
        y.assert_rows("log_softmax", absolute(1e-6), |row| reference::log_softmax(x.row(row)))
    });
}

#[test]
fn the_greatest_and_least_numbers_do_not_overflow() {
    rotate(5, &[[9, 5000]], |device, shape| {
        let extreme = |[row, column]: [usize; 2], _| if row == column { f32::MAX } else { f32::MIN }.into();
        let mut y = Matrix::blank(device, shape)?;
        for x in
            [Matrix::<f32>::new(device, shape, 0, extreme)?, Matrix::new(device, shape, 0, |_, _| f32::MIN.into())?]
        {
            softmax(device, x.read(), y.write())?;
            y.assert_rows("softmax", ERROR, |row| reference::softmax(x.row(row)))?;
        }
        Ok(())
    });
}

#[test]
fn gradients_follow_from_the_results() {
    rotate(0, &[([9, 100], false), ([2, 70_000], true), ([3, 20_000], false)], |device, (shape, logarithm)| {
        let count = shape[1] as f64;
        let share = |random: f64| (1.0 + random / 2.0) / count;
        let y = Matrix::<bf16>::new(device, shape, 1, |_, x| if logarithm { share(x).ln() } else { share(x) })?;
        let (dy, mut dx) = (Matrix::random(device, shape, 2)?, Matrix::blank(device, shape)?);
        if logarithm {
            log_softmax_backward(device, y.read(), dy.read(), dx.write())?;
            dx.assert_rows("dx", absolute(1e-6), |row| reference::log_softmax_backward(y.row(row), dy.row(row)))
        } else {
            softmax_backward(device, y.read(), dy.read(), dx.write())?;
            dx.assert_rows("dx", absolute(1e-6 / count), |row| reference::softmax_backward(y.row(row), dy.row(row)))
        }
    });
}

#[test]
fn views_may_be_transposed_and_unaligned_and_their_gaps_stay() {
    rotate(1, &[false, true], |device, transposed| {
        let (x, mut y) = (Matrix::<f32>::random(device, [12, 12], 1)?, device.upload(&[7.0; 12 * 15])?);
        let from = if transposed { x.read().permute([1, 0])? } else { x.read() };
        softmax(device, from, TensorMutArg::new(&mut y, [12, 15])?.slice(1, 1..13)?)?;
        let row = |row: usize| {
            let column = x.values.iter().copied().skip(row).step_by(12).collect::<Vec<_>>();
            [vec![7.0], reference::softmax(if transposed { &column } else { x.row(row) }), vec![7.0; 2]].concat()
        };
        assert_close("softmax", &y.to_vec()?, &(0..12).flat_map(row).collect::<Vec<_>>(), ERROR);
        Ok(())
    });
}

#[test]
fn a_result_of_another_shape_is_refused() -> Result<()> {
    let device = Device::named("sim:sm_80")?;
    let (x, mut y) = (device.zeros::<f32>(6)?, device.zeros(6)?);
    let error = softmax(&device, TensorArg::new(&x, [2, 3])?, TensorMutArg::new(&mut y, [3, 2])?).unwrap_err();
    assert_mentions(&error.to_string(), &["softmax", "`y`", "[3, 2]", "[2, 3]"]);
    Ok(())
}

#[test]
fn any_number_of_empty_rows_takes_no_time() {
    rotate(0, &[[usize::MAX / 2, 0]], |device, shape| {
        let (x, mut y) = (device.alloc::<f32>(0)?, device.alloc(0)?);
        softmax(device, TensorArg::new(&x, shape)?, TensorMutArg::new(&mut y, shape)?)?;
        assert!(y.to_vec()?.is_empty());
        Ok(())
    });
}
