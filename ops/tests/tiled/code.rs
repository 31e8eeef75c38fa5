//! The code that configurations compile to. These tests are of simulated targets, whatever device is named.

use crate::{
    cases::{Case, matmul, small},
    choices::card,
    convolutions::convolution,
};
use biplane::{Compilation, Simulation, Target, prelude::*};
use biplane_ops::{
    Result,
    tiled::{self, At, Config, Instruction, Order, Output, Task},
};
use std::collections::HashSet;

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

/// The bank conflicts of the chosen configuration of a large product, on one tile with so many steps.
fn conflicts(target: &str, majors: &str, config: &Config, steps: usize) -> Result<u64> {
    let device = simulated(target, true)?;
    let case = matmul([16, 16, steps * config.tile[2]], majors, 0);
    case.check(&device, &|_| config.clone())?;
    Ok(device.take_profiles()?.iter().map(|(_, profile)| profile.total().bank_conflicts).sum())
}

/// `cargo xtask verify product` reads the machine code of these kernels, which is why each has a test of its own.
fn large(target: &str, majors: &str) -> Result<()> {
    let (device, chosen) = (simulated(target, false)?, std::cell::OnceCell::new());
    let pick = |task: &Task| chosen.get_or_init(|| task.choose(&card(target)).unwrap()).clone();
    for kernel in compile(&device, &matmul([8192; 3], majors, 0), false, &pick)? {
        assert!(kernel.ir.checks().is_empty(), "{:?}", kernel.ir.checks());
    }
    let config = chosen.get().unwrap();
    println!("{config}");
    if std::env::var_os("BIPLANE_DUMP").is_none() {
        assert_eq!(
            conflicts(target, majors, config, 1)?,
            conflicts(target, majors, config, 2)?,
            "a step has bank conflicts"
        );
    }
    Ok(())
}

#[test]
fn large_sm_90a_along_has_no_checks_or_conflicts() -> Result<()> {
    large("sm_90a", "NTN")
}

#[test]
fn large_sm_90a_across_has_no_checks_or_conflicts() -> Result<()> {
    large("sm_90a", "NNN")
}

#[test]
fn large_gfx942_along_has_no_checks_or_conflicts() -> Result<()> {
    large("gfx942", "NTN")
}

#[test]
fn large_gfx942_across_has_no_checks_or_conflicts() -> Result<()> {
    large("gfx942", "NNN")
}

#[test]
fn a_fused_bias_leaves_no_check() -> Result<()> {
    for target in ["sm_90a", "gfx942"] {
        let device = simulated(target, false)?;
        for kernel in compile(&device, &matmul([1000, 1000, 256], "NTN", 0), true, &|task| small(&device, task))? {
            assert!(kernel.ir.checks().is_empty(), "{target}: {:?}", kernel.ir.checks());
        }
    }
    Ok(())
}
