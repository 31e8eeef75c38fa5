//! What the behaviour tests share: the devices that they run on.

pub mod outside;

use biplane::{Call, Device, Error, Grid};
use std::fmt::Display;

/// The simulated targets that every test runs on, unless `BIPLANE_DEVICE` names a device.
pub const TESTED_TARGETS: [&str; 6] = ["sm_80", "sm_90a", "gfx942", "gfx950", "gfx1100", "gfx1201"];

/// Runs a test on the device that `BIPLANE_DEVICE` names, or else on each of [`TESTED_TARGETS`].
///
/// # Panics
/// If the test fails on any of them.
pub fn on_each_device(test: impl Fn(&Device) -> biplane::Result<()>) {
    try_each_device(test);
}

/// [`on_each_device`], for a test with another type of error.
pub fn try_each_device<E: From<Error> + Display>(test: impl Fn(&Device) -> Result<(), E>) {
    let names = match std::env::var("BIPLANE_DEVICE") {
        Ok(name) if !name.is_empty() => vec![name],
        _ => TESTED_TARGETS.map(|target| format!("sim:{target}")).into(),
    };
    for name in names {
        // Shown with a failed assertion.
        println!("on {name}");
        if let Err(error) = Device::named(&name).map_err(E::from).and_then(|device| test(&device)) {
            panic!("on {name}: {error}");
        }
    }
}

/// The error of a launch that must be refused or must fault.
///
/// # Panics
/// If the launch succeeds.
#[track_caller]
pub fn failure(device: &Device, grid: Grid, call: Call<'_>) -> String {
    device.launch(grid, call).and_then(|()| device.sync()).expect_err("the launch should fail").to_string()
}

/// Asserts that a message has each of the parts.
#[track_caller]
pub fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "no `{part}` in: {message}");
    }
}

/// The threads of each plane of a block.
pub fn planes(device: &Device, threads: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let width = device.plane_width();
    (0..threads).step_by(width).map(move |first| first..threads.min(first + width))
}
