//! The kernel-side library: places, vectors, atomics and fragments.

use crate::harness::{SMALL, assert_says, device};
use biplane::{
    atomic::{
        Ordering::{AcqRel, Acquire, Relaxed},
        Scope,
    },
    mma::{A, Accumulator, B, Fragment, Major},
    prelude::*,
};

#[kernel]
fn places(out: &mut [[usize; 8]]) {
    out[grid::thread()] = [
        grid::thread_x(),
        grid::thread_y(),
        grid::thread_z(),
        grid::size_y(),
        grid::size(),
        block::thread(),
        block::index(),
        plane::index() * plane::width() + plane::lane(),
    ];
}

#[test]
fn threads_and_blocks_count_along_x_first() -> biplane::Result<()> {
    let device = device();
    let mut out = device.zeros(12 * 40)?;
    device.launch(Grid::new([2, 3, 2], [5, 4, 2]), places(&mut out))?;
    for (i, got) in out.to_vec()?.into_iter().enumerate() {
        let (b, t) = (i / 40, i % 40);
        assert_eq!(got, [b % 2 * 5 + t % 5, b / 2 % 3 * 4 + t / 5 % 4, b / 6 * 2 + t / 20, 12, 480, t, b, t]);
    }
    Ok(())
}

#[test]
fn the_host_has_no_threads_or_planes() {
    let payload = std::panic::catch_unwind(|| plane::sum(1_u32)).unwrap_err();
    assert_says(payload.downcast_ref::<String>().unwrap(), &["plane::sum", "on the host"]);
}

#[device]
fn vectors(n: u32) -> [f32; 6] {
    let mut values = [0.5, 1.5, 2.5, 3.5, 4.5, 5.5];
    let mut v = Vector::<f32, 4>::load(&values, n as usize % 3) * 2.0 - Vector::splat(n as f32);
    v[n as usize % 4] += 1.0;
    v /= (-v).map(|x| x.abs() + 1.0) + (Vector::from([1, 2, 3, n]) & 6).cast();
    v.store(&mut values, 1);
    values[0] = v.sum();
    values
}

#[test]
fn vectors_work_element_by_element() {
    agree!(vectors, SMALL);
}

#[kernel]
fn across_lanes(out: &mut [Vector<i32, 2>], all: &mut [u32]) {
    let t = block::thread();
    let (swapped, flag) = plane::shuffle_xor((Vector([t as i32, -1]), t == 0), 1);
    out[t] = plane::sum(swapped) + plane::exclusive_max(swapped.map(|x| x + 1)).map(|x| x.max(0));
    all[t] = plane::all(t < 4) as u32 + 2 * plane::or(flag) as u32 + 4 * plane::shuffle(t as u32, 1 << 32);
}

#[test]
fn planes_exchange_vectors_and_tuples() -> biplane::Result<()> {
    let device = device();
    let (mut out, mut all) = (device.zeros(4)?, device.zeros(4)?);
    device.launch(Grid::new(1, 4), across_lanes(&mut out, &mut all))?;
    assert_eq!(out.to_vec()?, [6, 8, 8, 10].map(|x| Vector([x, -4])));
    assert_eq!(all.to_vec()?, [3, 7, 11, 15]);
    Ok(())
}

#[kernel]
fn tally(counts: &[Atomic<i64>], sum: &[Atomic<f32>]) {
    let (own, t) = (block::shared::<Atomic<u32>, 1>(), block::thread() as i64);
    if t == 0 {
        own[0].store(0, Relaxed);
    }
    block::sync();
    own[0].scoped(Scope::Block).fetch_add(2, Relaxed);
    block::sync();
    counts[0].fetch_max(own[0].load(Relaxed).into(), Relaxed);
    counts[1].fetch_xor(1 << t, Relaxed);
    let mut seen = 0;
    while let Err(now) = counts[2].compare_exchange(seen, seen - t, AcqRel, Acquire) {
        seen = now;
    }
    sum[0].fetch_sub(0.5, Relaxed);
}

#[test]
fn atomics_lose_no_update() -> biplane::Result<()> {
    let device = device();
    let (mut counts, mut sum) = (device.zeros(3)?, device.zeros(1)?);
    device.launch(Grid::new(3, 10), tally(&mut counts, &mut sum))?;
    assert_eq!((counts.to_vec()?, sum.to_vec()?), (vec![20, 1023, -135], vec![-15.0]));
    Ok(())
}

#[kernel]
fn product(a: &[bf16], b: &[bf16], c: &mut [f32], depth: usize, rows: usize) {
    let mut sums = [Fragment::<Accumulator, f32, 16, 16>::fill(1.0); 2];
    for k in (0..depth).step_by(16) {
        let left = Fragment::<A, _, 16, 16>::load(&a[k..], depth, Major::Row);
        for (tile, sum) in sums.iter_mut().enumerate() {
            sum.accumulate(left, Fragment::<B, _, 16, 16>::load(&b[tile * 16 * depth + k..], depth, Major::Column));
        }
    }
    sums[0].map(|x| -x).store(c, 32, Major::Row);
    sums[1].for_each(|row, column, x| {
        if row < rows {
            c[row * 32 + 16 + column] = x;
        }
    });
}

#[test]
fn fragments_work_in_arrays_and_loops() -> biplane::Result<()> {
    let (device, depth, rows) = (device(), 48, 11);
    let matrix =
        |lines: usize, seed| (0..lines * depth).map(|i| bf16::from(((i * seed) % 7) as i8 - 3)).collect::<Vec<_>>();
    let (a, b, mut c) = (matrix(16, 5), matrix(32, 11), device.zeros(16 * 32)?);
    let (left, right) = (device.upload(&a)?, device.upload(&b)?);
    device.launch(Grid::new(1, device.plane_width()), product(&left, &right, &mut c, depth, rows))?;
    for (i, got) in c.to_vec()?.into_iter().enumerate() {
        let (row, column) = (i / 32, i % 32);
        let sum = 1.0 + (0..depth).map(|k| a[row * depth + k].to_f32() * b[column * depth + k].to_f32()).sum::<f32>();
        assert_eq!(
            got,
            if column < 16 {
                -sum
            } else if row < rows {
                sum
            } else {
                0.0
            }
        );
    }
    Ok(())
}

#[device]
fn advised(n: u32) -> [u32; 4] {
    let mut out = [n.is_multiple_of(3) as u32, n.is_multiple_of(0) as u32, 0, 0];
    out[2..].copy_from_slice(&[n, n + 1]);
    out
}

#[test]
fn what_clippy_advises_can_be_written() {
    agree!(advised, crate::harness::SMALL);
}

#[device]
fn through_references(n: u32) -> [u32; 6] {
    let (mut array, mut option, range) = ([n, 2, 3], Some(n), 1..n);
    let whole = &mut array;
    let lengths = whole.as_slice().len() + whole.as_mut_slice().len() + (&&*whole).len();
    let slice: &mut [u32] = whole;
    slice.swap(0, 1);
    let pieces = slice.chunks(2).filter(|piece| piece.len() == 2).count() + slice.len();
    let held = &mut option;
    let taken = &(held.is_some() as u32, held.take());
    [
        (lengths + pieces + array.as_slice().len()) as u32,
        array.iter().map(|x| x.pow(2) + x.wrapping_neg() % 7 + x.cast::<u32>()).sum(),
        [array].iter().map(|row| row.map(|x| x + 1)[1]).sum(),
        [n as f32].iter().filter(|x| x.abs() > 2.0).count() as u32,
        taken.0 + (&taken.1).map_or(9, |x| x + 1) + (&&taken.1).is_none() as u32,
        (&range).contains(&2) as u32 + (&&range).is_empty() as u32,
    ]
}

#[test]
fn built_in_methods_are_found_through_references() {
    agree!(through_references, SMALL);
}
