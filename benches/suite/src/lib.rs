//! Checks and times every operation beside its peers. `docs/benchmarks.md` says how to add one.

mod agree;
mod aim;
mod case;
mod cases;
mod check;
mod command;
mod element;
mod operands;
mod python;

pub use aim::Aim;
pub use case::{Case, Operand, Size};
pub use command::main;
pub use element::Element;
pub use operands::{Buffers, Host};
