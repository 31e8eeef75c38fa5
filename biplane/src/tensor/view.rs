//! The views that kernels use. Every element of a view's layout lies in its slice.

use super::layout::Layout;
use crate::{device, view::View};
use std::ops::{Index, IndexMut};

/// A view with `N` axes that a kernel reads, as `tensor[[i, j]]`.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Tensor<'a, T, const N: usize> {
    data: &'a [T],
    layout: Layout<N>,
}

/// A view with `N` axes that a kernel reads and writes. No two of its indices name one element.
#[device]
#[derive(Debug)]
pub struct TensorMut<'a, T, const N: usize> {
    data: &'a mut [T],
    layout: Layout<N>,
}

#[device]
impl<'a, T, const N: usize> Tensor<'a, T, N> {
    /// The first elements of a slice, in row-major order. It faults if there are too few.
    pub fn new(data: &'a [T], shape: [usize; N]) -> Self {
        Self { layout: Layout::over(shape, data.len()), data }
    }

    /// The length of each axis.
    pub fn shape(&self) -> [usize; N] {
        self.layout.shape
    }

    /// How many elements apart the neighbours along each axis are.
    pub fn strides(&self) -> [usize; N] {
        self.layout.strides
    }

    /// An element, unless the index is outside the shape.
    pub fn get(&self, index: [usize; N]) -> Option<&'a T> {
        if self.layout.contains(index) {
            // SAFETY: the element is one of the layout's.
            Some(unsafe { self.data.get_unchecked(self.layout.offset(index)) })
        } else {
            None
        }
    }

    /// The part of this shape that starts at `origin`. It faults unless all of it is inside.
    pub fn tile(&self, origin: [usize; N], shape: [usize; N]) -> Self {
        Self { data: self.data, layout: self.layout.tile(origin, shape) }
    }

    /// The same, or `None`.
    pub fn get_tile(&self, origin: [usize; N], shape: [usize; N]) -> Option<Self> {
        // With no branch, what is constant in the layout stays so.
        let tile = Self { data: self.data, layout: self.layout.unchecked_tile(origin, shape) };
        self.layout.has_tile(origin, shape).then_some(tile)
    }

    /// The same view. It faults unless its first element is at a multiple of so many in its slice, and so lets
    /// accesses widen where that cannot be proved, as in a row of odd length after its first few elements.
    pub fn aligned_to(&self, multiple: usize) -> Self {
        Self { data: self.data, layout: self.layout.aligned_to(multiple) }
    }

    /// What a [pipeline](crate::pipeline) or a [tensor copy](crate::tma) takes for the last two axes, at this index of
    /// the others. `M` is `N - 2`, and at most 3. Past the end of an axis, the matrix has no elements.
    pub fn matrix<const M: usize>(&self, layer: [usize; M]) -> (&'a [T], View) {
        (self.data, self.layout.matrix(layer, self.data.len()))
    }

    /// The elements at one index of an axis. `M` is `N - 1`.
    pub fn select<const M: usize>(&self, axis: usize, index: usize) -> Tensor<'a, T, M> {
        Tensor { data: self.data, layout: self.layout.select::<M>(axis, index) }
    }
}

#[device]
impl<'a, T> Tensor<'a, T, 2> {
    /// One row. It faults if there is no such row.
    pub fn row(&self, row: usize) -> Tensor<'a, T, 1> {
        self.select::<1>(0, row)
    }

    /// The same, or `None`.
    pub fn get_row(&self, row: usize) -> Option<Tensor<'a, T, 1>> {
        (row < self.layout.shape[0])
            .then_some(Tensor { data: self.data, layout: self.layout.unchecked_select::<1>(0, row) })
    }
}

#[device]
impl<'a, T, const N: usize> TensorMut<'a, T, N> {
    /// As [`Tensor::new`].
    pub fn new(data: &'a mut [T], shape: [usize; N]) -> Self {
        Self { layout: Layout::over(shape, data.len()), data }
    }

    /// The same elements, to read.
    pub fn view(&self) -> Tensor<'_, T, N> {
        Tensor { data: self.data, layout: self.layout }
    }

    /// The length of each axis.
    pub fn shape(&self) -> [usize; N] {
        self.layout.shape
    }

    /// As [`Tensor::get`].
    pub fn get_mut(&mut self, index: [usize; N]) -> Option<&mut T> {
        let offset = self.layout.offset(index);
        // SAFETY: the element is one of the layout's.
        if self.layout.contains(index) { Some(unsafe { self.data.get_unchecked_mut(offset) }) } else { None }
    }

    /// As [`Tensor::tile`].
    pub fn tile_mut(&mut self, origin: [usize; N], shape: [usize; N]) -> TensorMut<'_, T, N> {
        TensorMut { data: self.data, layout: self.layout.tile(origin, shape) }
    }

    /// As [`Tensor::get_tile`].
    pub fn get_tile_mut(&mut self, origin: [usize; N], shape: [usize; N]) -> Option<TensorMut<'_, T, N>> {
        let tile = TensorMut { data: self.data, layout: self.layout.unchecked_tile(origin, shape) };
        self.layout.has_tile(origin, shape).then_some(tile)
    }

    /// As [`Tensor::aligned_to`].
    pub fn aligned_to_mut(&mut self, multiple: usize) -> TensorMut<'_, T, N> {
        TensorMut { data: self.data, layout: self.layout.aligned_to(multiple) }
    }

    /// As [`Tensor::matrix`].
    pub fn matrix_mut<const M: usize>(&mut self, layer: [usize; M]) -> (&mut [T], View) {
        let view = self.layout.matrix(layer, self.data.len());
        (self.data, view)
    }

    /// As [`Tensor::select`].
    pub fn select_mut<const M: usize>(&mut self, axis: usize, index: usize) -> TensorMut<'_, T, M> {
        TensorMut { data: self.data, layout: self.layout.select::<M>(axis, index) }
    }
}

#[device]
impl<T> TensorMut<'_, T, 2> {
    /// As [`Tensor::row`].
    pub fn row_mut(&mut self, row: usize) -> TensorMut<'_, T, 1> {
        self.select_mut::<1>(0, row)
    }

    /// As [`Tensor::get_row`].
    pub fn get_row_mut(&mut self, row: usize) -> Option<TensorMut<'_, T, 1>> {
        (row < self.layout.shape[0])
            .then_some(TensorMut { data: self.data, layout: self.layout.unchecked_select::<1>(0, row) })
    }
}

#[device]
impl<T, const N: usize> Index<[usize; N]> for Tensor<'_, T, N> {
    type Output = T;

    fn index(&self, index: [usize; N]) -> &T {
        // SAFETY: the element is one of the layout's.
        unsafe { self.data.get_unchecked(self.layout.checked_offset(index)) }
    }
}

#[device]
impl<T, const N: usize> Index<[usize; N]> for TensorMut<'_, T, N> {
    type Output = T;

    fn index(&self, index: [usize; N]) -> &T {
        // SAFETY: the element is one of the layout's.
        unsafe { self.data.get_unchecked(self.layout.checked_offset(index)) }
    }
}

#[device]
impl<T, const N: usize> IndexMut<[usize; N]> for TensorMut<'_, T, N> {
    fn index_mut(&mut self, index: [usize; N]) -> &mut T {
        // SAFETY: the element is one of the layout's.
        unsafe { self.data.get_unchecked_mut(self.layout.checked_offset(index)) }
    }
}
