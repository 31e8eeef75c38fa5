//! Copies in which each of a block's threads moves some pieces.

use super::Transfer;
use crate::{
    Binary, Builder, Compare, Constant, Index, Op, Pure, Say, Scalar, Type, Value,
    asynchronous::{AXES, AsyncOp, Window},
    target::Feature,
    tile::{CHUNK_BYTES, TileLayout},
};

pub(super) const CHUNK: Type = Type::Vector(Scalar::U32, 4);

/// Emits what this thread does for each of its pieces of a tile, given the round and the piece's offset in bytes.
pub(super) fn each_piece(
    b: &mut Builder,
    layout: TileLayout,
    bytes: u32,
    mut visit: impl FnMut(&mut Builder, u32, Value),
) {
    let (pieces, threads, thread) = (layout.bytes() / bytes, b.kernel.geometry.threads(), b.index(Index::LinearThread));
    for round in 0..pieces.div_ceil(threads) {
        let left = pieces - round * threads;
        let mut piece = |b: &mut Builder| {
            let own = b.binary_with(Binary::Mul, thread, bytes.into());
            let offset = b.binary_with(Binary::Add, own, (round * threads * bytes).into());
            visit(b, round, offset);
        };
        if left >= threads {
            piece(b);
        } else {
            let left = b.constant(left);
            let (exists, piece) = (b.compare(Compare::Lt, thread, left), b.region(piece));
            b.if_then(exists, piece);
        }
    }
}

/// Reads nothing unless `reads`. The address is a multiple of the type's size.
fn load_or_zero(b: &mut Builder, reads: Value, address: Value, ty: Type) -> Value {
    let (label, load) = (b.label(), Op::Load { align: ty.bytes() });
    let arms = [Some(load), None].map(|load| {
        b.region(|b| {
            let value = if let Some(load) = load { b.emit(load, &[address], &[ty])[0] } else { b.filler(ty) };
            b.jump_out(label, &[value]);
        })
    });
    b.if_else(label, reads, arms, &[ty])[0]
}

/// One thread's [copy](AsyncOp::Copy), in pieces of `width` bytes, which divides the source's address.
pub(super) fn copy_in_pieces(b: &mut Builder, [to, from, reads]: [Value; 3], bytes: u32, width: u32) {
    for within in (0..bytes).step_by(width as usize) {
        let (to, from) = (b.offset_bytes(to, within.into()), b.offset_bytes(from, within.into()));
        if b.kernel.target.copy_sizes().contains(&width) {
            b.issue(AsyncOp::Copy { bytes: width, align: width }, &[to, from, reads]);
        } else {
            let piece = load_or_zero(b, reads, from, if width == 1 { Scalar::U8 } else { Scalar::U16 }.into());
            b.store(to, piece);
        }
    }
}

impl Transfer {
    /// Checks that rows do not overlap and that the whole tensor lies in its slice, as a launch does for a tensor map.
    pub fn check(&self, b: &mut Builder) {
        let Window { len, known_len, start, sizes, strides, .. } = self.window;
        if known_len == len {
            return;
        }
        let (text, value, [zero, one]) = (Say::Text, Say::Value, [0_u64, 1].map(|number| b.constant(number)));
        if self.window.has_dense_rows(&b.kernel) {
            let (apart, alone) = (b.compare(Compare::Le, sizes[0], strides[1]), b.compare(Compare::Le, sizes[1], one));
            let (ok, rest) = (b.binary(Binary::Or, apart, alone), text(" columns cannot have the stride "));
            b.check(ok, &[text("a matrix of "), value(sizes[0]), rest, value(strides[1])]);
        }
        let wide = if self.small { Scalar::U64 } else { Scalar::U128 };
        let (first, mut is_empty) = (b.convert(start, wide), b.constant(false));
        let mut end = b.binary_with(Binary::Add, first, 1);
        for (count, stride) in sizes.into_iter().zip(strides) {
            let (none, before) = (b.compare(Compare::Eq, count, zero), b.binary_with(Binary::SaturatingSub, count, 1));
            let [before, stride] = [before, stride].map(|factor| b.convert(factor, wide));
            let span = b.binary(Binary::Mul, before, stride);
            (end, is_empty) = (b.binary(Binary::SaturatingAdd, end, span), b.binary(Binary::Or, is_empty, none));
        }
        let limit = b.convert(len, wide);
        let inside = b.compare(Compare::Le, end, limit);
        let ok = b.binary(Binary::Or, inside, is_empty);
        let rest = text(" is out of range for a slice of length ");
        b.check(ok, &[text("a matrix that ends at element "), value(end), rest, value(len)]);
    }

    /// Whether the tensor has the element for an offset in the tile; and that byte's address, or else one in the slice.
    ///
    /// What depends on the corner is the same for every piece, and the rest is the same in every step.
    fn source(&self, b: &mut Builder, offset: Value) -> (Value, Value) {
        let (Window { data, start, sizes, strides, corner, .. }, [rows, columns]) = (self.window, self.layout.shape());
        let room: [Value; AXES] = std::array::from_fn(|axis| {
            let room = b.binary(Binary::SaturatingSub, sizes[axis], corner[axis]);
            let room = b.binary_with(Binary::Min, room, [columns, rows, 1, 1, 1][axis].into());
            b.convert(room, Scalar::U32)
        });
        let rows = room[2..].iter().fold(room[1], |rows, &layers| b.binary(Binary::Mul, rows, layers));
        let [row, column] = self.layout.position(b, offset);
        let (has_row, has_column) = (b.compare(Compare::Lt, row, rows), b.compare(Compare::Lt, column, room[0]));
        let inside = b.binary(Binary::And, has_row, has_column);

        // The sums may wrap only for elements that are outside.
        let ty = if self.short { Scalar::U32 } else { Scalar::U64 };
        let (start, zero) = (b.convert(start, ty), b.constant(Constant::new(ty, 0)));
        let [first, own] = [(start, &corner[..]), (zero, &[column, row])].map(|(start, indices)| {
            indices.iter().zip(strides).fold(start, |sum, (&index, stride)| {
                let [index, stride] = [index, stride].map(|factor| b.convert(factor, ty));
                let step = b.binary(Binary::Mul, index, stride);
                b.binary(Binary::Add, sum, step)
            })
        });
        let index = b.binary(Binary::Add, first, own);
        let index = b.select(inside, index, zero);
        let (index, bytes) = (b.convert(index, Scalar::U64), self.layout.element().bytes());
        // A direct load may move half an element.
        let (element, byte) = (b.offset(data, index, bytes.into()), b.binary_with(Binary::Rem, offset, bytes.into()));
        (inside, b.offset(element, byte, 1))
    }

    /// The 16 bytes for an offset in the tile.
    fn load_chunk(&self, b: &mut Builder, offset: Value) -> Value {
        let unit = [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64].get(self.width.ilog2() as usize).copied();
        let ty = unit.map_or(CHUNK, Type::from);
        let load = |within: u32| {
            let offset = b.binary_with(Binary::Add, offset, within.into());
            let (inside, address) = self.source(b, offset);
            load_or_zero(b, inside, address, ty)
        };
        let pieces: Vec<Value> = (0..CHUNK_BYTES).step_by(self.width as usize).map(load).collect();
        let whole =
            unit.map_or(pieces[0], |unit| b.pure(Pure::Vector, &pieces, Type::Vector(unit, pieces.len() as u8)));
        b.bitcast(whole, CHUNK)
    }

    pub fn copy_by_threads(&self, b: &mut Builder, tile: Value, held: Option<Value>, is_global: bool) {
        let (target, layout) = (b.kernel.target, self.layout);
        let direct = target.has(Feature::DirectLoads);
        let whole_planes = |bytes: u32| {
            b.kernel.geometry.planes_are_full(target) && layout.bytes().is_multiple_of(bytes * target.plane_width)
        };
        let suits = |&bytes: &u32| is_global && bytes <= self.width && (!direct || whole_planes(bytes));
        let Some(bytes) = target.copy_sizes().iter().copied().find(suits) else {
            return each_piece(b, layout, CHUNK_BYTES, |b, round, offset| {
                let chunk = self.load_chunk(b, offset);
                let to = match held {
                    Some(held) => b.offset_bytes(held, (round * CHUNK_BYTES).into()),
                    None => b.offset(tile, offset, 1),
                };
                b.store(to, chunk);
            });
        };
        let threads = b.kernel.geometry.threads();
        each_piece(b, layout, bytes, |b, round, offset| {
            let (inside, from) = self.source(b, offset);
            if direct {
                let (plane, first) = (b.index(Index::Plane), b.offset_bytes(tile, (round * threads * bytes).into()));
                let to = b.offset(first, plane, (target.plane_width * bytes).into());
                b.issue(AsyncOp::DirectLoad { bytes }, &[to, from, inside]);
            } else {
                let to = b.offset(tile, offset, 1);
                b.issue(AsyncOp::Copy { bytes, align: bytes }, &[to, from, inside]);
            }
        });
    }
}
