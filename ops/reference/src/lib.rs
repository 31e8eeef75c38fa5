//! What each operation must give, computed plainly on the host in `f64`. It shares no logic with the kernels.

pub mod attention;
pub mod contraction;
mod numbers;
pub mod primitives;
pub mod rows;

pub use numbers::{Mismatch, Tolerance, assert_close, compare, random, widen};
