//! Tensor copies, phase barriers, clusters and warpgroups' products.

mod clusters;
mod faults;
mod maps;
mod mistakes;
mod products;
mod provable;
mod renewal;
mod stores;

use biplane::{Device, Feature};

/// The device that `BIPLANE_DEVICE` names if it has warpgroups' products, or else a simulated one that has.
fn hopper() -> Device {
    let named = std::env::var("BIPLANE_DEVICE").ok().and_then(|name| Device::named(&name).ok());
    named.filter(|device| device.properties().target.has(Feature::GroupProducts)).unwrap_or_else(simulated)
}

fn simulated() -> Device {
    Device::named("sim:sm_90a").unwrap()
}

/// Small integers, so that every sum is exact, and with no symmetry.
fn entry(salt: usize, row: usize, column: usize) -> f32 {
    ((row * 31 + column * 17 + row * column + salt) % 13) as f32 - 6.0
}
