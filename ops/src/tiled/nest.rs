//! A problem's loops, checked, in the order that suits memory, and as few as they can be.

use super::{Problem, Side, Window, require};
use crate::Result;

/// The groups of loops.
pub(super) const BATCH: usize = 0;
pub(super) const M: usize = 1;
pub(super) const N: usize = 2;
pub(super) const K: usize = 3;

/// The operands.
pub(super) const LEFT: usize = 0;
pub(super) const RIGHT: usize = 1;
pub(super) const RESULT: usize = 2;
pub(super) const OPERANDS: [&str; 3] = ["left factor", "right factor", "result"];

/// The two groups, besides the batch, that each operand has: its *outer* and its *inner* one.
pub(super) const GROUPS_OF: [[usize; 2]; 3] = [[M, K], [N, K], [M, N]];

pub(super) const MAX_LOOPS: usize = 4;
pub(super) const MAX_WINDOWS: usize = 3;
/// No extent, stride or position reaches this, so no sum of a few products of them overflows a `u128`.
const MAX_SIZE: usize = 1 << 48;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Axis {
    pub extent: usize,
    pub strides: [usize; 3],
    /// What a round adds to the index that closures see.
    pub weight: usize,
    /// What it adds to the position in each window.
    pub steps: [usize; MAX_WINDOWS],
}

impl Axis {
    /// Whether `outer` goes on where this one ends, in every respect.
    fn continues_in(&self, outer: &Self) -> bool {
        let moves = |axis: &Self| axis.strides.into_iter().chain([axis.weight]).chain(axis.steps);
        moves(self).zip(moves(outer)).all(|(own, other)| own.checked_mul(self.extent) == Some(other))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Nest {
    /// Innermost first, with no extent of 1.
    pub groups: [Vec<Axis>; 4],
    /// Those that some position lies outside of. Their loops are told by [`Axis::steps`].
    pub windows: Vec<Window>,
    pub sizes: [usize; 4],
    /// How many elements each operand's slice must have.
    pub reach: [u128; 3],
}

impl Window {
    pub(super) fn operand(&self) -> usize {
        if self.side == Side::Left { LEFT } else { RIGHT }
    }

    /// The position, counting padding, of the last tap of the last output.
    fn span(&self, problem: &Problem) -> Result<u128> {
        let [outer, _] = GROUPS_OF[self.operand()];
        let mut span = 0;
        for (group, position, factor) in [(outer, self.output, self.stride), (K, self.filter, self.dilation)] {
            let own = problem.groups()[group].get(position);
            let fits = own.is_some_and(|own| {
                own.extent <= 1 || own.strides[self.operand()] as u128 >= factor as u128 * self.step as u128
            });
            require(fits, || format!("the problem has no loops with the strides of {self:?}"))?;
            span += own.map_or(0, |own| own.extent.saturating_sub(1)) as u128 * factor as u128;
        }
        require(span < MAX_SIZE as u128, || format!("{self:?} reaches past 2^48"))?;
        Ok(span)
    }
}

impl Nest {
    pub fn new(problem: &Problem) -> Result<Self> {
        let sizes = problem.sizes();
        let loops = || problem.groups().into_iter().flatten().filter(|own| own.extent > 1);
        let numbers = loops().flat_map(|own| own.strides.into_iter().chain([own.extent])).chain(sizes);
        let of_windows = problem.windows.iter().flat_map(|w| [w.stride, w.dilation, w.padding, w.size, w.step]);
        require(numbers.chain(of_windows).all(|number| number < MAX_SIZE), || {
            "sizes and strides must be under 2^48".into()
        })?;
        for (group, lacking) in [(M, RIGHT), (N, LEFT), (K, RESULT)] {
            let holds = problem.groups()[group].iter().all(|own| own.extent <= 1 || own.strides[lacking] == 0);
            require(holds, || {
                format!("the loops of {} cannot move in the {}", ["m", "n", "k"][group - M], OPERANDS[lacking])
            })?;
        }

        let last =
            |operand: usize| loops().map(|own| (own.extent - 1) as u128 * own.strides[operand] as u128).sum::<u128>();
        let mut nest = Self {
            groups: Default::default(),
            windows: Vec::new(),
            sizes,
            reach: [0, 1, 2].map(|operand| last(operand) + 1),
        };
        for window in &problem.windows {
            let span = window.span(problem)?;
            let inside = (span + 1).saturating_sub(window.padding as u128).min(window.size as u128);
            let (reach, outside) = (&mut nest.reach[window.operand()], (span + 1 - inside) * window.step as u128);
            *reach = if inside == 0 { 0 } else { reach.saturating_sub(outside) };
            nest.windows.extend((inside <= span).then_some(*window));
        }
        require(nest.windows.len() <= MAX_WINDOWS, || format!("at most {MAX_WINDOWS} axes can have padding"))?;
        for operand in [LEFT, RIGHT, RESULT] {
            if sizes[..K].contains(&0) || operand != RESULT && sizes[K] == 0 {
                nest.reach[operand] = 0;
            }
        }
        for group in [BATCH, M, N, K] {
            // Where nothing is computed, the loops do not matter.
            if !sizes[..K].contains(&0) && sizes[group] != 0 {
                nest.groups[group] = nest.arrange(problem, group)?;
            }
        }
        require(nest.result_is_nested(), || "the result's loops must not name an element twice".into())?;
        Ok(nest)
    }

    /// A stack of matrices as the only operand, from the extents and strides of the batch and of its two groups.
    pub fn of_matrices(operand: usize, loops: [(usize, usize); 3]) -> Self {
        let mut nest = Self { groups: Default::default(), windows: Vec::new(), sizes: [1; 4], reach: [0; 3] };
        for (group, (extent, stride)) in [BATCH, GROUPS_OF[operand][0], GROUPS_OF[operand][1]].into_iter().zip(loops) {
            let mut axis = Axis { extent, weight: 1, ..Axis::default() };
            (axis.strides[operand], nest.sizes[group]) = (stride, extent);
            nest.groups[group].extend((extent > 1).then_some(axis));
        }
        nest
    }

    fn arrange(&self, problem: &Problem, group: usize) -> Result<Vec<Axis>> {
        let (mut axes, mut weight) = (Vec::new(), 1);
        for (position, own) in problem.groups()[group].iter().enumerate().rev().filter(|(_, own)| own.extent > 1) {
            let step = |window: &Window| match group {
                K if window.filter == position => window.dilation,
                _ if group == GROUPS_OF[window.operand()][0] && window.output == position => window.stride,
                _ => 0,
            };
            let steps = std::array::from_fn(|window| self.windows.get(window).map_or(0, step));
            axes.push(Axis { extent: own.extent, strides: own.strides, weight, steps });
            weight *= own.extent;
        }
        // The first of these operands that can be read in wide runs sets the order, or else the last.
        let image_is_right = self.windows.iter().any(|window| window.side == Side::Right);
        let [first, last] =
            [[RESULT; 2], [LEFT, RESULT], [RIGHT, RESULT], if image_is_right { [RIGHT, LEFT] } else { [LEFT, RIGHT] }]
                [group];
        let has_runs = axes
            .iter()
            .any(|axis| axis.strides[first] == 1 && axis.extent.is_multiple_of(2) && !self.is_padded(axis, first));
        axes.sort_by_key(|axis| axis.strides[if has_runs { first } else { last }].wrapping_sub(1));
        axes.dedup_by(|outer, inner| {
            let merges = inner.continues_in(outer);
            inner.extent *= if merges { outer.extent } else { 1 };
            merges
        });
        require(axes.len() <= MAX_LOOPS, || {
            format!(
                "{} has {} loops that cannot be merged, but the limit is {MAX_LOOPS}",
                ["the batch", "m", "n", "k"][group],
                axes.len()
            )
        })?;
        Ok(axes)
    }

    fn result_is_nested(&self) -> bool {
        let mut axes: Vec<_> =
            self.groups[..K].iter().flatten().map(|axis| (axis.strides[RESULT] as u128, axis.extent as u128)).collect();
        axes.sort_unstable();
        axes.into_iter()
            .try_fold(0, |last, (stride, extent)| (stride > last).then(|| last + (extent - 1) * stride))
            .is_some()
    }

    /// Whether the axis moves in one of the operand's windows.
    pub fn is_padded(&self, axis: &Axis, operand: usize) -> bool {
        self.windows.iter().zip(axis.steps).any(|(window, step)| window.operand() == operand && step != 0)
    }

    pub fn has_windows(&self, operand: usize) -> bool {
        self.windows.iter().any(|window| window.operand() == operand)
    }

    /// How many elements before its slice an operand's padding would start, modulo 2^63.
    pub fn padding(&self, operand: usize) -> usize {
        let own = self.windows.iter().filter(|window| window.operand() == operand);
        own.fold(0_usize, |sum, window| sum.wrapping_add(window.padding.wrapping_mul(window.step))) & usize::MAX >> 1
    }

    /// The stride of a whole group in an operand, if it has one.
    pub fn stride(&self, group: usize, operand: usize) -> Option<usize> {
        let axes = &self.groups[group];
        let even = axes
            .windows(2)
            .all(|pair| pair[0].strides[operand].checked_mul(pair[0].extent) == Some(pair[1].strides[operand]));
        even.then(|| axes.first().map_or(0, |axis| axis.strides[operand]))
    }

    /// Makes an operand a plain matrix in scratch memory, with these strides for the batch and its two groups.
    pub fn lay_out(&mut self, operand: usize, strides: [usize; 3]) {
        let [outer, inner] = GROUPS_OF[operand];
        for (group, mut stride) in [BATCH, outer, inner].into_iter().zip(strides) {
            for axis in &mut self.groups[group] {
                axis.strides[operand] = stride;
                stride = stride.saturating_mul(axis.extent);
            }
        }
        while let Some(position) = self.windows.iter().position(|window| window.operand() == operand) {
            self.windows.remove(position);
            for axis in self.groups.iter_mut().flatten() {
                axis.steps[position] = 0;
                axis.steps[position..].rotate_left(1);
            }
        }
    }
}
