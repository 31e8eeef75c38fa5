//! What the passes share: reading an old body while building a new one.

use crate::{Builder, Inst, Kernel, Label, Op, Region, Type, Value, Values, analysis::Tracker};
use rustc_hash::FxHashMap;

/// Instructions that are kept keep their values, so an analysis of the old body stays good for old values.
pub(super) struct Rewriter<T = ()> {
    pub b: Builder,
    /// Follows the old body.
    pub tracker: T,
    replaced: FxHashMap<Value, Value>,
}

/// Emits what takes an old instruction's place.
pub(super) type Visit<'a, T> = &'a mut dyn FnMut(&mut Rewriter<T>, &Inst);

/// Rebuilds a kernel, instruction by instruction.
pub(super) fn rewrite<T: Tracker>(kernel: Kernel, tracker: T, visit: Visit<'_, T>) -> Kernel {
    let (mut rewriter, body) = Rewriter::start(kernel, tracker);
    rewriter.each(&body, visit);
    rewriter.b.finish()
}

impl<T: Tracker> Rewriter<T> {
    /// Gives a rewriter with an empty body, and the old body.
    pub fn start(mut kernel: Kernel, tracker: T) -> (Self, Region) {
        let body = std::mem::take(&mut kernel.body);
        (Self { b: Builder::resume(kernel), tracker, replaced: FxHashMap::default() }, body)
    }

    /// The new value that stands for an old one.
    pub fn get(&self, old: Value) -> Value {
        self.replaced.get(&old).copied().unwrap_or(old)
    }

    pub fn args(&self, inst: &Inst) -> Values {
        inst.args.iter().map(|&arg| self.get(arg)).collect()
    }

    pub fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.b.kernel.ty(value)).collect()
    }

    pub fn replace(&mut self, old: &[Value], new: &[Value]) {
        self.replaced.extend(old.iter().copied().zip(new.iter().copied()));
    }

    /// Visits old instructions in the current new region.
    pub fn each(&mut self, insts: &[Inst], visit: Visit<'_, T>) {
        for inst in insts {
            self.b.set_loc(inst.loc);
            self.tracker.before(&self.b.kernel, inst);
            visit(self, inst);
            self.tracker.after(&self.b.kernel, inst);
        }
    }

    /// Builds the new form of one of a construct's regions.
    pub fn inside(&mut self, construct: &Inst, position: usize, fill: impl FnOnce(&mut Self)) -> Region {
        self.tracker.enter(&self.b.kernel, construct, position);
        let region = self.region(|rewriter| {
            rewriter.b.adopt(construct.op.params());
            fill(rewriter);
        });
        self.tracker.leave();
        region
    }

    /// The new region that `fill` builds.
    pub fn region(&mut self, fill: impl FnOnce(&mut Self)) -> Region {
        let loc = self.b.loc;
        self.b.open_region();
        fill(self);
        self.b.set_loc(loc);
        self.b.close_region()
    }

    /// Emits the instruction with its operands replaced, and its regions visited.
    pub fn keep(&mut self, inst: &Inst, visit: Visit<'_, T>) {
        let op = self.rebuild(inst, visit);
        self.put(inst, op);
    }

    /// The instruction's operation with its regions visited.
    pub fn rebuild(&mut self, inst: &Inst, visit: Visit<'_, T>) -> Op {
        inst.op.map_regions(|position, region| self.inside(inst, position, |rewriter| rewriter.each(region, visit)))
    }

    /// Emits `op` with the instruction's operands and results.
    pub fn put(&mut self, inst: &Inst, op: Op) {
        self.b.push(Inst { op, args: self.args(inst), results: inst.results.clone(), loc: inst.loc });
    }

    /// Emits the instruction with nothing changed but its operands, however deep.
    pub fn keep_whole(&mut self, inst: &Inst) {
        self.keep(inst, &mut Self::keep_whole);
    }
}

/// Makes further copies of old instructions, with values and labels of their own.
#[derive(Clone, Default)]
pub(super) struct Copier {
    pub values: FxHashMap<Value, Value>,
    labels: FxHashMap<Label, Label>,
    /// Continues to the first label become breaks to the second.
    pub round: Option<(Label, Label)>,
}

impl Copier {
    /// The latest copy of an old value, or else what stands for it.
    pub fn get<T: Tracker>(&self, rewriter: &Rewriter<T>, old: Value) -> Value {
        self.values.get(&old).copied().unwrap_or(rewriter.get(old))
    }

    pub fn copy<T: Tracker>(&mut self, rewriter: &mut Rewriter<T>, insts: &[Inst]) {
        for inst in insts {
            rewriter.b.set_loc(inst.loc);
            let args: Values = inst.args.iter().map(|&arg| self.get(rewriter, arg)).collect();
            let types = rewriter.types(&inst.results);
            let results = match inst.op {
                Op::Pure(op, _) => [rewriter.b.pure(op, &args, types[0])].into_iter().collect(),
                _ => {
                    let op = self.copy_op(rewriter, &inst.op);
                    rewriter.b.emit(op, &args, &types)
                }
            };
            self.values.extend(inst.results.iter().copied().zip(results));
        }
    }

    fn copy_op<T: Tracker>(&mut self, rewriter: &mut Rewriter<T>, op: &Op) -> Op {
        self.labels.extend(op.label().map(|label| (label, rewriter.b.label())));
        self.values.extend(op.params().iter().map(|&param| (param, rewriter.b.fresh(rewriter.b.kernel.ty(param)))));
        let mut op = op.map_regions(|_, region| rewriter.region(|rewriter| self.copy(rewriter, region)));
        if let (Op::Continue(target), Some((repeated, round))) = (&op, self.round)
            && *target == repeated
        {
            return Op::Break(round);
        }
        if let Op::Loop { params, .. } = &mut op {
            params.iter_mut().for_each(|param| *param = self.values[param]);
        }
        if let Op::If { label, .. }
        | Op::Block { label, .. }
        | Op::Loop { label, .. }
        | Op::Break(label)
        | Op::Continue(label) = &mut op
        {
            *label = self.labels.get(label).copied().unwrap_or(*label);
        }
        op
    }
}
