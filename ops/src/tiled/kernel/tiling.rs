//! Which tile, and which steps of k, each block computes.

use super::{Divisor, Loops, Plan, index::fit};
use crate::{counts::Size, tiled::Order};
use biplane::{block, device, tma::View};

/// An operand as its tensor map has it.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Mapped {
    rows: Size,
    columns: Size,
    pub layers: Size,
    stride: usize,
    pub layer_stride: usize,
}

impl Mapped {
    pub fn new(sizes: [usize; 3], [stride, layer_stride]: [usize; 2]) -> Self {
        let [rows, columns, layers] = sizes.map(Size::new);
        Self { rows, columns, layers, stride, layer_stride }
    }
}

#[device]
impl Mapped {
    /// One layer serves the whole batch, if it is the only one.
    pub fn layer(self, layer: usize) -> View {
        let (view, layers) = (View::new(self.rows.get(), self.columns.get()), self.layers.get());
        view.with_stride(self.stride).layer(layer.min(layers.max(1) - 1), layers, self.layer_stride)
    }
}

/// A launch's numbers. A *job* is one split of a tile, or of a cluster's tiles.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub jobs: Size,
    pub batches: Divisor,
    /// The jobs of one split of one product, and those of a band of its rows. The plain order has bands of one row,
    /// and the transposed one has one band.
    pub tiles: Divisor,
    pub band: Divisor,
    /// The last band's number, and its rows.
    pub last_band: Size,
    pub last_rows: Divisor,
    /// Of each split but the last, which has at least one if there are any.
    pub steps: Size,
    /// The elements between the partial sums of two splits.
    pub split_stride: Size,
    pub left: Mapped,
    pub right: Mapped,
    pub result: Mapped,
}

/// A block's work.
#[device]
#[derive(Clone, Copy)]
pub struct Job {
    pub split: usize,
    pub batch: usize,
    /// The tile's corner.
    pub row: usize,
    pub column: usize,
    pub first_step: usize,
    pub steps: usize,
}

#[device]
impl Tiling {
    /// Calls `work` with each job of a block that stays, and whether it is the last.
    pub fn each_job(self, loops: Loops, plan: Plan, mut work: impl FnMut(Job, bool)) {
        let (mut number, jobs) = ((block::index_x() / plan.cluster) as u32, self.jobs.get() as u32);
        while number < jobs {
            let job = self.job(loops, plan, number, block::index_x() % plan.cluster);
            number += (block::count_x() / plan.cluster) as u32;
            work(job, number >= jobs);
        }
    }

    /// The job with this number, for the block with this rank in its cluster.
    pub fn job(self, loops: Loops, plan: Plan, number: u32, rank: usize) -> Job {
        // Each die gets a stretch of the order, and so tiles that share factors.
        let (jobs, dies) = (self.jobs.get() as u32, plan.dies as u32);
        let number = number % dies * (jobs / dies) + (number % dies).min(jobs % dies) + number / dies;
        let (layer, tile) = self.tiles.divide(number as usize, false);
        let (split, batch) = self.batches.divide(layer, false);
        let (row, column) = match plan.order {
            Order::Plain => self.band.divide(tile, false),
            Order::Transposed => {
                let (column, row) = self.last_rows.divide(tile, false);
                (row, column)
            }
            Order::Grouped(rows) => {
                let (band, within) = self.band.divide(tile, false);
                let is_last = band == self.last_band.get();
                let (column, row) =
                    if is_last { self.last_rows.divide(within, false) } else { (within / rows, within % rows) };
                (fit(band * rows + row, false), column)
            }
        };
        let is_wide = plan.forms.is_wide;
        let first_step = fit(split * self.steps.get(), is_wide);
        Job {
            split,
            batch,
            row: fit((row * plan.cluster + rank) * plan.rows, is_wide),
            column: fit(column * plan.columns, is_wide),
            first_step,
            steps: fit(loops.k.len.get().div_ceil(plan.depth) - first_step, is_wide)
                .min(fit(self.steps.get(), is_wide)),
        }
    }
}
