//! Compiles many programs in one run of rustc, against libraries that are built once, and runs them.

use super::{Case, GROUP, planted};
use crate::workspace::{Workspace, command};
use anyhow::{Context, Result, bail, ensure};
use biplane_inspect::Run;
use serde_json::Value;
use std::{
    collections::BTreeMap,
    env,
    ffi::OsStr,
    fs,
    ops::Range,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

const HEADER: &str = "use biplane::prelude::*;
use biplane::{atomic::{Ordering, Scope}, fp8::*, tensor::{Tensor, TensorMut}};
use biplane_fuzz::{Cells, Group, Input, Programs, digest::*, items::*, launch, model};
use std::{array, cmp, mem, ops};
";
pub const PARAMETERS: &str =
    "i: Input, data: &[i32], out: &mut [u32], pairs: &mut [Pair<i16>], cells: Cells<'_>, log: &mut u64";
/// The host's copy of a program gives its text to the comparison.
const PRINTING: &str = r#"macro_rules! print { ($($all:tt)*) => { biplane_fuzz::record(format_args!($($all)*), "") } }
macro_rules! println { ($($all:tt)*) => { biplane_fuzz::record(format_args!($($all)*), "\n") } }"#;

/// What became of a program.
#[derive(Clone)]
pub enum Verdict {
    /// With the number of faults that were compared.
    Same(usize),
    /// Its first word is the kind of difference.
    Differs(String),
}

impl Verdict {
    pub fn kind(&self) -> Option<&str> {
        if let Self::Differs(how) = self { how.split(' ').next() } else { None }
    }
}

pub struct Builder {
    /// The libraries by name.
    externs: Vec<(String, PathBuf)>,
    dependencies: PathBuf,
    pub folder: PathBuf,
    /// The bug to wake, if the libraries have planted ones.
    pub planted: Option<&'static str>,
}

/// A crate's text, and the lines of each of its programs.
struct Source {
    text: String,
    lines: Vec<Range<usize>>,
}

impl Source {
    fn new(cases: &[&Case]) -> Self {
        let (mut text, mut lines, mut groups) = (HEADER.to_owned(), Vec::new(), String::new());
        let mut line = 1 + HEADER.lines().count();
        let mut kernels = String::new();
        for group in cases.chunk_by(|a, b| a.setting == b.setting).flat_map(|alike| alike.chunks(GROUP)) {
            let (setting, first) = (group[0].setting, lines.len());
            let (mut arms, mut natives) = (String::new(), String::new());
            for (which, case) in group.iter().enumerate() {
                let (number, program) = (lines.len(), case.rust());
                let mut module = format!("mod p{number} {{\nuse super::*;\n{program}}}\n");
                if setting.planes || program.contains("print") {
                    module += &format!("mod n{number} {{\nuse super::{{*, model as plane}};\n{PRINTING}\n");
                    // Two lines come before the device's copy.
                    natives += &format!("(n{number}::run, {}), ", module.lines().count() - 2);
                    module += &format!("{}}}\n", for_host(&program));
                } else {
                    natives += &format!("(p{number}::run, 0), ");
                }
                arms += &format!("{which} => p{number}::run(i, data, out, pairs, cells, log),\n");
                let start = line;
                line += module.lines().count();
                lines.push(start..line);
                text += &module;
            }
            let super::Setting { targets, threads, seed, faults, shared, .. } = setting;
            kernels += &format!(
                "struct G{first};\n#[device]\nimpl Programs for G{first} {{\nconst FAULTS: bool = {faults};\n\
                 const SHARED: bool = {shared};\n\
                 fn run(which: u8, {PARAMETERS}) -> Option<u32> {{\nmatch which {{\n{arms}_ => None,\n}}\n}}\n}}\n"
            );
            groups += &format!(
                "Group {{ targets: {targets:?}, threads: {threads}, seed: {seed}, native: &[{natives}], \
                 launch: launch::<G{first}> }},\n"
            );
        }
        Self { text: format!("{text}{kernels}fn main() {{\nbiplane_fuzz::main(&[\n{groups}]);\n}}\n"), lines }
    }
}

/// The same Rust with nothing of the macro's.
fn without_attributes(text: &str) -> String {
    text.replace("#[device]", "").replace("#[unroll]", "")
}

/// The host's copy of a program that prints or has plane operations. It tells the model of its loops and calls.
fn for_host(program: &str) -> String {
    let program = without_attributes(program);
    program.replace("/*scope*/", "let _scope = plane::scope();").replace("/*round*/", "plane::round();")
}

impl Builder {
    pub fn new(workspace: &Workspace, folder: PathBuf) -> Result<Self> {
        let mut cargo = workspace.cargo();
        // Naming a suite turns on the features that the tests have, so their libraries serve.
        cargo.args(["build", "--workspace", "--lib", "--test=errors"]);
        Self::built_by(&mut cargo, &workspace.target, folder)
    }

    /// With the libraries that this build leaves in `target`.
    pub fn built_by(cargo: &mut Command, target: &Path, folder: PathBuf) -> Result<Self> {
        let artifacts = cargo.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit()).text()?;
        let library = |name: &str| {
            let mut messages = artifacts.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let own =
                messages.find(|message| message["target"]["name"] == name && message["reason"] == "compiler-artifact");
            let file = own.and_then(|own| own["filenames"][0].as_str().map(PathBuf::from));
            file.map(|file| (name.to_owned(), file)).with_context(|| format!("cargo did not build `{name}`"))
        };
        let externs = vec![library("biplane")?, library("biplane_fuzz")?];
        Ok(Self { externs, dependencies: target.join("debug/deps"), folder, planted: None })
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = command(program);
        command.envs(self.planted.map(|bug| (planted::VARIABLE, bug)));
        command
    }

    /// The first error of each program that has one. Without any, there is a program beside the file.
    fn compile(&self, file: &Path, source: &Source) -> Result<BTreeMap<usize, String>> {
        fs::write(file, &source.text)?;
        let mut rustc = self.command(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
        rustc.arg(file).arg("-o").arg(file.with_extension("bin"));
        rustc.args(["--edition=2024", "--cap-lints=allow", "--error-format=short", "-Cdebug-assertions=off"]);
        rustc.args(["-Ccodegen-units=1", "-Cstrip=symbols", "-Cembed-bitcode=no"]);
        rustc.arg(format!("-Ldependency={}", self.dependencies.display()));
        rustc.args(self.externs.iter().map(|(name, file)| format!("--extern={name}={}", file.display())));
        let output = rustc.attempt()?;
        let (printed, mut errors) = (String::from_utf8_lossy(&output.stderr), BTreeMap::new());
        for error in printed.lines().filter_map(|line| line.strip_prefix(&format!("{}:", file.display()))) {
            let line: usize = error.split(':').next().and_then(|line| line.parse().ok()).unwrap_or(0);
            if let Some(program) = source.lines.iter().position(|lines| lines.contains(&line)) {
                errors.entry(program).or_insert_with(|| error.to_owned());
            }
        }
        ensure!(output.status.success() || !errors.is_empty(), "rustc failed on {}:\n{printed}", file.display());
        Ok(errors)
    }

    /// Leaves the crate in the folder, as `NAME.rs`.
    pub fn run(&self, name: &str, cases: &[Case]) -> Result<Vec<Verdict>> {
        let file = self.folder.join(name).with_extension("rs");
        let mut verdicts = vec![None; cases.len()];
        loop {
            let left: Vec<usize> = (0..cases.len()).filter(|&at| verdicts[at].is_none()).collect();
            let errors = self.compile(&file, &Source::new(&left.iter().map(|&at| &cases[at]).collect::<Vec<_>>()))?;
            if errors.is_empty() {
                let mut ran = self.execute(&file.with_extension("bin"), left.len())?.into_iter();
                return Ok(verdicts.into_iter().filter_map(|verdict| verdict.or_else(|| ran.next())).collect());
            }
            let refused: Vec<_> = errors.keys().map(|&at| &cases[left[at]]).collect();
            let invalid = self.errors_as_plain_rust(&file, &refused)?;
            for ((at, error), invalid) in errors.into_iter().zip(invalid) {
                let how = invalid.map_or(format!("rustc-refusal {error}"), |own| format!("invalid as Rust too: {own}"));
                verdicts[left[at]] = Some(Verdict::Differs(how));
            }
        }
    }

    /// What rustc says of each without the macro. One kind of error may hide another, so it takes several runs.
    fn errors_as_plain_rust(&self, file: &Path, cases: &[&Case]) -> Result<Vec<Option<String>>> {
        let mut found = vec![None; cases.len()];
        while let left @ [_, ..] = &(0..cases.len()).filter(|&at| found[at].is_none()).collect::<Vec<_>>()[..] {
            let mut source = Source::new(&left.iter().map(|&at| cases[at]).collect::<Vec<_>>());
            let end = source.text.find("struct G0;").unwrap_or(source.text.len());
            source.text = without_attributes(&source.text[..end]) + "fn main() {}";
            let errors = self.compile(file, &source)?;
            if errors.is_empty() {
                break;
            }
            errors.into_iter().for_each(|(at, error)| found[left[at]] = Some(error));
        }
        Ok(found)
    }

    /// Runs a batch, and goes on after a program that crashes it.
    fn execute(&self, program: &Path, count: usize) -> Result<Vec<Verdict>> {
        let (mut verdicts, mut alone, mut trouble) = (Vec::new(), false, None);
        while verdicts.len() < count {
            let mut batch = self.command(program);
            batch.args(alone.then(|| verdicts.len().to_string()));
            batch.envs(env::vars_os().filter(|(name, _)| name == "BIPLANE_DEVICE"));
            // Far more rounds than any of these programs has.
            let output = batch.env("BIPLANE_SIM_CORES", "1").env("BIPLANE_SIM_STEPS", "20000000").attempt()?;
            for line in String::from_utf8_lossy(&output.stdout).lines() {
                let faults = line.strip_prefix("same ").and_then(|faults| faults.parse().ok());
                verdicts.push(faults.map_or_else(|| Verdict::Differs(line.into()), Verdict::Same));
            }
            let printed = String::from_utf8_lossy(&output.stderr).replace('\n', " ");
            if alone && verdicts.len() < count {
                verdicts.push(Verdict::Differs(format!("crash ({}): {printed}", output.status)));
            }
            if !alone && (!output.status.success() || !printed.is_empty()) {
                trouble = Some(format!("({}) {printed}", output.status));
            }
            alone = true;
        }
        if let Some(trouble) = trouble.filter(|_| verdicts.iter().all(|verdict| verdict.kind().is_none())) {
            bail!("a kernel of {} failed, but none of its programs does alone: {trouble}", program.display());
        }
        Ok(verdicts)
    }
}
