//! Running totals along the last axis, in one pass.

use super::{
    look_back::Tree,
    numbers::{Numeric, Plain, expect_small},
    walk::{Inputs, LANES, MOST, Operands, Size, Source, Space, THREADS, Tiling, Views, elements, grid},
};
use crate::{Result, chunk, expect_shape};
use biplane::{
    Atomic, FnArg, Number, Stream,
    bytemuck::Pod,
    fuse, kernel,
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
    let (Scan { identity, lift, combine, finish }, mut lens) = (scan, out.shape());
    let (inputs, count, len) = (inputs.views(lens)?, elements("scan", &lens)?, lens[N - 1]);
    if count == 0 {
        return Ok(());
    }
    let sizes = inputs.list().into_iter().map(|input| input.element_bytes).chain([size_of::<O>()]);
    let (lines, held) = (count / len, HELD_BYTES / size_of::<A>());
    let tiling = if out.strides()[N - 1] != 1 && lines >= MANY_LINES {
        // Neighbouring lines are nearer than a line's own elements, so each thread walks down one.
        Tiling::for_teams(1, len, [chunk::BYTES], held)
    } else if len <= SHORT {
        Tiling::for_teams(LANES, len, sizes, held / 2)
    } else {
        Tiling::choose(len, sizes, held)
    };
    lens[N - 1] = if tiling.team == THREADS { len.div_ceil(tiling.per_tile()) } else { 1 };
    let (tiles, (tree, mut board)) = (Space::new(lens, [0, N]), Tree::new::<A>("scan", stream, lines, lens[N - 1])?);
    let per_line = Size::new(lens[N - 1]);
    let call = scan_tiles(out, inputs, &mut board, tiles, per_line, tiling, tree, identity, lift, combine, finish);
    Ok(stream.launch(grid(tiles.count().div_ceil(THREADS / tiling.team), THREADS), call)?)
}

#[kernel]
#[allow(clippy::needless_range_loop, clippy::too_many_arguments, reason = "as kernels have them")]
fn scan_tiles<O: Pod, I: Source<N>, A: Plain, const N: usize>(
    mut out: TensorMut<'_, O, N>,
    inputs: Views<'_, I>,
    board: &[Atomic<u64>],
    tiles: Space<N>,
    per_line: Size,
    #[comptime] tiling: Tiling,
    #[comptime] tree: Tree,
    identity: A,
    lift: impl Fn(I::Item, usize) -> A,
    combine: impl Fn(A, A) -> A,
    finish: impl Fn(A, A) -> O,
) {
    let len = out.shape()[N - 1];
    let by_block = tiling.team == THREADS;
    let claimed = if by_block { tree.claim(board) } else { biplane::grid::thread() / tiling.team };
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
        let place = [claimed, origin[N - 1], per_line.get()];
        let prefix = if by_block { tree.prefix(board, place, total, identity, &combine) } else { carried };
        let mut results = [None; MOST];
        #[unroll]
        for item in 0..tiling.per_thread() {
            results[item] = Some(finish(combine(prefix, within[item].0), combine(prefix, within[item].1)));
        }
        if claimed < tiles.count() {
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
