//! NaN, infinities, huge scores, and nothing at all.

use crate::{
    case::{Case, Tokens},
    on_some_devices,
};
use biplane::prelude::*;
use biplane_ops::attention::Position;

/// The shapes of other tests, whose kernels these share.
fn cases() -> [Case<bf16>; 2] {
    let padded = |room: usize, lengths: &[u32]| Tokens::Padded { room, lengths: lengths.into() };
    [
        Case::new([6, 2], [64; 2], Tokens::Full { batch: 2, len: 1 }, padded(700, &[200, 140])),
        Case::new([2, 1], [128; 2], padded(70, &[9, 3, 3]), padded(200, &[140, 140, 5])).causal(),
    ]
}

#[test]
fn nan_and_infinities_go_where_they_must() {
    on_some_devices(2, true, |device| {
        for mut case in cases() {
            // A row of NaN. Rows with a score of either infinity, or for the causal mask with neither.
            case.queries.at(0, 1, 0)[5] = bf16::NAN;
            case.keys.at(0, 0, 137)[2] = bf16::INFINITY;
            // A row whose scores are all negative infinity.
            (0..140).for_each(|key| case.keys.at(1, 0, key)[0] = bf16::ONE);
            case.queries.at(1, 0, 0)[0] = bf16::NEG_INFINITY;
            // Columns of NaN and of infinity.
            case.values.at(1, 0, 3)[7] = bf16::NAN;
            case.values.at(1, 0, 137)[9] = bf16::INFINITY;
            case.check(device)?;
        }
        Ok(())
    });
}

#[test]
fn scores_that_rise_fall_or_are_huge_do_not_overflow() {
    on_some_devices(4, true, |device| {
        for mut case in cases() {
            (0..140).for_each(|key| case.keys.at(0, 0, key)[0] = bf16::from_f32(2.0 * key as f32));
            (0..140).for_each(|key| case.keys.at(1, 0, key)[0] = bf16::from_f32(1e12 * 1.02_f32.powi(key as i32)));
            case.check(device)?;
        }
        Ok(())
    });
}

#[test]
#[ignore = "compiles kernels of its own; `cargo xtask verify attention` runs it"]
fn masks_of_the_least_number_and_of_infinity_differ() {
    on_some_devices(0, false, |device| {
        for case in cases() {
            let mask = fuse!(|_score: f32, at: Position| if at.head == 0 { f32::MIN } else { f32::NEG_INFINITY });
            let found = case.run_with(device, mask)?;
            case.compare(&found, |_, at| if at.head == 0 { f32::MIN.into() } else { f64::NEG_INFINITY });
        }
        Ok(())
    });
}

#[test]
#[ignore = "compiles kernels of its own; `cargo xtask verify attention` runs it"]
fn empty_tensors() {
    on_some_devices(1, true, |device| {
        let full = |batch: usize, len: usize| Tokens::Full { batch, len };
        for (batch, queries, keys) in [(0, 3, 3), (1, 0, 3), (1, 1, 0), (1, 65, 0)] {
            Case::<bf16>::new([1, 1], [64; 2], full(batch, queries), full(batch, keys)).check(device)?;
        }
        Ok(())
    });
}
