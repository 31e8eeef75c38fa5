//! Sizes that stand for a whole range.

use std::ops::RangeInclusive;

/// Up to here, every size is taken.
const DENSE: usize = 4096;
/// Beyond, each doubling has so many steps.
const STEPS: usize = 32;

/// Sizes to [list](super::Recipe::list_all) for a range: all up to 4096, both ends, and 32 steps to each doubling.
///
/// Each step is a multiple of 128, and comes with the sizes that are 1, 2, 4 and so on up to 64 greater. So they find
/// every kernel of an operation that chooses by divisibility, and by bounds that are at least a step apart. To be sure
/// of every size, list the range itself.
pub fn sizes(range: RangeInclusive<usize>) -> Vec<usize> {
    let steps = std::iter::successors(Some(DENSE), |size: &usize| size.checked_add((1 << size.ilog2()) / STEPS));
    let offsets = || [0].into_iter().chain((0..7).map(|shift| 1 << shift));
    let sparse =
        steps.take_while(|step| step <= range.end()).flat_map(|step| offsets().map(move |offset| step + offset));
    let mut sizes = Vec::from_iter((0..DENSE).chain(sparse).chain([*range.start(), *range.end()]));
    sizes.retain(|size| range.contains(size));
    biplane_ir::sort::by_key(&mut sizes, Clone::clone);
    sizes.dedup();
    sizes
}
