//! The order in which a loop's round is lowered, and how far it is unrolled.

use biplane_ir::{Compare, Inst, Kernel, Op, Pure, contains, walk};
use std::collections::HashSet;

/// How many rounds of a [tight](Round::is_tight) loop go between two branches.
pub(super) const TIGHT_ROUNDS: u32 = 8;
const TIGHT_INSTRUCTIONS: usize = 48;

/// A loop's body, with nothing before its first branch but what that needs.
///
/// LLVM moves that test to the end, and makes a counter of its own of each value that was computed before it. It then
/// no longer sees that addresses move in steps, and multiplies them out in every round.
pub(super) struct Round<'a> {
    /// Up to and including the branch.
    test: Vec<&'a Inst>,
    work: Vec<&'a Inst>,
}

impl<'a> Round<'a> {
    pub fn of(body: &'a [Inst]) -> Self {
        let (head, rest) = body.split_at(body.iter().take_while(|inst| matches!(inst.op, Op::Pure(..))).count());
        // A round that waits for other threads or holds a loop is long, and addresses are a small part of it.
        let is_long = || contains(body, &|inst| inst.op.is_convergent() || matches!(inst.op, Op::Loop { .. }));
        let Some((branch, rest)) = rest.split_first().filter(|(own, _)| matches!(own.op, Op::If { .. }) && !is_long())
        else {
            return Self { test: Vec::new(), work: body.iter().collect() };
        };
        let (mut needed, mut test, mut work) = (HashSet::new(), vec![branch], Vec::new());
        walk(std::slice::from_ref(branch), &mut |inst| needed.extend(inst.args.iter().copied()));
        for inst in head.iter().rev() {
            if needed.contains(&inst.results[0]) {
                needed.extend(inst.args.iter().copied());
                test.push(inst);
            } else {
                work.push(inst);
            }
        }
        Self { test: test.into_iter().rev().collect(), work: work.into_iter().rev().chain(rest).collect() }
    }

    pub fn instructions(&self) -> impl Iterator<Item = &'a Inst> {
        self.test.iter().chain(&self.work).copied()
    }

    /// Whether the loop is a few loads and some arithmetic, for many rounds that are known in number. LLVM would
    /// unroll it so little that its counter and branch still cost a tenth.
    pub fn is_tight(&self, kernel: &Kernel, repeated: &Inst) -> bool {
        let ([test, _], [work @ .., _]) = (&self.test[..], &self.work[..]) else { return false };
        let (Op::Pure(Pure::Compare(Compare::Lt), _), &[counter, end]) = (&test.op, &test.args[..]) else {
            return false;
        };
        let first = repeated.op.params().iter().zip(&repeated.args).find(|(param, _)| **param == counter);
        first.is_some_and(|(_, &first)| kernel.constant(first).is_some())
            && kernel.constant(end).is_some_and(|end| end.bits() >= (8 * TIGHT_ROUNDS).into())
            && work.len() <= TIGHT_INSTRUCTIONS
            && work.iter().all(|inst| matches!(inst.op, Op::Pure(..) | Op::Load { .. }))
    }
}
