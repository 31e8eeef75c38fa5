//! The names and types of the CUDA driver's functions, as `cuda.h` declares them.

use crate::{
    Result,
    card::{
        Function, Library,
        api::{AddEdgesFn, Api, Pointers, Status},
    },
    driver::RawStream,
};
use std::ffi::{c_int, c_uint, c_void};

pub(super) const STUB_LIBRARY: Status = 34;
pub(super) const UNSUPPORTED_PTX_VERSION: Status = 222;
pub(super) const CAPABILITY_MAJOR: c_int = 75;
pub(super) const CAPABILITY_MINOR: c_int = 76;
pub(super) const FUNCTION_MAX_DYNAMIC_SHARED_BYTES: c_int = 8;
pub(super) const JIT_ERROR_LOG: c_int = 5;
pub(super) const JIT_ERROR_LOG_BYTES: c_int = 6;
pub(super) const JIT_LINE_INFO: c_int = 13;
pub(super) const TENSOR_OF_I32: c_uint = 3;
pub(super) const TENSOR_OF_U64: c_uint = 4;
pub(super) const TENSOR_OF_F16: c_uint = 6;
pub(super) const TENSOR_OF_F32: c_uint = 7;
pub(super) const TENSOR_OF_BF16: c_uint = 9;
pub(super) const PROMOTE_128_BYTES: c_uint = 2;

/// `CUtensorMap`
#[repr(C, align(128))]
pub(super) struct TensorMap(pub(super) [u8; 128]);

type EncodeFn = unsafe extern "C" fn(
    *mut TensorMap,
    ty: c_uint,
    rank: c_uint,
    address: u64,
    sizes: *const u64,
    strides: *const u64,
    part: *const u32,
    steps: *const u32,
    interleave: c_uint,
    swizzle: c_uint,
    promotion: c_uint,
    fill: c_uint,
) -> Status;

/// `CUDA_KERNEL_NODE_PARAMS_v2`
#[repr(C)]
pub(crate) struct Node {
    pub(super) function: usize,
    pub(super) blocks: [c_uint; 3],
    pub(super) block: [c_uint; 3],
    pub(super) shared_bytes: c_uint,
    pub(super) arguments: Pointers,
    pub(super) extra: Pointers,
    /// A library's kernel and its context, which are ignored when there is a function.
    pub(super) unused: [usize; 2],
}

/// `CUlaunchConfig`
#[repr(C)]
#[derive(Default)]
pub(super) struct Configuration {
    pub(super) blocks: [c_uint; 3],
    pub(super) block: [c_uint; 3],
    pub(super) shared_bytes: c_uint,
    pub(super) stream: usize,
    pub(super) attributes: usize,
    pub(super) attribute_count: c_uint,
}

type Context = usize;
type LoadFn = unsafe extern "C" fn(*mut usize, image: *const c_void, c_uint, *mut c_int, *mut *mut c_void) -> Status;

/// The functions that HIP has in another form, or not at all.
pub(super) struct Own {
    pub(super) device: Function<unsafe extern "C" fn(*mut c_int, ordinal: c_int) -> Status>,
    pub(super) retain: Function<unsafe extern "C" fn(*mut Context, device: c_int) -> Status>,
    pub(super) release: Function<unsafe extern "C" fn(device: c_int) -> Status>,
    pub(super) current: Function<unsafe extern "C" fn(*mut Context) -> Status>,
    pub(super) push: Function<unsafe extern "C" fn(Context) -> Status>,
    pub(super) pop: Function<unsafe extern "C" fn(*mut Context) -> Status>,
    pub(super) load: Function<LoadFn>,
    pub(super) set_function_attribute: Function<unsafe extern "C" fn(usize, attribute: c_int, value: c_int) -> Status>,
    pub(super) resident_clusters: Function<unsafe extern "C" fn(*mut c_int, usize, *const Configuration) -> Status>,
    pub(super) encode_tensor_map: Function<EncodeFn>,
    pub(super) enable_peer: Function<unsafe extern "C" fn(Context, flags: c_uint) -> Status>,
    pub(super) copy_from_peer: Function<unsafe extern "C" fn(u64, Context, u64, Context, usize, RawStream) -> Status>,
    /// From CUDA 12.3 on.
    pub(super) add_edges: Option<Function<AddEdgesFn>>,
}

pub(super) fn own(library: &Library) -> Result<Own> {
    // SAFETY: each field has the type of the function with its name.
    unsafe {
        Ok(Own {
            device: library.get("cuDeviceGet")?,
            retain: library.get("cuDevicePrimaryCtxRetain")?,
            release: library.get("cuDevicePrimaryCtxRelease_v2")?,
            current: library.get("cuCtxGetCurrent")?,
            push: library.get("cuCtxPushCurrent_v2")?,
            pop: library.get("cuCtxPopCurrent_v2")?,
            load: library.get("cuModuleLoadDataEx")?,
            set_function_attribute: library.get("cuFuncSetAttribute")?,
            resident_clusters: library.get("cuOccupancyMaxActiveClusters")?,
            encode_tensor_map: library.get("cuTensorMapEncodeTiled")?,
            enable_peer: library.get("cuCtxEnablePeerAccess")?,
            copy_from_peer: library.get("cuMemcpyPeerAsync")?,
            add_edges: library.get("cuGraphAddDependencies_v2").ok(),
        })
    }
}

pub(super) fn shared(library: &Library) -> Result<Api<Node>> {
    // SAFETY: each field has the type of the function with its name.
    unsafe {
        Ok(Api {
            device_name: library.get("cuDeviceGetName")?,
            device_memory: library.get("cuDeviceTotalMem_v2")?,
            device_attribute: library.get("cuDeviceGetAttribute")?,
            can_access_peer: library.get("cuDeviceCanAccessPeer")?,
            memory_info: library.get("cuMemGetInfo_v2")?,
            allocate: library.get("cuMemAlloc_v2")?,
            free: library.get("cuMemFree_v2")?,
            allocate_host: library.get("cuMemHostAlloc")?,
            free_host: library.get("cuMemFreeHost")?,
            copy_to_device: library.get("cuMemcpyHtoDAsync_v2")?,
            copy_to_host: library.get("cuMemcpyDtoHAsync_v2")?,
            copy_within: library.get("cuMemcpyDtoDAsync_v2")?,
            set_8: library.get("cuMemsetD8Async")?,
            set_16: library.get("cuMemsetD16Async")?,
            set_32: library.get("cuMemsetD32Async")?,
            create_stream: library.get("cuStreamCreate")?,
            sync_stream: library.get("cuStreamSynchronize")?,
            wait: library.get("cuStreamWaitEvent")?,
            destroy_stream: library.get("cuStreamDestroy_v2")?,
            create_event: library.get("cuEventCreate")?,
            record: library.get("cuEventRecord")?,
            query_event: library.get("cuEventQuery")?,
            sync_event: library.get("cuEventSynchronize")?,
            elapsed: library.get("cuEventElapsedTime")?,
            destroy_event: library.get("cuEventDestroy_v2")?,
            get_function: library.get("cuModuleGetFunction")?,
            unload: library.get("cuModuleUnload")?,
            function_attribute: library.get("cuFuncGetAttribute")?,
            occupancy: library.get("cuOccupancyMaxActiveBlocksPerMultiprocessor")?,
            launch: library.get("cuLaunchKernel")?,
            launch_cooperative: library.get("cuLaunchCooperativeKernel")?,
            create_graph: library.get("cuGraphCreate")?,
            add_node: library.get("cuGraphAddKernelNode_v2")?,
            instantiate: library.get("cuGraphInstantiateWithFlags")?,
            update_node: library.get("cuGraphExecKernelNodeSetParams_v2")?,
            launch_graph: library.get("cuGraphLaunch")?,
            destroy_executable: library.get("cuGraphExecDestroy")?,
            destroy_graph: library.get("cuGraphDestroy")?,
        })
    }
}
