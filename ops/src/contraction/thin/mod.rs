//! The schedule for a product of which one side is thin, so that reading the other is all the work.

mod kernel;

use super::{
    direct::Finish,
    job::{Job, Tensors},
    nest::{Nest, Role},
};
use crate::{
    Result, chunk,
    counts::power_below,
    tiled::{At, Factor},
};
use biplane::{
    FnArg, Grid, Stream,
    block::SharedSlice,
    mma::Element,
    tensor::{TensorArg, TensorMutArg},
};
use kernel::{Form, MOST_ALONG, MOST_LOADED, MOST_SUMS};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The most rows or columns of the thin side.
const MOST_VECTORS: usize = 8;
/// Leaves room for several blocks on each processor.
const MOST_SHARED_BYTES: usize = 32 << 10;

/// A thin schedule. All its numbers but `split_k` are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Thin {
    /// In a block.
    pub threads: usize,
    /// The threads of a block that share the same rows of the large operand, each with its own part of k.
    pub sharers: usize,
    /// A thread's neighbouring rows.
    pub rows: usize,
    /// A thread's neighbours along k.
    pub depth: usize,
    /// How many such pieces it loads at once.
    pub rounds: usize,
    /// The blocks that share k. A second kernel adds up their sums, always in the same order.
    pub split_k: usize,
}

impl fmt::Display for Thin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { threads, sharers, rows, depth, rounds, split_k } = self;
        write!(f, "thin {rows}×{depth}×{rounds}, {sharers} of {threads} threads along k, split {split_k}")
    }
}

/// A nest as a matrix and vectors.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    /// Of the kernel's matrix, vectors and result.
    shapes: [[usize; 4]; 3],
    strides: [[usize; 4]; 3],
    matrix_is_left: bool,
    /// Whether neighbours along k are closer than neighbouring rows.
    is_along_k: bool,
    /// The matrix's elements in one load: those of 16 bytes, or 1.
    chunk: usize,
    element_bytes: usize,
    sum_bytes: usize,
}

impl Shape {
    /// Or why the schedule cannot take it.
    pub fn of(job: &Job) -> Result<Self, String> {
        let nest: &Nest = &job.nest;
        let [_, m, n, _] = nest.sizes();
        if !nest.is_product() || !nest.padded.is_empty() || nest.starts != [0; 3] {
            return Err("it takes only sums of products, with no padding, constants or negative factors".into());
        }
        if m.min(n) > MOST_VECTORS || nest.sizes().contains(&0) {
            return Err(format!("m or n must be at most {MOST_VECTORS}, and no loop empty"));
        }
        let matrix_is_left = m >= n;
        let (long, short, [large, small]) =
            if matrix_is_left { (Role::Row, Role::Column, [0, 1]) } else { (Role::Column, Role::Row, [1, 0]) };
        if [(Role::Batch, 2), (long, 1), (short, 1), (Role::Reduced, 1)]
            .iter()
            .any(|&(role, most)| nest.of_role(role).count() > most)
        {
            return Err("the loops must merge into one each of m, n and k, and two of the batch".into());
        }
        let batches = nest.of_role(Role::Batch).count();
        let [outer, inner] =
            [2, 1].map(|back| batches.checked_sub(back).and_then(|at| nest.of_role(Role::Batch).nth(at)));
        let [row, vector, k] = [long, short, Role::Reduced].map(|role| nest.of_role(role).next());
        let axes =
            [([outer, inner, row, k], large), ([outer, inner, vector, k], small), ([outer, inner, vector, row], 2)];
        let shapes = axes.map(|(loops, _)| loops.map(|each| each.map_or(1, |each| each.extent)));
        let strides = axes.map(|(loops, slot)| loops.map(|each| each.map_or(0, |each| each.strides[slot] as usize)));

        let is_along_k = k.is_some() && (row.is_none() || strides[0][3] <= strides[0][2]);
        let (fastest, element_bytes) = (if is_along_k { 3 } else { 2 }, job.facts.element_bytes[large]);
        let whole = chunk::BYTES / element_bytes;
        let is_wide = job.facts.is_aligned[large]
            && (0..4).all(
                |axis| if axis == fastest { strides[0][axis] == 1 } else { strides[0][axis].is_multiple_of(whole) },
            )
            && (is_along_k || shapes[0][2].is_multiple_of(whole));
        let (chunk, sum_bytes) = (if is_wide { whole } else { 1 }, job.facts.sum_bytes());
        Ok(Self { shapes, strides, matrix_is_left, is_along_k, chunk, element_bytes, sum_bytes })
    }

    /// The batch, the matrix's rows and columns, and the vectors.
    fn sizes(&self) -> [usize; 4] {
        let [outer, inner, rows, columns] = self.shapes[0];
        [outer * inner, rows, columns, self.shapes[1][2]]
    }

    /// Whether a block of its own for each batch has enough to do.
    pub fn is_worthwhile(&self) -> bool {
        let [batch, rows, columns, _] = self.sizes();
        batch == 1 || rows * columns >= 1024
    }

    /// Whether it is long work in which threads would issue multiply-adds and conversions more slowly than memory feeds
    /// them. That starts past two products for each byte, as cards issue about eight instructions in the time of one.
    pub fn outruns_threads(&self) -> bool {
        let [batch, rows, columns, vectors] = self.sizes();
        vectors > 2 * self.element_bytes && batch * rows * columns >= 1 << 22
    }

    fn blocks(&self, config: &Thin) -> usize {
        let [batch, rows, ..] = self.sizes();
        batch * rows.div_ceil(config.threads / config.sharers * config.rows)
    }

    fn spacing(&self, config: &Thin) -> usize {
        if self.is_along_k { 1 } else { config.threads / config.sharers }
    }

    /// The sums that pass through shared memory.
    fn exchanged(&self, config: &Thin, job: &Job) -> usize {
        let in_plane = (job.properties.target.plane_width as usize / self.spacing(config)).clamp(1, config.sharers);
        config.threads / in_plane * config.rows * self.sizes()[3]
    }

    pub fn choose(&self, job: &Job) -> Thin {
        let rows = if self.is_along_k { 4 } else { self.chunk };
        self.arrange(job, 256, rows, 1)
    }

    /// Spreads the work so that the card has about `waves` times the threads that it holds.
    fn arrange(&self, job: &Job, threads: usize, rows: usize, waves: usize) -> Thin {
        let [_, all_rows, columns, vectors] = self.sizes();
        let resident = job.resident_threads();
        let rows = rows.min(power_below(all_rows)).min(power_below(MOST_SUMS * 4 / self.sum_bytes / vectors));
        // Up to eight wide loads are in flight for each thread, or sixteen of single elements.
        let (depth, loads) = match (self.is_along_k, self.chunk) {
            (true, 1) => (1, 16 / rows),
            (true, chunk) => (chunk, (8 / rows).min(4)),
            (false, 1) => (8, 2),
            (false, _) => (4, 1),
        };
        let depth = depth.min(power_below(columns));
        let chunks = columns / depth;
        let rounds = if vectors > 2 { 1 } else { loads.max(1) };
        let mut config = Thin { threads, sharers: 1, rows, depth, rounds, split_k: 1 };
        let is_sparse = |config: &Thin| self.blocks(config).saturating_mul(threads) < waves * resident;
        if self.is_along_k {
            config.sharers = power_below(chunks).min(32);
            // On a card that stays mostly empty the wait for memory is all the time, so each thread should wait once.
            let is_bare = |config: &Thin| self.blocks(config) < resident / threads / 4 && config.sharers < chunks;
            while config.sharers < threads
                && (is_bare(&config) || is_sparse(&config) && chunks >= 2 * config.sharers * rounds)
            {
                config.sharers *= 2;
            }
        } else {
            // Each row of loads takes a cache line or more.
            let across = power_below((128 / (rows * self.element_bytes)).min(all_rows / rows)).min(threads);
            config.sharers = power_below(chunks).min(threads / across);
            while config.sharers > 8 && !is_sparse(&Thin { sharers: config.sharers / 2, ..config }) {
                config.sharers /= 2;
            }
        }
        config.rounds = rounds.min(power_below(chunks / config.sharers));
        while self.exchanged(&config, job) * self.sum_bytes > MOST_SHARED_BYTES {
            config.rows /= 2;
        }
        // A second kernel costs as much as several rounds of loads, so it must spare each thread more than that.
        let turns = chunks / (config.sharers * config.rounds);
        let wanted = waves * resident / 2 / threads / self.blocks(&config);
        if turns >= 8 && wanted >= 2 {
            config.split_k = wanted.min(turns / 2);
        }
        config
    }

    pub fn candidates(&self, job: &Job) -> Vec<Thin> {
        let rows = if self.is_along_k { vec![4, 2, 8, 1] } else { vec![self.chunk] };
        let mut all = Vec::new();
        for (waves, threads) in [(1, 256), (1, 128), (4, 256), (4, 128), (1, 512)] {
            for &rows in &rows {
                let config = self.arrange(job, threads, rows, waves);
                all.extend([config, Thin { split_k: 1, ..config }, Thin { rounds: 2 * config.rounds, ..config }]);
            }
        }
        all
    }

    /// The limit that a configuration breaks.
    pub fn validate(&self, config: &Thin, job: &Job) -> Result<(), String> {
        let (&Thin { threads, sharers, rows, depth, rounds, split_k }, target) = (config, job.properties.target);
        let (width, vectors) = (target.plane_width as usize, self.sizes()[3]);
        let counts = [
            ("threads", threads, width, target.max_block_threads as usize),
            ("sharers", sharers, 1, threads),
            ("rows", rows, 1, MOST_ALONG.min(MOST_SUMS / vectors)),
            ("depth", depth, 1, MOST_ALONG),
            ("rounds", rounds, 1, MOST_LOADED / rows.saturating_mul(depth).max(1)),
        ];
        for (name, count, least, most) in counts {
            if !count.is_power_of_two() || !(least..=most).contains(&count) {
                return Err(format!("`{name}` is {count}, but must be a power of two from {least} to {most}"));
            }
        }
        let (bytes, blocks) = (self.exchanged(config, job) * self.sum_bytes, self.blocks(config));
        let [most_blocks, most_parts, _] = target.max_blocks([threads as u32, 1, 1]).map(|most| most as usize);
        if bytes as u64 > target.max_shared_bytes {
            Err(format!("it needs {bytes} bytes of shared memory, but {target} has {}", target.max_shared_bytes))
        } else if blocks > most_blocks {
            Err(format!("it needs {blocks} blocks, but the limit of {target} is {most_blocks}"))
        } else if !(1..=most_parts).contains(&split_k) {
            Err(format!("`split_k` is {split_k}, but must be from 1 to {most_parts}"))
        } else {
            Ok(())
        }
    }

    pub fn explain(&self, config: &Thin, finish: &Finish) -> String {
        let (&Thin { threads, sharers, rows, depth, rounds, split_k }, [.., vectors]) = (config, self.sizes());
        let (operand, long) = if self.matrix_is_left { ("first", "m") } else { ("second", "n") };
        let (axis, along) = if self.is_along_k { ("k", depth) } else { (long, rows) };
        format!(
            "Thin schedule: memory bounds it, so the {operand} operand is read once, along {axis}.\n\
             config:   {config}\n\
             loads:    {}-byte ones, for {rounds} of a thread's {rows}×{depth} pieces at a time\n\
             blocks:   {} of {threads} threads, with {sharers} on each of their {rows}×{vectors} sums\n\
             split:    {}",
            along.min(self.chunk) * self.element_bytes,
            self.blocks(config) * split_k,
            finish.explain(),
        )
    }

    pub fn launch<A: Element, B: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
        &self,
        stream: &Stream,
        job: &Job,
        (config, finish): (&Thin, &Finish),
        tensors: Tensors<
            '_,
            A,
            B,
            O,
            impl FnArg<fn(A, At) -> F>,
            impl FnArg<fn(B, At) -> G>,
            impl FnArg<fn(F::Sum, At) -> O> + Copy,
        >,
    ) -> Result<()> {
        let (Tensors { left, right, mut output }, [_, rows, columns, vectors]) = (tensors, self.sizes());
        let form = Form {
            rows: config.rows,
            depth: config.depth,
            rounds: config.rounds,
            vectors,
            sharers: config.sharers,
            spacing: self.spacing(config),
            divides: [rows.is_multiple_of(config.rows), columns.is_multiple_of(config.depth)],
            matrix_is_left: self.matrix_is_left,
            is_split: config.split_k > 1,
        };
        // Parts start where a cache line does.
        let share = (columns / config.depth).div_ceil(config.split_k).next_multiple_of(16);
        let mut partials = finish.scratch::<F::Sum>(stream, job)?;
        let exchange = SharedSlice::new(self.exchanged(config, job));
        let result = TensorMutArg::with_strides(&mut output.data, self.shapes[2], self.strides[2])?;
        let [of_left, of_right] = if self.matrix_is_left { [0, 1] } else { [1, 0] };
        let a = TensorArg::with_strides(&left.data, self.shapes[of_left], self.strides[of_left])?;
        let b = TensorArg::with_strides(&right.data, self.shapes[of_right], self.strides[of_right])?;
        let (on_a, on_b, on_result) = (left.function, right.function, output.function);
        let call = if self.matrix_is_left {
            kernel::thin::<A, B, F, G, O>(a, b, result, &mut partials, exchange, on_a, on_b, on_result, share, form)
        } else {
            kernel::thin::<B, A, G, F, O>(b, a, result, &mut partials, exchange, on_b, on_a, on_result, share, form)
        };
        stream.launch(Grid::new([self.blocks(config), config.split_k], config.threads), call)?;
        finish.launch(stream, &partials, output)
    }
}
