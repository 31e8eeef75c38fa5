//! Methods of integers and booleans.

use super::MethodCall;
use crate::{
    Flow,
    lower::{Lowering, Place, Val},
    types::Ty,
};
use biplane_ir::{Binary, Compare, Scalar, Unary, Value};

pub(super) fn signed(scalar: Scalar) -> Scalar {
    [Scalar::I8, Scalar::I16, Scalar::I32, Scalar::I64, Scalar::I128][scalar.bytes().ilog2() as usize]
}

impl Lowering {
    pub(super) fn int_method(&mut self, name: &str, args: &[Value]) -> Flow<Option<Val>> {
        if let Some((family, operation)) = name.split_once('_')
            && let Some(val) = self.overflow_method(family, operation, args)?
        {
            return Ok(Some(val));
        }
        let value = match *args {
            [x] => self.int_unary(name, x)?,
            [x, y] => self.int_binary(name, x, y)?,
            [x, least, most] if name == "clamp" => Some(self.clamp(x, least, most)?),
            _ => None,
        };
        Ok(value.map(|value| self.val(value)))
    }

    pub(super) fn count_bits(&mut self, op: Unary, x: Value, inverted: bool) -> Value {
        let x = if inverted { self.b.unary(Unary::Not, x) } else { x };
        let count = self.b.unary(op, x);
        self.convert(count, Scalar::U32)
    }

    fn int_unary(&mut self, name: &str, x: Value) -> Flow<Option<Value>> {
        let (scalar, zero, one) = (self.scalar_of(x), self.like(x, 0), self.like(x, 1));
        Ok(Some(match name {
            "count_ones" | "count_zeros" => self.count_bits(Unary::CountOnes, x, name == "count_zeros"),
            "leading_zeros" | "leading_ones" => self.count_bits(Unary::LeadingZeros, x, name == "leading_ones"),
            "trailing_zeros" | "trailing_ones" => self.count_bits(Unary::TrailingZeros, x, name == "trailing_ones"),
            "reverse_bits" => self.b.unary(Unary::ReverseBits, x),
            "swap_bytes" | "to_be" | "from_be" => self.swap_bytes(x),
            "to_le" | "from_le" => x,
            "abs" => self.abs(x),
            "unsigned_abs" => {
                let abs = self.abs(x);
                self.convert(abs, scalar.unsigned())
            }
            "cast_unsigned" => self.convert(x, scalar.unsigned()),
            "cast_signed" => self.convert(x, signed(scalar)),
            "is_positive" => self.b.compare(Compare::Lt, zero, x),
            "is_negative" => self.b.compare(Compare::Lt, x, zero),
            "signum" => {
                let at_most_one = self.b.binary(Binary::Min, x, one);
                self.b.binary_with(Binary::Max, at_most_one, u128::MAX)
            }
            "is_power_of_two" => {
                let ones = self.b.unary(Unary::CountOnes, x);
                self.b.compare(Compare::Eq, ones, one)
            }
            "next_power_of_two" => {
                let (small, below) = (self.b.compare(Compare::Le, x, one), self.b.binary(Binary::Sub, x, one));
                let (zeros, all) = (self.b.unary(Unary::LeadingZeros, below), self.like(x, u128::MAX));
                let mask = self.b.binary(Binary::Shr, all, zeros);
                let next = self.b.binary(Binary::Add, mask, one);
                self.b.select(small, one, next)
            }
            "ilog2" | "ilog10" => {
                let base = self.like(x, if name == "ilog2" { 2 } else { 10 });
                self.ilog(x, base)?
            }
            "isqrt" => self.isqrt(x)?,
            _ => return Ok(None),
        }))
    }

    fn int_binary(&mut self, name: &str, x: Value, y: Value) -> Flow<Option<Value>> {
        let (scalar, zero) = (self.scalar_of(x), self.like(x, 0));
        Ok(Some(match name {
            "min" => self.b.binary(Binary::Min, x, y),
            "max" => self.b.binary(Binary::Max, x, y),
            "ilog" => self.ilog(x, y)?,
            "pow" => self.power(x, y, false)?.0,
            "rotate_left" | "rotate_right" => {
                let (bits, count) = (self.convert(x, scalar.unsigned()), self.convert(y, scalar.unsigned()));
                let mut counts = [count, self.b.unary(Unary::Neg, count)];
                counts.rotate_left(usize::from(name == "rotate_right"));
                let (left, right) =
                    (self.b.binary(Binary::Shl, bits, counts[0]), self.b.binary(Binary::Shr, bits, counts[1]));
                let rotated = self.b.binary(Binary::Or, left, right);
                self.convert(rotated, scalar)
            }
            "abs_diff" => {
                let (most, least) = (self.b.binary(Binary::Max, x, y), self.b.binary(Binary::Min, x, y));
                let difference = self.b.binary(Binary::Sub, most, least);
                self.convert(difference, scalar.unsigned())
            }
            "div_euclid" | "rem_euclid" => {
                self.check_division(if name == "div_euclid" { Binary::Div } else { Binary::Rem }, x, y)?;
                self.divide(name, x, y)
            }
            "div_ceil" if scalar.is_unsigned() => {
                self.check_division(Binary::Div, x, y)?;
                self.div_ceil(x, y)
            }
            "next_multiple_of" if scalar.is_unsigned() => {
                self.check_division(Binary::Rem, x, y)?;
                let count = self.div_ceil(x, y);
                self.b.binary(Binary::Mul, count, y)
            }
            "is_multiple_of" => {
                let (none, divisor) = (self.b.compare(Compare::Eq, y, zero), self.b.binary_with(Binary::Max, y, 1));
                let rest = self.b.binary(Binary::Rem, x, divisor);
                let rest = self.b.select(none, x, rest);
                self.b.compare(Compare::Eq, rest, zero)
            }
            "midpoint" => {
                // A signed one is rounded towards zero.
                let (floor, differing) = (self.midpoint_down(x, y), self.b.binary(Binary::Xor, x, y));
                if scalar.is_unsigned() {
                    return Ok(Some(floor));
                }
                let (negative, odd) = (self.is_negative(floor), self.b.binary_with(Binary::And, differing, 1));
                let lost = self.b.select(negative, odd, zero);
                self.b.binary(Binary::Add, floor, lost)
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn midpoint_down(&mut self, x: Value, y: Value) -> Value {
        let (shared, differing) = (self.b.binary(Binary::And, x, y), self.b.binary(Binary::Xor, x, y));
        let half = self.b.binary_with(Binary::Shr, differing, 1);
        self.b.binary(Binary::Add, shared, half)
    }

    pub(super) fn abs(&mut self, x: Value) -> Value {
        if self.scalar_of(x).is_signed() { self.b.unary(Unary::Abs, x) } else { x }
    }

    fn swap_bytes(&mut self, x: Value) -> Value {
        if self.scalar_of(x).bytes() == 1 { x } else { self.b.unary(Unary::SwapBytes, x) }
    }

    /// Of unsigned integers, by a divisor that is not zero.
    pub(super) fn div_ceil(&mut self, x: Value, y: Value) -> Value {
        let (quotient, rest, zero) =
            (self.b.binary(Binary::Div, x, y), self.b.binary(Binary::Rem, x, y), self.like(x, 0));
        let inexact = self.b.compare(Compare::Ne, rest, zero);
        let carry = self.convert(inexact, self.scalar_of(x));
        self.b.binary(Binary::Add, quotient, carry)
    }

    /// `div`, `rem`, `div_euclid` or `rem_euclid`, where the division is defined.
    pub(super) fn divide(&mut self, name: &str, x: Value, y: Value) -> Value {
        let quotient = name.starts_with("div");
        let plain = self.b.binary(if quotient { Binary::Div } else { Binary::Rem }, x, y);
        if !name.ends_with("euclid") || self.scalar_of(x).is_unsigned() {
            return plain;
        }
        let (rest, zero) = (self.b.binary(Binary::Rem, x, y), self.like(x, 0));
        let step = if quotient {
            let (positive, down, up) = (self.b.compare(Compare::Lt, zero, y), self.like(x, u128::MAX), self.like(x, 1));
            self.b.select(positive, down, up)
        } else {
            self.abs(y)
        };
        let (negative, adjusted) = (self.b.compare(Compare::Lt, rest, zero), self.b.binary(Binary::Add, plain, step));
        self.b.select(negative, adjusted, plain)
    }

    pub(super) fn bool_method(&mut self, x: Value, call: &MethodCall) -> Flow<Option<Val>> {
        Ok(Some(match (call.name, &call.args[..]) {
            ("then_some", [value]) => self.option(x, value.clone())?,
            ("then", [make]) => self.branch(
                x,
                |this| this.invoke(&make.clone().into(), Vec::new()).and_then(|val| this.some(val)),
                |this| this.variant(&call.result, 0, Vec::new()),
            )?,
            _ => return Ok(None),
        }))
    }

    pub(super) fn number_to_bytes(&mut self, x: Value, call: &MethodCall) -> Flow<Val> {
        let scalar = self.scalar_of(x);
        let mut bits = self.b.bitcast(x, scalar.unsigned());
        if call.name == "to_be_bytes" {
            bits = self.swap_bytes(bits);
        }
        let byte = |position: u32| {
            let shifted = self.b.binary_with(Binary::Shr, bits, (8 * position).into());
            self.convert(shifted, Scalar::U8)
        };
        Ok(Val { ty: call.result.clone(), parts: (0..scalar.bytes()).map(byte).collect() })
    }

    pub(super) fn number_from_bytes(&mut self, bytes: &Val, big_endian: bool, to: Scalar) -> Val {
        let zero = self.b.filler(to.unsigned().into());
        let mut bits = bytes.parts.iter().zip(0..).fold(zero, |bits, (&byte, position)| {
            let byte = self.convert(byte, to.unsigned());
            let byte = self.b.binary_with(Binary::Shl, byte, 8 * position);
            self.b.binary(Binary::Or, bits, byte)
        });
        if big_endian {
            bits = self.swap_bytes(bits);
        }
        let value = self.b.bitcast(bits, to);
        self.val(value)
    }

    /// `TryFrom`, between integers and from a slice to an array.
    pub(super) fn try_convert(&mut self, val: Val, result: &Ty) -> Flow<Option<Val>> {
        let [_, wanted, error] = result.fields() else { return Ok(None) };
        let failure =
            |this: &mut Self| this.variant(result, 1, vec![Val { ty: error.clone(), parts: Default::default() }]);
        if let (Some(from), Some(to)) = (val.ty.scalar(), wanted.scalar().filter(|to| to.is_int())) {
            let (x, converted) = (val.parts[0], self.convert(val.parts[0], to));
            let (back, zeros) = (self.convert(converted, from), [x, converted].map(|like| self.like(like, 0)));
            let signs =
                [(x, zeros[0]), (converted, zeros[1])].map(|(value, zero)| self.b.compare(Compare::Lt, value, zero));
            let (same, same_sign) =
                (self.b.compare(Compare::Eq, back, x), self.b.compare(Compare::Eq, signs[0], signs[1]));
            let (fits, converted) = (self.b.binary(Binary::And, same, same_sign), self.val(converted));
            return self.branch(fits, |this| this.variant(result, 0, vec![converted]), failure).map(Some);
        }
        let array = wanted.pointee().unwrap_or(wanted);
        let (Some(slice), crate::types::Kind::Array(_, len)) = (val.referent(), &array.kind) else { return Ok(None) };
        let (Some(own), len) = (slice.len, self.b.constant(*len)) else { return Ok(None) };
        let (fits, array) =
            (self.b.compare(Compare::Eq, own, len), crate::lower::Memory::new(array.clone(), slice.pointer));
        let success = |this: &mut Self| {
            let val = if wanted.pointee().is_some() { array.reference() } else { this.read(&Place::from(array))? };
            this.variant(result, 0, vec![val])
        };
        self.branch(fits, success, failure).map(Some)
    }
}
