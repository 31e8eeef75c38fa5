//! `cargo xtask bench`: a benchmark, with its peers and the vendors' tools in reach.

use crate::{
    programs::{Kind, Programs},
    tools,
    workspace::Workspace,
};
use anyhow::{Result, ensure};
use biplane_inspect::Run;
use std::{env, ffi::OsString, process::Command};

/// The benchmark of every operation.
pub const SUITE: &str = "operations";

/// The first argument may name a benchmark. Otherwise they are all the suite's.
pub fn run(workspace: &Workspace, arguments: &[OsString]) -> Result<()> {
    let targets = workspace.packages.iter().flat_map(|package| &package.targets);
    let mut names = targets.filter(|target| target.kind == ["bench"]).map(|target| target.name.as_str());
    let named = arguments.first().and_then(|first| names.find(|name| first == name));
    let (name, arguments) = (named.unwrap_or(SUITE), &arguments[usize::from(named.is_some())..]);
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
    if !has_own_peers() {
        command.envs(tools::peers(workspace).inspect_err(do_without).into_iter().flatten());
    }
    let status = command.args(arguments).status()?;
    ensure!(status.success(), "the benchmark failed ({status})");
    Ok(())
}

/// Whether the user chose an interpreter, or the usual one has both PyTorch and Triton.
fn has_own_peers() -> bool {
    let look = "from importlib.util import find_spec; assert find_spec('torch') and find_spec('triton')";
    env::var_os("BIPLANE_PYTHON").is_some_and(|path| !path.is_empty())
        || Command::new("python3").args(["-c", look]).collect().is_ok()
}
