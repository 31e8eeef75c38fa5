//! RMSNorm and LayerNorm.

use crate::cases::{Matrix, absolute, rotate};
use biplane::prelude::*;
use biplane_conformance::assert_mentions;
use biplane_ops::{Norm, Result, layer_norm, rms_norm};
use biplane_reference::{rows as reference, widen};

const EPSILON: f32 = 1e-5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum With {
    Mean,
    Weight,
    Bias,
    Residual,
    ResidualInto,
}
use With::*;

fn check<T: Float>(device: &Device, (shape, with): ([usize; 2], &[With])) -> Result<()> {
    let (x, mut residual) = (Matrix::<T>::spoilt(device, shape, 3.0)?, Matrix::<T>::random(device, shape, 2)?);
    let (weight, bias) = (Matrix::<T>::random(device, [1, shape[1]], 3)?, Matrix::random(device, [1, shape[1]], 4)?);
    let (mut y, mut sum) = (Matrix::blank(device, shape)?, Matrix::blank(device, shape)?);
    let add = |(x, residual): (&f64, &f64)| ((x + residual) as f32).cast::<T>();
    let sums = widen(&x.values.iter().zip(&residual.values).map(add).collect::<Vec<_>>());

    let mut norm = Norm::new(EPSILON);
    norm = if with.contains(&Weight) { norm.weight(&weight.buffer) } else { norm };
    norm = if with.contains(&Bias) { norm.bias(&bias.buffer) } else { norm };
    norm = match with.last() {
        Some(Residual) => norm.residual(residual.write()),
        Some(ResidualInto) => norm.residual_into(residual.read(), sum.write()),
        _ => norm,
    };
    let centres = with.contains(&Mean);
    (if centres { layer_norm } else { rms_norm })(device, x.read(), y.write(), norm)?;

    let row_of = |all: &[f64], row: usize| all[row * shape[1]..][..shape[1]].to_vec();
    let stored = match with.last() {
        Some(Residual) => Some(&residual),
        Some(ResidualInto) => Some(&sum),
        _ => None,
    };
    stored.map_or(Ok(()), |stored| stored.assert_rows("the sum", absolute(0.0), |row| row_of(&sums, row)))?;
    let norm = reference::Norm {
        centres,
        epsilon: EPSILON.into(),
        weight: with.contains(&Weight).then_some(&weight.values),
        bias: with.contains(&Bias).then_some(&bias.values),
    };
    let input = if stored.is_some() { &sums } else { &x.values };
    y.assert_rows("the norm", absolute(2e-6), |row| norm.forward(&row_of(input, row)))
}

#[test]
fn rms_norm_takes_each_option() {
    let cases: [(_, &[With]); 3] =
        [([1, 576], &[Weight, Residual]), ([9, 2048], &[Weight, ResidualInto]), ([1, 140_000], &[Bias, Residual])];
    rotate(0, &cases, check::<bf16>);
    rotate(3, &[([70, 7], &[] as &[With]), ([0, 7], &[]), ([7, 0], &[])], check::<f32>);
}

#[test]
fn layer_norm_takes_each_option() {
    rotate(4, &[([9, 3000], &[Mean, Weight, Bias] as &[With]), ([70, 1], &[Mean])], check::<f32>);
    rotate(1, &[([2, 70_000], &[Mean, Weight, Bias, Residual] as &[With])], check::<f16>);
}

#[test]
fn weights_meet_their_columns_wherever_a_row_starts() {
    rotate(0, &[([9, 1001], &[Mean, Weight, Bias, Residual] as &[With])], check::<bf16>);
    rotate(3, &[([5, 9003], &[Weight, ResidualInto] as &[With])], check::<f32>);
}

#[test]
fn layer_norm_is_stable_for_a_large_mean() {
    rotate(2, &[[4, 3000], [4, 20_001]], |device, shape| {
        let x = Matrix::<f32>::new(device, shape, 1, |[row, column], random| match row {
            0 => 1e4 + random,
            1 => 12_345.678,
            2 => 1e30,
            _ => {
                if column == 0 {
                    1e4
                } else {
                    random
                }
            }
        })?;
        let mut y = Matrix::blank(device, shape)?;
        layer_norm(device, x.read(), y.write(), Norm::new(EPSILON))?;
        let (y, columns) = (widen(&y.buffer.to_vec()?), shape[1]);
        let norm = reference::Norm { centres: true, epsilon: EPSILON.into(), weight: None, bias: None };
        let worst = |row: usize| {
            let errors = norm.forward(x.row(row)).into_iter().zip(&y[row * columns..]);
            errors.map(|(right, found)| (right - found).abs() / right.abs().max(1.0)).fold(0.0, f64::max)
        };
        assert!(y.iter().all(|y| y.is_finite()));
        // The mean's last bit is 1e-3, and the deviation 0.58.
        assert!(worst(0) < 3e-3, "{}", worst(0));
        assert!(y[columns..3 * columns].iter().all(|&y| y == 0.0), "a constant row gives zeros");
        assert!(worst(3) < 1e-6, "{}", worst(3));
        Ok(())
    });
}

#[test]
fn weights_of_another_length_are_refused() -> Result<()> {
    let device = Device::named("sim:sm_80")?;
    let (x, mut y) = (Matrix::<f32>::random(&device, [2, 3], 1)?, Matrix::blank(&device, [2, 3])?);
    let error = rms_norm(&device, x.read(), y.write(), Norm::new(EPSILON).weight(&x.buffer)).unwrap_err();
    assert_mentions(&error.to_string(), &["rms_norm", "`weight`", "[6]", "[3]"]);
    Ok(())
}
