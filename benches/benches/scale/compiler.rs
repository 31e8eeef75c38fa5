//! From a call to its PTX or code object: as a whole, and by recording, each pass, LLVM and linking.

use crate::{
    kernels::{KINDS, grown},
    stages::{self, Seconds},
};
use anyhow::Result;
use biplane::prelude::*;
use biplane_report::growth::{self, Cost, TIMES, Table};
use std::collections::BTreeMap;

/// The median kernel of `biplane-ops` has 10, and its largest 55.
const STATEMENTS: usize = 20;
/// A stage that is quicker than this even in the large kernel is within the clock's noise.
const LEAST_SECONDS: f64 = 5e-4;
/// Those that run in LLVM and its linker.
const LLVM_STAGES: [&str; 3] = ["optimise", "emit", "link"];

/// The least time of each stage, by job and size.
type Stages = BTreeMap<&'static str, BTreeMap<String, [f64; 2]>>;

pub fn run(words: &[String]) -> Result<()> {
    let (mut table, mut stages) = (Table::new("Compiling a kernel's statements", words), Stages::new());
    for target in ["sm_90a", "gfx942"] {
        let device = Device::named(&format!("sim:{target}"))?;
        let (x, at, mut out) = (device.alloc(1 << 16)?, device.alloc(1 << 16)?, device.alloc(256)?);
        for (kind, title) in KINDS.iter().enumerate() {
            let name = format!("{title} for {target}");
            table.job(&name, STATEMENTS, |statements| {
                let call = grown(kind, statements / 2, &x, &at, &mut out, 5);
                let (cost, seconds) = stages::timed(|| Cost::of(|| call.compile(device.target(), Grid::cover(256))));
                keep_least(&mut stages, &name, usize::from(statements > STATEMENTS), seconds);
                cost
            })?;
        }
    }
    table.finish()?;
    print_stages(&stages)
}

fn keep_least(stages: &mut Stages, job: &str, side: usize, seconds: Seconds) {
    for (stage, seconds) in seconds {
        let least = &mut stages.entry(stage).or_default().entry(job.into()).or_insert([f64::INFINITY; 2])[side];
        *least = least.min(seconds);
    }
}

fn print_stages(stages: &Stages) -> Result<()> {
    if stages.is_empty() {
        return Ok(());
    }
    println!(
        "\n{:24}{:>11}{:>11}{:>8}  most, where it matters",
        "Their stages, mean ms", "usual", "ten times", "grows"
    );
    let mut worst_of_ours = (0.0, String::new());
    for (stage, jobs) in stages {
        let [small, large] =
            [0, 1].map(|side| jobs.values().map(|times| times[side]).sum::<f64>() * 1e3 / jobs.len() as f64);
        let timed = jobs.iter().filter(|(_, [_, large])| *large >= LEAST_SECONDS);
        let worst = timed.map(|(job, [small, large])| (large / small, job)).max_by(|a, b| a.0.total_cmp(&b.0));
        let most = worst.map_or(String::new(), |(growth, job)| format!("{growth:.1}× in {job}"));
        println!("  {stage:22}{small:11.3}{large:11.3}{:7.1}×  {most}", large / small);
        if let Some((growth, job)) =
            worst.filter(|(growth, _)| *growth > worst_of_ours.0 && !LLVM_STAGES.contains(stage))
        {
            worst_of_ours = (growth, format!("`{stage}` in {job}"));
        }
    }
    println!("  Linear is {TIMES}×.");
    growth::aim("Recording and each pass", &worst_of_ours.1, worst_of_ours.0).record().map(drop)
}
