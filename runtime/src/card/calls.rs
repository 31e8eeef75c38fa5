//! A card as a [`Driver`].

use super::{
    Card, Function, Vendor,
    api::{self, NOT_READY, OUT_OF_MEMORY, PEER_ACCESS_ALREADY_ENABLED, SUCCESS, Status},
};
use crate::{
    Error, Properties, Resources, Result,
    compile::{Code, Compiled},
    driver::{Direction, Driver, Fill, Launch, Place, RawEvent, RawGraph, RawKernel, RawStream, Transfer},
    grid::Shape,
    lock,
};
use biplane_ir::asynchronous::{TensorMap, TiledTensor};
use std::{any::Any, ffi::c_int, ptr, time::Duration};

impl<V: Vendor> Card<V> {
    /// Calls a function with the card current.
    #[inline]
    fn run<F: Copy>(&self, function: Function<F>, call: impl FnOnce(F) -> Status) -> Result<()> {
        self.vendor.check(function.name, self.vendor.current(|| call(function.call))?)
    }

    /// Calls a function that a drop needs, and that so gets no second chance from the caller.
    fn insist<F: Copy>(&self, function: Function<F>, call: impl Fn(F) -> Status) -> Result<()> {
        let attempt = || self.vendor.current(|| call(function.call));
        self.vendor.check(function.name, attempt().or_else(|_| attempt())?)
    }

    /// Calls a function that writes its result through a pointer.
    fn get<F: Copy, T>(
        &self,
        function: Function<F>,
        mut value: T,
        call: impl FnOnce(F, &mut T) -> Status,
    ) -> Result<T> {
        self.run(function, |function| call(function, &mut value)).map(|()| value)
    }

    /// Calls a function for which one status means "no" rather than an error.
    fn ask<F: Copy>(&self, function: Function<F>, no: Status, call: impl FnOnce(F) -> Status) -> Result<bool> {
        let status = self.vendor.current(|| call(function.call))?;
        if status == no {
            self.vendor.handled();
            return Ok(false);
        }
        self.vendor.check(function.name, status).map(|()| true)
    }

    fn peer<'a>(&self, other: &'a dyn Driver) -> Option<&'a Self> {
        let other = (other as &dyn Any).downcast_ref::<Self>()?;
        // Two copies of a driver know nothing of each other.
        ptr::fn_addr_eq(self.api.wait.call, other.api.wait.call).then_some(other)
    }

    /// Lets copies from a peer bypass the host, where the hardware can.
    fn introduce(&self, peer: &Self) -> Result<()> {
        let (device, other, mut peers) = (self.vendor.device(), peer.vendor.device(), lock(&self.peers));
        if device == other || peers.contains(&other) {
            return Ok(());
        }
        // SAFETY: it writes one integer.
        if self.get(self.api.can_access_peer, 0, |f, can| unsafe { f(can, device, other) })? != 0 {
            match self.vendor.current(|| self.vendor.enable_peer(&peer.vendor))? {
                SUCCESS => {}
                PEER_ACCESS_ALREADY_ENABLED | api::TOO_MANY_PEERS => self.vendor.handled(),
                status => return Err(self.vendor.error("enabling peer access", status)),
            }
        }
        peers.push(other);
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`Driver::create_graph`]; `graph` has a template and nothing else.
    unsafe fn complete(&self, graph: &mut RawGraph, launches: &[Launch<'_>]) -> Result<()> {
        for launch in launches {
            let mut pointers = launch.pointers();
            let node = V::node(launch, pointers.as_mut_ptr());
            let (last, early_edge) = (graph.nodes.last(), self.vendor.early_edge().filter(|_| launch.starts_early));
            let awaited = last.filter(|_| early_edge.is_none());
            let (after, count) = awaited.map_or((ptr::null(), 0), |last| (ptr::from_ref(last), 1));
            // SAFETY: the node and what it points to are copied during the call.
            let added =
                self.get(self.api.add_node, 0, |f, added| unsafe { f(added, graph.template, after, count, &node) })?;
            if let (Some(last), Some(add)) = (last, early_edge) {
                // SAFETY: both nodes are the template's, and each list has one entry.
                self.run(add, |f| unsafe { f(graph.template, last, &added, &api::EARLY_EDGE, 1) })?;
            }
            graph.nodes.push(added);
        }
        // SAFETY: the template is alive.
        graph.executable = self.get(self.api.instantiate, 0, |f, made| unsafe { f(made, graph.template, 0) })?;
        Ok(())
    }
}

// Each call passes on the promises of the trait's caller, and pointers to locals that outlive it.
#[allow(clippy::undocumented_unsafe_blocks)]
impl<V: Vendor> Driver for Card<V> {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn free_bytes(&self) -> Result<u64> {
        self.get(self.api.memory_info, 0, |f, free| unsafe { f(free, &mut 0) }).map(|free| free as u64)
    }

    fn allocate(&self, place: Place, bytes: u64) -> Result<Option<u64>> {
        let (mut address, bytes) = (0, bytes as usize);
        let found_room = match place {
            Place::Device => self.ask(self.api.allocate, OUT_OF_MEMORY, |f| unsafe { f(&mut address, bytes) }),
            Place::Host => self.ask(self.api.allocate_host, OUT_OF_MEMORY, |f| unsafe {
                f(&mut address, bytes, api::HOST_PORTABLE | api::HOST_MAPPED)
            }),
        };
        Ok(found_room?.then_some(address))
    }

    unsafe fn free(&self, place: Place, address: u64) -> Result<()> {
        self.insist(if place == Place::Device { self.api.free } else { self.api.free_host }, |f| unsafe { f(address) })
    }

    fn create_stream(&self) -> Result<RawStream> {
        self.get(self.api.create_stream, RawStream(0), |f, stream| unsafe { f(stream, api::STREAM_NON_BLOCKING) })
    }

    unsafe fn sync_stream(&self, stream: RawStream) -> Result<()> {
        self.insist(self.api.sync_stream, |f| unsafe { f(stream) })
    }

    unsafe fn destroy_stream(&self, stream: RawStream) -> Result<()> {
        self.insist(self.api.destroy_stream, |f| unsafe { f(stream) })
    }

    fn create_event(&self, timed: bool) -> Result<RawEvent> {
        let flags = if timed { 0 } else { api::EVENT_DISABLE_TIMING };
        self.get(self.api.create_event, RawEvent(0), |f, event| unsafe { f(event, flags) })
    }

    unsafe fn record(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        self.run(self.api.record, |f| unsafe { f(event, stream) })
    }

    unsafe fn wait(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        self.run(self.api.wait, |f| unsafe { f(stream, event, 0) })
    }

    unsafe fn is_done(&self, event: RawEvent) -> Result<bool> {
        self.ask(self.api.query_event, NOT_READY, |f| unsafe { f(event) })
    }

    unsafe fn sync_event(&self, event: RawEvent) -> Result<()> {
        self.run(self.api.sync_event, |f| unsafe { f(event) })
    }

    unsafe fn elapsed(&self, start: RawEvent, end: RawEvent) -> Result<Duration> {
        let milliseconds = self.get(self.api.elapsed, 0.0, |f, time| unsafe { f(time, start, end) })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    unsafe fn destroy_event(&self, event: RawEvent) -> Result<()> {
        self.insist(self.api.destroy_event, |f| unsafe { f(event) })
    }

    unsafe fn copy(&self, stream: RawStream, Transfer { direction, to, from, bytes }: Transfer) -> Result<()> {
        let function = match direction {
            Direction::ToDevice => self.api.copy_to_device,
            Direction::ToHost => self.api.copy_to_host,
            Direction::Within => self.api.copy_within,
        };
        self.run(function, |f| unsafe { f(to, from, bytes as usize, stream) })
    }

    unsafe fn fill(&self, stream: RawStream, Fill { address, pattern, width, count }: Fill) -> Result<()> {
        let count = count as usize;
        match width {
            1 => self.run(self.api.set_8, |f| unsafe { f(address, pattern as u8, count, stream) }),
            2 => self.run(self.api.set_16, |f| unsafe { f(address, pattern as u16, count, stream) }),
            _ => self.run(self.api.set_32, |f| unsafe { f(address, pattern, count, stream) }),
        }
    }

    unsafe fn load(&self, kernel: &Compiled) -> Result<RawKernel> {
        let failed = |cause| Error::Load { kernel: kernel.name, device: self.properties.to_string(), cause };
        #[cfg_attr(not(any(feature = "jit", feature = "foreign")), expect(irrefutable_let_patterns))]
        let Code::Object { symbol, image } = &kernel.code else { return Err(failed("it is simulated code".into())) };
        let module = self.vendor.current(|| unsafe { self.vendor.load(image) }).flatten();
        let module = module.map_err(|error| failed(error.to_string()))?;
        let function =
            self.get(self.api.get_function, 0, |f, function| unsafe { f(function, module, symbol.as_ptr().cast()) });
        let allow_shared = |function| {
            if kernel.shared_from_launch {
                let most = self.properties.target.max_shared_bytes;
                self.vendor.current(|| unsafe { self.vendor.allow_shared(function, most) })??;
            }
            Ok(function)
        };
        match function.and_then(allow_shared) {
            Ok(function) => Ok(RawKernel { module, function }),
            Err(error) => {
                let _ = unsafe { self.unload(RawKernel { module, function: 0 }) };
                Err(failed(error.to_string()))
            }
        }
    }

    #[cfg(feature = "foreign")]
    unsafe fn load_foreign(&self, image: &[u8], symbol: &[u8], loaded: Option<usize>) -> Result<(RawKernel, u64)> {
        let module = loaded.map_or_else(|| self.vendor.current(|| unsafe { self.vendor.load(image) }).flatten(), Ok)?;
        let find = || {
            let function =
                self.get(self.api.get_function, 0, |f, found| unsafe { f(found, module, symbol.as_ptr().cast()) })?;
            let declared = self.get(self.api.function_attribute, 0, |f, bytes| unsafe {
                f(bytes, api::FUNCTION_SHARED_BYTES, function)
            })? as u64;
            let rest = self.properties.target.max_shared_bytes.saturating_sub(declared);
            self.vendor.current(|| unsafe { self.vendor.allow_shared(function, rest) })??;
            Ok((RawKernel { module, function }, declared))
        };
        let found = find();
        if found.is_err() && loaded.is_none() {
            let _ = unsafe { self.unload(RawKernel { module, function: 0 }) };
        }
        found
    }

    unsafe fn resources(&self, RawKernel { function, .. }: RawKernel, threads: u32, shared: u32) -> Result<Resources> {
        let attribute = |which| {
            let value = self.get(self.api.function_attribute, 0, |f, value| unsafe { f(value, which, function) })?;
            Ok::<_, Error>(value as u32)
        };
        let blocks = self.get(self.api.occupancy, 0, |f, blocks| unsafe {
            f(blocks, function, threads as c_int, shared as usize)
        })?;
        let shared_bytes = (attribute(api::FUNCTION_SHARED_BYTES)? + shared).into();
        let sure_blocks = V::sure_blocks(self.properties.target, threads, shared_bytes).min(blocks as u64);
        Ok(Resources {
            registers: Some(attribute(api::FUNCTION_REGISTERS)?),
            spilled_bytes: Some(attribute(api::FUNCTION_LOCAL_BYTES)?),
            shared_bytes,
            blocks_per_processor: blocks as u32,
            resident_blocks: sure_blocks * u64::from(self.properties.processors),
        })
    }

    unsafe fn resident_clusters(&self, kernel: RawKernel, cluster: Shape, shared_bytes: u32) -> Result<Option<u32>> {
        self.vendor.current(|| unsafe { self.vendor.resident_clusters(kernel.function, cluster, shared_bytes) })?
    }

    unsafe fn launch(&self, stream: RawStream, launch: Launch<'_>) -> Result<()> {
        let (function, [gx, gy, gz], [bx, by, bz]) = (launch.kernel.function, launch.shape.blocks, launch.shape.block);
        let mut pointers = launch.pointers();
        let pointers = pointers.as_mut_ptr();
        if launch.cooperative {
            self.run(self.api.launch_cooperative, |f| unsafe {
                f(function, gx, gy, gz, bx, by, bz, launch.shared_bytes, stream, pointers)
            })
        } else {
            let extra = ptr::null_mut();
            self.run(self.api.launch, |f| unsafe {
                f(function, gx, gy, gz, bx, by, bz, launch.shared_bytes, stream, pointers, extra)
            })
        }
    }

    unsafe fn unload(&self, kernel: RawKernel) -> Result<()> {
        self.insist(self.api.unload, |f| unsafe { f(kernel.module) })
    }

    fn encode_tensor_map(&self, tensor: &TiledTensor) -> Result<[u8; TensorMap::BYTES]> {
        self.vendor.current(|| self.vendor.encode_tensor_map(tensor))?
    }

    unsafe fn create_graph(&self, launches: &[Launch<'_>]) -> Result<RawGraph> {
        let template = self.get(self.api.create_graph, 0, |f, graph| unsafe { f(graph, 0) })?;
        let mut graph = RawGraph { template, executable: 0, nodes: Vec::new() };
        if let Err(error) = unsafe { self.complete(&mut graph, launches) } {
            let _ = self.insist(self.api.destroy_graph, |f| unsafe { f(template) });
            return Err(error);
        }
        Ok(graph)
    }

    unsafe fn update_graph(&self, graph: &RawGraph, node: usize, launch: Launch<'_>) -> Result<()> {
        let mut pointers = launch.pointers();
        let changed = V::node(&launch, pointers.as_mut_ptr());
        self.run(self.api.update_node, |f| unsafe { f(graph.executable, graph.nodes[node], &changed) })
    }

    fn keeps_old_arguments(&self) -> bool {
        V::KEEPS_OLD_ARGUMENTS
    }

    unsafe fn launch_graph(&self, stream: RawStream, graph: &RawGraph) -> Result<()> {
        self.run(self.api.launch_graph, |f| unsafe { f(graph.executable, stream) })
    }

    unsafe fn destroy_graph(&self, graph: &RawGraph) -> Result<()> {
        let executable = self.insist(self.api.destroy_executable, |f| unsafe { f(graph.executable) });
        executable.and(self.insist(self.api.destroy_graph, |f| unsafe { f(graph.template) }))
    }

    fn dlpack_device(&self) -> Option<[i32; 2]> {
        Some([V::DLPACK_TYPE, self.ordinal as i32])
    }

    fn is_peer(&self, other: &dyn Driver) -> bool {
        self.peer(other).is_some()
    }

    unsafe fn copy_from_peer(&self, stream: RawStream, peer: &dyn Driver, transfer: Transfer) -> Result<()> {
        let (owner, user) = (peer.properties().name.clone(), self.properties.name.clone());
        let peer = self.peer(peer).ok_or(Error::WrongDevice { what: "buffer", owner, user })?;
        self.introduce(peer)?;
        self.vendor.current(|| unsafe { self.vendor.copy_from_peer(&peer.vendor, stream, transfer) })?
    }
}
