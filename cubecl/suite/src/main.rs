//! Runs CubeCL's exported tests, and counts those that pass, skip themselves and fail.
//!
//! It runs them on three simulated targets, or on `BIPLANE_DEVICE`. Arguments choose tests by parts of their names.

mod known;
mod worker;

use anyhow::{Context, Result, ensure};
use biplane::{Device, DeviceKind};
use biplane_cubecl_cases::{CASES, Case};
use std::{env, fmt::Write, fs, num::NonZeroUsize, thread};
use worker::Run;

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/cubecl.md");
const SIMULATORS: [&str; 3] = ["sim:sm_90a", "sim:gfx942", "sim:gfx1100"];

/// What became of a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    /// It did all its work, and its assertions held.
    Passed,
    /// It passed only with the simulator's checks for races and unwritten memory off.
    Flagged,
    /// It launched some kernels, and said that it skipped others.
    Partial,
    /// It returned without its work.
    Skipped,
    /// CubeCL marks it `#[ignore]`.
    Ignored,
    Failed,
}

impl Outcome {
    const ALL: [Self; 6] = [Self::Passed, Self::Flagged, Self::Partial, Self::Skipped, Self::Ignored, Self::Failed];

    fn of(name: &str, run: &Run) -> Self {
        let says_so = run.output.to_lowercase().contains("skip");
        match run.kernels {
            None => Self::Failed,
            Some(0) if says_so || !known::needs_no_kernel(name, &run.output) => Self::Skipped,
            Some(_) if says_so => Self::Partial,
            Some(_) => Self::Passed,
        }
    }
}

/// Runs some cases, and gives the outcome and the output of each.
fn judge(device: &Device, cases: &[&Case]) -> Result<Vec<(Outcome, String)>> {
    let name = device.properties().name.to_string();
    let strict = [("BIPLANE_DEVICE", &*name)];
    let lenient = [strict[0], ("BIPLANE_SIM_RACES", "0"), ("BIPLANE_SIM_UNINITIALIZED", "0")];
    let runs = cases.iter().zip(worker::run(cases, &strict)?);
    runs.map(|(case, run)| {
        let outcome = Outcome::of(case.name(), &run);
        let is_flagged = outcome == Outcome::Failed
            && device.properties().kind == DeviceKind::Simulator
            && Outcome::of(case.name(), &worker::run(&[case], &lenient)?[0]) == Outcome::Passed;
        Ok((if is_flagged { Outcome::Flagged } else { outcome }, run.output))
    })
    .collect()
}

/// Runs the cases on a device. Gives its row of the table, and how many outcomes were not the expected ones.
fn count(device: &Device, cases: &[&Case], flags: &[&str]) -> Result<(String, usize)> {
    let is_ignored = |case: &Case| case.is_ignored && !flags.contains(&"--include-ignored");
    let (ignored, wanted): (Vec<&Case>, Vec<&Case>) = cases.iter().partition(|case| is_ignored(case));
    let workers = thread::available_parallelism().map_or(1, NonZeroUsize::get).min(8);
    let shares: Vec<Vec<&Case>> =
        (0..workers).map(|worker| wanted.iter().copied().skip(worker).step_by(workers).collect()).collect();
    let judged = thread::scope(|scope| {
        let threads: Vec<_> = shares.iter().map(|share| scope.spawn(move || judge(device, share))).collect();
        threads.into_iter().map(|thread| thread.join().expect("judging does not panic")).collect::<Result<Vec<_>>>()
    })?;
    let mut results: Vec<_> = shares.iter().flatten().zip(judged.into_iter().flatten()).collect();
    results.extend(ignored.iter().map(|case| (case, (Outcome::Ignored, String::new()))));
    results.sort_by_key(|(case, _)| case.name());

    let (name, mut surprises) = (&device.properties().name, 0);
    for (case, (outcome, output)) in &results {
        let expected = if is_ignored(case) { Outcome::Ignored } else { known::expected(case.name(), device) };
        if *outcome != expected {
            surprises += 1;
            println!("{name}: {}: {outcome:?}, NOT {expected:?}\n{output}", case.name());
        } else if flags.contains(&"--nocapture") {
            println!("{name}: {}: {outcome:?}\n{output}", case.name());
        } else if expected != Outcome::Passed {
            println!("{name}: {}: {outcome:?}", case.name());
        }
    }
    let mut row = format!("| `{name}` |");
    for kind in Outcome::ALL {
        write!(row, " {} |", results.iter().filter(|(_, (outcome, _))| *outcome == kind).count())?;
    }
    Ok((row, surprises))
}

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    if arguments.first().is_some_and(|first| first == worker::FLAG) {
        return worker::serve(&arguments[1..]);
    }
    // `cargo test` gives every test program the same flags.
    let (flags, parts): (Vec<&str>, Vec<&str>) = arguments.iter().map(String::as_str).partition(|a| a.starts_with('-'));
    let is_chosen = |case: &&Case| parts.is_empty() || parts.iter().any(|part| case.name().contains(part));
    let mut cases: Vec<&Case> = CASES.iter().filter(is_chosen).collect();
    cases.sort_by_key(|case| case.name());
    if flags.contains(&"--list") {
        cases.iter().for_each(|case| println!("{}: test", case.name()));
        return Ok(());
    } else if cases.is_empty() {
        return Ok(());
    }
    let named = env::var("BIPLANE_DEVICE").ok().filter(|name| !name.is_empty());
    let devices = match &named {
        Some(name) => vec![Device::named(name)?],
        None => SIMULATORS.into_iter().map(Device::named).collect::<Result<_, _>>()?,
    };
    let counted = devices.iter().map(|device| count(device, &cases, &flags));
    let (rows, surprises): (Vec<String>, Vec<usize>) = counted.collect::<Result<_>>()?;
    println!("\n| Device | {} |", Outcome::ALL.map(|outcome| format!("{outcome:?}")).join(" | "));
    println!("{}\n", rows.join("\n"));
    let surprises: usize = surprises.iter().sum();
    ensure!(surprises == 0, "{surprises} outcomes are not those in {}", known::FILE);
    if named.is_none() && cases.len() == CASES.len() && flags.is_empty() && cfg!(not(feature = "every-type")) {
        let manual = fs::read_to_string(MANUAL).with_context(|| format!("cannot read {MANUAL}"))?;
        for text in rows.into_iter().chain(known::names().map(|name| format!("`{name}`"))) {
            ensure!(manual.contains(&text), "{MANUAL} lacks {text}");
        }
    }
    Ok(())
}
