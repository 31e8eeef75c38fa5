//! Keeps LLVM's load and store vectoriser from confusing two addresses.
//!
//! It compares the indices of two offsets from one pointer without comparing their strides, so it takes `a[0][i]` and
//! `a[i][0]` for the same element. It runs in our passes and again in both code generators.

use inkwell::{
    llvm_sys::{
        LLVMGEPFlagNUW, LLVMOpcode, core,
        prelude::LLVMValueRef,
        target::{LLVMABISizeOfType, LLVMGetModuleDataLayout},
    },
    module::Module,
    types::AsTypeRef,
    values::AsValueRef,
};
use std::collections::HashMap;

/// Where one piece of memory is indexed with several strides, counts all of them in bytes.
pub(crate) fn unify(module: &Module<'_>) {
    let blocks = module.get_functions().flat_map(|function| function.get_basic_blocks());
    let instructions = blocks.flat_map(|block| block.get_instructions());
    // A later LLVM has opcodes that the bindings' enum lacks, so asking any instruction for its own is unsound.
    // SAFETY: each is a live instruction.
    let offsets = instructions.filter(|it| unsafe { !core::LLVMIsAGetElementPtrInst(it.as_value_ref()).is_null() });
    let offsets = offsets.filter(|it| it.get_num_operands() == 2);
    // SAFETY: each is a live offset of this module, with a pointer and one index.
    let offsets: Vec<_> = offsets.filter_map(|it| unsafe { Indexed::new(module, it.as_value_ref()) }).collect();
    let mut strides = HashMap::new();
    for offset in &offsets {
        let only = strides.entry(offset.root).or_insert(Some(offset.stride));
        *only = only.filter(|&stride| stride == offset.stride);
    }
    for offset in offsets.iter().filter(|offset| offset.stride > 1 && strides[&offset.root].is_none()) {
        // SAFETY: no root is an offset, so replacing one leaves the others as they were.
        unsafe { offset.count_in_bytes(module) };
    }
}

/// An offset whose index is not a constant.
struct Indexed {
    instruction: LLVMValueRef,
    root: LLVMValueRef,
    stride: u64,
}

impl Indexed {
    /// # Safety
    ///
    /// The instruction is the module's, and is a `getelementptr` with one index.
    unsafe fn new(module: &Module<'_>, instruction: LLVMValueRef) -> Option<Self> {
        // SAFETY: the caller's promise; and each value is asked only what its kind has.
        unsafe {
            if core::LLVMIsConstant(core::LLVMGetOperand(instruction, 1)) != 0 {
                return None;
            }
            let is_derived = |value| {
                if core::LLVMIsAConstantExpr(value).is_null() {
                    return !core::LLVMIsAGetElementPtrInst(value).is_null()
                        || !core::LLVMIsAAddrSpaceCastInst(value).is_null();
                }
                matches!(core::LLVMGetConstOpcode(value), LLVMOpcode::LLVMGetElementPtr | LLVMOpcode::LLVMAddrSpaceCast)
            };
            let mut root = instruction;
            while is_derived(root) {
                root = core::LLVMGetOperand(root, 0);
            }
            let element = core::LLVMGetGEPSourceElementType(instruction);
            let stride = LLVMABISizeOfType(LLVMGetModuleDataLayout(module.as_mut_ptr()), element);
            Some(Self { instruction, root, stride })
        }
    }

    /// # Safety
    ///
    /// The instruction is still in the module, and is not used again.
    unsafe fn count_in_bytes(&self, module: &Module<'_>) {
        let (context, old) = (module.get_context(), self.instruction);
        let builder = context.create_builder();
        let (raw, byte) = (builder.as_mut_ptr(), context.i8_type().as_type_ref());
        // SAFETY: the new offset has the old one's type, place and meaning, and takes all its uses.
        unsafe {
            core::LLVMPositionBuilderBefore(raw, old);
            let (index, flags) = (core::LLVMGetOperand(old, 1), core::LLVMGEPGetNoWrapFlags(old));
            let stride = core::LLVMConstInt(core::LLVMTypeOf(index), self.stride, 0);
            let multiply = if flags & LLVMGEPFlagNUW == 0 { core::LLVMBuildMul } else { core::LLVMBuildNUWMul };
            let (pointer, mut bytes) = (core::LLVMGetOperand(old, 0), multiply(raw, index, stride, c"".as_ptr()));
            let new = core::LLVMBuildGEPWithNoWrapFlags(raw, byte, pointer, &mut bytes, 1, c"".as_ptr(), flags);
            core::LLVMReplaceAllUsesWith(old, new);
            core::LLVMInstructionEraseFromParent(old);
        }
    }
}
