//! Runs the suites on every target, and gives each kernel that they compile to the vendors' tools.

use super::{Context, Outcome, Step, dump, gather};
use crate::{
    programs::{Kind, Program, Reach},
    tools,
};
use anyhow::{Context as _, Result, ensure};
use biplane_inspect::{Format, Run, Signature, Tools};
use biplane_ir::{Scalar, target::Target};
use rayon::prelude::*;
use std::path::Path;

pub(super) const STEP: Step = Step {
    name: "kernels",
    claim: "the suites pass on every target, ptxas takes their PTX, and each kernel matches its argument layout",
    run,
};

/// The target with the most code of its own, on which tests that take turns all run.
const ALWAYS: &str = "sm_90a";

fn run(context: &Context) -> Result<Outcome> {
    let tools = tools::inspectors(&context.workspace)?;
    let folder = context.workspace.scratch("kernels")?;
    let suites = context.programs()?.of(Kind::Test);
    let (mut jobs, mut turn) = (Vec::new(), 0);
    for suite in suites {
        match suite.reach {
            Reach::Device if suite.in_turns && !context.thorough => {
                let listing = suite.command().args(["--list", "--format=terse"]).text()?;
                let tests: Vec<_> = listing.lines().filter_map(|line| line.strip_suffix(": test")).collect();
                jobs.extend(deal(&tests, turn).map(|(target, tests)| (suite, Some(target), tests)));
                turn += tests.len();
            }
            Reach::Device => jobs.extend(Target::all().map(|target| (suite, Some(target), Vec::new()))),
            Reach::OwnTargets | Reach::SimulatorOnly => jobs.push((suite, None, Vec::new())),
            Reach::HostOnly => {}
        }
    }
    let folder_of = |target: Option<&Target>| folder.join(target.map_or("own", |target| target.name));

    let runs = jobs
        .par_iter()
        .with_max_len(1)
        .map(|(suite, target, tests)| run_suite(suite, *target, tests, &folder_of(*target)));
    let refused: usize = gather(runs.collect())?.iter().sum();

    let mut objects = Vec::new();
    for target in Target::all() {
        objects.extend(dump::objects(&folder_of(Some(target)))?.into_iter().map(|object| (object, true)));
    }
    objects.extend(dump::objects_if_any(&folder_of(None))?.into_iter().map(|object| (object, false)));
    let checks = objects.par_iter().map(|(object, launched)| check_object(&tools, object, *launched));
    let formats = gather(checks.collect())?;

    let ptx = formats.iter().filter(|&&format| format == Format::Ptx).count();
    let (objects, targets) = (formats.len() - ptx, Target::all().count());
    Ok(Outcome::Passed(format!("{ptx} PTX files, {objects} code objects, {targets} targets, {refused} refusals")))
}

/// Each test goes to [`ALWAYS`], and to the next of the other targets.
fn deal(tests: &[&str], first_turn: usize) -> impl Iterator<Item = (&'static Target, Vec<String>)> {
    let others: Vec<_> = Target::all().map(|target| target.name).filter(|&name| name != ALWAYS).collect();
    let hands = Target::all().map(move |target| {
        let turns = tests.iter().zip(others.iter().cycle().skip(first_turn));
        let own = turns.filter(|(_, other)| [ALWAYS, other].contains(&target.name));
        (target, own.map(|(test, _)| test.to_string()).collect::<Vec<_>>())
    });
    hands.filter(|(_, tests)| !tests.is_empty())
}

/// Runs these tests, or all if none is named. Gives the number that the target refused.
fn run_suite(suite: &Program, target: Option<&'static Target>, tests: &[String], folder: &Path) -> Result<usize> {
    let mut command = suite.command();
    command.env("BIPLANE_DUMP", folder).env("RUST_BACKTRACE", "0").env_remove("RUST_TEST_NOCAPTURE");
    command.envs(target.map(|target| ("BIPLANE_DEVICE", format!("sim:{target}"))));
    let output = command.args(["--quiet", "--test-threads=1", "--exact"]).args(tests).attempt()?;
    if output.status.success() {
        return Ok(0);
    }
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let place = target.map_or(String::new(), |target| format!(" on sim:{target}"));
    let refused =
        refusals(&stdout, target).with_context(|| format!("{}{place} ({}){stderr}", suite.label(), output.status))?;
    eprintln!("  {}{place} is refused: {}", suite.label(), refused.join(", "));
    Ok(refused.len())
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
fn check_object(tools: &Tools, object: &Path, launched: bool) -> Result<Format> {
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
    fn each_test_is_dealt_to_two_targets_and_each_target_gets_one() {
        let names: Vec<_> = (0..20).map(|number| format!("test{number}")).collect();
        let hands: Vec<_> = deal(&names.iter().map(String::as_str).collect::<Vec<_>>(), 5).collect();
        assert_eq!(hands.len(), Target::all().count());
        for name in &names {
            let targets: Vec<_> = hands.iter().filter(|hand| hand.1.contains(name)).map(|hand| hand.0.name).collect();
            assert!(targets.len() == 2 && targets.contains(&ALWAYS), "{name}: {targets:?}");
        }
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
