//! The gradients of RMSNorm and LayerNorm.

use crate::cases::{Matrix, absolute, rotate};
use biplane::prelude::*;
use biplane_ops::{NormBackward, Result, layer_norm_backward, rms_norm_backward};
use biplane_reference::rows as reference;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum With {
    Mean,
    Weight,
    SumGradient,
    Parameters,
}
use With::*;

/// There is no epsilon, so a row past the last would spoil the parameters' gradients if it were counted.
pub fn check<T: Float>(device: &Device, (shape @ [rows, columns], with): ([usize; 2], &[With])) -> Result<()> {
    // The mean drifts along the row, so that those of its parts differ.
    let x = Matrix::<T>::new(device, shape, 1, |[_, column], random| random + 3.0 * column as f64 / columns as f64)?;
    let (dy, added) = (Matrix::new(device, shape, 2, |_, random| random + 0.5)?, Matrix::random(device, shape, 3)?);
    let (weight, mut dx) =
        (Matrix::new(device, [1, columns], 4, |_, random| 1.0 + random)?, Matrix::blank(device, shape)?);
    let (mut weights, mut biases) = (Matrix::blank(device, [1, columns])?, Matrix::blank(device, [1, columns])?);
    let [centres, weighs, adds, learns] = [Mean, Weight, SumGradient, Parameters].map(|option| with.contains(&option));

    let mut norm = NormBackward::new(0.0);
    norm = if weighs { norm.weight(&weight.buffer) } else { norm };
    norm = if adds { norm.sum_gradient(added.read()) } else { norm };
    norm = if learns { norm.weight_gradient(&mut weights.buffer).bias_gradient(&mut biases.buffer) } else { norm };
    (if centres { layer_norm_backward } else { rms_norm_backward })(device, x.read(), dy.read(), dx.write(), norm)?;

    let norm = reference::Norm { centres, epsilon: 0.0, weight: weighs.then_some(&weight.values), bias: None };
    dx.assert_rows("dx", absolute(3e-6), |row| {
        let own = norm.backward(x.row(row), dy.row(row)).into_iter();
        own.zip(added.row(row)).map(|(own, added)| if adds { own + added } else { own }).collect()
    })?;
    if learns {
        let right = norm.parameter_gradients((0..rows).map(|row| [x.row(row).into(), dy.row(row).into()]), columns);
        weights.assert_rows("the weights' gradient", absolute(1e-6 * rows as f64), |_| right[0].clone())?;
        biases.assert_rows("the biases' gradient", absolute(1e-6 * rows as f64), |_| right[1].clone())?;
    }
    Ok(())
}

#[test]
fn the_input_alone_may_have_a_gradient() {
    rotate(0, &[([9, 30], &[Mean] as &[With]), ([2, 40_000], &[Weight, SumGradient])], check::<f32>);
}

#[test]
fn threads_sum_the_parameters_gradients_over_their_rows() {
    rotate(2, &[([301, 40], &[Mean, Weight, Parameters] as &[With]), ([0, 40], &[Parameters])], check::<f32>);
    let cases: [(_, &[With]); 3] = [
        ([11, 4096], &[Weight, SumGradient, Parameters]),
        ([21, 1501], &[Mean, Weight, Parameters]),
        ([999, 3], &[Weight, Parameters]),
    ];
    rotate(4, &cases, check::<bf16>);
}

#[test]
fn long_rows_are_shared_by_a_cluster_or_split() {
    let case = ([3, 20_000], &[Mean, Weight, Parameters] as &[With]);
    rotate(1, &[case, ([11, 20_001], case.1)], check::<f32>);
}
