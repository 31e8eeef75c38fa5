//! Contractions, convolutions and fused operations, written with Biplane's public API.
//!
//! Each operation queues its work on a [`Stream`](biplane::Stream), which a [`Device`](biplane::Device) is too.

#![forbid(unsafe_code)]

pub mod activation;
pub mod attention;
pub mod chunk;
pub mod collective;
pub mod contraction;
mod counts;
mod error;
mod fallback;
mod launch;
mod primitives;
mod rope;
pub mod rows;
pub mod tiled;
pub mod tune;

pub use activation::tensors::{gelu, gelu_tanh, swiglu};
pub use contraction::{einsum, matmul, matvec};
pub use error::{Error, Result, expect_shape};
pub use primitives::{
    Inputs, Numeric, Order, Outputs, Plain, Reduction, Scan, argmax, argmin, bincount, compact, copy, cumsum,
    elementwise, embedding, exclusive_scan, filter_map, fold, gather, histogram, histogram_even, inclusive_scan,
    index_select, max, mean, min, permute, reduce, scan, sort, sort_pairs, sort_with_indices, sum, top_k, transpose,
    update,
};
pub use rope::{Rope, rope, rope_and_cache, rope_frequencies, rope_in_place};
pub use rows::{
    cross_entropy::{
        Loss, Targets, cross_entropy, cross_entropy_backward, cross_entropy_in_place, cross_entropy_with_gradient,
    },
    norm::{Norm, layer_norm, rms_norm},
    norm_backward::{NormBackward, layer_norm_backward, rms_norm_backward},
    softmax::{log_softmax, log_softmax_backward, softmax, softmax_backward},
};
