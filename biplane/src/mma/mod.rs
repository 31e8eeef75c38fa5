//! Matrices that a plane holds in its registers, and multiplies on the card's matrix instructions.
//!
//! Sides are multiples of 16, on every card. Every lane of a whole plane must reach each load, product and reduction,
//! with the same addresses.
//!
//! ```
//! use biplane::{mma::{A, Accumulator, B, Fragment, Major}, prelude::*};
//!
//! #[kernel]
//! fn product(a: &[f16], b: &[f16], c: &mut [f32]) {
//!     let a = Fragment::<A, f16, 16, 16>::load(a, 16, Major::Row);
//!     let b = Fragment::<B, f16, 16, 16>::load(b, 16, Major::Column);
//!     let mut sum = Fragment::<Accumulator, f32, 16, 16>::fill(0.0);
//!     sum.accumulate(a, b);
//!     sum.map(|x| x.max(0.0)).store(c, 16, Major::Row);
//! }
//! ```

mod choice;
mod element;
mod fragment;
mod line;
mod memory;
mod query;

pub use choice::{Best, Chained, Choice, Listed, On, Tf32};
pub use element::Element;
pub(crate) use element::{from_raw, scalar};
pub use fragment::{A, Accumulator, B, Fragment, Role, multiply_accumulate};
pub use line::{Line, PerColumn, PerRow};
pub use memory::Major;
pub use query::{Instruction, Operand, best_instruction, instruction};

/// Each target's matrix instructions, as data for host code. [`Device::target`](crate::Device::target) gives a card's.
pub mod catalogue {
    pub use biplane_ir::target::{Element, GroupInstruction, Layout, MatrixInstruction, Role, Target};
}
