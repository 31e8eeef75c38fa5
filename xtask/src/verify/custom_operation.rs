//! The example of a PyTorch custom operation, on the simulator.

use super::{Context, Outcome, Step};
use crate::{programs::Kind, tools, workspace::command};
use anyhow::{Result, ensure};
use biplane_inspect::Run;

pub(super) const STEP: Step = Step {
    name: "pytorch-op",
    claim: "a kernel that the C library launches is a PyTorch operation, with the right values and gradients",
    run,
};

fn run(context: &Context) -> Result<Outcome> {
    let (workspace, programs) = (&context.workspace, context.programs()?);
    let bundle = workspace.scratch("pytorch-op")?.join("swiglu.bundle");
    programs.named(Kind::Example, "pytorch")?.command().arg(&bundle).arg("--targets=sm_90a").collect()?;
    // Cargo builds it beside its tests, which give it the simulator.
    let library = programs.named(Kind::Test, "c")?.path.with_file_name("libbiplane_capi.so");
    let mut tests = command(tools::TORCH.install(workspace)?.join("bin/python"));
    tests.arg("-B").arg(workspace.root.join("examples/pytorch/test_swiglu.py")).arg("Anywhere");
    let output = tests
        .env("BIPLANE_DEVICE", "sim:sm_90a")
        .env("BIPLANE_CAPI", library)
        .env("BIPLANE_BUNDLE", bundle)
        .attempt()?;
    let said = String::from_utf8_lossy(&output.stderr);
    let ran = said.lines().find(|line| line.starts_with("Ran ")).filter(|line| !line.starts_with("Ran 0"));
    ensure!(output.status.success() && ran.is_some(), "{said}");
    Ok(Outcome::Passed(format!("{}; those of streams and graphs need a card", ran.unwrap_or_default())))
}
