//! The rarer methods of numbers, of `Ordering` and of `Option`.

use crate::harness::{assert_says, pairs};
use biplane::prelude::*;
use std::cmp::Ordering;

/// The least and greatest of each width, squares, powers of ten, and their neighbours.
fn edges() -> Vec<u128> {
    let wide = [8, 32, 64, 128].map(|bits| u128::MAX >> (128 - bits));
    let marks = wide.iter().flat_map(|&most| [most, most / 2, most.isqrt().pow(2), 10_u128.pow(most.ilog10())]);
    marks.chain([2, 16_785_409, 94_906_267_u128.pow(2)]).flat_map(|x| [x - 1, x, x.wrapping_add(1)]).collect()
}

macro_rules! integers {
    ($($name:ident: $unsigned:ty, $signed:ty;)*) => {$(
        mod $name {
            use super::*;

            #[device]
            fn all([x, y]: [$unsigned; 2]) -> [$unsigned; 18] {
                let (i, j, shift) = (x as $signed, y as $signed, y as u32 % 200);
                let (sum, difference) = (x.carrying_add(y, x % 2 == 0), x.borrowing_sub(y, y % 2 == 0));
                let (product, full) = (x.carrying_mul(y, !y), x.carrying_mul_add(y, x, y));
                [
                    x.isqrt(),
                    i.checked_isqrt().unwrap_or(-1) as $unsigned,
                    (x.checked_ilog10().unwrap_or(99) + i.checked_ilog2().unwrap_or(128)) as $unsigned,
                    (x.checked_ilog(y).unwrap_or(99) ^ i.checked_ilog(j).unwrap_or(128)) as $unsigned,
                    x.unbounded_shl(shift) ^ x.unbounded_shr(shift),
                    i.unbounded_shr(shift) as $unsigned,
                    sum.0 ^ difference.0,
                    sum.1 as $unsigned + 2 * difference.1 as $unsigned,
                    product.0,
                    product.1,
                    full.0,
                    full.1,
                    i.midpoint(j) as $unsigned,
                    x.checked_sub_signed(j).unwrap_or(7),
                    x.saturating_sub_signed(j),
                    x.checked_signed_diff(y).unwrap_or(7) as $unsigned,
                    x.checked_next_multiple_of(y).unwrap_or(7),
                    x.checked_next_power_of_two().unwrap_or(7) ^ <$unsigned>::from_be(y),
                ]
            }

            #[test]
            fn are_exact_at_the_edges() {
                let mut values: Vec<_> = edges().into_iter().filter_map(|x| <$unsigned>::try_from(x).ok()).collect();
                values.push(0);
                let inputs = values.iter().flat_map(|&x| [x, !x, 0, 1, 3, 7, 32, <$unsigned>::MAX].map(|y| [x, y]));
                agree!(all, inputs.collect::<Vec<_>>());
            }
        }
    )*};
}

integers! {
    bytes: u8, i8;
    words: u32, i32;
    doubles: u64, i64;
    quadruples: u128, i128;
}

#[test]
fn roots_and_logarithms_fault_outside_their_domains() {
    assert_says(&failure!(|n: i32| n.isqrt(), -1), &["argument of integer square root cannot be negative"]);
    assert_says(&failure!(|n: u32| n.ilog10(), 0), &["argument of integer logarithm must be positive"]);
    assert_says(&failure!(|n: u32| n.ilog(n), 0), &["base of integer logarithm must be at least 2"]);
}

macro_rules! floats {
    ($($name:ident: $float:ident;)*) => {$(
        #[test]
        fn $name() {
            #[device]
            fn all([x, y]: [$float; 2]) -> [$float; 3] {
                let middle = x.midpoint(y);
                [x.next_up(), x.next_down(), if middle.is_nan() { 7.0 } else { middle }]
            }
            let (tiny, normal, most) = ($float::from_bits(1), $float::MIN_POSITIVE, $float::MAX);
            let sizes = [0.0, tiny, 3.0 * tiny, normal, 0.1, most / 2.0, most, $float::INFINITY, $float::NAN];
            agree!(all, pairs([sizes, sizes.map(|x| -x)].as_flattened()));
        }
    )*};
}

floats! {
    neighbours_and_midpoints_of_f32: f32;
    neighbours_and_midpoints_of_f64: f64;
}

#[device]
fn characters(c: u8) -> [u8; 16] {
    let mut changed = [c, c];
    changed[0].make_ascii_lowercase();
    changed[1].make_ascii_uppercase();
    [
        c.is_ascii() as u8,
        c.is_ascii_alphabetic() as u8,
        c.is_ascii_alphanumeric() as u8,
        c.is_ascii_control() as u8,
        c.is_ascii_graphic() as u8,
        c.is_ascii_hexdigit() as u8,
        c.is_ascii_lowercase() as u8,
        c.is_ascii_punctuation() as u8,
        c.is_ascii_uppercase() as u8,
        changed.iter().any(u8::is_ascii_digit) as u8,
        changed.iter().filter(|own| own.is_ascii_whitespace()).count() as u8,
        c.eq_ignore_ascii_case(&(c ^ 0x20)) as u8,
        c.to_ascii_lowercase(),
        c.to_ascii_uppercase(),
        changed[0],
        changed[1],
    ]
}

#[test]
fn every_byte_is_the_same_character() {
    agree!(characters, (0..=255).collect::<Vec<u8>>());
}

#[device]
fn orders([a, b]: [u32; 2]) -> [i32; 6] {
    let (order, mut calls) = (a.cmp(&b), 0);
    let tests = [order.is_eq(), order.is_ne(), order.is_lt(), order.is_le(), order.is_gt(), (&order).is_ge()];
    [
        tests.iter().fold(0, |bits, &holds| 2 * bits + holds as i32),
        order.reverse() as i32,
        Some(order).map(Ordering::reverse).unwrap() as i32,
        order.then(b.cmp(&1)) as i32,
        order.then_with(|| {
            calls += 1;
            a.cmp(&1)
        }) as i32,
        calls,
    ]
}

#[device]
fn options([a, b]: [u32; 2]) -> [u32; 8] {
    let (mut first, mut second, mut calls) = (a.checked_sub(1), b.checked_sub(1), 0);
    let (one, inner, (left, right)) = (first.xor(second), first.map(|_| second).flatten(), first.zip(second).unzip());
    let result = first.ok_or_else(|| b).map_err(|error| error + 5);
    *first.get_or_insert(20) += 1;
    *second.get_or_insert_with(|| {
        calls += 1;
        30
    }) += 1;
    let ((x, y), [z, _]): ((u32, u32), [u32; 2]) = ([a, b].into(), (b, a).into());
    std::hint::spin_loop();
    [one, inner, left, right, first, second, result.err(), Some(calls + 10 * x + 100 * y + z)]
        .map(|own| own.unwrap_or(99))
}

#[test]
fn orderings_and_options_combine() {
    agree!(orders, pairs(&[0, 1, 2]));
    agree!(options, pairs(&[0, 1, 2]));
}
