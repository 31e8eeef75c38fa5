//! The first few of each row, in sorted order.

#![allow(clippy::needless_range_loop, clippy::too_many_arguments, reason = "as kernels have them")]

use super::{
    numbers::{Numeric, Order, expect_room},
    sort::{Spare, sort_lines, without_lone_stride},
    walk::{LANES, MOST, Space, THREADS, Tiling, elements},
};
use crate::{
    Error, Result,
    collective::{block_exclusive_scan, block_reduce, group_reduce},
    counts::Size,
    expect_shape,
    fallback::{Choice, or_plainest},
    launch::{grid, take_head_start},
};
use biplane::{
    Atomic, Int, Number, Stream,
    atomic::{Ordering::Relaxed, Scope},
    block, device, kernel, plane,
    tensor::{Tensor, TensorArg, TensorMut, TensorMutArg},
};

/// The most elements of a short row that a lane holds.
const HELD: usize = 8;

/// The most candidates that a tile passes on. Rows of up to this length are sorted whole.
const MOST_CHOSEN: usize = 1024;

/// The first `k` elements of each row in a stable sort, and their positions, where `k` is the width of the results.
///
/// [`Order::Descending`] gives the greatest. NaN counts as greater than any number, and of equals the first comes first.
///
/// ```
/// use biplane::{prelude::*, tensor::{TensorArg, TensorMutArg}};
/// use biplane_ops::{Order, top_k};
///
/// let device = Device::open()?;
/// let scores = device.upload(&[0.1_f32, 0.7, 0.2, 0.7])?;
/// let (mut best, mut places) = (device.alloc::<f32>(3)?, device.alloc::<u32>(3)?);
/// let (values, indices) = (TensorMutArg::new(&mut best, [1, 3])?, TensorMutArg::new(&mut places, [1, 3])?);
/// top_k(&device, values, indices, TensorArg::new(&scores, [1, 4])?, Order::Descending)?;
/// assert_eq!((best.to_vec()?, places.to_vec()?), (vec![0.7, 0.7, 0.2], vec![1, 3, 2]));
/// # Ok::<(), biplane_ops::Error>(())
/// ```
pub fn top_k<K: Numeric, I: Int>(
    stream: &Stream,
    mut values: TensorMutArg<'_, K, 2>,
    mut indices: TensorMutArg<'_, I, 2>,
    input: TensorArg<'_, K, 2>,
    order: Order,
) -> Result<()> {
    let ([rows, len], k) = (input.shape(), values.shape()[1]);
    expect_shape("top_k", "values", &values.shape(), &[rows, k])?;
    expect_shape("top_k", "indices", &indices.shape(), &[rows, k])?;
    if k > len {
        return Err(Error::Argument { operation: "top_k", problem: format!("rows of {len} have no {k} elements") });
    }
    expect_room::<I>("top_k", len.saturating_sub(1))?;
    if elements("top_k", &[rows, len])? == 0 || k == 0 {
        return Ok(());
    }
    let input = without_lone_stride(input)?;
    or_plainest(stream, |choice| {
        let out = (values.reborrow(), indices.reborrow());
        if choice == Choice::Best {
            select(stream, out, input, order)
        } else {
            sort_lines(stream, choice, out, input, None, order)
        }
    })
}

/// Finds the first `k` without sorting the rest, where that pays.
fn select<K: Numeric, I: Int>(
    stream: &Stream,
    (values, indices): (TensorMutArg<'_, K, 2>, TensorMutArg<'_, I, 2>),
    input: TensorArg<'_, K, 2>,
    order: Order,
) -> Result<()> {
    let ([rows, len], k) = (input.shape(), values.shape()[1]);
    if k <= LANES && len <= LANES * HELD {
        let lanes = k.max(len.div_ceil(HELD)).max(4).next_power_of_two();
        let mut tiling = Tiling::for_teams(lanes, len, [size_of::<K>()], HELD);
        // A lane for each result, though some then hold nothing.
        tiling.team = lanes;
        let call = pick_one_by_one(values, indices, input, tiling, order);
        return Ok(stream.launch(grid(rows.div_ceil(THREADS / lanes), THREADS), call)?);
    }
    narrow_and_sort(stream, (values, indices), input, None, order)
}

/// Each tile passes on its own first `k`, in their old order, until few enough are left to sort.
fn narrow_and_sort<K: Numeric, I: Int>(
    stream: &Stream,
    out: (TensorMutArg<'_, K, 2>, TensorMutArg<'_, I, 2>),
    keys: TensorArg<'_, K, 2>,
    positions: Option<TensorArg<'_, I, 2>>,
    order: Order,
) -> Result<()> {
    let ([rows, len], k) = (keys.shape(), out.0.shape()[1]);
    if k > MOST_CHOSEN || len <= MOST_CHOSEN.max(2 * k) {
        return sort_lines(stream, Choice::Best, out, keys, positions, order);
    }
    let tiling = Tiling::choose(len, [size_of::<K>()], 4 * MOST / size_of::<K::Bits>());
    let (tile, nothing) = (tiling.per_tile(), stream.alloc(0)?);
    let (tiles, left) = (Space::new([rows, len.div_ceil(tile)], [0, 2]), len / tile * k + k.min(len % tile));
    let mut spare = Spare::new(stream, [rows, left], true)?;
    let (mut chosen, mut places) = spare.views()?;
    let input = (keys, positions.map_or_else(|| TensorArg::new(&nothing, [0, 0]), Ok)?);
    let lanes = (THREADS / k.next_power_of_two()).min(LANES);
    let call = choose_in_tiles(chosen.reborrow(), places.reborrow(), input, tiles, Size::new(k), tiling, lanes, order);
    stream.launch(grid(tiles.count(), THREADS), call)?;
    narrow_and_sort(stream, out, chosen.view(), Some(places.view()), order)
}

/// A few lanes hold a short row, and take its first element again and again. Lane `i` writes the `i`th.
#[kernel]
fn pick_one_by_one<K: Numeric, I: Int>(
    mut values: TensorMut<'_, K, 2>,
    mut indices: TensorMut<'_, I, 2>,
    input: Tensor<'_, K, 2>,
    #[comptime] tiling: Tiling,
    #[comptime] order: Order,
) {
    let (lanes, [rows, len], none) = (tiling.team, input.shape(), (<K::Bits as Number>::MAX, u32::MAX));
    let (row, lane) = (biplane::grid::thread() / lanes, block::thread() % lanes);
    let (keys, mut held) = (tiling.load(&input, [row.min(rows - 1), 0], 0, len), [none; HELD]);
    #[unroll]
    for item in 0..tiling.per_thread() {
        if tiling.place(item) < len {
            held[item] = (order.code(keys[item].unwrap()), tiling.place(item) as u32);
        }
    }
    let mut own = 0;
    for turn in 0..values.shape()[1] {
        let mut first = held[0];
        #[unroll]
        for item in 1..tiling.per_thread() {
            first = sooner(first, held[item]);
        }
        first = group_reduce(first, lanes, sooner);
        #[unroll]
        for item in 0..tiling.per_thread() {
            if first.1 == tiling.place(item) as u32 {
                held[item] = none;
            }
        }
        if turn == lane {
            own = first.1 as usize;
        }
    }
    // A code has lost the sign of a zero and the bits of a NaN, so the key comes from the lane that loaded it.
    let (run, mut key) = (own / tiling.columns, K::ZERO);
    #[unroll]
    for item in 0..tiling.per_thread() {
        let offered = plane::shuffle(keys[item].unwrap(), plane::lane() - lane + run % lanes);
        if item == run / lanes * tiling.columns + own % tiling.columns {
            key = offered;
        }
    }
    if let Some(value) = values.get_mut([row, lane]) {
        *value = key;
        indices[[row, lane]] = own.cast::<I>();
    }
}

/// Of two codes with their positions.
#[device]
fn sooner<B: Int>(a: (B, u32), b: (B, u32)) -> (B, u32) {
    if (a.0 < b.0) | (a.0 == b.0) & (a.1 < b.1) { a } else { b }
}

/// `input` has the keys' positions too, or no rows of them the first time. `k` groups of `lanes` threads fit in a block,
/// unless that is zero.
#[kernel]
fn choose_in_tiles<K: Numeric, I: Int>(
    mut chosen: TensorMut<'_, K, 2>,
    mut places: TensorMut<'_, I, 2>,
    input: (Tensor<'_, K, 2>, Tensor<'_, I, 2>),
    tiles: Space<2>,
    k: Size,
    #[comptime] tiling: Tiling,
    #[comptime] lanes: usize,
    #[comptime] order: Order,
) {
    take_head_start();
    if block::index() >= tiles.count() {
        return;
    }
    let ([row, tile], len, worst) =
        (tiles.locate(block::index(), [0, 2]), input.0.shape()[1], <K::Bits as Number>::MAX);
    let start = tile * tiling.per_tile();
    let (keys, within, mut codes) =
        (tiling.load(&input.0, [row, 0], start, len), tiling.within(start, len), [worst; MOST]);
    #[unroll]
    for item in 0..tiling.per_thread() {
        codes[item] = if within & 1 << item != 0 { order.code(keys[item].unwrap()) } else { worst };
    }
    let count = k.get().min(len - start);
    let border = Border::find(&codes, tiling.per_thread(), lanes, count as u32);

    let mut list = block::shared::<u16, MOST_CHOSEN>();
    border.list(&codes, tiling, &mut list);
    block::sync();
    for slot in (block::thread()..count).step_by(THREADS) {
        let (from, to) = ([row, start + usize::from(list[slot])], [row, tile * k.get() + slot]);
        chosen[to] = input.0[from];
        places[to] = input.1.get(from).copied().unwrap_or(from[1].cast::<I>());
    }
}

/// All the codes below `low` are chosen, and `wanted` of those from there to `high`.
#[device]
#[derive(Clone, Copy)]
struct Border<B> {
    low: B,
    high: B,
    wanted: u32,
}

#[device]
impl<B: Int> Border<B> {
    fn find(codes: &[B; MOST], items: usize, lanes: usize, wanted: u32) -> Self {
        let mut best = B::MAX;
        #[unroll]
        for item in 0..items {
            best = best.min(codes[item]);
        }
        // Each group's best is as good as the worst of those, so enough codes are, and seldom many more.
        let group_best = if lanes == 0 { B::MAX } else { group_reduce(best, lanes, |a, b| a.min(b)) };
        let (low, high) = block_reduce((best, group_best), |a, b| (a.0.min(b.0), a.1.max(b.1)));
        Self { low, high, wanted }.close_in(codes, items)
    }

    /// Writes the places in the tile of those that are chosen, in order.
    fn list(self, codes: &[B; MOST], tiling: Tiling, list: &mut [u16; MOST_CHOSEN]) {
        let (mut sure, mut near) = (0_u32, 0_u32);
        #[unroll]
        for item in 0..tiling.per_thread() {
            sure |= u32::from(codes[item] < self.low) << item;
            near |= u32::from(codes[item] <= self.high) << item;
        }
        // The low half counts those before the border, and the high half those on it.
        const HALF: u32 = 16;
        let weigh = |items: u32| (sure & items).count_ones() + ((near & !sure & items).count_ones() << HALF);
        let round = |first: usize| (u32::MAX >> (32 - tiling.columns)) << first;
        let (starts, _) =
            tiling.scan(|item| if item % tiling.columns == 0 { weigh(round(item)) } else { 0 }, 0, |a, b| a + b);
        #[unroll]
        for first in (0..tiling.per_thread()).step_by(tiling.columns) {
            let (mut left, mut before) = (near & round(first), starts[first / tiling.columns]);
            while left != 0 {
                let own = left & left.wrapping_neg();
                if sure & own != 0 || before >> HALF < self.wanted {
                    let slot = before % (1 << HALF) + self.wanted.min(before >> HALF);
                    list[slot as usize % MOST_CHOSEN] =
                        (tiling.place(first) + (own >> first).trailing_zeros() as usize) as u16;
                }
                (left, before) = (left ^ own, before + weigh(own));
            }
        }
    }

    /// Cuts the range into a bin for each thread, and keeps the one where the count runs out. It ends when all that is in
    /// the range is wanted, or equal.
    fn close_in(mut self, codes: &[B; MOST], items: usize) -> Self {
        let (bins, mut found) = (block::shared::<Atomic<u32>, THREADS>(), block::shared::<u32, 3>());
        let own = bins[block::thread()].scoped(Scope::Block);
        loop {
            own.store(0, Relaxed);
            block::sync();
            let span = self.high - self.low;
            let shift = (B::BITS - span.leading_zeros()).saturating_sub(THREADS.ilog2());
            #[unroll]
            for item in 0..items {
                let offset = codes[item].wrapping_sub(self.low);
                if offset <= span {
                    bins[(offset >> shift).cast::<usize>() % THREADS].scoped(Scope::Block).fetch_add(1, Relaxed);
                }
            }
            block::sync();
            let count = own.load(Relaxed);
            let (before, _) = block_exclusive_scan(count, 0, |a, b| a + b);
            if before < self.wanted && self.wanted <= before + count {
                *found = [block::thread() as u32, self.wanted - before, count];
            }
            block::sync();
            let [bin, wanted, count] = *found;
            let low = self.low + (bin.cast::<B>() << shift);
            self = Self { low, high: self.high.min(low.saturating_add((B::ONE << shift) - B::ONE)), wanted };
            if block::uniform(shift == 0 || wanted == count) {
                return self;
            }
        }
    }
}
