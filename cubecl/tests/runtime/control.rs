//! Barriers under control that Biplane cannot prove uniform, and CubeCL's `Barrier`.

use crate::{ONE, Values, each_device};
use cubecl_core::{self as cubecl, prelude::barrier::Barrier, prelude::*};

#[cube(launch)]
fn reverse_some(values: &mut [u32], count: u32) {
    let mut staged = Shared::new_slice(128usize);
    if UNIT_POS >= count {
        terminate!();
    }
    staged[UNIT_POS as usize] = values[UNIT_POS as usize];
    sync_cube();
    values[UNIT_POS as usize] = staged[(count - 1 - UNIT_POS) as usize];
}

#[test]
fn units_that_have_terminated_stay_away_from_a_barrier() {
    each_device(|_, client| {
        for count in [0, 1, 70, 128] {
            let values = Values::new(client, 0..128_u32);
            reverse_some::launch(client, ONE, CubeDim::new_1d(128), values.arg(), count);
            assert_eq!(values.read(), Vec::from_iter((0..count).rev().chain(count..128)));
        }
    });
}

/// Each unit reads the number of rounds from a place of its own.
#[cube(launch)]
fn rotate(rounds: &[u32], values: &mut [u32]) {
    let unit = UNIT_POS as usize;
    for round in 0..rounds[unit] {
        let next = values[(unit + 1) % 128];
        sync_cube();
        values[unit] = next;
        sync_cube();
        if round == 4 {
            break;
        }
    }
}

#[test]
fn a_loop_round_a_barrier_may_have_bounds_that_only_happen_to_agree() {
    each_device(|_, client| {
        for rounds in [0, 3, 9] {
            let (bounds, values) = (Values::new(client, [rounds; 128]), Values::new(client, 0..128_u32));
            rotate::launch(client, ONE, CubeDim::new_1d(128), bounds.arg(), values.arg());
            assert_eq!(values.read(), Vec::from_iter((0..128).map(|unit| (unit + rounds.min(5)) % 128)));
        }
    });
}

#[cube(launch)]
fn wait_in_either_arm(values: &mut [u32], limit: u32) {
    if UNIT_POS < limit {
        values[UNIT_POS as usize] = 1;
        sync_cube();
    } else {
        sync_cube();
        values[UNIT_POS as usize] = 2;
    }
}

#[test]
fn barriers_in_two_arms_fail_only_if_a_cube_takes_both() {
    each_device(|_, client| {
        let values = Values::new(client, [0_u32; 128]);
        let launch = |limit| wait_in_either_arm::launch(client, ONE, CubeDim::new_1d(128), values.arg(), limit);
        for (limit, written) in [(128, 1), (0, 2)] {
            launch(limit);
            assert_eq!(values.read(), [written; 128]);
        }
        launch(64);
        values.assert_fails("wait at `sync_cube` in different arms");
    });
}

/// The first unit hands numbers to the last, one at a time.
#[cube(launch)]
fn hand_over(received: &mut [u32]) {
    let (full, empty) = (Barrier::shared(1, UNIT_POS == 0), Barrier::shared(1, UNIT_POS == 0));
    let mut slot = Shared::<u32>::new();
    sync_cube();
    for round in 0..received.len() as u32 {
        if UNIT_POS == 0 {
            *slot = round * round;
            full.arrive();
            empty.wait_parity(round % 2);
        } else if UNIT_POS == CUBE_DIM - 1 {
            full.wait_parity(round % 2);
            received[round as usize] = *slot;
            empty.arrive();
        }
    }
}

#[test]
fn phases_of_a_barrier_order_a_producer_and_a_consumer() {
    each_device(|_, client| {
        let received = Values::new(client, [9_u32; 5]);
        hand_over::launch(client, ONE, CubeDim::new_1d(128), received.arg());
        assert_eq!(received.read(), [0, 1, 4, 9, 16]);
    });
}

#[cube(launch)]
fn copy_what_there_is(from: &[u32], to: &mut [u32], len: usize) {
    let (barrier, mut staged) = (Barrier::local(), Shared::new_aligned_slice(4usize, 16usize));
    barrier::copy_async_checked(&from[0..len], staged.as_mut_slice(), 4u32);
    barrier.commit_copy_async();
    barrier.arrive_and_wait();
    for position in 0..4usize {
        to[position] = staged[position];
    }
}

#[test]
fn a_checked_copy_fills_up_with_zeros() {
    each_device(|_, client| {
        for len in 0..=4 {
            let (from, to) = (Values::new(client, 1..=4_u32), Values::new(client, [9_u32; 4]));
            copy_what_there_is::launch(client, ONE, CubeDim::new_single(), from.arg(), to.arg(), len);
            if client.features().copy_async {
                assert_eq!(to.read(), [1, 2, 3, 4].map(|value| if value as usize <= len { value } else { 0 }));
            } else {
                to.assert_fails("asynchronous copies");
            }
        }
    });
}
