//! Methods that change a slice's elements.

use super::MethodCall;
use crate::{
    Flow,
    lower::{Lowering, Memory, Val},
};
use biplane_ir::{Binary, Compare, Say, Value};

impl Lowering {
    pub(super) fn slice_update(&mut self, call: &MethodCall, slice: &Memory, len: Value) -> Flow<Option<Val>> {
        let zero = self.b.constant(0_u64);
        match (call.name, &call.args[..]) {
            ("fill", [value]) => self.count_up(len, |this, index| {
                let (to, val) = (this.element(slice, index), this.duplicate(&value.clone().into(), true)?);
                this.write(&to, val)
            })?,
            ("swap", [a, b]) => {
                let element = |index: &Val| {
                    let (bounds, range) = self.index_bounds(slice, index.clone())?;
                    bounds.iter().try_for_each(|(ok, message)| self.check(*ok, message))?;
                    Ok(self.indexed(slice, range))
                };
                let pair = [a, b].into_iter().map(element).collect::<Flow<Vec<_>>>()?;
                self.swap(&pair[0], &pair[1])?;
            }
            ("reverse", []) => self.reverse(slice, zero, len)?,
            ("rotate_left" | "rotate_right", [count]) => {
                let (left, count) = (call.name == "rotate_left", count.parts[0]);
                let text =
                    if left { "assertion failed: mid <= self.len()" } else { "assertion failed: k <= self.len()" };
                let within = self.b.compare(Compare::Le, count, len);
                self.check(within, &[Say::Text(text)])?;
                let middle = if left { count } else { self.b.binary(Binary::Sub, len, count) };
                for (start, end) in [(zero, middle), (middle, len), (zero, len)] {
                    self.reverse(slice, start, end)?;
                }
            }
            ("copy_from_slice", [source]) => {
                let source = self.coerce(source.clone(), &slice.ty.clone().reference())?;
                let Some(source @ Memory { len: Some(own), .. }) = source.referent() else { return Ok(None) };
                let same = self.b.compare(Compare::Eq, own, len);
                let (start, middle) =
                    ("copy_from_slice: source slice length (", ") does not match destination slice length (");
                self.check(
                    same,
                    &[Say::Text(start), Say::Value(own), Say::Text(middle), Say::Value(len), Say::Text(")")],
                )?;
                let count = if self.known(own).is_some() { own } else { len };
                self.copy(&Memory { len: Some(count), ..slice.clone() }, &source)?;
            }
            ("copy_within", [source, to]) => self.copy_within(slice, len, source, to.parts[0])?,
            ("sort" | "sort_unstable", [])
            | ("sort_by" | "sort_unstable_by" | "sort_by_key" | "sort_unstable_by_key", [_]) => {
                self.sort(call, slice, len)?;
            }
            _ => return Ok(None),
        }
        Ok(Some(self.unit()))
    }

    fn reverse(&mut self, slice: &Memory, start: Value, end: Value) -> Flow<()> {
        let (len, last) = (self.b.binary(Binary::Sub, end, start), self.b.binary_with(Binary::Sub, end, 1));
        let half = self.b.binary_with(Binary::Shr, len, 1);
        self.count_up(half, |this, step| {
            let (index, mirrored) = (this.b.binary(Binary::Add, start, step), this.b.binary(Binary::Sub, last, step));
            let (a, b) = (this.element(slice, index), this.element(slice, mirrored));
            this.swap(&a, &b)
        })
    }

    fn copy_within(&mut self, slice: &Memory, len: Value, source: &Val, to: Value) -> Flow<()> {
        let (mut bounds, (from, Some(end))) = self.index_bounds(slice, source.clone())? else { return self.stale() };
        // Unlike indexing, this looks at the end first.
        if let [start, end, _] = &mut bounds[..] {
            std::mem::swap(start, end);
        }
        let count = self.b.binary(Binary::Sub, end, from);
        let (room, last) = (self.b.binary(Binary::Sub, len, count), self.b.binary_with(Binary::Sub, count, 1));
        bounds.push((self.b.compare(Compare::Le, to, room), vec![Say::Text("dest is out of bounds")]));
        for (ok, message) in &bounds {
            self.check(*ok, message)?;
        }
        let forwards = self.b.compare(Compare::Le, to, from);
        self.count_up(count, |this, step| {
            let mirrored = this.b.binary(Binary::Sub, last, step);
            let step = this.b.select(forwards, step, mirrored);
            let (to, from) = (this.b.binary(Binary::Add, to, step), this.b.binary(Binary::Add, from, step));
            let (to, from) = (this.element(slice, to), this.element(slice, from));
            this.copy(&to, &from)
        })
    }
}
