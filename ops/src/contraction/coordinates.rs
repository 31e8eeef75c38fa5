//! An element's index along each axis of its tensor, for closures.

use crate::tiled::At;
use biplane::{device, tensor::Strided};
use std::array;

/// Turns a closure's [`At`] into the element's indices in its own tensor. The closure captures it.
///
/// Each index that is used costs up to a division for each slower axis, whereas the fields of an `At` are free. The
/// tensor's axes must not interleave, as those of a result never do. Along a broadcast axis the index is zero.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Coordinates<const N: usize> {
    /// From the greatest to the least, with `usize::MAX` for an axis along which the offset never changes.
    strides: [usize; N],
    /// Where each axis is among those.
    places: [u8; N],
}

impl<const N: usize> Coordinates<N> {
    /// For the elements of a tensor.
    pub fn new<S>(tensor: &Strided<S, N>) -> Self {
        let (shape, strides) = (tensor.shape(), tensor.strides());
        let stride = |axis: usize| if shape[axis] > 1 && strides[axis] > 0 { strides[axis] } else { usize::MAX };
        let (mut order, mut places): ([_; N], _) = (array::from_fn(|axis| axis), [0; N]);
        order.sort_by_key(|&axis| std::cmp::Reverse(stride(axis)));
        order.iter().zip(0..).for_each(|(&axis, place)| places[axis] = place);
        Self { strides: order.map(stride), places }
    }
}

#[device]
impl<const N: usize> Coordinates<N> {
    /// The element's index along each axis.
    #[allow(clippy::needless_range_loop, reason = "the counters are constants once the loops are unrolled")]
    pub fn of(&self, at: At) -> [usize; N] {
        let (mut rest, mut indices) = (at.offset, [0; N]);
        #[unroll]
        for place in 0..N {
            let index = rest / self.strides[place].max(1);
            rest -= index * self.strides[place];
            #[unroll]
            for axis in 0..N {
                indices[axis] = if usize::from(self.places[axis]) == place { index } else { indices[axis] };
            }
        }
        indices
    }
}
