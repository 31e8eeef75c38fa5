//! Matrices in shared memory, laid out so that fragments read them without bank conflicts.
//!
//! ```
//! use biplane::{prelude::*, tile::Tile};
//!
//! #[kernel]
//! fn transpose(from: &[f32], to: &mut [f32]) {
//!     let (tile, t) = (Tile::<f32, 16, 16>::shared(), block::thread());
//!     tile.set(t / 16, t % 16, from[t]);
//!     block::sync();
//!     to[t] = tile.get(t % 16, t / 16);
//! }
//! ```

mod run;
mod space;

pub use run::Run;
pub use space::Space;

use crate::{
    device,
    intrinsic::only_in_kernels,
    mma::{Element, scalar},
};
use biplane_front::{
    Flow, Intrinsic,
    shape::{Form, Known, Shape, Shapes},
};
use biplane_ir::{
    Builder, Compare, Error, Say, Type, Value,
    tile::{self, TileLayout},
};
use std::marker::PhantomData;

/// Where a tile's elements lie.
pub trait Arrangement: Copy + 'static {
    #[doc(hidden)]
    fn arrangement(b: &Builder) -> Result<tile::Arrangement, Error>;
}

/// The swizzle that suits the card, or padding where the shape allows none.
#[derive(Clone, Copy, Debug)]
pub enum Best {}

/// Row after row, each starting at a multiple of 16 bytes.
#[derive(Clone, Copy, Debug)]
pub enum Plain {}

/// Row after row, an odd multiple of 16 bytes apart, or of 32 where that suits the card.
#[derive(Clone, Copy, Debug)]
pub enum Padded {}

/// The swizzle of 32, 64 or 128 bytes that copy engines know. It must divide a row, and 8 the number of rows.
#[derive(Clone, Copy, Debug)]
pub enum Swizzled<const BYTES: u32> {}

/// `L` unless `FIRST` is zero, and then `M`. With a [placeholder](crate::comptime), the host picks.
#[derive(Clone, Copy, Debug)]
pub struct Either<const FIRST: usize, L: Arrangement, M: Arrangement>(PhantomData<(L, M)>);

impl<const FIRST: usize, L: Arrangement, M: Arrangement> Arrangement for Either<FIRST, L, M> {
    fn arrangement(b: &Builder) -> Result<tile::Arrangement, Error> {
        if b.size(FIRST)? != 0 { L::arrangement(b) } else { M::arrangement(b) }
    }
}

impl Arrangement for Best {
    fn arrangement(_: &Builder) -> Result<tile::Arrangement, Error> {
        Ok(tile::Arrangement::Best)
    }
}

impl Arrangement for Plain {
    fn arrangement(_: &Builder) -> Result<tile::Arrangement, Error> {
        Ok(tile::Arrangement::Plain)
    }
}

impl Arrangement for Padded {
    fn arrangement(_: &Builder) -> Result<tile::Arrangement, Error> {
        Ok(tile::Arrangement::Padded)
    }
}

impl<const BYTES: u32> Arrangement for Swizzled<BYTES> {
    fn arrangement(_: &Builder) -> Result<tile::Arrangement, Error> {
        Ok(tile::Arrangement::Swizzled(BYTES))
    }
}

/// A matrix in shared memory. This is a handle: its copies are the same matrix.
#[derive(Clone, Copy, Debug)]
pub struct Tile<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement = Best>(PhantomData<(T, L)>);

/// `COUNT` tiles, of which a kernel can pick one as it runs.
#[derive(Clone, Copy, Debug)]
pub struct Tiles<T: Element, const ROWS: usize, const COLUMNS: usize, const COUNT: usize, L: Arrangement = Best>(
    PhantomData<(T, L)>,
);

/// The shape of a handle `H`, which the IR holds as the address of the first `T`.
fn handle<H, T: Element>(shapes: &mut Shapes) -> Option<Shape> {
    shapes.add::<T>();
    Some(Shape::new::<H>(Form::Registers(|_| Ok(vec![Type::Pointer])), |_| (0, Vec::new())))
}

impl<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement> Known for Tile<T, ROWS, COLUMNS, L> {
    fn shape(shapes: &mut Shapes) -> Option<Shape> {
        handle::<Self, T>(shapes)
    }
}

impl<T: Element, const ROWS: usize, const COLUMNS: usize, const COUNT: usize, L: Arrangement> Known
    for Tiles<T, ROWS, COLUMNS, COUNT, L>
{
    fn shape(shapes: &mut Shapes) -> Option<Shape> {
        handle::<Self, T>(shapes)
    }
}

impl<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement> Tile<T, ROWS, COLUMNS, L> {
    pub(crate) fn layout(b: &Builder) -> Result<TileLayout, Error> {
        TileLayout::new(b, scalar::<T>(), [b.size(ROWS)? as u64, b.size(COLUMNS)? as u64], L::arrangement(b)?)
    }

    fn allocate(call: &mut Intrinsic<'_>, count: usize) -> Flow<Vec<Value>> {
        let b = call.builder();
        let (layout, count) = (Self::layout(b)?, b.size(count)?);
        Ok(vec![b.shared(u64::from(layout.bytes()).saturating_mul(count as u64), layout.align())])
    }

    fn lower_pick(call: &mut Intrinsic<'_>, count: usize) -> Flow<Vec<Value>> {
        let (first, index, b) = (call.value(0), call.value(1), call.builder());
        let count = b.size(count)?;
        let (layout, limit) = (Self::layout(b)?, b.constant(count as u64));
        let ok = b.compare(Compare::Lt, index, limit);
        call.check(ok, &[Say::Text("there is no tile "), Say::Value(index), Say::Text(&format!(" among {count}"))])?;
        Ok(vec![call.builder().offset(first, index, layout.bytes().into())])
    }

    fn lower_read(call: &mut Intrinsic<'_>, len: usize) -> Flow<Vec<Value>> {
        let ([tile, row, column], b) = ([0, 1, 2].map(|position| call.value(position)), call.builder());
        Ok(Self::layout(b)?.read(b, tile, [row, column], len as u32))
    }

    fn lower_reinterpret<U>(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        if size_of::<T>() != size_of::<U>() {
            return call.refuse("a tile can be read as one of other elements only if they have the same size");
        }
        Ok(call.arg(0))
    }

    fn lower_write(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let ([tile, row, column], elements) = ([0, 1, 2].map(|position| call.value(position)), call.arg(3));
        let b = call.builder();
        Self::layout(b)?.write(b, tile, [row, column], &elements);
        Ok(Vec::new())
    }
}

#[device]
#[allow(unused_variables)]
impl<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement> Tile<T, ROWS, COLUMNS, L> {
    /// A tile that the threads of a block share, with unspecified values at first.
    ///
    /// Each call that remains once functions are inlined is one tile, the same in every round of a loop.
    #[device(lower = |call| Self::allocate(call, 1))]
    pub fn shared() -> Self {
        only_in_kernels("Tile::shared")
    }

    /// The same bits, as elements of another type with the same size.
    #[device(lower = Self::lower_reinterpret::<U>)]
    pub fn reinterpret<U: Element>(self) -> Tile<U, ROWS, COLUMNS, L> {
        only_in_kernels("Tile::reinterpret")
    }

    /// Reads one element.
    #[device(lower = |call| Self::lower_read(call, 1))]
    pub fn get(self, row: usize, column: usize) -> T {
        only_in_kernels("Tile::get")
    }

    /// Writes one element.
    #[device(lower = Self::lower_write)]
    pub fn set(self, row: usize, column: usize, value: T) {
        only_in_kernels("Tile::set")
    }

    /// Reads `N` neighbours in a row, up to 16 bytes at a time. The column is a multiple of `N`.
    #[device(lower = |call| Self::lower_read(call, N))]
    pub fn read<const N: usize>(self, row: usize, column: usize) -> [T; N] {
        only_in_kernels("Tile::read")
    }

    /// Writes where [`read`](Self::read) would read.
    #[device(lower = Self::lower_write)]
    pub fn write<const N: usize>(self, row: usize, column: usize, values: [T; N]) {
        only_in_kernels("Tile::write")
    }
}

#[device]
#[allow(unused_variables)]
impl<T: Element, const ROWS: usize, const COLUMNS: usize, const COUNT: usize, L: Arrangement>
    Tiles<T, ROWS, COLUMNS, COUNT, L>
{
    /// As [`Tile::shared`].
    #[device(lower = |call| Tile::<T, ROWS, COLUMNS, L>::allocate(call, COUNT))]
    pub fn shared() -> Self {
        only_in_kernels("Tiles::shared")
    }

    /// One of them.
    #[device(lower = |call| Tile::<T, ROWS, COLUMNS, L>::lower_pick(call, COUNT))]
    pub fn at(self, index: usize) -> Tile<T, ROWS, COLUMNS, L> {
        only_in_kernels("Tiles::at")
    }
}
