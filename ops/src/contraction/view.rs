//! Tensors whose number of axes is not part of their type.

use super::maps::MOST_LOOPS;
use crate::Result;
use biplane::{
    Buffer, Error, Slice, SliceArg, SliceMut, SliceMutArg,
    bytemuck::Pod,
    tensor::{TensorArg, TensorMutArg},
};
use std::{
    fmt,
    hash::{Hash, Hasher},
};

/// A shape and strides. The axes past the rank have one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    rank: usize,
    shape: [usize; MOST_LOOPS],
    strides: [usize; MOST_LOOPS],
}

impl Layout {
    /// There are at most [`MOST_LOOPS`] axes, each with a stride.
    pub(super) fn of(shape: &[usize], strides: &[usize]) -> Self {
        let mut layout = Self { rank: shape.len(), shape: [1; MOST_LOOPS], strides: [0; MOST_LOOPS] };
        layout.shape[..shape.len()].copy_from_slice(shape);
        layout.strides[..shape.len()].copy_from_slice(strides);
        layout
    }

    fn of_tensor<const N: usize>(shape: [usize; N], strides: [usize; N]) -> Self {
        const { assert!(N <= MOST_LOOPS, "a tensor has at most 16 axes") };
        Self::of(&shape, &strides)
    }

    fn checked(shape: &[usize], strides: &[usize]) -> Result<Self> {
        match (shape.len(), strides.len()) {
            (axes, _) if axes > MOST_LOOPS => refuse(format!("it has {axes} axes, but the limit is {MOST_LOOPS}")),
            (axes, steps) if axes != steps => refuse(format!("it has {axes} axes, but {steps} strides")),
            _ => Ok(Self::of(shape, strides)),
        }
    }

    pub(super) fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    pub(super) fn strides(&self) -> &[usize] {
        &self.strides[..self.rank]
    }

    /// One more than the offset of the last element.
    pub(super) fn reach(&self) -> usize {
        if self.shape.contains(&0) {
            return 0;
        }
        1 + self.shape().iter().zip(self.strides()).map(|(len, stride)| (len - 1) * stride).sum::<usize>()
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the shape {:?} with strides {:?}", self.shape(), self.strides())
    }
}

impl Hash for Layout {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.shape(), self.strides()).hash(state);
    }
}

fn refuse<T>(problem: String) -> Result<T> {
    Err(Error::View { problem }.into())
}

/// The row-major strides of a shape that must have `len` elements.
fn dense(shape: &[usize], len: usize) -> Result<Vec<usize>> {
    let (mut strides, mut count) = (vec![0; shape.len()], 1_usize);
    for (stride, &along) in strides.iter_mut().zip(shape).rev() {
        (*stride, count) = (count, count.saturating_mul(along));
    }
    if count == len { Ok(strides) } else { refuse(format!("the shape {shape:?} does not have {len} elements")) }
}

/// A tensor to read, with any number of axes. A [`TensorArg`], a buffer or a slice converts to one.
#[derive(Clone, Copy, Debug)]
pub struct View<'a, T> {
    /// From the first element on.
    pub(super) data: Slice<'a, T>,
    pub(super) layout: Layout,
}

/// A tensor to write, with any number of axes. A [`TensorMutArg`], a buffer or a slice converts to one.
#[derive(Debug)]
pub struct ViewMut<'a, T> {
    pub(super) data: SliceMut<'a, T>,
    pub(super) layout: Layout,
}

impl<'a, T: Pod> View<'a, T> {
    /// As [`TensorArg::new`].
    pub fn new(data: impl SliceArg<'a, T>, shape: &[usize]) -> Result<Self> {
        let data = data.into_slice();
        Ok(Self { layout: Layout::checked(shape, &dense(shape, data.len())?)?, data })
    }

    /// As [`TensorArg::with_strides`].
    pub fn with_strides(data: impl SliceArg<'a, T>, shape: &[usize], strides: &[usize]) -> Result<Self> {
        let (data, layout) = (data.into_slice(), Layout::checked(shape, strides)?);
        if TensorArg::with_strides(&data, layout.shape, layout.strides).is_err() {
            return refuse(format!("{layout} reaches past {} elements", data.len()));
        }
        Ok(Self { data, layout })
    }
}

impl<'a, T: Pod> ViewMut<'a, T> {
    /// As [`TensorMutArg::new`].
    pub fn new(data: impl SliceMutArg<'a, T>, shape: &[usize]) -> Result<Self> {
        let data = data.into_slice_mut();
        Ok(Self { layout: Layout::checked(shape, &dense(shape, data.len())?)?, data })
    }

    /// As [`TensorMutArg::with_strides`].
    pub fn with_strides(data: impl SliceMutArg<'a, T>, shape: &[usize], strides: &[usize]) -> Result<Self> {
        let mut data = data.into_slice_mut();
        let layout = View::with_strides(&data, shape, strides)?.layout;
        if TensorMutArg::with_strides(&mut data, layout.shape, layout.strides).is_err() {
            return refuse(format!("it is written, but the axes of {shape:?} with strides {strides:?} interleave"));
        }
        Ok(Self { data, layout })
    }

    /// The same view for one call, so that this one can be used again.
    pub fn reborrow(&mut self) -> ViewMut<'_, T> {
        ViewMut { data: self.data.slice_mut(..), layout: self.layout }
    }
}

/// What can be read as a tensor. A buffer or a slice has one axis.
pub trait IntoView<'a> {
    /// What it holds.
    type Element: Pod;

    /// The tensor.
    fn into_view(self) -> View<'a, Self::Element>;
}

/// What can be written as a tensor. A buffer or a slice has one axis.
pub trait IntoViewMut<'a> {
    /// What it holds.
    type Element: Pod;

    /// The tensor.
    fn into_view_mut(self) -> ViewMut<'a, Self::Element>;
}

impl<'a, T: Pod> IntoView<'a> for View<'a, T> {
    type Element = T;

    fn into_view(self) -> Self {
        self
    }
}

impl<'a, T: Pod, const N: usize> IntoView<'a> for TensorArg<'a, T, N> {
    type Element = T;

    fn into_view(self) -> View<'a, T> {
        View { layout: Layout::of_tensor(self.shape(), self.strides()), data: self.into_data() }
    }
}

impl<'a, T: Pod> IntoView<'a> for Slice<'a, T> {
    type Element = T;

    fn into_view(self) -> View<'a, T> {
        View { layout: Layout::of(&[self.len()], &[1]), data: self }
    }
}

impl<'a, T: Pod> IntoView<'a> for &'a Buffer<T> {
    type Element = T;

    fn into_view(self) -> View<'a, T> {
        self.slice(..).into_view()
    }
}

impl<'a, T: Pod> IntoViewMut<'a> for ViewMut<'a, T> {
    type Element = T;

    fn into_view_mut(self) -> Self {
        self
    }
}

impl<'a, T: Pod, const N: usize> IntoViewMut<'a> for TensorMutArg<'a, T, N> {
    type Element = T;

    fn into_view_mut(self) -> ViewMut<'a, T> {
        ViewMut { layout: Layout::of_tensor(self.shape(), self.strides()), data: self.into_data() }
    }
}

impl<'a, T: Pod> IntoViewMut<'a> for SliceMut<'a, T> {
    type Element = T;

    fn into_view_mut(self) -> ViewMut<'a, T> {
        ViewMut { layout: Layout::of(&[self.len()], &[1]), data: self }
    }
}

impl<'a, T: Pod> IntoViewMut<'a> for &'a mut Buffer<T> {
    type Element = T;

    fn into_view_mut(self) -> ViewMut<'a, T> {
        self.slice_mut(..).into_view_mut()
    }
}
