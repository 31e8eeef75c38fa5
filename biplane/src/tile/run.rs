//! Neighbouring elements on their way between slices and tiles.

use super::{Arrangement, Tile};
use crate::{
    device,
    intrinsic::{only_in_kernels, pick},
    mma::{Element, from_raw, scalar},
};
use biplane_front::{
    Flow, Intrinsic,
    shape::{Form, Known, Shape, Shapes},
};
use biplane_ir::{
    Binary, Builder, Compare, Error, Op, Pure, Say, Scalar, Type, Value, asynchronous::AsyncOp, tile::CHUNK_BYTES,
};
use std::marker::PhantomData;

const MAX_LEN: usize = 16;

/// `N` neighbouring elements, where `N` is 1, 2, 4, 8 or 16.
///
/// Unlike an array's, its length can be a [placeholder](crate::comptime), and small elements stay packed in whole
/// registers while a loop carries them. Slices are indexed by runs: run `i` starts at element `i × N`.
#[derive(Clone, Copy, Debug)]
pub struct Run<T: Element, const N: usize>(PhantomData<T>);

impl<T: Element, const N: usize> Known for Run<T, N> {
    fn shape(shapes: &mut Shapes) -> Option<Shape> {
        shapes.add::<T>();
        let parts = |b: &Builder| Self::packing(b).map(|packing| vec![packing.part; packing.len / packing.held]);
        Some(Shape::new::<Self>(Form::Registers(parts), |_| (0, Vec::new())))
    }
}

/// How a run is held: in parts of up to 16 bytes.
#[derive(Clone, Copy)]
struct Packing {
    element: Scalar,
    len: usize,
    part: Type,
    /// The elements in a part.
    held: usize,
}

impl Packing {
    fn unpacked(self) -> Type {
        if self.held == 1 { self.element.into() } else { Type::Vector(self.element, self.held as u8) }
    }

    fn pack(self, b: &mut Builder, elements: &[Value]) -> Vec<Value> {
        let pack = |elements: &[Value]| {
            let whole = if self.held == 1 { elements[0] } else { b.pure(Pure::Vector, elements, self.unpacked()) };
            b.bitcast(whole, self.part)
        };
        elements.chunks(self.held).map(pack).collect()
    }

    fn unpack(self, b: &mut Builder, parts: &[Value]) -> Vec<Value> {
        let mut elements = Vec::new();
        for &part in parts {
            let whole = b.bitcast(part, self.unpacked());
            let extract =
                |slot| if self.held == 1 { whole } else { b.pure(Pure::Extract(slot), &[whole], self.element.into()) };
            elements.extend((0..self.held as u8).map(extract));
        }
        elements
    }

    /// The address of each part of a run of a slice. They are the arguments from `first` on. Checks the bounds.
    fn addresses(self, call: &mut Intrinsic<'_>, first: usize) -> Flow<Vec<Value>> {
        let (slice, index, b) = (call.arg(first), call.value(first + 1), call.builder());
        let count = b.binary_with(Binary::Div, slice[1], self.len as u128);
        let (ok, text) = (
            b.compare(Compare::Lt, index, count),
            format!(" of {} elements is out of range for slice of length ", self.len),
        );
        call.check(ok, &[Say::Text("run "), Say::Value(index), Say::Text(&text), Say::Value(slice[1])])?;
        let (b, bytes) = (call.builder(), u64::from(self.element.bytes()));
        let start = b.offset(slice[0], index, self.len as u64 * bytes);
        Ok((0..self.len as u64).step_by(self.held).map(|element| b.offset_bytes(start, element * bytes)).collect())
    }
}

impl<T: Element, const N: usize> Run<T, N> {
    fn packing(b: &Builder) -> Result<Packing, Error> {
        let (element, len) = (scalar::<T>(), b.size(N)?);
        if !len.is_power_of_two() || len > MAX_LEN {
            return Err(b.misuse(format!("a run has 1, 2, 4, 8 or 16 elements, not {len}")));
        }
        let held = len.min((CHUNK_BYTES / element.bytes()) as usize);
        let part = match held as u32 * element.bytes() {
            1 => Scalar::U8.into(),
            2 => Scalar::U16.into(),
            4 => Scalar::U32.into(),
            bytes => Type::Vector(Scalar::U32, (bytes / 4) as u8),
        };
        Ok(Packing { element, len, part, held })
    }

    /// The elements of the run that is an argument.
    fn elements(call: &mut Intrinsic<'_>, position: usize) -> Flow<Vec<Value>> {
        let (parts, b) = (call.arg(position), call.builder());
        Ok(Self::packing(b)?.unpack(b, &parts))
    }

    fn lower_from_fn(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let (packing, b) = (Self::packing(call.builder())?, call.builder());
        let positions: Vec<_> = (0..packing.len as u64).map(|position| vec![b.constant(position)]).collect();
        let elements = call.call_each(0, positions)?;
        Ok(packing.pack(call.builder(), &elements))
    }

    fn lower_get(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let (elements, index) = (Self::elements(call, 0)?, call.value(1));
        pick(call, "element", index, elements.into_iter().map(|element| vec![element]).collect())
    }

    fn lower_map<U: Element>(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let (elements, b) = (Self::elements(call, 0)?, call.builder());
        let calls: Vec<_> = (0_u64..).zip(elements).map(|(position, own)| vec![b.constant(position), own]).collect();
        let (results, b) = (call.call_each(1, calls)?, call.builder());
        Ok(Run::<U, N>::packing(b)?.pack(b, &results))
    }

    fn lower_load(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let packing = Self::packing(call.builder())?;
        let (addresses, load) = (packing.addresses(call, 0)?, Op::Load { align: packing.element.bytes() });
        Ok(addresses
            .into_iter()
            .map(|address| call.builder().emit(load.clone(), &[address], &[packing.part])[0])
            .collect())
    }

    fn lower_store(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let packing = Self::packing(call.builder())?;
        for (address, part) in packing.addresses(call, 1)?.into_iter().zip(call.arg(0)) {
            call.builder().emit(Op::Store { align: packing.element.bytes() }, &[address, part], &[]);
        }
        Ok(Vec::new())
    }
}

#[device]
#[allow(unused_variables)]
impl<T: Element, const N: usize> Run<T, N> {
    /// The run of what `f` gives for each position.
    #[device(lower = Self::lower_from_fn)]
    pub fn from_fn(f: impl Fn(usize) -> T) -> Self {
        only_in_kernels("Run::from_fn")
    }

    /// The run whose bits are all zero.
    #[device(lower = |call| {
        let types = call.result_types();
        Ok(types.into_iter().map(|ty| call.builder().filler(ty)).collect())
    })]
    pub fn zeros() -> Self {
        only_in_kernels("Run::zeros")
    }

    /// One element. It costs nothing where the index is a constant once loops are unrolled.
    #[device(lower = Self::lower_get)]
    pub fn get(self, index: usize) -> T {
        only_in_kernels("Run::get")
    }

    /// Applies `f` to the position and value of each element.
    #[track_caller]
    pub fn map_indexed<U: Element>(self, f: impl Fn(usize, T) -> U) -> Run<U, N> {
        self.map_raw(|position, bits| f(position, from_raw::<T>(bits)))
    }

    #[device(lower = Self::lower_map::<U>)]
    fn map_raw<U: Element>(self, f: impl Fn(usize, T::Raw) -> U) -> Run<U, N> {
        only_in_kernels("Run::map_indexed")
    }

    /// Reads a run of a slice, in the widest accesses that the slice's address allows.
    #[device(lower = Self::lower_load)]
    pub fn load(slice: &[T], run: usize) -> Self {
        only_in_kernels("Run::load")
    }

    /// Writes where [`load`](Self::load) would read.
    #[device(lower = Self::lower_store)]
    pub fn store(self, slice: &mut [T], run: usize) {
        only_in_kernels("Run::store")
    }
}

impl<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement> Tile<T, ROWS, COLUMNS, L> {
    fn lower_read_run<const N: usize>(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let packing = Run::<T, N>::packing(call.builder())?;
        let elements = Self::lower_read(call, packing.len)?;
        Ok(packing.pack(call.builder(), &elements))
    }

    fn lower_write_run<const N: usize>(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let [tile, row, column] = [0, 1, 2].map(|position| call.value(position));
        let (elements, b) = (Run::<T, N>::elements(call, 3)?, call.builder());
        Self::layout(b)?.write(b, tile, [row, column], &elements);
        Ok(Vec::new())
    }

    fn lower_start_copy<const N: usize>(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let ([tile, row, column, reads], b) = ([0, 1, 2, 5].map(|position| call.value(position)), call.builder());
        let (layout, packing) = (Self::layout(b)?, Run::<T, N>::packing(b)?);
        let bytes = packing.len as u32 * packing.element.bytes();
        if !matches!(bytes, 4 | 8 | 16) {
            return call.refuse(format!("an asynchronous copy moves 4, 8 or 16 bytes, not {bytes}"));
        }
        layout.check_part(b, [row, column], [1, packing.len as u32], packing.len as u32);
        let (from, b) = (packing.addresses(call, 3)?[0], call.builder());
        let to = layout.address(b, tile, [row, column]);
        b.issue(AsyncOp::Copy { bytes, align: packing.element.bytes() }, &[to, from, reads]);
        Ok(Vec::new())
    }
}

#[device]
#[allow(unused_variables)]
impl<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement> Tile<T, ROWS, COLUMNS, L> {
    /// As [`read`](Self::read).
    #[device(lower = Self::lower_read_run::<N>)]
    pub fn read_run<const N: usize>(self, row: usize, column: usize) -> Run<T, N> {
        only_in_kernels("Tile::read_run")
    }

    /// As [`write`](Self::write).
    #[device(lower = Self::lower_write_run::<N>)]
    pub fn write_run<const N: usize>(self, row: usize, column: usize, run: Run<T, N>) {
        only_in_kernels("Tile::write_run")
    }

    /// Starts to copy a run of a slice to where [`write_run`](Self::write_run) would put it, or unless it `reads`, zeros.
    /// The thread then [commits](crate::pipeline::commit_copies) and [waits](crate::pipeline::wait_for_copies).
    ///
    /// It needs [`Feature::AsyncCopies`](crate::Feature) and a run of 4, 8 or 16 bytes. From a buffer that is not
    /// aligned to the run it takes narrower copies, and below 4 bytes loads that the thread waits for.
    #[device(lower = Self::lower_start_copy::<N>)]
    pub fn start_copy<const N: usize>(self, row: usize, column: usize, slice: &[T], run: usize, reads: bool) {
        only_in_kernels("Tile::start_copy")
    }
}
