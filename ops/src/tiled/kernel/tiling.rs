//! Which tile, and which steps of k, each block computes.

use super::{Loops, Plan, Size, index::fit};
use crate::tiled::Order;
use biplane::{device, tma::View};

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
    /// The jobs along m and along n.
    pub down: Size,
    pub across: Size,
    /// Of each split but the last.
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
fn divide(number: u32, divisor: u32) -> (u32, u32) {
    (number / divisor.max(1), number % divisor.max(1))
}

#[device]
impl Tiling {
    /// The job with this number, for the block with this rank in its cluster.
    pub fn job(self, loops: Loops, plan: Plan, number: u32, rank: usize) -> Job {
        let (down, across, dies) = (self.down.get() as u32, self.across.get() as u32, plan.dies as u32);
        // Each die gets a stretch of the order, and so tiles that share factors.
        let (each, extra) = divide(self.jobs.get() as u32, dies);
        let number = number % dies * each + (number % dies).min(extra) + number / dies;
        let (layer, tile) = divide(number, down * across);
        let (split, batch) = divide(layer, loops.batch.len.get() as u32);
        let (row, column) = match plan.order {
            Order::Plain => divide(tile, across),
            Order::Transposed => {
                let (column, row) = divide(tile, down);
                (row, column)
            }
            Order::Grouped(rows) => {
                let rows = down.min(rows as u32);
                let (band, within) = divide(tile, rows * across);
                let (column, row) = divide(within, (down - band * rows).min(rows));
                (band * rows + row, column)
            }
        };
        let is_wide = plan.forms.is_wide;
        let first_step = fit(split as usize * self.steps.get(), is_wide);
        Job {
            split: split as usize,
            batch: batch as usize,
            row: fit((row as usize * plan.cluster + rank) * plan.rows, is_wide),
            column: fit(column as usize * plan.columns, is_wide),
            first_step,
            steps: loops.k.len.get().div_ceil(plan.depth).saturating_sub(first_step).min(self.steps.get()),
        }
    }
}
