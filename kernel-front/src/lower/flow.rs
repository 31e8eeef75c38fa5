//! Structured control flow in the IR: branches, loops, and the places where paths join.
//!
//! A function that takes a closure is compiled once for each caller, so it leaves all that it can to ones that take none.

use super::{Lowering, Val};
use crate::{
    Flow, Stop,
    error::reached,
    types::{Kind, Ty},
};
use biplane_ir::{Binary, Compare, Label, MAX_NESTING, Op, Region, Scalar, Type, Unroll, Value, Values};

/// A construct that can be left with a value.
#[derive(Clone, Copy)]
pub(crate) struct Exit(usize);

pub(super) struct Join {
    label: Label,
    uses: usize,
    /// The value of the latest jump here, with the type of all.
    last: Option<Val>,
}

/// The length of the array that a type refers to. It is passed along, in case another path gives a slice.
fn array_behind(ty: &Ty) -> Option<u64> {
    if let Kind::Array(_, len) = ty.pointee()?.kind { Some(len) } else { None }
}

impl Lowering {
    /// Starts a construct, and its first region.
    fn open_exit(&mut self) -> Flow<Exit> {
        self.limit(self.exits.len() + 1, MAX_NESTING, "branches, loops and calls inside each other")?;
        let label = self.b.label();
        self.exits.push(Join { label, uses: 0, last: None });
        self.b.open_region();
        Ok(Exit(self.exits.len() - 1))
    }

    /// Ends the innermost construct; `emit` appends its instruction.
    fn close_exit(&mut self, emit: impl FnOnce(&mut Self, Label, &[Type]) -> Values) -> Flow<Val> {
        let Some(Join { label, last, .. }) = self.exits.pop() else { return self.stale() };
        let Some(Val { ty, .. }) = last else {
            emit(self, label, &[]);
            self.b.unreachable();
            return Err(Stop::Diverged);
        };
        let mut types = ty.ir_types();
        types.extend(array_behind(&ty).map(|_| Type::from(Scalar::U64)));
        let mut parts = emit(self, label, &types);
        parts.truncate(ty.part_count());
        Ok(Val { ty, parts })
    }

    /// Jumps out of a construct with its value.
    pub fn leave<T>(&mut self, exit: Exit, mut val: Val) -> Flow<T> {
        if let Some(Val { mut ty, .. }) = self.exits[exit.0].last.clone() {
            if ty != val.ty
                && let Some(element) = ty.pointee().and_then(Ty::element)
            {
                let same = self.coerce(val, &ty)?;
                if same.ty != ty {
                    ty = Ty::new(Kind::Slice(element.clone())).reference();
                }
                val = same;
            }
            val = self.conform(val, &ty)?;
        }
        let mut parts = val.parts.clone();
        parts.extend(array_behind(&val.ty).map(|len| self.b.constant(len)));
        let join = &mut self.exits[exit.0];
        self.b.jump_out(join.label, &parts);
        join.uses += 1;
        join.last = Some(val);
        Err(Stop::Diverged)
    }

    /// Starts the next round of a loop.
    pub fn again<T>(&mut self, exit: Exit) -> Flow<T> {
        self.b.jump_back(self.exits[exit.0].label);
        Err(Stop::Diverged)
    }

    /// Ends a region, which leaves `exit` with its value.
    fn close_arm(&mut self, exit: Exit, val: Flow<Val>) -> Flow<Region> {
        reached(val.and_then(|val| self.leave::<()>(exit, val)))?;
        Ok(self.b.close_region())
    }

    /// Code that can be left early. It costs no instruction where it is not.
    pub fn scope(&mut self, body: impl FnOnce(&mut Self, Exit) -> Flow<Val>) -> Flow<Val> {
        let exit = self.open_exit()?;
        let val = body(self, exit);
        self.close_scope(exit, val)
    }

    fn close_scope(&mut self, exit: Exit, val: Flow<Val>) -> Flow<Val> {
        let mut region = self.close_arm(exit, val)?;
        let Join { label, uses, .. } = self.exits[exit.0];
        let at_end = matches!(region.last().map(|inst| &inst.op), Some(Op::Break(target)) if *target == label);
        if uses > usize::from(at_end) {
            return self.close_exit(|this, label, types| this.b.block(label, region, types));
        }
        region.truncate(region.len() - usize::from(at_end));
        self.b.append(region);
        self.exits.pop().and_then(|join| join.last).ok_or(Stop::Diverged)
    }

    /// `if condition { then } else { otherwise }`. Where the condition is a constant, the other arm is not lowered.
    pub fn branch(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Flow<Val>,
        otherwise: impl FnOnce(&mut Self) -> Flow<Val>,
    ) -> Flow<Val> {
        match self.known(condition) {
            Some(0) => otherwise(self),
            Some(_) => then(self),
            None => {
                let exit = self.open_exit()?;
                let val = then(self);
                let first = self.close_arm(exit, val)?;
                self.b.open_region();
                let val = otherwise(self);
                self.close_branch(exit, condition, first, val)
            }
        }
    }

    fn close_branch(&mut self, exit: Exit, condition: Value, first: Region, val: Flow<Val>) -> Flow<Val> {
        let arms = [first, self.close_arm(exit, val)?];
        self.close_exit(|this, label, types| this.b.if_else(label, condition, arms, types))
    }

    fn empty_arm(&mut self) -> Flow<Val> {
        Ok(self.unit())
    }

    pub fn when(&mut self, condition: Value, then: impl FnOnce(&mut Self) -> Flow<()>) -> Flow<()> {
        self.branch(condition, |this| then(this).and(this.empty_arm()), Self::empty_arm).map(drop)
    }

    pub fn unless(&mut self, condition: Value, otherwise: impl FnOnce(&mut Self) -> Flow<()>) -> Flow<()> {
        self.branch(condition, Self::empty_arm, |this| otherwise(this).and(this.empty_arm())).map(drop)
    }

    /// Leaves a construct without a value, unless the condition holds.
    pub fn leave_unless(&mut self, condition: Value, exit: Exit) -> Flow<()> {
        self.unless(condition, |this| this.leave(exit, this.unit()))
    }

    /// `first && second`, or with `settles` true `first || second`.
    pub fn short_circuit(
        &mut self,
        first: Value,
        settles: bool,
        second: impl FnOnce(&mut Self) -> Flow<Value>,
    ) -> Flow<Value> {
        let second = |this: &mut Self| second(this).map(|value| this.val(value));
        let settled = |this: &mut Self| {
            let value = this.b.constant(settles);
            Ok(this.val(value))
        };
        let val = if settles { self.branch(first, settled, second) } else { self.branch(first, second, settled) }?;
        Ok(val.parts[0])
    }

    /// A loop that runs `round` until it leaves.
    pub fn repeat(&mut self, unroll: Unroll, round: impl FnOnce(&mut Self, Exit) -> Flow<()>) -> Flow<Val> {
        let exit = self.open_exit()?;
        self.loops.push(self.steps);
        let outcome = round(self, exit);
        self.close_loop(exit, unroll, outcome)
    }

    fn close_loop(&mut self, exit: Exit, unroll: Unroll, outcome: Flow<()>) -> Flow<Val> {
        let val = outcome.and_then(|()| self.again(exit));
        let body = self.close_arm(exit, val)?;
        self.loops.pop();
        self.close_exit(|this, label, types| this.b.repeat(label, body, unroll, types))
    }

    /// `for index in 0..count`
    pub fn count_up(&mut self, count: Value, round: impl FnOnce(&mut Self, Value) -> Flow<()>) -> Flow<()> {
        let zero = self.b.constant(0_u64);
        let counter = self.cell(zero);
        let round = |this: &mut Self, exit| {
            let index = this.b.load(counter, Scalar::U64);
            let more = this.b.compare(Compare::Lt, index, count);
            this.leave_unless(more, exit)?;
            let next = this.b.binary_with(Binary::Add, index, 1);
            this.b.store(counter, next);
            round(this, index)
        };
        self.repeat(Unroll::Auto, round).map(drop)
    }
}
