//! Checks the indices that a loop reads from memory for several rounds at once.
//!
//! A check between two loads keeps a card from starting the next round's loads early. So a counted loop gets *batches*
//! before it. One reads the indices of its rounds, tests them together, and runs those rounds without checks. If too
//! few rounds are left, or an index is out of range, it does nothing. The loop itself then goes on from there, and
//! faults where it would have.

use super::{
    merge_checks::MAX_INDICES,
    rewrite::{Copier, Rewriter, rewrite},
};
use crate::{
    Binary, Builder, Compare, Constant, Inst, Kernel, Label, Op, Pure, Scalar, Unroll, Value, Values,
    analysis::{Bounds, Knowledge, Memories, Memory, Shapes, Uniformities, Variance, tracked},
    contains,
    op::size,
    walk,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::LazyCell;

/// In a batch.
const MAX_INSTRUCTIONS: usize = 256;

/// Gives the kernel, and whether any loop got batches.
pub(super) fn batch_gathers(kernel: Kernel) -> (Kernel, bool) {
    crate::span!(TRACE, "batch_gathers");
    let plans = plans(&kernel);
    if plans.is_empty() {
        return (kernel, false);
    }
    let knowledge = Knowledge::new(&kernel);
    (rewrite(kernel, knowledge, &mut |rewriter, inst| visit(rewriter, inst, &plans)), true)
}

fn plans(kernel: &Kernel) -> FxHashMap<Label, Plan> {
    let (shapes, mut plans) = (Shapes::new(&kernel.body), FxHashMap::default());
    let (memories, uniformities) =
        (LazyCell::new(|| Memories::new(kernel)), LazyCell::new(|| Uniformities::new(kernel)));
    walk(&kernel.body, &mut |inst| {
        if let Op::Loop { label, body, unroll: Unroll::Auto, .. } = &inst.op
            && let shape = shapes.of(inst)
            && shape.checks
            && shape.escapes.is_empty()
            && !kernel.perseveres
            && !contains(body, &|inner| !is_plain(&inner.op))
            && let Some(plan) = Plan::new(kernel, inst, body, &shapes, &memories)
            // The indices decide which rounds are batched, and that must not seem to part threads that agreed.
            && let Some(indices) = plan.gathers.iter().map(|gather| uniformities.value(gather.index)).max()
            && inst.results.iter().all(|&result| uniformities.value(result) >= indices)
        {
            plans.insert(*label, plan);
        }
    });
    plans
}

fn is_plain(op: &Op) -> bool {
    use Op::*;
    matches!(op, Pure(..) | Load { .. } | Store { .. } | Atomic(..) | Check(_))
        || matches!(op, If { .. } | Block { .. } | Break(_) | Continue(_))
}

/// A round, taken apart.
struct Plan {
    /// Those of the largest batch.
    rounds: usize,
    variance: Variance,
    /// Each parameter that moves by the same step in every round, with that step.
    steps: FxHashMap<Value, Value>,
    /// The loop ends unless each such counter is below its end.
    ends: Vec<[Value; 2]>,
    gathers: Vec<Gather>,
    /// All that no check needs.
    work: Vec<Inst>,
    next: Values,
}

/// A check that an index from memory is below a length that the loop does not change.
struct Gather {
    /// What lies between the check before and this one, as far as any check needs it.
    reads: Vec<Inst>,
    index: Value,
    /// The index before it was widened.
    narrow: Value,
    len: Value,
}

impl Plan {
    fn new(kernel: &Kernel, repeated: &Inst, body: &[Inst], shapes: &Shapes, memories: &Memories) -> Option<Self> {
        let (last, body) = body.split_last().filter(|(last, _)| matches!(last.op, Op::Continue(_)))?;
        let round = Round {
            kernel,
            variance: Variance::of_loop(kernel, repeated),
            definitions: body.iter().flat_map(|inst| inst.results.iter().map(move |&result| (result, inst))).collect(),
        };
        let carried = repeated.op.params().iter().zip(&last.args);
        let steps = carried.filter_map(|(&param, &next)| Some((param, round.step(param, next)?))).collect();
        let checked = body
            .iter()
            .filter(|inst| matches!(inst.op, Op::Check(_)))
            .map(|check| Some(round.narrow(round.limit(check.args[0])?[0])));
        let needed = round.needed(checked.collect::<Option<_>>()?, &steps, memories)?;

        let (mut ends, mut gathers, mut reads, mut work) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for inst in body {
            let shape = shapes.of(inst);
            if let Op::Check(_) = inst.op {
                let [index, len] = round.limit(inst.args[0]).filter(|&[index, _]| round.is_loaded(index))?;
                gathers.push(Gather { reads: std::mem::take(&mut reads), index, narrow: round.narrow(index), len });
            } else if !shape.escapes.is_empty() {
                inst.one_armed().filter(|&(_, taken_when)| !taken_when)?;
                ends.push(round.limit(inst.args[0]).filter(|[counter, _]| steps.contains_key(counter))?);
            } else if shape.checks {
                return None;
            } else if inst.results.iter().any(|result| needed.contains(result)) {
                reads.push(inst.clone());
            } else {
                work.push(inst.clone());
            }
        }
        let rounds = MAX_INDICES.checked_div(gathers.len())?.min(MAX_INSTRUCTIONS / size(body));
        let (rounds, variance) = (1 << rounds.checked_ilog2()?, round.variance);
        (rounds > 1 && !ends.is_empty()).then(|| Self {
            rounds,
            variance,
            steps,
            ends,
            gathers,
            work,
            next: last.args.clone(),
        })
    }

    /// Whether each counter that ends the loop only rises, and a batch's steps together fit its type.
    fn steps_fit(&self, kernel: &Kernel, knowledge: &Knowledge) -> bool {
        self.ends.iter().all(|[counter, _]| {
            let most = Bounds::of_type(kernel.ty(*counter)).hi / self.rounds as i128;
            knowledge.bounds_at_definition(self.steps[counter]).within(Bounds::new(0, most))
        })
    }
}

/// The top level of a loop's body.
struct Round<'a> {
    kernel: &'a Kernel,
    variance: Variance,
    definitions: FxHashMap<Value, &'a Inst>,
}

impl Round<'_> {
    /// The operands of `op` that give a value, if the first of them varies and the second does not.
    fn operands(&self, op: Pure, value: Value) -> Option<[Value; 2]> {
        let inst = self.definitions.get(&value).filter(|inst| matches!(inst.op, Op::Pure(own, _) if own == op))?;
        let mut operands = [inst.args[0], inst.args[1]];
        if op == Pure::Binary(Binary::Add) && self.variance.varies(operands[1]) {
            operands.reverse();
        }
        let is_int = tracked(self.kernel.ty(operands[0])).is_some_and(Scalar::is_int);
        (is_int && operands.map(|operand| self.variance.varies(operand)) == [true, false]).then_some(operands)
    }

    fn step(&self, param: Value, next: Value) -> Option<Value> {
        self.operands(Pure::Binary(Binary::Add), next).and_then(|[from, step]| (from == param).then_some(step))
    }

    fn limit(&self, condition: Value) -> Option<[Value; 2]> {
        self.operands(Pure::Compare(Compare::Lt), condition)
    }

    /// The integer that an unsigned one was widened from, or else itself.
    fn narrow(&self, index: Value) -> Value {
        let Some(Inst { op: Op::Pure(Pure::Convert, _), args, .. }) = self.definitions.get(&index) else {
            return index;
        };
        let [from, to] = [args[0], index].map(|value| scalar(self.kernel, value));
        if from.is_int() && to.is_unsigned() && from.bits() < to.bits() { args[0] } else { index }
    }

    /// Whether a value comes from loads and constants alone. A check of anything else may have proved that the next
    /// round's loads are in range.
    fn is_loaded(&self, value: Value) -> bool {
        let (mut pending, mut seen) = (vec![value], FxHashSet::default());
        while let Some(value) = pending.pop() {
            match self.definitions.get(&value) {
                _ if !seen.insert(value) || self.kernel.constant(value).is_some() => {}
                Some(Inst { op: Op::Load { .. }, .. }) => {}
                Some(inst) => pending.extend(&inst.args),
                None => return false,
            }
        }
        true
    }

    /// All that some values are computed from in a round. `None` unless that can be had ahead of earlier rounds.
    fn needed(
        &self,
        mut pending: Vec<Value>,
        steps: &FxHashMap<Value, Value>,
        memories: &Memories,
    ) -> Option<FxHashSet<Value>> {
        let mut needed = FxHashSet::default();
        while let Some(value) = pending.pop() {
            if self.variance.varies(value) && !steps.contains_key(&value) && needed.insert(value) {
                let inst = self.definitions.get(&value).filter(|inst| match inst.op {
                    Op::Load { .. } => memories.of(inst.args[0]) == Memory::ReadOnly,
                    _ => self.kernel.can_speculate(inst),
                })?;
                pending.extend(&inst.args);
            }
        }
        Some(needed)
    }
}

fn visit(rewriter: &mut Rewriter<Knowledge>, inst: &Inst, plans: &FxHashMap<Label, Plan>) {
    let plan = inst.op.label().and_then(|label| plans.get(&label));
    let Some(plan) = plan.filter(|plan| plan.steps_fit(&rewriter.b.kernel, &rewriter.tracker)) else {
        return rewriter.keep(inst, &mut |rewriter, inner| visit(rewriter, inner, plans));
    };
    let mut early = Copier::default();
    early.copy(rewriter, &plan.variance.computations);
    rewriter.b.set_loc(inst.loc);
    let (batches, mut carried) = (Batches { plan, params: inst.op.params(), early }, rewriter.args(inst));
    // The smaller ones take what is left over, which in a short loop is everything.
    for halvings in 0..plan.rounds.ilog2() {
        carried = batches.emit(rewriter, &carried, plan.rounds >> halvings);
    }
    let op = rewriter.rebuild(inst, &mut Rewriter::keep_whole);
    rewriter.b.push(Inst { op, args: carried, results: inst.results.clone(), loc: inst.loc });
}

struct Batches<'a> {
    plan: &'a Plan,
    params: &'a [Value],
    /// Has the copies, from before the loop, of what it does not change.
    early: Copier,
}

impl Batches<'_> {
    /// Emits a loop over the largest batches, or one smaller batch. Gives the values that the next round starts with.
    fn emit(&self, rewriter: &mut Rewriter<Knowledge>, first: &[Value], rounds: usize) -> Values {
        let (label, types) = (rewriter.b.label(), rewriter.types(first));
        if rounds < self.plan.rounds {
            let body = rewriter.region(|rewriter| {
                let next = self.batch(rewriter, label, first, rounds);
                rewriter.b.jump_out(label, &next);
            });
            return rewriter.b.block(label, body, &types);
        }
        let params: Values = types.iter().map(|&ty| rewriter.b.fresh(ty)).collect();
        let body = rewriter.region(|rewriter| {
            rewriter.b.adopt(&params);
            let next = self.batch(rewriter, label, &params, rounds);
            rewriter.b.emit(Op::Continue(label), &next, &[]);
        });
        rewriter.b.emit(Op::Loop { label, params, body, unroll: Unroll::Auto }, first, &types)
    }

    /// Where it cannot run all its rounds, it breaks to `label` with the values that it was given.
    fn batch(&self, rewriter: &mut Rewriter<Knowledge>, label: Label, first: &[Value], rounds: usize) -> Values {
        let require = |b: &mut Builder, ok: Value| {
            let (unmet, leave) = (b.is(ok, false), b.region(|b| b.jump_out(label, first)));
            b.if_then(unmet, leave);
        };
        let mut copiers = self.copiers(rewriter, first, rounds);
        let reached = self.precondition(rewriter, &copiers[0], rounds);
        require(&mut rewriter.b, reached);
        for gather in &self.plan.gathers {
            copiers.iter_mut().for_each(|copier| copier.copy(rewriter, &gather.reads));
            let indices: Values = copiers.iter().map(|copier| copier.get(rewriter, gather.narrow)).collect();
            let len = self.early.get(rewriter, gather.len);
            let in_range = all_below(&mut rewriter.b, &indices, len);
            require(&mut rewriter.b, in_range);
        }
        copiers.iter_mut().fold(first.into(), |carried: Values, copier| {
            copier.values.extend(self.params.iter().copied().zip(carried));
            copier.copy(rewriter, &self.plan.work);
            self.plan.next.iter().map(|&next| copier.get(rewriter, next)).collect()
        })
    }

    /// One for each round, which knows that round's counters.
    fn copiers(&self, rewriter: &mut Rewriter<Knowledge>, first: &[Value], rounds: usize) -> Vec<Copier> {
        let mut copiers = vec![self.early.clone(); rounds];
        for (param, mut value) in self.params.iter().zip(first.iter().copied()) {
            let Some(&step) = self.plan.steps.get(param) else { continue };
            for copier in &mut copiers {
                copier.values.insert(*param, value);
                value = rewriter.b.binary(Binary::Add, value, self.early.get(rewriter, step));
            }
        }
        copiers
    }

    /// That the loop has so many rounds left, and whatever its checks imply of their lengths alone.
    fn precondition(&self, rewriter: &mut Rewriter<Knowledge>, first: &Copier, rounds: usize) -> Value {
        let mut conditions = Values::new();
        for &Gather { index, len, .. } in &self.plan.gathers {
            let (least, len) = (rewriter.tracker.bounds_at_definition(index).lo, first.get(rewriter, len));
            let b = &mut rewriter.b;
            let least = b.constant(Constant::new(scalar(&b.kernel, len), least as u128));
            conditions.push(b.compare(Compare::Lt, least, len));
        }
        for &[counter, end] in &self.plan.ends {
            let [counter, end, step] = [counter, end, self.plan.steps[&counter]].map(|old| first.get(rewriter, old));
            let b = &mut rewriter.b;
            let span = b.binary_with(Binary::Mul, step, rounds as u128 - 1);
            // The step's bounds may hold only before the end.
            let span = b.binary_with(Binary::Max, span, 0);
            let last_start = b.binary(Binary::SaturatingSub, end, span);
            conditions.push(b.compare(Compare::Lt, counter, last_start));
        }
        let b = &mut rewriter.b;
        conditions.into_iter().fold(b.constant(true), |all, ok| b.binary(Binary::And, all, ok))
    }
}

fn scalar(kernel: &Kernel, integer: Value) -> Scalar {
    kernel.ty(integer).scalar().unwrap_or(Scalar::U64)
}

/// A test that holds only if each index, once widened, is below `len`. It is made in the indices' own width, because
/// an address takes two instructions if its index is widened before a branch.
fn all_below(b: &mut Builder, indices: &[Value], mut len: Value) -> Value {
    let mut own = scalar(&b.kernel, indices[0]);
    if own != scalar(&b.kernel, len) {
        // This leaves out what is negative, too.
        let capped = b.binary_with(Binary::Min, len, Bounds::of_type(own.into()).hi as u128);
        own = own.unsigned();
        len = b.convert(capped, own);
    }
    let greatest = indices.iter().fold(b.convert(indices[0], own), |greatest, &index| {
        let index = b.convert(index, own);
        b.binary(Binary::Max, greatest, index)
    });
    b.compare(Compare::Lt, greatest, len)
}
