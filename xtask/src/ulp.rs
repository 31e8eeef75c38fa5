//! `cargo xtask ulp`: the maths functions' errors, against the bounds in the manual.

use crate::workspace::Workspace;
use anyhow::Result;
use biplane_inspect::Run;
use std::num::NonZeroU32;

/// A prime, so that the numbers tried end in every pattern of bits.
const STRIDE: u32 = 2039;

pub fn run(workspace: &Workspace, stride: Option<NonZeroU32>, on_card: bool) -> Result<()> {
    let mut cargo = workspace.cargo();
    cargo.args(["test", "--package=biplane", "--lib"]);
    // A release build would spend longer on the compiler's crates than on the sweep.
    cargo.args(["biplane", "pxfm"].map(|name| format!("--config=profile.dev.package.{name}.opt-level=2")));
    cargo.args(["--", "--ignored", "--nocapture", if on_card { "math::tests::card" } else { "math::tests::accuracy" }]);
    cargo.envs(std::env::var_os("BIPLANE_DEVICE").map(|name| ("BIPLANE_DEVICE", name)));
    cargo.env("BIPLANE_ULP_STRIDE", stride.map_or(STRIDE, u32::from).to_string()).aloud()
}
