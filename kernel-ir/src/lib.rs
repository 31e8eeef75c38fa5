//! Biplane's intermediate representation: typed, structured SSA that knows about planes.
//!
//! A [`Builder`] makes a [`Kernel`] for one [`Specialization`]; [`prepare`] turns it into what back ends take.

mod analysis;
mod assembly;
pub mod asynchronous;
mod builder;
mod constant;
mod entities;
mod error;
mod evaluate;
mod fold;
mod format;
mod formula;
pub mod fragment;
mod kernel;
mod location;
mod op;
pub mod output;
mod passes;
pub mod placeholder;
mod precondition;
mod print;
mod reduction;
pub mod report;
mod shared;
#[doc(hidden)]
pub mod sort;
mod specialization;
pub mod stored;
pub mod target;
pub mod tile;
mod trace;
mod types;
mod verify;

pub use assembly::{Assembly, AssemblyPart};
pub use builder::{Builder, Say};
pub use constant::Constant;
pub use entities::{Label, Loc, MessageId, Value};
pub use error::Error;
pub use format::Format;
pub use kernel::{Access, Axis, Index, Kernel, Param, ParamKind, Source};
pub use location::Location;
pub use op::{
    AtomicOp, Binary, Compare, Inst, Op, Ordering, PlaneOp, Pure, Reduction, Region, Rounded, Scope, Shuffle, Unary,
    Unroll, Values, Wrap, contains, walk,
};
pub use passes::{MAX_UNROLLED_ROUNDS, Prepared, prepare, prepare_for};
pub use precondition::{LaunchValues, Precondition};
pub use shared::{SHARED_ALIGN, SharedLayout};
pub use specialization::{Geometry, Magnitude, ParamFacts, Specialization};
pub use types::{Scalar, Type};
pub use verify::{MAX_INSTRUCTIONS, MAX_NESTING};

/// This crate's version, for caches of what was made from its kernels and targets.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
