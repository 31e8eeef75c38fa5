//! Iterators that drop items, nest, keep state or never end.

use crate::{
    harness::{SMALL, assert_says, pairs, run},
    iterators::digest,
};
use biplane::prelude::*;
use std::iter;

const FEW: [u32; 6] = [0, 1, 2, 3, 5, 9];

/// Notes a closure's call, so that their number and order show.
#[device]
fn note(log: &mut u32, value: u32) -> u32 {
    *log = log.wrapping_mul(33) ^ (value + 1);
    value
}

#[device]
fn triangle(rows: u32, from: u32) -> impl DoubleEndedIterator<Item = u32> + Clone {
    (0..rows).flat_map(move |row| (from..row).map(move |column| row * 10 + column))
}

#[device]
fn nested([a, b]: [u32; 2]) -> [u32; 14] {
    let (mut log, rows) = (0, [[a, 1], [2, b], [4, 5]]);
    [
        digest(triangle(a, b)),
        digest(triangle(a, b).rev()),
        digest(triangle(a, 0).skip(2).step_by(2).take(b as usize)),
        digest((0..a).flat_map(|i| triangle(i, b).flat_map(move |j| [i, j]))),
        digest((0..a).flat_map(|i| [i, b, 7]).zip(1..9).map(|(x, y)| x * y)),
        digest(rows.iter().flatten().copied().enumerate().map(|(i, x)| i as u32 * x)),
        digest(rows.into_iter().flatten().rev().take(b as usize)),
        digest((0..a).flat_map(|i| i.checked_sub(b))),
        digest([Some(a), None, b.checked_sub(2)].iter().flatten().copied().chain(a.checked_sub(3))),
        digest((0..a).flat_map(|i| (0..9).map_while(move |j| (j != i).then_some(j)))),
        triangle(a, b).max_by_key(|x| x % 3).unwrap_or(99) + triangle(a, b).last().unwrap_or(0),
        triangle(a, 0).position(|x| x % 10 == b).map_or(99, |at| at as u32),
        (0..a).flat_map(|i| 0..note(&mut log, i)).any(|x| x == b) as u32,
        log,
    ]
}

#[test]
fn flat_map_and_flatten_give_the_same_items() {
    agree!(nested, pairs(&FEW));
}

#[device]
fn jumps([a, b]: [u32; 2]) -> [u32; 2] {
    let (mut log, mut sum) = (0, 0);
    'rounds: for round in 0..3 {
        for x in triangle(a, 0).filter_map(|x| x.checked_sub(b)) {
            match x % 10 {
                1 => continue,
                2 if round == 0 => break,
                3 if round == 1 => continue 'rounds,
                4 => break 'rounds,
                _ => note(&mut log, x),
            };
        }
        note(&mut log, round);
    }
    #[unroll]
    for (i, j) in (0..3).flat_map(|i| (0..2).map(move |j| (i, j))) {
        sum += [[a, 1], [2, b], [4, 5]][i][j] << i;
    }
    [log, sum]
}

#[test]
fn break_leaves_all_of_a_flat_maps_loops_and_continue_none() {
    agree!(jumps, pairs(&FEW));
}

#[device]
fn both_ends([rows, ends]: [u32; 2]) -> [u32; 3] {
    let (mut calls, mut log) = (0, 0);
    let mut items = (0..rows).flat_map(|row| [note(&mut calls, row), 7, 8].into_iter().take(row as usize));
    for turn in 0..6 {
        note(&mut log, if ends >> turn & 1 == 0 { items.next() } else { items.next_back() }.unwrap_or(99));
    }
    for item in items.by_ref() {
        if item == 7 {
            break;
        }
    }
    [log, digest(items), calls]
}

/// The same code makes each of these iterators' arrays, and each must keep its own.
#[device]
fn overlapping(n: u32) -> u32 {
    let (mut log, mut earlier) = (0, [n, n].into_iter());
    for i in 0..n {
        let later = [i, i + 1].into_iter();
        note(&mut log, earlier.next().unwrap());
        earlier = later;
    }
    log
}

#[device]
fn overlapping_large(n: u32) -> u32 {
    let (mut log, mut earlier) = (0, [n; 40].into_iter());
    for i in 0..n {
        let later = [i; 40].into_iter();
        note(&mut log, earlier.next().unwrap());
        earlier = later;
    }
    log
}

#[device]
fn large_within_a_round(n: u32) -> u32 {
    let mut log = 0;
    for i in 0..n {
        let mut items = [i; 40].into_iter().zip(std::array::from_fn::<_, 40, _>(|j| j as u32)).cycle();
        let (a, b) = items.nth(41 + i as usize).unwrap();
        note(&mut log, a + b);
    }
    log
}

#[test]
fn an_iterator_with_a_large_array_stays_in_its_round() {
    agree!(large_within_a_round, SMALL);
    crate::harness::assert_says(&failure!(overlapping_large, 3), &["an array this large", "`iter().copied()`"]);
}

/// An inner closure that borrows through the outer one, and iterators that go on after a `None`.
#[device]
fn resumed([a, b]: [u32; 2]) -> [u32; 4] {
    let mut shifted = (0..a).flat_map(|i| (0..i).map(|j| j + b));
    let halting = (0..20).map_while(|i| (i != a).then_some(i));
    [
        shifted.nth(1).unwrap_or(99) ^ digest(shifted),
        digest(halting.clone().skip(b as usize)),
        digest(halting.clone().step_by(b as usize + 1)),
        halting.clone().nth(b as usize).unwrap_or(99),
    ]
}

#[test]
fn a_partly_taken_iterator_keeps_the_rest() {
    agree!(both_ends, pairs(&[0, 1, 2, 3, 4, 6, 13, 30, 63]));
    agree!(overlapping, SMALL);
    agree!(resumed, pairs(&FEW));
}

#[device]
fn votes(n: u32) -> u32 {
    let mut lanes = 0;
    for _ in (0..2).filter_map(|i| (i == n % 2).then_some(i)) {
        lanes += plane::sum(1_u32);
    }
    lanes
}

#[test]
fn lanes_meet_in_each_round_of_a_for() -> biplane::Result<()> {
    let inputs: Vec<u32> = (0..256).collect();
    assert_eq!(run(fuse!(votes), &inputs)?, run(fuse!(|_: u32| plane::sum(1_u32)), &inputs)?);
    Ok(())
}

#[device]
fn stateful([a, b]: [u32; 2]) -> [u32; 13] {
    let (mut log, mut count, mut rest) = (0, 0, 0..12);
    let mut halting = (0..6).map_while(|i| (i != a).then_some(i));
    let (mut broken, mut pair) = ((0..6).map_while(|i| (i != a).then_some(0..i)).flatten(), [Some(a), None]);
    for value in pair.iter_mut().flat_map(|own| own.iter_mut()) {
        *value += 1;
    }
    [
        digest((0..a).filter_map(|i| note(&mut log, i).checked_sub(b)).rev().take(3)),
        digest((0..9).skip_while(|&i| note(&mut log, i) % 4 != a).zip(0..b).map(|(i, _)| i)),
        digest(rest.by_ref().scan(a, |sum, i| (*sum < 3 * b).then(|| std::mem::replace(sum, *sum + i)))),
        digest(rest),
        digest(halting.by_ref()) ^ digest(halting),
        digest(broken.by_ref()) + broken.next().unwrap_or(99),
        digest((a..b).map(|i| i * 2).cycle().skip(2).take(7)),
        digest(triangle(a, 1).cycle().take(b as usize)),
        digest(iter::once(a).chain(iter::repeat(b).take(a as usize)).chain(pair[0]).rev()),
        digest(iter::successors(a.checked_sub(1), |&i| note(&mut log, i).checked_sub(2)).take(b as usize)),
        digest(
            iter::from_fn(|| (count < a).then(|| note(&mut count, 2))).take(3).chain(iter::repeat_with(|| 4).take(2)),
        ),
        (pair[0].iter().len() + pair[1].into_iter().len() + u8::try_from(a * 50).iter().count()) as u32,
        log,
    ]
}

#[test]
fn adapters_with_state_call_their_closures_as_rust_does() {
    agree!(stateful, pairs(&FEW));
}

#[device]
fn searches([a, b]: [u32; 2]) -> [u32; 12] {
    let (values, mut log) = (&[3, a, 4, b, 3, 9, 4][..(a + b) as usize % 8], 0);
    let mut rest = values.iter().copied();
    let stopped = rest.try_for_each(|x| if x == b { Err(x + 1) } else { Ok(()) });
    [
        values.iter().enumerate().min_by_key(|&(_, &x)| note(&mut log, x)).map_or(99, |(at, _)| at as u32),
        (0..values.len()).max_by_key(|&at| (values[at] % 2, values[at] > 3)).unwrap_or(99) as u32,
        values.iter().find_map(|&x| note(&mut log, x).checked_sub(4)).unwrap_or(99),
        values.iter().rposition(|&x| note(&mut log, x) == 4).unwrap_or(99) as u32,
        (a..b).rfind(|x| x % 3 == 1).unwrap_or(99),
        values.iter().rfold(1, |hash, x| hash * 7 + x),
        values.iter().try_fold(20_u32, |left, &x| left.checked_sub(x)).unwrap_or(99),
        (0..a).try_rfold(0, |sum, x| if x == b { Err(sum) } else { Ok(sum + x) }).unwrap_or_else(|sum| sum + 50),
        stopped.err().unwrap_or(99) + 100 * digest(rest) % 1000,
        std::cmp::min_by_key(a, b, |&x| note(&mut log, x) % 2) + 10 * std::cmp::max_by_key(a, b, |x| x % 2),
        std::cmp::min_by(a, b, |x, y| (x / 2).cmp(&(y / 2)))
            + 10 * std::cmp::max_by(a, b, |x, y| (x / 2).cmp(&(y / 2))),
        log,
    ]
}

#[test]
fn searches_stop_and_break_ties_as_rust_does() {
    agree!(searches, pairs(&FEW));
}

#[device]
fn never(_: u32) -> std::ops::Range<u32> {
    panic!("no range")
}

#[test]
fn what_cannot_end_well_says_so() {
    assert_says(&failure!(|n: u32| iter::repeat(n).count(), 1), &["iterator is infinite"]);
    assert_says(&failure!(|n: u32| (0..n).flat_map(never).next().unwrap_or(0), 1), &["no range"]);
    assert_says(&failure!(|n: u32| (0..n).flat_map(|i| [i; 40]).nth(50).unwrap_or(0), 2), &["Use two loops"]);
}
