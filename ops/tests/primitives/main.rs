//! Elementwise operations, data movement, reductions, scans and sorting.

mod collective;
mod compact;
mod elementwise;
mod gather;
mod histogram;
mod reduce;
mod scan;
mod sizes;
mod sort;
mod support;
mod top_k;
mod transpose;
