//! What programs are given: mostly small numbers and the edges of each type.

use crate::{PAIRS, items::Pair};
use biplane::device;
use fastrand::Rng;

/// The words that one [`Input`] is made from.
pub(crate) const WORDS: usize = 6;

/// What a thread starts with. `t` is its number, and `u` is the same in all threads.
#[device]
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Input {
    pub a: u64,
    pub b: i64,
    pub c: u32,
    pub d: i32,
    pub x: f32,
    pub y: f64,
    pub t: usize,
    pub u: u32,
}

#[device]
impl Input {
    pub(crate) fn new(words: &[u64], t: usize, u: u32) -> Self {
        let (x, y) = (f32::from_bits(words[4] as u32), f64::from_bits(words[5]));
        Self { a: words[0], b: words[1] as i64, c: words[2] as u32, d: words[3] as i32, x, y, t, u }
    }
}

pub(crate) fn words(rng: &mut Rng) -> [u64; WORDS] {
    let single = if rng.u8(..8) == 0 { rng.u32(..) } else { (float(rng) as f32).to_bits() };
    [integer(rng), integer(rng), integer(rng), integer(rng), single.into(), float(rng).to_bits()]
}

/// What a thread's `pairs` start as.
pub(crate) fn pairs(words: &[u64; WORDS]) -> [Pair<i16>; PAIRS] {
    std::array::from_fn(|at| Pair { a: words[at] as i16, b: words[at + 1] as i16 })
}

pub(crate) fn integer(rng: &mut Rng) -> u64 {
    let near = rng.i64(-2..2) as u64;
    match rng.u8(..8) {
        0..=2 => rng.u64(..8),
        3 => rng.i64(-8..0) as u64,
        4 => (1_u64 << [7, 8, 15, 16, 31, 32, 63][rng.usize(..7)]).wrapping_add(near),
        5 => (1_u64 << rng.u32(..64)).wrapping_add(near),
        6 => rng.u64(..) >> rng.u32(..64),
        _ => rng.u64(..),
    }
}

fn float(rng: &mut Rng) -> f64 {
    const EDGES: [f64; 10] = [0.0, 1.0, f64::INFINITY, f64::NAN, f64::MAX, 5e-324, 1e-40, 6e-8, 65520.0, 3.4e38];
    let magnitude = match rng.u8(..6) {
        0 => EDGES[rng.usize(..EDGES.len())],
        1 => f64::from(rng.u8(..16)) / 2.0,
        2 => integer(rng) as f64,
        3 => f64::from_bits(rng.u64(..)),
        _ => rng.f64() * 2_f64.powi(rng.i32(-4..12)),
    };
    if rng.bool() { magnitude } else { -magnitude }
}
