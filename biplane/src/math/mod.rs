//! The maths that kernels run, as generic functions.
//!
//! In a kernel, `x.exp()` is [`exp`]. On the host it is the platform's, while [`exp`] is still the kernel's.
//! `fast_math` leaves these functions alone. The manual's page on maths has their error bounds.

mod arc;
mod coefficients;
mod error_function;
mod exact;
mod exponential;
mod fast;
mod float;
mod hardware;
mod hyperbolic;
mod logarithm;
mod narrow;
mod pair;
mod power;
mod real;
#[cfg(test)]
mod tests;
mod trigonometric;

pub use arc::{acos, asin, atan, atan2};
pub use error_function::erf;
pub use exponential::{exp, exp_m1, exp2};
pub use fast::{
    fast_cos, fast_div, fast_exp, fast_exp2, fast_ln, fast_log2, fast_log10, fast_powf, fast_recip, fast_rsqrt,
    fast_sin, fast_sin_cos, fast_tan, fast_tanh,
};
pub(crate) use float::FLOAT_NAMES;
pub use float::Float;
pub use hyperbolic::{acosh, asinh, atanh, cosh, sinh, tanh};
pub use logarithm::{ln, ln_1p, log, log2, log10};
pub use power::{cbrt, hypot, powf, powi, rsqrt};
pub use real::Real;
pub use trigonometric::{cos, sin, sin_cos, tan};

/// Every method that kernels get from the library.
pub(crate) const METHODS: &[&[biplane_front::Method]] = &[float::METHODS, narrow::METHODS];

/// The table's entry for a `#[device]` function. A generic one needs the type of its first parameter.
macro_rules! method {
    ($owner:ident, $name:ident, $($function:ident)::+ $(, $first:ty)?) => {
        biplane_front::Method {
            owner: biplane_ir::Scalar::$owner,
            name: stringify!($name),
            function: || {
                use biplane_front::probe::{describer_of, never, slot};
                let _used = $($function)::+ $(::<$first>)?;
                describer_of(|| $($function)::+::twin(slot(), slot$(::<$first>)?(), never(slot())))
            },
        }
    };
}
use method;
