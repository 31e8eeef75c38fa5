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

#[kernel]
fn write_at_once(out: &mut [u32]) {
    let (cluster, mut inbox) = (Cluster::<2>::join(), block::shared::<u32, 32>());
    cluster.write(cluster.rank() + 1, &mut inbox[block::thread()], grid::thread() as u32);
    cluster.sync();
    out[grid::thread()] = inbox[block::thread()];
}

#[test]
fn a_block_is_there_for_anothers_first_instruction() -> Result<()> {
    let device = hopper();
    let mut out = device.zeros(128)?;
    device.launch(Grid::new(4, 32), write_at_once(&mut out))?;
    assert_eq!(out.to_vec()?, Vec::from_iter((0..128).map(|at| at ^ 32)));
    Ok(())
}

/// Hands numbers round the cluster three times. If it `peeks`, it wrongly takes that to order global memory.
#[kernel]
fn hand_round(out: &mut [u32], #[comptime] peeks: bool) {
    let (cluster, mut own) = (Cluster::<4>::join(), [block::index() as u32, 0]);
    out[grid::thread()] = 0;
    for _ in 0..3 {
        own = cluster.exchange::<u32, 2>([own[0], own[1] + 100], cluster.rank() + 1);
    }
    out[grid::thread() ^ if peeks { 64 } else { 0 }] = own[0] + own[1];
}

#[test]
fn blocks_exchange_numbers_in_a_loop() -> Result<()> {
    let device = hopper();
    let mut out = device.zeros(8 * 64)?;
    device.launch(Grid::new(8, 64), hand_round(&mut out, false))?;
    assert_eq!(out.to_vec()?, Vec::from_iter((0..8 * 64).map(|i| 300 + i / 256 * 4 + (i / 64 + 3) % 4)));
    Ok(())
}

#[test]
fn an_exchange_orders_nothing_else() -> Result<()> {
    let device = simulated();
    let mut out = device.zeros(4 * 64)?;
    assert_finds(
        device.launch(Grid::new(4, 64), hand_round(&mut out, true)).and_then(|()| device.sync()),
        FindingKind::Race,
    );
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

/// Of four blocks, each row shares a tile of `x`, and each column another.
#[kernel]
fn cross<const COUNT: usize>(x: &[u32], out: &mut [u32]) {
    let (cluster, full, view) = (Cluster::<4>::join(), Barriers::<1>::new(1).at(0), View::new(64, 32));
    let (across, down) = (Tile::<u32, 16, 32>::shared(), Tile::<u32, 16, 32>::shared());
    if block::thread() == 0 {
        full.arrive_expecting(4096);
        tma::multicast_along(across, x, view, [cluster.rank() / 2 * 16, 0], full, cluster.line::<COUNT, 1>());
        tma::multicast_along(down, x, view, [32 + cluster.rank() % 2 * 16, 0], full, cluster.line::<2, 2>());
    }
    full.wait(0);
    let row = block::thread() % 16;
    let picked = if block::thread() < 16 { across.get(row, 0) } else { down.get(row, 0) };
    // A check that stays makes the kernel count each block's bytes.
    out[grid::thread()] = x[picked as usize];
}

#[test]
fn a_multicast_can_keep_to_a_line_of_its_cluster() -> Result<()> {
    let (device, grid) = (hopper(), Grid::new(8, 32));
    let (x, mut out) = (device.upload(&(0..64 * 32).collect::<Vec<u32>>())?, device.zeros(256)?);
    device.launch(grid, cross::<2>(&x, &mut out))?;
    let row = |rank: u32, thread: u32| thread + if thread < 16 { rank / 2 * 16 } else { 16 + rank % 2 * 16 };
    assert_eq!(out.to_vec()?, (0..256).map(|at| 32 * row(at / 32 % 4, at % 32)).collect::<Vec<_>>());
    assert_mentions(&failure(&device, grid, cross::<3>(&x, &mut out)), &["cluster of 4", "lines of 3"]);
    let far = device.upload(&[1 << 20; 64 * 32])?;
    assert_mentions(&failure(&device, grid, cross::<2>(&far, &mut out)), &["index is 1048576"]);
    Ok(())
}
