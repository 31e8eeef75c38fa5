//! The catalogue of AMD's MFMA.

use super::{
    Element::{self, BF16, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16, F32, F64, I8, I32, TF32},
    Layout, MatrixInstruction,
    matrix::{Row, Selection},
};

pub(super) static CDNA2: Selection = Selection::new(TABLE, C2);
pub(super) static CDNA3: Selection = Selection::new(TABLE, C3);
pub(super) static CDNA4: Selection = Selection::new(TABLE, C4);

const C2: u32 = 1;
const C3: u32 = 2;
const C4: u32 = 4;
const ALL: u32 = C2 | C3 | C4;

// The natives that have virtual forms, by their side and k.
const F16_16_16: MatrixInstruction = mfma("v_mfma_f32_16x16x16_f16", 16, 16, [F16; 2]);
const F16_16_32: MatrixInstruction = mfma("v_mfma_f32_16x16x32_f16", 16, 32, [F16; 2]);
const F16_32_8: MatrixInstruction = mfma("v_mfma_f32_32x32x8_f16", 32, 8, [F16; 2]);
const BF16_16_16: MatrixInstruction = mfma("v_mfma_f32_16x16x16_bf16", 16, 16, [BF16; 2]);
const BF16_16_32: MatrixInstruction = mfma("v_mfma_f32_16x16x32_bf16", 16, 32, [BF16; 2]);
const BF16_32_8: MatrixInstruction = mfma("v_mfma_f32_32x32x8_bf16", 32, 8, [BF16; 2]);
const TF32_16_8: MatrixInstruction = mfma("v_mfma_f32_16x16x8_xf32", 16, 8, [TF32; 2]);
const F32_16_4: MatrixInstruction = mfma("v_mfma_f32_16x16x4_f32", 16, 4, [F32; 2]);
const F64_16_4: MatrixInstruction = mfma("v_mfma_f64_16x16x4_f64", 16, 4, [F64; 2]);
const I8_16_16: MatrixInstruction = mfma("v_mfma_i32_16x16x16_i8", 16, 16, [I8; 2]);
const I8_16_32: MatrixInstruction = mfma("v_mfma_i32_16x16x32_i8", 16, 32, [I8; 2]);
const E4M3_16_32: MatrixInstruction = mfma("v_mfma_f32_16x16x32_fp8_fp8", 16, 32, [F8E4M3; 2]);
const E5M2_16_32: MatrixInstruction = mfma("v_mfma_f32_16x16x32_bf8_bf8", 16, 32, [F8E5M2; 2]);
const E4M3_FNUZ_16_32: MatrixInstruction = mfma("v_mfma_f32_16x16x32_fp8_fp8", 16, 32, [F8E4M3Fnuz; 2]);
const E5M2_FNUZ_16_32: MatrixInstruction = mfma("v_mfma_f32_16x16x32_bf8_bf8", 16, 32, [F8E5M2Fnuz; 2]);
const E4M3_FNUZ_32_16: MatrixInstruction = mfma("v_mfma_f32_32x32x16_fp8_fp8", 32, 16, [F8E4M3Fnuz; 2]);

/// For each type, the first rows are those that let a lane read 16 bytes at once.
#[rustfmt::skip]
const TABLE: &[Row] = &[
    (C4, F16_16_32),
    (C4, F16_16_32.regrouped("vmfma_f32_16x16x32_f16_chained", 1, 4)),
    (C2 | C3, F16_16_16.regrouped("vmfma_f32_16x16x32_f16", 2, 8)),
    (ALL, F16_16_16),
    (C4, mfma("v_mfma_f32_32x32x16_f16", 32, 16, [F16; 2])),
    (C2 | C3, F16_32_8.regrouped("vmfma_f32_32x32x16_f16", 2, 8)),
    (ALL, F16_32_8),

    (C4, BF16_16_32),
    (C4, BF16_16_32.regrouped("vmfma_f32_16x16x32_bf16_chained", 1, 4)),
    (C2 | C3, BF16_16_16.regrouped("vmfma_f32_16x16x32_bf16", 2, 8)),
    (ALL, BF16_16_16),
    (C4, mfma("v_mfma_f32_32x32x16_bf16", 32, 16, [BF16; 2])),
    (C2 | C3, BF16_32_8.regrouped("vmfma_f32_32x32x16_bf16", 2, 8)),
    (ALL, BF16_32_8),
    (C2, mfma("v_mfma_f32_16x16x8_bf16", 16, 8, [BF16; 2])),
    (C2, mfma("v_mfma_f32_32x32x4_bf16", 32, 4, [BF16; 2])),

    (C3, TF32_16_8.regrouped("vmfma_f32_16x16x16_xf32", 2, 4)),
    (C3, TF32_16_8),
    (C3, mfma("v_mfma_f32_32x32x4_xf32", 32, 4, [TF32; 2])),
    (ALL, F32_16_4.regrouped("vmfma_f32_16x16x16_f32", 4, 4)),
    (ALL, F32_16_4),
    (ALL, F64_16_4.regrouped("vmfma_f64_16x16x8_f64", 2, 2)),
    (ALL, F64_16_4),

    (C4, mfma("v_mfma_i32_16x16x64_i8", 16, 64, [I8; 2])),
    (C3, I8_16_32.regrouped("vmfma_i32_16x16x64_i8", 2, 16)),
    (C2, I8_16_16.regrouped("vmfma_i32_16x16x64_i8", 4, 16)),
    (C3 | C4, I8_16_32),
    (C2, I8_16_16),
    (C4, mfma("v_mfma_i32_32x32x32_i8", 32, 32, [I8; 2])),
    (C3 | C4, mfma("v_mfma_i32_32x32x16_i8", 32, 16, [I8; 2])),
    (C2, mfma("v_mfma_i32_32x32x8_i8", 32, 8, [I8; 2])),

    (C3, E4M3_FNUZ_16_32.regrouped("vmfma_f32_16x16x64_fp8", 2, 16)),
    (C3, E5M2_FNUZ_16_32.regrouped("vmfma_f32_16x16x64_bf8", 2, 16)),
    (C3, E4M3_FNUZ_16_32),
    (C3, mfma("v_mfma_f32_16x16x32_fp8_bf8", 16, 32, [F8E4M3Fnuz, F8E5M2Fnuz])),
    (C3, mfma("v_mfma_f32_16x16x32_bf8_fp8", 16, 32, [F8E5M2Fnuz, F8E4M3Fnuz])),
    (C3, E5M2_FNUZ_16_32),
    (C3, E4M3_FNUZ_16_32.regrouped("vmfma_f32_16x16x32_fp8_chained", 1, 4)),
    (C3, E5M2_FNUZ_16_32.regrouped("vmfma_f32_16x16x32_bf8_chained", 1, 4)),
    (C3, E4M3_FNUZ_32_16),
    (C3, mfma("v_mfma_f32_32x32x16_fp8_bf8", 32, 16, [F8E4M3Fnuz, F8E5M2Fnuz])),
    (C3, mfma("v_mfma_f32_32x32x16_bf8_fp8", 32, 16, [F8E5M2Fnuz, F8E4M3Fnuz])),
    (C3, mfma("v_mfma_f32_32x32x16_bf8_bf8", 32, 16, [F8E5M2Fnuz; 2])),
    (C3, E4M3_FNUZ_32_16.regrouped("vmfma_f32_32x32x16_fp8_chained", 1, 4)),

    (C4, mfma("v_mfma_f32_16x16x128_f8f6f4", 16, 128, [F8E4M3; 2])),
    (C4, mfma("v_mfma_f32_16x16x128_f8f6f4 blgp:1", 16, 128, [F8E4M3, F8E5M2])),
    (C4, mfma("v_mfma_f32_16x16x128_f8f6f4 cbsz:1", 16, 128, [F8E5M2, F8E4M3])),
    (C4, mfma("v_mfma_f32_16x16x128_f8f6f4 cbsz:1 blgp:1", 16, 128, [F8E5M2; 2])),
    (C4, E4M3_16_32.regrouped("vmfma_f32_16x16x64_fp8", 2, 16)),
    (C4, E5M2_16_32.regrouped("vmfma_f32_16x16x64_bf8", 2, 16)),
    (C4, E4M3_16_32),
    (C4, mfma("v_mfma_f32_16x16x32_fp8_bf8", 16, 32, [F8E4M3, F8E5M2])),
    (C4, mfma("v_mfma_f32_16x16x32_bf8_fp8", 16, 32, [F8E5M2, F8E4M3])),
    (C4, E5M2_16_32),
    (C4, E4M3_16_32.regrouped("vmfma_f32_16x16x32_fp8_chained", 1, 4)),
    (C4, E5M2_16_32.regrouped("vmfma_f32_16x16x32_bf8_chained", 1, 4)),
    (C4, mfma("v_mfma_f32_32x32x64_f8f6f4", 32, 64, [F8E4M3; 2])),
    (C4, mfma("v_mfma_f32_32x32x64_f8f6f4 blgp:1", 32, 64, [F8E4M3, F8E5M2])),
    (C4, mfma("v_mfma_f32_32x32x64_f8f6f4 cbsz:1", 32, 64, [F8E5M2, F8E4M3])),
    (C4, mfma("v_mfma_f32_32x32x64_f8f6f4 cbsz:1 blgp:1", 32, 64, [F8E5M2; 2])),
    (C4, mfma("v_mfma_f32_32x32x16_fp8_fp8", 32, 16, [F8E4M3; 2])),
    (C4, mfma("v_mfma_f32_32x32x16_fp8_bf8", 32, 16, [F8E4M3, F8E5M2])),
    (C4, mfma("v_mfma_f32_32x32x16_bf8_fp8", 32, 16, [F8E5M2, F8E4M3])),
    (C4, mfma("v_mfma_f32_32x32x16_bf8_bf8", 32, 16, [F8E5M2; 2])),

    (ALL, blocks("v_mfma_f32_32x32x4_2b_f16", 32, 4, 2, [F16; 2])),
    (ALL, blocks("v_mfma_f32_16x16x4_4b_f16", 16, 4, 4, [F16; 2])),
    (ALL, blocks("v_mfma_f32_4x4x4_16b_f16", 4, 4, 16, [F16; 2])),
    (ALL, blocks("v_mfma_f32_32x32x4_2b_bf16", 32, 4, 2, [BF16; 2])),
    (ALL, blocks("v_mfma_f32_16x16x4_4b_bf16", 16, 4, 4, [BF16; 2])),
    (ALL, blocks("v_mfma_f32_4x4x4_16b_bf16", 4, 4, 16, [BF16; 2])),
    (ALL, blocks("v_mfma_f32_32x32x1_2b_f32", 32, 1, 2, [F32; 2])),
    (ALL, blocks("v_mfma_f32_16x16x1_4b_f32", 16, 1, 4, [F32; 2])),
    (ALL, blocks("v_mfma_f32_4x4x1_16b_f32", 4, 1, 16, [F32; 2])),
    (ALL, blocks("v_mfma_f64_4x4x4_4b_f64", 4, 4, 4, [F64; 2])),
    (ALL, blocks("v_mfma_i32_32x32x4_2b_i8", 32, 4, 2, [I8; 2])),
    (ALL, blocks("v_mfma_i32_16x16x4_4b_i8", 16, 4, 4, [I8; 2])),
    (ALL, blocks("v_mfma_i32_4x4x4_16b_i8", 4, 4, 16, [I8; 2])),
];

const fn mfma(name: &'static str, side: u32, k: u32, factors: [Element; 2]) -> MatrixInstruction {
    blocks(name, side, k, 1, factors)
}

/// A lane holds part of one column of B and of C. Groups of lanes divide k, and take C's rows in turn.
///
/// Where a lane holds 32 bytes, the hardware numbers k in another order. A and B agree here, so the sum is the same.
const fn blocks(name: &'static str, side: u32, k: u32, blocks: u32, [a, b]: [Element; 2]) -> MatrixInstruction {
    const fn columns([rows, side]: [u32; 2], groups: u32, run: u32) -> Layout {
        Layout {
            outer: [rows / groups / run, 1],
            thread: [groups, side],
            tstrides: [64 / groups, 1],
            element: [run, 1],
        }
    }
    let (sum, run) = match a {
        F64 => (F64, 1),
        I8 => (I32, 4),
        _ => (F32, 4),
    };
    let (k_groups, row_groups) = (64 / side / blocks, if side == 4 { 4 / run } else { 64 / side });
    let factor = columns([k, side], k_groups, k / k_groups);
    let layouts = [factor.transposed(), factor, columns([side; 2], row_groups, run)];
    MatrixInstruction { name, m: side, n: side, k, blocks, elements: [a, b, sum], layouts, native: None }
}
