//! Blocks that share their memory and their copies.

use crate::{hopper, mistakes::assert_finds, simulated};
use biplane::{
    Result,
    barrier::{self, Barriers},
    cluster::Cluster,
    prelude::*,
    simulator::FindingKind,
    tile::Tile,
    tma::{self, View},
};
use biplane_conformance::{assert_mentions, failure};

/// Each block writes to the next, and reads from the one after that.
#[kernel]
fn pass_on(out: &mut [u64], #[comptime] syncs: bool) {
    let (cluster, mut inbox, thread) = (Cluster::<4>::join(), block::shared::<u64, 64>(), block::thread());
    inbox[thread] = 0;
    cluster.sync();
    cluster.write(cluster.rank() + 1, &mut inbox[thread], grid::thread() as u64);
    if syncs {
        cluster.sync()
    } else {
        block::sync()
    }
    if thread < 32 {
        out[grid::thread()] = cluster.read(cluster.rank() + 2, &inbox[63 - thread]);
    }
}

#[test]
fn blocks_reach_each_others_memory() -> Result<()> {
    let device = hopper();
    let mut out = device.zeros(8 * 64)?;
    device.launch(Grid::new(8, 64), pass_on(&mut out, true))?;
    let from =
        |block: u64, thread: u64| if thread < 32 { (block / 4 * 4 + (block + 1) % 4) * 64 + 63 - thread } else { 0 };
    assert_eq!(out.to_vec()?, (0..8 * 64).map(|i| from(i / 64, i % 64)).collect::<Vec<_>>());
    assert_mentions(&failure(&device, Grid::new(6, 64), pass_on(&mut out, true)), &["clusters of 4", "has 6"]);
    Ok(())
}

#[test]
fn a_block_barrier_does_not_order_a_cluster() -> Result<()> {
    let device = simulated();
    let mut out = device.zeros(4 * 64)?;
    assert_finds(
        device.launch(Grid::new(4, 64), pass_on(&mut out, false)).and_then(|()| device.sync()),
        FindingKind::Race,
    );
    Ok(())
}

/// Both blocks get the whole tile. The second plane hands it to the first by a named barrier.
#[kernel]
fn share(x: &[u32], out: &mut [u32], rows: usize) {
    let (cluster, tile, full) = (Cluster::<2>::join(), Tile::<u32, 32, 64>::shared(), Barriers::<1>::new(1).at(0));
    if plane::index() == 1 {
        if plane::lane() == 0 {
            full.arrive_expecting(32 * 64 * 4);
            tma::multicast(tile, x, View::new(rows, 64), [0, 0], full, cluster);
        }
        full.wait(0);
        barrier::arrive::<64>(3);
    } else {
        barrier::sync::<64>(3);
        for column in 0..64 {
            out[(block::index() * 32 + plane::lane()) * 64 + column] = tile.get(plane::lane(), column);
        }
    }
}

#[test]
fn a_multicast_fills_every_block() -> Result<()> {
    let (device, x) = (hopper(), (1..=27 * 64).collect::<Vec<u32>>());
    let (input, mut out) = (device.upload(&x)?, device.zeros(2 * 32 * 64)?);
    device.launch(Grid::new(2, 64), share(&input, &mut out, 27))?;
    assert_eq!(out.to_vec()?, [x, vec![0; 5 * 64]].concat().repeat(2));
    Ok(())
}

/// Each block's first thread writes to the other block, and says so by an arrival.
#[kernel]
fn exchange(out: &mut [u32]) {
    let (cluster, mut inbox, full) = (Cluster::<2>::join(), block::shared::<u32, 1>(), Barriers::<1>::new(1).at(0));
    if block::thread() == 0 {
        cluster.write(cluster.rank() + 1, &mut inbox[0], 10 + cluster.rank() as u32);
        full.arrive_in(cluster, cluster.rank() + 1);
    }
    full.wait(0);
    out[grid::thread()] = inbox[0];
}

#[test]
fn an_arrival_in_another_block_passes_writes_on() -> Result<()> {
    let (device, grid) = (hopper(), Grid::new(2, 32));
    let mut out = device.zeros(64)?;
    device.launch(grid, exchange(&mut out))?;
    assert_eq!(out.to_vec()?, [[11; 32], [10; 32]].concat());
    let code = exchange(&mut out).compile(device.target(), grid)?.module.text();
    assert_mentions(&code, &["arrive.release.cluster", "parity.acquire.cluster"]);
    Ok(())
}
