//! Operations on scalars, with the meaning that Rust gives them.

use crate::{
    convert::convert,
    emitter::{Emitter, Val},
    error::Error,
    halves,
    vendor::Vendor,
};
use biplane_ir::{Binary, Compare, Scalar, Unary, Wrap};
use inkwell::{
    FloatPredicate, IntPredicate,
    values::{BasicValue, FastMathFlags, InstructionOpcode as Opcode},
};

/// What LLVM may take for granted about one operation. The default grants nothing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Licence {
    pub wrap: Wrap,
    pub fast_math: bool,
}

impl Licence {
    /// Sets the float flags on an instruction that has just been built.
    pub fn float<'c>(self, e: &Emitter<'c>, value: Val<'c>) -> Val<'c> {
        if let Some(instruction) = value.as_instruction_value().filter(|_| self.fast_math) {
            // NaNs and infinities stay values: as poison they could undo a bounds check.
            e.built(
                instruction.set_fast_math_flags(FastMathFlags::all() - FastMathFlags::NoNaNs - FastMathFlags::NoInfs),
            );
        }
        value
    }

    /// Sets the wrap flags on an instruction that has just been built.
    fn int<'c>(self, e: &Emitter<'c>, value: Val<'c>) -> Val<'c> {
        if let Some(instruction) = value.as_instruction_value() {
            e.built(instruction.set_no_unsigned_wrap_flag(self.wrap.never_unsigned));
            e.built(instruction.set_no_signed_wrap_flag(self.wrap.never_signed));
        }
        value
    }
}

pub(crate) fn unary<'c>(
    e: &Emitter<'c>,
    vendor: &dyn Vendor,
    op: Unary,
    scalar: Scalar,
    a: Val<'c>,
    licence: Licence,
) -> Val<'c> {
    let call = |name| e.call_overloaded(name, &[a]);
    // The flag would make poison of the least value, or of zero.
    let call_defined = |name| e.call_overloaded(name, &[a, e.constant(false)]);
    match op {
        Unary::Neg if scalar.is_float() => e.value(a.get_type(), e.builder.build_float_neg(a.into_float_value(), "")),
        Unary::Neg => e.binary(Opcode::Sub, a.get_type().const_zero(), a),
        Unary::Not => e.not(a),
        Unary::Abs if scalar.is_float() => call("llvm.fabs"),
        Unary::Abs if scalar.is_signed() => call_defined("llvm.abs"),
        Unary::Abs => a,
        Unary::CountOnes => call("llvm.ctpop"),
        Unary::LeadingZeros => call_defined("llvm.ctlz"),
        Unary::TrailingZeros => call_defined("llvm.cttz"),
        Unary::ReverseBits => call("llvm.bitreverse"),
        Unary::SwapBytes if scalar.bytes() == 1 => a,
        Unary::SwapBytes => call("llvm.bswap"),
        Unary::Sqrt => licence.float(e, call("llvm.sqrt")),
        Unary::Floor => call("llvm.floor"),
        Unary::Ceil => call("llvm.ceil"),
        Unary::Trunc => call("llvm.trunc"),
        Unary::RoundTiesEven => call("llvm.roundeven"),
        Unary::FastExp2 | Unary::FastLog2 | Unary::FastRecip | Unary::FastRsqrt | Unary::FastSin | Unary::FastCos => {
            vendor.approximate(e, op, a).unwrap_or_else(|| undefined(e, op, scalar))
        }
    }
}

pub(crate) fn binary<'c>(
    e: &Emitter<'c>,
    op: Binary,
    scalar: Scalar,
    [a, b]: [Val<'c>; 2],
    licence: Licence,
) -> Val<'c> {
    if scalar.is_float() {
        return float_binary(e, op, scalar, [a, b], licence);
    }
    let by_sign = |signed, unsigned| if scalar.is_signed() { signed } else { unsigned };
    let call = |stem| e.call_overloaded(&format!("llvm.{}{stem}", if scalar.is_signed() { 's' } else { 'u' }), &[a, b]);
    let count = || e.binary_with(Opcode::And, b, (scalar.bits() - 1).into());
    match op {
        Binary::Add => halves::join(e, a, b).unwrap_or_else(|| licence.int(e, e.binary(Opcode::Add, a, b))),
        Binary::Sub => licence.int(e, e.binary(Opcode::Sub, a, b)),
        Binary::Mul => licence.int(e, e.binary(Opcode::Mul, a, b)),
        Binary::Shl => licence.int(e, e.binary(Opcode::Shl, a, count())),
        Binary::Shr => e.binary(by_sign(Opcode::AShr, Opcode::LShr), a, count()),
        Binary::Div => e.binary(by_sign(Opcode::SDiv, Opcode::UDiv), a, b),
        Binary::Rem => e.binary(by_sign(Opcode::SRem, Opcode::URem), a, b),
        Binary::And => e.binary(Opcode::And, a, b),
        Binary::Or => e.binary(Opcode::Or, a, b),
        Binary::Xor => e.binary(Opcode::Xor, a, b),
        Binary::Min => call("min"),
        Binary::Max => call("max"),
        Binary::SaturatingAdd => call("add.sat"),
        Binary::SaturatingSub => call("sub.sat"),
        Binary::CopySign => undefined(e, op, scalar),
    }
}

fn float_binary<'c>(e: &Emitter<'c>, op: Binary, scalar: Scalar, [a, b]: [Val<'c>; 2], licence: Licence) -> Val<'c> {
    if matches!(scalar, Scalar::F16 | Scalar::BF16) && op != Binary::CopySign {
        // This is how `half` defines them. LLVM narrows them again where that is exact.
        let wide = float_binary(e, op, Scalar::F32, [a, b].map(|half| convert(e, half, scalar, Scalar::F32)), licence);
        return convert(e, wide, Scalar::F32, scalar);
    }
    match op {
        Binary::Add => licence.float(e, e.binary(Opcode::FAdd, a, b)),
        Binary::Sub => licence.float(e, e.binary(Opcode::FSub, a, b)),
        Binary::Mul => licence.float(e, e.binary(Opcode::FMul, a, b)),
        Binary::Div => licence.float(e, e.binary(Opcode::FDiv, a, b)),
        // `minnum` and `maxnum` may give NaN for a signalling operand.
        Binary::Min => e.call_overloaded("llvm.minimumnum", &[a, b]),
        Binary::Max => e.call_overloaded("llvm.maximumnum", &[a, b]),
        Binary::CopySign => e.call_overloaded("llvm.copysign", &[a, b]),
        _ => undefined(e, op, scalar),
    }
}

pub(crate) fn compare<'c>(e: &Emitter<'c>, op: Compare, scalar: Scalar, [a, b]: [Val<'c>; 2]) -> Val<'c> {
    let (float, signed, unsigned) = match op {
        Compare::Eq => (FloatPredicate::OEQ, IntPredicate::EQ, IntPredicate::EQ),
        Compare::Ne => (FloatPredicate::UNE, IntPredicate::NE, IntPredicate::NE),
        Compare::Lt => (FloatPredicate::OLT, IntPredicate::SLT, IntPredicate::ULT),
        Compare::Le => (FloatPredicate::OLE, IntPredicate::SLE, IntPredicate::ULE),
    };
    if scalar.is_float() {
        e.compare_floats(float, a, b)
    } else {
        e.compare(if scalar.is_signed() { signed } else { unsigned }, a, b)
    }
}

fn undefined<'c>(e: &Emitter<'c>, op: impl std::fmt::Debug, scalar: Scalar) -> Val<'c> {
    e.fail(Error::Malformed(format!("{op:?} of {scalar}")));
    e.poison(e.scalar_type(scalar))
}
