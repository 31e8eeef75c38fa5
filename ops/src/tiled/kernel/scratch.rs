//! The kernels that fill scratch memory before the product, and empty it afterwards.

#![allow(clippy::needless_range_loop, reason = "the counters are constants once the loops are unrolled")]

use super::{
    Access, Forms, Loops,
    index::Matrix,
    plan::{LEFT_WIDTH, RESULT_WIDTH, swapped},
    store::zero,
};
use crate::{
    counts::Size,
    tiled::{
        At, Sum,
        nest::{RESULT, RIGHT},
    },
};
use biplane::{block, comptime::define, device, kernel, mma::Element, tile::Run};

/// The splits that a thread loads at once.
const LOADS: usize = 8;

/// A number as the layer, the line and the place in the line of a stack of matrices.
#[device]
fn own_place(number: usize, lines: usize, places: usize, is_wide: bool) -> (usize, usize, usize) {
    let divide = |number: usize, divisor: usize| {
        let quotient =
            if is_wide { number / divisor.max(1) } else { (number as u32 / (divisor as u32).max(1)) as usize };
        (quotient, number - quotient * divisor)
    };
    let (rest, place) = divide(number, places);
    let (layer, line) = divide(rest, lines);
    (layer, line, place)
}

#[device]
fn own_number() -> usize {
    block::index() * block::size() + block::thread()
}

/// Writes a factor as matrices whose rows run along k, and end in zeros up to a multiple of `width`. Each thread
/// writes one run. So many neighbours write `together` in one row, and then the next read neighbouring elements.
#[kernel]
pub fn unfold<S: Element, F: Element>(
    data: &[S],
    unfolded: &mut [F],
    loops: Loops,
    #[comptime] forms: Forms,
    #[comptime] access: Access,
    #[comptime] side: usize,
    #[comptime] width: usize,
    #[comptime] together: usize,
    make: impl Fn(S, At) -> F,
) {
    define::<LEFT_WIDTH>(width);
    let (rows, runs) =
        (if side == RIGHT { loops.n.len.get() } else { loops.m.len.get() }, loops.k.len.get().div_ceil(width));
    let (lines, places) = swapped(access.runs_down, rows, runs.div_ceil(together));
    let (batch, line, place) = own_place(own_number() / together, lines, places, forms.is_wide);
    let (outer, run) = swapped(access.runs_down, line, place);
    let run = run * together + own_number() % together;
    let (matrix, to) = (Matrix::new(loops, forms, access, side, batch), (batch * rows + outer) * runs + run);
    if (run < runs) & (to < unfolded.len() / width) {
        let element = |i: usize| {
            let (inner, offset) = (run * width + i, matrix.run(outer, run * width + i));
            if matrix.has(outer, inner) & (offset < data.len()) {
                make(data[offset], matrix.at(outer, inner, offset, 0))
            } else {
                zero::<F>()
            }
        };
        Run::<F, LEFT_WIDTH>::from_fn(element).store(unfolded, to);
    }
}

/// Adds the splits' sums from the first to the last, and writes what `finish` makes of them. Each thread takes one of
/// a split's `runs`, which lie as those of the result do.
#[kernel]
pub fn combine<S: Sum, O: Element>(
    partial: &[S],
    result: &mut [O],
    loops: Loops,
    runs: Size,
    splits: Size,
    #[comptime] forms: Forms,
    #[comptime] access: Access,
    finish: impl Fn(S, At) -> O,
) {
    define::<RESULT_WIDTH>(access.width);
    let (lines, line_len) = swapped(access.runs_down, loops.m.len.get(), loops.n.len.get());
    let (batch, line, place) = own_place(own_number(), lines, line_len / access.width, forms.is_wide);
    let (row, column) = swapped(access.runs_down, line, place * access.width);
    let (matrix, own) = (Matrix::new(loops, forms, access, RESULT, batch), own_number());
    let (run, count) = (matrix.run(row, column), partial.len() / access.width);
    if (own < runs.get()) & (own < count) & matrix.contains(row, column) & (run < result.len() / access.width) {
        let mut sums = Run::<S, RESULT_WIDTH>::load(partial, own);
        // There are few threads, so each must have many loads under way.
        for round in 0..splits.get().saturating_sub(1).div_ceil(LOADS) {
            let mut more = [Run::<S, RESULT_WIDTH>::zeros(); LOADS];
            #[unroll]
            for each in 0..LOADS {
                let at = ((1 + round * LOADS + each).min(splits.get() - 1) * runs.get() + own).min(count - 1);
                more[each] = Run::<S, RESULT_WIDTH>::load(partial, at);
            }
            #[unroll]
            for each in 0..LOADS {
                if 1 + round * LOADS + each < splits.get() {
                    sums = sums.map_indexed(|i, sum| sum + more[each].get(i));
                }
            }
        }
        sums.map_indexed(|i, sum| finish(sum, matrix.at(row, column, run, i))).store(result, run);
    }
}
