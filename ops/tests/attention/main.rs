//! Attention against its reference. Compiling takes most of the time, so cases differ in their lengths, which are data.

mod arguments;
mod case;
mod decode;
mod flash;
mod large;
mod special;
mod traffic;

use biplane::{Device, Feature};
use biplane_conformance::{TESTED_TARGETS, try_each_device};
use biplane_ops::Result;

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
