//! Groups of four planes, which multiply tiles of shared memory while their threads go on (wgmma).
//!
//! All four planes of a group must run the same calls here in the same order; the simulator checks that.

use crate::{
    Number, block, device,
    intrinsic::{self, issue, only_in_kernels},
    mma::{A, Accumulator, Choice, Element, Fragment, Major, scalar},
    plane,
    tile::{Arrangement, Tile},
};
use biplane_front::{
    Flow, Intrinsic,
    shape::{Form, Known, Shape, Shapes},
};
use biplane_ir::{
    Builder, Error, Value,
    asynchronous::{
        AsyncOp,
        group::{Left, SharedFactor, SumsType},
    },
    target::{self, Feature},
};
use std::marker::PhantomData;

/// The planes in a group.
pub const PLANES: usize = target::GroupInstruction::PLANES as usize;

/// Whether the card has products for groups. It is a constant of the compiled kernel.
#[device(lower = |call| intrinsic::has(call, Feature::GroupProducts))]
pub fn is_available() -> bool {
    only_in_kernels("warpgroup::is_available")
}

/// This group's number in its block.
#[device]
pub fn index() -> usize {
    plane::index() / PLANES
}

/// This thread's number in its group.
#[device]
pub fn thread() -> usize {
    block::thread() % (PLANES * plane::width())
}

/// Leaves each of this group's threads `COUNT` registers, and the rest to other groups.
#[device(lower = |call| issue(call, AsyncOp::SetRegisters { count: COUNT, more: false }))]
pub fn give_registers<const COUNT: u32>() {
    only_in_kernels("warpgroup::give_registers")
}

/// Waits until other groups have given up enough for each of this group's threads to have `COUNT` registers.
#[device(lower = |call| issue(call, AsyncOp::SetRegisters { count: COUNT, more: true }))]
pub fn take_registers<const COUNT: u32>() {
    only_in_kernels("warpgroup::take_registers")
}

/// 64×`N` sums of `f32`, `f16` or `i32` in a group's registers. Each plane has 16 rows.
///
/// From [`add_product`](Self::add_product) until a [`wait`](Self::wait) covers it, only products and waits may use it.
#[derive(Clone, Copy, Debug)]
pub struct Sums<T: Number, const N: usize>(PhantomData<T>);

impl<T: Number, const N: usize> Known for Sums<T, N> {
    fn shape(_: &mut Shapes) -> Option<Shape> {
        Some(Shape::new::<Self>(Form::Registers(|b| Self::ty(b).map(|ty| ty.types())), |_| (0, Vec::new())))
    }
}

fn kind<T: Element>(b: &Builder) -> Result<target::Element, Error> {
    T::kind().ok_or_else(|| b.misuse(format!("no matrix instruction takes {}", scalar::<T>())))
}

/// These instructions have no factors of `f32`, and read ten bits of the fraction of one.
fn factor_kind<T: Element>(b: &Builder) -> Result<target::Element, Error> {
    kind::<T>(b).map(|kind| if kind == target::Element::F32 { target::Element::TF32 } else { kind })
}

/// The tile at this position, whose `Major` follows it. `along_k` is the variant in which k runs along its rows.
fn factor<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement>(
    call: &mut Intrinsic<'_>,
    position: usize,
    along_k: Major,
) -> Flow<SharedFactor> {
    let (tile, transposed) = (call.value(position), call.variant(position + 1)? != along_k as usize);
    Ok(SharedFactor { tile, layout: Tile::<T, ROWS, COLUMNS, L>::layout(call.builder())?, transposed })
}

impl<T: Number, const N: usize> Sums<T, N> {
    fn ty(b: &Builder) -> Result<SumsType, Error> {
        SumsType::new(b, kind::<T>(b)?, b.size(N)? as u64)
    }

    fn lower_product<U: Element, V: Element>(
        call: &mut Intrinsic<'_>,
        left: Left<'_>,
        right: SharedFactor,
    ) -> Flow<Vec<Value>> {
        let (sums, b) = (call.arg(0), call.builder());
        let elements = [factor_kind::<U>(b)?, factor_kind::<V>(b)?];
        Ok(Self::ty(b)?.start_product(b, elements, left, right, &sums)?)
    }

    fn lower_to_fragment(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let (sums, b) = (call.arg(0), call.builder());
        let (own, wanted) = (Self::ty(b)?.fragment(b)?, Fragment::<Accumulator, T, 16, N>::ty(b)?);
        let sums = Self::ty(b)?.unpack(b, &sums);
        let parts = own.assemble(b, &sums);
        Ok(own.rearrange(b, &parts, &wanted, false))
    }

    fn lower_from_fragment(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let (parts, b) = (call.arg(0), call.builder());
        let (own, given) = (Self::ty(b)?.fragment(b)?, Fragment::<Accumulator, T, 16, N>::ty(b)?);
        let parts = given.rearrange(b, &parts, &own, false);
        let sums = own.elements(b, &parts);
        Ok(Self::ty(b)?.pack(b, &sums))
    }

    fn lower_columns<const WIDTH: usize>(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let (sums, index, held) = (call.arg(0), call.value(1), Sums::<T, WIDTH>::ty(call.builder())?.types().len());
        if !sums.len().is_multiple_of(held) {
            let [whole, part] = [sums.len(), held].map(|registers| registers * 8 / size_of::<T>());
            return call.refuse(format!("{whole} columns are not made of parts of {part}"));
        }
        intrinsic::pick(call, "part", index, sums.chunks(held).map(Vec::from).collect())
    }

    fn lower_wait(call: &mut Intrinsic<'_>, pending: u32) -> Flow<Vec<Value>> {
        let sums = call.arg(0);
        Ok(call.builder().issue_on(AsyncOp::WaitProducts { pending }, &[], &sums).into_vec())
    }

    /// Calls the closure at this position with the row, column and value of each of this thread's sums.
    fn lower_visit(call: &mut Intrinsic<'_>, closure: usize) -> Flow<Vec<Value>> {
        let (sums, b) = (call.arg(0), call.builder());
        let elements = Self::ty(b)?.positions(b).into_iter().zip(Self::ty(b)?.unpack(b, &sums));
        call.call_each(closure, elements.map(|([row, column], sum)| vec![row, column, sum]))
    }

    fn lower_fill(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let (value, b) = (call.value(0), call.builder());
        Ok(Self::ty(b)?.pack(b, &vec![value; b.size(N)? / 2]))
    }

    fn lower_map(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let (sums, b) = (Self::lower_visit(call, 1)?, call.builder());
        Ok(Self::ty(b)?.pack(b, &sums))
    }

    fn lower_store<U: Element, const ROWS: usize, L: Arrangement>(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let (values, tile, band, b) = (Self::lower_visit(call, 3)?, call.value(1), call.value(2), call.builder());
        let layout = Tile::<U, ROWS, N, L>::layout(b)?;
        Self::ty(b)?.store(b, &values, tile, layout, band);
        Ok(Vec::new())
    }
}

#[device]
#[allow(unused_variables)]
impl<T: Number, const N: usize> Sums<T, N> {
    /// The sums that are `value` everywhere.
    #[device(lower = Self::lower_fill)]
    pub fn fill(value: T) -> Self {
        only_in_kernels("Sums::fill")
    }

    /// Starts `A × B` as [`add_product`](Self::add_product) would, with no instructions to clear the sums first.
    pub fn product<
        U: Element,
        V: Element,
        const AR: usize,
        const AC: usize,
        const BR: usize,
        const BC: usize,
        L: Arrangement,
        M: Arrangement,
    >(
        a: Tile<U, AR, AC, L>,
        a_major: Major,
        band: usize,
        b: Tile<V, BR, BC, M>,
        b_major: Major,
    ) -> Self {
        Self::fill(T::ZERO).with_product(a, a_major, band, b, b_major)
    }

    /// Starts to add `A × B`, where A is the `band`th 64 rows of the matrix that `a` holds.
    ///
    /// With [`Major::Column`] a tile holds its matrix's transpose. Only 16-bit factors can be other than a row-major A
    /// and a column-major B. Tiles of `f32` are multiplied as tf32.
    pub fn add_product<
        U: Element,
        V: Element,
        const AR: usize,
        const AC: usize,
        const BR: usize,
        const BC: usize,
        L: Arrangement,
        M: Arrangement,
    >(
        &mut self,
        a: Tile<U, AR, AC, L>,
        a_major: Major,
        band: usize,
        b: Tile<V, BR, BC, M>,
        b_major: Major,
    ) {
        *self = self.with_product(a, a_major, band, b, b_major);
    }

    /// As [`add_product`](Self::add_product), where each plane has its 16 rows of A in registers.
    pub fn add_fragment_product<
        U: Element,
        V: Element,
        const K: usize,
        const BR: usize,
        const BC: usize,
        I: Choice,
        M: Arrangement,
    >(
        &mut self,
        a: Fragment<A, U, 16, K, I>,
        b: Tile<V, BR, BC, M>,
        b_major: Major,
    ) {
        *self = self.with_fragment_product(a, b, b_major);
    }

    /// The `index`th `WIDTH` columns. It costs nothing where the index is a constant once loops are unrolled.
    #[device(lower = Self::lower_columns::<WIDTH>)]
    pub fn columns<const WIDTH: usize>(self, index: usize) -> Sums<T, WIDTH> {
        only_in_kernels("Sums::columns")
    }

    /// This plane's 16 rows, in the same registers.
    #[device(lower = Self::lower_to_fragment)]
    pub fn to_fragment(self) -> Fragment<Accumulator, T, 16, N> {
        only_in_kernels("Sums::to_fragment")
    }

    /// The sums of which each plane gives its 16 rows.
    #[device(lower = Self::lower_from_fragment)]
    pub fn from_fragment(rows: Fragment<Accumulator, T, 16, N>) -> Self {
        only_in_kernels("Sums::from_fragment")
    }

    /// Waits until all but the latest `PENDING` of the group's products have ended, those for other sums included.
    pub fn wait<const PENDING: u32>(&mut self) {
        *self = self.awaited::<PENDING>();
    }

    /// Applies `f` to the row, column and value of each sum.
    #[device(lower = Self::lower_map)]
    pub fn map(self, f: impl Fn(usize, usize, T) -> T) -> Self {
        only_in_kernels("Sums::map")
    }

    /// Calls `f` with the row, column and value of each sum, in the one thread that holds it.
    #[device(lower = |call| Self::lower_visit(call, 1))]
    pub fn for_each(self, f: impl FnMut(usize, usize, T)) {
        only_in_kernels("Sums::for_each")
    }

    /// Writes what `f` makes of each row, column and sum to the `band`th 64 rows of a tile; 16-bit numbers by `stmatrix`.
    #[device(lower = Self::lower_store::<U, ROWS, L>)]
    pub fn store<U: Element, const ROWS: usize, L: Arrangement>(
        self,
        tile: Tile<U, ROWS, N, L>,
        band: usize,
        f: impl Fn(usize, usize, T) -> U,
    ) {
        only_in_kernels("Sums::store")
    }

    #[device(lower = |call| {
        let left = Left::Shared(factor::<U, AR, AC, L>(call, 1, Major::Row)?, call.value(3));
        let right = factor::<V, BR, BC, M>(call, 4, Major::Column)?;
        Self::lower_product::<U, V>(call, left, right)
    })]
    fn with_product<
        U: Element,
        V: Element,
        const AR: usize,
        const AC: usize,
        const BR: usize,
        const BC: usize,
        L: Arrangement,
        M: Arrangement,
    >(
        self,
        a: Tile<U, AR, AC, L>,
        a_major: Major,
        band: usize,
        b: Tile<V, BR, BC, M>,
        b_major: Major,
    ) -> Self {
        only_in_kernels("Sums::add_product")
    }

    #[device(lower = |call| {
        let (fragment, parts) = (Fragment::<A, U, 16, K, I>::ty(call.builder())?, call.arg(1));
        let right = factor::<V, BR, BC, M>(call, 2, Major::Column)?;
        Self::lower_product::<U, V>(call, Left::Fragment(fragment, &parts), right)
    })]
    fn with_fragment_product<
        U: Element,
        V: Element,
        const K: usize,
        const BR: usize,
        const BC: usize,
        I: Choice,
        M: Arrangement,
    >(
        self,
        a: Fragment<A, U, 16, K, I>,
        b: Tile<V, BR, BC, M>,
        b_major: Major,
    ) -> Self {
        only_in_kernels("Sums::add_fragment_product")
    }

    #[device(lower = |call| Self::lower_wait(call, PENDING))]
    fn awaited<const PENDING: u32>(self) -> Self {
        only_in_kernels("Sums::wait")
    }
}
