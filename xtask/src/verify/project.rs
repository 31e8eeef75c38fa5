//! Cargo projects other than the workspace: the checkout's other workspaces, and new ones outside it.

use super::Context;
use crate::workspace;
use anyhow::{Context as _, Result, ensure};
use biplane_inspect::Run;
use serde_json::Value;
use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

pub(super) struct Project {
    pub folder: PathBuf,
    target: PathBuf,
    is_own: bool,
    /// Crates that stand in for the registry's, by name.
    patches: Vec<(String, PathBuf)>,
}

impl Project {
    /// A workspace in this folder of the checkout.
    pub fn own(context: &Context, folder: &str) -> Self {
        let folder = context.workspace.root.join(folder);
        Self { target: folder.join("target"), folder, is_own: true, patches: Vec::new() }
    }

    /// A folder outside the checkout. All those of one run share a target folder, and so what they build alike.
    pub fn outside(context: &Context, name: &str) -> Result<Self> {
        let [folder, target] = [name, "target"].map(|name| context.outside.path().join(name));
        fs::create_dir_all(&folder)?;
        Ok(Self { folder, target, is_own: false, patches: Vec::new() })
    }

    /// A new crate `name` outside the checkout, with these dependencies, whose program is the README's.
    pub fn of_readme(context: &Context, name: &str, dependencies: &str) -> Result<Self> {
        let (project, root) = (Self::outside(context, name)?, &context.workspace.root);
        let manifest =
            format!("[package]\nname = {name:?}\nedition = \"2024\"\n[workspace]\n[dependencies]\n{dependencies}");
        fs::write(project.folder.join("Cargo.toml"), manifest)?;
        // So that a new release of a dependency cannot fail the check.
        fs::copy(root.join("Cargo.lock"), project.folder.join("Cargo.lock"))?;
        let readme = fs::read_to_string(root.join("README.md"))?;
        let program = readme.split("```").find_map(|part| part.strip_prefix("rust"));
        fs::create_dir(project.folder.join("src"))?;
        fs::write(project.folder.join("src/main.rs"), program.context("the README has no program")?)?;
        Ok(project)
    }

    pub fn patched(self, patches: &[(String, PathBuf)]) -> Self {
        Self { patches: patches.to_vec(), ..self }
    }

    pub fn cargo(&self, verb: &str) -> Command {
        self.run_by(workspace::cargo(), verb)
    }

    /// The same with another toolchain's cargo.
    pub fn run_by(&self, mut cargo: Command, verb: &str) -> Command {
        cargo.current_dir(&self.folder).arg(verb).env("CARGO_TARGET_DIR", &self.target);
        for (name, folder) in &self.patches {
            cargo.arg(format!("--config=patch.crates-io.{name}.path={folder:?}"));
        }
        if self.is_own {
            // Clippy compiles the members. On its own it would check their hundreds of dependencies a second time.
            cargo.arg("--locked").env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver");
        } else {
            cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
        }
        cargo
    }

    /// Checks the formatting, and builds every target with no warning of clippy's. `test --workspace` then only runs.
    pub fn lint_and_build(&self) -> Result<()> {
        check_formatting(&self.folder)?;
        build(self.cargo("build").args(["--workspace", "--all-targets"])).map(drop)
    }

    /// Where a build leaves this program.
    pub fn program(&self, name: &str) -> PathBuf {
        self.target.join("debug").join(name)
    }
}

pub(super) fn file_url(path: &Path) -> String {
    let escape = |&byte: &u8| match byte {
        b'/' | b'.' | b'-' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    format!("file://{}", path.as_os_str().as_encoded_bytes().iter().map(escape).collect::<String>())
}

pub(super) fn check_formatting(workspace: &Path) -> Result<()> {
    workspace::cargo().current_dir(workspace).args(["fmt", "--all", "--check"]).collect().map(drop)
}

/// Runs a build in which a warning is an error, and gives the tests' programs. A flag would make cargo build all anew.
pub(super) fn build(cargo: &mut Command) -> Result<Vec<PathBuf>> {
    let output = cargo.arg("--message-format=json").attempt()?;
    let (complaints, tests) = read_messages(&output.stdout);
    let said = String::from_utf8_lossy(&output.stderr);
    let said: Vec<_> = said.lines().filter(|line| !line.starts_with("   Compiling")).collect();
    ensure!(output.status.success() && complaints.is_empty(), "{cargo:?} said:\n{complaints}{}", said.join("\n"));
    Ok(tests)
}

fn read_messages(printed: &[u8]) -> (String, Vec<PathBuf>) {
    let lines = printed.split(|&byte| byte == b'\n');
    let messages: Vec<Value> = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
    let tests = messages.iter().filter(|message| message["target"]["kind"][0] == "test");
    (
        messages.iter().filter_map(|message| message["message"]["rendered"].as_str()).collect(),
        tests.filter_map(|message| Some(message["executable"].as_str()?.into())).collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_and_a_tests_program_are_found_among_cargos_messages() {
        let printed = br#"{"target": {"kind": ["bin"]}, "executable": "main"}
            {"target": {"kind": ["test"]}, "message": {"rendered": "warning: unused"}}
            what a macro printed
            {"target": {"kind": ["test"]}, "executable": "basics"}"#;
        assert_eq!(read_messages(printed), ("warning: unused".into(), vec!["basics".into()]));
    }
}
