//! Simplifies with what ranges and conditions prove: removes checks and branches, and cheapens arithmetic.

use super::rewrite::{Rewriter, rewrite};
use crate::{
    Binary, Compare, Constant, Inst, Kernel, Op, Pure, Scalar, Type, Value,
    analysis::{Bounds, Knowledge},
};

pub(super) fn refine(kernel: Kernel) -> Kernel {
    crate::span!(TRACE, "refine");
    let knowledge = Knowledge::new(&kernel);
    rewrite(kernel, knowledge, &mut visit)
}

fn visit(rewriter: &mut Rewriter<Knowledge>, inst: &Inst) {
    match inst.op {
        Op::Pure(op, _) if let Some(value) = simpler(rewriter, op, &inst.args, inst.results[0]) => {
            rewriter.replace(&inst.results, &[value])
        }
        // The condition may have been computed before what decides it.
        Op::If { .. } | Op::Check(_) if let Some(truth) = rewriter.tracker.decide(&rewriter.b.kernel, inst.args[0]) => {
            let (op, mut args) = (rewriter.rebuild(inst, &mut visit), rewriter.args(inst));
            args[0] = rewriter.b.constant(truth);
            rewriter.b.push(Inst { op, args, results: inst.results.clone(), loc: inst.loc });
        }
        _ => rewriter.keep(inst, &mut visit),
    }
}

fn simpler(rewriter: &mut Rewriter<Knowledge>, op: Pure, old: &[Value], result: Value) -> Option<Value> {
    let ty = rewriter.b.kernel.ty(result);
    let known = match ty {
        Type::BOOL => rewriter.tracker.decide(&rewriter.b.kernel, result).map(i128::from),
        _ => rewriter.tracker.bounds(result).constant(),
    };
    if let Some(known) = known {
        return Some(rewriter.b.constant(Constant::new(ty.scalar()?, known as u128)));
    }
    match (op, old) {
        (Pure::Binary(op), &[x, y]) => {
            binary(rewriter, op, x, y, ty.scalar().filter(|scalar| scalar.is_int() && scalar.bits() <= 64)?)
        }
        (Pure::Select, &[condition, x, y]) => {
            rewriter.tracker.decide(&rewriter.b.kernel, condition).map(|truth| rewriter.get(if truth { x } else { y }))
        }
        (Pure::Compare(Compare::Lt), &[x, y]) => {
            // Where both sides are aligned, the tests of neighbouring elements are one test.
            let (base, added) = split_constant(&rewriter.tracker, x)?;
            let zeros = rewriter.tracker.bounds(base).zeros.min(rewriter.tracker.bounds(y).zeros);
            let base = rewriter.b.convert(rewriter.get(base), rewriter.b.kernel.ty(x).scalar()?);
            let x = rewriter.b.binary_with(Binary::Add, base, added >> zeros << zeros);
            Some(rewriter.b.compare(Compare::Lt, x, rewriter.get(y)))
        }
        (Pure::Offset { stride }, &[pointer, index]) => {
            // Neighbouring elements become constant offsets from one pointer, which is what lets accesses widen.
            let (base, added) = split_constant(&rewriter.tracker, index)?;
            let bytes = u64::try_from(added).ok()?.checked_mul(stride)?;
            let base = rewriter.b.convert(rewriter.get(base), Scalar::U64);
            let pointer = rewriter.b.offset(rewriter.get(pointer), base, stride);
            Some(rewriter.b.offset_bytes(pointer, bytes))
        }
        _ => None,
    }
}

/// Splits a sum, or a conversion of one, into a value and a constant. Neither is negative, and nothing wraps.
fn split_constant(knowledge: &Knowledge, value: Value) -> Option<(Value, u128)> {
    match knowledge.definition(value)? {
        (Pure::Convert, &[original], _) if knowledge.linear(value) == knowledge.linear(original) => {
            split_constant(knowledge, original)
        }
        (Pure::Binary(Binary::Add), &[base, added], wrap)
            if wrap != Default::default() && knowledge.bounds(base).lo >= 0 =>
        {
            Some((base, knowledge.bounds(added).constant()?.try_into().ok()?))
        }
        _ => None,
    }
}

fn binary(rewriter: &mut Rewriter<Knowledge>, op: Binary, x: Value, y: Value, scalar: Scalar) -> Option<Value> {
    let knowledge = &rewriter.tracker;
    let (left, right) = (knowledge.bounds(x), knowledge.bounds(y));
    let (natural, new) = (left.lo >= 0 && right.lo >= 0, [x, y].map(|value| rewriter.get(value)));
    let fits = |op| Bounds::exact(op, left, right).is_some_and(|exact| exact.fits(scalar));
    let mask = right.constant().filter(|mask| natural && (*mask as u128 + 1).is_power_of_two());
    let cheaper = match op {
        Binary::Min | Binary::Max if knowledge.at_most(x, y) => return Some(new[usize::from(op == Binary::Max)]),
        Binary::Min | Binary::Max if knowledge.at_most(y, x) => return Some(new[usize::from(op == Binary::Min)]),
        Binary::And if mask.is_some_and(|mask| left.hi <= mask) => return Some(new[0]),
        Binary::Rem if natural && left.hi < right.lo => return Some(new[0]),
        Binary::Shr | Binary::And if natural && let Some(value) = split_aligned(rewriter, op, x, y, mask.is_some()) => {
            return Some(value);
        }
        Binary::SaturatingAdd if fits(Binary::Add) => Binary::Add,
        Binary::SaturatingSub if fits(Binary::Sub) || natural && rewriter.tracker.at_most(y, x) => Binary::Sub,
        // Bits that cannot overlap are a sum, which the analyses see through.
        Binary::Or if natural && (right.hi < 1 << left.zeros || left.hi < 1 << right.zeros) => Binary::Add,
        _ => return None,
    };
    Some(rewriter.b.binary(cheaper, new[0], new[1]))
}

/// Moves a constant out of `(base + constant) >> count` or `& mask` where no carry can cross the cut. Unrolled loops
/// over a tile then share one row and one column, and differ by constants.
fn split_aligned(rewriter: &mut Rewriter<Knowledge>, op: Binary, x: Value, y: Value, is_mask: bool) -> Option<Value> {
    let (knowledge, scalar) = (&rewriter.tracker, rewriter.b.kernel.ty(x).scalar()?);
    let operand = knowledge.bounds(y).constant()? as u128;
    let cut = match op {
        Binary::Shr if operand < scalar.bits().into() => operand as u32,
        Binary::And if is_mask => operand.trailing_ones(),
        _ => return None,
    };
    let (base, added) = split_constant(knowledge, x)?;
    let low = added & ((1 << cut) - 1);
    if low >= 1 << knowledge.bounds(base).zeros {
        return None;
    }
    let base = rewriter.b.convert(rewriter.get(base), scalar);
    let part = rewriter.b.binary_with(op, base, operand);
    Some(rewriter.b.binary_with(Binary::Add, part, if op == Binary::Shr { added >> cut } else { low }))
}
