//! Assignment, plain and compound.

use super::{Lowering, Memory, Place, Val, loan::unchain};
use crate::{
    Flow,
    description::Fact,
    syntax::{Expr, Kind, Operator, Probe},
};

impl Lowering {
    fn assignee(&mut self, place: &'static Expr) -> Flow<Memory> {
        self.place(place, true).and_then(|place| self.spill(place))
    }

    pub(super) fn assign(&mut self, place: &'static Expr, value: &'static Expr) -> Flow<Val> {
        let val = self.expr(value)?;
        let to = self.assignee(place)?;
        if let (&Expr(_, Kind::Variable(variable)), fields) = unchain(place) {
            self.note_change(self.frame.function.variable(variable), &fields)?;
        }
        self.write(&to, val).map(|()| self.unit())
    }

    /// `place += value` and its kin. Rust evaluates the value first only where both are primitives.
    pub(super) fn update(
        &mut self,
        operator: Operator,
        place: &'static Expr,
        value: &'static Expr,
        primitives: Option<Probe>,
    ) -> Flow<Val> {
        let value_first = primitives.is_none_or(|probe| matches!(self.frame.function.fact(probe), Fact::Flag(true)));
        let (val, to) = if value_first {
            (self.expr(value)?, self.assignee(place)?)
        } else {
            let to = self.assignee(place)?;
            (self.expr(value)?, to)
        };
        self.update_with(operator, to, val)
    }

    pub fn update_with(&mut self, operator: Operator, to: Memory, val: Val) -> Flow<Val> {
        let (method, name) = operator.method_and_trait();
        if let Some(overload) = self.overload(&format!("{method}_assign"), &to.ty, &val.ty)? {
            return self.call(overload, vec![to.reference(), val]);
        }
        if to.ty.scalar().is_none() {
            return self.refuse_operator(&format!("{name}Assign"), &to.ty);
        }
        let (old, operand) = (self.read_scalar(&Place::Memory(to.clone()))?, self.scalar(val)?);
        let new = self.arithmetic(operator, old, operand)?;
        self.b.store(to.pointer, new);
        Ok(self.unit())
    }
}
