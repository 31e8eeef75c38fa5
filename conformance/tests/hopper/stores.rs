//! Stores that add, and the two ways to wait for a store.

use crate::{hopper, mistakes::assert_finds, simulated};
use biplane::{
    Result,
    prelude::*,
    simulator::FindingKind,
    tile::Tile,
    tma::{self, View},
};
use biplane_conformance::{assert_mentions, failure};

/// Each block adds two tiles, or writes them, through the same shared memory.
#[kernel]
fn gather<T: Number>(out: &mut [T], #[comptime] adds: bool) {
    let (tile, [row, column]) = (Tile::<T, 8, 32>::shared(), [block::thread() / 32, block::thread() % 32]);
    for round in 0..2 {
        tile.set(row, column, T::from_f32((row + column) as f32 - (9 * round + block::index()) as f32));
        tma::fence();
        block::sync();
        if block::thread() == 0 {
            if adds {
                tma::add(tile, out, View::new(7, 16), [0, 0]);
            } else {
                tma::store(tile, out, View::new(7, 16), [0, 0]);
            }
            tma::wait_for_tiles::<0>();
        }
        block::sync();
    }
}

fn check_sums<T: Number>() -> Result<()> {
    let device = hopper();
    let mut out = device.upload(&[T::ONE; 7 * 16])?;
    device.launch(Grid::new(3, 256), gather(&mut out, true))?;
    let want = (0..7 * 16).map(|at| T::from_f32((1 + 6 * (at / 16 + at % 16) - 33) as f32));
    assert_eq!(out.to_vec()?, want.collect::<Vec<_>>());
    Ok(())
}

#[test]
fn blocks_add_to_one_matrix() -> Result<()> {
    check_sums::<f32>()?;
    check_sums::<bf16>()?;
    check_sums::<i32>()?;
    let device = simulated();
    let (mut bytes, mut words) = (device.zeros::<i8>(7 * 16)?, device.zeros::<f32>(7 * 16)?);
    assert_mentions(&failure(&device, Grid::new(1, 256), gather(&mut bytes, true)), &["adds f16, bf16, f32"]);
    let stored = device.launch(Grid::new(2, 256), gather(&mut words, false));
    assert_finds(stored.and_then(|()| device.sync()), FindingKind::Race);
    Ok(())
}

#[kernel]
fn read_back(out: &mut [u32], #[comptime] to_the_end: bool) {
    let tile = Tile::<u32, 8, 32>::shared();
    tile.set(block::thread() / 32, block::thread() % 32, 7);
    tma::fence();
    block::sync();
    if block::thread() == 0 {
        tma::store(tile, out, View::new(8, 32), [0, 0]);
        if to_the_end {
            tma::wait_for_stores::<0>()
        } else {
            tma::wait_for_tiles::<0>()
        }
        out[256] = out[0];
    }
}

#[test]
fn in_the_simulator_a_store_arrives_as_late_as_it_may() -> Result<()> {
    let device = simulated();
    for (to_the_end, seen) in [(true, 7), (false, 0)] {
        let mut out = device.zeros(257)?;
        device.launch(Grid::new(1, 256), read_back(&mut out, to_the_end))?;
        assert_eq!(out.to_vec()?, [vec![7; 256], vec![seen]].concat());
    }
    Ok(())
}

#[kernel]
fn set_then_add(out: &mut [u32]) {
    let tile = Tile::<u32, 8, 32>::shared();
    tile.set(block::thread() / 32, block::thread() % 32, 7);
    out[block::thread()] = block::thread() as u32;
    tma::fence();
    block::sync();
    if block::thread() == 0 {
        tma::add(tile, out, View::new(8, 32), [0, 0]);
        tma::wait_for_tiles::<0>();
    }
}

#[test]
fn a_store_comes_after_what_threads_wrote_to_its_matrix() -> Result<()> {
    let (device, grid) = (hopper(), Grid::new(1, 256));
    let mut out = device.zeros(256)?;
    device.launch(grid, set_then_add(&mut out))?;
    assert_eq!(out.to_vec()?, Vec::from_iter(7..263));
    // A matrix that only the engine writes needs no fence.
    assert!(!gather(&mut out, true).compile(device.target(), grid)?.module.text().contains("async.global"));
    Ok(())
}
