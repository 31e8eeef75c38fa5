//! Runs a function on each input, in a thread of its own.

use biplane::{
    FnArg, Result,
    bytemuck::{self, Pod},
    prelude::*,
};
use std::{fmt::Debug, sync::OnceLock};

pub const SMALL: [u32; 12] = [0, 1, 2, 3, 4, 5, 6, 7, 9, 12, 17, 40];

/// A fault is reported to whoever synchronises next, so each test has a device of its own.
pub fn device() -> Device {
    // A card's context takes up to a second to make, and lasts while any device has it.
    static FIRST: OnceLock<Device> = OnceLock::new();
    FIRST.get_or_init(|| Device::open().unwrap());
    Device::open().unwrap()
}

#[kernel]
fn apply<A: Pod, R: Pod>(inputs: &[A], outputs: &mut [R], f: impl Fn(A) -> R) {
    let i = grid::thread();
    if i < inputs.len() {
        outputs[i] = f(inputs[i]);
    }
}

pub fn run<A: Pod, R: Pod>(f: impl FnArg<fn(A) -> R>, inputs: &[A]) -> Result<Vec<R>> {
    let device = device();
    let (inputs, mut outputs) = (device.upload(inputs)?, device.zeros(inputs.len())?);
    device.launch(Grid::cover(inputs.len()), apply(&inputs, &mut outputs, f))?;
    outputs.to_vec()
}

#[track_caller]
pub fn agree<A: Pod + Debug, R: Pod + Debug>(
    name: &str,
    host: impl Fn(A) -> R,
    f: impl FnArg<fn(A) -> R>,
    inputs: &[A],
) {
    let outputs = run(f, inputs).unwrap_or_else(|error| panic!("{name}: {error}"));
    for (&input, got) in inputs.iter().zip(outputs) {
        let want = host(input);
        assert!(
            bytemuck::bytes_of(&got) == bytemuck::bytes_of(&want),
            "{name}({input:?})\n kernel: {got:?}\n   host: {want:?}"
        );
    }
}

#[track_caller]
pub fn assert_says(message: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(message.contains(part), "no `{part}` in: {message}"));
}

/// Every pair of these values.
pub fn pairs<T: Copy>(values: &[T]) -> Vec<[T; 2]> {
    values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])).collect()
}
