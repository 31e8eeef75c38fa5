//! Counting elements into bins.

#![allow(clippy::needless_range_loop, clippy::too_many_arguments, reason = "as kernels have them")]

use super::{
    elementwise::elementwise,
    numbers::{Numeric, expect_room},
    walk::{Inputs, MOST, Operands, Source, THREADS, Tiling, Views, elements, line},
};
use crate::{Error, Result};
use biplane::{
    Atomic, Float, FnArg, Grid, Int, Number, SliceArg, SliceMutArg, Stream,
    atomic::{AtomicNumber, Ordering::Relaxed, Scope},
    block::{self, SharedSlice},
    device, fuse, kernel, plane,
};

/// The most counters that a block keeps in shared memory.
const MOST_COUNTERS: usize = 8192;

/// Counts the items of any [`Inputs`] into the bin that `bin` gives, if any. A bin that `counts` lacks is a fault.
///
/// ```
/// use biplane::prelude::*;
///
/// let device = Device::open()?;
/// let (values, mut counts) = (device.upload(&[1, 2, 3, -4, 5])?, device.alloc::<u32>(2)?);
/// biplane_ops::histogram(&device, &mut counts, &values, fuse!(|x: i32| (x > 0).then_some(x as usize % 2)))?;
/// assert_eq!(counts.to_vec()?, [1, 3]);
/// # Ok::<(), biplane_ops::Error>(())
/// ```
pub fn histogram<'a, C: AtomicNumber + Int, I: Inputs<1>>(
    stream: &Stream,
    counts: impl SliceMutArg<'a, C>,
    inputs: I,
    bin: impl FnArg<fn(I::Item) -> Option<usize>>,
) -> Result<()> {
    let (mut counts, (len, inputs)) = (counts.into_slice_mut(), line(inputs)?);
    expect_room::<C>("histogram", elements("histogram", &[len])?)?;
    elementwise(stream, &mut counts, (), fuse!(|(): ()| C::ZERO))?;
    let bytes: Vec<_> = inputs.list().iter().map(|input| input.element_bytes).collect();
    let (tiling, copies) = (Tiling::choose(len, bytes.iter().copied(), MOST / 2), Tally::copies(stream, counts.len()));
    let blocks = Tally::blocks(stream, 1, len, tiling, counts.len() * copies.min(1));
    let counters = SharedSlice::new(counts.len() * copies);
    Ok(stream
        .launch(Grid::new(blocks, THREADS), count_bins(&mut counts, inputs, counters, len, tiling, copies, bin))?)
}

/// Counts how often each number below `counts.len()` occurs. Any other is a fault.
pub fn bincount<'a, 'b, C: AtomicNumber + Int, T: Int + Numeric>(
    stream: &Stream,
    counts: impl SliceMutArg<'a, C>,
    input: impl SliceArg<'b, T>,
) -> Result<()> {
    let bin = fuse!(|element: T| {
        assert!(element >= T::ZERO, "the bin {element} is negative");
        Some(element.cast::<usize>())
    });
    histogram(stream, counts, &input.into_slice(), bin)
}

/// Counts into bins of equal width from `least` to `greatest`, both included, as `torch.histc` does.
///
/// NaN and the elements outside that range are left out.
pub fn histogram_even<'a, 'b, C: AtomicNumber + Int, T: Float + Numeric<Total: Float>>(
    stream: &Stream,
    counts: impl SliceMutArg<'a, C>,
    input: impl SliceArg<'b, T>,
    least: f64,
    greatest: f64,
) -> Result<()> {
    let mut counts = counts.into_slice_mut();
    let (bins, low, high) = (counts.len(), least.cast::<T::Total>(), greatest.cast::<T::Total>());
    let (scale, width) = (bins.cast::<T::Total>(), high - low);
    let inverse = T::Total::ONE / width;
    if !((1..=u32::MAX as usize).contains(&bins) && low < high && (scale * width + inverse).cast::<f64>().is_finite()) {
        let problem = format!("the range from {least} to {greatest} cannot be cut into {bins} bins");
        return Err(Error::Argument { operation: "histogram_even", problem });
    }
    let last = (bins - 1) as u32;
    let bin = fuse!([low: T::Total, high: T::Total, scale: T::Total, width: T::Total, inverse: T::Total, last: u32] |element: T| {
        let element = element.cast::<T::Total>();
        // A product and one correction round as the quotient would, with no branch.
        let scaled = (element - low) * scale;
        let near = scaled * inverse;
        let bin = (-near).mul_add(width, scaled).mul_add(inverse, near).cast::<u32>().min(last);
        (element >= low && element <= high).then_some(bin as usize)
    });
    histogram(stream, &mut counts, &input.into_slice(), bin)
}

/// A block's own counters. Each bin has a copy for each of several lanes, and with 32 of them no lanes collide.
#[device]
pub(super) struct Tally<'a> {
    counters: &'a [Atomic<u32>],
    copies: usize,
}

impl Tally<'_> {
    /// Zero if the bins do not fit.
    pub fn copies(stream: &Stream, bins: usize) -> usize {
        let fit = (MOST_COUNTERS / bins.max(1)).min(stream.device().plane_width());
        fit.checked_ilog2().map_or(0, |power| 1 << power)
    }

    /// The blocks for each of some lines: enough to fill the card, if each then has many elements for each bin.
    pub fn blocks(stream: &Stream, lines: usize, len: usize, tiling: Tiling, bins: usize) -> usize {
        let device = stream.device();
        let fit = (device.target().max_shared_bytes as usize / (4 * MOST_COUNTERS)).min(4);
        let wanted = (fit * device.properties().processors as usize).div_ceil(lines);
        // No block may count to 2^32.
        wanted.min(len.div_ceil((4 * tiling.per_tile()).max(16 * bins))).max(len.div_ceil(1 << 31))
    }
}

#[device]
impl<'a> Tally<'a> {
    pub fn cleared(counters: &'a [Atomic<u32>], copies: usize) -> Self {
        for counter in (block::thread()..counters.len()).step_by(THREADS) {
            counters[counter].scoped(Scope::Block).store(0, Relaxed);
        }
        block::sync();
        Self { counters, copies }
    }

    pub fn add(&self, bin: usize) {
        if let Some(counter) = self.counters.get((bin * self.copies + plane::lane() % self.copies) as u32 as usize) {
            counter.scoped(Scope::Block).fetch_add(1, Relaxed);
        }
    }

    /// Adds the block's counts to the launch's. They are integers, so the order cannot show.
    pub fn hand_in<C: AtomicNumber + Int>(&self, counts: &[Atomic<C>]) {
        block::sync();
        for bin in (block::thread()..counts.len()).step_by(THREADS) {
            let (own, mut sum) = (&self.counters[bin * self.copies..][..self.copies], 0);
            for turn in 0..self.copies {
                // Lanes start at different copies, and so at different banks.
                sum += own[(turn + bin) % self.copies].scoped(Scope::Block).load(Relaxed);
            }
            if sum > 0 {
                counts[bin].fetch_add(sum.cast::<C>(), Relaxed);
            }
        }
    }
}

/// Visits the items of every `step`th tile of a line, from the tile `first` on, and says which lie within the line.
#[device]
pub(super) fn each_item<S: Source<N>, const N: usize>(
    source: &S,
    origin: [usize; N],
    len: usize,
    tiling: Tiling,
    [first, step]: [usize; 2],
    mut visit: impl FnMut(S::Item, bool),
) {
    let mut start = first * tiling.per_tile();
    while start < len {
        let (items, within) = (tiling.load(source, origin, start, len), tiling.within(start, len));
        #[unroll]
        for item in 0..tiling.per_thread() {
            visit(items[item].unwrap(), within & 1 << item != 0);
        }
        start += step * tiling.per_tile();
    }
}

#[kernel]
fn count_bins<C: AtomicNumber + Int, I: Source<1>>(
    counts: &[Atomic<C>],
    inputs: Views<'_, I>,
    counters: SharedSlice<Atomic<u32>>,
    len: usize,
    #[comptime] tiling: Tiling,
    #[comptime] copies: usize,
    bin: impl Fn(I::Item) -> Option<usize>,
) {
    let tally = Tally::cleared(&counters, copies.max(1));
    each_item(&inputs, [0], len, tiling, [block::index(), block::count()], |item, is_within| {
        let Some(bin) = bin(item) else { return };
        assert!(bin < counts.len(), "there are {} bins, so none has the index {bin}", counts.len());
        if is_within && copies > 0 {
            tally.add(bin);
        } else if is_within {
            counts[bin].fetch_add(C::ONE, Relaxed);
        }
    });
    if copies > 0 {
        tally.hand_in(counts);
    }
}
