//! Operations that take a vector's numbers one by one.

use super::{Importer, Op, Parts, Result, types::Element};
use biplane_ir::{Binary, Compare, Pure, Scalar, Unary, Value};

impl Importer<'_> {
    pub(super) fn arithmetic(&mut self, op: &Op) -> Result<Parts> {
        let ((input, _), (output, lanes)) =
            (self.numbers(op, op.operands.first().copied())?, self.numbers(op, op.result)?);
        let operands = (0..op.operands.len()).map(|position| self.operand(op, position)).collect::<Result<Vec<_>>>()?;
        // The signed, unsigned and float forms differ only in their operands' types.
        let name = op.words().1;
        let name = ["s_", "u_", "i_", "f_", "bool_"].iter().find_map(|kind| name.strip_prefix(kind)).unwrap_or(name);
        let compute = |lane: usize| {
            // An operand of one lane goes with each.
            let args: Parts = operands.iter().map(|parts| parts[lane % parts.len()]).collect();
            self.compute(name, [input, output], &args)?.map_or_else(|| op.uncovered(), Ok)
        };
        (0..lanes).map(compute).collect()
    }

    /// One lane of an operation, or None if there is none of that name for these operands.
    pub(super) fn compute(
        &mut self,
        name: &str,
        [input, output]: [Element; 2],
        args: &[Value],
    ) -> Result<Option<Value>> {
        // CubeCL compares floats of eight bits and fewer by their bits.
        let by_bits = input.scalar == Scalar::U8 && matches!(name, "equal" | "not_equal");
        let mut args = Parts::from_slice(args);
        if input.is_narrow_float() && !by_bits {
            let floats = if name == "powi" { 1 } else { args.len() };
            for arg in &mut args[..floats] {
                *arg = self.widen(input, *arg)?;
            }
        }
        let result = match self.general(name, &args) {
            Some(result) => Some(result),
            None if self.scalar(args[0]).is_float() => self.of_floats(name, &args)?,
            None => self.of_integers(name, &args),
        };
        match result {
            Some(result) if output.is_narrow_float() => self.narrow(output, result).map(Some),
            result => Ok(result.map(|result| self.convert(result, output.scalar))),
        }
    }

    fn general(&mut self, name: &str, args: &[Value]) -> Option<Value> {
        let b = &mut self.b;
        Some(match (name, args) {
            ("neg", &[x]) => b.unary(Unary::Neg, x),
            ("add", &[x, y]) => b.binary(Binary::Add, x, y),
            ("sub", &[x, y]) => b.binary(Binary::Sub, x, y),
            ("mul", &[x, y]) => b.binary(Binary::Mul, x, y),
            ("min", &[x, y]) => b.binary(Binary::Min, x, y),
            ("max", &[x, y]) => b.binary(Binary::Max, x, y),
            ("clamp", &[x, least, most]) => {
                let capped = b.binary(Binary::Min, x, most);
                b.binary(Binary::Max, capped, least)
            }
            ("equal", &[x, y]) => b.compare(Compare::Eq, x, y),
            ("not_equal", &[x, y]) => b.compare(Compare::Ne, x, y),
            ("less_than", &[x, y]) | ("greater_than", &[y, x]) => b.compare(Compare::Lt, x, y),
            ("less_than_or_equal", &[x, y]) | ("greater_than_or_equal", &[y, x]) => b.compare(Compare::Le, x, y),
            _ => return None,
        })
    }

    fn of_integers(&mut self, name: &str, args: &[Value]) -> Option<Value> {
        let scalar = self.scalar(args[0]);
        if let ("powi", &[base, exponent]) = (name, args) {
            return Some(self.power(base, exponent));
        }
        let args: Parts = args.iter().map(|&arg| self.convert(arg, scalar)).collect();
        let (zero, b) = (self.like(args[0], 0), &mut self.b);
        Some(match (name, &args[..]) {
            ("abs", &[x]) if scalar.is_signed() => b.unary(Unary::Abs, x),
            ("abs", &[x]) => x,
            ("not", &[x]) => b.unary(Unary::Not, x),
            ("count_ones", &[x]) => b.unary(Unary::CountOnes, x),
            ("leading_zeros", &[x]) => b.unary(Unary::LeadingZeros, x),
            ("trailing_zeros", &[x]) => b.unary(Unary::TrailingZeros, x),
            ("reverse_bits", &[x]) => b.unary(Unary::ReverseBits, x),
            ("find_first_set", &[x]) => {
                let (zeros, is_empty) = (b.unary(Unary::TrailingZeros, x), b.compare(Compare::Eq, x, zero));
                let position = b.binary_with(Binary::Add, zeros, 1);
                b.select(is_empty, zero, position)
            }
            ("and", &[x, y]) => b.binary(Binary::And, x, y),
            ("or", &[x, y]) => b.binary(Binary::Or, x, y),
            ("xor", &[x, y]) => b.binary(Binary::Xor, x, y),
            ("shl", &[x, y]) => b.binary(Binary::Shl, x, y),
            ("shr", &[x, y]) => b.binary(Binary::Shr, x, y),
            ("saturating_s_add" | "saturating_u_add", &[x, y]) => b.binary(Binary::SaturatingAdd, x, y),
            ("saturating_s_sub" | "saturating_u_sub", &[x, y]) => b.binary(Binary::SaturatingSub, x, y),
            ("div", &[x, y]) => self.divide(Binary::Div, x, y),
            ("rem", &[x, y]) => self.divide(Binary::Rem, x, y),
            ("mod_floor", &[x, y]) => {
                let (rest, b) = (self.divide(Binary::Rem, x, y), &mut self.b);
                let signs = b.binary(Binary::Xor, rest, y);
                let (differ, is_left) = (b.compare(Compare::Lt, signs, zero), b.compare(Compare::Ne, rest, zero));
                let (moves, moved) = (b.binary(Binary::And, differ, is_left), b.binary(Binary::Add, rest, y));
                b.select(moves, moved, rest)
            }
            ("mul_hi", &[x, y]) => {
                let wide = [[Scalar::U64, Scalar::I64], [Scalar::U128, Scalar::I128]];
                let wide = wide[usize::from(scalar.bits() > 32)][usize::from(scalar.is_signed())];
                let [x, y] = [x, y].map(|factor| b.convert(factor, wide));
                let product = b.binary(Binary::Mul, x, y);
                b.binary_with(Binary::Shr, product, scalar.bits().into())
            }
            ("dp4a", &[x, y, sum]) => [0, 8, 16, 24].into_iter().fold(sum, |sum, shift| {
                let [x, y] = [x, y].map(|word| {
                    let shifted = self.b.binary_with(Binary::Shr, word, shift);
                    let byte = self.b.convert(shifted, Scalar::I8);
                    self.b.convert(byte, scalar)
                });
                self.scaled_sum(x, y, sum)
            }),
            _ => return None,
        })
    }

    /// Cards give some number for a division that has no result, and kernels that then drop it rely on that. The IR
    /// would let anything happen, so such a division is by one.
    pub(super) fn divide(&mut self, op: Binary, x: Value, y: Value) -> Value {
        let scalar = self.scalar(x);
        let [zero, one, minus_one, least] = [0, 1, u128::MAX, 1 << (scalar.bits() - 1)].map(|bits| self.like(x, bits));
        let b = &mut self.b;
        let mut is_undefined = b.compare(Compare::Eq, y, zero);
        if scalar.is_signed() {
            let (is_least, negates) = (b.compare(Compare::Eq, x, least), b.compare(Compare::Eq, y, minus_one));
            let overflows = b.binary(Binary::And, is_least, negates);
            is_undefined = b.binary(Binary::Or, is_undefined, overflows);
        }
        let divisor = b.select(is_undefined, one, y);
        b.binary(op, x, divisor)
    }

    /// A wrapping power. CubeCL reads the exponent as a `u32`.
    fn power(&mut self, mut base: Value, exponent: Value) -> Value {
        let (exponent, mut power) = (self.convert(exponent, Scalar::U32), self.like(base, 1));
        let (zero, b) = (self.b.constant(0_u32), &mut self.b);
        for bit in 0..32 {
            let (bit, product) = (b.binary_with(Binary::And, exponent, 1 << bit), b.binary(Binary::Mul, power, base));
            let is_set = b.compare(Compare::Ne, bit, zero);
            (power, base) = (b.select(is_set, product, power), b.binary(Binary::Mul, base, base));
        }
        power
    }

    /// Of `f32`s or `f64`s.
    fn of_floats(&mut self, name: &str, args: &[Value]) -> Result<Option<Value>> {
        let scalar = self.scalar(args[0]);
        let [one, infinity] = [1.0, f32::INFINITY].map(|number| {
            let number = self.b.constant(number);
            self.convert(number, scalar)
        });
        let b = &mut self.b;
        Ok(Some(match (name, args) {
            ("abs", &[x]) => b.unary(Unary::Abs, x),
            ("sqrt", &[x]) => b.unary(Unary::Sqrt, x),
            ("floor", &[x]) => b.unary(Unary::Floor, x),
            ("ceil", &[x]) => b.unary(Unary::Ceil, x),
            ("trunc", &[x]) => b.unary(Unary::Trunc, x),
            // Unlike Rust's.
            ("round", &[x]) => b.unary(Unary::RoundTiesEven, x),
            ("recip", &[x]) => b.binary(Binary::Div, one, x),
            ("div", &[x, y]) => b.binary(Binary::Div, x, y),
            ("fma", [_, _, _]) => b.pure(Pure::MulAdd, args, scalar.into()),
            ("is_nan", &[x]) => b.compare(Compare::Ne, x, x),
            ("is_inf", &[x]) => {
                let magnitude = b.unary(Unary::Abs, x);
                b.compare(Compare::Eq, magnitude, infinity)
            }
            ("mod_floor", &[x, y]) => {
                let quotient = b.binary(Binary::Div, x, y);
                let whole = b.unary(Unary::Floor, quotient);
                let multiple = b.binary(Binary::Mul, whole, y);
                b.binary(Binary::Sub, x, multiple)
            }
            ("rhypot", [_, _]) => {
                let length = b.method(scalar, "hypot", args)?;
                b.binary(Binary::Div, one, length)
            }
            ("powi", &[x, exponent]) => {
                let exponent = self.convert(exponent, Scalar::I32);
                self.b.method(scalar, "powi", &[x, exponent])?
            }
            ("min_nan", &[x, y]) => self.unless_nan(Binary::Min, x, y),
            ("max_nan", &[x, y]) => self.unless_nan(Binary::Max, x, y),
            ("clamp_nan", &[x, least, most]) => {
                let capped = self.unless_nan(Binary::Min, x, most);
                self.unless_nan(Binary::Max, capped, least)
            }
            _ if let Some(method) = library_name(name) => b.method(scalar, method, args)?,
            _ => return Ok(None),
        }))
    }

    /// The operation's result, or the first operand that is a NaN.
    fn unless_nan(&mut self, op: Binary, x: Value, y: Value) -> Value {
        let result = self.b.binary(op, x, y);
        [y, x].into_iter().fold(result, |result, operand| {
            let is_nan = self.b.compare(Compare::Ne, operand, operand);
            self.b.select(is_nan, operand, result)
        })
    }
}

/// What Biplane's maths library calls a function.
fn library_name(name: &str) -> Option<&str> {
    Some(match name {
        "exp" | "sin" | "cos" | "tan" | "sinh" | "cosh" | "tanh" | "erf" | "rsqrt" | "powf" | "hypot" | "rem" => name,
        "log" => "ln",
        "log1p" => "ln_1p",
        "expm1" => "exp_m1",
        "arcsin" => "asin",
        "arccos" => "acos",
        "arctan" => "atan",
        "arc_tan2" => "atan2",
        "arcsinh" => "asinh",
        "arccosh" => "acosh",
        "arctanh" => "atanh",
        "degrees" => "to_degrees",
        "radians" => "to_radians",
        _ => return None,
    })
}
