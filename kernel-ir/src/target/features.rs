//! The machinery that only some chips have.

use super::{AmdFamily, Isa, Target};
use std::fmt;

/// Something that a chip may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// A thread starts a copy from global to shared memory, and goes on.
    AsyncCopies,
    /// A plane loads from global memory straight into neighbouring bytes of shared memory.
    DirectLoads,
    /// A copy engine moves whole tiles, as a tensor map describes them.
    TensorCopies,
    /// Barriers in shared memory that count arrivals and bytes, phase by phase.
    PhaseBarriers,
    /// Barriers for a stated number of a block's threads.
    NamedBarriers,
    /// Blocks that run together, and reach each other's shared memory.
    Clusters,
    /// Asynchronous matrix instructions of four planes.
    GroupProducts,
    /// A plane stores 8×8 matrices to shared memory.
    MatrixStores,
    /// Planes hand registers to each other.
    RegisterBudgets,
    /// A launch starts before the one before it has ended, and then waits for that.
    HeadStarts,
    /// A thread loads or stores 16 bytes atomically.
    WideAtomicAccesses,
    /// A thread swaps 16 bytes, or compares and exchanges them, atomically.
    WideAtomicUpdates,
}

impl Feature {
    const NAMES: [(Self, &str); 12] = [
        (Self::AsyncCopies, "asynchronous copies (cp.async)"),
        (Self::DirectLoads, "direct loads to shared memory (global_load_lds)"),
        (Self::TensorCopies, "tensor copies (TMA)"),
        (Self::PhaseBarriers, "phase barriers (mbarrier)"),
        (Self::NamedBarriers, "named barriers"),
        (Self::Clusters, "clusters"),
        (Self::GroupProducts, "warpgroup products (wgmma)"),
        (Self::MatrixStores, "matrix stores (stmatrix)"),
        (Self::RegisterBudgets, "register budgets (setmaxnreg)"),
        (Self::HeadStarts, "head starts (griddepcontrol)"),
        (Self::WideAtomicAccesses, "atomic loads and stores of 16 bytes"),
        (Self::WideAtomicUpdates, "atomic updates of 16 bytes"),
    ];
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].1)
    }
}

impl Target {
    /// Whether kernels for this chip can use a feature.
    pub fn has(&self, feature: Feature) -> bool {
        use Feature::*;
        match (self.isa, feature) {
            (Isa::AmdGpu(family), DirectLoads) => matches!(family, AmdFamily::Cdna3 | AmdFamily::Cdna4),
            (Isa::AmdGpu(_), _) | (_, DirectLoads) => false,
            (_, NamedBarriers | WideAtomicAccesses) => true,
            (Isa::Ptx { capability, .. }, AsyncCopies) => capability >= 80,
            (Isa::Ptx { capability, .. }, MatrixStores | HeadStarts | WideAtomicUpdates) => capability >= 90,
            (Isa::Ptx { capability, .. }, GroupProducts) => capability == 90,
            (Isa::Ptx { capability, .. }, TensorCopies | PhaseBarriers | Clusters | RegisterBudgets) => {
                matches!(capability, 90 | 100)
            }
        }
    }

    /// All that it [has](Self::has).
    pub fn features(&self) -> impl Iterator<Item = Feature> {
        Feature::NAMES.into_iter().map(|(feature, _)| feature).filter(|&feature| self.has(feature))
    }

    /// The sizes that one lane's asynchronous copy or direct load can have, the widest first.
    pub fn copy_sizes(&self) -> &'static [u32] {
        match self.isa {
            Isa::Ptx { capability: 80.., .. } => &[16, 8, 4],
            Isa::AmdGpu(AmdFamily::Cdna4) => &[16, 4],
            Isa::AmdGpu(AmdFamily::Cdna3) => &[4],
            _ => &[],
        }
    }
}
