//! Compares each operation's result on the simulator with PyTorch's on the CPU.

use crate::{Case, check, python::Python};
use anyhow::{Context, Result, ensure};
use biplane::{Device, bytemuck};
use serde_json::json;
use std::{fs, time::Duration};

const LIMIT: Duration = Duration::from_secs(300);

/// The cases take the devices in turn, unless each is to run on `every` one.
pub(crate) fn run(cases: &[Case], devices: &[Device], every: bool, python: &mut Python) -> Result<()> {
    let version = python.ask::<String>(&json!({ "do": "start" }), LIMIT).required().context("PyTorch is needed")?;
    let (mut agreed, mut failed) = (0, 0);
    for (turn, case) in cases.iter().enumerate() {
        let in_turn = devices.iter().cycle().skip(turn).take(devices.len());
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
    println!("{agreed} results agree with PyTorch {version}");
    Ok(())
}

fn compare(case: &Case, device: &Device, python: &mut Python) -> Result<()> {
    let checked = check::run(device, case).context("against the reference")?;
    let paths: Vec<_> = (0..case.expected.len()).map(|at| python.path(&format!("torch{at}.bin"))).collect();
    let request = json!({ "do": "evaluate", "case": python.hand_over(case, &checked)?, "paths": paths });
    python.ask::<()>(&request, LIMIT).required().context("PyTorch gave no result")?;
    for ((expected, found), path) in case.expected.iter().zip(&checked.results).zip(&paths) {
        let right: Vec<f64> = bytemuck::pod_collect_to_vec(&fs::read(path)?);
        let len = case.operands[expected.operand].len();
        check::compare(case, expected, &**found, 0, len, &right).context("against PyTorch")?;
    }
    Ok(())
}
