//! What the drivers are asked to do.

use crate::{ALLOCATIONS, assert_error, kernels::*, on_both, open};
use biplane_runtime::{Device, Error, Grid};
use biplane_stand_in::Failure;
use std::thread;

#[test]
fn a_launch_passes_what_the_module_takes() {
    on_both(|stand_in, _, device| {
        let (x, mut y) = (device.zeros(100)?, device.zeros(50)?);
        device.launch(Grid::new([5, 4, 3], [8, 2, 6]), axpy(0xdead_beef, &x.slice(3..), &mut y))?;
        device.launch(Grid::cover(0), constant(1, &mut y))?;
        device.sync()?;
        let addresses = [device.lend(&x)?.address(), device.lend(&y)?.address()];
        let [launched] = &stand_in.machine().launched[..] else { panic!("one launch") };
        assert_eq!((launched.blocks, launched.block, launched.cooperative), ([5, 4, 3], [8, 2, 6], false));
        assert_eq!(launched.arguments[..5], [0xdead_beef, addresses[0] + 12, 97, addresses[1], 50]);
        Ok(())
    });
}

#[test]
fn copies_and_fills_move_the_right_bytes() {
    on_both(|_, _, device| {
        let (other, values) = (device.stream()?, Vec::from_iter(0..1_500_000_u32));
        let (from, mut to) = (device.upload(&values)?, other.zeros(values.len() + 1)?);
        other.copy(&mut to.slice_mut(1..), &from)?;
        assert!(to.to_vec()? == [&[0], &values[..]].concat());
        for value in [0x0101_0101_0101_0101, 0x0102_0102_0102_0102, 0x0102_0304_0102_0304, 0x0102_0304_0506_0708_u64] {
            let (mut buffer, mut pinned) = (device.zeros(7)?, device.pinned(7)?);
            other.fill(&mut buffer.slice_mut(1..6), value)?;
            device.copy_to_host(&mut pinned, &buffer)?;
            assert_eq!(pinned.get()?, [0, value, value, value, value, value, 0]);
        }
        assert_eq!(device.upload::<u8>(&[])?.to_vec()?, []);
        Ok(())
    });
}

#[test]
fn a_report_in_the_buffer_becomes_an_error_and_is_cleared() {
    on_both(|stand_in, _, device| {
        // With `x` as long as `y`, the launch would prove every check.
        let (x, mut y) = (device.zeros(1)?, device.zeros(2)?);
        device.launch(Grid::cover(1), constant(1, &mut y))?;
        for (status, parts) in [
            (1, &["`axpy`", "src/kernels.rs:12", "length is 37", "is 4099", "thread 9 of block [8, 7, 6]"][..]),
            (77 << 32 | 1, &["cannot be read"]),
        ] {
            stand_in.machine().next_report = Some(vec![status, 9, 8, 7, 6, 37, 4099]);
            device.launch(Grid::cover(1), axpy(1, &x, &mut y))?;
            assert_error(y.to_vec(), parts);
            device.launch(Grid::cover(1), axpy(1, &x, &mut y))?;
            device.sync()?;
        }
        Ok(())
    });
}

#[test]
fn work_on_one_stream_needs_no_events_and_safe_kernels_no_report() {
    on_both(|stand_in, _, device| {
        for _ in 0..50 {
            device.launch(Grid::cover(4), constant(1, &mut device.zeros(4)?))?;
        }
        assert_eq!(stand_in.machine().calls_of("Event"), 0);
        device.sync()?;
        let machine = stand_in.machine();
        assert_eq!((machine.calls_of("DtoH"), machine.calls_of("ModuleLoad"), machine.launched.len()), (0, 1, 50));
        Ok(())
    });
}

#[test]
fn a_warm_launch_allocates_nothing() {
    on_both(|stand_in, _, device| {
        let (x, mut y) = (device.zeros(4)?, device.zeros(4)?);
        device.launch(Grid::cover(4), axpy(1, &x, &mut y))?;
        let before = ALLOCATIONS.get();
        (0..10).try_for_each(|_| device.launch(Grid::cover(4), axpy(3, &x.slice(..), &mut y)))?;
        assert_eq!(ALLOCATIONS.get(), before);
        assert_eq!(stand_in.machine().calls_of("LaunchKernel"), 11);
        Ok(())
    });
}

#[test]
fn running_out_of_memory_trims_and_then_gives_both_sizes() {
    on_both(|stand_in, _, device| {
        stand_in.machine().cards[1].memory_bytes = 1 << 20;
        device.launch(Grid::cover(1), constant(1, &mut device.zeros(150 << 10)?))?;
        let _large = device.zeros::<u8>(768 << 10)?;
        let Err(Error::OutOfMemory { requested: 300_000, free, .. }) = device.zeros::<u8>(300_000) else { panic!() };
        assert_eq!(free, device.free_bytes()?);
        assert_error(device.pinned::<u8>(1 << 40), &["host memory"]);
        assert_eq!(device.upload(&[1_u8])?.to_vec()?, [1]);
        Ok(())
    });
}

#[test]
fn a_module_that_is_refused_names_the_kernel_and_gives_the_log() {
    on_both(|stand_in, vendor, device| {
        let mut out = device.zeros(1)?;
        let card = stand_in.machine().cards[1].clone();
        stand_in.machine().cards[1].capability = [8, 0];
        stand_in.machine().cards[1].architecture = "gfx90a".into();
        let detail = if vendor == "cuda" { "cannot run sm_90a" } else { "error 209" };
        assert_error(device.launch(Grid::cover(1), constant(1, &mut out)), &["`constant`", vendor, detail]);
        stand_in.machine().cards[1] = card;
        if vendor == "cuda" {
            stand_in.machine().failure = Some(Failure::Of("cuModuleLoadDataEx", 222));
            assert_error(device.launch(Grid::cover(1), constant(1, &mut out)), &["too old"]);
        }
        device.launch(Grid::cover(1), constant(1, &mut out))
    });
}

#[test]
fn resources_are_the_driver_s() {
    on_both(|stand_in, _, device| {
        let used = device.resources(Grid::new(1, 128), constant(1, &mut device.zeros(1)?))?;
        assert_eq!((used.registers, used.spilled_bytes, used.shared_bytes), (Some(24), Some(8), 512));
        assert_eq!((used.blocks_per_processor, stand_in.machine().calls_of("Launch")), (16, 0));
        Ok(())
    });
}

#[test]
fn a_replay_is_one_call_and_a_new_scalar_one_more() {
    on_both(|stand_in, _, device| {
        let (x, mut y, mut graph) = (device.zeros(1)?, device.zeros(1)?, device.graph());
        let nodes = [1, 3, 5].map(|a| graph.launch(Grid::new([2, 3], [4, 5]), axpy(a, &x, &mut y)).unwrap());
        drop((x, y));
        device.trim()?;
        device.replay(&mut graph)?;
        graph.set_scalar(nodes[1], "a", 9_u32)?;
        device.replay(&mut graph)?;
        device.replay(&mut graph)?;
        let counts =
            ["Instantiate", "GraphLaunch", "SetParams", "LaunchKernel"].map(|part| stand_in.machine().calls_of(part));
        assert_eq!(counts, [1, 3, 1, 0]);
        device.stream()?.replay(&mut graph)?;
        device.sync()?;
        let launched = stand_in.machine().launched.clone();
        assert!(launched.iter().map(|launch| launch.arguments[0]).eq([1, 3, 5, 1, 9, 5, 1, 9, 5, 1, 9, 5]));
        assert_eq!((launched[4].blocks, launched[4].block), ([2, 3, 1], [4, 5, 1]));
        assert_ne!(launched[0].arguments[5], launched[11].arguments[5], "each stream has its own report");
        device.replay(&mut graph)
    });
}

#[test]
fn a_graph_that_changes_for_ever_takes_no_more_and_more_memory() {
    on_both(|stand_in, vendor, device| {
        let (x, mut y, mut graph) = (device.zeros(1)?, device.zeros(1)?, device.graph());
        let node = graph.launch(Grid::cover(1), axpy(1, &x, &mut y))?;
        for a in 0..9000_u32 {
            graph.set_scalar(node, "a", 2 * a + 1)?;
            device.replay(&mut graph)?;
        }
        device.sync()?;
        let machine = stand_in.machine();
        assert_eq!(machine.calls_of("Instantiate"), if vendor == "hip" { 2 } else { 1 });
        assert_eq!(machine.launched.last().unwrap().arguments[0], 17_999);
        Ok(())
    });
}

#[test]
fn cards_copy_directly_and_keep_the_source_until_they_have() {
    on_both(|stand_in, vendor, device| {
        let other = open(stand_in, vendor, 0)?;
        let (mut from, mut to, mut back) = (other.upload(&[1, 2, 3])?, device.zeros::<u32>(3)?, other.zeros(3)?);
        device.copy_from_peer(&mut to, &from)?;
        other.fill(&mut from, 9)?;
        drop(from);
        other.sync()?;
        other.trim()?;
        other.copy_from_peer(&mut back, &to)?;
        drop((to, device));
        assert_eq!(back.to_vec()?, [1, 2, 3]);
        assert_eq!(["MemcpyPeer", "EnablePeer"].map(|part| stand_in.machine().calls_of(part)), [2, 2]);

        // Access is already on; and the simulator is nobody's peer.
        let (again, simulated) = (open(stand_in, vendor, 1)?, Device::named("sim:sm_80")?);
        let (mut copy, mut last) = (again.alloc(3)?, simulated.alloc(3)?);
        again.copy_from_peer(&mut copy, &back)?;
        simulated.copy_from_peer(&mut last, &copy)?;
        assert_eq!(last.to_vec()?, [1, 2, 3]);
        Ok(())
    });
}

#[test]
fn threads_come_and_go_without_piling_up_streams() {
    on_both(|stand_in, _, device| {
        let shared = device.upload(&[1; 64])?;
        let work = || {
            let mut own = device.zeros(64)?;
            for _ in 0..20 {
                device.launch(Grid::cover(64), axpy(1, &shared, &mut device.upload(&[2; 64])?))?;
                device.copy(&mut own, &shared)?;
            }
            own.to_vec()
        };
        for _ in 0..5 {
            thread::scope(|scope| {
                let threads = [(); 8].map(|()| scope.spawn(work));
                threads.into_iter().for_each(|thread| assert_eq!(thread.join().unwrap().unwrap(), [1; 64]));
            });
        }
        assert!(stand_in.machine().calls_of("StreamCreate") <= 9);
        Ok(())
    });
}

#[test]
fn a_kernel_with_a_grid_barrier_is_launched_cooperatively_if_it_fits() {
    on_both(|stand_in, vendor, device| {
        // A compute unit of CDNA is sure to hold only 24 of its 32 waves.
        let (mut data, mut graph, most) = (device.zeros(1)?, device.graph(), if vendor == "hip" { 9 } else { 12 });
        assert_error(device.launch(Grid::new(13, 512), rotate(0, &mut data)), &["13 blocks", &format!("holds {most}")]);
        device.launch(Grid::new(most, 512), rotate(0, &mut data))?;
        graph.launch(Grid::new(most, 512), rotate(0, &mut data))?;
        graph.launch(Grid::new(13, 512), constant(0, &mut data))?;
        device.replay(&mut graph)?;
        device.sync()?;
        assert!(stand_in.machine().launched.iter().map(|launch| launch.cooperative).eq([true, true, false]));
        Ok(())
    });
}
