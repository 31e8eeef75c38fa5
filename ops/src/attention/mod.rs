//! Scaled dot-product attention, forward: `softmax(scale × Q × Kᵀ) × V`, without the scores ever reaching memory.
//!
//! ```
//! use biplane::{prelude::*, tensor::{TensorArg, TensorMutArg}};
//! use biplane_ops::attention::{Lengths, Options, attention};
//!
//! // One new token of four heads, and a cache of two heads with room for 100 tokens, of which 3 are there.
//! let device = Device::open()?;
//! let (query, mut out) = (device.zeros::<f32>(4 * 8)?, device.alloc(4 * 8)?);
//! let (cache, lengths) = (device.upload(&[0.5; 2 * 100 * 8])?, device.upload(&[3])?);
//! let cache = TensorArg::new(&cache, [1, 2, 100, 8])?;
//! attention(
//!     &device,
//!     TensorArg::new(&query, [1, 4, 1, 8])?,
//!     cache,
//!     cache,
//!     TensorMutArg::new(&mut out, [1, 4, 1, 8])?,
//!     Options { key_lengths: Lengths::Padded(lengths.slice(..)), ..Options::default() },
//! )?;
//! assert_eq!(out.to_vec()?, [0.5; 32]);
//! # Ok::<(), biplane_ops::Error>(())
//! ```

#![allow(clippy::needless_range_loop, reason = "unrolled loops take as much of an array as a tiling uses")]

mod columns;
mod decode;
mod flash;
mod hopper;
mod launch;
mod options;
mod parts;
mod plan;
mod softmax;
mod work;

pub use options::{Lengths, Options, Position};

use crate::Result;
use biplane::{
    Float, FnArg, Stream, device, fuse,
    tensor::{TensorArg, TensorMutArg},
};

/// The most elements in a head.
pub const MAX_HEAD: usize = 256;

/// Attention over tensors of `f32`, `f16` or `bf16`, whose axes are `[batch, heads, tokens, head size]`.
///
/// Keys and values may have fewer heads, each of which serves a run of the queries' heads. A query that sees no key
/// gives zeros.
pub fn attention<T: Float>(
    stream: &Stream,
    queries: TensorArg<'_, T, 4>,
    keys: TensorArg<'_, T, 4>,
    values: TensorArg<'_, T, 4>,
    out: TensorMutArg<'_, T, 4>,
    options: Options<'_>,
) -> Result<()> {
    launch::queue(stream, [queries, keys, values], out, options, true, fuse!(unchanged))
}

/// [`attention`], with a function that changes each scaled score before the softmax. Negative infinity masks a key.
///
/// It is called only for positions within the lengths that the causal mask lets through, and perhaps more than once.
pub fn attention_with<T: Float>(
    stream: &Stream,
    queries: TensorArg<'_, T, 4>,
    keys: TensorArg<'_, T, 4>,
    values: TensorArg<'_, T, 4>,
    out: TensorMutArg<'_, T, 4>,
    options: Options<'_>,
    score: impl FnArg<fn(f32, Position) -> f32>,
) -> Result<()> {
    launch::queue(stream, [queries, keys, values], out, options, false, score)
}

#[device]
fn unchanged(score: f32, _: Position) -> f32 {
    score
}
