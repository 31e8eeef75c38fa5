//! The Python process that holds the peers. `peers/serve.py` is the other side.

use crate::{Case, check::Checked, element::Values};
use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};
use tempfile::TempDir;

/// Built in, so that the suite runs away from the checkout.
static SOURCES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/peers");

/// What came of a request.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Answer<T> {
    Done(T),
    /// It is not installed, or does not do this case.
    Unavailable(String),
    Failed(String),
}

impl<T> Answer<T> {
    pub fn required(self) -> Result<T> {
        match self {
            Self::Done(value) => Ok(value),
            Self::Unavailable(reason) | Self::Failed(reason) => anyhow::bail!(reason),
        }
    }
}

/// Starts the process when it is first needed, and again after it has died or hung.
pub(crate) struct Python {
    process: Option<Process>,
    folder: TempDir,
    log: File,
}

struct Process {
    child: Child,
    answers: Receiver<String>,
}

impl Python {
    /// What the peers print goes to `log`.
    pub fn new(log: &Path) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        SOURCES.extract(folder.path())?;
        let log = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
        Ok(Self { process: None, folder, log })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: &Value, limit: Duration) -> Answer<T> {
        let mut process = match self.process.take().map_or_else(|| self.start(), Ok) {
            Ok(process) => process,
            Err(error) => return Answer::Unavailable(format!("{error:#}")),
        };
        // If it has died, the lack of an answer says so.
        let _ = process.child.stdin.as_mut().map(|input| input.write_all(format!("{request}\n").as_bytes()));
        match process.answers.recv_timeout(limit) {
            Ok(line) => {
                self.process = Some(process);
                serde_json::from_str(&line).unwrap_or_else(|error| Answer::Failed(format!("{error}: {line}")))
            }
            Err(RecvTimeoutError::Timeout) => Answer::Failed(format!("no answer in {} s", limit.as_secs())),
            Err(RecvTimeoutError::Disconnected) => Answer::Failed("Python ended without an answer".into()),
        }
    }

    fn start(&self) -> Result<Process> {
        let mut command = biplane_benches::peer::python();
        command.arg(self.path("serve.py")).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(self.log.try_clone()?);
        let mut child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let (output, (sender, answers)) = (child.stdout.take().context("Python has no output")?, mpsc::channel());
        thread::spawn(move || BufReader::new(output).lines().map_while(Result::ok).try_for_each(|l| sender.send(l)));
        Ok(Process { child, answers })
    }

    /// Writes a case's inputs and our results to files, in place of the last case's, and describes them.
    pub fn hand_over(&self, case: &Case, checked: &Checked) -> Result<Value> {
        let write = |role: &str, index: usize, values: &dyn Values| -> Result<Value> {
            let (operand, path) = (&case.operands[index], self.path(&format!("{role}{index}.bin")));
            fs::write(&path, values.bytes()).with_context(|| format!("cannot write {}", path.display()))?;
            let (name, element, shape, partial) = (operand.name, operand.element, &operand.shape, operand.is_partial);
            Ok(json!({ "name": name, "element": element, "shape": shape, "path": path, "partial": partial }))
        };
        let inputs = checked.host.0.iter().enumerate();
        let inputs = inputs.filter_map(|(index, values)| Some(write("input", index, values.as_deref()?)));
        let results = case.expected.iter().zip(&checked.results);
        let results = results.map(|(expected, values)| write("result", expected.operand, &**values));
        Ok(json!({
            "operation": case.operation,
            "parameters": case.parameters,
            "inputs": inputs.collect::<Result<Vec<_>>>()?,
            "results": results.collect::<Result<Vec<_>>>()?,
        }))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
