//! A number for each row of an accumulator, or for each column. A lane holds those of its own rows or columns.

use super::{FragmentType, MAX_SIDE, is_lowest_lane};
use crate::{
    Binary, Builder, Error, Scalar, Value,
    target::{Element, MatrixInstruction, Role},
};

/// The type of a line. Its value is a list of scalars.
#[derive(Clone, Copy, Debug)]
pub struct LineType {
    /// An accumulator that has this line.
    fragment: FragmentType,
    axis: usize,
}

impl LineType {
    /// The line for `len` rows (along axis 0) or columns (along axis 1).
    pub fn new(
        b: &Builder,
        element: Scalar,
        axis: usize,
        len: u32,
        rank: impl Fn(&MatrixInstruction) -> Option<u32>,
    ) -> Result<Self, Error> {
        let mut shape = [MAX_SIDE; 2];
        shape[axis] = len;
        let mut fragment = FragmentType::chosen(b, Role::C, (element, Element::of(element)), shape, rank)?;
        fragment.shape[1 - axis] = fragment.layout().shape()[1 - axis];
        Ok(Self { fragment, axis })
    }

    /// The places of lane 0's numbers, rising.
    fn slots(&self) -> Vec<u32> {
        let mut slots: Vec<_> = self.fragment.slot_positions().iter().map(|position| position[self.axis]).collect();
        crate::sort::by_key(&mut slots, Clone::clone);
        slots.dedup();
        slots
    }

    /// The number of scalars in each lane.
    pub fn count(&self) -> usize {
        self.slots().len()
    }

    /// The row or column, as `u64`, of each of this lane's numbers.
    pub fn positions(&self, b: &mut Builder) -> Vec<Value> {
        let lane = self.fragment.lane_position(b)[self.axis];
        self.slots().into_iter().map(|slot| b.binary_with(Binary::Add, lane, slot.into())).collect()
    }

    /// Whether this lane is the lowest of those that hold its numbers.
    pub fn is_first_holder(&self, b: &mut Builder) -> Value {
        is_lowest_lane(b, self.fragment.layout().lane_bits(self.axis))
    }

    /// For each of a lane's elements of an accumulator, which of its numbers is for that row or column. `None` if the
    /// accumulator is spread in another way.
    pub fn numbers_of(&self, fragment: &FragmentType) -> Option<Vec<usize>> {
        let slots = self.slots();
        let number = |position: [u32; 2]| slots.binary_search(&position[self.axis]).ok();
        (fragment.layout() == self.fragment.layout())
            .then(|| fragment.slot_positions().into_iter().map(number).collect())?
    }

    /// The bits in which the lanes that share a row or column differ, one at a time.
    pub fn sharing_bits(&self) -> impl Iterator<Item = u32> + use<> {
        let bits = self.fragment.layout().lane_bits(1 - self.axis);
        (0..u32::BITS).map(|bit| 1 << bit).filter(move |bit| bits & bit != 0)
    }
}
