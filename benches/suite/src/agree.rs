//! Compares each operation's result on the simulator with PyTorch's on the CPU.

use crate::{
    Case, check,
    helper::Answer,
    python::{self, Python, Request},
};
use anyhow::{Context, Result, ensure};
use biplane::{Device, bytemuck};
use std::{collections::BTreeMap, fs, process::Stdio, time::Duration};

const LIMIT: Duration = Duration::from_secs(300);

/// Each operation takes the next device, so that its cases share kernels, unless it is to run on `every` one.
pub(crate) fn run(cases: &[&Case], devices: &[Device], every: bool) -> Result<()> {
    let python = &mut Python::new(Stdio::inherit(), &[])?;
    let versions = python.ask::<BTreeMap<String, Answer<String>>>(&Request::Versions { card: None }, LIMIT).required();
    let version = versions.and_then(|mut versions| versions.remove("PyTorch").context("it is missing")?.required());
    let version = version.context("this needs PyTorch, in python3 or the interpreter that BIPLANE_PYTHON names")?;
    let (mut agreed, mut failed) = (0, 0);
    for case in cases {
        let turn = cases.iter().position(|other| other.operation == case.operation).unwrap_or(0);
        let earlier: std::collections::BTreeSet<_> = cases[..turn].iter().map(|case| case.operation).collect();
        let in_turn = devices.iter().cycle().skip(earlier.len()).take(devices.len());
        let able = in_turn.filter(|device| (case.runs_on)(device.target()));
        for device in able.take(if every { devices.len() } else { 1 }) {
            match compare(case, device, python) {
                Ok(()) => agreed += 1,
                Err(error) => {
                    failed += 1;
                    println!("FAILED {} on {}: {error:#}", case.name(), device.properties().name);
                }
            }
        }
    }
    ensure!(failed == 0, "{failed} of {} results do not agree", agreed + failed);
    ensure!(agreed > 0, "no case runs on these targets");
    println!("{agreed} results agree with PyTorch {version}");
    Ok(())
}

fn compare(case: &Case, device: &Device, python: &mut Python) -> Result<()> {
    let checked = check::run(device, case).context("against the reference")?;
    python::hand_over(case, &checked, python.folder())?;
    let paths: Vec<_> = (0..case.expected.len()).map(|at| python.folder().join(format!("torch{at}.bin"))).collect();
    let request = Request::Evaluate { case: &python::describe(case, python.folder()), paths: &paths };
    python.ask::<()>(&request, LIMIT).required().context("PyTorch gave no result")?;
    for ((expected, found), path) in case.expected.iter().zip(&checked.results).zip(&paths) {
        let right: Vec<f64> = bytemuck::pod_collect_to_vec(&fs::read(path)?);
        let len = case.operands[expected.operand].len();
        check::compare(case, expected, &**found, 0, len, &right).context("against PyTorch")?;
    }
    Ok(())
}
