//! Makes loops that may wait for another thread watch for faults, since the awaited thread may have ended in one.
//!
//! The poll is convergent, so such a loop is also predicated. Its lanes then take each round together on every card,
//! and a lane that waits for a neighbour fares the same on all.

use crate::{Inst, Kernel, Label, Op, Value, Values, analysis::flows, op::walk_mut, walk};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) fn poll_in_waiting_loops(kernel: &mut Kernel) {
    crate::span!(TRACE, "poll");
    let mut waiting = FxHashSet::default();
    walk(&kernel.body, &mut |inst| waiting.extend(inst.op.label().filter(|&label| may_wait(inst, label))));
    walk_mut(&mut kernel.body, &mut |inst| {
        if let Op::Loop { label, body, .. } = &mut inst.op
            && waiting.contains(label)
        {
            body.insert(0, Inst { op: Op::PollFault, args: Values::new(), results: Values::new(), loc: inst.loc });
        }
    });
}

/// Whether this is a loop whose end depends on an atomic operation in it, or on a value that the block shares.
fn may_wait(inst: &Inst, label: Label) -> bool {
    let Op::Loop { body, .. } = &inst.op else { return false };
    let mut pending: Vec<Value> = Vec::new();
    walk(body, &mut |inner| {
        if let Op::Atomic(..) | Op::AssumeUniform(_) = inner.op {
            pending.extend(&inner.results);
        }
    });
    if pending.is_empty() {
        return false;
    }

    let mut derived: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    let mut add = |from: Value, to: Value| derived.entry(from).or_default().push(to);
    flows(std::slice::from_ref(inst), &mut add);
    let (mut inner_results, mut exits) = (FxHashMap::default(), Vec::new());
    walk(body, &mut |inner| {
        inner_results.extend(inner.op.label().map(|label| (label, &inner.results)));
        inner.args.iter().for_each(|&arg| inner.results.iter().for_each(|&result| add(arg, result)));
        let Op::If { then, otherwise, .. } = &inner.op else { return };
        // A condition also decides where the jumps under it go, and what they pass.
        let mut own = FxHashSet::from_iter(inner.op.label());
        for arm in [then, otherwise] {
            walk(arm, &mut |nested| {
                own.extend(nested.op.label());
                match nested.op.jump_target().filter(|target| !own.contains(target)) {
                    Some(target)
                        if target != label
                            && let Some(results) = inner_results.get(&target) =>
                    {
                        results.iter().for_each(|&result| add(inner.args[0], result));
                    }
                    Some(_) => exits.push(inner.args[0]),
                    None => {}
                }
            });
        }
    });
    let mut awaited = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if awaited.insert(value) {
            pending.extend(derived.get(&value).into_iter().flatten());
        }
    }
    exits.iter().any(|condition| awaited.contains(condition))
}
