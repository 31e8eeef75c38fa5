//! The `wrapping_`, `overflowing_`, `checked_`, `saturating_`, `unbounded_` and `carrying_` methods of integers.

use crate::{
    Flow,
    lower::{Lowering, Val},
};
use biplane_ir::{Binary, Compare, Say, Scalar, Unary, Unroll, Value};

impl Lowering {
    pub(super) fn overflow_method(&mut self, family: &str, operation: &str, args: &[Value]) -> Flow<Option<Val>> {
        match family {
            "checked" if let Some(val) = self.checked_partial(operation, args)? => return Ok(Some(val)),
            "wrapping" | "overflowing" | "checked" | "saturating" | "unbounded" => {}
            "carrying" | "borrowing" => return self.carrying(operation, args),
            _ => return Ok(None),
        }
        let (x, scalar) = (args[0], self.scalar_of(args[0]));
        if let ("saturating", "add" | "sub", &[_, y]) = (family, operation, args) {
            let value =
                self.b.binary(if operation == "add" { Binary::SaturatingAdd } else { Binary::SaturatingSub }, x, y);
            return Ok(Some(self.val(value)));
        }
        let Some((wrapped, overflowed)) = self.overflowing(operation, args, family == "checked")? else {
            return Ok(None);
        };
        let val = self.val(wrapped);
        Ok(Some(match family {
            "wrapping" => val,
            "overflowing" => {
                let overflowed = self.val(overflowed);
                self.pair(val, overflowed)?
            }
            "unbounded" => {
                let fills = operation == "shr" && scalar.is_signed();
                let rest = if fills {
                    self.b.binary_with(Binary::Shr, x, (scalar.bits() - 1).into())
                } else {
                    self.like(x, 0)
                };
                let value = self.b.select(overflowed, rest, wrapped);
                self.val(value)
            }
            "checked" => {
                let fits = self.b.unary(Unary::Not, overflowed);
                self.option(fits, val)?
            }
            _ => {
                let Some(negative) = self.exact_is_negative(operation, args) else { return Ok(None) };
                let most = scalar.mask() >> u32::from(scalar.is_signed());
                let (least, most) = (self.like(x, !most), self.like(x, most));
                let bound = self.b.select(negative, least, most);
                let value = self.b.select(overflowed, bound, wrapped);
                self.val(value)
            }
        }))
    }

    /// The `checked_` methods that have no `overflowing_` form.
    fn checked_partial(&mut self, operation: &str, args: &[Value]) -> Flow<Option<Val>> {
        let (x, y, scalar) = (args[0], args[args.len() - 1], self.scalar_of(args[0]));
        let (mut zero, one) = (self.like(x, 0), self.like(x, 1));
        let mut defined = match operation {
            "isqrt" => self.b.compare(Compare::Le, zero, x),
            "ilog" | "ilog2" | "ilog10" => self.b.compare(Compare::Lt, zero, x),
            "next_multiple_of" => self.b.compare(Compare::Ne, y, zero),
            "next_power_of_two" => self.b.constant(true),
            "signed_diff" => {
                let (difference, below) = (self.b.binary(Binary::Sub, x, y), self.b.compare(Compare::Lt, x, y));
                let difference = self.convert(difference, super::int::signed(scalar));
                let negative = self.is_negative(difference);
                let (fits, difference) = (self.b.compare(Compare::Eq, below, negative), self.val(difference));
                return self.option(fits, difference).map(Some);
            }
            _ => return Ok(None),
        };
        if operation == "ilog" {
            let sound = self.b.compare(Compare::Lt, one, y);
            defined = self.b.binary(Binary::And, defined, sound);
        }
        if operation.starts_with("ilog") {
            zero = self.b.constant(0_u32);
        }
        let plain = |this: &mut Self| this.int_method(operation, args)?.map_or_else(|| this.stale(), Ok);
        let val = self.branch(defined, plain, |this| Ok(this.val(zero)))?;
        if operation.starts_with("next") {
            let unwrapped = self.b.compare(Compare::Le, x, val.parts[0]);
            defined = self.b.binary(Binary::And, defined, unwrapped);
        }
        self.option(defined, val).map(Some)
    }

    /// A step of arithmetic on long unsigned numbers: the low word, and what goes on to the next.
    fn carrying(&mut self, operation: &str, args: &[Value]) -> Flow<Option<Val>> {
        let scalar = self.scalar_of(args[0]);
        let (low, carry) = match (operation, args) {
            _ if scalar.is_signed() => return Ok(None),
            ("add" | "sub", &[x, y, carry]) => {
                let (mut low, mut lost) = (x, self.b.constant(false));
                for term in [y, self.convert(carry, scalar)] {
                    let Some((next, own)) = self.overflowing(operation, &[low, term], false)? else { return Ok(None) };
                    (low, lost) = (next, self.b.binary(Binary::Or, lost, own));
                }
                (low, lost)
            }
            ("mul" | "mul_add", &[x, y, ref terms @ ..]) => self.long_product(x, y, terms),
            _ => return Ok(None),
        };
        let (low, carry) = (self.val(low), self.val(carry));
        self.pair(low, carry).map(Some)
    }

    /// The low and the high word of `x * y` plus up to two terms, which always fits.
    fn long_product(&mut self, x: Value, y: Value, terms: &[Value]) -> (Value, Value) {
        let scalar = self.scalar_of(x);
        if scalar.bits() < 128 {
            let wide = [Scalar::U16, Scalar::U32, Scalar::U64, Scalar::U128][scalar.bytes().ilog2() as usize];
            let (x, y) = (self.convert(x, wide), self.convert(y, wide));
            let mut whole = self.b.binary(Binary::Mul, x, y);
            for &term in terms {
                let term = self.convert(term, wide);
                whole = self.b.binary(Binary::Add, whole, term);
            }
            return self.halves(whole, scalar);
        }
        let (second, word) = (if let [_, term] = *terms { term } else { self.like(x, 0) }, Scalar::U64);
        let (x, y) = (self.halves(x, word), self.halves(y, word));
        let (a, b) = (self.halves(terms[0], word), self.halves(second, word));
        let (word0, carry) = self.long_product(x.0, y.0, &[a.0, b.0]);
        let (part1, part2) = self.long_product(x.1, y.0, &[a.1, carry]);
        let (word1, carry) = self.long_product(x.0, y.1, &[b.1, part1]);
        let (word2, word3) = self.long_product(x.1, y.1, &[part2, carry]);
        let mut join = |low, high| {
            let (low, high) = (self.convert(low, scalar), self.convert(high, scalar));
            let high = self.b.binary_with(Binary::Shl, high, 64);
            self.b.binary(Binary::Or, low, high)
        };
        (join(word0, word1), join(word2, word3))
    }

    fn halves(&mut self, whole: Value, half: Scalar) -> (Value, Value) {
        let high = self.b.binary_with(Binary::Shr, whole, half.bits().into());
        (self.convert(whole, half), self.convert(high, half))
    }

    pub(super) fn is_negative(&mut self, x: Value) -> Value {
        let zero = self.like(x, 0);
        self.b.compare(Compare::Lt, x, zero)
    }

    /// Which way an operation went, given that it overflowed.
    fn exact_is_negative(&mut self, operation: &str, args: &[Value]) -> Option<Value> {
        Some(match (operation, args) {
            ("neg" | "abs" | "div" | "add_unsigned", _) => self.b.constant(false),
            ("sub_unsigned", _) => self.b.constant(true),
            ("add_signed", &[_, y]) => self.is_negative(y),
            ("sub_signed", &[_, y]) => {
                let adds = self.is_negative(y);
                self.b.unary(Unary::Not, adds)
            }
            ("mul", &[x, y]) => {
                let signs = self.b.binary(Binary::Xor, x, y);
                self.is_negative(signs)
            }
            ("pow", &[x, n]) => {
                let (negative, parity, one) =
                    (self.is_negative(x), self.b.binary_with(Binary::And, n, 1), self.like(n, 1));
                let odd = self.b.compare(Compare::Eq, parity, one);
                self.b.binary(Binary::And, negative, odd)
            }
            _ => return None,
        })
    }

    /// The wrapped result, and whether it is not the exact one. `forgiving` counts a zero divisor as that too.
    fn overflowing(&mut self, operation: &str, args: &[Value], forgiving: bool) -> Flow<Option<(Value, Value)>> {
        let (scalar, zero) = (self.scalar_of(args[0]), self.like(args[0], 0));
        Ok(Some(match (operation, args) {
            ("add" | "add_signed" | "add_unsigned" | "sub" | "sub_signed" | "sub_unsigned", &[x, y]) => {
                let (adds, operand) = (operation.starts_with("add"), self.convert(y, scalar));
                let result = self.b.binary(if adds { Binary::Add } else { Binary::Sub }, x, operand);
                // The result must move the way that the operand's sign says.
                let backwards =
                    if adds { self.b.compare(Compare::Lt, result, x) } else { self.b.compare(Compare::Lt, x, result) };
                let negative = self.is_negative(y);
                (result, self.b.binary(Binary::Xor, backwards, negative))
            }
            ("mul", &[x, y]) => self.multiply(x, y),
            ("neg", &[x]) => return self.overflowing("sub", &[zero, x], forgiving),
            ("abs", &[x]) => {
                let abs = self.abs(x);
                (abs, self.is_negative(abs))
            }
            ("shl" | "shr", &[x, n]) => {
                let (count, bits) = (self.convert(n, scalar), self.like(n, scalar.bits().into()));
                let result = self.b.binary(if operation == "shl" { Binary::Shl } else { Binary::Shr }, x, count);
                (result, self.b.compare(Compare::Le, bits, n))
            }
            ("pow", &[x, n]) => self.power(x, n, true)?,
            ("div" | "rem" | "div_euclid" | "rem_euclid", &[x, y]) => {
                let [nonzero, fits] = self.division_is_defined(x, y);
                if !forgiving {
                    let text = if operation.starts_with("div") {
                        "attempt to divide by zero"
                    } else {
                        "attempt to calculate the remainder with a divisor of zero"
                    };
                    self.check(nonzero, &[Say::Text(text)])?;
                }
                // Dividing `MIN` by one gives what dividing it by minus one wraps to.
                let (defined, one) = (self.b.binary(Binary::And, nonzero, fits), self.like(x, 1));
                let divisor = self.b.select(defined, y, one);
                (self.divide(operation, x, divisor), self.b.unary(Unary::Not, defined))
            }
            _ => return Ok(None),
        }))
    }

    fn multiply(&mut self, x: Value, y: Value) -> (Value, Value) {
        let (scalar, product) = (self.scalar_of(x), self.b.binary(Binary::Mul, x, y));
        if scalar.bits() < 128 {
            let wider = [[Scalar::U64, Scalar::I64], [Scalar::U128, Scalar::I128]];
            let wider = wider[usize::from(scalar.bits() == 64)][usize::from(scalar.is_signed())];
            let [x, y, narrow] = [x, y, product].map(|value| self.convert(value, wider));
            let exact = self.b.binary(Binary::Mul, x, y);
            return (product, self.b.compare(Compare::Ne, exact, narrow));
        }
        // The product fits if one magnitude is at most the greatest that fits, divided by the other.
        let signs = self.b.binary(Binary::Xor, x, y);
        let negative = self.is_negative(signs);
        let [a, b, extra] = [self.abs(x), self.abs(y), negative].map(|value| self.convert(value, Scalar::U128));
        let most = self.b.binary_with(Binary::Add, extra, scalar.mask() >> u32::from(scalar.is_signed()));
        let (divisor, zero) = (self.b.binary_with(Binary::Max, b, 1), self.like(b, 0));
        let bound = self.b.binary(Binary::Div, most, divisor);
        let (beyond, nonzero) = (self.b.compare(Compare::Lt, bound, a), self.b.compare(Compare::Ne, b, zero));
        (product, self.b.binary(Binary::And, beyond, nonzero))
    }

    /// `x.pow(n)` wrapped, and if `watch` whether it overflowed.
    pub(super) fn power(&mut self, x: Value, n: Value, watch: bool) -> Flow<(Value, Value)> {
        let start = [self.like(x, 1), x, n, self.b.constant(false)];
        // One step of squaring and multiplying. The last square is never used, so it cannot overflow.
        let step = |this: &mut Self, [result, base, n, overflowed]: [Value; 4]| {
            let (low, rest, zero) =
                (this.b.binary_with(Binary::And, n, 1), this.b.binary_with(Binary::Shr, n, 1), this.like(n, 0));
            let mut overflowed = overflowed;
            let [result, base] = [(result, low), (base, rest)].map(|(old, wanted)| {
                let wanted = this.b.compare(Compare::Ne, wanted, zero);
                let new = this.b.binary(Binary::Mul, old, base);
                if watch {
                    let (_, lost) = this.multiply(old, base);
                    let lost = this.b.binary(Binary::And, lost, wanted);
                    overflowed = this.b.binary(Binary::Or, overflowed, lost);
                }
                this.b.select(wanted, new, old)
            });
            [result, base, rest, overflowed]
        };
        let end = match self.known(n) {
            Some(n) => (0..u128::BITS - n.leading_zeros()).fold(start, |state, _| step(self, state)),
            None => {
                let cells = start.map(|value| (self.cell(value), self.scalar_of(value)));
                let load = |this: &mut Self| cells.map(|(cell, scalar)| this.b.load(cell, scalar));
                self.repeat(Unroll::Auto, |this, exit| {
                    let (state, zero) = (load(this), this.like(n, 0));
                    let more = this.b.compare(Compare::Ne, state[2], zero);
                    this.leave_unless(more, exit)?;
                    cells.into_iter().zip(step(this, state)).for_each(|((cell, _), value)| this.b.store(cell, value));
                    Ok(())
                })?;
                load(self)
            }
        };
        Ok((end[0], end[3]))
    }
}
