//! GPU kernels in stable Rust, for NVIDIA and AMD cards.
//!
//! ```
//! use biplane::prelude::*;
//!
//! #[kernel]
//! fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
//!     let i = grid::thread();
//!     if i < y.len() {
//!         y[i] += a * x[i];
//!     }
//! }
//!
//! let device = Device::open()?;
//! let x = device.upload(&[1.0, 2.0, 3.0])?;
//! let mut y = device.upload(&[0.5; 3])?;
//! device.launch(Grid::cover(3), saxpy(2.0, &x, &mut y))?;
//! assert_eq!(y.to_vec()?, [2.5, 4.5, 6.5]);
//! # Ok::<(), biplane::Error>(())
//! ```

// The macros name this crate, here as everywhere.
extern crate self as biplane;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
mod argument;
pub mod asm;
pub mod atomic;
pub mod barrier;
mod between_planes;
mod bits;
pub mod block;
pub mod cluster;
pub mod comptime;
pub mod fp8;
mod fused;
pub mod grid;
mod intrinsic;
pub mod math;
pub mod mma;
mod number;
pub mod pipeline;
pub mod plane;
pub mod schedule;
mod shared_slice;
pub mod tensor;
pub mod tile;
pub mod tma;
mod vector;
mod view;
pub mod warpgroup;

pub use argument::{Argument, StructArg};
pub use atomic::Atomic;
pub use biplane_ir::target::Feature;
pub use biplane_ir::target::{Target, TypicalCard};
pub use biplane_macros::{device, fuse, kernel};
#[cfg(feature = "foreign")]
pub use biplane_runtime::foreign;
pub use biplane_runtime::{
    Bench, Buffer, Call, Cause, Ceilings, Channel, CompileCounts, Count, Device, DeviceKind, Elapsed, Error, Event,
    Extent, Graph, Grid, Measurement, MemoryStats, Node, Pinned, Properties, Resources, Result, Slice, SliceArg,
    SliceMut, SliceMutArg, Stream, bundle, cache_folder, compile_counts, include_bundle, interop,
};
#[cfg(feature = "jit")]
pub use biplane_runtime::{Compilation, Simulation, simulator};
pub use bits::reinterpret;
pub use bytemuck;
pub use fused::{FnArg, Fused};
pub use half::{self, bf16, f16};
pub use math::Float;
pub use number::{Int, Number};
pub use vector::Vector;

/// What most programs use.
pub mod prelude {
    pub use crate::{
        Atomic, Buffer, Device, Float, Grid, Int, Number, Vector, bf16, block, device, f16, fuse, grid, kernel, math,
        mma, plane,
    };
}
