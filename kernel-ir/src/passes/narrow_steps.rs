//! Where a loop moves several addresses by one stride that is no constant, makes each a fixed pointer and a 32-bit index.
//!
//! They then share that index, and each takes one instruction. With 64 bits, LLVM gives every access of an unrolled
//! loop a counter of its own, and each address takes four.
//!
//! The index is computed with wrapping. That is exact wherever the access happens, since it is then inside a buffer
//! whose length is known to fit.

use super::rewrite::{Rewriter, rewrite};
use crate::{
    Binary, Constant, Inst, Kernel, Label, Op, Pure, Scalar, Source, Unroll, Value,
    analysis::{Knowledge, Linear, Variance},
    contains, walk,
};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) fn narrow_steps(kernel: Kernel) -> Kernel {
    crate::span!(TRACE, "narrow_steps");
    let mut loops = FxHashMap::default();
    walk(&kernel.body, &mut |inst| {
        // A round that waits for other threads or holds a loop is long, and a check needs the whole index.
        let is_unsuited = |inner: &Inst| inner.op.is_convergent() || matches!(inner.op, Op::Loop { .. } | Op::Check(_));
        if let Op::Loop { label, body, unroll: Unroll::Auto, .. } = &inst.op
            && !contains(body, &is_unsuited)
        {
            loops.extend(Steps::of(&kernel, inst).map(|steps| (*label, steps)));
        }
    });
    if loops.is_empty() {
        return kernel;
    }
    let knowledge = Knowledge::new(&kernel);
    rewrite(kernel, knowledge, &mut |rewriter, inst| visit(rewriter, inst, &loops))
}

fn visit(rewriter: &mut Rewriter<Knowledge>, inst: &Inst, loops: &FxHashMap<Label, Steps>) {
    match inst.op.label().and_then(|label| loops.get(&label)) {
        Some(steps) => rewriter.keep(inst, &mut |rewriter, inner| steps.inst(rewriter, inner)),
        None => rewriter.keep(inst, &mut |rewriter, inner| visit(rewriter, inner, loops)),
    }
}

/// What moves in a loop.
struct Steps {
    variance: Variance,
    /// Each 64-bit product of a counter and a stride, with those operands.
    products: FxHashMap<Value, [Value; 2]>,
}

impl Steps {
    fn of(kernel: &Kernel, repeated: &Inst) -> Option<Self> {
        let (variance, mut products) = (Variance::of_loop(kernel, repeated), FxHashMap::default());
        let mut counters: FxHashSet<_> = repeated.op.params().iter().copied().collect();
        walk(std::slice::from_ref(repeated), &mut |inst| {
            let (Op::Pure(op, _), &[result]) = (&inst.op, &inst.results[..]) else { return };
            let counted = inst.args.iter().filter(|arg| counters.contains(arg)).count();
            if counted == 0 || counted < inst.args.iter().filter(|&&arg| variance.varies(arg)).count() {
                return;
            }
            match (op, &inst.args[..]) {
                (Pure::Convert | Pure::Binary(Binary::Add | Binary::Sub), _) => _ = counters.insert(result),
                (Pure::Binary(Binary::Mul), &[_, b]) if kernel.constant(b).is_some() => _ = counters.insert(result),
                (Pure::Binary(Binary::Mul), &[a, b]) if counted == 1 && kernel.ty(result) == Scalar::U64.into() => {
                    products.insert(result, [a, b]);
                }
                _ => {}
            }
        });
        Some(Self { variance, products }).filter(|steps| steps.are_shared(kernel, repeated))
    }

    /// Whether one product moves two addresses that are not a constant apart. LLVM does well with a single one.
    fn are_shared(&self, kernel: &Kernel, repeated: &Inst) -> bool {
        // For each value that comes from a product: that product, and the value without any constant offset.
        let mut origins: FxHashMap<_, _> = self.products.keys().map(|&product| (product, [product; 2])).collect();
        let (mut moved, mut is_shared) = (FxHashMap::default(), false);
        walk(std::slice::from_ref(repeated), &mut |inst| {
            let Some(&[product, base]) = inst.args.iter().find_map(|arg| origins.get(arg)) else { return };
            match inst.op {
                Op::Pure(Pure::Offset { .. }, _) if kernel.constant(inst.args[1]).is_some() => {
                    origins.insert(inst.results[0], [product, base]);
                }
                Op::Pure(Pure::Offset { .. } | Pure::Binary(Binary::Add | Binary::Sub | Binary::Mul), _) => {
                    origins.insert(inst.results[0], [product, inst.results[0]]);
                }
                _ if is_access(inst) => is_shared |= *moved.entry(product).or_insert(base) != base,
                _ => {}
            }
        });
        is_shared
    }

    fn inst(&self, rewriter: &mut Rewriter<Knowledge>, inst: &Inst) {
        if is_access(inst)
            && let Some(pointer) = self.address(rewriter, inst.args[0])
        {
            let mut args = rewriter.args(inst);
            args[0] = pointer;
            return rewriter.b.push(Inst { args, ..inst.clone() });
        }
        rewriter.keep(inst, &mut |rewriter, inner| self.inst(rewriter, inner));
    }

    fn address(&self, rewriter: &mut Rewriter<Knowledge>, pointer: Value) -> Option<Value> {
        let (kernel, knowledge) = (&rewriter.b.kernel, &rewriter.tracker);
        let (root, steps) = knowledge.trace(pointer);
        let add =
            |sum: Linear, &(index, stride): &(Value, u64)| sum.add_scaled(stride.into(), &knowledge.linear(index));
        let bytes = steps.iter().try_fold(Linear::default(), add)?;
        let [moving, fixed] = [true, false].map(|varies| Linear {
            terms: bytes.terms.iter().copied().filter(|term| self.variance.varies(term.0) == varies).collect(),
            constant: if varies { 0 } else { bytes.constant.min(0) },
        });
        let factors = bytes.terms.iter().map(|term| i128::from(term.1));
        let unit = factors.fold(fixed.constant.abs(), |unit, factor| greatest_common_divisor(unit, factor.abs()));
        let Source::Param(position) = kernel.source(root) else { return None };
        let (len, element_bytes) = kernel.buffer_size(position)?;
        let most_bytes = knowledge.bounds(len).hi.checked_mul(element_bytes.into())?;
        // Neither part is negative, so neither is more than the whole.
        if !moving.terms.iter().any(|term| self.products.contains_key(&term.0))
            || [&moving, &fixed].iter().any(|part| knowledge.bounds_of(part).lo < 0)
            || most_bytes / unit > u32::MAX.into()
        {
            return None;
        }
        let beyond = u64::try_from(bytes.constant.max(0)).ok()?;
        let [start, index] =
            [(fixed, Scalar::U64), (moving, Scalar::U32)].map(|(part, scalar)| self.sum(rewriter, &part, unit, scalar));
        let pointer = [start, index].into_iter().fold(root, |pointer, by| rewriter.b.offset(pointer, by, unit as u64));
        Some(rewriter.b.offset_bytes(pointer, beyond))
    }

    /// Emits `part / unit`, wrapped to `scalar`.
    fn sum(&self, rewriter: &mut Rewriter<Knowledge>, part: &Linear, unit: i128, scalar: Scalar) -> Value {
        let b = &mut rewriter.b;
        let constant = b.constant(Constant::new(scalar, (part.constant / unit) as u128));
        part.terms.iter().fold(constant, |sum, &(value, factor)| {
            let value = match self.products.get(&value) {
                Some(operands) => {
                    let [x, y] = operands.map(|operand| b.convert(operand, scalar));
                    b.binary(Binary::Mul, x, y)
                }
                None => b.convert(value, scalar),
            };
            let term = b.binary_with(Binary::Mul, value, (i128::from(factor) / unit) as u128);
            b.binary(Binary::Add, sum, term)
        })
    }
}

fn is_access(inst: &Inst) -> bool {
    matches!(inst.op, Op::Load { .. } | Op::Store { .. } | Op::Atomic(..))
}

fn greatest_common_divisor(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
