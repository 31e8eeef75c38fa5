//! Borrowed ranges of buffers.

use crate::{Buffer, Error, Result, SliceArg, SliceMutArg, engine::Allocation};
use bytemuck::Pod;
use std::{
    fmt,
    marker::PhantomData,
    ops::{Bound, RangeBounds},
    sync::Arc,
};

/// A borrowed range of a buffer. If the range was out of bounds, the slice is empty and using it is an error.
#[derive(Clone, Copy)]
pub struct Slice<'a, T> {
    pub(crate) span: Span<'a>,
    element: PhantomData<&'a T>,
}

/// A mutably borrowed range of a buffer. If the range was out of bounds, the slice is empty and using it is an error.
pub struct SliceMut<'a, T> {
    pub(crate) span: Span<'a>,
    element: PhantomData<&'a mut T>,
}

/// A slice without its type.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    pub(crate) allocation: &'a Arc<Allocation>,
    /// Or the start, the end and the length that they are not within.
    part: Result<Part, [usize; 3]>,
}

/// Elements within an allocation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    pub(crate) address: u64,
    pub(crate) len: usize,
}

impl<'a> Span<'a> {
    #[inline]
    pub(crate) fn whole(allocation: &'a Arc<Allocation>, len: usize) -> Self {
        Self { allocation, part: Ok(Part { address: allocation.address, len }) }
    }

    #[inline]
    pub(crate) fn part(&self) -> Result<Part> {
        self.part.map_err(|[start, end, len]| Error::Range { start, end, len })
    }

    /// The same bytes, as so many elements of another size.
    pub(crate) fn with_len(self, len: usize) -> Self {
        Self { part: self.part.map(|part| Part { len, ..part }), ..self }
    }

    fn len(&self) -> usize {
        self.part.map_or(0, |part| part.len)
    }

    fn narrow<T>(self, range: impl RangeBounds<usize>) -> Self {
        let part = self.part.and_then(|Part { address, len }| {
            let start = match range.start_bound() {
                Bound::Included(&start) => Some(start),
                Bound::Excluded(&before) => before.checked_add(1),
                Bound::Unbounded => Some(0),
            };
            let end = match range.end_bound() {
                Bound::Included(&last) => last.checked_add(1),
                Bound::Excluded(&end) => Some(end),
                Bound::Unbounded => Some(len),
            };
            match (start, end) {
                (Some(start), Some(end)) if start <= end && end <= len => {
                    Ok(Part { address: address + (start * size_of::<T>()) as u64, len: end - start })
                }
                _ => Err([start.unwrap_or(usize::MAX), end.unwrap_or(usize::MAX), len]),
            }
        });
        Self { part, ..self }
    }
}

impl<'a, T: Pod> Slice<'a, T> {
    #[inline]
    pub(crate) fn new(span: Span<'a>) -> Self {
        Self { span, element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.span.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether its address is a multiple of 16 bytes, as a kernel's widest accesses need.
    pub fn is_aligned(&self) -> bool {
        self.span.part.is_ok_and(|part| part.address.is_multiple_of(16))
    }

    /// A range of this slice.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Self {
        Self::new(self.span.narrow::<T>(range))
    }

    /// Waits for the work that writes the elements, and copies them to the host. Reports a fault in that work.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let len = self.span.part()?.len;
        let no_room = |()| Error::OutOfHostMemory { requested: len as u128 * size_of::<T>() as u128 };
        let mut values = bytemuck::allocation::try_zeroed_vec(len).map_err(no_room)?;
        self.span.allocation.device().read(self, &mut values)?;
        Ok(values)
    }
}

impl<'a, T: Pod> SliceMut<'a, T> {
    #[inline]
    pub(crate) fn new(span: Span<'a>) -> Self {
        Self { span, element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.span.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A range of this slice, to read.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Slice<'_, T> {
        Slice::new(self.span.narrow::<T>(range))
    }

    /// A range of this slice, to write.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> SliceMut<'_, T> {
        SliceMut::new(self.span.narrow::<T>(range))
    }

    /// The elements before `middle`, and the rest.
    pub fn split_at_mut(self, middle: usize) -> (Self, Self) {
        (Self::new(self.span.narrow::<T>(..middle)), Self::new(self.span.narrow::<T>(middle..)))
    }

    pub(crate) fn narrow(self, range: impl RangeBounds<usize>) -> Self {
        Self::new(self.span.narrow::<T>(range))
    }
}

impl<T> fmt::Debug for Slice<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Slice").field(&self.span.part()).finish()
    }
}

impl<T> fmt::Debug for SliceMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SliceMut").field(&self.span.part()).finish()
    }
}

// Generic parameters get no deref coercion, so each usual way to borrow is listed.

impl<'a, T: Pod> SliceArg<'a, T> for &'a Slice<'_, T> {
    fn into_slice(self) -> Slice<'a, T> {
        *self
    }
}

impl<'a, T: Pod> SliceArg<'a, T> for &'a SliceMut<'_, T> {
    fn into_slice(self) -> Slice<'a, T> {
        Slice::new(self.span)
    }
}

impl<'a, T: Pod> SliceArg<'a, T> for &'a Buffer<T> {
    fn into_slice(self) -> Slice<'a, T> {
        Slice::new(self.span())
    }
}

impl<'a, T: Pod> SliceArg<'a, T> for &'a mut Buffer<T> {
    fn into_slice(self) -> Slice<'a, T> {
        Slice::new(self.span())
    }
}

impl<'a, T: Pod> SliceArg<'a, T> for &'a Arc<Buffer<T>> {
    fn into_slice(self) -> Slice<'a, T> {
        Slice::new(self.span())
    }
}

impl<'a, T: Pod> SliceMutArg<'a, T> for &'a mut SliceMut<'_, T> {
    fn into_slice_mut(self) -> SliceMut<'a, T> {
        SliceMut::new(self.span)
    }
}

impl<'a, T: Pod> SliceMutArg<'a, T> for &'a mut Buffer<T> {
    fn into_slice_mut(self) -> SliceMut<'a, T> {
        SliceMut::new(self.span())
    }
}
