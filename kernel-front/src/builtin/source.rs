//! Iterators that make their own items: `iter::once` and its kin, and an `Option`'s. Also `cycle`.

use super::cursor::Cursor;
use crate::{
    Flow,
    lower::{Exit, Lowering, Place, Val},
    types::Std,
};

impl Lowering {
    /// A function of `std::iter`.
    pub(super) fn source(&mut self, name: &str, args: &[Val]) -> Flow<Option<Val>> {
        let (std, state) = match (name, args) {
            ("once", [item]) => (Std::Once, vec![self.some(item.clone())?]),
            ("repeat", _) => (Std::Repeat, args.to_vec()),
            ("repeat_with", _) => (Std::RepeatWith, args.to_vec()),
            ("from_fn", _) => (Std::FromFn, args.to_vec()),
            ("successors", [first, f]) => (Std::Successors, vec![f.clone(), first.clone()]),
            _ => return Ok(None),
        };
        self.std(std, state).map(Some)
    }

    pub(super) fn next_of_source(&mut self, kind: Std, cursor: &Cursor, none: Exit) -> Flow<Val> {
        let state = &cursor.state;
        let option = match kind {
            Std::Repeat => return self.duplicate(&state[0], true),
            Std::RepeatWith => return self.invoke(&state[0], Vec::new()),
            Std::FromFn => self.invoke(&state[0], Vec::new())?,
            _ => self.take_option(&state[state.len() - 1])?,
        };
        let item = self.item_of(&option.into(), none)?;
        if kind == Std::Successors {
            self.invoke_on(&state[0], &[&item]).and_then(|next| self.assign_to(&state[1], next))?;
        }
        Ok(item)
    }

    /// What an `Option` holds; without that, leaves `none`.
    pub(super) fn item_of(&mut self, option: &Place, none: Exit) -> Flow<Val> {
        self.is_variant(option, 1).and_then(|some| self.leave_unless(some, none))?;
        self.read_field(option, 1)
    }

    pub(super) fn next_in_cycle(&mut self, cursor: &Cursor, none: Exit) -> Flow<Val> {
        let (running, original) = (&cursor.state[0], &cursor.state[1]);
        let inner = self.cursor(running.clone(), false)?;
        self.scope(|this, found| {
            this.scope(|this, spent| this.next(&inner, spent).and_then(|item| this.leave(found, item)))?;
            let (again, to) = (this.duplicate(original, true)?, this.spill(running.clone())?);
            this.initialise(&to, again)?;
            this.cursor(running.clone(), false).and_then(|inner| this.next(&inner, none))
        })
    }
}
