//! Builds the workspace's suites, examples and benchmarks, and learns from cargo where they are.

use crate::workspace::{self, Package, Workspace};
use anyhow::{Context, Result, ensure};
use biplane_inspect::Run;
use serde::{Deserialize, Serialize};
use std::{
    path::PathBuf,
    process::{Command, Stdio},
};

/// A package that is or uses one of these can launch kernels.
const LAUNCHERS: [&str; 2] = ["biplane", "biplane-runtime"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Bin,
    Test,
    Example,
    Bench,
    #[serde(other)]
    Other,
}

/// Where a program's kernels go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// To the device that `BIPLANE_DEVICE` names. It needs nothing else, so it goes into the archive.
    Device,
    /// To targets of its own choice, on that device where it has them. It goes into the archive too.
    OwnTargets,
    /// To simulated targets of its own choice.
    SimulatorOnly,
    /// It has none, or needs cargo, the checkout or a stand-in driver.
    HostOnly,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub package: String,
    pub name: String,
    pub kind: Kind,
    pub reach: Reach,
    pub in_turns: bool,
    pub path: PathBuf,
    manifest: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Programs(Vec<Program>);

#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    target: ArtifactTarget,
    executable: PathBuf,
}

#[derive(Deserialize)]
struct ArtifactTarget {
    name: String,
    kind: [Kind; 1],
}

impl Programs {
    /// All of them, as `cargo test --workspace` builds them, so that its work is reused.
    pub fn build(workspace: &Workspace) -> Result<Self> {
        Self::with(workspace, &["--test=*", "--examples", "--bench=*", "--bins"])
    }

    /// The suites as in [`build`](Self::build), with the compiler's own assertions on, and what is timed optimised.
    pub fn build_for_timing(workspace: &Workspace) -> Result<Self> {
        let mut programs = Self::with(workspace, &["--test=*", "--bins"])?;
        programs.0.extend(Self::with(workspace, &["--release", "--examples", "--bench=*"])?.0);
        Ok(programs)
    }

    /// Always with the whole workspace selected: another selection may turn on other features, and rebuild it all.
    pub fn with(workspace: &Workspace, selection: &[&str]) -> Result<Self> {
        let mut cargo = workspace.cargo();
        cargo.args(["build", "--workspace", "--message-format=json-render-diagnostics"]).args(selection);
        let output = cargo.stderr(Stdio::inherit()).attempt()?;
        ensure!(output.status.success(), "the build failed");
        let mut programs = Vec::new();
        for line in output.stdout.split(|&byte| byte == b'\n') {
            let Ok(Artifact { manifest_path, target, executable }) = serde_json::from_slice(line) else { continue };
            let package = workspace.packages.iter().find(|package| package.manifest_path == manifest_path);
            let package = package.with_context(|| format!("{} is not in the workspace", manifest_path.display()))?;
            programs.push(Program {
                package: package.name.clone(),
                reach: reach(package, &target.name)?,
                in_turns: package.marks().is_some_and(|marks| marks.in_turns),
                name: target.name,
                kind: target.kind[0],
                path: executable,
                manifest: manifest_path,
            });
        }
        programs.sort_by_key(|program| (program.kind, program.label()));
        Ok(Self(programs))
    }

    pub fn of(&self, kind: Kind) -> impl Iterator<Item = &Program> {
        self.0.iter().filter(move |program| program.kind == kind)
    }

    pub fn named(&self, kind: Kind, name: &str) -> Result<&Program> {
        self.of(kind).find(|program| program.name == name).with_context(|| format!("found no {kind:?} named {name}"))
    }
}

fn reach(package: &Package, name: &str) -> Result<Reach> {
    if let Some(marks) = package.marks() {
        for marked in marks.host_only.iter().chain(&marks.own_targets).chain(&marks.simulator_only) {
            let exists = package.targets.iter().any(|target| target.name == *marked);
            ensure!(exists, "{} marks `{marked}`, but has no such target", package.manifest_path.display());
        }
        for (names, reach) in [
            (&marks.host_only, Reach::HostOnly),
            (&marks.own_targets, Reach::OwnTargets),
            (&marks.simulator_only, Reach::SimulatorOnly),
        ] {
            if names.iter().any(|marked| marked == name) {
                return Ok(reach);
            }
        }
    }
    let mut names = package.dependencies.iter().map(|dependency| &dependency.name).chain([&package.name]);
    Ok(if names.any(|name| LAUNCHERS.contains(&name.as_str())) { Reach::Device } else { Reach::HostOnly })
}

impl Program {
    /// A name that no other program of its kind has.
    pub fn label(&self) -> String {
        format!("{}-{}", self.package.trim_start_matches("biplane-"), self.name)
    }

    /// Runs it where cargo would.
    pub fn command(&self) -> Command {
        let mut command = workspace::command(&self.path);
        command
            .current_dir(self.manifest.with_file_name(""))
            .env("CARGO_MANIFEST_DIR", self.manifest.with_file_name(""));
        command
    }

    /// Runs the ignored tests whose names hold `filter`, and fails if there are none. Gives what they printed.
    pub fn run_ignored(&self, filter: &str, variables: &[(&str, PathBuf)]) -> Result<String> {
        let mut command = self.command();
        let printed = command.args(["--ignored", "--show-output", filter]).envs(variables.iter().cloned()).text()?;
        ensure!(!printed.contains("running 0 tests"), "{} has no ignored test named like `{filter}`", self.label());
        Ok(printed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn package(dependency: &str, marks: serde_json::Value) -> Package {
        let package = json!({
            "name": "ops", "manifest_path": "ops/Cargo.toml", "dependencies": [{ "name": dependency }],
            "targets": [{ "name": "products" }, { "name": "builds" }], "metadata": { "xtask": marks },
        });
        serde_json::from_value(package).unwrap()
    }

    #[test]
    fn a_new_suite_goes_to_the_device_unless_it_is_marked() {
        let marked = package("biplane", json!({ "host-only": ["builds"] }));
        assert_eq!(reach(&marked, "products").unwrap(), Reach::Device);
        assert_eq!(reach(&marked, "builds").unwrap(), Reach::HostOnly);
        assert_eq!(reach(&package("syn", json!({})), "products").unwrap(), Reach::HostOnly);
        assert!(reach(&package("biplane", json!({ "host-only": ["misspelt"] })), "products").is_err());
    }
}
