//! NVIDIA's chips.

use super::{Isa, MatrixInstruction, Target, mma_sync, swizzle};

/// Oldest first.
pub(super) static TARGETS: [Target; 7] = [
    chip("sm_75", 75, true, mma_sync::TURING.rows()),
    chip("sm_80", 80, true, mma_sync::AMPERE.rows()),
    chip("sm_86", 86, true, mma_sync::AMPERE.rows()),
    chip("sm_89", 89, true, mma_sync::ADA.rows()),
    chip("sm_90a", 90, false, mma_sync::HOPPER.rows()),
    chip("sm_100a", 100, false, mma_sync::HOPPER.rows()),
    chip("sm_120", 120, true, mma_sync::HOPPER.rows()),
];

const fn chip(
    name: &'static str,
    capability: u32,
    portable: bool,
    matrix_instructions: &'static [&'static MatrixInstruction],
) -> Target {
    Target {
        name,
        isa: Isa::Ptx { capability, portable },
        plane_width: 32,
        max_block_threads: 1024,
        max_block: [1024, 1024, 64],
        // From Ampere on, the driver keeps a kilobyte of the processor's for each block.
        max_shared_bytes: match capability {
            75 => 64 << 10,
            80 => 163 << 10,
            90 | 100 => 227 << 10,
            _ => 99 << 10,
        },
        max_declared_shared_bytes: 48 << 10,
        shared_banks: 32,
        swizzles: if matches!(capability, 90 | 100) { swizzle::MMA_SYNC_WITH_ENGINE } else { swizzle::MMA_SYNC },
        padding_chunks: 1,
        max_local_bytes: 512 << 10,
        max_argument_bytes: 4096,
        matrix_instructions,
        loads_matrices: true,
        loads_columns: false,
    }
}
