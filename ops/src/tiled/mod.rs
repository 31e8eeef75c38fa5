//! The tiled schedule of contractions and convolutions: one generator for every target, size and element type.
//!
//! A [`Problem`] says what to compute, a [`Config`] how, and a [`Task`] judges configurations for a problem and its
//! operands. `docs/operations/schedules.md` describes the schedules.
//!
//! ```
//! use biplane::prelude::*;
//! use biplane_ops::tiled::{self, At, Output, Problem};
//!
//! let device = Device::open()?;
//! let (a, b) = (device.upload(&[1.0_f32, 2.0, 3.0, 4.0])?, device.upload(&[1.0_f32, 0.0, 1.0, 1.0])?);
//! let (bias, mut c) = (device.upload(&[10.0, 20.0])?, device.zeros(4)?);
//! let add_bias = fuse!([bias: &[f32] = &bias] |sum: f32, at: At| sum + bias[at.column]);
//! let problem = Problem::matmul([2, 2, 2], [2, 1], [2, 1], [2, 1]);
//! tiled::contract(&device, &problem, tiled::operand(&a), tiled::operand(&b), Output::fused(&mut c, add_bias))?;
//! assert_eq!(c.to_vec()?, [13.0, 22.0, 17.0, 24.0]);
//! # Ok::<(), biplane_ops::Error>(())
//! ```

mod access;
mod arguments;
mod candidates;
mod chip;
mod config;
mod cost;
mod explain;
mod kernel;
mod launch;
mod limits;
mod nest;
mod operand;
mod problem;
mod schedule;
mod scratch;
mod task;

pub use config::{Config, Instruction, Order};
pub(crate) use launch::Prepared;
pub use launch::{contract, launch};
pub use operand::{At, Factor, Operand, Output, Plain, Sum, operand, output};
pub use problem::{Loop, Problem, Side, Window};
pub use task::Task;

/// Refuses a problem or a configuration unless it keeps to a limit.
fn require(holds: bool, problem: impl FnOnce() -> String) -> crate::Result<()> {
    if holds { Ok(()) } else { Err(crate::Error::Argument { operation: "tiled schedule", problem: problem() }) }
}
