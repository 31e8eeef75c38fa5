//! The arguments of launches that no Rust signature checks.

use crate::{SliceArg, SliceMutArg, slice::Span};
use biplane_ir::{Access, Constant};
use bytemuck::Pod;

/// What a launch passes for one parameter of a kernel whose source it lacks.
pub struct Value<'a>(pub(crate) Passed<'a>);

pub(crate) enum Passed<'a> {
    Constant(Constant),
    /// With the size of the slice's elements.
    Binding(Span<'a>, Access, usize),
    #[cfg(feature = "foreign")]
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    /// A number of the parameter's very type.
    pub fn constant(value: impl Into<Constant>) -> Self {
        Self(Passed::Constant(value.into()))
    }

    /// Memory for a read-only binding. An entry point takes its bytes as the binding's elements, whatever `T` is.
    pub fn read<T: Pod>(slice: impl SliceArg<'a, T>) -> Self {
        Self(Passed::Binding(slice.into_slice().span, Access::Read, size_of::<T>()))
    }

    /// The same for any binding.
    pub fn write<T: Pod>(slice: impl SliceMutArg<'a, T>) -> Self {
        Self(Passed::Binding(slice.into_slice_mut().span, Access::Write, size_of::<T>()))
    }

    /// Plain data, for a foreign kernel's [parameter of that kind](crate::foreign::Parameter::bytes).
    #[cfg(feature = "foreign")]
    pub fn bytes<T: Pod>(value: &'a T) -> Self {
        Self(Passed::Bytes(bytemuck::bytes_of(value)))
    }
}

/// What a [guest](crate::interop::Guest) passes for one parameter.
#[derive(Clone, Copy, Debug)]
pub enum RawValue {
    /// A number of the parameter's very type.
    Constant(Constant),
    /// Memory for any binding.
    Buffer {
        /// Where it starts on the device.
        address: u64,
        /// Its size, which is a whole number of the binding's elements.
        bytes: u64,
    },
}
