//! Searching, cutting and rearranging slices.

use crate::{
    harness::{SMALL, assert_says, pairs},
    iterators::digest,
};
use biplane::prelude::*;

#[device]
fn hash(values: &[u32]) -> u32 {
    digest(values.iter().copied())
}

#[device]
fn searched([len, x]: [u32; 2]) -> [usize; 6] {
    let (sorted, mut calls) = (&[1, 1, 2, 4, 4, 4, 4, 7, 9, 9, 12][..len as usize % 12], 0);
    let code = |found: Result<usize, usize>| found.unwrap_or_else(|at| at + 100);
    [
        code(sorted.binary_search(&x)),
        code(sorted.binary_search_by(|own| {
            calls = calls * 13 + *own as usize;
            own.cmp(&x)
        })),
        code(sorted.binary_search_by_key(&(x / 2), |own| own / 2)),
        code([(1, 2), (3, 0), (3, 5)].binary_search(&(len, x))),
        sorted.partition_point(|&own| own < x),
        calls,
    ]
}

#[test]
fn a_binary_search_finds_what_rusts_does() {
    agree!(searched, pairs(&[0, 1, 2, 3, 4, 5, 7, 8, 9, 11, 13]));
}

const K: usize = 2;

#[device]
fn cut(n: u32) -> [u32; 10] {
    let (mut rows, len) = ([[1, 2, n], [4, 5, 6], [7, n, 9]], n as usize % 10);
    let values = &mut rows.as_flattened_mut()[..len];
    if let Some((first, rest)) = values.split_first_mut()
        && let Some((last, _)) = rest.split_last_mut()
    {
        std::mem::swap(first, last);
    }
    for [a, b] in values.as_chunks_mut().0 {
        *a += *b;
    }
    if let Some([_, b, _]) = values.first_chunk_mut::<3>() {
        *b += 20;
    }
    let (pairs, odd) = values.as_chunks::<K>();
    let mut corners = [n, 3];
    *corners.each_mut()[len % 2] += 1;
    [
        values.split_first().map_or(0, |(first, rest)| first ^ hash(rest)),
        values.split_last().map_or(0, |(last, rest)| last ^ hash(rest)),
        values.first_chunk::<4>().map_or(0, |chunk| hash(chunk)) ^ values.first_chunk().map_or(0, |&[a, b]| a * b),
        values.last_chunk::<3>().map_or(0, |chunk| hash(chunk)),
        hash(pairs.as_flattened()) ^ hash(odd),
        values.starts_with(&values[..len / 2]) as u32 + 2 * values.starts_with(&[4, 1]) as u32,
        values.ends_with(&values[len / 2..]) as u32 + 2 * values.ends_with(&[1]) as u32,
        corners.each_ref().map(|own| own + 1)[1] + corners.last_chunk::<1>().unwrap()[0],
        corners.first_chunk::<3>().is_none() as u32,
        hash(rows.as_flattened()),
    ]
}

#[test]
fn pieces_are_of_the_same_memory() {
    agree!(cut, SMALL);
}

#[device]
fn moved([a, b]: [usize; 2]) -> [[u32; 7]; 5] {
    let mut rows = [[1, 2, 3, 4, 5, 6, 7]; 5];
    rows[0].rotate_left(a);
    rows[1][a..].rotate_right(b.min(7 - a));
    rows[2].copy_within(a..(a + 3).min(7), b.min(4));
    rows[3].copy_within(a.max(b).., a.min(b));
    let last = &mut rows[4];
    last.copy_within(..=a / 2, 1);
    last.rotate_right(2);
    rows
}

#[test]
fn elements_move_as_on_the_host() {
    agree!(moved, pairs(&[0, 1, 2, 3, 4, 6, 7]));
}

#[device]
fn sorted(seed: u32) -> [u32; 7] {
    let values: [u32; 7] = std::array::from_fn(|i| (seed * 40_503 + 977).wrapping_mul(2_654_435_761) >> (4 * i) & 7);
    let (mut rows, mut calls) = ([values; 4], 0_u32);
    rows[0].sort_unstable();
    rows[1][..seed as usize % 8].sort();
    rows[2].sort_by_key(|x| {
        calls = calls.wrapping_mul(9) ^ x;
        x / 3
    });
    rows[3].sort_unstable_by(|a, b| b.cmp(a));
    let (mut floats, mut tuples) = (values.map(|x| x as f32 - 3.0), values.map(|x| (x % 2, x)));
    floats.sort_by(f32::total_cmp);
    tuples.sort();
    let (floats, tuples) = (floats.map(f32::to_bits), tuples.map(|(_, x)| x));
    [hash(&rows[0]), hash(&rows[1]), hash(&rows[2]), hash(&rows[3]), hash(&floats), hash(&tuples), calls]
}

#[test]
fn sorting_is_stable() {
    agree!(sorted, SMALL);
}

#[device]
fn faulty([case, n]: [usize; 2]) -> usize {
    let mut values = [1, 2, 3];
    match case {
        0 => values.rotate_left(n),
        1 => values.rotate_right(n),
        2 => values.copy_within(n..n - 1, 0),
        3 => values.copy_within(n.., 0),
        4 => values.copy_within(n - 7..1, 0),
        5 => values.copy_within(1.., n - 7),
        _ => return values.as_chunks::<0>().1.len(),
    }
    values[0]
}

#[test]
fn faults_have_rusts_words() {
    for case in 0..7 {
        let panic = std::panic::catch_unwind(|| faulty([case, 9])).unwrap_err();
        let words = panic.downcast_ref::<String>().map_or_else(|| *panic.downcast_ref().unwrap(), String::as_str);
        assert_says(&failure!(faulty, [case, 9]), &[words, "slices.rs:"]);
    }
}
