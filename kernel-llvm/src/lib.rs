//! Lowers Biplane's IR to LLVM's, and from there to PTX or a code object.
//!
//! Nothing links against LLVM: [`load`] finds it at run time. [`lower`] gives a [`Module`], which the simulator runs
//! and [`Module::emit`] compiles.

mod amdgpu;
mod arithmetic;
mod atomic;
mod context;
mod convert;
mod emitter;
mod error;
mod halves;
mod library;
mod lower;
mod machine;
mod module;
mod nvptx;
mod object;
mod pipeline;
mod plane;
mod strides;
mod vendor;

pub use error::Error;
pub use inkwell;
pub use library::{Library, Version, identity, load};
pub use module::{Module, lower};
pub use object::Object;
