//! The patterns for which LLVM, left to itself, makes wrong code.

use crate::{CHIPS, Form, Function, compare, lower, samples, start};
use biplane_ir::{
    Access, Assembly, AtomicOp, Axis,
    Binary::*,
    Builder, Compare, Index, Op, Ordering, ParamKind, PlaneOp, Reduction,
    Scalar::{self, *},
    Scope, Shuffle, Value,
    asynchronous::AsyncOp,
};

fn check(name: &str, input: [u32; 3], function: Function<'_>) {
    let inputs = [&[input; 2], &samples(0)[..]].concat();
    for chip in CHIPS {
        for form in [Form::Varying, Form::Uniform, Form::Pairs] {
            compare(name, chip, form, function, &inputs).unwrap();
        }
    }
}

/// Converts to each type in turn.
fn cast(b: &mut Builder, value: Value, scalars: &[Scalar]) -> Value {
    scalars.iter().fold(value, |value, &scalar| b.convert(value, scalar))
}

/// The instructions of a kernel that stores a function of each thread's own value.
fn instructions(chip: &str, scalar: Scalar, function: impl FnOnce(&mut Builder, Value) -> Value) -> Vec<String> {
    let (mut b, buffers) = start(chip);
    let thread = b.index(Index::LinearThread);
    let [input, output] = buffers.map(|buffer| b.offset(buffer, thread, 16));
    let own = b.load(input, scalar);
    let result = function(&mut b, own);
    b.store(output, result);
    mnemonics(b)
}

fn mnemonics(b: Builder) -> Vec<String> {
    let assembly = lower(b).assembly().unwrap();
    assembly.lines().filter_map(|line| Some(line.strip_prefix('\t')?.split_whitespace().next()?.into())).collect()
}

#[test]
fn numbers_of_24_bits_divide_exactly() {
    check("a remainder", [0xff_fffe, 0xff_fffe, 0], &|b, [x, y, _]| {
        let [x, y] = [x, y].map(|word| b.binary_with(And, word, 0xff_ffff));
        let odd = b.binary_with(Or, y, 1);
        b.binary(Rem, x, odd)
    });
    check("a wide quotient", [0xff_fffe, 0xff_ffff, 0], &|b, [x, y, _]| {
        let [x, y] = [x, y].map(|word| b.binary_with(And, word, 0xff_ffff)).map(|word| b.convert(word, U64));
        let odd = b.binary_with(Or, y, 1);
        b.binary(Div, x, odd)
    });
}

#[test]
fn the_least_narrow_number_over_minus_one_is_positive() {
    for (narrow, wide, least) in [(I16, I32, 1 << 15), (I32, I64, 1 << 31)] {
        check("a quotient", [least, u32::MAX, 0], &|b, [x, y, _]| {
            let [x, y] = [x, y].map(|word| cast(b, word, &[narrow, wide]));
            let odd = b.binary_with(Or, y, 1);
            b.binary(Div, x, odd)
        });
    }
}

#[test]
fn a_wide_product_of_24_bits_keeps_its_masks() {
    for (mask, shift) in [(0xff_ffff, 0), (0xffff, 8)] {
        check("a product and a sum", [u32::MAX; 3], &|b, [x, y, z]| {
            let [x, y] = [x, y].map(|word| {
                let masked = b.binary_with(And, word, mask);
                let shifted = b.binary_with(Shl, masked, shift);
                b.convert(shifted, U64)
            });
            let (product, z) = (b.binary(Mul, x, y), b.convert(z, U64));
            b.binary(Add, product, z)
        });
    }
}

/// Two products of signed bytes, less a word.
fn products(b: &mut Builder, [x, y, z]: [Value; 3]) -> Value {
    let [first, second] = [0, 8].map(|first| {
        let [x, y] = [x, y].map(|word| b.binary_with(Shr, word, first)).map(|word| cast(b, word, &[I8, I32]));
        b.binary(Mul, x, y)
    });
    let z = b.convert(z, I32);
    let difference = b.binary(Sub, first, z);
    b.binary(Add, difference, second)
}

#[test]
fn a_sum_of_products_of_bytes_keeps_its_signs() {
    check("products", [0x0203, 0x0405, 6], &products);
}

#[test]
fn logic_on_three_words_keeps_its_operands() {
    check("logic", [0x8000_0001, 0x0f00_00f0, 0], &|b, [x, y, _]| {
        let mixed = b.binary(Xor, x, y);
        let shifted = b.binary_with(Shl, mixed, 8);
        let greater = b.binary(Max, shifted, mixed);
        let difference = b.binary(Xor, greater, mixed);
        let common = b.binary(And, difference, greater);
        let signed = b.convert(common, I32);
        b.binary_with(Shr, signed, 31)
    });
}

#[test]
fn assembly_may_have_the_instructions_that_arithmetic_must_not() {
    for text in ["v_dot4_u32_u8 {0}, {1}, {1}, 0", "V_BITOP3_B32 {0}, {1}, {1}, {1} bitop3:0x96"] {
        let (mut b, [input, output]) = start("gfx950");
        let thread = b.index(Index::LinearThread);
        let words = [0, 1, 2].map(|row| {
            let address = b.offset(input, thread, 4 << row);
            b.load(address, U32)
        });
        let sum = products(&mut b, words);
        let sum = b.convert(sum, U32);
        let masked = b.binary(And, sum, words[0]);
        let mixed = b.binary(Xor, masked, words[1]);
        let assembly = Assembly::parse(text, 2, false, true).unwrap();
        let result = b.emit(Op::Assembly(assembly), &[mixed], &[U32.into()])[0];
        b.store(output, result);
        let module = lower(b);
        module.emit().unwrap();
        let assembly = module.assembly().unwrap().to_lowercase();
        assert_eq!(assembly.matches("v_dot4").count() + assembly.matches("v_bitop3").count(), 1, "{assembly}");
    }
}

#[test]
fn copies_of_a_sign_stay_in_their_bytes() {
    check("a shifted half", [0x7fff_ffff, 0, 0], &|b, [x, ..]| {
        let half = b.convert(x, I16);
        let shifted = b.binary_with(Shr, half, 8);
        let word = cast(b, shifted, &[U16, U32]);
        b.binary(Xor, x, word)
    });
    check("gathered bytes", [0x80, 0x1234_5678, 0], &|b, [x, y, _]| {
        let extended = cast(b, x, &[I8, I32, U32]);
        let high = b.binary_with(Shr, extended, 16);
        let parts = [(high, 0xff), (y, 0xff00), (extended, 0xff_0000), (y, 0xff00_0000)];
        let parts = parts.map(|(word, mask)| b.binary_with(And, word, mask));
        parts.into_iter().reduce(|word, part| b.binary(Or, word, part)).unwrap()
    });
}

#[test]
fn zeros_and_nans_are_not_taken_for_other_floats() {
    check("zero less a number", [0; 3], &|b, [x, ..]| {
        let (x, zero, three) = (b.convert(x, F32), b.constant(0.0_f32), b.constant(3.0_f32));
        let difference = b.binary(Sub, zero, x);
        b.binary(Mul, difference, three)
    });
    check("a choice", [f32::NAN.to_bits(), 0, 0], &|b, [x, y, _]| {
        let (x, y, limit) = (b.bitcast(x, F32), b.convert(y, F32), b.constant(1250.0_f32));
        let (below, above) = (b.compare(Compare::Lt, x, limit), b.compare(Compare::Lt, limit, x));
        let differs = b.binary(Or, below, above);
        b.select(differs, y, limit)
    });
}

#[test]
fn a_move_between_lanes_joins_only_the_steps_of_a_reduction() {
    let joined =
        |code: Vec<String>| Vec::from_iter(code.into_iter().filter(|it| it.ends_with("_dpp") && it != "v_mov_b32_dpp"));
    for chip in CHIPS {
        for (scalar, op) in [(U32, Sub), (U32, Shl), (U64, Sub), (I16, Min)] {
            let code = instructions(chip, scalar, |b, own| {
                let one = b.constant(1_u32);
                let other = b.plane(PlaneOp::Shuffle(Shuffle::Xor), &[own, one]).unwrap();
                b.binary(op, own, other)
            });
            assert_eq!(joined(code), [""; 0], "{op:?} of {scalar} on {chip}");
        }
        for (scalar, reduction) in [(U32, Reduction::Sum), (I32, Reduction::Max), (F32, Reduction::Sum)] {
            let code = instructions(chip, scalar, |b, own| b.plane(PlaneOp::Reduce(reduction), &[own]).unwrap());
            assert!(joined(code).len() >= 4, "{reduction:?} of {scalar} on {chip}");
        }
    }
}

#[test]
fn an_index_under_a_varying_mask_varies() {
    let code = instructions("gfx942", U32, |b, own| {
        let (thread, mask, lane) = (b.index(Index::Thread(Axis::X)), b.binary_with(Shl, own, 6), b.constant(5_u32));
        let masked = b.binary(And, thread, mask);
        b.plane(PlaneOp::Shuffle(Shuffle::Broadcast), &[masked, lane]).unwrap()
    });
    assert!(code.iter().any(|it| it.starts_with("v_readlane")), "{code:?}");
}

#[test]
fn what_was_acquired_is_not_read_through_the_scalar_cache() {
    use Ordering::*;
    let exchange = AtomicOp::CompareExchange { failure: Acquire };
    // With `Relaxed`, a fence does the acquiring.
    for (op, ordering) in
        [(AtomicOp::Add, Acquire), (exchange, Relaxed), (AtomicOp::Add, Relaxed), (AtomicOp::Load, Acquire)]
    {
        for chip in CHIPS {
            let (mut b, [_, output]) = start(chip);
            let (data, one) = (b.param("data", ParamKind::Buffer(Access::Write)), b.constant(1_u32));
            let flag = b.shared(4, 4);
            let operands = [(AtomicOp::Load, 1), (exchange, 3)]
                .into_iter()
                .find(|&(own, _)| own == op)
                .map_or(2, |(_, count)| count);
            b.atomic(op, ordering, Scope::Block, U32, &[flag, one, one][..operands]);
            if (op, ordering) == (AtomicOp::Add, Relaxed) {
                b.emit(Op::Async(AsyncOp::ScheduleBarrier), &[], &[]);
                b.emit(Op::Fence(Acquire, Scope::Block), &[], &[]);
            }
            let value = b.load(data, U32);
            b.store(output, value);
            let code = mnemonics(b);
            assert!(code.iter().any(|it| it.starts_with("global_load")), "{op:?} {ordering:?} on {chip}: {code:?}");
        }
    }
}
