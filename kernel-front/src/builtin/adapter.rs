//! Making iterators: from ranges, slices and arrays, and from other iterators.

use super::MethodCall;
use crate::{
    Flow,
    lower::{Lowering, Val},
    syntax::Operator,
    types::{Kind, Std, Ty},
};
use biplane_ir::{Binary, Compare, Say, Scalar, Unary};

/// An iterator carries an array of up to this many parts with it, and refers to a larger one.
const CARRIED_PARTS: usize = 32;

/// Whether a type is one of the standard library's, and is sure to implement `Iterator`.
pub(crate) fn is_standard_iterator(ty: &Ty) -> bool {
    use Std::*;
    match ty.std() {
        Some(Range | RangeInclusive | RangeFrom) => ty.fields()[0].scalar().is_some_and(Scalar::is_int),
        None | Some(Option | Result | RangeTo | RangeToInclusive | RangeFull) => false,
        _ => true,
    }
}

impl Lowering {
    pub fn is_iterator(&mut self, ty: &Ty) -> Flow<bool> {
        use Std::*;
        match ty.std() {
            Some(std) => Ok(!matches!(std, Option | Result | RangeTo | RangeToInclusive | RangeFull)),
            None => Ok(ty.head().is_some() && self.unary_overload("next", ty)?.is_some()),
        }
    }

    /// `IntoIterator::into_iter`
    pub fn iterator(&mut self, val: Val) -> Flow<Val> {
        if let Kind::Array(_, len) = val.ty.kind {
            let carried = val.ty.parts.as_ref().is_some_and(|parts| parts.len() <= CARRIED_PARTS);
            let (len, array) = (self.b.constant(len), if carried { val } else { self.borrow(val.into(), false)? });
            return self.positions(Std::IntoIter, len, vec![array]);
        }
        if let Some(slice) = val.referent().and_then(|memory| self.as_slice(&memory))
            && let Some(len) = slice.len
        {
            return self.positions(Std::Iter, len, vec![slice.reference()]);
        }
        if let Some(Std::Option | Std::Result) = val.ty.pointee().unwrap_or(&val.ty).std() {
            return self.option_iterator(val);
        }
        let mut ty = &val.ty;
        while let Some(inner) = ty.pointee() {
            ty = inner;
        }
        if self.is_iterator(ty)? { Ok(val) } else { self.refuse_operator("Iterator", &val.ty) }
    }

    pub fn iterator_method(&mut self, call: &MethodCall) -> Flow<Option<Val>> {
        let (zero, yes) = (self.b.constant(0_u64), self.b.constant(true));
        let (std, state) = match (call.name, &call.args[..]) {
            ("by_ref", []) => return self.borrow(call.place.clone(), true).map(Some),
            ("map", [f]) => (Std::Map, vec![f.clone()]),
            ("filter", [f]) => (Std::Filter, vec![f.clone()]),
            ("filter_map", [f]) => (Std::FilterMap, vec![f.clone()]),
            ("flat_map", [f]) => {
                let mapped = self.read(&call.written).and_then(|inner| self.std(Std::Map, vec![inner, f.clone()]))?;
                return self.flatten(mapped).map(Some);
            }
            ("flatten", []) => return self.read(&call.written).and_then(|outer| self.flatten(outer)).map(Some),
            ("cycle", []) => {
                let running = self.read(&call.written)?;
                let original = self.duplicate(&running.clone().into(), true)?;
                return self.std(Std::Cycle, vec![running, original]).map(Some);
            }
            ("map_while", [f]) => (Std::MapWhile, vec![f.clone()]),
            ("scan", [start, f]) => (Std::Scan, vec![f.clone(), start.clone()]),
            ("skip_while", [f]) => (Std::SkipWhile, vec![f.clone(), self.val(yes)]),
            ("take_while", [f]) => (Std::TakeWhile, vec![f.clone(), self.val(yes)]),
            ("copied", []) => (Std::Copied, Vec::new()),
            ("cloned", []) => (Std::Cloned, Vec::new()),
            ("rev", []) => (Std::Rev, Vec::new()),
            ("enumerate", []) => (Std::Enumerate, vec![self.val(zero)]),
            ("take", [count]) => (Std::Take, vec![count.clone()]),
            ("skip", [count]) => (Std::Skip, vec![count.clone()]),
            ("zip", [other]) => (Std::Zip, vec![self.iterator(other.clone())?]),
            ("chain", [other]) => (Std::Chain, vec![self.iterator(other.clone())?, self.val(yes)]),
            ("step_by", [step]) => {
                let nonzero = self.b.compare(Compare::Ne, step.parts[0], zero);
                self.check(nonzero, &[Say::Text("assertion failed: step != 0")])?;
                (Std::StepBy, vec![step.clone(), self.val(yes)])
            }
            ("remainder" | "into_remainder", []) if call.place.ty().std() == Some(Std::ChunksExact) => {
                let (slice, size) = (self.read_field(&call.place, 1)?, self.scalar_field(&call.place, 2)?);
                let (Some(memory), len) = (slice.referent(), slice.parts[1]) else { return Ok(None) };
                let rest = self.b.binary(Binary::Rem, len, size);
                let start = self.b.binary(Binary::Sub, len, rest);
                return Ok(Some(self.indexed(&memory, (start, Some(len))).reference()));
            }
            _ => return self.consumer_method(call),
        };
        // A reference to an iterator is one too, and is adapted as it is.
        let inner = self.read(&call.written)?;
        self.std(std, [inner].into_iter().chain(state).collect()).map(Some)
    }

    /// The methods that ranges have besides those of iterators.
    pub(super) fn range_method(&mut self, call: &MethodCall) -> Flow<Option<Val>> {
        let (start, end) = match call.place.ty().std() {
            Some(Std::Range) => (Some(0), Some((1, Operator::Lt))),
            Some(Std::RangeInclusive) => (Some(0), Some((1, Operator::Le))),
            Some(Std::RangeFrom) => (Some(0), None),
            Some(Std::RangeTo) => (None, Some((0, Operator::Lt))),
            Some(Std::RangeToInclusive) => (None, Some((0, Operator::Le))),
            _ => return Ok(None),
        };
        let item = match (call.name, &call.args[..]) {
            ("contains", [item]) => item.clone().into(),
            ("is_empty", []) => self.field(&call.place, 0),
            ("start" | "end", []) => {
                let bound = self.field(&call.place, usize::from(call.name == "end"));
                return self.borrow(bound, false).map(Some);
            }
            _ => return Ok(None),
        };
        let mut inside = self.b.constant(true);
        for (field, operator) in start.map(|field| (field, Operator::Ge)).into_iter().chain(end) {
            let bound = self.field(&call.place, field);
            inside =
                self.compare(operator, item.clone(), bound).map(|holds| self.b.binary(Binary::And, inside, holds))?;
        }
        if call.place.ty().std() == Some(Std::RangeInclusive) {
            let live = self.scalar_field(&call.place, 2).map(|exhausted| self.b.unary(Unary::Not, exhausted))?;
            inside = self.b.binary(Binary::And, inside, live);
        }
        let value = if call.name == "is_empty" { self.b.unary(Unary::Not, inside) } else { inside };
        Ok(Some(self.val(value)))
    }
}
