//! Living inside another program: its streams and memory used here, and ours used there, with no copy.
//!
//! A raw stream is a `CUstream` or a `hipStream_t`. CUDA devices use the primary context, as the CUDA runtime does.

mod dlpack;
mod guest;

#[cfg(feature = "cudarc")]
pub use crate::cuda::cudarc::{CudarcStream, FromCudarc, ToCudarc};
pub use dlpack::{DlPack, Imported, NotExported};
pub use guest::Guest;

use crate::{
    Buffer, Device, Error, Result, Slice, SliceArg, SliceMut, SliceMutArg, Stream,
    driver::RawStream,
    engine::{Allocation, BlockId, Lender, QueueId},
    slice::{Part, Span},
};
use biplane_ir::Access;
use bytemuck::Pod;
use std::{ffi::c_void, marker::PhantomData, ops::RangeBounds, ptr};

/// Another library's memory, from [`Stream::borrow_raw`]. Dropping it puts its stream after all work on it.
#[derive(Debug)]
pub struct Borrowed<'s, T> {
    buffer: Buffer<T>,
    stream: PhantomData<&'s Stream>,
}

/// A slice that another library may read on a stream while this lives, from [`Stream::lend`].
#[derive(Debug)]
pub struct Loan<'a, T> {
    stream: &'a Stream,
    queue: QueueId,
    access: (BlockId, Access),
    part: Part,
    element: PhantomData<&'a T>,
}

/// A slice that another library may read and write on a stream while this lives, from [`Stream::lend_mut`].
#[derive(Debug)]
pub struct LoanMut<'a, T>(Loan<'a, T>);

impl Device {
    /// A stream whose work goes to the caller's.
    ///
    /// # Safety
    ///
    /// `raw` is a stream of this card's primary context, or null for the legacy default stream, and outlives the
    /// result. It is not the per-thread default stream, and is not being captured into a graph.
    pub unsafe fn stream_from_raw(&self, raw: *mut c_void) -> Result<Stream> {
        // SAFETY: as the caller says.
        unsafe { self.lent(RawStream(raw.expose_provenance())) }
    }
}

impl Stream {
    /// The driver's stream, for other libraries to queue work on. It is valid while this stream lives.
    pub fn raw(&self) -> Result<*mut c_void> {
        let (state, queue) = self.lock()?;
        Ok(ptr::with_exposed_provenance_mut(state.queues[queue].raw.0))
    }

    fn foreign<T: Pod>(&self, address: u64, len: usize, lender: impl FnOnce(QueueId) -> Lender) -> Result<Buffer<T>> {
        let end = len.checked_mul(size_of::<T>()).and_then(|bytes| address.checked_add(bytes as u64));
        if !address.is_multiple_of(align_of::<T>() as u64) || end.is_none() || address == 0 && len > 0 {
            let element = std::any::type_name::<T>();
            return Err(Error::Foreign {
                problem: format!("{len} elements of {element} cannot start at {address:#x}"),
            });
        }
        let queue = self.queue()?;
        Ok(Buffer::new(Allocation::lent(&self.engine, queue, address, lender(queue)), len))
    }

    /// Uses another library's memory for a while, in this stream's order. Neither end makes the host wait.
    ///
    /// # Safety
    ///
    /// `len` elements at `address` are this device's memory. From this point of the stream to the point at which the
    /// result is dropped, nothing else frees or writes them, nor reads those that are written through the result.
    pub unsafe fn borrow_raw<T: Pod>(&self, address: u64, len: usize) -> Result<Borrowed<'_, T>> {
        Ok(Borrowed { buffer: self.foreign(address, len, Lender::Stream)?, stream: PhantomData })
    }

    /// Makes a buffer of another library's memory. Dropping the buffer waits for its work, and then drops `owner`.
    ///
    /// # Safety
    ///
    /// `len` elements at `address` are this device's memory, and are ready at this point of the stream. Until `owner`
    /// is dropped nothing frees them, and other users are ordered with the buffer's work by [loans](Self::lend).
    pub unsafe fn adopt_raw<T: Pod>(
        &self,
        address: u64,
        len: usize,
        owner: impl Send + Sync + 'static,
    ) -> Result<Buffer<T>> {
        self.foreign(address, len, |_| Lender::Owner(Box::new(owner)))
    }

    /// Lets another library read a slice, in work that it queues on [this stream](Self::raw) while the loan lives.
    pub fn lend<'a, T: Pod>(&'a self, slice: impl SliceArg<'a, T>) -> Result<Loan<'a, T>> {
        self.loan(slice.into_slice().span, Access::Read)
    }

    /// Lets another library write a slice, in work that it queues on [this stream](Self::raw) while the loan lives.
    pub fn lend_mut<'a, T: Pod>(&'a self, slice: impl SliceMutArg<'a, T>) -> Result<LoanMut<'a, T>> {
        self.loan(slice.into_slice_mut().span, Access::Write).map(LoanMut)
    }

    fn loan<'a, T>(&'a self, span: Span<'a>, access: Access) -> Result<Loan<'a, T>> {
        let (block, part) = self.engine.locate(span)?;
        let (mut state, queue) = self.lock()?;
        state.order(queue, &[(block, access)])?;
        Ok(Loan { stream: self, queue, access: (block, access), part, element: PhantomData })
    }
}

impl<T: Pod> Borrowed<'_, T> {
    /// A range to read.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Slice<'_, T> {
        self.buffer.slice(range)
    }

    /// A range to write.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> SliceMut<'_, T> {
        self.buffer.slice_mut(range)
    }
}

impl<'a, T: Pod> SliceArg<'a, T> for &'a Borrowed<'_, T> {
    fn into_slice(self) -> Slice<'a, T> {
        self.slice(..)
    }
}

impl<'a, T: Pod> SliceMutArg<'a, T> for &'a mut Borrowed<'_, T> {
    fn into_slice_mut(self) -> SliceMut<'a, T> {
        self.slice_mut(..)
    }
}

impl<T> Loan<'_, T> {
    /// The device address of the first element.
    pub fn address(&self) -> u64 {
        self.part.address
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.part.len
    }
}

impl<'a, T> std::ops::Deref for LoanMut<'a, T> {
    type Target = Loan<'a, T>;

    fn deref(&self) -> &Loan<'a, T> {
        &self.0
    }
}

impl<'a, T> AsRef<Self> for Loan<'a, T> {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl<'a, T> AsRef<Loan<'a, T>> for LoanMut<'a, T> {
    fn as_ref(&self) -> &Loan<'a, T> {
        self
    }
}

impl<T> Drop for Loan<'_, T> {
    fn drop(&mut self) {
        self.stream.engine.lock().note(self.queue, &[self.access]);
    }
}
