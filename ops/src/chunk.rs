//! Neighbouring elements of a line, moved by one thread at once, for use in kernels.
//!
//! A chunk of 16 bytes is one access where the line is contiguous and both it and `start` are aligned. Otherwise the
//! same source gives narrower accesses. Only a chunk that crosses the line's end goes element by element.
//!
//! ```
//! use biplane::{prelude::*, tensor::{Tensor, TensorArg, TensorMut, TensorMutArg}};
//! use biplane_ops::chunk;
//!
//! #[kernel]
//! fn double(from: Tensor<'_, f32, 1>, mut to: TensorMut<'_, f32, 1>) {
//!     let start = 4 * grid::thread();
//!     chunk::store(&mut to, start, chunk::load::<f32, 4>(from, start, 0.0).map(|x| 2.0 * x));
//! }
//!
//! let device = Device::open()?;
//! let (from, mut to) = (device.upload(&[1.0; 7])?, device.zeros(7)?);
//! device.launch(Grid::cover(2), double(TensorArg::new(&from, [7])?, TensorMutArg::new(&mut to, [7])?))?;
//! assert_eq!(to.to_vec()?, [2.0; 7]);
//! # Ok::<(), biplane::Error>(())
//! ```

use biplane::{
    device,
    tensor::{Tensor, TensorMut},
};
use std::array;

/// The size of the widest access.
pub const BYTES: usize = 16;

/// The `N` elements from `start` on, with `filler` for those past the end.
#[device]
pub fn load<T: Copy, const N: usize>(line: Tensor<'_, T, 1>, start: usize, filler: T) -> [T; N] {
    if let Some(whole) = line.get_tile([start], [N]) {
        return array::from_fn(|index| whole[[index]]);
    }
    array::from_fn(|index| line.get([start.saturating_add(index)]).copied().unwrap_or(filler))
}

/// Writes the elements from `start` on, but for those past the end.
#[device]
#[allow(clippy::needless_range_loop, reason = "the counter indexes both sides")]
pub fn store<T: Copy, const N: usize>(line: &mut TensorMut<'_, T, 1>, start: usize, values: [T; N]) {
    if let Some(mut whole) = line.get_tile_mut([start], [N]) {
        #[unroll]
        for index in 0..N {
            whole[[index]] = values[index];
        }
        return;
    }
    #[unroll]
    for index in 0..N - 1 {
        if let Some(element) = line.get_mut([start.saturating_add(index)]) {
            *element = values[index];
        }
    }
}
