//! The functions that both vendors' drivers have in the same form, under different names.
//!
//! Handles are pointer-sized, and device addresses are 64 bits wide. A status is a plain integer, not an enum, since a
//! newer driver may return codes that did not exist when this was written.

use super::Function;
use crate::driver::{RawEvent, RawStream};
use std::ffi::{c_char, c_int, c_uint, c_void};

const _: () = assert!(size_of::<usize>() == 8, "drivers exist only for 64-bit hosts");

pub(crate) type Status = c_int;

pub(crate) const SUCCESS: Status = 0;
pub(crate) const OUT_OF_MEMORY: Status = 2;
pub(crate) const NO_DEVICE: Status = 100;
pub(crate) const NOT_READY: Status = 600;
pub(super) const PEER_ACCESS_ALREADY_ENABLED: Status = 704;
pub(super) const TOO_MANY_PEERS: Status = 711;

/// The stream does not synchronise with the legacy default stream.
pub(super) const STREAM_NON_BLOCKING: c_uint = 1;
pub(super) const EVENT_DISABLE_TIMING: c_uint = 2;
/// The memory counts as pinned for every device.
pub(super) const HOST_PORTABLE: c_uint = 1;
/// Devices can address the memory. With the flag above alone, HIP gives memory that is not coherent, and does not
/// promise that the host sees a copy into that once an event is done.
pub(super) const HOST_MAPPED: c_uint = 2;

pub(super) const FUNCTION_SHARED_BYTES: c_int = 1;
pub(super) const FUNCTION_LOCAL_BYTES: c_int = 3;
pub(super) const FUNCTION_REGISTERS: c_int = 4;

/// The address of each of a kernel's arguments.
pub(crate) type Pointers = *mut *mut c_void;
type U = c_uint;
type Copy = Function<unsafe extern "C" fn(to: u64, from: u64, bytes: usize, RawStream) -> Status>;
type Set<T> = Function<unsafe extern "C" fn(to: u64, value: T, count: usize, RawStream) -> Status>;
type Destroy<T> = Function<unsafe extern "C" fn(T) -> Status>;
type LaunchFn =
    unsafe extern "C" fn(usize, U, U, U, U, U, U, shared: U, RawStream, Pointers, extra: Pointers) -> Status;
type CooperativeFn = unsafe extern "C" fn(usize, U, U, U, U, U, U, shared: U, RawStream, Pointers) -> Status;
type AddNodeFn<Node> =
    unsafe extern "C" fn(*mut usize, graph: usize, after: *const usize, usize, *const Node) -> Status;

/// The graph, the edges' starts, their ends, what each waits for, and their number.
pub(crate) type AddEdgesFn = unsafe extern "C" fn(usize, *const usize, *const usize, *const [u8; 8], usize) -> Status;
/// `CUgraphEdgeData` of the programmatic type, from the programmatic port.
pub(super) const EARLY_EDGE: [u8; 8] = [1, 0, 1, 0, 0, 0, 0, 0];

/// `Node` describes a launch in a graph.
pub(crate) struct Api<Node> {
    pub(crate) device_name: Function<unsafe extern "C" fn(*mut c_char, len: c_int, device: c_int) -> Status>,
    pub(crate) device_memory: Function<unsafe extern "C" fn(*mut usize, device: c_int) -> Status>,
    pub(crate) device_attribute: Function<unsafe extern "C" fn(*mut c_int, attribute: c_int, device: c_int) -> Status>,
    pub(crate) can_access_peer: Function<unsafe extern "C" fn(*mut c_int, device: c_int, peer: c_int) -> Status>,

    pub(crate) memory_info: Function<unsafe extern "C" fn(free: *mut usize, total: *mut usize) -> Status>,
    pub(crate) allocate: Function<unsafe extern "C" fn(*mut u64, bytes: usize) -> Status>,
    pub(crate) free: Destroy<u64>,
    pub(crate) allocate_host: Function<unsafe extern "C" fn(*mut u64, bytes: usize, flags: c_uint) -> Status>,
    pub(crate) free_host: Destroy<u64>,
    pub(crate) copy_to_device: Copy,
    pub(crate) copy_to_host: Copy,
    pub(crate) copy_within: Copy,
    pub(crate) set_8: Set<u8>,
    pub(crate) set_16: Set<u16>,
    pub(crate) set_32: Set<u32>,

    pub(crate) create_stream: Function<unsafe extern "C" fn(*mut RawStream, flags: c_uint) -> Status>,
    pub(crate) sync_stream: Function<unsafe extern "C" fn(RawStream) -> Status>,
    pub(crate) wait: Function<unsafe extern "C" fn(RawStream, RawEvent, flags: c_uint) -> Status>,
    pub(crate) destroy_stream: Destroy<RawStream>,
    pub(crate) create_event: Function<unsafe extern "C" fn(*mut RawEvent, flags: c_uint) -> Status>,
    pub(crate) record: Function<unsafe extern "C" fn(RawEvent, RawStream) -> Status>,
    pub(crate) query_event: Function<unsafe extern "C" fn(RawEvent) -> Status>,
    pub(crate) sync_event: Function<unsafe extern "C" fn(RawEvent) -> Status>,
    pub(crate) elapsed: Function<unsafe extern "C" fn(milliseconds: *mut f32, RawEvent, RawEvent) -> Status>,
    pub(crate) destroy_event: Destroy<RawEvent>,

    pub(crate) get_function: Function<unsafe extern "C" fn(*mut usize, module: usize, *const c_char) -> Status>,
    pub(crate) unload: Destroy<usize>,
    pub(crate) function_attribute: Function<unsafe extern "C" fn(*mut c_int, attribute: c_int, usize) -> Status>,
    pub(crate) occupancy: Function<unsafe extern "C" fn(*mut c_int, usize, threads: c_int, shared: usize) -> Status>,
    pub(crate) launch: Function<LaunchFn>,
    pub(crate) launch_cooperative: Function<CooperativeFn>,

    pub(crate) create_graph: Function<unsafe extern "C" fn(*mut usize, flags: c_uint) -> Status>,
    pub(crate) add_node: Function<AddNodeFn<Node>>,
    pub(crate) instantiate: Function<unsafe extern "C" fn(*mut usize, graph: usize, flags: u64) -> Status>,
    pub(crate) update_node: Function<unsafe extern "C" fn(executable: usize, node: usize, *const Node) -> Status>,
    pub(crate) launch_graph: Function<unsafe extern "C" fn(executable: usize, RawStream) -> Status>,
    pub(crate) destroy_executable: Destroy<usize>,
    pub(crate) destroy_graph: Destroy<usize>,
}
