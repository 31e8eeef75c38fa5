//! The language of kernels, with rustc as the oracle: each function runs on the host and on the device.

// These tests are about code that lints advise against.
#![allow(clippy::all, unused_assignments, unused_variables, unreachable_code)]
#![forbid(unsafe_code)]

/// Asserts that a `#[device]` function gives the same bits in a kernel as on the host, for each input.
macro_rules! agree {
    ($function:expr, $inputs:expr) => {
        crate::harness::agree(stringify!($function), $function, biplane::fuse!($function), &$inputs)
    };
}

/// The error of running a function in a kernel.
macro_rules! failure {
    ($function:expr, $input:expr) => {
        crate::harness::run(biplane::fuse!($function), &[$input]).map(|_| ()).unwrap_err().to_string()
    };
}

mod abstraction;
mod adapters;
mod arguments;
mod captures;
mod closures;
mod control;
mod faults;
mod harness;
mod hiding;
mod items;
mod iterators;
mod library;
mod names;
mod namesakes;
mod numbers;
mod patterns;
mod precedence;
mod refusals;
mod scalars;
mod slices;
mod unmarked;
mod values;
