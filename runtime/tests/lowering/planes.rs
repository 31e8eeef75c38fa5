//! Every plane operation on every scalar.

use crate::support::{self, SCALARS, SLOT, TWINS};
use biplane_ir::{Access, Constant, Index, Op, PlaneOp, Reduction, Scalar, Shuffle, Type, Value, target::Target};

/// Whole planes in three dimensions, a short last plane, and one short plane.
const BLOCKS: [[u32; 3]; 3] = [[8, 4, 4], [107, 1, 1], [7, 1, 1]];

/// Where a shuffle's second operand comes from.
#[derive(Clone, Copy, Debug)]
enum Operand {
    None,
    Constant(u32),
    /// One that each thread loads for itself.
    Own,
    /// One that each thread loads, and that the active lanes agree on.
    Common,
}

fn operations(scalar: Scalar) -> Vec<(PlaneOp, Operand)> {
    use Reduction::*;
    let reductions: &[_] = match scalar {
        Scalar::Bool => &[Min, Max, And, Or, Xor],
        _ if scalar.is_float() => &[Sum, Product, Min, Max],
        _ => &[Sum, Product, Min, Max, And, Or, Xor],
    };
    let folds =
        reductions.iter().flat_map(|&op| [PlaneOp::Reduce(op), PlaneOp::InclusiveScan(op), PlaneOp::ExclusiveScan(op)]);
    let votes = [PlaneOp::Ballot, PlaneOp::Any].into_iter().filter(|_| scalar == Scalar::Bool);
    let mut all: Vec<_> = folds.chain(votes).chain([PlaneOp::First]).map(|op| (op, Operand::None)).collect();

    // Vendors have special instructions for many constants, but those do not depend on the type.
    let constants: &[_] =
        if scalar == Scalar::U32 { &[0, 1, 2, 3, 4, 7, 8, 15, 16, 21, 31, 32, 33, 63, 64, 65, u32::MAX] } else { &[1] };
    for kind in [Shuffle::Index, Shuffle::Broadcast, Shuffle::Xor, Shuffle::Up, Shuffle::Down] {
        let loaded = if kind == Shuffle::Broadcast { Operand::Common } else { Operand::Own };
        let operands = constants.iter().map(|&constant| Operand::Constant(constant)).chain([loaded]);
        all.extend(operands.map(|operand| (PlaneOp::Shuffle(kind), operand)));
    }
    all
}

/// Each thread reads four slots: its value, whether it is active, and its own and the common operand. It writes a
/// slot for each of the operations.
fn kernel(target: &'static Target, scalar: Scalar, block: [u32; 3], all_active: bool) -> support::Lowered {
    let mut b = support::start(&format!("planes_{scalar}_{}_{all_active}", block[0]), target, block);
    let [input, output] = support::input_and_output(&mut b, Access::Read);
    let thread = b.index(Index::LinearThread);
    let input = b.offset(input, thread, 4 * SLOT);
    let [value, active, own, common] =
        [(0, scalar), (1, Scalar::Bool), (2, Scalar::U32), (3, Scalar::U32)].map(|(slot, ty)| {
            let address = b.offset_bytes(input, slot * SLOT);
            b.load(address, ty)
        });
    let active = if all_active { b.constant(true) } else { active };
    let operations = operations(scalar);
    let output = b.offset(output, thread, operations.len() as u64 * SLOT);
    for ((op, operand), slot) in operations.into_iter().zip(0..) {
        let operand = match operand {
            Operand::None => None,
            Operand::Constant(constant) => Some(b.constant(constant)),
            Operand::Own => Some(own),
            Operand::Common => Some(common),
        };
        let args: Vec<Value> = [active, value].into_iter().chain(operand).collect();
        let ty = Type::from(if op == PlaneOp::Ballot { Scalar::U64 } else { scalar });
        let result = b.emit(Op::Plane(op), &args, &[ty])[0];
        let address = b.offset_bytes(output, slot * SLOT);
        b.store(address, result);
    }
    b.plane(PlaneOp::Sync, &[]);
    support::lower(b)
}

/// Every type and block, with all lanes active and with some.
fn cases() -> impl Iterator<Item = (Scalar, [u32; 3], bool)> {
    SCALARS
        .into_iter()
        .flat_map(|scalar| BLOCKS.into_iter().flat_map(move |block| [true, false].map(|all| (scalar, block, all))))
}

#[test]
fn plane_operations_compile() {
    let targets: Vec<_> = Target::all().collect();
    // Five is prime to the number of targets, and spreads each type over both vendors.
    for (turn, (scalar, block, all_active)) in cases().enumerate() {
        support::emit(&kernel(targets[turn * 5 % targets.len()], scalar, block, all_active));
    }
}

#[test]
#[ignore = "takes minutes"]
fn plane_operations_compile_for_every_target() {
    for (scalar, block, all_active) in cases() {
        Target::all().for_each(|target| support::emit(&kernel(target, scalar, block, all_active)));
    }
}

#[derive(Clone, Copy)]
struct Lane {
    value: Constant,
    active: bool,
    own: u32,
    common: u32,
}

fn inputs(scalar: Scalar, threads: usize, width: usize, all_active: bool) -> Vec<Lane> {
    let lane = |thread: usize| {
        let (noise, plane) = (support::noise(thread), thread / width);
        // Floats whose sums and products are exact in any order; odd integers, whose products do not end at zero.
        let value = match scalar {
            _ if scalar.is_float() && thread == 100 => support::float(scalar, f64::NAN),
            _ if scalar.is_float() && thread % 7 == 3 => support::float(scalar, [2.0, -4.0, 0.5][thread % 3]),
            _ if scalar.is_float() => support::float(scalar, [1.0, -1.0][noise as usize % 2]),
            Scalar::Bool => [!noise.is_multiple_of(4), true, false, noise.is_multiple_of(2)][plane].into(),
            _ => Constant::new(scalar, noise | u128::from(plane != 1)),
        };
        // The third plane has no active lane, and no plane's first lane is active.
        let active = all_active || plane != 2 && !thread.is_multiple_of(width) && !(noise >> 20).is_multiple_of(3);
        let own =
            if thread % 11 == 5 { u32::MAX - thread as u32 % 3 } else { (noise >> 40) as u32 % (width as u32 + 4) };
        Lane { value, active, own, common: if active { [5, 70, 1, 20][plane] } else { own } }
    };
    (0..threads).map(lane).collect()
}

/// What the IR's documentation says that an active lane gets.
fn definition(op: PlaneOp, operand: Operand, plane: &[Lane], lane: usize) -> Constant {
    let (own, scalar) = (plane[lane], plane[lane].value.scalar());
    let active = |count: usize| plane[..count].iter().filter(|other| other.active).map(|other| other.value);
    let fold = |reduction: Reduction, count| {
        active(count).reduce(|a, b| combine(reduction, a, b)).unwrap_or(reduction.empty(scalar))
    };
    let votes = (0..plane.len()).filter(|&other| plane[other].active && plane[other].value.bits() != 0);
    match op {
        PlaneOp::Shuffle(kind) => {
            let operand = match operand {
                Operand::Constant(constant) => constant,
                Operand::Common => own.common,
                Operand::Own | Operand::None => own.own,
            } as usize;
            let source = match kind {
                Shuffle::Index | Shuffle::Broadcast => operand,
                Shuffle::Xor => lane ^ operand,
                Shuffle::Up => lane.wrapping_sub(operand),
                Shuffle::Down => lane + operand,
            };
            plane.get(source).filter(|source| source.active).unwrap_or(&own).value
        }
        PlaneOp::First => active(plane.len()).next().unwrap(),
        PlaneOp::Ballot => votes.map(|other| 1_u64 << other).sum::<u64>().into(),
        PlaneOp::Any => (votes.count() > 0).into(),
        PlaneOp::Reduce(reduction) => fold(reduction, plane.len()),
        PlaneOp::InclusiveScan(reduction) => fold(reduction, lane + 1),
        PlaneOp::ExclusiveScan(reduction) => fold(reduction, lane),
        PlaneOp::Sync => unreachable!("it has no result"),
    }
}

fn combine(reduction: Reduction, a: Constant, b: Constant) -> Constant {
    let scalar = a.scalar();
    if let (Some(a), Some(b)) = (a.float(), b.float()) {
        let results = [
            (Reduction::Sum, a + b),
            (Reduction::Product, a * b),
            (Reduction::Min, a.min(b)),
            (Reduction::Max, a.max(b)),
        ];
        return support::float(scalar, results.into_iter().find(|(op, _)| *op == reduction).unwrap().1);
    }
    let less = if scalar.is_signed() { a.int() < b.int() } else { a.bits() < b.bits() };
    let (a, b) = (a.bits(), b.bits());
    let bits = match reduction {
        Reduction::Sum => a.wrapping_add(b),
        Reduction::Product => a.wrapping_mul(b),
        Reduction::Min | Reduction::Max => {
            if less == (reduction == Reduction::Min) {
                a
            } else {
                b
            }
        }
        Reduction::And => a & b,
        Reduction::Or => a | b,
        Reduction::Xor => a ^ b,
    };
    Constant::new(scalar, bits)
}

fn check(name: &str, (scalar, block, all_active): (Scalar, [u32; 3], bool)) {
    let (target, operations) = (support::target(name), operations(scalar));
    let width = target.plane_width as usize;
    let lanes = inputs(scalar, block.iter().product::<u32>() as usize, width, all_active);
    let input: Vec<_> = lanes
        .iter()
        .flat_map(|lane| [lane.value.bits(), lane.active.into(), lane.own.into(), lane.common.into()])
        .collect();
    let output = support::run(&kernel(target, scalar, block, all_active), 1, &input, lanes.len() * operations.len());
    for (thread, results) in output.chunks(operations.len()).enumerate().filter(|&(thread, _)| lanes[thread].active) {
        let plane = lanes.chunks(width).nth(thread / width).unwrap();
        for (&(op, operand), &bits) in operations.iter().zip(results) {
            let expected = definition(op, operand, plane, thread % width);
            let got = Constant::new(expected.scalar(), bits);
            assert!(
                support::same(got, expected),
                "{op:?} with {operand:?} in thread {thread} of {block:?} on {name}, all active {all_active}: {got}, not {expected}"
            );
        }
    }
}

/// Each kind of target runs every case of `u32`, and a third of the others.
#[test]
fn plane_operations_meet_their_definitions() {
    for (turn, case) in cases().enumerate() {
        let kinds = (0..TWINS.len()).filter(|&kind| case.0 == Scalar::U32 || kind == (turn + turn / 6) % TWINS.len());
        kinds.for_each(|kind| check(TWINS[kind][turn / 3 % 2], case));
    }
}

#[test]
#[ignore = "takes minutes"]
fn plane_operations_meet_their_definitions_on_every_target() {
    for case in cases() {
        TWINS.as_flattened().iter().for_each(|name| check(name, case));
    }
}

#[test]
fn a_sum_that_rounds_or_meets_several_nans_gives_every_lane_the_same_bits() {
    let rounding = |thread: usize| support::float(Scalar::F32, (thread as f64).sin() * 1e4);
    let payloads = |thread: usize| Constant::from(f64::from_bits(f64::NAN.to_bits() + thread as u64));
    for (target, block) in TWINS.into_iter().flat_map(|twins| BLOCKS.map(|block| (support::target(twins[0]), block))) {
        for value in [&rounding as &dyn Fn(usize) -> Constant, &payloads] {
            let (scalar, threads) = (value(0).scalar(), block.iter().product::<u32>() as usize);
            let (operations, input) =
                (operations(scalar), (0..threads).flat_map(|thread| [value(thread).bits(), 1, 0, 0]));
            let output = support::run(
                &kernel(target, scalar, block, true),
                1,
                &input.collect::<Vec<_>>(),
                threads * operations.len(),
            );
            let slot = operations.iter().position(|&(op, _)| op == PlaneOp::Reduce(Reduction::Sum)).unwrap();
            let sums: Vec<_> = output.chunks(operations.len()).map(|results| results[slot]).collect();
            for plane in sums.chunks(target.plane_width as usize) {
                assert!(
                    plane.iter().all(|&sum| sum == plane[0] && sum != 0),
                    "{scalar} in {block:?} on {target}: {plane:x?}"
                );
            }
        }
    }
}
