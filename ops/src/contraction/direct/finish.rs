//! The second kernel of a split reduction, which combines the parts in a fixed order.

use super::{Direct, Layout, kernel};
use crate::{
    Result,
    contraction::job::Job,
    counts::power_below,
    tiled::{At, Output, Sum},
};
use biplane::{Buffer, FnArg, Stream, mma::Element};

/// What adds up the partial totals of a split. With one part there is nothing to do.
pub(in crate::contraction) struct Finish {
    parts: usize,
    layout: Option<Layout>,
}

impl Finish {
    pub fn new(job: &Job, parts: usize) -> Self {
        let layout = (parts > 1).then(|| {
            let config = Direct { run: 1, unrolled: 1, sharers: power_below(parts / 4).min(32), split_k: 1 };
            Layout::of_results(job, &config, parts)
        });
        Self { parts, layout }
    }

    /// The partial totals, as `[part][batch][m][n]`.
    pub fn scratch<S: Sum>(&self, stream: &Stream, job: &Job) -> Result<Buffer<S>> {
        Ok(stream.alloc(if self.parts > 1 { job.nest.results().saturating_mul(self.parts) } else { 0 })?)
    }

    pub fn launch<S: Sum, O: Element>(
        &self,
        stream: &Stream,
        partials: &Buffer<S>,
        mut output: Output<'_, O, impl FnArg<fn(S, At) -> O>>,
    ) -> Result<()> {
        let Some(Layout { grid, walk, work, form, .. }) = self.layout else { return Ok(()) };
        Ok(stream
            .launch(grid, kernel::finish::<S, O>(partials, &mut output.data, output.function, walk, work, form))?)
    }

    pub fn explain(&self) -> String {
        match self.parts {
            1 => "none".into(),
            parts => format!("{parts} parts of the reduction, which a second kernel combines in order"),
        }
    }
}
