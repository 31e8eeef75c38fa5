//! The little that a back end must do. Ordering, pooling, caching and faults are all written above this.

use crate::{Error, Properties, Resources, Result, compile::Compiled, grid::Shape};
use biplane_ir::asynchronous::{TensorMap, TiledTensor};
use std::{any::Any, ffi::c_void, ops::Range, time::Duration};

/// A queue of work that runs in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct RawStream(pub(crate) usize);

/// A point in a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct RawEvent(pub(crate) usize);

/// A loaded kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RawKernel {
    pub(crate) module: usize,
    pub(crate) function: usize,
}

/// Launches, one after another, that are queued with one call.
#[derive(Debug)]
pub(crate) struct RawGraph {
    pub(crate) template: usize,
    pub(crate) executable: usize,
    pub(crate) nodes: Vec<usize>,
}

/// Which memory an address is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Device,
    /// Pinned.
    Host,
}

/// A copy between ranges that do not overlap.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transfer {
    pub(crate) direction: Direction,
    pub(crate) to: u64,
    pub(crate) from: u64,
    pub(crate) bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    ToDevice,
    ToHost,
    Within,
}

/// `count` copies of the low `width` bytes of `pattern`. The width is 1, 2 or 4, and divides the address.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fill {
    pub(crate) address: u64,
    pub(crate) pattern: u32,
    pub(crate) width: u8,
    pub(crate) count: u64,
}

/// A kernel with a grid of at least one block, and its packed arguments.
#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    pub(crate) kernel: RawKernel,
    pub(crate) shape: Shape,
    /// The size of the kernel's external shared array.
    pub(crate) shared_bytes: u32,
    pub(crate) arguments: &'a [u8],
    pub(crate) ranges: &'a [Range<usize>],
    /// Whether all blocks must be resident at once.
    pub(crate) cooperative: bool,
    /// Whether, in a graph, it may start before the launch before it has ended.
    pub(crate) starts_early: bool,
}

impl Launch<'_> {
    /// The address of each argument.
    pub(crate) fn pointers(&self) -> smallvec::SmallVec<[*mut c_void; 32]> {
        self.ranges.iter().map(|range| self.arguments[range.clone()].as_ptr().cast_mut().cast()).collect()
    }
}

/// One open device. Any thread may call any method.
///
/// # Safety
///
/// For every `unsafe` method: handles come from this driver and have not been destroyed; memory and kernels stay
/// alive, and the host leaves that memory alone, until the work that uses them is done.
pub(crate) trait Driver: Any + Send + Sync {
    fn properties(&self) -> &Properties;
    fn free_bytes(&self) -> Result<u64>;
    /// At least one byte, aligned to 256. `None` if there is no room.
    fn allocate(&self, place: Place, bytes: u64) -> Result<Option<u64>>;
    unsafe fn free(&self, place: Place, address: u64) -> Result<()>;

    fn create_stream(&self) -> Result<RawStream>;
    unsafe fn sync_stream(&self, stream: RawStream) -> Result<()>;
    unsafe fn destroy_stream(&self, stream: RawStream) -> Result<()>;

    fn create_event(&self, timed: bool) -> Result<RawEvent>;
    unsafe fn record(&self, event: RawEvent, stream: RawStream) -> Result<()>;
    /// Makes later work on the stream wait for the event's latest recording.
    unsafe fn wait(&self, stream: RawStream, event: RawEvent) -> Result<()>;
    unsafe fn is_done(&self, event: RawEvent) -> Result<bool>;
    unsafe fn sync_event(&self, event: RawEvent) -> Result<()>;
    /// Between two timed events that are done; zero if `end` came first.
    unsafe fn elapsed(&self, start: RawEvent, end: RawEvent) -> Result<Duration>;
    unsafe fn destroy_event(&self, event: RawEvent) -> Result<()>;

    unsafe fn copy(&self, stream: RawStream, transfer: Transfer) -> Result<()>;
    unsafe fn fill(&self, stream: RawStream, fill: Fill) -> Result<()>;

    /// The caller keeps `kernel` alive until it is unloaded.
    unsafe fn load(&self, kernel: &Compiled) -> Result<RawKernel>;
    /// Finds another compiler's kernel in a module, or else loads its image, which ends with a zero as the symbol does.
    /// Also gives the shared memory that the kernel declares. Only a card is asked.
    #[cfg(feature = "foreign")]
    unsafe fn load_foreign(&self, _image: &[u8], _symbol: &[u8], _module: Option<usize>) -> Result<(RawKernel, u64)> {
        Err(Error::Driver { call: "loading a module", code: 0, description: "this device is no card".into() })
    }
    unsafe fn resources(&self, kernel: RawKernel, threads: u32, launch_shared_bytes: u32) -> Result<Resources>;
    /// How many clusters of this shape the device holds at once, if that does not follow from its processors.
    unsafe fn resident_clusters(&self, _kernel: RawKernel, _cluster: Shape, _shared_bytes: u32) -> Result<Option<u32>> {
        Ok(None)
    }
    unsafe fn launch(&self, stream: RawStream, launch: Launch<'_>) -> Result<()>;
    unsafe fn unload(&self, kernel: RawKernel) -> Result<()>;

    /// Only a target with tensor copies is asked.
    fn encode_tensor_map(&self, tensor: &TiledTensor) -> Result<[u8; TensorMap::BYTES]>;

    /// Of at least one launch, none cooperative.
    unsafe fn create_graph(&self, launches: &[Launch<'_>]) -> Result<RawGraph>;
    /// Changes the arguments of one launch, for later replays only.
    unsafe fn update_graph(&self, graph: &RawGraph, node: usize, launch: Launch<'_>) -> Result<()>;
    /// Whether each such change takes device memory until the graph is destroyed.
    fn keeps_old_arguments(&self) -> bool {
        false
    }
    unsafe fn launch_graph(&self, stream: RawStream, graph: &RawGraph) -> Result<()>;
    unsafe fn destroy_graph(&self, graph: &RawGraph) -> Result<()>;

    /// The type and number by which DLPack knows the device, if it does.
    fn dlpack_device(&self) -> Option<[i32; 2]> {
        None
    }

    /// Whether this driver can wait for the other's events and copy from its memory, and the other likewise.
    fn is_peer(&self, _other: &dyn Driver) -> bool {
        false
    }

    /// Copies from the memory of a [peer](Self::is_peer).
    unsafe fn copy_from_peer(&self, stream: RawStream, _peer: &dyn Driver, transfer: Transfer) -> Result<()> {
        // SAFETY: the caller's promises are the same.
        unsafe { self.copy(stream, transfer) }
    }

    /// From this point of the stream on, an allocation has a new owner, who has `bytes` of it and has written none.
    /// Only a checking device is told.
    unsafe fn renew(&self, _stream: RawStream, _address: u64, _bytes: u64) {}

    /// The first thing that a checking device has found wrong with a stream's work, until it is forgotten. Nothing
    /// counts that it finds once a kernel on the stream has faulted.
    fn finding(&self, _stream: RawStream) -> Option<Error> {
        None
    }

    fn forget_finding(&self, _stream: RawStream) {}
}
