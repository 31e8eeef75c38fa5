//! Tuples of tensors, on the host.

use super::{Plan, Sink, Source};
use crate::{Result, expect_shape};
use biplane::{
    Buffer, Slice, SliceMut, StructArg,
    bytemuck::Pod,
    tensor::{Tensor, TensorArg, TensorMut, TensorMutArg},
};

/// What an operation reads: a [`TensorArg`], a borrow of a buffer or slice, `()`, or a tuple of two to six of these.
///
/// Tuples nest, so there may be any number of tensors, each with its own type of element. They are broadcast to `N`
/// axes as NumPy's are.
pub trait Inputs<const N: usize> {
    /// What a closure gets for one position: an element, or a tuple like this one.
    type Item: Copy;
    #[doc(hidden)]
    type Views: Operands<N, InKernel: Source<N, Item = Self::Item>>;

    /// Lengthens the axes of length 1 to those of the tensors.
    #[doc(hidden)]
    fn stretch(&self, shape: &mut [usize; N]);

    #[doc(hidden)]
    fn views(self, shape: [usize; N]) -> Result<Self::Views>;
}

/// What an operation writes: a [`TensorMutArg`], a mutable borrow of a buffer or slice, or a tuple of two to six of
/// these. All have the same shape.
pub trait Outputs<const N: usize> {
    /// What a closure gives for one position: an element, or a tuple like this one.
    type Item: Copy;
    #[doc(hidden)]
    type Views: Operands<N, InKernel: Sink<N, Item = Self::Item>>;

    #[doc(hidden)]
    fn views(self) -> Result<Self::Views>;
}

/// Views with `N` axes each, which a kernel can take.
pub trait Operands<const N: usize>: StructArg<Self::InKernel> + Sized {
    type InKernel;

    fn add_to(&self, list: &mut Vec<Operand<N>>);

    /// The same views for one launch, so that these can be used again.
    fn reborrow(&mut self) -> impl Operands<N, InKernel = Self::InKernel>;

    /// The same elements, on the plan's axes.
    fn arrange(self, plan: &Plan<N>) -> Result<Self>;

    fn list(&self) -> Vec<Operand<N>> {
        let mut list = Vec::new();
        self.add_to(&mut list);
        list
    }
}

/// What a schedule depends on, of one tensor.
#[derive(Clone, Copy)]
pub struct Operand<const N: usize> {
    pub shape: [usize; N],
    /// Zero along axes of length 1.
    pub strides: [usize; N],
    pub element_bytes: usize,
    pub(super) is_aligned: bool,
}

impl<const N: usize> Operand<N> {
    pub fn of<T: Pod>(view: TensorArg<'_, T, N>) -> Self {
        const { assert!(N > 0, "a tensor here needs an axis: give a single number the shape [1]") };
        let (shape, strides) = (view.shape(), view.strides());
        let strides = std::array::from_fn(|axis| if shape[axis] > 1 { strides[axis] } else { 0 });
        Self { shape, strides, element_bytes: size_of::<T>(), is_aligned: view.into_data().is_aligned() }
    }

    /// Whether each run of `len` elements along this axis is one aligned piece of memory.
    pub fn has_runs(&self, axis: usize, len: usize) -> bool {
        let fits = |other: usize| other == axis || self.strides[other].is_multiple_of(len);
        self.is_aligned && self.strides[axis] == 1 && (0..N).all(fits)
    }

    /// The axis along which neighbours are nearest in memory, if it has two elements.
    pub fn nearest_axis(&self) -> Option<usize> {
        (0..N).rev().filter(|&axis| self.strides[axis] > 0).min_by_key(|&axis| self.strides[axis])
    }
}

/// Inputs of one axis, with their length.
pub fn line<I: Inputs<1>>(inputs: I) -> Result<(usize, I::Views)> {
    let mut shape = [1];
    inputs.stretch(&mut shape);
    Ok((shape[0], inputs.views(shape)?))
}

/// The shape that all the outputs must have.
pub fn common_shape<const N: usize>(operation: &'static str, outputs: &[Operand<N>]) -> Result<[usize; N]> {
    outputs.iter().try_for_each(|output| expect_shape(operation, "out", &output.shape, &outputs[0].shape))?;
    Ok(outputs[0].shape)
}

impl<T: Pod, const N: usize> Operands<N> for TensorArg<'_, T, N> {
    type InKernel = Tensor<'static, T, N>;

    fn add_to(&self, list: &mut Vec<Operand<N>>) {
        list.push(Operand::of(*self));
    }

    fn reborrow(&mut self) -> impl Operands<N, InKernel = Self::InKernel> {
        *self
    }

    fn arrange(self, plan: &Plan<N>) -> Result<Self> {
        let arranged = plan.arrange(&Operand::of(self));
        Ok(self.restride(arranged.shape, arranged.strides)?)
    }
}

impl<T: Pod, const N: usize> Operands<N> for TensorMutArg<'_, T, N> {
    type InKernel = TensorMut<'static, T, N>;

    fn add_to(&self, list: &mut Vec<Operand<N>>) {
        list.push(Operand::of(self.view()));
    }

    fn reborrow(&mut self) -> impl Operands<N, InKernel = Self::InKernel> {
        TensorMutArg::reborrow(self)
    }

    fn arrange(self, plan: &Plan<N>) -> Result<Self> {
        let arranged = plan.arrange(&Operand::of(self.view()));
        Ok(self.restride(arranged.shape, arranged.strides)?)
    }
}

fn stretch(shape: &mut [usize], own: &[usize]) {
    shape.iter_mut().rev().zip(own.iter().rev()).filter(|(len, _)| **len == 1).for_each(|(len, own)| *len = *own);
}

impl<'a, T: Pod, const M: usize, const N: usize> Inputs<N> for TensorArg<'a, T, M> {
    type Item = T;
    type Views = TensorArg<'a, T, N>;

    fn stretch(&self, shape: &mut [usize; N]) {
        stretch(shape, &self.shape());
    }

    fn views(self, shape: [usize; N]) -> Result<Self::Views> {
        Ok(self.broadcast(shape)?)
    }
}

impl<T: Pod, const N: usize> Outputs<N> for TensorMutArg<'_, T, N> {
    type Item = T;
    type Views = Self;

    fn views(self) -> Result<Self> {
        Ok(self)
    }
}

macro_rules! lines {
    ($($read:ty, $written:ty;)*) => {$(
        impl<'a, T: Pod, const N: usize> Inputs<N> for &'a $read {
            type Item = T;
            type Views = TensorArg<'a, T, N>;

            fn stretch(&self, shape: &mut [usize; N]) {
                stretch(shape, &[self.len()]);
            }

            fn views(self, shape: [usize; N]) -> Result<Self::Views> {
                TensorArg::new(self, [self.len()])?.views(shape)
            }
        }

        impl<'a, T: Pod> Outputs<1> for &'a mut $written {
            type Item = T;
            type Views = TensorMutArg<'a, T, 1>;

            fn views(self) -> Result<Self::Views> {
                let len = self.len();
                Ok(TensorMutArg::new(self, [len])?)
            }
        }
    )*};
}

lines! {
    Buffer<T>, Buffer<T>;
    Slice<'_, T>, SliceMut<'_, T>;
}

macro_rules! tuples {
    ($(($($index:tt $ty:ident)*))*) => {$(
        #[allow(unused_variables, reason = "the empty tuple has no use for them")]
        impl<$($ty: Operands<N>,)* const N: usize> Operands<N> for ($($ty,)*) {
            type InKernel = ($($ty::InKernel,)*);

            fn add_to(&self, list: &mut Vec<Operand<N>>) {
                $(self.$index.add_to(list);)*
            }

            #[allow(clippy::unused_unit, reason = "it is the empty tuple")]
            fn reborrow(&mut self) -> impl Operands<N, InKernel = Self::InKernel> {
                ($(self.$index.reborrow(),)*)
            }

            fn arrange(self, plan: &Plan<N>) -> Result<Self> {
                Ok(($(self.$index.arrange(plan)?,)*))
            }
        }

        #[allow(unused_variables, reason = "the empty tuple has no use for them")]
        impl<$($ty: Inputs<N>,)* const N: usize> Inputs<N> for ($($ty,)*) {
            type Item = ($($ty::Item,)*);
            type Views = ($($ty::Views,)*);

            fn stretch(&self, shape: &mut [usize; N]) {
                $(self.$index.stretch(shape);)*
            }

            fn views(self, shape: [usize; N]) -> Result<Self::Views> {
                Ok(($(self.$index.views(shape)?,)*))
            }
        }

        tuples!(@written $($index $ty)*);
    )*};
    (@written) => {};
    (@written $($index:tt $ty:ident)+) => {
        impl<$($ty: Outputs<N>,)* const N: usize> Outputs<N> for ($($ty,)*) {
            type Item = ($($ty::Item,)*);
            type Views = ($($ty::Views,)*);

            fn views(self) -> Result<Self::Views> {
                Ok(($(self.$index.views()?,)*))
            }
        }
    };
}

tuples!(() (0 A 1 B) (0 A 1 B 2 C) (0 A 1 B 2 C 3 D) (0 A 1 B 2 C 3 D 4 E) (0 A 1 B 2 C 3 D 4 E 5 F));
