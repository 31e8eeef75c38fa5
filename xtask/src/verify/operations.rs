//! The suite's cases on the simulator: beside PyTorch, and counted.

use super::{Context, Outcome, Step, TESTED_TARGETS, gather};
use crate::{bench::SUITE, programs::Kind, tools};
use anyhow::Result;
use biplane_inspect::Run;
use rayon::prelude::*;
use std::process::Command;

pub(super) const PYTORCH: Step =
    Step { name: "pytorch", claim: "every operation's result on the simulator is PyTorch's on the CPU", run: pytorch };

pub(super) const TRAFFIC: Step = Step {
    name: "traffic",
    claim: "memory-bound operations move the least bytes, 16 at a time, with no spills and no bank conflicts",
    run: traffic,
};

fn suite(context: &Context) -> Result<Command> {
    Ok(context.programs()?.named(Kind::Bench, SUITE)?.command())
}

fn last_line(printed: &str) -> &str {
    printed.lines().last().unwrap_or_default()
}

fn pytorch(context: &Context) -> Result<Outcome> {
    let workspace = &context.workspace;
    let (mut command, python) = (suite(context)?, tools::TORCH.install(workspace)?.join("bin/python"));
    let mut tests = Command::new(&python);
    tests
        .args(["-B", "-m", "unittest", "--quiet"])
        .current_dir(workspace.root.join("benches/suite/peers"))
        .collect()?;
    command.env("BIPLANE_PYTHON", python).arg("--agree").args(context.thorough.then_some("--every"));
    let printed = command.args(TESTED_TARGETS.map(|target| ["--target", target]).as_flattened()).text()?;
    if !context.thorough {
        return Ok(Outcome::Passed(last_line(&printed).into()));
    }
    let mut rehearsal = suite(context)?;
    rehearsal.envs(tools::peers(workspace)?).args(["--rehearse", "--out"]).arg(workspace.scratch("pytorch")?);
    Ok(Outcome::Passed(format!("{}; {}", last_line(&printed), last_line(&rehearsal.text()?))))
}

fn traffic(context: &Context) -> Result<Outcome> {
    let (tools, folder) = (tools::inspectors(&context.workspace)?, context.workspace.scratch("traffic")?);
    let commands = [("sm_90a", suite(context)?), ("gfx942", suite(context)?)];
    let counted = commands.into_par_iter().map(|(target, mut command)| {
        command.envs(tools.variables()).args(["--target", target, "--size", "counted", "--no-peers"]);
        let printed = command.arg("--require-least-bytes").arg("--out").arg(folder.join(target)).text()?;
        Ok(format!("on {target}, {}", last_line(&printed)))
    });
    Ok(Outcome::Passed(gather(counted.collect())?.join("; ")))
}
