#![doc = include_str!("../README.md")]
// Every function asks the same of its pointers, which the header says once.
#![allow(clippy::missing_safety_doc)]

#[cfg(panic = "abort")]
compile_error!("this library turns panics into errors, so it must be built with `panic = \"unwind\"`");

mod boundary;
mod bundle;
mod config;
mod device;
mod dims;
mod launch;
mod memory;
mod target;
mod types;

// For the benchmark of launches.
#[doc(hidden)]
pub use {
    boundary::BiplaneStatus,
    bundle::{biplane_bundle_open, biplane_kernel_open},
    device::biplane_device_open,
    launch::{BiplaneArgument, BiplaneBuffer, BiplaneValue, biplane_launch},
    types::{BIPLANE_BUFFER, BIPLANE_F32},
};
