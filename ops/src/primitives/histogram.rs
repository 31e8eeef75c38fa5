//! Counting elements into bins.

#![allow(clippy::needless_range_loop, clippy::too_many_arguments, reason = "as kernels have them")]

use super::{
    elementwise::elementwise,
    numbers::{Numeric, expect_room},
    walk::{Inputs, LANES, MOST, Operands, Source, THREADS, Tiling, Views, elements, is_roomy, line},
};
use crate::{
    Error, Result,
    fallback::{Choice, or_plainest},
    launch::take_head_start,
};
use biplane::{
    Atomic, Device, Float, FnArg, Grid, Int, Number, SliceArg, SliceMutArg, Stream,
    atomic::{AtomicNumber, Ordering::Relaxed, Scope},
    block::{self, SharedSlice},
    device, fuse, kernel, plane,
};

/// The bins that have a counter in a block's [`Seats`].
const SEATS: usize = 4096;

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
    mut bin: impl FnArg<fn(I::Item) -> Option<usize>>,
) -> Result<()> {
    let (mut counts, (len, mut inputs)) = (counts.into_slice_mut(), line(inputs)?);
    expect_room::<C>("histogram", elements("histogram", &[len])?)?;
    elementwise(stream, &mut counts, (), fuse!(|(): ()| C::ZERO))?;
    or_plainest(stream, |choice| {
        let (bytes, bins) = (inputs.list().into_iter().map(|input| input.element_bytes), choice.planned(counts.len()));
        let Counting { tiling, copies, per_line } = Counting::choose(&stream.device(), choice, [1, len], bytes, bins);
        let counters = SharedSlice::new(if copies == 0 { 2 * SEATS } else { bins * copies });
        let call = count_bins(&mut counts, inputs.reborrow(), counters, len, tiling, copies, bin.reborrow());
        Ok(stream.launch(Grid::new(per_line, tiling.team), call)?)
    })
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

/// How some lines are counted.
pub(super) struct Counting {
    pub tiling: Tiling,
    /// Those of each bin in a [`Tally`], or zero if the bins do not fit.
    pub copies: usize,
    /// The blocks for each line.
    pub per_line: usize,
}

impl Counting {
    pub fn choose(
        device: &Device,
        choice: Choice,
        [lines, len]: [usize; 2],
        element_bytes: impl IntoIterator<Item = usize>,
        bins: usize,
    ) -> Self {
        let (threads, counters, most_blocks) = if is_roomy(device) { (512, 16_384, 3) } else { (THREADS, 8192, 4) };
        let copies = (counters / bins.max(1)).min(device.plane_width()).checked_ilog2().map_or(0, |power| 1 << power);
        let tiling = Tiling::for_teams(threads, choice.planned(len), element_bytes, MOST / 2);
        // Enough blocks to fill the card, if each then has many elements for each bin. No block may count to 2^32.
        let fit = (device.target().max_shared_bytes as usize / (4 * counters)).min(most_blocks);
        let wanted = (fit * device.properties().processors as usize).div_ceil(lines);
        let worthwhile = len.div_ceil(tiling.per_tile().max(8 * if copies == 0 { SEATS } else { bins }));
        Self { tiling, copies, per_line: wanted.min(worthwhile).max(len.div_ceil(1 << 31)) }
    }
}

/// A block's own counters. Each bin has a copy for each of several lanes, and with 32 of them no lanes collide.
#[device]
pub(super) struct Tally<'a> {
    counters: &'a [Atomic<u32>],
    copies: usize,
}

#[device]
impl<'a> Tally<'a> {
    pub fn cleared(counters: &'a [Atomic<u32>], copies: usize) -> Self {
        for counter in (block::thread()..counters.len()).step_by(block::size()) {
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
        for bin in (block::thread()..counts.len()).step_by(block::size()) {
            let (own, mut sum) = (&self.counters[bin * self.copies..][..self.copies], 0);
            for turn in 0..self.copies {
                // Lanes whose bins begin at the same bank start at different copies.
                sum += own[(turn + bin / LANES.div_ceil(self.copies)) % self.copies].scoped(Scope::Block).load(Relaxed);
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
    take_head_start();
    each_item(&inputs, [0], len, tiling, [block::index(), block::count()], |item, is_within| {
        let Some(bin) = bin(item) else { return };
        assert!(bin < counts.len(), "there are {} bins, so none has the index {bin}", counts.len());
        if is_within && copies > 0 {
            tally.add(bin);
        } else if is_within && !Seats::of(&counters).add(bin) {
            counts[bin].fetch_add(C::ONE, Relaxed);
        }
    });
    if copies > 0 {
        tally.hand_in(counts);
    } else {
        Seats::of(&counters).hand_in(counts);
    }
}

/// A block's counters for some of more bins than it can hold. Each goes to the first bin that asks for it.
///
/// Additions to one address in global memory take turns, and a bin that has many is likely to ask early.
#[device]
struct Seats<'a> {
    /// One more than the bin's index, or zero.
    owners: &'a [Atomic<u32>],
    counts: &'a [Atomic<u32>],
}

#[device]
impl<'a> Seats<'a> {
    fn of(cleared: &'a [Atomic<u32>]) -> Self {
        Self { owners: &cleared[..SEATS], counts: &cleared[SEATS..][..SEATS] }
    }

    /// Whether the bin has a seat, and so is counted.
    fn add(&self, bin: usize) -> bool {
        /// 2³² over the golden ratio, which spreads evenly spaced bins.
        const SPREAD: u32 = 0x9e37_79b9;
        if bin >= u32::MAX as usize {
            return false;
        }
        let (name, seat) = (bin as u32 + 1, ((bin as u32).wrapping_mul(SPREAD) >> (32 - SEATS.ilog2())) as usize);
        let place = self.owners[seat].scoped(Scope::Block);
        let mut owner = place.load(Relaxed);
        if owner == 0 {
            owner = match place.compare_exchange(0, name, Relaxed, Relaxed) {
                Ok(_) => name,
                Err(other) => other,
            };
        }
        if owner == name {
            self.counts[seat].scoped(Scope::Block).fetch_add(1, Relaxed);
        }
        owner == name
    }

    fn hand_in<C: AtomicNumber + Int>(&self, counts: &[Atomic<C>]) {
        block::sync();
        for seat in (block::thread()..SEATS).step_by(block::size()) {
            let owner = self.owners[seat].scoped(Scope::Block).load(Relaxed) as usize;
            if let Some(count) = counts.get(owner.wrapping_sub(1)) {
                count.fetch_add(self.counts[seat].scoped(Scope::Block).load(Relaxed).cast::<C>(), Relaxed);
            }
        }
    }
}
