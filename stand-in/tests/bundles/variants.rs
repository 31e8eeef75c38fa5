//! Which variant a launch gets, and that all which a compiled kernel can do works from a bundle too.

use crate::{
    assert_clean, assert_error, bundle, card,
    kernels::{gather, list_saxpy, move_tile, saxpy},
    loads, recipe, simulator,
};
use biplane::{
    Result, Simulation, Target, asm,
    bundle::sizes,
    pipeline,
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
    tile::Tile,
};
use biplane_stand_in::StandIn;
use std::sync::{Arc, Mutex};

#[test]
fn each_launch_gets_the_most_specialised_variant_that_holds() -> Result<()> {
    let bundle = bundle(&["sm_80", "gfx1100"], list_saxpy)?;
    for target in ["sm_80", "gfx1100"] {
        let mut simulation = Simulation::default();
        simulation.options.profile = true;
        let device = Device::simulated(Target::named(target).unwrap(), simulation)?.with_only_bundle(&bundle)?;
        let x = device.upload(&Vec::from_iter((0..600).map(|i| i as f32)))?;
        for (start, len, blocks, is_wide) in
            [(0, 256, [1, 1], true), (4, 512, [2, 1], true), (1, 256, [1, 1], false), (3, 12, [1, 1], false)]
        {
            let mut y = device.upload(&vec![1.0; len])?;
            device.launch(Grid::new(blocks, 64), saxpy(2.0, &x.slice(start..start + len), &mut y))?;
            assert_eq!(y.to_vec()?, Vec::from_iter((start..start + len).map(|i| 2.0 * i as f32 + 1.0)));
            let has_wide = device.take_profiles()?[0].1.total().wide_bytes > 0;
            // AMD's wide accesses need no alignment.
            assert_eq!(has_wide, is_wide || target == "gfx1100", "{len} from {start} on {target}");
        }
        // The host's check fails, so threads make theirs.
        device.launch(Grid::new(1, 64), saxpy(2.0, &x.slice(..240), &mut device.zeros(256)?))?;
        assert_error(device.sync(), &["kernel `saxpy` faulted at", "kernels.rs:", "240"]);
    }
    Ok(())
}

#[test]
fn streams_and_graphs_have_their_devices_bundle_and_share_its_code() -> Result<()> {
    let (bundle, stand_in) = (bundle(&["sm_90a", "gfx942"], list_saxpy)?, StandIn::load());
    for (name, before) in [("cuda:0", 0), ("hip:0", 2)] {
        let plain = card(&stand_in, name)?;
        let device = plain.with_only_bundle(&bundle)?;
        let (x, mut y, grid) = (plain.zeros(300)?, plain.zeros(256)?, Grid::new(1, 64));
        device.stream()?.launch(grid, saxpy(1.0, &x.slice(..256), &mut y))?;
        // Three sets of facts that only the general variant takes.
        device.graph().launch(grid, saxpy(1.0, &x.slice(1..), &mut y))?;
        let mut graph = device.capture(|stream| stream.launch(grid, saxpy(1.0, &x.slice(2..258), &mut y)))?;
        plain.capture(|stream| stream.with_only_bundle(&bundle)?.launch(grid, saxpy(1.0, &x.slice(4..), &mut y)))?;
        plain.replay(&mut graph)?;
        plain.sync()?;
        assert_eq!(loads(&stand_in), before + 2);

        let other = Grid::new(1, 128);
        let parts = ["`saxpy`", "blocks of [64, 1, 1], and not of [128, 1, 1]"];
        assert_error(device.stream()?.launch(other, saxpy(1.0, &x, &mut y)), &parts);
        assert_error(device.capture(|stream| stream.device().launch(other, saxpy(1.0, &x, &mut y))), &parts);
        assert_error(device.resources(other, saxpy(1.0, &x, &mut y)), &parts);
        let (table, mut out) = (plain.zeros(1)?, plain.zeros(1)?);
        assert_error(device.launch(grid, gather(&table, &table, &mut out, false)), &["`gather`", "bundle has saxpy"]);
    }
    assert_eq!(stand_in.machine().launched.len(), 4);
    assert_clean(&stand_in);
    Ok(())
}

#[test]
fn prints_and_faults_keep_their_text() -> Result<()> {
    let run = |device: &Device, picks: &[u32]| {
        let (table, mut out) = (device.upload(&[7, 255])?, device.alloc(picks.len())?);
        device.launch(Grid::new(1, 32), gather(&table, &device.upload(picks)?, &mut out, true))?;
        device.sync()
    };
    let device = simulator("sm_80", &bundle(&["sm_80"], |device| run(device, &[0]))?)?;
    let printed = Arc::new(Mutex::new(String::new()));
    let sink = printed.clone();
    device.on_print(move |_, text| sink.lock().unwrap().push_str(text));
    run(&device, &[1, 0])?;
    assert_eq!(*printed.lock().unwrap(), "  0xff\n   0x7\n");
    assert_error(run(&device, &[9]), &["kernels.rs:", "the len is 2 but the index is 9"]);
    Ok(())
}

#[test]
fn a_kernel_that_needs_alignment_says_so_and_takes_other_sizes() -> Result<()> {
    let run = |device: &Device, shape: [usize; 2], start: usize| {
        let len = shape[0] * shape[1];
        let (x, mut y) = (device.upload(&Vec::from_iter(0..(start + len) as u32))?, device.zeros(len)?);
        let x = x.slice(start..);
        let (from, to) = (TensorArg::new(&x, shape)?, TensorMutArg::new(&mut y, shape)?);
        device.launch(Grid::new(1, 32), move_tile(from, to))?;
        y.to_vec()
    };
    let mut recipe = recipe(&["sm_90a"])?;
    recipe.list(|device| run(device, [4, 32], 0).map(drop))?;
    let built = recipe.build()?;
    assert!(matches!(&built.notes[..], [note] if note.contains("`move_tile` takes only launches as aligned")));
    assert!(!built.bundle.entry_points()?[0].is_general);
    let device = simulator("sm_90a", &built.bundle)?;
    assert_eq!(run(&device, [4, 20], 0)?, Vec::from_iter(0..80));
    assert_eq!(run(&device, [7, 12], 4)?, Vec::from_iter(4..88));
    assert_error(run(&device, [4, 20], 1), &["`move_tile`", "each variant assumes", "is a multiple of 16"]);
    Ok(())
}

#[kernel]
fn whereabouts(out: &mut [u32]) {
    out[0] = if asm::is_simulated() { 1 } else { 2 };
}

#[kernel]
fn relay(cells: &mut [u32], mut scratch: block::SharedSlice<u32>) {
    scratch[0] = block::index() as u32 + 5;
    cells[block::index()] = scratch[0];
    grid::sync();
    cells[2 + block::index()] = cells[1 - block::index()];
}

#[test]
fn the_simulator_gets_its_own_code_where_that_differs_and_grids_still_meet() -> Result<()> {
    let run = |device: &Device| {
        let (mut out, mut cells) = (device.zeros(1)?, device.zeros(4)?);
        device.launch(Grid::new(1, 1), whereabouts(&mut out))?;
        device.launch(Grid::new(2, 1), relay(&mut cells, block::SharedSlice::new(3)))?;
        Ok([out.to_vec()?, cells.to_vec()?].concat())
    };
    let (bundle, stand_in) = (bundle(&["sm_90a"], |device| run(device).map(drop))?, StandIn::load());
    assert_eq!(run(&simulator("sm_90a", &bundle)?)?, [1, 5, 6, 6, 5]);
    run(&card(&stand_in, "cuda:0")?.with_only_bundle(&bundle)?)?;
    let launched = Vec::from_iter(stand_in.machine().launched.iter().map(|each| (each.cooperative, each.shared_bytes)));
    assert_eq!(launched, [(false, 0), (true, 12)]);
    assert_clean(&stand_in);
    Ok(())
}

#[kernel]
fn stage(from: &[u32], to: &mut [u32]) {
    let (tile, row) = (Tile::<u32, 8, 32>::shared(), block::thread());
    tile.start_copy::<4>(row, 0, from, row, true);
    pipeline::commit_copies();
    pipeline::wait_for_copies::<0>();
    to[row] = tile.read_run::<4>(row, 0).get(0);
}

#[test]
fn a_kernel_that_starts_its_own_copies_takes_any_alignment() -> Result<()> {
    let run = |device: &Device, start: u32, len: u32| {
        let (x, mut y) = (device.upload(&Vec::from_iter(0..start + len))?, device.zeros(8)?);
        device.launch(Grid::new(1, 8), stage(&x.slice(start as usize..), &mut y))?;
        y.to_vec()
    };
    let bundle = bundle(&["sm_80"], |device| run(device, 0, 32).map(drop))?;
    assert!(bundle.entry_points()?[0].is_general);
    let mut simulation = Simulation::default();
    simulation.options.profile = true;
    let device = Device::simulated(Target::named("sm_80").unwrap(), simulation)?.with_only_bundle(&bundle)?;
    for (start, len, is_wide) in [(0, 32, true), (4, 33, true), (1, 32, false), (2, 35, false)] {
        assert_eq!(run(&device, start, len)?, Vec::from_iter((start..).step_by(4).take(8)));
        assert_eq!(device.take_profiles()?[0].1.total().wide_bytes > 0, is_wide, "{len} from {start}");
    }
    Ok(())
}

/// The copy engine needs alignment by its nature, so the compiler refuses some launches too.
#[test]
fn a_kernel_with_tensor_copies_takes_just_the_launches_that_the_compiler_takes() -> Result<()> {
    let launch = |device: &Device, start: usize, shape: [usize; 2], blocks: [u32; 2]| {
        let (x, mut y) = (device.alloc(start + shape[0] * shape[1])?, device.alloc(shape[0] * shape[1])?);
        let x = x.slice(start..);
        device.launch(Grid::new(blocks, 32), move_tile(TensorArg::new(&x, shape)?, TensorMutArg::new(&mut y, shape)?))
    };
    let stand_in = StandIn::load();
    let compiling = card(&stand_in, "cuda:0")?;
    let bundled = compiling.with_only_bundle(&bundle(&["sm_90a"], |device| launch(device, 0, [16, 32], [1, 1]))?)?;
    let cases = [(4, [7, 12], [1, 1]), (8, [3, 24], [2, 3]), (0, [9, 33], [1, 1]), (1, [16, 32], [1, 1])];
    let taken = |device: &Device| cases.map(|(start, shape, blocks)| launch(device, start, shape, blocks).is_ok());
    assert_eq!(taken(&bundled), taken(&compiling));
    assert!(matches!(taken(&bundled), [true, true, _, false]));
    Ok(())
}

#[test]
fn many_cases_share_one_variant_for_what_they_have_in_common() -> Result<()> {
    let run = |device: &Device, len: usize| {
        let (x, mut y) = (device.upload(&vec![3.0; len])?, device.upload(&vec![1.0; len])?);
        device.launch(Grid::new(len.div_ceil(256), 64), saxpy(2.0, &x, &mut y)).map(|()| y)
    };
    let (mut each, mut common) = (recipe(&["sm_80"])?, recipe(&["sm_80"])?);
    each.list(|device| [16, 8, 4].into_iter().try_for_each(|len| run(device, len).map(drop)))?;
    common.list_all([16, 8, 4], |device, len| run(device, len).map(drop))?;
    let [each, common] = [each.build()?.bundle, common.build()?.bundle];
    assert_eq!(each.entry_points()?[0].variants, common.entry_points()?[0].variants + 2);

    let mut simulation = Simulation::default();
    simulation.options.profile = true;
    let device = Device::simulated(Target::named("sm_80").unwrap(), simulation)?.with_only_bundle(&common)?;
    for len in [4, 300, 512] {
        assert_eq!(run(&device, len)?.to_vec()?, vec![7.0; len]);
        assert!(device.take_profiles()?[0].1.total().wide_bytes > 0, "{len}");
    }
    Ok(())
}

#[test]
fn sizes_stand_for_a_range() {
    assert_eq!(sizes(3..=6), [3, 4, 5, 6]);
    assert_eq!(sizes(8100..=8300), [8100, 8128, 8192, 8193, 8194, 8196, 8200, 8208, 8224, 8256, 8300]);
    assert_eq!(sizes(0..=usize::MAX).len(), 4096 + 52 * 32 * 8 + 1);
}
