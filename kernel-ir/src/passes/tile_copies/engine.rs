//! Copies by the copy engine, through tensor maps.

use super::Transfer;
use crate::{
    Access, Axis, Binary, Builder, Compare, Index, Scalar, Source, Value,
    analysis::Knowledge,
    asynchronous::{AXES, AsyncOp, TensorMap},
    passes::rewrite::Rewriter,
    target::Feature,
    tile::CHUNK_BYTES,
};

/// The most rows in a tensor map's box.
const MAX_BOX_ROWS: u32 = 256;

impl Transfer {
    /// The position of the kernel's tensor map for this, where so many blocks each move a share of the rows.
    pub fn map(&self, rewriter: &mut Rewriter<Knowledge>, access: Access, shares: u32) -> Option<u32> {
        let (kernel, knowledge) = (&mut rewriter.b.kernel, &rewriter.tracker);
        // Little is ever proved of a product or a difference, so the launch tests such a size.
        let may_fit = |&size: &Value| kernel.source(size) == Source::Inst || knowledge.bounds(size).fits(Scalar::I32);
        let suits = self.align == CHUNK_BYTES && self.old.sizes.iter().all(may_fit);
        (kernel.target.has(Feature::TensorCopies) && suits).then_some(())?;
        let (rows, bytes) = (self.layout.shape()[0], self.layout.element().bytes());
        let box_rows = (8..=MAX_BOX_ROWS).rev().find(|part| part % 8 == 0 && rows.is_multiple_of(part * shares))?;
        let part = [self.layout.standard_swizzle()? / bytes, box_rows];
        Some(TensorMap::of(kernel, knowledge, &self.old, access, bytes, part)?.join(&mut kernel.tensor_maps))
    }

    /// Emits a tensor copy for each box of this block's share. `pointers` start with the tile.
    pub fn move_boxes(&self, b: &mut Builder, map: u32, op: AsyncOp, pointers: &[Value], shares: u32) {
        let (part, [rows, columns]) = (b.kernel.tensor_maps[map as usize].part, self.layout.shape());
        let (window, zero, far) = (&self.window, b.constant(0_u64), b.constant(TensorMap::FAR));
        // An empty tensor is mapped as one element, and a map has no axis for a single layer.
        let mut misses = b.constant(false);
        for axis in 0..AXES {
            let is_past = b.compare(Compare::Le, window.sizes[axis], if axis < 2 { zero } else { window.corner[axis] });
            misses = b.binary(Binary::Or, misses, is_past);
        }
        let mut corner = window.corner.map(|index| b.binary(Binary::Min, index, far));
        corner[1] = b.select(misses, far, corner[1]);
        let axes = self.old.axes(&b.kernel);
        let corner: Vec<Value> = axes.into_iter().map(|axis| b.convert(corner[axis], Scalar::U32)).collect();
        let block = b.index(Index::Block(Axis::X));
        let rank = b.binary_with(Binary::Rem, block, shares.into());
        let skipped = b.binary_with(Binary::Mul, rank, (rows / shares).into());
        let (tile, row) =
            (b.offset(pointers[0], skipped, self.layout.pitch().into()), b.binary(Binary::Add, corner[1], skipped));
        for panel in 0..columns / part[0] {
            for top in (0..rows / shares).step_by(part[1] as usize) {
                let start =
                    b.offset_bytes(tile, (panel * self.layout.panel_bytes() + top * self.layout.pitch()).into());
                let column = b.binary_with(Binary::Add, corner[0], (panel * part[0]).into());
                let row = b.binary_with(Binary::Add, row, top.into());
                b.issue(op, &[&[start], &pointers[1..], &[column, row], &corner[2..]].concat());
            }
        }
    }
}
