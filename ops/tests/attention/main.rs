//! Attention against its reference. Compiling takes most of the time, so cases differ in their lengths, which are data.

mod arguments;
mod case;
mod decode;
mod flash;
mod large;
mod special;
mod traffic;

use biplane::{Device, Feature, Simulation, Target};
use biplane_conformance::{TESTED_TARGETS, try_each_device};
use biplane_ops::Result;

/// A simulated card with several processors, which takes other schedules than the usual one's single processor.
fn with_processors(target: &str, processors: u32) -> Device {
    let mut simulation = Simulation::default();
    simulation.processors = processors.try_into().unwrap();
    Device::simulated(Target::named(target).unwrap(), simulation).unwrap()
}

/// Runs a test on Hopper or not, and on the tested target that `turn` picks. With `BIPLANE_DEVICE` it runs on that
/// device, and with `BIPLANE_EVERY_CASE` on all.
fn on_some_devices(turn: usize, hopper: bool, test: impl Fn(&Device) -> Result<()>) {
    let everywhere = ["BIPLANE_DEVICE", "BIPLANE_EVERY_CASE"].iter().any(|name| std::env::var_os(name).is_some());
    try_each_device(|device| {
        let target = device.properties().target;
        let is_picked = target.name == TESTED_TARGETS[turn] || hopper && target.has(Feature::GroupProducts);
        if everywhere || is_picked { test(device) } else { Ok(()) }
    });
}
