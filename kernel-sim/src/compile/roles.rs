//! What each atomic means for the schedule: whether a thread may wait on it, and whether the order of blocks shows.

use super::{
    flow::Flow,
    llvm::{Type, Value},
};
use crate::{
    hardware::Chip,
    sites::{AtomicOp, Role, Space},
};
use biplane_llvm::inkwell::llvm_sys::LLVMOpcode::*;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct Roles {
    pub atomics: FxHashMap<Value, Role>,
    /// Whether a block may wait for another.
    pub blocks_wait: bool,
    /// Whether a thread may learn anything from an atomic.
    pub communicates: bool,
}

struct Use {
    inst: Value,
    /// The parameter that the address comes from, if that is plain.
    buffer: Option<Value>,
    /// Two uses with the same operation and type give the same memory in either order.
    commuting: Option<(AtomicOp, Type)>,
}

impl Roles {
    /// `report` is the parameter through which threads report faults. None waits on that alone.
    pub fn new(chip: Chip, flow: &Flow, parameters: &[Value], report: Option<Value>) -> Self {
        let (mut roles, mut global) = (Self::default(), Vec::new());
        for (block, inst) in flow.instructions() {
            let (pointer, op) = match inst.opcode() {
                Some(LLVMLoad) if inst.ordering().is_some() => (inst.operand(0), None),
                Some(LLVMStore) if inst.ordering().is_some() => (inst.operand(1), None),
                Some(LLVMAtomicCmpXchg) => (inst.operand(0), None),
                Some(LLVMAtomicRMW) => (inst.operand(0), super::access::update_op(inst)),
                Some(LLVMCall) if inst.callee().assembly().is_some_and(|text| chip.wide_atomic(&text).is_some()) => {
                    (inst.operand(0), None)
                }
                _ => continue,
            };
            let base = base(pointer);
            // The fault status is the first word. Blocks do wait on the counter of grid barriers, which comes later.
            if Some(base) == report && !is_offset(pointer) {
                roles.atomics.insert(inst, Role { takes_turn: inst.opcode() != Some(LLVMLoad), polls: false });
                continue;
            }
            let observed = inst.users().next().is_some();
            let polls = observed && flow.innermost[block].is_some();
            roles.communicates |= observed;
            roles.atomics.insert(inst, Role { takes_turn: false, polls });
            if [pointer, base].iter().all(|at| at.ty().address_space().and_then(Space::new) != Some(Space::Shared)) {
                roles.blocks_wait |= polls;
                let commuting = op.filter(|op| !observed && op.commutes()).map(|op| (op, inst.ty()));
                global.push(Use { inst, buffer: parameters.contains(&base).then_some(base), commuting });
            }
        }
        for this in &global {
            let may_meet = |other: &&Use| this.buffer.zip(other.buffer).is_none_or(|(a, b)| a == b);
            let free = this.commuting.is_some()
                && global.iter().filter(may_meet).all(|other| other.commuting == this.commuting);
            roles.atomics.entry(this.inst).or_default().takes_turn = !free;
        }
        roles
    }
}

fn is_offset(pointer: Value) -> bool {
    match pointer.opcode() {
        Some(LLVMAddrSpaceCast) => is_offset(pointer.operand(0)),
        opcode => opcode == Some(LLVMGetElementPtr),
    }
}

fn base(mut pointer: Value) -> Value {
    while matches!(pointer.opcode(), Some(LLVMGetElementPtr | LLVMAddrSpaceCast)) {
        pointer = pointer.operand(0);
    }
    pointer
}
