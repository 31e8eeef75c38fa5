//! A matrix times a few vectors, with one read of the matrix.
//!
//! A thread takes `rows` neighbouring rows of the matrix, and chunks of `depth` neighbouring columns. Whichever of the
//! two is contiguous in memory becomes 16-byte loads, so one source serves both majors.

#![allow(clippy::needless_range_loop, reason = "the counters are constants once the loops are unrolled")]

use crate::tiled::{At, Factor, Sum};
use biplane::{
    block::SharedSlice,
    mma::Element,
    prelude::*,
    tensor::{Tensor, TensorMut},
};

/// The most elements of the matrix that a thread loads at once.
pub const MOST_LOADED: usize = 128;
/// The most sums that a thread keeps.
pub const MOST_SUMS: usize = 64;
/// The most rows of a thread, and the most columns of a chunk.
pub const MOST_ALONG: usize = 16;

/// What the kernel is compiled for. All counts but `vectors` are powers of two.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub rows: usize,
    pub depth: usize,
    /// The chunks that a thread loads before it uses any.
    pub rounds: usize,
    pub vectors: usize,
    /// The threads that share the same rows, and how far apart they are in the block.
    pub sharers: usize,
    pub spacing: usize,
    /// Whether `rows` divides the matrix's rows, and `depth` its columns.
    pub divides: [bool; 2],
    pub matrix_is_left: bool,
    /// Whether blocks take parts of the columns, and so give partial sums.
    pub is_split: bool,
}

/// One batch of an operand, whose second axis is the reduced one.
#[device]
struct Lines<'a, T, L> {
    tensor: Tensor<'a, T, 2>,
    batch: usize,
    start: usize,
    is_left: bool,
    on_load: L,
}

#[device]
fn lines<'a, T, L>(all: Tensor<'a, T, 4>, batch: [usize; 2], is_left: bool, on_load: L) -> Lines<'a, T, L> {
    let (strides, tensor) = (all.strides(), all.select::<3>(0, batch[0]).select::<2>(0, batch[1]));
    let start = batch[0] * strides[0] + batch[1] * strides[1];
    Lines { tensor, batch: batch[0] * all.shape()[1] + batch[1], start, is_left, on_load }
}

#[device]
fn at<T, L>(lines: &Lines<'_, T, L>, line: usize, k: usize) -> At {
    let (strides, (row, column)) = (lines.tensor.strides(), if lines.is_left { (line, k) } else { (k, line) });
    At { batch: lines.batch, row, column, offset: lines.start + line * strides[0] + k * strides[1] }
}

/// A thread's row of the matrix. Past the end it takes real rows again, which spares the main loop every branch.
#[device]
fn row_of(group: usize, index: usize, rows: usize, form: Form) -> usize {
    if form.divides[0] {
        group.min(rows / form.rows - 1) * form.rows + index
    } else {
        (group * form.rows + index).min(rows - 1)
    }
}

/// Adds the products of `form.rounds` chunks, the first of which starts at column `first`.
#[device]
fn accumulate<W: Copy, X: Copy, F: Factor, G: Factor<Sum = F::Sum>, M: Fn(W, At) -> F, V: Fn(X, At) -> G>(
    sums: &mut [F::Sum; MOST_SUMS],
    matrix: &Lines<'_, W, M>,
    vectors: &Lines<'_, X, V>,
    group: usize,
    first: usize,
    form: Form,
) {
    let row = |index: usize| row_of(group, index, matrix.tensor.shape()[0], form);
    let column = |round: usize, index: usize| first + round * form.sharers * form.depth + index;
    // Every load is on its way before a closure can branch.
    let mut loaded = [matrix.tensor[[row(0), first]]; MOST_LOADED];
    #[unroll]
    for slot in 0..form.rounds * form.rows * form.depth {
        let (round, index, along) = (slot / form.depth / form.rows, slot / form.depth % form.rows, slot % form.depth);
        loaded[slot] = matrix.tensor[[row(index), column(round, along)]];
    }
    #[unroll]
    for step in 0..form.rounds * form.depth {
        let (round, along) = (step / form.depth, step % form.depth);
        let (k, mut factors) = (column(round, along), [F::Sum::ZERO; MOST_ALONG]);
        #[unroll]
        for index in 0..form.rows {
            let element = loaded[(round * form.rows + index) * form.depth + along];
            factors[index] = (matrix.on_load)(element, at(matrix, row(index), k)).widen();
        }
        #[unroll]
        for vector in 0..form.vectors {
            let factor = (vectors.on_load)(vectors.tensor[[vector, k]], at(vectors, vector, k)).widen();
            #[unroll]
            for index in 0..form.rows {
                let sum = &mut sums[vector * form.rows + index];
                *sum = sum.plus_product(factors[index], factor);
            }
        }
    }
}

/// Adds up the sums of the sharers within each plane, and leaves them in `exchange[part][vector][row of the block]`.
/// It gives the number of parts.
///
/// While a lane has an even number of sums, it hands half of them over and takes the other half, so that many sums
/// cost little more than one shuffle each.
#[device]
fn pool_sums<S: Sum>(mut sums: [S; MOST_SUMS], exchange: &mut [S], own_rows: usize, form: Form) -> usize {
    let (count, in_plane) = (form.rows * form.vectors, (plane::width() / form.spacing).clamp(1, form.sharers));
    let (sharer, halvings) =
        (block::thread() / form.spacing % form.sharers, count.trailing_zeros().min(in_plane.ilog2()));
    let mut first = 0;
    #[unroll]
    for step in 0..halvings {
        let (half, is_upper) = (count >> (step + 1), sharer >> step & 1 == 1);
        #[unroll]
        for index in 0..half {
            let (lower, upper) = (sums[index], sums[half + index]);
            let (kept, given) = if is_upper { (upper, lower) } else { (lower, upper) };
            sums[index] = kept + plane::shuffle_xor(given, form.spacing << step);
        }
        first += if is_upper { half } else { 0 };
    }
    #[unroll]
    for step in halvings..in_plane.ilog2() {
        #[unroll]
        for index in 0..count >> halvings {
            sums[index] += plane::shuffle_xor(sums[index], form.spacing << step);
        }
    }
    if sharer % in_plane < 1 << halvings {
        let block_rows = block::size() / form.sharers * form.rows;
        #[unroll]
        for index in 0..count >> halvings {
            let (vector, row) = ((first + index) / form.rows, own_rows + (first + index) % form.rows);
            exchange[(sharer / in_plane * form.vectors + vector) * block_rows + row] = sums[index];
        }
    }
    form.sharers / in_plane
}

/// The axes are two of the batch and then `[row, k]` for the matrix, `[vector, k]`, and `[vector, row]` for the result.
/// Blocks along y take `share` chunks each, and with a split they write `partials[part][batch][m][n]`.
#[kernel]
pub fn thin<W: Element, X: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
    matrix: Tensor<'_, W, 4>,
    vectors: Tensor<'_, X, 4>,
    mut result: TensorMut<'_, O, 4>,
    partials: &mut [F::Sum],
    mut exchange: SharedSlice<F::Sum>,
    on_matrix: impl Fn(W, At) -> F,
    on_vectors: impl Fn(X, At) -> G,
    on_result: impl Fn(F::Sum, At) -> O,
    share: usize,
    #[comptime] form: Form,
) {
    let ([outer, inner, rows, columns], groups) = (matrix.shape(), block::size() / form.sharers);
    let (block_rows, thread) = (groups * form.rows, block::thread());
    let tiles = rows.div_ceil(block_rows);
    let (batch, tile, part) = (block::index_x() / tiles, block::index_x() % tiles, block::index_y());
    let place = [batch / inner, batch % inner];
    let matrix = lines(matrix, place, form.matrix_is_left, on_matrix);
    let vectors = lines(vectors, place, !form.matrix_is_left, on_vectors);
    let own = if form.spacing == 1 { thread / form.sharers } else { thread % groups };
    let (group, sharer) = (tile * groups + own, thread / form.spacing % form.sharers);

    let mut sums = [F::Sum::ZERO; MOST_SUMS];
    let (mut chunk, end) = (part * share + sharer, (columns / form.depth).min((part + 1) * share));
    while chunk + (form.rounds - 1) * form.sharers < end {
        accumulate(&mut sums, &matrix, &vectors, group, chunk * form.depth, form);
        chunk += form.rounds * form.sharers;
    }
    while form.rounds > 1 && chunk < end {
        accumulate(&mut sums, &matrix, &vectors, group, chunk * form.depth, Form { rounds: 1, ..form });
        chunk += form.sharers;
    }
    if !form.divides[1] && part == 0 {
        for k in (columns / form.depth * form.depth + sharer..columns).step_by(form.sharers) {
            accumulate(&mut sums, &matrix, &vectors, group, k, Form { rounds: 1, depth: 1, ..form });
        }
    }

    let parts = pool_sums(sums, &mut exchange, own * form.rows, form);
    block::sync();
    for index in (thread..form.vectors * block_rows).step_by(block::size()) {
        let (vector, line) = (index / block_rows, tile * block_rows + index % block_rows);
        if line >= rows {
            continue;
        }
        let mut sum = exchange[index];
        for other in 1..parts {
            sum += exchange[other * form.vectors * block_rows + index];
        }
        let (row, column, width) =
            if form.matrix_is_left { (line, vector, form.vectors) } else { (vector, line, rows) };
        if form.is_split {
            partials[(part * outer * inner + batch) * rows * form.vectors + row * width + column] = sum;
        } else {
            let strides = result.view().strides();
            let offset = place[0] * strides[0] + place[1] * strides[1] + vector * strides[2] + line * strides[3];
            result[[place[0], place[1], vector, line]] = on_result(sum, At { batch, row, column, offset });
        }
    }
}
