//! Where a view's elements are. Each layout that a checked method gives has only elements of the one before.

#![allow(clippy::needless_range_loop, reason = "each loop indexes several arrays by axis")]

use crate::{device, view::View};
use std::array;

#[device]
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout<const N: usize> {
    /// The offset of the first element. In a view with none, it means nothing.
    pub start: usize,
    pub shape: [usize; N],
    pub strides: [usize; N],
}

#[device]
impl<const N: usize> Layout<N> {
    /// Row-major, and its number of elements, which saturates.
    pub fn dense(shape: [usize; N]) -> (Self, usize) {
        let (mut strides, mut count) = ([0; N], 1_usize);
        #[unroll]
        for back in 0..N {
            strides[N - 1 - back] = count;
            count = count.saturating_mul(shape[N - 1 - back]);
        }
        (Self { start: 0, shape, strides }, count)
    }

    /// Row-major, over the first of `len` elements.
    pub fn over(shape: [usize; N], len: usize) -> Self {
        let (layout, count) = Self::dense(shape);
        assert!(count <= len, "a tensor of shape {shape:?} does not fit a slice of length {len}");
        layout
    }

    pub fn offset(self, index: [usize; N]) -> usize {
        let mut offset = self.start;
        #[unroll]
        for axis in 0..N {
            offset = offset.wrapping_add(index[axis].wrapping_mul(self.strides[axis]));
        }
        offset
    }

    pub fn contains(self, index: [usize; N]) -> bool {
        let mut inside = true;
        #[unroll]
        for axis in 0..N {
            inside &= index[axis] < self.shape[axis];
        }
        inside
    }

    fn check_axis(self, axis: usize, index: usize) {
        let len = self.shape[axis];
        assert!(index < len, "index out of bounds: axis {axis} has length {len} but the index is {index}");
    }

    pub fn checked_offset(self, index: [usize; N]) -> usize {
        #[unroll]
        for axis in 0..N {
            self.check_axis(axis, index[axis]);
        }
        self.offset(index)
    }

    pub fn has_tile(self, origin: [usize; N], shape: [usize; N]) -> bool {
        let mut inside = true;
        #[unroll]
        for axis in 0..N {
            inside &= origin[axis].saturating_add(shape[axis]) <= self.shape[axis];
        }
        inside
    }

    pub fn unchecked_tile(self, origin: [usize; N], shape: [usize; N]) -> Self {
        Self { start: self.offset(origin), shape, strides: self.strides }
    }

    pub fn tile(self, origin: [usize; N], shape: [usize; N]) -> Self {
        #[unroll]
        for axis in 0..N {
            let (first, count, len) = (origin[axis], shape[axis], self.shape[axis]);
            assert!(
                first.saturating_add(count) <= len,
                "tile out of bounds: axis {axis} has length {len} but the tile takes {count} from {first}"
            );
        }
        self.unchecked_tile(origin, shape)
    }

    /// The same layout, with a start that the compiler sees to be a multiple.
    pub fn aligned_to(self, multiple: usize) -> Self {
        let start = self.start;
        assert!(start.is_multiple_of(multiple), "a view starts at element {start}, which is no multiple of {multiple}");
        Self { start: start / multiple * multiple, ..self }
    }

    /// The last two axes at an index of the others. The layout lies in a slice of length `len`.
    pub fn matrix<const M: usize>(self, layer: [usize; M], len: usize) -> View {
        const { assert!(M + 2 == N && M <= 3, "a matrix is the last two of two to five axes; the others need indices") };
        let mut view = View::new(self.shape[M], self.shape[M + 1])
            .with_start(self.start)
            .with_stride(self.strides[M])
            .with_column_stride(self.strides[M + 1]);
        #[unroll]
        for back in 0..M {
            let axis = M - 1 - back;
            view = view.layer(layer[axis], self.shape[axis], self.strides[axis]);
        }
        view.known_within(len)
    }

    pub fn select<const M: usize>(self, axis: usize, index: usize) -> Layout<M> {
        self.check_axis(axis, index);
        self.unchecked_select::<M>(axis, index)
    }

    pub fn unchecked_select<const M: usize>(self, axis: usize, index: usize) -> Layout<M> {
        const { assert!(M + 1 == N, "selecting from a tensor leaves one axis fewer") };
        Layout {
            start: self.start.wrapping_add(index.wrapping_mul(self.strides[axis])),
            shape: array::from_fn(|kept| self.shape[kept + usize::from(kept >= axis)]),
            strides: array::from_fn(|kept| self.strides[kept + usize::from(kept >= axis)]),
        }
    }
}
