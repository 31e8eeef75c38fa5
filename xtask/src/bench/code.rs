//! The aims for machine code that tests hold.

use crate::{
    programs::{Kind, Programs},
    workspace::Workspace,
};
use anyhow::Result;
use biplane_inspect::Run;
use biplane_report::{Aim, Status};

/// The work and what it is to reach, with the suite and the test that compare it.
const TESTS: [[&str; 4]; 2] = [
    [
        "An iterator chain, a closure and a struct",
        "the plain loop's code",
        "language",
        "each_compiles_to_the_plain_loop",
    ],
    [
        "A converged `plane::sum`",
        "five shuffles; on AMD, no LDS",
        "lowering",
        "a_converged_sum_is_the_bare_instructions",
    ],
];

pub fn aims(workspace: &Workspace) -> Result<Vec<Aim>> {
    let mut aims = Vec::new();
    for [work, wanted, suite, test] in TESTS {
        let programs = Programs::with(workspace, &["--test", suite])?;
        let said = programs.named(Kind::Test, suite)?.command().arg(test).attempt()?.stdout;
        aims.push(held(work, wanted, String::from_utf8_lossy(&said).contains(" 1 passed")));
    }
    Ok(aims)
}

fn held(work: &str, wanted: &str, holds: bool) -> Aim {
    let ours = if holds { "has that" } else { "differs" }.into();
    Aim { work: work.into(), ours, peer: String::new(), wanted: wanted.into(), status: Status::of(holds) }
}
