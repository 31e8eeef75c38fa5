//! The [`Float`] trait, and the table in which the lowering finds the methods that cards lack.

use super::{exact, method};
use crate::{Number, device, math};
use biplane_front::{Method, rival::Applies};
use half::{bf16, f16};
use std::ops::Neg;

/// Each row is a method, with the module of the function that kernels call for it. On the host, a `standard` method is
/// the standard library's, and an `extra` one calls that same function.
macro_rules! float_trait {
    (
        standard { $($name:ident($($arg:ident: $ty:ty),*) $(in $module:ident)?;)* }
        extra { $($extra:ident($($operand:ident)?);)* }
    ) => {
        /// A floating-point number. `f16` and `bf16` compute in `f32`, and round the result.
        ///
        /// In a kernel with `fast_math`, each `fast_` method takes the place of the accurate one.
        pub trait Float: Number + Neg<Output = Self> {
            /// Positive infinity.
            const INFINITY: Self;
            /// Negative infinity.
            const NEG_INFINITY: Self;
            /// Not a number.
            const NAN: Self;
            /// The difference between one and the next greater number.
            const EPSILON: Self;

            /// Whether this is not a number.
            fn is_nan(self) -> bool;
            /// Whether this is neither infinite nor NaN.
            fn is_finite(self) -> bool;
            /// As [`f32::sin_cos`].
            fn sin_cos(self) -> (Self, Self);
            /// As [`math::fast_sin_cos`].
            fn fast_sin_cos(self) -> (Self, Self);
            $(
                #[doc = concat!("As [`f32::", stringify!($name), "`].")]
                fn $name(self, $($arg: $ty),*) -> Self;
            )*
            $(
                #[doc = concat!("As [`math::", stringify!($extra), "`].")]
                fn $extra(self, $($operand: Self)?) -> Self;
            )*

            #[doc(hidden)]
            fn biplane_kind(&self) -> Applies {
                Applies
            }
        }

        pub const FLOAT_NAMES: &[&str] =
            &["is_nan", "is_finite", "sin_cos", "fast_sin_cos", $(stringify!($name),)* $(stringify!($extra)),*];

        macro_rules! float {
            ($own:ty, $wide:ty) => {
                impl Float for $own {
                    const INFINITY: Self = <$own>::INFINITY;
                    const NEG_INFINITY: Self = <$own>::NEG_INFINITY;
                    const NAN: Self = <$own>::NAN;
                    const EPSILON: Self = <$own>::EPSILON;

                    #[inline]
                    fn is_nan(self) -> bool {
                        <$own>::is_nan(self)
                    }

                    #[inline]
                    fn is_finite(self) -> bool {
                        <$own>::is_finite(self)
                    }

                    #[inline]
                    fn sin_cos(self) -> (Self, Self) {
                        both(<$wide>::sin_cos(self.cast()))
                    }

                    #[inline]
                    fn fast_sin_cos(self) -> (Self, Self) {
                        both(math::fast_sin_cos::<$wide>(self.cast()))
                    }

                    $(#[inline] fn $name(self, $($arg: $ty),*) -> Self {
                        <$wide>::$name(self.cast(), $($arg.cast()),*).cast()
                    })*

                    $(#[inline] fn $extra(self, $($operand: Self)?) -> Self {
                        math::$extra::<$wide>(self.cast(), $($operand.cast())?).cast()
                    })*
                }
            };
        }

        pub const METHODS: &[Method] = &[
            $($(method!(F32, $name, $module::$name, f32), method!(F64, $name, $module::$name, f64),)?)*
            $(method!(F32, $extra, math::$extra, f32), method!(F64, $extra, math::$extra, f64),)*
            method!(F32, rem, exact::rem, f32),
            method!(F64, rem, exact::rem, f64),
            method!(F16, sin_cos, half_sin_cos, f16),
            method!(BF16, sin_cos, half_sin_cos, bf16),
            method!(F32, sin_cos, math::sin_cos, f32),
            method!(F64, sin_cos, math::sin_cos, f64),
            method!(F16, fast_sin_cos, half_fast_sin_cos, f16),
            method!(BF16, fast_sin_cos, half_fast_sin_cos, bf16),
            method!(F32, fast_sin_cos, math::fast_sin_cos, f32),
            method!(F64, fast_sin_cos, math::fast_sin_cos, f64),
        ];
    };
}

float_trait! {
    standard {
        abs(); signum(); copysign(sign: Self); recip(); sqrt(); mul_add(factor: Self, addend: Self);
        floor(); ceil(); trunc(); fract(); round_ties_even(); round() in exact;
        rem_euclid(divisor: Self) in exact; div_euclid(divisor: Self) in exact;
        to_degrees() in exact; to_radians() in exact;
        exp() in math; exp2() in math; exp_m1() in math;
        ln() in math; log2() in math; log10() in math; log(base: Self) in math; ln_1p() in math;
        powf(exponent: Self) in math; powi(exponent: i32) in math; cbrt() in math; hypot(other: Self) in math;
        sin() in math; cos() in math; tan() in math;
        asin() in math; acos() in math; atan() in math; atan2(x: Self) in math;
        sinh() in math; cosh() in math; tanh() in math; asinh() in math; acosh() in math; atanh() in math;
    }
    extra {
        erf(); rsqrt();
        fast_exp(); fast_exp2(); fast_ln(); fast_log2(); fast_log10(); fast_powf(exponent);
        fast_recip(); fast_div(divisor); fast_rsqrt(); fast_sin(); fast_cos(); fast_tan(); fast_tanh();
    }
}

float!(f16, f32);
float!(bf16, f32);
float!(f32, f32);
float!(f64, f64);

#[device]
fn both<T: Number, U: Number>(pair: (T, T)) -> (U, U) {
    (pair.0.cast(), pair.1.cast())
}

// The lowering widens a half for each method that gives one number.
#[device]
fn half_sin_cos<T: Float>(x: T) -> (T, T) {
    both(math::sin_cos(x.to_f32()))
}

#[device]
fn half_fast_sin_cos<T: Float>(x: T) -> (T, T) {
    both(math::fast_sin_cos(x.to_f32()))
}
