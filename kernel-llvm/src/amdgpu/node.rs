//! Asks an instruction of an optimised module what it is.

use crate::emitter::{Ty, Val};
use inkwell::{
    llvm_sys::{LLVMAtomicOrdering, LLVMOpcode, LLVMRealPredicate, core, prelude::LLVMValueRef},
    values::{AsValueRef, BasicValue, InstructionValue},
};
use std::ffi::CStr;

/// An instruction. A later LLVM has opcodes that the bindings' enum lacks, so only some are asked for theirs.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Node<'c>(pub InstructionValue<'c>);

impl<'c> Node<'c> {
    pub fn users(self) -> impl Iterator<Item = Self> {
        let uses = std::iter::successors(self.0.get_first_use(), |this| this.get_next_use());
        // SAFETY: an instruction's user is an instruction.
        uses.map(|this| Self(unsafe { InstructionValue::new(this.get_user().as_value_ref()) }))
    }

    pub fn acquires(self) -> bool {
        use LLVMAtomicOrdering::*;
        let raw = self.0.as_value_ref();
        let acquires = |ordering| {
            matches!(
                ordering,
                LLVMAtomicOrderingAcquire | LLVMAtomicOrderingAcquireRelease | LLVMAtomicOrderingSequentiallyConsistent
            )
        };
        // SAFETY: each kind of instruction is asked for the orderings that it has.
        unsafe {
            match self.opcode() {
                Some(LLVMOpcode::LLVMFence | LLVMOpcode::LLVMAtomicRMW) => acquires(core::LLVMGetOrdering(raw)),
                Some(LLVMOpcode::LLVMAtomicCmpXchg) => {
                    acquires(core::LLVMGetCmpXchgSuccessOrdering(raw))
                        || acquires(core::LLVMGetCmpXchgFailureOrdering(raw))
                }
                _ => false,
            }
        }
    }

    pub fn divides(self) -> bool {
        use LLVMOpcode::*;
        matches!(self.opcode(), Some(LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem))
    }

    pub fn is_ordered_inequality(self) -> bool {
        // SAFETY: only a comparison is asked for its predicate.
        self.is(LLVMOpcode::LLVMFCmp)
            && unsafe { core::LLVMGetFCmpPredicate(self.0.as_value_ref()) } == LLVMRealPredicate::LLVMRealONE
    }

    pub fn opcode(self) -> Option<LLVMOpcode> {
        let kinds: [unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef; 12] = [
            core::LLVMIsATruncInst,
            core::LLVMIsAZExtInst,
            core::LLVMIsAInsertElementInst,
            core::LLVMIsABinaryOperator,
            core::LLVMIsABitCastInst,
            core::LLVMIsASExtInst,
            core::LLVMIsAFCmpInst,
            core::LLVMIsASelectInst,
            core::LLVMIsAPHINode,
            core::LLVMIsAFenceInst,
            core::LLVMIsAAtomicRMWInst,
            core::LLVMIsAAtomicCmpXchgInst,
        ];
        let raw = self.0.as_value_ref();
        // SAFETY: it is a live instruction, and the enum has the opcodes of these kinds.
        unsafe { kinds.iter().any(|is| !is(raw).is_null()).then(|| core::LLVMGetInstructionOpcode(raw)) }
    }

    pub fn is(self, opcode: LLVMOpcode) -> bool {
        self.opcode() == Some(opcode)
    }

    /// Of its first operand, or of each element of that. Zero unless those are integers.
    pub fn bits(self) -> u32 {
        match self.operand(0).map(|value| value.get_type()) {
            Some(Ty::IntType(ty)) => ty.get_bit_width(),
            Some(Ty::VectorType(ty)) if let Ty::IntType(element) = ty.get_element_type() => element.get_bit_width(),
            _ => 0,
        }
    }

    pub fn operand(self, position: u32) -> Option<Val<'c>> {
        // SAFETY: it is a live instruction with such an operand, and only numbers and vectors are wrapped.
        unsafe {
            use inkwell::llvm_sys::LLVMTypeKind::*;
            let raw = (position < self.0.get_num_operands())
                .then(|| core::LLVMGetOperand(self.0.as_value_ref(), position))?;
            let kind = core::LLVMGetTypeKind(core::LLVMTypeOf(raw));
            let is_number = matches!(
                kind,
                LLVMIntegerTypeKind
                    | LLVMHalfTypeKind
                    | LLVMBFloatTypeKind
                    | LLVMFloatTypeKind
                    | LLVMDoubleTypeKind
                    | LLVMVectorTypeKind
            );
            is_number.then(|| Val::new(raw))
        }
    }

    pub fn instruction(self, position: u32) -> Option<Self> {
        self.operand(position)?.as_instruction_value().map(Self)
    }

    /// An operand, or what it was cast from.
    pub fn source(self, position: u32) -> Option<Val<'c>> {
        let cast = self.instruction(position).filter(|cast| cast.is(LLVMOpcode::LLVMBitCast));
        cast.map_or(self.operand(position), |cast| cast.operand(0))
    }

    /// What it calls, if anything.
    fn called(self) -> Option<LLVMValueRef> {
        let raw = self.0.as_value_ref();
        // SAFETY: only a call is asked.
        unsafe { (!core::LLVMIsACallInst(raw).is_null()).then(|| core::LLVMGetCalledValue(raw)) }
    }

    /// The name of the function that it calls, or nothing.
    pub fn callee(self) -> String {
        // SAFETY: a live value's name is a C string.
        let name = |called| unsafe { CStr::from_ptr(core::LLVMGetValueName2(called, &mut 0)) };
        self.called().map(|called| name(called).to_string_lossy().into()).unwrap_or_default()
    }

    /// The text of the assembly that it runs, in lower case, or nothing.
    pub fn assembly(self) -> String {
        // SAFETY: only assembly is asked for its text, which has so many bytes.
        unsafe {
            let Some(code) = self.called().filter(|&called| !core::LLVMIsAInlineAsm(called).is_null()) else {
                return String::new();
            };
            let mut len = 0;
            let start = core::LLVMGetInlineAsmAsmString(code, &mut len);
            String::from_utf8_lossy(std::slice::from_raw_parts(start.cast(), len)).to_lowercase()
        }
    }
}

pub(super) fn is_constant(value: Val<'_>) -> bool {
    // SAFETY: it is a live value.
    unsafe { core::LLVMIsConstant(value.as_value_ref()) != 0 }
}

/// Whether a constant, or any of its elements, is a positive zero.
pub(super) fn has_zero(constant: Val<'_>) -> bool {
    let raw = constant.as_value_ref();
    let len = if let Ty::VectorType(vector) = constant.get_type() { vector.get_size() } else { 0 };
    // SAFETY: it is a live constant with so many elements. LLVM gives null for one that it cannot name.
    unsafe {
        let elements = (0..len).map(|index| core::LLVMGetAggregateElement(raw, index));
        elements.chain([raw]).any(|element| !element.is_null() && core::LLVMIsNull(element) != 0)
    }
}
