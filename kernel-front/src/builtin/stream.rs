//! Running an iterator to its end. Each item is handed on where it is made, so a filter is a branch and `flat_map` is a
//! loop inside a loop, as in Rust's `fold`.

use super::cursor::Cursor;
use crate::{
    Flow,
    lower::{Exit, Lowering, Place, Val},
    types::Std,
};
use biplane_ir::{Binary, Unary, Unroll, Value};

/// The ways out of the code for one item.
#[derive(Clone, Copy)]
pub(crate) struct Round {
    /// The outermost loop.
    pub done: Exit,
    /// On to the next item.
    pub skip: Exit,
}

pub(super) type Visit<'a> = dyn FnMut(&mut Lowering, Val, Round) -> Flow<()> + 'a;

impl Cursor {
    /// Whether [`Lowering::drive`] gets to a `flat_map` or a `filter_map`, whose items are costly to take one by one.
    pub fn nests(&self) -> bool {
        match self.kind {
            Some(Std::Flatten) => self.fresh,
            Some(Std::FilterMap) => true,
            Some(kind) if kind.sifts() || matches!(kind, Std::Rev | Std::Enumerate) => self.inner[0].nests(),
            _ => false,
        }
    }
}

impl Std {
    /// Whether this adapter makes at most one item of each that it takes, from either end.
    pub(super) fn sifts(self) -> bool {
        self.drops()
            || matches!(self, Self::Map | Self::Keyed | Self::Copied | Self::Cloned | Self::MapWhile | Self::Scan)
    }

    /// Whether it goes on after an item that it rejects.
    pub(super) fn drops(self) -> bool {
        matches!(self, Self::Filter | Self::FilterMap | Self::SkipWhile)
    }
}

impl Lowering {
    /// Runs `visit` on each item, until it leaves or there are no more.
    pub fn drive(&mut self, cursor: &Cursor, unroll: Unroll, visit: &mut Visit<'_>) -> Flow<()> {
        match cursor.kind {
            Some(Std::Flatten) if cursor.fresh => self.drive(&cursor.inner[0], unroll, &mut |this, item, outer| {
                let inner = this.iterator(item).and_then(|inner| this.cursor(inner.into(), cursor.back))?;
                if inner.kind == Some(Std::Once) {
                    return this.next(&inner, outer.skip).and_then(|item| visit(this, item, outer));
                }
                this.drive(&inner, unroll, &mut |this, item, own| visit(this, item, Round { done: outer.done, ..own }))
            }),
            Some(kind) if kind.sifts() || kind != Std::Flatten && cursor.nests() => {
                self.drive(&cursor.inner[0], unroll, &mut |this, item, round| {
                    let (keep, item) = this.sift(cursor, item)?;
                    this.leave_unless(keep, if kind.drops() { round.skip } else { round.done })?;
                    visit(this, item, round)
                })
            }
            _ => {
                let round = |this: &mut Self, done| {
                    let kept = |this: &mut Self, skip| {
                        let item = this.next(cursor, done)?;
                        visit(this, item, Round { done, skip }).map(|()| this.unit())
                    };
                    this.scope(kept).map(drop)
                };
                self.repeat(unroll, round).map(drop)
            }
        }
    }

    /// Whether an adapter keeps an item, and what it makes of it.
    pub(super) fn sift(&mut self, cursor: &Cursor, item: Val) -> Flow<(Value, Val)> {
        let (yes, state) = (self.b.constant(true), &cursor.state);
        Ok(match cursor.kind {
            Some(Std::Map) => (yes, self.invoke(&state[0], vec![item])?),
            Some(Std::Keyed) => (yes, self.invoke_on(&state[0], &[&item]).and_then(|key| self.pair(key, item))?),
            Some(kind @ (Std::Copied | Std::Cloned)) => {
                let referent = self.deref(&item.into(), false)?;
                (yes, self.duplicate(&referent, kind == Std::Cloned)?)
            }
            Some(Std::Enumerate) => {
                let count = self.get(cursor, 0)?;
                let (next, count) = (self.b.binary_with(Binary::Add, count, 1), self.val(count));
                (yes, self.set(cursor, 0, next).and_then(|()| self.pair(count, item))?)
            }
            Some(Std::Filter | Std::TakeWhile) => (self.invoke_on(&state[0], &[&item])?.parts[0], item),
            Some(Std::SkipWhile) => {
                let before = self.get(cursor, 1)?;
                let skips =
                    self.short_circuit(before, false, |this| Ok(this.invoke_on(&state[0], &[&item])?.parts[0]))?;
                self.set(cursor, 1, skips)?;
                (self.b.unary(Unary::Not, skips), item)
            }
            Some(Std::FilterMap | Std::MapWhile | Std::Scan) => {
                let mut args = vec![item];
                if let Some(own) = state.get(1) {
                    args.insert(0, self.borrow(own.clone(), true)?);
                }
                let option = Place::from(self.invoke(&state[0], args)?);
                (self.is_variant(&option, 1)?, self.read_field(&option, 1)?)
            }
            _ => (yes, item),
        })
    }

    /// Calls a closure with references to values.
    pub(super) fn invoke_on(&mut self, f: &Place, shown: &[&Val]) -> Flow<Val> {
        let mut args = Vec::new();
        for &val in shown {
            args.push(self.borrow(val.clone().into(), false)?);
        }
        self.invoke(f, args)
    }
}
