//! One kernel, with each mistake that the simulator must find, and with none.

use crate::simulated;
use biplane::{
    Error, Result,
    barrier::{self, Barriers, Ring},
    mma::Major,
    prelude::*,
    simulator::{self, FindingKind},
    tile::{Tile, Tiles},
    tma::{self, View},
    warpgroup::{self, Sums},
};

#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mistake {
    Nothing,
    NoWaitForCopy,
    NoWaitForStore,
    NoFenceForProduct,
    NoFenceForStore,
    TooFewBytes,
    TooManyBytes,
    EarlyRelease,
    EarlyUse,
    SplitGroup,
    TooManyRegisters,
    NoBarrierForRegisters,
}

const STEPS: usize = 4;

/// Multiplies `a` by a matrix of ones that threads write.
#[kernel]
fn row_sums(a: &[f16], c: &mut [f32], #[comptime] mistake: Mistake) {
    // An odd allocation comes first, and the tiles must still be aligned.
    let mut odd = block::shared::<u8, 3>();
    let (tiles, ones, out) =
        (Tiles::<f16, 64, 16, 2>::shared(), Tile::<f16, 8, 16>::shared(), Tile::<f32, 64, 8>::shared());
    let (mut ring, thread) = (Ring::<2, 1>::new(warpgroup::PLANES), warpgroup::thread());
    if block::thread() < 3 {
        odd[block::thread()] = 1;
    }
    block::sync();
    if warpgroup::index() > 0 {
        warpgroup::give_registers::<136>();
        if mistake == Mistake::NoBarrierForRegisters {
            warpgroup::give_registers::<128>();
        }
        if block::thread() == 128 {
            for step in 0..STEPS {
                let bytes = match mistake {
                    Mistake::TooFewBytes => 1024,
                    Mistake::TooManyBytes => 4096,
                    _ => 2048,
                };
                let (stage, full) = ring.produce(bytes);
                tma::load(tiles.at(stage), a, View::new(64, 16 * STEPS), [0, 16 * step], full);
            }
        }
        return;
    }
    if mistake == Mistake::TooManyRegisters {
        warpgroup::take_registers::<240>()
    } else {
        warpgroup::take_registers::<232>()
    }
    ones.set(thread / 16, thread % 16, f16::from_f32(odd[thread % 3] as f32));
    if mistake != Mistake::NoFenceForProduct {
        tma::fence();
    }
    barrier::sync::<128>(0);
    let mut sums = Sums::<f32, 8>::fill(0.0);
    for step in 0..STEPS {
        let stage = if mistake == Mistake::NoWaitForCopy { step % 2 } else { ring.consume() };
        sums.add_product(tiles.at(stage), Major::Row, 0, ones, Major::Column);
        if mistake == Mistake::EarlyUse {
            sums = sums.map(|_, _, sum| 2.0 * sum);
        }
        if mistake == Mistake::EarlyRelease {
            sums.wait::<1>()
        } else {
            sums.wait::<0>()
        }
        ring.release(stage);
    }
    if mistake != Mistake::SplitGroup || plane::index() > 0 {
        sums.wait::<0>();
    }
    sums.store(out, 0, |_, _, sum| sum);
    if mistake != Mistake::NoFenceForStore {
        tma::fence();
    }
    barrier::sync::<128>(0);
    if thread == 0 {
        tma::store(out, c, View::new(64, 8), [0, 0]);
        if mistake != Mistake::NoWaitForStore {
            tma::wait_for_stores::<0>();
        }
    }
}

fn run(mistake: Mistake) -> Result<Vec<f32>> {
    let device = simulated();
    let a: Vec<f16> = (0..64 * 16 * STEPS).map(|i| f16::from_f32((i / (16 * STEPS)) as f32)).collect();
    let (a, mut c) = (device.upload(&a)?, device.zeros(64 * 8)?);
    device.launch(Grid::new(1, 384), row_sums(&a, &mut c, mistake))?;
    c.to_vec()
}

/// Asserts the kind of the finding, and that it has a place in this file.
pub fn assert_finds<T: std::fmt::Debug>(outcome: Result<T>, kind: FindingKind) {
    let Err(Error::Simulator { cause, .. }) = &outcome else { panic!("wanted {kind}, but got {outcome:?}") };
    let Some(simulator::Error::Finding(finding)) = cause.downcast_ref() else {
        panic!("wanted {kind}, but got {cause}")
    };
    assert!(finding.kind == kind && finding.to_string().contains("tests/hopper/"), "wanted {kind}, but got {finding}");
}

#[test]
fn the_corrected_kernel_is_right() -> Result<()> {
    assert_eq!(run(Mistake::Nothing)?, (0..64 * 8).map(|i| (i / 8 * 16 * STEPS) as f32).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_missing_wait_is_found() {
    assert_finds(run(Mistake::NoWaitForCopy), FindingKind::MissingWait);
    assert_finds(run(Mistake::NoWaitForStore), FindingKind::CopyOutlivesBlock);
}

#[test]
fn a_missing_proxy_fence_is_found() {
    assert_finds(run(Mistake::NoFenceForProduct), FindingKind::MissingProxyFence);
    assert_finds(run(Mistake::NoFenceForStore), FindingKind::MissingProxyFence);
}

#[test]
fn a_wrong_transaction_count_is_found() {
    assert_finds(run(Mistake::TooFewBytes), FindingKind::TransactionCount);
    assert_finds(run(Mistake::TooManyBytes), FindingKind::TransactionCount);
}

#[test]
fn a_stage_that_is_reused_too_early_is_found() {
    assert_finds(run(Mistake::EarlyRelease), FindingKind::StageReused);
}

#[test]
fn a_sum_that_is_used_in_flight_is_found() {
    assert_finds(run(Mistake::EarlyUse), FindingKind::AccumulatorInFlight);
}

#[test]
fn a_split_group_and_a_wait_for_registers_that_never_come_are_found() {
    assert_finds(run(Mistake::SplitGroup), FindingKind::Undefined);
    assert_finds(run(Mistake::TooManyRegisters), FindingKind::Deadlock);
}

/// Reads the stage after the right one, whose copy has started.
#[kernel]
fn read_ahead(x: &[f32], out: &mut [f32], #[comptime] ahead: usize) {
    let tiles = Tiles::<f32, 8, 32, 2>::shared();
    biplane::pipeline::Pipeline::<2>::new().run(
        2,
        |step, fill| fill.copy(tiles, x, View::new(16, 32), [8 * step, 0]),
        |_, stage| out[block::thread()] += tiles.at((stage + ahead) % 2).get(0, block::thread() % 32),
    );
}

#[test]
fn each_kind_of_copy_arrives_as_late_as_it_may() -> Result<()> {
    for name in ["sim:sm_80", "sim:sm_90a", "sim:gfx942", "sim:gfx950"] {
        let device = Device::named(name)?;
        let (x, mut out) = (device.upload(&[1.0; 16 * 32])?, device.zeros(64)?);
        let mut run =
            |ahead| device.launch(Grid::new(1, 64), read_ahead(&x, &mut out, ahead)).and_then(|()| out.to_vec());
        assert_eq!(run(0)?, [2.0; 64]);
        assert_finds(run(1), FindingKind::MissingWait);
    }
    Ok(())
}

#[kernel]
fn give_up_registers() {
    warpgroup::give_registers::<40>();
}

#[test]
fn registers_change_hands_by_whole_groups_with_barriers_between() {
    assert_finds(run(Mistake::NoBarrierForRegisters), FindingKind::Undefined);
    let error = biplane_conformance::failure(&simulated(), Grid::new(1, 288), give_up_registers());
    biplane_conformance::assert_mentions(&error, &["mistakes.rs", "whole warpgroups"]);
}

#[kernel]
fn trade_registers<const KEPT: u32, const TAKEN: u32>() {
    if warpgroup::index() == 0 {
        warpgroup::give_registers::<KEPT>();
    } else {
        warpgroup::take_registers::<TAKEN>();
    }
    block::limit_registers(80);
}

#[test]
fn groups_trade_only_the_registers_that_a_limit_leaves() -> Result<()> {
    let (device, grid) = (simulated(), Grid::new(1, 256));
    device.launch(grid, trade_registers::<40, 120>())?;
    device.sync()?;
    assert_finds(device.launch(grid, trade_registers::<40, 128>()).and_then(|()| device.sync()), FindingKind::Deadlock);
    let error = biplane_conformance::failure(&device, grid, trade_registers::<88, 80>());
    biplane_conformance::assert_mentions(&error, &["mistakes.rs", "start with 80 registers", "24 to 80"]);
    Ok(())
}

/// Thread 0 reads a tile, and thread 1 then has it filled again.
#[kernel]
fn refill(x: &[u32], out: &mut [u32], #[comptime] syncs: bool) {
    let (tile, full) = (Tile::<u32, 8, 32>::shared(), Barriers::<1>::new(1).at(0));
    for round in 0..2 {
        if block::thread() == 1 {
            full.arrive_expecting(1024);
            tma::load(tile, x, View::new(16, 32), [8 * round, 0], full);
        }
        full.wait(round);
        if block::thread() == 0 {
            out[round] = tile.get(0, 0);
        }
        if syncs {
            block::sync()
        } else {
            // This keeps the lanes in step, but orders nothing.
            out[2 + block::thread()] = plane::ballot(block::thread() == 0) as u32;
        }
    }
}

#[test]
fn a_thread_has_a_fence_between_its_reads_and_their_release() -> Result<()> {
    let mut simulation = biplane::Simulation::default();
    simulation.options.races = false;
    let device = Device::simulated(simulated().target(), simulation)?;
    let (x, mut out) = (device.upload(&(0..512).collect::<Vec<u32>>())?, device.zeros(34)?);
    let mut run = |syncs| device.launch(Grid::new(1, 32), refill(&x, &mut out, syncs)).and_then(|()| out.to_vec());
    assert_eq!(run(true)?[..2], [0, 256]);
    assert_finds(run(false), FindingKind::MissingProxyFence);
    Ok(())
}
