//! Atomic instructions with scopes, which inkwell cannot build.

use crate::{
    arithmetic::{self, Licence},
    emitter::{Emitter, Val},
    vendor::Vendor,
};
use biplane_ir::{AtomicOp, Binary, Ordering, Scalar, Scope};
use inkwell::{
    IntPredicate,
    llvm_sys::{LLVMAtomicOrdering, LLVMAtomicRMWBinOp, core, prelude::LLVMValueRef},
    values::AsValueRef,
};

/// A read-modify-write.
#[derive(Clone, Copy)]
pub(crate) struct Update<'c> {
    /// Makes the new value from the old one and the operand. `None` takes the operand.
    pub op: Option<Binary>,
    pub scalar: Scalar,
    pub pointer: Val<'c>,
    pub operand: Val<'c>,
    pub ordering: Ordering,
}

/// A load, store, swap or compare-and-exchange of 16 bytes.
#[derive(Clone, Copy)]
pub(crate) struct Wide<'a, 'c> {
    pub op: AtomicOp,
    pub ordering: Ordering,
    pub scope: Scope,
    /// The pointer, and the operands of the operation.
    pub args: &'a [Val<'c>],
}

/// Lowers an [`Op::Atomic`](biplane_ir::Op::Atomic), and gives the old value unless it is a store.
pub(crate) fn lower<'c>(
    e: &Emitter<'c>,
    vendor: &dyn Vendor,
    (op, ordering, scope): (AtomicOp, Ordering, Scope),
    scalar: Scalar,
    args: &[Val<'c>],
) -> Option<Val<'c>> {
    if scalar.bytes() == 16 {
        return lower_wide(e, vendor, Wide { op, ordering, scope, args }, scalar);
    }
    let (pointer, scope_name) = (args[0], vendor.scope(scope));
    let ordering = if op == AtomicOp::Load { ordering } else { vendor.before_write(e, ordering, scope) };
    let op = match op {
        AtomicOp::Load => return Some(load(e, pointer, scalar, ordering, scope_name)),
        AtomicOp::Store => {
            let store = e.built(e.builder.build_store(pointer.into_pointer_value(), args[1]))?;
            make_atomic(e, store.as_value_ref(), scalar, ordering, scope_name);
            return None;
        }
        AtomicOp::CompareExchange { failure } => {
            return Some(compare_exchange(e, pointer, [args[1], args[2]], [ordering, failure], scope_name));
        }
        _ => combination(op),
    };
    // Only addition needs to know that the bits are a float.
    let bits = if op.is_none() { scalar.unsigned() } else { scalar };
    let operand = e.bitcast(args[1], e.scalar_type(bits));
    let old = vendor.update(e, Update { op, scalar: bits, pointer, operand, ordering }, scope);
    Some(e.bitcast(old, e.scalar_type(scalar)))
}

/// No chip computes on 16 bytes atomically, so all but [`Wide`]'s own operations are loops.
fn lower_wide<'c>(e: &Emitter<'c>, vendor: &dyn Vendor, wide: Wide<'_, 'c>, scalar: Scalar) -> Option<Val<'c>> {
    let op @ Some(_) = combination(wide.op) else { return vendor.wide_atomic(e, wide) };
    let Wide { ordering, scope, args, .. } = wide;
    let (pointer, operand) = (args[0], args[1]);
    let first =
        vendor.wide_atomic(e, Wide { op: AtomicOp::Load, ordering: Ordering::Relaxed, scope, args: &[pointer] })?;
    let exchange = |[expected, new]: [Val<'c>; 2]| {
        let op = AtomicOp::CompareExchange { failure: Ordering::Relaxed };
        vendor.wide_atomic(e, Wide { op, ordering, scope, args: &[pointer, expected, new] }).unwrap_or(expected)
    };
    Some(Update { op, scalar, pointer, operand, ordering }.retry_from(e, first, exchange))
}

/// As [`lower`], for memory that no other thread can reach.
pub(crate) fn lower_unshared<'c>(e: &Emitter<'c>, op: AtomicOp, scalar: Scalar, args: &[Val<'c>]) -> Option<Val<'c>> {
    let pointer = args[0].into_pointer_value();
    let old = e.built(e.builder.build_load(e.scalar_type(scalar), pointer, ""))?;
    let new = match (op, combination(op)) {
        (AtomicOp::Load, _) => return Some(old),
        (AtomicOp::CompareExchange { .. }, _) => e.select(e.compare(IntPredicate::EQ, old, args[1]), args[2], old),
        (_, Some(op)) => arithmetic::binary(e, op, scalar, [old, args[1]], Licence::default()),
        (_, None) => args[1],
    };
    e.built(e.builder.build_store(pointer, new));
    (op != AtomicOp::Store).then_some(old)
}

fn combination(op: AtomicOp) -> Option<Binary> {
    match op {
        AtomicOp::Add => Some(Binary::Add),
        AtomicOp::Sub => Some(Binary::Sub),
        AtomicOp::And => Some(Binary::And),
        AtomicOp::Or => Some(Binary::Or),
        AtomicOp::Xor => Some(Binary::Xor),
        AtomicOp::Min => Some(Binary::Min),
        AtomicOp::Max => Some(Binary::Max),
        AtomicOp::Load | AtomicOp::Store | AtomicOp::Swap | AtomicOp::CompareExchange { .. } => None,
    }
}

pub(crate) fn fence(e: &Emitter<'_>, ordering: Ordering, scope: &str) {
    if ordering != Ordering::Relaxed {
        // SAFETY: the builder is positioned, and the ordering is one that a fence can have.
        unsafe {
            core::LLVMBuildFenceSyncScope(e.builder.as_mut_ptr(), llvm(ordering), scope_id(e, scope), c"".as_ptr())
        };
    }
}

impl<'c> Update<'c> {
    /// As one `atomicrmw`.
    pub fn instruction(self, e: &Emitter<'c>, scope: &str) -> Val<'c> {
        use LLVMAtomicRMWBinOp::*;
        let op = match self.op {
            Some(Binary::Add) if self.scalar.is_float() => LLVMAtomicRMWBinOpFAdd,
            Some(Binary::Add) => LLVMAtomicRMWBinOpAdd,
            Some(Binary::Sub) => LLVMAtomicRMWBinOpSub,
            Some(Binary::And) => LLVMAtomicRMWBinOpAnd,
            Some(Binary::Or) => LLVMAtomicRMWBinOpOr,
            Some(Binary::Xor) => LLVMAtomicRMWBinOpXor,
            Some(Binary::Min) if self.scalar.is_signed() => LLVMAtomicRMWBinOpMin,
            Some(Binary::Min) => LLVMAtomicRMWBinOpUMin,
            Some(Binary::Max) if self.scalar.is_signed() => LLVMAtomicRMWBinOpMax,
            Some(Binary::Max) => LLVMAtomicRMWBinOpUMax,
            Some(_) => return self.retry_loop(e, scope),
            None => LLVMAtomicRMWBinOpXchg,
        };
        let [pointer, operand] = [self.pointer, self.operand].map(|value| value.as_value_ref());
        let (builder, scope) = (e.builder.as_mut_ptr(), scope_id(e, scope));
        // SAFETY: the builder is positioned, and the result has the operand's type.
        unsafe {
            Val::new(core::LLVMBuildAtomicRMWSyncScope(builder, op, pointer, operand, llvm(self.ordering), scope))
        }
    }

    /// As a loop round a compare-and-exchange.
    pub fn retry_loop(self, e: &Emitter<'c>, scope: &str) -> Val<'c> {
        let first = load(e, self.pointer, self.scalar.unsigned(), Ordering::Relaxed, scope);
        let orderings = [self.ordering, Ordering::Relaxed];
        self.retry_from(e, first, |values| compare_exchange(e, self.pointer, values, orderings, scope))
    }

    /// The loop itself. `exchange` takes the expected bits and the new ones, and gives those that it found.
    fn retry_from(self, e: &Emitter<'c>, first: Val<'c>, exchange: impl FnOnce([Val<'c>; 2]) -> Val<'c>) -> Val<'c> {
        let (ty, bits) = (e.scalar_type(self.scalar), e.scalar_type(self.scalar.unsigned()));
        let (before, done, retry) = (e.current_block(), e.block("updated"), e.block("update"));
        e.built(e.builder.build_unconditional_branch(retry));
        e.builder.position_at_end(retry);
        let Some(guess) = e.built(e.builder.build_phi(bits, "")) else { return e.poison(ty) };
        let old = e.bitcast(guess.as_basic_value(), ty);
        let combine = |op| arithmetic::binary(e, op, self.scalar, [old, self.operand], Licence::default());
        let new = e.bitcast(self.op.map_or(self.operand, combine), bits);
        let seen = exchange([guess.as_basic_value(), new]);
        guess.add_incoming(&[(&first, before), (&seen, retry)]);
        let stored = e.compare(IntPredicate::EQ, seen, guess.as_basic_value());
        e.built(e.builder.build_conditional_branch(stored.into_int_value(), done, retry));
        e.builder.position_at_end(done);
        old
    }
}

fn load<'c>(e: &Emitter<'c>, pointer: Val<'c>, scalar: Scalar, ordering: Ordering, scope: &str) -> Val<'c> {
    let ty = e.scalar_type(scalar);
    let Some(load) = e.built(e.builder.build_load(ty, pointer.into_pointer_value(), "")) else { return e.poison(ty) };
    make_atomic(e, load.as_value_ref(), scalar, ordering, scope);
    load
}

fn make_atomic(e: &Emitter<'_>, access: LLVMValueRef, scalar: Scalar, ordering: Ordering, scope: &str) {
    // SAFETY: both callers pass a load or store that they have just built.
    unsafe {
        core::LLVMSetAlignment(access, scalar.bytes());
        core::LLVMSetOrdering(access, llvm(ordering));
        core::LLVMSetAtomicSyncScopeID(access, scope_id(e, scope));
    }
}

fn compare_exchange<'c>(
    e: &Emitter<'c>,
    pointer: Val<'c>,
    values: [Val<'c>; 2],
    orderings: [Ordering; 2],
    scope: &str,
) -> Val<'c> {
    let ([expected, new], [success, failure]) = (values.map(|value| value.as_value_ref()), orderings.map(llvm));
    let (builder, pointer, scope) = (e.builder.as_mut_ptr(), pointer.as_value_ref(), scope_id(e, scope));
    // SAFETY: the builder is positioned, and the result is a struct of the old value and a flag.
    let pair = unsafe {
        Val::new(core::LLVMBuildAtomicCmpXchgSyncScope(builder, pointer, expected, new, success, failure, scope))
    };
    e.extract(pair, 0)
}

fn scope_id(e: &Emitter<'_>, name: &str) -> u32 {
    // SAFETY: LLVM reads that many bytes.
    unsafe { core::LLVMGetSyncScopeID(e.context.raw(), name.as_ptr().cast(), name.len()) }
}

fn llvm(ordering: Ordering) -> LLVMAtomicOrdering {
    match ordering {
        Ordering::Relaxed => LLVMAtomicOrdering::LLVMAtomicOrderingMonotonic,
        Ordering::Acquire => LLVMAtomicOrdering::LLVMAtomicOrderingAcquire,
        Ordering::Release => LLVMAtomicOrdering::LLVMAtomicOrderingRelease,
        Ordering::AcqRel => LLVMAtomicOrdering::LLVMAtomicOrderingAcquireRelease,
        Ordering::SeqCst => LLVMAtomicOrdering::LLVMAtomicOrderingSequentiallyConsistent,
    }
}
