//! How neighbouring lanes share the elements of one head.

use biplane::{
    prelude::*,
    tensor::{Tensor, TensorMut},
};

/// The elements that each lane has.
pub const HELD: usize = 8;
pub type Held<T> = Vector<T, HELD>;

/// A lane's elements are *runs* of 16 bytes, and the lanes' runs lie side by side.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Columns {
    /// A power of two.
    pub lanes: usize,
    /// The elements in a run.
    pub run: usize,
    /// Whether heads are whole runs.
    pub whole: bool,
    /// Whether they fill all the lanes.
    pub full: bool,
}

#[device]
impl Columns {
    fn column(self, lane: usize, element: usize) -> usize {
        (element / self.run * self.lanes + lane) * self.run + element % self.run
    }

    /// How many neighbours are all inside a head or all outside.
    fn together(self) -> usize {
        if self.whole { self.run } else { 1 }
    }

    /// States what [`nearest`](Self::nearest) needs of a tensor, so that no load is checked.
    pub fn expect<T>(self, tensor: Tensor<'_, T, 4>) {
        let (size, least) = (tensor.shape()[3], if self.full { self.lanes * HELD } else { self.together() });
        assert!(size >= least, "a head has {size} elements, not the {least} or more that the kernel is for");
    }

    /// A lane's elements of a row, or the nearest that the matrix has. It has a row.
    ///
    /// A branch round each load would take the conversion in with it, and then each would be awaited before the next.
    pub fn nearest<T: Float>(self, matrix: Tensor<'_, T, 2>, row: usize, lane: usize) -> Held<T> {
        let ([rows, size], together) = (matrix.shape(), self.together());
        Vector::from_fn(|element| {
            let first = self.column(lane, element / together * together);
            let first = if self.full { first } else { first.min(size - together) };
            matrix[[row.min(rows - 1), first + element % together]]
        })
    }

    /// A lane's elements, with zeros for those past the end of a head.
    pub fn cleared<T: Float>(self, held: Held<T>, size: usize, lane: usize) -> Held<T> {
        Vector::from_fn(|element| {
            let is_inside = self.full || self.column(lane, element / self.together() * self.together()) < size;
            if is_inside { held[element] } else { T::ZERO }
        })
    }

    /// Writes those of a lane's elements that the tensor has.
    pub fn store<T: Float>(self, tensor: &mut TensorMut<'_, T, 4>, at: [usize; 3], lane: usize, held: Held<T>) {
        #[unroll]
        for first in (0..HELD).step_by(self.together()) {
            let origin = [at[0], at[1], at[2], self.column(lane, first)];
            if let Some(mut run) = tensor.get_tile_mut(origin, [1, 1, 1, self.together()]) {
                #[unroll]
                for i in 0..self.together() {
                    run[[0, 0, 0, i]] = held[first + i];
                }
            }
        }
    }
}
