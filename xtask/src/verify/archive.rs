//! Packs the archive and runs it on the simulator, with the toolchain, the checkout and the network out of reach.

use super::{Context, Outcome, Step};
use crate::{
    pack::{self, Purpose},
    programs::Programs,
    workspace::Workspace,
};
use anyhow::{Context as _, Result, ensure};
use biplane_inspect::Run;
use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

pub(super) const STEP: Step =
    Step { name: "archive", claim: "the archive passes on sim:sm_90a with no toolchain", run };

/// Covers each folder before `--` with an empty one, and runs what follows.
const HIDE: &str =
    r#"while [ "$1" != -- ]; do [ ! -d "$1" ] || mount -t tmpfs none "$1" || exit; shift; done; shift; exec "$@""#;

fn run(context: &Context) -> Result<Outcome> {
    let workspace = &context.workspace;
    let python =
        Command::new("python3").args(["-c", "import os, sys; print(os.path.realpath(sys.executable))"]).text()?;
    let python = python.trim_end();
    let mut tests = Command::new(python);
    tests.args(["-B", "-m", "unittest", "--quiet"]).current_dir(workspace.root.join("xtask/archive")).collect()?;

    let archive = workspace.scratch("archive")?.join("archive.tar.xz");
    let size = if context.thorough {
        let bytes = pack::write(workspace, &Programs::build_for_timing(workspace)?, Purpose::Card, &archive)?;
        format!("{:.1} MB", bytes as f64 / 1e6)
    } else {
        pack::write(workspace, context.programs()?, Purpose::Trial, &archive)?;
        "size not checked".into()
    };
    let folder = tempfile::tempdir()?;
    Command::new(python).args(["-m", "tarfile", "--extract"]).arg(&archive).arg(folder.path()).collect()?;

    let hidden = hidden_folders(workspace)?;
    let can_hide =
        !hidden.iter().any(|hidden| folder.path().starts_with(hidden) || Path::new(python).starts_with(hidden))
            && isolated(&hidden, "true").collect().is_ok();
    let mut script = if can_hide { isolated(&hidden, python) } else { Command::new(python) };
    script.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", folder.path()).current_dir(folder.path());
    script.env("BIPLANE_DEVICE", "sim:sm_90a").env("OUT", folder.path().join("out"));
    // The simulator's speed depends on this machine. The script's own tests show that it keeps to a budget.
    script.arg(Path::new(pack::FOLDER).join("run.py")).args(["--budget=3000", "--case-limit=600"]);
    // Other steps take the rest of the cases and the tests.
    script.arg("--operations=sample_").args((!context.thorough).then_some("--most-tests=2"));
    let outcome = script.collect();

    let results = archive.with_file_name("results.json");
    let kept = fs::copy(folder.path().join("out/results.json"), &results);
    outcome.with_context(|| format!("its results are in {}", results.display()))?;
    kept?;
    let results: serde_json::Value = serde_json::from_slice(&fs::read(results)?)?;
    ensure!(results["device"]["is_card"] == false, "the results do not say that they are the simulator's");
    let isolation = if can_hide { "hidden" } else { "only off the path, because unshare cannot hide it here" };
    Ok(Outcome::Passed(format!("{} cases; {size}; the toolchain was {isolation}", results["counts"]["passed"])))
}

fn hidden_folders(workspace: &Workspace) -> Result<Vec<PathBuf>> {
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let folders = [pack::sysroot()?, workspace.target.clone(), workspace.root.clone()];
    Ok(folders.into_iter().chain(cargo_home).collect())
}

/// A command in namespaces of its own, where these folders are empty and there is no network.
fn isolated(hidden: &[PathBuf], program: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "--net", "sh", "-c", HIDE, "sh"]).args(hidden).args(["--", program]);
    command.current_dir("/");
    command
}
