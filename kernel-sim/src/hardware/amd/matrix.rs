//! MFMA and WMMA. A lane holds part of one row of A, of one column of B, and of one column of C.

use crate::hardware::{
    PlaneInstruction,
    matrix::{Model, Operand},
    number::Number::{self, *},
};
use biplane_ir::target::AmdFamily::{self, *};

/// The side of the result, K, and the number of blocks.
type Shape = [u32; 3];

/// Those of the 16-bit types, and those with blocks for `i8` too.
const HALVES: [Shape; 5] = [[32, 4, 2], [16, 4, 4], [4, 4, 16], [32, 8, 1], [16, 16, 1]];
/// Where each lane holds 8 elements of a factor, 16, and 32.
const EIGHT: [Shape; 2] = [[32, 16, 1], [16, 32, 1]];
const SIXTEEN: [Shape; 2] = [[32, 32, 1], [16, 64, 1]];
const THIRTY_TWO: [Shape; 2] = [[32, 64, 1], [16, 128, 1]];
const TWO: [Shape; 2] = [[32, 4, 1], [16, 8, 1]];

pub(in crate::hardware) fn models(family: AmdFamily) -> Vec<Model> {
    if family.is_cdna() { mfma_models(family) } else { wmma_models(family) }
}

fn mixed([e4m3, e5m2]: [Number; 2]) -> [[Number; 2]; 4] {
    [[e4m3, e4m3], [e4m3, e5m2], [e5m2, e4m3], [e5m2, e5m2]]
}

fn type_name(number: Number) -> &'static str {
    match number {
        Half => "f16",
        BFloat => "bf16",
        Tensor => "xf32",
        Float => "f32",
        Double => "f64",
        Byte => "i8",
        Int => "i32",
        E4M3 | E4M3Fnuz => "fp8",
        E5M2 | E5M2Fnuz => "bf8",
    }
}

fn factor_names([left, right]: [Number; 2]) -> String {
    let name = type_name(left);
    if matches!(name, "fp8" | "bf8") { format!("{name}_{}", type_name(right)) } else { name.into() }
}

fn mfma_models(family: AmdFamily) -> Vec<Model> {
    let mut forms: Vec<([Number; 2], &[Shape])> = vec![
        ([Half; 2], &HALVES),
        ([BFloat; 2], &HALVES),
        ([Byte; 2], &HALVES[..3]),
        ([Float; 2], &[[32, 1, 2], [16, 1, 4], [4, 1, 16], [16, 4, 1]]),
        ([Double; 2], &[[16, 4, 1], [4, 4, 4]]),
    ];
    let all = |numbers, shapes: &'static [Shape]| mixed(numbers).map(|factors| (factors, shapes));
    match family {
        Cdna2 => forms.extend([([Byte; 2], &HALVES[3..]), ([BFloat; 2], &TWO)]),
        Cdna3 => {
            forms.extend([([Byte; 2], &EIGHT[..]), ([Tensor; 2], &TWO)]);
            forms.extend(all([E4M3Fnuz, E5M2Fnuz], &EIGHT));
        }
        _ => {
            forms.extend([([Byte; 2], &EIGHT[..]), ([Byte; 2], &SIXTEEN), ([Half; 2], &EIGHT), ([BFloat; 2], &EIGHT)]);
            forms.extend(all([E4M3, E5M2], &EIGHT).into_iter().chain(all([E4M3, E5M2], &THIRTY_TWO)));
        }
    }
    forms
        .into_iter()
        .flat_map(|(factors, shapes)| shapes.iter().map(move |&shape| mfma(family, factors, shape)))
        .collect()
}

/// The wave is groups of `side` lanes, which go through the blocks and then through k.
fn mfma(family: AmdFamily, factors @ [left, right]: [Number; 2], [side, k, blocks]: Shape) -> Model {
    let sum = match left {
        Double => Double,
        Byte => Int,
        _ => Float,
    };
    let groups = 64 / side;
    let run = k * blocks / groups;
    let along_k = move |lane: u32, i: u32| run * (lane / side / blocks) + i;
    let a = move |lane: u32, i: u32| [lane % (side * blocks), along_k(lane, i)];
    let b = move |lane: u32, i: u32| [lane / side % blocks * k + along_k(lane, i), lane % side];
    // The groups take the rows of all the blocks in turn: four at a time, or of `f64` one.
    let c = move |lane: u32, i: u32| match (sum, lane / side) {
        (Double, group) if blocks > 1 => [side * (group % blocks) + group / blocks, lane % side],
        (Double, group) => [groups * i + group, lane % side],
        (_, group) => [4 * (groups * (i / 4) + group) + i % 4, lane % side],
    };
    let (stem, types) = (format!("{}_{side}x{side}x{k}", type_name(sum)), factor_names(factors));
    let (name, intrinsic, modifiers) = if run == 32 {
        let formats @ [cbsz, blgp] = factors.map(|factor| factor == E5M2);
        let words = [["", " cbsz:1"][usize::from(cbsz)], ["", " blgp:1"][usize::from(blgp)]].concat();
        let modifiers = formats.map(u64::from).into_iter().chain([0; 4]).collect();
        (format!("{stem}_f8f6f4{words}"), format!("scale_{stem}_f8f6f4"), modifiers)
    } else {
        // LLVM keeps the spelling of the generation that each came with.
        let old = match (left, run) {
            (BFloat, 4) => "bf16_1k".into(),
            (Half | BFloat | Byte | Float | Double, ..=4) => types.clone(),
            _ => format!("_{types}"),
        };
        let count = if blocks > 1 { format!("_{blocks}b") } else { String::new() };
        (format!("{stem}{count}_{types}"), format!("{stem}{old}"), vec![0; 3])
    };
    Model {
        name: format!("v_mfma_{name}"),
        intrinsic: format!("llvm.amdgcn.mfma.{}", intrinsic.replace('_', ".")),
        operands: Operand::then_constants(&modifiers),
        numbers: [left, right, sum],
        lanes: 64,
        blocks,
        shape: [side, side, k],
        elements: [run, run, side * blocks / groups],
        spreads_sums: false,
        flushes: family == Cdna2 && matches!(left, Half | BFloat),
        places: [Box::new(a), Box::new(b), Box::new(c)],
    }
}

fn wmma_models(family: AmdFamily) -> Vec<Model> {
    let common = [[Half, Half, Float], [BFloat, BFloat, Float], [Half; 3], [BFloat; 3], [Byte, Byte, Int]];
    let fp8 = mixed([E4M3, E5M2]).map(|[left, right]| [left, right, Float]);
    let forms = match family {
        Rdna3 => common.to_vec(),
        Rdna4 => [&common[..], &fp8].concat(),
        _ => Vec::new(),
    };
    forms.into_iter().map(|numbers| wmma(family, numbers)).collect()
}

fn wmma(family: AmdFamily, numbers @ [left, right, sum]: [Number; 3]) -> Model {
    use Operand::{Constant, Matrix};
    type Place = fn(u32, u32) -> [u32; 2];
    let rows_in_halves: Place = |lane, i| [8 * (lane / 16) + i, lane % 16];
    let (held, b, c): (_, Place, Place) = match (family, left.bits()) {
        // Both halves of the wave hold all of A and B, and alternate rows of C.
        (Rdna3, _) => (16, |lane, i| [i, lane % 16], |lane, i| [2 * i + lane / 16, lane % 16]),
        // The halves take k eight bytes at a time in turn.
        (_, 16) => (8, |lane, i| [8 * (i / 4) + 4 * (lane / 16) + i % 4, lane % 16], rows_in_halves),
        _ => (8, rows_in_halves, rows_in_halves),
    };
    let a = move |lane, i| {
        let [k, row] = b(lane, i);
        [row, k]
    };
    let (types, operands) = match sum {
        // Both factors are signed, and the sum wraps.
        Int => ("iu8".into(), vec![Constant(1), Matrix, Constant(1), Matrix, Matrix, Constant(0)]),
        Float => (factor_names([left, right]), Operand::then_constants(&[])),
        // The low halves of the registers.
        _ => (factor_names([left, right]), Operand::then_constants(&[0])),
    };
    let name = format!("wmma_{}_16x16x16_{types}", type_name(sum));
    Model {
        intrinsic: format!("llvm.amdgcn.{}", name.replace('_', ".")),
        name: format!("v_{name}"),
        operands,
        numbers,
        lanes: 32,
        blocks: 1,
        shape: [16; 3],
        elements: [held, held, 8],
        spreads_sums: family == Rdna3 && sum.bits() == 16,
        flushes: false,
        places: [Box::new(a), Box::new(b), Box::new(c)],
    }
}

/// `ds_read_b64_tr_b16`. Each lane reads four numbers, so 16 lanes read four rows of 16. Each gets one column of those.
pub(super) fn read_transposed() -> PlaneInstruction {
    let instruction = PlaneInstruction::new(|lanes| {
        lanes.require_all()?;
        let mut read = [[0; 2]; 64];
        for (lane, words) in (0..).zip(&mut read) {
            let pointer = lanes.pointer(0, lane);
            lanes.shared.read(lane, pointer, words)?;
        }
        for lane in 0..64 {
            let (matrix, column) = (read[lane / 16 * 16..].as_flattened(), lane % 16);
            let at = |row: usize| matrix[8 * row + column / 2] >> (16 * (column % 2)) & 0xffff;
            lanes.result(lane as u32).copy_from_slice(&[at(0) | at(1) << 16, at(2) | at(3) << 16]);
        }
        Ok(())
    });
    PlaneInstruction { shared_read_bytes: Some(8), ..instruction }
}
