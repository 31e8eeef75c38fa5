//! Expressions that give values.

use super::{Lowering, Place, Val};
use crate::{
    Flow, Stop,
    syntax::{Expr, Kind, Probe},
    types::{self, Head, Std, Ty},
};

/// The most expressions inside each other, counting through calls.
const MAX_DEPTH: usize = 2048;
/// The most expressions, and the most IR values, once every call is inlined.
const MAX_SIZE: usize = 2_000_000;

impl Lowering {
    pub fn expr(&mut self, expr: &'static Expr) -> Flow<Val> {
        self.nested(expr, |this| this.value(expr))
    }

    /// Lowers a part of an expression at its place in the source, within the limits.
    pub(super) fn nested<T>(&mut self, expr: &Expr, lower: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<T> {
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        let result = self.at(expr.0, |this| {
            this.limit(this.depth, MAX_DEPTH, "expressions inside each other")?;
            this.limit(this.steps.max(this.b.kernel().value_count()), MAX_SIZE, "operations once calls are inlined")?;
            lower(this)
        });
        self.depth -= 1;
        result
    }

    pub(super) fn exprs(&mut self, exprs: &'static [Expr]) -> Flow<Vec<Val>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn value(&mut self, expr: &'static Expr) -> Flow<Val> {
        match &expr.1 {
            Kind::Literal(literal, ty) => self.literal(*literal, ty),
            Kind::Text(text) => self.record(Head::Text(text), Vec::new()),
            Kind::Function(site) => self.function_item(site),
            Kind::Variable(_) | Kind::Constant(_) | Kind::Deref(_) | Kind::Field(..) | Kind::Index(..) => {
                self.named_place(expr, false).and_then(|place| self.read(&place))
            }
            Kind::Negate(operand) => self.expr(operand).and_then(|val| self.negate(val)),
            Kind::Not(operand) => self.expr(operand).and_then(|val| self.not(val)),
            Kind::Borrow { mutable, place } => self.place(place, *mutable).and_then(|own| self.borrow(own, *mutable)),
            Kind::Binary(operator, left, right) => self.binary(*operator, left, right),
            Kind::And(first, second) => self.logical(first, false, second),
            Kind::Or(first, second) => self.logical(first, true, second),
            Kind::Assign(place, value) => self.assign(place, value),
            Kind::Update(operator, place, value, primitives) => self.update(*operator, place, value, *primitives),
            Kind::Cast(operand, ty) => self.expr(operand).and_then(|val| self.cast(val, *ty)),
            Kind::Tuple(fields) if fields.is_empty() => Ok(self.unit()),
            Kind::Tuple(fields) => self.exprs(fields).and_then(|fields| self.record(Head::Tuple, fields)),
            Kind::Array(elements, ty) => self.array(elements, *ty),
            Kind::Repeat(element, ty) => self.repeated(element, *ty),
            Kind::Range { start, end, inclusive } => self.range(start.as_deref(), end.as_deref(), *inclusive),
            Kind::Construct { ty, name, fields, rest } => self.construct(*ty, name, fields, rest.as_deref()),
            Kind::Call(callee, args) => self.call_expr(callee, args),
            Kind::Method(site, receiver, args) => self.method_expr(site, receiver, args),
            Kind::Iterate { name, result, iterator, args } => self.iterate_expr(name, *result, iterator, args),
            Kind::Closure(closure) => self.closure(closure),
            _ => self.control(expr),
        }
    }

    fn control(&mut self, expr: &'static Expr) -> Flow<Val> {
        match &expr.1 {
            Kind::Block(statements, tail) => self.block(statements, tail.as_deref()),
            Kind::Labelled(target, body) => self.labelled(*target, body),
            Kind::If(condition, then, otherwise) => self.if_else(condition, then, otherwise.as_deref()),
            Kind::Match(value, arms) => self.match_arms(value, arms),
            Kind::Loop { target, unroll, condition, body } => {
                self.while_loop(*target, *unroll, condition.as_deref(), body)
            }
            Kind::For { target, unroll, pattern, source, body } => {
                self.for_loop((*target, *unroll), pattern, source, body)
            }
            Kind::Break(target, value) => {
                self.optional(value.as_deref()).and_then(|val| self.leave(self.target(*target)?, val))
            }
            Kind::Continue(target) => match self.frame.skips.get(target) {
                Some(&skip) => self.leave(skip, self.unit()),
                None => self.again(self.target(*target)?),
            },
            Kind::Return(value) => self.optional(value.as_deref()).and_then(|val| self.return_with(val)),
            Kind::Try(operand) => self.expr(operand).and_then(|val| self.question_mark(val)),
            Kind::Assert(ok, message) => {
                self.condition(ok).and_then(|ok| self.assert(ok, message)).map(|()| self.unit())
            }
            Kind::Print { is_error, message } => self.print(*is_error, message).map(|()| self.unit()),
            Kind::Panic(message) => {
                let never = self.b.constant(false);
                self.assert(never, message).and(Err(Stop::Diverged))
            }
            _ => self.stale(),
        }
    }

    fn logical(&mut self, first: &'static Expr, settles: bool, second: &'static Expr) -> Flow<Val> {
        let boolean = |this: &mut Self, expr| this.expr(expr).and_then(|val| this.scalar(val));
        let first = boolean(self, first)?;
        self.short_circuit(first, settles, |this| boolean(this, second)).map(|value| self.val(value))
    }

    fn array(&mut self, elements: &'static [Expr], ty: Option<Probe>) -> Flow<Val> {
        let elements = self.exprs(elements)?;
        let declared = ty.map(|ty| self.probed(ty)).transpose()?;
        let ty = match (declared, elements.first()) {
            (Some(ty), first) if ty.known || first.is_none() => ty,
            (_, Some(first)) => Ty::new(types::Kind::Array(first.ty.clone(), elements.len() as u64)),
            _ => return self.stale(),
        };
        self.assemble(ty, elements.into_iter().map(Some).collect())
    }

    fn repeated(&mut self, element: &'static Expr, ty: Probe) -> Flow<Val> {
        let (element, declared) = (self.expr(element)?, self.probed(ty)?);
        let types::Kind::Array(wanted, len) = &declared.kind else { return self.stale() };
        let element = self.coerce(element, wanted)?;
        self.filled(element, *len)
    }

    /// `[element; len]`
    pub fn filled(&mut self, element: Val, len: u64) -> Flow<Val> {
        let ty = Ty::new(types::Kind::Array(element.ty.clone(), len));
        if ty.parts.is_some() {
            return self.assemble(ty, vec![Some(element); len as usize]);
        }
        let (array, len) = (self.allocate(&ty), self.b.constant(len));
        self.count_up(len, |this, index| {
            let to = this.element(&array, index);
            this.write(&to, element)
        })?;
        Ok(Val { ty, parts: [array.pointer].into_iter().collect() })
    }

    fn range(&mut self, start: Option<&'static Expr>, end: Option<&'static Expr>, inclusive: bool) -> Flow<Val> {
        let mut fields = start.into_iter().chain(end).map(|bound| self.expr(bound)).collect::<Flow<Vec<_>>>()?;
        let std = match (start.is_some(), end.is_some(), inclusive) {
            (true, true, false) => Std::Range,
            (true, true, true) => Std::RangeInclusive,
            (true, false, _) => Std::RangeFrom,
            (false, true, false) => Std::RangeTo,
            (false, true, true) => Std::RangeToInclusive,
            (false, false, _) => Std::RangeFull,
        };
        if std == Std::RangeInclusive {
            let exhausted = self.b.constant(false);
            fields.push(self.val(exhausted));
        }
        self.std(std, fields)
    }

    fn construct(
        &mut self,
        ty: Probe,
        name: &str,
        fields: &'static [(String, Expr)],
        rest: Option<&'static Expr>,
    ) -> Flow<Val> {
        let given =
            fields.iter().map(|(name, value)| Ok((name.as_str(), self.expr(value)?))).collect::<Flow<Vec<_>>>()?;
        let rest = rest.map(|rest| self.place(rest, false)).transpose()?;
        let declared = self.probed(ty)?;
        self.construct_from(&declared, name, given, rest)
    }

    pub(super) fn construct_from(
        &mut self,
        declared: &Ty,
        name: &str,
        mut given: Vec<(&str, Val)>,
        rest: Option<Place>,
    ) -> Flow<Val> {
        let (head, variant) = self.variant_named(declared, name)?;
        let mut types = declared.fields().to_vec();
        let mut members = Vec::new();
        for (position, field) in head.fields_of(variant).zip(head.variants()[variant].fields) {
            let val = match (given.iter().position(|(name, _)| name == field), &rest) {
                (Some(found), _) => self.coerce(given.swap_remove(found).1, &types[position])?,
                (None, Some(rest)) => self.read_field(rest, position)?,
                (None, None) => return self.refuse(format!("`{name}` is a function: give it a lowercase name")),
            };
            // A closure's type is known from its value alone.
            types[position] = val.ty.clone();
            members.push(val);
        }
        let ty = if declared.known { declared.clone() } else { Ty::new(types::Kind::Record(head.clone(), types)) };
        if head.is_enum() {
            self.variant(&ty, variant, members)
        } else {
            self.assemble(ty, members.into_iter().map(Some).collect())
        }
    }

    /// Which variant of a type a name means; for a struct, its only one.
    pub(super) fn variant_named(&self, ty: &Ty, name: &str) -> Flow<(Head, usize)> {
        let Some(head) = ty.head().filter(|head| !head.variants().is_empty()) else {
            return self.refuse_type("use the fields of", ty);
        };
        match head.variants().iter().position(|variant| !head.is_enum() || variant.name == name) {
            Some(variant) => Ok((head.clone(), variant)),
            None => {
                self.refuse(format!("`{ty}` has no variant `{name}`. In kernels, call variants by their own names"))
            }
        }
    }
}
