//! What a device is, and what a kernel needs of it.

use biplane_ir::target::Target;
use std::fmt;

/// What is behind a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DeviceKind {
    /// Real hardware.
    Card,
    /// The checking simulator. Its times say nothing about a card.
    Simulator,
    /// A driver library made for tests, which runs no kernel.
    StandIn,
}

/// The fixed facts of a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Properties {
    /// The name that [`Device::named`](crate::Device::named) takes: `cuda:0`, `sim:gfx942`.
    pub name: String,
    /// What the driver calls it.
    pub model: String,
    /// The driver and its version, as in `CUDA 12.8`.
    pub driver: String,
    /// Whether it is a card.
    pub kind: DeviceKind,
    /// What kernels are compiled for.
    pub target: &'static Target,
    /// The size of its memory.
    pub memory_bytes: u64,
    /// The size of its second-level cache.
    pub cache_bytes: u64,
    /// The number of multiprocessors, or compute units.
    pub processors: u32,
    /// The most threads that one processor holds at once.
    pub threads_per_processor: u32,
    /// Whether it can run kernels with grid-wide barriers.
    pub cooperative: bool,
}

impl fmt::Display for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            DeviceKind::Card => write!(f, "{} ({}, {})", self.name, self.model, self.target),
            DeviceKind::Simulator => write!(f, "{} (simulator, not a card)", self.name),
            DeviceKind::StandIn => write!(f, "{} (stand-in driver for {}, not a card)", self.name, self.target),
        }
    }
}

/// What one variant of a kernel takes of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resources {
    /// Registers of each thread. The simulator allocates none, and gives `None`.
    pub registers: Option<u32>,
    /// Bytes of each thread that are not in registers: spills, and arrays with varying indices.
    pub spilled_bytes: Option<u32>,
    /// Bytes of shared memory of each block.
    pub shared_bytes: u64,
    /// The occupancy: how many blocks one processor holds at once.
    pub blocks_per_processor: u32,
    /// How many the whole device is sure to hold: the largest grid, if the kernel has a grid-wide barrier.
    pub resident_blocks: u64,
}
