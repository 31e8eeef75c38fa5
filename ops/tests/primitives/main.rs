//! Elementwise operations, data movement, reductions, scans and sorting.

mod collective;
