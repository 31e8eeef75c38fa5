//! Methods of floats that the IR has natively, or nearly. The rest are the library's.

use super::{MethodCall, Resolution};
use crate::{
    Flow,
    lower::{Lowering, Place, Val, is_half},
    syntax::Operator,
};
use biplane_ir::{Binary, Compare, Format, Pure, Say, Scalar, Unary, Value};

impl Lowering {
    pub(super) fn float_like(&mut self, like: Value, value: f32) -> Value {
        let value = self.b.constant(value);
        self.convert(value, self.scalar_of(like))
    }

    /// Methods that every float has, and that only look at its bits or compare it.
    fn bit_method(&mut self, name: &str, args: &[Value]) -> Flow<Option<Value>> {
        let (x, scalar) = (args[0], self.scalar_of(args[0]));
        let (bits, sign) = (self.b.bitcast(x, scalar.unsigned()), 1 << (scalar.bits() - 1));
        let fraction_bits = match scalar {
            Scalar::BF16 => 7,
            Scalar::F16 => 10,
            Scalar::F32 => 23,
            _ => 52,
        };
        let magnitude = self.b.binary_with(Binary::And, bits, sign - 1);
        let [zero, least_normal, infinity, sign_bit] =
            [0, 1 << fraction_bits, sign - (1 << fraction_bits), sign].map(|constant| self.like(bits, constant));
        Ok(Some(match (name, args) {
            ("to_bits", _) => bits,
            ("is_nan", _) => self.b.compare(Compare::Lt, infinity, magnitude),
            ("is_infinite", _) => self.b.compare(Compare::Eq, magnitude, infinity),
            ("is_finite", _) => self.b.compare(Compare::Lt, magnitude, infinity),
            ("is_sign_positive", _) => self.b.compare(Compare::Lt, bits, sign_bit),
            ("is_sign_negative", _) => self.b.compare(Compare::Le, sign_bit, bits),
            ("is_normal", _) => {
                let above = self.b.compare(Compare::Le, least_normal, magnitude);
                let below = self.b.compare(Compare::Lt, magnitude, infinity);
                self.b.binary(Binary::And, above, below)
            }
            ("is_subnormal", _) => {
                let above = self.b.compare(Compare::Lt, zero, magnitude);
                let below = self.b.compare(Compare::Lt, magnitude, least_normal);
                self.b.binary(Binary::And, above, below)
            }
            ("signum", _) => {
                let (one, nan) = (self.float_like(x, 1.0), self.b.compare(Compare::Lt, infinity, magnitude));
                let unit = self.with_sign_of(one, x);
                self.b.select(nan, x, unit)
            }
            ("next_up" | "next_down", _) => {
                // Going down is going up from the negation.
                let flip = if name == "next_up" { 0 } else { sign };
                let (own, nan) =
                    (self.b.binary_with(Binary::Xor, bits, flip), self.b.compare(Compare::Lt, infinity, magnitude));
                let (raised, lowered) =
                    (self.b.binary_with(Binary::Add, magnitude, 1), self.b.binary_with(Binary::Sub, own, 1));
                let (negative, raised) =
                    (self.b.compare(Compare::Lt, sign_bit, own), self.b.binary(Binary::Min, raised, infinity));
                let next = self.b.select(negative, lowered, raised);
                let next = self.b.binary_with(Binary::Xor, next, flip);
                let next = self.b.select(nan, bits, next);
                self.b.bitcast(next, scalar)
            }
            ("midpoint", &[_, y]) => {
                // Numbers whose sum could overflow are halved first; others after, so that no tiny one loses a bit.
                let (one, half) = (self.float_like(x, 1.0), self.float_like(x, 0.5));
                let (a, b) = (self.b.unary(Unary::Abs, x), self.b.unary(Unary::Abs, y));
                let (most, large) = (self.b.binary(Binary::Max, a, b), self.like(bits, sign - (2 << fraction_bits)));
                let large = self.b.bitcast(large, scalar);
                let small = self.b.compare(Compare::Lt, most, large);
                let (before, after) = (self.b.select(small, one, half), self.b.select(small, half, one));
                let (x, y) = (self.b.binary(Binary::Mul, x, before), self.b.binary(Binary::Mul, y, before));
                let sum = self.b.binary(Binary::Add, x, y);
                self.b.binary(Binary::Mul, sum, after)
            }
            ("copysign", &[_, from]) => self.with_sign_of(x, from),
            ("clamp", &[_, least, most]) => self.clamp(x, least, most)?,
            _ => return Ok(None),
        }))
    }

    /// An unsigned integer that is ordered as `total_cmp` orders the float.
    pub(super) fn total_order_key(&mut self, x: Value) -> Val {
        let scalar = self.scalar_of(x).unsigned();
        let bits = self.b.bitcast(x, scalar);
        let [sign, all] = [1 << (scalar.bits() - 1), scalar.mask()].map(|constant| self.like(bits, constant));
        let positive = self.b.compare(Compare::Lt, bits, sign);
        let flipped = self.b.select(positive, sign, all);
        let key = self.b.binary(Binary::Xor, bits, flipped);
        self.val(key)
    }

    fn with_sign_of(&mut self, x: Value, from: Value) -> Value {
        let scalar = self.scalar_of(x);
        if scalar.bits() > 16 {
            return self.b.binary(Binary::CopySign, x, from);
        }
        let [x, from] = [(x, 0x7fff), (from, 0x8000)].map(|(value, mask)| {
            let bits = self.b.bitcast(value, Scalar::U16);
            self.b.binary_with(Binary::And, bits, mask)
        });
        let bits = self.b.binary(Binary::Or, x, from);
        self.b.bitcast(bits, scalar)
    }

    pub(super) fn clamp(&mut self, x: Value, least: Value, most: Value) -> Flow<Value> {
        let ordered = self.compare_scalars(Operator::Le, least, most);
        let text =
            if self.scalar_of(x).is_float() { "min > max, or either was NaN. min = " } else { "min > max. min = " };
        let shown = |bound| Format::parse("?").map_or(Say::Value(bound), |debug| Say::Formatted(bound, debug));
        if is_half(self.scalar_of(x)) {
            self.check(ordered, &[Say::Text("assertion failed: min <= max")])?;
        } else {
            self.check(ordered, &[Say::Text(text), shown(least), Say::Text(", max = "), shown(most)])?;
        }
        Ok([(Operator::Lt, least), (Operator::Gt, most)].into_iter().fold(x, |x, (operator, bound)| {
            let beyond = self.compare_scalars(operator, x, bound);
            self.b.select(beyond, bound, x)
        }))
    }

    pub(super) fn float_method(&mut self, name: &str, args: &[Value]) -> Flow<Option<Value>> {
        Ok(Some(match (name, args) {
            ("abs", &[x]) => self.b.unary(Unary::Abs, x),
            ("sqrt", &[x]) => self.b.unary(Unary::Sqrt, x),
            ("floor", &[x]) => self.b.unary(Unary::Floor, x),
            ("ceil", &[x]) => self.b.unary(Unary::Ceil, x),
            ("trunc", &[x]) => self.b.unary(Unary::Trunc, x),
            ("round_ties_even", &[x]) => self.b.unary(Unary::RoundTiesEven, x),
            ("min", &[x, y]) => self.b.binary(Binary::Min, x, y),
            ("max", &[x, y]) => self.b.binary(Binary::Max, x, y),
            ("mul_add", &[x, _, _]) => self.b.pure(Pure::MulAdd, args, self.b.kernel().ty(x)),
            ("is_nan", &[x]) => self.b.compare(Compare::Ne, x, x),
            ("recip", &[x]) => {
                let one = self.float_like(x, 1.0);
                self.b.binary(Binary::Div, one, x)
            }
            ("fract", &[x]) => {
                let whole = self.b.unary(Unary::Trunc, x);
                self.b.binary(Binary::Sub, x, whole)
            }
            _ => return self.bit_method(name, args),
        }))
    }

    /// What `half` has is done as it does it; the rest by way of `f32`, as the `Float` trait does on the host.
    pub(super) fn half_method(&mut self, call: &MethodCall, args: &[Value]) -> Flow<Option<Val>> {
        let scalar = self.scalar_of(args[0]);
        if let ("min" | "max", &[x, y]) = (call.name, args) {
            let nan = self.compare_scalars(Operator::Ne, x, x);
            let beyond = self.compare_scalars(if call.name == "min" { Operator::Lt } else { Operator::Gt }, y, x);
            let other = self.b.binary(Binary::Or, nan, beyond);
            let value = self.b.select(other, y, x);
            return Ok(Some(self.val(value)));
        }
        if let Some(value) = self.bit_method(call.name, args)? {
            return Ok(Some(self.val(value)));
        }
        let mut widened = args.iter().map(|&arg| {
            let wide = if self.scalar_of(arg) == scalar { self.convert(arg, Scalar::F32) } else { arg };
            self.val(wide)
        });
        let (Some(receiver), args) = (widened.next().map(Place::from), widened.collect()) else { return Ok(None) };
        let wide =
            MethodCall { written: receiver.clone(), place: receiver, args, result: call.result.clone(), ..*call };
        if call.result.scalar().is_none()
            || !super::is_inherent(Scalar::F32, call.name) && self.library_function(Scalar::F32, call.name).is_none()
        {
            return Ok(None);
        }
        let Some(val) = self.builtin_method(&wide, Resolution::CERTAIN)? else { return Ok(None) };
        self.convert_into(val, &call.result).map(Some)
    }
}
