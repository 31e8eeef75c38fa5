//! Copies between any two layouts, through shared memory where they run along different axes.

use super::{
    elementwise::{elementwise, follow_output},
    interleave::Interleaving,
    walk::{Inputs, Operand, Operands, Plan, Space, corner, elements, per_access},
};
use crate::{
    Result, expect_shape,
    fallback::{Choice, or_plainest},
    launch::{grid, take_head_start},
};
use biplane::{
    Stream,
    block::{self, SharedSlice},
    bytemuck::Pod,
    device, fuse, kernel,
    tensor::{Tensor, TensorArg, TensorMut, TensorMutArg},
};

/// A tile's side in elements, where they are moved one by one.
const SIDE: usize = 64;
/// A thread then has this many.
const ROUNDS: usize = 16;

/// Writes the transpose of a matrix.
pub fn transpose<T: Pod>(stream: &Stream, out: TensorMutArg<'_, T, 2>, input: TensorArg<'_, T, 2>) -> Result<()> {
    let input = input.permute([1, 0])?;
    expect_shape("transpose", "out", &out.shape(), &input.shape())?;
    copy(stream, out, input)
}

/// Writes the tensor whose axis `i` is the input's `axes[i]`.
pub fn permute<T: Pod, const N: usize>(
    stream: &Stream,
    out: TensorMutArg<'_, T, N>,
    input: TensorArg<'_, T, N>,
    axes: [usize; N],
) -> Result<()> {
    let input = input.permute(axes)?;
    expect_shape("permute", "out", &out.shape(), &input.shape())?;
    copy(stream, out, input)
}

/// Copies a view to another, to whose shape it is broadcast. Both may have any strides.
pub fn copy<T: Pod, const M: usize, const N: usize>(
    stream: &Stream,
    mut out: TensorMutArg<'_, T, N>,
    input: TensorArg<'_, T, M>,
) -> Result<()> {
    let input = input.views(out.shape())?;
    if elements("copy", &out.shape())? == 0 {
        return Ok(());
    }
    let (plan, crosses) = follow_output(&[Operand::of(out.view())], &[Operand::of(input)]);
    let sides = &plan.shape(out.shape())[N.saturating_sub(2)..];
    let one_by_one = |out: TensorMutArg<'_, T, N>| elementwise(stream, out, input, fuse!(|element: T| element));
    if !crosses || size_of::<T>() > 8 {
        return one_by_one(out);
    }
    let has_tiles = sides.iter().all(|&side| side >= SIDE / 2);
    let interleaving = Interleaving::new(&plan, [out.view(), input].map(Operand::of));
    or_plainest(stream, |choice| match (choice, &interleaving) {
        (Choice::Best, _) if has_tiles => copy_tiles(stream, out.reborrow(), input, &plan),
        (Choice::Best, Some(interleaving)) => interleaving.launch(stream, out.reborrow(), input),
        _ => one_by_one(out.reborrow()),
    })
}

/// The result runs along the plan's last axis, and the input along the one before.
fn copy_tiles<T: Pod, const N: usize>(
    stream: &Stream,
    out: TensorMutArg<'_, T, N>,
    input: TensorArg<'_, T, N>,
    plan: &Plan<N>,
) -> Result<()> {
    let [written, read] = [out.view(), input].map(|view| plan.arrange(&Operand::of(view)));
    let (out, input, row_axis) = (out.arrange(plan)?, input.arrange(plan)?, N.saturating_sub(2));
    let ([height, width], run) = ([written.shape[row_axis], written.shape[N - 1]], per_access([size_of::<T>()]));
    let tiles = |side: usize| {
        let mut lens = written.shape;
        (lens[row_axis], lens[N - 1]) = (height.div_ceil(side), width.div_ceil(side));
        Space::new(lens, plan.axes())
    };
    let whole = height.is_multiple_of(run) && width.is_multiple_of(run);
    if run > 1 && whole && written.has_runs(N - 1, run) && read.has_runs(row_axis, run) {
        // Rows of 256 bytes suit the memory best, where the matrix can fill them and the tile is not too large.
        let runs = if 16 * run <= height.min(width).min(128) { 16 } else { 8 };
        let (tiles, staged) = (tiles(runs * run), SharedSlice::new((runs * run).pow(2)));
        let call = transpose_runs(out, input, staged, tiles, plan.axes(), run, runs);
        return Ok(stream.launch(grid(tiles.count(), runs * runs), call)?);
    }
    // An odd number of words from row to row spreads a column over all the banks.
    // Such rows end within sectors, so longer ones waste less. Two blocks must still share a processor.
    let has_room = 2 * (2 * SIDE + 4).pow(2) * size_of::<T>() <= stream.device().target().max_shared_bytes as usize;
    let side = if has_room && height.min(width) >= 16 * SIDE { 2 * SIDE } else { SIDE };
    let (tiles, pitch) = (tiles(side), side + 4_usize.div_ceil(size_of::<T>().max(1)));
    let call = transpose_elements(out, input, SharedSlice::new(side * pitch), tiles, plan.axes(), side, pitch);
    Ok(stream.launch(grid(tiles.count(), side * side / ROUNDS), call)?)
}

/// The index of an element of a tile, whose place among the tiles is given.
#[device]
fn in_tile<const N: usize>(mut tile: [usize; N], side: usize, row: usize, column: usize) -> [usize; N] {
    let row_axis = N.saturating_sub(2);
    (tile[row_axis], tile[N - 1]) = (tile[row_axis] * side + row, tile[N - 1] * side + column);
    tile
}

/// The input runs down the columns. Each thread reads a square of `run` by `run`, and turns it round in its registers,
/// so that every access is of 16 bytes. A tile has `runs` by `runs` squares.
#[kernel]
fn transpose_runs<T: Pod, const N: usize>(
    mut out: TensorMut<'_, T, N>,
    input: Tensor<'_, T, N>,
    mut staged: SharedSlice<T>,
    tiles: Space<N>,
    #[comptime] axes: [usize; 2],
    #[comptime] run: usize,
    #[comptime] runs: usize,
) {
    take_head_start();
    if block::index() >= tiles.count() {
        return;
    }
    let (tile, side) = (tiles.locate(block::index(), axes), run * runs);
    let (slow, fast) = (block::thread() / runs, block::thread() % runs);
    // Each row of squares has its runs in another order, so lanes that go down or across all meet different banks.
    let slot = |row: usize, across: usize| (row * runs + (across ^ (row / run))) * run;

    if let Some(square) = input.get_tile(in_tile(tile, side, fast * run, slow * run), corner::<N>(1, run, run)) {
        #[unroll]
        for row in 0..run {
            let line = &mut staged[slot(fast * run + row, slow)..][..run];
            #[unroll]
            for (column, element) in line.iter_mut().enumerate() {
                *element = square[corner::<N>(0, row, column)];
            }
        }
    }
    block::sync();
    if let Some(mut square) = out.get_tile_mut(in_tile(tile, side, slow * run, fast * run), corner::<N>(1, run, run)) {
        #[unroll]
        for row in 0..run {
            let line = &staged[slot(slow * run + row, fast)..][..run];
            #[unroll]
            for (column, element) in line.iter().enumerate() {
                square[corner::<N>(0, row, column)] = *element;
            }
        }
    }
}

/// The same for any sizes and alignment.
#[kernel]
#[allow(clippy::needless_range_loop, reason = "the counter is also a position")]
fn transpose_elements<T: Pod, const N: usize>(
    mut out: TensorMut<'_, T, N>,
    input: Tensor<'_, T, N>,
    mut staged: SharedSlice<T>,
    tiles: Space<N>,
    #[comptime] axes: [usize; 2],
    #[comptime] side: usize,
    #[comptime] pitch: usize,
) {
    take_head_start();
    if block::index() >= tiles.count() {
        return;
    }
    let (tile, fast) = (tiles.locate(block::index(), axes), block::thread() % side);
    let slow = |round: usize| round * (side / ROUNDS) + block::thread() / side;
    // Past the edge a thread reads the edge again, so that no load waits for a branch.
    let read = |round: usize| {
        let index = in_tile(tile, side, fast, slow(round));
        input[std::array::from_fn::<usize, N, _>(|axis| index[axis].min(input.shape()[axis] - 1))]
    };
    let elements: [T; ROUNDS] = std::array::from_fn(read);
    #[unroll]
    for round in 0..ROUNDS {
        staged[fast * pitch + slow(round)] = elements[round];
    }
    block::sync();
    #[unroll]
    for round in 0..ROUNDS {
        let element = staged[slow(round) * pitch + fast];
        if let Some(to) = out.get_mut(in_tile(tile, side, slow(round), fast)) {
            *to = element;
        }
    }
}
