//! `cargo xtask bench`: a benchmark, with its peers and the vendors' tools in reach.

use crate::{
    programs::{Kind, Programs},
    tools,
    workspace::{Workspace, cargo},
};
use anyhow::{Result, ensure};
use biplane_inspect::Run;
use std::{env, ffi::OsString, process::Command};

/// The benchmark of every operation.
pub const SUITE: &str = "operations";
/// The benchmark in the workspace `cubecl/`.
const FIRST_CALL: &str = "first-call";

/// The first argument may name a benchmark, or `all`. Otherwise they are all the suite's.
pub fn run(workspace: &Workspace, arguments: &[OsString]) -> Result<()> {
    let targets = workspace.packages.iter().flat_map(|package| &package.targets);
    let names = targets.filter(|target| target.kind == ["bench"]).map(|target| target.name.as_str());
    let mut names = names.chain([FIRST_CALL]);
    match arguments {
        [only] if only == "all" => run_each(workspace, names),
        _ => match arguments.first().and_then(|first| names.find(|name| first == name)) {
            Some(name) => run_one(workspace, name, &arguments[1..]),
            None => run_one(workspace, SUITE, arguments),
        },
    }
}

/// A failure does not stop the others.
fn run_each<'a>(workspace: &Workspace, names: impl Iterator<Item = &'a str>) -> Result<()> {
    let fails = |name: &&str| {
        println!("\n--- {name}");
        run_one(workspace, name, &[]).inspect_err(|error| eprintln!("{name}: {error:#}")).is_err()
    };
    let failed: Vec<_> = names.filter(fails).collect();
    ensure!(failed.is_empty(), "these benchmarks failed: {}", failed.join(", "));
    Ok(())
}

fn run_one(workspace: &Workspace, name: &str, arguments: &[OsString]) -> Result<()> {
    if name == FIRST_CALL {
        return beside_cubecl(workspace, arguments);
    }
    let programs = Programs::with(workspace, &["--release", "--bench", name])?;
    let mut command = Command::new(&programs.named(Kind::Bench, name)?.path);
    if env::var_os("OUT").is_none_or(|out| out.is_empty()) {
        command.env("OUT", workspace.cache("bench")?);
    }
    // A machine with a card often has no network, and a benchmark says what it lacks.
    let do_without = |error: &anyhow::Error| eprintln!("warning: {error:#}");
    if let Ok(inspectors) = tools::inspectors(workspace).inspect_err(do_without) {
        command.envs(inspectors.variables());
    }
    if name == "nvcc" {
        if env::var_os("BIPLANE_NVCC").is_none_or(|path| path.is_empty()) {
            let folder = tools::NVCC.install(workspace).inspect_err(do_without);
            command.envs(folder.map(|folder| ("BIPLANE_NVCC", folder.join("nvidia/cu13/bin/nvcc"))));
        }
    // An interpreter that the user chose brings its own peers, and PyTorch for a card brings its own Triton.
    } else if env::var_os("BIPLANE_PYTHON").is_none_or(|path| path.is_empty()) {
        if name == SUITE && !python_has("torch") {
            command.envs(tools::peers(workspace).inspect_err(do_without).into_iter().flatten());
        } else if name != SUITE || !python_has("triton") {
            command.envs(tools::TRITON.install(workspace).inspect_err(do_without).map(|folder| ("PYTHONPATH", folder)));
        }
    }
    let status = command.args(arguments).status()?;
    ensure!(status.success(), "the benchmark failed ({status})");
    Ok(())
}

fn beside_cubecl(workspace: &Workspace, arguments: &[OsString]) -> Result<()> {
    let mut command = cargo();
    // By itself it is built without CubeCL's tests.
    command.current_dir(workspace.root.join("cubecl")).args(["run", "--release", "--package=biplane-cubecl-bench"]);
    let status = command.arg("--").args(arguments).env("CUDA_PATH", tools::nvrtc(workspace)?).status()?;
    ensure!(status.success(), "the benchmark failed ({status})");
    Ok(())
}

fn python_has(package: &str) -> bool {
    let look = format!("import importlib.util; assert importlib.util.find_spec('{package}')");
    Command::new("python3").args(["-c", &look]).collect().is_ok()
}
