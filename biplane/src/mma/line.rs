//! A number for each row or column of an accumulator: what a reduction gives, and a softmax keeps.

use super::{Accumulator, Best, Choice, Fragment, fragment::side, scalar};
use crate::{Number, device, intrinsic::only_in_kernels};
use biplane_front::{
    Flow, Intrinsic,
    shape::{Form, Known, Shape, Shapes},
};
use biplane_ir::{Builder, Op, PlaneOp, Shuffle, Value, fragment::LineType};
use std::marker::PhantomData;

/// A number for each of `LEN` rows (on axis 0) or columns (on axis 1) of accumulators of `T`, in the lanes that hold
/// those rows or columns. It suits accumulators of any other side.
#[derive(Clone, Copy, Debug)]
pub struct Line<const AXIS: usize, T: Number, const LEN: usize, I: Choice = Best>(PhantomData<(T, I)>);

/// A number for each row of an accumulator.
pub type PerRow<T, const ROWS: usize, I = Best> = Line<0, T, ROWS, I>;

/// A number for each column of an accumulator.
pub type PerColumn<T, const COLUMNS: usize, I = Best> = Line<1, T, COLUMNS, I>;

impl<const AXIS: usize, T: Number, const LEN: usize, I: Choice> Known for Line<AXIS, T, LEN, I> {
    fn shape(_: &mut Shapes) -> Option<Shape> {
        let parts = |b: &Builder| Self::ty(b).map(|ty| vec![scalar::<T>().into(); ty.count()]);
        Some(Shape::new::<Self>(Form::Registers(parts), |_| (0, Vec::new())))
    }
}

impl<const AXIS: usize, T: Number, const LEN: usize, I: Choice> Line<AXIS, T, LEN, I> {
    fn ty(b: &Builder) -> Result<LineType, biplane_ir::Error> {
        const { assert!(AXIS < 2, "a line is along axis 0 or 1") };
        LineType::new(b, scalar::<T>(), AXIS, side(b, LEN)?, I::ranks(b)?)
    }

    /// Calls the closure with the place and value of each of this lane's numbers.
    fn lower_visit(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let (numbers, b) = (call.arg(0), call.builder());
        let positions = Self::ty(b)?.positions(b);
        call.call_each(1, positions.into_iter().zip(numbers).map(|(position, number)| vec![position, number]))
    }

    fn lower_zip(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        call.call_each(2, call.arg(0).into_iter().zip(call.arg(1)).map(|(own, other)| vec![own, other]))
    }
}

#[device]
#[allow(unused_variables)]
impl<const AXIS: usize, T: Number, const LEN: usize, I: Choice> Line<AXIS, T, LEN, I> {
    /// The line with `value` everywhere.
    #[device(lower = |call| Ok(vec![call.value(0); Self::ty(call.builder())?.count()]))]
    pub fn fill(value: T) -> Self {
        only_in_kernels("Line::fill")
    }

    /// The line of what `f` gives for each row or column. Several lanes ask for each.
    #[track_caller]
    pub fn from_fn(f: impl Fn(usize) -> T) -> Self {
        Self::fill(T::ZERO).map_indexed(|index, _| f(index))
    }

    /// Applies `f` to each number.
    #[track_caller]
    pub fn map(self, f: impl Fn(T) -> T) -> Self {
        self.map_indexed(|_, number| f(number))
    }

    /// Applies `f` to the place and value of each number.
    #[device(lower = Self::lower_visit)]
    pub fn map_indexed(self, f: impl Fn(usize, T) -> T) -> Self {
        only_in_kernels("Line::map_indexed")
    }

    /// Applies `f` to the numbers of both that have the same place.
    #[device(lower = Self::lower_zip)]
    pub fn zip_map(self, other: Self, f: impl Fn(T, T) -> T) -> Self {
        only_in_kernels("Line::zip_map")
    }

    /// Finishes what [`reduce_rows_in_lane`](Fragment::reduce_rows_in_lane) began.
    #[device(lower = |call| reduce_lanes(call, Self::ty, call.arg(0)))]
    pub fn reduce_lanes(self, f: impl Fn(T, T) -> T) -> Self {
        only_in_kernels("Line::reduce_lanes")
    }

    /// Calls `f` with the place and value of each number, in one of the lanes that hold it.
    #[track_caller]
    pub fn for_each(self, f: impl FnMut(usize, T)) {
        if Self::is_first_holder() {
            self.visit(f);
        }
    }

    #[device(lower = |call| Ok(vec![Self::ty(call.builder())?.is_first_holder(call.builder())]))]
    fn is_first_holder() -> bool {
        only_in_kernels("Line::for_each")
    }

    #[device(lower = Self::lower_visit)]
    fn visit(self, f: impl FnMut(usize, T)) {
        only_in_kernels("Line::for_each")
    }
}

type Typing = fn(&Builder) -> Result<LineType, biplane_ir::Error>;

/// Combines each of a line's numbers with those of the other lanes that hold it, by the closure at position 1.
fn reduce_lanes(call: &mut Intrinsic<'_>, line: Typing, mut totals: Vec<Value>) -> Flow<Vec<Value>> {
    let line = line(call.builder())?;
    call.builder().emit(Op::WholePlane, &[], &[]);
    for bit in line.sharing_bits() {
        let b = call.builder();
        let bit = b.constant(bit);
        let pair = |&own| [own].into_iter().chain(b.plane(PlaneOp::Shuffle(Shuffle::Xor), &[own, bit])).collect();
        let pairs: Vec<_> = totals.iter().map(pair).collect();
        totals = call.call_each(1, pairs)?;
    }
    Ok(totals)
}

impl<T: Number, const ROWS: usize, const COLUMNS: usize, I: Choice> Fragment<Accumulator, T, ROWS, COLUMNS, I> {
    /// Each of this lane's elements, after the position among a line's numbers of its row's or column's.
    fn numbered(call: &mut Intrinsic<'_>, line: &LineType) -> Flow<Vec<(usize, Value)>> {
        let (parts, ty) = (call.arg(0), Self::ty(call.builder())?);
        let Some(numbers) = line.numbers_of(&ty) else {
            return call.refuse("this `Choice` lays out accumulators of different sizes in different ways");
        };
        Ok(numbers.into_iter().zip(ty.elements(call.builder(), &parts)).collect())
    }

    fn lower_reduce(call: &mut Intrinsic<'_>, line: Typing) -> Flow<Vec<Value>> {
        let totals = Self::lower_reduce_in_lane(call, line)?;
        reduce_lanes(call, line, totals)
    }

    fn lower_reduce_in_lane(call: &mut Intrinsic<'_>, line: Typing) -> Flow<Vec<Value>> {
        let line = line(call.builder())?;
        let mut elements = Self::numbered(call, &line)?;
        elements.sort_by_key(|(number, _)| *number);
        // In pairs, so that no chain of operations is long.
        let mut totals = Vec::new();
        for own in elements.chunk_by(|a, b| a.0 == b.0) {
            let mut level: Vec<_> = own.iter().map(|(_, element)| *element).collect();
            while level.len() > 1 {
                let (pairs, odd) = level.as_chunks::<2>();
                level = [&call.call_each(1, pairs.iter().map(Vec::from))?, odd].concat();
            }
            totals.extend(level);
        }
        Ok(totals)
    }

    fn lower_zip_line(call: &mut Intrinsic<'_>, line: Typing) -> Flow<Vec<Value>> {
        let (line, numbers) = (line(call.builder())?, call.arg(1));
        let pairs = Self::numbered(call, &line)?.into_iter().map(|(number, element)| vec![element, numbers[number]]);
        let (elements, b) = (call.call_each(2, pairs)?, call.builder());
        Ok(Self::ty(b)?.assemble(b, &elements))
    }
}

#[device]
#[allow(unused_variables)]
impl<T: Number, const ROWS: usize, const COLUMNS: usize, I: Choice> Fragment<Accumulator, T, ROWS, COLUMNS, I> {
    /// Combines the elements of each row. `f` is commutative, and the order depends on the card.
    #[device(lower = |call| Self::lower_reduce(call, PerRow::<T, ROWS, I>::ty))]
    pub fn reduce_rows(self, f: impl Fn(T, T) -> T) -> PerRow<T, ROWS, I> {
        only_in_kernels("Fragment::reduce_rows")
    }

    /// Combines only each lane's own elements of a row, with no shuffles. A loop can add such lines up, and then
    /// [`reduce_lanes`](Line::reduce_lanes) once.
    #[device(lower = |call| Self::lower_reduce_in_lane(call, PerRow::<T, ROWS, I>::ty))]
    pub fn reduce_rows_in_lane(self, f: impl Fn(T, T) -> T) -> PerRow<T, ROWS, I> {
        only_in_kernels("Fragment::reduce_rows_in_lane")
    }

    /// Combines the elements of each column. `f` is commutative, and the order depends on the card.
    #[device(lower = |call| Self::lower_reduce(call, PerColumn::<T, COLUMNS, I>::ty))]
    pub fn reduce_columns(self, f: impl Fn(T, T) -> T) -> PerColumn<T, COLUMNS, I> {
        only_in_kernels("Fragment::reduce_columns")
    }

    /// Applies `f` to each element and the number for its row.
    #[device(lower = |call| Self::lower_zip_line(call, PerRow::<T, ROWS, I>::ty))]
    pub fn zip_rows(self, numbers: PerRow<T, ROWS, I>, f: impl Fn(T, T) -> T) -> Self {
        only_in_kernels("Fragment::zip_rows")
    }

    /// Applies `f` to each element and the number for its column.
    #[device(lower = |call| Self::lower_zip_line(call, PerColumn::<T, COLUMNS, I>::ty))]
    pub fn zip_columns(self, numbers: PerColumn<T, COLUMNS, I>, f: impl Fn(T, T) -> T) -> Self {
        only_in_kernels("Fragment::zip_columns")
    }
}
