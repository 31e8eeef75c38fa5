//! Foreign kernels. `objects/` has the real output of nvcc, hipcc and Triton, and the script that made it.

mod card;
mod declarations;
mod kernels;
mod launches;
mod reading;

use biplane::{Device, Result, foreign::Object};
use biplane_stand_in::StandIn;
use std::path::{Path, PathBuf};

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/foreign/objects").join(name)
}

fn object(name: &str) -> Result<Object> {
    Object::open(path(name))
}

/// Runs a test on a stand-in's card, and checks that it broke no rule and left nothing.
fn on(name: &str, test: impl FnOnce(&StandIn, Device) -> Result<()>) {
    let stand_in = StandIn::load();
    // SAFETY: the stand-in has both drivers' functions.
    let outcome = unsafe { Device::with_driver(name, stand_in.path()) }.and_then(|device| test(&stand_in, device));
    let machine = stand_in.machine();
    assert_eq!([machine.violations.clone(), machine.leaks()].concat(), [""; 0]);
    outcome.unwrap();
}

#[track_caller]
fn assert_error<T>(result: Result<T>, parts: &[&str]) {
    let message = result.err().expect("an error").to_string();
    for part in parts {
        assert!(message.contains(part), "no `{part}` in: {message}");
    }
}
