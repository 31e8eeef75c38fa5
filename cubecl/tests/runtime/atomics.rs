//! Atomics that units contend for. In CubeCL's own tests, most have one unit.

use crate::{ONE, Values, each_device};
use biplane::Feature;
use cubecl_core::{self as cubecl, prelude::*};
use half::{bf16, f16};

const UNITS: u32 = 96;

#[cube(launch)]
fn contend<T: Numeric, N: Size>(cells: &mut [Atomic<Vector<T, N>>]) {
    cells[0].fetch_add(Vector::new(T::from_int(1)));
    cells[1].fetch_max(Vector::new(T::cast_from(UNIT_POS)));
    cells[2].fetch_sub(Vector::new(T::from_int(1)));
}

fn check_contention<T: Numeric + CubeElement>(client: &Client, lanes: i64) {
    let cells = Values::new(client, (0..2 * lanes).chain(100..100 + lanes).map(T::from_int));
    contend::launch::<T>(client, ONE, CubeDim::new_1d(UNITS), lanes as usize, cells.arg());
    let expected = (96..96 + lanes).chain(vec![95; lanes as usize]).chain(4..4 + lanes);
    assert_eq!(cells.read(), Vec::from_iter(expected.map(T::from_int)));
}

#[test]
fn no_update_is_lost() {
    each_device(|_, client| {
        check_contention::<f16>(client, 1);
        check_contention::<f16>(client, 2);
        check_contention::<bf16>(client, 4);
        check_contention::<f32>(client, 4);
        check_contention::<f64>(client, 1);
        check_contention::<u8>(client, 1);
        check_contention::<u8>(client, 2);
        check_contention::<i16>(client, 4);
    });
}

type Four = Vector<u32, Const<4>>;

/// Each unit leaves its own four numbers, and keeps those that it finds.
#[cube(launch)]
fn pass_on(cell: &mut [Atomic<Four>], kept: &mut [Four]) {
    kept[UNIT_POS as usize] = cell[0].exchange(kept[UNIT_POS as usize]);
}

#[test]
fn sixteen_bytes_are_exchanged_whole_or_refused() {
    each_device(|device, client| {
        let (cell, kept) = (Values::new(client, 0..4_u32), Values::new(client, 4..4 + 4 * UNITS));
        pass_on::launch(client, ONE, CubeDim::new_1d(UNITS), cell.arg(), kept.arg());
        if !device.target().has(Feature::WideAtomicUpdates) {
            return cell.assert_fails("has no atomic updates of 16 bytes");
        }
        let mut all = [cell.read(), kept.read()].concat();
        assert_ne!(all[..4], [0, 1, 2, 3]);
        all.as_chunks_mut::<4>().0.sort();
        assert_eq!(all, Vec::from_iter(0..4 + 4 * UNITS));
    });
}
