//! Softmax and log-softmax, and their gradients.

use super::{Plan, Rows, Schedule, Work, exponentials, merge_exponentials, merge_sums, softmax_factor};
use crate::{Result, expect_shape};
use biplane::{
    Stream,
    prelude::*,
    tensor::{Tensor, TensorArg, TensorMut, TensorMutArg},
};

/// `y = e^x / Σ e^x` along each row. A row with a NaN, with +∞, or with only −∞ gives NaNs.
pub fn softmax<T: Float>(stream: &Stream, x: TensorArg<'_, T, 2>, y: TensorMutArg<'_, T, 2>) -> Result<()> {
    forward("softmax", stream, x, y, false)
}

/// `y = x − ln Σ e^x` along each row.
pub fn log_softmax<T: Float>(stream: &Stream, x: TensorArg<'_, T, 2>, y: TensorMutArg<'_, T, 2>) -> Result<()> {
    forward("log_softmax", stream, x, y, true)
}

/// The gradient `dx` of [`softmax`]'s input, from its result `y` and that result's gradient `dy`.
pub fn softmax_backward<T: Float>(
    stream: &Stream,
    y: TensorArg<'_, T, 2>,
    dy: TensorArg<'_, T, 2>,
    dx: TensorMutArg<'_, T, 2>,
) -> Result<()> {
    backward("softmax_backward", stream, y, dy, dx, false)
}

/// The gradient `dx` of [`log_softmax`]'s input, from its result `y` and that result's gradient `dy`.
pub fn log_softmax_backward<T: Float>(
    stream: &Stream,
    y: TensorArg<'_, T, 2>,
    dy: TensorArg<'_, T, 2>,
    dx: TensorMutArg<'_, T, 2>,
) -> Result<()> {
    backward("log_softmax_backward", stream, y, dy, dx, true)
}

fn forward<T: Float>(
    name: &'static str,
    stream: &Stream,
    x: TensorArg<'_, T, 2>,
    mut y: TensorMutArg<'_, T, 2>,
    logarithm: bool,
) -> Result<()> {
    expect_shape(name, "y", &y.shape(), &x.shape())?;
    Plan::choose(stream.device().properties(), Work::of(&x).beside(&[y.view()]))
        .launch(stream, |grid, rows, schedule| {
            stream.launch(grid, softmax_rows::<T>(rows, schedule, x, y.reborrow(), logarithm))
        })
}

#[kernel]
fn softmax_rows<T: Float>(
    mut rows: Rows<'_>,
    #[comptime] schedule: Schedule,
    x: Tensor<'_, T, 2>,
    mut y: TensorMut<'_, T, 2>,
    #[comptime] logarithm: bool,
) {
    rows.run(
        schedule,
        &mut y,
        |part, _| [part.load(x)],
        |part, [x]| exponentials(part, x),
        merge_exponentials,
        |part, y, [x], row, own| {
            if logarithm {
                let log_sum = math::fast_ln(row[1]);
                part.store(y, |at| x.get(at) - row[0] - log_sum);
            } else {
                let factor = softmax_factor(row, own);
                part.store(y, |at| math::fast_exp(x.get(at) - own[0]) * factor);
            }
        },
    );
}

fn backward<T: Float>(
    name: &'static str,
    stream: &Stream,
    y: TensorArg<'_, T, 2>,
    dy: TensorArg<'_, T, 2>,
    mut dx: TensorMutArg<'_, T, 2>,
    logarithm: bool,
) -> Result<()> {
    expect_shape(name, "dy", &dy.shape(), &y.shape())?;
    expect_shape(name, "dx", &dx.shape(), &y.shape())?;
    let work = Work { held: 2, crowded: true, ..Work::of(&y).beside(&[dy, dx.view()]) };
    Plan::choose(stream.device().properties(), work).launch(stream, |grid, rows, schedule| {
        stream.launch(grid, softmax_backward_rows::<T>(rows, schedule, y, dy, dx.reborrow(), logarithm))
    })
}

#[kernel]
fn softmax_backward_rows<T: Float>(
    mut rows: Rows<'_>,
    #[comptime] schedule: Schedule,
    y: Tensor<'_, T, 2>,
    dy: Tensor<'_, T, 2>,
    mut dx: TensorMut<'_, T, 2>,
    #[comptime] logarithm: bool,
) {
    rows.run(
        schedule,
        &mut dx,
        |part, _| [part.load(y), part.load(dy)],
        |part, [y, dy]| [if logarithm { part.sum(|at| dy.get(at)) } else { part.dot(|at| y.get(at), |at| dy.get(at)) }],
        merge_sums,
        |part, dx, [y, dy], [sum], _| {
            part.store(dx, |at| {
                let (y, dy) = (y.get(at), dy.get(at));
                if logarithm { math::fast_exp(y).mul_add(-sum, dy) } else { y * (dy - sum) }
            });
        },
    );
}
