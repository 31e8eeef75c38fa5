//! How to compute it.

use biplane::device;
use serde::{Deserialize, Serialize};
use std::{borrow::Cow, fmt};

/// A lowering configuration. [`Task::validate`](super::Task::validate) says whether it suits a problem and a card.
// Shipped winners must open in later releases, so a new field needs a default.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The rows and columns of the result that a block computes, and how much of k it takes in a step.
    pub tile: [usize; 3],
    /// The planes that multiply, along m and along n.
    pub planes: [usize; 2],
    /// How many such sets of planes a block has, which take its tiles in turn. One finishes its sums while the next
    /// multiplies. More than one must each be a single warpgroup.
    #[serde(default = "one")]
    pub teams: usize,
    /// What they multiply with.
    pub instruction: Instruction,
    /// How many steps' factors shared memory holds.
    pub stages: usize,
    /// How many blocks share the k of one tile. A second kernel adds their sums, always in the same order.
    pub split_k: usize,
    /// How many blocks, one below the other, fetch the right factor together.
    pub cluster: usize,
    /// Whether later steps' factors are fetched while this one's are multiplied. Without it there is one stage.
    pub prefetch: bool,
    /// Whether tiles in shared memory are swizzled to suit the banks.
    pub avoid_bank_conflicts: bool,
    /// Whether blocks gather a factor that is no plain, aligned matrix as they load it. Otherwise a first kernel
    /// unfolds it into one, in scratch memory: for a convolution, that is im2col.
    pub implicit_gemm: bool,
    /// Whether a first kernel copies an image with its channels last, and padded to a multiple of 16 bytes, so that
    /// blocks can gather it in wide runs. The filters are then unfolded to match.
    #[serde(default)]
    pub channels_last: bool,
    /// The order in which blocks take tiles.
    pub order: Order,
}

fn one() -> usize {
    1
}

/// What multiplies.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Instruction {
    /// Each thread's own multiply-adds, on a tile of sums in its registers.
    MultiplyAdd,
    /// A plane's native or virtual instruction, by its name in [the catalogue](biplane::mma::catalogue).
    Matrix(Cow<'static, str>),
    /// The instruction of four planes (wgmma) that is as wide as the tile.
    Warpgroup,
}

/// The order of the result's tiles. Blocks that run at the same time share factors in the cache.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Row after row.
    Plain,
    /// Column after column.
    Transposed,
    /// Column after column within each band of so many rows of tiles, or of clusters.
    Grouped(usize),
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MultiplyAdd => "multiply-adds",
            Self::Matrix(name) => name,
            Self::Warpgroup => "wgmma",
        })
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain => f.write_str("plain order"),
            Self::Transposed => f.write_str("transposed order"),
            Self::Grouped(rows) => write!(f, "groups of {rows} rows"),
        }
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tile: [m, n, k], planes: [down, across], instruction, stages, order, .. } = self;
        let plural = if *stages == 1 { "" } else { "s" };
        write!(f, "{m}×{n}×{k} tiles, {down}×{across} planes, {instruction}, {stages} stage{plural}, {order}")?;
        for (name, count) in
            [("tiles in turns of", self.teams), ("k split in", self.split_k), ("clusters of", self.cluster)]
        {
            if count != 1 {
                write!(f, ", {name} {count}")?;
            }
        }
        let options = [
            ("no prefetch", self.prefetch),
            ("no swizzle", self.avoid_bank_conflicts),
            ("unfolded", self.implicit_gemm),
            ("channels moved last", !self.channels_last),
        ];
        options.into_iter().filter(|(_, on)| !on).try_for_each(|(name, _)| write!(f, ", {name}"))
    }
}
