//! Direct loads to LDS, and hints for the scheduler.

use crate::{
    emitter::{Emitter, Val, space},
    vendor::Issue,
};
use biplane_ir::asynchronous::{AsyncOp, InstructionClass};
use inkwell::{AddressSpace, module::Linkage};

pub(super) fn issue<'c>(e: &Emitter<'c>, issue: &Issue<'_, 'c>) -> Vec<Val<'c>> {
    let (args, zero) = (issue.args, e.constant(0_u32));
    match issue.op {
        AsyncOp::DirectLoad { bytes } => {
            let from = e.select(args[2], e.to_space(args[1], space::GLOBAL), zeros(e));
            e.call_void(
                "llvm.amdgcn.global.load.lds",
                &[from, e.to_space(args[0], space::SHARED), e.constant(bytes), zero, zero],
            );
            e.current_block().get_last_instruction().inspect(|&call| e.scope_direct_loads(call, "alias.scope"));
        }
        AsyncOp::CommitCopies | AsyncOp::Prefetch | AsyncOp::AdmitLater | AsyncOp::AwaitEarlier => {}
        // The fence of the barrier that follows waits for all of them anyway.
        AsyncOp::WaitCopies { .. } => e.call_void("llvm.amdgcn.s.waitcnt", &[e.constant(super::VECTOR_MEMORY_DONE)]),
        AsyncOp::ScheduleBarrier => e.call_void("llvm.amdgcn.sched.barrier", &[zero]),
        AsyncOp::ScheduleGroup { class, count } => {
            let mask: u32 = match class {
                InstructionClass::Arithmetic => 0x2,
                InstructionClass::Matrix => 0x8,
                InstructionClass::GlobalRead => 0x20,
                InstructionClass::GlobalWrite => 0x40,
                InstructionClass::SharedRead => 0x100,
                InstructionClass::SharedWrite => 0x200,
            };
            e.call_void("llvm.amdgcn.sched.group.barrier", &[e.constant(mask), e.constant(count), zero]);
        }
        AsyncOp::Priority(level) => e.call_void("llvm.amdgcn.s.setprio", &[e.constant(level as u16)]),
        _ => return issue.refuse(e),
    }
    Vec::new()
}

/// What a lane loads in place of an element past an edge.
fn zeros<'c>(e: &Emitter<'c>) -> Val<'c> {
    let variable = e.module.get_global("zeros").unwrap_or_else(|| {
        let variable = e.module.add_global(e.bytes_type(16), Some(AddressSpace::from(space::GLOBAL)), "zeros");
        variable.set_initializer(&e.bytes_type(16).const_zero());
        variable.set_linkage(Linkage::Internal);
        variable.set_constant(true);
        variable.set_alignment(16);
        variable
    });
    variable.as_pointer_value().into()
}
