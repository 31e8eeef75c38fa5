//! Elementwise operations, data movement, reductions, scans and sorting.

mod collective;
mod elementwise;
mod gather;
mod reduce;
mod support;
mod transpose;
