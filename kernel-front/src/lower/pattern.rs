//! Patterns. One is first tested, which gives a boolean, and its variables are bound where that is true.

use super::{Binding, Lowering, Memory, Place, Val, constant::literal_of};
use crate::{
    Flow,
    syntax::{Bound, Expr, Kind, Mode, Operator, Pattern, Probe, Variable},
    types::{self, Head, Ty},
};
use biplane_ir::{Binary, Compare, Unary, Value};

/// The most ways in which the `|`s of one pattern can bind its variables.
const MAX_CHOICES: usize = 256;

/// Which alternative is taken of each `|` that matters, by the pattern's address.
type Choice = Vec<(*const Pattern, usize)>;

/// The outcome of testing a pattern.
pub(super) struct Matched {
    pub condition: Value,
    pattern: &'static Pattern,
    /// Each way to match, and whether it is the first that did.
    choices: Vec<(Choice, Value)>,
}

/// The ways to match, in the order in which Rust tries them; cut off past the limit.
fn choices(pattern: &Pattern, all: bool) -> Vec<Choice> {
    if let Pattern::Or(alternatives) = pattern
        && (all || pattern.binds())
    {
        let of = |(position, alternative)| {
            choices(alternative, all)
                .into_iter()
                .map(move |rest| [vec![(pattern as *const _, position)], rest].concat())
        };
        return alternatives.iter().enumerate().flat_map(of).take(MAX_CHOICES + 1).collect();
    }
    pattern.children().into_iter().fold(vec![Vec::new()], |before, child| {
        let own = choices(child, all);
        let pairs = before.iter().flat_map(|first| own.iter().map(move |second| [&first[..], second].concat()));
        pairs.take(MAX_CHOICES + 1).collect()
    })
}

fn chosen(pattern: &'static Pattern, choice: &Choice) -> &'static Pattern {
    match (pattern, choice.iter().find(|(or, _)| std::ptr::eq(*or, pattern))) {
        (Pattern::Or(alternatives), Some(&(_, position))) => chosen(&alternatives[position], choice),
        _ => pattern,
    }
}

/// Whether evaluating a guard twice is the same as evaluating it once.
fn is_repeatable(expr: &Expr) -> bool {
    match &expr.1 {
        Kind::Literal(..) | Kind::Variable(_) | Kind::Constant(_) => true,
        Kind::Not(a) | Kind::Negate(a) | Kind::Deref(a) | Kind::Field(a, _) | Kind::Cast(a, _) => is_repeatable(a),
        Kind::Binary(_, a, b) | Kind::And(a, b) | Kind::Or(a, b) | Kind::Index(a, b, _) => {
            is_repeatable(a) && is_repeatable(b)
        }
        _ => false,
    }
}

impl Lowering {
    /// Gives the value being matched one address, if a pattern borrows it mutably.
    pub(super) fn scrutinee<'a>(
        &mut self,
        place: Place,
        patterns: impl IntoIterator<Item = &'a Pattern>,
    ) -> Flow<Place> {
        if patterns.into_iter().any(Pattern::borrows_mutably) { self.spill(place).map(Place::from) } else { Ok(place) }
    }

    /// Tests a pattern and its guard. `certain` says that they are known to hold.
    pub(super) fn attempt(
        &mut self,
        pattern: &'static Pattern,
        guard: Option<&'static Expr>,
        place: &Place,
        certain: bool,
    ) -> Flow<Matched> {
        // Rust runs a guard once for each alternative that matches.
        let ways = choices(pattern, guard.is_some_and(|guard| !is_repeatable(guard)));
        self.limit(ways.len(), MAX_CHOICES, "combinations of alternatives in one pattern")?;
        let (mut condition, mut choices, count) = (self.b.constant(false), Vec::new(), ways.len());
        for choice in ways {
            let own = |this: &mut Self| {
                let fits = this.test(pattern, place.clone(), &choice)?;
                let Some(guard) = guard else { return Ok(fits) };
                this.short_circuit(fits, false, |this| {
                    this.bind(pattern, place, &choice).and_then(|()| this.condition(guard))
                })
            };
            let last = certain && choices.len() + 1 == count;
            condition = if last { self.b.constant(true) } else { self.short_circuit(condition, true, own)? };
            choices.push((choice, condition));
        }
        Ok(Matched { condition, pattern, choices })
    }

    /// Binds the variables of a pattern that matched.
    pub(super) fn bind_matched(&mut self, matched: &Matched, place: &Place) -> Flow<()> {
        if matched.choices.len() == 1 || !matched.pattern.binds() {
            return self.bind(matched.pattern, place, &matched.choices[0].0);
        }
        let mut variables = Vec::new();
        let values = self.scope(|this, done| {
            for (position, (choice, first)) in matched.choices.iter().enumerate() {
                let first = if position + 1 == matched.choices.len() { this.b.constant(true) } else { *first };
                this.when(first, |this| {
                    let mut bound = Vec::new();
                    this.bindings(matched.pattern, place.clone(), false, choice, &mut bound)?;
                    biplane_ir::sort::by_key(&mut bound, |&(variable, ..)| variable);
                    variables = bound.iter().map(|&(variable, mutable, _)| (variable, mutable)).collect();
                    let values = this.record(Head::Tuple, bound.into_iter().map(|(.., val)| val).collect())?;
                    this.leave(done, values)
                })?;
            }
            this.stale()
        })?;
        let values = Place::from(values);
        variables.into_iter().enumerate().try_for_each(|(position, (variable, mutable))| {
            self.read_field(&values, position).and_then(|val| self.declare(variable, mutable, val))
        })
    }

    /// Binds a pattern that cannot fail.
    pub(super) fn bind_value(&mut self, pattern: &'static Pattern, val: Val) -> Flow<()> {
        if let Pattern::Bind { variable, mode: mode @ (Mode::Plain | Mode::Mut), inner: None } = *pattern {
            return self.declare(variable, mode == Mode::Mut, val);
        }
        let place = self.scrutinee(val.into(), [pattern])?;
        self.attempt(pattern, None, &place, true).and_then(|matched| self.bind_matched(&matched, &place))
    }

    fn declare(&mut self, variable: Variable, mutable: bool, val: Val) -> Flow<()> {
        let place = match Place::from(val) {
            place if mutable => self.spill(place)?.into(),
            // An array gets its address once, not wherever it is indexed.
            place if place.ty().has_array => self.address(place)?.into(),
            place => place,
        };
        self.frame.variables.insert(variable, Binding { place, mutable });
        Ok(())
    }

    fn bind(&mut self, pattern: &'static Pattern, place: &Place, choice: &Choice) -> Flow<()> {
        let mut bound = Vec::new();
        self.bindings(pattern, place.clone(), false, choice, &mut bound)?;
        bound.into_iter().try_for_each(|(variable, mutable, val)| self.declare(variable, mutable, val))
    }

    /// Lists a pattern's variables and values. `behind` says that the place was reached through a reference that the
    /// pattern does not mention, which makes variables references too.
    fn bindings(
        &mut self,
        pattern: &'static Pattern,
        place: Place,
        behind: bool,
        choice: &Choice,
        bound: &mut Vec<(Variable, bool, Val)>,
    ) -> Flow<()> {
        match *chosen(pattern, choice) {
            ref pattern if !pattern.binds() => Ok(()),
            Pattern::Bind { variable, mode, ref inner } => {
                let val = match mode {
                    Mode::Plain if !behind => self.read(&place)?,
                    Mode::Mut => self.read(&place)?,
                    _ => self.borrow(place.clone(), false)?,
                };
                bound.push((variable, mode == Mode::Mut, val));
                inner.as_ref().map_or(Ok(()), |inner| self.bindings(inner, place, behind, choice, bound))
            }
            Pattern::Deref(ref inner) => {
                self.deref(&place, false).and_then(|to| self.bindings(inner, to, false, choice, bound))
            }
            _ => {
                let behind = behind || place.ty().pointee().is_some();
                let place = self.peel(place)?;
                let members = self.members(chosen(pattern, choice), &place)?;
                members.into_iter().try_for_each(|(inner, place)| self.bindings(inner, place, behind, choice, bound))
            }
        }
    }

    /// Pairs the patterns inside a tuple, struct or slice pattern with their places.
    fn members(&mut self, pattern: &'static Pattern, place: &Place) -> Flow<Vec<(&'static Pattern, Place)>> {
        let ty = place.ty();
        let positions: Vec<(&Pattern, usize)> = match pattern {
            Pattern::Slice { before, rest, after } => return self.elements(place, before, rest.as_deref(), after),
            Pattern::Tuple { name, before, after } => {
                let all = match name.as_str() {
                    "" if ty.head().is_some() => 0..ty.fields().len(),
                    _ => self.variant_named(ty, name).map(|(head, variant)| head.fields_of(variant))?,
                };
                before.iter().zip(all.clone()).chain(after.iter().zip(all.end.saturating_sub(after.len())..)).collect()
            }
            Pattern::Struct(name, fields) => {
                let (head, variant) = self.variant_named(ty, name)?;
                let declared = || head.variants()[variant].fields.iter().zip(head.fields_of(variant));
                let find =
                    |(name, inner): &'static (String, _)| Some((inner, declared().find(|(own, _)| *own == name)?.1));
                fields.iter().filter_map(find).collect()
            }
            _ => Vec::new(),
        };
        Ok(positions.into_iter().map(|(inner, position)| (inner, self.field(place, position))).collect())
    }

    fn elements(
        &mut self,
        place: &Place,
        before: &'static [Pattern],
        rest: Option<&'static Pattern>,
        after: &'static [Pattern],
    ) -> Flow<Vec<(&'static Pattern, Place)>> {
        let mut members: Vec<_> =
            before.iter().zip(0..).map(|(inner, at)| (inner, self.nth_element(place, at))).collect();
        let Some(rest) = rest else { return Ok(members) };
        let whole = self.address(place.clone())?;
        let Some(len) = self.length(&whole) else { return self.refuse_type("match the elements of", &whole.ty) };
        let (start, end) = (self.b.constant(before.len()), self.b.binary_with(Binary::Sub, len, after.len() as u128));
        let mut middle = self.indexed(&whole, (start, Some(end)));
        if let types::Kind::Array(element, len) = &whole.ty.kind {
            let ty = Ty::new(types::Kind::Array(element.clone(), len - (before.len() + after.len()) as u64));
            middle = Memory::new(ty, middle.pointer);
        }
        members.push((rest, middle.into()));
        for (inner, position) in after.iter().zip(0..) {
            let index = self.b.binary_with(Binary::Add, end, position);
            members.push((inner, self.element(&whole, index).into()));
        }
        Ok(members)
    }

    fn test(&mut self, pattern: &'static Pattern, place: Place, choice: &Choice) -> Flow<Value> {
        let pattern = chosen(pattern, choice);
        match *pattern {
            Pattern::Any | Pattern::Bind { inner: None, .. } => Ok(self.b.constant(true)),
            Pattern::Bind { inner: Some(ref inner), .. } => self.test(inner, place, choice),
            Pattern::Deref(ref inner) => self.deref(&place, false).and_then(|to| self.test(inner, to, choice)),
            Pattern::Or(ref alternatives) => alternatives.iter().try_fold(self.b.constant(false), |before, inner| {
                self.test(inner, place.clone(), choice).map(|own| self.b.binary(Binary::Or, before, own))
            }),
            Pattern::Equal(bound) => self.test_bound(Operator::Eq, place, bound),
            Pattern::Range { start, end, inclusive } => {
                let ends = [(Operator::Ge, start), (if inclusive { Operator::Le } else { Operator::Lt }, end)];
                ends.into_iter().try_fold(self.b.constant(true), |before, (operator, bound)| match bound {
                    Some(bound) => self
                        .test_bound(operator, place.clone(), bound)
                        .map(|own| self.b.binary(Binary::And, before, own)),
                    None => Ok(before),
                })
            }
            Pattern::Path(ref name, constant) => {
                let place = self.peel(place)?;
                let is_variant =
                    place.ty().head().is_some_and(|head| head.variants().iter().any(|own| own.name == name));
                match constant {
                    Some(constant) if is_variant => self.test_named_constant(place, constant),
                    Some(constant) => self.test_bound(Operator::Eq, place, Bound::Constant(constant)),
                    None if !is_variant && !place.ty().fields().is_empty() || place.ty().head().is_none() => {
                        self.refuse(format!("`{name}` is no variant of `{}`. Name constants in capitals", place.ty()))
                    }
                    _ if place.ty().fields().is_empty() => Ok(self.b.constant(true)),
                    _ => self.test_variant(&place, name),
                }
            }
            Pattern::Tuple { .. } | Pattern::Struct(..) | Pattern::Slice { .. } => {
                self.test_members(pattern, place, choice)
            }
        }
    }

    fn test_members(&mut self, pattern: &'static Pattern, place: Place, choice: &Choice) -> Flow<Value> {
        let place = self.peel(place)?;
        let outer = match (pattern, &place) {
            (Pattern::Slice { before, rest, after }, Place::Memory(Memory { len: Some(len), .. })) => {
                let needed = self.b.constant(before.len() + after.len());
                self.b.compare(if rest.is_some() { Compare::Le } else { Compare::Eq }, needed, *len)
            }
            (Pattern::Tuple { name, .. } | Pattern::Struct(name, _), _) if !name.is_empty() => {
                self.test_variant(&place, name)?
            }
            _ => self.b.constant(true),
        };
        let refutable = |inner: &Pattern| !matches!(inner, Pattern::Any | Pattern::Bind { inner: None, .. });
        if !pattern.children().into_iter().any(refutable) {
            return Ok(outer);
        }
        // Another variant's references, and elements past the end, must not be read.
        self.short_circuit(outer, false, |this| {
            this.members(pattern, &place)?.into_iter().try_fold(this.b.constant(true), |before, (inner, place)| {
                this.test(inner, place, choice).map(|own| this.b.binary(Binary::And, before, own))
            })
        })
    }

    /// A name in capitals that a variant has. It may still be a constant's, with another variant for its value.
    fn test_named_constant(&mut self, place: Place, probe: Probe) -> Flow<Value> {
        let (constant, ty) = (self.constant(probe)?, place.ty().clone());
        let constant = self.peel(constant)?;
        if ty.fields().is_empty() {
            return Ok(self.b.constant(true));
        }
        if let Some(head) = ty.head().filter(|head| head.is_enum())
            && let tag = self.scalar_field(&constant, 0)?
            && let Some(variant) = self.known(tag).map(|variant| variant as usize)
            && head.fields_of(variant).is_empty()
        {
            return self.is_variant(&place, variant);
        }
        self.compare(Operator::Eq, place, constant)
    }

    fn test_variant(&mut self, place: &Place, name: &str) -> Flow<Value> {
        let (head, variant) = self.variant_named(place.ty(), name)?;
        if head.is_enum() { self.is_variant(place, variant) } else { Ok(self.b.constant(true)) }
    }

    fn test_bound(&mut self, operator: Operator, place: Place, bound: Bound) -> Flow<Value> {
        match bound {
            Bound::Constant(probe) => self.constant(probe).and_then(|constant| self.compare(operator, place, constant)),
            Bound::Literal { negative, literal } => {
                let value = self.read_scalar(&place)?;
                let literal = self.b.constant(literal_of(literal, self.scalar_of(value)));
                let literal = if negative { self.b.unary(Unary::Neg, literal) } else { literal };
                Ok(self.compare_scalars(operator, value, literal))
            }
        }
    }
}
