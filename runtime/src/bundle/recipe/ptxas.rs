//! NVIDIA's assembler, which spares a driver the compiling of PTX.

use super::refusal;
use crate::{Result, variable};
use biplane_ir::target::Target;
use std::{
    env,
    io::{self, Write},
    path::PathBuf,
    process::{Command, Stdio},
    thread,
};

pub(super) const VARIABLE: &str = "BIPLANE_PTXAS";

pub(super) struct Ptxas {
    program: PathBuf,
    /// One that was only found may be too old for a target, which then keeps its PTX alone.
    is_chosen: bool,
}

impl Ptxas {
    pub(super) fn chosen(program: PathBuf) -> Self {
        Self { program, is_chosen: true }
    }

    /// The one that the variable names, or else the one on the path.
    pub(super) fn find() -> Option<Self> {
        if let Some(chosen) = variable(VARIABLE) {
            return (chosen != "off").then(|| Self::chosen(chosen.into()));
        }
        let program =
            env::split_paths(&variable("PATH")?).map(|folder| folder.join("ptxas")).find(|file| file.is_file());
        Some(Self { program: program?, is_chosen: false })
    }

    pub(super) fn assemble(&self, target: &Target, ptx: &[u8], notes: &mut Vec<String>) -> Result<Option<Vec<u8>>> {
        let failed = |error| format!("{} made no cubin for {target}: {error}", self.program.display());
        match self.run(target, ptx).map_err(failed) {
            Ok(cubin) => Ok(Some(cubin)),
            Err(problem) if self.is_chosen => Err(refusal(problem)),
            Err(problem) => {
                notes.push(problem);
                Ok(None)
            }
        }
    }

    fn run(&self, target: &Target, ptx: &[u8]) -> io::Result<Vec<u8>> {
        let (reader, mut writer) = io::pipe()?;
        let arguments = ["--gpu-name", target.name, "-", "--output-file", "/dev/stdout"];
        let child = Command::new(&self.program)
            .args(arguments)
            .stdin(reader)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let output = thread::scope(|scope| {
            // If it stops reading, its status says why.
            scope.spawn(move || drop(writer.write_all(ptx)));
            child.wait_with_output()
        })?;
        if !output.status.success() || !output.stdout.starts_with(b"\x7fELF") {
            return Err(io::Error::other(format!(
                "{}; {}",
                output.status,
                String::from_utf8_lossy(&output.stderr).trim()
            )));
        }
        Ok(output.stdout)
    }
}
