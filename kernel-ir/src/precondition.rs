//! Checks that the host makes once for a launch, in place of every thread.

use crate::{
    Value,
    analysis::{Ceiling, Forecast, Linear, Part, Test},
    formula::{Formulas, Numbers},
};
use serde::{Deserialize, Serialize};

/// The numbers of one launch.
#[derive(Clone, Copy)]
pub struct LaunchValues<'a> {
    /// The bits of the argument at a position.
    pub argument: &'a dyn Fn(usize) -> u64,
    /// Along x, y and z.
    pub blocks: [u32; 3],
}

/// What a launch must satisfy for a [prepared](crate::prepare_for) kernel to be safe. The default always holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Precondition {
    /// The values in the forecasts are positions in this list.
    pub(crate) inputs: Formulas,
    pub(crate) forecasts: Vec<Forecast>,
    /// Some that failed for the sample, so that threads make their checks.
    pub(crate) declined: Vec<Forecast>,
}

impl Precondition {
    /// Whether the launch may use the kernel. If not, it needs one that keeps its checks.
    #[inline]
    pub fn holds(&self, launch: LaunchValues<'_>) -> bool {
        self.forecasts.is_empty() || {
            let mut numbers = Numbers::new();
            self.inputs.compute(launch, &mut numbers);
            self.forecasts.iter().all(|forecast| passes(forecast, &numbers))
        }
    }

    /// Whether it holds, and preparing the kernel for this launch instead would leave no fewer checks.
    pub fn suits(&self, launch: LaunchValues<'_>) -> bool {
        let mut numbers = Numbers::new();
        self.inputs.compute(launch, &mut numbers);
        self.holds(launch) && !self.declined.iter().any(|forecast| passes(forecast, &numbers))
    }
}

pub(crate) fn passes(forecast: &Forecast, numbers: &[Option<i128>]) -> bool {
    let is = |condition: Value, truth: bool| numbers[condition.index()] == Some(truth.into());
    let holds = match &forecast.test {
        Test::Holds(condition) => is(*condition, true),
        Test::NoExcess(excess) => ceiling(excess, numbers).is_some_and(|excess| excess <= 0),
    };
    holds || forecast.guards.iter().any(|&(condition, truth)| is(condition, !truth))
}

fn ceiling(of: &Ceiling, numbers: &[Option<i128>]) -> Option<i128> {
    of.parts.iter().try_fold(sum(&of.sum, numbers)?, |total, (factor, part)| {
        let part = match part {
            Part::Product([a, b]) => narrow(ceiling(a, numbers)?)? * narrow(ceiling(b, numbers)?)?,
            Part::Quotient(a, b) => ceiling(a, numbers)?.checked_div(sum(b, numbers)?)?,
        };
        total.checked_add(narrow(part)? * i128::from(*factor))
    })
}

/// Products of such numbers cannot overflow, and are quicker than checked ones.
fn narrow(number: i128) -> Option<i128> {
    i64::try_from(number).ok().map(i128::from)
}

fn sum(of: &Linear, numbers: &[Option<i128>]) -> Option<i128> {
    of.terms
        .iter()
        .try_fold(of.constant, |total, &(value, factor)| Some(total + numbers[value.index()]? * i128::from(factor)))
}
