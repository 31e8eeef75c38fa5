//! Methods that run an iterator.

use super::{MethodCall, cursor::Cursor};
use crate::{
    Flow, Stop,
    lower::{Exit, Lowering, Place, Val, is_half},
    syntax::{Operator, listed, methods},
    types::{Std, Ty},
};
use biplane_ir::{Binary, Constant, Say, Scalar, Unary, Unroll, Value};

/// Combines what there is so far with an item.
type Step<'a> = dyn Fn(&mut Lowering, Val, Val) -> Flow<Val> + 'a;

impl Lowering {
    fn fold(&mut self, cursor: &Cursor, start: Val, step: &Step<'_>) -> Flow<Val> {
        let total = Place::from(self.spill(start.into())?);
        self.drive(cursor, Unroll::Auto, &mut |this, item, _| {
            let before = this.read(&total)?;
            step(this, before, item).and_then(|after| this.assign_to(&total, after))
        })?;
        self.read(&total)
    }

    /// Whether `test` gives `wanted` for any item.
    pub(super) fn any_item(
        &mut self,
        iterator: Place,
        wanted: bool,
        test: &dyn Fn(&mut Self, Val) -> Flow<Value>,
    ) -> Flow<Val> {
        let [yes, no] = [true, false].map(|value| self.b.constant(value));
        let (found, cursor) = (self.cell(no), self.cursor(iterator, false)?);
        self.drive(&cursor, Unroll::Auto, &mut |this, item, round| {
            let holds = test(this, item)?;
            let settles = if wanted { holds } else { this.b.unary(Unary::Not, holds) };
            this.when(settles, |this| {
                this.b.store(found, yes);
                this.leave(round.done, this.unit())
            })
        })?;
        let found = self.b.load(found, Scalar::Bool);
        Ok(self.val(found))
    }

    /// `Some` of what `find` gives, or `None` if it leaves the exit.
    fn attempt_item(&mut self, result: &Ty, find: impl FnOnce(&mut Self, Exit) -> Flow<Val>) -> Flow<Val> {
        self.scope(|this, done| {
            this.scope(|this, none| {
                let item = find(this, none)?;
                this.variant(result, 1, vec![item]).and_then(|some| this.leave(done, some))
            })?;
            this.variant(result, 0, Vec::new())
        })
    }

    /// Combines the items, starting from the first; without one, leaves `none`.
    fn reduce(&mut self, iterator: Val, none: Exit, step: &Step<'_>) -> Flow<Val> {
        let cursor = self.cursor(iterator.clone().into(), false)?;
        if cursor.nests()
            && let Some(ty) = self.item_type(&iterator, false)?
        {
            let nothing = self.variant(&Ty::option(ty), 0, Vec::new())?;
            let total = self.fold(&cursor, nothing, &|this, before, item| {
                let before = Place::from(before);
                let (started, before) = (this.is_variant(&before, 1)?, this.read_field(&before, 1)?);
                let after = this.branch(started, |this| step(this, before, item.clone()), |_| Ok(item.clone()))?;
                this.some(after)
            })?;
            return self.item_of(&total.into(), none);
        }
        let first = self.next(&cursor, none)?;
        self.fold(&cursor, first, step)
    }

    pub(super) fn consumer_method(&mut self, call: &MethodCall) -> Flow<Option<Val>> {
        let (mut iterator, name, result) = (call.place.clone(), call.name, &call.result);
        if name != "len" && !listed(methods::ADVANCING, name) && call.written.ty().pointee().is_none() {
            // These take the iterator by value, and one that is `Copy` must stay as it is.
            iterator = self.read(&iterator)?.into();
        }
        let f = call.args.last().map(|last| self.callable(last.clone().into())).transpose()?;
        let back = listed("next_back nth_back rfold try_rfold rfind rposition", name);
        Ok(Some(match (name, &call.args[..], &f) {
            ("next" | "next_back" | "nth" | "nth_back", skipped, _) => self.attempt_item(result, |this, none| {
                let cursor = this.cursor(iterator, back)?;
                skipped.iter().try_for_each(|count| this.advance(&cursor, count.parts[0], none))?;
                this.next(&cursor, none)
            })?,
            ("len", [], _) => {
                let len = self.cursor(iterator, false).and_then(|cursor| self.remaining(&cursor))?;
                self.val(len)
            }
            ("count" | "last", [], _) if call.written.ty().std() == Some(Std::Repeat) => {
                let no = self.b.constant(false);
                return self.check(no, &[Say::Text("iterator is infinite")]).and(Err(Stop::Diverged));
            }
            ("count", [], _) => {
                let zero = self.b.constant(0_u64);
                let (cursor, zero) = (self.cursor(iterator, false)?, self.val(zero));
                self.fold(&cursor, zero, &|this, before, _| {
                    let after = this.b.binary_with(Binary::Add, before.parts[0], 1);
                    Ok(this.val(after))
                })?
            }
            ("sum" | "product", [], _) if let Some(scalar) = result.scalar() => {
                self.total(iterator, name == "sum", scalar)?
            }
            ("min" | "max" | "last", [], _)
            | ("min_by" | "max_by" | "min_by_key" | "max_by_key" | "reduce", [_], _) => {
                self.attempt_item(result, |this, none| this.reduce_as(call, f.as_ref(), none))?
            }
            ("fold" | "rfold", [start, _], Some(f)) => {
                let (start, cursor) = (self.coerce(start.clone(), result)?, self.cursor(iterator, back)?);
                self.fold(&cursor, start, &|this, a, b| this.invoke(f, vec![a, b]))?
            }
            ("try_fold" | "try_rfold" | "try_for_each", [start @ .., _], Some(f)) => {
                self.cursor(iterator, back).and_then(|cursor| self.try_fold(&cursor, start.first(), f, result))?
            }
            ("for_each", [_], Some(f)) => {
                let cursor = self.cursor(iterator, false)?;
                self.drive(&cursor, Unroll::Auto, &mut |this, item, _| this.invoke(f, vec![item]).map(drop))?;
                self.unit()
            }
            ("any", [_], Some(f)) => self.any_item(iterator, true, &|this, item| this.holds(f, item))?,
            ("all", [_], Some(f)) => {
                self.any_item(iterator, false, &|this, item| this.holds(f, item)).and_then(|val| self.not(val))?
            }
            ("find" | "rfind" | "find_map" | "position" | "rposition", [_], Some(f)) => {
                self.cursor(iterator, back).and_then(|cursor| self.search(&cursor, name, f, result))?
            }
            _ => return Ok(None),
        }))
    }

    /// The methods that keep one item, or one value of the items' type.
    fn reduce_as(&mut self, call: &MethodCall, f: Option<&Place>, none: Exit) -> Flow<Val> {
        let (name, iterator) = (call.name, self.read(&call.written)?);
        if name.ends_with("_key") {
            let keyed = self.std(Std::Keyed, vec![iterator, call.args[0].clone()])?;
            let best = self.reduce(keyed, none, &|this, a, b| this.extreme_by(name, None, a, b))?;
            return self.read_field(&best.into(), 1);
        }
        self.reduce(iterator, none, &|this, a, b| match (name, f) {
            ("last", _) => Ok(b),
            ("reduce", Some(f)) => this.invoke(f, vec![a, b]),
            (_, Some(_)) => this.extreme_by(name, f, a, b),
            _ => this.extreme(name, a, b),
        })
    }

    /// Without a `start`, the closure takes the item alone.
    fn try_fold(&mut self, cursor: &Cursor, start: Option<&Val>, f: &Place, result: &Ty) -> Flow<Val> {
        let (Some(std @ (Std::Option | Std::Result)), [_, total, ..]) = (result.std(), result.fields()) else {
            return self.refuse(format!("kernels stop a fold with `Option` or `Result`, and not with `{result}`"));
        };
        let (good, first) =
            (usize::from(std == Std::Option), self.coerce(start.cloned().unwrap_or(self.unit()), total)?);
        self.scope(|this, stopped| {
            let total = this.fold(cursor, first, &|this, before, item| {
                let after = this.invoke(f, if start.is_some() { vec![before, item] } else { vec![item] })?;
                let place = Place::from(after.clone());
                this.is_variant(&place, good).and_then(|good| this.unless(good, |this| this.leave(stopped, after)))?;
                this.read_field(&place, 1)
            })?;
            this.variant(result, good, vec![total])
        })
    }

    /// The first item that `f` accepts, or its position, or what `f` makes of it.
    fn search(&mut self, cursor: &Cursor, name: &str, f: &Place, result: &Ty) -> Flow<Val> {
        let start = if name == "rposition" { self.remaining(cursor)? } else { self.b.constant(0_u64) };
        let counter = self.cell(start);
        self.scope(|this, found| {
            this.drive(cursor, Unroll::Auto, &mut |this, item, _| {
                let (holds, answer) = if name == "find_map" {
                    let option = Place::from(this.invoke(f, vec![item])?);
                    (this.is_variant(&option, 1)?, this.read_field(&option, 1)?)
                } else if name.ends_with("find") {
                    (this.invoke_on(f, &[&item])?.parts[0], item)
                } else {
                    let before = this.b.load(counter, Scalar::U64);
                    let after = this.b.binary_with(if cursor.back { Binary::Sub } else { Binary::Add }, before, 1);
                    this.b.store(counter, after);
                    (this.holds(f, item)?, this.val(if cursor.back { after } else { before }))
                };
                this.when(holds, |this| this.variant(result, 1, vec![answer]).and_then(|some| this.leave(found, some)))
            })?;
            this.variant(result, 0, Vec::new())
        })
    }

    /// A sum or a product. Floats start from negative zero, and `half` adds up in `f32`.
    fn total(&mut self, iterator: Place, sum: bool, scalar: Scalar) -> Flow<Val> {
        let wide = if is_half(scalar) { Scalar::F32 } else { scalar };
        let mut start = self.b.constant(Constant::new(wide, (!sum).into()));
        if wide.is_float() {
            start = self.float_like(start, if sum { -0.0 } else { 1.0 });
        }
        let (start, cursor) = (self.val(start), self.cursor(iterator, false)?);
        let total = self.fold(&cursor, start, &|this, before, item| {
            let item = this.scalar(item).map(|item| this.convert(item, wide))?;
            let after = this.arithmetic(if sum { Operator::Add } else { Operator::Mul }, before.parts[0], item)?;
            Ok(this.val(after))
        })?;
        let total = self.convert(total.parts[0], scalar);
        Ok(self.val(total))
    }
}
