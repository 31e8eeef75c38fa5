//! Expressions that name places: variables, fields, elements, and what references refer to.

use super::{Lowering, Memory, Place, Val, loan::unchain};
use crate::{
    Flow,
    syntax::{Expr, Kind, Variable},
    types::{self, Head, Std, Ty},
};
use biplane_ir::{Binary, Compare, Say, Value};

/// One condition of an index's being in range, and what Rust says if it is not.
pub(crate) type Bound = (Value, Vec<Say<'static>>);

/// The first element, and for a range the one after the last.
pub(crate) type Extent = (Value, Option<Value>);

impl Lowering {
    /// The place that an expression names, or a temporary with its value.
    pub(super) fn place(&mut self, expr: &'static Expr, mutable: bool) -> Flow<Place> {
        match expr.1 {
            Kind::Variable(_) | Kind::Constant(_) | Kind::Deref(_) | Kind::Field(..) | Kind::Index(..) => {
                self.nested(expr, |this| this.named_place(expr, mutable))
            }
            _ => self.expr(expr).map(Place::from),
        }
    }

    pub(super) fn named_place(&mut self, expr: &'static Expr, mutable: bool) -> Flow<Place> {
        match expr.1 {
            Kind::Variable(_) | Kind::Field(..) => {
                let (base, fields) = unchain(expr);
                let base = match base.1 {
                    Kind::Variable(name) => self.variable(self.frame.function.variable(name), &fields, mutable),
                    _ => self.place(base, mutable),
                }?;
                fields.into_iter().try_fold(base, |base, name| self.member(base, name, mutable))
            }
            Kind::Constant(probe) if mutable => {
                self.constant(probe).and_then(|place| self.read(&place)).map(Place::from)
            }
            Kind::Constant(probe) => self.constant(probe),
            Kind::Deref(ref operand) => self.place(operand, mutable).and_then(|place| self.deref(&place, mutable)),
            Kind::Index(ref base, ref index, bracket) => {
                let base = self.place(base, mutable).and_then(|base| self.peel(base))?;
                let index = self.expr(index)?;
                // Rust panics at the bracket where it calls `Index`, which is for all but a sequence's element.
                let built_in = base.ty().element().is_some() && index.ty.scalar().is_some();
                self.at(if built_in { expr.0 } else { bracket }, |this| this.index(base, index, mutable))
            }
            _ => self.stale(),
        }
    }

    /// The place of a variable, of which these fields are about to be used.
    fn variable(&self, variable: Variable, fields: &[&'static str], mutable: bool) -> Flow<Place> {
        let Some(binding) = self.frame.variables.get(&variable) else { return self.stale() };
        self.note_use(variable, fields)?;
        // What was moved can only be assigned, but a reference can also be swapped for another.
        if mutable && binding.place.ty().holds_reference() {
            self.note_change(variable, fields)?;
        }
        Ok(binding.place.clone())
    }

    /// Follows references to the first place that is not one.
    pub fn peel(&mut self, mut place: Place) -> Flow<Place> {
        while place.ty().pointee().is_some() {
            place = self.deref(&place, false)?;
        }
        Ok(place)
    }

    pub fn deref(&mut self, place: &Place, mutable: bool) -> Flow<Place> {
        match self.try_deref(place, mutable)? {
            Some(memory) => Ok(memory.into()),
            None => self.refuse_operator(if mutable { "DerefMut" } else { "Deref" }, place.ty()),
        }
    }

    /// What a reference, or a type with `Deref`, refers to.
    pub fn try_deref(&mut self, place: &Place, mutable: bool) -> Flow<Option<Memory>> {
        if place.ty().pointee().is_some() {
            return Ok(self.read(place)?.referent());
        }
        Ok(self.through_trait(["deref", "deref_mut"], place, None, mutable)?.and_then(|val| val.referent()))
    }

    /// Calls the shared or the mutable method of a pair such as `index` and `index_mut`.
    fn through_trait(&mut self, methods: [&str; 2], on: &Place, arg: Option<&Val>, mutable: bool) -> Flow<Option<Val>> {
        let other = arg.map_or(&self.unit, |arg| &arg.ty).clone();
        let Some(mut method) = self.overload(methods[0], on.ty(), &other)? else { return Ok(None) };
        if mutable {
            let name = if arg.is_some() { "IndexMut" } else { "DerefMut" };
            method =
                self.overload(methods[1], on.ty(), &other)?.map_or_else(|| self.refuse_operator(name, on.ty()), Ok)?;
        }
        let receiver = self.borrow(on.clone(), mutable)?;
        self.call(method, [receiver].into_iter().chain(arg.cloned()).collect()).map(Some)
    }

    fn member(&mut self, mut base: Place, name: &str, mutable: bool) -> Flow<Place> {
        loop {
            let position = match base.ty().head() {
                Some(Head::Tuple) => name.parse().ok(),
                Some(head) if !head.is_enum() => {
                    head.variants().first().and_then(|variant| variant.fields.iter().position(|field| *field == name))
                }
                _ => None,
            };
            // rustc passes over a field that is private here, to one behind `Deref`.
            let visible = |&position: &usize| match base.ty().head() {
                Some(Head::User(_, shape)) if let Some(own) = shape.declaration() => {
                    own.shows(position, self.frame.function.module)
                }
                _ => true,
            };
            if let Some(position) = position.filter(visible) {
                return Ok(self.field(&base, position));
            }
            match self.try_deref(&base, mutable)? {
                Some(inner) => base = inner.into(),
                None if position.is_some() => return self.refuse_operator("Deref", base.ty()),
                None => {
                    return self.refuse(format!(
                        "kernels cannot use the fields of `{}` until it is marked `#[device]`",
                        base.ty()
                    ));
                }
            }
        }
    }

    fn index(&mut self, mut base: Place, index: Val, mutable: bool) -> Flow<Place> {
        while base.ty().element().is_none() {
            if let Some(element) = self.through_trait(["index", "index_mut"], &base, Some(&index), mutable)? {
                return self.deref(&element.into(), mutable);
            }
            match self.try_deref(&base, mutable)? {
                Some(inner) if self.overload("any_index", base.ty(), &index.ty)?.is_none() => base = inner.into(),
                _ => return self.refuse_operator("Index", base.ty()),
            }
        }
        if let (types::Kind::Array(_, len), Some(_)) = (&base.ty().kind, index.ty.scalar())
            && let Some(position) = self.known(index.parts[0]).filter(|&position| position < u128::from(*len))
        {
            return Ok(self.nth_element(&base, position as u64));
        }
        let base = if mutable { self.spill(base)? } else { self.address(base)? };
        let (bounds, range) = self.index_bounds(&base, index)?;
        bounds.iter().try_for_each(|(ok, message)| self.check(*ok, message))?;
        Ok(self.indexed(&base, range).into())
    }

    /// What must hold to index a sequence, and the elements that are meant.
    pub fn index_bounds(&mut self, sequence: &Memory, index: Val) -> Flow<(Vec<Bound>, Extent)> {
        use Say::{Text, Value};
        let Some(len) = self.length(sequence) else { return self.refuse_type("index", &sequence.ty) };
        if index.ty.scalar().is_some() {
            let index = index.parts[0];
            let message =
                vec![Text("index out of bounds: the len is "), Value(len), Text(" but the index is "), Value(index)];
            return Ok((vec![(self.b.compare(Compare::Lt, index, len), message)], (index, None)));
        }
        let (start, end, inclusive) = match index.ty.std() {
            Some(Std::Range) => (Some(index.parts[0]), Some(index.parts[1]), false),
            Some(Std::RangeInclusive) => (Some(index.parts[0]), Some(index.parts[1]), true),
            Some(Std::RangeFrom) => (Some(index.parts[0]), None, false),
            Some(Std::RangeTo) => (None, Some(index.parts[0]), false),
            Some(Std::RangeToInclusive) => (None, Some(index.parts[0]), true),
            Some(Std::RangeFull) => (None, None, false),
            _ => return self.refuse_type("index with", &index.ty),
        };
        let beyond =
            |which, index| vec![Text(which), Value(index), Text(" out of range for slice of length "), Value(len)];
        let mut bounds = Vec::new();
        if let Some(start) = start {
            bounds.push((self.b.compare(Compare::Le, start, len), beyond("range start index ", start)));
        }
        let mut after = len;
        if let Some(end) = end {
            let within = self.b.compare(if inclusive { Compare::Lt } else { Compare::Le }, end, len);
            bounds.push((within, beyond("range end index ", end)));
            after = if inclusive { self.b.binary_with(Binary::Add, end, 1) } else { end };
        }
        if let (Some(start), Some(_)) = (start, end) {
            let message = vec![Text("slice index starts at "), Value(start), Text(" but ends at "), Value(after)];
            bounds.push((self.b.compare(Compare::Le, start, after), message));
        }
        let mut start = start.unwrap_or_else(|| self.b.constant(0_u64));
        if let Some(&exhausted) = index.parts.get(2) {
            start = self.b.select(exhausted, after, start);
        }
        Ok((bounds, (start, Some(after))))
    }

    /// One element, or the slice up to `after`, without a check.
    pub fn indexed(&mut self, sequence: &Memory, (start, after): Extent) -> Memory {
        let first = self.element(sequence, start);
        match after {
            Some(after) => Memory::slice(first.ty, first.pointer, self.b.binary(Binary::Sub, after, start)),
            None => first,
        }
    }

    pub fn refuse_operator<T>(&self, name: &str, ty: &Ty) -> Flow<T> {
        let bounds = match ty.head() {
            Some(Head::User(own, _)) if own.ends_with('>') => {
                ". If generic code uses it through a bound, give the type the bounds that the `impl` has"
            }
            _ => "",
        };
        self.refuse(format!(
            "kernels cannot use `{name}` on `{ty}`. If you implemented it, mark the `impl` with `#[device]`; if you \
             derived it, put `#[device]` above the `derive`{bounds}"
        ))
    }
}
