//! Counts as schedules choose them, and as kernels take them.

use biplane::device;

/// A kernel divides numbers of up to so many bits by a [`reciprocal`].
pub const NARROW_BITS: u32 = 31;

/// The greatest power of two up to a number, and at least 1.
pub fn power_below(number: usize) -> usize {
    1 << number.max(1).ilog2()
}

/// Granlund and Montgomery's multiplier and shift, with which a product stands for a division by `divisor`.
pub fn reciprocal(divisor: usize) -> (u32, u8) {
    let narrow = divisor.clamp(1, 1 << NARROW_BITS) as u64;
    let shift = NARROW_BITS + narrow.next_power_of_two().ilog2();
    ((1_u64 << shift).div_ceil(narrow) as u32, shift as u8)
}

/// A count under 2⁶³ whose factors mean nothing to a kernel. It is passed as an odd number, so they pick no new variant.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Size(usize);

#[device]
impl Size {
    pub fn new(count: usize) -> Self {
        Self(2 * count + 1)
    }

    pub fn get(self) -> usize {
        self.0 / 2
    }
}
