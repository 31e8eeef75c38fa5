//! CubeCL's allocations, each a buffer of its own so that the simulator knows where it ends.

use crate::{lock, properties::ALIGNMENT};
use biplane::{Buffer, Stream};
use cubecl_core::{device::ServiceId, zspace::striding::row_major_contiguous_strides};
use cubecl_environment::{backtrace::BackTrace, stream::StreamId};
use cubecl_server::{
    server::{Handle, IoError, MemoryLayout, MemoryLayoutDescriptor, MemoryLayoutPolicy},
    storage::{ComputeStorage, StorageHandle, StorageId, StorageUtilization},
};
use rustc_hash::FxHashMap;
use std::{
    ops::Range,
    sync::{Arc, Mutex, MutexGuard},
};

/// The buffers of one of CubeCL's streams.
pub struct Storage {
    pub(super) stream: Arc<Stream>,
    buffers: FxHashMap<StorageId, Arc<Mutex<Buffer<u8>>>>,
    bytes: u64,
}

/// The memory of one of CubeCL's handles, from `Client::get_resource`.
#[derive(Debug)]
pub struct Region {
    buffer: Arc<Mutex<Buffer<u8>>>,
    range: Range<usize>,
}

/// Puts the tensors of one allocation in a row, with nothing after the last, so that the simulator sees it overrun.
pub(super) struct Packing;

impl MemoryLayoutPolicy for Packing {
    fn apply(
        &self,
        service: ServiceId,
        stream: StreamId,
        tensors: &[MemoryLayoutDescriptor],
    ) -> (Handle, Vec<MemoryLayout>) {
        let mut end = 0_u64;
        let place = |tensor: &MemoryLayoutDescriptor| {
            // What overflows is too large for any device, and fails as such.
            let start = end.checked_next_multiple_of(ALIGNMENT as u64).unwrap_or(u64::MAX);
            let bytes = tensor.shape.iter().fold(tensor.elem_size, |bytes, &side| bytes.saturating_mul(side));
            end = start.saturating_add(bytes as u64);
            start..end
        };
        let places: Vec<_> = tensors.iter().map(place).collect();
        let whole = Handle::new(service, stream, end);
        let layouts = tensors.iter().zip(places).map(|(tensor, place)| {
            let handle = whole.clone().offset_start(place.start).offset_end(end - place.end);
            MemoryLayout::new(handle, row_major_contiguous_strides(&tensor.shape))
        });
        (whole.clone(), layouts.collect())
    }
}

impl Region {
    /// The buffer that it is in. CubeCL's work on the device waits for the guard to be dropped, if it needs that buffer.
    pub fn lock(&self) -> MutexGuard<'_, Buffer<u8>> {
        lock(&self.buffer)
    }

    /// Its bytes in that buffer.
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    pub(super) fn shares_buffer(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.buffer, &other.buffer)
    }
}

impl Storage {
    pub(super) fn new(stream: Stream) -> Self {
        Self { stream: Arc::new(stream), buffers: FxHashMap::default(), bytes: 0 }
    }
}

impl ComputeStorage for Storage {
    type Resource = Region;

    fn alignment(&self) -> usize {
        ALIGNMENT
    }

    fn get(&mut self, handle: &StorageHandle) -> Result<Region, IoError> {
        let buffer = self.buffers.get(&handle.id).cloned().ok_or_else(|| IoError::StorageHandleNotFound {
            reason: format!("{} has been freed", handle.id).into(),
            backtrace: BackTrace::capture(),
        })?;
        let start = handle.offset() as usize;
        Ok(Region { buffer, range: start..start.saturating_add(handle.size() as usize) })
    }

    fn alloc(&mut self, size: u64) -> Result<StorageHandle, IoError> {
        let buffer = self.stream.alloc(size as usize).map_err(|error| match error {
            biplane::Error::OutOfMemory { .. } => IoError::OutOfMemory { size, backtrace: BackTrace::capture() },
            other => IoError::Unknown { description: other.to_string(), backtrace: BackTrace::capture() },
        })?;
        let id = StorageId::new();
        self.buffers.insert(id, Arc::new(Mutex::new(buffer)));
        self.bytes += size;
        Ok(StorageHandle::new(id, StorageUtilization { offset: 0, size }))
    }

    /// The memory goes back to the device's pool, which orders its next use after its last.
    fn dealloc(&mut self, id: StorageId) {
        self.bytes -= self.buffers.remove(&id).map_or(0, |buffer| lock(&buffer).len() as u64);
    }

    fn flush(&mut self) {}

    fn bytes_allocated(&self) -> u64 {
        self.bytes
    }
}
