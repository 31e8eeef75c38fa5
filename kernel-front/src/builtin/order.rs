//! What goes by an order: `Ordering`'s methods, the least and the greatest, binary search and sorting.

use super::MethodCall;
use crate::{
    Flow,
    lower::{Lowering, Memory, Place, Val},
    syntax::Operator,
    types::{Head, Ty},
};
use biplane_ir::{Binary, Compare, Scalar, Unary, Unroll, Value};
use std::{any::type_name, cmp::Ordering};

/// The positions of `Ordering`'s variants.
const LESS: usize = 0;
const EQUAL: usize = 1;
const GREATER: usize = 2;

/// Up to this many integers are sorted without a branch.
const BRANCHLESS: u128 = 32;

pub(super) fn is_ordering(ty: &Ty) -> bool {
    matches!(ty.head(), Some(Head::User(name, _)) if *name == type_name::<Ordering>())
}

impl Lowering {
    pub(super) fn ordering_method(&mut self, call: &MethodCall) -> Flow<Option<Val>> {
        let own = self.read(&call.place)?;
        let (position, equal) = (own.parts[0], self.like(own.parts[0], EQUAL as u128));
        let test =
            Operator::COMPARISONS.iter().find(|own| call.name.strip_prefix("is_") == Some(&own.method_and_trait().0));
        Ok(Some(match (call.name, &call.args[..], test) {
            (_, [], Some(&operator)) => {
                let holds = self.compare_scalars(operator, position, equal);
                self.val(holds)
            }
            ("reverse", [], _) => {
                let last = self.like(position, GREATER as u128);
                Val { parts: [self.b.binary(Binary::Sub, last, position)].into_iter().collect(), ..own }
            }
            ("then" | "then_with", [next], _) => {
                let tied = self.b.compare(Compare::Eq, position, equal);
                let next = |this: &mut Self| match call.name {
                    "then" => Ok(next.clone()),
                    _ => this.invoke(&next.clone().into(), Vec::new()),
                };
                self.branch(tied, next, |_| Ok(own))?
            }
            _ => return Ok(None),
        }))
    }

    /// The greater or the lesser of two values, as `name` starts. If they are equal, the first is the lesser.
    pub(super) fn choose(&mut self, name: &str, descending: Value, first: Val, second: Val) -> Flow<Val> {
        let (a, b) = if name.starts_with("min") { (second, first) } else { (first, second) };
        self.branch(descending, |_| Ok(a), |_| Ok(b))
    }

    /// The same by a closure that compares, or without one by the first fields.
    pub(super) fn extreme_by(&mut self, name: &str, compare: Option<&Place>, first: Val, second: Val) -> Flow<Val> {
        let order = match compare {
            Some(compare) => self.invoke_on(compare, &[&first, &second])?,
            None => {
                let (a, b) = (self.field(&first.clone().into(), 0), self.field(&second.clone().into(), 0));
                self.ordering(a, b, "cmp")?
            }
        };
        self.is_variant(&order.into(), GREATER).and_then(|descending| self.choose(name, descending, first, second))
    }

    /// Whether `a` comes before `b`, by the closure that a method called `name` takes, if it takes one.
    pub(super) fn precedes(&mut self, name: &str, f: Option<&Place>, a: Place, b: Place) -> Flow<Value> {
        let Some(f) = f else { return self.compare(Operator::Lt, a, b) };
        let (a, b) = (self.borrow(a, false)?, self.borrow(b, false)?);
        if name.ends_with("_key") {
            let (a, b) = (self.invoke(f, vec![a])?, self.invoke(f, vec![b])?);
            return self.compare(Operator::Lt, a.into(), b.into());
        }
        self.invoke(f, vec![a, b]).and_then(|order| self.is_variant(&order.into(), LESS))
    }

    /// An insertion sort. It is stable, and its loops unroll where the length is short and constant.
    pub(super) fn sort(&mut self, call: &MethodCall, slice: &Memory, len: Value) -> Flow<()> {
        let f = call.args.first().map(|f| self.callable(f.clone().into())).transpose()?;
        let ints = slice.ty.element().and_then(Ty::scalar).is_some_and(Scalar::is_int);
        let branchless = ints && f.is_none() && self.known(len).is_some_and(|len| len <= BRANCHLESS);
        self.count_up(len, |this, sorted| {
            let sink = |this: &mut Self, placed| {
                this.count_up(sorted, |this, passed| {
                    let at = this.b.binary(Binary::Sub, sorted, passed);
                    let before = this.b.binary_with(Binary::Sub, at, 1);
                    let (own, other) = (this.element(slice, at), this.element(slice, before));
                    if !branchless {
                        let early = this.precedes(call.name, f.as_ref(), own.clone().into(), other.clone().into())?;
                        return this.leave_unless(early, placed).and_then(|()| this.swap(&own, &other));
                    }
                    let (a, b) = (this.read_scalar(&own.clone().into())?, this.read_scalar(&other.clone().into())?);
                    for (op, to) in [(Binary::Max, own), (Binary::Min, other)] {
                        let value = this.b.binary(op, a, b);
                        this.b.store(to.pointer, value);
                    }
                    Ok(())
                })
                .map(|()| this.unit())
            };
            this.scope(sink).map(drop)
        })
    }

    /// `binary_search` and its kin, and `partition_point`. The number of rounds depends on the length alone.
    pub(super) fn binary_search(&mut self, call: &MethodCall, slice: &Memory, len: Value) -> Flow<Val> {
        let (name, zero, one) = (call.name, self.b.constant(0_u64), self.b.constant(1_u64));
        let f = call.args.last().filter(|_| name != "binary_search");
        let f = f.map(|f| self.callable(f.clone().into())).transpose()?;
        // Whether an element is not past the one that is sought, and whether it is before that.
        let probe = |this: &mut Self, index| -> Flow<[Value; 2]> {
            let mut seen = this.element(slice, index).reference();
            if let Some(f) = &f {
                seen = this.invoke(f, vec![seen])?;
            }
            match name {
                "partition_point" => return Ok([seen.parts[0]; 2]),
                "binary_search_by" => {}
                _ => seen = this.ordering(seen.into(), call.args[0].clone().into(), "cmp")?,
            }
            let past = this.is_variant(&seen.clone().into(), GREATER)?;
            Ok([this.b.unary(Unary::Not, past), this.is_variant(&seen.into(), LESS)?])
        };
        let answer = |this: &mut Self, found: Value, index: Value| {
            let index = this.val(index);
            if name == "partition_point" {
                return Ok(index);
            }
            let variant = |this: &mut Self, variant| this.variant(&call.result, variant, vec![index.clone()]);
            this.branch(found, |this| variant(this, 0), |this| variant(this, 1))
        };
        let search = |this: &mut Self| {
            let (start, count) = (this.cell(zero), this.cell(len));
            this.repeat(Unroll::Auto, |this, exit| {
                let (low, left) = (this.b.load(start, Scalar::U64), this.b.load(count, Scalar::U64));
                let (several, half) =
                    (this.b.compare(Compare::Lt, one, left), this.b.binary_with(Binary::Shr, left, 1));
                this.leave_unless(several, exit)?;
                let (middle, left) = (this.b.binary(Binary::Add, low, half), this.b.binary(Binary::Sub, left, half));
                let low = probe(this, middle).map(|[reached, _]| this.b.select(reached, middle, low))?;
                this.b.store(start, low);
                this.b.store(count, left);
                Ok(())
            })?;
            let last = this.b.load(start, Scalar::U64);
            let [reached, before] = probe(this, last)?;
            let (found, step) = (this.b.binary(Binary::Xor, reached, before), this.convert(before, Scalar::U64));
            let index = this.b.binary(Binary::Add, last, step);
            answer(this, found, index)
        };
        let (any, no) = (self.b.compare(Compare::Lt, zero, len), self.b.constant(false));
        self.branch(any, search, |this| answer(this, no, zero))
    }
}
