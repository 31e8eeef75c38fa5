//! What CubeCL's client asks of a device.

mod launch;
mod storage;
mod streams;
mod transfer;

pub use storage::{Region, Storage};

use crate::{BiplaneDevice, program::Program, properties};
use cubecl_core::{
    CubeKernel,
    bytes::Bytes,
    device::{Device as _, DeviceId, DeviceService, ServerUtilitiesHandle, ServiceId},
    profile::ProfileDuration,
};
use cubecl_environment::{backtrace::BackTrace, future::DynFut, stream::StreamId};
use cubecl_server::{
    dry_run::LaunchMode,
    id::KernelId,
    logging::ServerLogger,
    memory_management::{ManagedMemoryHandle, MemoryAllocationMode, StreamMemoryReport},
    server::{
        BufferBinding, CopyDescriptor, CubeCount, KernelArguments, ProfileError, ProfilingToken, Server,
        ServerCommunication, ServerError, ServerStorage, ServerUtilities,
    },
    storage::ManagedResource,
    stream::{ExecuteScope, FailureStore, WriteScoped},
    timestamp_profiler::TimestampProfiler,
};
use rustc_hash::FxHashMap;
use std::{fmt, future, sync::Arc};
use storage::Packing;
use streams::Streams;

/// The server of [`BiplaneRuntime`](crate::BiplaneRuntime), which CubeCL starts for each device.
pub struct BiplaneServer {
    device: biplane::Device,
    streams: Streams,
    programs: FxHashMap<KernelId, Program>,
    profiler: TimestampProfiler,
    utilities: Arc<ServerUtilities>,
}

fn failed(error: biplane::Error) -> ServerError {
    ServerError::Generic { reason: error.to_string(), backtrace: BackTrace::capture() }
}

impl BiplaneServer {
    fn wait(&mut self, stream: StreamId) -> Result<(), ServerError> {
        self.streams.stream(stream)?.sync().map_err(failed)
    }
}

impl fmt::Debug for BiplaneServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BiplaneServer({})", self.device)
    }
}

impl DeviceService for BiplaneServer {
    fn init(id: DeviceId) -> Self {
        let device = BiplaneDevice::from_id(id).open().unwrap_or_else(|error| panic!("{error}"));
        let logger = Arc::new(ServerLogger::default());
        let (utilities, _) = ServerUtilities::init(
            ServiceId::of::<Self>(id),
            "biplane",
            properties::device_properties(device.properties()),
            properties::target_properties(device.target()),
            logger.clone(),
            Packing,
        );
        Self {
            streams: Streams::new(device.clone(), logger),
            device,
            programs: FxHashMap::default(),
            profiler: TimestampProfiler::default(),
            utilities: Arc::new(utilities),
        }
    }

    fn utilities(&self) -> ServerUtilitiesHandle {
        self.utilities.clone()
    }
}

/// There are no collectives, and the client copies between devices by way of the host.
impl ServerCommunication for BiplaneServer {}

impl WriteScoped for BiplaneServer {
    type Streams = Streams;

    fn write_streams(&mut self) -> &mut Streams {
        &mut self.streams
    }

    fn on_failure(&mut self, _: StreamId, error: &ServerError) {
        self.profiler.failure(error);
    }
}

impl Server for BiplaneServer {
    fn logger(&self) -> Arc<ServerLogger> {
        self.utilities.logger.clone()
    }

    fn utilities(&self) -> Arc<ServerUtilities> {
        self.utilities.clone()
    }

    fn initialize_memory(
        &mut self,
        memory: ManagedMemoryHandle,
        size: u64,
        stream: StreamId,
    ) -> Result<(), ServerError> {
        let outcome = self.streams.allocate(stream, memory.clone(), size);
        outcome.inspect_err(|error| self.streams.fail_unallocated(&memory, error.clone()))
    }

    fn read(&mut self, tensors: Vec<CopyDescriptor>, stream: StreamId) -> DynFut<Result<Vec<Bytes>, ServerError>> {
        let outcome = self.streams.ensure_written(tensors.iter().map(|tensor| &tensor.handle)).and_then(|()| {
            tensors.iter().map(|tensor| self.download(tensor, stream).map(Bytes::from_bytes_vec)).collect()
        });
        Box::pin(future::ready(outcome))
    }

    fn write(&mut self, tensors: Vec<(CopyDescriptor, Bytes)>, stream: StreamId) {
        for (tensor, data) in tensors {
            let mut written = self.write_set();
            written.push(tensor.handle.clone());
            ExecuteScope::over(self, stream, written).execute(|server| server.upload(&tensor, &data, stream));
        }
    }

    fn sync(&mut self, buffers: Vec<BufferBinding>, stream: StreamId) -> DynFut<Result<(), ServerError>> {
        Box::pin(future::ready(self.check(buffers, stream).and_then(|()| self.wait(stream))))
    }

    fn check(&mut self, buffers: Vec<BufferBinding>, _: StreamId) -> Result<(), ServerError> {
        self.streams.ensure_written(buffers.iter())
    }

    unsafe fn launch(
        &mut self,
        kernel: Box<dyn CubeKernel>,
        count: CubeCount,
        arguments: KernelArguments,
        stream: StreamId,
        mode: LaunchMode,
    ) {
        if !mode.is_skipped() {
            // SAFETY: CubeCL has its caller vouch for the kernel.
            unsafe { self.start(kernel, count, &arguments, stream) }
        } else if let Err(error) = self.program(&kernel.id(), kernel) {
            self.profiler.failure(&error.into());
        }
    }

    /// Each piece of work goes to the device as it comes.
    fn flush(&mut self, _: StreamId) -> Result<(), ServerError> {
        Ok(())
    }

    fn memory_report(&mut self, stream: StreamId) -> Option<StreamMemoryReport> {
        let pools = self.streams.existing_memory(stream)?.memory_report();
        Some(StreamMemoryReport { stream, pools, auxiliary: Vec::new() })
    }

    fn stream_ids(&self) -> Vec<StreamId> {
        self.streams.ids()
    }

    fn memory_cleanup(&mut self, _: StreamId) -> Result<(), ServerError> {
        self.streams.clean_up();
        self.device.trim().map_err(failed)
    }

    fn start_profile(&mut self, stream: StreamId) -> Result<ProfilingToken, ServerError> {
        self.wait(stream).map(|()| self.profiler.start())
    }

    fn end_profile(&mut self, stream: StreamId, token: ProfilingToken) -> Result<ProfileDuration, ProfileError> {
        if let Err(error) = self.wait(stream) {
            self.profiler.failure(&error);
        }
        self.profiler.stop(token)
    }

    fn abandon_profile(&mut self, _: StreamId, token: ProfilingToken) {
        self.profiler.abandon(token);
    }

    fn allocation_mode(&mut self, mode: MemoryAllocationMode, stream: StreamId) {
        // If the stream cannot be made, its first allocation says so.
        if let Ok(memory) = self.streams.memory(stream) {
            memory.mode(mode);
        }
    }
}

impl ServerStorage for BiplaneServer {
    type Storage = Storage;

    fn get_resource(&mut self, binding: BufferBinding, _: StreamId) -> Result<ManagedResource<Region>, ServerError> {
        self.streams.ensure_written([&binding].into_iter())?;
        let region = self.streams.region(&binding)?;
        Ok(ManagedResource::new(binding.memory, region))
    }
}
