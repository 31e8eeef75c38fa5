//! The lowering of Rust to Biplane's IR: the one place that knows Rust's rules.
//!
//! The macros give each function a *twin*, which holds its [`syntax`] as bytes beside a copy of its body that never
//! runs. [Probes](probe) in that copy carry rustc's inferred types, constants and callees into a [`Description`].
//! [`build`] collects the descriptions that a kernel reaches, and inlines them all into IR.

mod builtin;
mod description;
mod error;
mod lower;
pub mod overload;
pub mod peel;
pub mod probe;
pub mod rival;
pub mod shape;
pub mod steps;
mod types;
mod world;

use biplane_syntax as syntax;
pub use description::{Describer, Description, Owner};
pub use error::{Error, Flow, Stop};
pub use lower::{Inliner, Intrinsic, Library, Lower, Method, build};
