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

    /// A lane's elements of a row, with zeros outside the matrix.
    pub fn load<T: Float>(self, matrix: Tensor<'_, T, 2>, row: usize, lane: usize) -> Held<T> {
        let mut held = Held::<T>::splat(T::ZERO);
        #[unroll]
        for first in (0..HELD).step_by(self.together()) {
            if let Some(run) = matrix.get_tile([row, self.column(lane, first)], [1, self.together()]) {
                #[unroll]
                for i in 0..self.together() {
                    held[first + i] = run[[0, i]];
                }
            }
        }
        held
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
