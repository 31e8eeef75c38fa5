//! Numbering the points of a box.

use crate::counts::{NARROW_BITS, Size, reciprocal};
use biplane::{bytemuck, device};

/// The threads of a block, in most kernels here.
pub const THREADS: usize = 256;

/// Every target's planes have this many lanes, at least.
pub const LANES: usize = 32;

/// Divides numbers under 2³¹ with a product and a shift.
#[device]
#[derive(Clone, Copy)]
struct Divisor {
    len: Size,
    /// In halves, which pick no variant either.
    multiplier: [u16; 2],
    shift: u8,
}

impl Divisor {
    fn new(len: usize) -> Self {
        let (multiplier, shift) = reciprocal(len);
        Self { len: Size::new(len), multiplier: bytemuck::cast(multiplier), shift }
    }
}

/// The points of a box, numbered in row-major order.
#[device]
#[derive(Clone, Copy)]
pub struct Space<const N: usize> {
    axes: [Divisor; N],
    count: Size,
}

impl<const N: usize> Space<N> {
    /// The box of those axes. The others have one point.
    pub fn new(lens: [usize; N], [first, end]: [usize; 2]) -> Self {
        let axes = std::array::from_fn(|axis| Divisor::new(if (first..end).contains(&axis) { lens[axis] } else { 1 }));
        Self { axes, count: Size::new(lens[first..end].iter().product()) }
    }
}

#[device]
impl<const N: usize> Space<N> {
    pub fn count(&self) -> usize {
        self.count.get()
    }

    /// The point with this number. The axes are those that it was made with, as constants. One axis takes no division.
    pub fn locate(&self, mut number: usize, [first, end]: [usize; 2]) -> [usize; N] {
        let mut point = [0; N];
        #[unroll]
        for axis in (first..end).rev() {
            if axis == first {
                point[axis] = number;
            } else {
                (number, point[axis]) = self.divide(number, self.axes[axis]);
            }
        }
        point
    }

    fn divide(&self, number: usize, by: Divisor) -> (usize, usize) {
        // The kernel is compiled for whether the count is small, so this is seldom a branch.
        if self.count() >> NARROW_BITS != 0 {
            let len = by.len.get().max(1);
            return (number / len, number % len);
        }
        let (number, multiplier) = (number as u32, biplane::reinterpret::<[u16; 2], u32>(by.multiplier));
        let quotient = ((u64::from(number) * u64::from(multiplier)) >> by.shift) as u32;
        (quotient as usize, number.wrapping_sub(quotient.wrapping_mul(by.len.get() as u32)) as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_are_those_that_division_gives() {
        for len in [1, 2, 3, 7, 641, 65_535, 65_537, (1 << 30) - 1, (1 << 30) + 1, (1 << 31) - 1, 1 << 33] {
            for rows in [((1 << 31) - 1) / len, 1 << 20] {
                let space = Space::new([rows.max(1), len], [0, 2]);
                let last = space.count() - 1;
                for number in [0, len - 1, len.min(last), last / 2, last / len * len, last.saturating_sub(len), last] {
                    assert_eq!(space.locate(number, [0, 2]), [number / len, number % len], "{number} / {len}");
                }
            }
        }
    }
}
