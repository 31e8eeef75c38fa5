//! Sizes in types that come from `#[comptime]` arguments, so that one instantiation of a kernel serves them all.
//!
//! A *placeholder* can stand for any `usize` size of a fragment, a tile, a run, a warpgroup's sums, a pipeline, a ring or
//! a cluster. rustc still checks that sizes agree, by their placeholders.
//!
//! ```
//! use biplane::{comptime, prelude::*, tile::Tile};
//!
//! const SIDE: usize = comptime::placeholder(0);
//!
//! #[kernel]
//! fn transpose(values: &mut [f32], #[comptime] side: usize) {
//!     comptime::define::<SIDE>(side);
//!     let (tile, t) = (Tile::<f32, SIDE, SIDE>::shared(), block::thread());
//!     tile.set(t / side, t % side, values[t]);
//!     block::sync();
//!     values[t] = tile.get(t % side, t / side);
//! }
//!
//! let device = Device::open()?;
//! let mut values = device.upload(&[1.0, 2.0, 3.0, 4.0])?;
//! device.launch(Grid::new(1, 4), transpose(&mut values, 2))?;
//! assert_eq!(values.to_vec()?, [1.0, 3.0, 2.0, 4.0]);
//! # Ok::<(), biplane::Error>(())
//! ```

use crate::{device, intrinsic::only_in_kernels};
use biplane_front::{Flow, Intrinsic};
use biplane_ir::Value;

/// The placeholder with this number. As a number it means nothing: [`value`] gives the size.
pub const fn placeholder(number: u16) -> usize {
    biplane_ir::placeholder::FIRST as usize + number as usize
}

fn lower_define(call: &mut Intrinsic<'_>, placeholder: usize) -> Flow<Vec<Value>> {
    let size = call.variant(0)?;
    call.builder().define_size(placeholder, size)?;
    Ok(Vec::new())
}

/// Gives a placeholder its value for the whole kernel. The value is a constant, and this comes before any use.
#[device(lower = |call| lower_define(call, PLACEHOLDER))]
#[allow(unused_variables)]
pub fn define<const PLACEHOLDER: usize>(size: usize) {
    only_in_kernels("comptime::define")
}

/// What a placeholder stands for, as a constant. Any other number stands for itself.
#[device(lower = |call| {
    let b = call.builder();
    Ok(vec![b.constant(b.size(SIZE)? as u64)])
})]
pub fn value<const SIZE: usize>() -> usize {
    only_in_kernels("comptime::value")
}
