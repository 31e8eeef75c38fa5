//! The views that the host makes, and the checks that let kernels trust them.

use super::{Tensor, TensorMut, layout::Layout};
use crate::{Call, Error, Result, Slice, SliceArg, SliceMut, SliceMutArg, StructArg, argument::Hosted};
use biplane_ir::asynchronous::{AXES, TensorMap};
use bytemuck::Pod;
use std::ops::Range;

/// A view of device memory `S`, with `N` axes. Strides count elements.
#[derive(Clone, Copy, Debug)]
pub struct Strided<S, const N: usize> {
    data: S,
    layout: Layout<N>,
}

/// What the host passes for a kernel's [`Tensor`].
pub type TensorArg<'a, T, const N: usize> = Strided<Slice<'a, T>, N>;
/// What the host passes for a kernel's [`TensorMut`].
pub type TensorMutArg<'a, T, const N: usize> = Strided<SliceMut<'a, T>, N>;

fn refuse<T>(problem: String) -> Result<T> {
    Err(Error::View { problem })
}

impl<const N: usize> Layout<N> {
    fn filling(shape: [usize; N], len: usize) -> Result<Self> {
        match Self::dense(shape) {
            (layout, count) if count == len && count < usize::MAX => Ok(layout),
            _ => refuse(format!("the shape {shape:?} does not have {len} elements")),
        }
    }

    fn within(shape: [usize; N], strides: [usize; N], len: usize) -> Result<Self> {
        let reach = |last: usize, axis: usize| last.checked_add((shape[axis] - 1).checked_mul(strides[axis])?);
        if !shape.contains(&0) && (0..N).try_fold(0, reach).is_none_or(|last| last >= len) {
            return refuse(format!("the shape {shape:?} with strides {strides:?} reaches past {len} elements"));
        }
        Ok(Self { start: 0, shape, strides })
    }

    fn writable(shape: [usize; N], strides: [usize; N], len: usize) -> Result<Self> {
        let layout = Self::within(shape, strides, len)?;
        if !layout.is_nested() {
            return refuse(format!("it is written, but the axes of {shape:?} with strides {strides:?} interleave"));
        }
        Ok(layout)
    }

    /// The offset of the first element, or zero if there is none.
    fn first(&self) -> usize {
        if self.shape.contains(&0) { 0 } else { self.start }
    }

    /// Whether each axis steps over all of those with smaller strides. The layout lies within a slice.
    fn is_nested(&self) -> bool {
        let mut axes: [_; N] = std::array::from_fn(|axis| (self.strides[axis], self.shape[axis]));
        axes.sort_unstable();
        let step = |last: usize, &(stride, len): &(usize, usize)| {
            (len == 1 || stride > last).then(|| last + (len - 1) * stride)
        };
        self.shape.contains(&0) || axes.iter().try_fold(0, step).is_some()
    }

    /// The same elements, if a kernel can prove what a tensor map needs of a slice with such elements.
    fn mappable<T: Pod>(mut self, data: Slice<'_, T>) -> Option<Self> {
        let [.., rows, columns] = self.shape[..] else { return None };
        for axis in (0..N).filter(|&axis| self.shape[axis] <= 1) {
            self.strides[axis] = usize::from(axis == N - 1);
        }
        // A kernel is not compiled for whether a number is even.
        let (step, [layers @ .., stride, 1]) = ((16 / size_of::<T>().max(1)).max(4), &self.strides[..]) else {
            return None;
        };
        let is_aligned =
            data.is_aligned() && layers.iter().chain([stride, &self.start]).all(|n| n.is_multiple_of(step));
        let fits = N <= AXES && self.shape.iter().all(|&side| side as u64 <= TensorMap::FAR);
        (is_aligned && fits && (rows <= 1 || columns <= *stride)).then_some(self)
    }

    /// Adds the fields, in their order.
    #[inline]
    fn push(self, call: &mut Call<'_>) {
        call.push_fixed(self.start.into());
        self.shape.into_iter().for_each(|len| call.push_fixed(len.into()));
        self.strides.into_iter().for_each(|stride| call.push_stride(stride));
    }
}

impl<'a, T: Pod, const N: usize> TensorArg<'a, T, N> {
    /// All of a buffer or slice, in row-major order.
    pub fn new(data: impl SliceArg<'a, T>, shape: [usize; N]) -> Result<Self> {
        let data = data.into_slice();
        Ok(Self { layout: Layout::filling(shape, data.len())?, data })
    }

    /// Any elements of a buffer or slice, from its first on.
    pub fn with_strides(data: impl SliceArg<'a, T>, shape: [usize; N], strides: [usize; N]) -> Result<Self> {
        let data = data.into_slice();
        Ok(Self { layout: Layout::within(shape, strides, data.len())?, data })
    }

    /// Whether its slice, and its first element in that, are at multiples of 16 bytes. Only then can accesses widen.
    pub fn is_aligned(&self) -> bool {
        self.data.is_aligned() && (self.layout.first() * size_of::<T>()).is_multiple_of(16)
    }

    /// The memory from the view's first element on.
    pub fn into_data(self) -> Slice<'a, T> {
        self.data.slice(self.layout.first()..)
    }

    /// Another view that starts at the same element, as [`with_strides`](Self::with_strides) makes one.
    pub fn restride<const M: usize>(self, shape: [usize; M], strides: [usize; M]) -> Result<TensorArg<'a, T, M>> {
        let data = self.into_data();
        Ok(Strided { layout: Layout::within(shape, strides, data.len())?, data })
    }

    /// The same elements, if [tensor copies](crate::tma) can move tiles of the last two axes. Axes of length 1 get
    /// strides that suit.
    pub fn mappable(self) -> Option<Self> {
        Some(Self { layout: self.layout.mappable(self.data)?, ..self })
    }

    /// Repeats axes of length 1, and new first axes, to fill a shape.
    pub fn broadcast<const M: usize>(self, shape: [usize; M]) -> Result<TensorArg<'a, T, M>> {
        let (own, mut strides) = (self.layout, [0; M]);
        let fits = |(&from, &to): (&usize, &usize)| from == to || from == 1;
        if M < N || !own.shape.iter().rev().zip(shape.iter().rev()).all(fits) {
            return refuse(format!("the shape {:?} cannot be broadcast to {shape:?}", own.shape));
        }
        (0..N).filter(|&axis| own.shape[axis] > 1).for_each(|axis| strides[M - N + axis] = own.strides[axis]);
        Ok(Strided { data: self.data, layout: Layout { start: own.start, shape, strides } })
    }
}

impl<'a, T: Pod, const N: usize> TensorMutArg<'a, T, N> {
    /// All of a buffer or slice, in row-major order.
    pub fn new(data: impl SliceMutArg<'a, T>, shape: [usize; N]) -> Result<Self> {
        let data = data.into_slice_mut();
        Ok(Self { layout: Layout::filling(shape, data.len())?, data })
    }

    /// Elements of a buffer or slice, from its first on. Each axis must step over all those with smaller strides.
    pub fn with_strides(data: impl SliceMutArg<'a, T>, shape: [usize; N], strides: [usize; N]) -> Result<Self> {
        let data = data.into_slice_mut();
        Ok(Self { layout: Layout::writable(shape, strides, data.len())?, data })
    }

    /// The memory from the view's first element on.
    pub fn into_data(self) -> SliceMut<'a, T> {
        self.data.split_at_mut(self.layout.first()).1
    }

    /// Another view that starts at the same element, as [`with_strides`](Self::with_strides) makes one.
    pub fn restride<const M: usize>(self, shape: [usize; M], strides: [usize; M]) -> Result<TensorMutArg<'a, T, M>> {
        let data = self.into_data();
        Ok(Strided { layout: Layout::writable(shape, strides, data.len())?, data })
    }

    /// As [`TensorArg::mappable`], for one launch. A row must also be a multiple of 16 bytes.
    pub fn mappable(&mut self) -> Option<TensorMutArg<'_, T, N>> {
        self.layout.shape.last().filter(|columns| columns.wrapping_mul(size_of::<T>()).is_multiple_of(16))?;
        Some(Strided { layout: self.layout.mappable(self.data.slice(..))?, data: self.data.slice_mut(..) })
    }

    /// The same view for one launch, so that this one can be used again.
    pub fn reborrow(&mut self) -> TensorMutArg<'_, T, N> {
        Strided { data: self.data.slice_mut(..), layout: self.layout }
    }

    /// The same elements, to read.
    pub fn view(&self) -> TensorArg<'_, T, N> {
        Strided { data: self.data.slice(..), layout: self.layout }
    }
}

impl<S, const N: usize> Strided<S, N> {
    /// The length of each axis.
    pub fn shape(&self) -> [usize; N] {
        self.layout.shape
    }

    /// How many elements apart the neighbours along each axis are.
    pub fn strides(&self) -> [usize; N] {
        self.layout.strides
    }

    /// The view whose axis `i` is this one's `axes[i]`.
    pub fn permute(self, axes: [usize; N]) -> Result<Self> {
        if !(0..N).all(|axis| axes.contains(&axis)) {
            return refuse(format!("{axes:?} does not name each of {N} axes once"));
        }
        let [shape, strides] = [self.shape(), self.strides()].map(|before| axes.map(|axis| before[axis]));
        Ok(Self { layout: Layout { shape, strides, ..self.layout }, ..self })
    }

    /// A range of one axis.
    pub fn slice(self, axis: usize, range: Range<usize>) -> Result<Self> {
        let (mut origin, mut shape) = ([0; N], self.shape());
        if shape.get(axis).is_none_or(|&len| range.start > range.end || range.end > len) {
            return refuse(format!("the shape {shape:?} has no range {range:?} along axis {axis}"));
        }
        (origin[axis], shape[axis]) = (range.start, range.len());
        Ok(Self { layout: self.layout.tile(origin, shape), ..self })
    }
}

impl<'a, T: Pod, const N: usize> Hosted for Tensor<'a, T, N> {
    type Host = TensorArg<'a, T, N>;
}

impl<'a, T: Pod, const N: usize> Hosted for TensorMut<'a, T, N> {
    type Host = TensorMutArg<'a, T, N>;
}

// SAFETY: a view is a slice of `T`, then its layout.
unsafe impl<T: Pod, const N: usize> StructArg<Tensor<'static, T, N>> for TensorArg<'_, T, N> {
    #[inline]
    fn push<'a>(self, call: &mut Call<'a>)
    where
        Self: 'a,
    {
        call.push_slice(self.data);
        self.layout.push(call);
    }
}

// SAFETY: a view is a slice of `T`, then its layout.
unsafe impl<T: Pod, const N: usize> StructArg<TensorMut<'static, T, N>> for TensorMutArg<'_, T, N> {
    #[inline]
    fn push<'a>(self, call: &mut Call<'a>)
    where
        Self: 'a,
    {
        call.push_slice_mut(self.data);
        self.layout.push(call);
    }
}
