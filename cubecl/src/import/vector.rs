//! Vectors and slices put together and taken apart, and the operations across a vector's numbers.

use super::{Importer, Op, Parts, Result, Ty, types::Element};
use biplane_ir::{Binary, Compare, Unary, Value};
use cubecl_core::ir::dialect::vector::{CompositeExtractOp, CompositeInsertOp};
use smallvec::smallvec;
use std::ops::Range;

impl Importer<'_> {
    pub(super) fn vector(&mut self, op: &Op) -> Result<Parts> {
        let (ctx, mut parts) = (self.ctx, self.operand(op, 0)?);
        match op.words().1 {
            "construct" => {
                for position in 1..op.operands.len() {
                    parts.extend(self.operand(op, position)?);
                }
            }
            "extract" => parts = parts[self.field(op, op.typed::<CompositeExtractOp>(ctx)?.index(ctx).0)?].into(),
            "insert" => {
                let field = self.field(op, op.typed::<CompositeInsertOp>(ctx)?.index(ctx).0)?;
                parts = [&parts[..field.start], &self.operand(op, 1)?, &parts[field.end..]].concat().into();
            }
            "broadcast" => parts = smallvec![parts[0]; self.numbers(op, op.result)?.1],
            "extract_dynamic" => {
                let wanted = self.number(op, 1)?;
                let choose = |chosen, (lane, &number)| self.if_lane(wanted, lane, number, chosen);
                parts = smallvec![(0..).zip(&parts).fold(parts[0], choose)];
            }
            "insert_dynamic" => {
                let (new, wanted) = (self.number(op, 1)?, self.number(op, 2)?);
                parts = (0..).zip(parts).map(|(lane, old)| self.if_lane(wanted, lane, new, old)).collect();
            }
            _ => return self.across_lanes(op),
        }
        Ok(parts)
    }

    /// Which of its parts a field of the first operand is.
    fn field(&mut self, op: &Op, position: usize) -> Result<Range<usize>> {
        let counts: Vec<usize> = match &*self.ty(op.operands[0])? {
            Ty::Numbers(_, lanes) => vec![1; *lanes],
            Ty::Array(element, len) => vec![element.parts().len(); len.unwrap_or(0)],
            Ty::Slice(fields) => fields.iter().map(|field| field.parts().len()).collect(),
            _ => Vec::new(),
        };
        let Some(count) = counts.get(position) else { return op.malformed(&format!("has no field {position}")) };
        let start = counts[..position].iter().sum();
        Ok(start..start + count)
    }

    fn if_lane(&mut self, wanted: Value, lane: u128, then: Value, otherwise: Value) -> Value {
        let lane = self.like(wanted, lane);
        let is_wanted = self.b.compare(Compare::Eq, wanted, lane);
        self.b.select(is_wanted, then, otherwise)
    }

    pub(super) fn select(&mut self, op: &Op) -> Result<Parts> {
        let (conditions, then, otherwise) = (self.operand(op, 0)?, self.operand(op, 1)?, self.operand(op, 2)?);
        let choices = conditions.into_iter().cycle().zip(then.into_iter().zip(otherwise));
        Ok(choices.map(|(condition, (then, otherwise))| self.b.select(condition, then, otherwise)).collect())
    }

    /// Narrow floats are summed as `f32`s.
    fn across_lanes(&mut self, op: &Op) -> Result<Parts> {
        let (element, _) = self.numbers(op, op.operands.first().copied())?;
        let wide = if element.is_narrow_float() { Element::F32 } else { element };
        let first = self.cast_each([element, wide], &self.operand(op, 0)?)?;
        let results: Parts = match op.words().1 {
            "i_sum" | "f_sum" => smallvec![self.sum(&first)],
            "s_dot" | "u_dot" | "f_dot" => {
                let second = self.cast_each([element, wide], &self.operand(op, 1)?)?;
                smallvec![self.dot(&first, &second)]
            }
            name @ ("magnitude" | "normalize") => {
                let square = self.dot(&first, &first);
                let length = self.b.unary(Unary::Sqrt, square);
                match name {
                    "magnitude" => smallvec![length],
                    _ => first.iter().map(|&number| self.b.binary(Binary::Div, number, length)).collect(),
                }
            }
            _ => return op.uncovered(),
        };
        self.cast_each([wide, element], &results)
    }

    pub(super) fn cast_each(&mut self, [from, to]: [Element; 2], numbers: &[Value]) -> Result<Parts> {
        numbers.iter().map(|&number| self.cast(from, to, number)).collect()
    }

    fn dot(&mut self, first: &[Value], second: &[Value]) -> Value {
        let products: Parts = first.iter().zip(second).map(|(&x, &y)| self.b.binary(Binary::Mul, x, y)).collect();
        self.sum(&products)
    }

    fn sum(&mut self, numbers: &[Value]) -> Value {
        numbers[1..].iter().fold(numbers[0], |sum, &number| self.b.binary(Binary::Add, sum, number))
    }
}
