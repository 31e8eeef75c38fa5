//! The main loop of the large bf16 product, against Triton's.

use super::{Context, Outcome, Step, dump};
use crate::{programs, tools};
use anyhow::{Context as _, Result, ensure};
use biplane_inspect::{Kind, MachineCode, Run};
use biplane_report::{Aim, Status};
use std::{fs, process::Command};

pub(super) const STEP: Step = Step {
    name: "product",
    claim: "the large bf16 product has no spills, checks or bank conflicts, and a loop as lean as Triton's",
    run,
};

/// The targets, and whether the right factor's rows run along k or across it.
const FORMS: [&str; 4] = ["sm_90a_along", "sm_90a_across", "gfx942_along", "gfx942_across"];

/// The other instructions in a round of the main loop, for each matrix instruction.
fn overhead(code: &MachineCode) -> Result<f64> {
    let round = code.product_loop().context("it has no loop that multiplies")?;
    let products = round.iter().filter(|&&at| code.instructions[at].kind == Kind::Matrix).count();
    Ok((round.len() - products) as f64 / products as f64)
}

fn run(context: &Context) -> Result<Outcome> {
    let (folder, inspectors) = (context.workspace.scratch("product")?, tools::inspectors(&context.workspace)?);
    let script = folder.join("triton_large_product.py");
    fs::write(&script, include_str!("../../peers/triton_large_product.py"))?;
    let mut python = Command::new("python3");
    python.env("PYTHONPATH", tools::TRITON.install(&context.workspace)?).env("TRITON_CACHE_DIR", folder.join("cache"));
    python.arg(script).arg(folder.join("triton")).collect()?;

    let suite = programs::Programs::with(&context.workspace, &["--test=tiled"])?;
    let (suite, mut notes) = (suite.named(programs::Kind::Test, "tiled")?, Vec::new());
    let test = || {
        let mut command = suite.command();
        command.env_remove("BIPLANE_DEVICE");
        command
    };
    let said = test().arg("large_products_have_no_conflicts").text()?;
    ensure!(said.contains(" 1 passed"), "no test counted the bank conflicts");
    for form in FORMS {
        test().env("BIPLANE_DUMP", folder.join(form)).arg(format!("large_{form}_has_no_checks")).collect()?;
        let (mut ours, mut theirs) = (0.0_f64, f64::INFINITY);
        for object in dump::objects(&folder.join(form))? {
            let code = inspectors.machine_code(&object)?;
            ensure!(code.spilled_bytes == 0, "{} spills {} bytes", object.display(), code.spilled_bytes);
            ensure!(!code.can_fault(), "{} has a check", object.display());
            // A fence is one instruction, but it stalls for as long as many.
            let fences =
                code.product_loop().into_iter().flatten().any(|at| code.instructions[at].text.contains("MEMBAR"));
            ensure!(!fences, "{} has a fence in its main loop", object.display());
            ours = ours.max(overhead(&code).with_context(|| object.display().to_string())?);
        }
        for object in dump::objects(&folder.join("triton").join(form))? {
            theirs =
                theirs.min(overhead(&inspectors.machine_code(&object)?).with_context(|| object.display().to_string())?);
        }
        let work = format!("The large bf16 product's loop, {form}: other instructions for each matrix one");
        ensure!(
            Aim::share(work, ours, ("Triton", Some(theirs)), 1.0, "").record()? == Status::Met,
            "{form} has {ours:.2} other instructions for each matrix one, and Triton's {theirs:.2}"
        );
        notes.push(format!("{form} {ours:.2} to {theirs:.2}"));
    }
    Ok(Outcome::Passed(format!("other instructions for each matrix one, ours to Triton's: {}", notes.join(", "))))
}
