//! Unrolls loops with a constant number of rounds: those that ask for it, short ones, and those that would otherwise
//! keep a local array out of registers.

use super::rewrite::{Copier, Rewriter, rewrite};
use crate::{
    Constant, Error, Inst, Kernel, Label, MAX_INSTRUCTIONS, Op, Pure, Unroll, Value, Values,
    analysis::{Memories, Memory},
    evaluate::evaluate,
    op::size,
    walk,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// The most rounds that `#[unroll]` takes.
pub const MAX_UNROLLED_ROUNDS: usize = 4096;

/// The most rounds, and instructions in all, of a loop that is unrolled unasked.
const SHORT: (usize, usize) = (16, 1024);
const OVER_LOCAL_ARRAY: (usize, usize) = (256, 16384);

/// Unrolls the innermost loops that qualify; outer ones are judged once those are simplified. Gives the kernel, and
/// whether anything was unrolled.
pub(super) fn unroll(kernel: Kernel) -> Result<(Kernel, bool), Error> {
    crate::span!(TRACE, "unroll");
    let mut plan = Plan {
        kernel: &kernel,
        memories: Memories::new(&kernel),
        rounds: FxHashMap::default(),
        size: size(&kernel.body),
    };
    plan.region(&kernel.body);
    Error::limit("instructions", plan.size as u64, MAX_INSTRUCTIONS as u64)?;
    let rounds = plan.rounds;
    if rounds.is_empty() {
        return Ok((kernel, false));
    }
    Ok((rewrite(kernel, (), &mut |rewriter, inst| visit(rewriter, inst, &rounds)), true))
}

/// Refuses a loop that asked to be unrolled and is still there.
pub(super) fn require_unrolled(kernel: &Kernel) -> Result<(), Error> {
    let mut left = None;
    walk(&kernel.body, &mut |inst| {
        if let Op::Loop { unroll: Unroll::Full, .. } = inst.op {
            left.get_or_insert(inst.loc);
        }
    });
    left.map_or(Ok(()), |loc| {
        Err(Error::NotUnrollable { at: kernel.location(loc).clone(), limit: MAX_UNROLLED_ROUNDS })
    })
}

fn visit(rewriter: &mut Rewriter, inst: &Inst, plan: &FxHashMap<Label, usize>) {
    let (Op::Loop { label, params, body, .. }, Some(&rounds)) =
        (&inst.op, inst.op.label().and_then(|label| plan.get(&label)))
    else {
        return rewriter.keep(inst, &mut |rewriter, inner| visit(rewriter, inner, plan));
    };
    let body = rewriter.region(|rewriter| {
        let (mut copier, mut carried, types) = (Copier::default(), rewriter.args(inst), rewriter.types(params));
        // The last copy only tests the condition and leaves.
        for _ in 0..=rounds {
            let round = rewriter.b.label();
            copier.round = Some((*label, round));
            copier.values.extend(params.iter().copied().zip(carried));
            let copy = rewriter.region(|rewriter| copier.copy(rewriter, body));
            carried = rewriter.b.block(round, copy, &types);
        }
        rewriter.b.unreachable();
    });
    rewriter.b.push(Inst {
        op: Op::Block { label: *label, body },
        args: Values::new(),
        results: inst.results.clone(),
        loc: inst.loc,
    });
}

struct Plan<'a> {
    kernel: &'a Kernel,
    memories: Memories,
    rounds: FxHashMap<Label, usize>,
    /// Of the kernel, once unrolled.
    size: usize,
}

impl Plan<'_> {
    fn region(&mut self, region: &[Inst]) {
        for inst in region {
            let planned = self.rounds.len();
            inst.op.regions().for_each(|inner| self.region(inner));
            if let Op::Loop { label, params, body, unroll } = &inst.op
                && self.rounds.len() == planned
            {
                let (max_rounds, max_size) = match unroll {
                    Unroll::Full => (MAX_UNROLLED_ROUNDS, usize::MAX),
                    Unroll::Auto if self.indexes_local(params, body) => OVER_LOCAL_ARRAY,
                    Unroll::Auto => SHORT,
                    Unroll::Never => continue,
                };
                let body_size = size(body);
                if let Some(rounds) = self.count_rounds(inst, *label, body, max_rounds.min(max_size / body_size).max(1))
                {
                    self.rounds.insert(*label, rounds);
                    self.size = self.size.saturating_add(rounds * body_size);
                }
            }
        }
    }

    /// Whether the loop's parameters choose an element of local memory, or bound an inner loop that does.
    fn indexes_local(&self, params: &[Value], body: &[Inst]) -> bool {
        let (mut derived, mut found) = (params.iter().copied().collect::<FxHashSet<_>>(), false);
        walk(body, &mut |inst| {
            if inst.args.iter().any(|arg| derived.contains(arg)) {
                match inst.op {
                    Op::Pure(Pure::Offset { .. }, _) => found |= self.memories.of(inst.args[0]) == Memory::Local,
                    Op::Pure(..) => derived.extend(&inst.results),
                    _ => derived.extend(
                        inst.op
                            .params()
                            .iter()
                            .zip(&inst.args)
                            .filter(|(_, first)| params.contains(first))
                            .map(|(param, _)| param),
                    ),
                }
            }
        });
        found
    }

    /// The most continues that the loop can take, found by running its constant part.
    fn count_rounds(&self, inst: &Inst, label: Label, body: &[Inst], limit: usize) -> Option<usize> {
        let mut continues = Vec::new();
        walk(body, &mut |inner| {
            continues.extend(matches!(inner.op, Op::Continue(target) if target == label).then_some(&inner.args))
        });
        let mut carried: Vec<_> = inst.args.iter().map(|&first| self.kernel.constant(first)).collect();
        for round in 0..=limit {
            let mut known: FxHashMap<Value, Constant> = inst
                .op
                .params()
                .iter()
                .zip(&carried)
                .filter_map(|(&param, &constant)| Some((param, constant?)))
                .collect();
            if self.must_leave(label, body, &mut known) {
                return Some(round);
            }
            let next = |position: usize| {
                let mut passed = continues.iter().map(|args| self.constant(&known, args[position]));
                passed.next()?.filter(|&first| passed.all(|other| other == Some(first)))
            };
            let next: Vec<_> = (0..carried.len()).map(next).collect();
            if next == carried {
                break;
            }
            carried = next;
        }
        None
    }

    fn constant(&self, known: &FxHashMap<Value, Constant>, value: Value) -> Option<Constant> {
        self.kernel.constant(value).or(known.get(&value).copied())
    }

    /// Evaluates the top level of a round, and tells whether it is sure to leave before any continue.
    fn must_leave(&self, label: Label, body: &[Inst], known: &mut FxHashMap<Value, Constant>) -> bool {
        let mut may_continue = false;
        let continues = |inst: &Inst| matches!(inst.op, Op::Continue(target) if target == label);
        for inst in body {
            let args: Option<Vec<_>> = inst.args.iter().map(|&arg| self.constant(known, arg)).collect();
            match (&inst.op, args) {
                (Op::Pure(op, _), Some(args)) => {
                    let result =
                        self.kernel.ty(inst.results[0]).scalar().and_then(|scalar| evaluate(*op, &args, scalar));
                    known.extend(result.map(|result| (inst.results[0], result)));
                }
                (Op::If { label: own, then, otherwise }, Some(args)) => {
                    let arm = if args[0].bits() != 0 { then } else { otherwise };
                    may_continue |= crate::contains(arm, &continues);
                    if !may_continue && !crate::contains(arm, &|inner| inner.op.jump_target() == Some(*own)) {
                        return true;
                    }
                }
                _ => may_continue |= crate::contains(std::slice::from_ref(inst), &continues),
            }
        }
        !may_continue
    }
}
