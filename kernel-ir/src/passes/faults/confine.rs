//! Keeps in bounds the few accesses that a thread still makes after its fault.

use crate::{
    Binary, Builder, Compare, Inst, Kernel, Op, Scalar, Source, Type, Value,
    analysis::Knowledge,
    asynchronous::AsyncOp,
    passes::rewrite::{Rewriter, rewrite},
    tile::CHUNK_BYTES,
};
use rustc_hash::FxHashSet;

/// Confines the accesses of convergent instructions, and those loads of `steering` values whose allocation is plain.
/// Gives the results of those loads. `alive` is the local that says whether the thread has not faulted.
pub(super) fn confine(kernel: Kernel, alive: Value, steering: &FxHashSet<Value>) -> (Kernel, FxHashSet<Value>) {
    let (knowledge, mut confined) = (Knowledge::new(&kernel), FxHashSet::default());
    let kernel =
        rewrite(kernel, knowledge, &mut |rewriter, inst| visit(rewriter, inst, alive, steering, &mut confined));
    (kernel, confined)
}

fn visit(
    rewriter: &mut Rewriter<Knowledge>,
    inst: &Inst,
    alive: Value,
    steering: &FxHashSet<Value>,
    confined: &mut FxHashSet<Value>,
) {
    let reaches = match inst.op {
        Op::Load { .. } if steering.contains(&inst.results[0]) => return confined.extend(load(rewriter, inst)),
        Op::LoadMatrices { .. } | Op::Async(AsyncOp::StoreMatrices) => vec![(0, CHUNK_BYTES)],
        Op::Async(AsyncOp::GroupProduct { a: Some(a), b, .. }) => vec![(0, a.reach), (1, b.reach)],
        Op::Async(AsyncOp::GroupProduct { b, .. }) => vec![(4, b.reach)],
        _ => return rewriter.keep(inst, &mut |rewriter, inner| visit(rewriter, inner, alive, steering, confined)),
    };
    let mut args = rewriter.args(inst);
    for (position, reach) in reaches {
        args[position] = clamp(rewriter, alive, inst.args[position], reach.into());
    }
    rewriter.b.push(Inst { args, ..inst.clone() });
}

fn total(rewriter: &mut Rewriter<Knowledge>, steps: &[(Value, u64)]) -> Value {
    steps.iter().fold(rewriter.b.constant(0_u64), |sum, &(index, stride)| {
        let index = rewriter.b.convert(rewriter.get(index), Scalar::U64);
        let bytes = rewriter.b.binary_with(Binary::Mul, index, stride.into());
        rewriter.b.binary(Binary::Add, sum, bytes)
    })
}

/// The pointer if it is good for `reach` aligned bytes of shared memory, or else another that is.
fn clamp(rewriter: &mut Rewriter<Knowledge>, alive: Value, pointer: Value, reach: u64) -> Value {
    let (root, steps) = rewriter.tracker.trace(pointer);
    let Source::Shared { bytes: bytes @ 1.., .. } = rewriter.b.kernel.source(root) else {
        let (alive, spare) = (rewriter.b.load(alive, Type::BOOL), rewriter.b.shared(reach, CHUNK_BYTES));
        return rewriter.b.select(alive, rewriter.get(pointer), spare);
    };
    let farthest = steps.iter().try_fold(0_i128, |sum, &(index, stride)| {
        let bounds = Some(rewriter.tracker.bounds(index)).filter(|bounds| bounds.lo >= 0)?;
        sum.checked_add(bounds.hi.checked_mul(stride.into())?)
    });
    let last = bytes.saturating_sub(reach);
    if farthest.is_some_and(|offset| offset <= last.into()) && rewriter.tracker.bounds(pointer).zeros >= 4 {
        return rewriter.get(pointer);
    }
    let offset = total(rewriter, &steps);
    let offset = rewriter.b.binary_with(Binary::Min, offset, last.into());
    let offset = rewriter.b.binary_with(Binary::And, offset, (!u64::from(CHUNK_BYTES - 1)).into());
    rewriter.b.offset(root, offset, 1)
}

/// The bytes of the allocation that starts at a pointer. Shared memory that a launch sizes is declared with none.
fn size(b: &mut Builder, root: Value) -> Option<Value> {
    match b.kernel.source(root) {
        Source::Shared { bytes: bytes @ 1.., .. } => Some(b.constant(bytes)),
        Source::Table { table, .. } => Some(b.constant(b.kernel.table(table).len() as u64)),
        Source::Param(position) => {
            let (len, element_bytes) = b.kernel.buffer_size(position)?;
            Some(b.binary_with(Binary::Mul, len, element_bytes.into()))
        }
        _ => None,
    }
}

/// Makes a load give zero outside its allocation, and gives the result of the new load.
fn load(rewriter: &mut Rewriter<Knowledge>, inst: &Inst) -> Option<Value> {
    let (root, steps) = rewriter.tracker.trace(inst.args[0]);
    let Some(size) = size(&mut rewriter.b, root) else {
        rewriter.keep_whole(inst);
        return None;
    };
    let (offset, b) = (total(rewriter, &steps), &mut rewriter.b);
    let (ty, label, mut loaded) = (b.kernel.ty(inst.results[0]), b.label(), None);
    let starts = b.binary_with(Binary::SaturatingSub, size, (ty.bytes() - 1).into());
    let inside = b.compare(Compare::Lt, offset, starts);
    let arms = [true, false].map(|reads| {
        b.region(|b| {
            let address = b.offset(root, offset, 1);
            let value = if reads { *loaded.insert(b.load(address, ty)) } else { b.filler(ty) };
            b.jump_out(label, &[value]);
        })
    });
    let result = b.if_else(label, inside, arms, &[ty]);
    rewriter.replace(&inst.results, &result);
    loaded
}
