//! Each row of the catalogue of warpgroups' products.

use crate::{
    matrices::{encode, fragment, place, run},
    support,
};
use biplane_ir::{
    Access, Binary, Index, Op, Pure, Scalar, Type,
    asynchronous::{
        AsyncOp,
        group::{Left, SharedFactor, SumsType},
    },
    fragment::Major,
    target::{GroupInstruction, Role},
    tile::{Arrangement, TileLayout},
};

const THREADS: u32 = 128;
/// Two instructions deep.
const ROW_BYTES: u32 = 2 * GroupInstruction::K_BYTES;
/// The input is a matrix with k along its rows: B's 256 lines, the A of shared memory, and the A of registers.
const FIRST_LINES: [u32; 4] = [0, 256, 320, 384];

fn entry(line: u32, k: u32) -> i32 {
    (support::noise((line << 10 | k) as usize) % 7) as i32 - 3
}

/// What a slot of the sums starts as.
fn initial(slot: u32) -> i32 {
    entry(1000, slot)
}

/// For each instruction, multiplies with A in shared memory and then in registers, and stores the registers as they are.
fn kernel(rows: &[GroupInstruction]) -> support::Lowered {
    let [left, right, sum] = rows[0].elements;
    let mut b = support::start(&format!("groups_{left}_{right}_{sum}"), support::target("sm_90a"), [THREADS, 1, 1]);
    let [input, output] = support::input_and_output(&mut b, Access::Read);
    let (depth, thread) = (ROW_BYTES / left.bytes(), b.index(Index::LinearThread));
    let layout = |b: &_, lines: u32| {
        TileLayout::new(b, left.scalar(), [lines, depth].map(u64::from), Arrangement::Swizzled(ROW_BYTES)).unwrap()
    };
    let whole = layout(&b, FIRST_LINES[2]);
    let tile = b.shared(whole.bytes().into(), whole.align());
    for first in (0..whole.bytes()).step_by(16 * THREADS as usize) {
        let byte = b.binary_with(Binary::Mul, thread, 16);
        let byte = b.binary_with(Binary::Add, byte, first.into());
        let (from, at) = (b.offset(input, byte, 1), b.binary_with(Binary::Div, byte, left.bytes().into()));
        let position = [Binary::Div, Binary::Rem].map(|op| b.binary_with(op, at, depth.into()));
        let (chunk, to) = (b.load(from, Type::Vector(Scalar::U32, 4)), whole.address(&mut b, tile, position));
        b.store(to, chunk);
    }
    b.issue(AsyncOp::ProxyFence, &[]);
    b.emit(Op::Barrier, &[], &[]);

    let (held, plane) = (fragment(&b, Role::A, left, [16, depth]), b.index(Index::Plane));
    let own_rows = b.offset(input, plane, (16 * ROW_BYTES).into());
    let (slice, stride) = place(&mut b, own_rows, (FIRST_LINES[2] * ROW_BYTES) as usize, depth);
    let (parts, band) = (held.load(&mut b, slice, stride, Major::Row), b.constant(0_u64));
    let shared = b.offset_bytes(tile, (FIRST_LINES[1] * ROW_BYTES).into());
    let shared = SharedFactor { tile: shared, layout: layout(&b, 64), transposed: false };
    let mut next = b.offset(output, thread, 8);
    for row in rows {
        let ty = SumsType::new(&b, sum, row.n.into()).unwrap();
        let constant = |slot| {
            let bits = encode(sum, initial(slot)).iter().rfold(0, |high, &byte| high << 8 | u128::from(byte));
            b.constant(biplane_ir::Constant::new(sum.scalar(), bits))
        };
        let values: Vec<_> = (0..row.n / 2).map(constant).collect();
        let (mut sums, factor) = (ty.pack(&mut b, &values), SharedFactor { tile, layout: layout(&b, row.n), ..shared });
        for a in [Left::Shared(shared, band), Left::Fragment(held, &parts)] {
            sums = ty.start_product(&mut b, [left, right], a, factor, &sums).unwrap();
        }
        for pair in b.issue_on(AsyncOp::WaitProducts { pending: 0 }, &[], &sums).chunks(2) {
            let pair = b.pure(Pure::Vector, pair, Type::Vector(row.sum_registers().0, 2));
            b.store(next, pair);
            next = b.offset_bytes(next, (8 * THREADS).into());
        }
    }
    support::lower(b)
}

/// The rows have the same types.
fn check(rows: &[GroupInstruction]) {
    let [left, right, sum] = rows[0].elements;
    let depth = ROW_BYTES / left.bytes();
    let lines: Vec<Vec<i32>> = (0..FIRST_LINES[3]).map(|line| (0..depth).map(|k| entry(line, k)).collect()).collect();
    let element = |line: usize| if line < FIRST_LINES[1] as usize { right } else { left };
    let input = lines.iter().enumerate().flat_map(|(at, line)| line.iter().flat_map(move |&x| encode(element(at), x)));
    let dot = |a: u32, b: u32| lines[a as usize].iter().zip(&lines[b as usize]).map(|(a, b)| a * b).sum::<i32>();
    let product: Vec<i32> = (0..64 * 256)
        .map(|at| FIRST_LINES[1..3].iter().map(|first| dot(first + at / 256, at % 256)).sum::<i32>())
        .collect();
    let (module, total) = (kernel(rows), rows.iter().map(|row| 64 * row.n * sum.bytes()).sum::<u32>());
    let output = run(&module, &input.collect::<Vec<_>>(), total as usize, false).0;

    let (mut numbers, together) = (output.chunks(sum.bytes() as usize), 8 / sum.bytes());
    support::emit(&module);
    let assembly = module.assembly().unwrap();
    for row in rows {
        let layout = row.layout(Role::C).unwrap();
        for at in 0..64 * row.n {
            let (thread, slot) = (at / together % THREADS, at / together / THREADS * together + at % together);
            let (lane, own) = (layout.lane_position(thread % 32), layout.slot_position(slot));
            let place = (16 * (thread / 32) + lane[0] + own[0]) * 256 + lane[1] + own[1];
            let want = encode(sum, initial(slot) + product[place as usize]);
            assert!(numbers.next() == Some(&want[..]), "{row}: slot {slot} of thread {thread}");
        }
        assert_eq!(assembly.matches(&format!("{row} ")).count(), 4, "{row}");
    }
}

/// Checks the rows that `keeps`, given the number of their types and their place among those, and counts them.
fn check_some(keeps: impl Fn(usize, usize) -> bool) -> usize {
    let rows: Vec<_> = support::target("sm_90a").group_instructions().collect();
    let family = |(number, family): (usize, &[GroupInstruction])| {
        let kept: Vec<_> = (0..family.len()).filter(|&at| keeps(number, at)).map(|at| family[at]).collect();
        check(&kept);
        kept.len()
    };
    rows.chunk_by(|a, b| a.elements == b.elements).enumerate().map(family).sum()
}

#[test]
fn each_type_and_each_width_gives_the_product() {
    assert!(check_some(|family, at| at % 13 == family) >= 30);
}

#[test]
#[ignore = "slow: cargo xtask verify hopper"]
fn every_row_gives_the_product() {
    assert_eq!(check_some(|_, _| true), 402);
}
