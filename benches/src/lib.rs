//! What the benchmarks share.

pub mod cpu;
pub mod kernels;
pub mod peer;
pub mod problem;
