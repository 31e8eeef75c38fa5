//! Words that hold two numbers of 16 bits, in the forms that the code generators handle best.

use crate::emitter::{Emitter, Val};
use biplane_ir::Scalar;
use inkwell::values::{BasicValue, InstructionOpcode as Opcode};

/// An operand of the instruction that gave a value, if that is one of this kind.
fn operand(value: Val<'_>, opcode: Opcode, position: u32) -> Option<Val<'_>> {
    value.as_instruction_value().filter(|inst| inst.get_opcode() == opcode)?.get_operand(position)?.value()
}

/// `low + high × 2^16`, which is how the IR writes `low | high << 16`, as a vector of two.
///
/// Neighbours in memory then stay the word that was loaded, and two floats are rounded by one instruction. Given the
/// arithmetic, both code generators take the word apart and rebuild it.
pub(crate) fn join<'c>(e: &Emitter<'c>, a: Val<'c>, b: Val<'c>) -> Option<Val<'c>> {
    let half = |word| operand(word, Opcode::ZExt, 0).filter(|half| half.get_type() == e.int_type(16));
    let halves = |low, high| {
        operand(high, Opcode::Mul, 1).filter(|&factor| factor == e.constant(1_u32 << 16))?;
        Some([half(low)?, half(operand(high, Opcode::Mul, 0)?)?])
    };
    let halves = halves(a, b).or_else(|| halves(b, a))?;
    Some(e.bitcast(e.vector(e.vector_type(Scalar::U16, 2), &halves), a.get_type()))
}

/// A `bf16` that was made from bits, as an `f32`. This shift merges with the one that took the half from its word.
pub(crate) fn widen_bits<'c>(e: &Emitter<'c>, a: Val<'c>, from: Scalar, to: Scalar) -> Option<Val<'c>> {
    let bits = operand(a, Opcode::BitCast, 0).filter(|_| (from, to) == (Scalar::BF16, Scalar::F32))?;
    let bits = e.resize(e.bitcast(bits, e.int_type(16)), 32, false);
    Some(e.bitcast(e.binary_with(Opcode::Shl, bits, 16), e.scalar_type(to)))
}
