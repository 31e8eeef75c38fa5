//! The shipping example: a library with a bundle, and a program with no compiler.

use super::{
    Context, Outcome, Step,
    project::{self, Project},
};
use crate::{programs::Kind, tools, workspace::command};
use anyhow::{Context as _, Result, ensure};
use biplane_inspect::Run;
use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

pub(super) const STEP: Step = Step {
    name: "shipping",
    claim: "a program without `jit` has no LLVM, and launches a bundle that is right and that follows its source",
    run,
};

/// A change of a kernel that the program's check of its results must notice.
const EDIT: [&str; 2] = ["value.min(ceiling)", "value.min(ceiling + 1.0)"];

/// A copy of the example that can be edited, on the packages of Biplane's crates.
struct Example {
    project: Project,
    ptxas: PathBuf,
}

impl Example {
    fn cargo(&self, verb: &str) -> Command {
        let mut cargo = self.project.cargo(verb);
        cargo.arg("--package=layers-program").env("BIPLANE_PTXAS", &self.ptxas);
        cargo
    }

    fn build(&self, features: &str) -> Result<PathBuf> {
        project::build(self.cargo("build").args(["--features", features]))?;
        Ok(self.project.program("layers-program"))
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if from.is_file() {
        let text = fs::read_to_string(from).with_context(|| from.display().to_string())?;
        let paths = ["path = \"../../biplane\"", "path = \"../../ops\""];
        return Ok(fs::write(to, paths.iter().fold(text, |text, path| text.replace(path, "version = \"*\"")))?);
    }
    fs::create_dir_all(to)?;
    let names = fs::read_dir(from)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
    names.iter().filter(|name| *name != "target").try_for_each(|name| copy(&from.join(name), &to.join(name)))
}

/// Runs the program, and gives all that it printed if it ended as expected and said this.
fn expect(program: &mut Command, succeeds: bool, words: &str) -> Result<String> {
    let output = program.attempt()?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success() == succeeds && said.contains(words), "{program:?} should say `{words}`:\n{said}");
    Ok(said)
}

fn on(program: &Path, device: &str) -> Command {
    let mut program = command(program);
    program.env("BIPLANE_DEVICE", device);
    program
}

fn run(context: &Context) -> Result<Outcome> {
    let workspace = &context.workspace;
    let ptxas = tools::inspectors(workspace)?.ptxas;
    let example = Example { project: Project::outside(context, "shipping")?.patched(context.packages()?), ptxas };
    copy(&workspace.root.join("examples/shipping"), &example.project.folder)?;
    let program = example.build("")?;
    let crates = example.cargo("tree").args(["--edges=normal", "--prefix=none"]).text()?;
    ensure!(crates.contains("biplane-ops"), "cargo listed something else:\n{crates}");
    for unwanted in ["inkwell", "llvm", "biplane-sim"] {
        ensure!(!crates.contains(unwanted), "the program depends on {unwanted}:\n{crates}");
    }

    let suite = context.programs()?.named(Kind::Test, "bundles")?;
    suite.run_ignored("ptxas", &[("BIPLANE_PTXAS", example.ptxas.clone())])?;
    // Cargo builds it beside the tests that use it.
    let stand_in = suite.path.with_file_name("libbiplane_stand_in.so");
    for (device, variable) in [("cuda:0", "BIPLANE_CUDA_DRIVER"), ("hip:0", "BIPLANE_HIP_DRIVER")] {
        // The dynamic loader then names each library that it loads.
        let mut program = on(&program, device);
        let said = expect(program.env(variable, &stand_in).env("LD_DEBUG", "files"), true, "bundle, 0 compiled")?;
        ensure!(said.contains("file=") && !said.contains("libLLVM"), "on {device}, the loader said:\n{said}");
        ensure!(said.contains("sm_90a [Cubin, Ptx, Bitcode]"), "the bundle has no cubins:\n{said}");
    }
    expect(&mut on(&program, "sim:sm_90a"), false, "no simulator")?;
    // Where there is a card, this hides it.
    let hidden = ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"].map(|variable| (variable, "-1"));
    expect(command(&program).envs(hidden), false, "found no card")?;

    let program = example.build("simulator")?;
    // The first takes the portable PTX of sm_80.
    for device in ["sim:sm_120", "sim:sm_90a", "sim:gfx942"] {
        expect(&mut on(&program, device), true, "bundle, 0 compiled")?;
    }
    expect(
        &mut on(&program, "sim:gfx1100"),
        false,
        "code for gfx1100, but the bundle has it for gfx942, sm_80, sm_90a",
    )?;

    let source = example.project.folder.join("kernels/src/lib.rs");
    fs::write(&source, fs::read_to_string(&source)?.replace(EDIT[0], EDIT[1]))?;
    expect(&mut on(&example.build("simulator")?, "sim:gfx942"), false, "is 7, and not 6")?;
    Ok(Outcome::Passed("two stand-in drivers, three simulated chips and an edit".into()))
}
