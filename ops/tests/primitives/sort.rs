//! Radix sort.

use crate::support::{Layout, Sample, assert_same, keys, refusal, share_out, shuffled, written};
use biplane::{Simulation, Target, bf16, prelude::*};
use biplane_conformance::assert_mentions;
use biplane_ops::{
    Numeric,
    Order::{self, Ascending, Descending},
    Result, sort, sort_pairs, sort_with_indices,
};
use biplane_reference::primitives::sorted_positions;

fn sorts<K: Numeric>(device: &Device, len: usize, order: Order) -> Result<()> {
    let (values, mut sorted): (Vec<K>, _) = ((0..len).map(keys(1)).collect(), device.alloc(len)?);
    sort(device, &mut sorted, &device.upload(&values)?, order)?;
    let right: Vec<_> = sorted_positions(&values, order == Descending).into_iter().map(|at| values[at]).collect();
    assert_same(&sorted.to_vec()?, &right);
    Ok(())
}

#[test]
fn keys_keep_their_bits_and_equals_their_order() {
    let cases = [
        ("f32", 0, Ascending),
        ("f32", 1, Descending),
        ("f32", 1000, Ascending),
        ("f32", 13_001, Descending),
        ("bf16", 200, Descending),
        ("bf16", 40_000, Ascending),
        ("i64", 300, Ascending),
        ("i64", 6500, Descending),
        ("u8", 7000, Ascending),
        ("u8", 5120, Descending),
    ];
    share_out(&cases, |device, (name, len, order)| match name {
        "f32" => sorts::<f32>(device, len, order),
        "bf16" => sorts::<bf16>(device, len, order),
        "i64" => sorts::<i64>(device, len, order),
        _ => sorts::<u8>(device, len, order),
    });
}

#[test]
fn blocks_may_start_in_any_order() -> Result<()> {
    sorts::<bf16>(&shuffled("sm_90a", 3), 50_000, Ascending)
}

#[test]
fn each_size_of_tile_on_a_large_card_sorts() -> Result<()> {
    let mut simulation = Simulation::default();
    simulation.processors = 2.try_into().unwrap();
    let device = Device::simulated(Target::named("sm_90a").unwrap(), simulation)?;
    // One wide block; one of the largest; small tiles, since large ones would not fill the card; large tiles.
    [4000, 12_288, 13_001, 25_001].into_iter().try_for_each(|len| sorts::<i16>(&device, len, Descending))
}

#[test]
fn values_go_with_their_keys() {
    share_out(&[77, 7001], |device, len| {
        let (keys, values): (Vec<f64>, Vec<_>) =
            ((0..len).map(keys(2)).collect(), (0..len as u16).map(|at| [at, !at, 3]).collect());
        let (mut out_keys, mut out_values) = (device.alloc(len)?, device.alloc(len)?);
        let input = (device.upload(&keys)?, device.upload(&values)?);
        sort_pairs(device, (&mut out_keys, &mut out_values), (&input.0, &input.1), Ascending)?;
        let right: (Vec<_>, Vec<_>) =
            sorted_positions(&keys, false).into_iter().map(|at| (keys[at], values[at])).unzip();
        assert_same(&out_keys.to_vec()?, &right.0);
        assert_same(&out_values.to_vec()?, &right.1);
        let queued = sort_pairs(device, (&mut out_keys, &mut out_values), (&input.0, &input.1.slice(1..)), Ascending);
        assert_mentions(&refusal(device, queued), &["sort_pairs", "`values`"]);
        Ok(())
    });
}

#[test]
fn each_row_is_sorted_by_itself() {
    share_out(&[Layout::strided([3, 500], [1, 3]), Layout::dense([2, 6201]).from(1)], |device, layout| {
        let (input, mut indices) = (Sample::<f32, 2>::with(device, layout, keys(3))?, Vec::new());
        let sorted = written(device, layout, |out| {
            indices = written::<i64, 2>(device, layout, |indices| {
                sort_with_indices(device, out, indices, input.arg(), Descending)
            })?;
            Ok(())
        })?;
        crate::top_k::assert_first(&input.values, layout.shape, layout.shape[1], Descending, &sorted, &indices);
        Ok(())
    });
}
