//! Rust's `as` between numbers. A card has no library to call, so those between floats and 128 bits are spelt out.

use crate::{
    emitter::{Emitter, Val},
    halves,
};
use biplane_ir::Scalar;
use inkwell::{FloatPredicate, IntPredicate, values::InstructionOpcode as Opcode};

const TWO_TO_64: f64 = (1_u128 << 64) as f64;

pub(crate) fn convert<'c>(e: &Emitter<'c>, a: Val<'c>, from: Scalar, to: Scalar) -> Val<'c> {
    let ty = e.scalar_type(to);
    match (from.is_float(), to.is_float()) {
        (false, false) => e.resize(a, to.bits(), from.is_signed()),
        (true, true) if let Some(wide) = halves::widen_bits(e, a, from, to) => wide,
        (true, true) => e.cast(if from.bits() < to.bits() { Opcode::FPExt } else { Opcode::FPTrunc }, a, ty),
        (false, true) => match from {
            Scalar::U128 => from_u128(e, a, to),
            Scalar::I128 => {
                let magnitude = from_u128(e, e.call_overloaded("llvm.abs", &[a, e.constant(false)]), to);
                let negated = e.value(ty, e.builder.build_float_neg(magnitude.into_float_value(), ""));
                e.select(e.compare_with(IntPredicate::SLT, a, 0), negated, magnitude)
            }
            _ => e.cast(if from.is_signed() { Opcode::SIToFP } else { Opcode::UIToFP }, a, ty),
        },
        (true, false) => match to {
            Scalar::U128 => to_u128(e, convert(e, a, from, Scalar::F64)),
            Scalar::I128 => to_i128(e, convert(e, a, from, Scalar::F64)),
            _ => {
                let sign = if to.is_signed() { 's' } else { 'u' };
                e.call(&format!("llvm.fpto{sign}i.sat.{}.{}", e.suffix(ty), e.suffix(a.get_type())), ty, &[a])
            }
        },
    }
}

/// Rounds the top 64 bits, the last of which also stands for all below, and scales the result.
fn from_u128<'c>(e: &Emitter<'c>, a: Val<'c>, to: Scalar) -> Val<'c> {
    let high = e.resize(e.binary_with(Opcode::LShr, a, 64), 64, false);
    let shift = e.binary(Opcode::Sub, e.constant(64_u64), e.call_overloaded("llvm.ctlz", &[high, e.constant(false)]));
    let wide_shift = e.resize(shift, 128, false);
    let top = e.binary(Opcode::LShr, a, wide_shift);
    let inexact = e.compare(IntPredicate::NE, e.binary(Opcode::Shl, top, wide_shift), a);
    let top = e.binary(Opcode::Or, e.resize(top, 64, false), e.resize(inexact, 64, false));

    let (bias, fraction_bits) = if to == Scalar::F64 { (1023, 52) } else { (127, 23) };
    let exponent = e.binary_with(Opcode::Add, e.resize(shift, to.bits(), false), bias);
    let scale = e.bitcast(e.binary_with(Opcode::Shl, exponent, fraction_bits), e.scalar_type(to));
    e.binary(Opcode::FMul, convert(e, top, Scalar::U64, to), scale)
}

/// Each step is exact, because each half has no more significant bits than the `f64`.
fn to_u128<'c>(e: &Emitter<'c>, a: Val<'c>) -> Val<'c> {
    let high = convert(e, e.binary(Opcode::FMul, a, e.constant(TWO_TO_64.recip())), Scalar::F64, Scalar::U64);
    let taken = e.binary(Opcode::FMul, convert(e, high, Scalar::U64, Scalar::F64), e.constant(TWO_TO_64));
    let low = convert(e, e.binary(Opcode::FSub, a, taken), Scalar::F64, Scalar::U64);
    let high = e.binary_with(Opcode::Shl, e.resize(high, 128, false), 64);
    let too_large = e.compare_floats(FloatPredicate::OGE, a, e.constant(TWO_TO_64 * TWO_TO_64));
    e.select(too_large, e.constant(u128::MAX), e.binary(Opcode::Or, high, e.resize(low, 128, false)))
}

fn to_i128<'c>(e: &Emitter<'c>, a: Val<'c>) -> Val<'c> {
    let negative = e.compare_floats(FloatPredicate::OLT, a, e.constant(0.0_f64));
    let limit = e.select(negative, e.constant(i128::MIN), e.constant(i128::MAX));
    let magnitude = e.call_overloaded("llvm.umin", &[to_u128(e, e.call_overloaded("llvm.fabs", &[a])), limit]);
    e.select(negative, e.binary(Opcode::Sub, e.constant(0_u128), magnitude), magnitude)
}
