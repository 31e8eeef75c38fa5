//! Fragments, and what is computed with them.

use super::{Best, Choice, Element, element::from_raw, scalar};
use crate::{
    Number, device,
    intrinsic::{only_in_kernels, pick},
};
use biplane_front::{
    Flow, Intrinsic,
    shape::{Form, Known, Shape, Shapes},
};
use biplane_ir::{
    Builder, Value,
    fragment::{self, FragmentType},
    target,
};
use std::marker::PhantomData;

/// Which operand of `A × B + Accumulator` a fragment is.
pub trait Role: Copy + 'static {
    #[doc(hidden)]
    const ROLE: target::Role;
}

/// The left factor.
#[derive(Clone, Copy, Debug)]
pub enum A {}

/// The right factor.
#[derive(Clone, Copy, Debug)]
pub enum B {}

/// What products are added to.
#[derive(Clone, Copy, Debug)]
pub enum Accumulator {}

impl Role for A {
    const ROLE: target::Role = target::Role::A;
}

impl Role for B {
    const ROLE: target::Role = target::Role::B;
}

impl Role for Accumulator {
    const ROLE: target::Role = target::Role::C;
}

/// A matrix that is spread over the lanes of a plane, in the way that the instruction chosen by `I` needs.
///
/// A factor's type is one that the card multiplies. An accumulator can be converted to any.
#[derive(Clone, Copy, Debug)]
pub struct Fragment<R: Role, T: Element, const ROWS: usize, const COLUMNS: usize, I: Choice = Best>(
    PhantomData<(R, T, I)>,
);

/// Finds a fragment's type on the kernel's target.
type Typing = fn(&Builder) -> Result<FragmentType, biplane_ir::Error>;

impl<R: Role, T: Element, const ROWS: usize, const COLUMNS: usize, I: Choice> Known
    for Fragment<R, T, ROWS, COLUMNS, I>
{
    fn shape(shapes: &mut Shapes) -> Option<Shape> {
        shapes.add::<T>();
        Some(Shape::new::<Self>(Form::Registers(|b| Self::ty(b).map(|ty| ty.part_types())), |_| (0, Vec::new())))
    }
}

/// A side that is too long to say is too long for a fragment.
pub(super) fn side(b: &Builder, len: usize) -> Result<u32, biplane_ir::Error> {
    Ok(b.size(len)?.try_into().unwrap_or(u32::MAX))
}

impl<R: Role, T: Element, const ROWS: usize, const COLUMNS: usize, I: Choice> Fragment<R, T, ROWS, COLUMNS, I> {
    pub(crate) fn ty(b: &Builder) -> Result<FragmentType, biplane_ir::Error> {
        FragmentType::chosen(b, R::ROLE, (scalar::<T>(), T::kind()), [side(b, ROWS)?, side(b, COLUMNS)?], I::ranks(b)?)
    }

    fn lower_fill(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let (value, b) = (call.value(0), call.builder());
        Ok(Self::ty(b)?.fill(b, value))
    }

    fn lower_from_fn(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let ty = Self::ty(call.builder())?;
        let positions = ty.positions(call.builder());
        let elements = call.call_each(0, positions.into_iter().map(Vec::from))?;
        Ok(ty.assemble(call.builder(), &elements))
    }

    /// Calls the closure with the row, column and value of each of this lane's elements.
    fn lower_visit(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let (parts, b) = (call.arg(0), call.builder());
        let ty = Self::ty(b)?;
        let elements = ty.positions(b).into_iter().zip(ty.elements(b, &parts));
        call.call_each(1, elements.map(|([row, column], element)| vec![row, column, element]))
    }

    fn lower_map(call: &mut Intrinsic<'_>, result: Typing) -> Flow<Vec<Value>> {
        let (elements, b) = (Self::lower_visit(call)?, call.builder());
        let result = result(b)?;
        let here = Self::ty(b)?.holding(result.element());
        let parts = here.assemble(b, &elements);
        Ok(here.rearrange(b, &parts, &result, false))
    }

    fn lower_zip(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let (parts, b) = ([0, 1].map(|position| call.arg(position)), call.builder());
        let ty = Self::ty(b)?;
        let [own, other] = parts.map(|parts| ty.elements(b, &parts));
        let elements = call.call_each(2, own.into_iter().zip(other).map(|(own, other)| vec![own, other]))?;
        Ok(ty.assemble(call.builder(), &elements))
    }

    fn lower_rearrange(call: &mut Intrinsic<'_>, result: Typing, transposes: bool) -> Flow<Vec<Value>> {
        let (parts, b) = (call.arg(0), call.builder());
        let result = result(b)?;
        Ok(Self::ty(b)?.rearrange(b, &parts, &result, transposes))
    }

    fn lower_part<const HEIGHT: usize, const WIDTH: usize>(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let (parts, index, b) = (call.arg(0), call.value(1), call.builder());
        let (layout, small) = (Self::ty(b)?.layout(), Fragment::<R, T, HEIGHT, WIDTH, I>::ty(b)?.layout());
        let [rows, columns, height, width] = [b.size(ROWS)?, b.size(COLUMNS)?, b.size(HEIGHT)?, b.size(WIDTH)?];
        if small != layout || !rows.is_multiple_of(height) || !columns.is_multiple_of(width) {
            return call.refuse(format!(
                "a {rows}×{columns} fragment is not made of {height}×{width} ones on its instruction"
            ));
        }
        let [unit_rows, unit_columns] = layout.shape().map(|side| side as usize);
        let bands = parts.chunks(height / unit_rows * (columns / unit_columns));
        let choices = bands.flat_map(|band| {
            (0..columns / width).map(move |across| {
                let lines = band.chunks(columns / unit_columns);
                lines.flat_map(|line| &line[across * width / unit_columns..][..width / unit_columns]).copied().collect()
            })
        });
        pick(call, "part", index, choices.collect())
    }

    /// Takes the sum, and then factors of these types.
    fn lower_product(call: &mut Intrinsic<'_>, [left, right]: [Typing; 2]) -> Flow<Vec<Value>> {
        let ([sum, a, x], b) = ([0, 1, 2].map(|position| call.arg(position)), call.builder());
        let types = [left(b)?, right(b)?, Self::ty(b)?];
        Ok(fragment::multiply_accumulate(b, types, [&a, &x, &sum])?)
    }
}

#[device]
#[allow(unused_variables)]
impl<R: Role, T: Element, const ROWS: usize, const COLUMNS: usize, I: Choice> Fragment<R, T, ROWS, COLUMNS, I> {
    /// The fragment with `value` everywhere.
    #[device(lower = Self::lower_fill)]
    pub fn fill(value: T) -> Self {
        only_in_kernels("Fragment::fill")
    }

    /// The fragment of what `f` gives for each row and column. A card may ask for a factor's element in several lanes.
    #[device(lower = Self::lower_from_fn)]
    pub fn from_fn(f: impl Fn(usize, usize) -> T) -> Self {
        only_in_kernels("Fragment::from_fn")
    }

    /// Applies `f` to each element.
    #[track_caller]
    pub fn map<U: Element>(self, f: impl Fn(T) -> U) -> Fragment<R, U, ROWS, COLUMNS, I> {
        self.map_raw(|_, _, bits| f(from_raw::<T>(bits)))
    }

    /// Applies `f` to the row, column and value of each element. A card may hold a factor's element in several lanes.
    #[track_caller]
    pub fn map_indexed<U: Element>(self, f: impl Fn(usize, usize, T) -> U) -> Fragment<R, U, ROWS, COLUMNS, I> {
        self.map_raw(|row, column, bits| f(row, column, from_raw::<T>(bits)))
    }

    #[device(lower = |call| Self::lower_map(call, Fragment::<R, U, ROWS, COLUMNS, I>::ty))]
    fn map_raw<U: Element>(self, f: impl Fn(usize, usize, T::Raw) -> U) -> Fragment<R, U, ROWS, COLUMNS, I> {
        only_in_kernels("Fragment::map")
    }

    /// One of the `HEIGHT`×`WIDTH` matrices that this one is made of, counting row by row. It costs nothing where the
    /// index is a constant once loops are unrolled.
    #[device(lower = Self::lower_part::<HEIGHT, WIDTH>)]
    pub fn part<const HEIGHT: usize, const WIDTH: usize>(self, index: usize) -> Fragment<R, T, HEIGHT, WIDTH, I> {
        only_in_kernels("Fragment::part")
    }

    /// The same matrix as another operand, such as an accumulator as the next product's [`A`].
    ///
    /// It costs nothing where each lane already holds its elements, and shuffles otherwise.
    #[device(lower = |call| Self::lower_rearrange(call, Fragment::<S, T, ROWS, COLUMNS, J>::ty, false))]
    pub fn into_role<S: Role, J: Choice>(self) -> Fragment<S, T, ROWS, COLUMNS, J> {
        only_in_kernels("Fragment::into_role")
    }

    /// The transpose, as any operand. It is a [`B`] wherever the matrix itself would be an [`A`] at no cost.
    #[device(lower = |call| Self::lower_rearrange(call, Fragment::<S, T, COLUMNS, ROWS, J>::ty, true))]
    pub fn transpose<S: Role, J: Choice>(self) -> Fragment<S, T, COLUMNS, ROWS, J> {
        only_in_kernels("Fragment::transpose")
    }
}

#[device]
#[allow(unused_variables)]
impl<R: Role, T: Number, const ROWS: usize, const COLUMNS: usize, I: Choice> Fragment<R, T, ROWS, COLUMNS, I> {
    /// Converts each element, as [`Number::cast`] does.
    #[track_caller]
    pub fn cast<U: Number>(self) -> Fragment<R, U, ROWS, COLUMNS, I> {
        self.map(|element| element.cast::<U>())
    }

    /// Applies `f` to the elements of both that have the same row and column.
    #[device(lower = Self::lower_zip)]
    pub fn zip_map(self, other: Self, f: impl Fn(T, T) -> T) -> Self {
        only_in_kernels("Fragment::zip_map")
    }
}

#[device]
#[allow(unused_variables)]
impl<T: Element, const ROWS: usize, const COLUMNS: usize, I: Choice> Fragment<Accumulator, T, ROWS, COLUMNS, I> {
    /// Adds `a × b`. Only 8-bit floats can be of two types.
    #[track_caller]
    pub fn accumulate<U: Element, V: Element, const DEPTH: usize, J: Choice>(
        &mut self,
        a: Fragment<A, U, ROWS, DEPTH, J>,
        b: Fragment<B, V, DEPTH, COLUMNS, J>,
    ) {
        *self = self.plus_product(a, b);
    }

    #[device(lower = |call| {
        Self::lower_product(call, [Fragment::<A, U, ROWS, DEPTH, J>::ty, Fragment::<B, V, DEPTH, COLUMNS, J>::ty])
    })]
    fn plus_product<U: Element, V: Element, const DEPTH: usize, J: Choice>(
        self,
        a: Fragment<A, U, ROWS, DEPTH, J>,
        b: Fragment<B, V, DEPTH, COLUMNS, J>,
    ) -> Self {
        only_in_kernels("Fragment::accumulate")
    }

    /// Calls `f` with the row, column and value of each element, in the one lane that holds it.
    #[track_caller]
    pub fn for_each(self, mut f: impl FnMut(usize, usize, T)) {
        self.for_each_raw(|row, column, bits| f(row, column, from_raw::<T>(bits)));
    }

    #[device(lower = Self::lower_visit)]
    fn for_each_raw(self, f: impl FnMut(usize, usize, T::Raw)) {
        only_in_kernels("Fragment::for_each")
    }
}

/// `a × b + sum`
#[device]
#[track_caller]
pub fn multiply_accumulate<
    U: Element,
    V: Element,
    T: Element,
    const M: usize,
    const N: usize,
    const K: usize,
    I: Choice,
>(
    a: Fragment<A, U, M, K, I>,
    b: Fragment<B, V, K, N, I>,
    sum: Fragment<Accumulator, T, M, N, I>,
) -> Fragment<Accumulator, T, M, N, I> {
    sum.plus_product(a, b)
}
