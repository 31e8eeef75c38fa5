//! What cargo checks by itself: the workspace's lints, and its tests that launch on no chosen device.

use super::{Context, Outcome, Step, project};
use crate::programs::{Kind, Reach};
use anyhow::Result;
use biplane_inspect::Run;

pub(super) const LINTS: Step =
    Step { name: "lints", claim: "the workspace is formatted, and clippy and rustdoc have no warning", run: lints };

pub(super) const TESTS: Step =
    Step { name: "tests", claim: "the unit tests, the suites of the host and the docs' code pass", run: tests };

fn lints(context: &Context) -> Result<Outcome> {
    let workspace = &context.workspace;
    project::check_formatting(&workspace.root.join("examples/shipping"))?;
    project::check_formatting(&workspace.root)?;
    let clippy = |selection: &[&str]| {
        workspace.cargo().args(["clippy", "--quiet", "--locked"]).args(selection).args(["--", "-Dwarnings"]).collect()
    };
    clippy(&["--workspace", "--all-targets", "--all-features", "--keep-going"])?;
    // The step `shipping` finds rustc's own warnings in this build.
    if context.thorough {
        clippy(&["--package=biplane-ops", "--no-default-features"])?;
    }
    workspace
        .cargo()
        .env("RUSTDOCFLAGS", "-Dwarnings")
        .args(["doc", "--quiet", "--workspace", "--no-deps"])
        .collect()?;
    Ok(Outcome::Passed(format!("{} packages", workspace.packages.len())))
}

/// The step `kernels` runs the rest of `cargo test --workspace`.
fn tests(context: &Context) -> Result<Outcome> {
    let suites = context.programs()?.of(Kind::Test).filter(|suite| suite.reach == Reach::HostOnly);
    let suites = suites.map(|suite| format!("--test={}", suite.name));
    let mut printed = String::new();
    for selection in [["--lib", "--bins"].map(String::from).into_iter().chain(suites).collect(), vec!["--doc".into()]] {
        let mut cargo = context.workspace.cargo();
        // As in a plain `cargo test`, it is the one that `.cargo/config.toml` names.
        cargo.env_remove("BIPLANE_CACHE");
        printed += &cargo
            .args(["test", "--quiet", "--workspace", "--no-fail-fast"])
            .args::<Vec<String>, _>(selection)
            .text()?;
    }
    let counts = printed.split("test result: ok. ").filter_map(|rest| rest.split(' ').next()?.parse::<usize>().ok());
    Ok(Outcome::Passed(format!("{} tests", counts.sum::<usize>())))
}
