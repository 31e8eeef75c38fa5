//! Makes one test of the checks in a stretch of straight code, so that the accesses between them can be issued
//! together and widened. If the test fails, the checks run one by one, so the fault reported is the same.

use super::rewrite::Rewriter;
use crate::{
    Binary, Inst, Kernel, Op, Region, Value,
    analysis::{Knowledge, Linear, Tracker},
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Longer stretches are cut, because each check's operands are held until the test.
const MAX_GROUP: usize = 256;

pub(super) fn merge_checks(mut kernel: Kernel) -> Kernel {
    crate::span!(TRACE, "merge_checks");
    let body = std::mem::take(&mut kernel.body);
    kernel.body = gather(&kernel, body);
    let knowledge = Knowledge::new(&kernel);
    let (mut rewriter, body) = Rewriter::start(kernel, knowledge);
    merge(&mut rewriter, &body);
    rewriter.b.finish()
}

/// Moves each check up to the one before it, if only accesses and arithmetic lie between and it needs no access's
/// result. The arithmetic that it needs moves up too.
fn gather(kernel: &Kernel, region: Region) -> Region {
    let (mut gathered, mut stretch) = (Vec::new(), Stretch::default());
    for mut inst in region {
        inst.op.regions_mut().for_each(|inner| *inner = gather(kernel, std::mem::take(inner)));
        let blocked = inst.args.iter().any(|arg| stretch.late.contains(arg));
        match inst.op {
            Op::Check(_) => {
                if blocked || stretch.checks.len() == MAX_GROUP {
                    std::mem::take(&mut stretch).finish(&mut gathered);
                }
                stretch.checks.push(inst);
            }
            _ if stretch.checks.is_empty() => gathered.push(inst),
            Op::Pure(..)
            | Op::Load { .. }
            | Op::Store { .. }
            | Op::Local { .. }
            | Op::Mma(_)
            | Op::LoadMatrices { .. } => {
                if blocked || !kernel.can_speculate(&inst) {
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
    others: Vec<Inst>,
    /// Values that cannot be had before the first check.
    late: FxHashSet<Value>,
}

impl Stretch {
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
    // Of conditions that differ by a constant, the one with the least margin implies the others.
    let mut conditions: Vec<(Value, i128)> = Vec::new();
    let mut by_terms = FxHashMap::default();
    for ok in checks.iter().map(|check| check.args[0]) {
        let Linear { terms, constant } =
            rewriter.tracker.margin(&rewriter.b.kernel, ok, true).unwrap_or(Linear::value(ok).plus(-1));
        let at = *by_terms.entry(terms).or_insert(conditions.len());
        match conditions.get_mut(at) {
            Some(kept) if constant < kept.1 => *kept = (ok, constant),
            Some(_) => {}
            None => conditions.push((ok, constant)),
        }
    }
    rewriter.b.set_loc(checks[0].loc);
    let all = conditions
        .iter()
        .fold(rewriter.b.constant(true), |all, &(ok, _)| rewriter.b.binary(Binary::And, all, rewriter.get(ok)));
    let failed = rewriter.b.is(all, false);
    let one_by_one = rewriter.region(|rewriter| {
        checks.iter().for_each(|check| rewriter.put(check, check.op.clone()));
        rewriter.b.unreachable();
    });
    rewriter.b.if_then(failed, one_by_one);
    checks.iter().for_each(|check| rewriter.tracker.after(&rewriter.b.kernel, check));
}
