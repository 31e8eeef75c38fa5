//! Two layers of a network. Their kernels were compiled when this crate was, so its users need only a driver.

#![forbid(unsafe_code)]

use biplane::{
    Buffer, Stream, bf16,
    bundle::Bundle,
    tensor::{TensorArg, TensorMutArg},
};
pub use layers_kernels::{Error, Result};

/// What the build script compiled.
pub fn bundle() -> biplane::Result<&'static Bundle> {
    biplane::include_bundle!()
}

/// `y = max(x × weights + bias, 0)`
pub fn dense(
    stream: &Stream,
    x: TensorArg<'_, bf16, 2>,
    weights: TensorArg<'_, bf16, 2>,
    bias: &Buffer<f32>,
    y: TensorMutArg<'_, f32, 2>,
) -> Result<()> {
    layers_kernels::dense(&stream.with_bundle(bundle()?)?, x, weights, bias, y)
}

/// Limits each value to a ceiling.
pub fn cap(stream: &Stream, values: &mut Buffer<f32>, ceiling: f32) -> Result<()> {
    layers_kernels::cap(&stream.with_bundle(bundle()?)?, values, ceiling)
}
