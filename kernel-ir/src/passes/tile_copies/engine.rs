//! Copies by the copy engine, through tensor maps.

use super::Transfer;
use crate::{
    Access, Axis, Binary, Builder, Compare, Index, Scalar, Source, Value,
    analysis::Knowledge,
    asynchronous::{AXES, AsyncOp, Peers, TensorMap},
    passes::rewrite::Rewriter,
    target::Feature,
    tile::CHUNK_BYTES,
};

/// The most rows in a tensor map's box.
const MAX_BOX_ROWS: u32 = 256;

impl Transfer {
    /// The tensor map for this, where so many blocks each move a share of the rows.
    pub fn map(&self, rewriter: &Rewriter<Knowledge>, access: Access, shares: u32) -> Option<TensorMap> {
        let (kernel, knowledge) = (&rewriter.b.kernel, &rewriter.tracker);
        // Little is ever proved of a product or a difference, so the launch tests such a size.
        let may_fit = |&size: &Value| kernel.source(size) == Source::Inst || knowledge.bounds(size).fits(Scalar::I32);
        let suits = self.align == CHUNK_BYTES && self.old.sizes.iter().all(may_fit);
        (kernel.target.has(Feature::TensorCopies) && suits).then_some(())?;
        let (rows, bytes) = (self.layout.shape()[0], self.layout.element().bytes());
        let box_rows = (8..=MAX_BOX_ROWS).rev().find(|part| part % 8 == 0 && rows.is_multiple_of(part * shares))?;
        let part = [self.layout.standard_swizzle()? / bytes, box_rows];
        TensorMap::of(kernel, knowledge, &self.old, access, bytes, part)
    }

    /// Emits the loads of this block's share of a tile, for all its peers.
    pub fn load_boxes(&self, b: &mut Builder, map: TensorMap, [tile, barrier]: [Value; 2], peers: Peers) {
        let (map, block) = (map.join(&mut b.kernel.tensor_maps), b.index(Index::Block(Axis::X)));
        let rank = b.binary_with(Binary::Rem, block, b.kernel.cluster.unwrap_or(1).into());
        let line = b.binary_with(Binary::Div, rank, peers.stride.into());
        let share = b.binary_with(Binary::Rem, line, peers.count.into());
        let before = b.binary_with(Binary::Mul, share, peers.stride.into());
        let first =
            if Some(peers.count) == b.kernel.cluster { b.constant(0_u32) } else { b.binary(Binary::Sub, rank, before) };
        self.move_boxes(b, map, AsyncOp::LoadTensor { map, peers }, &[tile, barrier, first], (share, peers.count));
    }

    /// Emits the stores of a whole tile.
    pub fn store_boxes(&self, b: &mut Builder, map: TensorMap, tile: Value, adds: bool) {
        let (map, share) =
            (map.adding(adds.then_some(self.layout.element())).join(&mut b.kernel.tensor_maps), b.constant(0_u32));
        self.move_boxes(b, map, AsyncOp::StoreTensor { map, adds }, &[tile], (share, 1));
    }

    /// Emits a tensor copy for each box of one of so many shares. `operands` start with the tile.
    fn move_boxes(&self, b: &mut Builder, map: u32, op: AsyncOp, operands: &[Value], (share, shares): (Value, u32)) {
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
        let skipped = b.binary_with(Binary::Mul, share, (rows / shares).into());
        let (tile, row) =
            (b.offset(operands[0], skipped, self.layout.pitch().into()), b.binary(Binary::Add, corner[1], skipped));
        for panel in 0..columns / part[0] {
            for top in (0..rows / shares).step_by(part[1] as usize) {
                let start =
                    b.offset_bytes(tile, (panel * self.layout.panel_bytes() + top * self.layout.pitch()).into());
                let column = b.binary_with(Binary::Add, corner[0], (panel * part[0]).into());
                let row = b.binary_with(Binary::Add, row, top.into());
                b.issue(op, &[&[start], &operands[1..], &[column, row], &corner[2..]].concat());
            }
        }
    }
}
