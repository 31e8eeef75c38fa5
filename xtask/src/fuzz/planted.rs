//! `cargo xtask fuzz --planted`: the fuzzer must catch bugs that are put into a copy of the checkout.
//!
//! The copy has them all, and a variable wakes one at a time, so it is built once.

use super::{Plan, batch::Builder, search};
use crate::workspace::Workspace;
use anyhow::{Context, Result, bail, ensure};
use biplane_inspect::Run;
use std::{fs, path::Path};

pub const VARIABLE: &str = "BIPLANE_PLANTED";

/// The expression `right`, which follows `after` in a file, becomes `wrong`.
struct Bug {
    name: &'static str,
    file: &'static str,
    after: &'static str,
    right: &'static str,
    wrong: &'static str,
}

const BUGS: [Bug; 5] = [
    Bug {
        name: "the macro reads `println!` as `print!`",
        file: "kernel-macros/src/body/macros.rs",
        after: ".text(if ",
        right: "name.ends_with(\"ln\")",
        wrong: "false",
    },
    Bug {
        name: "the macro reads `>=` as `>`",
        file: "kernel-macros/src/body/operator.rs",
        after: "Ge(_) => ",
        right: "Operator::Ge",
        wrong: "Operator::Gt",
    },
    Bug {
        name: "the IR divides signed numbers by shifting",
        file: "kernel-ir/src/fold.rs",
        after: "scalar.mask(), ",
        right: "scalar.is_unsigned()",
        wrong: "true",
    },
    Bug {
        name: "NVIDIA's lowering takes a plane's signed minimum as unsigned",
        file: "kernel-llvm/src/nvptx/plane.rs",
        after: "Reduction::Min => (if ",
        right: "scalar.is_signed()",
        wrong: "false",
    },
    Bug {
        name: "AMD's lowering reduces only half of each row of lanes",
        file: "kernel-llvm/src/amdgpu/plane.rs",
        after: "control::ROW_HALF_MIRROR, ",
        right: "control::ROW_MIRROR",
        wrong: "control::ROW_HALF_MIRROR",
    },
];

impl Bug {
    /// Its file under `root`, with the bug in it.
    fn planted(&self, root: &Path) -> Result<String> {
        let Self { name, file, after, right, wrong } = self;
        let (text, old) = (fs::read_to_string(root.join(file))?, format!("{after}{right}"));
        ensure!(text.matches(&old).count() == 1, "{file} must have `{old}` once, to plant a bug there");
        let awake = format!("std::env::var({VARIABLE:?}).is_ok_and(|awake| awake == {name:?})");
        Ok(text.replace(&old, &format!("{after}if {awake} {{ {wrong} }} else {{ {right} }}")))
    }
}

pub fn run(workspace: &Workspace, plan: &Plan) -> Result<()> {
    let (root, target) = (workspace.scratch("planted/tree")?, workspace.cache("planted/target")?);
    let files = workspace.git().args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).text()?;
    for file in files.split('\0').filter(|file| workspace.root.join(file).is_file()) {
        let copy = root.join(file);
        fs::create_dir_all(copy.parent().unwrap_or(&root))?;
        fs::copy(workspace.root.join(file), copy).with_context(|| format!("cannot copy {file}"))?;
    }
    BUGS.iter().try_for_each(|bug| anyhow::Ok(fs::write(root.join(bug.file), bug.planted(&root)?)?))?;
    let mut cargo = workspace.cargo();
    cargo.current_dir(&root).env("CARGO_TARGET_DIR", &target).args(["build", "--package=biplane-fuzz"]);
    let mut builder = Builder::built_by(&mut cargo, &target, workspace.scratch("planted/programs")?)?;

    for Bug { name, .. } in BUGS {
        builder.planted = Some(name);
        let tally = search(&builder, plan)?;
        let Some((case, _)) = tally.failures.iter().min_by_key(|(case, _)| case.number) else {
            bail!("{} programs did not show that {name}", tally.programs);
        };
        builder.planted = None;
        let without = builder.run("without", std::slice::from_ref(case))?;
        ensure!(without.iter().all(|own| own.kind().is_none()), "program {} differs without a bug too", case.number);
        println!("program {} shows that {name}", case.number);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bug_still_has_its_place() {
        for bug in BUGS {
            assert!(bug.planted(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).unwrap().contains(VARIABLE));
        }
    }
}
