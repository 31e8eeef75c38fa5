//! Retires each phase barrier before it is set up again, since setting up one that is alive is undefined.
//!
//! So is retiring one that is not alive. The kernel therefore starts by setting up all that it may renew.

use super::rewrite::Rewriter;
use crate::{
    Compare, Index, Inst, Kernel, Op, Pure, Source, Value,
    asynchronous::{AsyncOp, PHASE_BARRIER_BYTES},
    contains, walk,
};
use rustc_hash::FxHashMap;

pub(super) fn retire_before_renewal(kernel: Kernel) -> Kernel {
    if !contains(&kernel.body, &publishes) {
        return kernel;
    }
    let allocations = Allocations::of(&kernel);
    let renewed = allocations.renewed(&kernel);
    if renewed.is_empty() {
        return kernel;
    }
    let (mut rewriter, body) = Rewriter::start(kernel, ());
    let b = &mut rewriter.b;
    let set_up = b.region(|b| {
        for &barriers in &renewed {
            let Source::Shared { bytes, .. } = b.kernel.source(barriers) else { continue };
            for offset in (0..bytes).step_by(PHASE_BARRIER_BYTES as usize) {
                let args = [b.offset_bytes(barriers, offset), b.constant(1_u32)];
                b.issue(AsyncOp::InitBarrier, &args);
            }
        }
    });
    // This thread sets up all barriers.
    let (thread, zero) = (b.index(Index::LinearThread), b.constant(0_u32));
    let is_first = b.compare(Compare::Eq, thread, zero);
    b.if_then(is_first, set_up);
    let renews = |inst: &Inst| allocations.set_up_by(inst).is_some_and(|barriers| renewed.contains(&barriers));
    rewriter.each(&body, &mut |rewriter, inst| visit(rewriter, inst, &renews));
    rewriter.b.finish()
}

fn visit(rewriter: &mut Rewriter, inst: &Inst, renews: &dyn Fn(&Inst) -> bool) {
    if renews(inst) {
        rewriter.b.issue(AsyncOp::RetireBarrier, &inst.args[..1]);
    }
    rewriter.keep(inst, &mut |rewriter, inner| visit(rewriter, inner, renews));
}

fn publishes(inst: &Inst) -> bool {
    matches!(inst.op, Op::Async(AsyncOp::PublishBarriers))
}

/// The pointer that each is an offset from.
struct Allocations(FxHashMap<Value, Value>);

impl Allocations {
    fn of(kernel: &Kernel) -> Self {
        let mut all = Self(FxHashMap::default());
        walk(&kernel.body, &mut |inst| {
            if let Op::Pure(Pure::Offset { .. }, _) = inst.op {
                all.0.insert(inst.results[0], all.base(inst.args[0]));
            }
        });
        all
    }

    fn base(&self, pointer: Value) -> Value {
        self.0.get(&pointer).copied().unwrap_or(pointer)
    }

    fn set_up_by(&self, inst: &Inst) -> Option<Value> {
        matches!(inst.op, Op::Async(AsyncOp::InitBarrier)).then(|| self.base(inst.args[0]))
    }

    /// Those that may be set up after they were published: in a loop, or in what is left of one that was unrolled.
    fn renewed(&self, kernel: &Kernel) -> Vec<Value> {
        let (mut fresh, mut published, mut renewed) = (Vec::new(), Vec::new(), Vec::new());
        walk(&kernel.body, &mut |inst| match (&inst.op, self.set_up_by(inst)) {
            (Op::Loop { body, .. }, _) if contains(body, &publishes) => {
                walk(body, &mut |inner| renewed.extend(self.set_up_by(inner)))
            }
            (_, Some(barriers)) if published.contains(&barriers) => renewed.push(barriers),
            (_, Some(barriers)) => fresh.push(barriers),
            _ if publishes(inst) => published.append(&mut fresh),
            _ => {}
        });
        renewed.sort_unstable_by_key(|barriers| barriers.index());
        renewed.dedup();
        renewed
    }
}
