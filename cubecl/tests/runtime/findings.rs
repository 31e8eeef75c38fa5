//! The simulator's findings reach whoever reads the kernel's output.

use crate::{ONE, Values, each_simulator};
use cubecl_core::{self as cubecl, prelude::*};

#[cube(launch, launch_unchecked)]
fn put(values: &mut [u32], position: usize) {
    values[position] = UNIT_POS;
}

#[test]
fn a_race_spoils_only_the_output_of_its_launch() {
    each_simulator(|_, client| {
        let [raced, sound] = [2, 1].map(|units| {
            let values = Values::new(client, [7_u32]);
            put::launch(client, ONE, CubeDim::new_1d(units), values.arg(), 0);
            values
        });
        assert_eq!(sound.read(), [0]);
        raced.assert_fails("data race");
        raced.assert_fails("memory.store on buffer 0");
    });
}

#[test]
fn an_unchecked_launch_may_not_overrun_by_one_element() {
    each_simulator(|_, client| {
        let values = Values::new(client, [7_u32; 3]);
        // SAFETY: the simulator lets no access out of its buffer.
        unsafe { put::launch_unchecked(client, ONE, CubeDim::new_single(), values.arg(), 3) };
        values.assert_fails("out of bounds");
    });
}

#[cube(launch)]
fn read_staged(values: &mut [u32], position: usize) {
    let mut staged = Shared::new_slice(4usize);
    staged[0] = values[0];
    values[0] = staged[position];
}

#[test]
fn shared_memory_is_checked_by_the_simulator_alone() {
    each_simulator(|_, client| {
        for (position, words) in [(1, "uninitialised"), (4, "out of bounds")] {
            let values = Values::new(client, [7_u32]);
            read_staged::launch(client, ONE, CubeDim::new_single(), values.arg(), position);
            values.assert_fails(words);
        }
    });
}
