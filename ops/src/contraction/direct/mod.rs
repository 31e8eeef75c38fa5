//! The schedule for any maps and any body: threads walk the loops, and leave all reuse to the caches.

mod finish;
mod kernel;
mod layout;
mod slide;
mod walk;

pub(super) use finish::Finish;

use super::{
    Body,
    job::{Job, Tensors},
    nest::{Loop, Nest},
};
use crate::{
    Result,
    counts::power_below,
    tiled::{At, Factor},
};
use biplane::{FnArg, Grid, Stream, mma::Element};
use kernel::{Form, MOST_LOADED, MOST_RUN};
use layout::{Layout, THREADS, larger_operand, sorted_loops};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Every card takes so many blocks along y or z.
const MOST_PARTS: usize = u16::MAX as usize;

/// A direct schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Direct {
    /// The most results of one thread. They are one wide access if they can be, or several along the next loop.
    pub run: usize,
    /// The most points of the reduced loops that it loads at once.
    pub unrolled: usize,
    /// The neighbouring lanes that share the same results: a power of two.
    pub sharers: usize,
    /// The blocks that share them. A second kernel combines their totals, always in the same order.
    pub split_k: usize,
}

impl fmt::Display for Direct {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { run, unrolled, sharers, split_k } = self;
        write!(f, "direct {run}×{unrolled}, {sharers} lanes along k, split {split_k}")
    }
}

/// The same nest with the channels of a small filter made its fastest axis, as they are in the image and the result.
/// Neighbouring lanes would otherwise each read another cache line of it. It also gives the channels and their pitch.
fn with_filter_turned(job: &Job) -> Option<(Nest, [usize; 2])> {
    let (nest, [parallel, _]) = (&job.nest, sorted_loops(&job.nest));
    let channel = parallel.first().filter(|each| each.strides[0] == 1 && each.strides[1] > 1 && each.extent >= 16)?;
    if nest.sizes().contains(&0) {
        return None;
    }
    let (channels, pitch) = (channel.extent, channel.strides[1] as usize);
    let is_small = nest.reaches[1] <= 1 << 24 && nest.results() >= 64 * nest.reaches[1];
    let others = || nest.loops.iter().filter(|each| each.strides[2] != channel.strides[2]);
    let fills_pitch = others().all(|each| each.strides[1] >= 0)
        && others().map(|each| (each.extent - 1) * each.strides[1] as usize).sum::<usize>() == pitch - 1;
    if !(job.facts.is_plain[1] && is_small && nest.starts[1] == 0 && fills_pitch) {
        return None;
    }
    let mut turned = nest.clone();
    for each in &mut turned.loops {
        each.strides[1] = if each.strides[2] == channel.strides[2] { 1 } else { each.strides[1] * channels as isize };
    }
    Some((turned, [channels, pitch]))
}

impl Direct {
    /// A thread for each result, which takes one point at a time.
    pub(super) const PLAINEST: Self = Self { run: 1, unrolled: 1, sharers: 1, split_k: 1 };

    pub(super) fn choose(job: &Job) -> Self {
        let (nest, [parallel, reduced]) = (&job.nest, sorted_loops(&job.nest));
        let (large, steps, results) = (larger_operand(nest), nest.sizes()[3], nest.results());
        let resident = job.resident_threads();
        let mut config = Self { run: 1, unrolled: 9, sharers: 1, split_k: 1 };
        if results == 0 {
            return config;
        }
        // Lanes go along whichever loop has its neighbours close together in the larger operand.
        let apart = |loops: &[Loop]| loops.first().map_or(usize::MAX, |each| each.strides[large].unsigned_abs());
        let can_share = !Self::counts_elements(nest);
        if can_share && steps >= 16 && apart(&parallel) > 4 && apart(&reduced) < apart(&parallel) {
            (config.sharers, config.unrolled) = (power_below(steps / 4).min(32), if steps >= 512 { 4 } else { 1 });
        } else {
            let chunk = (16 / job.facts.element_bytes[large]).min(8);
            let (width, _) = Layout::widest_run(job, nest, job.facts.is_aligned[0], &Self { run: chunk, ..config });
            // Padded windows mostly overlap, so that a second run needs few more loads.
            let runs = match (width > 1, nest.padded.is_empty()) {
                (true, true) => [width.max(chunk / 2); 2],
                (true, false) => [2 * chunk, chunk],
                (false, true) => [4; 2],
                (false, false) => [7; 2],
            };
            // A short reduction cannot be split, so a run is only worth threads that the card could not hold.
            let is_worthwhile = |&run: &usize| results / run >= resident / 4 || width > 1 && steps >= 256;
            config.run = runs.into_iter().find(is_worthwhile).unwrap_or(1);
        }
        let wanted = resident / 2 / (results.div_ceil(config.run) * config.sharers).next_multiple_of(THREADS);
        let turns = steps / (config.sharers * config.unrolled);
        if can_share && turns >= 16 && wanted >= 2 {
            config.split_k = wanted.min(turns / 4);
        }
        config
    }

    pub(super) fn candidates(job: &Job) -> Vec<Self> {
        let chosen = Self::choose(job);
        let mut all = vec![chosen];
        all.extend([1, 2, 4, 8, 16].map(|run| Self { run, ..chosen }));
        all.extend([1, 4, 27].map(|unrolled| Self { unrolled, ..chosen }));
        let steps = job.nest.sizes()[3];
        all.extend([1, 8, 32].into_iter().filter(|&lanes| lanes <= steps).map(|sharers| Self { sharers, ..chosen }));
        let splits = [1, chosen.split_k.div_ceil(4), 4 * chosen.split_k];
        all.extend(splits.into_iter().filter(|&parts| 16 * parts <= steps).map(|split_k| Self { split_k, ..chosen }));
        all
    }

    /// Whether each result needs a count of its own, which one thread must then make.
    fn counts_elements(nest: &Nest) -> bool {
        nest.body == Body::MeanWithoutPadding && !nest.padded.is_empty()
    }

    /// The limit that it breaks.
    pub(super) fn validate(&self, job: &Job) -> Result<(), String> {
        let width = job.properties.target.plane_width as usize;
        let counts = [
            ("run", self.run, MOST_RUN),
            ("unrolled", self.unrolled, MOST_LOADED),
            ("sharers", self.sharers, width),
            ("split_k", self.split_k, MOST_PARTS),
        ];
        if let Some((name, count, most)) = counts.into_iter().find(|&(_, count, most)| !(1..=most).contains(&count)) {
            Err(format!("`{name}` is {count}, but must be from 1 to {most}"))
        } else if !self.sharers.is_power_of_two() {
            Err(format!("`sharers` is {}, but must be a power of two", self.sharers))
        } else if Self::counts_elements(&job.nest) && self.sharers * self.split_k > 1 {
            Err("a mean without padding needs `sharers` and `split_k` of 1".into())
        } else {
            Ok(())
        }
    }
}

/// A valid direct schedule for a job with results, ready to launch.
pub(super) struct Prepared {
    layout: Layout,
    /// The channels and the pitch of a filter that is turned first.
    turn: Option<[usize; 2]>,
    finish: Finish,
}

impl Prepared {
    pub fn new(job: &Job, config: &Direct) -> Self {
        let (turned, [left, right, result]) = (with_filter_turned(job), job.facts.is_aligned);
        let nest = turned.as_ref().map_or(&job.nest, |(nest, _)| nest);
        let layout = Layout::new(job, nest, [left, right || turned.is_some(), result], config);
        Self { layout, turn: turned.map(|(_, turn)| turn), finish: Finish::new(job, config.split_k) }
    }

    /// The one that serves the operation on tensors of any shapes and strides.
    pub fn plainest(job: &Job) -> Result<Self> {
        Ok(Self { layout: Layout::plainest(job)?, turn: None, finish: Finish::new(job, 1) })
    }

    pub fn explain(&self, job: &Job) -> String {
        let (Form { run, window, stack, sharers, pattern, .. }, large) = (self.layout.form, larger_operand(&job.nest));
        format!(
            "Direct schedule: threads walk the loops, and leave reuse to the caches.\n\
             loads:    {}-byte ones, for {} of the results and {} of the reduced points at a time\n\
             blocks:   {} of {THREADS} threads, with {sharers} on each result\n{}\
             split:    {}",
            (pattern.units[large] * job.facts.element_bytes[large]).min(16),
            run * stack,
            window[0] * window[1],
            self.layout.grid.blocks().iter().product::<u64>(),
            if self.turn.is_some() { "filter:   a small kernel first copies it with its channels last\n" } else { "" },
            self.finish.explain(),
        )
    }

    pub fn launch<A: Element, B: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
        &self,
        stream: &Stream,
        job: &Job,
        tensors: Tensors<
            '_,
            A,
            B,
            O,
            impl FnArg<fn(A, At) -> F>,
            impl FnArg<fn(B, At) -> G>,
            impl FnArg<fn(F::Sum, At) -> O> + Copy,
        >,
    ) -> Result<()> {
        let (Tensors { left, right, mut output }, Layout { grid, walk, work, form }) = (tensors, self.layout);
        let mut turned = None;
        if let Some([channels, pitch]) = self.turn {
            let to = turned.insert(stream.alloc::<B>(channels * pitch)?);
            stream.launch(Grid::cover(to.len()), kernel::channels_last(&right.data, to, channels, pitch))?;
        }
        let [of_left, of_right, _] = job.nest.reaches.map(|reach| ..reach);
        let (a, b) =
            (left.data.slice(of_left), turned.as_ref().map_or(right.data.slice(of_right), |all| all.slice(..)));
        let (mut partials, result) = (self.finish.scratch::<F::Sum>(stream, job)?, &mut output.data);
        let (on_a, on_b, on_result) = (left.function, right.function, output.function);
        let call =
            kernel::direct::<A, B, F, G, O>(&a, &b, result, &mut partials, on_a, on_b, on_result, walk, work, form);
        stream.launch(grid, call)?;
        self.finish.launch(stream, &partials, output)
    }
}
