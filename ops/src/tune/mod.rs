//! Finds the fastest of several ways to run a kernel, and remembers it.
//!
//! ```
//! use biplane::prelude::*;
//! use biplane_ops::tune::{Key, Store, Tuner, size_class};
//!
//! #[kernel]
//! fn double(values: &mut [f32]) {
//!     if let Some(value) = values.get_mut(grid::thread()) {
//!         *value *= 2.0;
//!     }
//! }
//!
//! let device = Device::open()?;
//! let (len, store) = (1000_usize, Store::default());
//! let key = Key::new("double f32", size_class(len).to_string());
//! let tuning = Tuner::new(&device).store(&store).tune(
//!     &key,
//!     &[64_usize, 256, 1 << 20],                       // Block sizes. The last is refused, and so skipped.
//!     || Ok(device.upload(&vec![1.5; len])?),          // The tuner's own data.
//!     |stream, &block, values| Ok(stream.launch(Grid::new(len.div_ceil(block), block), double(values))?),
//!     |values| Ok(values.to_vec()? == vec![3.0; len]), // After one run on fresh data.
//! )?;
//! assert_eq!(store.get(device.properties(), &key), Some(tuning.winner));
//! # Ok::<(), biplane_ops::Error>(())
//! ```

mod report;
mod shipped;
mod store;
mod timing;
mod tuner;

pub use report::{Progress, Stage, Tuning, Verdict};
pub use shipped::{ATTACHMENT, shipped};
pub(crate) use store::changes;
pub use store::{Key, Store};
pub use tuner::Tuner;

/// The size that stands for all those near it: itself up to 8, and then the next of 12, 16, 24, 32, 48 and so on.
pub fn size_class(size: usize) -> usize {
    let power = size.checked_next_power_of_two().unwrap_or(usize::MAX);
    match size {
        ..=8 => size,
        _ if size <= power / 4 * 3 => power / 4 * 3,
        _ => power,
    }
}
