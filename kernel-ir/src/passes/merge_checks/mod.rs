//! Makes one test of the checks in a stretch of straight code, so that the accesses between them can be issued
//! together and widened. If the test fails, the checks run one by one, so the fault reported is the same.

mod indices;

use super::rewrite::Rewriter;
use crate::{
    Binary, Inst, Kernel, Op, Region, Value,
    analysis::{Knowledge, Linear, Memories, Tracker, split_margin},
    contains,
};
use indices::Indices;
use rustc_hash::{FxHashMap, FxHashSet};

/// Longer stretches are cut, because each check's operands are held until the test.
const MAX_GROUP: usize = 256;
/// So many indices are loaded ahead of their checks. Each takes a register.
pub(super) const MAX_INDICES: usize = 8;

pub(super) fn merge_checks(mut kernel: Kernel) -> Kernel {
    crate::span!(TRACE, "merge_checks");
    if !contains(&kernel.body, &|inst| matches!(inst.op, Op::Check(_))) {
        return kernel;
    }
    let (memories, body) = (Memories::new(&kernel), std::mem::take(&mut kernel.body));
    kernel.body = gather(&kernel, &memories, body);
    let knowledge = Knowledge::new(&kernel);
    let (mut rewriter, body) = Rewriter::start(kernel, knowledge);
    merge(&mut rewriter, &body);
    rewriter.b.finish()
}

/// Moves each check up to the one before it, if only accesses and arithmetic lie between and it needs no access's
/// result. The arithmetic that it needs moves up too, and so does the load of [an index](indices) where that is safe.
fn gather(kernel: &Kernel, memories: &Memories, region: Region) -> Region {
    let (mut gathered, mut stretch, mut indices) = (Vec::new(), Stretch::default(), Indices::default());
    for mut inst in region {
        inst.op.regions_mut().for_each(|inner| *inner = gather(kernel, memories, std::mem::take(inner)));
        let blocked = inst.args.iter().any(|arg| stretch.late.contains(arg));
        let is_routine = matches!(inst.op, Op::Check(_)) && indices.is_routine(&inst);
        let can_precede =
            kernel.can_speculate(&inst) || stretch.admits_loads() && indices.is_independent(&inst, memories);
        indices.pass(kernel, &inst);
        match inst.op {
            Op::Check(_) => {
                if blocked || stretch.checks.len() == MAX_GROUP {
                    std::mem::take(&mut stretch).finish(&mut gathered);
                }
                stretch.routine += usize::from(is_routine);
                stretch.checks.push(inst);
            }
            _ if stretch.checks.is_empty() => gathered.push(inst),
            Op::Pure(..)
            | Op::Load { .. }
            | Op::Store { .. }
            | Op::Local { .. }
            | Op::Mma(_)
            | Op::LoadMatrices { .. } => {
                if blocked || !can_precede {
                    stretch.late.extend(&inst.results);
                }
                stretch.others.push(inst);
            }
            _ => {
                std::mem::take(&mut stretch).finish(&mut gathered);
                gathered.push(inst);
            }
        }
    }
    gathered
}

#[derive(Default)]
struct Stretch {
    checks: Vec<Inst>,
    /// How many of the checks are [routine](Indices::is_routine).
    routine: usize,
    others: Vec<Inst>,
    /// Values that cannot be had before the first check.
    late: FxHashSet<Value>,
}

impl Stretch {
    fn admits_loads(&self) -> bool {
        self.routine == self.checks.len() && self.routine < MAX_INDICES
    }

    fn finish(self, region: &mut Region) {
        let mut needed: FxHashSet<Value> = self.checks.iter().flat_map(|check| check.args.iter().copied()).collect();
        let is_needed =
            |needed: &FxHashSet<Value>, inst: &Inst| inst.results.iter().any(|result| needed.contains(result));
        for inst in self.others.iter().rev() {
            if is_needed(&needed, inst) {
                needed.extend(&inst.args);
            }
        }
        let (early, late): (Vec<_>, Vec<_>) = self.others.into_iter().partition(|inst| is_needed(&needed, inst));
        region.extend(early.into_iter().chain(self.checks).chain(late));
    }
}

fn merge(rewriter: &mut Rewriter<Knowledge>, region: &[Inst]) {
    let is_check = |inst: &Inst| matches!(inst.op, Op::Check(_));
    for run in region.chunk_by(|a, b| is_check(a) && is_check(b)) {
        if run.len() > 1 {
            merge_run(rewriter, run);
            continue;
        }
        rewriter.each(run, &mut |rewriter, inst| {
            let op = inst
                .op
                .map_regions(|position, inner| rewriter.inside(inst, position, |rewriter| merge(rewriter, inner)));
            rewriter.put(inst, op);
        });
    }
}

fn merge_run(rewriter: &mut Rewriter<Knowledge>, checks: &[Inst]) {
    let conditions = strictest(&rewriter.b.kernel, &rewriter.tracker, checks);
    rewriter.b.set_loc(checks[0].loc);
    let all = conditions
        .iter()
        .fold(rewriter.b.constant(true), |all, &ok| rewriter.b.binary(Binary::And, all, rewriter.get(ok)));
    let failed = rewriter.b.is(all, false);
    let one_by_one = rewriter.region(|rewriter| {
        checks.iter().for_each(|check| rewriter.put(check, check.op.clone()));
        rewriter.b.unreachable();
    });
    rewriter.b.if_then(failed, one_by_one);
    checks.iter().for_each(|check| rewriter.tracker.after(&rewriter.b.kernel, check));
}

/// Some of the checks' conditions, which imply the others.
fn strictest(kernel: &Kernel, knowledge: &Knowledge, checks: &[Inst]) -> Vec<Value> {
    let implies =
        |own: &Linear, other: &Linear| other.add_scaled(-1, own).is_some_and(|gap| knowledge.bounds_of(&gap).lo >= 0);
    let (mut kinds, mut kept) = (FxHashMap::default(), Vec::<Vec<(Value, Linear)>>::new());
    for ok in checks.iter().map(|check| check.args[0]) {
        let (kind, rest) = split_margin(kernel, knowledge, ok);
        let at = *kinds.entry(kind).or_insert(kept.len());
        kept.resize_with(kinds.len(), Vec::new);
        if !kept[at].iter().any(|(_, other)| implies(other, &rest)) {
            kept[at].retain(|(_, other)| !implies(&rest, other));
            kept[at].push((ok, rest));
        }
    }
    kept.into_iter().flatten().map(|(ok, _)| ok).collect()
}
