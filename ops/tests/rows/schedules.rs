//! What the schedules move, by the simulator's profile. These tests open simulators, whatever `BIPLANE_DEVICE` says.

use crate::{
    cases::Matrix,
    softmax::{self, ERROR},
};
use biplane::{
    Simulation, Target,
    prelude::*,
    simulator::{Counts, SECTOR_BYTES},
    tensor::{TensorArg, TensorMutArg},
};
use biplane_ops::{
    Norm, NormBackward, Result, Rope, Targets, cross_entropy_in_place, layer_norm_backward, rms_norm, rope_in_place,
    rows::{Plan, Stage, Work},
};
use biplane_reference::{assert_close, random, rows as reference, widen};

fn simulated(target: &str, processors: u32, profile: bool) -> Result<Device> {
    let mut simulation = Simulation::default();
    (simulation.processors, simulation.options.profile) = (processors.try_into().unwrap(), profile);
    Ok(Device::simulated(Target::named(target).unwrap(), simulation)?)
}

/// Asserts that the launches so far moved little more than so many bytes, nearly all sixteen at a time, and without
/// conflicts. `cached` are the addresses of small buffers that every row reads.
#[track_caller]
fn assert_moved(device: &Device, least: usize, cached: &[u64]) -> Result<()> {
    let mut total = Counts::default();
    for (_, profile) in device.take_profiles()? {
        assert_eq!(profile.total().bank_conflicts, 0);
        profile
            .buffers
            .iter()
            .filter(|(address, _)| !cached.contains(address))
            .for_each(|(_, &counts)| total += counts);
    }
    let moved = (total.sectors * SECTOR_BYTES) as f64 / least as f64;
    assert!((1.0..=1.05).contains(&moved), "{moved} times the least bytes");
    assert!(total.wide_bytes as f64 >= 0.99 * total.bytes_used as f64, "{total:?}");
    Ok(())
}

#[test]
fn a_row_on_chip_is_read_once() -> Result<()> {
    let cases = [("gfx1100", [128, 64]), ("sm_80", [2, 128_256]), ("gfx942", [2, 128_256]), ("sm_90a", [1, 262_144])];
    for (target, shape) in cases.into_iter().chain([("sm_90a", [8, 5001]), ("gfx942", [3, 50_257])]) {
        let device = simulated(target, 1, true)?;
        softmax::check::<bf16>(&device, shape)?;
        assert_moved(&device, 4 * shape[0] * shape[1], &[])?;
    }
    Ok(())
}

#[test]
fn fused_chains_move_each_tensor_once() -> Result<()> {
    let (shape, len) = ([8, 4096], 8 * 4096);
    let device = simulated("gfx950", 1, true)?;
    let [x, mut residual, mut y] = [1, 2, 3].map(|seed| Matrix::<bf16>::random(&device, shape, seed).unwrap());
    let weight = device.upload(&random(shape[1], 4))?;
    rms_norm(&device, x.read(), y.write(), Norm::new(1e-5).weight(&weight).residual(residual.write()))?;
    assert_moved(&device, 8 * len, &[device.lend(&weight)?.address()])?;

    let (classes, mut loss) = (device.upload(&[7_i64; 8])?, device.alloc(1)?);
    cross_entropy_in_place(&device, y.write(), Targets::new(&classes), &mut loss)?;
    assert_moved(&device, 4 * len, &[])?;

    let (frequencies, positions) = (device.upload(&random(64, 5))?, device.upload(&[3; 8])?);
    rope_in_place(&device, TensorMutArg::new(&mut y.buffer, [8, 32, 128])?, Rope::new(&frequencies, &positions))?;
    assert_moved(&device, 4 * len, &[device.lend(&frequencies)?.address(), device.lend(&positions)?.address()])
}

#[test]
fn the_weights_gradient_costs_little_more_than_the_inputs() -> Result<()> {
    let (device, shape) = (simulated("sm_90a", 1, true)?, [512, 1024]);
    let [x, dy, mut dx] = [1, 2, 3].map(|seed| Matrix::<f32>::random(&device, shape, seed).unwrap());
    let mut gradient = device.alloc(shape[1])?;
    layer_norm_backward(
        &device,
        x.read(),
        dy.read(),
        dx.write(),
        NormBackward::new(1e-5).weight_gradient(&mut gradient),
    )?;
    assert_moved(&device, 12 * shape[0] * shape[1], &[])
}

#[test]
fn one_long_row_is_split_over_more_blocks_than_a_plane_has_lanes() -> Result<()> {
    let (device, shape) = (simulated("gfx1201", 32, false)?, [1, 300_001]);
    let work = Work::of(&Matrix::<f32>::blank(&device, shape)?.read());
    let schedule = Plan::choose(device.properties(), work).schedule();
    assert_eq!((schedule.stage, schedule.blocks), (Stage::Summarise, 64));
    softmax::check::<f32>(&device, shape)
}

#[test]
fn rows_may_lie_more_than_four_gibibytes_apart() -> Result<()> {
    const PITCH: usize = (1 << 31) + 8;
    let (device, row) = (simulated("gfx942", 1, false)?, random::<bf16>(24, 1));
    let (mut x, mut y) = (device.alloc(PITCH + 24)?, device.alloc(48)?);
    device.write(&mut x.slice_mut(..24), &[bf16::ZERO; 24])?;
    device.write(&mut x.slice_mut(PITCH..), &row)?;
    biplane_ops::softmax(
        &device,
        TensorArg::with_strides(&x, [2, 24], [PITCH, 1])?,
        TensorMutArg::new(&mut y, [2, 24])?,
    )?;
    let error = biplane_reference::Tolerance::rounding_to::<bf16>(ERROR.relative);
    assert_close("the far row", &y.to_vec()?[24..], &reference::softmax(&widen(&row)), error);
    Ok(())
}
