//! HIP's functions. Each thread has a current card, at first card 0, and a last error that stays until it is taken.

use crate::{
    Card, Machine,
    export::{exports, put, put_text},
    image,
    kernels::{RESOURCES, Request},
    machine::{Outcome, Refusal, live, rule},
};
use cubecl_hip_sys::{
    self as sys, dim3, hipDeviceAttribute_t, hipDeviceProp_tR0600, hipEvent_t, hipFunction_attribute, hipFunction_t,
    hipGraph_t, hipGraphExec_t, hipGraphNode_t, hipKernelNodeParams, hipModule_t, hipStream_t,
};
use std::{
    cell::Cell,
    ffi::{CStr, c_char, c_int, c_uint, c_void},
    ptr::{self, without_provenance_mut as handle},
};

type Address = *mut c_void;

/// Of one executable graph's arguments, beyond one for each node. So many take a few megabytes.
const MOST_CHANGES: usize = 8500;

thread_local! {
    static CURRENT: Cell<usize> = const { Cell::new(0) };
    static LAST_ERROR: Cell<u32> = const { Cell::new(0) };
}

fn current() -> usize {
    CURRENT.get()
}

fn finish(status: u32) -> u32 {
    if status != sys::hipError_t_hipSuccess {
        LAST_ERROR.set(status);
    }
    status
}

/// A dispatch counts the threads along each axis in 32 bits.
fn dispatchable(request: Request) -> Outcome<Request> {
    let fits = (0..3).all(|axis| request.blocks[axis].checked_mul(request.block[axis]).is_some());
    rule(fits, "an axis has too many threads").map(|()| request)
}

/// HIP takes a cooperative grid by an occupancy that is too hopeful. The kernel may have all the scalar registers.
fn resident(m: &Machine, request: Request) -> Outcome<Request> {
    let image = m.image(current(), request.function)?;
    let waves = request.block.iter().product::<u32>().div_ceil(64);
    let bytes = RESOURCES[2] as u32 + request.shared_bytes;
    let blocks = match &*image.chip {
        "gfx90a" | "gfx942" => (128 / bytes.div_ceil(512)).min(24 / waves),
        "gfx950" => (128 / bytes.div_ceil(1280)).min(24 / waves),
        _ => 128 / bytes.div_ceil(1024),
    };
    let fits =
        request.blocks.into_iter().map(u64::from).product::<u64>() <= u64::from(blocks * Card::PROCESSORS as u32);
    rule(fits, "some blocks of a cooperative grid would never start").map(|()| request)
}

fn request(node: &hipKernelNodeParams) -> Outcome<Request> {
    let sizes = |dim3 { x, y, z }| [x, y, z];
    dispatchable(Request {
        function: node.func.addr(),
        blocks: sizes(node.gridDim),
        block: sizes(node.blockDim),
        shared_bytes: node.sharedMemBytes,
        arguments: node.kernelParams,
        extra: node.extra,
        cooperative: false,
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorString(_: u32) -> *const c_char {
    c"the stand-in refused".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> u32 {
    LAST_ERROR.take()
}

exports! {
    fn hipInit(m, flags: c_uint) { m.start(flags) }
    fn hipRuntimeGetVersion(m, version: *mut c_int) { put(version, m.hip_version) }
    fn hipGetDeviceCount(m, count: *mut c_int) { put(count, m.cards.len() as c_int) }
    fn hipDeviceGetName(m, name: *mut c_char, len: c_int, device: c_int) {
        m.card(device).and_then(|_| put_text(name, len as usize, Card::MODEL))
    }
    fn hipDeviceTotalMem(m, bytes: *mut usize, device: c_int) {
        put(bytes, m.cards[m.card(device)?].memory_bytes as usize)
    }
    fn hipGetDevicePropertiesR0600(m, place: *mut hipDeviceProp_tR0600, device: c_int) {
        let mut properties: hipDeviceProp_tR0600 = std::mem::zeroed();
        put_text(properties.gcnArchName.as_mut_ptr(), 256, &m.cards[m.card(device)?].architecture)?;
        put(place, properties)
    }
    fn hipDeviceGetAttribute(m, value: *mut c_int, attribute: hipDeviceAttribute_t, device: c_int) {
        m.card(device)?;
        put(value, match attribute {
            sys::hipDeviceAttribute_t_hipDeviceAttributeMultiprocessorCount => Card::PROCESSORS,
            sys::hipDeviceAttribute_t_hipDeviceAttributeMaxThreadsPerMultiProcessor => Card::THREADS_PER_PROCESSOR,
            sys::hipDeviceAttribute_t_hipDeviceAttributeL2CacheSize => Card::CACHE_BYTES,
            sys::hipDeviceAttribute_t_hipDeviceAttributeCooperativeLaunch => 1,
            _ => 0,
        })
    }
    fn hipDeviceCanAccessPeer(m, can: *mut c_int, device: c_int, peer: c_int) {
        put(can, m.can_access_peer(device, peer)?)
    }
    fn hipGetDevice(_, device: *mut c_int) hollow { device.write(current() as c_int); } {
        put(device, current() as c_int)
    }
    fn hipSetDevice(m, device: c_int) hollow { CURRENT.set(device as usize); } {
        m.card(device).map(|card| CURRENT.set(card))
    }
    fn hipDeviceEnablePeerAccess(m, peer: c_int, flags: c_uint) { m.enable_peer(current(), m.card(peer)?, flags) }

    fn hipMemGetInfo(m, free: *mut usize, total: *mut usize) {
        put(free, m.free_bytes(current()) as usize).and(put(total, m.cards[current()].memory_bytes as usize))
    }
    fn hipMalloc(m, address: *mut Address, bytes: usize) { put(address, m.allocate(Some(current()), bytes)? as Address) }
    fn hipFree(m, address: Address) { m.free(Some(current()), address as u64) }
    fn hipHostMalloc(m, address: *mut Address, bytes: usize, flags: c_uint) {
        rule(flags & sys::hipHostMallocPortable != 0, "the memory must be pinned for every card")?;
        let coherent = flags & (sys::hipHostMallocMapped | sys::hipHostMallocCoherent) != 0;
        rule(coherent && flags & sys::hipHostMallocNonCoherent == 0, "an event publishes only coherent memory")?;
        put(address, m.allocate(None, bytes)? as Address)
    }
    fn hipHostFree(m, address: Address) { m.free(None, address as u64) }
    fn hipMemcpyHtoDAsync(m, to: Address, from: *const c_void, bytes: usize, stream: hipStream_t) {
        m.copy(current(), [(to as u64, Some(current())), (from as u64, None)], bytes, stream.addr())
    }
    fn hipMemcpyDtoHAsync(m, to: Address, from: Address, bytes: usize, stream: hipStream_t) {
        m.copy(current(), [(to as u64, None), (from as u64, Some(current()))], bytes, stream.addr())
    }
    fn hipMemcpyDtoDAsync(m, to: Address, from: Address, bytes: usize, stream: hipStream_t) {
        m.copy(current(), [to, from].map(|end| (end as u64, Some(current()))), bytes, stream.addr())
    }
    fn hipMemcpyPeerAsync(
        m, to: Address, to_device: c_int, from: *const c_void, from_device: c_int, bytes: usize, stream: hipStream_t,
    ) {
        let ends = [(to as u64, Some(m.card(to_device)?)), (from as u64, Some(m.card(from_device)?))];
        m.copy(current(), ends, bytes, stream.addr())
    }
    fn hipMemsetD8Async(m, to: Address, value: u8, count: usize, stream: hipStream_t) {
        m.fill(current(), to as u64, &[value], count, stream.addr())
    }
    fn hipMemsetD16Async(m, to: Address, value: u16, count: usize, stream: hipStream_t) {
        m.fill(current(), to as u64, &value.to_le_bytes(), count, stream.addr())
    }
    fn hipMemsetD32Async(m, to: Address, value: c_int, count: usize, stream: hipStream_t) {
        m.fill(current(), to as u64, &value.to_le_bytes(), count, stream.addr())
    }

    fn hipStreamCreateWithFlags(m, stream: *mut hipStream_t, flags: c_uint) {
        put(stream, handle(m.create_stream(current(), flags)?))
    }
    fn hipStreamSynchronize(m, stream: hipStream_t) { m.sync_stream(current(), stream.addr()) }
    fn hipStreamWaitEvent(m, stream: hipStream_t, event: hipEvent_t, flags: c_uint) {
        m.wait(current(), stream.addr(), event.addr(), flags)
    }
    fn hipStreamDestroy(m, stream: hipStream_t) { m.destroy_stream(current(), stream.addr()) }
    fn hipEventCreateWithFlags(m, event: *mut hipEvent_t, flags: c_uint) {
        put(event, handle(m.create_event(current(), flags & sys::hipEventDisableTiming == 0)))
    }
    fn hipEventRecord(m, event: hipEvent_t, stream: hipStream_t) { m.record(current(), event.addr(), stream.addr()) }
    fn hipEventQuery(m, event: hipEvent_t) { m.query_event(event.addr()) }
    fn hipEventSynchronize(m, event: hipEvent_t) { m.sync_event(event.addr()) }
    fn hipEventElapsedTime(m, milliseconds: *mut f32, start: hipEvent_t, end: hipEvent_t) {
        put(milliseconds, m.elapsed(start.addr(), end.addr())?)
    }
    fn hipEventDestroy(m, event: hipEvent_t) { m.destroy_event(event.addr()) }

    fn hipModuleLoadData(m, module: *mut hipModule_t, object: *const c_void) {
        let images = live(image::of_code_object(object.cast()), "linked code object")?;
        if m.cards[current()].architecture.split(':').next() != Some(&images[0].chip) {
            return Err(Refusal::Status(sys::hipError_t_hipErrorNoBinaryForGpu));
        }
        put(module, handle(m.load(current(), images)))
    }
    fn hipModuleGetFunction(m, function: *mut hipFunction_t, module: hipModule_t, symbol: *const c_char) {
        put(function, handle(m.function(current(), module.addr(), CStr::from_ptr(symbol).to_bytes())?))
    }
    fn hipModuleUnload(m, module: hipModule_t) { m.unload(current(), module.addr()) }
    fn hipFuncGetAttribute(m, value: *mut c_int, attribute: hipFunction_attribute, function: hipFunction_t) {
        m.image(current(), function.addr())?;
        put(value, match attribute {
            sys::hipFunction_attribute_HIP_FUNC_ATTRIBUTE_NUM_REGS => RESOURCES[0],
            sys::hipFunction_attribute_HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => RESOURCES[1],
            sys::hipFunction_attribute_HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => RESOURCES[2],
            _ => 0,
        })
    }
    fn hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
        m, blocks: *mut c_int, function: hipFunction_t, threads: c_int, shared_bytes: usize,
    ) {
        put(blocks, m.occupancy(current(), function.addr(), threads, shared_bytes)?)
    }
    fn hipModuleLaunchKernel(
        m, function: hipFunction_t, gx: c_uint, gy: c_uint, gz: c_uint, bx: c_uint, by: c_uint, bz: c_uint,
        shared_bytes: c_uint, stream: hipStream_t, arguments: *mut Address, extra: *mut Address,
    ) hollow {} {
        let (function, blocks, block) = (function.addr(), [gx, gy, gz], [bx, by, bz]);
        let request = Request { function, blocks, block, shared_bytes, arguments, extra, cooperative: false };
        m.launch(current(), stream.addr(), &dispatchable(request)?)
    }
    fn hipModuleLaunchCooperativeKernel(
        m, function: hipFunction_t, gx: c_uint, gy: c_uint, gz: c_uint, bx: c_uint, by: c_uint, bz: c_uint,
        shared_bytes: c_uint, stream: hipStream_t, arguments: *mut Address,
    ) {
        let (function, blocks, block, extra) = (function.addr(), [gx, gy, gz], [bx, by, bz], ptr::null_mut());
        let request = Request { function, blocks, block, shared_bytes, arguments, extra, cooperative: true };
        let request = resident(m, dispatchable(request)?)?;
        m.launch(current(), stream.addr(), &request)
    }

    fn hipGraphCreate(m, graph: *mut hipGraph_t, flags: c_uint) { put(graph, handle(m.create_graph(flags)?)) }
    fn hipGraphAddKernelNode(
        m, added: *mut hipGraphNode_t, graph: hipGraph_t, after: *const hipGraphNode_t, count: usize,
        node: *const hipKernelNodeParams,
    ) {
        put(added, handle(m.add_node(current(), graph.addr(), after.cast(), count, &request(&*node)?)?))
    }
    fn hipGraphInstantiateWithFlags(m, executable: *mut hipGraphExec_t, graph: hipGraph_t, flags: u64) {
        put(executable, handle(m.instantiate(graph.addr(), flags)?))
    }
    fn hipGraphExecKernelNodeSetParams(
        m, executable: hipGraphExec_t, node: hipGraphNode_t, changed: *const hipKernelNodeParams,
    ) {
        let most = MOST_CHANGES + m.calls_of("AddKernelNode");
        let changes = m.counts_of_changes.entry(executable.addr()).or_default();
        *changes += 1;
        rule(*changes <= most, "each change takes device memory until the executable graph is destroyed")?;
        m.update_node(current(), executable.addr(), node.addr(), &request(&*changed)?)
    }
    fn hipGraphLaunch(m, executable: hipGraphExec_t, stream: hipStream_t) hollow {} {
        m.launch_graph(current(), executable.addr(), stream.addr())
    }
    fn hipGraphExecDestroy(m, executable: hipGraphExec_t) { m.destroy_executable(executable.addr()) }
    fn hipGraphDestroy(m, graph: hipGraph_t) { m.destroy_graph(graph.addr()) }
}
