//! Elementwise operations, data movement, reductions, scans and sorting.

mod elementwise;
mod gather;
mod numbers;
mod reduce;
mod transpose;
mod walk;

pub use elementwise::{elementwise, update};
pub use gather::{embedding, gather, index_select};
pub use numbers::{Numeric, Order};
pub use reduce::{Partial, Reduction, argmax, argmin, fold, max, mean, min, reduce, sum};
pub use transpose::{copy, permute, transpose};
pub use walk::{Inputs, Outputs};
