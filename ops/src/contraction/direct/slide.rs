//! Wide loads where a window slides along the contiguous axis, as in an image with its channels first.

use crate::contraction::nest::{Loop, Nest, PaddedAxis};
use biplane::device;

/// With a longer step, neighbouring lanes would each read another cache line.
const MOST_STEP: usize = 4;

/// Where a run's elements lie in a *line* of an operand, which a thread loads once for all of them.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    /// The elements of the first aligned piece that come before the line.
    pub phase: usize,
    /// From one result's first element to the next one's.
    pub step: usize,
    /// The elements of one result, and how far apart they are.
    pub taps: usize,
    pub dilation: usize,
}

#[device]
impl Slide {
    /// The place in the line of one of a result's elements.
    pub fn place(self, result: usize, tap: usize) -> usize {
        result * self.step + tap * self.dilation
    }

    pub fn span(self, run: usize) -> usize {
        self.place(run - 1, self.taps - 1) + 1
    }
}

impl Slide {
    /// Each result has one element of its own.
    pub const NONE: Self = Self { phase: 0, step: 1, taps: 1, dilation: 0 };

    /// Of the first operand, for runs of the loop `along` and all of the loop `within`, if its lines lie alike in
    /// aligned pieces of a run's length, of which none is partly padding.
    pub fn new(nest: &Nest, along: &Loop, within: &Loop, run: usize) -> Option<Self> {
        let [step, dilation] = [along, within].map(|each| usize::try_from(each.strides[0]).ok().filter(|&by| by > 0));
        let phase_of = |offset: isize| offset.rem_euclid(run as isize) as usize;
        let slide = Self { phase: phase_of(nest.starts[0]), step: step?, taps: within.extent, dilation: dilation? };
        let has_pieces = |(which, axis): (usize, &PaddedAxis)| {
            let shifts = [along, within].map(|each| each.shifts[which]);
            if axis.stride != 1 {
                return shifts == [0; 2] && axis.stride.is_multiple_of(run);
            }
            shifts == [along, within].map(|each| each.strides[0])
                && axis.len.is_multiple_of(run)
                && phase_of(axis.start) == slide.phase
        };
        let is_astray = |each: &&Loop| phase_of(each.strides[0]) != 0;
        let suits = along.strides[2] == 1
            && along.extent.is_multiple_of(run)
            && nest.reaches[0].is_multiple_of(run)
            && nest.loops.iter().filter(is_astray).count()
                == [along, within].iter().filter(|each| is_astray(each)).count()
            && nest.padded.iter().enumerate().all(has_pieces);
        let has_no_gaps = || slide.dilation <= run * slide.taps && slide.span(run) <= run * slide.taps;
        (suits && slide.step <= MOST_STEP && has_no_gaps()).then_some(slide)
    }

    /// Makes the run's counter step from piece to piece of the first operand, and positions along its contiguous axis
    /// count pieces. `rest` is the loop that the run was cut from.
    pub fn count_pieces(self, nest: &mut Nest, [run, rest, within]: [&mut Loop; 3]) {
        let unit = run.extent;
        nest.starts[0] -= self.phase as isize;
        (run.strides[0], within.strides[0], within.shifts) = (unit as isize, 0, [0; _]);
        for (which, axis) in nest.padded.iter_mut().enumerate().filter(|(_, axis)| axis.stride == 1) {
            *axis = PaddedAxis { start: axis.start.div_euclid(unit as isize), len: axis.len / unit, stride: unit };
            (run.shifts[which], rest.shifts[which]) = (1, self.step as isize);
        }
    }
}
