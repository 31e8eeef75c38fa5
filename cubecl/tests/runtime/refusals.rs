//! What is not covered is refused by name, and the device goes on working.

use crate::{ONE, Values, each_device};
use cubecl_core::{self as cubecl, prelude::barrier::Barrier, prelude::*};

#[cube(launch)]
fn expect_bytes(values: &mut [u32]) {
    Barrier::shared(1, true).expect_tx(16);
    values[0] = 1;
}

#[cube(launch)]
fn swap_32_bytes(cells: &mut [Atomic<Vector<u64, Const<4>>>]) {
    cells[0].exchange(Vector::new(1u64));
}

#[test]
fn a_refusal_names_what_is_not_covered() {
    each_device(|_, client| {
        let (values, unit) = (Values::new(client, [0_u32; 4]), CubeDim::new_single());
        expect_bytes::launch(client, ONE, unit, values.arg());
        values.assert_fails("does not cover CubeCL's operation `barrier.expect_tx`");
        let cells = Values::new(client, [0_u64; 4]);
        swap_32_bytes::launch(client, ONE, unit, cells.arg());
        cells.assert_fails("`atomic.exchange` on 32 bytes");
        assert_eq!(Values::new(client, [3_u32]).read(), [3]);
    });
}
