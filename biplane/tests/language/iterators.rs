//! Ranges and slices as iterators.

use crate::harness::{SMALL, pairs};
use biplane::prelude::*;

/// Depends on each item and on their order.
#[device]
pub fn digest(items: impl Iterator<Item = u32>) -> u32 {
    items.fold(1, |hash, item| hash.wrapping_mul(31).wrapping_add(item))
}

#[device]
fn ranges([a, b]: [u32; 2]) -> [u32; 14] {
    let step = a as usize % 5 + 1;
    [
        digest(a..b),
        digest(a..=b),
        digest((a..b).rev()),
        digest((a..=b).rev()),
        digest((a..b).step_by(step)),
        digest((a..=b).step_by(step)),
        digest((a..b).rev().step_by(step)),
        digest((0..b).step_by(step).rev()),
        digest((0..=b).rev().step_by(step)),
        digest((a..).step_by(3).take(b as usize)),
        digest(u32::MAX - a..=u32::MAX),
        digest((u32::MAX - b..u32::MAX).step_by(step * 7)),
        digest((-100_i8..100).step_by(b as usize * 9 + 1).map(|i| i as u32)),
        digest((0..255_u8).step_by(b as usize * 9 + 1).map(u32::from)),
    ]
}

#[test]
fn ranges_step_without_overflow() {
    agree!(ranges, pairs(&SMALL));
}

#[device]
fn adapters([a, b]: [u32; 2]) -> [u32; 15] {
    let values: [u32; 9] = std::array::from_fn(|i| (i as u32 + a) * 7 % 11);
    let (part, n) = (&values[..b as usize % 10], a as usize % 4 + 1);
    [
        digest(part.iter().zip(&values[2..]).map(|(x, y)| x * y)),
        digest(part.iter().zip(a..b + 3).rev().map(|(&x, y)| x + 2 * y)),
        digest(part.iter().enumerate().map(|(i, x)| i as u32 * x)),
        digest(part.iter().copied().enumerate().rev().skip(1).map(|(i, x)| i as u32 * x)),
        digest(part.iter().cloned().filter(|x| x % 2 == 0).chain(a..b)),
        digest(part.iter().copied().skip(n).take(3).rev()),
        digest(part.iter().copied().take_while(|&x| x != 3)),
        digest(part.chunks_exact(n).map(|chunk| digest(chunk.iter().copied()))),
        digest(part.chunks(n).rev().map(|chunk| chunk.iter().sum())),
        digest(part.windows(n).step_by(2).map(|window| window[0] + window[n - 1])),
        digest(values.into_iter().chain(part.iter().map(|x| x + 1)).rev()),
        digest(part.iter().rev().skip(n).zip(-3_i8..).enumerate().map(|(i, (x, y))| i as u32 * x + (y + 3) as u32)),
        digest((a..b).zip(part.chunks(n).map(|chunk| chunk[0])).take(3).step_by(2).map(|(x, y)| x * 7 + y)),
        digest(part.iter().map(|x| x + 1).zip((a..b).rev()).skip(1).map(|(x, y)| x * 7 + y)),
        digest(part.chunks_exact(n).remainder().iter().copied()),
    ]
}

#[test]
fn adapters_give_the_same_items() {
    agree!(adapters, pairs(&SMALL));
}

#[device]
fn consumers([a, b]: [u32; 2]) -> [u32; 12] {
    let mut values = [3, a, 4, b, 5];
    for (i, value) in values.iter_mut().enumerate() {
        *value += i as u32;
    }
    for pair in values.chunks_exact_mut(2) {
        pair.swap(0, 1);
    }
    let mut rest = values.iter().map(|x| x + 1);
    let (first, last) = (rest.next().unwrap(), rest.next_back().unwrap());
    let mut calls = 0;
    let found = rest.by_ref().position(|x| {
        calls += 1;
        x > a
    });
    [
        first + last,
        found.map_or(99, |at| at as u32) + 100 * calls,
        rest.len() as u32,
        rest.sum(),
        (1..=a % 6).product(),
        (a..b).max().unwrap_or(0) + *values.iter().min().unwrap(),
        (a..b).filter(|x| x % 3 == 0).count() as u32,
        (a..b).find(|x| x % 7 == 6).unwrap_or_default(),
        values.iter().any(|&x| x == 7) as u32 + 2 * values.iter().all(|&x| x > 2) as u32,
        (a..b).nth(2).or((a..b).last()).unwrap_or(1),
        (a..b).map(|x| x as f32 * 0.1).sum::<f32>().to_bits(),
        values.contains(&a) as u32 + 2 * (a..b).contains(&5) as u32,
    ]
}

#[test]
fn consumers_stop_where_rust_does() {
    agree!(consumers, pairs(&SMALL));
}

#[device]
struct Collatz(u32);

#[device]
impl Iterator for Collatz {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        (self.0 > 1).then(|| {
            self.0 = if self.0 % 2 == 0 { self.0 / 2 } else { 3 * self.0 + 1 };
            self.0
        })
    }
}

#[device]
fn evens(below: u32) -> impl Iterator<Item = u64> {
    (0..1 << 33).step_by(2).take(below as usize)
}

#[device]
fn largest(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |most, value| most.max(*value))
}

#[device]
fn own(n: u32) -> [u32; 4] {
    let mut sum = 0;
    for value in Collatz(n) {
        sum += value;
    }
    [sum, digest(Collatz(n).skip(2).step_by(3)), evens(n).sum::<u64>() as u32, largest(&[2.0, n as f32]) as u32]
}

#[test]
fn users_can_write_iterators() {
    agree!(own, SMALL);
}

#[device]
fn extremes([a, b]: [f32; 2]) -> [u32; 6] {
    let values = [a, b, a, 1.0];
    let position = |found: Option<(usize, &f32)>| found.map_or(9, |(at, _)| at as u32);
    [
        position(values.iter().enumerate().max_by(|x, y| x.1.total_cmp(y.1))),
        position(values.iter().enumerate().min_by(|x, y| x.1.total_cmp(y.1))),
        values.iter().max_by(|x, y| x.total_cmp(y)).map_or(0, |x| x.to_bits()),
        values[..0].iter().copied().min_by(f32::total_cmp).is_none() as u32,
        (a as f64).total_cmp(&-1.0) as u32,
        bf16::from_bits(a.to_bits() as u16).total_cmp(&bf16::from_bits((b.to_bits() >> 16) as u16)) as u32,
    ]
}

#[test]
fn of_equals_min_by_takes_the_first_and_max_by_the_last() {
    agree!(extremes, pairs(&[0.0, -0.0, 1.0, -1.0, -2.5, 1e-40, f32::INFINITY, f32::NAN, -f32::NAN]));
}

#[device]
fn strided([start, step]: [u32; 2]) -> [u32; 4] {
    let (values, start, step, mut calls) = ([3, 1, 4, 1, 5, 9, 2, 6, 5, 3], start as usize, step as usize + 1, 0);
    let counted = values.iter().map(|&value| {
        calls += 1;
        value
    });
    [
        digest(values.iter().enumerate().skip(start).step_by(step).map(|(at, value)| at as u32 * value)),
        digest(values.iter().zip(7..).take(8).step_by(step).skip(1).map(|(a, b)| a + b)),
        digest(counted.enumerate().step_by(step).map(|(_, value)| value)),
        calls,
    ]
}

/// Steps over 2⁴⁰ items, which takes too long unless it does so at once.
#[device]
fn far(n: u32) -> u64 {
    (0..1_u64 << 42).enumerate().skip(n as usize).step_by(1 << 40).map(|(at, value)| at as u64 + value).sum()
}

#[test]
fn a_step_is_one_addition_unless_a_closure_would_see_it() {
    agree!(strided, pairs(&SMALL));
    agree!(far, SMALL);
}
