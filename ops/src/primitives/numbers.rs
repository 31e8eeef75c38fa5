//! What reductions and sorts need to know of each type of number.

use crate::{Error, Result};
use biplane::{Argument, Int, Number, bf16, bytemuck::Pod, device, f16, reinterpret};

/// What threads can hand to each other through any memory: a number, an array, or a `#[device]` struct that is `Pod`.
///
/// Operations take those of 1 to 64 bytes.
pub trait Plain: Pod + Argument {}

impl<T: Pod + Argument> Plain for T {}

pub(super) const MOST_PLAIN_BYTES: usize = 64;

/// Stops the build if the type is too large.
pub(super) fn expect_small<T: Plain>() {
    const { assert!(matches!(size_of::<T>(), 1..=MOST_PLAIN_BYTES), "this operation takes values of 1 to 64 bytes") };
}

/// A number that can be summed and sorted: an integer of up to 64 bits, or a float.
pub trait Numeric: Number {
    /// What its sums are kept in: `f32` for floats up to that size, and 64 bits for the rest.
    type Total: Number;
    /// An unsigned integer that holds its bits, and fills a register.
    #[doc(hidden)]
    type Bits: Int;
    /// Its sign bit, or zero.
    #[doc(hidden)]
    const SIGN: Self::Bits;
    /// The bits of infinity, or zero.
    #[doc(hidden)]
    const INFINITY_BITS: Self::Bits;
}

macro_rules! numeric {
    ($($own:ty: $total:ty, $bits:ty, $sign:expr, $infinity:expr;)*) => {$(
        impl Numeric for $own {
            type Total = $total;
            type Bits = $bits;
            const SIGN: $bits = $sign;
            const INFINITY_BITS: $bits = $infinity;
        }
    )*};
}

numeric! {
    u8: u64, u32, 0, 0;
    u16: u64, u32, 0, 0;
    u32: u64, u32, 0, 0;
    u64: u64, u64, 0, 0;
    usize: u64, u64, 0, 0;
    i8: i64, u32, 1 << 7, 0;
    i16: i64, u32, 1 << 15, 0;
    i32: i64, u32, 1 << 31, 0;
    i64: i64, u64, 1 << 63, 0;
    isize: i64, u64, 1 << 63, 0;
    f16: f32, u32, 1 << 15, f16::INFINITY.to_bits() as u32;
    bf16: f32, u32, 1 << 15, bf16::INFINITY.to_bits() as u32;
    f32: f32, u32, 1 << 31, f32::INFINITY.to_bits();
    f64: f64, u64, 1 << 63, f64::INFINITY.to_bits();
}

/// Which end comes first. Either way, NaN counts as greater than any number, and `-0.0` as equal to `0.0`.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The least first.
    Ascending,
    /// The greatest first.
    Descending,
}

#[device]
impl Order {
    /// An integer of the key's size that is less for keys that come sooner.
    pub(super) fn code<K: Numeric>(self, key: K) -> K::Bits {
        let (bits, zero) = (reinterpret::<K, K::Bits>(key), <K::Bits as Number>::ZERO);
        let all = !zero >> (<K::Bits as Int>::BITS - 8 * size_of::<K>() as u32);
        let rising = if K::INFINITY_BITS == zero {
            bits ^ K::SIGN
        } else {
            // Numbers go from zero to twice infinity's bits. A NaN of either sign falls outside that.
            let (below, above) = ((K::SIGN + K::INFINITY_BITS).wrapping_sub(bits), K::INFINITY_BITS.wrapping_add(bits));
            let number = if bits >= K::SIGN { below } else { above };
            if number > K::INFINITY_BITS << 1 { all } else { number }
        };
        if self == Self::Descending { rising ^ all } else { rising }
    }
}

impl Order {
    /// The key whose code is all ones, so that none comes after it.
    pub(super) fn last<K: Numeric>(self) -> K {
        match self {
            Self::Ascending if K::INFINITY_BITS == Number::ZERO => K::MAX,
            Self::Ascending => f64::NAN.cast(),
            Self::Descending => f64::NEG_INFINITY.cast(),
        }
    }
}

/// Refuses a type of result that cannot hold `greatest`.
pub(super) fn expect_room<I: Int>(operation: &'static str, greatest: usize) -> Result<()> {
    if greatest as u128 <= I::MAX.cast::<u128>() {
        return Ok(());
    }
    let problem = format!("a result may be as great as {greatest}, which `{}` cannot hold", std::any::type_name::<I>());
    Err(Error::Argument { operation, problem })
}
