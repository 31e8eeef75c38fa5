//! Makes it safe for a kernel that [waits for earlier launches](AsyncOp::AwaitEarlier) to start before they end.
//!
//! Until it has waited, a thread may only compute, use its own and its block's memory, and read buffers that the kernel
//! does not write. This puts a wait before anything else, and before the thread's end, so that the end of one launch
//! implies that of all before it. The runtime gives a head start only if no launch still running writes those buffers.

use crate::{
    Inst, Kernel, Label, Op, Pure, Region, Source, Value, Values,
    analysis::{Memories, Memory},
    asynchronous::AsyncOp,
    contains,
    target::Feature,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// Gives the positions of the parameters that are read early, or `None` if the kernel takes no head start.
pub(super) fn bound_head_start(kernel: &mut Kernel) -> Option<Vec<u32>> {
    crate::span!(TRACE, "head_start");
    let waits = contains(&kernel.body, &|inst| matches!(inst.op, Op::Async(AsyncOp::AwaitEarlier)));
    if !waits || !kernel.target.has(Feature::HeadStarts) {
        return None;
    }
    let (memories, mut body) = (Memories::new(kernel), std::mem::take(&mut kernel.body));
    let mut pass =
        Pass { kernel, memories, bases: FxHashMap::default(), left_early: FxHashSet::default(), read: BTreeSet::new() };
    pass.region(&mut body, true);
    let read = pass.read.into_iter().collect();
    kernel.body = body;
    Some(read)
}

struct Pass<'a> {
    kernel: &'a Kernel,
    memories: Memories,
    /// The pointer that each is an offset from.
    bases: FxHashMap<Value, Value>,
    /// The constructs that a thread can leave before it has waited.
    left_early: FxHashSet<Label>,
    read: BTreeSet<u32>,
}

impl Pass<'_> {
    /// A loop's later rounds are early only if its first is, so one visit serves them all.
    fn region(&mut self, region: &mut Region, mut is_early: bool) {
        let mut at = 0;
        while is_early && at < region.len() {
            let inst = &mut region[at];
            if let Some(label) = inst.op.label() {
                inst.op.regions_mut().for_each(|inner| self.region(inner, true));
                is_early = self.left_early.contains(&label);
            } else if !self.admits(inst) {
                if !matches!(inst.op, Op::Async(AsyncOp::AwaitEarlier)) {
                    let (op, loc) = (Op::Async(AsyncOp::AwaitEarlier), inst.loc);
                    region.insert(at, Inst { op, args: Values::new(), results: Values::new(), loc });
                }
                is_early = false;
            }
            at += 1;
        }
    }

    fn base(&self, pointer: Value) -> Value {
        self.bases.get(&pointer).copied().unwrap_or(pointer)
    }

    /// Whether an instruction may run early.
    fn admits(&mut self, inst: &Inst) -> bool {
        use AsyncOp::*;
        let memory = || self.memories.of(inst.args[0]);
        match inst.op {
            Op::Pure(Pure::Offset { .. }, _) => _ = self.bases.insert(inst.results[0], self.base(inst.args[0])),
            Op::Load { .. } if memory() == Memory::ReadOnly => match self.kernel.source(self.base(inst.args[0])) {
                Source::Param(position) => _ = self.read.insert(position),
                source => return matches!(source, Source::Table { .. }),
            },
            Op::Load { .. } | Op::Store { .. } | Op::Atomic(..) => {
                return matches!(memory(), Memory::Shared | Memory::Local);
            }
            Op::Break(Label::KERNEL) => return false,
            Op::Break(label) => _ = self.left_early.insert(label),
            Op::Pure(..) | Op::Local { .. } | Op::Continue(_) | Op::Unreachable | Op::Witness(_) => {}
            Op::Barrier | Op::Plane(_) | Op::Mma(_) | Op::LoadMatrices { .. } => {}
            Op::Async(Prefetch | AdmitLater | InitBarrier | RetireBarrier | PublishBarriers | ClusterMeeting) => {}
            Op::Async(ScheduleBarrier | ScheduleGroup { .. } | Priority(_)) => {}
            _ => return false,
        }
        true
    }
}
