//! `c = a × bᵀ` in bf16, as Hopper likes it. All matrices are row-major.
//!
//! Blocks stay for the whole launch, and take tile after tile. In each, one thread keeps the copy engine busy, and two
//! warpgroups multiply what it brings. The two blocks of a cluster work on the same columns, so each fetches half of
//! `b`'s tile for both.
//!
//! This shows the instructions at their barest. For any size, layout and type, call `biplane_ops::matmul`.

use biplane::{
    barrier::{self, Ring},
    cluster::Cluster,
    mma::Major,
    prelude::*,
    tile::{Tile, Tiles},
    tma::{self, View},
    warpgroup::{self, Sums},
};

/// A block's tile of the result.
pub const ROWS: usize = CONSUMERS * BAND;
pub const COLUMNS: usize = 256;
pub const CLUSTER: usize = 2;
pub const THREADS: usize = (1 + CONSUMERS) * 128;
const CONSUMERS: usize = 2;
/// The rows of one warpgroup.
const BAND: usize = 64;
/// The columns of both factors in a stage.
const STEP: usize = 64;
const STAGES: usize = 3;
const STAGE_BYTES: usize = (ROWS + COLUMNS) * STEP * size_of::<bf16>();

/// Calls `work` with the first row and column of each of this block's tiles.
#[device]
fn each_tile(m: usize, n: usize, mut work: impl FnMut(usize, usize)) {
    let (down, across) = (m.div_ceil(CLUSTER * ROWS) as u32, n.div_ceil(COLUMNS) as u32);
    let mut tile = (block::index_x() / CLUSTER) as u32;
    while tile < down * across {
        let (row, column) = ((tile % down.max(1)) as usize, (tile / down.max(1)) as usize);
        work((row * CLUSTER + block::index_x() % CLUSTER) * ROWS, column * COLUMNS);
        tile += (block::count_x() / CLUSTER) as u32;
    }
}

#[kernel(no_runtime_checks)]
pub fn matmul(a: &[bf16], b: &[bf16], c: &mut [bf16], m: usize, n: usize, k: usize) {
    let cluster = Cluster::<CLUSTER>::join();
    let a_tiles = Tiles::<bf16, ROWS, STEP, STAGES>::shared();
    let b_tiles = Tiles::<bf16, COLUMNS, STEP, STAGES>::shared();
    let c_tiles = Tiles::<bf16, BAND, COLUMNS, CONSUMERS>::shared();
    let mut ring = Ring::<STAGES, CLUSTER>::new(CONSUMERS * warpgroup::PLANES);
    let (group, steps) = (warpgroup::index(), k.div_ceil(STEP));

    if group == CONSUMERS {
        warpgroup::give_registers::<40>();
        if warpgroup::thread() == 0 {
            each_tile(m, n, |row, column| {
                for step in 0..steps {
                    let (stage, full) = ring.produce(STAGE_BYTES);
                    tma::load(a_tiles.at(stage), a, View::new(m, k), [row, step * STEP], full);
                    tma::multicast(b_tiles.at(stage), b, View::new(n, k), [column, step * STEP], full, cluster);
                }
            });
        }
    } else {
        warpgroup::take_registers::<232>();
        let band = group % CONSUMERS;
        let c_tile: Tile<bf16, BAND, COLUMNS> = c_tiles.at(band);
        each_tile(m, n, |row, column| {
            let (mut sums, mut before) = (Sums::<f32, COLUMNS>::fill(0.0), 0);
            for step in 0..steps {
                let stage = ring.consume();
                sums.add_product(a_tiles.at(stage), Major::Row, band, b_tiles.at(stage), Major::Column);
                // This product runs on while the stage of the one before is filled again.
                sums.wait::<1>();
                if step > 0 {
                    ring.release(before);
                }
                before = stage;
            }
            sums.wait::<0>();
            if steps > 0 {
                ring.release(before);
            }

            // The last tile's store has run beside the whole product.
            tma::wait_for_tiles::<0>();
            barrier::sync::<128>(band);
            sums.store(c_tile, 0, |_, _, sum| bf16::from_f32(sum));
            tma::fence();
            barrier::sync::<128>(band);
            if warpgroup::thread() == 0 {
                tma::store(c_tile, c, View::new(m, n), [row + band * BAND, column]);
            }
        });
        tma::wait_for_tiles::<0>();
    }
}
