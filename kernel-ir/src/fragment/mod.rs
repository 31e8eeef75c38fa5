//! Matrices that a plane holds in registers, tiled from one of the target's instructions.

pub mod choice;
mod exchange;
mod line;
mod memory;
mod product;

pub use line::LineType;
pub use memory::Window;
pub(crate) use memory::{LanePosition, Place, TilePlace};
pub use product::multiply_accumulate;

use crate::{
    Binary, Builder, Compare, Error, Index, Pure, Scalar, Type, Value,
    target::{Element, Layout, MatrixInstruction, Role},
};

/// A fragment's sides are multiples of this on every target, so that code is portable.
const SIDE_STEP: u32 = 16;
/// So is a factor's depth, in bytes.
const DEPTH_STEP_BYTES: u32 = 32;
const MAX_SIDE: u32 = 256;

/// Which elements of a matrix are neighbours in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Major {
    /// Those of a row.
    Row,
    /// Those of a column.
    Column,
}

impl Major {
    /// Reorders `[row, column]` to `[which line of memory, where in the line]`.
    pub(crate) fn order<T>(self, [row, column]: [T; 2]) -> [T; 2] {
        if self == Self::Row { [row, column] } else { [column, row] }
    }
}

/// The type of a fragment. Its value is a list of vectors, its *parts*: one for each operand of the instruction, row
/// by row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FragmentType {
    instruction: &'static MatrixInstruction,
    role: Role,
    element: Scalar,
    /// An accumulator may have a type that no instruction has.
    kind: Option<Element>,
    shape: [u32; 2],
}

impl FragmentType {
    /// The fragment of `[rows, columns]` on the target's best instruction for it.
    pub fn new(b: &Builder, role: Role, element: Scalar, shape: [u32; 2]) -> Result<Self, Error> {
        Self::chosen(b, role, (element, Element::of(element)), shape, choice::best)
    }

    /// The fragment on the instruction that [ranks](choice::Rank) first. Its element is what the IR holds, and what that means.
    pub fn chosen(
        b: &Builder,
        role: Role,
        (element, kind): (Scalar, Option<Element>),
        shape @ [rows, columns]: [u32; 2],
        rank: impl Fn(&MatrixInstruction) -> Option<u32>,
    ) -> Result<Self, Error> {
        let (target, at) = (b.kernel().target, || b.location().clone());
        let name = || kind.map_or(element.to_string(), |kind| kind.to_string());
        let depth = [columns, rows, DEPTH_STEP_BYTES][role as usize];
        if !shape.iter().all(|side| side.is_multiple_of(SIDE_STEP) && (1..=MAX_SIDE).contains(side))
            || !(depth * element.bytes()).is_multiple_of(DEPTH_STEP_BYTES)
        {
            return Err(Error::FragmentShape { at: at(), element: name(), rows, columns });
        }
        let candidates = target.matrix_instructions.iter().filter_map(|&instruction| {
            let native = choice::layout(instruction, role).shape();
            // An accumulator that no instruction adds to can still be converted and stored.
            let same = kind.is_some_and(|kind| choice::takes(instruction, role, kind));
            let fits = (same || role == Role::C) && [0, 1].iter().all(|&axis| shape[axis].is_multiple_of(native[axis]));
            Some(((!same, rank(instruction).filter(|_| fits)?), instruction))
        });
        match candidates.min_by_key(|candidate| candidate.0) {
            Some((_, instruction)) => Ok(Self { instruction, role, element, kind, shape }),
            None => Err(Error::NoMatrixInstruction { at: at(), target, element: name(), rows, columns }),
        }
    }

    /// The type of each element.
    pub fn element(&self) -> Scalar {
        self.element
    }

    /// The type of each part.
    pub fn part_type(&self) -> Type {
        Type::Vector(self.element, self.layout().slots() as u8)
    }

    /// The number of parts.
    pub fn part_count(&self) -> usize {
        self.tiles().iter().product()
    }

    /// The type of each part, in turn.
    pub fn part_types(&self) -> Vec<Type> {
        vec![self.part_type(); self.part_count()]
    }

    /// How each part is spread over the plane.
    pub fn layout(&self) -> Layout {
        choice::layout(self.instruction, self.role)
    }

    /// The type with the same layout and another element.
    pub fn holding(self, element: Scalar) -> Self {
        Self { element, kind: Element::of(element), ..self }
    }

    fn tiles(&self) -> [usize; 2] {
        let native = self.layout().shape();
        [0, 1].map(|axis| (self.shape[axis] / native[axis]) as usize)
    }

    /// The row and column of each element that lane 0 holds, part by part.
    pub(crate) fn slot_positions(&self) -> Vec<[u32; 2]> {
        let (layout, across) = (self.layout(), self.tiles()[1] as u32);
        let position = |(part, slot): (u32, u32)| {
            let (tile, within) = ([part / across, part % across], layout.slot_position(slot));
            [0, 1].map(|axis| tile[axis] * layout.shape()[axis] + within[axis])
        };
        (0..self.part_count() as u32)
            .flat_map(|part| (0..layout.slots()).map(move |slot| (part, slot)))
            .map(position)
            .collect()
    }

    /// What to add to lane 0's rows and columns for this lane, as `u64`. It has no bit in common with any of them.
    fn lane_position(&self, b: &mut Builder) -> [Value; 2] {
        let (layout, lane) = (self.layout(), b.index(Index::Lane));
        [0, 1].map(|axis| {
            let steps = b.binary_with(Binary::Div, lane, layout.tstrides[axis].max(1).into());
            let thread = b.binary_with(Binary::Rem, steps, layout.thread[axis].into());
            let position = b.binary_with(Binary::Mul, thread, layout.element[axis].into());
            b.convert(position, Scalar::U64)
        })
    }

    /// The row and column, as `u64`, of each of this lane's [elements](Self::elements).
    pub fn positions(&self, b: &mut Builder) -> Vec<[Value; 2]> {
        let lane = self.lane_position(b);
        let place = |slot: [u32; 2]| [0, 1].map(|axis| b.binary_with(Binary::Add, lane[axis], slot[axis].into()));
        self.slot_positions().into_iter().map(place).collect()
    }

    /// The scalars that this lane holds.
    pub fn elements(&self, b: &mut Builder, parts: &[Value]) -> Vec<Value> {
        let count = self.layout().slots() as u8;
        let slots = parts.iter().flat_map(|&part| (0..count).map(move |slot| (part, slot)));
        slots.map(|(part, slot)| b.pure(Pure::Extract(slot), &[part], self.element.into())).collect()
    }

    /// The parts that hold these [elements](Self::elements).
    pub fn assemble(&self, b: &mut Builder, elements: &[Value]) -> Vec<Value> {
        elements
            .chunks(self.layout().slots() as usize)
            .map(|part| b.pure(Pure::Vector, part, self.part_type()))
            .collect()
    }

    /// The fragment with `value` everywhere.
    pub fn fill(&self, b: &mut Builder, value: Value) -> Vec<Value> {
        self.assemble(b, &vec![value; self.part_count() * self.layout().slots() as usize])
    }
}

/// Whether this lane is the lowest of those that agree with it in these bits of their numbers.
fn is_lowest_lane(b: &mut Builder, bits: u32) -> Value {
    let (lane, others) = (b.index(Index::Lane), (b.kernel().target.plane_width - 1) & !bits);
    let (rest, zero) = (b.binary_with(Binary::And, lane, others.into()), b.constant(0_u32));
    b.compare(Compare::Eq, rest, zero)
}
