//! The activations, applied to whole tensors.

use crate::{Result, activation, elementwise};
use biplane::{
    Float, Number, Stream, fuse,
    tensor::{TensorArg, TensorMutArg},
};

/// `out = silu(gate) × up`, rounded once. The inputs may be two slices of one product.
pub fn swiglu<T: Float, const N: usize>(
    stream: &Stream,
    gate: TensorArg<'_, T, N>,
    up: TensorArg<'_, T, N>,
    out: TensorMutArg<'_, T, N>,
) -> Result<()> {
    let gated = fuse!(|(gate, up): (T, T)| activation::swiglu(gate.to_f32(), up.to_f32()).cast::<T>());
    elementwise(stream, out, (gate, up), gated)
}

/// [`activation::gelu`] of each element.
pub fn gelu<T: Float, const N: usize>(
    stream: &Stream,
    x: TensorArg<'_, T, N>,
    y: TensorMutArg<'_, T, N>,
) -> Result<()> {
    elementwise(stream, y, x, fuse!(|x: T| activation::gelu(x.to_f32()).cast::<T>()))
}

/// [`activation::gelu_tanh`] of each element.
pub fn gelu_tanh<T: Float, const N: usize>(
    stream: &Stream,
    x: TensorArg<'_, T, N>,
    y: TensorMutArg<'_, T, N>,
) -> Result<()> {
    elementwise(stream, y, x, fuse!(|x: T| activation::gelu_tanh(x.to_f32()).cast::<T>()))
}
