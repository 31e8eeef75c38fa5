//! Launching on the caller's pointers and stream.

use crate::{
    boundary::{BiplaneStatus, Outcome, given, guard, list},
    bundle::BiplaneKernel,
    types::{self, BIPLANE_BUFFER, BiplaneType},
};
use biplane::bundle::{Constant, RawValue};
use smallvec::SmallVec;
use std::ffi::c_void;

/// Memory on the device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct BiplaneBuffer {
    /// A `CUdeviceptr`, or a device pointer as a number.
    pub address: u64,
    /// A whole number of elements. The kernel's accesses are checked against it.
    pub bytes: u64,
}

/// An argument's value. An f16 or a bf16 is its bits, in `u16`.
#[repr(C)]
#[allow(missing_docs)]
pub union BiplaneValue {
    pub buffer: BiplaneBuffer,
    pub i8: i8,
    pub i16: i16,
    pub i32: i32,
    pub i64: i64,
    pub u8: u8,
    pub u16: u16,
    pub u32: u32,
    pub u64: u64,
    pub f32: f32,
    pub f64: f64,
}

/// What a launch passes for one parameter.
#[repr(C)]
pub struct BiplaneArgument {
    /// The parameter's very type.
    pub r#type: BiplaneType,
    /// The member of that type.
    pub value: BiplaneValue,
}

impl BiplaneArgument {
    /// # Safety
    ///
    /// The member that its type names is set.
    #[inline]
    unsafe fn read(&self) -> Outcome<RawValue> {
        // SAFETY: only so many bytes are read as that member has.
        unsafe {
            if self.r#type == BIPLANE_BUFFER {
                let BiplaneBuffer { address, bytes } = self.value.buffer;
                return Ok(RawValue::Buffer { address, bytes });
            }
            let scalar = types::scalar(self.r#type)?;
            let bits = match scalar.bytes() {
                1 => self.value.u8.into(),
                2 => self.value.u16.into(),
                4 => self.value.u32.into(),
                _ => self.value.u64.into(),
            };
            Ok(RawValue::Constant(Constant::new(scalar, bits)))
        }
    }
}

/// Queues a kernel on a `CUstream` or a `hipStream_t` of its device, or for null on the legacy default stream. The
/// stream may be being captured. Each block gets `shared_bytes` for the kernel's shared slices.
///
/// The number, types and alignment of the arguments are checked. The rest is yours to see to: each buffer is this
/// device's until the launch is done, and one that is written overlaps no other; a view's sizes and strides lie within
/// its buffer; an enum's tag is one of its own; and what an `unsafe` kernel asks for holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_launch(
    kernel: *const BiplaneKernel,
    stream: *mut c_void,
    blocks_x: u64,
    blocks_y: u64,
    blocks_z: u64,
    shared_bytes: u64,
    arguments: *const BiplaneArgument,
    argument_count: usize,
) -> BiplaneStatus {
    // SAFETY: the caller's pointers are valid, and it promises what a guest asks for.
    guard(|| unsafe {
        let (BiplaneKernel { opened, entry, .. }, mut values) = (given("kernel", kernel)?, SmallVec::<[_; 16]>::new());
        for argument in list("arguments", arguments, argument_count)? {
            values.push(argument.read()?);
        }
        Ok(opened.guest.launch(opened.stream(stream)?, entry, [blocks_x, blocks_y, blocks_z], shared_bytes, &values)?)
    })
}
