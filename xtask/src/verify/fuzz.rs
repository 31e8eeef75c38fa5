//! A short run of the fuzzer, always on the same programs.

use super::{Context, Outcome, Step};
use crate::fuzz::{self, Plan};
use anyhow::Result;

pub(super) const STEP: Step =
    Step { name: "fuzz", claim: "random programs do on the simulator what they do on the host", run };

fn run(context: &Context) -> Result<Outcome> {
    let tally = fuzz::run(&context.workspace, &Plan { seed: 0, numbers: 0..150, jobs: 0, list: false })?;
    Ok(Outcome::Passed(tally.to_string()))
}
