//! `mma.sync` and `ldmatrix`. Both work on tiles of 8 rows, in which four neighbouring lanes share a row.

use crate::hardware::{
    PlaneInstruction,
    matrix::{Model, Operand},
    number::Number::{self, *},
};

/// The types of A, B and C, M, the values of K, and the first chip that has them.
const FORMS: &[([Number; 3], u32, &[u32], u32)] = &[
    ([Half, Half, Float], 16, &[8], 75),
    ([Half, Half, Float], 16, &[16], 80),
    ([Half; 3], 16, &[8], 75),
    ([Half; 3], 16, &[16], 80),
    ([BFloat, BFloat, Float], 16, &[8, 16], 80),
    ([Tensor, Tensor, Float], 16, &[4, 8], 80),
    ([Byte, Byte, Int], 8, &[16], 75),
    ([Byte, Byte, Int], 16, &[16, 32], 80),
    ([E4M3, E4M3, Float], 16, &[32], 89),
    ([E4M3, E5M2, Float], 16, &[32], 89),
    ([E5M2, E4M3, Float], 16, &[32], 89),
    ([E5M2, E5M2, Float], 16, &[32], 89),
    ([Double; 3], 8, &[4], 80),
    ([Double; 3], 16, &[4, 8, 16], 90),
];

pub(in crate::hardware) fn models(capability: u32) -> Vec<Model> {
    let forms = FORMS.iter().filter(|&&(.., since)| capability >= since);
    forms.flat_map(|&(numbers, m, depths, _)| depths.iter().map(move |&k| model(numbers, m, k))).collect()
}

fn model(numbers: [Number; 3], m: u32, k: u32) -> Model {
    let [left, right, sum] = numbers.map(|number| match number {
        Half => "f16",
        BFloat => "bf16",
        Tensor => "tf32",
        Float => "f32",
        Double => "f64",
        Byte => "s8",
        Int => "s32",
        E4M3 | E4M3Fnuz => "e4m3",
        E5M2 | E5M2Fnuz => "e5m2",
    });
    let types = format!("{sum}.{left}.{right}.{sum}");
    let suffix = match numbers[0] {
        Half => format!("{sum}.{sum}"),
        E4M3 | E5M2 => types.clone(),
        _ => left.into(),
    };
    // A register is a lane's share of one tile. A's tiles go down first, and then along k.
    let (packed, down) = ((32 / numbers[0].bits()).max(1), m / 8);
    let along_k = move |lane: u32, i: u32, tile: u32| 4 * packed * tile + packed * (lane % 4) + i % packed;
    let a = move |lane: u32, i: u32| [lane / 4 + 8 * (i / packed % down), along_k(lane, i, i / packed / down)];
    let b = move |lane: u32, i: u32| [along_k(lane, i, i / packed), lane / 4];
    let c = |lane: u32, i: u32| [lane / 4 + 8 * (i / 2), 2 * (lane % 4) + i % 2];
    Model {
        name: format!("mma.sync.aligned.m{m}n8k{k}.row.col.{types}"),
        intrinsic: format!("llvm.nvvm.mma.m{m}n8k{k}.row.col.{suffix}"),
        operands: Operand::then_constants(&[]),
        numbers,
        lanes: 32,
        blocks: 1,
        shape: [m, 8, k],
        elements: [m * k / 32, k / 4, m / 4],
        spreads_sums: false,
        flushes: false,
        places: [Box::new(a), Box::new(b), Box::new(c)],
    }
}

/// Lanes `8i` to `8i + 7` point at the rows of tile `i`, which goes to register `i`.
pub(super) fn load(capability: u32, count: &str, form: &[&str]) -> Option<PlaneInstruction> {
    let tiles: u32 = count.strip_prefix('x')?.parse().ok()?;
    let transposes = match form {
        ["b16"] => false,
        ["trans", "b16"] => true,
        _ => return None,
    };
    let instruction = PlaneInstruction::new(move |lanes| {
        lanes.require_all()?;
        let mut rows = [[0; 4]; 32];
        for (lane, row) in (0..).zip(&mut rows) {
            let pointer = lanes.pointer(0, lane);
            if lane < 8 * tiles {
                lanes.shared.read(lane, pointer, row)?;
            } else if capability <= 75 {
                lanes.shared.probe(lane, pointer)?;
            }
        }
        for lane in 0..32 {
            let (group, pair) = (lane / 4, lane % 4);
            for (tile, register) in rows.as_chunks::<8>().0.iter().zip(lanes.result(lane as u32)) {
                let down = |row: usize| tile[row][group / 2] >> (16 * (group % 2)) & 0xffff;
                *register = if transposes { down(2 * pair) | down(2 * pair + 1) << 16 } else { tile[group][pair] };
            }
        }
        Ok(())
    });
    Some(PlaneInstruction { shared_read_bytes: Some(16), ..instruction })
}
