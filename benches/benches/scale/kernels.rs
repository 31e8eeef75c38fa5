//! Kernels whose size a `#[comptime]` value sets, so that no run of rustc lies between two sizes.

use biplane::prelude::*;
use std::sync::atomic::Ordering;

/// What each statement of [`grown`] does, by its `kind`.
pub const KINDS: [&str; 9] =
    ["arithmetic", "branches", "loops", "iterators", "gathers", "arrays", "planes", "barriers", "prints"];

#[device]
fn ten_times(mut body: impl FnMut()) {
    let mut twice = || {
        body();
        body();
    };
    twice();
    twice();
    twice();
    twice();
    twice();
}

/// Every call is inlined, so the front end records each round.
#[device]
fn inlined(rounds: usize, mut body: impl FnMut()) {
    if rounds >= 1000 {
        ten_times(|| ten_times(|| ten_times(&mut body)));
    } else if rounds >= 100 {
        ten_times(|| ten_times(&mut body));
    } else {
        ten_times(body);
    }
}

/// Twice 10, 100 or 1,000 statements.
#[kernel]
pub fn grown(#[comptime] kind: usize, #[comptime] pairs: usize, x: &[f32], at: &[u32], out: &mut [f32], n: usize) {
    let (i, mut sum, mut number) = (grid::thread(), x[0], 0_usize);
    let mut tile = block::shared::<f32, 256>();
    let mut statement = |k: usize| match kind {
        0 => sum = (sum * 1.5 + x[i + k]).max(sum) - k as f32,
        1 if sum > k as f32 => sum += x[i + k],
        1 if i % 7 == k % 7 => out[i] = sum,
        2 => (0..n).for_each(|round| sum = sum * 0.5 + x[round + k]),
        3 => sum += x.iter().skip(k).take(n).map(|value| value * sum).sum::<f32>(),
        4 => sum += x[at[i + k] as usize],
        5 => sum = [sum, x[k], x[k + 1], 1.0].map(|value| value * sum).iter().sum(),
        6 if sum > k as f32 => sum = plane::sum(sum),
        7 => {
            tile[block::thread()] = sum;
            block::sync();
            sum += tile[(block::thread() + k) % 256];
            block::sync();
        }
        8 => println!("{k} {sum}"),
        _ => {}
    };
    inlined(pairs, || {
        statement(number);
        statement(number + 1);
        number += 2;
    });
    out[i] = sum;
}

/// Each number is another kernel.
#[kernel]
pub fn numbered(#[comptime] number: usize, out: &mut [f32]) {
    if let Some(own) = out.get_mut(grid::thread()) {
        *own = number as f32;
    }
}

#[kernel]
pub fn stencil_rounds(cells: &mut [f32], rounds: u32) {
    let (mut tile, t) = (block::shared::<f32, 1024>(), block::thread());
    let mut own = cells[grid::thread()];
    for _ in 0..rounds {
        tile[t] = own;
        block::sync();
        own = (own + tile[(t + 1) % block::size()] + tile[0]) / 3.0;
        block::sync();
    }
    cells[grid::thread()] = own;
}

#[kernel]
pub fn shuffle_rounds(cells: &mut [f32], rounds: u32) {
    let mut own = cells[grid::thread()];
    for round in 0..rounds {
        if (plane::lane() as u32 + round) % 3 < 2 {
            own = plane::max(own) + 1.0;
        }
    }
    cells[grid::thread()] = own;
}

#[kernel]
pub fn count(bins: &[Atomic<u32>]) {
    bins[grid::thread() % bins.len()].fetch_add(1, Ordering::Relaxed);
}

/// Each block releases a result, and the last one reads them all.
#[kernel]
pub fn last_block_sums(parts: &mut [u32], done: &[Atomic<u32>]) {
    if block::thread() == 0 {
        parts[block::index()] = 1;
        if done[0].fetch_add(1, Ordering::AcqRel) as usize + 1 == parts.len() {
            parts[0] = parts.iter().sum();
        }
    }
}

#[kernel]
pub fn scatter_bytes(out: &mut [u8]) {
    let i = grid::thread();
    out[i * 7919 % out.len()] = i as u8;
}

#[kernel]
pub fn chatter() {
    println!("thread {}", grid::thread());
}
