//! Where a matrix lies in a slice, for copies of its tiles.

use crate::{
    argument::{Argument, Sink},
    device,
};
use biplane_front::Intrinsic;
use biplane_ir::{
    Value,
    asynchronous::{AXES, Window},
};
use std::marker::PhantomData;

/// No slice is so long.
const UNKNOWN: usize = usize::MAX;

/// Where a matrix lies in a slice, perhaps as one layer of a tensor with up to five axes. All numbers count elements.
///
/// [`Tensor::matrix`](crate::tensor::Tensor::matrix) gives the one for a tensor's last two axes.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    /// The length of a slice that all its layers are known to lie in.
    known_len: usize,
    start: usize,
    /// Columns, rows, and then axes of layers, of which the latest is the last.
    sizes: [usize; 5],
    strides: [usize; 5],
    layer: [usize; 3],
    /// Keeps `#[device]` from passing each field as a plain number.
    own_passing: PhantomData<Self>,
}

#[device]
impl View {
    /// A matrix whose rows follow each other, from the start of the slice.
    pub fn new(rows: usize, columns: usize) -> Self {
        let (sizes, strides) = ([columns, rows, 1, 1, 1], [1, columns, 0, 0, 0]);
        Self { known_len: UNKNOWN, start: 0, sizes, strides, layer: [0; 3], own_passing: PhantomData }
    }

    /// The same, with its first element at this position of the slice.
    pub fn with_start(self, start: usize) -> Self {
        Self { known_len: UNKNOWN, start, ..self }
    }

    /// The same, with rows that are `stride` apart. Rows of neighbouring elements must not overlap.
    pub fn with_stride(self, stride: usize) -> Self {
        let [step, _, first, second, third] = self.strides;
        Self { known_len: UNKNOWN, strides: [step, stride, first, second, third], ..self }
    }

    /// The same, with columns that are `stride` apart. Unless the compiler knows that to be 1, as it does of a
    /// constant, a tensor's stride and a view that is an argument, copies go element by element.
    pub fn with_column_stride(self, stride: usize) -> Self {
        let [_, rows, first, second, third] = self.strides;
        Self { known_len: UNKNOWN, strides: [stride, rows, first, second, third], ..self }
    }

    /// One of `layers` such matrices, which are `layer_stride` apart. One past the last has no elements.
    ///
    /// Each call adds an axis, up to three: a head, say, and then a batch.
    pub fn layer(self, layer: usize, layers: usize, layer_stride: usize) -> Self {
        let (sizes, strides, index) = (self.sizes, self.strides, self.layer);
        assert!(sizes[2] == 1, "a view has at most three axes of layers");
        Self {
            known_len: UNKNOWN,
            sizes: [sizes[0], sizes[1], sizes[3], sizes[4], layers],
            strides: [strides[0], strides[1], strides[3], strides[4], layer_stride],
            // The axis that makes room has one layer, and may have been asked for another.
            layer: [index[1], index[2], if index[0] == 0 { layer } else { layers }],
            ..self
        }
    }

    /// The caller has checked that every layer lies in a slice of this length.
    pub(crate) fn known_within(self, len: usize) -> Self {
        Self { known_len: len, ..self }
    }
}

/// A kernel is compiled for whether a row's elements are neighbours, and for which axes have several layers.
impl Argument for View {
    #[inline]
    fn push(value: Option<&Self>, sink: &mut impl Sink) {
        let Self { known_len, start, sizes, strides, layer, .. } = value.copied().unwrap_or(Self::new(0, 0));
        [known_len, start, sizes[0], sizes[1]].into_iter().for_each(|number| sink.put(number.into()));
        [sizes[2], sizes[3], sizes[4], strides[0]].into_iter().for_each(|number| sink.put_stride(number));
        strides[1..].iter().chain(&layer).for_each(|&number| sink.put(number.into()));
    }
}

/// The IR's operands for a slice, a view and a corner, which are the arguments from `first` on.
pub(crate) fn window(call: &Intrinsic<'_>, first: usize) -> Vec<Value> {
    let [slice, view, corner] = [0, 1, 2].map(|position| call.arg(first + position));
    let list = |from: usize| std::array::from_fn(|axis| view[from + axis]);
    let layer = &view[2 + 2 * AXES..];
    let window = Window {
        data: slice[0],
        len: slice[1],
        known_len: view[0],
        start: view[1],
        sizes: list(2),
        strides: list(2 + AXES),
        corner: [corner[1], corner[0], layer[0], layer[1], layer[2]],
    };
    window.operands()
}
