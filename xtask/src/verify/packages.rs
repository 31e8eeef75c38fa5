//! The crates that are published, as a registry would serve them.

use super::{
    Context, Outcome, Step,
    project::{self, Project},
};
use crate::workspace::{self, Package};
use anyhow::{Context as _, Result, ensure};
use biplane_inspect::Run;
use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

pub(super) const STEP: Step = Step {
    name: "packages",
    claim: "the published crates are packaged whole, and a new crate runs the README's program from them",
    run,
};

/// Packages the crates, and unpacks them outside the checkout. Gives each one's name and folder.
pub(super) fn unpack(context: &Context) -> Result<Vec<(String, PathBuf)>> {
    // Cargo would take what an earlier run built of the same versions for these.
    let target = context.outside.path().join("packaging");
    let mut cargo = context.workspace.cargo();
    cargo.args(["package", "--allow-dirty", "--locked", "--target-dir"]).arg(&target);
    // Cargo's own check builds most of them several times, and the new crate builds each once.
    cargo.args((!context.thorough).then_some("--no-verify"));
    cargo.args(published(context).map(|package| format!("--package={}", package.name))).collect()?;
    let unpack = |package: &Package| {
        let stem = format!("{}-{}", package.name, package.version);
        let mut tar = Command::new("tar");
        tar.arg("-xzf")
            .arg(target.join(format!("package/{stem}.crate")))
            .arg("-C")
            .arg(context.outside.path())
            .collect()?;
        Ok((package.name.clone(), context.outside.path().join(stem)))
    };
    published(context).map(unpack).collect()
}

fn published(context: &Context) -> impl Iterator<Item = &Package> {
    context.workspace.packages.iter().filter(|package| package.publish.is_none())
}

fn run(context: &Context) -> Result<Outcome> {
    let packages = context.packages()?;
    for (package, (name, folder)) in published(context).zip(packages) {
        check_contents(package, folder, &context.workspace.root).with_context(|| format!("in the package {name}"))?;
    }
    let wanted = published(context).filter(|package| ["biplane", "biplane-ops"].contains(&package.name.as_str()));
    let dependencies: String = wanted.map(|package| format!("{} = \"={}\"\n", package.name, package.version)).collect();
    let user = Project::of_readme(context, "from-packages", &dependencies)?.patched(packages);
    project::build(&mut user.cargo("build"))?;
    for device in ["sim:sm_90a", "sim:gfx942"] {
        workspace::command(user.program("from-packages")).env("BIPLANE_DEVICE", device).collect()?;
    }
    let docs = if context.thorough { document(context, packages)? } else { "" };
    Ok(Outcome::Passed(format!("{} packages{docs}", packages.len())))
}

fn check_contents(package: &Package, folder: &Path, root: &Path) -> Result<()> {
    for licence in ["LICENSE-MIT", "LICENSE-APACHE"] {
        let packed = fs::read(folder.join(licence)).with_context(|| format!("cannot read {licence}"))?;
        ensure!(packed == fs::read(root.join(licence))?, "{licence} is not the checkout's");
    }
    ensure!(folder.join("README.md").is_file(), "there is no README.md");
    for field in ["description", "license", "rust_version", "documentation"] {
        ensure!(package.rest[field].is_string(), "the manifest has no {field}");
    }
    Ok(())
}

/// Documents each package as docs.rs does: alone, with its own settings, offline, and on nightly Rust if there is one.
fn document(context: &Context, packages: &[(String, PathBuf)]) -> Result<&'static str> {
    let nightly = || {
        let mut rustup = workspace::command("rustup");
        rustup.env("RUSTUP_AUTO_INSTALL", "0").args(["run", "nightly", "cargo"]);
        rustup
    };
    let has_nightly = nightly().arg("--version").stderr(Stdio::null()).collect().is_ok();
    let cargo = || if has_nightly { nightly() } else { workspace::cargo() };
    for package in published(context) {
        let others: Vec<_> = packages.iter().filter(|(name, _)| *name != package.name).cloned().collect();
        let project = Project::outside(context, &format!("{}-{}", package.name, package.version))?.patched(&others);
        project.run_by(cargo(), "fetch").collect()?;
        let mut rustdoc = project.run_by(cargo(), "rustdoc");
        rustdoc.env("DOCS_RS", "1").args(["--lib", "--offline"]);
        rustdoc.args(package.docs_features().iter().map(|feature| format!("--features={feature}")));
        rustdoc.args(["--", "--cfg=docsrs", "-Dwarnings"]).collect()?;
    }
    Ok(if has_nightly { ", documented on nightly" } else { ", documented on stable, since there is no nightly" })
}
