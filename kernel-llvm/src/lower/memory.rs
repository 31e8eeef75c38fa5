//! Local memory, and accesses to any memory.

use super::Lowering;
use crate::{
    atomic,
    emitter::{Val, space},
};
use biplane_ir::{AtomicOp, Inst, Ordering, Scope, Type};
use inkwell::{
    IntPredicate,
    llvm_sys::core,
    values::{AsValueRef, BasicValue, InstructionValue},
};

impl<'c> Lowering<'_, 'c> {
    /// In the entry block, so that LLVM can keep it in registers, and a loop does not grow the stack.
    pub(super) fn local(&self, bytes: u64, align: u32) -> Val<'c> {
        let (e, here) = (self.e, self.e.current_block());
        if let Some(end) = self.entry.get_terminator() {
            e.builder.position_before(&end);
        }
        // The builder takes the address space from the data layout.
        let pointer = e.value(e.pointer_type(space::GENERIC), e.builder.build_alloca(e.bytes_type(bytes.max(1)), ""));
        if let Some(alloca) = pointer.as_instruction_value() {
            e.built(alloca.set_alignment(align));
        }
        let pointer = e.to_space(pointer, space::GENERIC);
        e.builder.position_at_end(here);
        pointer
    }

    pub(super) fn load(&self, inst: &Inst, pointer: Val<'c>, align: u32) -> Val<'c> {
        let (e, ty) = (self.e, self.kernel.ty(inst.results[0]));
        let stored = if ty == Type::BOOL { e.int_type(8) } else { e.ty(ty) };
        let value = e.value(stored, e.builder.build_load(stored, pointer.into_pointer_value(), ""));
        self.describe(inst, value.as_instruction_value(), align);
        let value = self.settle(inst, value);
        if ty == Type::BOOL { e.compare_with(IntPredicate::NE, value, 0) } else { value }
    }

    pub(super) fn store(&self, inst: &Inst, [pointer, value]: [Val<'c>; 2], align: u32) {
        let e = self.e;
        let value = if self.kernel.ty(inst.args[1]) == Type::BOOL { e.resize(value, 8, false) } else { value };
        self.describe(inst, e.built(e.builder.build_store(pointer.into_pointer_value(), value)), align);
    }

    pub(super) fn atomic(&self, inst: &Inst, how: (AtomicOp, Ordering, Scope), args: &[Val<'c>]) -> Option<Val<'c>> {
        let (e, scalar) = (self.e, self.scalar(inst.results.first().or(inst.args.last())));
        let atomically = || atomic::lower(e, self.vendor, how, scalar, args);
        let old = if self.survey.may_be_local(inst.args[0]) {
            // LLVM removes the branch wherever it can trace the pointer.
            e.either(self.vendor.is_local(e, args[0]), || atomic::lower_unshared(e, how.0, scalar, args), atomically)
        } else {
            atomically()
        };
        old.map(|old| self.settle(inst, old))
    }

    /// To LLVM, memory that is raced or was never written holds `undef`, which may pass a bounds check as one number
    /// and index as another. This makes it one number where that matters. Elsewhere it would only split vectors.
    pub(super) fn settle(&self, inst: &Inst, loaded: Val<'c>) -> Val<'c> {
        if !loaded.is_pointer_value() && self.survey.must_freeze(inst) { self.e.freeze(loaded) } else { loaded }
    }

    /// The code generators move a widening up to its load. An address after a branch then takes two instructions,
    /// where one would widen, scale and add. This keeps it here.
    pub(super) fn detach(&self, value: Val<'c>) -> Val<'c> {
        // SAFETY: any value can be asked what it is.
        let is_loaded = unsafe { !core::LLVMIsALoadInst(value.as_value_ref()).is_null() };
        let block = value.as_instruction_value().and_then(|load| load.get_parent());
        if is_loaded && block != Some(self.e.current_block()) { self.e.freeze(value) } else { value }
    }

    fn describe(&self, inst: &Inst, access: Option<InstructionValue<'c>>, align: u32) {
        let (e, Some(access)) = (self.e, access) else { return };
        e.built(access.set_alignment(align));
        if self.survey.overlaps_direct_loads(inst) {
            e.scope_direct_loads(access, "noalias");
        }
        // Buffers that cannot be `noalias` still do not overlap. Said of accesses alone, that moves none past a barrier.
        let shared = self.survey.shared_buffers();
        if let Some(own) = self.survey.buffer(inst.args[0]).filter(|own| shared.len() > 1 && shared.contains(own)) {
            let domain = e.context.metadata_node(&[e.context.metadata_string("buffers").into()]);
            let scope = |buffer: &u32| {
                e.context.metadata_node(&[e.context.metadata_string(&buffer.to_string()).into(), domain.into()]).into()
            };
            e.annotate_instruction(access, "alias.scope", &[scope(&own)]);
            e.annotate_instruction(
                access,
                "noalias",
                &shared.iter().filter(|&&other| other != own).map(scope).collect::<Vec<_>>(),
            );
        }
    }
}
