//! What can be proved about a kernel without running it.

mod bounds;
mod forecast;
mod knowledge;
mod lane_counts;
mod linear;
mod margin;
mod memory;
mod shape;
mod uniformity;
mod variance;

pub(crate) use bounds::{Bounds, tracked};
pub(crate) use forecast::{Ceiling, Forecast, Invariants, Part, Test};
pub(crate) use knowledge::{Knowledge, Tracker};
pub(crate) use linear::Linear;
pub(crate) use margin::split_margin;
pub(crate) use memory::{Memories, Memory, flows};
pub(crate) use shape::Shapes;
pub(crate) use uniformity::{Level, Uniformities};
pub(crate) use variance::Variance;
