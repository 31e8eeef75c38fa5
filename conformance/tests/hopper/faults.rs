//! A fault in a kernel that no thread may leave: the launch still ends, and the bad access never happens.

use biplane::{
    Result, Simulation, Target,
    barrier::{self, Ring},
    cluster::Cluster,
    mma::Major,
    pipeline::Pipeline,
    prelude::*,
    tile::{Tile, Tiles},
    tma::{self, View},
    warpgroup::{self, Sums},
};
use biplane_conformance::{assert_mentions, failure};

/// `plan` has the number of steps, the row of each step's tile, and the band that it is multiplied as.
#[kernel]
fn gather(a: &[f16], plan: &[u32], picks: &[u32], out: &mut [f32], marks: &mut [u32]) {
    let (tiles, mut ring) = (Tiles::<f16, 64, 16, 2>::shared(), Ring::<2, 1>::new(warpgroup::PLANES));
    let (steps, thread) = (plan[0] as usize, warpgroup::thread());
    if block::thread() == 128 {
        for step in 0..steps {
            let row = 4096 / plan[1 + 2 * step] as usize;
            let (stage, full) = ring.produce(2048);
            tma::load(tiles.at(stage), a, View::new(128, 16), [row, 0], full);
        }
    }
    if warpgroup::index() == 0 {
        let pick = match picks[thread] {
            777 => panic!("thread {} is unlucky", thread),
            pick => pick as usize,
        };
        let mut sums = Sums::<f32, 64>::fill(out[pick]);
        barrier::sync::<128>(0);
        for step in 0..steps {
            let stage = ring.consume();
            sums.add_product(tiles.at(stage), Major::Row, plan[2 + 2 * step] as usize, tiles.at(stage), Major::Column);
            sums.wait::<0>();
            ring.release(stage);
        }
        sums.for_each(|row, column, sum| out[64 * row + column] = sum);
    }
    block::sync();
    marks[block::thread()] = 1;
}

/// What the threads compute after a fault is garbage, and the simulator must not stop at that. It still reports a block
/// that ends with a copy in flight, in place of the fault.
fn tolerant() -> Result<Device> {
    let device = crate::hopper();
    if device.properties().kind == biplane::DeviceKind::Card {
        return Ok(device);
    }
    let mut simulation = Simulation::default();
    (simulation.options.races, simulation.options.uninitialized) = (false, false);
    Device::simulated(Target::named("sm_90a").unwrap(), simulation)
}

#[test]
fn every_thread_goes_on_after_a_fault() -> Result<()> {
    let (device, grid) = (tolerant()?, Grid::new(1, 256));
    let (a, good_plan) = (device.upload(&[f16::ONE; 128 * 16])?, [3, 64, 0, 64, 0, 64, 0]);
    let cases: [(&[u32], u32, &str); 6] = [
        (&good_plan, 1 << 30, "the index is 1073741824"),
        (&good_plan, 777, "thread 40 is unlucky"),
        (&[3, 64, 0, 0, 0, 64, 0], 0, "divide by zero"),
        (&[3, 64, 0, 64, 1 << 20, 64, 0], 0, "no band 1048576"),
        (&[9, 64, 0, 64, 0], 0, "the len is 5"),
        (&[], 0, "the len is 0"),
    ];
    for (plan, pick, message) in cases {
        let picks: Vec<u32> = (0..128).map(|thread| if thread == 40 { pick } else { 0 }).collect();
        let (mut out, mut marks) = (device.zeros(64 * 64)?, device.zeros(256)?);
        let (picks, plan_is_empty, plan) = (device.upload(&picks)?, plan.is_empty(), device.upload(plan)?);
        assert_mentions(
            &failure(&device, grid, gather(&a, &plan, &picks, &mut out, &mut marks)),
            &["faults.rs", message],
        );
        // An idle thread passes the last barrier only if the launch was not cut short by a hang or a bad access.
        let marks = marks.to_vec()?;
        assert_eq!(marks[255], u32::from(!plan_is_empty), "{message}");
        assert!(pick == 0 || marks[40] == 0, "a thread wrote after its fault");
    }
    let (plan, picks) = (device.upload(&good_plan)?, device.zeros(128)?);
    let (mut out, mut marks) = (device.zeros(64 * 64)?, device.zeros(256)?);
    device.launch(grid, gather(&a, &plan, &picks, &mut out, &mut marks))?;
    assert_eq!((out.to_vec()?, marks.to_vec()?), (vec![48.0; 64 * 64], vec![1; 256]));
    Ok(())
}

/// Thread 0 fetches, and the second plane reads. The thread `culprit` of the grid faults when it has come to `when`.
#[kernel]
fn share(x: &[u32], out: &mut [u32], culprit: usize, when: usize) {
    let trip = |now: usize| assert!(grid::thread() != culprit || now != when, "tripped at {}", now);
    trip(0);
    let (cluster, tiles, mut ring) = (Cluster::<2>::join(), Tiles::<u32, 16, 64, 3>::shared(), Ring::<3, 2>::new(1));
    if block::thread() == 0 {
        for step in 0..out.len() / 2 {
            trip(1 + 2 * step);
            let (stage, full) = ring.produce(4096);
            trip(2 + 2 * step);
            tma::multicast(tiles.at(stage), x, View::new(x.len() / 64, 64), [step, 0], full, cluster);
        }
    }
    if plane::index() == 1 {
        for step in 0..out.len() / 2 {
            trip(1 + 2 * step);
            let stage = ring.consume();
            if plane::lane() == 0 {
                out[2 * step + cluster.rank()] = tiles.at(stage).get(15, 0);
            }
            ring.release(stage);
        }
    }
}

#[test]
fn a_cluster_waits_for_its_copies_whoever_faults_whenever() -> Result<()> {
    let (device, grid) = (tolerant()?, Grid::new(2, 64));
    let (x, mut out) = (device.upload(&(0..32 * 64).collect::<Vec<u32>>())?, device.zeros(14)?);
    for (culprit, when) in [0, 32, 64, 96].into_iter().flat_map(|culprit| (0..14).map(move |when| (culprit, when))) {
        if culprit % 64 == 0 || when % 2 == 1 {
            let error = failure(&device, grid, share(&x, &mut out, culprit, when));
            assert_mentions(&error, &[&format!("tripped at {when}")]);
        }
    }
    // The ledgers race with nothing.
    let device = crate::hopper();
    let (x, mut out) = (device.upload(&(0..32 * 64).collect::<Vec<u32>>())?, device.zeros(14)?);
    device.launch(grid, share(&x, &mut out, 1, 1))?;
    assert_eq!(out.to_vec()?, (0..14).map(|at| (15 + at / 2) * 64).collect::<Vec<_>>());
    Ok(())
}

/// Each round has a pipeline of its own, with a tensor copy and a copy by threads.
#[kernel]
fn look_up(x: &[u32], table: &[u32], out: &mut [u32], rounds: usize) {
    let (tiles, ragged) = (Tiles::<u32, 8, 32, 3>::shared(), Tiles::<u32, 8, 32, 3>::shared());
    for _ in 0..rounds {
        Pipeline::<3>::new().run(
            8,
            |step, fill| {
                fill.copy(tiles, x, View::new(8, 32), [step, 0]);
                fill.copy(ragged, x, View::new(8, 31), [step, 0]);
            },
            |_, stage| out[block::thread()] = table[tiles.at(stage).get(0, block::thread()) as usize],
        );
    }
}

#[test]
fn a_pipeline_that_faults_waits_for_its_copies() -> Result<()> {
    for device in [tolerant()?, Device::named("sim:sm_80")?] {
        for bad in [0, 5, 3 * 32, 3 * 32 + 5] {
            let x: Vec<u32> = (0..256).map(|at| if at == bad { 77 } else { 0 }).collect();
            let (x, table, mut out) = (device.upload(&x)?, device.zeros(1)?, device.zeros(32)?);
            assert_mentions(&failure(&device, Grid::new(1, 32), look_up(&x, &table, &mut out, 2)), &["index is 77"]);
        }
    }
    Ok(())
}

#[kernel]
fn store_then_pick(picks: &[u32], out: &mut [u32]) {
    let tile = Tile::<u32, 8, 32>::shared();
    tile.set(block::thread() / 32, block::thread() % 32, 1);
    tma::fence();
    block::sync();
    if block::thread() == 0 {
        tma::store(tile, out, View::new(8, 32), [0, 0]);
        assert!(picks[0] == 0, "a bad pick");
        tma::wait_for_stores::<0>();
    }
}

#[test]
fn a_thread_that_faults_waits_for_its_stores() -> Result<()> {
    let device = crate::hopper();
    let (picks, mut out) = (device.upload(&[1])?, device.zeros(256)?);
    assert_mentions(&failure(&device, Grid::new(1, 256), store_then_pick(&picks, &mut out)), &["a bad pick"]);
    Ok(())
}

#[kernel]
fn scatter(places: &[u32], out: &mut [f32]) {
    barrier::sync::<32>(0);
    let first = 4 * places[block::thread()] as usize;
    for i in 0..4 {
        out[first + i] = (first + i) as f32;
    }
}

#[test]
fn neighbouring_checks_are_merged_so_that_accesses_widen() -> Result<()> {
    let (device, grid) = (crate::hopper(), Grid::new(1, 32));
    let (places, mut out) = (device.upload(&(0..32).collect::<Vec<u32>>())?, device.zeros(126)?);
    assert_mentions(&failure(&device, grid, scatter(&places, &mut out)), &["the len is 126 but the index is 126"]);
    let code = scatter(&places, &mut out).compile(device.properties().target, grid)?.module.text();
    assert!(code.contains("store <4 x float>"), "{code}");
    Ok(())
}
