//! Faults in kernels that no thread may leave, since others would wait for it for ever.
//!
//! No pass takes a check of such a kernel for a fact. A thread that fails one is *dead*: it still takes the branches
//! that lead to convergent instructions, and runs those, but it skips each *stretch* of accesses between them, whose
//! loads then give zero. The loads that steer those branches are [confined](super::confine) instead, so that the dead
//! and the living go the same way. A thread that waits for a phase dies when it sees any fault. At the end, the
//! block [drains](super::drain) its copies.

use super::{Exit, Faults, confine::confine, drain::Drain, fault_types, word, write_report};
use crate::{
    AtomicOp, Binary, Builder, Compare, Constant, Inst, Kernel, Label, Op, Ordering, Pure, Say, Scalar, Scope, Type,
    Unroll, Value, Values,
    analysis::{Level, Shapes, Uniformities, flows},
    asynchronous::AsyncOp,
    contains,
    op::walk_mut,
    passes::rewrite::{Rewriter, rewrite},
    report, walk,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Marks a kernel that needs this, before any pass can rely on a check. A cluster's blocks also start and end together,
/// so that none reaches into one that is not there.
pub(in crate::passes) fn mark(mut kernel: Kernel) -> Kernel {
    let target = kernel.target;
    let holds = |op: AsyncOp| op.is_awaited() || matches!(op, AsyncOp::StoreTile { .. });
    let holds_threads = |inst: &Inst| matches!(inst.op, Op::Async(op) if holds(op) && op.feature().is_some_and(|feature| target.has(feature)));
    kernel.perseveres = kernel.cluster.is_some() || contains(&kernel.body, &holds_threads);
    // All else that reaches another block comes after a barrier of its own.
    if contains(&kernel.body, &|inst| matches!(inst.op, Op::Async(AsyncOp::LoadRemote | AsyncOp::StoreRemote))) {
        let (op, loc) = (Op::Async(AsyncOp::ClusterMeeting), kernel.body[0].loc);
        kernel.body.insert(0, Inst { op, args: Values::new(), results: Values::new(), loc });
    }
    // A meeting follows each read of what is posted, so blocks that do no more than that may end as they like.
    let reaches = |op: AsyncOp| {
        op.feature().is_some() && !matches!(op, AsyncOp::ClusterMeeting | AsyncOp::Post | AsyncOp::LoadPosted)
    };
    if kernel.cluster.is_some() && contains(&kernel.body, &|inst| matches!(inst.op, Op::Async(op) if reaches(op))) {
        let mut b = with_one_exit(kernel);
        b.issue(AsyncOp::ClusterBarrier, &[]);
        kernel = b.finish();
    }
    if kernel.perseveres { open_dead_ends(kernel) } else { kernel }
}

/// A builder at the point that every thread comes to when it is done.
fn with_one_exit(mut kernel: Kernel) -> Builder {
    let (mut body, mut b) = (std::mem::take(&mut kernel.body), Builder::resume(kernel));
    let label = b.label();
    walk_mut(&mut body, &mut |inst| {
        if inst.op.jump_target() == Some(Label::KERNEL) {
            inst.op = Op::Break(label);
        }
    });
    b.block(label, body, &[]);
    b
}

/// Lets a thread that has panicked leave the innermost construct.
fn open_dead_ends(kernel: Kernel) -> Kernel {
    fn visit(rewriter: &mut Rewriter, inst: &Inst, label: Label, results: &[Value]) {
        if let Op::Unreachable = inst.op {
            return leave(&mut rewriter.b, label, results);
        }
        rewriter
            .keep(inst, &mut |rewriter, inner| visit(rewriter, inner, inst.op.label().unwrap_or(label), &inst.results));
    }
    rewrite(kernel, (), &mut |rewriter, inst| visit(rewriter, inst, Label::KERNEL, &[]))
}

fn fillers(b: &mut Builder, like: &[Value]) -> Values {
    like.iter().map(|&value| b.filler(b.kernel.ty(value))).collect()
}

fn leave(b: &mut Builder, label: Label, results: &[Value]) {
    let fillers = fillers(b, results);
    b.jump_out(label, &fillers);
}

/// Removes the checks and polls. The kernel has its report parameters.
pub(in crate::passes) fn persevere(kernel: Kernel) -> Kernel {
    crate::span!(TRACE, "persevere");
    let drain = contains(&kernel.body, &|inst| matches!(inst.op, Op::Check(_))).then(|| Drain::new(&kernel));
    let mut watch = Watch { drain: drain.as_ref(), may_be_dead: false, has_waited: false };
    let kernel = rewrite(kernel, (), &mut |rewriter, inst| watch.visit(rewriter, inst));
    let (Some(fault_types), Some(drain)) = (fault_types(&kernel), drain) else {
        return Kernel { messages: Vec::new(), ..kernel };
    };

    let (mut rewriter, body) = Rewriter::start(with_one_exit(open_dead_ends(kernel)).finish(), ());
    let alive = rewriter.b.local(1, 1);
    set(&mut rewriter.b, alive, true);
    rewriter.each(&body, &mut Rewriter::keep_whole);
    let kernel = rewriter.b.finish();
    let steering = Pass::new(&kernel, fault_types.clone(), alive, FxHashSet::default()).steering;
    let (kernel, confined) = confine(kernel, alive, &steering);

    let pass = Pass::new(&kernel, fault_types, alive, confined);
    let (mut rewriter, body) = Rewriter::start(kernel, ());
    let flag = drain.open(&mut rewriter.b);
    let leaves = body.last().is_some_and(|last| last.op.jump_target() == Some(Label::KERNEL));
    pass.region(&mut rewriter, &body[..body.len() - usize::from(leaves)]);
    let is_alive = rewriter.b.load(alive, Type::BOOL);
    let dead = rewriter.b.is(is_alive, false);
    drain.close(&mut rewriter.b, dead, flag);
    rewriter.b.finish()
}

fn set(b: &mut Builder, flag: Value, to: bool) {
    let to = b.constant(to);
    b.store(flag, to);
}

/// Fails as a check does. The fault that it has seen came first, so this one is never reported.
fn poll(b: &mut Builder) {
    let status = word(b, report::params(&b.kernel)[0], report::STATUS);
    if let Some(status) = b.atomic(AtomicOp::Load, Ordering::Relaxed, Scope::Device, Scalar::U64, &[status]) {
        let zero = b.constant(0_u64);
        let is_clear = b.compare(Compare::Eq, status, zero);
        b.check(is_clear, &[Say::Text("another thread has faulted")]);
    }
}

/// Makes threads look at the report where they count on others, and keep the barriers' ledgers.
struct Watch<'a> {
    /// Unless no thread can fault.
    drain: Option<&'a Drain>,
    /// Whether a thread may have died before this point, and whether one may have given up a wait.
    may_be_dead: bool,
    has_waited: bool,
}

impl Watch<'_> {
    fn visit(&mut self, rewriter: &mut Rewriter, inst: &Inst) {
        let Some(drain) = self.drain else {
            return super::without_polls(rewriter, inst);
        };
        // All of a loop may come before its next round.
        if matches!(inst.op, Op::Loop { .. }) || inst.op.label().is_none() {
            let whole = std::slice::from_ref(inst);
            self.has_waited |= contains(whole, &|inner| matches!(inner.op, Op::Async(AsyncOp::WaitPhase)));
            self.may_be_dead |=
                self.has_waited || contains(whole, &|inner| matches!(inner.op, Op::Check(_) | Op::PollFault));
        }
        let (args, b) = (rewriter.args(inst), &mut rewriter.b);
        match inst.op {
            Op::PollFault => return poll(b),
            Op::Async(AsyncOp::WaitPhase) => return wait_or_die(b, &args),
            // A copy that was given up may have yet to signal this barrier.
            Op::Async(AsyncOp::InitBarrier) if self.has_waited => poll(b),
            _ => {}
        }
        drain.record(b, inst, &args);
        rewriter.keep(inst, &mut |rewriter, inner| self.visit(rewriter, inner));
        // A dead thread sets up no barriers.
        if matches!(inst.op, Op::Async(AsyncOp::PublishBarriers)) && self.may_be_dead {
            poll(&mut rewriter.b);
        }
    }
}

fn wait_or_die(b: &mut Builder, args: &[Value]) {
    let label = b.label();
    let round = b.region(|b| {
        // A look at the report is slow, so it comes only after a long wait.
        for patient in [false, true] {
            let ended = b.emit(Op::Async(AsyncOp::TestPhase { patient }), args, &[Type::BOOL])[0];
            let go_on = b.region(|b| b.jump_out(label, &[]));
            b.if_then(ended, go_on);
        }
        poll(b);
        b.jump_back(label);
    });
    b.repeat(label, round, Unroll::Auto, &[]);
}

/// A branch with fewer results costs less than the end of a stretch does.
const MANY_RESULTS: usize = 16;

fn only_computes(inst: &Inst) -> bool {
    let has_effect = |inst: &Inst| !matches!(inst.op, Op::Pure(..) | Op::If { .. } | Op::Block { .. } | Op::Break(_));
    !inst.op.regions().any(|region| contains(region, &has_effect))
}

struct Pass {
    faults: Faults,
    tag: Value,
    alive: Value,
    /// The values that decide which convergent instructions a thread runs.
    steering: FxHashSet<Value>,
    confined: FxHashSet<Value>,
}

impl Pass {
    fn new(kernel: &Kernel, fault_types: Vec<Type>, alive: Value, confined: FxHashSet<Value>) -> Self {
        let ([buffer, tag], shapes) = (report::params(kernel), Shapes::new(&kernel.body));
        let faults =
            Faults { shapes, uniformities: Uniformities::new(kernel), buffer, tail: Label::KERNEL, fault_types };
        let mut pass = Self { faults, tag, alive, steering: FxHashSet::default(), confined };
        let mut sources: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
        flows(&kernel.body, |from, to| sources.entry(to).or_default().push(from));
        walk(&kernel.body, &mut |inst| {
            if let Op::Load { .. } | Op::AssumeUniform(_) = inst.op {
                sources.entry(inst.results[0]).or_default().push(inst.args[0]);
            }
        });
        // A construct that gives such a value is open, and so its own conditions steer too.
        loop {
            let (mut pending, before) = (Vec::new(), pass.steering.len());
            pass.conditions(&kernel.body, &mut pending);
            while let Some(value) = pending.pop() {
                if pass.steering.insert(value) {
                    pending.extend(sources.get(&value).into_iter().flatten());
                }
            }
            if pass.steering.len() == before {
                return pass;
            }
        }
    }

    fn conditions(&self, region: &[Inst], found: &mut Vec<Value>) {
        for inst in region.iter().filter(|inst| self.is_open(inst)) {
            if let Op::If { .. } | Op::Async(AsyncOp::NamedBarrier { .. }) = inst.op
                && (self.steers(inst) || self.faults.uniformities.value(inst.args[0]) < Level::Varying)
            {
                found.push(inst.args[0]);
            }
            inst.op.regions().for_each(|inner| self.conditions(inner, found));
        }
    }

    fn steers(&self, inst: &Inst) -> bool {
        inst.results.iter().any(|result| self.steering.contains(result))
    }

    /// Whether dead threads run it too.
    fn is_open(&self, inst: &Inst) -> bool {
        let shape = self.faults.shapes.of(inst);
        match inst.op {
            Op::Local { .. } => true,
            Op::Load { .. } | Op::Store { .. } if inst.args[0] == self.alive => true,
            Op::Load { .. } => self.confined.contains(&inst.results[0]),
            // Skipping it would keep a second copy of its results, as of an accumulator that one arm masks.
            Op::If { .. } | Op::Block { .. } if inst.results.len() >= MANY_RESULTS && only_computes(inst) => true,
            _ => shape.converges || !shape.escapes.is_empty() || inst.op.label().is_some() && self.steers(inst),
        }
    }

    fn region(&self, rewriter: &mut Rewriter, region: &[Inst]) {
        for run in region.chunk_by(|a, b| !self.is_open(a) && !self.is_open(b)) {
            rewriter.b.set_loc(run[0].loc);
            if self.is_open(&run[0]) {
                let op = run[0].op.map_regions(|_, inner| {
                    rewriter.region(|rewriter| {
                        self.leave_needless_loop(&mut rewriter.b, &run[0]);
                        self.region(rewriter, inner);
                    })
                });
                rewriter.put(&run[0], op);
                continue;
            }
            if run.iter().any(|inst| !matches!(inst.op, Op::Pure(..))) {
                self.stretch(rewriter, run);
            }
            // Every thread does the arithmetic again, so that what depends on no access is the same in all.
            run.iter().for_each(|inst| recompute(rewriter, inst));
        }
    }

    /// A loop that is fed zeros might never end. So the dead leave it, unless another plane counts on them there.
    fn leave_needless_loop(&self, b: &mut Builder, inst: &Inst) {
        let (Op::Loop { label, body, .. }, shape) = (&inst.op, self.faults.shapes.of(inst)) else { return };
        let is_awaited =
            |inner: &Inst| matches!(inner.op, Op::Barrier) || matches!(inner.op, Op::Async(op) if op.is_awaited());
        let decides = self.steers(inst) || !shape.escapes.is_empty() && !self.faults.uniformities.parts_lanes(*label);
        if !decides && !contains(body, &is_awaited) {
            let alive = b.load(self.alive, Type::BOOL);
            let dead = b.is(alive, false);
            let leaves = if shape.converges { b.any(dead) } else { dead };
            let exit = b.region(|b| {
                set(b, self.alive, false);
                leave(b, *label, &inst.results);
            });
            b.if_then(leaves, exit);
        }
    }

    fn stretch(&self, rewriter: &mut Rewriter, run: &[Inst]) {
        let effects = run.iter().filter(|inst| !matches!(inst.op, Op::Pure(..)));
        let outgoing: Vec<Value> = effects.flat_map(|inst| inst.results.iter().copied()).collect();
        let exit = Exit { label: rewriter.b.label(), others: fillers(&mut rewriter.b, &outgoing) };
        let finish = |b: &mut Builder, values: &[Value]| {
            let passed = [&self.faults.no_fault(b)[..], values].concat();
            b.jump_out(exit.label, &passed);
        };
        let body = rewriter.region(|rewriter| {
            let b = &mut rewriter.b;
            let alive = b.load(self.alive, Type::BOOL);
            let (dead, skip) = (b.is(alive, false), b.region(|b| finish(b, &exit.others)));
            b.if_then(dead, skip);
            rewriter.each(run, &mut |rewriter, inst| self.faults.per_lane(rewriter, inst, &exit));
            finish(&mut rewriter.b, &outgoing);
        });
        let types = [&self.faults.fault_types[..], &rewriter.types(&outgoing)].concat();
        let outcome = rewriter.b.block(exit.label, body, &types);
        let (fault, results) = outcome.split_at(self.faults.fault_types.len());
        rewriter.replace(&outgoing, results);
        if run.iter().any(|inst| self.faults.shapes.of(inst).checks) {
            let b = &mut rewriter.b;
            write_report(b, self.faults.buffer, self.tag, fault);
            let (was_alive, none) = (b.load(self.alive, Type::BOOL), b.constant(0_u32));
            let passed = b.compare(Compare::Eq, fault[0], none);
            let alive = b.binary(Binary::And, was_alive, passed);
            b.store(self.alive, alive);
        }
    }
}

/// Emits a pure instruction anew, such that no operands make it undefined.
fn recompute(rewriter: &mut Rewriter, inst: &Inst) {
    let Op::Pure(op, _) = inst.op else { return };
    let (mut args, b) = (rewriter.args(inst), &mut rewriter.b);
    let ty = b.kernel.ty(inst.results[0]);
    b.set_loc(inst.loc);
    if let (Pure::Binary(Binary::Div | Binary::Rem), Some(scalar)) = (op, ty.scalar().filter(|scalar| scalar.is_int()))
    {
        let mut equals = |value: Value, bits: u128| {
            let constant = b.constant(Constant::new(scalar, bits));
            b.compare(Compare::Eq, value, constant)
        };
        let [zero, least, minus_one] =
            [(1, 0), (0, 1 << (scalar.bits() - 1)), (1, scalar.mask())].map(|(at, bits)| equals(args[at], bits));
        let overflows = if scalar.is_signed() { b.binary(Binary::And, least, minus_one) } else { b.constant(false) };
        let (undefined, one) = (b.binary(Binary::Or, zero, overflows), b.constant(Constant::new(scalar, 1)));
        args[1] = b.select(undefined, one, args[1]);
    }
    let value = b.pure(op, &args, ty);
    rewriter.replace(&inst.results, &[value]);
}
