//! Each kernel with its size, grid and buffers.

use crate::kernels::{self, COLUMNS, PLANES, THREADS, TILE};
use anyhow::{Context, Result};
use biplane::{Call, Stream, prelude::*};

/// One of [`kernels`]. Its size counts elements for saxpy, the side of the matrices for the product, and else rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kernel {
    Saxpy,
    Softmax,
    RmsNorm,
    Product,
}

impl Kernel {
    /// Every kernel.
    pub const ALL: [Self; 4] = [Self::Saxpy, Self::Softmax, Self::RmsNorm, Self::Product];

    /// Its name, which is also its twin's.
    pub fn name(self) -> &'static str {
        ["saxpy", "softmax", "rms_norm", "product"][self as usize]
    }

    /// The kernel with this name.
    pub fn named(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|kernel| kernel.name() == name).with_context(|| format!("no kernel is named {name}"))
    }

    /// Large enough to fill a card, and for the kernels that memory bounds, to overflow its cache.
    pub fn card_size(self) -> usize {
        [1 << 26, 16_384, 32_768, 4096][self as usize]
    }

    /// What it is launched with at a size.
    pub fn grid(self, stream: &Stream, size: usize) -> Grid {
        match self {
            Self::Saxpy => Grid::new(size.div_ceil(4 * THREADS), THREADS),
            Self::Softmax | Self::RmsNorm => Grid::new(size, THREADS),
            Self::Product => Grid::new([size / TILE; 2], PLANES * stream.device().plane_width()),
        }
    }
}

/// A kernel with its buffers.
pub struct Problem {
    size: usize,
    grid: Grid,
    buffers: Buffers,
}

enum Buffers {
    Saxpy { x: Buffer<f32>, y: Buffer<f32> },
    Softmax { x: Buffer<f32>, y: Buffer<f32> },
    RmsNorm { x: Buffer<bf16>, weights: Buffer<bf16>, y: Buffer<bf16> },
    Product { a: Buffer<bf16>, b: Buffer<bf16>, c: Buffer<f32> },
}

impl Problem {
    /// With buffers that hold nothing, which is enough to compile it.
    pub fn uninitialized(device: &Device, kernel: Kernel, size: usize) -> biplane::Result<Self> {
        let (rows, square) = (size * COLUMNS, size * size);
        let buffers = match kernel {
            Kernel::Saxpy => Buffers::Saxpy { x: device.alloc(size)?, y: device.alloc(size)? },
            Kernel::Softmax => Buffers::Softmax { x: device.alloc(rows)?, y: device.alloc(rows)? },
            Kernel::RmsNorm => {
                Buffers::RmsNorm { x: device.alloc(rows)?, weights: device.alloc(COLUMNS)?, y: device.alloc(rows)? }
            }
            Kernel::Product => {
                Buffers::Product { a: device.alloc(square)?, b: device.alloc(square)?, c: device.alloc(square)? }
            }
        };
        Ok(Self { size, grid: kernel.grid(device, size), buffers })
    }

    /// What to launch.
    pub fn call(&mut self) -> (Grid, Call<'_>) {
        let call = match &mut self.buffers {
            Buffers::Saxpy { x, y } => kernels::saxpy(1.5, &*x, y),
            Buffers::Softmax { x, y } => kernels::softmax(&*x, y),
            Buffers::RmsNorm { x, weights, y } => kernels::rms_norm(&*x, &*weights, y),
            Buffers::Product { a, b, c } => kernels::product(&*a, &*b, c, self.size, self.size),
        };
        (self.grid, call)
    }
}
