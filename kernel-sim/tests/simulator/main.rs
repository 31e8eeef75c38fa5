//! The simulator, on small kernels in LLVM's text form.

mod arithmetic;
mod harness;
mod hopper;
mod lanes;
mod lowered;
mod matrix;
mod memory;
mod profile;
mod races;
mod waiting;
