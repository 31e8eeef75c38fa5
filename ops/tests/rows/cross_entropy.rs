//! Cross-entropy and its gradient.

use crate::cases::{Matrix, rotate};
use biplane::prelude::*;
use biplane_conformance::assert_mentions;
use biplane_ops::{
    Loss, Result, Targets, cross_entropy, cross_entropy_backward, cross_entropy_in_place, cross_entropy_with_gradient,
};
use biplane_reference::{Tolerance, assert_close, rows as reference};

const LOSS_ERROR: Tolerance = Tolerance { absolute: 1e-6, relative: 1e-6 };

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Forward,
    Fused,
    InPlace,
    Backward,
}

/// Every third row is ignored. Where rows have a loss each, some hold special values.
fn check<T: Float>(device: &Device, (shape, form, kind): ([usize; 2], Form, Loss)) -> Result<()> {
    let ([rows, columns], each) = (shape, kind == Loss::EachRow);
    let mut x = if each { Matrix::<T>::spoilt(device, shape, 8.0)? } else { Matrix::random(device, shape, 1)? };
    let target = |row: usize| (row % 3 != 2).then(|| (columns - 1) * (row % 4) / 3);
    let classes: Vec<_> = (0..rows).map(|row| target(row).map_or(-100, |class| class as i64)).collect();
    let (classes, len) = (device.upload(&classes)?, if each { rows } else { 1 });
    let (mut loss, upstream) = (device.alloc(len)?, Matrix::<f32>::random(device, [1, len], 2)?);
    let (targets, mut gradient) = (Targets::new(&classes).loss(kind), Matrix::blank(device, shape)?);
    match form {
        Form::Forward => cross_entropy(device, x.read(), targets, &mut loss),
        Form::Fused => cross_entropy_with_gradient(device, x.read(), targets, &mut loss, gradient.write()),
        Form::InPlace => cross_entropy_in_place(device, x.write(), targets, &mut loss),
        Form::Backward => cross_entropy_backward(device, x.read(), targets, &upstream.buffer, gradient.write()),
    }?;

    let count = if kind == Loss::Mean { (0..rows).filter_map(target).count() as f64 } else { 1.0 };
    if form != Form::Backward {
        let losses = (0..rows).map(|row| reference::cross_entropy(x.row(row), target(row)));
        let right = if each { losses.collect() } else { vec![losses.sum::<f64>() / count] };
        assert_close("the loss", &loss.to_vec()?, &right, LOSS_ERROR);
    }
    let scale = |row: usize| if form == Form::Backward { upstream.values[row % len] } else { 1.0 } / count;
    let right = |row| reference::cross_entropy_backward(x.row(row), target(row), scale(row));
    // Only at the target is there a difference, and its error is absolute.
    let error = Tolerance { absolute: if columns < 1000 { 3e-7 } else { 0.0 }, relative: 4e-6 };
    match form {
        Form::Forward => Ok(()),
        Form::InPlace => x.assert_rows("the gradient", error, right),
        _ => gradient.assert_rows("the gradient", error, right),
    }
}

#[test]
fn losses_are_given_by_row_summed_or_averaged() {
    let cases =
        [([9, 10], Loss::EachRow), ([3, 40_001], Loss::Sum), ([0, 10], Loss::Mean), ([1, 40_000], Loss::EachRow)];
    rotate(2, &cases.map(|(shape, kind)| (shape, Form::Forward, kind)), check::<f32>);
}

#[test]
fn the_gradient_comes_with_the_loss_or_after_it() {
    let cases = [
        ([9, 1000], Form::Fused, Loss::EachRow),
        ([5, 70_001], Form::InPlace, Loss::Mean),
        ([9, 1001], Form::Backward, Loss::EachRow),
        ([70, 5], Form::Backward, Loss::Mean),
    ];
    rotate(0, &cases, check::<bf16>);
}

#[test]
fn with_every_row_ignored_the_mean_is_nan_and_a_stray_target_is_a_fault() {
    // On sm_90a, a cluster shares each of the long rows.
    rotate(0, &[[2, 4], [2, 70_000]], |device, shape @ [_, columns]| {
        let (x, mut gradient) = (Matrix::<f32>::random(device, shape, 1)?, Matrix::blank(device, shape)?);
        let (mut loss, classes) = (device.alloc(1)?, device.upload(&[4_i64, 4])?);
        cross_entropy_with_gradient(device, x.read(), Targets::new(&classes).ignoring(4), &mut loss, gradient.write())?;
        assert!(loss.to_vec()?[0].is_nan());
        assert_eq!(gradient.buffer.to_vec()?, vec![0.0; 2 * columns]);
        for stray in [columns as i64, -1] {
            let classes = device.upload(&[0, stray])?;
            cross_entropy_with_gradient(device, x.read(), Targets::new(&classes), &mut loss, gradient.write())?;
            let fault = device.sync().unwrap_err().to_string();
            assert_mentions(&fault, &[&format!("row 1 has the target {stray}, but there are {columns} classes")]);
        }
        Ok(())
    });
}
