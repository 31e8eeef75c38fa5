//! The time from a kernel's first call to its PTX or code object, and the size of the code, beside Triton's.
//!
//! `cargo xtask bench compile [RUNS]` installs Triton and the vendors' tools first.

mod sample;

use anyhow::{Context, Result, bail};
use biplane_benches::{peer::Peers, problem::Kernel};
use biplane_inspect::{Run, Tools};
use biplane_report::{Aim, median, record};
use sample::{Sample, Time};
use serde::Serialize;
use std::{env, num::NonZeroUsize, path::Path, process::Command};

/// Each target with its code's extension, and the share of Triton's time that is aimed at.
const TARGETS: [(&str, &str, f64); 2] = [("sm_90a", "ptx", 0.25), ("gfx942", "hsaco", 0.5)];
const DEFAULT_RUNS: usize = 3;

/// One compiler's figures for one kernel and target.
#[derive(Serialize)]
struct Figures {
    version: String,
    setup: Time,
    first: Time,
    second: Time,
    registers: Option<u32>,
    instructions: Option<usize>,
}

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--sample", target, output, first, second] => sample::take(target, output, [first, second]),
        [runs] => compare(runs.parse::<NonZeroUsize>().context("the number of runs must be above 0")?.get()),
        [] => compare(DEFAULT_RUNS),
        _ => bail!("usage: compile [RUNS]"),
    }
}

fn compare(runs: usize) -> Result<()> {
    let (mut peers, folder) = (Peers::needing("triton")?, tempfile::tempdir()?);
    println!("Milliseconds on the host, the median of {runs} fresh processes. Each cell is Biplane's / Triton's.");
    println!(
        "{:17}{:>14}{:>14}{:>14}{:>11}{:>13}  share of Triton's",
        "", "first, wall", "first, CPU", "second, CPU", "registers", "instructions"
    );
    let mut failure = None;
    for (target, extension, aim) in TARGETS {
        let files =
            |side: &str| Kernel::ALL.map(|kernel| folder.path().join(format!("{side}.{}.{extension}", kernel.name())));
        let (our_files, their_files) = (files("biplane"), files("triton"));
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        // In turns, so that both sides meet the same load.
        for at in (0..Kernel::ALL.len()).cycle().take(runs * Kernel::ALL.len()) {
            ours.push(take(Command::new(env::current_exe()?).arg("--sample"), target, &our_files[at], at)?);
            match peers.as_ref().map(|peers| take(&mut peers.command("compile_time.py"), target, &their_files[at], at))
            {
                Some(Ok(sample)) => theirs.push(sample),
                Some(Err(error)) => (peers, failure) = (None, Some(error)),
                None => {}
            }
        }
        for (at, kernel) in Kernel::ALL.iter().enumerate() {
            let ours = figures(&ours, at, &our_files[at]);
            let theirs = peers.as_ref().map(|_| figures(&theirs, at, &their_files[at]));
            print_row(target, kernel.name(), aim, &ours, theirs.as_ref())?;
            record(
                &serde_json::json!({ "target": target, "kernel": kernel.name(), "biplane": ours, "triton": theirs }),
            )?;
        }
    }
    failure.map_or(Ok(()), |error| Err(error.context("Triton failed")))
}

/// Compiles the kernel at this position, and then the next.
fn take(command: &mut Command, target: &str, output: &Path, at: usize) -> Result<Sample> {
    let names = [at, at + 1].map(|at| Kernel::ALL[at % Kernel::ALL.len()].name());
    Ok(serde_json::from_str(&command.arg(target).arg(output).args(names).text()?)?)
}

fn figures(samples: &[Sample], at: usize, file: &Path) -> Figures {
    let count = Kernel::ALL.len();
    let middle = |first: usize, time: fn(&Sample) -> Time| {
        let times = || samples.iter().skip(first % count).step_by(count).map(time);
        Time { wall: median(times().map(|time| time.wall)), cpu: median(times().map(|time| time.cpu)) }
    };
    let code = Tools::from_env().machine_code(file).inspect_err(|error| {
        static NOTICE: std::sync::Once = std::sync::Once::new();
        NOTICE.call_once(|| eprintln!("Some code is not counted: {error:#}"));
    });
    Figures {
        version: samples[0].version.clone(),
        setup: middle(at, |sample| sample.setup),
        first: middle(at, |sample| sample.first),
        second: middle(at + count - 1, |sample| sample.second),
        registers: code.as_ref().ok().map(|code| code.registers),
        instructions: code.ok().map(|code| code.instructions.len()),
    }
}

fn print_row(target: &str, kernel: &str, aim: f64, ours: &Figures, theirs: Option<&Figures>) -> Result<()> {
    let pair = |figure: fn(&Figures) -> Option<f64>| {
        let sides =
            [Some(ours), theirs].map(|side| side.and_then(figure).map_or("-".into(), |value| format!("{value:.0}")));
        sides.join(" / ")
    };
    let (work, peer) = (format!("First call to code: {kernel} for {target}"), theirs.map(|side| side.first.wall * 1e3));
    let status = Aim::share(work, ours.first.wall * 1e3, ("Triton", peer), aim, "ms").record()?;
    let verdict = theirs.map_or(String::new(), |theirs| {
        let (wall, cpu) = (ours.first.wall / theirs.first.wall, ours.first.cpu / theirs.first.cpu);
        format!("{wall:.2} wall, {cpu:.2} CPU: aim of {aim} {status}")
    });
    println!(
        "{target:8}{kernel:9}{:>14}{:>14}{:>14}{:>11}{:>13}  {verdict}",
        pair(|side| Some(side.first.wall * 1e3)),
        pair(|side| Some(side.first.cpu * 1e3)),
        pair(|side| Some(side.second.cpu * 1e3)),
        pair(|side| side.registers.map(f64::from)),
        pair(|side| side.instructions.map(|count| count as f64)),
    );
    Ok(())
}
