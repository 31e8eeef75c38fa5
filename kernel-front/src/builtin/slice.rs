//! Methods of slices and arrays that look at them, or at their parts.

use super::MethodCall;
use crate::{
    Flow,
    lower::{Lowering, Memory, Place, Val},
    syntax::Operator,
    types::{Kind, Std, Ty},
};
use biplane_ir::{Binary, Compare, Say, Value};

impl Lowering {
    pub(super) fn slice_method(&mut self, call: &MethodCall) -> Flow<Option<Val>> {
        if let (Kind::Array(_, len), "len") = (&call.place.ty().kind, call.name) {
            let len = self.b.constant(*len);
            return Ok(Some(self.val(len)));
        }
        if let (&Kind::Array(_, len), "map", [f]) = (&call.place.ty().kind, call.name, &call.args[..]) {
            let f = self.callable(f.clone().into())?;
            let element = |this: &mut Self, index| {
                let element = this.element_at(&call.place, index)?;
                this.read(&element).and_then(|val| this.invoke(&f, vec![val]))
            };
            return self.array_from(&call.result, len, element).map(Some);
        }
        let whole = if call.mutable { self.spill(call.place.clone()) } else { self.address(call.place.clone()) }?;
        let Some(slice @ Memory { len: Some(len), .. }) = self.as_slice(&whole) else { return Ok(None) };
        let zero = self.b.constant(0_u64);
        Ok(Some(match (call.name.strip_suffix("_mut").unwrap_or(call.name), &call.args[..]) {
            ("len", []) => self.val(len),
            ("is_empty", []) => {
                let empty = self.b.compare(Compare::Eq, len, zero);
                self.val(empty)
            }
            ("as_slice" | "as_mut_slice", []) => slice.reference(),
            ("iter", []) => self.positions(Std::Iter, len, vec![slice.reference()])?,
            ("get" | "get_unchecked", [index]) => {
                let (bounds, range) = self.index_bounds(&slice, index.clone())?;
                if call.name.starts_with("get_unchecked") {
                    return Ok(Some(self.indexed(&slice, range).reference()));
                }
                let within =
                    bounds.iter().fold(self.b.constant(true), |all, &(ok, _)| self.b.binary(Binary::And, all, ok));
                self.if_within(within, &slice, range)?
            }
            (name @ ("first" | "last"), []) => {
                let index = if name == "first" { zero } else { self.b.binary_with(Binary::Sub, len, 1) };
                let any = self.b.compare(Compare::Lt, zero, len);
                self.if_within(any, &slice, (index, None))?
            }
            ("split_at", [middle]) => {
                let (middle, within) = (middle.parts[0], self.b.compare(Compare::Le, middle.parts[0], len));
                self.check(within, &[Say::Text("mid > len")])?;
                let [first, second] =
                    [(zero, middle), (middle, len)].map(|(start, end)| self.indexed(&slice, (start, Some(end))));
                self.pair(first.reference(), second.reference())?
            }
            (name @ ("chunks" | "chunks_exact" | "windows"), [size]) => self.pieces(name, slice, len, size)?,
            (name @ ("split_first" | "split_last" | "first_chunk" | "last_chunk"), []) => {
                self.end_piece(name, &slice, len, &call.result)?
            }
            ("as_chunks", []) if let Some(chunk) = call.result.fields()[0].pointee().and_then(Ty::element) => {
                let Kind::Array(_, size) = chunk.kind else { return self.stale() };
                let (size, nonzero) = (self.b.constant(size), self.b.constant(size != 0));
                self.check(nonzero, &[Say::Text("chunk size must be non-zero")])?;
                let count = self.b.binary(Binary::Div, len, size);
                let whole = self.b.binary(Binary::Mul, count, size);
                let rest = self.indexed(&slice, (whole, Some(len)));
                self.pair(Memory::slice(chunk.clone(), slice.pointer, count).reference(), rest.reference())?
            }
            ("as_flattened", []) if let Some(Kind::Array(element, size)) = slice.ty.element().map(|row| &row.kind) => {
                let len = self.b.binary_with(Binary::Mul, len, (*size).into());
                Memory::slice(element.clone(), slice.pointer, len).reference()
            }
            ("each_ref" | "each", []) if let Kind::Array(_, len) = whole.ty.kind => {
                self.array_from(&call.result, len, |this, index| Ok(this.element(&slice, index).reference()))?
            }
            ("starts_with" | "ends_with", [needle]) => {
                let needle = self.coerce(needle.clone(), &slice.ty.clone().reference())?;
                let &[_, count] = &needle.parts[..] else { return Ok(None) };
                let fits = self.b.compare(Compare::Le, count, len);
                let same = self.short_circuit(fits, false, |this| {
                    let start = if call.name == "ends_with" { this.b.binary(Binary::Sub, len, count) } else { zero };
                    let first = this.element(&slice, start);
                    this.compare(Operator::Eq, needle.into(), Memory::slice(first.ty, first.pointer, count).into())
                })?;
                self.val(same)
            }
            ("binary_search" | "binary_search_by" | "partition_point", [_]) | ("binary_search_by_key", [_, _]) => {
                self.binary_search(call, &slice, len)?
            }
            ("contains", [wanted]) => {
                let iterator = self.positions(Std::Iter, len, vec![slice.reference()])?;
                self.any_item(iterator.into(), true, &|this, item| {
                    this.compare(Operator::Eq, item.into(), wanted.clone().into())
                })?
            }
            _ => return self.slice_update(call, &slice, len),
        }))
    }

    /// An optional reference. An address past the end is not even computed.
    fn if_within(&mut self, within: Value, slice: &Memory, (start, after): (Value, Option<Value>)) -> Flow<Val> {
        let zero = self.b.constant(0_u64);
        let safe = self.b.select(within, start, zero);
        let mut part = self.indexed(slice, (safe, after));
        part.len = part.len.map(|len| self.b.select(within, len, zero));
        self.option(within, part.reference())
    }

    /// The array at one end, or the element there with the rest.
    fn end_piece(&mut self, name: &str, slice: &Memory, len: Value, result: &Ty) -> Flow<Val> {
        let (zero, array) = (self.b.constant(0_u64), result.fields()[1].pointee());
        let size = self.b.constant(if let Some(Kind::Array(_, size)) = array.map(|ty| &ty.kind) { *size } else { 1 });
        let (fits, others) = (self.b.compare(Compare::Le, size, len), self.b.binary(Binary::SaturatingSub, len, size));
        let (start, rest) =
            if name.contains("last") { (others, zero) } else { (zero, self.b.binary(Binary::Min, size, len)) };
        let (piece, rest) = (self.element(slice, start), self.element(slice, rest));
        let val = match array {
            Some(array) => Memory::new(array.clone(), piece.pointer).reference(),
            None => self.pair(piece.reference(), Memory::slice(rest.ty, rest.pointer, others).reference())?,
        };
        self.option(fits, val)
    }

    fn pieces(&mut self, name: &str, slice: Memory, len: Value, size: &Val) -> Flow<Val> {
        let (count, zero) = (size.parts[0], self.b.constant(0_u64));
        let nonzero = self.b.compare(Compare::Ne, count, zero);
        self.check(
            nonzero,
            &[Say::Text(if name == "windows" {
                "window size must be non-zero"
            } else {
                "chunk size must be non-zero"
            })],
        )?;
        let (std, pieces) = match name {
            "chunks" => (Std::Chunks, self.div_ceil(len, count)),
            "chunks_exact" => (Std::ChunksExact, self.b.binary(Binary::Div, len, count)),
            _ => {
                let overlap = self.b.binary_with(Binary::Sub, count, 1);
                (Std::Windows, self.b.binary(Binary::SaturatingSub, len, overlap))
            }
        };
        self.positions(std, pieces, vec![slice.reference(), size.clone()])
    }

    /// An iterator over the positions below `count` of what `state` holds.
    pub(super) fn positions(&mut self, std: Std, count: Value, mut state: Vec<Val>) -> Flow<Val> {
        let zero = self.b.constant(0_u64);
        let bounds = vec![self.val(zero), self.val(count)];
        state.insert(0, self.std(Std::Range, bounds)?);
        self.std(std, state)
    }

    /// An element at an index that is within the array.
    pub(super) fn element_at(&mut self, array: &Place, index: Value) -> Flow<Place> {
        match self.known(index) {
            Some(index) => Ok(self.nth_element(array, index as u64)),
            None => self.address(array.clone()).map(|array| self.element(&array, index).into()),
        }
    }

    /// An array of what `element` gives for each index: written out if it is small, and else by a loop.
    pub(super) fn array_from(
        &mut self,
        ty: &Ty,
        len: u64,
        element: impl Fn(&mut Self, Value) -> Flow<Val>,
    ) -> Flow<Val> {
        if ty.parts.is_some() {
            let member = |index: u64| {
                let index = self.b.constant(index);
                element(self, index).map(Some)
            };
            let members = (0..len).map(member).collect::<Flow<_>>()?;
            return self.assemble(ty.clone(), members);
        }
        let (array, len) = (self.allocate(ty), self.b.constant(len));
        self.count_up(len, |this, index| {
            let (val, to) = (element(this, index)?, this.element(&array, index));
            this.write(&to, val)
        })?;
        Ok(Val { ty: ty.clone(), parts: [array.pointer].into_iter().collect() })
    }
}
