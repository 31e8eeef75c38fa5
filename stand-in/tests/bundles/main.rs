//! Bundles: listing, choosing, launching by name, and the file. `examples/shipping` has the path without `jit`.

mod by_name;
mod chips;
mod embedding;
mod file;
mod guest;
mod identity;
mod kernels;
mod variants;

use biplane::{
    Device, Result,
    bundle::{Bundle, Recipe},
};
use biplane_stand_in::StandIn;

/// With modules for the simulator, and no cubins, whatever is on the path.
fn recipe(targets: &[&str]) -> Result<Recipe> {
    Ok(Recipe::new(targets.iter().copied())?.for_simulator().with_ptxas(None))
}

fn bundle(targets: &[&str], launch: impl FnMut(&Device) -> Result<()>) -> Result<Bundle> {
    let mut recipe = recipe(targets)?;
    recipe.list(launch)?;
    Ok(recipe.build()?.bundle)
}

/// A simulator that compiles nothing.
fn simulator(target: &str, bundle: &Bundle) -> Result<Device> {
    Device::named(&format!("sim:{target}"))?.with_only_bundle(bundle)
}

fn card(stand_in: &StandIn, name: &str) -> Result<Device> {
    // SAFETY: the stand-in has both drivers' functions.
    unsafe { Device::with_driver(name, stand_in.path()) }
}

/// How many modules a stand-in has been given.
fn loads(stand_in: &StandIn) -> usize {
    stand_in.machine().counts.iter().filter(|(call, _)| call.contains("ModuleLoad")).map(|(_, count)| count).sum()
}

#[track_caller]
fn assert_clean(stand_in: &StandIn) {
    let machine = stand_in.machine();
    assert_eq!([machine.violations.clone(), machine.leaks()].concat(), [""; 0]);
}

#[track_caller]
fn assert_error<T>(result: Result<T>, parts: &[&str]) {
    let message = result.err().expect("an error").to_string();
    for part in parts {
        assert!(message.contains(part), "no `{part}` in: {message}");
    }
}
