//! Methods of the standard traits, for whatever type has them.

use super::MethodCall;
use crate::{
    Flow,
    lower::{Lowering, Place, Val},
    syntax::Operator,
    types::{Head, Kind, Std, Ty},
};

impl Lowering {
    pub(super) fn trait_method(&mut self, call: &MethodCall) -> Flow<Option<Val>> {
        let (name, place) = (call.name, &call.place);
        let named =
            |operators: &[Operator], name| operators.iter().copied().find(|own| own.method_and_trait().0 == name);
        Ok(Some(match (name, &call.args[..]) {
            ("clone", []) if call.result.pointee().is_some() => {
                self.read(&call.written).and_then(|val| self.coerce(val, &call.result))?
            }
            ("clone", []) => self.duplicate(place, true)?,
            ("into", []) => self.read(&call.written).and_then(|val| self.convert_into(val, &call.result))?,
            ("try_into", []) => return self.read(&call.written).and_then(|val| self.try_convert(val, &call.result)),
            ("into_iter", []) => self.read(&call.written).and_then(|val| self.iterator(val))?,
            ("neg", []) => self.read(&call.written).and_then(|val| self.negate(val))?,
            ("not", []) => self.read(&call.written).and_then(|val| self.not(val))?,
            // An iterator's comparisons take the other by value, and compare the items.
            ("cmp" | "partial_cmp" | "eq" | "ne" | "lt" | "le" | "gt" | "ge", [_])
                if self.is_iterator(place.ty())? && place.ty().std().is_some()
                    || call.args[0].ty.pointee().is_none() =>
            {
                return Ok(None);
            }
            ("cmp" | "partial_cmp", [other]) => self.ordering(place.clone(), other.clone().into(), name)?,
            ("min" | "max", [other]) => {
                self.read(&call.written).and_then(|own| self.extreme(name, own, other.clone()))?
            }
            ("clamp", [least, most]) if place.ty().scalar().is_some_and(|scalar| scalar.is_int()) => {
                return self.inherent_method(&MethodCall {
                    args: vec![least.clone(), most.clone()],
                    result: call.result.clone(),
                    written: place.clone(),
                    place: place.clone(),
                    ..*call
                });
            }
            (_, [other]) if let Some(operator) = named(&Operator::COMPARISONS, name) => {
                self.compare(operator, place.clone(), other.clone().into()).map(|value| self.val(value))?
            }
            (_, [other]) if let Some(operator) = named(&Operator::ARITHMETIC, name) => {
                self.read(&call.written).and_then(|own| self.operate(operator, own, other.clone()))?
            }
            (_, [other])
                if let Some(operator) =
                    name.strip_suffix("_assign").and_then(|name| named(&Operator::ARITHMETIC, name)) =>
            {
                self.spill(place.clone()).and_then(|to| self.update_with(operator, to, other.clone()))?
            }
            _ => return Ok(None),
        }))
    }

    /// `Ord::min` or `Ord::max`. Of equal values, the first is the least and the second the greatest.
    pub(super) fn extreme(&mut self, name: &str, first: Val, second: Val) -> Flow<Val> {
        if first.ty.scalar().is_some_and(|scalar| scalar.is_int())
            && let Some(val) = self.int_method(name, &[first.parts[0], second.parts[0]])?
        {
            return Ok(val);
        }
        // An `Ord` without `#[device]` may have its own `min` and `max`.
        if let Some(head) = first.ty.head()
            && !head.derives("Ord")
            && self.overload("cmp", &first.ty, &first.ty)?.is_none()
        {
            return self.refuse_operator("Ord", &first.ty);
        }
        let descending = self.compare(Operator::Lt, second.clone().into(), first.clone().into())?;
        self.choose(name, descending, first, second)
    }

    /// A copy, or with `cloned` what `Clone` gives.
    pub(super) fn duplicate(&mut self, place: &Place, cloned: bool) -> Flow<Val> {
        if !cloned || self.clones_by_copying(place.ty())? {
            return self.read(place);
        }
        let ty = place.ty();
        if let Some(clone) = self.unary_overload("clone", ty)? {
            let reference = self.borrow(place.clone(), false)?;
            return self.call(clone, vec![reference]);
        }
        let field = |this: &mut Self, position| {
            let field = this.field(place, position);
            this.duplicate(&field, true)
        };
        match &ty.kind {
            &Kind::Array(_, len) => self.array_from(ty, len, |this, index| {
                this.element_at(place, index).and_then(|own| this.duplicate(&own, true))
            }),
            Kind::Record(head, _) if head.derives("Clone") && head.is_enum() => self.scope(|this, done| {
                for variant in 0..head.variants().len() {
                    let chosen = this.is_variant(place, variant)?;
                    this.when(chosen, |this| {
                        let fields =
                            head.fields_of(variant).map(|position| field(this, position)).collect::<Flow<_>>()?;
                        this.variant(ty, variant, fields).and_then(|val| this.leave(done, val))
                    })?;
                }
                this.read(place)
            }),
            Kind::Record(head, fields) if head.derives("Clone") => {
                let fields = (0..fields.len()).map(|position| field(self, position).map(Some)).collect::<Flow<_>>()?;
                self.assemble(ty.clone(), fields)
            }
            _ => self.refuse_operator("Clone", ty),
        }
    }

    fn clones_by_copying(&mut self, ty: &Ty) -> Flow<bool> {
        match &ty.kind {
            Kind::Array(element, _) => self.clones_by_copying(element),
            Kind::Record(head, fields) if head.derives("Clone") => {
                fields.iter().try_fold(true, |all, field| Ok(all && self.clones_by_copying(field)?))
            }
            Kind::Record(..) => Ok(false),
            _ => Ok(true),
        }
    }

    /// What `Default` gives.
    pub(super) fn default(&mut self, ty: &Ty) -> Flow<Val> {
        if let Some(default) = self.unary_overload("default", ty)? {
            return self.call(default, Vec::new());
        }
        match &ty.kind {
            &Kind::Scalar(scalar) => {
                Ok(Val { ty: ty.clone(), parts: [self.b.filler(scalar.into())].into_iter().collect() })
            }
            Kind::Array(element, len) => self.array_from(ty, *len, |this, _| this.default(element)),
            Kind::Record(Head::Std(Std::Option), _) => self.variant(ty, 0, Vec::new()),
            Kind::Record(head @ Head::User(_, shape), _) if head.is_enum() && head.derives("Default") => {
                let chosen = shape
                    .declaration()
                    .and_then(|own| own.variants.iter().position(|variant| own.default == variant.name));
                chosen.map_or_else(|| self.stale(), Ok).and_then(|variant| self.variant(ty, variant, Vec::new()))
            }
            Kind::Record(head, fields) if head.derives("Default") && !head.is_enum() => {
                let fields = fields.iter().map(|field| self.default(field).map(Some)).collect::<Flow<_>>()?;
                self.assemble(ty.clone(), fields)
            }
            _ => self.refuse_operator("Default", ty),
        }
    }
}
