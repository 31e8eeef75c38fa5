//! Contractions, convolutions and fused operations, written with Biplane's public API.
//!
//! Each operation queues its work on a [`Stream`](biplane::Stream), which a [`Device`](biplane::Device) is too.

#![forbid(unsafe_code)]

pub mod attention;
pub mod chunk;
pub mod collective;
mod error;

pub use error::{Error, Result, expect_shape};
