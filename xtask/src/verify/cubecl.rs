//! The runtime for CubeCL, and CubeCL's own tests on it.

use super::{Context, Outcome, Step, dump, gather, project::Project, suites};
use crate::tools;
use anyhow::Result;
use biplane_inspect::Run;
use rayon::prelude::*;

pub(super) const STEP: Step = Step {
    name: "cubecl",
    claim: "CubeCL's tests have the outcomes that the manual lists, and their kernels compile for both vendors",
    run,
};

/// Unless the run is thorough, `ptxas` and the check of layouts get one kernel in so many.
const SAMPLE: usize = 16;

fn run(context: &Context) -> Result<Outcome> {
    let workspace = &context.workspace;
    let (project, folder) = (Project::own(context, "cubecl"), workspace.scratch("cubecl")?);
    project.lint_and_build()?;
    let test = |arguments: &[&str]| {
        project.cargo("test").arg("--workspace").args(arguments).env("BIPLANE_DUMP", &folder).text()
    };
    let printed = test(&[])?;
    printed.lines().filter(|line| line.starts_with('|')).for_each(|row| eprintln!("  {row}"));
    if context.thorough {
        test(&["--test=suite", "--features=biplane-cubecl-suite/every-type"])?;
        let mut benchmark = project.cargo("run");
        benchmark.args(["--bin=cubecl", "1"]).env("CUDA_PATH", tools::nvrtc(workspace)?).collect()?;
    }
    let (tools, objects) = (tools::inspectors(workspace)?, dump::objects(&folder)?);
    let chosen = objects.par_iter().step_by(if context.thorough { 1 } else { SAMPLE });
    let checked = gather(chosen.map(|object| suites::check_object(&tools, object, true)).collect())?;
    Ok(Outcome::Passed(format!("{} kernels compiled, {} inspected", objects.len(), checked.len())))
}
