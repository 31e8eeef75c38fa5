//! Makes the whole plane run every convergent instruction.
//!
//! Neither vendor's branches keep lanes together as the language promises, and LLVM clones instructions into the
//! arms of branches. So where lanes may part round a convergent instruction, the construct is *masked*: all lanes go
//! all its ways, and a boolean says which are active. Code between convergent instructions runs under an ordinary
//! `if active`, and a jump to a masked construct only clears `active` and notes the lane's arrival.
//!
//! The booleans and the values that cross guards are locals here; promotion makes SSA values of them.

use super::rewrite::Rewriter;
use crate::{
    Binary, Inst, Kernel, Label, Op, PlaneOp, Shuffle, Type, Unroll, Value, Values,
    analysis::{Level, Shapes, Uniformities},
    contains, walk,
};
use rustc_hash::FxHashMap;

/// Gives the kernel, and whether anything was masked.
pub(super) fn predicate(kernel: Kernel) -> (Kernel, bool) {
    crate::span!(TRACE, "predicate");
    if !contains(&kernel.body, &|inst| inst.op.is_convergent()) {
        return (kernel, false);
    }
    let (uniformities, shapes, uses) =
        (Uniformities::new(&kernel), Shapes::new(&kernel.body), count_uses(&kernel.body));
    let (rewriter, body) = Rewriter::start(kernel, ());
    let mut pass = Predicator { rewriter, uniformities, shapes, uses, masked: FxHashMap::default(), changed: false };
    if pass.uniformities.parts_lanes(Label::KERNEL) {
        let active = pass.start_masking();
        let arrived = pass.flag(false);
        pass.masked.insert(
            Label::KERNEL,
            [Landing { arrived, slots: Values::new() }, Landing { arrived, slots: Values::new() }],
        );
        pass.masked_region(Label::KERNEL, &body, active);
    } else {
        body.iter().for_each(|inst| pass.converged(inst));
    }
    (pass.rewriter.b.finish(), pass.changed)
}

fn count_uses(insts: &[Inst]) -> FxHashMap<Value, usize> {
    let mut uses = FxHashMap::default();
    walk(insts, &mut |inst| inst.args.iter().for_each(|&arg| *uses.entry(arg).or_default() += 1));
    uses
}

/// Where the lanes that jump to a masked construct wait.
#[derive(Clone)]
struct Landing {
    arrived: Value,
    slots: Values,
}

struct Predicator {
    rewriter: Rewriter,
    uniformities: Uniformities,
    shapes: Shapes,
    uses: FxHashMap<Value, usize>,
    /// The enclosing masked constructs: the landing of their breaks, and that of their continues.
    masked: FxHashMap<Label, [Landing; 2]>,
    changed: bool,
}

impl Predicator {
    fn flag(&mut self, initial: bool) -> Value {
        let flag = self.rewriter.b.local(1, 1);
        self.set(flag, initial);
        flag
    }

    fn set(&mut self, flag: Value, to: bool) {
        let to = self.rewriter.b.constant(to);
        self.rewriter.b.store(flag, to);
    }

    fn get(&mut self, flag: Value) -> Value {
        self.rewriter.b.load(flag, Type::BOOL)
    }

    fn any(&mut self, flag: Value) -> Value {
        let flag = self.get(flag);
        self.rewriter.b.any(flag)
    }

    fn start_masking(&mut self) -> Value {
        self.changed = true;
        self.flag(true)
    }

    fn slots(&mut self, values: &[Value]) -> Values {
        self.rewriter.types(values).into_iter().map(|ty| self.rewriter.b.local(ty.bytes().into(), ty.align())).collect()
    }

    fn save(&mut self, slots: &[Value], old: &[Value]) {
        slots.iter().zip(old).for_each(|(&slot, &value)| self.rewriter.b.store(slot, self.rewriter.get(value)));
    }

    fn restore(&mut self, slots: &[Value], old: &[Value]) {
        let b = &mut self.rewriter.b;
        let loaded: Values = slots.iter().zip(old).map(|(&slot, &value)| b.load(slot, b.kernel.ty(value))).collect();
        self.rewriter.replace(old, &loaded);
    }

    fn region(&mut self, fill: impl FnOnce(&mut Self)) -> Vec<Inst> {
        let loc = self.rewriter.b.loc;
        self.rewriter.b.open_region();
        fill(self);
        self.rewriter.b.set_loc(loc);
        self.rewriter.b.close_region()
    }

    /// Whether the plane must be together for the instruction: it holds a convergent one, or a jump that all lanes
    /// take.
    fn needs_plane(&self, inst: &Inst) -> bool {
        let shape = self.shapes.of(inst);
        shape.converges || shape.escapes.iter().any(|label| !self.masked.contains_key(label))
    }

    /// Emits an instruction that all lanes reach together, and that has no jump to a masked construct.
    fn converged(&mut self, inst: &Inst) {
        self.rewriter.b.set_loc(inst.loc);
        match inst.op.label().filter(|_| self.needs_plane(inst)) {
            None => self.rewriter.keep_whole(inst),
            Some(label) if self.uniformities.parts_lanes(label) => {
                let active = self.start_masking();
                self.masked_construct(inst, label, active);
            }
            Some(_) => {
                let op = inst
                    .op
                    .map_regions(|_, region| self.region(|pass| region.iter().for_each(|inner| pass.converged(inner))));
                self.rewriter.put(inst, op);
            }
        }
    }

    /// Emits a region of a masked construct. No lane is active after it.
    fn masked_region(&mut self, label: Label, region: &[Inst], active: Value) {
        let mut start = 0;
        for (at, (inst, control)) in self.uniformities.controls(label, region).into_iter().enumerate() {
            if !self.needs_plane(inst) {
                continue;
            }
            self.per_lane(&region[start..at], active);
            start = at + 1;
            self.rewriter.b.set_loc(inst.loc);
            let all_or_none = control.level < Level::Varying;
            let leaves_mask = self.shapes.of(inst).escapes.iter().any(|label| self.masked.contains_key(label));
            match inst.op {
                Op::PollFault => self.rewriter.keep_whole(inst),
                Op::Plane(op) if !all_or_none => {
                    // Inactive lanes need not agree on a broadcast's source.
                    let op =
                        if op == PlaneOp::Shuffle(Shuffle::Broadcast) { PlaneOp::Shuffle(Shuffle::Index) } else { op };
                    let mut args = self.rewriter.args(inst);
                    args[0] = self.get(active);
                    self.rewriter.b.push(Inst {
                        op: Op::Plane(op),
                        args,
                        results: inst.results.clone(),
                        loc: inst.loc,
                    });
                }
                _ if let Some(label) = inst.op.label().filter(|_| leaves_mask || !all_or_none) => {
                    self.masked_construct(inst, label, active)
                }
                _ => {
                    let any = self.any(active);
                    self.guard(any, std::slice::from_ref(inst), |pass, inst, _| pass.converged(inst));
                }
            }
        }
        self.per_lane(&region[start..], active);
        self.set(active, false);
    }

    /// Emits instructions that each active lane can run by itself.
    fn per_lane(&mut self, insts: &[Inst], active: Value) {
        if let Some(first) = insts.first() {
            self.rewriter.b.set_loc(first.loc);
            let condition = self.get(active);
            self.guard(condition, insts, |pass, inst, guard| pass.lane_inst(inst, active, guard));
        }
    }

    fn lane_inst(&mut self, inst: &Inst, active: Value, guard: Label) {
        self.rewriter.b.set_loc(inst.loc);
        let Some(landings) = inst.op.jump_target().and_then(|label| self.masked.get(&label)) else {
            let op = inst.op.map_regions(|_, region| {
                self.region(|pass| region.iter().for_each(|inner| pass.lane_inst(inner, active, guard)))
            });
            return self.rewriter.put(inst, op);
        };
        let Landing { arrived, slots } = landings[usize::from(matches!(inst.op, Op::Continue(_)))].clone();
        self.save(&slots, &inst.args);
        self.set(arrived, true);
        self.set(active, false);
        self.rewriter.b.jump_out(guard, &[]);
    }

    /// Emits the instructions under `if condition`, and carries out the results that later code needs.
    fn guard(&mut self, condition: Value, insts: &[Inst], mut emit: impl FnMut(&mut Self, &Inst, Label)) {
        let inside = count_uses(insts);
        let outgoing = |inst: &Inst| {
            inst.results.iter().copied().filter(|result| self.uses.get(result) != inside.get(result)).collect()
        };
        let outgoing: Vec<Values> = insts.iter().map(outgoing).collect();
        let slots: Vec<Values> = outgoing.iter().map(|values| self.slots(values)).collect();
        let label = self.rewriter.b.label();
        let then = self.region(|pass| {
            for ((inst, values), slots) in insts.iter().zip(&outgoing).zip(&slots) {
                emit(pass, inst, label);
                pass.save(slots, values);
            }
            pass.rewriter.b.jump_out(label, &[]);
        });
        let otherwise = self.rewriter.b.region(|b| b.jump_out(label, &[]));
        self.rewriter.b.if_else(label, condition, [then, otherwise], &[]);
        outgoing.iter().zip(&slots).for_each(|(values, slots)| self.restore(slots, values));
    }

    fn masked_construct(&mut self, inst: &Inst, label: Label, active: Value) {
        let entered = self.get(active);
        let [results, params] = [&inst.results[..], inst.op.params()]
            .map(|values| Landing { arrived: self.flag(false), slots: self.slots(values) });
        self.masked.insert(label, [results.clone(), params.clone()]);
        match &inst.op {
            Op::If { then, otherwise, .. } => {
                for (arm, truth) in [(then, true), (otherwise, false)] {
                    let condition = self.rewriter.b.is(self.rewriter.get(inst.args[0]), truth);
                    let taking = self.rewriter.b.binary(Binary::And, entered, condition);
                    self.rewriter.b.store(active, taking);
                    let worth_a_vote = arm.iter().any(|inner| self.needs_plane(inner));
                    let needed = if worth_a_vote { self.any(active) } else { self.rewriter.b.constant(true) };
                    let arm = self.region(|pass| pass.masked_region(label, arm, active));
                    self.rewriter.b.if_then(needed, arm);
                }
            }
            Op::Loop { body, .. } => {
                self.save(&params.slots, &inst.args);
                let repeat = self.rewriter.b.label();
                let body = self.region(|pass| {
                    pass.restore(&params.slots, inst.op.params());
                    pass.set(params.arrived, false);
                    pass.masked_region(label, body, active);
                    let again = pass.get(params.arrived);
                    let b = &mut pass.rewriter.b;
                    b.set_loc(inst.loc);
                    b.store(active, again);
                    let (any, back) = (b.any(again), b.region(|b| b.jump_back(repeat)));
                    b.if_then(any, back);
                    b.jump_out(repeat, &[]);
                });
                self.rewriter.b.repeat(repeat, body, Unroll::Auto, &[]);
            }
            op => op.regions().for_each(|body| self.masked_region(label, body, active)),
        }
        self.masked.remove(&label);
        let all_return = !self.shapes.of(inst).escapes.iter().any(|label| self.masked.contains_key(label));
        let resumed = if all_return { entered } else { self.get(results.arrived) };
        self.rewriter.b.store(active, resumed);
        self.restore(&results.slots, &inst.results);
    }
}
