//! The process that runs our kernels. One that hangs, or ruins the driver's context, costs only its own case.

use crate::{cases, helper::Answer, measure, results::Ceilings};
use anyhow::{Context, Result};
use biplane::{Device, Simulation, Target};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{
    collections::{HashMap, hash_map::Entry},
    env,
    fs::File,
    io,
    num::NonZeroU32,
    path::PathBuf,
};

/// Names the file that is locked while a clock runs on the card. `peers/machine.py` reads it too.
pub(crate) const CLOCK: &str = "BIPLANE_SUITE_CLOCK";

#[derive(Deserialize, Serialize)]
pub(crate) struct Request {
    pub device: Place,
    pub job: Job,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub(crate) enum Place {
    Card {
        name: String,
    },
    /// It has one processor and takes profiles, so that a tiny case fills it as a large one does a card.
    Counter {
        target: String,
    },
    /// A simulator with as many processors as a large card, so that operations choose as they would there.
    LikeCard {
        target: String,
    },
}

/// A case goes by its name.
#[derive(Deserialize, Serialize)]
pub(crate) enum Job {
    Ceilings,
    Time { case: String, tunes: bool, for_peers: Option<PathBuf> },
    Count { case: String },
    Compile { case: String },
}

/// Answers each line of standard input.
pub(crate) fn serve() -> Result<()> {
    let (cases, mut devices) = (cases::all(), HashMap::new());
    let named = |name: &str| cases.iter().find(|case| case.name() == name).context("there is no such case");
    let clock = env::var_os(CLOCK).context("--serve is for the suite's own use")?;
    let take_turn = || -> Result<File> {
        let file = File::open(&clock)?;
        file.lock()?;
        Ok(file)
    };
    let mut answer = |Request { device, job }| -> Result<Value> {
        let device = match devices.entry(device) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let opened = entry.key().open()?;
                entry.insert(opened)
            }
        };
        Ok(match job {
            Job::Ceilings => json!(ceilings(device)?),
            Job::Time { case, tunes, for_peers } => {
                let case = named(&case)?;
                if tunes && case.flops > 0 {
                    let _turn = take_turn()?;
                    measure::tune(device, case)?;
                }
                json!(measure::time(device, case, for_peers.as_deref(), take_turn)?)
            }
            Job::Count { case } => json!(measure::count(device, named(&case)?)?),
            Job::Compile { case } => json!(measure::compile(device, named(&case)?)?),
        })
    };
    for line in io::stdin().lines() {
        println!("{}", json!(Answer::from(answer(serde_json::from_str(&line?)?))));
    }
    Ok(())
}

impl Place {
    pub fn open(&self) -> Result<Device> {
        let mut simulation = Simulation::default();
        let target = match self {
            Self::Card { name } => return Ok(Device::named(name)?),
            Self::Counter { target } => {
                simulation.options.profile = true;
                target
            }
            Self::LikeCard { target } => {
                // Those of an MI300X, and of an H100.
                simulation.processors = NonZeroU32::try_from(if target.starts_with("gfx") { 304 } else { 132 })?;
                simulation.options.resident_threads = 2048 * simulation.processors.get();
                target
            }
        };
        let target = Target::named(target).with_context(|| format!("no target is named {target}"))?;
        Ok(Device::simulated(target, simulation)?)
    }
}

fn ceilings(device: &Device) -> Result<Ceilings> {
    let measured = device.ceilings()?.context("it is not a card")?;
    let matrix = measured.matrix_teraflops.map(|teraflops| teraflops * 1e12);
    Ok(Ceilings { copy: measured.gigabytes_per_second * 1e9, scalar: measured.f32_teraflops * 1e12, matrix })
}
