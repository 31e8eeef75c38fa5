//! Kernels and their launches, written as for any program. Nothing here knows of bundles.

#![forbid(unsafe_code)]

use biplane::{
    Stream,
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_ops::contraction::{At, store_with};
pub use biplane_ops::{Error, Result};

/// `y = max(x × weights + bias, 0)`, with the bias and the activation fused into the product.
pub fn dense(
    stream: &Stream,
    x: TensorArg<'_, bf16, 2>,
    weights: TensorArg<'_, bf16, 2>,
    bias: &Buffer<f32>,
    y: TensorMutArg<'_, f32, 2>,
) -> Result<()> {
    let activate = fuse!([bias: &[f32] = bias] |sum: f32, at: At| (sum + bias[at.column]).max(0.0));
    biplane_ops::matmul(stream, x, weights, store_with(y, activate))
}

#[kernel]
fn apply<T: Float>(values: &mut [T], f: impl Fn(T) -> T) {
    if let Some(value) = values.get_mut(grid::thread()) {
        *value = f(*value);
    }
}

/// Limits each value to a ceiling.
pub fn cap(stream: &Stream, values: &mut Buffer<f32>, ceiling: f32) -> Result<()> {
    let limit = fuse!([ceiling: f32] |value: f32| value.min(ceiling));
    Ok(stream.launch(Grid::cover(values.len()), apply::<f32>(values, limit))?)
}
