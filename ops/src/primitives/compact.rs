//! Keeping some elements, in order, in one pass.

#![allow(clippy::needless_range_loop, clippy::too_many_arguments, reason = "as kernels have them")]

use super::{
    look_back::{AHEAD_BYTES, Tree},
    numbers::{Plain, expect_room, expect_small},
    walk::{Inputs, MOST, Operands, Source, THREADS, Tiling, Views, elements, is_roomy, line},
};
use crate::{
    Result,
    collective::scan_planes,
    expect_shape,
    fallback::{Choice, or_plainest},
    launch::{grid, take_head_start},
};
use biplane::{
    Atomic, FnArg, Int, Number, SliceArg, SliceMut, SliceMutArg, Stream,
    block::{self, SharedSlice},
    device, fuse, kernel, plane, reinterpret,
};

/// Stores begin at multiples of this many accesses, which is a line of the cache.
const LINE: usize = 8;

/// Writes the elements for which `keep` holds to the start of `out`, in order, and their number to `count[0]`.
///
/// The rest of `out` stays as it was. If it is too short, that is a fault.
///
/// ```
/// use biplane::prelude::*;
///
/// let device = Device::open()?;
/// let (values, mut kept, mut count) = (device.upload(&[3, -1, 4, -1, 5])?, device.zeros(5)?, device.zeros::<u32>(1)?);
/// biplane_ops::compact(&device, &mut kept, &mut count, &values, fuse!(|value: i32| value > 0))?;
/// assert_eq!((kept.to_vec()?, count.to_vec()?), (vec![3, 4, 5, 0, 0], vec![3]));
/// # Ok::<(), biplane_ops::Error>(())
/// ```
pub fn compact<'a, 'b, 'c, T: Plain, C: Int>(
    stream: &Stream,
    out: impl SliceMutArg<'a, T>,
    count: impl SliceMutArg<'b, C>,
    input: impl SliceArg<'c, T>,
    keep: impl FnArg<fn(T) -> bool>,
) -> Result<()> {
    let (input, same) = (input.into_slice(), fuse!(|element: T, _: usize| Some(element)));
    launch("compact", stream, out.into_slice_mut(), count.into_slice_mut(), &input, same, keep)
}

/// The general [`compact`]: writes what `f` gives for the items of any [`Inputs`] and their positions.
///
/// ```
/// use biplane::prelude::*;
///
/// let device = Device::open()?;
/// let (mask, mut found, mut count) = (device.upload(&[0_u8, 1, 0, 1])?, device.zeros(4)?, device.zeros::<u32>(1)?);
/// let nonzero = fuse!(|flag: u8, position: usize| (flag != 0).then_some(position as u32));
/// biplane_ops::filter_map(&device, &mut found, &mut count, &mask, nonzero)?;
/// assert_eq!(found.to_vec()?[..count.to_vec()?[0] as usize], [1, 3]);
/// # Ok::<(), biplane_ops::Error>(())
/// ```
pub fn filter_map<'a, 'b, O: Plain, C: Int, I: Inputs<1>>(
    stream: &Stream,
    out: impl SliceMutArg<'a, O>,
    count: impl SliceMutArg<'b, C>,
    inputs: I,
    f: impl FnArg<fn(I::Item, usize) -> Option<O>>,
) -> Result<()> {
    launch("filter_map", stream, out.into_slice_mut(), count.into_slice_mut(), inputs, f, fuse!(|_: O| true))
}

fn launch<O: Plain, C: Int, I: Inputs<1>>(
    operation: &'static str,
    stream: &Stream,
    mut out: SliceMut<'_, O>,
    mut count: SliceMut<'_, C>,
    inputs: I,
    mut f: impl FnArg<fn(I::Item, usize) -> Option<O>>,
    mut keep: impl FnArg<fn(O) -> bool>,
) -> Result<()> {
    expect_small::<O>();
    let (len, mut inputs) = line(inputs)?;
    expect_shape(operation, "count", &[count.len()], &[1])?;
    expect_room::<C>(operation, len.min(out.len()))?;
    if elements(operation, &[len])? == 0 {
        return Ok(stream.fill(&mut count, C::ZERO)?);
    }
    // At least two blocks share a processor's memory.
    let held_bytes = if stream.device().target().max_shared_bytes > 128 << 10 { 128 } else { 64 };
    let sizes = Vec::from_iter(inputs.list().iter().map(|input| input.element_bytes));
    let item_bytes = sizes.iter().sum::<usize>().max(1);
    // Five tiles fit in a roomy processor, and with one small input so do their registers.
    let is_light = is_roomy(&stream.device()) && item_bytes <= 4 && size_of::<O>() <= 4;
    or_plainest(stream, |choice| {
        let sizes = sizes.iter().copied().chain([size_of::<O>()]);
        let tiling = Tiling::choose(choice.planned(len), sizes, held_bytes / size_of::<O>());
        let (tiles, staged) =
            (len.div_ceil(tiling.per_tile()), SharedSlice::new(tiling.per_tile() + LINE * tiling.columns));
        let (tree, mut board) = Tree::new::<u64>(operation, stream, choice, [1, tiles])?;
        let registers = (is_light && choice == Choice::Best).then_some(48);
        let schedule = Schedule { tiling, tree, ahead: AHEAD_BYTES / item_bytes, registers };
        let (inputs, f, keep) = (inputs.reborrow(), f.reborrow(), keep.reborrow());
        let call = compact_tiles(&mut out, &mut count, inputs, &mut board, staged, len, schedule, f, keep);
        Ok(stream.launch(grid(tiles, THREADS), call)?)
    })
}

#[device]
#[derive(Clone, Copy)]
struct Schedule {
    tiling: Tiling,
    tree: Tree,
    /// How many elements ahead a block prefetches, so that memory is busy while blocks wait for each other.
    ahead: usize,
    registers: Option<usize>,
}

#[kernel]
fn compact_tiles<O: Plain, C: Int, I: Source<1>>(
    out: &mut [O],
    count: &mut [C],
    inputs: Views<'_, I>,
    board: &[Atomic<u64>],
    mut staged: SharedSlice<O>,
    len: usize,
    #[comptime] schedule: Schedule,
    f: impl Fn(I::Item, usize) -> Option<O>,
    keep: impl Fn(O) -> bool,
) {
    let Schedule { tiling, tree, ahead, registers } = schedule;
    if let Some(registers) = registers {
        block::limit_registers(registers);
    }
    take_head_start();
    inputs.prefetch([block::index() * tiling.per_tile() + ahead], tiling.per_tile());
    let (tile, tiles) = (tree.claim(board), len.div_ceil(tiling.per_tile()));
    if tile >= tiles {
        return;
    }
    let (start, staged) = (tile * tiling.per_tile(), &mut staged[..tiling.per_tile() + LINE * tiling.columns]);
    let (items, mut values, mut kept) = (tiling.load(&inputs, [0], start, len), [reinterpret::<u8, O>(0); MOST], 0_u32);
    #[unroll]
    for item in 0..tiling.per_thread() {
        let result = f(items[item].unwrap(), (start + tiling.place(item)).min(len - 1));
        values[item] = result.unwrap_or(values[item]);
        kept |= u32::from(result.is_some_and(&keep)) << item;
    }
    kept &= tiling.within(start, len);

    // They wait in shared memory, which leaves registers for more blocks.
    #[unroll]
    for item in 0..tiling.per_thread() {
        staged[tiling.place(item)] = values[item];
    }
    let (planes_below, total) = scan_planes(plane::sum(kept.count_ones()), 0, |a, b| a + b);
    // The kernel is compiled for whether the length is small. A narrow count is half as much to wait for.
    let prefix = if len < 1 << 31 {
        tree.prefix(board, [tile, tile, tiles], total, 0, |a, b| a + b) as usize
    } else {
        tree.prefix(board, [tile, tile, tiles], u64::from(total), 0, |a, b| a + b) as usize
    };
    let end = prefix + total as usize;
    assert!(end <= out.len(), "`out` has room for {} elements, but more are kept", out.len());
    if tile == tiles - 1 && block::thread() == 0 {
        count[0] = end.cast::<C>();
    }

    // The kept elements close up in shared memory, where they are aligned as they will be in `out`.
    let base = prefix / (LINE * tiling.columns) * (LINE * tiling.columns);
    close_up(kept, (prefix - base) as u32 + planes_below, staged, tiling);
    block::sync();
    copy_out(&mut out[base..], staged, prefix - base, end - base, tiling.columns);
}

/// Moves the plane's values that are kept to `slot` and on. `kept` has a bit for each item that this thread loaded.
///
/// The values are dealt out one to a lane, so that those kept in a round go to neighbouring banks.
#[device]
fn close_up<O: Plain>(kept: u32, mut slot: u32, staged: &mut [O], tiling: Tiling) {
    let (columns, lane, mut flags) = (tiling.columns, plane::lane(), [0; MOST]);
    let mut values = [reinterpret::<u8, O>(0); MOST];
    #[unroll]
    for item in 0..tiling.per_thread() {
        values[item] = staged[(plane::index() * tiling.per_thread() + item) * plane::width() + lane];
    }
    block::sync();
    #[unroll]
    for column in 0..columns {
        flags[column] = plane::shuffle(kept, (column * plane::width() + lane) / columns) >> (lane % columns);
    }
    #[unroll]
    for item in 0..tiling.per_thread() {
        let is_kept = flags[item % columns] & 1 << (item - item % columns) != 0;
        let votes = plane::ballot(is_kept);
        let own = (slot + (votes & ((1 << lane) - 1)).count_ones()) as usize;
        if is_kept && own < staged.len() {
            staged[own] = values[item];
        }
        slot += votes.count_ones();
    }
}

/// Copies `first..end`: whole runs of `columns` in wide accesses, and the few elements at each end one by one.
#[device]
fn copy_out<O: Copy>(out: &mut [O], staged: &[O], first: usize, end: usize, columns: usize) {
    let (first_run, end_run) = (first.div_ceil(columns), end / columns);
    for run in (block::thread()..end_run).step_by(THREADS) {
        if run >= first_run {
            let (to, from) = (&mut out[run * columns..][..columns], &staged[run * columns..][..columns]);
            #[unroll]
            for (to, from) in to.iter_mut().zip(from) {
                *to = *from;
            }
        }
    }
    let (head, tail) = (first + block::thread(), end_run.max(first_run) * columns + block::thread());
    if head < end.min(first_run * columns) {
        out[head] = staged[head];
    }
    if tail < end {
        out[tail] = staged[tail];
    }
}
