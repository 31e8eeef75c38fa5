//! Each row of the catalogue, and fragments between layouts and from tiles.

use crate::support;
use biplane_ir::{
    Access, Binary, Builder, Index, Op, Scalar, Type, Value,
    fragment::{FragmentType, Major, choice, multiply_accumulate},
    target::{AmdFamily, Element, Isa, MatrixInstruction, Role, Target},
    tile::{Arrangement, TileLayout},
};
use biplane_sim::Options;

/// A kernel of one plane, with its input and its output.
fn start(name: &str, target: &'static Target) -> (Builder, [Value; 2]) {
    let mut b = support::start(name, target, [target.plane_width, 1, 1]);
    let buffers = support::input_and_output(&mut b, Access::Read);
    (b, buffers)
}

/// The slice from a byte of a buffer, and a stride.
pub fn place(b: &mut Builder, buffer: Value, byte: usize, stride: u32) -> ([Value; 2], Value) {
    ([b.offset_bytes(buffer, byte as u64), b.constant(1_u64 << 20)], b.constant(u64::from(stride)))
}

/// The output's bytes, and the bank conflicts.
pub fn run(module: &support::Lowered, input: &[u8], output_bytes: usize, profile: bool) -> (Vec<u8>, u64) {
    let input: Vec<u128> = input.as_chunks().0.iter().copied().map(u128::from_le_bytes).collect();
    let mut options = Options::default();
    options.profile = profile;
    let (output, profile) = support::run_with(module, 1, &input, output_bytes / 16, &options);
    (bytemuck::cast_slice(&output).to_vec(), profile.map_or(0, |profile| profile.total().bank_conflicts))
}

fn noise(bytes: u32) -> Vec<u8> {
    (0..bytes as usize / 16).flat_map(|seed| support::noise(seed).to_le_bytes()).collect()
}

/// The bytes of a whole number that the type holds exactly.
pub fn encode(element: Element, value: i32) -> Vec<u8> {
    let byte = |fraction: u32, bias: u32| {
        let magnitude = ((value.abs() as f32).to_bits() >> (23 - fraction)).saturating_sub((127 - bias) << fraction);
        u128::from(magnitude | u32::from(value < 0) << 7)
    };
    let bits = match element {
        Element::I8 | Element::I32 => value as u128,
        Element::F8E4M3 => byte(3, 7),
        Element::F8E5M2 => byte(2, 15),
        Element::F8E4M3Fnuz => byte(3, 8),
        Element::F8E5M2Fnuz => byte(2, 16),
        _ => support::float(element.scalar(), value.into()).bits(),
    };
    bits.to_le_bytes()[..element.bytes() as usize].into()
}

fn check_product(target: &'static Target, instruction: &'static MatrixInstruction) {
    let MatrixInstruction { m, n, k, blocks, elements, .. } = *instruction;
    let [m, n, k] = [m.max(16), (n * blocks).max(16), k.max(16).max(32 / elements[0].bytes())];
    let (mut b, [input, output]) = start("product", target);
    let (shapes, mut bytes) = ([[m, k], [k, n], [m, n]], Vec::new());
    let value = |role: usize, row: u32, column: u32| {
        (support::noise(role << 20 | (row << 10 | column) as usize) % 7) as i32 - 3
    };
    let operands = Role::ALL.map(|role| {
        let (element, shape @ [rows, columns]) = (elements[role as usize], shapes[role as usize]);
        let only = |other: &MatrixInstruction| (other == instruction).then_some(0);
        let ty = FragmentType::chosen(&b, role, (element.scalar(), Some(element)), shape, only).unwrap();
        let (slice, stride) = place(&mut b, input, bytes.len(), columns);
        bytes.extend(
            (0..rows * columns).flat_map(|at| encode(element, value(role as usize, at / columns, at % columns))),
        );
        (ty, ty.load(&mut b, slice, stride, Major::Row))
    });
    let (types, parts) = (operands.each_ref().map(|(ty, _)| *ty), operands.each_ref().map(|(_, parts)| &parts[..]));
    let (sums, (slice, stride)) = (multiply_accumulate(&mut b, types, parts).unwrap(), place(&mut b, output, 0, n));
    types[2].store(&mut b, &sums, slice, stride, Major::Row);

    let sum = |row, column| value(2, row, column) + (0..k).map(|k| value(0, row, k) * value(1, k, column)).sum::<i32>();
    let want: Vec<_> = (0..m * n).flat_map(|at| encode(elements[2], sum(at / n, at % n))).collect();
    assert!(run(&support::lower(b), &bytes, want.len(), false).0 == want, "{instruction:?} on {target}");
}

#[test]
fn fragments_on_each_instruction_give_the_product() {
    let mut seen = Vec::new();
    for target in Target::all() {
        for &instruction in target.matrix_instructions {
            if !seen.contains(&instruction) {
                check_product(target, instruction);
                seen.push(instruction);
            }
        }
    }
    assert!(seen.len() > 100);
}

/// The words of an instruction in a target's assembly.
fn spelling(target: &Target, instruction: &MatrixInstruction) -> Vec<String> {
    let MatrixInstruction { name, m, n, k, elements: [factor, _, sum], .. } = *instruction;
    if target.isa != Isa::AmdGpu(AmdFamily::Cdna2) {
        return name.split(' ').map(Into::into).collect();
    }
    let newer = factor == Element::BF16 && instruction.slots(Role::A) == 4;
    vec![format!("v_mfma_{sum}_{m}x{n}x{k}{factor}{}", if newer { "_1k" } else { "" })]
}

#[test]
fn every_matrix_instruction_reaches_the_assembly() {
    for target in Target::all() {
        let (mut b, [input, output]) = start("matrices", target);
        let lane = b.index(Index::Lane);
        let [input, output, shared] = [input, output, b.shared(1 << 10, 16)].map(|start| b.offset(start, lane, 16));
        for (&instruction, number) in target.matrix_instructions.iter().zip(0..) {
            let operands = Role::ALL.map(|role| {
                let address = b.offset_bytes(input, (3 * number + role as u64) << 10);
                b.load(address, instruction.vector(role))
            });
            let (sums, address) = (instruction.emit(&mut b, operands), b.offset_bytes(output, number << 10));
            b.store(address, sums);
        }
        for (count, transposed) in [(1, false), (2, true), (4, false)].into_iter().filter(|_| target.loads_matrices) {
            for part in b.emit(Op::LoadMatrices { transposed }, &[shared], &vec![Type::Vector(Scalar::F16, 2); count]) {
                b.store(shared, part);
            }
        }
        let module = support::lower(b);
        support::emit(&module);
        let assembly = module.assembly().unwrap();
        let is_modifier = |word: &&str| word.starts_with("cbsz") || word.starts_with("blgp");
        let lines = assembly.lines().map(str::split_whitespace);
        let lines: Vec<Vec<_>> =
            lines.map(|mut words| words.next().into_iter().chain(words.filter(is_modifier)).collect()).collect();
        let rows = || target.matrix_instructions.iter();
        for native in rows().filter(|row| row.native.is_none()) {
            let want: u32 = rows().filter(|row| row.executed() == *native).map(|row| row.k / native.k).sum();
            let words = spelling(target, native);
            assert_eq!(lines.iter().filter(|line| **line == words).count() as u32, want, "{native:?} on {target}");
        }
    }
}

/// A type of each size that the target multiplies.
fn factors(target: &Target) -> Vec<Element> {
    let has = |element: &Element| target.matrix_instructions.iter().any(|row| row.elements[0] == *element);
    [Element::I8, Element::F16, Element::TF32, Element::F32, Element::F64].into_iter().filter(has).collect()
}

pub fn fragment(b: &Builder, role: Role, element: Element, shape: [u32; 2]) -> FragmentType {
    FragmentType::chosen(b, role, (element.scalar(), Some(element)), shape, choice::best_or_tf32).unwrap()
}

#[test]
fn fragments_change_roles_and_transpose() {
    use Role::{A, B, C};
    const CHANGES: [(Role, Role, bool); 6] =
        [(C, A, false), (C, B, false), (A, C, false), (B, A, false), (C, B, true), (C, C, true)];
    for target in ["sm_80", "gfx942", "gfx1100", "gfx1201"].map(support::target) {
        for element in factors(target) {
            let (mut b, [input, output]) = start("rearrange", target);
            let side = if element == Element::I8 { 32 } else { 16 };
            let bytes = noise(side * side * element.bytes());
            for (number, (from, to, transposes)) in CHANGES.into_iter().enumerate() {
                let [from, to] = [from, to].map(|role| fragment(&b, role, element, [side; 2]));
                let (slice, stride) = place(&mut b, input, 0, side);
                let parts = from.load(&mut b, slice, stride, Major::Row);
                let parts = from.rearrange(&mut b, &parts, &to, transposes);
                let (slice, _) = place(&mut b, output, number * bytes.len(), side);
                to.store(&mut b, &parts, slice, stride, if transposes { Major::Column } else { Major::Row });
            }
            let (got, _) = run(&support::lower(b), &bytes, CHANGES.len() * bytes.len(), false);
            for (got, change) in got.chunks(bytes.len()).zip(CHANGES) {
                assert!(got == bytes, "{change:?} of {element} on {target}");
            }
        }
    }
}

#[test]
fn a_chained_accumulator_stays_in_its_lanes() {
    for target in Target::all().filter(|target| !target.matrix_instructions.is_empty()) {
        let (mut b, [input, output]) = start("chained", target);
        let kind = (Scalar::F16, Some(Element::F16));
        let [c, a] = [Role::C, Role::A].map(|role| FragmentType::chosen(&b, role, kind, [32, 64], choice::chained));
        let (c, a, (slice, stride)) = (c.unwrap(), a.unwrap(), place(&mut b, input, 0, 64));
        let parts = c.load(&mut b, slice, stride, Major::Row);
        for part in c.rearrange(&mut b, &parts, &a, false) {
            b.store(output, part);
        }
        let shuffles = biplane_ir::contains(&b.finish().body, &|inst| matches!(inst.op, Op::Plane(_)));
        // Each of its lanes needs a whole row of A, and has half of one.
        assert_eq!(shuffles, target.isa == Isa::AmdGpu(AmdFamily::Rdna3), "{target}");
    }
}

/// Copies a tile in, and out through fragments of A whose lines lie `along_k` or across it. Gives the bank conflicts.
fn through_tile(target: &'static Target, element: Element, row_bytes: u32, how: Arrangement, along_k: bool) -> u64 {
    through_tile_on(target, (element, choice::best_or_tf32), row_bytes, how, along_k)
}

fn through_tile_on(
    target: &'static Target,
    (element, rank): (Element, choice::Rank),
    row_bytes: u32,
    how: Arrangement,
    along_k: bool,
) -> u64 {
    let (step, total) = if element == Element::I8 && !along_k { (32, 96) } else { (16, 64) };
    let (mut b, [input, output]) = start("through_tile", target);
    b.set_no_runtime_checks(true);
    let (scalar, columns, chunk) = (element.scalar(), row_bytes / element.bytes(), 16 / element.bytes());
    let layout = TileLayout::new(&b, scalar, [total, columns].map(u64::from), how).unwrap();
    let (tile, lane) = (b.shared(layout.bytes().into(), layout.align()), b.index(Index::Lane));
    for first in (0..total * columns / chunk).step_by(target.plane_width as usize) {
        let number = b.binary_with(Binary::Add, lane, first.into());
        let (address, at) = (b.offset(input, number, 16), b.binary_with(Binary::Mul, number, chunk.into()));
        let position = [Binary::Div, Binary::Rem].map(|op| b.binary_with(op, at, columns.into()));
        let (value, to) = (b.load(address, Type::Vector(scalar, chunk as u8)), layout.address(&mut b, tile, position));
        b.store(to, value);
    }
    b.emit(Op::Barrier, &[], &[]);
    // The second starts at a row that is less aligned than it is tall. Across k, the two are on different instructions.
    let pieces = [(0, step), (step, 2 * step), (3 * step, total - 3 * step)];
    for (row, rows) in pieces.into_iter().filter(|piece| piece.1 > 0) {
        let (major, shape) = if along_k { (Major::Row, [rows, columns]) } else { (Major::Column, [columns, rows]) };
        let ty = FragmentType::chosen(&b, Role::A, (scalar, Some(element)), shape, rank).unwrap();
        let origin = [row, 0].map(|at| b.constant(u64::from(at)));
        let parts = ty.load_tile(&mut b, (tile, layout), origin, major);
        let (slice, stride) = place(&mut b, output, (row * row_bytes) as usize, columns);
        ty.store(&mut b, &parts, slice, stride, major);
    }
    let (module, bytes) = (support::lower(b), noise(total * row_bytes));
    let (got, conflicts) = run(&module, &bytes, bytes.len(), true);
    let case = format!("{element}, {row_bytes} bytes, {how:?}, along k: {along_k}, on {target}");
    assert!(got == bytes, "{case}");
    let by_matrices = target.loads_matrices && if along_k { element.bytes() < 8 } else { element.bytes() == 2 };
    assert_eq!(module.text().contains("ldmatrix"), by_matrices, "{case}");
    let by_columns = target.loads_columns && !along_k && element.bytes() == 2;
    assert_eq!(module.text().contains("tr16"), by_columns, "{case}");
    if by_columns {
        assert!(module.assembly().unwrap().contains("ds_read_b64_tr_b16"), "{case}");
    }
    conflicts
}

#[test]
fn the_best_tiles_have_no_bank_conflicts() {
    for target in ["sm_80", "gfx942", "gfx950", "gfx1100", "gfx1201"].map(support::target) {
        let line = 4 * target.shared_banks;
        let best = factors(target).into_iter().flat_map(|element| [(element, 128, true), (element, line, false)]);
        // Its lanes read 8-bit elements from rows that are 32 apart, and no key reaches so far.
        let best = best.filter(|&case| case != (Element::I8, 256, false));
        let halves = [(64, true), (256, true), (64, false), (128, false)].map(|(bytes, k)| (Element::F16, bytes, k));
        let mut cases: Vec<_> = best.chain(halves).map(|case| (case, choice::best_or_tf32 as choice::Rank)).collect();
        cases.push(((Element::F16, 256, false), choice::chained));
        // Elsewhere on CDNA, 16 lanes read the same half of 16 chunks.
        cases.extend((target.name != "gfx942").then_some(((Element::F16, 128, true), choice::chained as choice::Rank)));
        for ((element, row_bytes, along_k), rank) in cases {
            let conflicts = through_tile_on(target, (element, rank), row_bytes, Arrangement::Best, along_k);
            assert_eq!(conflicts, 0, "{element}, {row_bytes} bytes, along k: {along_k}, on {target}");
        }
        assert!(through_tile(target, Element::F16, 128, Arrangement::Plain, true) > 50);
    }
    assert_eq!(through_tile(support::target("sm_90a"), Element::F64, 128, Arrangement::Best, true), 0);
}

#[test]
fn fragments_read_every_arrangement() {
    for target in ["sm_80", "gfx942", "gfx950"].map(support::target) {
        assert_eq!(through_tile(target, Element::F16, 256, Arrangement::Padded, true), 0);
        through_tile(target, Element::F16, 96, Arrangement::Best, true);
        through_tile(target, Element::I8, 64, Arrangement::Best, false);
        through_tile(target, Element::F64, 128, Arrangement::Best, true);
        for span in [32, 64, 128] {
            through_tile(target, Element::F16, 256, Arrangement::Swizzled(span), span != 64);
        }
    }
}
