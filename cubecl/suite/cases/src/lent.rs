//! A runtime that only hands out another's clients.

use cubecl_common::{
    bytes::Bytes,
    device::{Device, DeviceId, DeviceService, ServerUtilitiesHandle},
    profile::ProfileDuration,
};
use cubecl_core::{
    CubeKernel,
    ir::TargetProperties,
    zspace::{Shape, Strides},
};
use cubecl_environment::{future::DynFut, stream::StreamId};
use cubecl_server::{
    client::Client,
    dry_run::LaunchMode,
    logging::ServerLogger,
    memory_management::{ManagedMemoryHandle, MemoryAllocationMode, StreamMemoryReport},
    runtime::Runtime,
    server::{
        BufferBinding, CopyDescriptor, CubeCount, IoError, KernelArguments, ProfileError, ProfilingToken, Server,
        ServerCommunication, ServerError, ServerStorage, ServerUtilities,
    },
    storage::{ComputeStorage, ManagedResource, StorageHandle, StorageId},
};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

fn clients() -> MutexGuard<'static, Vec<Client>> {
    static CLIENTS: Mutex<Vec<Client>> = Mutex::new(Vec::new());
    CLIENTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives the tests a client for each device. The first is the default one.
pub fn lend(lent: &[Client]) {
    *clients() = lent.to_vec();
}

#[derive(Clone, Debug)]
pub struct Lent;

/// A position among the clients.
#[derive(Clone, Debug, Default)]
pub struct Position(u16);

impl Device for Position {
    fn from_id(id: DeviceId) -> Self {
        Self(id.index_id)
    }

    fn to_id(&self) -> DeviceId {
        DeviceId::new(0, self.0)
    }
}

impl Runtime for Lent {
    type Server = Never;
    type Device = Position;

    fn client(device: &Position) -> Client {
        clients()[usize::from(device.0)].clone()
    }

    fn can_read_tensor(_: &Shape, _: &Strides) -> bool {
        false
    }

    fn target_properties() -> TargetProperties {
        (*clients()[0].target_properties_shared()).clone()
    }

    fn enumerate_devices(_: u16) -> Vec<DeviceId> {
        (0..clients().len() as u16).map(|index| Position(index).to_id()).collect()
    }
}

/// A runtime must name a server and its storage. This one has neither.
#[derive(Debug)]
pub enum Never {}

macro_rules! never {
    ($($($word:ident)+ (&$($self:ident)+ $(, $parameter:ty)*) -> $result:ty;)*) => {
        $($($word)+(&$($self)+ $(, _: $parameter)*) -> $result { unreachable!("the type has no values") })*
    };
}

impl DeviceService for Never {
    fn init(_: DeviceId) -> Self {
        unreachable!("clients are only lent")
    }

    never! { fn utilities(&self) -> ServerUtilitiesHandle; }
}

impl ServerCommunication for Never {}

impl Server for Never {
    never! {
        fn initialize_memory(&mut self, ManagedMemoryHandle, u64, StreamId) -> Result<(), ServerError>;
        fn logger(&self) -> Arc<ServerLogger>;
        fn utilities(&self) -> Arc<ServerUtilities>;
        fn read(&mut self, Vec<CopyDescriptor>, StreamId) -> DynFut<Result<Vec<Bytes>, ServerError>>;
        fn write(&mut self, Vec<(CopyDescriptor, Bytes)>, StreamId) -> ();
        fn sync(&mut self, Vec<BufferBinding>, StreamId) -> DynFut<Result<(), ServerError>>;
        fn check(&mut self, Vec<BufferBinding>, StreamId) -> Result<(), ServerError>;
        unsafe fn launch(&mut self, Box<dyn CubeKernel>, CubeCount, KernelArguments, StreamId, LaunchMode) -> ();
        fn flush(&mut self, StreamId) -> Result<(), ServerError>;
        fn memory_report(&mut self, StreamId) -> Option<StreamMemoryReport>;
        fn memory_cleanup(&mut self, StreamId) -> Result<(), ServerError>;
        fn start_profile(&mut self, StreamId) -> Result<ProfilingToken, ServerError>;
        fn end_profile(&mut self, StreamId, ProfilingToken) -> Result<ProfileDuration, ProfileError>;
        fn allocation_mode(&mut self, MemoryAllocationMode, StreamId) -> ();
    }
}

impl ServerStorage for Never {
    type Storage = Self;

    never! { fn get_resource(&mut self, BufferBinding, StreamId) -> Result<ManagedResource<Self>, ServerError>; }
}

impl ComputeStorage for Never {
    type Resource = Self;

    never! {
        fn alignment(&self) -> usize;
        fn get(&mut self, &StorageHandle) -> Result<Self, IoError>;
        fn alloc(&mut self, u64) -> Result<StorageHandle, IoError>;
        fn dealloc(&mut self, StorageId) -> ();
        fn flush(&mut self) -> ();
        fn bytes_allocated(&self) -> u64;
    }
}
