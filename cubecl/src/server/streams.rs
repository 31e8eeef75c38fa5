//! CubeCL's streams: for each a stream of the device, and the memory that was allocated on it.
//!
//! Biplane orders the work that shares a buffer, so no stream waits for another here.

use super::{Region, Storage, failed};
use biplane::{Device, DeviceKind, Stream};
use cubecl_core::{MemoryConfiguration, ir::MemoryDeviceProperties};
use cubecl_environment::stream::StreamId;
use cubecl_server::{
    config::{CubeClRuntimeConfig, RuntimeConfig},
    logging::ServerLogger,
    memory_management::{
        Cleanup, ErrorGraph, FailureId, ManagedMemoryHandle, MemoryAllocationMode, MemoryManagement,
        MemoryManagementOptions, PageUpdate,
    },
    server::{BufferBinding, ServerError},
    stream::{FailureStore, Failures, StreamFactory, StreamMemory, StreamPool},
};
use std::sync::Arc;

pub struct Streams {
    pool: StreamPool<Factory>,
    failures: Failures,
}

pub struct Factory {
    device: Device,
    logger: Arc<ServerLogger>,
}

pub struct Memory(MemoryManagement<Storage>);

impl StreamFactory for Factory {
    type Stream = Memory;

    fn create(&mut self) -> Result<Memory, ServerError> {
        let device = self.device.properties();
        // Round sizes keep a kernel to one variant, and exact ones let the simulator see the least overrun.
        let granule = if device.kind == DeviceKind::Simulator { 1 } else { 16 };
        Ok(Memory(MemoryManagement::from_configuration(
            Storage::new(self.device.stream().map_err(failed)?),
            &MemoryDeviceProperties::new(device.memory_bytes, granule),
            MemoryConfiguration::ExclusivePages,
            self.logger.clone(),
            // The device has a pool already.
            MemoryManagementOptions::new("Biplane").mode(MemoryAllocationMode::Dedicated),
        )))
    }
}

impl StreamMemory for Memory {
    fn failure(&self, binding: &BufferBinding) -> Option<FailureId> {
        self.0.failure(&binding.memory, binding.range())
    }

    fn taint(&mut self, binding: &BufferBinding, failure: FailureId, failures: &mut ErrorGraph) {
        self.0.taint(&binding.memory, binding.range(), failure, failures);
    }

    fn written(&mut self, binding: &BufferBinding, failures: &mut ErrorGraph) {
        self.0.written(&binding.memory, binding.range(), failures);
    }
}

impl FailureStore for Streams {
    type Factory = Factory;

    fn split(&mut self) -> (&mut StreamPool<Factory>, &mut Failures) {
        (&mut self.pool, &mut self.failures)
    }

    fn parts(&self) -> (&StreamPool<Factory>, &Failures) {
        (&self.pool, &self.failures)
    }
}

impl Streams {
    pub(super) fn new(device: Device, logger: Arc<ServerLogger>) -> Self {
        let (count, failures) = (CubeClRuntimeConfig::get().streaming.max_streams, Failures::new(logger.clone()));
        Self { pool: StreamPool::new(Factory { device, logger }, count, 0), failures }
    }

    pub(super) fn ids(&self) -> Vec<StreamId> {
        self.pool.stream_ids().collect()
    }

    pub(super) fn memory(&mut self, id: StreamId) -> Result<&mut MemoryManagement<Storage>, ServerError> {
        Ok(&mut self.pool.get_or_create(&id)?.0)
    }

    pub(super) fn existing_memory(&self, id: StreamId) -> Option<&MemoryManagement<Storage>> {
        self.pool.try_get(&id).map(|memory| &memory.0)
    }

    pub(super) fn stream(&mut self, id: StreamId) -> Result<Arc<Stream>, ServerError> {
        Ok(self.memory(id)?.storage().stream.clone())
    }

    pub(super) fn region(&mut self, binding: &BufferBinding) -> Result<Region, ServerError> {
        let memory = self.memory(binding.stream)?;
        Ok(memory.get_resource(binding.memory.clone(), binding.offset_start, binding.offset_end)?)
    }

    pub(super) fn allocate(&mut self, id: StreamId, handle: ManagedMemoryHandle, size: u64) -> Result<(), ServerError> {
        let reserve = |this: &mut Self| -> Result<_, ServerError> {
            Ok(this.pool.get_or_create(&id)?.0.reserve(size, PageUpdate::Allow, this.failures.graph_mut())?)
        };
        let reserved = reserve(self).or_else(|_| {
            // A stream notices that its handles were dropped only when it next allocates.
            self.clean_up();
            reserve(self)
        })?;
        Ok(self.pool.get_or_create(&id)?.0.bind(reserved, handle, 0, self.failures.graph_mut())?)
    }

    /// Frees what no handle holds.
    pub(super) fn clean_up(&mut self) {
        self.pool.streams_mut().for_each(|memory| memory.0.cleanup(Cleanup::Explicit, self.failures.graph_mut()));
    }
}
