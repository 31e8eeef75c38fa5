//! The checks that the host makes for a launch.

use super::{
    Invalid, Result,
    formula::{Formulas, position},
    require,
};
use crate::analysis;
use serde::{Deserialize, Serialize};

/// Bounds the depth to which a launch recurses.
const MAX_CEILINGS: usize = 256;
/// These keep a sum within `i128`.
const MAX_TERMS: usize = 64;
const MAX_FACTOR: u64 = 1 << 56;
const MAX_CONSTANT: u128 = 1 << 120;

/// A [`Precondition`](crate::Precondition).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Precondition {
    inputs: Formulas,
    forecasts: Vec<Forecast>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Forecast {
    guards: Vec<(u32, bool)>,
    test: Test,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Test {
    Holds(u32),
    /// Each comes after the operands of its parts, so that reading them needs no recursion.
    NoExcess(Vec<Ceiling>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Ceiling {
    sum: Linear,
    parts: Vec<(i64, Part)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Part {
    /// Of two operands.
    Product,
    /// Of one, by this.
    Quotient(Linear),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Linear {
    terms: Vec<(u32, i64)>,
    constant: i128,
}

impl Precondition {
    /// Converts to the format.
    pub fn of(precondition: &crate::Precondition) -> Result<Self> {
        let forecast = |forecast: &analysis::Forecast| Forecast {
            guards: forecast.guards.iter().map(|&(condition, truth)| (condition.0, truth)).collect(),
            test: match &forecast.test {
                analysis::Test::Holds(condition) => Test::Holds(condition.0),
                analysis::Test::NoExcess(ceiling) => Test::NoExcess(flatten(ceiling)),
            },
        };
        let forecasts = precondition.forecasts.iter().map(forecast).collect();
        Ok(Self { inputs: Formulas::of(&precondition.inputs)?, forecasts })
    }

    /// Whether every launch satisfies it.
    pub fn is_empty(&self) -> bool {
        self.forecasts.is_empty()
    }

    /// Converts from the format, for a kernel with so many arguments.
    pub fn read(&self, arguments: usize) -> Result<crate::Precondition> {
        let steps = self.inputs.len();
        let forecast = |Forecast { guards, test }: &Forecast| {
            let guards = guards.iter().map(|&(at, truth)| Ok((position(at, steps)?, truth))).collect::<Result<_>>()?;
            let test = match test {
                Test::Holds(at) => analysis::Test::Holds(position(*at, steps)?),
                Test::NoExcess(ceilings) => analysis::Test::NoExcess(nest(ceilings, steps)?),
            };
            Ok(analysis::Forecast { guards, test })
        };
        let forecasts = self.forecasts.iter().map(forecast).collect::<Result<_>>()?;
        Ok(crate::Precondition { inputs: self.inputs.read(arguments)?, forecasts, declined: Vec::new() })
    }
}

fn flatten(ceiling: &analysis::Ceiling) -> Vec<Ceiling> {
    let (mut all, mut parts) = (Vec::new(), Vec::new());
    for (factor, part) in &ceiling.parts {
        let (operands, part) = match part {
            analysis::Part::Product(operands) => (&operands[..], Part::Product),
            analysis::Part::Quotient(dividend, by) => (std::slice::from_ref(dividend), Part::Quotient(Linear::of(by))),
        };
        all.extend(operands.iter().flat_map(flatten));
        parts.push((*factor, part));
    }
    all.push(Ceiling { sum: Linear::of(&ceiling.sum), parts });
    all
}

fn nest(ceilings: &[Ceiling], steps: usize) -> Result<analysis::Ceiling> {
    const INVALID: Invalid = Invalid("a limit of an index");
    require(ceilings.len() <= MAX_CEILINGS, INVALID.0)?;
    let mut stack = Vec::new();
    for Ceiling { sum, parts } in ceilings {
        let mut pop = || stack.pop().ok_or(INVALID);
        let part = |(factor, part): &(i64, Part)| {
            let last = pop()?;
            Ok(match part {
                Part::Product => (*factor, analysis::Part::Product([pop()?, last])),
                Part::Quotient(by) => (*factor, analysis::Part::Quotient(last, by.read(steps)?)),
            })
        };
        let mut parts = parts.iter().rev().map(part).collect::<Result<Vec<_>>>()?;
        parts.reverse();
        stack.push(analysis::Ceiling { sum: sum.read(steps)?, parts });
    }
    stack.pop().filter(|_| stack.is_empty()).ok_or(INVALID)
}

impl Linear {
    fn of(sum: &analysis::Linear) -> Self {
        Self { terms: sum.terms.iter().map(|&(value, factor)| (value.0, factor)).collect(), constant: sum.constant }
    }

    fn read(&self, steps: usize) -> Result<analysis::Linear> {
        let has_small_terms = self.terms.iter().all(|(_, factor)| factor.unsigned_abs() <= MAX_FACTOR);
        let is_small = self.terms.len() <= MAX_TERMS && self.constant.unsigned_abs() <= MAX_CONSTANT;
        require(has_small_terms && is_small, "a sum")?;
        let terms = self.terms.iter().map(|&(at, factor)| Ok((position(at, steps)?, factor)));
        Ok(analysis::Linear { terms: terms.collect::<Result<_>>()?, constant: self.constant })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Value;

    #[test]
    fn nested_limits_come_back_in_their_order() {
        let sum = |at| analysis::Linear::value(Value(at));
        let leaf = |at| analysis::Ceiling { sum: sum(at), parts: Vec::new() };
        let inner = analysis::Ceiling { sum: sum(0), parts: vec![(2, analysis::Part::Product([leaf(1), leaf(2)]))] };
        let parts =
            vec![(3, analysis::Part::Quotient(inner, sum(3))), (5, analysis::Part::Product([leaf(4), leaf(5)]))];
        let outer = analysis::Ceiling { sum: sum(6), parts };
        let flat = flatten(&outer);
        assert_eq!(nest(&flat, 7).unwrap(), outer);
        assert!(nest(&flat, 6).is_err() && nest(&flat[1..], 7).is_err() && nest(&flat[..flat.len() - 1], 7).is_err());
    }
}
