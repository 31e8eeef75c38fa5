//! AMD's chips.

use super::{Isa, MatrixInstruction, Target, mfma, swizzle, wmma};

/// A generation of AMD's instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AmdFamily {
    /// MI200.
    Cdna2,
    /// MI300.
    Cdna3,
    /// MI350.
    Cdna4,
    /// Radeon RX 6000.
    Rdna2,
    /// Radeon RX 7000, and RDNA 3.5.
    Rdna3,
    /// Radeon RX 9000.
    Rdna4,
}

impl AmdFamily {
    /// Whether this is a data-centre family, with 64 lanes and MFMA.
    pub const fn is_cdna(self) -> bool {
        matches!(self, Self::Cdna2 | Self::Cdna3 | Self::Cdna4)
    }
}

pub(super) static TARGETS: [Target; 7] = [
    chip("gfx90a", AmdFamily::Cdna2, mfma::CDNA2.rows()),
    chip("gfx942", AmdFamily::Cdna3, mfma::CDNA3.rows()),
    chip("gfx950", AmdFamily::Cdna4, mfma::CDNA4.rows()),
    chip("gfx1030", AmdFamily::Rdna2, &[]),
    chip("gfx1100", AmdFamily::Rdna3, wmma::RDNA3.rows()),
    chip("gfx1151", AmdFamily::Rdna3, wmma::RDNA3.rows()),
    chip("gfx1201", AmdFamily::Rdna4, wmma::RDNA4.rows()),
];

/// Chips whose descriptions differ from the named one's only in their own names, for which LLVM knows their errata.
pub(super) static KIN: [(Target, &str); 13] = [
    (chip("gfx1031", AmdFamily::Rdna2, &[]), "gfx1030"),
    (chip("gfx1032", AmdFamily::Rdna2, &[]), "gfx1030"),
    (chip("gfx1033", AmdFamily::Rdna2, &[]), "gfx1030"),
    (chip("gfx1034", AmdFamily::Rdna2, &[]), "gfx1030"),
    (chip("gfx1035", AmdFamily::Rdna2, &[]), "gfx1030"),
    (chip("gfx1036", AmdFamily::Rdna2, &[]), "gfx1030"),
    (chip("gfx1101", AmdFamily::Rdna3, wmma::RDNA3.rows()), "gfx1100"),
    (chip("gfx1102", AmdFamily::Rdna3, wmma::RDNA3.rows()), "gfx1100"),
    (chip("gfx1103", AmdFamily::Rdna3, wmma::RDNA3.rows()), "gfx1100"),
    (chip("gfx1150", AmdFamily::Rdna3, wmma::RDNA3.rows()), "gfx1151"),
    (chip("gfx1152", AmdFamily::Rdna3, wmma::RDNA3.rows()), "gfx1151"),
    (chip("gfx1153", AmdFamily::Rdna3, wmma::RDNA3.rows()), "gfx1151"),
    (chip("gfx1200", AmdFamily::Rdna4, wmma::RDNA4.rows()), "gfx1201"),
];

pub(super) const INTEGRATED: [&str; 8] =
    ["gfx1033", "gfx1035", "gfx1036", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"];

const fn chip(
    name: &'static str,
    family: AmdFamily,
    matrix_instructions: &'static [&'static MatrixInstruction],
) -> Target {
    let max_shared_bytes = if matches!(family, AmdFamily::Cdna4) { 160 << 10 } else { 64 << 10 };
    Target {
        name,
        isa: Isa::AmdGpu(family),
        plane_width: if family.is_cdna() { 64 } else { 32 },
        max_block_threads: 1024,
        max_block: [1024; 3],
        max_shared_bytes,
        max_declared_shared_bytes: max_shared_bytes,
        shared_banks: if matches!(family, AmdFamily::Cdna4) { 64 } else { 32 },
        swizzles: match family {
            AmdFamily::Cdna2 | AmdFamily::Cdna3 => swizzle::CDNA3,
            AmdFamily::Cdna4 => swizzle::CDNA4,
            AmdFamily::Rdna2 | AmdFamily::Rdna3 => &[],
            AmdFamily::Rdna4 => swizzle::RDNA4,
        },
        padding_chunks: if family.is_cdna() { 2 } else { 1 },
        max_local_bytes: 120 << 10,
        max_argument_bytes: 4096,
        matrix_instructions,
        loads_matrices: false,
        loads_columns: matches!(family, AmdFamily::Cdna4),
    }
}
