//! Checks the indices that a loop reads from memory once, after the loop.
//!
//! A check between two loads keeps a card from starting the next round's loads early. So in a loop that only reads and
//! computes, each such index is clamped into range where it is loaded, and the greatest is carried along. If that was
//! out of range, a dry run finds the fault before anything has seen what the loop computed.

use super::dry_run::DryRun;
use crate::{
    Binary, Builder, Compare, Constant, Inst, Kernel, Label, Op, Pure, Scalar, Unroll, Value, Values,
    analysis::{Knowledge, Memories, Memory, Shapes, flows},
    contains,
    passes::rewrite::{Rewriter, rewrite},
    walk,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Each takes a register.
const MAX_GATHERS: usize = 4;

pub(in crate::passes) fn clamp_gathers(kernel: Kernel) -> Kernel {
    crate::span!(TRACE, "hoist");
    let (shapes, mut plans, mut memories) = (Shapes::new(&kernel.body), FxHashMap::default(), None);
    walk(&kernel.body, &mut |inst| {
        if let Op::Loop { label, body, unroll: Unroll::Auto, .. } = &inst.op
            && let shape = shapes.of(inst)
            && shape.checks
            && shape.escapes.is_empty()
            && !kernel.perseveres
            && let memories = memories.get_or_insert_with(|| Memories::new(&kernel))
            && only_reads(inst, body, memories)
            && let Some(gathers) = gathers(&kernel, inst, body)
        {
            plans.extend(DryRun::plan(inst, &shapes, memories).map(|dry_run| (*label, (gathers, dry_run))));
        }
    });
    if plans.is_empty() {
        return kernel;
    }
    let knowledge = Knowledge::new(&kernel);
    rewrite(kernel, knowledge, &mut |rewriter, inst| visit(rewriter, inst, &plans))
}

/// A loaded index, and a length that it must be below.
struct Gather {
    index: Value,
    scalar: Scalar,
    len: Value,
}

/// Whether a loop ends by itself, has no loop in it, and does nothing that a wrong index could make visible.
fn only_reads(repeated: &Inst, body: &[Inst], memories: &Memories) -> bool {
    let has_effect = |inst: &Inst| match inst.op {
        Op::Pure(..) | Op::Check(_) | Op::If { .. } | Op::Block { .. } | Op::Break(_) | Op::Continue(_) => false,
        Op::Load { .. } => memories.of(inst.args[0]) != Memory::ReadOnly,
        _ => true,
    };
    let leaves = |inst: &Inst| matches!(inst.op, Op::Break(label) if Some(label) == repeated.op.label());
    !contains(body, &has_effect) && contains(body, &leaves)
}

/// `None` unless every check of a loop is of an index that was just loaded, and no branch depends on one.
fn gathers(kernel: &Kernel, repeated: &Inst, body: &[Inst]) -> Option<Vec<Gather>> {
    let mut variant: FxHashSet<_> = repeated.op.params().iter().copied().collect();
    walk(body, &mut |inst| variant.extend(&inst.results));
    let unsigned = |value: Value| kernel.ty(value).scalar().filter(|scalar| scalar.is_unsigned());
    // Since the last branch: each value that is a loaded one, perhaps widened, and each comparison of one.
    let (mut loaded, mut tests, mut found) = (FxHashMap::default(), FxHashMap::default(), Vec::new());
    for inst in body {
        match (&inst.op, &inst.args[..]) {
            (Op::Load { .. }, _) if let Some(scalar) = unsigned(inst.results[0]) => {
                loaded.insert(inst.results[0], (inst.results[0], scalar));
            }
            (Op::Pure(Pure::Convert, _), [from]) if let Some(&(index, scalar)) = loaded.get(from) => {
                let widens = unsigned(inst.results[0]).is_some_and(|to| to.bits() >= scalar.bits());
                loaded.extend(widens.then_some((inst.results[0], (index, scalar))));
            }
            (Op::Pure(Pure::Compare(Compare::Lt), _), &[own, len]) if !variant.contains(&len) => {
                tests.extend(loaded.get(&own).map(|&(index, scalar)| (inst.results[0], Gather { index, scalar, len })));
            }
            (Op::Check(_), [ok, ..]) => found.push(tests.remove(ok)?),
            (op, _) if op.regions().any(|inner| contains(inner, &|inst| matches!(inst.op, Op::Check(_)))) => {
                return None;
            }
            (op, _) if op.label().is_some() => (loaded, tests) = Default::default(),
            _ => {}
        }
    }
    (found.len() <= MAX_GATHERS && !steers(repeated, &found)).then_some(found)
}

/// Whether a branch depends on a gathered index.
fn steers(repeated: &Inst, gathers: &[Gather]) -> bool {
    let (whole, mut users) = (std::slice::from_ref(repeated), FxHashMap::<Value, Vec<Value>>::default());
    flows(whole, |from, to| users.entry(from).or_default().push(to));
    walk(whole, &mut |inst| {
        if let Op::Load { .. } = inst.op {
            users.entry(inst.args[0]).or_default().push(inst.results[0]);
        }
    });
    let (mut pending, mut reached) = (Vec::from_iter(gathers.iter().map(|own| own.index)), FxHashSet::default());
    while let Some(value) = pending.pop() {
        pending.extend(users.get(&value).filter(|_| !reached.contains(&value)).into_iter().flatten());
        reached.insert(value);
    }
    contains(whole, &|inst| matches!(inst.op, Op::If { .. }) && reached.contains(&inst.args[0]))
}

fn visit(rewriter: &mut Rewriter<Knowledge>, inst: &Inst, plans: &FxHashMap<Label, (Vec<Gather>, DryRun)>) {
    let Some((gathers, dry_run)) = inst.op.label().and_then(|label| plans.get(&label)) else {
        return rewriter.keep(inst, &mut |rewriter, inner| visit(rewriter, inner, plans));
    };
    let lens: Values = gathers.iter().map(|gather| rewriter.get(gather.len)).collect();
    let run_dry_unless_below = |rewriter: &mut Rewriter<Knowledge>, indices: &[Value]| {
        let doubtful = any_out_of_range(&mut rewriter.b, indices, &lens);
        let region = rewriter.region(|rewriter| dry_run.emit(rewriter, inst));
        rewriter.b.if_then(doubtful, region);
    };
    // An empty slice has no element to clamp to.
    let zeros: Values = gathers.iter().map(|gather| rewriter.b.constant(Constant::new(gather.scalar, 0))).collect();
    run_dry_unless_below(rewriter, &zeros);
    let last = |(gather, &len): (&Gather, &Value)| {
        let last = rewriter.b.binary_with(Binary::Sub, len, 1);
        let last = rewriter.b.binary_with(Binary::Min, last, gather.scalar.mask());
        rewriter.b.convert(last, gather.scalar)
    };
    let lasts: Values = gathers.iter().zip(&lens).map(last).collect();
    let greatest = repeat_clamped(rewriter, inst, gathers, [&zeros, &lasts]);
    run_dry_unless_below(rewriter, &greatest);
}

fn any_out_of_range(b: &mut Builder, indices: &[Value], lens: &[Value]) -> Value {
    indices.iter().zip(lens).fold(b.constant(false), |any, (&index, &len)| {
        let index = b.kernel.ty(len).scalar().map_or(index, |scalar| b.convert(index, scalar));
        let outside = b.compare(Compare::Le, len, index);
        b.binary(Binary::Or, any, outside)
    })
}

/// Emits the loop without its checks, and gives the greatest of each index.
fn repeat_clamped(
    rewriter: &mut Rewriter<Knowledge>,
    repeated: &Inst,
    gathers: &[Gather],
    [zeros, lasts]: [&[Value]; 2],
) -> Values {
    let [carried, results] =
        [(); 2].map(|()| gathers.iter().map(|gather| rewriter.b.fresh(gather.scalar.into())).collect::<Values>());
    let mut round = Round { label: repeated.op.label(), gathers, lasts, greatest: carried.clone() };
    let mut op = repeated.op.map_regions(|position, body| {
        rewriter.inside(repeated, position, |rewriter| {
            rewriter.b.adopt(&carried);
            rewriter.each(body, &mut |rewriter, inst| round.inst(rewriter, inst));
        })
    });
    if let Op::Loop { params, .. } = &mut op {
        params.extend(carried);
    }
    let args = rewriter.args(repeated).into_iter().chain(zeros.iter().copied()).collect();
    let all = repeated.results.iter().chain(&results).copied().collect();
    rewriter.b.push(Inst { op, args, results: all, loc: repeated.loc });
    results
}

struct Round<'a> {
    label: Option<Label>,
    gathers: &'a [Gather],
    lasts: &'a [Value],
    /// So far. Every index is loaded at the top level of the round, so these are visible at each later jump.
    greatest: Values,
}

impl Round<'_> {
    fn inst(&mut self, rewriter: &mut Rewriter<Knowledge>, inst: &Inst) {
        match inst.op {
            Op::Check(_) => return,
            Op::Break(target) | Op::Continue(target) if Some(target) == self.label => {
                let args = [&rewriter.args(inst)[..], &self.greatest].concat();
                rewriter.b.emit(inst.op.clone(), &args, &[]);
            }
            _ => rewriter.keep(inst, &mut |rewriter, inner| self.inst(rewriter, inner)),
        }
        for (at, gather) in self.gathers.iter().enumerate().filter(|(_, own)| inst.results.contains(&own.index)) {
            self.greatest[at] = rewriter.b.binary(Binary::Max, self.greatest[at], gather.index);
            let clamped = rewriter.b.binary(Binary::Min, rewriter.get(gather.index), self.lasts[at]);
            rewriter.replace(&[gather.index], &[clamped]);
        }
    }
}
