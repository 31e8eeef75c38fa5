//! What fragments and tiles hold.

use crate::{
    Number, device,
    fp8::{Encoding, Fp8},
    intrinsic::only_in_kernels,
    number::Base,
};
use biplane_front::shape::Known;
use biplane_ir::{Scalar, target};

/// A number or an 8-bit float.
#[diagnostic::on_unimplemented(message = "fragments and tiles hold numbers and 8-bit floats, not `{Self}`")]
pub trait Element: sealed::Sealed + Known + bytemuck::Pod + Default + Send + Sync {
    /// The number that has its bits.
    #[doc(hidden)]
    type Raw: Number;

    /// Its name in the catalogue of matrix instructions, if it has one.
    fn kind() -> Option<target::Element>;
}

mod sealed {
    pub trait Sealed {}
}

impl<T: Number> sealed::Sealed for T {}
impl<E: Encoding> sealed::Sealed for Fp8<E> {}

impl<T: Number> Element for T {
    type Raw = T;

    fn kind() -> Option<target::Element> {
        target::Element::of(T::SCALAR)
    }
}

impl<E: Encoding> Element for Fp8<E> {
    type Raw = u8;

    fn kind() -> Option<target::Element> {
        Some(match (E::FRACTION, E::FNUZ) {
            (3, false) => target::Element::F8E4M3,
            (3, true) => target::Element::F8E4M3Fnuz,
            (_, false) => target::Element::F8E5M2,
            (_, true) => target::Element::F8E5M2Fnuz,
        })
    }
}

/// What the IR holds a `T` as.
pub(crate) fn scalar<T: Element>() -> Scalar {
    <T::Raw as Base>::SCALAR
}

/// The element with these bits. Intrinsics hand closures only numbers.
#[device(lower = |call| Ok(call.arg(0)))]
pub(crate) fn from_raw<T: Element>(_bits: T::Raw) -> T {
    only_in_kernels("mma::from_raw")
}
