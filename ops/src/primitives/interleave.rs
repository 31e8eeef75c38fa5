//! Copies between a few long *planes*, such as an image's colours, and one *packed* line in which they take turns.

use super::walk::{Operand, Plan, Space, corner, halves, per_access};
use crate::{
    Result, chunk,
    launch::{grid, take_head_start},
};
use biplane::{
    Stream,
    block::{self, SharedSlice},
    bytemuck::Pod,
    device, kernel, reinterpret, schedule,
    tensor::{Tensor, TensorArg, TensorMut, TensorMutArg},
};
use std::array;

const THREADS: usize = 128;
/// More planes fill the side of a transpose's tile.
const MOST_PLANES: usize = 31;
/// The most elements of one thread.
const MOST_HELD: usize = 128;
/// A thread has so many bytes or accesses in flight, if the planes alone do not give it more.
const IN_FLIGHT: [usize; 2] = [64, 16];

/// What the kernel is compiled for. A block has `rounds` runs of each plane for each of its threads.
#[device]
#[derive(Clone, Copy)]
struct Form {
    planes: usize,
    /// The neighbours in one access.
    run: usize,
    /// The words that hold them in shared memory, where narrow elements would be moved apart.
    words: usize,
    rounds: usize,
    /// Whether the planes are the input.
    packs: bool,
    axes: [usize; 2],
}

/// The schedule of one such copy.
pub(super) struct Interleaving<const N: usize> {
    /// The output and the input. Their last two axes are the planes and their elements, or 1 and the packed line.
    views: [Operand<N>; 2],
    tiles: Space<N>,
    form: Form,
}

impl<const N: usize> Interleaving<N> {
    /// Of an output and an input that cross on the plan's last two axes, if they are of this kind and fill a block.
    pub fn new(plan: &Plan<N>, views: [Operand<N>; 2]) -> Option<Self> {
        let (mut views, rows, last) = (views.map(|view| plan.arrange(&view)), N.checked_sub(2)?, N - 1);
        let packs = views[0].shape[last] < views[0].shape[rows];
        for view in views.iter_mut().filter(|_| packs) {
            view.shape.swap(rows, last);
            view.strides.swap(rows, last);
        }
        let ([planes, len], packed) = ([rows, last].map(|axis| views[0].shape[axis]), usize::from(!packs));
        if planes > MOST_PLANES || views[packed].strides[rows..] != [1, planes] || views[1 - packed].strides[last] != 1
        {
            return None;
        }
        views[packed].shape[rows..].copy_from_slice(&[1, planes * len]);
        views[packed].strides[rows..].copy_from_slice(&[0, 1]);

        let bytes = views[0].element_bytes.max(1);
        let suits = |&run: &usize| {
            planes * run * bytes.max(2) <= 2 * MOST_HELD
                && len.is_multiple_of(run)
                && len >= THREADS * run
                && views.iter().all(|view| view.has_runs(last, run))
        };
        let run = halves(per_access([bytes])).find(suits).unwrap_or(1);
        let rounds = ((IN_FLIGHT[0] / (run * bytes)).min(IN_FLIGHT[1]) / planes).max(1).min(len / (THREADS * run));
        let mut tiles = views[packed].shape;
        tiles[last] = len.div_ceil(THREADS * run * rounds.max(1));
        let form = Form { planes, run, words: (run * bytes).div_ceil(4), rounds, packs, axes: plan.axes() };
        (rounds > 0).then(|| Self { views, tiles: Space::new(tiles, form.axes), form })
    }

    pub fn launch<T: Pod>(
        &self,
        stream: &Stream,
        out: TensorMutArg<'_, T, N>,
        input: TensorArg<'_, T, N>,
    ) -> Result<()> {
        let Self { views: [written, read], tiles, form } = *self;
        let (out, input) = (out.restride(written.shape, written.strides)?, input.restride(read.shape, read.strides)?);
        let staged = SharedSlice::new(form.staged(THREADS * form.rounds * form.planes));
        Ok(stream.launch(grid(tiles.count(), THREADS), interleave(out, input, staged, tiles, form))?)
    }
}

#[device]
impl Form {
    /// Where shared memory has a run of the packed line. An odd pitch spreads the threads' own runs over all the banks.
    fn staged(self, number: usize) -> usize {
        let gaps = if self.planes.is_multiple_of(2) { number / self.planes } else { 0 };
        (number + gaps) * self.words
    }

    /// A tensor's lines. A thread's *patch* of it has one run of each.
    fn lines(self, is_packed: bool) -> usize {
        if is_packed { 1 } else { self.planes }
    }

    /// Where one of the thread's patches begins. Neighbouring threads have neighbouring runs.
    fn origin<const N: usize>(self, mut tile: [usize; N], patch: usize, lines: usize) -> [usize; N] {
        let patches = self.planes * self.rounds / lines;
        tile[N - 1] = ((tile[N - 1] * patches + patch) * THREADS + block::thread()) * self.run;
        tile
    }

    /// Where the thread stages its run with this number, for a tensor of so many lines.
    fn slot(self, number: usize, lines: usize) -> usize {
        if lines == 1 {
            return self.staged(number * THREADS + block::thread());
        }
        (number / lines * THREADS + block::thread()) * self.staged(lines) + number % lines * self.words
    }
}

#[kernel]
#[allow(clippy::needless_range_loop, reason = "counters are also positions")]
fn interleave<T: Pod, const N: usize>(
    mut out: TensorMut<'_, T, N>,
    input: Tensor<'_, T, N>,
    mut staged: SharedSlice<u32>,
    tiles: Space<N>,
    #[comptime] form: Form,
) {
    take_head_start();
    if block::index() >= tiles.count() {
        return;
    }
    let (tile, run, runs) = (tiles.locate(block::index(), form.axes), form.run, form.planes * form.rounds);
    // It holds its elements in the order of the packed line.
    let (lines, mut held) = (form.lines(!form.packs), [None; MOST_HELD]);
    #[unroll]
    for patch in 0..runs / lines {
        // Past the end a thread reads the last patch again, so that no load waits for a branch.
        let mut origin = form.origin(tile, patch, lines);
        origin[N - 1] = (origin[N - 1] / run).min(input.shape()[N - 1] / run - 1) * run;
        let from = input.tile(origin, corner::<N>(1, lines, run));
        #[unroll]
        for at in 0..lines * run {
            held[(patch * run + at % run) * lines + at / run] = Some(from[corner::<N>(0, at / run, at % run)]);
        }
    }
    #[unroll]
    for number in 0..runs {
        let words = reinterpret::<Run<T>, Words>(array::from_fn(|at| held[number * run + at % run].unwrap()));
        #[unroll]
        for word in 0..form.words {
            staged[form.slot(number, lines) + word] = words[word];
        }
    }
    block::sync();
    let lines = form.lines(form.packs);
    #[unroll]
    for number in 0..runs {
        let mut words = [0; chunk::BYTES / 4];
        #[unroll]
        for word in 0..form.words {
            words[word] = staged[form.slot(number, lines) + word];
        }
        // Words of two runs could otherwise be paired, which would split both loads.
        schedule::barrier();
        let elements = reinterpret::<Words, Run<T>>(words);
        #[unroll]
        for at in 0..run {
            held[number * run + at] = Some(elements[at]);
        }
    }
    #[unroll]
    for patch in 0..runs / lines {
        if let Some(mut to) = out.get_tile_mut(form.origin(tile, patch, lines), corner::<N>(1, lines, run)) {
            #[unroll]
            for at in 0..lines * run {
                to[corner::<N>(0, at / run, at % run)] = held[(patch * run + at % run) * lines + at / run].unwrap();
            }
        }
    }
}

/// Room for any run, as elements and as words.
type Run<T> = [T; chunk::BYTES];
type Words = [u32; chunk::BYTES / 4];
