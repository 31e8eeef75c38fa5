//! Runs CubeCL's `#[cube]` kernels on Biplane's devices: NVIDIA and AMD cards, and the checking simulator.
//!
//! A program needs only another client:
//!
//! ```
//! use biplane_cubecl::{BiplaneRuntime, Runtime};
//! use cubecl_core::{self as cubecl, prelude::*};
//!
//! #[cube(launch)]
//! fn double(values: &mut [f32]) {
//!     values[ABSOLUTE_POS] *= 2.0;
//! }
//!
//! # fn main() {
//! let client = BiplaneRuntime::client(&Default::default());
//! let values = client.create_from_slice(f32::as_bytes(&[1.0, 2.0, 3.0]));
//! // SAFETY: the buffer holds three values.
//! let argument = unsafe { BufferArg::from_raw_parts(values.clone(), 3) };
//! double::launch(&client, CubeCount::new_single(), CubeDim::new_1d(3), argument);
//! assert_eq!(f32::from_bytes(&client.read_one(values).unwrap()), [2.0, 4.0, 6.0]);
//! # }
//! ```

mod arguments;
mod cluster;
mod device;
mod import;
mod program;
mod properties;
mod server;
mod survey;

pub use cubecl_server::runtime::Runtime;
pub use device::{BiplaneDevice, BiplaneRuntime};
pub use program::compile;
pub use server::{BiplaneServer, Region, Storage};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks even after a panic elsewhere: nothing here is left half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
