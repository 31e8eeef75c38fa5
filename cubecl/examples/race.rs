//! The simulator finds a race in a `#[cube]` kernel that a card would mostly get right.
//!
//! `cargo run --example race`

use biplane::Device;
use biplane_cubecl::{BiplaneRuntime, Runtime};
use cubecl_core::{self as cubecl, prelude::*, server::ServerError};

const UNITS: usize = 128;

/// Reverses the values by way of shared memory.
#[cube(launch)]
fn reverse(values: &mut [u32], #[comptime] waits: bool) {
    let mut staged = Shared::new_slice(UNITS);
    let unit = UNIT_POS as usize;
    staged[unit] = values[unit];
    if waits {
        sync_cube();
    }
    values[unit] = staged[UNITS - 1 - unit];
}

fn run(client: &Client, waits: bool) -> Result<Vec<u32>, ServerError> {
    let values = client.create_from_slice(u32::as_bytes(&Vec::from_iter(0..UNITS as u32)));
    // SAFETY: the buffer holds so many values.
    let argument = unsafe { BufferArg::from_raw_parts(values.clone(), UNITS) };
    reverse::launch(client, CubeCount::new_single(), CubeDim::new_1d(UNITS as u32), argument, waits);
    Ok(u32::from_bytes(&client.read_one(values)?).to_vec())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = BiplaneRuntime::client(&Device::named("sim:sm_90a")?.into());

    let report = run(&client, false).err().ok_or("the race was not found")?.to_string();
    println!("Without `sync_cube`: {report}");
    assert!(report.contains("data race"));

    let values = run(&client, true)?;
    println!("With it: {:?} and so on", &values[..4]);
    assert!(values.into_iter().eq((0..UNITS as u32).rev()));
    Ok(())
}
