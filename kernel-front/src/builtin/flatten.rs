//! `flatten` and `flat_map`, where items are taken one by one. They keep the inner iterator of each end.

use super::cursor::Cursor;
use crate::{
    Flow, Stop,
    error::reached,
    lower::{Exit, Lowering, Val},
    types::{Std, Ty},
};
use biplane_ir::Unroll;

impl Lowering {
    /// The type of the items, or with `iterated` of their iterators; none if there never is one. A probe cannot say,
    /// since a type's name does not give its closures, so this lowers a step and throws the code away.
    pub(super) fn item_type(&mut self, iterator: &Val, iterated: bool) -> Flow<Option<Ty>> {
        let mut ty = None;
        self.b.open_region();
        reached(self.scope(|this, none| {
            let item = this.cursor(iterator.clone().into(), false).and_then(|cursor| this.next(&cursor, none))?;
            ty = Some(if iterated { this.iterator(item)? } else { item }.ty);
            Ok(this.unit())
        }))?;
        self.b.close_region();
        Ok(ty)
    }

    pub(super) fn flatten(&mut self, outer: Val) -> Flow<Val> {
        let inner = self.item_type(&outer, true)?.unwrap_or(self.unit().ty);
        let (none, live) = (self.variant(&Ty::option(inner), 0, Vec::new())?, self.b.constant(true));
        let state = vec![outer, self.val(live), none.clone(), none];
        self.std(Std::Flatten, state)
    }

    pub(super) fn next_flattened(&mut self, cursor: &Cursor, none: Exit) -> Flow<Val> {
        let (own, other) = (&cursor.state[1 + usize::from(cursor.back)], &cursor.state[2 - usize::from(cursor.back)]);
        if own.ty().fields()[1] == self.unit().ty {
            self.next(&cursor.inner[0], none)?;
            self.b.unreachable();
            return Err(Stop::Diverged);
        }
        if own.ty().leaves_array_behind {
            return self.refuse(
                "kernels cannot keep an array this large between the items of `flatten` or `flat_map`. Use two loops",
            );
        }
        self.repeat(Unroll::Auto, |this, found| {
            this.scope(|this, spent| {
                this.is_variant(own, 1).and_then(|some| this.leave_unless(some, spent))?;
                let inner = this.field(own, 1);
                let item = this.cursor(inner, cursor.back).and_then(|inner| this.next(&inner, spent))?;
                this.leave(found, item)
            })?;
            let inner = this.scope(|this, opened| {
                this.scope(|this, spent| {
                    this.get(cursor, 0).and_then(|live| this.leave_unless(live, spent))?;
                    let inner = this.next(&cursor.inner[0], spent).and_then(|item| this.iterator(item))?;
                    this.some(inner).and_then(|inner| this.leave(opened, inner))
                })?;
                // All that is left is what the other end has opened.
                let no = this.b.constant(false);
                this.set(cursor, 0, no).and_then(|()| this.take_option(own))?;
                this.is_variant(other, 1).and_then(|some| this.leave_unless(some, none))?;
                this.take_option(other)
            })?;
            this.assign_to(own, inner)
        })
    }
}
