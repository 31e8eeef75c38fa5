//! `cargo xtask verify`: everything that a change must pass.
//!
//! To add one, write a file with a [`Step`], and list it in [`STEPS`]. Steps run side by side.

mod acceptance;
mod archive;
mod attention;
mod cubecl;
mod custom_operation;
mod dims;
mod drivers;
mod dump;
mod editor;
mod example;
mod fuzz;
mod hopper;
mod kernels;
mod layouts;
mod llama;
mod operations;
mod packages;
mod product;
mod project;
mod proofs;
mod shipping;
mod sources;
mod suites;
mod triton;

use crate::{programs::Programs, tools, workspace::Workspace};
use anyhow::{Context as _, Result, anyhow, bail, ensure};
use std::{
    num::NonZero,
    path::{self, PathBuf},
    sync::{Mutex, OnceLock},
    thread,
    time::Instant,
};
use tempfile::TempDir;

/// In the order in which they start: the long ones, and those that keep one core busy, first.
const STEPS: &[Step] = &[
    kernels::STEP,
    cubecl::STEP,
    llama::STEP,
    shipping::STEP,
    sources::LINTS,
    packages::STEP,
    acceptance::STEP,
    sources::TESTS,
    archive::STEP,
    operations::PYTORCH,
    hopper::STEP,
    operations::TRAFFIC,
    attention::STEP,
    fuzz::STEP,
    editor::STEP,
    product::STEP,
    kernels::NEXT_LLVM,
    proofs::STEP,
    example::STEP,
    custom_operation::STEP,
    triton::STEP,
    drivers::STEP,
    layouts::STEP,
    dims::STEP,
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
    /// Whether nothing is left out, or takes the targets in turn, to save time.
    thorough: bool,
    /// A folder outside the checkout, which is removed at the end.
    outside: TempDir,
    programs: OnceLock<Result<Programs>>,
    packages: OnceLock<Result<Vec<(String, PathBuf)>>>,
}

impl Context {
    fn programs(&self) -> Result<&Programs> {
        once(&self.programs, || Programs::build(&self.workspace))
    }

    /// The name and the folder of each published crate, unpacked from its package.
    fn packages(&self) -> Result<&[(String, PathBuf)]> {
        Ok(once(&self.packages, || packages::unpack(self))?)
    }
}

fn once<T>(cell: &OnceLock<Result<T>>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(make).as_ref().map_err(|error| anyhow!("{error:#}"))
}

pub fn list() {
    for step in STEPS {
        println!("{:12}{}", step.name, step.claim);
    }
}

/// Runs the named steps, or all. A failure does not stop the others.
pub fn run(workspace: Workspace, names: &[String], data: Option<PathBuf>, thorough: bool) -> Result<()> {
    let (steps, data) = (select(names)?, data.map(path::absolute).transpose()?);
    let (outside, programs, packages) = (tempfile::tempdir()?, OnceLock::new(), OnceLock::new());
    let context = Context { workspace, data, thorough, outside, programs, packages };
    let (start, waiting) = (Instant::now(), Mutex::new(steps.iter()));
    let work = || {
        let next = || waiting.lock().ok()?.next();
        std::iter::from_fn(next).map(|step| (step.name, step.run_timed(&context))).collect::<Vec<_>>()
    };
    let mut ended: Vec<_> = thread::scope(|scope| {
        if names.is_empty() {
            scope.spawn(|| tools::install_ahead(&context.workspace));
        }
        // One more than the cores, since a step may wait for a download or for another's build.
        let workers = thread::available_parallelism().map_or(1, NonZero::get) + 1;
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a step panicked")).collect()
    });
    ended.sort_by_key(|(name, _)| *name);

    let (mut summary, mut failed) = (String::new(), Vec::new());
    for (name, (outcome, seconds)) in ended {
        let (verdict, note) = match outcome {
            Ok(Outcome::Passed(note)) => ("ok", note),
            Ok(Outcome::Skipped(reason)) => ("SKIPPED", reason.into()),
            Err(error) => {
                eprintln!("\n{name}: {error:#}");
                failed.push(name);
                ("FAILED", "see above".into())
            }
        };
        summary += &format!("{name:12}{verdict:8}{seconds:4} s  {note}\n");
    }
    println!("\n{summary}{} s in all; the steps shared the cores", start.elapsed().as_secs());
    ensure!(failed.is_empty(), "to run the failed steps again: cargo xtask verify {}", failed.join(" "));
    Ok(())
}

impl Step {
    fn run_timed(&self, context: &Context) -> (Result<Outcome>, u64) {
        eprintln!("{}: checking that {}", self.name, self.claim);
        let start = Instant::now();
        // In a shared pool, one step's jobs would wait for all of another's.
        let pool = rayon::ThreadPoolBuilder::new().build();
        let outcome = pool.map_err(Into::into).and_then(|pool| pool.install(|| (self.run)(context)));
        if let Err(error) = &outcome {
            eprintln!("{}: FAILED: {error:#}", self.name);
        }
        (outcome, start.elapsed().as_secs())
    }
}

fn select(names: &[String]) -> Result<Vec<&'static Step>> {
    if names.is_empty() {
        return Ok(STEPS.iter().collect());
    }
    let all = STEPS.iter().map(|step| step.name).collect::<Vec<_>>().join(", ");
    let find = |name: &String| {
        STEPS.iter().find(|step| step.name == name).with_context(|| format!("`{name}` is no step; there are {all}"))
    };
    let mut steps = names.iter().map(find).collect::<Result<Vec<_>>>()?;
    // Two runs of one step would share its folders.
    steps.sort_by_key(|step| STEPS.iter().position(|listed| listed.name == step.name));
    steps.dedup_by_key(|step| step.name);
    Ok(steps)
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
