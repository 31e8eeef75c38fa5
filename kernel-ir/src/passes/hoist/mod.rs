//! Takes checks out of loops.
//!
//! Before the loop goes a *forecast*: a cheap test, on values that the loop does not change, that holds only if a
//! check passes in every round. Where a forecast fails, a *dry run* goes first: a copy of the loop with only its
//! checks and what they need. That faults exactly where the loop would have, or not at all. Either way the loop itself
//! can do without the check, and a forecast that is too cautious costs only time.

mod dry_run;
mod test;

use super::rewrite::{Copier, Rewriter, rewrite};
use crate::{
    Binary, Inst, Kernel, Op, Scalar,
    analysis::{Forecast, Invariants, Knowledge, Memories, Shapes, Variance},
    contains,
};
use dry_run::DryRun;

/// How many of the latest forecasts a new one is compared with.
const COMPARED: usize = 32;

/// Gives the kernel, and whether any check was taken out.
pub(super) fn hoist_checks(kernel: Kernel) -> (Kernel, bool) {
    crate::span!(TRACE, "hoist");
    let shapes = Shapes::new(&kernel.body);
    if !contains(&kernel.body, &|inst| matches!(inst.op, Op::Loop { .. }) && shapes.of(inst).checks) {
        return (kernel, false);
    }
    let knowledge = Knowledge::new(&kernel);
    let mut hoister = Hoister { memories: Memories::new(&kernel), shapes, loops: Vec::new(), changed: false };
    let kernel = rewrite(kernel, knowledge, &mut |rewriter, inst| hoister.inst(rewriter, inst));
    (kernel, hoister.changed)
}

struct Hoister {
    memories: Memories,
    shapes: Shapes,
    /// The enclosing loops that have a dry run, outermost first.
    loops: Vec<(Invariants, Vec<(Forecast, Scalar)>)>,
    changed: bool,
}

impl Hoister {
    fn inst(&mut self, rewriter: &mut Rewriter<Knowledge>, inst: &Inst) {
        match inst.op {
            Op::Check(_) if self.forecast(rewriter, inst) => self.changed = true,
            Op::Loop { .. } if let Some(dry_run) = DryRun::plan(inst, &self.shapes, &self.memories) => {
                self.repeat(rewriter, inst, &dry_run)
            }
            _ => rewriter.keep(inst, &mut |rewriter, inner| self.inst(rewriter, inner)),
        }
    }

    /// Hands the check to the outermost loop that can forecast it, if one can.
    fn forecast(&mut self, rewriter: &Rewriter<Knowledge>, check: &Inst) -> bool {
        let (kernel, knowledge) = (&rewriter.b.kernel, &rewriter.tracker);
        let found = self.loops.iter_mut().find_map(|(invariants, kept)| {
            let typed = |forecast| test::scalar(&forecast, knowledge).map(|scalar| (forecast, scalar));
            Some((
                invariants
                    .forecast(kernel, knowledge, check.args[0])?
                    .into_iter()
                    .map(typed)
                    .collect::<Option<Vec<_>>>()?,
                kept,
            ))
        });
        let Some((forecasts, kept)) = found else { return false };
        for (forecast, scalar) in forecasts {
            if !kept.iter_mut().rev().take(COMPARED).any(|other| other.1 == scalar && other.0.absorb(&forecast)) {
                kept.push((forecast, scalar));
            }
        }
        true
    }

    fn repeat(&mut self, rewriter: &mut Rewriter<Knowledge>, inst: &Inst, dry_run: &DryRun) {
        let invariants = Invariants::new(Variance::of_loop(&rewriter.b.kernel, inst), &rewriter.tracker);
        self.loops.push((invariants, Vec::new()));
        let op = rewriter.rebuild(inst, &mut |rewriter, inner| self.inst(rewriter, inner));
        if let Some((invariants, forecasts)) = self.loops.pop().filter(|(_, forecasts)| !forecasts.is_empty()) {
            let mut early = Copier::default();
            early.copy(rewriter, &invariants.variance.computations);
            let b = &mut rewriter.b;
            b.set_loc(inst.loc);
            let all = forecasts.iter().fold(b.constant(true), |all, (forecast, scalar)| {
                let holds =
                    test::emit(b, forecast, *scalar, &|value| early.values.get(&value).copied().unwrap_or(value));
                b.binary(Binary::And, all, holds)
            });
            let doubtful = b.is(all, false);
            let dry_run = rewriter.region(|rewriter| dry_run.emit(rewriter, inst));
            rewriter.b.if_then(doubtful, dry_run);
        }
        rewriter.put(inst, op);
    }
}
