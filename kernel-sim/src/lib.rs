//! Biplane's checking GPU simulator.
//!
//! A [`Program`] is the optimised LLVM module that a card would get, compiled for the host instead. It runs on a
//! [`Memory`], and stops with a [`Finding`] at the first data race, bad access or deadlock.

mod compile;
mod error;
mod finding;
mod hardware;
mod memory;
mod options;
mod profile;
mod program;
mod race;
mod run;
mod sites;

pub use error::Error;
pub use finding::{Event, Finding, FindingKind};
pub use hardware::matrix::{MatrixLayout, matrix_layouts};
pub use hardware::nvidia::{
    tensor_map::{decode_tensor_map, encode_tensor_map},
    wgmma::{wgmma_address, wgmma_factor_place, wgmma_sum_place},
};
pub use memory::Memory;
pub use options::Options;
pub use profile::{Counts, LineProfile, Profile, SECTOR_BYTES};
pub use program::{Outcome, Program};
