//! The first few of each row.

use crate::support::{Layout, Sample, assert_same, keys, refusal, share_out, written};
use biplane::prelude::*;
use biplane_conformance::assert_mentions;
use biplane_ops::{
    Numeric,
    Order::{self, Ascending, Descending},
    Result, top_k,
};
use biplane_reference::primitives::sorted_positions;

pub fn assert_first<K: Number>(
    input: &[K],
    [_, len]: [usize; 2],
    k: usize,
    order: Order,
    values: &[K],
    indices: &[i64],
) {
    let first = |row: &[K]| -> Vec<_> {
        sorted_positions(row, order == Descending)[..k].iter().map(|&at| (row[at], at as i64)).collect()
    };
    let right: (Vec<_>, Vec<_>) = input.chunks(len).flat_map(first).unzip();
    assert_same(indices, &right.1);
    assert_same(values, &right.0);
}

fn picks<K: Numeric>(
    device: &Device,
    shape: [usize; 2],
    k: usize,
    order: Order,
    key: impl FnMut(usize) -> K,
) -> Result<()> {
    let (input, out, mut indices) =
        (Sample::with(device, Layout::dense(shape), key)?, Layout::dense([shape[0], k]), Vec::new());
    let values = written(device, out, |values| {
        indices = written(device, out, |indices| top_k(device, values, indices, input.arg(), order))?;
        Ok(())
    })?;
    assert_first(&input.values, shape, k, order, &values, &indices);
    Ok(())
}

#[test]
fn the_first_are_those_of_a_stable_sort() {
    let cases = [
        ([70, 8], 2, Descending),
        ([9, 250], 32, Ascending),
        ([3, 1], 1, Ascending),
        ([2, 40], 0, Ascending),
        ([3, 200], 33, Descending),
        ([2, 8200], 50, Descending),
        ([1, 17_001], 700, Ascending),
        ([1, 6500], 1100, Descending),
    ];
    share_out(&cases, |device, (shape, k, order)| {
        let mut random = fastrand::Rng::with_seed(5);
        picks::<f32>(device, shape, k, order, keys(4))?;
        picks::<f32>(device, shape, k, order, |_| random.f32() - 0.3)?;
        // A fully masked row, and one in which every key is as late as the filling of a tile.
        [f32::NEG_INFINITY, f32::NAN].into_iter().try_for_each(|all| picks(device, shape, k, order, |_| all))
    });
}

#[test]
fn keys_may_be_narrow_or_wide() {
    let cases = [(2, [2, 3000], 5), (8, [1, 4500], 200), (2, [40, 24], 20), (8, [33, 64], 3)];
    share_out(&cases, |device, (bytes, shape, k)| match bytes {
        2 => picks::<bf16>(device, shape, k, Ascending, keys(6)),
        _ => picks::<i64>(device, shape, k, Ascending, keys(7)),
    });
}

#[test]
fn more_than_a_row_has_is_refused() {
    share_out(&[()], |device, ()| {
        let queued = picks::<f32>(device, [2, 3], 4, Descending, |_| 0.0);
        assert_mentions(&refusal(device, queued), &["top_k", "rows of 3", "4 elements"]);
        Ok(())
    });
}
