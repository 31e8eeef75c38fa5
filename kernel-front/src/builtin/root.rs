//! Square roots and logarithms of integers.

use crate::{Flow, lower::Lowering};
use biplane_ir::{Binary, Compare, Say, Scalar, Unary, Unroll, Value};

impl Lowering {
    /// An estimate in floats, which is then at most one out.
    pub(super) fn isqrt(&mut self, x: Value) -> Flow<Value> {
        let (scalar, zero) = (self.scalar_of(x), self.like(x, 0));
        if scalar.is_signed() {
            let ok = self.b.compare(Compare::Le, zero, x);
            self.check(ok, &[Say::Text("argument of integer square root cannot be negative")])?;
        }
        let (x, exact) = (self.convert(x, scalar.unsigned()), self.b.set_exact(true));
        let float = self.convert(x, if scalar.bits() > 32 { Scalar::F64 } else { Scalar::F32 });
        let estimate = self.b.unary(Unary::Sqrt, float);
        self.b.set_exact(exact);
        let mut root = self.convert(estimate, scalar.unsigned());
        if scalar.bits() > 64 {
            // A step of Newton's method finds the bits that an `f64` lacks.
            let divisor = self.b.binary_with(Binary::Max, root, 1);
            let quotient = self.b.binary(Binary::Div, x, divisor);
            root = self.midpoint_down(root, quotient);
        }
        let root = self.b.binary_with(Binary::Min, root, scalar.mask() >> (scalar.bits() / 2));
        let (square, twice) = (self.b.binary(Binary::Mul, root, root), self.b.binary(Binary::Add, root, root));
        let rest = self.b.binary(Binary::Sub, x, square);
        let (high, low) = (self.b.compare(Compare::Lt, x, square), self.b.compare(Compare::Lt, twice, rest));
        let (down, up) = (self.b.binary_with(Binary::Sub, root, 1), self.b.binary_with(Binary::Add, root, 1));
        let root = self.b.select(low, up, root);
        let root = self.b.select(high, down, root);
        Ok(self.convert(root, scalar))
    }

    pub(super) fn ilog(&mut self, x: Value, base: Value) -> Flow<Value> {
        let (scalar, zero, one) = (self.scalar_of(x), self.like(x, 0), self.like(x, 1));
        let (sound, positive) = (self.b.compare(Compare::Lt, one, base), self.b.compare(Compare::Lt, zero, x));
        self.check(sound, &[Say::Text("base of integer logarithm must be at least 2")])?;
        self.check(positive, &[Say::Text("argument of integer logarithm must be positive")])?;
        if self.known(base) == Some(2) {
            let zeros = self.count_bits(Unary::LeadingZeros, x, false);
            return Ok(self.b.binary_with(Binary::Xor, zeros, (scalar.bits() - 1).into()));
        }
        // Powers up to this have a next that is at most `x`, so none overflows.
        let (limit, none) = (self.b.binary(Binary::Div, x, base), self.b.constant(0_u32));
        let (powers, counts) = (self.cell(one), self.cell(none));
        let log = self.repeat(Unroll::Auto, |this, exit| {
            let (power, count) = (this.b.load(powers, scalar), this.b.load(counts, Scalar::U32));
            let (beyond, log) = (this.b.compare(Compare::Lt, limit, power), this.val(count));
            this.when(beyond, |this| this.leave(exit, log))?;
            let (power, count) = (this.b.binary(Binary::Mul, power, base), this.b.binary_with(Binary::Add, count, 1));
            this.b.store(powers, power);
            this.b.store(counts, count);
            Ok(())
        })?;
        Ok(log.parts[0])
    }
}
