//! The simulator as a [`Driver`].

use super::{
    Kernel, Simulator, failed,
    schedule::{Line, Work},
};
use crate::{
    Error, Properties, Resources, Result,
    compile::{Code, Compiled},
    driver::{Driver, Fill, Launch, Place, RawEvent, RawGraph, RawKernel, RawStream, Transfer},
    engine::ALIGNMENT,
    lock,
};
use biplane_ir::asynchronous::{TensorMap, TiledTensor};
use std::{
    alloc::{self, Layout},
    ptr,
    sync::{Arc, OnceLock},
    time::Duration,
};

fn host_layout(bytes: u64) -> Option<Layout> {
    Layout::from_size_align(bytes.max(1) as usize, ALIGNMENT as usize).ok()
}

impl Driver for Simulator {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(self.properties.memory_bytes - lock(&self.machine).device_bytes)
    }

    fn allocate(&self, place: Place, bytes: u64) -> Result<Option<u64>> {
        let mut machine = lock(&self.machine);
        let address = match place {
            Place::Device if bytes > self.properties.memory_bytes - machine.device_bytes => None,
            Place::Device => self.memory.allocate(bytes).ok().inspect(|_| machine.device_bytes += bytes),
            Place::Host => {
                // SAFETY: the layout has at least one byte.
                let pointer = host_layout(bytes).map(|layout| unsafe { alloc::alloc_zeroed(layout) });
                pointer.filter(|pointer| !pointer.is_null()).map(|pointer| pointer.expose_provenance() as u64)
            }
        };
        machine.sizes[place as usize].extend(address.map(|address| (address, bytes)));
        Ok(address)
    }

    unsafe fn free(&self, place: Place, address: u64) -> Result<()> {
        let mut machine = lock(&self.machine);
        let bytes = machine.sizes[place as usize].remove(&address);
        let bytes = bytes.ok_or_else(|| failed(biplane_sim::Error::NotAllocated { address }))?;
        if place == Place::Device {
            machine.device_bytes -= bytes;
            return self.memory.free(address).map_err(failed);
        }
        if let Some(layout) = host_layout(bytes) {
            // SAFETY: `allocate` gave this address for this layout, and it has just been forgotten.
            unsafe { alloc::dealloc(ptr::with_exposed_provenance_mut(address as usize), layout) };
        }
        Ok(())
    }

    fn create_stream(&self) -> Result<RawStream> {
        let streams = &mut lock(&self.machine).schedule.streams;
        streams.push(Line::default());
        Ok(RawStream(streams.len() - 1))
    }

    unsafe fn sync_stream(&self, stream: RawStream) -> Result<()> {
        let machine = &mut *lock(&self.machine);
        self.run_to(machine, machine.schedule.end(stream.0));
        Ok(())
    }

    unsafe fn destroy_stream(&self, _: RawStream) -> Result<()> {
        Ok(())
    }

    fn create_event(&self, _timed: bool) -> Result<RawEvent> {
        Ok(RawEvent(lock(&self.machine).handle()))
    }

    unsafe fn record(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        let (machine, time) = (&mut *lock(&self.machine), Arc::new(OnceLock::new()));
        self.push(machine, stream, Work::Stamp(time.clone()));
        machine.events.insert(event.0, (machine.schedule.end(stream.0), time));
        Ok(())
    }

    unsafe fn wait(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        let machine = &mut *lock(&self.machine);
        if let Some(&(position, _)) = machine.events.get(&event.0) {
            self.push(machine, stream, Work::Wait(position));
        }
        Ok(())
    }

    unsafe fn is_done(&self, event: RawEvent) -> Result<bool> {
        let machine = &mut *lock(&self.machine);
        // Each question moves the work on, so that a loop of them ends.
        Ok(machine.events.get(&event.0).map(|&(position, _)| position).is_none_or(|goal| !self.step(machine, goal)))
    }

    unsafe fn sync_event(&self, event: RawEvent) -> Result<()> {
        let machine = &mut *lock(&self.machine);
        if let Some(&(position, _)) = machine.events.get(&event.0) {
            self.run_to(machine, position);
        }
        Ok(())
    }

    unsafe fn elapsed(&self, start: RawEvent, end: RawEvent) -> Result<Duration> {
        let machine = lock(&self.machine);
        let time = |event: RawEvent| machine.events.get(&event.0)?.1.get();
        Ok(time(end).zip(time(start)).map_or(Duration::ZERO, |(end, start)| end.duration_since(*start)))
    }

    unsafe fn destroy_event(&self, event: RawEvent) -> Result<()> {
        lock(&self.machine).events.remove(&event.0);
        Ok(())
    }

    unsafe fn copy(&self, stream: RawStream, transfer: Transfer) -> Result<()> {
        self.push(&mut lock(&self.machine), stream, Work::Copy(transfer));
        Ok(())
    }

    unsafe fn fill(&self, stream: RawStream, fill: Fill) -> Result<()> {
        self.push(&mut lock(&self.machine), stream, Work::Fill(fill));
        Ok(())
    }

    unsafe fn load(&self, kernel: &Compiled) -> Result<RawKernel> {
        let Code::Simulated(program) = &kernel.code else {
            return Err(failed(biplane_sim::Error::Module("it is machine code".into())));
        };
        let kernels = &mut lock(&self.machine).kernels;
        kernels.push(Kernel {
            name: kernel.name,
            program: program.clone(),
            shared_bytes: if kernel.shared_from_launch { 0 } else { kernel.shared_bytes },
        });
        Ok(RawKernel { module: 0, function: kernels.len() - 1 })
    }

    unsafe fn resources(&self, kernel: RawKernel, threads: u32, launch_shared_bytes: u32) -> Result<Resources> {
        let shared_bytes = lock(&self.machine).kernels[kernel.function].shared_bytes + u64::from(launch_shared_bytes);
        let blocks_per_processor = (self.properties.threads_per_processor / threads).max(1);
        let in_all = u64::from(blocks_per_processor) * u64::from(self.properties.processors);
        let resident_blocks = in_all.min((self.options.resident_threads / threads).max(1).into());
        Ok(Resources { registers: None, spilled_bytes: None, shared_bytes, blocks_per_processor, resident_blocks })
    }

    unsafe fn launch(&self, stream: RawStream, launch: Launch<'_>) -> Result<()> {
        let machine = &mut *lock(&self.machine);
        self.push(machine, stream, Work::Run(machine.run_of(&launch)));
        Ok(())
    }

    unsafe fn unload(&self, _: RawKernel) -> Result<()> {
        Ok(())
    }

    fn encode_tensor_map(&self, tensor: &TiledTensor) -> Result<[u8; TensorMap::BYTES]> {
        let refused = |rule: &str| Error::Driver { call: "encoding a tensor map", code: 1, description: rule.into() };
        biplane_sim::encode_tensor_map(tensor).map_err(refused)
    }

    unsafe fn create_graph(&self, launches: &[Launch<'_>]) -> Result<RawGraph> {
        let mut machine = lock(&self.machine);
        let (executable, runs) = (machine.handle(), launches.iter().map(|launch| machine.run_of(launch)).collect());
        machine.graphs.insert(executable, runs);
        Ok(RawGraph { template: 0, executable, nodes: Vec::new() })
    }

    unsafe fn update_graph(&self, graph: &RawGraph, node: usize, launch: Launch<'_>) -> Result<()> {
        let mut machine = lock(&self.machine);
        let run = machine.run_of(&launch);
        machine.graphs.entry(graph.executable).and_modify(|runs| runs[node] = run);
        Ok(())
    }

    unsafe fn launch_graph(&self, stream: RawStream, graph: &RawGraph) -> Result<()> {
        let machine = &mut *lock(&self.machine);
        for run in machine.graphs[&graph.executable].clone() {
            self.push(machine, stream, Work::Run(run));
        }
        Ok(())
    }

    unsafe fn destroy_graph(&self, graph: &RawGraph) -> Result<()> {
        lock(&self.machine).graphs.remove(&graph.executable);
        Ok(())
    }

    unsafe fn renew(&self, stream: RawStream, address: u64, bytes: u64) {
        self.push(&mut lock(&self.machine), stream, Work::Renew { address, bytes });
    }

    fn finding(&self, stream: RawStream) -> Option<Error> {
        lock(&self.machine).schedule.streams[stream.0].finding.clone()
    }

    fn forget_finding(&self, stream: RawStream) {
        lock(&self.machine).schedule.streams[stream.0].finding = None;
    }
}
