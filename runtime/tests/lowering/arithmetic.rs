//! Every operation on every scalar.

use crate::support::{self, SCALARS, SLOT, TWINS};
use biplane_ir::{Access, Binary, Builder, Compare, Constant, Index, Pure, Scalar, Type, Unary, Value, target::Target};

const THREADS: u32 = 64;

/// Each exact operation on `x`, or on `x` and `y`, that their type has.
fn operations(b: &mut Builder, scalar: Scalar, [x, y]: [Value; 2]) -> Vec<(Pure, Value)> {
    use {Binary::*, Unary::*};
    let half = matches!(scalar, Scalar::F16 | Scalar::BF16);
    let (mut unary, mut binary) = match scalar {
        Scalar::Bool => (vec![Not], vec![And, Or, Xor]),
        _ if half => (vec![Neg], vec![Add, Sub, Mul, Div, CopySign]),
        _ if scalar.is_float() => {
            (vec![Neg, Sqrt, Floor, Ceil, Trunc, RoundTiesEven], vec![Add, Sub, Mul, Div, CopySign])
        }
        _ => (
            vec![Neg, Not, CountOnes, LeadingZeros, TrailingZeros, ReverseBits, SwapBytes],
            vec![Add, Sub, Mul, Div, Rem, And, Or, Xor, Shl, Shr, SaturatingAdd, SaturatingSub],
        ),
    };
    unary.extend((scalar.is_signed() || scalar.is_float()).then_some(Abs));
    binary.extend([Min, Max]);

    let mut results: Vec<_> = unary.into_iter().map(|op| (Pure::Unary(op), b.unary(op, x))).collect();
    for op in binary {
        let y = if matches!(op, Div | Rem) && scalar.is_int() { divisor(b, scalar, [x, y]) } else { y };
        results.push((Pure::Binary(op), b.binary(op, x, y)));
    }
    results.extend(
        [Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le].map(|op| (Pure::Compare(op), b.compare(op, x, y))),
    );
    if scalar.is_float() && !half {
        results.push((Pure::MulAdd, b.pure(Pure::MulAdd, &[x, y, x], scalar.into())));
    }
    let converts = |to: &Scalar| match to {
        Scalar::Bool => false,
        Scalar::F16 | Scalar::BF16 => scalar == Scalar::F32,
        _ => *to != scalar && (!half || *to == Scalar::F32),
    };
    results.extend(SCALARS.into_iter().filter(converts).map(|to| (Pure::Convert, b.convert(x, to))));
    results
}

/// `y`, or 1 where dividing `x` by it is undefined.
fn divisor(b: &mut Builder, scalar: Scalar, [x, y]: [Value; 2]) -> Value {
    let [zero, one, least, minus_one] =
        [0, 1, 1 << (scalar.bits() - 1), u128::MAX].map(|bits| b.constant(Constant::new(scalar, bits)));
    let [by_zero, of_least, by_minus_one] =
        [(y, zero), (x, least), (y, minus_one)].map(|(value, bad)| b.compare(Compare::Eq, value, bad));
    let overflows = b.binary(Binary::And, of_least, by_minus_one);
    let undefined = b.binary(Binary::Or, by_zero, overflows);
    b.select(undefined, one, y)
}

/// Each thread reads two slots, and writes a slot for each of the operations.
fn kernel(
    name: &str,
    target: &'static Target,
    scalar: Scalar,
    operations: impl FnOnce(&mut Builder, [Value; 2]) -> Vec<Value>,
) -> support::Lowered {
    let mut b = support::start(name, target, [THREADS, 1, 1]);
    let [input, output] = support::input_and_output(&mut b, Access::Read);
    let [block, thread] = [Index::Block(biplane_ir::Axis::X), Index::LinearThread].map(|index| b.index(index));
    let first = b.binary_with(Binary::Mul, block, THREADS.into());
    let position = b.binary(Binary::Add, first, thread);
    let input = b.offset(input, position, 2 * SLOT);
    let operands = [0, SLOT].map(|offset| {
        let address = b.offset_bytes(input, offset);
        b.load(address, Type::from(scalar))
    });
    let results = operations(&mut b, operands);
    let output = b.offset(output, position, results.len() as u64 * SLOT);
    for (result, slot) in results.into_iter().zip(0..) {
        let address = b.offset_bytes(output, slot * SLOT);
        b.store(address, result);
    }
    support::lower(b)
}

fn exact(target: &'static Target, scalar: Scalar, fast_math: bool) -> support::Lowered {
    kernel(&format!("arithmetic_{scalar}_{fast_math}"), target, scalar, |b, operands| {
        b.set_fast_math(fast_math);
        operations(b, scalar, operands).into_iter().map(|(_, result)| result).collect()
    })
}

type Function = fn(f32) -> f32;

const APPROXIMATIONS: [(Unary, Function); 6] = [
    (Unary::FastExp2, f32::exp2),
    (Unary::FastLog2, f32::log2),
    (Unary::FastRecip, f32::recip),
    (Unary::FastRsqrt, |x| x.sqrt().recip()),
    (Unary::FastSin, f32::sin),
    (Unary::FastCos, f32::cos),
];

fn approximate(target: &'static Target) -> support::Lowered {
    kernel("approximations", target, Scalar::F32, |b, [x, _]| APPROXIMATIONS.map(|(op, _)| b.unary(op, x)).into())
}

#[test]
fn every_operation_compiles_for_every_target() {
    for target in Target::all() {
        for scalar in SCALARS {
            support::emit(&exact(target, scalar, false));
        }
        for scalar in SCALARS.into_iter().filter(|scalar| scalar.is_float()) {
            support::emit(&exact(target, scalar, true));
        }
        support::emit(&approximate(target));
    }
}

/// Chains of random operations on neighbouring elements, which LLVM combines and packs into forms of its own.
fn tangle(seed: usize) -> support::Lowered {
    const NEIGHBOURS: u64 = 4;
    let target = Target::all().nth(seed % Target::all().count()).unwrap();
    let mut b = support::start(&format!("tangle_{seed}"), target, [THREADS, 1, 1]);
    b.set_fast_math(seed.is_multiple_of(5));
    let buffers = [Access::Read, Access::Write].map(|access| support::buffer(&mut b, access));
    let thread = b.index(Index::LinearThread);
    let [input, output] = buffers.map(|buffer| b.offset(buffer, thread, 1024));
    for neighbour in 0..NEIGHBOURS {
        let mut choices = (0..).map(|draw| support::noise(seed << 8 | draw) as usize);
        let mut pick = |count: usize| choices.next().unwrap() % count;
        let place = |b: &mut Builder, array, row: u64, scalar: Scalar| {
            b.offset_bytes(array, row * NEIGHBOURS * SLOT + neighbour * u64::from(scalar.bytes()))
        };
        for chain in 0..4 {
            let mut scalar = SCALARS[pick(SCALARS.len())];
            let address = place(&mut b, input, chain, scalar);
            let mut x = b.load(address, scalar);
            for _ in 0..4 {
                let (samples, address) = (samples(scalar), place(&mut b, input, 4 + pick(8) as u64, scalar));
                let y = if pick(2) == 0 { b.load(address, scalar) } else { b.constant(samples[pick(samples.len())]) };
                let results = operations(&mut b, scalar, [x, y]);
                let (op, result) = results[pick(results.len())];
                x = if let Pure::Compare(_) = op { b.select(result, x, y) } else { result };
                scalar = b.kernel().ty(x).scalar().unwrap();
            }
            let address = place(&mut b, output, chain, scalar);
            b.store(address, x);
        }
    }
    support::lower(b)
}

#[test]
fn combinations_of_operations_compile() {
    (0..56).for_each(|seed| support::emit(&tangle(seed)));
}

#[test]
#[ignore = "takes minutes"]
fn many_combinations_of_operations_compile() {
    (56..2100).for_each(|seed| support::emit(&tangle(seed)));
}

/// The values at which a type's operations change their ways, and a few others.
fn samples(scalar: Scalar) -> Vec<Constant> {
    let (top, bits) = (1 << (scalar.bits() - 1), u128::from(scalar.bits()));
    let mut patterns = vec![0, 1, 2, 7, bits - 1, bits, bits + 1, top - 1, top, top + 1, u128::MAX - 1, u128::MAX];
    patterns
        .extend((0..4).map(|seed| {
            support::noise(seed) >> (seed as u128 * bits / 4) & scalar.mask() >> (seed as u128 * bits / 4)
        }));
    if scalar.is_float() {
        let edges = [7, 8, 15, 16, 31, 32, 63, 64, 100, 127, 128].map(|power| 2_f64.powi(power));
        let numbers = [0.5, 1.0, 1.5, 2.5, 0.1, 3.0, f64::INFINITY].into_iter().chain(edges);
        // Each with its neighbours, which for infinity are the greatest number and a signalling NaN.
        let neighbours = |bits: u128| [bits - 1, bits, bits + 1, bits | top, (bits + 1) | top];
        patterns.extend(numbers.flat_map(|number| neighbours(support::float(scalar, number).bits())));
    } else {
        // Halfway between two floats, and just past halfway.
        patterns
            .extend([24, 53].into_iter().flat_map(|digits| [0, 1].map(|past| (top >> 1 | top >> 1 >> digits) + past)));
    }
    let mut samples: Vec<_> = patterns.into_iter().map(|bits| Constant::new(scalar, bits)).collect();
    samples.sort_by_key(|sample| sample.bits());
    samples.dedup();
    samples
}

/// The reference is the IR's constant folder, which computes with the host's own operations.
#[test]
fn every_operation_gives_what_the_host_gives() {
    for (turn, scalar) in SCALARS.into_iter().enumerate() {
        let samples = samples(scalar);
        let mut pairs: Vec<_> = samples.iter().flat_map(|&x| samples.iter().map(move |&y| [x, y])).collect();
        pairs.resize(pairs.len().next_multiple_of(THREADS as usize), pairs[0]);
        let expected = pairs.iter().flat_map(|&pair| {
            let mut b = support::start("reference", support::target("sm_80"), [1; 3]);
            let operands = pair.map(|operand| b.constant(operand));
            let results = operations(&mut b, scalar, operands);
            results.into_iter().map(move |(op, result)| (op, pair, b.kernel().constant(result).unwrap()))
        });
        let (expected, input): (Vec<_>, Vec<_>) =
            (expected.collect(), pairs.as_flattened().iter().map(|x| x.bits()).collect());
        for name in TWINS.map(|twins| twins[turn % 2]) {
            let module = exact(support::target(name), scalar, false);
            let output = support::run(&module, pairs.len() as u32 / THREADS, &input, expected.len());
            for (&(op, [x, y], expected), bits) in expected.iter().zip(output) {
                let got = Constant::new(expected.scalar(), bits);
                let either_zero = matches!(op, Pure::Binary(Binary::Min | Binary::Max))
                    && [got, expected].map(Constant::float) == [Some(0.0); 2];
                assert!(
                    support::same(got, expected) || either_zero,
                    "{op:?} of {x} and {y} on {name}: {got}, not {expected}"
                );
            }
        }
    }
}

#[test]
fn approximations_are_close() {
    let inputs: Vec<f32> = (1..=THREADS).map(|i| i as f32 * 0.047).collect();
    let slots: Vec<u128> = inputs.iter().flat_map(|x| [x.to_bits().into(), 0]).collect();
    for name in TWINS.as_flattened() {
        let output = support::run(&approximate(support::target(name)), 1, &slots, inputs.len() * APPROXIMATIONS.len());
        for (&x, results) in inputs.iter().zip(output.chunks(APPROXIMATIONS.len())) {
            for ((op, function), &bits) in APPROXIMATIONS.into_iter().zip(results) {
                let (got, expected) = (f32::from_bits(bits as u32), function(x));
                assert!((got - expected).abs() <= 1e-5 * expected.abs().max(1.0), "{op:?} of {x} on {name}: {got}");
            }
        }
    }
}
