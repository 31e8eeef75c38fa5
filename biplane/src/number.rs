//! Traits for kernels that are generic over their numbers. Kernels have every method built in.

use crate::Argument;
use biplane_front::{probe::Primitive, rival::Applies, shape::Known};
use biplane_ir::Scalar;
use half::{bf16, f16};
use std::{
    fmt::{Debug, Display},
    iter::{Product, Sum},
    ops::{
        Add, AddAssign, BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Div, DivAssign, Mul, MulAssign,
        Not, Rem, RemAssign, Shl, Shr, Sub, SubAssign,
    },
};

/// Any number, without loss.
pub enum Wide {
    Signed(i128),
    Unsigned(u128),
    Float(f64),
}

/// The part of [`Number`] that only a type parameter can see. In scope, it would make `Ord`'s methods ambiguous.
pub trait Base: Primitive + Known + Sized {
    const SCALAR: Scalar;

    fn widen(self) -> Wide;
    fn narrow(wide: Wide) -> Self;
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn clamp(self, min: Self, max: Self) -> Self;
}

/// An integer or a float. Besides what is listed, it has `min`, `max` and `clamp`.
pub trait Number:
    Base
    + Argument
    + bytemuck::Pod
    + Send
    + Sync
    + Debug
    + Display
    + Default
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + RemAssign
    + Sum
    + Product
{
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// The least finite value.
    const MIN: Self;
    /// The greatest finite value.
    const MAX: Self;

    /// `self as U`. `f16` and `bf16` go by way of `f32`.
    #[inline]
    fn cast<U: Number>(self) -> U {
        U::narrow(self.widen())
    }

    /// `value as Self`
    #[inline]
    fn from_f32(value: f32) -> Self {
        value.cast()
    }

    /// `self as f32`
    #[inline]
    fn to_f32(self) -> f32 {
        self.cast()
    }

    #[doc(hidden)]
    fn biplane_number(&self) -> Applies {
        Applies
    }
}

macro_rules! int_trait {
    ($($name:ident($($arg:ident: $ty:ty),*) -> $result:ty;)*) => {
        /// An integer.
        pub trait Int:
            Number
            + Eq
            + Not<Output = Self>
            + BitAnd<Output = Self>
            + BitOr<Output = Self>
            + BitXor<Output = Self>
            + BitAndAssign
            + BitOrAssign
            + BitXorAssign
            + Shl<u32, Output = Self>
            + Shr<u32, Output = Self>
        {
            /// The size in bits.
            const BITS: u32;

            $(
                #[doc = concat!("As [`i32::", stringify!($name), "`].")]
                fn $name(self, $($arg: $ty),*) -> $result;
            )*

            #[doc(hidden)]
            fn biplane_kind(&self) -> Applies {
                Applies
            }
        }

        pub const INT_NAMES: &[&str] = &[$(stringify!($name)),*];

        macro_rules! int {
            ($own:ty) => {
                impl Int for $own {
                    const BITS: u32 = <$own>::BITS;

                    $(
                        #[inline]
                        fn $name(self, $($arg: $ty),*) -> $result {
                            <$own>::$name(self, $($arg),*)
                        }
                    )*
                }
            };
        }
    };
}

int_trait! {
    wrapping_add(other: Self) -> Self;
    wrapping_sub(other: Self) -> Self;
    wrapping_mul(other: Self) -> Self;
    wrapping_neg() -> Self;
    saturating_add(other: Self) -> Self;
    saturating_sub(other: Self) -> Self;
    saturating_mul(other: Self) -> Self;
    checked_add(other: Self) -> Option<Self>;
    checked_sub(other: Self) -> Option<Self>;
    checked_mul(other: Self) -> Option<Self>;
    checked_div(other: Self) -> Option<Self>;
    div_euclid(other: Self) -> Self;
    rem_euclid(other: Self) -> Self;
    pow(exponent: u32) -> Self;
    count_ones() -> u32;
    leading_zeros() -> u32;
    trailing_zeros() -> u32;
    rotate_left(count: u32) -> Self;
    rotate_right(count: u32) -> Self;
    reverse_bits() -> Self;
    swap_bytes() -> Self;
}

/// `$carrier` is the type that `as` converts, and `$from` makes one of these from it.
macro_rules! number {
    ($own:ty, $scalar:ident, $wide:ident, $order:ty, $carrier:ty, $from:path, $zero:expr, $one:expr) => {
        impl Base for $own {
            const SCALAR: Scalar = Scalar::$scalar;

            #[inline]
            fn widen(self) -> Wide {
                Wide::$wide(<$carrier>::from(self) as _)
            }

            #[inline]
            fn narrow(wide: Wide) -> Self {
                $from(match wide {
                    Wide::Signed(value) => value as $carrier,
                    Wide::Unsigned(value) => value as $carrier,
                    Wide::Float(value) => value as $carrier,
                })
            }

            #[inline]
            fn min(self, other: Self) -> Self {
                <$order>::min(self, other)
            }

            #[inline]
            fn max(self, other: Self) -> Self {
                <$order>::max(self, other)
            }

            #[inline]
            fn clamp(self, min: Self, max: Self) -> Self {
                <$order>::clamp(self, min, max)
            }
        }

        impl Number for $own {
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            const MIN: Self = <$own>::MIN;
            const MAX: Self = <$own>::MAX;
        }
    };
}

/// `Ord`'s methods, under a name that cannot mean [`Base`]'s.
struct Total;

impl Total {
    fn min<T: Ord>(a: T, b: T) -> T {
        a.min(b)
    }

    fn max<T: Ord>(a: T, b: T) -> T {
        a.max(b)
    }

    fn clamp<T: Ord>(value: T, min: T, max: T) -> T {
        value.clamp(min, max)
    }
}

macro_rules! ints {
    ($wide:ident: $($own:ty = $scalar:ident),*) => {$(
        number!($own, $scalar, $wide, Total, $own, std::convert::identity, 0, 1);
        int!($own);
    )*};
}

ints!(Signed: i8 = I8, i16 = I16, i32 = I32, i64 = I64, i128 = I128, isize = I64);
ints!(Unsigned: u8 = U8, u16 = U16, u32 = U32, u64 = U64, u128 = U128, usize = U64);
number!(f16, F16, Float, f16, f32, f16::from_f32, f16::ZERO, f16::ONE);
number!(bf16, BF16, Float, bf16, f32, bf16::from_f32, bf16::ZERO, bf16::ONE);
number!(f32, F32, Float, f32, f32, std::convert::identity, 0.0, 1.0);
number!(f64, F64, Float, f64, f64, std::convert::identity, 0.0, 1.0);
