//! Elementwise operations, data movement, reductions, scans and sorting.

mod compact;
mod elementwise;
mod gather;
mod histogram;
mod interleave;
mod look_back;
mod numbers;
mod reduce;
mod scan;
mod sort;
mod top_k;
mod transpose;
pub(crate) mod walk;

pub use compact::{compact, filter_map};
pub use elementwise::{elementwise, update};
pub use gather::{embedding, gather, index_select};
pub use histogram::{bincount, histogram, histogram_even};
pub use numbers::{Numeric, Order, Plain};
pub use reduce::{Reduction, argmax, argmin, fold, max, mean, min, reduce, sum};
pub use scan::{Scan, cumsum, exclusive_scan, inclusive_scan, scan};
pub use sort::{sort, sort_pairs, sort_with_indices};
pub use top_k::top_k;
pub use transpose::{copy, permute, transpose};
pub use walk::{Inputs, Outputs};
