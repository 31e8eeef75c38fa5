//! Biplane's devices, buffers and launches.
//!
//! A [`Device`] is a card or the simulator. It holds [`Buffer`]s, and runs [`Call`]s on [`Stream`]s. The logic is
//! written once, in `engine`, above the thin trait in `driver`, which `cuda`, `hip` and `sim` implement.

mod bench;
mod buffer;
pub mod bundle;
mod call;
mod card;
mod compile;
mod cuda;
mod device;
mod driver;
mod engine;
mod error;
mod event;
#[cfg(feature = "foreign")]
pub mod foreign;
mod graph;
mod grid;
mod hip;
pub mod interop;
mod memory;
mod peer;
mod pinned;
mod properties;
mod select;
#[cfg(feature = "jit")]
mod sim;
mod slice;
mod stream;
mod trace;
mod view;

pub use bench::{Bench, Ceilings, Measurement};
pub use biplane_ir::output::Channel;
pub use buffer::Buffer;
pub use call::{BuildFn, Call, SliceArg, SliceMutArg};
#[cfg(feature = "jit")]
pub use compile::Compilation;
pub use compile::{CompileCounts, cache_folder, compile_counts};
pub use device::Device;
pub use engine::MemoryStats;
pub use error::{Cause, Error, Result};
pub use event::{Elapsed, Event};
pub use graph::{Graph, Node};
pub use grid::{Count, Extent, Grid};
pub use pinned::Pinned;
pub use properties::{DeviceKind, Properties, Resources};
#[cfg(feature = "jit")]
pub use sim::Simulation;
pub use slice::{Slice, SliceMut};
pub use stream::Stream;

/// What the simulator takes and gives. The cause of an [`Error::Simulator`] downcasts to this module's `Error`.
#[cfg(feature = "jit")]
pub mod simulator {
    pub use biplane_sim::{Counts, Error, Event, Finding, FindingKind, LineProfile, Options, Profile, SECTOR_BYTES};
}

use std::{
    ffi::OsString,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// Locks even after a panic elsewhere, so that drops can still release what they hold.
#[inline]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An environment variable. An empty one counts as unset.
fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
