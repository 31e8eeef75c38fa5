//! The loops of contractions and convolutions against MLIR's. The comparison is in `ops/tests/contraction/maps.rs`.

use super::{Context, Outcome, Step};
use crate::programs::Kind;
use anyhow::Result;

pub(super) const STEP: Step =
    Step { name: "dims", claim: "the loops of contractions and convolutions are classified as MLIR does it", run };

fn run(context: &Context) -> Result<Outcome> {
    let Some(data) = &context.data else { return Ok(Outcome::Skipped("needs --data FOLDER")) };
    let suite = context.programs()?.named(Kind::Test, "contraction")?;
    let printed = suite.run_ignored("those_of_mlir", &[("BIPLANE_DATA", data.clone())])?;
    Ok(Outcome::Passed(printed.lines().filter_map(|line| line.strip_prefix("checked ")).collect()))
}
