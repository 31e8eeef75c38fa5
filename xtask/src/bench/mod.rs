//! `cargo xtask bench`: the benchmarks, with their peers and the vendors' tools in reach.

mod code;
mod summary;

use crate::{
    programs::{Kind, Programs},
    tools,
    workspace::{self, Workspace, cargo},
};
use anyhow::{Result, ensure};
use biplane_inspect::Run;
use biplane_report::{Aim, FIGURES_VARIABLE};
use std::{env, ffi::OsString, fs, path::PathBuf, process::Command};

/// The benchmark of every operation.
pub const SUITE: &str = "operations";
/// The benchmark in the workspace `cubecl/`.
const CUBECL: &str = "cubecl";
/// The step of `verify` that counts the large product's loop beside Triton's.
const PRODUCT: &str = "product";

/// With no arguments, all of them. The first may name one; otherwise they are all the suite's.
pub fn run(workspace: &Workspace, arguments: &[OsString]) -> Result<()> {
    let targets = workspace.packages.iter().flat_map(|package| &package.targets);
    let names = targets.filter(|target| target.kind == ["bench"]).map(|target| target.name.as_str());
    let mut names: Vec<_> = names.chain([PRODUCT, CUBECL]).collect();
    // What users come for goes first, and the longest last.
    names.sort_by_key(|&name| (name != SUITE, name == "build_time"));
    let Some((first, rest)) = arguments.split_first() else { return run_all(workspace, &names) };
    // `product` is also a word in the names of the suite's cases.
    match names.iter().find(|&name| first == name && *name != PRODUCT) {
        Some(name) => finish(command(workspace, name)?.args(rest)),
        None => finish(command(workspace, SUITE)?.args(arguments)),
    }
}

/// A failure does not stop the others.
fn run_all(workspace: &Workspace, names: &[&str]) -> Result<()> {
    let (folder, mut failed) = (reports(workspace)?, Vec::new());
    let (figures, table) = (folder.join("figures.jsonl"), folder.join("aims.md"));
    fs::create_dir_all(&folder).and_then(|()| fs::write(&figures, ""))?;
    for (name, number) in names.iter().zip(1..) {
        println!("\n--- {name} ({number} of {})", names.len());
        let ran = command(workspace, name).and_then(|mut command| finish(command.env(FIGURES_VARIABLE, &figures)));
        failed.extend(ran.inspect_err(|error| eprintln!("{name}: {error:#}")).err().map(|_| *name));
    }
    let mut aims = Aim::among(&fs::read_to_string(figures)?);
    aims.extend(code::aims(workspace)?);
    let summary = summary::of(&aims);
    println!("\n{summary}The table is also in {}.", table.display());
    fs::write(table, summary)?;
    ensure!(failed.is_empty(), "these benchmarks failed, so their aims may be missing: {}", failed.join(", "));
    Ok(())
}

fn finish(benchmark: &mut Command) -> Result<()> {
    let status = benchmark.status()?;
    ensure!(status.success(), "the benchmark failed ({status})");
    Ok(())
}

fn given(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn reports(workspace: &Workspace) -> Result<PathBuf> {
    Ok(std::path::absolute(given("OUT").map_or_else(|| workspace.cache("bench"), Ok)?)?)
}

/// Builds a benchmark, and installs what it is compared with.
fn command(workspace: &Workspace, name: &str) -> Result<Command> {
    // A machine with a card often has no network, and a benchmark says what it lacks.
    let do_without = |error: &anyhow::Error| eprintln!("warning: {error:#}");
    if name == PRODUCT {
        let mut verify = workspace::command(env::current_exe()?);
        verify.args(["verify", PRODUCT]);
        return Ok(verify);
    }
    if name == CUBECL {
        let mut cargo = cargo();
        // By itself it is built without CubeCL's tests.
        cargo.current_dir(workspace.root.join(CUBECL)).args([
            "run",
            "--release",
            "--package=biplane-cubecl-bench",
            "--",
        ]);
        cargo.envs(tools::nvrtc(workspace).inspect_err(do_without).map(|folder| ("CUDA_PATH", folder)));
        return Ok(cargo);
    }
    let programs = Programs::with(workspace, &["--release", "--bench", name])?;
    let mut command = Command::new(&programs.named(Kind::Bench, name)?.path);
    command.env("OUT", reports(workspace)?);
    if let Ok(inspectors) = tools::inspectors(workspace).inspect_err(do_without) {
        command.envs(inspectors.variables());
    }
    match name {
        "nvcc" | "maths" if given("BIPLANE_NVCC").is_none() => {
            let folder = tools::NVCC.install(workspace).inspect_err(do_without);
            command.envs(folder.map(|folder| ("BIPLANE_NVCC", folder.join("nvidia/cu13/bin/nvcc"))))
        }
        // Its peer compiles too.
        "simulator" => command.env("BIPLANE_CACHE", "off"),
        // An interpreter that the user chose brings its own peers, and PyTorch for a card brings its own Triton.
        _ if given("BIPLANE_PYTHON").is_some() => &mut command,
        SUITE if !python_has("torch") => {
            command.envs(tools::peers(workspace).inspect_err(do_without).into_iter().flatten())
        }
        SUITE if python_has("triton") => &mut command,
        SUITE | "compile" => {
            command.envs(tools::TRITON.install(workspace).inspect_err(do_without).map(|folder| ("PYTHONPATH", folder)))
        }
        _ => &mut command,
    };
    Ok(command)
}

fn python_has(package: &str) -> bool {
    let look = format!("import importlib.util; assert importlib.util.find_spec('{package}')");
    Command::new("python3").args(["-c", &look]).collect().is_ok()
}
