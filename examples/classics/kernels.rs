//! Five kernels that most GPU programmers have written once. All run in blocks of [`BLOCK`] threads.

use biplane::{
    atomic::Ordering,
    prelude::*,
    tensor::{Tensor, TensorMut},
};
use bytemuck::{Pod, Zeroable};

pub const BLOCK: usize = 256;
/// Keeps the pull of a near body finite, and makes that of a body on itself zero.
pub const SOFTENING: f32 = 1e-4;
/// Weights that share a scale.
pub const GROUP: usize = 32;

#[device]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Body {
    pub position: [f32; 3],
    pub mass: f32,
}

/// A step of gravity between all pairs. A thread has one body, and its block reads the others a tile at a time.
#[kernel(fast_math)]
pub fn n_body(bodies: &[Body], velocities: &mut [[f32; 3]], next: &mut [Body], dt: f32) {
    let (i, mut tile) = (grid::thread(), block::shared::<Body, BLOCK>());
    // Threads past the end go on, since the block needs them at its barriers. Bodies past the end have no mass.
    let me = bodies.get(i).copied().unwrap_or_default();
    let mut pull = [0.0; 3];
    for chunk in bodies.chunks(BLOCK) {
        tile[block::thread()] = chunk.get(block::thread()).copied().unwrap_or_default();
        block::sync();
        for other in tile.iter() {
            let offset: [f32; 3] = std::array::from_fn(|axis| other.position[axis] - me.position[axis]);
            let inverse = offset.iter().fold(SOFTENING, |sum, d| sum + d * d).rsqrt();
            let strength = other.mass * inverse.powi(3);
            for (pull, d) in pull.iter_mut().zip(offset) {
                *pull += d * strength;
            }
        }
        block::sync();
    }
    if i < bodies.len() {
        velocities[i] = std::array::from_fn(|axis| velocities[i][axis] + dt * pull[axis]);
        next[i] = Body { position: std::array::from_fn(|axis| me.position[axis] + dt * velocities[i][axis]), ..me };
    }
}

/// A step of the heat equation inside a box. A thread climbs one column, and keeps the two cells that it met last.
#[kernel(fast_math)]
pub fn stencil(u: Tensor<'_, f32, 3>, mut out: TensorMut<'_, f32, 3>, alpha: f32) {
    let [depth, height, width] = u.shape();
    let (x, y) = (grid::thread_x() + 1, grid::thread_y() + 1);
    if x + 1 >= width || y + 1 >= height || depth < 3 {
        return;
    }
    let (mut below, mut here) = (u[[0, y, x]], u[[1, y, x]]);
    for z in 1..depth - 1 {
        let above = u[[z + 1, y, x]];
        let around = u[[z, y, x - 1]] + u[[z, y, x + 1]] + u[[z, y - 1, x]] + u[[z, y + 1, x]] + below + above;
        out[[z, y, x]] = here + alpha * (around - 6.0 * here);
        (below, here) = (here, above);
    }
}

/// `y = A x` for a matrix in compressed rows, with a plane for each row.
#[kernel(fast_math)]
pub fn sparse_matvec(starts: &[u32], columns: &[u32], values: &[f32], x: &[f32], y: &mut [f32]) {
    let row = grid::thread() / plane::width();
    if row >= y.len() {
        return;
    }
    let entries = starts[row] as usize..starts[row + 1] as usize;
    let (columns, values) = (&columns[entries.clone()], &values[entries]);
    let own = (plane::lane()..values.len()).step_by(plane::width());
    let sum = plane::sum(own.map(|at| values[at] * x[columns[at] as usize]).sum::<f32>());
    if plane::lane() == 0 {
        y[row] = sum;
    }
}

/// `y = W x` with a plane for each row. A weight is 4 bits less 8, times its group's scale.
#[kernel(fast_math)]
pub fn quantised_matvec(weights: &[[u32; 4]], scales: &[f16], x: &[f32], y: &mut [f32]) {
    let (row, groups) = (grid::thread() / plane::width(), x.len() / GROUP);
    if row >= y.len() {
        return;
    }
    let (weights, scales, mut sum) = (&weights[row * groups..][..groups], &scales[row * groups..][..groups], 0.0);
    for group in (plane::lane()..groups).step_by(plane::width()) {
        let (words, inputs) = (weights[group], &x[GROUP * group..][..GROUP]);
        let weight = |at: usize| (words[at / 8] >> (at % 8 * 4) & 15) as i32 - 8;
        let part: f32 = inputs.iter().enumerate().map(|(at, input)| weight(at) as f32 * input).sum();
        sum += part * f32::from(scales[group]);
    }
    let sum = plane::sum(sum);
    if plane::lane() == 0 {
        y[row] = sum;
    }
}

/// Philox4x32-10, of Salmon, Moraes, Dror and Shaw: 128 random bits that depend only on a counter and a key.
#[device]
pub fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (a, b) = (u64::from(counter[0]) * 0xD251_1F53, u64::from(counter[2]) * 0xCD9E_8D57);
        counter = [(b >> 32) as u32 ^ counter[1] ^ key[0], b as u32, (a >> 32) as u32 ^ counter[3] ^ key[1], a as u32];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    counter
}

/// Each thread throws two points a round at the unit square, and those within the unit circle are counted.
#[kernel(fast_math)]
pub fn monte_carlo(seed: u64, rounds: u32, hits: &[Atomic<u64>]) {
    let mut inside = 0;
    for round in 0..rounds {
        let bits = philox([round, grid::thread() as u32, 0, 0], [seed as u32, (seed >> 32) as u32]);
        let uniform = bits.map(|bits| (bits >> 8) as f32 / (1 << 24) as f32);
        inside += uniform.chunks_exact(2).filter(|p| p[0] * p[0] + p[1] * p[1] < 1.0).count() as u32;
    }
    let total = plane::sum(inside);
    if plane::elect() {
        hits[0].fetch_add(total.into(), Ordering::Relaxed);
    }
}
