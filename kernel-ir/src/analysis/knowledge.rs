//! What holds of integers and pointers at a point in a kernel: from launch facts, from how each value was computed,
//! and from the conditions and checks on the way there.

use super::{
    Bounds, Linear, Shapes,
    bounds::tracked,
    linear::{Facts, Reach},
};
use crate::{
    Axis, Binary, Compare, Index, Inst, Kernel, Label, Op, PlaneOp, Pure, Scalar, Source, Type, Unary, Value, Values,
    Wrap,
};
use rustc_hash::FxHashMap;

/// Follows a walk through a kernel in program order.
pub(crate) trait Tracker {
    /// Before an instruction, and before any region in it.
    fn before(&mut self, _: &Kernel, _: &Inst) {}
    /// On entering a construct's first or second region.
    fn enter(&mut self, _: &Kernel, _: &Inst, _position: usize) {}
    /// On leaving that region.
    fn leave(&mut self) {}
    /// After an instruction.
    fn after(&mut self, _: &Kernel, _: &Inst) {}
}

impl Tracker for () {}

/// After this many walks, loop parameters that still change are given up on, and after twice as many all are, so that
/// the time stays linear.
const MAX_WALKS: usize = 12;

/// What holds of a loop's parameter in every round.
#[derive(Clone, Copy, PartialEq)]
struct Invariant {
    bounds: Bounds,
    never_falls: bool,
    never_rises: bool,
}

pub(crate) struct Knowledge {
    shapes: Shapes,
    /// By value; narrowed by the conditions in force.
    bounds: Vec<Bounds>,
    narrowed: Vec<(Value, Bounds)>,
    facts: Facts,
    /// Those of branches, not of checks.
    conditions: Vec<(Value, bool)>,
    /// The lengths of the three lists above at the start of each open region.
    marks: Vec<[usize; 3]>,
    definitions: FxHashMap<Value, (Pure, Values, Wrap)>,
    forms: FxHashMap<Value, Linear>,
    arrivals: FxHashMap<Label, Vec<Bounds>>,
    loop_params: FxHashMap<Label, Values>,
    invariants: FxHashMap<Value, Invariant>,
    walks: usize,
    changed: bool,
}

impl Knowledge {
    /// Settles the loops' invariants. The result is ready to track a walk from the kernel's start.
    pub fn new(kernel: &Kernel) -> Self {
        let mut knowledge = Self {
            shapes: Shapes::new(&kernel.body),
            bounds: kernel.values.iter().map(|&(ty, source)| leaf_bounds(kernel, ty, source)).collect(),
            narrowed: Vec::new(),
            facts: Facts::default(),
            conditions: Vec::new(),
            marks: Vec::new(),
            definitions: FxHashMap::default(),
            forms: FxHashMap::default(),
            arrivals: FxHashMap::default(),
            loop_params: FxHashMap::default(),
            invariants: FxHashMap::default(),
            walks: 0,
            changed: true,
        };
        let indices = (0..).map(Value).zip(&kernel.values);
        let indices: FxHashMap<_, _> = indices
            .filter_map(
                |(value, &(_, source))| if let Source::Index(index) = source { Some((index, value)) } else { None },
            )
            .collect();
        for axis in Axis::ALL {
            if let [Some(&block), Some(&count)] =
                [Index::Block(axis), Index::BlockCount(axis)].map(|index| indices.get(&index))
            {
                knowledge.order(block, 1, count, Reach::Tight);
            }
        }
        while std::mem::take(&mut knowledge.changed) {
            knowledge.walks += 1;
            knowledge.mark();
            knowledge.walk(kernel, &kernel.body);
            knowledge.leave();
        }
        knowledge
    }

    fn walk(&mut self, kernel: &Kernel, region: &[Inst]) {
        for inst in region {
            self.before(kernel, inst);
            for (position, inner) in inst.op.regions().enumerate() {
                self.enter(kernel, inst, position);
                self.walk(kernel, inner);
                self.leave();
            }
            self.after(kernel, inst);
        }
    }

    /// The bounds of a visible value here.
    pub fn bounds(&self, value: Value) -> Bounds {
        let own = self.bounds[value.index()];
        self.forms.get(&value).map_or(own, |form| own.meet(form.bounds(&self.bounds)))
    }

    /// The bounds of a construct's result or a loop's parameter, also before the walk gets to it.
    pub fn bounds_at_definition(&self, value: Value) -> Bounds {
        self.bounds[value.index()]
    }

    /// How a pure result was computed.
    pub fn definition(&self, value: Value) -> Option<(Pure, &[Value], Wrap)> {
        self.definitions.get(&value).map(|(op, args, wrap)| (*op, &args[..], *wrap))
    }

    /// The pointer that this one is an offset from, and each index with its stride.
    pub fn trace(&self, mut pointer: Value) -> (Value, Vec<(Value, u64)>) {
        let mut steps = Vec::new();
        while let Some((Pure::Offset { stride }, &[base, index], _)) = self.definition(pointer) {
            steps.push((index, stride));
            pointer = base;
        }
        (pointer, steps)
    }

    /// An integer as a sum of others.
    pub fn linear(&self, value: Value) -> Linear {
        match self.bounds[value.index()].constant() {
            Some(constant) => Linear::constant(constant),
            None => self.forms.get(&value).cloned().unwrap_or_else(|| Linear::value(value)),
        }
    }

    /// The bounds of a sum here.
    pub fn bounds_of(&self, sum: &Linear) -> Bounds {
        sum.bounds(&self.bounds)
    }

    /// Sums with `value` in them that the program keeps from being negative, and may bring to zero.
    pub fn limits(&self, value: Value) -> impl Iterator<Item = &Linear> {
        self.facts.limits(value)
    }

    /// The branch conditions on the way here, outermost first, and the value that each has.
    pub fn conditions(&self) -> &[(Value, bool)] {
        &self.conditions
    }

    /// `a - b`
    fn difference(&self, a: Value, b: Value) -> Option<Linear> {
        self.linear(a).add_scaled(-1, &self.linear(b))
    }

    /// Whether `a <= b` is sure, for integers of up to 64 bits.
    pub fn at_most(&self, a: Value, b: Value) -> bool {
        self.bounds(a).hi <= self.bounds(b).lo
            || self.difference(b, a).is_some_and(|gap| self.facts.prove(&gap, &self.bounds))
    }

    /// A sum that is non-negative exactly when the condition has this value.
    pub fn margin(&self, kernel: &Kernel, condition: Value, truth: bool) -> Option<Linear> {
        match self.definition(condition)? {
            (Pure::Unary(Unary::Not), &[opposite], _) => self.margin(kernel, opposite, !truth),
            (Pure::Compare(Compare::Lt), &[a, b], _) if tracked(kernel.ty(a)).is_some() => {
                let gap = if truth { self.difference(b, a)?.plus(-1) } else { self.difference(a, b)? };
                Some(gap.tightened(&self.bounds))
            }
            _ => None,
        }
    }

    /// The value that a condition is sure to have here.
    pub fn decide(&self, kernel: &Kernel, condition: Value) -> Option<bool> {
        if let Some(known) = self.bounds[condition.index()].constant() {
            return Some(known != 0);
        }
        let proved = |truth: &bool| {
            self.margin(kernel, condition, *truth).is_some_and(|margin| self.facts.prove(&margin, &self.bounds))
        };
        [true, false].into_iter().find(proved)
    }

    fn mark(&mut self) {
        self.marks.push([self.narrowed.len(), self.facts.len(), self.conditions.len()]);
    }

    fn narrow(&mut self, value: Value, by: Bounds) {
        let old = self.bounds[value.index()];
        self.narrowed.push((value, old));
        self.bounds[value.index()] = old.meet(by);
    }

    fn add_fact(&mut self, fact: Option<Linear>, reach: Reach) {
        let Some(fact) = fact.map(|fact| fact.tightened(&self.bounds)) else { return };
        let most = fact.bounds(&self.bounds).hi;
        for &(value, factor) in &fact.terms {
            // No term can be further from its best than the whole sum can be above zero.
            let (own, slack) = (self.bounds[value.index()], most / i128::from(factor.abs()));
            self.narrow(
                value,
                if factor > 0 { Bounds::new(own.hi - slack, own.hi) } else { Bounds::new(own.lo, own.lo + slack) },
            );
        }
        self.facts.push(fact, reach);
    }

    /// Learns that `a + gap <= b`.
    fn order(&mut self, a: Value, gap: i128, b: Value, reach: Reach) {
        let (low, high) = (self.bounds(a), self.bounds(b));
        self.add_fact(self.difference(b, a).map(|difference| difference.plus(-gap)), reach);
        self.narrow(a, Bounds { hi: high.hi - gap, ..Bounds::ANY });
        self.narrow(b, Bounds { lo: low.lo + gap, ..Bounds::ANY });
    }

    fn assume(&mut self, kernel: &Kernel, condition: Value, truth: bool, reach: Reach) {
        let mut pending = vec![(condition, truth)];
        while let Some((condition, truth)) = pending.pop() {
            if self.bounds[condition.index()].constant().is_some() {
                continue;
            }
            self.narrow(condition, Bounds::new(truth.into(), truth.into()));
            self.conditions.extend((reach == Reach::Tight).then_some((condition, truth)));
            match self.definition(condition) {
                Some((Pure::Unary(Unary::Not), &[opposite], _)) => pending.push((opposite, !truth)),
                Some((Pure::Binary(op), &[a, b], _)) if op == if truth { Binary::And } else { Binary::Or } => {
                    pending.extend([(b, truth), (a, truth)]);
                }
                Some((Pure::Compare(op), &[a, b], _)) if tracked(kernel.ty(a)).is_some() => match (op, truth) {
                    (Compare::Lt, true) => self.order(a, 1, b, reach),
                    (Compare::Lt, false) => self.order(b, 0, a, reach),
                    (Compare::Eq, true) => self.assume_equal(a, b, reach),
                    (Compare::Eq, false) if self.bounds(a).hi <= self.bounds(b).lo => self.order(a, 1, b, reach),
                    (Compare::Eq, false) if self.bounds(b).hi <= self.bounds(a).lo => self.order(b, 1, a, reach),
                    _ => {}
                },
                _ => {}
            }
        }
    }

    fn assume_equal(&mut self, a: Value, b: Value, reach: Reach) {
        self.order(a, 0, b, reach);
        self.order(b, 0, a, reach);
        if let Some((Pure::Binary(Binary::And), &[whole, mask], _)) = self.definition(a)
            && let (Some(mask), Some(0)) = (self.bounds(mask).constant(), self.bounds(b).constant())
        {
            self.narrow(whole, Bounds::ANY.aligned(mask.trailing_ones()));
        }
    }

    fn define_pure(&mut self, kernel: &Kernel, op: Pure, args: &[Value], result: Value) {
        let (ty, mut wrap) = (kernel.ty(result), Wrap::default());
        self.forms.remove(&result);
        let all_tracked = args.iter().all(|&arg| tracked(kernel.ty(arg)).is_some());
        let bounds = match (op, args, tracked(ty).filter(|_| all_tracked)) {
            (Pure::Select, &[_, a, b], _) => self.bounds(a).join(self.bounds(b)),
            (Pure::Offset { stride }, &[pointer, index], _) => {
                Bounds::ANY.aligned(self.bounds(pointer).zeros.min(self.bounds(index).zeros + stride.trailing_zeros()))
            }
            (Pure::Unary(op), &[a], Some(scalar)) => Bounds::unary(op, self.bounds(a), scalar),
            (Pure::Binary(op), &[a, b], Some(scalar)) => match Bounds::exact(op, self.bounds(a), self.bounds(b)) {
                Some(exact) => self.define_arithmetic(op, [a, b], exact, result, scalar, &mut wrap),
                None => Bounds::binary(op, self.bounds(a), self.bounds(b), scalar),
            },
            (Pure::Compare(op), &[a, b], Some(_)) => {
                let (a, b) = (self.bounds(a), self.bounds(b));
                match op {
                    Compare::Lt => Bounds::new((a.hi < b.lo).into(), (a.lo < b.hi).into()),
                    Compare::Eq => Bounds::new(
                        (a.constant().is_some() && a.constant() == b.constant()).into(),
                        (a.lo <= b.hi && b.lo <= a.hi).into(),
                    ),
                    _ => Bounds::of_type(ty),
                }
            }
            (Pure::Convert | Pure::Bitcast, &[a], Some(scalar)) => {
                if self.bounds(a).fits(scalar) {
                    self.forms.insert(result, self.linear(a));
                }
                self.bounds(a).wrapped(scalar)
            }
            _ => Bounds::of_type(ty),
        };
        self.bounds[result.index()] = bounds;
        self.definitions.insert(result, (op, args.into(), wrap));
        if let (Pure::Binary(op), &[a, b]) = (op, args)
            && let Some(scalar) = tracked(ty).filter(|scalar| scalar.is_int())
        {
            self.relate(op, a, b, result, scalar);
        }
    }

    fn define_arithmetic(
        &mut self,
        op: Binary,
        [a, b]: [Value; 2],
        mut exact: Bounds,
        result: Value,
        scalar: Scalar,
        wrap: &mut Wrap,
    ) -> Bounds {
        if op == Binary::Sub && exact.lo < 0 && self.at_most(b, a) {
            exact = exact.meet(Bounds { lo: 0, ..Bounds::ANY });
        }
        if !exact.fits(scalar) {
            return exact.wrapped(scalar);
        }
        // Where no sign bit is set, both readings of the bits agree.
        let positive = Bounds::new(0, (scalar.mask() >> 1) as i128);
        let both = [self.bounds(a), self.bounds(b), exact].iter().all(|bounds| bounds.within(positive));
        *wrap = Wrap { never_unsigned: both || !scalar.is_signed(), never_signed: both || scalar.is_signed() };
        let (left, right) = (self.linear(a), self.linear(b));
        let form = match op {
            Binary::Add => left.add_scaled(1, &right),
            Binary::Sub => left.add_scaled(-1, &right),
            _ => right.terms.is_empty().then(|| left.scaled(right.constant)).flatten(),
        };
        self.forms.extend(form.map(|form| (result, form)));
        exact
    }

    /// Learns how a result that is no sum compares with its operands.
    fn relate(&mut self, op: Binary, a: Value, b: Value, result: Value, scalar: Scalar) {
        let natural = self.bounds(a).lo >= 0 && self.bounds(b).lo >= 0;
        let divisor = match (op, self.bounds(b).constant()) {
            (Binary::Div, Some(divisor @ 1..)) => Some(divisor),
            (Binary::Shr, Some(count)) if (0..scalar.bits().into()).contains(&count) => Some(1 << count),
            _ => None,
        };
        match op {
            _ if natural && let Some(divisor) = divisor => {
                let remainder = self.linear(a).add_scaled(-divisor, &self.linear(result));
                let room =
                    remainder.as_ref().and_then(|remainder| Linear::constant(divisor - 1).add_scaled(-1, remainder));
                [room, remainder].into_iter().for_each(|fact| self.add_fact(fact, Reach::Loose));
            }
            Binary::Min => [a, b].into_iter().for_each(|operand| self.order(result, 0, operand, Reach::Tight)),
            Binary::Max => [a, b].into_iter().for_each(|operand| self.order(operand, 0, result, Reach::Tight)),
            Binary::Rem if natural => self.order(result, 1, b, Reach::Tight),
            Binary::And | Binary::Div | Binary::Shr | Binary::SaturatingSub if natural => {
                self.order(result, 0, a, Reach::Loose)
            }
            Binary::SaturatingAdd if natural => self.order(a, 0, result, Reach::Loose),
            _ => {}
        }
    }

    /// Weakens a parameter's invariant so that it allows `value`, which enters the loop or follows a round of it.
    fn carry(&mut self, kernel: &Kernel, param: Value, value: Value, entering: bool) {
        let ty = kernel.ty(param);
        let is_int = tracked(ty).is_some_and(Scalar::is_int);
        let first = Invariant { bounds: self.bounds(value), never_falls: is_int, never_rises: is_int };
        let old = *self.invariants.entry(param).or_insert(first);
        let mut new = Invariant {
            bounds: old.bounds.widen(first.bounds, ty),
            never_falls: old.never_falls && (entering || self.at_most(param, value)),
            never_rises: old.never_rises && (entering || self.at_most(value, param)),
        };
        if self.walks > if new == old { 2 * MAX_WALKS } else { MAX_WALKS } {
            new = Invariant { bounds: Bounds::of_type(ty), never_falls: false, never_rises: false };
        }
        self.changed |= new != old;
        self.invariants.insert(param, new);
    }
}

impl Tracker for Knowledge {
    fn before(&mut self, kernel: &Kernel, inst: &Inst) {
        let args = &inst.args[..];
        let bounds = match &inst.op {
            Op::Pure(op, _) => return self.define_pure(kernel, *op, args, inst.results[0]),
            Op::If { .. } | Op::Block { .. } => return,
            Op::Loop { label, params, .. } => {
                self.loop_params.insert(*label, params.clone());
                return params.iter().zip(args).for_each(|(&param, &first)| self.carry(kernel, param, first, true));
            }
            Op::Continue(label) => {
                let params = self.loop_params[label].clone();
                return params.iter().zip(args).for_each(|(&param, &next)| self.carry(kernel, param, next, false));
            }
            Op::Break(label) => {
                let passed: Vec<_> = args.iter().map(|&arg| self.bounds(arg)).collect();
                let arrivals = self.arrivals.entry(*label).or_insert_with(|| passed.clone());
                return arrivals.iter_mut().zip(passed).for_each(|(arrived, passed)| *arrived = arrived.join(passed));
            }
            Op::Local { align, .. } => Some(Bounds::ANY.aligned(align.trailing_zeros())),
            // The lanes that take part came the same way, so what holds of this lane's operand holds of theirs.
            Op::Plane(PlaneOp::Shuffle(_) | PlaneOp::First) => Some(self.bounds(args[1])),
            _ => None,
        };
        for &result in &inst.results {
            self.bounds[result.index()] = bounds.unwrap_or(Bounds::of_type(kernel.ty(result)));
        }
    }

    fn enter(&mut self, kernel: &Kernel, construct: &Inst, position: usize) {
        self.mark();
        if let Op::If { .. } = construct.op {
            self.assume(kernel, construct.args[0], position == 0, Reach::Tight);
        }
        for param in construct.op.params() {
            self.bounds[param.index()] = self.invariants[param].bounds;
        }
        for (&param, &first) in construct.op.params().iter().zip(&construct.args) {
            let invariant = self.invariants[&param];
            if invariant.never_falls {
                self.order(first, 0, param, Reach::Tight);
            }
            if invariant.never_rises {
                self.order(param, 0, first, Reach::Tight);
            }
        }
    }

    fn leave(&mut self) {
        let [narrowed, facts, conditions] = self.marks.pop().unwrap_or_default();
        self.narrowed.drain(narrowed..).rev().for_each(|(value, old)| self.bounds[value.index()] = old);
        self.facts.truncate(facts);
        self.conditions.truncate(conditions);
    }

    fn after(&mut self, kernel: &Kernel, inst: &Inst) {
        if let (Op::Check(_), false) = (&inst.op, kernel.perseveres) {
            self.assume(kernel, inst.args[0], true, Reach::Loose);
        }
        let Some(label) = inst.op.label() else { return };
        let mut arrivals = self.arrivals.remove(&label).unwrap_or_default().into_iter();
        for &result in &inst.results {
            self.bounds[result.index()] = arrivals.next().unwrap_or(Bounds::of_type(kernel.ty(result)));
        }
        if let Op::If { then, otherwise, .. } = &inst.op
            && let [from_then, from_otherwise] = [then, otherwise].map(|arm| self.shapes.reaches(arm, label))
            && from_then != from_otherwise
        {
            self.assume(kernel, inst.args[0], from_then, Reach::Tight);
        }
    }
}

fn leaf_bounds(kernel: &Kernel, ty: Type, source: Source) -> Bounds {
    match source {
        Source::Constant(constant) => Bounds::of_constant(constant),
        Source::Param(position) => {
            let facts = kernel.params[position as usize].facts;
            let range = facts.magnitude.greatest().map_or(Bounds::ANY, |greatest| Bounds::new(0, greatest.into()));
            Bounds::of_type(ty).meet(range).aligned(facts.trailing_zeros.into())
        }
        Source::Index(index) => {
            let range = kernel.geometry.range(kernel.target, index);
            Bounds::new((*range.start()).into(), (*range.end()).into())
        }
        Source::Shared { align, .. } | Source::Table { align, .. } => Bounds::ANY.aligned(align.trailing_zeros()),
        Source::Inst | Source::Unspecified => Bounds::of_type(ty),
    }
}
