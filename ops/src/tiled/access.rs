//! How each operand can be moved: in what runs, and whether a copy engine can describe it.

use super::{
    Task,
    kernel::{Access, Mapped},
    nest::{BATCH, GROUPS_OF, K, RESULT},
    task::Memory,
};
use crate::chunk;
use std::cmp::Reverse;

/// The longest side, and stride, of a matrix in a tensor map.
pub(super) const MAX_MAPPED: usize = (1 << 30) - 1;

impl Task {
    /// The widest runs of an operand, along whichever of its groups has them.
    pub(super) fn access(&self, operand: usize) -> Access {
        let (groups, Memory { is_padded, .. }) = (GROUPS_OF[operand], self.memory[operand]);
        // Narrow accesses still coalesce where threads take neighbours.
        let [outer, inner] = groups.map(|group| {
            let first = self.nest.groups[group].first();
            (
                self.width(operand, group),
                first.map(|axis| (Reverse(axis.strides[operand].wrapping_sub(1)), axis.extent.min(32))),
            )
        });
        let [outer_is_even, inner_is_even] = groups.map(|group| self.nest.stride(group, operand).is_some());
        Access { width: outer.0.max(inner.0), runs_down: outer > inner, outer_is_even, inner_is_even, is_padded }
    }

    /// The most neighbours along a group that are always side by side in memory, aligned, and all there or all not.
    fn width(&self, operand: usize, group: usize) -> usize {
        let (nest, memory) = (&self.nest, self.memory[operand]);
        let (mut run, mut others) = (1, nest.padding(operand));
        for (own, axes) in nest.groups.iter().enumerate() {
            let mut goes_on = own == group;
            for axis in axes {
                goes_on &= axis.strides[operand] == run && !nest.is_padded(axis, operand);
                if goes_on { run *= axis.extent } else { others |= axis.strides[operand] }
            }
        }
        let ends = if memory.is_padded && group == K { 0 } else { run };
        let bytes = if operand == RESULT { memory.bytes } else { memory.bytes.max(self.bytes(operand)) };
        let most = if memory.is_aligned { chunk::BYTES / bytes } else { 1 };
        1 << (ends | others | most).trailing_zeros()
    }

    /// The operand as a tensor map has it, and whether its rows there run along its outer group.
    pub(super) fn mapped(&self, operand: usize) -> Option<(Mapped, bool)> {
        let (nest, memory, groups) = (&self.nest, self.memory[operand], GROUPS_OF[operand]);
        let [Some(layer_stride), Some(outer), Some(inner)] =
            [BATCH, groups[0], groups[1]].map(|group| nest.stride(group, operand))
        else {
            return None;
        };
        let [outer, inner] = [(nest.sizes[groups[0]], outer), (nest.sizes[groups[1]], inner)];
        let (unit, runs_down) = (chunk::BYTES / memory.bytes, inner.1 != 1 && (inner.0 > 1 || outer.1 == 1));
        let ((rows, stride), (columns, step)) = if runs_down { (inner, outer) } else { (outer, inner) };
        let stride = if rows == 1 { columns.next_multiple_of(unit) } else { stride };
        let layers = if layer_stride == 0 { 1 } else { nest.sizes[BATCH] };
        let fits = memory.is_aligned
            && !nest.has_windows(operand)
            && (step == 1 || columns == 1)
            && columns <= stride
            // A copy engine stores only whole chunks.
            && (operand != RESULT || columns.is_multiple_of(unit))
            && (stride | layer_stride).is_multiple_of(unit)
            && [rows, columns, layers, stride].iter().all(|size| (1..=MAX_MAPPED).contains(size))
            && layer_stride <= MAX_MAPPED;
        fits.then_some((Mapped::new([rows, columns, layers], [stride, layer_stride]), runs_down))
    }
}
