//! The peers' programs. The Python sources are built in, so that a benchmark runs away from the checkout.

use anyhow::Result;
use std::{
    env, fs,
    process::{Command, Stdio},
};
use tempfile::TempDir;

const SOURCES: [(&str, &str); 2] = [
    ("compile_time.py", include_str!("../peers/compile_time.py")),
    ("kernels.py", include_str!("../peers/kernels.py")),
];

/// The scripts of `peers/`, as files, which Triton needs.
pub struct Peers(TempDir);

impl Peers {
    /// `None`, with a notice, if the interpreter lacks the package.
    pub fn needing(package: &str) -> Result<Option<Self>> {
        let look = "import importlib.util, sys; sys.exit(importlib.util.find_spec(sys.argv[1]) is None)";
        let found = python().args(["-c", look, package]).stderr(Stdio::null()).status();
        if !found.is_ok_and(|status| status.success()) {
            println!("No peer is timed: {} has no {package}.", python().get_program().display());
            return Ok(None);
        }
        let folder = tempfile::tempdir()?;
        SOURCES.iter().try_for_each(|(name, text)| fs::write(folder.path().join(name), text))?;
        Ok(Some(Self(folder)))
    }

    /// Runs one of the scripts.
    pub fn command(&self, script: &str) -> Command {
        let mut command = python();
        command.arg(self.0.path().join(script));
        command
    }
}

/// The interpreter that `BIPLANE_PYTHON` names, or else `python3`.
pub fn python() -> Command {
    named_by("BIPLANE_PYTHON", "python3")
}

/// The compiler that `BIPLANE_NVCC` names, or else `nvcc`.
pub fn nvcc() -> Command {
    named_by("BIPLANE_NVCC", "nvcc")
}

fn named_by(variable: &str, usual: &str) -> Command {
    Command::new(env::var_os(variable).filter(|path| !path.is_empty()).unwrap_or_else(|| usual.into()))
}
