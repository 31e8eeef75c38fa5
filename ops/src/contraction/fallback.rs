//! Finding a schedule that a bundle has, where nothing can be compiled.

use super::{Direct, Plan, Schedule, Source};
use crate::{Error, Result, error::is_not_bundled};
use biplane::Stream;

/// Its kernel depends on which loops there are and which tensors they step through, but not on their extents.
const PLAINEST: Schedule = Schedule::Direct(Direct { run: 1, unrolled: 1, sharers: 1, split_k: 1 });

impl Plan {
    /// Launches this plan, or else the most promising one that the stream's bundle has. A caller's own choice stands.
    ///
    /// Only a schedule's last kernel writes the result, so one that is found missing halfway has harmed nothing.
    pub(super) fn or_fallback(&self, stream: &Stream, launch: &mut dyn FnMut(&Self) -> Result<()>) -> Result<()> {
        let (outcome, job) = (launch(self), &self.job);
        if self.source() == Source::Caller {
            return outcome;
        }
        if stream.is_listing() {
            return outcome.and_then(|()| launch(&self.with_schedule(PLAINEST)?));
        }
        if !is_not_bundled(&outcome) {
            return outcome;
        }
        let others = std::iter::once_with(|| job.candidates()).flatten().chain([PLAINEST]);
        for schedule in job.fallback.get().cloned().into_iter().chain(others) {
            let outcome = launch(&self.with_schedule(schedule.clone())?);
            if outcome.is_ok() {
                job.fallback.get_or_init(|| schedule);
            }
            // Not every candidate fits the chip, and one that does not was never bundled.
            if !is_not_bundled(&outcome) && !matches!(outcome, Err(Error::Device(biplane::Error::Compile { .. }))) {
                return outcome;
            }
        }
        outcome
    }
}
