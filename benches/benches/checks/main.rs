//! What bounds checks cost, in machine instructions: checked kernels beside their `get_unchecked` twins.
//!
//! With `--listing` it also prints each hot path.

mod kernels;

use anyhow::{Context, Result, ensure};
use biplane::{Call, prelude::*};
use biplane_inspect::{HotPath, MachineCode, Tools};
use biplane_report::{Aim, Status};
use std::{env, fs};

/// The aim: no more instructions than this outside loops for each check that remains, and none in them.
const PER_CHECK: usize = 3;
const SIDE: usize = 4096;

struct Compiled {
    code: MachineCode,
    path: HotPath,
    checks: usize,
}

impl Compiled {
    fn new(device: &Device, grid: Grid, call: &Call<'_>, cautious: bool) -> Result<Self> {
        let compilation = if cautious { Call::compile_cautious } else { Call::compile }(call, device.target(), grid)?;
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("kernel").with_extension(compilation.object.extension());
        fs::write(&file, compilation.object.bytes())?;
        let code = Tools::from_env().machine_code(&file)?;
        let path = code.hot_path().context("the kernel has no way through all its accesses")?;
        if env::args().any(|arg| arg == "--listing") {
            for (name, part) in
                [("outside", &path.outside)].into_iter().chain(path.loops.iter().map(|body| ("loop", body)))
            {
                part.iter().for_each(|&at| println!("{name:8}{at:5}  {}", code.instructions[at].text));
            }
            println!();
        }
        Ok(Self { code, path, checks: compilation.ir.checks().len() })
    }

    fn in_loops(&self) -> usize {
        self.path.loops.iter().map(Vec::len).sum()
    }
}

fn compare(
    name: &str,
    device: &Device,
    cautious: bool,
    mut compile: impl FnMut(bool) -> Result<Compiled>,
) -> Result<()> {
    let (checked, unchecked) = (compile(true)?, compile(false)?);
    ensure!(unchecked.checks == 0, "the unchecked {name} has checks");
    let pair = |measure: fn(&Compiled) -> usize| format!("{} / {}", measure(&checked), measure(&unchecked));
    let met = checked.in_loops() <= unchecked.in_loops()
        && checked.path.outside.len() <= unchecked.path.outside.len() + PER_CHECK * checked.checks;
    let counts = |side: &Compiled| format!("{} in loops, {} outside", side.in_loops(), side.path.outside.len());
    let aim = Aim {
        work: format!(
            "Bounds checks of {name} for {}, {}",
            device.target(),
            if cautious { "fallback" } else { "as launched" }
        ),
        ours: counts(&checked),
        peer: format!("unchecked {}", counts(&unchecked)),
        wanted: format!("at most {} more, all outside", PER_CHECK * checked.checks),
        status: Status::of(met),
    };
    println!(
        "{name:10} {:7} {:>6} {:>11} {:>11} {:>11}  {}",
        device.target().name,
        checked.checks,
        pair(Compiled::in_loops),
        pair(|compiled| compiled.path.outside.len()),
        pair(|compiled| compiled.code.registers as usize),
        aim.record()?
    );
    Ok(())
}

fn main() -> Result<()> {
    println!("Instructions on the hot path, checked / unchecked.\n\nAs launched:");
    table(false)?;
    println!("\nThe fallback, for launches whose checks the host cannot settle:");
    table(true)
}

fn table(cautious: bool) -> Result<()> {
    println!(
        "{:10} {:7} {:>6} {:>11} {:>11} {:>11}  aim",
        "kernel", "target", "checks", "in loops", "outside", "registers"
    );
    for name in ["sim:sm_90a", "sim:gfx942"] {
        let device = &Device::named(name)?;
        let (x, halves, mut y) = (device.zeros(SIDE * SIDE)?, device.zeros(SIDE * SIDE)?, device.zeros(SIDE * SIDE)?);
        let width = device.plane_width();
        compare("saxpy", device, cautious, |checked| {
            Compiled::new(device, Grid::new(1024, 256), &kernels::saxpy(2.0, &x, &mut y, checked), cautious)
        })?;
        compare("softmax", device, cautious, |checked| {
            Compiled::new(device, Grid::new(SIDE, width), &kernels::softmax(&x, &mut y, SIDE, checked), cautious)
        })?;
        compare("transpose", device, cautious, |checked| {
            Compiled::new(
                device,
                Grid::new([SIDE / 32; 2], [32, 8]),
                &kernels::transpose(&x, &mut y, SIDE, SIDE, checked),
                cautious,
            )
        })?;
        compare("product", device, cautious, |checked| {
            Compiled::new(
                device,
                Grid::new([SIDE / 64; 2], 4 * width),
                &kernels::product(&halves, &halves, &mut y, SIDE, SIDE, checked),
                cautious,
            )
        })?;
    }
    Ok(())
}
