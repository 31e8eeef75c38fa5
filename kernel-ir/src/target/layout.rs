//! How an operand of a matrix instruction is spread over a plane.

/// Which lane and slot holds each element of an operand. Each field is `[rows, columns]`: along an axis, the
/// operand is `outer` repeats of `thread` lanes that each hold `element` neighbours.
///
/// A lane's slots count through `element` row by row, then through `outer` column by column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// How often the lanes' pattern repeats.
    pub outer: [u32; 2],
    /// The lanes in that pattern.
    pub thread: [u32; 2],
    /// The difference in lane number between neighbours along the axis.
    pub tstrides: [u32; 2],
    /// The neighbours that each lane holds.
    pub element: [u32; 2],
}

impl Layout {
    /// The layout of the transposed operand.
    pub const fn transposed(self) -> Self {
        const fn swap([rows, columns]: [u32; 2]) -> [u32; 2] {
            [columns, rows]
        }
        Self {
            outer: swap(self.outer),
            thread: swap(self.thread),
            tstrides: swap(self.tstrides),
            element: swap(self.element),
        }
    }

    /// The operand's rows and columns.
    pub fn shape(&self) -> [u32; 2] {
        [0, 1].map(|axis| self.outer[axis] * self.thread[axis] * self.element[axis])
    }

    /// The number of elements in each lane.
    pub fn slots(&self) -> u32 {
        self.outer.iter().chain(&self.element).product()
    }

    /// The row and column of a slot of lane 0.
    pub fn slot_position(&self, slot: u32) -> [u32; 2] {
        let group = self.element[0] * self.element[1];
        let (outer, element) = (slot / group, slot % group);
        let outer = [outer % self.outer[0], outer / self.outer[0]];
        let element = [element / self.element[1], element % self.element[1]];
        [0, 1].map(|axis| outer[axis] * self.thread[axis] * self.element[axis] + element[axis])
    }

    /// The row and column of slot 0 of a lane. Add [`slot_position`](Self::slot_position) for other slots.
    pub fn lane_position(&self, lane: u32) -> [u32; 2] {
        [0, 1].map(|axis| lane / self.tstrides[axis].max(1) % self.thread[axis] * self.element[axis])
    }

    /// The lowest lane that holds a row and column, which may lie in a later repeat of the operand.
    pub fn lane_of(&self, position: [u32; 2]) -> u32 {
        [0, 1].map(|axis| position[axis] / self.element[axis] % self.thread[axis] * self.tstrides[axis]).iter().sum()
    }

    /// The bits of a lane's number that say where it is along an axis.
    pub fn lane_bits(&self, axis: usize) -> u32 {
        (self.thread[axis] - 1) * self.tstrides[axis]
    }
}
