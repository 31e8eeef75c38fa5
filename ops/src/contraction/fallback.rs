//! Finding a schedule that a bundle has, where nothing can be compiled.

use super::{Plan, Source};
use crate::{
    Error, Result,
    fallback::{Choice, is_not_bundled, or_plainest},
};
use biplane::Stream;

type Launch<'a> = dyn FnMut(&Plan) -> Result<()> + 'a;

impl Plan {
    /// Launches this plan, or else the most promising one that the stream's bundle has. A caller's own choice stands.
    pub(super) fn or_fallback(&self, stream: &Stream, launch: &mut Launch<'_>) -> Result<()> {
        if self.source() == Source::Caller || self.job.nest.results() == 0 {
            return launch(self);
        }
        or_plainest(stream, |choice| match choice {
            Choice::Best => self.or_candidate(launch),
            Choice::Plainest => launch(&self.plainest()?),
        })
    }

    /// What the search finds is remembered. If that is nothing, the error is this plan's.
    fn or_candidate(&self, launch: &mut Launch<'_>) -> Result<()> {
        let (outcome, job) = (launch(self), &self.job);
        if !is_not_bundled(&outcome) || job.fallback.get() == Some(&None) {
            return outcome;
        }
        let known = job.fallback.get().cloned().flatten();
        for schedule in known.into_iter().chain(std::iter::once_with(|| job.candidates()).flatten()) {
            let found = launch(&self.with_schedule(schedule.clone())?);
            // Not every candidate fits the chip, and one that does not was never bundled.
            if !is_not_bundled(&found) && !matches!(found, Err(Error::Device(biplane::Error::Compile { .. }))) {
                return found.inspect(|()| _ = job.fallback.set(Some(schedule)));
            }
        }
        _ = job.fallback.set(None);
        outcome
    }
}
