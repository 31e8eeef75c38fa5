//! How threads walk over several strided tensors at once.

mod batch;
mod operands;
mod peel;
mod plan;
mod pool;
mod space;
mod sweep;
mod tile;

pub use batch::{Form, Items, MOST, Origins, Sink, Source, Views, corner};
pub use operands::{Inputs, Operand, Operands, Outputs, common_shape, line};
pub use peel::Peel;
pub use plan::{Plan, by_falling_stride, elements, per_access};
pub use space::{LANES, Space, THREADS};
pub use sweep::{Pattern, Sweep, halves};
pub use tile::{Tiling, is_roomy};
