//! Runs suites with their kernels dumped, and gives each kernel to the vendors' tools.

use super::{Context, dump, gather};
use crate::{
    programs::{Program, Reach},
    tools,
};
use anyhow::{Context as _, Result, ensure};
use biplane_inspect::{Format, Run, Signature, Tools};
use biplane_ir::{Scalar, target::Target};
use rayon::prelude::*;
use std::{collections::BTreeSet, path::Path};

/// One process.
pub(super) struct Job<'a> {
    pub suite: &'a Program,
    /// With none, the suite chooses, as it does in `cargo test`.
    pub target: Option<&'static Target>,
    /// With none, all.
    pub tests: Vec<String>,
}

/// Runs the jobs in their order, on the toolchain's LLVM or on this one. Gives what was counted.
pub(super) fn run(context: &Context, name: &str, jobs: &[Job], llvm: Option<&Path>) -> Result<String> {
    let (tools, folder) = (tools::inspectors(&context.workspace)?, context.workspace.scratch(name)?);
    let runs = jobs.iter().par_bridge().map(|job| job.run(&folder.join(job.folder()), llvm));
    let refused: usize = gather(runs.collect())?.iter().sum();

    let mut objects = Vec::new();
    for name in jobs.iter().map(Job::folder).collect::<BTreeSet<_>>() {
        objects.extend(dump::objects(&folder.join(name))?.into_iter().map(|object| (object, name != OWN)));
    }
    let checks = objects.par_iter().map(|(object, launched)| check_object(&tools, object, *launched));
    let formats = gather(checks.collect())?;
    let ptx = formats.iter().filter(|&&format| format == Format::Ptx).count();
    Ok(format!("{ptx} PTX files, {} code objects, {refused} refusals", formats.len() - ptx))
}

/// The folder of the suites that pick their own targets.
const OWN: &str = "own";

impl Job<'_> {
    fn folder(&self) -> &'static str {
        let chosen = if self.suite.reach == Reach::Device { "tested" } else { OWN };
        self.target.map_or(chosen, |target| target.name)
    }

    /// Gives the number of tests that the target refused.
    fn run(&self, folder: &Path, llvm: Option<&Path>) -> Result<usize> {
        let Self { suite, target, tests } = self;
        let mut command = suite.command();
        command.env("BIPLANE_DUMP", folder).env("RUST_BACKTRACE", "0").env_remove("RUST_TEST_NOCAPTURE");
        command.envs(target.map(|target| ("BIPLANE_DEVICE", format!("sim:{target}"))));
        command.envs(llvm.map(|llvm| ("BIPLANE_LLVM", llvm))).args(target.map(|_| "--test-threads=1"));
        let output = command.args(["--quiet", "--exact"]).args(tests).attempt()?;
        if output.status.success() {
            return Ok(0);
        }
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        let name = suite.label() + &target.map_or(String::new(), |target| format!(" on sim:{target}"));
        let refused = refusals(&stdout, *target).with_context(|| format!("{name} ({}){stderr}", output.status))?;
        eprintln!("  {name} is refused: {}", refused.join(", "));
        Ok(refused.len())
    }
}

/// The failed tests in what libtest printed, if each failed only because the target lacks an operation.
fn refusals<'a>(printed: &'a str, target: Option<&Target>) -> Result<Vec<&'a str>> {
    let reports = printed.split("\n---- ").skip(1).filter_map(|report| report.split_once(" stdout ----"));
    let (refused, failed): (Vec<_>, Vec<_>) =
        reports.partition(|(_, message)| target.is_some_and(|target| is_refusal(message, target)));
    let failed: String = failed.iter().map(|(test, message)| format!("\n{test}: {}", message.trim())).collect();
    ensure!(failed.is_empty(), "{failed}");
    ensure!(printed.contains(&format!("; {} failed;", refused.len())), "it did not finish:\n{printed}");
    Ok(refused.into_iter().map(|(test, _)| test).collect())
}

/// Whether a message is that of a typed refusal, and the target's description bears it out.
fn is_refusal(message: &str, target: &Target) -> bool {
    let Some((_, rest)) = message.split_once(&format!("{target} has no matrix instruction for a ")) else {
        return false;
    };
    let has = |element: Scalar| {
        target
            .matrix_instructions
            .iter()
            .any(|instruction| instruction.elements.iter().any(|own| own.scalar() == element))
    };
    let lacked = [Scalar::I8, Scalar::F16, Scalar::BF16, Scalar::F32].into_iter().filter(|&element| !has(element));
    lacked.into_iter().any(|element| rest.contains(&format!("fragment of {element};")))
}

/// A kernel that a test lowered by hand was never `launched`, and has no layout.
pub(super) fn check_object(tools: &Tools, object: &Path, launched: bool) -> Result<Format> {
    if launched || object.with_extension("layout").exists() {
        dump::check_layout(object)?;
    } else {
        Signature::read(object)?;
    }
    let format = Format::of(object)?;
    if format == Format::Ptx {
        tools.assemble(object)?;
    }
    Ok(format)
}

#[cfg(test)]
mod tests {
    use super::*;
    use biplane_ir::{Error, Location};

    fn report(target: &'static Target, element: Scalar, other: &str, failed: usize) -> String {
        let error = Error::NoMatrixInstruction {
            at: Location::default(),
            target,
            element: element.to_string(),
            rows: 16,
            columns: 16,
        };
        format!(
            "failures:\n\n---- product stdout ----\n{error}\n{other}\ntest result: FAILED. 3 passed; {failed} failed; 0"
        )
    }

    #[test]
    fn a_refusal_is_told_from_a_failure() {
        let turing = Target::named("sm_75").unwrap();
        assert_eq!(refusals(&report(turing, Scalar::BF16, "", 1), Some(turing)).unwrap(), ["product"]);
        for printed in [
            report(turing, Scalar::F16, "", 1),
            report(turing, Scalar::BF16, "\n---- sum stdout ----\nassertion failed", 2),
            report(turing, Scalar::BF16, "", 2),
            "running 4 tests\n..".into(),
        ] {
            assert!(refusals(&printed, Some(turing)).is_err(), "{printed}");
        }
    }
}
