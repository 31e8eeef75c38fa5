//! Folds values, reuses equal ones, and flattens control: constant branches go, small ones become selects, and what
//! follows an early exit moves out of its branch.

use super::{dead::remove_dead_values, rewrite::Rewriter};
use crate::{
    Binary, Constant, Inst, Kernel, Label, Op, PlaneOp, Pure, Region, Rounded, Source, Type, Unary, Value, Values,
    Wrap,
    fold::{constant_offset, negated},
    op::{size, walk_mut},
};
use rustc_hash::FxHashMap;

/// A round finds what the last one's flattening exposed; real kernels settle in two or three.
const MAX_ROUNDS: usize = 8;
/// The most instructions that are run for nothing to save a branch.
const MAX_SPECULATED: usize = 6;
/// The most parts of one condition that are followed. A mask can be a chain as long as the kernel.
const MAX_LEARNT: usize = 32;

pub(super) fn simplify(mut kernel: Kernel) -> Kernel {
    crate::span!(TRACE, "simplify");
    for _ in 0..MAX_ROUNDS {
        remove_dead_values(&mut kernel);
        let before = size(&kernel.body);
        let (rewriter, body) = Rewriter::start(kernel, ());
        let mut pass = Simplifier {
            rewriter,
            known: FxHashMap::default(),
            learnt: Vec::new(),
            jumps: FxHashMap::default(),
            invariant: FxHashMap::default(),
        };
        pass.insts(&body);
        kernel = pass.rewriter.b.finish();
        if !pass.invariant.is_empty() {
            walk_mut(&mut kernel.body, &mut |inst| {
                for arg in &mut inst.args {
                    while let Some(&first) = pass.invariant.get(arg) {
                        *arg = first;
                    }
                }
            });
        } else if size(&kernel.body) == before {
            break;
        }
    }
    remove_dead_values(&mut kernel);
    kernel
}

/// What the jumps to one label pass.
#[derive(Default)]
struct Jumps {
    breaks: Vec<Values>,
    continues: Vec<Values>,
}

struct Simplifier {
    rewriter: Rewriter,
    /// Conditions whose value follows from the way here.
    known: FxHashMap<Value, bool>,
    learnt: Vec<Value>,
    jumps: FxHashMap<Label, Jumps>,
    /// Loop parameters that turned out never to change, and their first values.
    invariant: FxHashMap<Value, Value>,
}

impl Simplifier {
    fn insts(&mut self, insts: &[Inst]) {
        for inst in insts {
            if self.rewriter.b.is_reachable() {
                self.rewriter.b.set_loc(inst.loc);
                self.inst(inst);
            }
        }
    }

    fn operand(&mut self, old: Value) -> Value {
        let value = self.rewriter.get(old);
        self.known.get(&value).map_or(value, |&truth| self.rewriter.b.constant(truth))
    }

    fn learn(&mut self, condition: Value, truth: bool) {
        let mut pending = vec![(condition, truth)];
        for _ in 0..MAX_LEARNT {
            let Some((condition, truth)) = pending.pop() else { break };
            if self.known.contains_key(&condition) || self.rewriter.b.kernel.constant(condition).is_some() {
                continue;
            }
            self.known.insert(condition, truth);
            self.learnt.push(condition);
            match self.rewriter.b.definition(condition) {
                Some((Pure::Unary(Unary::Not), &[opposite])) => pending.push((opposite, !truth)),
                Some((Pure::Binary(op), &[a, b])) if op == if truth { Binary::And } else { Binary::Or } => {
                    pending.extend([(a, truth), (b, truth)]);
                }
                _ => {}
            }
        }
    }

    fn region(&mut self, fill: impl FnOnce(&mut Self)) -> Region {
        let (learnt, loc) = (self.learnt.len(), self.rewriter.b.loc);
        self.rewriter.b.open_region();
        fill(self);
        self.learnt.drain(learnt..).for_each(|condition| _ = self.known.remove(&condition));
        self.rewriter.b.set_loc(loc);
        self.rewriter.b.close_region()
    }

    fn inst(&mut self, inst: &Inst) {
        let args: Values = inst.args.iter().map(|&arg| self.operand(arg)).collect();
        let b = &mut self.rewriter.b;
        let simpler = match inst.op {
            Op::Pure(op, _) => b.reuse(op, &args, b.kernel.ty(inst.results[0])),
            Op::Load { .. } => self.table_entry(args[0], inst.results[0]),
            Op::Plane(PlaneOp::Any) if b.kernel.truth(args[0]) == Some(true) => {
                b.kernel.constant(args[1]).map(|_| args[1])
            }
            Op::Check(_) if b.kernel.truth(args[0]) == Some(true) => return,
            Op::If { label, ref then, ref otherwise } => return self.branch(inst, label, args[0], [then, otherwise]),
            Op::Block { label, ref body } => return self.block(inst, label, body),
            Op::Loop { label, ref body, .. } => return self.repeat(inst, label, args, body),
            _ => None,
        };
        match simpler {
            Some(value) => self.rewriter.replace(&inst.results, &[value]),
            None => self.emit(Inst { args, ..inst.clone() }),
        }
    }

    fn emit(&mut self, inst: Inst) {
        match inst.op {
            Op::Break(label) => self.jumps.entry(label).or_default().breaks.push(inst.args.clone()),
            Op::Continue(label) => self.jumps.entry(label).or_default().continues.push(inst.args.clone()),
            _ => {}
        }
        self.place(inst);
    }

    /// Appends an instruction that is already simplified, and whose jumps are counted.
    fn place(&mut self, inst: Inst) {
        let checked = (matches!(inst.op, Op::Check(_)) && !self.rewriter.b.kernel.perseveres).then(|| inst.args[0]);
        self.rewriter.b.push(inst);
        match checked {
            Some(ok) if self.rewriter.b.kernel.truth(ok) == Some(false) => self.rewriter.b.unreachable(),
            Some(ok) => self.learn(ok, true),
            None => {}
        }
    }

    fn table_entry(&mut self, pointer: Value, result: Value) -> Option<Value> {
        let b = &mut self.rewriter.b;
        let (base, start) = constant_offset(b, pointer).unwrap_or((pointer, 0));
        let Source::Table { table, .. } = b.kernel.source(base) else { return None };
        let scalar = b.kernel.ty(result).scalar()?;
        let bytes = b.kernel.table(table).get(start as usize..)?.get(..scalar.bytes() as usize)?;
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
        Some(b.constant(Constant::new(scalar, bits)))
    }

    fn breaks_to(&self, label: Label) -> usize {
        self.jumps.get(&label).map_or(0, |jumps| jumps.breaks.len())
    }

    /// Appends a finished construct, and looks through each result that is the same on every way out.
    fn construct(&mut self, inst: &Inst, label: Label, op: Op, args: &[Value]) {
        let breaks = self.jumps.remove(&label).unwrap_or_default().breaks;
        self.rewriter.b.push(Inst { op, args: args.into(), results: inst.results.clone(), loc: inst.loc });
        let Some(first) = breaks.first() else { return self.rewriter.b.unreachable() };
        for (position, (&result, &value)) in inst.results.iter().zip(first).enumerate() {
            if breaks.iter().all(|passed| passed[position] == value) && self.rewriter.b.is_visible(value) {
                self.rewriter.replace(&[result], &[value]);
            }
        }
    }

    /// Appends a region whose only break to `label`, if it has one, is its terminator.
    fn splice(&mut self, inst: &Inst, label: Label, region: Region) {
        for inner in region {
            match inner.op {
                Op::Break(target) if target == label => self.rewriter.replace(&inst.results, &inner.args),
                _ => self.place(inner),
            }
        }
    }

    fn block(&mut self, inst: &Inst, label: Label, body: &[Inst]) {
        // What comes before the first break needs no block round it.
        let mut before_break = 0;
        let mut body = self.region(|pass| {
            for inner in body {
                pass.insts(std::slice::from_ref(inner));
                if pass.breaks_to(label) == 0 {
                    before_break = pass.rewriter.b.region_len();
                }
            }
        });
        if self.breaks_to(label) == usize::from(ends_with_break(&body, label)) {
            return self.splice(inst, label, body);
        }
        let mut rest = body.split_off(before_break);
        body.into_iter().for_each(|inner| self.place(inner));
        // `{ if c { ..; break }; ..; break }` is an if-else, which may become selects.
        if let Some((arm, truth)) = rest[0].one_armed()
            && self.breaks_to(label) == 2
            && [&arm[..], &rest[1..]]
                .iter()
                .all(|side| ends_with_break(side, label) && side.iter().all(|inner| inner.op.label().is_none()))
        {
            let (condition, arm) = (rest[0].args[0], arm.clone());
            let inst = Inst {
                loc: rest.remove(0).loc,
                op: Op::Unreachable,
                args: Values::new(),
                results: inst.results.clone(),
            };
            return self.finish_branch(&inst, label, condition, if truth { [arm, rest] } else { [rest, arm] }, [1, 1]);
        }
        self.construct(inst, label, Op::Block { label, body: rest }, &[]);
    }

    fn repeat(&mut self, inst: &Inst, label: Label, first: Values, body: &[Inst]) {
        let params = inst.op.params();
        let mut body = self.region(|pass| {
            pass.rewriter.b.adopt(params);
            pass.insts(body);
        });
        let continues = &self.jumps.entry(label).or_default().continues;
        for (position, (&param, &first)) in params.iter().zip(&first).enumerate() {
            if continues.iter().all(|next| [param, first].contains(&next[position])) {
                self.invariant.insert(param, first);
            }
        }
        if continues.is_empty() {
            return self.construct(inst, label, Op::Block { label, body }, &[]);
        }
        let op = inst.op.map_regions(|_, _| std::mem::take(&mut body));
        self.construct(inst, label, op, &first);
    }

    fn branch(&mut self, inst: &Inst, label: Label, condition: Value, [then, otherwise]: [&Region; 2]) {
        if let Some(opposite) = negated(&self.rewriter.b, condition) {
            let opposite = self.operand(opposite);
            return self.branch(inst, label, opposite, [otherwise, then]);
        }
        if let Some(truth) = self.rewriter.b.kernel.truth(condition) {
            return self.block(inst, label, if truth { then } else { otherwise });
        }
        let mut breaks = [0; 2];
        let arms = [(0, then), (1, otherwise)].map(|(position, arm)| {
            let arm = self.region(|pass| {
                pass.learn(condition, position == 0);
                pass.insts(arm);
            });
            breaks[position] = self.breaks_to(label) - breaks[0];
            arm
        });
        self.finish_branch(inst, label, condition, arms, breaks);
    }

    /// `breaks` counts each arm's breaks to `label`.
    fn finish_branch(
        &mut self,
        inst: &Inst,
        label: Label,
        condition: Value,
        mut arms: [Region; 2],
        breaks: [usize; 2],
    ) {
        let straight = |position: usize| breaks[position] == usize::from(ends_with_break(&arms[position], label));
        if breaks == [1, 1] && straight(0) && straight(1) && arms.iter().all(|arm| self.is_cheap(&arm[..arm.len() - 1]))
        {
            let [then, otherwise] = arms.map(|mut arm| {
                let passed = arm.pop().map(|terminator| terminator.args).unwrap_or_default();
                self.speculate(arm);
                passed
            });
            let chosen: Values =
                then.iter().zip(otherwise).map(|(&a, b)| self.rewriter.b.select(condition, a, b)).collect();
            return self.rewriter.replace(&inst.results, &chosen);
        }
        let leaves = |position: usize| breaks[position] == 0 && straight(1 - position);
        let Some(exit) =
            [0, 1].into_iter().filter(|&position| leaves(position)).min_by_key(|&position| arms[position].len())
        else {
            let [then, otherwise] = arms;
            return self.construct(inst, label, Op::If { label, then, otherwise }, &[condition]);
        };
        let idle = self.rewriter.b.region(|b| b.jump_out(label, &[]));
        let rest = std::mem::replace(&mut arms[1 - exit], idle);
        if let [values @ .., check @ Inst { op: Op::Check(_), .. }, Inst { op: Op::Unreachable, .. }] = &arms[exit][..]
            && self.rewriter.b.kernel.truth(check.args[0]) == Some(false)
            && self.is_cheap(values)
        {
            let mut check = check.clone();
            self.speculate(values.to_vec());
            check.args[0] = self.rewriter.b.is(condition, exit == 1);
            self.place(check);
        } else {
            let [then, otherwise] = arms;
            self.rewriter.b.set_loc(inst.loc);
            self.rewriter.b.if_else(label, condition, [then, otherwise], &[]);
            self.learn(condition, exit == 1);
        }
        self.splice(inst, label, rest);
    }

    fn is_cheap(&self, insts: &[Inst]) -> bool {
        let kernel = &self.rewriter.b.kernel;
        let slow = |inst: &Inst| {
            matches!(inst.op, Op::Pure(Pure::Binary(Binary::Div | Binary::Rem) | Pure::Unary(Unary::Sqrt), _))
                || matches!(inst.op, Op::Pure(Pure::Exact(Rounded::Div | Rounded::Sqrt), _))
                || matches!(kernel.ty(inst.results[0]), Type::Vector(..))
        };
        insts.len() <= MAX_SPECULATED && insts.iter().all(|inst| kernel.can_speculate(inst) && !slow(inst))
    }

    fn speculate(&mut self, insts: Vec<Inst>) {
        for mut inst in insts {
            if let Op::Pure(_, wrap) = &mut inst.op {
                // The proof may have rested on the branch.
                *wrap = Wrap::default();
            }
            self.rewriter.b.push(inst);
        }
    }
}

fn ends_with_break(region: &[Inst], label: Label) -> bool {
    region.last().is_some_and(|inst| matches!(inst.op, Op::Break(target) if target == label))
}
