//! Inference, copies, references and the order of evaluation.

use crate::harness::{SMALL, device};
use biplane::{
    atomic::{Ordering::Relaxed, Scope},
    prelude::*,
};

#[device]
#[derive(Clone, Copy)]
struct Holder {
    value: u32,
    pair: (u8, u64),
}

#[device]
fn add_five(mut x: u32) -> u32 {
    x += 5;
    x
}

#[device]
fn bump(x: &mut u32) -> u32 {
    *x += 10;
    *x
}

#[device]
fn copies(mut x: u32) -> [u32; 10] {
    let returned = add_five(x);
    let (holder, tuple) = (Holder { value: x, pair: (1, 2) }, (x, x));
    x += 5;
    let mut other = Holder { value: 9, ..holder };
    other.pair.0 += 3;
    let mut array = [x, 2, 3];
    let before = array;
    array[0] = 0;
    let (mut a, mut b) = (x, 1);
    (a, b) = (b, a);
    [b, ..] = [b + a, 0, 0];
    Holder { value: a, .. } = other;
    [returned, holder.value, tuple.0, x, other.pair.0.into(), holder.pair.0.into(), before[0], array[0], a, b]
}

#[test]
fn values_are_copied() {
    agree!(copies, SMALL);
}

#[device]
fn update<T: std::ops::AddAssign + Copy>(values: &mut [T; 2], order: &mut u32, by: T) {
    values[bump(order) as usize % 2] += {
        *order *= 3;
        by
    };
}

#[device]
fn order(mut x: u32) -> [u32; 8] {
    let sum = x + bump(&mut x);
    let compared = (x < bump(&mut x)) as u32;
    let method = x.wrapping_sub(bump(&mut x));
    x += bump(&mut x);
    let mut values = [0, 0];
    let mut i = 0;
    values[i] = {
        i = 1;
        5
    };
    values[bump(&mut x) as usize % 2] += {
        x *= 3;
        1
    };
    update(&mut values, &mut x, 7);
    let holder = Holder { pair: (bump(&mut x) as u8, 0), value: bump(&mut x) };
    [sum, compared, method, x, values[0], values[1], holder.pair.0.into(), holder.value]
}

#[test]
fn operands_are_evaluated_in_rusts_order() {
    agree!(order, SMALL);
}

#[device]
fn inferred(x: u64) -> [u64; 10] {
    let wide: u64 = 1 << 40;
    let late = 1 + 2;
    let sum: u64 = late + x;
    let byte = 200;
    let wrapped = u8::wrapping_add(byte, 100);
    let default = !0 >> 1;
    let single = 0.1;
    let product = single * x as f32;
    let chain = (x + 300) as u8 as u32;
    [
        wide,
        sum,
        wrapped as u64,
        default as u64,
        product.to_bits() as u64,
        chain as u64,
        3_000_000_000 as u64,
        -1 as i8 as u64,
        !0 as u64,
        (0.1 as f32).to_bits() as u64,
    ]
}

#[test]
fn literals_get_the_types_that_rustc_infers() {
    agree!(inferred, [0, 1, 77]);
}

#[device]
fn total(values: &[u32]) -> u32 {
    values.iter().sum()
}

#[device]
fn larger<'a>(a: &'a mut u32, b: &'a mut u32) -> &'a mut u32 {
    if *a > *b { a } else { b }
}

#[device]
fn references(x: u32) -> [u32; 8] {
    let (mut a, mut b) = (x, 5);
    *larger(&mut a, &mut b) += 100;
    let (short, long) = ([1, x], [3, 4, x, 6]);
    let chosen: &[u32] = if x % 2 == 0 { &short } else { &long };
    let mut window: &[u32] = &long;
    while window.len() > 1 && window[0] != x {
        window = &window[1..];
    }
    let twice = &&a;
    let mut grid = [[0; 3]; 2];
    grid[x as usize % 2][x as usize % 3] = 9;
    let row = &mut grid[1];
    row[0] += **twice;
    std::mem::swap(&mut a, &mut b);
    let nested: (&[u32], u8) = (&short, 1);
    [a, b, total(chosen), total(window), total(&&grid[0][..]), total(&grid[1]), total(&long[1..=2]), total(nested.0)]
}

#[test]
fn references_alias_and_coerce() {
    agree!(references, SMALL);
}

#[device]
fn scramble(mut values: [u32; 1000], by: u32) -> [u32; 1000] {
    values[by as usize] = 1_000_000;
    values.reverse();
    values
}

#[device]
fn large(x: u32) -> [u32; 4] {
    let mut values = [x; 1000];
    for i in 0..1000 {
        values[i] += i as u32;
    }
    let kept = if x > 3 { Some(scramble(values, x)) } else { None };
    let squares: [u32; 300] = std::array::from_fn(|i| (i * i) as u32);
    values[0] = 1;
    [total(&values), kept.map_or(0, |own| own[999 - x as usize] + own[0]), squares[x as usize], kept.is_some() as u32]
}

#[test]
fn large_arrays_are_values_too() {
    agree!(large, SMALL);
}

#[device]
struct Ledger {
    sums: [u32; 1000],
    scope: Scope,
    count: u32,
}

#[device]
impl Ledger {
    fn new(first: u32) -> Self {
        Self { sums: [first; 1000], scope: Scope::Block, count: 3 }
    }

    fn add_to(&self, total: &Atomic<u32>) {
        total.scoped(self.scope).fetch_add(self.sums[1], Relaxed);
    }
}

/// An atomic's scope and its ordering must be constants.
#[kernel]
fn beside_large_arrays(totals: &[Atomic<u32>], n: u32) {
    let (mut big, (scope, order)) = ([n; 1000], (Scope::Device, Relaxed));
    big[n as usize] = 1;
    totals[0].scoped(scope).fetch_add(big[2] + big[3], order);
    let nested = (n, Some(Ledger::new(n)));
    if let (_, Some(ledger)) = nested {
        ledger.add_to(&totals[1]);
    }
}

#[device]
fn changed_beside_large_arrays(n: u32) -> [u32; 4] {
    let fixed = (1, Ledger::new(n));
    let before = fixed.1.count;
    let (mut moved, mut sum) = (fixed, 0);
    for _ in 0..n % 8 {
        sum += moved.0 + moved.1.count;
        (moved.0, moved.1.count) = (sum, sum + 1);
    }
    let (_, Ledger { ref mut count, .. }) = (1, Ledger::new(n));
    *count += n;
    [before, sum, moved.1.count, *count]
}

#[test]
fn a_constant_beside_a_large_array_stays_one_until_it_changes() {
    let device = device();
    let mut totals = device.zeros::<u32>(2).unwrap();
    device.launch(Grid::new(1, 1), beside_large_arrays(&mut totals, 2)).unwrap();
    assert_eq!(totals.to_vec().unwrap(), [3, 2]);
    agree!(changed_beside_large_arrays, SMALL);
}

macro_rules! with_hidden_variable {
    ($name:ident, $x:ident, $body:expr) => {
        #[device]
        fn $name($x: u32) -> u32 {
            let x = 1000;
            let add = |y: u32| y + $body * 2;
            add(x)
        }
    };
}

with_hidden_variable!(hygienic, x, x + 1);

#[test]
fn a_macros_variables_are_its_own() {
    assert_eq!(hygienic(1), 1004);
    agree!(hygienic, SMALL);
}

#[device]
fn receivers_before_arguments(n: u32) -> [u32; 2] {
    use std::ops::Add;
    let (mut pair, mut x) = ((n, 1), n);
    let least = pair.min({
        pair.0 = 0;
        (5, 5)
    });
    let sum = x.add({
        x = 100;
        1
    });
    [least.0, sum]
}

#[test]
fn a_standard_trait_reads_a_receiver_by_value_before_its_arguments() {
    agree!(receivers_before_arguments, SMALL);
}
