//! Proxy fences for memory that goes from threads to the copy engine.
//!
//! A barrier does not keep a tensor load from overtaking a thread's earlier access, even a read. So a thread that has
//! used what such loads fill has a fence before the next instruction by which it can tell others that it is done.
//! Likewise a tensor store has a fence before it, if threads use its buffer too.

use crate::{
    Inst, Kernel, Label, Op, Ordering, PlaneOp, Source, Value,
    analysis::{Knowledge, Memories, Memory},
    asynchronous::AsyncOp,
    contains,
    passes::rewrite::{Rewriter, rewrite},
    walk,
};
use rustc_hash::FxHashSet;

pub(super) fn fence_before_refills(kernel: Kernel) -> Kernel {
    if kernel.tensor_maps.is_empty() {
        return kernel;
    }
    let (knowledge, memories) = (Knowledge::new(&kernel), Memories::new(&kernel));
    // `None` where a pointer's allocation is not plain to see.
    let allocation = |pointer: Value| {
        Some(knowledge.trace(pointer).0).filter(|&root| matches!(kernel.source(root), Source::Shared { .. }))
    };
    let (mut filled, mut pointers) = (FxHashSet::default(), FxHashSet::default());
    walk(&kernel.body, &mut |inst| match inst.op {
        Op::Async(AsyncOp::LoadTensor { .. }) => _ = filled.insert(allocation(inst.args[0])),
        _ => pointers.extend(accessed(inst)),
    });
    pointers.retain(|&pointer| match allocation(pointer) {
        None => !filled.is_empty() && matches!(memories.of(pointer), Memory::Shared | Memory::Unknown),
        root => filled.contains(&root) || filled.contains(&None),
    });
    let mut pass = Fences { pointers, is_due: false, due_after: FxHashSet::default() };
    rewrite(kernel, (), &mut |rewriter, inst| pass.visit(rewriter, inst))
}

/// The positions of the writable buffers that threads access themselves, with `None` if some are not plain to see.
pub(super) struct UsedBuffers(FxHashSet<Option<usize>>);

impl UsedBuffers {
    pub fn of(kernel: &Kernel, knowledge: &Knowledge, memories: &Memories) -> Self {
        let mut used = FxHashSet::default();
        walk(&kernel.body, &mut |inst| {
            let global = accessed(inst).filter(|&at| matches!(memories.of(at), Memory::Global | Memory::Unknown));
            used.extend(global.map(|pointer| match kernel.source(knowledge.trace(pointer).0) {
                Source::Param(position) => Some(position as usize),
                _ => None,
            }));
        });
        Self(used)
    }

    pub fn may_include(&self, buffer: usize) -> bool {
        self.0.contains(&Some(buffer)) || self.0.contains(&None)
    }
}

/// The pointer of an access that a thread makes itself.
fn accessed(inst: &Inst) -> Option<Value> {
    use AsyncOp::*;
    let is_access = matches!(
        inst.op,
        Op::Load { .. }
            | Op::Store { .. }
            | Op::Atomic(..)
            | Op::LoadMatrices { .. }
            | Op::LoadFragment(..)
            | Op::Async(Copy { .. } | StoreMatrices | LoadRemote | StoreRemote)
    );
    is_access.then(|| inst.args[0])
}

fn releases(inst: &Inst) -> bool {
    use AsyncOp::*;
    match inst.op {
        Op::Atomic(_, ordering, _) => !matches!(ordering, Ordering::Relaxed | Ordering::Acquire),
        Op::Barrier | Op::Fence(..) | Op::Plane(PlaneOp::Sync) => true,
        Op::Async(op) => {
            matches!(op, Arrive | Expect { arrives: true } | ArriveAt { .. } | LoadTensor { .. })
                || matches!(op, PublishBarriers | NamedBarrier { .. } | ClusterBarrier)
        }
        _ => false,
    }
}

struct Fences {
    /// Those that may point at what tensor loads fill.
    pointers: FxHashSet<Value>,
    /// Whether a thread may have used one since its last fence: here, and at the end of these constructs.
    is_due: bool,
    due_after: FxHashSet<Label>,
}

impl Fences {
    fn uses(&self, inst: &Inst) -> bool {
        accessed(inst).is_some_and(|pointer| self.pointers.contains(&pointer))
    }

    fn visit(&mut self, rewriter: &mut Rewriter, inst: &Inst) {
        if releases(inst) && std::mem::take(&mut self.is_due) {
            rewriter.b.issue(AsyncOp::ProxyFence, &[]);
        }
        match &inst.op {
            Op::Async(AsyncOp::ProxyFence) => self.is_due = false,
            Op::Break(label) => self.due_after.extend(self.is_due.then_some(*label)),
            Op::Loop { body, .. } => self.is_due |= contains(body, &|inner| self.uses(inner)),
            _ => self.is_due |= self.uses(inst),
        }
        let at_entry = self.is_due;
        let op = inst.op.map_regions(|_, region| {
            self.is_due = at_entry;
            rewriter.region(|rewriter| rewriter.each(region, &mut |rewriter, inner| self.visit(rewriter, inner)))
        });
        rewriter.put(inst, op);
        if let Some(label) = inst.op.label() {
            self.is_due = self.due_after.contains(&label);
        }
    }
}
