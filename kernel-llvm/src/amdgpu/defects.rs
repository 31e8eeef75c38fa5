//! Steers LLVM's code generator round the patterns for which it makes wrong code.
//!
//! The simulator does not see this, so nothing here changes what a module means: it hides operands from the patterns,
//! behind an identity that takes no instruction. `tests/amd` runs the machine code of each case.

use super::node::{Node, has_zero, is_constant};
use crate::emitter::{Emitter, Ty, Val};
use biplane_ir::Scalar;
use inkwell::{attributes::AttributeLoc, llvm_sys::LLVMOpcode, values::FunctionValue};

/// Instructions that LLVM finds in the wrong arithmetic: the feature, their mnemonics, and the operations that it
/// makes them of (llvm-project#198412 and #198556).
const MISMATCHED: [(&str, &[&str], &[LLVMOpcode]); 2] = [
    ("dot7-insts", &["v_dot4_u32", "v_dot8_u32"], &[LLVMOpcode::LLVMMul]),
    ("bitop3-insts", &["v_bitop3"], &[LLVMOpcode::LLVMAnd, LLVMOpcode::LLVMOr, LLVMOpcode::LLVMXor]),
];

/// How far behind an operand the code generator looks for work that it can drop.
const MASK_DEPTH: u32 = 6;

/// `features` are those that the kernel was optimised with.
pub(super) fn avoid(e: &Emitter<'_>, mut features: String) {
    let Some(kernel) = e.module.get_functions().find(|function| function.count_basic_blocks() > 0) else { return };
    let (all, mut unmatched) = (instructions(kernel), Vec::new());
    for (feature, mnemonics, opcodes) in MISMATCHED {
        // Without the feature, the user's own assembly could not have them either.
        if all.iter().any(|it| mnemonics.iter().any(|mnemonic| it.assembly().contains(mnemonic))) {
            unmatched.extend(opcodes);
        } else {
            features += &format!(",-{feature}");
        }
    }
    kernel.add_attribute(AttributeLoc::Function, e.context.create_string_attribute("target-features", &features));

    // All are chosen before any is hidden, which would change the others' operands.
    let hidden = Vec::from_iter(all.iter().flat_map(|&it| {
        let is_unmatched = |operand: Node<'_>| unmatched.iter().any(|&opcode| operand.is(opcode));
        let positions = (0..it.0.get_num_operands()).filter(move |&position| {
            it.misleads(position) || it.instruction(position).is_some_and(is_unmatched) && !it.is(LLVMOpcode::LLVMPHI)
        });
        Vec::from_iter(positions.map(|position| (it, position)))
    }));
    for (it, position) in hidden {
        let Some(operand) = it.operand(position) else { continue };
        e.builder.position_before(&it.0);
        it.0.set_operand(
            position,
            if it.divides() || it.is(LLVMOpcode::LLVMMul) { hide_low_words(e, operand) } else { hide(e, operand) },
        );
    }
    // LLVM reads through the scalar cache, which nothing keeps fresh, whatever the kernel has not written on the way
    // there (llvm-project#219991). It takes a `nop` for a write. What a barrier orders was written on the way.
    let is_barrier = |it: Node<'_>| matches!(&*it.callee(), "llvm.amdgcn.s.barrier" | "llvm.amdgcn.wave.barrier");
    for (index, it) in all.iter().enumerate() {
        if it.acquires() && !(index > 0 && is_barrier(all[index - 1])) {
            e.builder.position_before(&it.0);
            e.call_void("llvm.amdgcn.s.nop", &[e.constant(0_u16)]);
        }
    }
}

fn instructions(kernel: FunctionValue<'_>) -> Vec<Node<'_>> {
    kernel.get_basic_blocks().into_iter().flat_map(|block| block.get_instructions()).map(Node).collect()
}

/// The same number or vector, of which the code generator knows nothing.
fn hide<'c>(e: &Emitter<'c>, value: Val<'c>) -> Val<'c> {
    match value.get_type() {
        Ty::VectorType(_) => each_element(e, value, hide),
        Ty::FloatType(ty) => e.bitcast(hide(e, e.bitcast(value, e.int_type(ty.get_bit_width()))), ty.into()),
        Ty::IntType(ty) => match ty.get_bit_width() {
            // Outside pixel shaders this is a copy. Unlike assembly, it leaves a uniform value uniform.
            32 => e.call_overloaded("llvm.amdgcn.softwqm", &[value]),
            bits @ 8..32 => e.resize(hide(e, e.resize(value, 32, false)), bits, false),
            64 => e.bitcast(hide(e, e.bitcast(value, e.vector_type(Scalar::U32, 2))), ty.into()),
            _ => value,
        },
        _ => value,
    }
}

/// Hides 32 bits of each element. LLVM still sees where those above them are zero, and then works on words.
fn hide_low_words<'c>(e: &Emitter<'c>, value: Val<'c>) -> Val<'c> {
    use inkwell::values::InstructionOpcode::{And, Or};
    match value.get_type() {
        Ty::VectorType(_) => each_element(e, value, hide_low_words),
        Ty::IntType(ty) if ty.get_bit_width() > 32 => {
            let low = e.resize(hide(e, e.resize(value, 32, false)), ty.get_bit_width(), false);
            e.binary(Or, e.binary_with(And, value, u128::MAX << 32), low)
        }
        _ => hide(e, value),
    }
}

fn each_element<'c>(e: &Emitter<'c>, vector: Val<'c>, map: fn(&Emitter<'c>, Val<'c>) -> Val<'c>) -> Val<'c> {
    let indices = 0..vector.get_type().into_vector_type().get_size();
    e.vector(vector.get_type(), &Vec::from_iter(indices.map(|index| map(e, e.extract(vector, index)))))
}

impl<'c> Node<'c> {
    /// Whether an operand, in plain sight, may get this instruction compiled wrongly.
    fn misleads(self, position: u32) -> bool {
        use LLVMOpcode::*;
        let (Some(operand), source) = (self.operand(position), self.instruction(position)) else { return false };
        let other = self.operand(1 - position.min(1));
        match source.map(Node::callee).as_deref().unwrap_or_default() {
            // Merged into its user, a DPP move goes to the wrong operand of a subtraction or a shift, or gets
            // constants that the chip does not take (llvm-project#216835 and #218393).
            name if name.starts_with("llvm.amdgcn.update.dpp") => {
                return !self.is(LLVMPHI) && !source.is_some_and(|dpp| self.folds(dpp));
            }
            // It takes `thread & mask` for uniform if the mask's low bits are zero, though the mask may vary.
            "llvm.amdgcn.workitem.id.x" if self.is(LLVMAnd) => return other.is_some_and(|mask| !is_constant(mask)),
            _ => {}
        }
        // Where it gathers bytes or halves, it takes copies of a sign for other bytes, or copies it too far.
        if source.is_some_and(Node::spreads_sign) && self.moves_bytes() {
            return true;
        }
        match self.opcode() {
            // It takes any constant in a pair of words for zero.
            Some(LLVMOr) => position == 0 && self.bits() == 32 && operand.is_vector_value(),
            // Where both operands have 23 or 24 bits, it divides floats that are too coarse (llvm-project#202753);
            // and it narrows a signed division until the least number over -1 no longer fits.
            _ if self.divides() => {
                position == 0 && self.bits() > 16 && other.is_some_and(|divisor| !is_constant(divisor))
            }
            // It drops the masks of a 24-bit product's factors, and then multiplies words (llvm-project#198729).
            Some(LLVMMul) if self.bits() > 32 && [0, 1].iter().all(|&factor| self.least_bits(factor) <= 24) => {
                source.is_some_and(|factor| factor.is_masked(MASK_DEPTH))
            }
            // It takes `0 - x` for `-x`, which for zero has the other sign.
            Some(LLVMFSub) => position == 0 && is_constant(operand) && has_zero(operand),
            // It takes `x` for `k` where `x < k || x > k` is false, as it also is for a NaN.
            Some(LLVMSelect) => {
                let compares_with = |test: Node<'c>| test.is_ordered_inequality() && test.operand(1) == Some(operand);
                position > 0 && is_constant(operand) && self.instruction(0).is_some_and(compares_with)
            }
            _ => false,
        }
    }

    /// Whether this is a step of a reduction: a symmetric operation on a word, and on the same from another lane.
    fn folds(self, dpp: Self) -> bool {
        use LLVMOpcode::*;
        if self.is(LLVMBitCast) {
            return self.users().all(|user| !user.is(LLVMBitCast) && user.folds(dpp));
        }
        let is_symmetric =
            [LLVMAdd, LLVMAnd, LLVMOr, LLVMXor, LLVMFAdd, LLVMFMul].iter().any(|&opcode| self.is(opcode))
                || ["min.i32", "max.i32", "imumnum.f32"].iter().any(|end| self.callee().ends_with(end));
        let word = dpp.source(1).filter(|&word| !is_constant(word));
        is_symmetric && word.is_some() && [0, 1].iter().any(|&position| self.source(position) == word)
    }

    /// Whether it fills whole bytes with a sign.
    fn spreads_sign(self) -> bool {
        let by_bytes = |count: Val<'_>| match count {
            Val::IntValue(count) => count.get_zero_extended_constant().is_some_and(|count| count % 8 == 0),
            counts => is_constant(counts),
        };
        self.is(LLVMOpcode::LLVMSExt) && (8..32).contains(&self.bits())
            || self.is(LLVMOpcode::LLVMAShr) && self.operand(1).is_some_and(by_bytes)
    }

    /// Whether this, or arithmetic within so many steps behind it, clears some of a word's top byte.
    fn is_masked(self, depth: u32) -> bool {
        use LLVMOpcode::*;
        let clears = |mask: Val<'_>| match mask {
            Val::IntValue(mask) => mask.get_zero_extended_constant().is_some_and(|mask| (mask >> 24) as u8 != 0xff),
            masks => is_constant(masks),
        };
        match self.opcode() {
            Some(LLVMPHI) => false,
            Some(LLVMAnd) if self.operand(1).is_some_and(clears) => true,
            Some(LLVMZExt) if (8..32).contains(&self.bits()) => true,
            _ => depth > 0 && (0..3).filter_map(|at| self.instruction(at)).any(|source| source.is_masked(depth - 1)),
        }
    }

    /// LLVM cannot prove that an operand has fewer bits than this. Of an argument it is told 31 at best.
    fn least_bits(self, position: u32) -> u64 {
        use LLVMOpcode::*;
        let Some(source) = self.instruction(position) else {
            let is_argument =
                |value| matches!(value, Val::IntValue(int) if !int.is_const() && int.get_type().get_bit_width() >= 32);
            return if self.operand(position).is_some_and(is_argument) { 31 } else { 0 };
        };
        let constant = match source.operand(1) {
            Some(Val::IntValue(int)) => int.get_zero_extended_constant(),
            _ => None,
        };
        match (source.opcode(), constant) {
            (Some(LLVMZExt), _) | (Some(LLVMShl), Some(..8)) => source.least_bits(0),
            (Some(LLVMLShr), Some(count)) => source.least_bits(0).saturating_sub(count),
            (Some(LLVMAnd), Some(mask)) if (mask >> 24) as u8 == 0xff => source.least_bits(0),
            _ => 0,
        }
    }

    fn moves_bytes(self) -> bool {
        use LLVMOpcode::*;
        let opcodes = [LLVMAnd, LLVMOr, LLVMShl, LLVMLShr, LLVMTrunc, LLVMZExt, LLVMBitCast, LLVMInsertElement];
        self.opcode().is_some_and(|opcode| opcodes.contains(&opcode))
            || ["llvm.bswap", "llvm.fsh"].iter().any(|start| self.callee().starts_with(start))
    }
}
