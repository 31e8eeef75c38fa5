//! Rust's blocks, conditions, matches and loops.

use super::{Binding, Exit, Lowering, Place, Val};
use crate::{
    Flow, Stop,
    error::reached,
    syntax::{Arm, Expr, Kind, Mode, Pattern, Statement, Target},
    types::Std,
};
use biplane_ir::{Op, Unroll, Value, contains};

/// A chain of `else if` longer than this is lowered side by side, so that its length is not limited as nesting is.
const NESTED_CHAIN: usize = 8;

/// Whether a condition is more than one boolean: its parts are tested one by one, each knowing those before.
fn has_steps(condition: &Expr) -> bool {
    matches!(condition.1, Kind::And(..) | Kind::Let(..))
}

fn has_let(condition: &Expr) -> bool {
    match &condition.1 {
        Kind::And(first, second) => has_let(first) || has_let(second),
        other => matches!(other, Kind::Let(..)),
    }
}

fn unrolling(marked: bool) -> Unroll {
    if marked { Unroll::Full } else { Unroll::Auto }
}

fn has_alternatives(pattern: &Pattern) -> bool {
    matches!(pattern, Pattern::Or(_)) || pattern.children().into_iter().any(has_alternatives)
}

impl Lowering {
    pub(super) fn block(&mut self, statements: &'static [Statement], tail: Option<&'static Expr>) -> Flow<Val> {
        statements.iter().try_for_each(|statement| self.statement(statement))?;
        self.optional(tail)
    }

    pub(super) fn optional(&mut self, expr: Option<&'static Expr>) -> Flow<Val> {
        match expr {
            Some(expr) => self.expr(expr),
            None => Ok(self.unit()),
        }
    }

    fn statement(&mut self, statement: &'static Statement) -> Flow<()> {
        match statement {
            Statement::Expr(expr) => self.expr(expr).map(drop),
            Statement::Declare(at, variables) => self.at(*at, |this| {
                variables.iter().try_for_each(|&(variable, ty)| {
                    let place = this.probed(ty).map(|ty| this.allocate(&ty))?.into();
                    this.frame.variables.insert(variable, Binding { place, mutable: true });
                    Ok(())
                })
            }),
            Statement::Let { pattern, ty, value, otherwise } => self.at(value.0, |this| {
                let ty = ty.map(|ty| this.probed(ty)).transpose()?;
                if let Pattern::Bind { mode: Mode::Plain | Mode::Mut, inner: None, .. } = pattern {
                    let val = this.expr(value)?;
                    let val = if let Some(ty) = &ty { this.coerce(val, ty)? } else { val };
                    return this.bind_value(pattern, val);
                }
                let mut place = this.place(value, pattern.borrows_mutably())?;
                if let Some(ty) = ty.filter(|ty| ty != place.ty()) {
                    place = this.read(&place).and_then(|val| this.coerce(val, &ty))?.into();
                }
                let place = this.scrutinee(place, [pattern])?;
                let matched = this.attempt(pattern, None, &place, otherwise.is_none())?;
                this.unless(matched.condition, |this| this.optional(otherwise.as_deref()).map(drop))?;
                this.bind_matched(&matched, &place)
            }),
        }
    }

    pub(super) fn condition(&mut self, condition: &'static Expr) -> Flow<Value> {
        if !has_steps(condition) {
            return self.expr(condition).and_then(|val| self.scalar(val));
        }
        let truth = |this: &mut Self, value: bool| {
            let value = this.b.constant(value);
            Ok(this.val(value))
        };
        let val = self.scope(|this, done| {
            this.try_arm(done, condition, |this| truth(this, true))?;
            truth(this, false)
        })?;
        Ok(val.parts[0])
    }

    /// Leaves `fail` unless the condition holds, and binds its variables.
    fn require(&mut self, condition: &'static Expr, fail: Exit) -> Flow<()> {
        self.at(condition.0, |this| match &condition.1 {
            Kind::And(first, second) => this.require(first, fail).and_then(|()| this.require(second, fail)),
            Kind::Let(pattern, value) => {
                let place = this.place(value, pattern.borrows_mutably())?;
                let place = this.scrutinee(place, [&**pattern])?;
                let matched = this.attempt(pattern, None, &place, false)?;
                this.leave_unless(matched.condition, fail)?;
                this.bind_matched(&matched, &place)
            }
            _ => this.condition(condition).and_then(|value| this.leave_unless(value, fail)),
        })
    }

    /// Leaves `done` with the value of `then` if the condition holds, and otherwise goes on.
    fn try_arm(&mut self, done: Exit, condition: &'static Expr, then: impl FnOnce(&mut Self) -> Flow<Val>) -> Flow<()> {
        let arm = |this: &mut Self, fail| {
            this.require(condition, fail)?;
            then(this).and_then(|val| this.leave(done, val))
        };
        self.scope(arm).map(drop)
    }

    pub(super) fn if_else(
        &mut self,
        condition: &'static Expr,
        then: &'static Expr,
        otherwise: Option<&'static Expr>,
    ) -> Flow<Val> {
        let (mut arms, mut last) = (vec![(condition, then)], otherwise);
        while let Some(Expr(_, Kind::If(condition, then, otherwise))) = last {
            arms.push((condition, then));
            last = otherwise.as_deref();
        }
        if arms.len() > NESTED_CHAIN {
            return self.side_by_side(&arms, last);
        }
        match &condition.1 {
            Kind::Let(pattern, value) => {
                let place = self.place(value, pattern.borrows_mutably())?;
                let place = self.scrutinee(place, [&**pattern])?;
                let matched = self.attempt(pattern, None, &place, false)?;
                let then = |this: &mut Self| this.bind_matched(&matched, &place).and_then(|()| this.expr(then));
                self.branch(matched.condition, then, |this| this.optional(otherwise))
            }
            Kind::And(..) if otherwise.is_none() => {
                self.scope(|this, done| this.require(condition, done).and_then(|()| this.expr(then)))
            }
            Kind::And(..) => self.side_by_side(&arms[..1], otherwise),
            _ => {
                let condition = self.condition(condition)?;
                self.branch(condition, |this| this.expr(then), |this| this.optional(otherwise))
            }
        }
    }

    fn side_by_side(&mut self, arms: &[(&'static Expr, &'static Expr)], last: Option<&'static Expr>) -> Flow<Val> {
        self.scope(|this, done| {
            arms.iter().try_for_each(|&(condition, then)| this.try_arm(done, condition, |this| this.expr(then)))?;
            this.optional(last)
        })
    }

    pub(super) fn match_arms(&mut self, value: &'static Expr, arms: &'static [Arm]) -> Flow<Val> {
        let place = self.place(value, arms.iter().any(|arm| arm.pattern.borrows_mutably()))?;
        let place = self.scrutinee(place, arms.iter().map(|arm| &arm.pattern))?;
        self.scope(|this, done| {
            for (position, arm) in arms.iter().enumerate() {
                if let Some(guard) = arm.guard.as_ref().filter(|guard| has_let(guard)) {
                    this.arm_with_let(arm, guard, &place, done)?;
                    continue;
                }
                // Rust has checked that some arm matches.
                let certain = position + 1 == arms.len() && arm.guard.is_none();
                let matched = this.attempt(&arm.pattern, arm.guard.as_ref(), &place, certain)?;
                this.when(matched.condition, |this| {
                    this.bind_matched(&matched, &place)?;
                    this.expr(&arm.body).and_then(|val| this.leave(done, val))
                })?;
            }
            this.b.unreachable();
            Err(Stop::Diverged)
        })
    }

    /// An arm whose guard binds variables, so that its body goes where they are in scope.
    fn arm_with_let(&mut self, arm: &'static Arm, guard: &'static Expr, place: &Place, done: Exit) -> Flow<()> {
        if has_alternatives(&arm.pattern) {
            // Rust would run the guard again for each.
            return self.at(guard.0, |this| {
                this.refuse(
                    "in kernels, a guard with `let` cannot follow a pattern with `|`. Give each an arm of its own",
                )
            });
        }
        let matched = self.attempt(&arm.pattern, None, place, false)?;
        self.when(matched.condition, |this| {
            this.bind_matched(&matched, place)?;
            this.try_arm(done, guard, |this| this.expr(&arm.body))
        })
    }

    pub(super) fn labelled(&mut self, target: Target, body: &'static Expr) -> Flow<Val> {
        self.scope(|this, exit| {
            this.frame.targets.insert(target, exit);
            this.expr(body)
        })
    }

    /// A loop whose rounds begin with `start`, which may leave it.
    fn rounds(
        &mut self,
        target: Target,
        unroll: bool,
        body: &'static Expr,
        start: impl FnOnce(&mut Self, Exit) -> Flow<()>,
    ) -> Flow<Val> {
        self.repeat(unrolling(unroll), |this, exit| {
            this.frame.targets.insert(target, exit);
            start(this, exit)?;
            this.expr(body).map(drop)
        })
    }

    pub(super) fn while_loop(
        &mut self,
        target: Target,
        unroll: bool,
        condition: Option<&'static Expr>,
        body: &'static Expr,
    ) -> Flow<Val> {
        self.rounds(target, unroll, body, |this, exit| condition.map_or(Ok(()), |test| this.require(test, exit)))
    }

    pub(super) fn for_loop(
        &mut self,
        (target, unroll): (Target, bool),
        pattern: &'static Pattern,
        source: &'static Expr,
        body: &'static Expr,
    ) -> Flow<Val> {
        let iterator = self.expr(source).and_then(|source| self.iterator(source))?;
        let cursor = self.cursor(iterator.into(), false)?;
        if cursor.nests() {
            self.b.open_region();
            let ended = reached(self.drive(&cursor, unrolling(unroll), &mut |this, item, round| {
                this.frame.targets.insert(target, round.done);
                this.frame.skips.insert(target, round.skip);
                this.bind_value(pattern, item).and_then(|()| this.expr(body)).map(drop)
            }))?;
            self.frame.skips.remove(&target);
            let loops = self.b.close_region();
            // Lanes that work together must meet in the same round of the `for`, which only one loop gives.
            if !contains(&loops, &|inst| inst.op.is_convergent() || matches!(inst.op, Op::Assembly(_))) {
                self.b.append(loops);
                return ended.map(|()| self.unit()).ok_or(Stop::Diverged);
            }
        }
        self.rounds(target, unroll, body, |this, exit| {
            this.next(&cursor, exit).and_then(|item| this.bind_value(pattern, item))
        })
    }

    pub(super) fn target(&self, target: Target) -> Flow<Exit> {
        self.frame.targets.get(&target).copied().map_or_else(|| self.stale(), Ok)
    }

    pub(super) fn return_with<T>(&mut self, val: Val) -> Flow<T> {
        let Some((exit, ty)) = self.frame.result.clone() else { return self.stale() };
        self.coerce(val, &ty).and_then(|val| self.leave(exit, val))
    }

    /// The `?` operator.
    pub(super) fn question_mark(&mut self, val: Val) -> Flow<Val> {
        let Some((_, result)) = self.frame.result.clone() else { return self.stale() };
        let (kind, place) = (val.ty.std(), Place::from(val));
        let good = match kind {
            Some(Std::Option) => self.is_variant(&place, 1)?,
            Some(Std::Result) => self.is_variant(&place, 0)?,
            _ => return self.refuse_type("use `?` on", place.ty()),
        };
        self.unless(good, |this| {
            let early = match result.fields().get(2) {
                Some(error) => {
                    let error = this.read_field(&place, 2).and_then(|own| this.convert_into(own, error))?;
                    this.variant(&result, 1, vec![error])?
                }
                None => this.variant(&result, 0, Vec::new())?,
            };
            this.return_with(early)
        })?;
        self.read_field(&place, 1)
    }
}
