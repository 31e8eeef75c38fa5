//! Wide accesses to the narrower tensors among several.
//!
//! A run has 16 bytes of the widest type, and so less of the others. There, a few neighbouring lanes *pool* as many
//! patches: each moves all their runs of one patch, and they swap the runs among them.

#![allow(clippy::needless_range_loop, reason = "counters index several arrays")]

use super::{Form, Items, Origins};
use biplane::{bytemuck::Pod, device, plane, reinterpret};

/// Where this lane's access begins, among the patches from `first` on that so many lanes pool.
#[device]
pub fn origin<const N: usize>(form: Form, origins: &Origins<N>, first: usize, lanes: usize) -> [usize; N] {
    let mut origin = origins[first];
    #[unroll]
    for lane in 1..lanes {
        if plane::lane() % lanes == lane {
            origin = origins[first + lane];
        }
    }
    if lanes > 1 {
        origin[N - 1] = origin[N - 1] / (lanes * form.columns) * (lanes * form.columns);
    }
    origin
}

/// Swaps run `i` of lane `j` with run `j` of lane `i`, in each pool.
#[device]
pub fn swap<T: Pod>(form: Form, mut items: Items<T>, lanes: usize) -> Items<T> {
    #[unroll]
    for step in 0..lanes.ilog2() {
        let (bit, is_upper) = (1 << step, plane::lane() >> step & 1 == 1);
        #[unroll]
        for item in 0..form.patches * form.columns {
            if (item / form.columns) & bit == 0 {
                let other = item + bit * form.columns;
                let (low, high) = (items[item].unwrap(), items[other].unwrap());
                let theirs = from_lane(if is_upper { low } else { high }, bit);
                items[item] = Some(if is_upper { theirs } else { low });
                items[other] = Some(if is_upper { high } else { theirs });
            }
        }
    }
    items
}

#[device]
fn from_lane<T: Pod>(own: T, bit: usize) -> T {
    if size_of::<T>() <= 4 {
        return reinterpret::<u32, T>(plane::shuffle_xor(reinterpret::<T, u32>(own), bit));
    }
    reinterpret::<u64, T>(plane::shuffle_xor(reinterpret::<T, u64>(own), bit))
}
