//! Methods of `Option` and `Result`.

use super::MethodCall;
use crate::{
    Flow,
    lower::{Lowering, Place, Val},
    types::{Std, Ty},
};
use biplane_ir::{Binary, Say, Unary};

/// The field that holds the value of `Some` or `Ok`.
const PAYLOAD: usize = 1;
/// The field that holds the value of `Err`.
const ERROR: usize = 2;

impl Lowering {
    /// `Some(val)` or `Ok(val)`, as `like` is.
    fn succeed(&mut self, like: &Ty, val: Val) -> Flow<Val> {
        if like.std() == Some(Std::Option) { self.some(val) } else { self.variant(like, 0, vec![val]) }
    }

    /// `Option::take`
    pub(super) fn take_option(&mut self, place: &Place) -> Flow<Val> {
        let (none, memory) = (self.variant(place.ty(), 0, Vec::new())?, self.spill(place.clone())?);
        self.replace(&memory, none)
    }

    /// The iterator of an `Option` or a `Result`, or of a reference to one.
    pub(super) fn option_iterator(&mut self, val: Val) -> Flow<Val> {
        let referent = val.referent().map(Place::from);
        let (borrows, place) = (referent.is_some(), referent.unwrap_or_else(|| val.into()));
        let good = self.is_variant(&place, usize::from(place.ty().std() == Some(Std::Option)))?;
        let payload = self.field(&place, PAYLOAD);
        let item = if borrows { self.borrow(payload, false) } else { self.read(&payload) }?;
        self.option(good, item).and_then(|option| self.std(Std::Once, vec![option]))
    }

    pub(super) fn option_method(&mut self, call: &MethodCall) -> Flow<Option<Val>> {
        let (place, result) = (&call.place, &call.result);
        let is_option = place.ty().std() == Some(Std::Option);
        let good = self.is_variant(place, usize::from(is_option))?;
        let payload = |this: &mut Self| this.read_field(place, PAYLOAD);
        let errors = |this: &mut Self| {
            (ERROR..place.ty().fields().len()).map(|at| this.read_field(place, at)).collect::<Flow<Vec<_>>>()
        };
        let failure =
            |this: &mut Self| errors(this).and_then(|error| this.variant(result, usize::from(!is_option), error));
        let apply = |this: &mut Self, f: &Val| payload(this).and_then(|val| this.invoke(&f.clone().into(), vec![val]));
        let recover = |this: &mut Self, f: &Val| errors(this).and_then(|error| this.invoke(&f.clone().into(), error));
        let given = |val: &Val| Ok(val.clone());
        let truth = |this: &mut Self, value: bool| {
            let value = this.b.constant(value);
            Ok(this.val(value))
        };
        Ok(Some(match (call.name, &call.args[..]) {
            ("is_some" | "is_ok", []) => self.val(good),
            ("is_none" | "is_err", []) => {
                let bad = self.b.unary(Unary::Not, good);
                self.val(bad)
            }
            ("unwrap" | "expect", _) => {
                let own =
                    ["called `Result::unwrap()` on an `Err` value", "called `Option::unwrap()` on a `None` value"];
                let text = call.args.first().and_then(|arg| arg.ty.text()).unwrap_or(own[usize::from(is_option)]);
                self.check(good, &[Say::Text(text)]).and_then(|()| payload(self))?
            }
            ("unwrap_unchecked", []) => payload(self)?,
            ("unwrap_or", [other]) => self.branch(good, payload, |_| given(other))?,
            ("unwrap_or_else", [f]) => self.branch(good, payload, |this| recover(this, f))?,
            ("unwrap_or_default", []) => self.branch(good, payload, |this| this.default(result))?,
            ("map", [f]) => {
                self.branch(good, |this| apply(this, f).and_then(|val| this.succeed(result, val)), failure)?
            }
            ("map_or", [other, f]) => self.branch(good, |this| apply(this, f), |_| given(other))?,
            ("map_or_else", [other, f]) => self.branch(good, |this| apply(this, f), |this| recover(this, other))?,
            ("is_some_and" | "is_ok_and" | "is_none_or", [f]) => {
                self.branch(good, |this| apply(this, f), |this| truth(this, call.name == "is_none_or"))?
            }
            ("and", [other]) => self.branch(good, |_| given(other), failure)?,
            ("and_then", [f]) => self.branch(good, |this| apply(this, f), failure)?,
            ("or", [other]) => {
                self.branch(good, |this| payload(this).and_then(|val| this.succeed(result, val)), |_| given(other))?
            }
            ("or_else", [f]) => self.branch(
                good,
                |this| payload(this).and_then(|val| this.succeed(result, val)),
                |this| recover(this, f),
            )?,
            ("flatten", []) => self.branch(good, payload, failure)?,
            ("iter" | "iter_mut", []) => self.borrow(place.clone(), call.mutable).and_then(|own| self.iterator(own))?,
            ("ok", []) => payload(self).and_then(|val| self.option(good, val))?,
            ("err", []) => {
                let bad = self.b.unary(Unary::Not, good);
                self.read_field(place, ERROR).and_then(|error| self.option(bad, error))?
            }
            ("ok_or" | "ok_or_else" | "map_err", [error]) => self.branch(
                good,
                |this| payload(this).and_then(|val| this.succeed(result, val)),
                |this| {
                    let error = if call.name == "ok_or" { error.clone() } else { recover(this, error)? };
                    this.variant(result, 1, vec![error])
                },
            )?,
            ("copied" | "cloned", []) => {
                let copy = |this: &mut Self| {
                    let field = this.field(place, PAYLOAD);
                    let referent = this.deref(&field, false)?;
                    this.duplicate(&referent, call.name == "cloned").and_then(|val| this.succeed(result, val))
                };
                self.branch(good, copy, failure)?
            }
            _ if is_option => return self.only_option_method(call, good),
            _ => return Ok(None),
        }))
    }

    fn only_option_method(&mut self, call: &MethodCall, some: biplane_ir::Value) -> Flow<Option<Val>> {
        let payload = self.field(&call.place, PAYLOAD);
        Ok(Some(match (call.name, &call.args[..]) {
            ("as_ref" | "as_mut", []) => self.borrow(payload, call.mutable).and_then(|val| self.option(some, val))?,
            ("filter", [keep]) => {
                let reference = self.borrow(payload.clone(), false)?;
                let kept = self.short_circuit(some, false, |this| this.holds(&keep.clone().into(), reference))?;
                self.read(&payload).and_then(|val| self.option(kept, val))?
            }
            ("zip", [other]) => {
                let other = Place::from(other.clone());
                let both = self.is_variant(&other, 1).map(|other| self.b.binary(Binary::And, some, other))?;
                let (first, second) = (self.read(&payload)?, self.read_field(&other, PAYLOAD)?);
                self.pair(first, second).and_then(|pair| self.option(both, pair))?
            }
            ("unzip", []) => {
                let (first, second) = (self.read_field(&payload, 0)?, self.read_field(&payload, 1)?);
                let (first, second) = (self.option(some, first)?, self.option(some, second)?);
                self.pair(first, second)?
            }
            ("xor", [other]) => {
                let other = Place::from(other.clone());
                let one = self.is_variant(&other, 1).map(|other| self.b.binary(Binary::Xor, some, other))?;
                let val = self.branch(some, |this| this.read(&payload), |this| this.read_field(&other, PAYLOAD))?;
                self.option(one, val)?
            }
            ("take", []) => self.take_option(&call.place)?,
            ("replace", [new]) => {
                let new = self.variant(call.place.ty(), 1, vec![new.clone()])?;
                self.spill(call.place.clone()).and_then(|memory| self.replace(&memory, new))?
            }
            ("get_or_insert" | "get_or_insert_with", [new]) => {
                let (place, lazy) = (Place::from(self.spill(call.place.clone())?), call.name.ends_with("with"));
                self.unless(some, |this| {
                    let new = if lazy { this.invoke(&new.clone().into(), Vec::new())? } else { new.clone() };
                    this.variant(place.ty(), 1, vec![new]).and_then(|new| this.assign_to(&place, new))
                })?;
                let payload = self.field(&place, PAYLOAD);
                self.borrow(payload, true)?
            }
            _ => return Ok(None),
        }))
    }
}
