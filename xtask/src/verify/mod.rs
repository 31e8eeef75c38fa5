//! `cargo xtask verify`: the checks that need outside tools.
//!
//! To add one, write a file with a [`Step`], and list it in [`STEPS`].

mod acceptance;
mod archive;
mod attention;
mod dims;
mod drivers;
mod dump;
mod example;
mod fuzz;
mod hopper;
mod kernels;
mod layouts;
mod llama;
mod operations;
mod product;
mod proofs;
mod shipping;
mod triton;

use crate::{programs::Programs, workspace::Workspace};
use anyhow::{Context as _, Result, bail, ensure};
use std::{
    path::{self, PathBuf},
    sync::OnceLock,
    time::Instant,
};

/// The quickest first.
const STEPS: &[Step] = &[
    layouts::STEP,
    dims::STEP,
    drivers::STEP,
    example::STEP,
    hopper::STEP,
    triton::STEP,
    product::STEP,
    attention::STEP,
    proofs::STEP,
    fuzz::STEP,
    acceptance::STEP,
    operations::PYTORCH,
    operations::TRAFFIC,
    shipping::STEP,
    llama::STEP,
    kernels::STEP,
    archive::STEP,
];

/// The targets that every test runs on. They must refuse nothing.
const TESTED_TARGETS: [&str; 6] = ["sm_80", "sm_90a", "gfx942", "gfx950", "gfx1100", "gfx1201"];

struct Step {
    name: &'static str,
    /// What holds if it passes.
    claim: &'static str,
    run: fn(&Context) -> Result<Outcome>,
}

enum Outcome {
    /// With what was counted.
    Passed(String),
    /// With what would make it run.
    Skipped(&'static str),
}

/// What the steps share.
struct Context {
    workspace: Workspace,
    data: Option<PathBuf>,
    /// Whether nothing takes the targets in turn.
    thorough: bool,
    programs: OnceLock<Result<Programs, String>>,
}

impl Context {
    fn programs(&self) -> Result<&Programs> {
        let built =
            self.programs.get_or_init(|| Programs::build(&self.workspace).map_err(|error| format!("{error:#}")));
        built.as_ref().map_err(|error| anyhow::anyhow!("{error}"))
    }
}

pub fn list() {
    for step in STEPS {
        println!("{:12}{}", step.name, step.claim);
    }
}

/// Runs the named steps, or all. A failure does not stop the others.
pub fn run(workspace: Workspace, names: &[String], data: Option<PathBuf>, thorough: bool) -> Result<()> {
    let steps = select(names)?;
    let context =
        Context { workspace, data: data.map(path::absolute).transpose()?, thorough, programs: OnceLock::new() };
    let (mut summary, mut failed) = (String::new(), Vec::new());
    for step in steps {
        eprintln!("{}: checking that {}", step.name, step.claim);
        let start = Instant::now();
        let (verdict, note) = match (step.run)(&context) {
            Ok(Outcome::Passed(note)) => ("ok", note),
            Ok(Outcome::Skipped(reason)) => ("SKIPPED", reason.into()),
            Err(error) => {
                eprintln!("{}: {error:#}", step.name);
                failed.push(step.name);
                ("FAILED", "see above".into())
            }
        };
        summary += &format!("{:12}{verdict:8}{:4} s  {note}\n", step.name, start.elapsed().as_secs());
    }
    print!("\n{summary}");
    ensure!(failed.is_empty(), "to run the failed steps again: cargo xtask verify {}", failed.join(" "));
    Ok(())
}

fn select(names: &[String]) -> Result<Vec<&'static Step>> {
    if names.is_empty() {
        return Ok(STEPS.iter().collect());
    }
    let all = STEPS.iter().map(|step| step.name).collect::<Vec<_>>().join(", ");
    let find = |name: &String| {
        STEPS.iter().find(|step| step.name == name).with_context(|| format!("`{name}` is no step; there are {all}"))
    };
    names.iter().map(find).collect()
}

/// Every value, or else one error that tells of the first few failures and counts the rest.
fn gather<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    const SHOWN: usize = 8;
    let (total, mut values, mut errors) = (results.len(), Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(error) => errors.push(format!("{error:#}")),
        }
    }
    if !errors.is_empty() {
        bail!("{} of {total} failed:\n{}", errors.len(), errors[..errors.len().min(SHOWN)].join("\n"));
    }
    Ok(values)
}
