//! Removes values that nothing needs, with the parameters and results that only carry them.

use crate::{Inst, Kernel, Label, Op, PlaneOp, Region, Value, Values, analysis::flows, walk};
use rustc_hash::FxHashMap;

pub(super) fn remove_dead_values(kernel: &mut Kernel) {
    crate::span!(TRACE, "dead");
    let mut edges = Vec::new();
    flows(&kernel.body, |from, to| edges.push((to, from)));
    let mut pending = Vec::new();
    walk(&kernel.body, &mut |inst| match inst.op {
        Op::Pure(..) | Op::Loop { .. } | Op::Break(_) | Op::Continue(_) => {}
        _ if only_gives_results(&inst.op) => {
            edges.extend(inst.results.iter().flat_map(|&result| inst.args.iter().map(move |&arg| (result, arg))));
        }
        _ => pending.extend(&inst.args),
    });
    edges.sort_unstable();

    let mut live = vec![false; kernel.value_count()];
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut live[Value::index(value)], true) {
            let first = edges.partition_point(|edge| edge.0 < value);
            pending.extend(edges[first..].iter().take_while(|edge| edge.0 == value).map(|edge| edge.1));
        }
    }
    Sweep { live, receivers: FxHashMap::default() }.region(&mut kernel.body);
}

fn only_gives_results(op: &Op) -> bool {
    use Op::*;
    match op {
        Plane(op) => *op != PlaneOp::Sync,
        _ => matches!(op, Pure(..) | Local { .. } | Load { .. } | Mma(_) | LoadMatrices { .. } | LoadFragment(..)),
    }
}

struct Sweep {
    live: Vec<bool>,
    /// Each construct's results and parameters, as they were.
    receivers: FxHashMap<Label, [Values; 2]>,
}

impl Sweep {
    fn region(&mut self, region: &mut Region) {
        region.retain(|inst| {
            !only_gives_results(&inst.op) || inst.results.iter().any(|result| self.live[result.index()])
        });
        region.iter_mut().for_each(|inst| self.inst(inst));
    }

    fn inst(&mut self, inst: &mut Inst) {
        if let Some(label) = inst.op.label() {
            self.receivers.insert(label, [inst.results.clone(), inst.op.params().into()]);
            inst.results.retain(|result| self.live[result.index()]);
        }
        let (label, which) = match &mut inst.op {
            Op::Loop { label, params, .. } => {
                params.retain(|param| self.live[param.index()]);
                (Some(*label), 1)
            }
            Op::Continue(label) => (Some(*label), 1),
            Op::Break(label) => (Some(*label), 0),
            _ => (None, 0),
        };
        if let Some(receivers) = label.and_then(|label| self.receivers.get(&label)) {
            let mut receivers = receivers[which].iter();
            inst.args.retain(|_| receivers.next().is_some_and(|receiver| self.live[receiver.index()]));
        }
        inst.op.regions_mut().for_each(|region| self.region(region));
    }
}
