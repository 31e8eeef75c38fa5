//! The CUDA driver's functions. A call that works in a context needs that context to be current and retained.

use crate::{
    Card, Machine,
    export::{exports, put, put_text},
    image,
    kernels::{RESOURCES, Request},
    machine::{Outcome, Refusal, live, rule, status},
};
use biplane_ir::asynchronous::TiledTensor;
use cudarc::driver::sys::{
    self, CUDA_KERNEL_NODE_PARAMS, CUcontext, CUdevice, CUdevice_attribute as Attribute, CUdeviceptr, CUevent,
    CUevent_flags, CUfunction, CUfunction_attribute as FunctionAttribute, CUgraph, CUgraphExec, CUgraphNode,
    CUjit_option, CUmodule, CUresult, CUstream,
};
use std::{
    cell::RefCell,
    convert::identity as finish,
    ffi::{CStr, c_char, c_int, c_uint, c_void},
    ptr::{self, without_provenance_mut as handle},
};

/// The primary context of card 0; the others follow.
const FIRST_CONTEXT: usize = 0x100;
/// A card's handle is not its ordinal, so that mixing them up shows.
const FIRST_DEVICE: CUdevice = 50;

thread_local!(static CONTEXTS: RefCell<Vec<CUcontext>> = const { RefCell::new(Vec::new()) });

fn top() -> CUcontext {
    CONTEXTS.with_borrow(|stack| stack.last().copied().unwrap_or_default())
}

fn card_of(m: &Machine, context: CUcontext) -> Outcome<usize> {
    let card = context.addr().wrapping_sub(FIRST_CONTEXT);
    let broken = || Refusal::Broken(CUresult::CUDA_ERROR_INVALID_CONTEXT, "a retained context is needed".into());
    m.retains.get(&card).filter(|&&count| count > 0).map(|_| card).ok_or_else(broken)
}

fn current(m: &Machine) -> Outcome<usize> {
    card_of(m, top())
}

fn card(m: &Machine, device: CUdevice) -> Outcome<usize> {
    m.card(device - FIRST_DEVICE)
}

fn request(node: &CUDA_KERNEL_NODE_PARAMS) -> Request {
    Request {
        function: node.func.addr(),
        blocks: [node.gridDimX, node.gridDimY, node.gridDimZ],
        block: [node.blockDimX, node.blockDimY, node.blockDimZ],
        shared_bytes: node.sharedMemBytes,
        arguments: node.kernelParams,
        extra: node.extra,
        cooperative: false,
    }
}

/// Whether a card runs PTX for a chip: a later one does, unless the chip's name has a suffix.
fn runs(card: &Card, chip: &str) -> bool {
    let (has, number) = (10 * card.capability[0] + card.capability[1], chip.trim_start_matches("sm_"));
    // 10.1 is the old name of 11.0, which has a family of its own.
    let is_of_family = number == "100f" && has / 10 == 10 && has != 101;
    number.parse().map_or(number == format!("{has}a") || is_of_family, |needs: i32| needs <= has)
}

/// Machine code runs only within its generation.
fn runs_cubin(Card { capability: [major, minor], .. }: &Card, chip: &str) -> bool {
    chip.trim_start_matches("sm_").parse().is_ok_and(|needs: i32| needs / 10 == *major && needs % 10 <= *minor)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetErrorString(code: u32, words: *mut *const c_char) -> u32 {
    let known = code <= CUresult::CUDA_ERROR_UNKNOWN as u32;
    // SAFETY: the caller passes a place for a pointer.
    unsafe { words.write(if known { c"the stand-in refused".as_ptr() } else { ptr::null() }) };
    u32::from(!known)
}

exports! {
    fn cuInit(m, flags: c_uint) { m.start(flags) }
    fn cuDriverGetVersion(m, version: *mut c_int) { put(version, m.cuda_version) }
    fn cuDeviceGetCount(m, count: *mut c_int) { m.card(0).and_then(|_| put(count, m.cards.len() as c_int)) }
    fn cuDeviceGet(m, device: *mut CUdevice, ordinal: c_int) { put(device, FIRST_DEVICE + m.card(ordinal)? as c_int) }
    fn cuDeviceGetName(m, name: *mut c_char, len: c_int, device: CUdevice) {
        card(m, device).and_then(|_| put_text(name, len as usize, Card::MODEL))
    }
    fn cuDeviceTotalMem_v2(m, bytes: *mut usize, device: CUdevice) {
        put(bytes, m.cards[card(m, device)?].memory_bytes as usize)
    }
    fn cuDeviceGetAttribute(m, value: *mut c_int, attribute: Attribute, device: CUdevice) {
        let [major, minor] = m.cards[card(m, device)?].capability;
        put(value, match attribute {
            Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => major,
            Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => minor,
            Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => Card::PROCESSORS,
            Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR => Card::THREADS_PER_PROCESSOR,
            Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE => Card::CACHE_BYTES,
            Attribute::CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH => 1,
            _ => 0,
        })
    }
    fn cuDeviceCanAccessPeer(m, can: *mut c_int, device: CUdevice, peer: CUdevice) {
        put(can, m.can_access_peer(device - FIRST_DEVICE, peer - FIRST_DEVICE)?)
    }

    fn cuDevicePrimaryCtxRetain(m, context: *mut CUcontext, device: CUdevice) {
        let card = card(m, device)?;
        *m.retains.entry(card).or_default() += 1;
        put(context, handle(FIRST_CONTEXT + card))
    }
    fn cuDevicePrimaryCtxRelease_v2(m, device: CUdevice) {
        let card = card(m, device)?;
        live(m.retains.get_mut(&card).filter(|count| **count > 0), "context").map(|count| *count -= 1)
    }
    fn cuCtxGetCurrent(_, context: *mut CUcontext) hollow { context.write(top()); } { put(context, top()) }
    fn cuCtxPushCurrent_v2(m, context: CUcontext) hollow { CONTEXTS.with_borrow_mut(|stack| stack.push(context)); } {
        card_of(m, context).map(|_| CONTEXTS.with_borrow_mut(|stack| stack.push(context)))
    }
    fn cuCtxPopCurrent_v2(_, context: *mut CUcontext) hollow { CONTEXTS.with_borrow_mut(Vec::pop); } {
        put(context, live(CONTEXTS.with_borrow_mut(Vec::pop), "current context")?)
    }
    fn cuCtxSetCurrent(m, context: CUcontext) {
        card_of(m, context)?;
        CONTEXTS.with_borrow_mut(Vec::pop);
        CONTEXTS.with_borrow_mut(|stack| stack.push(context));
        Ok(())
    }
    fn cuCtxEnablePeerAccess(m, peer: CUcontext, flags: c_uint) { m.enable_peer(current(m)?, card_of(m, peer)?, flags) }

    fn cuMemGetInfo_v2(m, free: *mut usize, total: *mut usize) {
        put(free, m.free_bytes(current(m)?) as usize).and(put(total, m.cards[current(m)?].memory_bytes as usize))
    }
    fn cuMemAlloc_v2(m, address: *mut CUdeviceptr, bytes: usize) { put(address, m.allocate(Some(current(m)?), bytes)?) }
    fn cuMemFree_v2(m, address: CUdeviceptr) { m.free(Some(current(m)?), address) }
    fn cuMemHostAlloc(m, address: *mut *mut c_void, bytes: usize, flags: c_uint) {
        let portable = flags & !sys::CU_MEMHOSTALLOC_DEVICEMAP == sys::CU_MEMHOSTALLOC_PORTABLE;
        current(m).and(rule(portable, "the memory must be pinned for every card"))?;
        put(address, m.allocate(None, bytes)? as *mut c_void)
    }
    fn cuMemFreeHost(m, address: *mut c_void) { current(m).and_then(|_| m.free(None, address as u64)) }
    fn cuMemcpyHtoDAsync_v2(m, to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream) {
        let card = current(m)?;
        m.copy(card, [(to, Some(card)), (from as u64, None)], bytes, stream.addr())
    }
    fn cuMemcpyDtoHAsync_v2(m, to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream) {
        let card = current(m)?;
        m.copy(card, [(to as u64, None), (from, Some(card))], bytes, stream.addr())
    }
    fn cuMemcpyDtoDAsync_v2(m, to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream) {
        let card = current(m)?;
        m.copy(card, [(to, Some(card)), (from, Some(card))], bytes, stream.addr())
    }
    fn cuMemcpyPeerAsync(
        m, to: CUdeviceptr, to_context: CUcontext, from: CUdeviceptr, from_context: CUcontext, bytes: usize,
        stream: CUstream,
    ) {
        let ends = [(to, Some(card_of(m, to_context)?)), (from, Some(card_of(m, from_context)?))];
        m.copy(current(m)?, ends, bytes, stream.addr())
    }
    fn cuMemsetD8Async(m, to: CUdeviceptr, value: u8, count: usize, stream: CUstream) {
        m.fill(current(m)?, to, &[value], count, stream.addr())
    }
    fn cuMemsetD16Async(m, to: CUdeviceptr, value: u16, count: usize, stream: CUstream) {
        m.fill(current(m)?, to, &value.to_le_bytes(), count, stream.addr())
    }
    fn cuMemsetD32Async(m, to: CUdeviceptr, value: c_uint, count: usize, stream: CUstream) {
        m.fill(current(m)?, to, &value.to_le_bytes(), count, stream.addr())
    }

    fn cuStreamCreate(m, stream: *mut CUstream, flags: c_uint) {
        put(stream, handle(m.create_stream(current(m)?, flags)?))
    }
    fn cuStreamSynchronize(m, stream: CUstream) { m.sync_stream(current(m)?, stream.addr()) }
    fn cuStreamWaitEvent(m, stream: CUstream, event: CUevent, flags: c_uint) {
        m.wait(current(m)?, stream.addr(), event.addr(), flags)
    }
    fn cuStreamDestroy_v2(m, stream: CUstream) { m.destroy_stream(current(m)?, stream.addr()) }
    fn cuEventCreate(m, event: *mut CUevent, flags: c_uint) {
        let timed = flags & CUevent_flags::CU_EVENT_DISABLE_TIMING as c_uint == 0;
        put(event, handle(m.create_event(current(m)?, timed)))
    }
    fn cuEventRecord(m, event: CUevent, stream: CUstream) { m.record(current(m)?, event.addr(), stream.addr()) }
    fn cuEventQuery(m, event: CUevent) { current(m).and_then(|_| m.query_event(event.addr())) }
    fn cuEventSynchronize(m, event: CUevent) { current(m).and_then(|_| m.sync_event(event.addr())) }
    fn cuEventElapsedTime(m, milliseconds: *mut f32, start: CUevent, end: CUevent) {
        current(m).and_then(|_| put(milliseconds, m.elapsed(start.addr(), end.addr())?))
    }
    fn cuEventDestroy_v2(m, event: CUevent) { current(m).and_then(|_| m.destroy_event(event.addr())) }

    fn cuModuleLoadDataEx(
        m, module: *mut CUmodule, text: *const c_void, count: c_uint, options: *mut CUjit_option,
        values: *mut *mut c_void,
    ) hollow {} {
        let card = current(m)?;
        let value = |option| (0..count as usize).find(|&i| *options.add(i) == option).map(|i| *values.add(i));
        let log = value(CUjit_option::CU_JIT_ERROR_LOG_BUFFER).zip(value(CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES));
        let start = CStr::from_ptr(text.cast());
        if start.to_bytes().starts_with(b"\x7fELF") {
            let images = live(image::of_cubin(text.cast()), "cubin")?;
            if !runs_cubin(&m.cards[card], &images[0].chip) {
                return status(CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU);
            }
            *m.counts.entry("cubins").or_default() += 1;
            return put(module, handle(m.load(card, images)));
        }
        let images = live(start.to_str().ok().and_then(image::of_ptx), "PTX module")?;
        if !runs(&m.cards[card], &images[0].chip) {
            let words = format!("this card cannot run {}", images[0].chip);
            log.map_or(Ok(()), |(log, len)| put_text(log.cast(), len.addr(), &words))?;
            return status(CUresult::CUDA_ERROR_INVALID_PTX);
        }
        put(module, handle(m.load(card, images)))
    }
    fn cuModuleGetFunction(m, function: *mut CUfunction, module: CUmodule, symbol: *const c_char) hollow {} {
        put(function, handle(m.function(current(m)?, module.addr(), CStr::from_ptr(symbol).to_bytes())?))
    }
    fn cuModuleUnload(m, module: CUmodule) hollow {} { m.unload(current(m)?, module.addr()) }
    fn cuFuncGetAttribute(m, value: *mut c_int, attribute: FunctionAttribute, function: CUfunction) {
        m.image(current(m)?, function.addr())?;
        put(value, match attribute {
            FunctionAttribute::CU_FUNC_ATTRIBUTE_NUM_REGS => RESOURCES[0],
            FunctionAttribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => RESOURCES[1],
            FunctionAttribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => RESOURCES[2],
            _ => 0,
        })
    }
    fn cuFuncSetAttribute(m, function: CUfunction, attribute: FunctionAttribute, value: c_int) {
        rule(attribute == FunctionAttribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "no other attribute is needed")?;
        m.allow_shared(current(m)?, function.addr(), value)
    }
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        m, blocks: *mut c_int, function: CUfunction, threads: c_int, shared_bytes: usize,
    ) {
        put(blocks, m.occupancy(current(m)?, function.addr(), threads, shared_bytes)?)
    }
    fn cuOccupancyMaxActiveClusters(m, count: *mut c_int, function: CUfunction, config: *const sys::CUlaunchConfig) {
        let (card, config) = (current(m)?, &*config);
        let (image, block) = (m.image(card, function.addr())?, [config.blockDimX, config.blockDimY, config.blockDimZ]);
        rule(image.cluster > 1 && config.numAttrs == 0, "the kernel must state its cluster's size")?;
        let fits = config.gridDimX.is_multiple_of(image.cluster) && image.block.is_none_or(|required| required == block);
        rule(fits && config.hStream.is_null(), "the launch must be one that the kernel can have")?;
        put(count, m.resident_clusters(card, function.addr(), block.iter().product(), config.sharedMemBytes)?)
    }
    fn cuTensorMapEncodeTiled(
        m, map: *mut sys::CUtensorMap, ty: sys::CUtensorMapDataType, rank: u32, address: *mut c_void, sizes: *const u64,
        strides: *const u64, part: *const u32, steps: *const u32, interleave: sys::CUtensorMapInterleave,
        swizzle: sys::CUtensorMapSwizzle, _promotion: sys::CUtensorMapL2promotion, fill: sys::CUtensorMapFloatOOBfill,
    ) {
        use sys::{CUtensorMapDataType as Type, CUtensorMapSwizzle as Swizzle};
        let (card, rank) = (current(m)?, rank as usize);
        rule(m.cards[card].capability[0] >= 9, "only cards from 9.0 on have tensor maps")?;
        rule(map.addr().is_multiple_of(64) && (1..=5).contains(&rank), "the map must be aligned, and its rank 1 to 5")?;
        let is_plain = interleave as u32 == 0 && fill as u32 == 0 && (0..rank).all(|axis| *steps.add(axis) == 1);
        rule(is_plain, "a copy takes every element, and fills with zeros")?;
        let added_as = match ty {
            Type::CU_TENSOR_MAP_DATA_TYPE_INT32 => Some(biplane_ir::Scalar::I32),
            Type::CU_TENSOR_MAP_DATA_TYPE_FLOAT16 => Some(biplane_ir::Scalar::F16),
            Type::CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 => Some(biplane_ir::Scalar::BF16),
            Type::CU_TENSOR_MAP_DATA_TYPE_FLOAT32 => Some(biplane_ir::Scalar::F32),
            _ => None,
        };
        let element_bytes = live(match ty {
            Type::CU_TENSOR_MAP_DATA_TYPE_UINT8 => Some(1),
            Type::CU_TENSOR_MAP_DATA_TYPE_UINT16 => Some(2),
            Type::CU_TENSOR_MAP_DATA_TYPE_UINT32 => Some(4),
            Type::CU_TENSOR_MAP_DATA_TYPE_UINT64 => Some(8),
            _ => added_as.map(|scalar| scalar.bytes()),
        }, "type that copies move or add")?;
        let swizzle_bytes = live(match swizzle {
            Swizzle::CU_TENSOR_MAP_SWIZZLE_NONE => Some(0),
            Swizzle::CU_TENSOR_MAP_SWIZZLE_32B => Some(32),
            Swizzle::CU_TENSOR_MAP_SWIZZLE_64B => Some(64),
            Swizzle::CU_TENSOR_MAP_SWIZZLE_128B => Some(128),
            _ => None,
        }, "swizzle of 16-byte chunks")?;
        let tensor = TiledTensor {
            address: address as u64, element_bytes, added_as, rank, swizzle_bytes,
            sizes: std::array::from_fn(|axis| if axis < rank { *sizes.add(axis) } else { 1 }),
            strides: std::array::from_fn(|axis| if axis + 1 < rank { *strides.add(axis) } else { 0 }),
            part: std::array::from_fn(|axis| if axis < rank { *part.add(axis) } else { 1 }),
        };
        let encoded = biplane_sim::encode_tensor_map(&tensor);
        rule(encoded.is_ok(), encoded.err().unwrap_or_default())?;
        m.holder(Some(card), tensor.address, tensor.extent())?;
        // As NVIDIA's drivers do, wrongly for a small tensor, this sets bit 85 on Blackwell.
        let mut bytes = encoded.unwrap_or([0; 128]);
        if m.cards[card].capability[0] == 10 {
            bytes[8..16].copy_from_slice(&(1_u64 << 21).to_le_bytes());
        }
        put(map.cast::<[u8; 128]>(), bytes)
    }
    fn cuLaunchKernel(
        m, function: CUfunction, gx: c_uint, gy: c_uint, gz: c_uint, bx: c_uint, by: c_uint, bz: c_uint,
        shared_bytes: c_uint, stream: CUstream, arguments: *mut *mut c_void, extra: *mut *mut c_void,
    ) hollow {} {
        let (function, blocks, block) = (function.addr(), [gx, gy, gz], [bx, by, bz]);
        let request = Request { function, blocks, block, shared_bytes, arguments, extra, cooperative: false };
        m.launch(current(m)?, stream.addr(), &request)
    }
    fn cuLaunchCooperativeKernel(
        m, function: CUfunction, gx: c_uint, gy: c_uint, gz: c_uint, bx: c_uint, by: c_uint, bz: c_uint,
        shared_bytes: c_uint, stream: CUstream, arguments: *mut *mut c_void,
    ) {
        let (function, blocks, block, extra) = (function.addr(), [gx, gy, gz], [bx, by, bz], ptr::null_mut());
        let request = Request { function, blocks, block, shared_bytes, arguments, extra, cooperative: true };
        m.launch(current(m)?, stream.addr(), &request)
    }

    fn cuGraphCreate(m, graph: *mut CUgraph, flags: c_uint) {
        current(m).and_then(|_| put(graph, handle(m.create_graph(flags)?)))
    }
    fn cuGraphAddKernelNode_v2(
        m, added: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        node: *const CUDA_KERNEL_NODE_PARAMS,
    ) {
        rule((*node).kern.is_null() && (*node).ctx.is_null(), "a node with a function needs no library's kernel")?;
        put(added, handle(m.add_node(current(m)?, graph.addr(), after.cast(), count, &request(&*node))?))
    }
    fn cuGraphAddDependencies_v2(
        m, graph: CUgraph, from: *const CUgraphNode, to: *const CUgraphNode, edges: *const sys::CUgraphEdgeData,
        count: usize,
    ) {
        current(m).and_then(|_| rule(count == 1 && !edges.is_null(), "one edge with its data is needed"))?;
        let sys::CUgraphEdgeData { from_port, to_port, type_, reserved } = *edges;
        let programmatic = sys::CUgraphDependencyType::CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC as u8;
        let expected = (sys::CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC as u8, 0, programmatic, [0; 5]);
        rule((from_port, to_port, type_, reserved) == expected, "the edge must be a programmatic one")?;
        m.add_early_edge(graph.addr(), [(*from).addr(), (*to).addr()])
    }
    fn cuGraphInstantiateWithFlags(m, executable: *mut CUgraphExec, graph: CUgraph, flags: u64) {
        current(m).and_then(|_| put(executable, handle(m.instantiate(graph.addr(), flags)?)))
    }
    fn cuGraphExecKernelNodeSetParams_v2(
        m, executable: CUgraphExec, node: CUgraphNode, changed: *const CUDA_KERNEL_NODE_PARAMS,
    ) {
        m.update_node(current(m)?, executable.addr(), node.addr(), &request(&*changed))
    }
    fn cuGraphLaunch(m, executable: CUgraphExec, stream: CUstream) hollow {} {
        m.launch_graph(current(m)?, executable.addr(), stream.addr())
    }
    fn cuGraphExecDestroy(m, executable: CUgraphExec) { current(m).and_then(|_| m.destroy_executable(executable.addr())) }
    fn cuGraphDestroy(m, graph: CUgraph) { current(m).and_then(|_| m.destroy_graph(graph.addr())) }
}
