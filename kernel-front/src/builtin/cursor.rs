//! Stepping through an iterator. Taking an item jumps away when there is none, so no `Option` is ever made, and a
//! chain of adapters gives the IR of the plain loop.

use crate::{
    Flow,
    lower::{Exit, Lowering, Place, Val},
    types::Std,
};
use biplane_ir::{Binary, Compare, Scalar, Unary, Unroll, Value};

/// An iterator that is being stepped through from one end.
pub(crate) struct Cursor {
    /// None for a user's iterator, whose one place of state is the whole of it.
    pub(super) kind: Option<Std>,
    pub(super) back: bool,
    /// Whether it is a temporary `flatten` that has not started, so that it needs no state to run to its end.
    pub(super) fresh: bool,
    /// Whether it adapts a reference to an iterator, which must not be moved further than Rust would.
    borrows: bool,
    pub(super) inner: Vec<Cursor>,
    /// The other fields. Only those that change are in memory.
    pub(super) state: Vec<Place>,
}

impl Cursor {
    fn plain(kind: Option<Std>, back: bool, state: Vec<Place>) -> Self {
        Self { kind, back, fresh: false, borrows: false, inner: Vec::new(), state }
    }

    /// Whether it has a `map`, whose closure Rust calls for skipped items too.
    fn maps(&self) -> bool {
        self.kind == Some(Std::Map) || self.inner.iter().any(Self::maps)
    }
}

impl Lowering {
    pub fn cursor(&mut self, iterator: Place, back: bool) -> Flow<Cursor> {
        // Nothing can see how far a temporary's own counters have moved.
        if back || !matches!(iterator, Place::Value(_)) || !super::indexed::shares_a_counter(iterator.ty()) {
            return self.open(iterator, back, true);
        }
        let whole = self.open(iterator, false, false)?;
        let (zero, len) = (self.b.constant(0_u64), self.remaining(&whole)?);
        let bounds = vec![self.val(zero), self.val(len)];
        let positions = self.std(Std::Range, bounds).and_then(|range| self.open(range.into(), false, true))?;
        Ok(Cursor { inner: vec![positions, whole], ..Cursor::plain(Some(Std::Indexed), back, Vec::new()) })
    }

    /// A cursor with the iterator's own structure. Unless it `moves`, it is only asked for items by position.
    fn open(&mut self, iterator: Place, back: bool, moves: bool) -> Flow<Cursor> {
        use Std::*;
        let iterator = self.peel(iterator)?;
        let Some(mut kind) = iterator.ty().std() else {
            return Ok(Cursor::plain(None, back, vec![self.spill(iterator)?.into()]));
        };
        let mut state: Vec<_> = (0..iterator.ty().fields().len()).map(|at| self.field(&iterator, at)).collect();
        if kind == RangeInclusive
            && let Place::Value(range) = &iterator
            && let Some(end) = self.end_after(range)
        {
            (kind, state) = (Range, vec![state.swap_remove(0), self.val(end).into()]);
        }
        let (inner_count, changing): (usize, &[usize]) = match kind {
            Range if back => (0, &[1]),
            Range | RangeFrom => (0, &[0]),
            RangeInclusive => (0, if back { &[1, 2] } else { &[0, 2] }),
            Once | Cycle => (0, &[0]),
            Repeat | RepeatWith | FromFn => (0, &[]),
            Successors => (0, &[1]),
            Zip => (2, &[]),
            Chain => (2, &[0]),
            Enumerate | Take | Skip => (1, &[0]),
            StepBy | TakeWhile | SkipWhile | Scan => (1, &[1]),
            Flatten => (1, &[0, 1, 2]),
            _ => (1, &[]),
        };
        if matches!(kind, Range | RangeInclusive | RangeFrom) && !state[0].ty().scalar().is_some_and(Scalar::is_int) {
            return self.refuse_type("iterate over a range of", state[0].ty());
        }
        let borrows = state[0].ty().pointee().is_some();
        let fresh = kind == Flatten && matches!(&state[1], Place::Value(live) if self.known(live.parts[0]) == Some(1));
        let inner = state
            .drain(..inner_count)
            .map(|inner| if moves { self.cursor(inner, back != (kind == Rev)) } else { self.open(inner, false, false) })
            .collect::<Flow<_>>()?;
        for &at in changing.iter().filter(|_| moves) {
            state[at] = self.spill(state[at].clone())?.into();
        }
        match kind {
            Map | Keyed | Filter | FilterMap | MapWhile | Scan | SkipWhile | TakeWhile | RepeatWith | FromFn
            | Successors => state[0] = self.callable(state[0].clone())?,
            // Indexed where it is, the array would keep the counters beside it out of registers.
            IntoIter if state[0].ty().pointee().is_none() => {
                state[0] = self.read(&state[0]).and_then(|array| self.borrow(array.into(), false))?.into();
            }
            _ => {}
        }
        Ok(Cursor { kind: Some(kind), back, fresh, borrows, inner, state })
    }

    /// The exclusive end of a fresh inclusive range, where that is a constant that fits.
    fn end_after(&mut self, range: &Val) -> Option<Value> {
        let (scalar, end) = (range.ty.fields()[1].scalar()?, self.known(range.parts[1])?);
        let fits = end != scalar.mask() >> u32::from(scalar.is_signed()) && self.known(range.parts[2]) == Some(0);
        fits.then(|| self.like(range.parts[1], end.wrapping_add(1)))
    }

    pub(super) fn get(&mut self, cursor: &Cursor, at: usize) -> Flow<Value> {
        self.read_scalar(&cursor.state[at])
    }

    pub(super) fn set(&mut self, cursor: &Cursor, at: usize, value: Value) -> Flow<()> {
        let val = self.val(value);
        self.assign_to(&cursor.state[at], val)
    }

    /// The next item; without one, leaves `none`.
    pub fn next(&mut self, cursor: &Cursor, none: Exit) -> Flow<Val> {
        let Some(kind) = cursor.kind else { return self.next_of_user(cursor, none) };
        match kind {
            Std::Range | Std::RangeInclusive | Std::RangeFrom => self.next_in_range(cursor, None, none),
            Std::Iter | Std::IntoIter | Std::Chunks | Std::ChunksExact | Std::Windows => {
                self.next(&cursor.inner[0], none).and_then(|position| self.item_at(cursor, position.parts[0]))
            }
            Std::Indexed => self
                .next(&cursor.inner[0], none)
                .and_then(|position| self.item_by_position(&cursor.inner[1], position.parts[0])),
            Std::Rev => self.next(&cursor.inner[0], none),
            Std::Once | Std::Repeat | Std::RepeatWith | Std::FromFn | Std::Successors => {
                self.next_of_source(kind, cursor, none)
            }
            _ if kind.drops() => self.repeat(Unroll::Auto, |this, found| {
                let (keep, item) = this.next(&cursor.inner[0], none).and_then(|item| this.sift(cursor, item))?;
                this.when(keep, |this| this.leave(found, item))
            }),
            _ if kind.sifts() || kind == Std::Enumerate && !cursor.back => {
                let (keep, item) = self.next(&cursor.inner[0], none).and_then(|item| self.sift(cursor, item))?;
                self.leave_unless(keep, none).map(|()| item)
            }
            Std::TakeWhile => {
                self.get(cursor, 1).and_then(|live| self.leave_unless(live, none))?;
                let (keep, item) = self.next(&cursor.inner[0], none).and_then(|item| self.sift(cursor, item))?;
                self.set(cursor, 1, keep).and_then(|()| self.leave_unless(keep, none)).map(|()| item)
            }
            Std::Flatten => self.next_flattened(cursor, none),
            Std::Cycle => self.next_in_cycle(cursor, none),
            Std::Chain => self.next_in_chain(cursor, none),
            Std::StepBy => self.next_by_step(cursor, none),
            _ if cursor.back => self.next_counted_back(kind, cursor, none),
            _ => self.next_counted(kind, cursor, none),
        }
    }

    fn next_of_user(&mut self, cursor: &Cursor, none: Exit) -> Flow<Val> {
        let (iterator, method) = (&cursor.state[0], if cursor.back { "next_back" } else { "next" });
        let Some(next) = self.unary_overload(method, iterator.ty())? else {
            return self.refuse_operator(method, iterator.ty());
        };
        let option = Place::from(self.borrow(iterator.clone(), true).and_then(|own| self.call(next, vec![own]))?);
        self.item_of(&option, none)
    }

    /// The next of a range. With a `step`, which only a forward `Range` takes, it moves that far.
    fn next_in_range(&mut self, range: &Cursor, step: Option<Value>, none: Exit) -> Flow<Val> {
        let (moving, op) = if range.back { (1, Binary::Sub) } else { (0, Binary::Add) };
        let own = self.get(range, moving)?;
        let mut next = self.b.binary_with(op, own, 1);
        if range.kind != Some(Std::RangeFrom) {
            let other = self.get(range, 1 - moving)?;
            let (start, end) = if range.back { (other, own) } else { (own, other) };
            let more = self.b.compare(Compare::Lt, start, end);
            if range.kind == Some(Std::Range) {
                self.leave_unless(more, none)?;
                next = step.map_or(next, |step| self.step_towards(start, end, step));
            } else {
                let live = self.get(range, 2).map(|exhausted| self.b.unary(Unary::Not, exhausted))?;
                let (within, last) = (self.b.compare(Compare::Le, start, end), self.b.unary(Unary::Not, more));
                self.leave_unless(live, none).and_then(|()| self.leave_unless(within, none))?;
                self.set(range, 2, last)?;
                next = self.b.select(more, next, own);
            }
        }
        self.set(range, moving, next)?;
        Ok(self.val(if range.back && range.kind == Some(Std::Range) { next } else { own }))
    }

    /// `start + step` if that is before `end`, and else something that is not.
    fn step_towards(&mut self, start: Value, end: Value, step: Value) -> Value {
        let scalar = self.scalar_of(start);
        let most = scalar.mask() >> u32::from(scalar.is_signed());
        if scalar.is_unsigned() || self.known(step).is_some_and(|step| step <= most) {
            let step = if scalar.bits() < 64 { self.b.binary_with(Binary::Min, step, most) } else { step };
            let step = self.convert(step, scalar);
            return self.b.binary(Binary::SaturatingAdd, start, step);
        }
        let (gap, narrow) = (self.distance(start, end), self.convert(step, scalar));
        let (fits, next) = (self.b.compare(Compare::Lt, step, gap), self.b.binary(Binary::Add, start, narrow));
        self.b.select(fits, next, end)
    }

    /// `end - start` as a `u64`, or zero if that is negative, or the greatest if it does not fit.
    fn distance(&mut self, start: Value, end: Value) -> Value {
        let scalar = self.scalar_of(start);
        let end = if scalar.is_unsigned() && self.known(start) == Some(0) {
            end
        } else {
            self.b.binary(Binary::Max, start, end)
        };
        let difference = self.b.binary(Binary::Sub, end, start);
        let mut difference = self.convert(difference, scalar.unsigned());
        if scalar.bits() > 64 {
            difference = self.b.binary_with(Binary::Min, difference, u64::MAX.into());
        }
        self.convert(difference, Scalar::U64)
    }

    pub(super) fn item_at(&mut self, cursor: &Cursor, position: Value) -> Flow<Val> {
        let Some(sequence) = self.read(&cursor.state[0])?.referent() else { return self.stale() };
        if let Some(Std::Iter | Std::IntoIter) = cursor.kind {
            let element = self.element(&sequence, position);
            return if cursor.kind == Some(Std::Iter) { Ok(element.reference()) } else { self.read(&element.into()) };
        }
        let mut size = self.get(cursor, 1)?;
        let start =
            if cursor.kind == Some(Std::Windows) { position } else { self.b.binary(Binary::Mul, position, size) };
        if let (Some(Std::Chunks), Some(len)) = (cursor.kind, sequence.len) {
            let rest = self.b.binary(Binary::Sub, len, start);
            size = self.b.binary(Binary::Min, size, rest);
        }
        let first = self.element(&sequence, start);
        Ok(crate::lower::Memory::slice(first.ty, first.pointer, size).reference())
    }

    fn next_in_chain(&mut self, cursor: &Cursor, none: Exit) -> Flow<Val> {
        let (first, second) = (&cursor.inner[usize::from(cursor.back)], &cursor.inner[usize::from(!cursor.back)]);
        self.scope(|this, found| {
            // From the back both halves know their ends, so the flag is only kept going forward.
            let live = if cursor.back { this.b.constant(true) } else { this.get(cursor, 0)? };
            this.when(live, |this| {
                this.scope(|this, spent| this.next(first, spent).and_then(|item| this.leave(found, item)))?;
                let still = this.b.constant(cursor.back);
                this.set(cursor, 0, still)
            })?;
            this.next(second, none)
        })
    }

    /// The range that an iterator only steps through, if it does nothing else.
    fn plain_range(cursor: &Cursor) -> Option<&Cursor> {
        match cursor.kind? {
            Std::Range => Some(cursor),
            Std::Iter | Std::Chunks | Std::ChunksExact | Std::Windows => cursor.inner.first(),
            Std::Indexed if !cursor.inner[1].maps() => cursor.inner.first(),
            _ => None,
        }
    }

    fn next_by_step(&mut self, cursor: &Cursor, none: Exit) -> Flow<Val> {
        let (inner, step, zero) = (&cursor.inner[0], self.get(cursor, 0)?, self.b.constant(0_u64));
        // A plain range moves a whole step after each item, so it always stands as it does before the first.
        if let Some(range) = Self::plain_range(inner).filter(|_| !cursor.back && !cursor.borrows) {
            let item = self.next_in_range(range, Some(step), none)?;
            return match inner.kind {
                Some(Std::Range) => Ok(item),
                Some(Std::Indexed) => self.item_by_position(&inner.inner[1], item.parts[0]),
                _ => self.item_at(inner, item.parts[0]),
            };
        }
        let (first, gap) = (self.get(cursor, 1)?, self.b.binary_with(Binary::Sub, step, 1));
        let skipped = if cursor.back {
            let (len, head) = (self.remaining(inner)?, self.convert(first, Scalar::U64));
            let after_first = self.b.binary(Binary::SaturatingSub, len, head);
            self.b.binary(Binary::Rem, after_first, step)
        } else {
            let no = self.b.constant(false);
            self.set(cursor, 1, no)?;
            self.b.select(first, zero, gap)
        };
        self.advance(inner, skipped, none).and_then(|()| self.next(inner, none))
    }

    /// The next of the adapters that count, from the front.
    fn next_counted(&mut self, kind: Std, cursor: &Cursor, none: Exit) -> Flow<Val> {
        let (inner, zero) = (&cursor.inner[0], self.b.constant(0_u64));
        if kind == Std::Zip {
            let (first, second) = (self.next(inner, none)?, self.next(&cursor.inner[1], none)?);
            return self.pair(first, second);
        }
        let count = self.get(cursor, 0)?;
        match kind {
            Std::Take => {
                let more = self.b.compare(Compare::Lt, zero, count);
                self.leave_unless(more, none)?;
                let next = self.b.binary_with(Binary::Sub, count, 1);
                self.set(cursor, 0, next).and_then(|()| self.next(inner, none))
            }
            _ => {
                self.set(cursor, 0, zero).and_then(|()| self.advance(inner, count, none))?;
                self.next(inner, none)
            }
        }
    }

    /// The same from the back, which needs lengths.
    fn next_counted_back(&mut self, kind: Std, cursor: &Cursor, none: Exit) -> Flow<Val> {
        let (inner, len) = (&cursor.inner[0], self.remaining(cursor)?);
        if let Std::Zip | Std::Take = kind {
            for inner in &cursor.inner {
                let excess = self.remaining(inner).map(|own| self.b.binary(Binary::Sub, own, len))?;
                self.advance(inner, excess, none)?;
            }
        }
        let zero = self.b.constant(0_u64);
        let more = self.b.compare(Compare::Lt, zero, len);
        let item = self.leave_unless(more, none).and_then(|()| self.next(inner, none))?;
        let last = self.b.binary_with(Binary::Sub, len, 1);
        match kind {
            Std::Zip => self.next(&cursor.inner[1], none).and_then(|second| self.pair(item, second)),
            Std::Enumerate => {
                let position = self.get(cursor, 0).map(|count| self.b.binary(Binary::Add, count, last))?;
                let position = self.val(position);
                self.pair(position, item)
            }
            Std::Take => self.set(cursor, 0, last).map(|()| item),
            _ => Ok(item),
        }
    }

    /// Drops up to `count` items. If there are fewer, it leaves `none` unless the next step is sure to.
    pub(super) fn advance(&mut self, cursor: &Cursor, count: Value, none: Exit) -> Flow<()> {
        if let Some(range) = Self::plain_range(cursor) {
            let (start, end) = (self.get(range, 0)?, self.get(range, 1)?);
            let len = self.distance(start, end);
            let count = self.b.binary(Binary::Min, count, len);
            let count = self.convert(count, self.scalar_of(start));
            let moved = if range.back {
                self.b.binary(Binary::Sub, end, count)
            } else {
                self.b.binary(Binary::Add, start, count)
            };
            return self.set(range, usize::from(range.back), moved);
        }
        match cursor.kind {
            Some(Std::Rev | Std::Copied | Std::IntoIter) => self.advance(&cursor.inner[0], count, none),
            Some(Std::Repeat) => Ok(()),
            Some(Std::RangeFrom) => {
                let start = self.get(cursor, 0)?;
                let count = self.convert(count, self.scalar_of(start));
                let moved = self.b.binary(Binary::Add, start, count);
                self.set(cursor, 0, moved)
            }
            Some(Std::RangeInclusive) => {
                let (start, end, exhausted) = (self.get(cursor, 0)?, self.get(cursor, 1)?, self.get(cursor, 2)?);
                let gap = self.distance(start, end);
                let (past, count) = (self.b.compare(Compare::Lt, gap, count), self.b.binary(Binary::Min, count, gap));
                let (count, exhausted) =
                    (self.convert(count, self.scalar_of(start)), self.b.binary(Binary::Or, exhausted, past));
                let moved = if cursor.back {
                    self.b.binary(Binary::Sub, end, count)
                } else {
                    self.b.binary(Binary::Add, start, count)
                };
                self.set(cursor, usize::from(cursor.back), moved).and_then(|()| self.set(cursor, 2, exhausted))
            }
            _ => self.count_up(count, |this, _| this.next(cursor, none).map(drop)),
        }
    }

    /// How many items are left.
    pub(super) fn remaining(&mut self, cursor: &Cursor) -> Flow<Value> {
        let Some(kind) = cursor.kind else {
            return self.refuse_type("count the items of", cursor.state[0].ty());
        };
        if let Std::Range | Std::RangeInclusive = kind {
            let (start, end) = (self.get(cursor, 0)?, self.get(cursor, 1)?);
            let gap = self.distance(start, end);
            if kind == Std::Range {
                return Ok(gap);
            }
            let (reversed, exhausted) = (self.b.compare(Compare::Lt, end, start), self.get(cursor, 2)?);
            let (empty, zero) = (self.b.binary(Binary::Or, reversed, exhausted), self.b.constant(0_u64));
            let len = self.b.binary_with(Binary::SaturatingAdd, gap, 1);
            return Ok(self.b.select(empty, zero, len));
        }
        if kind == Std::Once {
            return self.is_variant(&cursor.state[0], 1).map(|some| self.convert(some, Scalar::U64));
        }
        let Some(inner) = cursor.inner.first() else { return Ok(self.b.constant(u64::MAX)) };
        let len = self.remaining(inner)?;
        Ok(match kind {
            Std::Zip => self.remaining(&cursor.inner[1]).map(|other| self.b.binary(Binary::Min, len, other))?,
            Std::Take => self.get(cursor, 0).map(|count| self.b.binary(Binary::Min, len, count))?,
            Std::Skip => self.get(cursor, 0).map(|count| self.b.binary(Binary::SaturatingSub, len, count))?,
            Std::StepBy => {
                let (step, first) = (self.get(cursor, 0)?, self.get(cursor, 1)?);
                let (fresh, started) = (self.div_ceil(len, step), self.b.binary(Binary::Div, len, step));
                self.b.select(first, fresh, started)
            }
            _ => len,
        })
    }
}
