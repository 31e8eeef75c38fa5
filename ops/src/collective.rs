//! Reductions and scans among the threads of a plane or a block, with any operator, for use in kernels.
//!
//! The operator must be associative, and need not be commutative: its left operand always comes from the lower
//! threads. A value is a number, or a tuple, array, option or `#[device]` type of numbers. Blocks may have any size.
//! The order of operations depends only on that size and the target, so floats repeat bit for bit, and all the threads
//! get the same total.
//!
//! Every thread of the plane or block must reach the call. For sums, maxima and the like within a plane,
//! [`plane::sum`] and its kin use the card's own instructions, and allow inactive lanes.
//!
//! ```
//! use biplane::prelude::*;
//! use biplane_ops::collective::block_reduce;
//!
//! #[kernel]
//! fn range(values: &[f32], ends: &mut [f32]) {
//!     let own = values[block::thread()];
//!     let (least, most) = block_reduce((own, own), |a, b| (a.0.min(b.0), a.1.max(b.1)));
//!     if block::thread() == 0 {
//!         (ends[0], ends[1]) = (least, most);
//!     }
//! }
//!
//! let device = Device::open()?;
//! let mut ends = device.zeros(2)?;
//! device.launch(Grid::new(1, 3), range(&device.upload(&[4.0, -1.0, 2.5])?, &mut ends))?;
//! assert_eq!(ends.to_vec()?, [-1.0, 4.0]);
//! # Ok::<(), biplane::Error>(())
//! ```

use biplane::{Argument, block, device, plane};

/// Up to this many planes, a thread combines their totals sooner than a plane can with shuffles.
const FEW_PLANES: usize = 8;

#[device]
fn planes_are_full() -> bool {
    block::size().is_multiple_of(plane::width())
}

/// The lanes that this plane has.
#[device]
fn lanes() -> usize {
    if planes_are_full() {
        plane::width()
    } else {
        (block::size() - plane::index() * plane::width()).min(plane::width())
    }
}

/// The total of each group of `size` neighbouring lanes, in all of them.
///
/// The size is a constant power of two that divides those of the plane and the block.
#[device]
#[track_caller]
pub fn group_reduce<T: Argument + Copy>(mut value: T, size: usize, op: impl Fn(T, T) -> T) -> T {
    assert!(
        plane::width().is_multiple_of(size) && block::size().is_multiple_of(size),
        "groups of {size} lanes do not fill the block's planes"
    );
    #[unroll]
    for step in 0..size.ilog2() {
        let other = plane::shuffle_xor(value, 1 << step);
        // The choice costs nothing where the compiler sees that the operator commutes.
        let (left, right) = if plane::lane() & (1 << step) == 0 { (value, other) } else { (other, value) };
        value = op(left, right);
    }
    value
}

/// The total of the plane's values, in all its lanes.
#[device]
pub fn plane_reduce<T: Argument + Copy>(value: T, op: impl Fn(T, T) -> T) -> T {
    if planes_are_full() {
        group_reduce(value, plane::width(), op)
    } else {
        plane::shuffle(plane_inclusive_scan(value, op), lanes() - 1)
    }
}

/// The total of the values of the lanes up to and including this one.
#[device]
pub fn plane_inclusive_scan<T: Argument + Copy>(value: T, op: impl Fn(T, T) -> T) -> T {
    group_inclusive_scan(value, block::size().min(plane::width()).next_power_of_two(), op)
}

/// The same within each group of `size` neighbouring lanes, which is a constant power of two up to the plane's width.
#[device]
#[track_caller]
pub fn group_inclusive_scan<T: Argument + Copy>(mut value: T, size: usize, op: impl Fn(T, T) -> T) -> T {
    assert!(plane::width().is_multiple_of(size), "groups of {size} lanes do not fill a plane");
    #[unroll]
    for step in 0..size.ilog2() {
        let below = plane::shuffle_up(value, 1 << step);
        if plane::lane() % size >= 1 << step {
            value = op(below, value);
        }
    }
    value
}

/// The total of `initial` and the values of the lanes below this one. All lanes pass the same `initial`.
#[device]
pub fn plane_exclusive_scan<T: Argument + Copy>(value: T, initial: T, op: impl Fn(T, T) -> T) -> T {
    let below = plane::shuffle_up(plane_inclusive_scan(value, &op), 1);
    if plane::lane() == 0 { initial } else { op(initial, below) }
}

/// The total of the block's values, in all its threads. It may be called in a loop.
#[device]
pub fn block_reduce<T: Argument + Copy>(value: T, op: impl Fn(T, T) -> T) -> T {
    let own = plane_reduce(value, &op);
    if plane::count() == 1 {
        return own;
    }
    block::exchange(own, |totals| {
        if plane::count() > FEW_PLANES && block::size().is_power_of_two() {
            return group_reduce(totals.get(plane::lane() % plane::count()), plane::count(), &op);
        }
        let mut total = totals.get(0);
        #[unroll]
        for index in 1..plane::count() {
            total = op(total, totals.get(index));
        }
        total
    })
}

/// From the total that the last lane of each plane passes: that of `initial` and the planes below this one; and of all.
#[device]
pub fn scan_planes<T: Argument + Copy>(total: T, initial: T, op: impl Fn(T, T) -> T) -> (T, T) {
    let (below, all) = scan_from_first(total, &op);
    (if plane::index() == 0 { initial } else { op(initial, below) }, op(initial, all))
}

/// The same with no initial value, so the first result means nothing in the first plane.
#[device]
fn scan_from_first<T: Argument + Copy>(scanned: T, op: impl Fn(T, T) -> T) -> (T, T) {
    if plane::count() == 1 {
        return (scanned, plane::broadcast(scanned, block::size() - 1));
    }
    block::exchange(scanned, |totals| {
        let mut total = totals.get(0);
        let mut below = total;
        #[unroll]
        for index in 1..plane::count() {
            if index == plane::index() {
                below = total;
            }
            total = op(total, totals.get(index));
        }
        (below, total)
    })
}

/// The total of the values of the threads up to and including this one; and the total of all.
#[device]
pub fn block_inclusive_scan<T: Argument + Copy>(value: T, op: impl Fn(T, T) -> T) -> (T, T) {
    let scanned = plane_inclusive_scan(value, &op);
    let (planes_below, total) = scan_from_first(scanned, &op);
    (if plane::index() == 0 { scanned } else { op(planes_below, scanned) }, total)
}

/// The total of `initial` and the values of the threads below this one; and the total of `initial` and all.
///
/// All threads pass the same `initial`. In a loop over tiles, the second result is the next round's.
#[device]
pub fn block_exclusive_scan<T: Argument + Copy>(value: T, initial: T, op: impl Fn(T, T) -> T) -> (T, T) {
    let scanned = plane_inclusive_scan(value, &op);
    let lanes_below = plane::shuffle_up(scanned, 1);
    let (start, total) = scan_planes(scanned, initial, &op);
    (if plane::lane() == 0 { start } else { op(start, lanes_below) }, total)
}
