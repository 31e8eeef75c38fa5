//! The kernels that several tests bundle.

use biplane::{
    Result, Stream,
    barrier::Barriers,
    prelude::*,
    tensor::{Tensor, TensorMut},
    tile::Tile,
    tma,
};

/// Four elements to a thread, so that alignment shows in its accesses. The host can make its checks.
#[kernel]
pub fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = 4 * grid::thread();
    if i < y.len() {
        (Vector::<f32, 4>::load(y, i) + Vector::load(x, i) * a).store(y, i);
    }
}

pub fn list_saxpy(stream: &Device) -> Result<()> {
    Stream::launch(stream, Grid::new(1, 64), saxpy(0.0, &stream.alloc(256)?, &mut stream.alloc(256)?))
}

#[kernel]
pub fn gather(table: &[u32], picks: &[u32], out: &mut [u32], is_loud: bool) {
    let i = grid::thread();
    if i < out.len() {
        out[i] = table[picks[i] as usize];
        if is_loud {
            println!("{:>#6x}", out[i]);
        }
    }
}

/// A tensor copy must know of alignment.
#[kernel]
pub fn move_tile(from: Tensor<'_, u32, 2>, mut to: TensorMut<'_, u32, 2>) {
    let (from, to) = (from.matrix([]), to.matrix_mut([]));
    let (tile, full) = (Tile::<u32, 8, 32>::shared(), Barriers::<1>::new(1).at(0));
    if block::thread() == 0 {
        full.arrive_expecting(1024);
        tma::load(tile, from.0, from.1, [0, 0], full);
        full.wait(0);
        tma::store(tile, to.0, to.1, [0, 0]);
        tma::wait_for_stores::<0>();
    }
}
