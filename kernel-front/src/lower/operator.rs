//! Arithmetic and casts, as a release build of Rust does them.

use super::{Lowering, Place, Val, constant::literal_of};
use crate::{
    Describer, Flow,
    shape::Form,
    syntax::{Expr, Kind, LiteralType, Operator, Probe},
    types::{Head, Ty},
};
use biplane_ir::{Binary, Compare, Constant, Say, Scalar, Unary, Value};

/// Whether `half` computes with this type by way of `f32`.
pub(crate) fn is_half(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::F16 | Scalar::BF16)
}

fn peeled(ty: &Ty) -> &Ty {
    ty.pointee().map_or(ty, peeled)
}

impl Lowering {
    /// The user's implementation of a standard trait's method.
    pub fn overload(&mut self, method: &str, own: &Ty, other: &Ty) -> Flow<Option<Describer>> {
        if peeled(own).scalar().is_some() && peeled(other).scalar().is_some() {
            return Ok(None);
        }
        self.world.overload(&self.b, method, [own, other])
    }

    /// The same for a trait with one operand.
    pub fn unary_overload(&mut self, method: &str, own: &Ty) -> Flow<Option<Describer>> {
        if own.scalar().is_some() { Ok(None) } else { self.overload(method, own, &self.unit.clone()) }
    }

    pub(super) fn binary(&mut self, operator: Operator, left: &'static Expr, right: &'static Expr) -> Flow<Val> {
        let compares = Operator::COMPARISONS.contains(&operator);
        if let Kind::Literal(literal, LiteralType::OfOther) = right.1 {
            let left = self.expr(left)?;
            let Some(scalar) = peeled(&left.ty).scalar() else {
                return self.refuse(format!(
                    "kernels cannot tell the type of a literal beside this `{}`. Give it a suffix",
                    left.ty
                ));
            };
            let (left, right) = (self.scalar(left)?, self.b.constant(literal_of(literal, scalar)));
            let value = if compares {
                self.compare_scalars(operator, left, right)
            } else {
                self.arithmetic(operator, left, right)?
            };
            return Ok(self.val(value));
        }
        if !compares {
            let (left, right) = (self.expr(left)?, self.expr(right)?);
            return self.operate(operator, left, right);
        }
        let mut left = self.place(left, false)?;
        if left.ty().scalar().is_some() {
            left = self.read(&left)?.into();
        }
        let right = self.place(right, false)?;
        self.compare(operator, left, right).map(|value| self.val(value))
    }

    /// An operator that is no comparison.
    pub fn operate(&mut self, operator: Operator, left: Val, right: Val) -> Flow<Val> {
        if peeled(&left.ty).scalar().is_some() && peeled(&right.ty).scalar().is_some() {
            let (left, right) = (self.scalar(left)?, self.scalar(right)?);
            return self.arithmetic(operator, left, right).map(|value| self.val(value));
        }
        let (method, name) = operator.method_and_trait();
        match self.overload(&method, &left.ty, &right.ty)? {
            Some(overload) => self.call(overload, vec![left, right]),
            None => self.refuse_operator(&format!("{name}<{}>", right.ty), &left.ty),
        }
    }

    pub fn arithmetic(&mut self, operator: Operator, left: Value, mut right: Value) -> Flow<Value> {
        let scalar = self.scalar_of(left);
        if is_half(scalar) {
            let [left, right] = [left, right].map(|value| self.b.convert(value, Scalar::F32));
            return self.arithmetic(operator, left, right).map(|value| self.b.convert(value, scalar));
        }
        let op = match operator {
            Operator::Add => Binary::Add,
            Operator::Sub => Binary::Sub,
            Operator::Mul => Binary::Mul,
            Operator::Div => Binary::Div,
            Operator::Rem => Binary::Rem,
            Operator::BitAnd => Binary::And,
            Operator::BitOr => Binary::Or,
            Operator::BitXor => Binary::Xor,
            Operator::Shl => Binary::Shl,
            Operator::Shr => Binary::Shr,
            _ => return self.stale(),
        };
        match op {
            Binary::Shl | Binary::Shr => right = self.convert(right, scalar),
            Binary::Div | Binary::Rem if scalar.is_int() => self.check_division(op, left, right)?,
            Binary::Rem => return self.library_scalar(scalar, "rem", &[left, right]),
            _ => {}
        }
        Ok(self.b.binary(op, left, right))
    }

    /// Whether the divisor is not zero, and whether the quotient fits.
    pub fn division_is_defined(&mut self, left: Value, right: Value) -> [Value; 2] {
        let (scalar, zero) = (self.scalar_of(left), self.like(left, 0));
        let nonzero = self.b.compare(Compare::Ne, right, zero);
        if !scalar.is_signed() || self.known(right).is_some_and(|bits| bits != scalar.mask()) {
            return [nonzero, self.b.constant(true)];
        }
        let (least, minus_one) = (self.like(left, 1 << (scalar.bits() - 1)), self.like(left, u128::MAX));
        let (a, b) = (self.b.compare(Compare::Ne, left, least), self.b.compare(Compare::Ne, right, minus_one));
        [nonzero, self.b.binary(Binary::Or, a, b)]
    }

    pub fn check_division(&mut self, op: Binary, left: Value, right: Value) -> Flow<()> {
        let messages = if op == Binary::Div {
            ["attempt to divide by zero", "attempt to divide with overflow"]
        } else {
            [
                "attempt to calculate the remainder with a divisor of zero",
                "attempt to calculate the remainder with overflow",
            ]
        };
        let conditions = self.division_is_defined(left, right);
        conditions.into_iter().zip(messages).try_for_each(|(ok, message)| self.check(ok, &[Say::Text(message)]))
    }

    pub fn negate(&mut self, val: Val) -> Flow<Val> {
        self.prefix(val, "Neg", |this, value| match this.scalar_of(value) {
            scalar if is_half(scalar) => {
                let bits = this.b.bitcast(value, Scalar::U16);
                let flipped = this.b.binary_with(Binary::Xor, bits, 0x8000);
                this.b.bitcast(flipped, scalar)
            }
            _ => this.b.unary(Unary::Neg, value),
        })
    }

    pub fn not(&mut self, val: Val) -> Flow<Val> {
        self.prefix(val, "Not", |this, value| this.b.unary(Unary::Not, value))
    }

    fn prefix(&mut self, val: Val, name: &str, builtin: impl FnOnce(&mut Self, Value) -> Value) -> Flow<Val> {
        if peeled(&val.ty).scalar().is_some() {
            let value = self.scalar(val).map(|value| builtin(self, value))?;
            return Ok(self.val(value));
        }
        match self.unary_overload(&name.to_lowercase(), &val.ty)? {
            Some(overload) => self.call(overload, vec![val]),
            None => self.refuse_operator(name, &val.ty),
        }
    }

    /// `value as to`, with the half types going by way of `f32`.
    pub fn convert(&mut self, mut value: Value, to: Scalar) -> Value {
        let from = self.scalar_of(value);
        if from == to {
            return value;
        }
        if (is_half(from) || is_half(to)) && from != Scalar::F32 && to != Scalar::F32 {
            value = self.b.convert(value, Scalar::F32);
        }
        self.b.convert(value, to)
    }

    pub(super) fn cast(&mut self, val: Val, to: Probe) -> Flow<Val> {
        let to = self.probed(to)?;
        let value = match (val.ty.head(), to.scalar()) {
            (_, None) if to.known => return self.conform(val, &to),
            (_, None) => return self.refuse_type("cast to", &to),
            (None, Some(to)) => self.scalar(val).map(|value| self.convert(value, to))?,
            (Some(Head::User(_, shape)), Some(to)) if let Form::Enum(_, discriminants) = &shape.form => {
                self.discriminant(&val.clone().into(), discriminants, to)?
            }
            _ => return self.refuse_type("cast", &val.ty),
        };
        Ok(self.val(value))
    }

    /// The number that an enum without fields casts to.
    pub(super) fn discriminant(&mut self, place: &Place, discriminants: &[i128], to: Scalar) -> Flow<Value> {
        let mut value = self.scalar_field(place, 0).map(|tag| self.convert(tag, to))?;
        for (variant, &discriminant) in discriminants.iter().enumerate() {
            if discriminant != variant as i128 {
                let own = self.b.constant(Constant::new(to, discriminant as u128));
                value = self.is_variant(place, variant).map(|chosen| self.b.select(chosen, own, value))?;
            }
        }
        Ok(value)
    }

    /// `From` and `Into`.
    pub fn convert_into(&mut self, val: Val, to: &Ty) -> Flow<Val> {
        if val.ty == *to {
            return Ok(val);
        }
        if let (Some(_), Some(to)) = (val.ty.scalar(), to.scalar()) {
            let value = self.convert(val.parts[0], to);
            return Ok(self.val(value));
        }
        if *to == Ty::option(val.ty.clone()) {
            return self.some(val);
        }
        // An array and a tuple of the same members have the same parts.
        let is_tuple_of = |tuple: &Ty, array: &Ty| {
            let alike = tuple.fields().iter().all(|field| Some(field) == array.element());
            matches!(tuple.head(), Some(Head::Tuple)) && !tuple.fields().is_empty() && alike && array.parts.is_some()
        };
        if is_tuple_of(to, &val.ty) || is_tuple_of(&val.ty, to) {
            return Ok(Val { ty: to.clone(), ..val });
        }
        match self.overload("from", to, &val.ty)? {
            Some(overload) => self.call(overload, vec![val]),
            None => self.refuse_operator(&format!("From<{}>", val.ty), to),
        }
    }
}
