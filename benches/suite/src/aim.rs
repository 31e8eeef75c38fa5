//! What the operations are meant to reach.

use crate::Size;
use serde::{Deserialize, Serialize};

/// Something that cases are held to. The aims for times are set for an H100.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Aim {
    /// Large elementwise work, reductions, softmax and norms: 0.95 of the copy's rate.
    CopyRate,
    /// Large scans: 0.9 of the copy's rate.
    ScanRate,
    /// All of those: never behind Triton or `torch.compile`.
    Compilers,
    /// Large fused chains: twice PyTorch eager.
    FusedChain,
    /// Attention forward, head 128, length 8192: at least PyTorch's fastest back end.
    Attention,
    /// Large sorts: at least CUB.
    Sort,
    /// Large bf16 products: at least cuBLAS.
    LargeProduct,
    /// Products of every shape: 0.9 of cuBLAS.
    AnyProduct,
    /// A short-K product with its bias and activation: 1.3 times the product followed by those.
    Epilogue,
    /// The model's decode at batch 1: twice `torch.compile` with CUDA graphs.
    Decode,
    /// Memory-bound work, by the simulator's counts: at most 1.05 times the least bytes, in 16-byte accesses, with no
    /// spills and no bank conflicts.
    LeastBytes,
    /// Work whose keys say where they go, by the same counts: within the case's own [`Limits`], with no spills.
    Scatter,
}

impl Aim {
    /// Those of elementwise work, reductions, softmax and norms.
    pub const STREAMING: &[Self] = &[Self::CopyRate, Self::Compilers, Self::LeastBytes];

    pub(crate) const ALL: &[Self] = &[
        Self::CopyRate,
        Self::ScanRate,
        Self::Compilers,
        Self::FusedChain,
        Self::Attention,
        Self::Sort,
        Self::LargeProduct,
        Self::AnyProduct,
        Self::Epilogue,
        Self::Decode,
        Self::LeastBytes,
        Self::Scatter,
    ];

    /// The work, and what it is to reach.
    pub(crate) fn words(self) -> [&'static str; 2] {
        match self {
            Self::CopyRate => ["Large elementwise, reduce, softmax, norms", "0.95 of the copy's rate"],
            Self::ScanRate => ["Large scans", "0.9 of the copy's rate"],
            Self::Compilers => ["Both of the above", "never behind Triton or torch.compile"],
            Self::FusedChain => ["Fused chains", "2 times PyTorch eager"],
            Self::Attention => ["Attention, head 128, length 8192", "at least PyTorch's fastest back end"],
            Self::Sort => ["Sort", "at least CUB"],
            Self::LargeProduct => ["Large bf16 products", "at least cuBLAS"],
            Self::AnyProduct => ["Products of every shape", "0.9 of cuBLAS"],
            Self::Epilogue => ["Short-K products with bias and activation", "1.3 times the product and then those"],
            Self::Decode => ["The model's decode, batch 1", "2 times torch.compile with CUDA graphs"],
            Self::LeastBytes => ["Memory-bound work, counted", "1.05 of least bytes, 16 wide, no spills or conflicts"],
            Self::Scatter => ["Sorts and top-k, counted", "each case's own limits, no spills"],
        }
    }

    pub(crate) fn needs_card(self) -> bool {
        !matches!(self, Self::LeastBytes | Self::Scatter)
    }

    pub(crate) fn covers(self, size: Size) -> bool {
        match self {
            Self::LeastBytes | Self::Scatter => size == Size::Counted,
            Self::AnyProduct => size <= Size::Small,
            _ => size == Size::Large,
        }
    }
}

/// What the simulator's counts of a case are held to. The default is [`Aim::LeastBytes`].
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Limits {
    /// The most bytes that it moves, over the least.
    pub bytes: f64,
    /// The least share of its bytes in 16-byte accesses.
    pub wide: f64,
    /// The most bank conflicts.
    pub conflicts: u64,
}

impl Default for Limits {
    fn default() -> Self {
        // What is not wide is for a number or two in each row.
        Self { bytes: 1.05, wide: 0.95, conflicts: 0 }
    }
}
