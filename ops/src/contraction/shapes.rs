//! How often each loop runs, from the shapes of the tensors.

use super::{Operation, maps::Index, view::Layout};
use crate::{Error, Result};

/// The most points of a nest of loops, so that counters cannot overflow. No card could finish so many.
const MOST_POINTS: u128 = 1 << 60;

/// The least and the greatest value of an index, if none of its loops is empty.
pub(super) fn range(index: &Index, extent: impl Fn(usize) -> usize) -> [i128; 2] {
    index.terms.iter().fold([index.constant.into(); 2], |[least, greatest], term| {
        let span = i128::from(term.factor) * (extent(term.position) as i128 - 1);
        [least + span.min(0), greatest + span.max(0)]
    })
}

/// The extents that are known so far, each with the tensor and axis that gave it.
type Known = Vec<Option<(usize, Option<[usize; 2]>)>>;

impl Operation {
    /// The shape of the result for operands of these shapes.
    pub fn result_shape(&self, operands: &[&[usize]]) -> Result<Vec<usize>> {
        self.check_count(operands.len())?;
        let shapes = operands.iter().enumerate().map(|(tensor, shape)| {
            self.check_rank(tensor, shape.len())?;
            Ok(self.as_mapped(tensor, &Layout::of(shape, &vec![0; shape.len()]))?.shape().to_vec())
        });
        let shapes = shapes.collect::<Result<Vec<_>>>()?;
        let extents = self.extents(&shapes.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
        let loops = self.maps().result().iter().filter_map(Index::as_loop);
        let mut shape: Vec<_> = loops.map(|position| extents[position]).collect();
        if self.0.groups.is_some() {
            let groups = shape.remove(1);
            shape[1] *= groups;
        }
        Ok(shape)
    }

    pub(super) fn check_count(&self, given: usize) -> Result<()> {
        let needed = self.maps().operands().len();
        if given == needed {
            return Ok(());
        }
        Err(self.refusal(format!("the number of operands of `{}` is {needed}, but it was given {given}", self.maps())))
    }

    fn blame(&self, tensor: usize, axis: usize, problem: String) -> Error {
        self.maps().blame(self.0.name, tensor, axis..axis + 1, problem)
    }

    fn check_rank(&self, tensor: usize, rank: usize) -> Result<()> {
        let (maps, indices) = (self.maps(), self.maps().tensors[tensor].len());
        let needed = indices - usize::from(self.0.groups.is_some());
        if rank == needed {
            return Ok(());
        }
        let problem = format!("the rank of {} is {rank}, but must be {needed}", maps.tensor_name(tensor));
        Err(maps.blame(self.0.name, tensor, 0..indices, problem))
    }

    /// A tensor of the caller's, with an axis for each index of its map.
    pub(super) fn as_mapped(&self, tensor: usize, layout: &Layout) -> Result<Layout> {
        if self.maps().tensors[tensor].is_empty() && layout.shape() == [1] {
            return Ok(Layout::of(&[], &[]));
        }
        self.check_rank(tensor, layout.shape().len())?;
        let Some(groups) = self.0.groups else { return Ok(*layout) };
        let (mut shape, mut strides, axis) = (layout.shape().to_vec(), layout.strides().to_vec(), [1, 0, 1][tensor]);
        if !shape[axis].is_multiple_of(groups) {
            let (channels, name) = (shape[axis], self.maps().tensor_name(tensor));
            let problem = format!("the {channels} channels in axis {axis} of {name} do not make {groups} groups");
            return Err(self.maps().blame(self.0.name, tensor, axis..axis + 2, problem));
        }
        shape[axis] /= groups;
        // It overflows only where no step is ever taken.
        strides.insert(axis, strides[axis].checked_mul(shape[axis]).unwrap_or(0));
        shape.insert(axis, groups);
        Ok(Layout::of(&shape, &strides))
    }

    /// The extent of each loop, from the operands' shapes and perhaps the result's. Every index is then in range.
    pub(super) fn extents(&self, shapes: &[&[usize]]) -> Result<Vec<usize>> {
        let (maps, operands) = (self.maps(), self.maps().operands().len());
        let padded = |tensor: usize, axis: usize| {
            let [before, after] = if tensor == 0 { self.padding()[axis] } else { [0; 2] };
            shapes[tensor][axis] as i128 + (before + after) as i128
        };
        let axes = |tensors: std::ops::Range<usize>| {
            tensors.flat_map(|tensor| maps.tensors[tensor].iter().enumerate().map(move |(axis, at)| (tensor, axis, at)))
        };
        let mut known: Known = self.0.extents.iter().map(|extent| extent.map(|extent| (extent, None))).collect();
        let match_plain_axes = |known: &mut Known, tensors| {
            axes(tensors).try_for_each(|(tensor, axis, index)| match index.as_loop() {
                Some(position) => {
                    let len = padded(tensor, axis).try_into().unwrap_or(usize::MAX);
                    self.agree(
                        position,
                        *known[position].get_or_insert((len, Some([tensor, axis]))),
                        len,
                        [tensor, axis],
                    )
                }
                None => Ok(()),
            })
        };
        // A result that is matched last must agree with the windows. Matched first, it may take only some of them.
        let early = if self.0.is_exact { operands } else { shapes.len() };
        match_plain_axes(&mut known, 0..early)?;
        for (tensor, axis, index) in axes(0..operands) {
            let mut unknown = index.terms.iter().filter(|term| known[term.position].is_none());
            let (Some(term), None) = (unknown.next(), unknown.next()) else { continue };
            if term.factor < 0 || !maps.result().iter().any(|index| index.uses(term.position)) {
                continue;
            }
            let extent = |position: usize| known[position].map_or(1, |(extent, _)| extent);
            if self.0.is_exact && index.terms.iter().any(|term| extent(term.position) == 0) {
                return Err(self.blame(tensor, axis, "the window is empty".into()));
            }
            let (window, len) = (range(index, extent)[1] + 1, padded(tensor, axis));
            if window > len {
                let problem = format!("the window spans {window}, but its axis has length {len} with any padding");
                return Err(self.blame(tensor, axis, problem));
            }
            let windows = ((len - window) / i128::from(term.factor) + 1).try_into().unwrap_or(usize::MAX);
            known[term.position] = Some((windows, Some([tensor, axis])));
        }
        match_plain_axes(&mut known, early..shapes.len())?;

        let extents = known.iter().zip(maps.loops()).map(|(known, name)| {
            let problem = || format!("no axis tells how often `{name}` runs in `{maps}`: state it by `with_extent`");
            known.map(|(extent, _)| extent).ok_or_else(|| self.refusal(problem()))
        });
        let extents = extents.collect::<Result<Vec<_>>>()?;
        if extents.contains(&0) {
            return Ok(extents);
        }
        for (tensor, axis, index) in axes(0..operands) {
            let ([least, greatest], len) = (range(index, |position| extents[position]), padded(tensor, axis));
            if least < 0 || greatest >= len {
                let (text, name) = (maps.text(index), maps.tensor_name(tensor));
                let problem = format!("`{text}` runs from {least} to {greatest}, but axis {axis} of {name} has {len}");
                return Err(self.blame(tensor, axis, problem));
            }
        }
        if extents.iter().fold(1, |points: u128, &extent| points.saturating_mul(extent as u128)) > MOST_POINTS {
            return Err(self.refusal(format!("loops of {extents:?} have more points than the limit of 2^60")));
        }
        Ok(extents)
    }

    fn agree(&self, position: usize, known: (usize, Option<[usize; 2]>), len: usize, here: [usize; 2]) -> Result<()> {
        let ((extent, source), name) = (known, &self.maps().loops()[position]);
        if extent == len {
            return Ok(());
        }
        let place = |[tensor, axis]: [usize; 2]| {
            // The caller's tensor has one axis for the group and the channel.
            let is_late = self.0.groups.is_some() && axis > [1, 0, 1][tensor];
            format!("by axis {} of {}", axis - usize::from(is_late), self.maps().tensor_name(tensor))
        };
        let source = source.map_or("as stated".into(), place);
        Err(self.blame(here[0], here[1], format!("`{name}` is {len} {}, but {extent} {source}", place(here))))
    }
}
