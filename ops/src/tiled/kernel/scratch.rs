//! The kernels that fill scratch memory before the product, and empty it afterwards.

use super::{
    Access, Forms, Loops, Size,
    index::Matrix,
    plan::{LEFT_WIDTH, RESULT_WIDTH, swapped},
    store::zero,
};
use crate::tiled::{
    At, Sum,
    nest::{RESULT, RIGHT},
};
use biplane::{block, comptime::define, device, kernel, mma::Element, tile::Run};

/// This thread's number, as the layer, the line and the place in the line of a stack of matrices.
#[device]
fn own_place(lines: usize, places: usize, is_wide: bool) -> (usize, usize, usize) {
    let divide = |number: usize, divisor: usize| {
        let quotient =
            if is_wide { number / divisor.max(1) } else { (number as u32 / (divisor as u32).max(1)) as usize };
        (quotient, number - quotient * divisor)
    };
    let (rest, place) = divide(own_number(), places);
    let (layer, line) = divide(rest, lines);
    (layer, line, place)
}

#[device]
fn own_number() -> usize {
    block::index() * block::size() + block::thread()
}

/// Writes a factor as matrices whose rows run along k, and end in zeros up to a multiple of `width`. Each thread
/// writes one run, and neighbouring threads read neighbouring elements.
#[kernel]
pub fn unfold<S: Element, F: Element>(
    data: &[S],
    unfolded: &mut [F],
    loops: Loops,
    #[comptime] forms: Forms,
    #[comptime] access: Access,
    #[comptime] side: usize,
    #[comptime] width: usize,
    make: impl Fn(S, At) -> F,
) {
    define::<LEFT_WIDTH>(width);
    let (rows, runs) =
        (if side == RIGHT { loops.n.len.get() } else { loops.m.len.get() }, loops.k.len.get().div_ceil(width));
    let (lines, places) = swapped(access.runs_down, rows, runs);
    let (batch, line, place) = own_place(lines, places, forms.is_wide);
    let (outer, run) = swapped(access.runs_down, line, place);
    let (matrix, to) = (Matrix::new(loops, forms, access, side, batch), (batch * rows + outer) * runs + run);
    if to < unfolded.len() / width {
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
    let (batch, line, place) = own_place(lines, line_len / access.width, forms.is_wide);
    let (row, column) = swapped(access.runs_down, line, place * access.width);
    let (matrix, own) = (Matrix::new(loops, forms, access, RESULT, batch), own_number());
    let run = matrix.run(row, column);
    if (own < runs.get()) & matrix.contains(row, column) & (run < result.len() / access.width) {
        let mut sums = Run::<S, RESULT_WIDTH>::load(partial, own);
        for split in 1..splits.get() {
            let more = Run::<S, RESULT_WIDTH>::load(partial, split * runs.get() + own);
            sums = sums.map_indexed(|i, sum| sum + more.get(i));
        }
        sums.map_indexed(|i, sum| finish(sum, matrix.at(row, column, run, i))).store(result, run);
    }
}
