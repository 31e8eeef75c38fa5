//! Tests that can be made before a loop or a launch, and that hold only if a check in it always passes.

use super::{Knowledge, Linear, Variance};
use crate::{Binary, Kernel, Pure, Value};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// The most values that one search tries to replace by their limits.
const MAX_STEPS: usize = 32;
/// A wider interval comes from a type or a launch fact, not from the program, and would make a useless forecast.
const MAX_INTERVAL: i128 = 1 << 20;
const MAX_STEP_BITS: u32 = 16;

/// All its values are invariant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Forecast {
    /// Unless each of these conditions has its value, the check is never reached.
    pub guards: SmallVec<[(Value, bool); 2]>,
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Test {
    Holds(Value),
    /// The most by which the check can miss is not above zero.
    NoExcess(Ceiling),
}

/// `sum + Σ factor × part`, in exact arithmetic. The factors are positive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ceiling {
    pub sum: Linear,
    pub parts: Vec<(i64, Part)>,
}

/// Where the check is reached, no operand here is negative, and no divisor is zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Part {
    Product([Ceiling; 2]),
    Quotient(Ceiling, Linear),
}

/// What some code does not change.
pub(crate) struct Invariants {
    pub variance: Variance,
    /// How many branch conditions were in force at its start.
    outer_conditions: usize,
    /// Whether forecasts may have quotients, which are too dear for threads.
    pub may_divide: bool,
}

impl Invariants {
    /// `knowledge` has come to the start of the code.
    pub fn new(variance: Variance, knowledge: &Knowledge) -> Self {
        Self { variance, outer_conditions: knowledge.conditions().len(), may_divide: false }
    }

    /// Forecasts that together imply `ok` at the point that `knowledge` has come to.
    pub fn forecast(&self, kernel: &Kernel, knowledge: &Knowledge, ok: Value) -> Option<Vec<Forecast>> {
        let is_whole = |condition: Value| {
            knowledge.definition(condition).is_none_or(|(op, ..)| !matches!(op, Pure::Unary(_) | Pure::Binary(_)))
        };
        let conditions = knowledge.conditions()[self.outer_conditions..].iter().rev().take(MAX_STEPS).copied();
        let guards: SmallVec<_> =
            conditions.filter(|&(condition, _)| !self.variance.varies(condition) && is_whole(condition)).collect();
        let (mut pending, mut forecasts) = (vec![ok], Vec::new());
        while let Some(condition) = pending.pop() {
            let test = match knowledge.definition(condition) {
                Some((Pure::Binary(Binary::And), parts, _)) if forecasts.len() + pending.len() < MAX_STEPS => {
                    pending.extend(parts);
                    continue;
                }
                _ if !self.variance.varies(condition) => Test::Holds(condition),
                _ => Test::NoExcess(
                    self.excess(knowledge, knowledge.margin(kernel, condition, true)?, &mut { MAX_STEPS })?,
                ),
            };
            forecasts.push(Forecast { guards: guards.clone(), test });
        }
        Some(forecasts)
    }

    /// The most that `-margin` can be.
    fn excess(&self, knowledge: &Knowledge, margin: Linear, steps: &mut usize) -> Option<Ceiling> {
        let variant = margin.terms.iter().copied().filter(|term| self.variance.varies(term.0));
        // The value with the longest limit goes first, because that limit may cover others too.
        let Some((value, factor)) =
            variant.max_by_key(|term| knowledge.limits(term.0).next().map(|limit| limit.terms.len()))
        else {
            return Some(Ceiling { sum: margin.scaled(-1)?, parts: Vec::new() });
        };
        *steps = steps.checked_sub(1)?;
        let by_limit = |limit: &Linear, steps: &mut usize| {
            let rest = margin.eliminate(value, limit).filter(|_| factor.checked_rem(limit.factor(value)) == Some(0))?;
            self.excess(knowledge, rest, steps)
        };
        let last_multiple = knowledge
            .limits(value)
            .next()
            .filter(|_| factor < 0)
            .and_then(|limit| self.last_multiple(knowledge, value, limit));
        if last_multiple.is_none()
            && let Some(ceiling) = knowledge.limits(value).find_map(|limit| by_limit(limit, steps))
        {
            return Some(ceiling);
        }
        if factor < 0
            && let Some((scale, part)) = last_multiple.or_else(|| Some((1, self.part(knowledge, value, steps)?)))
            && let Some(mut ceiling) =
                self.excess(knowledge, margin.add_scaled((-factor).into(), &Linear::value(value))?, steps)
        {
            ceiling.parts.push((-factor * scale, part));
            return Some(ceiling);
        }
        let bounds = knowledge.bounds(value);
        let worst = Some(if factor > 0 { bounds.lo } else { bounds.hi }).filter(|worst| worst.abs() < MAX_INTERVAL)?;
        by_limit(&Linear::value(value).plus(-worst).scaled(factor.signum().into())?, steps)
    }

    /// For a counter that moves in steps of a power of two: the step, and how many whole steps its limit allows.
    fn last_multiple(&self, knowledge: &Knowledge, value: Value, limit: &Linear) -> Option<(i64, Part)> {
        let (bounds, end) = (knowledge.bounds(value), limit.add_scaled(1, &Linear::value(value))?);
        let zeros = bounds.zeros.min(MAX_STEP_BITS);
        let gains = self.may_divide && bounds.lo >= 0 && zeros > knowledge.bounds_of(&end).zeros;
        (gains && end.terms.iter().all(|term| !self.variance.varies(term.0))).then(|| {
            (1 << zeros, Part::Quotient(Ceiling { sum: end, parts: Vec::new() }, Linear::constant(1 << zeros)))
        })
    }

    /// The most that a product or quotient of values that are not negative can be. Wrapping only makes it less.
    fn part(&self, knowledge: &Knowledge, value: Value, steps: &mut usize) -> Option<Part> {
        let (Pure::Binary(op), &[a, b], _) = knowledge.definition(value)? else { return None };
        let mut greatest = |value: Value| self.excess(knowledge, knowledge.linear(value).scaled(-1)?, steps);
        let (left, right) = (knowledge.bounds(a), knowledge.bounds(b));
        match op {
            _ if left.lo < 0 || right.lo < 0 => None,
            Binary::Mul => Some(Part::Product([greatest(a)?, greatest(b)?])),
            _ if !self.may_divide => None,
            Binary::Div if !self.variance.varies(b) => Some(Part::Quotient(greatest(a)?, Linear::value(b))),
            Binary::Shr => {
                // A count that the type masks would shift less.
                let count = right.constant().filter(|&count| count < 64 && left.hi >> count > 0)?;
                Some(Part::Quotient(greatest(a)?, Linear::constant(1 << count)))
            }
            _ => None,
        }
    }
}

impl Forecast {
    /// Takes in another that differs only by a constant, and tells whether it did.
    pub fn absorb(&mut self, other: &Self) -> bool {
        match (&mut self.test, &other.test) {
            _ if self.guards != other.guards => false,
            (Test::NoExcess(kept), Test::NoExcess(new))
                if (&kept.sum.terms, &kept.parts) == (&new.sum.terms, &new.parts) =>
            {
                kept.sum.constant = kept.sum.constant.max(new.sum.constant);
                true
            }
            (kept, new) => kept == new,
        }
    }
}
