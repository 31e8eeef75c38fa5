//! The code that configurations compile to. These tests are of simulated targets of their own.

use crate::{
    cases::{Case, matmul, small},
    choices::{card, task},
    convolutions::convolution,
};
use biplane::{Compilation, Simulation, Target, prelude::*};
use biplane_ops::{
    Result,
    tiled::{self, At, Config, Instruction, Order, Output, Task},
};
use std::collections::HashSet;

/// Says so, if another device is named: a run on each device then compiles these kernels only once.
fn skips(target: &str) -> bool {
    let skips = std::env::var("BIPLANE_DEVICE").is_ok_and(|name| !name.is_empty() && name != format!("sim:{target}"));
    if skips {
        println!("skipped: this needs sim:{target}");
    }
    skips
}

fn simulated(target: &str, profile: bool) -> Result<Device> {
    let mut simulation = Simulation::default();
    simulation.options.profile = profile;
    Ok(Device::simulated(Target::named(target).unwrap(), simulation)?)
}

/// The kernels of a bf16 product, perhaps with a bias and an activation. Nothing is run.
fn compile(device: &Device, case: &Case, fused: bool, pick: &dyn Fn(&Task) -> Config) -> Result<Vec<Compilation>> {
    let (factor, mut result) = (device.alloc::<bf16>(1 << 26)?, device.alloc::<bf16>(1 << 26)?);
    let (plain, bias) = (tiled::operand(&factor), device.alloc::<f32>(case.problem.sizes()[2])?);
    let graph = device.capture(|stream| {
        let finish = fuse!([bias: &[f32] = &bias] |sum: f32, at: At| bf16::from_f32((sum + bias[at.column]).max(0.0)));
        match fused {
            true => case.run(stream, plain, plain, Output::fused(&mut result, finish), pick).map(drop),
            false => case.run(stream, plain, plain, tiled::output::<f32, bf16>(&mut result), pick).map(drop),
        }
    })?;
    Ok(graph.compilations().collect::<biplane::Result<_>>()?)
}

#[test]
fn each_option_changes_the_code() -> Result<()> {
    if skips("sm_80") {
        return Ok(());
    }
    let (device, case) = (simulated("sm_80", false)?, convolution(24, 40, true));
    let changes: [fn(&mut Config); 11] = [
        |_| {},
        |config| config.tile[1] = 16,
        |config| config.planes = [1, 2],
        |config| config.instruction = Instruction::Matrix("vmma_f32_16x8x32_bf16".into()),
        |config| config.stages = 2,
        |config| config.split_k = 2,
        |config| config.prefetch = false,
        |config| config.avoid_bank_conflicts = false,
        |config| config.implicit_gemm = false,
        |config| config.order = Order::Plain,
        |config| config.order = Order::Transposed,
    ];
    let mut seen = HashSet::new();
    for (index, change) in changes.into_iter().enumerate() {
        let kernels = compile(&device, &case, false, &|task| {
            let mut config = Config { tile: [32, 32, 32], planes: [2, 1], stages: 1, ..small(&device, task) };
            change(&mut config);
            config
        })?;
        let code: Vec<_> = kernels.iter().map(|kernel| kernel.ir.to_string()).collect();
        assert!(seen.insert(code), "change {index} gives the code of an earlier one");
    }
    Ok(())
}

/// The kernels that a card gets for 8192³. `cargo xtask verify product` reads their machine code.
fn large(target: &str, majors: &str) -> Result<Vec<Compilation>> {
    compile(&simulated(target, false)?, &matmul([8192; 3], majors, 0), false, &|task| {
        task.choose(&card(target)).unwrap()
    })
}

fn has_no_checks(target: &str, majors: &str) -> Result<()> {
    if skips(target) {
        return Ok(());
    }
    let kernels = large(target, majors)?;
    assert!(kernels.len() == 1 && kernels[0].ir.checks().is_empty(), "{:?}", kernels[0].ir.checks());
    // Warpgroups and copy engines meet no bank twice in tiles with the widest swizzle.
    assert!(kernels[0].ir.tensor_maps.iter().all(|map| map.to_string().ends_with("swizzle 128")));
    Ok(())
}

/// A further step, on one tile, adds requests to shared memory but no conflicts. Those of warpgroups and copy engines
/// are not counted.
fn has_no_conflicts(target: &str, majors: &str) -> Result<()> {
    if skips(target) {
        return Ok(());
    }
    let (device, config) = (simulated(target, true)?, task([8192; 3], majors).choose(&card(target))?);
    let counts = |steps: usize| {
        matmul([16, 16, steps * config.tile[2]], majors, 0).check(&device, &|_| config.clone())?;
        Result::<_>::Ok(device.take_profiles()?[0].1.total())
    };
    let (short, long) = (counts(1)?, counts(2)?);
    assert_eq!(short.bank_conflicts, long.bank_conflicts, "{config}");
    if config.instruction != Instruction::Warpgroup {
        assert!(long.shared_requests > short.shared_requests);
        assert_eq!(long.wide_bytes, long.bytes_used, "some loads or stores are narrow");
    }
    Ok(())
}

#[test]
fn large_sm_90a_along_has_no_checks() -> Result<()> {
    has_no_checks("sm_90a", "NTN")
}

#[test]
fn large_sm_90a_across_has_no_checks() -> Result<()> {
    has_no_checks("sm_90a", "NNN")
}

#[test]
fn large_gfx942_along_has_no_checks() -> Result<()> {
    has_no_checks("gfx942", "NTN")
}

#[test]
fn large_gfx942_across_has_no_checks() -> Result<()> {
    has_no_checks("gfx942", "NNN")
}

#[test]
fn large_products_have_no_conflicts() -> Result<()> {
    ["sm_90a", "gfx942"]
        .iter()
        .try_for_each(|target| ["NTN", "NNN"].iter().try_for_each(|majors| has_no_conflicts(target, majors)))
}

#[test]
fn a_fused_bias_leaves_no_check() -> Result<()> {
    for target in ["sm_90a", "gfx942"].into_iter().filter(|target| !skips(target)) {
        let device = simulated(target, false)?;
        for kernel in compile(&device, &matmul([1000, 1000, 256], "NTN", 0), true, &|task| small(&device, task))? {
            assert!(kernel.ir.checks().is_empty(), "{target}: {:?}", kernel.ir.checks());
        }
    }
    Ok(())
}
