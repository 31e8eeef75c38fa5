//! Sorting lines that one block can hold, in one launch.

use super::scheme::{Pairs, Scheme};
use crate::{
    launch::take_head_start,
    primitives::numbers::{Numeric, Plain},
};
use biplane::{
    Atomic,
    block::{self, SharedSlice},
    device, kernel,
    tensor::TensorMut,
};

/// `last` is a key that no other comes after. Results past the end of `out` are dropped.
#[kernel]
pub fn sort_short_lines<K: Numeric, V: Plain>(
    mut out: (TensorMut<'_, K, 2>, TensorMut<'_, V, 2>),
    input: Pairs<'_, K, V>,
    mut staged_keys: SharedSlice<K>,
    mut staged_values: SharedSlice<V>,
    counters: SharedSlice<Atomic<u32>>,
    last: K,
    #[comptime] scheme: Scheme,
) {
    take_head_start();
    let line = block::index();
    let Some(unsorted) = input.0.get_row(line) else { return };
    scheme.load((unsorted, input.1.get_row(line)), 0, last, (&mut staged_keys, &mut staged_values));
    // A bound that is no constant keeps the passes from being unrolled.
    for pass in 0..size_of::<K>().min(staged_keys.len()) as u32 {
        scheme.reorder((&mut staged_keys, &mut staged_values), &counters, pass, |_| {});
        block::sync();
    }
    store(&mut out.0, line, &staged_keys, scheme);
    if scheme.paired {
        store(&mut out.1, line, &staged_values, scheme);
    }
}

#[device]
fn store<T: Copy>(out: &mut TensorMut<'_, T, 2>, line: usize, staged: &[T], scheme: Scheme) {
    #[unroll]
    for item in 0..scheme.items {
        let sorted = staged[scheme.place(item)];
        if let Some(element) = out.get_mut([line, scheme.place(item)]) {
            *element = sorted;
        }
    }
}
