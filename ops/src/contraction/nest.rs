//! An operation on particular tensors: loops with extents and strides, which is all that a schedule needs.

use super::{Body, Operation, maps::Term, shapes::range, view::Layout};
use crate::{
    Result,
    fallback::Choice,
    tiled::{self, Problem, Side, Window},
};

/// Which tensors a loop indexes. The order is that of [`Nest::sizes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Both operands and the result.
    Batch,
    /// The result, but not the second operand.
    Row,
    /// The result and the second operand alone.
    Column,
    /// Not the result.
    Reduced,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Loop {
    pub extent: usize,
    pub role: Role,
    /// In the two operands and the result. Like the starts they wrap, which leaves each real element's offset right.
    pub strides: [isize; 3],
    /// What a step adds to the row-major index over the loops of its role.
    pub weight: usize,
    /// What it adds to the position along each padded axis.
    pub shifts: [isize; super::MOST_PADDED_AXES],
}

impl Loop {
    pub fn is_padded(&self) -> bool {
        self.shifts != [0; _]
    }
}

/// An axis of the first operand that the loops can leave.
#[derive(Clone, Copy, Debug)]
pub(super) struct PaddedAxis {
    /// The position when every counter is zero.
    pub start: isize,
    pub len: usize,
    pub stride: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Nest {
    /// In the order of the maps.
    pub loops: Vec<Loop>,
    /// The offset in each tensor when every counter is zero.
    pub starts: [isize; 3],
    pub padded: Vec<PaddedAxis>,
    /// One more than the offset of each tensor's last element.
    pub reaches: [usize; 3],
    pub body: Body,
    pub has_two_operands: bool,
}

impl Nest {
    /// With one operand, the second layout means nothing. For the plainest schedule, an axis with padding counts as
    /// padded even if the loops stay within it.
    pub fn new(operation: &Operation, layouts: &[Layout; 3], choice: Choice) -> Result<Self> {
        let maps = operation.maps();
        let has_two_operands = maps.operands().len() == 2;
        let slots: &[usize] = if has_two_operands { &[0, 1, 2] } else { &[0, 2] };
        let mapped = slots.iter().enumerate().map(|(tensor, &slot)| operation.as_mapped(tensor, &layouts[slot]));
        let mapped = mapped.collect::<Result<Vec<_>>>()?;
        let extents = operation.extents(&mapped.iter().map(Layout::shape).collect::<Vec<_>>())?;

        let role = |position| {
            let uses = |tensor: usize| maps.tensors[tensor].iter().any(|index| index.uses(position));
            match (uses(0), has_two_operands && uses(1), uses(slots.len() - 1)) {
                (.., false) => Role::Reduced,
                (true, true, _) => Role::Batch,
                (false, true, _) => Role::Column,
                (_, false, _) => Role::Row,
            }
        };
        let loops = extents.iter().enumerate();
        let loops =
            loops.map(|(at, &extent)| Loop { extent, role: role(at), strides: [0; 3], weight: 0, shifts: [0; _] });
        let mut nest = Self {
            loops: loops.collect(),
            starts: [0; 3],
            padded: Vec::new(),
            reaches: [0; 3],
            body: operation.body(),
            has_two_operands,
        };
        for ((map, layout), &slot) in maps.tensors.iter().zip(&mapped).zip(slots) {
            nest.reaches[slot] = layout.reach();
            for (axis, index) in map.iter().enumerate() {
                let len = layout.shape()[axis];
                let stride = if len > 1 { layout.strides()[axis] } else { 0 };
                let before = if slot == 0 { operation.padding()[axis][0] as isize } else { 0 };
                let start = index.constant as isize - before;
                let advance =
                    |total: &mut isize, by: isize| *total = total.wrapping_add(by.wrapping_mul(stride as isize));
                advance(&mut nest.starts[slot], start);
                for &Term { position, factor } in &index.terms {
                    advance(&mut nest.loops[position].strides[slot], factor as isize);
                }
                let [least, greatest] = range(index, |position| extents[position]).map(|end| end - before as i128);
                let is_padded = match choice {
                    Choice::Best => !extents.contains(&0) && (least < 0 || greatest >= len as i128),
                    Choice::Plainest => slot == 0 && operation.padding()[axis] != [0; 2],
                };
                if is_padded {
                    index
                        .terms
                        .iter()
                        .for_each(|term| nest.loops[term.position].shifts[nest.padded.len()] = term.factor as isize);
                    nest.padded.push(PaddedAxis { start, len, stride });
                }
            }
        }
        let mut weights = [1_usize; 4];
        for each in nest.loops.iter_mut().rev() {
            each.weight = weights[each.role as usize];
            weights[each.role as usize] = each.weight.saturating_mul(each.extent);
        }
        Ok(nest)
    }

    pub fn of_role(&self, role: Role) -> impl Iterator<Item = &Loop> {
        self.loops.iter().filter(move |each| each.role == role)
    }

    /// The points of the batch, of m, of n and of k. They saturate only if one of them is zero.
    pub fn sizes(&self) -> [usize; 4] {
        let size = |role| self.of_role(role).map(|each| each.extent).fold(1, usize::saturating_mul);
        [Role::Batch, Role::Row, Role::Column, Role::Reduced].map(size)
    }

    /// The number of the result's elements.
    pub fn results(&self) -> usize {
        self.sizes()[..3].iter().copied().fold(1, usize::saturating_mul)
    }

    /// The same without the loops that run once, and with one loop for those of a role that run on from each other.
    pub fn simplified(&self) -> Self {
        let mut loops = Vec::<Loop>::new();
        for inner in self.loops.iter().filter(|each| each.extent != 1) {
            let continues = |outer: &&mut Loop| {
                let span = inner.strides.map(|stride| stride.wrapping_mul(inner.extent as isize));
                outer.strides == span && !outer.is_padded() && !inner.is_padded()
            };
            match loops.iter_mut().rfind(|outer| outer.role == inner.role).filter(continues) {
                Some(outer) => *outer = Loop { extent: outer.extent.saturating_mul(inner.extent), ..*inner },
                None => loops.push(*inner),
            }
        }
        Self { loops, ..self.clone() }
    }

    /// Whether it sums products, with strides that go forward.
    pub fn is_product(&self) -> bool {
        let goes_forward = |each: &Loop| each.strides.iter().all(|&stride| stride >= 0);
        self.body == Body::Sum && self.has_two_operands && self.loops.iter().all(goes_forward)
    }

    /// As the tiled schedules take it, if they can.
    pub fn problem(&self, tf32: bool) -> Option<Problem> {
        let mut windows = Vec::new();
        let mut start = 0_isize;
        for (which, axis) in self.padded.iter().enumerate() {
            let mover = |role| self.of_role(role).enumerate().find(|(_, each)| each.shifts[which] != 0);
            let ((output, across), (filter, within)) = (mover(Role::Row)?, mover(Role::Reduced)?);
            let [stride, dilation] = [across, within].map(|each| usize::try_from(each.shifts[which]).ok());
            let (stride, dilation, padding) = (stride?, dilation?, usize::try_from(-axis.start).ok()?);
            start = start.checked_sub(padding.checked_mul(axis.stride)?.try_into().ok()?)?;
            let (size, step) = (axis.len, axis.stride);
            windows.push(Window { side: Side::Left, output, filter, stride, dilation, padding, size, step });
        }
        let group = |role| {
            let lower = |each: &Loop| tiled::Loop { extent: each.extent, strides: each.strides.map(|by| by as usize) };
            self.of_role(role).map(lower).collect()
        };
        let [batch, m, n, k] = [Role::Batch, Role::Row, Role::Column, Role::Reduced].map(group);
        (self.is_product() && self.starts == [start, 0, 0]).then_some(Problem { batch, m, n, k, windows, tf32 })
    }
}
