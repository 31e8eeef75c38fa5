//! Shared memory that holds different tiles at different times.

use super::{Arrangement, Tile, Tiles, handle};
use crate::{device, intrinsic::only_in_kernels, mma::Element};
use biplane_front::{
    Flow, Intrinsic,
    shape::{Known, Shape, Shapes},
};
use biplane_ir::{Value, tile::TileLayout};

/// What the widest swizzle needs.
const ALIGN: u32 = 1024;

/// `BYTES` of shared memory, in which a kernel places tiles itself. They may overlap, as a product's factors and its
/// result do: a barrier then lies between the uses of one and those of the other. This is a handle.
#[derive(Clone, Copy, Debug)]
pub struct Space<const BYTES: usize>(());

impl<const BYTES: usize> Known for Space<BYTES> {
    fn shape(shapes: &mut Shapes) -> Option<Shape> {
        handle::<Self, u8>(shapes)
    }
}

impl<const BYTES: usize> Space<BYTES> {
    fn allocate(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let b = call.builder();
        Ok(vec![b.shared(b.size(BYTES)?.max(1) as u64, ALIGN)])
    }

    fn place(call: &mut Intrinsic<'_>, layout: TileLayout, count: usize) -> Flow<Vec<Value>> {
        let (space, start, b) = (call.value(0), call.variant(1)?, call.builder());
        let (bytes, align) = (b.size(BYTES)?, layout.align() as usize);
        let end = b.size(count)?.saturating_mul(layout.bytes() as usize).saturating_add(start);
        if end > bytes {
            return call.refuse(format!("these tiles end at byte {end}, but the space has {bytes}"));
        } else if !start.is_multiple_of(align) {
            return call.refuse(format!("these tiles start at a multiple of {align} bytes, and so not at {start}"));
        }
        Ok(vec![b.offset_bytes(space, start as u64)])
    }
}

#[device]
#[allow(unused_variables)]
impl<const BYTES: usize> Space<BYTES> {
    /// As [`Tile::shared`].
    #[device(lower = Self::allocate)]
    pub fn shared() -> Self {
        only_in_kernels("Space::shared")
    }

    /// The tiles that start at a byte, which is a constant. Any multiple of 1024 is aligned for them.
    ///
    /// A tile takes the bytes of its elements, unless its arrangement pads its rows.
    #[device(lower = |call| {
        let layout = Tile::<T, ROWS, COLUMNS, L>::layout(call.builder())?;
        Self::place(call, layout, COUNT)
    })]
    pub fn tiles<T: Element, const ROWS: usize, const COLUMNS: usize, const COUNT: usize, L: Arrangement>(
        self,
        start: usize,
    ) -> Tiles<T, ROWS, COLUMNS, COUNT, L> {
        only_in_kernels("Space::tiles")
    }
}
