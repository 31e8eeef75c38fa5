//! The three kinds of schedule, and the choice among them.

use super::{
    direct::{self, Direct, Finish},
    job::Job,
    thin::{self, Thin},
};
use crate::{Result, tiled};
use serde::{Deserialize, Serialize};
use std::fmt;

/// How to compute an operation, as plain data.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    /// For any maps and any body.
    Direct(Direct),
    /// For a product with at most eight rows or columns.
    Thin(Thin),
    /// For other products and convolutions, on matrix instructions.
    Tiled(tiled::Config),
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Direct(config) => config.fmt(f),
            Self::Thin(config) => config.fmt(f),
            Self::Tiled(config) => config.fmt(f),
        }
    }
}

// The tuner's report prints this.
impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A valid schedule with what its launches need.
pub(super) enum Prepared {
    /// The result has no elements.
    Nothing,
    Direct(Box<direct::Prepared>),
    Thin(Box<(thin::Shape, Thin, Finish)>),
    Tiled(Box<tiled::Prepared>),
}

impl Job {
    /// Whether each element of both operands is used often enough to pay for a tile that is partly empty.
    fn has_reuse(&self) -> bool {
        let [_, m, n, k] = self.nest.sizes();
        m.min(n) >= 4 && m.saturating_mul(n) >= 256 && k >= 8
    }

    /// The schedule that should be the fastest, without trying any.
    pub(super) fn choose(&self) -> Schedule {
        let shape = thin::Shape::of(self).ok().filter(thin::Shape::is_worthwhile);
        let thin = shape.map(|shape| Schedule::Thin(shape.choose(self))).filter(|thin| self.prepare(thin).is_ok());
        let tiled = || self.task.as_ref().ok().filter(|_| self.has_reuse())?.choose(&self.properties).ok();
        let relief = || {
            let is_needed = shape?.outruns_threads();
            is_needed.then(tiled)?.filter(|config| config.instruction != tiled::Instruction::MultiplyAdd)
        };
        let chosen = relief().map(Schedule::Tiled).or(thin).or_else(|| tiled().map(Schedule::Tiled));
        chosen.unwrap_or_else(|| Schedule::Direct(Direct::choose(self)))
    }

    /// Valid schedules, from the chosen one to the least promising.
    pub(super) fn candidates(&self) -> Vec<Schedule> {
        let thin = thin::Shape::of(self).map(|shape| shape.candidates(self)).unwrap_or_default();
        let tiled = self.task.as_ref().map(|task| task.candidates(&self.properties)).unwrap_or_default();
        let [_, m, n, k] = self.nest.sizes();
        let direct = if tiled.is_empty() || m.min(n).min(k) < 32 { Direct::candidates(self) } else { Vec::new() };
        let mut kinds = [
            thin.into_iter().map(Schedule::Thin).collect::<Vec<_>>().into_iter(),
            tiled.into_iter().map(Schedule::Tiled).collect::<Vec<_>>().into_iter(),
            direct.into_iter().map(Schedule::Direct).collect::<Vec<_>>().into_iter(),
        ];
        // The kinds take turns, so that a short budget still sees the best of each.
        let mut all = vec![self.choose()];
        while kinds.iter().any(|kind| kind.len() > 0) {
            for schedule in kinds.iter_mut().filter_map(Iterator::next) {
                if !all.contains(&schedule) && self.prepare(&schedule).is_ok() {
                    all.push(schedule);
                }
            }
        }
        all
    }

    /// Or an error with the limit that the schedule breaks.
    pub(super) fn prepare(&self, schedule: &Schedule) -> Result<Prepared> {
        let refuse = |problem: String| self.operation.refusal(format!("cannot use `{schedule}`: {problem}"));
        Ok(match schedule {
            Schedule::Direct(config) => {
                config.validate(self).map_err(refuse)?;
                if self.nest.results() == 0 {
                    return Ok(Prepared::Nothing);
                }
                Prepared::Direct(Box::new(direct::Prepared::new(self, config)))
            }
            Schedule::Thin(config) => {
                let shape = thin::Shape::of(self).map_err(refuse)?;
                shape.validate(config, self).map_err(refuse)?;
                Prepared::Thin(Box::new((shape, *config, Finish::new(self, config.split_k))))
            }
            Schedule::Tiled(config) => {
                let task = self.task.clone().map_err(refuse)?;
                Prepared::Tiled(Box::new(tiled::Prepared::new(task, &self.properties, config.clone())?))
            }
        })
    }
}
