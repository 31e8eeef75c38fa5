//! Sorting lines that one block can hold, in one launch.

#![allow(clippy::needless_range_loop, reason = "counters index several arrays")]

use super::rank::{ITEMS, Pairs, Scheme};
use crate::primitives::numbers::{Numeric, Plain};
use biplane::{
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
    last: K,
    #[comptime] scheme: Scheme,
) {
    let line = block::index();
    let Some(unsorted) = input.0.get_row(line) else { return };
    let (mut keys, mut values) = (scheme.load(unsorted, 0, last), scheme.load_values(input.1, line, 0));
    // A bound that is no constant keeps the passes from being unrolled.
    for pass in 0..size_of::<K>().min(staged_keys.len()) as u32 {
        let slots = scheme.rank(&keys, pass, |_| {}).slots;
        scheme.scatter(&keys, &slots, &mut staged_keys);
        if scheme.paired {
            scheme.scatter(&values, &slots, &mut staged_values);
        }
        block::sync();
        #[unroll]
        for item in 0..scheme.items {
            keys[item] = staged_keys[scheme.place(item)];
            if scheme.paired {
                values[item] = staged_values[scheme.place(item)];
            }
        }
    }
    store(&mut out.0, line, &keys, scheme);
    if scheme.paired {
        store(&mut out.1, line, &values, scheme);
    }
}

#[device]
fn store<T: Copy>(out: &mut TensorMut<'_, T, 2>, line: usize, items: &[T; ITEMS], scheme: Scheme) {
    #[unroll]
    for item in 0..scheme.items {
        if let Some(element) = out.get_mut([line, scheme.place(item)]) {
            *element = items[item];
        }
    }
}
