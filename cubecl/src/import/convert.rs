//! Constants, casts and reinterpretations.

use super::{Error, Importer, Op, Parts, Result, Ty, rounding, types::Element};
use biplane_ir::{Binary, Compare, Constant, Scalar, Value};
use cubecl_core::ir::{
    ConstantValue, ElemType, FloatKind,
    attributes::ZeroAttr,
    interfaces::ConstantAttr,
    pliron::{
        attribute::{Attribute, attr_cast},
        builtin::ops::ConstantOp,
    },
};
use smallvec::smallvec;

/// Two floats of four bits, the first in the low half.
const PAIR: ElemType = ElemType::Float(FloatKind::E2M1x2);
const NIBBLE: Element = Element { kind: ElemType::Float(FloatKind::E2M1), scalar: Scalar::U8 };

impl Importer<'_> {
    pub(super) fn scalar(&self, number: Value) -> Scalar {
        self.b.kernel().ty(number).scalar().unwrap_or(Scalar::U64)
    }

    /// `number as to`
    pub(super) fn convert(&mut self, number: Value, to: Scalar) -> Value {
        if self.scalar(number) == to { number } else { self.b.convert(number, to) }
    }

    /// The same bits as another scalar of their size. A boolean is a byte.
    pub(super) fn as_scalar(&mut self, number: Value, to: Scalar) -> Value {
        match (self.scalar(number), to) {
            (from, _) if from == to => number,
            (Scalar::Bool, _) => self.b.convert(number, to),
            (_, Scalar::Bool) => {
                let zero = self.like(number, 0);
                self.b.compare(Compare::Ne, number, zero)
            }
            _ => self.b.bitcast(number, to),
        }
    }

    pub(super) fn constant_op(&mut self, op: &Op) -> Result<Parts> {
        let (constant, ty) = (op.typed::<ConstantOp>(self.ctx)?, self.result_type(op)?);
        let Some(value) = constant.get_attr_builtin_constant_value(self.ctx) else {
            return op.malformed("has no value");
        };
        self.constant(op, &**value, &ty)
    }

    pub(super) fn constant(&mut self, op: &Op, value: &dyn Attribute, ty: &Ty) -> Result<Parts> {
        if value.is::<ZeroAttr>() {
            return Ok(self.zeros(ty));
        }
        let (Some(value), &Ty::Numbers(element, lanes)) = (attr_cast::<dyn ConstantAttr>(value), ty) else {
            return op.malformed("has a value that is no number");
        };
        let number = match value.as_const_val(self.ctx) {
            ConstantValue::Float(float) if element.scalar == Scalar::F64 => self.b.constant(float),
            ConstantValue::Float(float) => {
                let float = self.b.constant(float as f32);
                if element.is_narrow_float() { self.narrow(element, float)? } else { float }
            }
            other => self.b.constant(Constant::new(element.scalar, other.as_i128() as u128)),
        };
        Ok(smallvec![number; lanes])
    }

    pub(super) fn cast_op(&mut self, op: &Op) -> Result<Parts> {
        let ((mut from, _), (to, lanes)) =
            (self.numbers(op, op.operands.first().copied())?, self.numbers(op, op.result)?);
        let mut numbers = self.operand(op, 0)?;
        if from.kind == PAIR {
            (from, numbers) =
                (NIBBLE, numbers.iter().flat_map(|&pair| [pair, self.b.binary_with(Binary::Shr, pair, 4)]).collect());
        }
        let each = if to.kind == PAIR { NIBBLE } else { to };
        let mut numbers = numbers.into_iter().map(|number| self.cast(from, each, number)).collect::<Result<Parts>>()?;
        if to.kind == PAIR {
            numbers = numbers.as_chunks().0.iter().map(|&[low, high]| self.join(low, high, 4)).collect();
        }
        if numbers.len() == lanes { Ok(numbers) } else { op.malformed("changes the number of lanes") }
    }

    /// Rounds once, to the nearest. An integer wraps, and a float saturates as an integer.
    pub(super) fn cast(&mut self, from: Element, to: Element, number: Value) -> Result<Value> {
        if from == to {
            return Ok(number);
        }
        let number = if from.is_narrow_float() { self.widen(from, number)? } else { number };
        if to.scalar == Scalar::Bool {
            return Ok(self.as_scalar(number, Scalar::Bool));
        } else if !to.is_narrow_float() && to.kind != FloatKind::TF32.into() {
            return Ok(self.convert(number, to.scalar));
        }
        let [of_float, of_signed, of_unsigned] = rounding::to_odd();
        let (scalar, b) = (self.scalar(number), &mut self.b);
        let single = match scalar {
            Scalar::F64 => b.call(of_float, &[number])?,
            // What `f32` would round is past the greatest `f16`.
            _ if !scalar.is_int() || scalar.bits() < 32 || to.scalar == Scalar::F16 => {
                self.convert(number, Scalar::F32)
            }
            _ => {
                let (function, wide) =
                    if scalar.is_signed() { (of_signed, Scalar::I64) } else { (of_unsigned, Scalar::U64) };
                let wide = self.convert(number, wide);
                self.b.call(function, &[wide])?
            }
        };
        if to.is_narrow_float() { self.narrow(to, single) } else { Ok(self.b.call(rounding::to_tf32(), &[single])?) }
    }

    /// A narrow float as an `f32`.
    pub(super) fn widen(&mut self, from: Element, number: Value) -> Result<Value> {
        self.recode(from, number, Scalar::F32, 0)
    }

    /// An `f32` as the nearest narrow float.
    pub(super) fn narrow(&mut self, to: Element, number: Value) -> Result<Value> {
        if to.kind == PAIR {
            let nibble = self.narrow(NIBBLE, number)?;
            return Ok(self.join(nibble, nibble, 4));
        }
        self.recode(to, number, to.scalar, 1)
    }

    fn recode(&mut self, narrow: Element, number: Value, to: Scalar, direction: usize) -> Result<Value> {
        if narrow.scalar.is_float() {
            return Ok(self.convert(number, to));
        }
        let codec = narrow.kind.as_float().and_then(rounding::codec);
        let codec = codec.ok_or_else(|| Error::Uncovered(format!("arithmetic on `{}`", narrow.kind)))?;
        Ok(self.b.call(codec[direction], &[number])?)
    }

    /// `low | high << bits`
    fn join(&mut self, low: Value, high: Value, bits: u32) -> Value {
        let high = self.b.binary_with(Binary::Shl, high, bits.into());
        self.b.binary(Binary::Or, low, high)
    }

    pub(super) fn reinterpret(&mut self, op: &Op) -> Result<Parts> {
        let (parts, to) = (self.operand(op, 0)?, self.result_type(op)?);
        if let Ty::Pointer(..) = *to {
            return Ok(parts);
        }
        let wanted = to.parts();
        let regrouped = wanted.first().and_then(|ty| ty.scalar()).map(|scalar| self.regroup(&parts, scalar));
        regrouped.filter(|parts| parts.len() == wanted.len()).map_or_else(|| op.malformed("changes the size"), Ok)
    }

    /// The bytes of some numbers of one type, as numbers of another.
    pub(super) fn regroup(&mut self, numbers: &[Value], to: Scalar) -> Parts {
        let Some(from) = numbers.first().map(|&first| self.scalar(first).unsigned()) else { return Parts::new() };
        let (word, bits) =
            (to.unsigned(), numbers.iter().map(|&number| self.as_scalar(number, from)).collect::<Parts>());
        let words: Parts = if word.bits() > from.bits() {
            let join = |group: &[Value]| {
                (0..).zip(group).fold(self.b.filler(word.into()), |low, (position, &piece)| {
                    let high = self.convert(piece, word);
                    self.join(low, high, position * from.bits())
                })
            };
            bits.chunks_exact((word.bits() / from.bits()) as usize).map(join).collect()
        } else {
            let shifts = (0..from.bits()).step_by(word.bits() as usize);
            let split = |(whole, shift): (Value, u32)| {
                let shifted = self.b.binary_with(Binary::Shr, whole, shift.into());
                self.convert(shifted, word)
            };
            bits.into_iter().flat_map(|whole| shifts.clone().map(move |shift| (whole, shift))).map(split).collect()
        };
        words.into_iter().map(|word| self.as_scalar(word, to)).collect()
    }
}
