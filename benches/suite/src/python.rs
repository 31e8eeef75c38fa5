//! The Python process that holds the peers. `peers/serve.py` is the other side.

use crate::{
    Case, Size,
    check::Checked,
    element::Values,
    helper::{Answer, Helper},
};
use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};
use tempfile::TempDir;

/// Built in, so that the suite runs away from the checkout.
static SOURCES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/peers");

/// A method of the server. A case is what [`describe`] gives.
#[derive(Serialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub(crate) enum Request<'a> {
    /// Gives the version of each library, or why it is missing. Without a `card`, the peers use the CPU.
    Versions { card: Option<&'a str> },
    /// Writes the PyTorch form's results on the CPU to these files, as `f64`s.
    Evaluate { case: &'a Value, paths: &'a [PathBuf] },
    /// Gives the names of an operation's peers.
    Peers { operation: &'a str, card: Option<&'a str> },
    /// Checks one peer against our results, and on a card times it over so many sets of inputs.
    Time { case: &'a Value, peer: &'a str, sets: usize, card: Option<&'a str> },
    /// Compiles the Triton form, and gives each kernel's name, time and file.
    Compile { case: &'a Value, target: &'a str },
}

pub(crate) struct Python {
    helper: Helper,
    folder: TempDir,
}

impl Python {
    /// What the peers print goes to `log`.
    pub fn new(log: impl Into<Stdio>, variables: &[(&str, &OsStr)]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        SOURCES.extract(folder.path())?;
        let mut command = biplane_benches::peer::python();
        command.arg(folder.path().join("serve.py")).envs(variables.iter().copied()).stderr(log);
        Ok(Self { helper: Helper::new(command), folder })
    }

    /// For the files that go to and fro.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: &Request<'_>, limit: Duration) -> Answer<T> {
        let answer = self.helper.ask(request, limit);
        if matches!((request, &answer), (Request::Time { card: Some(_), .. }, Answer::Failed(_))) {
            // The card's context, or PyTorch's allocator, may be beyond use now.
            self.helper.stop();
        }
        answer
    }
}

/// A case as the peers see it, with the files that [`hand_over`] writes.
pub(crate) fn describe(case: &Case, folder: &Path) -> Value {
    let tensor = |role: &str, index: usize| {
        let (operand, path) = (&case.operands[index], file(folder, role, index));
        let (name, element, shape, partial) = (operand.name, operand.element, &operand.shape, operand.is_partial);
        json!({ "name": name, "element": element, "shape": shape, "partial": partial, "path": path })
    };
    let inputs = (0..case.operands.len()).filter(|&index| case.operands[index].generate.is_some());
    json!({
        "name": case.name(),
        "operation": case.operation,
        "parameters": case.parameters,
        "batch_seconds": case.batch().as_secs_f64(),
        "is_small": case.size == Size::Small,
        "inputs": inputs.map(|index| tensor("input", index)).collect::<Value>(),
        "results": case.expected.iter().map(|expected| tensor("result", expected.operand)).collect::<Value>(),
    })
}

/// Writes a case's inputs and our results, in place of the last case's.
pub(crate) fn hand_over(case: &Case, checked: &Checked, folder: &Path) -> Result<()> {
    let write = |role: &str, index: usize, values: &dyn Values| {
        let path = file(folder, role, index);
        fs::write(&path, values.bytes()).with_context(|| format!("cannot write {}", path.display()))
    };
    for (index, values) in checked.host.0.iter().enumerate() {
        values.as_deref().map_or(Ok(()), |values| write("input", index, values))?;
    }
    let mut results = case.expected.iter().zip(&checked.results);
    results.try_for_each(|(expected, values)| write("result", expected.operand, &**values))
}

fn file(folder: &Path, role: &str, index: usize) -> PathBuf {
    folder.join(format!("{role}{index}.bin"))
}
