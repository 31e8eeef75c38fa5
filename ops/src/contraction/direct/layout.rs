//! Which loops are a thread's own, and which are shared out among threads.

use super::{
    Direct,
    kernel::{Form, MOST_LOADED, Work},
    slide::Slide,
    walk::{self, Walk, Word},
};
use crate::{
    Result, chunk,
    contraction::{
        Body, Index,
        job::Job,
        nest::{Loop, Nest, Role},
    },
    counts::power_below,
    fallback::Choice,
    primitives::walk::halves,
};
use biplane::Grid;

pub const THREADS: usize = 128;
/// Every card takes so many blocks along x.
const MOST_BLOCKS_ALONG_X: usize = 1 << 24;

/// A loop that runs once.
const UNUSED: Loop = Loop { extent: 1, role: Role::Reduced, strides: [0; 3], weight: 0, shifts: [0; _] };

/// Cuts an inner loop of this extent off a loop.
fn cut(outer: &mut Loop, extent: usize) -> Loop {
    let (inner, scale) = (Loop { extent, ..*outer }, |by: isize| by.wrapping_mul(extent as isize));
    (outer.extent, outer.weight) = (outer.extent / extent, outer.weight * extent);
    (outer.strides, outer.shifts) = (outer.strides.map(scale), outer.shifts.map(scale));
    inner
}

fn largest_divisor(number: usize, most: usize) -> usize {
    (1..=most).rfind(|&divisor| number.is_multiple_of(divisor)).unwrap_or(1)
}

fn points(loops: &[Loop]) -> usize {
    loops.iter().map(|each| each.extent).product()
}

/// Whether there is nothing to add up. An operand with no elements is all padding, which adds nothing.
fn is_empty(nest: &Nest) -> bool {
    nest.reaches[0] == 0 || nest.has_two_operands && nest.reaches[1] == 0 || nest.sizes()[3] == 0
}

/// The operand whose reads matter most.
pub fn larger_operand(nest: &Nest) -> usize {
    usize::from(nest.reaches[1] > nest.reaches[0])
}

/// The result's loops and the reduced ones, each from the fastest in memory to the slowest.
pub fn sorted_loops(nest: &Nest) -> [Vec<Loop>; 2] {
    let (mut reduced, mut parallel): (Vec<_>, Vec<_>) = nest.loops.iter().partition(|each| each.role == Role::Reduced);
    parallel.sort_by_key(|each: &Loop| each.strides[2]);
    reduced.sort_by_key(|each: &Loop| each.strides[larger_operand(nest)].unsigned_abs().wrapping_sub(1));
    [parallel, reduced]
}

/// A nest's loops as a kernel's counters, each group from the fastest to the slowest.
struct Counters {
    run: Loop,
    window: [Loop; 2],
    stack: Loop,
    parallel: Vec<Loop>,
    reduced: Vec<Loop>,
    /// As in a [`Pattern`](walk::Pattern).
    units: [usize; 3],
    slide: Slide,
}

/// The arguments of one kernel.
#[derive(Clone, Copy)]
pub struct Layout {
    pub grid: Grid,
    pub walk: Walk,
    pub work: Work,
    pub form: Form,
}

impl Layout {
    /// Of the kernel that combines `parts` totals of each result.
    pub fn of_results(job: &Job, config: &Direct, parts: usize) -> Self {
        let mut nest = job.nest.clone();
        nest.loops.retain(|each| each.role != Role::Reduced);
        nest.padded.clear();
        let layout = Self::new(job, &nest, [false; 3], config);
        Self { work: Work { steps: Word::new(parts), ..layout.work }, ..layout }
    }

    /// The nest has results.
    pub fn new(job: &Job, nest: &Nest, is_aligned: [bool; 3], config: &Direct) -> Self {
        let [mut parallel, mut reduced] = sorted_loops(nest);
        if is_empty(nest) {
            reduced.clear();
        }
        // Along the fastest loop a run is one wide access. The rest of a thread's results go along the next.
        let (width, slide) = Self::widest_run(job, nest, is_aligned[0], config);
        let mut run = parallel.first_mut().filter(|_| width > 1).map_or(UNUSED, |each| cut(each, width));
        let stack =
            parallel.get_mut(1).map_or(UNUSED, |each| cut(each, largest_divisor(each.extent, config.run / width)));
        let mut window = [UNUSED; 2];
        for (at, each) in reduced.iter_mut().take(2).enumerate() {
            let room = config.unrolled.min(MOST_LOADED / (width * stack.extent)) / window[0].extent;
            if each.extent <= room || at == 0 && !each.is_padded() {
                window[at] = cut(each, largest_divisor(each.extent, room));
            }
        }
        let mut nest = nest.clone();
        if let Some(slide) = slide {
            slide.count_pieces(&mut nest, [&mut run, &mut parallel[0], &mut window[0]]);
        }
        [&mut parallel, &mut reduced].into_iter().for_each(|loops| loops.retain(|each| each.extent > 1));

        let others = || window.iter().chain([&stack]).chain(&parallel).chain(&reduced).filter(|each| each.extent > 1);
        let mut units = [0, 1, 2].map(|tensor| {
            let divides = |offset: isize| offset % run.extent as isize == 0;
            let axes_divide = tensor > 0 || nest.padded.iter().all(|axis| divides(axis.stride as isize));
            let is_whole = divides(nest.starts[tensor]) && others().all(|each| divides(each.strides[tensor]));
            if is_aligned[tensor] && run.strides[tensor] == 1 && is_whole && axes_divide { run.extent } else { 1 }
        });
        (0..3).filter(|&tensor| units[tensor] > 1).for_each(|tensor| run.strides[tensor] = 0);
        if slide.is_some() {
            units[0] = width;
        }
        let counters = Counters { run, window, stack, parallel, reduced, units, slide: slide.unwrap_or(Slide::NONE) };
        Self::of_counters(job, &nest, Choice::Best, config, counters)
    }

    /// With a counter for each loop, in the maps' order, so that its kernel depends on no extent and no stride.
    pub fn plainest(job: &Job) -> Result<Self> {
        let nest = Nest::new(&job.operation, &job.facts.layouts, Choice::Plainest)?;
        let axes = job.operation.maps().result().iter().rev().filter_map(Index::as_loop);
        let parallel = axes.map(|position| nest.loops[position]).collect();
        let reduced = nest.loops.iter().rev().filter(|each| each.role == Role::Reduced).copied().collect();
        let counters = Counters {
            run: UNUSED,
            window: [UNUSED; 2],
            stack: UNUSED,
            parallel,
            reduced,
            units: [1; 3],
            slide: Slide::NONE,
        };
        Ok(Self::of_counters(job, &nest, Choice::Plainest, &Direct::PLAINEST, counters))
    }

    fn of_counters(job: &Job, nest: &Nest, choice: Choice, config: &Direct, counters: Counters) -> Self {
        let Counters { run, window, stack, parallel, reduced, units, slide } = counters;
        let (runs, steps) = (points(&parallel), if is_empty(nest) { 0 } else { points(&reduced) });
        let share = steps.div_ceil(config.split_k);
        let span = |which: usize| {
            nest.loops
                .iter()
                .map(|each| each.shifts[which].unsigned_abs().saturating_mul(each.extent))
                .fold(0, usize::saturating_add)
        };
        let positions = nest
            .padded
            .iter()
            .enumerate()
            .map(|(which, axis)| span(which).max(axis.start.unsigned_abs()).max(axis.len).saturating_mul(2));
        let counts = [nest.results(), nest.sizes()[3], share * config.split_k + config.sharers];
        let is_narrow =
            nest.reaches.into_iter().chain(counts).chain(positions).all(|count| choice.planned(count) < 1 << 31);
        let loops = [&[run], &window[..], &[stack], &parallel, &reduced].concat();
        let (walk, pattern) = walk::describe(nest, &loops, units, is_narrow);

        let is_mean_of_all = nest.body == Body::MeanWithoutPadding && nest.padded.is_empty();
        let form = Form {
            pattern: if choice == Choice::Best { pattern } else { pattern.for_any_strides() },
            run: run.extent,
            window: window.map(|each| each.extent),
            stack: stack.extent,
            slides: [slide, Slide::NONE],
            parallel: parallel.len(),
            reduced: reduced.len(),
            sharers: config.sharers,
            body: if is_mean_of_all { Body::Mean } else { nest.body },
            has_two_operands: nest.has_two_operands,
            is_split: config.split_k > 1,
        };
        let [runs_word, steps, share] = [runs, steps, share].map(Word::new);
        let work = Work { runs: runs_word, steps, share, sizes: job.nest.sizes().map(Word::new) };
        let blocks = (runs * config.sharers).div_ceil(THREADS);
        let along_y = blocks.div_ceil(MOST_BLOCKS_ALONG_X);
        Self { grid: Grid::new([blocks.div_ceil(along_y), along_y, config.split_k], THREADS), walk, work, form }
    }

    /// The longest run along the fastest loop that is one access, and how the first operand's window slides along it.
    pub fn widest_run(job: &Job, nest: &Nest, is_aligned: bool, config: &Direct) -> (usize, Option<Slide>) {
        let [parallel, reduced] = sorted_loops(nest);
        let most = config.run.min(chunk::BYTES / job.facts.element_bytes[larger_operand(nest)]);
        let is_unrolled = |each: &&Loop| each.extent <= config.unrolled.min(MOST_LOADED / config.run);
        let within = reduced.first().filter(is_unrolled).filter(|_| is_aligned && !is_empty(nest));
        let try_run = |run: usize| match parallel.first()? {
            along if Self::is_wide(nest, along, run) => Some((run, None)),
            along => Some((run, Some(Slide::new(nest, along, within?, run)?))),
        };
        halves(power_below(most)).filter(|&run| run > 1).find_map(try_run).unwrap_or((1, None))
    }

    /// Whether `run` neighbours along a loop are neighbours in the result and in the larger operand.
    fn is_wide(nest: &Nest, each: &Loop, run: usize) -> bool {
        let is_contiguous = each.strides[2] == 1 && matches!(each.strides[larger_operand(nest)], 0 | 1);
        let is_aligned =
            |other: &Loop| other.strides[2] == 1 || other.strides[larger_operand(nest)] % run as isize == 0;
        is_contiguous && !each.is_padded() && each.extent.is_multiple_of(run) && nest.loops.iter().all(is_aligned)
    }
}
