//! Running totals along the last axis, in one pass.

use super::{
    look_back::{AHEAD_BYTES, Tree},
    numbers::{Numeric, Plain, expect_small},
    walk::{Inputs, LANES, MOST, Operand, Operands, Plan, Source, Space, THREADS, Tiling, Views, elements, is_roomy},
};
use crate::{
    Result, chunk,
    counts::Size,
    expect_shape,
    fallback::{Choice, or_plainest},
    launch::{grid, take_head_start},
};
use biplane::{
    Atomic, Buffer, FnArg, Number, Stream,
    block::{self, SharedSlice},
    bytemuck::Pod,
    device, fuse, kernel,
    tensor::{TensorArg, TensorMut, TensorMutArg},
};

/// The registers that a thread gives to its items, in bytes. A block must hold enough to hide its wait for the others.
const HELD_BYTES: usize = 128;

/// A line of up to this length is left to a few lanes.
const SHORT: usize = 512;

/// With this many lines, a thread for each keeps the memory busy.
const MANY_LINES: usize = 8192;

/// How [`scan`] makes running totals.
#[derive(Clone, Copy)]
pub struct Scan<A, L, C, G> {
    /// The total of no items.
    pub identity: A,
    /// `|item, position|` gives the total of one item.
    pub lift: L,
    /// `|earlier, later|` joins two totals. It must be associative, and need not be commutative.
    pub combine: C,
    /// `|exclusive, inclusive|` gives what is written, from the totals without and with the item.
    pub finish: G,
}

/// Running sums along the last axis, in [`Numeric::Total`].
///
/// ```
/// use biplane::{prelude::*, tensor::{TensorArg, TensorMutArg}};
///
/// let device = Device::open()?;
/// let (values, mut sums) = (device.upload(&[200_u8, 100, 7])?, device.alloc::<u32>(3)?);
/// biplane_ops::cumsum(&device, TensorMutArg::new(&mut sums, [3])?, TensorArg::new(&values, [3])?)?;
/// assert_eq!(sums.to_vec()?, [200, 300, 307]);
/// # Ok::<(), biplane_ops::Error>(())
/// ```
pub fn cumsum<O: Number, T: Numeric, const N: usize>(
    stream: &Stream,
    out: TensorMutArg<'_, O, N>,
    input: TensorArg<'_, T, N>,
) -> Result<()> {
    expect_shape("cumsum", "out", &out.shape(), &input.shape())?;
    let sums = Scan {
        identity: Number::ZERO,
        lift: fuse!(|element: T, _: usize| element.cast::<T::Total>()),
        combine: fuse!(|a: T::Total, b: T::Total| a + b),
        finish: fuse!(|_: T::Total, sum: T::Total| sum.cast::<O>()),
    };
    scan(stream, out, input, sums)
}

/// The total of each element and those before it along the last axis, under an associative operator.
pub fn inclusive_scan<T: Plain, const N: usize>(
    stream: &Stream,
    out: TensorMutArg<'_, T, N>,
    input: TensorArg<'_, T, N>,
    identity: T,
    op: impl FnArg<fn(T, T) -> T>,
) -> Result<()> {
    expect_shape("inclusive_scan", "out", &out.shape(), &input.shape())?;
    let (lift, finish) = (fuse!(|element: T, _: usize| element), fuse!(|_: T, with: T| with));
    scan(stream, out, input, Scan { identity, lift, combine: op, finish })
}

/// The total of the elements before each along the last axis, which for the first is `identity`.
pub fn exclusive_scan<T: Plain, const N: usize>(
    stream: &Stream,
    out: TensorMutArg<'_, T, N>,
    input: TensorArg<'_, T, N>,
    identity: T,
    op: impl FnArg<fn(T, T) -> T>,
) -> Result<()> {
    expect_shape("exclusive_scan", "out", &out.shape(), &input.shape())?;
    let (lift, finish) = (fuse!(|element: T, _: usize| element), fuse!(|without: T, _: T| without));
    scan(stream, out, input, Scan { identity, lift, combine: op, finish })
}

/// The general scan: of any [`Inputs`], along the last axis of `out`, to whose shape they are broadcast.
///
/// ```
/// use biplane::{prelude::*, tensor::TensorMutArg};
/// use biplane_ops::Scan;
///
/// // The recurrence h[i] = a[i] * h[i - 1] + b[i], as a composition of straight lines.
/// let device = Device::open()?;
/// let (a, b) = (device.upload(&[0.5_f32, 0.5, 2.0])?, device.upload(&[4.0_f32, 1.0, 1.0])?);
/// let mut h = device.alloc::<f32>(3)?;
/// let lines = Scan {
///     identity: [1.0, 0.0],
///     lift: fuse!(|(a, b): (f32, f32), _position: usize| [a, b]),
///     combine: fuse!(|[a, b]: [f32; 2], [c, d]: [f32; 2]| [a * c, b * c + d]),
///     finish: fuse!(|_: [f32; 2], line: [f32; 2]| line[1]),
/// };
/// biplane_ops::scan(&device, TensorMutArg::new(&mut h, [3])?, (&a, &b), lines)?;
/// assert_eq!(h.to_vec()?, [4.0, 3.0, 7.0]);
/// # Ok::<(), biplane_ops::Error>(())
/// ```
pub fn scan<O, I, A, L, C, G, const N: usize>(
    stream: &Stream,
    out: TensorMutArg<'_, O, N>,
    inputs: I,
    scan: Scan<A, L, C, G>,
) -> Result<()>
where
    O: Pod,
    I: Inputs<N>,
    A: Plain,
    L: FnArg<fn(I::Item, usize) -> A>,
    C: FnArg<fn(A, A) -> A>,
    G: FnArg<fn(A, A) -> O>,
{
    expect_small::<A>();
    let (Scan { identity, mut lift, mut combine, mut finish }, lens) = (scan, out.shape());
    let (inputs, len) = (inputs.views(lens)?, lens[N - 1]);
    if elements("scan", &lens)? == 0 {
        return Ok(());
    }
    // The stride of an axis of length 1 would only hide that the rest is aligned.
    let plan = Plan::new(lens, std::array::from_fn(|axis| axis), |_, _| false, []);
    let (mut out, mut inputs) = if len > 1 { (out.arrange(&plan)?, inputs.arrange(&plan)?) } else { (out, inputs) };
    let (written, read) = (Operand::of(out.view()), inputs.list());
    or_plainest(stream, |choice| {
        let (schedule, tiles, mut board) = Schedule::choose::<A, N>(stream, choice, &written, &read)?;
        let Tiling { team, columns, .. } = schedule.tiling;
        let threads = if schedule.tiling.is_for_block() { team } else { THREADS };
        let room = SharedSlice::new(usize::from(schedule.deals) * threads * columns);
        let (out, inputs) = (out.reborrow(), inputs.reborrow());
        let (lift, combine, finish) = (lift.reborrow(), combine.reborrow(), finish.reborrow());
        let call = scan_tiles(out, inputs, &mut board, room, tiles, schedule, identity, lift, combine, finish);
        Ok(stream.launch(grid(tiles.places.count().div_ceil(threads / team), threads), call)?)
    })
}

#[device]
#[derive(Clone, Copy)]
struct Schedule {
    tiling: Tiling,
    tree: Tree,
    /// Whether memory must be kept busy while blocks wait for each other.
    prefetches: bool,
    /// Whether the results are [dealt out](Tiling::deal_out).
    deals: bool,
}

impl Schedule {
    /// For totals that are `A`s; with the tiles, and the memory that their totals are posted in.
    fn choose<A, const N: usize>(
        stream: &Stream,
        choice: Choice,
        written: &Operand<N>,
        read: &[Operand<N>],
    ) -> Result<(Self, Tiles<N>, Buffer<u64>)> {
        let (mut lens, device) = (written.shape, stream.device());
        let (lines, len): (usize, _) = (lens[..N - 1].iter().product(), lens[N - 1]);
        let sizes = read.iter().chain([written]).map(|operand| operand.element_bytes);
        let (held, processors) = (HELD_BYTES / size_of::<A>(), device.properties().processors as usize);
        // With so many lines, a tile's turn comes well after that of the one before it.
        let (waits, is_best) = (lines < processors || lines == 1, choice == Choice::Best);
        let tiling = if !is_best {
            Tiling::choose(choice.planned(len), sizes, held)
        } else if written.strides[N - 1] != 1 && len > 1 && lines >= MANY_LINES {
            // Neighbouring lines are nearer than a line's own elements, so each thread walks down one.
            Tiling::for_teams(1, len, [chunk::BYTES], held)
        } else if len <= SHORT {
            Tiling::for_teams(LANES, len, sizes, held / 2)
        } else {
            // Fewer and larger tiles wait less for each other.
            let is_long = waits && held >= MOST && lines * len >= 4 * processors * THREADS * MOST;
            Tiling::for_teams(if is_long && is_roomy(&device) { 2 * THREADS } else { THREADS }, len, sizes, held)
        };
        let per_line = if tiling.is_for_block() { len.div_ceil(tiling.per_tile()) } else { 1 };
        let (tree, board) = Tree::new::<A>("scan", stream, choice, [lines, per_line])?;
        let item_bytes = read.iter().map(|input| input.element_bytes).sum::<usize>().max(1);
        lens[N - 1] = per_line;
        let tiles = Tiles {
            places: Space::new(lens, [0, N]),
            turns: Space::new([per_line, lines], [0, 2]),
            per_line: Size::new(per_line),
            ahead: Size::new(AHEAD_BYTES / (item_bytes * tiling.per_tile())),
        };
        let is_unaligned =
            written.strides[N - 1] == 1 && tiling.columns > 1 && !written.has_runs(N - 1, tiling.columns);
        let (prefetches, deals) = (is_best && waits && per_line > 1, is_best && tiling.is_for_block() && is_unaligned);
        Ok((Self { tiling, tree, prefetches, deals }, tiles, board))
    }
}

/// The tiles of all the lines, numbered line by line.
#[device]
#[derive(Clone, Copy)]
struct Tiles<const N: usize> {
    places: Space<N>,
    /// They take their turns across the lines: the first of each, then the second of each.
    turns: Space<2>,
    per_line: Size,
    /// How many turns ahead a block prefetches.
    ahead: Size,
}

#[device]
impl<const N: usize> Tiles<N> {
    /// The number of the tile that has a turn. Past the last turn, it is past the last tile.
    fn at_turn(&self, turn: usize) -> usize {
        if N == 1 || turn >= self.places.count() {
            return turn;
        }
        let [tile, line] = self.turns.locate(turn, [0, 2]);
        line * self.per_line.get() + tile
    }
}

#[kernel]
#[allow(clippy::needless_range_loop, clippy::too_many_arguments, reason = "as kernels have them")]
fn scan_tiles<O: Pod, I: Source<N>, A: Plain, const N: usize>(
    mut out: TensorMut<'_, O, N>,
    inputs: Views<'_, I>,
    board: &[Atomic<u64>],
    mut room: SharedSlice<O>,
    all: Tiles<N>,
    #[comptime] schedule: Schedule,
    identity: A,
    lift: impl Fn(I::Item, usize) -> A,
    combine: impl Fn(A, A) -> A,
    finish: impl Fn(A, A) -> O,
) {
    let (Schedule { tiling, tree, .. }, tiles, len) = (schedule, all.places, out.shape()[N - 1]);
    let (by_block, later) = (tiling.is_for_block(), all.at_turn(block::index() + all.ahead.get()));
    take_head_start();
    if schedule.prefetches && later < tiles.count() {
        let mut origin = tiles.locate(later, [0, N]);
        origin[N - 1] *= tiling.per_tile();
        inputs.prefetch(origin, tiling.per_tile());
    }
    let claimed = if by_block { all.at_turn(tree.claim(board)) } else { biplane::grid::thread() / tiling.team };
    let origin = tiles.locate(if claimed < tiles.count() { claimed } else { 0 }, [0, N]);
    if by_block & (claimed >= tiles.count()) {
        return;
    }
    // It never is outside. Saying so narrows the indices, and leaves the checks to the host, so waits need no poll.
    #[unroll]
    for axis in 0..N {
        if by_block & (origin[axis] >= if axis == N - 1 { len.div_ceil(tiling.per_tile()) } else { out.shape()[axis] })
        {
            return;
        }
    }
    // A block scans one tile, and learns the rest from the others. A smaller team carries its total along a whole line.
    let mut scan_tile = |start: usize, carried: A| {
        // What is repeated past the line's end comes after all that is written, and so does no harm.
        let (items, mut lifted) = (tiling.load(&inputs, origin, start, len), [identity; MOST]);
        #[unroll]
        for item in 0..tiling.per_thread() {
            lifted[item] = lift(items[item].unwrap(), (start + tiling.place(item)).min(len - 1));
        }
        let (starts, total) = tiling.scan(|item| lifted[item], identity, &combine);
        // Totals within the tile take the items' registers, and keep their accuracy beside a large prefix.
        let (mut within, mut running) = ([(identity, identity); MOST], identity);
        #[unroll]
        for item in 0..tiling.per_thread() {
            let without = if item % tiling.columns == 0 { starts[item / tiling.columns] } else { running };
            running = combine(without, lifted[item]);
            within[item] = (without, running);
        }
        let place = [claimed, origin[N - 1], all.per_line.get()];
        let prefix = if by_block { tree.prefix(board, place, total, identity, &combine) } else { carried };
        let mut results = [None; MOST];
        #[unroll]
        for item in 0..tiling.per_thread() {
            results[item] = Some(finish(combine(prefix, within[item].0), combine(prefix, within[item].1)));
        }
        if schedule.deals {
            tiling.deal_out(&mut out, origin, start, results, &mut room);
        } else if claimed < tiles.count() {
            tiling.store(&mut out, origin, start, results);
        }
        combine(prefix, total)
    };
    if by_block {
        scan_tile(origin[N - 1] * tiling.per_tile(), identity);
    } else {
        (0..len.div_ceil(tiling.per_tile()))
            .fold(identity, |carried, tile| scan_tile(tile * tiling.per_tile(), carried));
    }
}
