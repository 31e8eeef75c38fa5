//! Branches and loops. CubeCL has made `break` and `terminate!` into flags already.

use super::{Control, CubeValue, Importer, Op, Parts, Result};
use biplane_ir::{Binary, Compare, Constant, Label, Region, Type, Unary, Unroll, Value};
use cubecl_core::ir::{
    dialect::branch::{IfOp, RangeLoopOp, SwitchOp, WhileOp},
    pliron::{basic_block::BasicBlock, context::Ptr, linked_list::ContainsLinkedList},
};
use smallvec::smallvec;

pub(super) type Block = Ptr<BasicBlock>;

impl Importer<'_> {
    /// Imports a block's operations, and gives the operands of its terminator.
    pub(super) fn block(&mut self, block: Block) -> Result<Vec<CubeValue>> {
        for ptr in block.deref(self.ctx).iter(self.ctx) {
            let op = Op::new(self.ctx, ptr);
            if let ("branch", "yield" | "condition" | "return") = op.words() {
                return Ok(op.operands);
            }
            if !is_pure(&op) {
                self.locate(&op);
            }
            let parts = if self.terminates(&op) {
                self.b.jump_out(Label::KERNEL, &[]);
                Parts::new()
            } else if is_pure(&op) || self.demand(ptr).is_some() {
                self.operation(&op)?
            } else {
                self.only_if_active(|this| this.operation(&op))?
            };
            self.values.extend(op.result.map(|result| (result, parts)));
        }
        Ok(Vec::new())
    }

    /// Whether this is `terminate!`, which proves more as a jump than as a flag.
    fn terminates(&self, op: &Op) -> bool {
        self.control == Control::Branches && op.name == "memory.store" && op.operands.first() == self.running.as_ref()
    }

    pub(super) fn branch(&mut self, op: &Op) -> Result<()> {
        let ctx = self.ctx;
        match op.words().1 {
            "if" => {
                let branch: IfOp = op.typed(ctx)?;
                self.choose(op, &[(self.number(op, 0)?, branch.then_block(ctx))], branch.else_block(ctx))
            }
            "switch" => {
                let (switch, value) = (op.typed::<SwitchOp>(ctx)?, self.number(op, 0)?);
                let mut arms = Vec::new();
                for (case, block) in switch.cases(ctx) {
                    let case = self.like(value, case.value().to_i128() as u128);
                    arms.push((self.b.compare(Compare::Eq, value, case), block));
                }
                self.choose(op, &arms, switch.default_block(ctx))
            }
            "range_loop" => {
                let range: RangeLoopOp = op.typed(ctx)?;
                let bounds = [self.number(op, 0)?, self.number(op, 1)?, self.number(op, 2)?];
                self.count(Some(op), bounds, |this, index| {
                    this.values.insert(range.iter_var(ctx), smallvec![index]);
                    this.block(range.loop_body(ctx)).map(drop)
                })
            }
            "while" => {
                let repeat: WhileOp = op.typed(ctx)?;
                let test = |this: &mut Self| match this.block(repeat.before_block(ctx))?[..] {
                    [condition] => Ok(this.parts(condition)?[0]),
                    _ => op.malformed("has no condition"),
                };
                self.repeat(Some(op), test, |this| this.block(repeat.after_block(ctx)).map(drop))
            }
            "unreachable" => {
                self.b.unreachable();
                Ok(())
            }
            _ => op.uncovered(),
        }
    }

    /// Runs the arm whose condition holds, of which there is one at most, or else the last block.
    fn choose(&mut self, op: &Op, arms: &[(Value, Block)], otherwise: Block) -> Result<()> {
        if self.demand(op.ptr).is_some() {
            return self.choose_by_masks(arms, otherwise);
        }
        let label = self.b.label();
        let arm = |this: &mut Self, block| {
            this.region(|this| this.block(block).map(|_| this.b.jump_out(label, &[]))).map(|(region, ())| region)
        };
        if let &[(condition, then)] = arms {
            let regions = [arm(self, then)?, arm(self, otherwise)?];
            self.b.if_else(label, condition, regions, &[]);
            return Ok(());
        }
        let (body, ()) = self.region(|this| {
            for &(condition, block) in arms {
                let then = arm(this, block)?;
                this.b.if_then(condition, then);
            }
            this.block(otherwise).map(|_| this.b.jump_out(label, &[]))
        })?;
        self.b.block(label, body, &[]);
        Ok(())
    }

    /// Runs `body` with each number from a start, by a step, that is below an end. `op` is the loop, if it is CubeCL's.
    pub(super) fn count(
        &mut self,
        op: Option<&Op>,
        [start, end, step]: [Value; 3],
        body: impl FnOnce(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        let (scalar, counter) = (self.scalar(start), self.variable(start));
        let [end, step] = [end, step].map(|bound| self.convert(bound, scalar));
        let test = |this: &mut Self| {
            let index = this.b.load(counter, scalar);
            Ok(this.b.compare(Compare::Lt, index, end))
        };
        self.repeat(op, test, |this| {
            let index = this.b.load(counter, scalar);
            body(this, index)?;
            let next = this.b.binary(Binary::Add, index, step);
            this.b.store(counter, next);
            Ok(())
        })
    }

    /// Runs `body` for as long as `test` gives true. `op` is the loop, if it is CubeCL's.
    pub(super) fn repeat(
        &mut self,
        op: Option<&Op>,
        test: impl FnOnce(&mut Self) -> Result<Value>,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (label, outside) = (self.b.label(), self.active);
        // With masks, a thread that is done goes round with the others.
        let company = op.and_then(|op| self.demand(op.ptr)).map(|scope| (scope, self.variable(outside)));
        let (round, ()) = self.region(|this| {
            if let Some((_, going)) = company {
                this.active = this.b.load(going, Type::BOOL);
            }
            let mut goes_on = test(this)?;
            if let Some((scope, going)) = company {
                this.active = this.and_active(goes_on);
                let active = this.active;
                this.b.store(going, active);
                goes_on = this.any(scope, active);
            }
            let (ends, leave) = (this.b.unary(Unary::Not, goes_on), this.b.region(|b| b.jump_out(label, &[])));
            this.b.if_then(ends, leave);
            body(this).map(|()| this.b.jump_back(label))
        })?;
        self.b.repeat(label, round, Unroll::Auto, &[]);
        self.active = outside;
        Ok(())
    }

    /// What `run` gives if the condition holds, and else zeros.
    pub(super) fn guarded(&mut self, condition: Value, run: impl FnOnce(&mut Self) -> Result<Parts>) -> Result<Parts> {
        if self.b.kernel().truth(condition) == Some(true) {
            return run(self);
        }
        let label = self.b.label();
        let (then, parts) = self.region(|this| run(this).inspect(|parts| this.b.jump_out(label, parts)))?;
        let types: Vec<_> = parts.iter().map(|&part| self.b.kernel().ty(part)).collect();
        let otherwise = self.b.region(|b| {
            let zeros: Parts = types.iter().map(|&ty| b.filler(ty)).collect();
            b.jump_out(label, &zeros);
        });
        Ok(self.b.if_else(label, condition, [then, otherwise], &types))
    }

    /// Does something if the condition holds.
    pub(super) fn when(&mut self, condition: Value, run: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.guarded(condition, |this| run(this).map(|()| Parts::new())).map(drop)
    }

    fn region<T>(&mut self, fill: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Region, T)> {
        self.b.open_region();
        let result = fill(self)?;
        Ok((self.b.close_region(), result))
    }

    /// A pointer to a new variable with this value.
    pub(super) fn variable(&mut self, value: Value) -> Value {
        let ty = self.b.kernel().ty(value);
        let variable = self.b.local(ty.bytes().into(), ty.align());
        self.b.store(variable, value);
        variable
    }

    /// A constant of the same type as a number.
    pub(super) fn like(&mut self, number: Value, bits: u128) -> Value {
        let scalar = self.scalar(number);
        self.b.constant(Constant::new(scalar, bits))
    }
}

/// Whether a thread can run the operation with no harm where it would not have.
fn is_pure(op: &Op) -> bool {
    match op.words() {
        ("cube", name) => name != "printf",
        ("memory", name) => matches!(name, "index" | "declare_variable"),
        (dialect, _) => matches!(dialect, "builtin" | "math" | "cmp" | "bitwise" | "composite" | "vector" | "spirv"),
    }
}
