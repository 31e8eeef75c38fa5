//! Which suites run on which targets, and with which LLVM.

use super::{
    Context, Outcome, Step, TESTED_TARGETS,
    suites::{self, Job},
};
use crate::{
    programs::{Kind, Program, Reach},
    tools,
};
use anyhow::{Context as _, Result};
use biplane_inspect::Run;
use biplane_ir::target::Target;

pub(super) const STEP: Step = Step {
    name: "kernels",
    claim: "the suites pass on every target, ptxas takes their PTX, and each kernel matches its argument layout",
    run,
};

pub(super) const NEXT_LLVM: Step =
    Step { name: "llvm23", claim: "the suites pass on LLVM 23, and ptxas takes its PTX", run: run_on_next_llvm };

fn run(context: &Context) -> Result<Outcome> {
    let mut jobs = as_in_cargo_test(context)?;
    let is_left = |target: &&Target| context.thorough || !TESTED_TARGETS.contains(&target.name);
    let targets: Vec<_> = Target::all().filter(is_left).collect();
    for suite in context.programs()?.of(Kind::Test).filter(|suite| suite.reach == Reach::Device) {
        if suite.in_turns && !context.thorough {
            let hands = deal(&tests_of(suite)?, targets.len()).into_iter().zip(&targets);
            let hands = hands.filter(|(tests, _)| !tests.is_empty());
            jobs.extend(hands.map(|(tests, &target)| Job { suite, target: Some(target), tests }));
        } else {
            jobs.extend(targets.iter().map(|&target| Job { suite, target: Some(target), tests: Vec::new() }));
        }
    }
    let counts = suites::run(context, "kernels", &jobs, None)?;
    Ok(Outcome::Passed(format!("{} targets, {counts}", Target::all().count())))
}

fn run_on_next_llvm(context: &Context) -> Result<Outcome> {
    let llvm = tools::NEXT_LLVM.install(&context.workspace)?.join("lib/libLLVM.so.23.1");
    let jobs = if context.thorough {
        as_in_cargo_test(context)?
    } else {
        let suite = |name| context.programs()?.named(Kind::Test, name);
        let mut jobs = vec![Job { suite: suite("hopper")?, target: None, tests: Vec::new() }];
        for target in ["sm_90a", "gfx942", "gfx1201"] {
            let target = Target::named(target).with_context(|| format!("there is no target {target}"))?;
            for name in ["suite", "language"] {
                jobs.push(Job { suite: suite(name)?, target: Some(target), tests: Vec::new() });
            }
        }
        jobs
    };
    suites::run(context, "llvm23", &jobs, Some(&llvm)).map(Outcome::Passed)
}

/// Each suite that launches kernels, on the targets that it chooses. The long ones come first.
fn as_in_cargo_test(context: &Context) -> Result<Vec<Job<'_>>> {
    let suites = context.programs()?.of(Kind::Test).filter(|suite| suite.reach != Reach::HostOnly);
    let mut jobs: Vec<_> = suites.map(|suite| Job { suite, target: None, tests: Vec::new() }).collect();
    jobs.sort_by_key(|job| !job.suite.in_turns);
    Ok(jobs)
}

fn tests_of(suite: &Program) -> Result<Vec<String>> {
    let listing = suite.command().args(["--list", "--format=terse"]).text()?;
    Ok(listing.lines().filter_map(|line| Some(line.strip_suffix(": test")?.into())).collect())
}

/// Each test goes to one hand. Its name decides which, so that a new test moves no other.
fn deal(tests: &[String], hands: usize) -> Vec<Vec<String>> {
    let hand_of = |test: &str| test.bytes().map(usize::from).sum::<usize>() % hands;
    (0..hands).map(|hand| tests.iter().filter(|test| hand_of(test) == hand).cloned().collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_test_is_dealt_once_whatever_others_there_are() {
        let names: Vec<_> = (10..30).map(|number| format!("test{number}")).collect();
        let (hands, fewer) = (deal(&names, 8), deal(&names[3..], 8));
        assert!(hands.concat().len() == names.len() && hands.iter().all(|hand| !hand.is_empty()));
        assert!(fewer.iter().zip(&hands).all(|(fewer, hand)| hand.ends_with(fewer)));
    }
}
