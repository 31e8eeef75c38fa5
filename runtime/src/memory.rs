//! What a stream does with memory: allocating, filling and copying.

use crate::{
    Buffer, Error, Pinned, Result, SliceArg, SliceMutArg, Stream,
    driver::{Direction, Place, Transfer},
    engine::{ALIGNMENT, Allocation, BlockId, Engine, fill_steps},
    slice::{Part, Span},
};
use biplane_ir::Access;
use bytemuck::Pod;

impl Engine {
    /// Where a slice is, if it is in bounds and this device's.
    pub(crate) fn locate(&self, span: Span<'_>) -> Result<(BlockId, Part)> {
        self.owns("buffer", &span.allocation.engine)?;
        Ok((span.allocation.block, span.part()?))
    }
}

/// A copy of elements between parts of the same length.
pub(crate) fn transfer<T>(direction: Direction, to: Part, from: Part) -> Result<Transfer> {
    same_length(to.len, from.len)?;
    Ok(Transfer { direction, to: to.address, from: from.address, bytes: (to.len * size_of::<T>()) as u64 })
}

fn same_length(to: usize, from: usize) -> Result<()> {
    if to == from { Ok(()) } else { Err(Error::Lengths { from, to }) }
}

impl Stream {
    #[inline]
    fn allocate<T>(&self, place: Place, len: usize) -> Result<Allocation> {
        const { assert!(align_of::<T>() as u64 <= ALIGNMENT, "elements can be aligned to 256 bytes at most") };
        let mut state = self.engine.lock();
        let queue = self.likely_queue_in(&mut state)?;
        Allocation::new(&self.engine, &mut state, queue, place, len as u128 * size_of::<T>() as u128)
    }

    /// A buffer of unspecified values, for a kernel to overwrite. The simulator reports a read of one of them.
    #[inline]
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        Ok(Buffer::new(self.allocate::<T>(Place::Device, len)?, len))
    }

    /// A buffer of zeros.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = self.alloc(len)?;
        self.fill(&mut buffer, T::zeroed())?;
        Ok(buffer)
    }

    /// A buffer with a copy of the values. They may change as soon as this returns.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.alloc(values.len())?;
        self.write(&mut buffer, values)?;
        Ok(buffer)
    }

    /// Zeros in pinned host memory.
    pub fn pinned<T: Pod>(&self, len: usize) -> Result<Pinned<T>> {
        Pinned::zeroed(self.allocate::<T>(Place::Host, len)?, len)
    }

    /// Queues setting every element to a value.
    pub fn fill<'a, T: Pod>(&self, to: impl SliceMutArg<'a, T>, value: T) -> Result<()> {
        if let Some(mut graph) = self.captured() {
            return graph.fill(to, value);
        }
        let (block, part) = self.engine.locate(to.into_slice_mut().span)?;
        let steps = fill_steps(part.address, bytemuck::bytes_of(&value), part.len as u64);
        let (mut state, queue) = self.lock()?;
        state.submit(queue, &[(block, Access::Write)], |driver, stream| {
            // SAFETY: the steps stay within the slice, and its block lives until they are done.
            steps.iter().try_for_each(|step| unsafe { step.run(driver, stream) })
        })?;
        Ok(())
    }

    /// Queues a copy of the host's values. They may change as soon as this returns.
    pub fn write<'a, T: Pod>(&self, to: impl SliceMutArg<'a, T>, values: &[T]) -> Result<()> {
        if let Some(mut graph) = self.captured() {
            // Each replay writes them again, from a copy that only the graph has.
            return graph.copy(to, &self.device().upload(values)?);
        }
        let (block, part) = self.engine.locate(to.into_slice_mut().span)?;
        same_length(part.len, values.len())?;
        // SAFETY: the slice is within the block, and as long as the values.
        unsafe { self.engine.write(self.queue()?, block, part.address, bytemuck::cast_slice(values)) }
    }

    /// Copies to the host and [synchronises](Self::sync). After an error the values are unspecified.
    pub fn read<'a, T: Pod>(&self, from: impl SliceArg<'a, T>, values: &mut [T]) -> Result<()> {
        let (block, part) = self.engine.locate(from.into_slice().span)?;
        same_length(values.len(), part.len)?;
        // SAFETY: the slice is within the block, and as long as the values.
        unsafe { self.engine.read(self.queue()?, block, part.address, bytemuck::cast_slice_mut(values)) }
    }

    /// Queues a copy within the device.
    pub fn copy<'a, 'b, T: Pod>(&self, to: impl SliceMutArg<'a, T>, from: impl SliceArg<'b, T>) -> Result<()> {
        if let Some(mut graph) = self.captured() {
            return graph.copy(to, from);
        }
        let (to, from) = (self.engine.locate(to.into_slice_mut().span)?, self.engine.locate(from.into_slice().span)?);
        self.queue_copy::<T>(Direction::Within, to, from)
    }

    /// Queues a copy from pinned memory, which the host does not wait for.
    pub fn copy_from_host<'a, T: Pod>(&self, to: impl SliceMutArg<'a, T>, from: &Pinned<T>) -> Result<()> {
        self.queue_copy::<T>(
            Direction::ToDevice,
            self.engine.locate(to.into_slice_mut().span)?,
            self.locate_pinned(from)?,
        )
    }

    /// Queues a copy to pinned memory, which the host waits for only in [`Pinned::get`].
    pub fn copy_to_host<'a, T: Pod>(&self, to: &mut Pinned<T>, from: impl SliceArg<'a, T>) -> Result<()> {
        self.queue_copy::<T>(Direction::ToHost, self.locate_pinned(to)?, self.engine.locate(from.into_slice().span)?)
    }

    fn locate_pinned<T: Pod>(&self, pinned: &Pinned<T>) -> Result<(BlockId, Part)> {
        self.engine.owns("pinned memory", &pinned.allocation.engine)?;
        Ok((pinned.allocation.block, Part { address: pinned.allocation.address, len: pinned.len() }))
    }

    fn queue_copy<T>(&self, direction: Direction, to: (BlockId, Part), from: (BlockId, Part)) -> Result<()> {
        let transfer = transfer::<T>(direction, to.1, from.1)?;
        let (mut state, queue) = self.lock()?;
        // SAFETY: each part is within its block, and `to` was borrowed mutably, so they do not overlap.
        unsafe { state.copy(queue, [to.0, from.0], transfer) }?;
        Ok(())
    }
}
