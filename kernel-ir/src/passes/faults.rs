//! Turns checks into jumps to one cold tail that writes the [report](crate::report).
//!
//! A lane that fails a check leaves at once if no convergent instruction can follow. Otherwise it leaves only the
//! code that it runs by itself; then the plane votes, and leaves together.

mod confine;
mod drain;
pub(super) mod persevere;

use super::rewrite::Rewriter;
use crate::{
    AtomicOp, Axis, Binary, Builder, Compare, Index, Inst, Kernel, Label, MessageId, Op, Ordering, Scalar, Scope, Type,
    Value, Values,
    analysis::{Level, Shapes, Uniformities},
    asynchronous::AsyncOp,
    contains, report, walk,
};

/// What a fault is passed on as, if the kernel can have or see one.
fn fault_types(kernel: &Kernel) -> Option<Vec<Type>> {
    let mut words = None;
    walk(&kernel.body, &mut |inst| {
        if let Op::Check(id) = inst.op {
            words = words.max(Some(kernel.message(id).holes().map(|scalar| scalar.bytes().div_ceil(8) as usize).sum()));
        }
    });
    Some([Scalar::U32.into()].into_iter().chain(vec![Scalar::U64.into(); words?]).collect())
}

pub(super) fn lower_faults(kernel: Kernel) -> Kernel {
    crate::span!(TRACE, "faults");
    let fault_types = fault_types(&kernel);
    let (shapes, uniformities) = (Shapes::new(&kernel.body), Uniformities::new(&kernel));
    let (mut rewriter, body) = Rewriter::start(kernel, ());
    let [buffer, tag] = report::params(&rewriter.b.kernel);
    let Some(fault_types) = fault_types else {
        rewriter.each(&body, &mut without_polls);
        // The checks of a kernel that perseveres are already reports.
        if !rewriter.b.kernel.perseveres {
            rewriter.b.kernel.messages.clear();
        }
        return rewriter.b.finish();
    };
    let (tail, copies) =
        (rewriter.b.label(), contains(&body, &|inst| matches!(inst.op, Op::Async(AsyncOp::Copy { .. }))));
    let pass = Faults { shapes, uniformities, buffer, tail, fault_types };
    let body = rewriter.region(|rewriter| pass.converged(rewriter, &body, false));
    let fault = rewriter.b.block(tail, body, &pass.fault_types);
    write_report(&mut rewriter.b, buffer, tag, &fault);
    if copies {
        drain::finish_copies(&mut rewriter.b);
    }
    rewriter.b.finish()
}

fn without_polls(rewriter: &mut Rewriter, inst: &Inst) {
    if !matches!(inst.op, Op::PollFault) {
        rewriter.keep(inst, &mut without_polls);
    }
}

struct Faults {
    shapes: Shapes,
    uniformities: Uniformities,
    buffer: Value,
    /// A break to it passes a fault: one more than the message's index (or zero, for none), then its words.
    tail: Label,
    fault_types: Vec<Type>,
}

/// Where a lane goes with its fault, and the other values that it must pass there.
struct Exit {
    label: Label,
    others: Values,
}

impl Faults {
    fn to_tail(&self) -> Exit {
        Exit { label: self.tail, others: Values::new() }
    }

    fn no_fault(&self, b: &mut Builder) -> Values {
        [b.constant(0_u32)].into_iter().chain(self.fault_types[1..].iter().map(|&ty| b.unspecified(ty))).collect()
    }

    /// Emits a region that a plane runs together. `followed`: a convergent instruction may come after it.
    fn converged(&self, rewriter: &mut Rewriter, region: &[Inst], followed: bool) {
        let last_convergent = region.iter().rposition(|inst| self.shapes.of(inst).converges);
        for (at, inst) in region.iter().enumerate() {
            rewriter.b.set_loc(inst.loc);
            let (shape, followed) = (self.shapes.of(inst), followed || Some(at) < last_convergent);
            if let Op::PollFault = inst.op {
                self.poll(&mut rewriter.b);
            } else if shape.converges || followed && !shape.escapes.is_empty() {
                let followed = followed || matches!(inst.op, Op::Loop { .. });
                let op = inst
                    .op
                    .map_regions(|_, inner| rewriter.region(|rewriter| self.converged(rewriter, inner, followed)));
                rewriter.put(inst, op);
            } else if followed && shape.checks {
                self.vote(rewriter, inst);
            } else {
                self.per_lane(rewriter, inst, &self.to_tail());
            }
        }
    }

    /// Emits an instruction without convergent ones, whose faulting lanes take `exit`.
    fn per_lane(&self, rewriter: &mut Rewriter, inst: &Inst, exit: &Exit) {
        let Op::Check(message) = inst.op else {
            return rewriter.keep(inst, &mut |rewriter, inner| self.per_lane(rewriter, inner, exit));
        };
        let (args, b) = (rewriter.args(inst), &mut rewriter.b);
        let failed = b.is(args[0], false);
        let leave = b.region(|b| {
            let mut passed = self.fault(b, message, &args[1..]);
            passed.extend_from_slice(&exit.others);
            b.jump_out(exit.label, &passed);
        });
        b.if_then(failed, leave);
    }

    fn fault(&self, b: &mut Builder, message: MessageId, values: &[Value]) -> Values {
        let words: Values = values.iter().flat_map(|&value| b.words(value)).collect();
        let mut fault = self.no_fault(b);
        fault[0] = b.constant(message.0 + 1);
        fault[1..=words.len()].copy_from_slice(&words);
        fault
    }

    /// Emits an instruction that holds checks, after which the plane is either whole or gone.
    fn vote(&self, rewriter: &mut Rewriter, inst: &Inst) {
        // A check, or a branch that only finds out which check fails, is skipped by one vote on its condition.
        let only_checks = |arm: &[Inst]| {
            !contains(arm, &|inner| matches!(inner.op, Op::Store { .. } | Op::Atomic(..) | Op::Async(_)))
        };
        let (suspect_when, always_faults) = match (&inst.op, inst.one_armed()) {
            (Op::Check(_), _) => (false, true),
            (Op::If { label, .. }, Some((arm, truth))) if only_checks(arm) => {
                (truth, !self.shapes.reaches(arm, *label))
            }
            _ => return self.run_then_vote(rewriter, inst, false),
        };
        let lanes_agree = self.uniformities.value(inst.args[0]) < Level::Varying;
        if always_faults && lanes_agree {
            return self.per_lane(rewriter, inst, &self.to_tail());
        }
        let suspect = rewriter.b.is(rewriter.get(inst.args[0]), suspect_when);
        let suspect = if lanes_agree { suspect } else { rewriter.b.any(suspect) };
        let run = rewriter.region(|rewriter| self.run_then_vote(rewriter, inst, always_faults));
        rewriter.b.if_then(suspect, run);
    }

    fn run_then_vote(&self, rewriter: &mut Rewriter, inst: &Inst, sure_to_fault: bool) {
        let (label, result_types) = (rewriter.b.label(), rewriter.types(&inst.results));
        let exit = Exit { label, others: result_types.iter().map(|&ty| rewriter.b.unspecified(ty)).collect() };
        let body = rewriter.region(|rewriter| {
            self.per_lane(rewriter, inst, &exit);
            let mut passed = self.no_fault(&mut rewriter.b);
            passed.extend_from_slice(&inst.results);
            rewriter.b.jump_out(label, &passed);
        });
        let outcome = rewriter.b.block(label, body, &[&self.fault_types[..], &result_types].concat());
        let (fault, results) = outcome.split_at(self.fault_types.len());
        rewriter.replace(&inst.results, results);
        let b = &mut rewriter.b;
        if sure_to_fault {
            return b.jump_out(self.tail, fault);
        }
        self.leave_if_any_is_set(b, fault[0], fault);
    }

    fn poll(&self, b: &mut Builder) {
        let status = word(b, self.buffer, report::STATUS);
        if let Some(status) = b.atomic(AtomicOp::Load, Ordering::Relaxed, Scope::Device, Scalar::U64, &[status]) {
            let nothing = self.no_fault(b);
            self.leave_if_any_is_set(b, status, &nothing);
        }
    }

    fn leave_if_any_is_set(&self, b: &mut Builder, value: Value, fault: &[Value]) {
        let set = is_set(b, value);
        let (any, leave) = (b.any(set), b.region(|b| b.jump_out(self.tail, fault)));
        b.if_then(any, leave);
    }
}

fn is_set(b: &mut Builder, value: Value) -> Value {
    let zero = b.filler(b.kernel.ty(value));
    b.compare(Compare::Ne, value, zero)
}

fn word(b: &mut Builder, buffer: Value, position: usize) -> Value {
    b.offset_bytes(buffer, 8 * position as u64)
}

fn write_report(b: &mut Builder, buffer: Value, tag: Value, fault: &[Value]) {
    let faulted = is_set(b, fault[0]);
    let claim = b.region(|b| {
        let [tag, message] = [tag, fault[0]].map(|half| b.convert(half, Scalar::U64));
        let high = b.binary_with(Binary::Shl, tag, 32);
        let args = [word(b, buffer, report::STATUS), b.constant(0_u64), b.binary(Binary::Or, high, message)];
        let op = AtomicOp::CompareExchange { failure: Ordering::Relaxed };
        let Some(before) = b.atomic(op, Ordering::Relaxed, Scope::Device, Scalar::U64, &args) else { return };
        let first = b.compare(Compare::Eq, before, args[1]);
        let fill = b.region(|b| {
            // Widened to a word, each of these would hold two registers throughout the kernel.
            let place = [Index::LinearThread].into_iter().chain(Axis::ALL.map(Index::Block));
            let place: Values = place.map(|index| b.index(index)).collect();
            for (position, &value) in (report::PLACE..).zip(place.iter().chain(&fault[1..])) {
                let address = word(b, buffer, position);
                b.store(address, value);
            }
        });
        b.if_then(first, fill);
    });
    b.if_then(faulted, claim);
}
