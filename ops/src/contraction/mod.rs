//! Contractions and convolutions: describe the operation, and get a kernel with your own code fused in.
//!
//! An [`Operation`] is [`Maps`] and a [`Body`]. On tensors it gives a [`Plan`], which has a [`Schedule`].
//!
//! ```
//! use biplane::{prelude::*, tensor::{TensorArg, TensorMutArg}};
//! use biplane_ops::contraction::{At, Operation, store_with};
//!
//! let device = Device::open()?;
//! let (a, b) = (device.upload(&[1.0_f32, 2.0, 3.0, 4.0])?, device.upload(&[1.0_f32, 0.0, -1.0, 1.0])?);
//! let (bias, mut c) = (device.upload(&[0.5, 20.0])?, device.zeros(4)?);
//! let relu = fuse!([bias: &[f32] = &bias] |sum: f32, at: At| (sum + bias[at.column]).max(0.0));
//! let operands = (TensorArg::new(&a, [2, 2])?, TensorArg::new(&b, [2, 2])?);
//! Operation::einsum("mk,kn->mn")?.run(&device, operands, store_with(TensorMutArg::new(&mut c, [2, 2])?, relu))?;
//! assert_eq!(c.to_vec()?, [0.0, 22.0, 0.0, 24.0]);
//! # Ok::<(), biplane_ops::Error>(())
//! ```

mod coordinates;
mod dims;
mod direct;
mod einsum;
mod fallback;
mod fusion;
mod job;
mod maps;
mod named;
mod nest;
mod operation;
mod parse;
mod plan;
mod schedule;
mod shapes;
mod shorthands;
mod thin;
mod tuning;
mod view;

pub use crate::tiled::{At, Factor, Sum};
pub use coordinates::Coordinates;
pub use dims::{ContractionDims, ConvolutionDims};
pub use direct::Direct;
pub use fusion::{Closure, Input, LoadWith, Operands, Output, StoreWith, SumOf, load_with, store_with};
pub use maps::{Index, MOST_LOOPS, Maps, Term};
pub use named::Window;
pub use operation::{Body, MOST_PADDED_AXES, Operation};
pub use plan::{Plan, Source};
pub use schedule::Schedule;
pub use shorthands::{einsum, matmul, matvec};
pub use thin::Thin;
pub use view::{IntoView, IntoViewMut, View, ViewMut};
