//! Checks and times every operation beside its peers. `docs/benchmarks.md` says how to add one.

mod agree;
mod aim;
mod case;
mod cases;
mod check;
mod command;
mod element;
mod helper;
mod lane;
#[cfg(test)]
mod made_up;
mod measure;
mod operands;
mod python;
mod report;
mod results;
mod session;
mod verdict;
mod worker;

pub use aim::{Aim, Limits};
pub use case::{Call, Case, Operand, Size};
pub use command::main;
pub use element::Element;
pub use operands::{Buffers, Host};
