//! Methods that run an iterator.

use super::MethodCall;
use crate::{
    Flow,
    lower::{Exit, Lowering, Place, Val, is_half},
    syntax::Operator,
    types::Ty,
};
use biplane_ir::{Binary, Constant, Scalar, Unary, Unroll, Value};

/// The position of `Ordering::Greater` among the variants.
const GREATER: usize = 2;

impl Lowering {
    /// Runs `round` on each item, until it leaves or there are no more.
    fn each_item(&mut self, iterator: Place, round: impl FnOnce(&mut Self, Val, Exit) -> Flow<()>) -> Flow<()> {
        let cursor = self.cursor(iterator, false)?;
        let round = |this: &mut Self, exit| {
            let kept = |this: &mut Self, skip| {
                let item = this.next_or_skip(&cursor, exit, skip)?;
                round(this, item, exit).map(|()| this.unit())
            };
            this.scope(kept).map(drop)
        };
        self.repeat(Unroll::Auto, round).map(drop)
    }

    fn fold(&mut self, iterator: Place, start: Val, step: impl FnOnce(&mut Self, Val, Val) -> Flow<Val>) -> Flow<Val> {
        let total = self.spill(start.into())?;
        let place = Place::from(total.clone());
        self.each_item(iterator, |this, item, _| {
            let before = this.read(&place)?;
            step(this, before, item).and_then(|after| this.write(&total, after))
        })?;
        self.read(&place)
    }

    /// Whether `test` gives `wanted` for any item.
    pub(super) fn any_item(
        &mut self,
        iterator: Place,
        wanted: bool,
        test: impl FnOnce(&mut Self, Val) -> Flow<Value>,
    ) -> Flow<Val> {
        let [yes, no] = [true, false].map(|value| self.b.constant(value));
        let found = self.cell(no);
        self.each_item(iterator, |this, item, exit| {
            let holds = test(this, item)?;
            let settles = if wanted { holds } else { this.b.unary(Unary::Not, holds) };
            this.when(settles, |this| {
                this.b.store(found, yes);
                this.leave(exit, this.unit())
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

    /// Combines the items, starting from the first.
    fn reduce(
        &mut self,
        iterator: Place,
        result: &Ty,
        step: impl FnOnce(&mut Self, Val, Val) -> Flow<Val>,
    ) -> Flow<Val> {
        self.attempt_item(result, |this, none| {
            let cursor = this.cursor(iterator, false)?;
            let first = this.next(&cursor, none)?;
            let total = this.spill(first.into())?;
            let place = Place::from(total.clone());
            this.repeat(Unroll::Auto, |this, exit| {
                let (item, before) = (this.next(&cursor, exit)?, this.read(&place)?);
                step(this, before, item).and_then(|after| this.write(&total, after))
            })?;
            this.read(&place)
        })
    }

    pub(super) fn consumer_method(&mut self, call: &MethodCall) -> Flow<Option<Val>> {
        let (mut iterator, name) = (call.place.clone(), call.name);
        if !super::listed("next next_back nth nth_back len any all find position", name)
            && call.written.ty().pointee().is_none()
        {
            // These take the iterator by value, and one that is `Copy` must stay as it is.
            iterator = self.read(&iterator)?.into();
        }
        let f = call.args.last().map(|last| self.callable(last.clone().into())).transpose()?;
        let zero = self.b.constant(0_u64);
        let count = |this: &mut Self, before: Val| {
            let after = this.b.binary_with(Binary::Add, before.parts[0], 1);
            this.val(after)
        };
        Ok(Some(match (name, &call.args[..], &f) {
            ("next" | "next_back" | "nth" | "nth_back", skipped, _) => {
                self.attempt_item(&call.result, |this, none| {
                    let cursor = this.cursor(iterator, name.ends_with("back"))?;
                    skipped.iter().try_for_each(|count| this.advance(&cursor, count.parts[0]))?;
                    this.next(&cursor, none)
                })?
            }
            ("len", [], _) => {
                let len = self.cursor(iterator, false).and_then(|cursor| self.remaining(&cursor))?;
                self.val(len)
            }
            ("count", [], _) => {
                let zero = self.val(zero);
                self.fold(iterator, zero, |this, before, _| Ok(count(this, before)))?
            }
            ("sum" | "product", [], _) if let Some(scalar) = call.result.scalar() => {
                self.total(iterator, name == "sum", scalar)?
            }
            ("min" | "max", [], _) => self.reduce(iterator, &call.result, |this, a, b| this.extreme(name, a, b))?,
            ("min_by" | "max_by", [_], Some(f)) => {
                self.reduce(iterator, &call.result, |this, a, b| this.extreme_by(name == "max_by", f, [a, b]))?
            }
            ("last", [], _) => self.reduce(iterator, &call.result, |_, _, item| Ok(item))?,
            ("reduce", [_], Some(f)) => self.reduce(iterator, &call.result, |this, a, b| this.invoke(f, vec![a, b]))?,
            ("fold", [start, _], Some(f)) => {
                let start = self.coerce(start.clone(), &call.result)?;
                self.fold(iterator, start, |this, a, b| this.invoke(f, vec![a, b]))?
            }
            ("for_each", [_], Some(f)) => {
                self.each_item(iterator, |this, item, _| this.invoke(f, vec![item]).map(drop)).map(|()| self.unit())?
            }
            ("any", [_], Some(f)) => self.any_item(iterator, true, |this, item| this.holds(f, item))?,
            ("all", [_], Some(f)) => {
                self.any_item(iterator, false, |this, item| this.holds(f, item)).and_then(|val| self.not(val))?
            }
            ("find" | "position", [_], Some(f)) => self.attempt_item(&call.result, |this, none| {
                let (cursor, counter) = (this.cursor(iterator, false)?, this.cell(zero));
                this.repeat(Unroll::Auto, |this, exit| {
                    let (item, position) = (this.next(&cursor, none)?, this.b.load(counter, Scalar::U64));
                    let position = this.val(position);
                    let next = count(this, position.clone());
                    this.b.store(counter, next.parts[0]);
                    let (shown, found) = if name == "find" {
                        (this.borrow(item.clone().into(), false)?, item)
                    } else {
                        (item, position)
                    };
                    this.holds(f, shown).and_then(|holds| this.when(holds, |this| this.leave(exit, found)))
                })
            })?,
            _ => return Ok(None),
        }))
    }

    /// The greater or the lesser by a comparison. Of equal values, the first is the least and the second the greatest.
    fn extreme_by(&mut self, greater: bool, compare: &Place, [first, second]: [Val; 2]) -> Flow<Val> {
        let shown = [&first, &second].map(|own| self.borrow(own.clone().into(), false));
        let order = self.invoke(compare, shown.into_iter().collect::<Flow<_>>()?)?;
        let descending = self.is_variant(&order.into(), GREATER)?;
        let (a, b) = if greater { (first, second) } else { (second, first) };
        self.branch(descending, |_| Ok(a), |_| Ok(b))
    }

    /// A sum or a product. Floats start from negative zero, and `half` adds up in `f32`.
    fn total(&mut self, iterator: Place, sum: bool, scalar: Scalar) -> Flow<Val> {
        let wide = if is_half(scalar) { Scalar::F32 } else { scalar };
        let mut start = self.b.constant(Constant::new(wide, (!sum).into()));
        if wide.is_float() {
            start = self.float_like(start, if sum { -0.0 } else { 1.0 });
        }
        let start = self.val(start);
        let total = self.fold(iterator, start, |this, before, item| {
            let item = this.scalar(item).map(|item| this.convert(item, wide))?;
            let after = this.arithmetic(if sum { Operator::Add } else { Operator::Mul }, before.parts[0], item)?;
            Ok(this.val(after))
        })?;
        let total = self.convert(total.parts[0], scalar);
        Ok(self.val(total))
    }
}
