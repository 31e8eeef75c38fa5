//! The Hopper example and the catalogue of wgmma instructions, as `ptxas` takes them.

use super::{Context, Outcome, Step, dump};
use crate::{programs::Kind, tools};
use anyhow::{Result, ensure};
use biplane_inspect::{Run, Tools};
use biplane_ir::target::{Element, GroupInstruction, Target};
use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    process::Command,
};

pub(super) const STEP: Step = Step {
    name: "hopper",
    claim: "hopper_matmul passes with no spills, no serialised wgmma and no ignored setmaxnreg, and each wgmma is right",
    run,
};

/// Runs some of the suite `hopper`, and gives the PTX of its kernels.
pub(super) fn dump(context: &Context, filter: &str, folder: &Path) -> Result<Vec<PathBuf>> {
    let mut suite = context.programs()?.named(Kind::Test, "hopper")?.command();
    suite.env("BIPLANE_DEVICE", "sim:sm_90a").env("BIPLANE_DUMP", folder).arg(filter).collect()?;
    dump::objects(folder)
}

fn run(context: &Context) -> Result<Outcome> {
    let (tools, folder) = (tools::inspectors(&context.workspace)?, context.workspace.scratch("hopper")?);
    let mut example = context.programs()?.named(Kind::Example, "hopper_matmul")?.command();
    example.env("BIPLANE_DEVICE", "sim:sm_90a").env("BIPLANE_DUMP", &folder).collect()?;
    let mut registers = 0;
    for object in dump::objects(&folder)? {
        dump::check_layout(&object)?;
        assemble_without_loss(&tools, &object, &folder)?;
        let code = tools.machine_code(&object)?;
        ensure!(code.spilled_bytes == 0, "{} spills {} bytes", object.display(), code.spilled_bytes);
        for name in ["HGMMA.64x256x16", "UTMALDG.2D.MULTICAST", "UTMASTG", "USETMAXREG", "STSM"] {
            ensure!(
                code.instructions.iter().any(|line| line.text.contains(name)),
                "{} has no {name}",
                object.display()
            );
        }
        registers = code.registers;
    }
    // These have what a kernel gains when its threads can fault.
    for object in dump(context, "faults::", &folder.join("faults"))? {
        if object.to_string_lossy().contains("sm_90a") {
            assemble_without_loss(&tools, &object, &folder)?;
        }
    }
    let rows = check_catalogue(context, &tools, &folder.join("catalogue"))?;
    Ok(Outcome::Passed(format!("{registers} registers at the start; {rows} wgmma instructions")))
}

/// The assembler tells of a serialised wgmma and an ignored `setmaxnreg` as information, which no option makes an error.
pub(super) fn assemble_without_loss(tools: &Tools, object: &Path, folder: &Path) -> Result<()> {
    let mut ptxas = Command::new(&tools.ptxas);
    ptxas.args(["--verbose", "--gpu-name=sm_90a", "--output-file"]).arg(folder.join("cubin")).arg(object);
    let said = String::from_utf8_lossy(&ptxas.collect()?.stderr).into_owned();
    ensure!(!said.contains("(C75") && !said.contains("Performance Loss"), "{}: {said}", object.display());
    Ok(())
}

/// Has the simulator multiply with every row, and finds each in the machine code. Gives their number.
fn check_catalogue(context: &Context, tools: &Tools, folder: &Path) -> Result<usize> {
    let mut suite = context.programs()?.named(Kind::Test, "lowering")?.command();
    suite.env("BIPLANE_DUMP", folder).args(["--ignored", "groups::every_row"]).collect()?;
    let mut found = HashSet::new();
    for object in dump::objects(folder)? {
        let code = tools.machine_code(&object)?;
        found.extend(code.instructions.iter().flat_map(|line| line.text.split(' ').next().map(str::to_owned)));
    }
    let rows: Vec<_> = Target::all().flat_map(Target::group_instructions).collect();
    let missing: Vec<_> = rows.iter().map(machine_name).filter(|name| !found.contains(name)).collect();
    ensure!(missing.is_empty(), "the machine code has no {}", missing.join(", "));
    Ok(rows.len())
}

fn machine_name(row: &GroupInstruction) -> String {
    let [a, b, sum] = row.elements.map(|element| element.to_string().replace("f8", "").to_uppercase());
    let (family, types) = match row.elements[0] {
        Element::F16 => ('H', sum),
        Element::BF16 | Element::TF32 => ('H', format!("{sum}.{a}")),
        Element::I8 => ('I', "S8.S8".into()),
        _ => ('Q', format!("{sum}.{a}.{b}")),
    };
    format!("{family}GMMA.64x{}x{}.{types}", row.n, row.k())
}
