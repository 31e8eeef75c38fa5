//! Tensors in DLPack's form, as PyTorch, JAX and CuPy exchange them.

use crate::{Buffer, Device, Error, Result, Stream, engine::QueueId};
use biplane_ir::{Access, Constant, Scalar};
use bytemuck::Pod;
use std::{
    ffi::c_void,
    ptr::{self, NonNull},
    slice,
};

const VERSION: [u32; 2] = [1, 0];
const READ_ONLY: u64 = 1;

/// DLPack's `DLManagedTensorVersioned`, with the `DLTensor` in it laid out flat.
#[repr(C)]
struct Managed {
    version: [u32; 2],
    manager: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    data: u64,
    /// Its type and its number.
    device: [i32; 2],
    rank: i32,
    element: Element,
    shape: *const i64,
    /// In elements. Null, in older versions, for rows that follow each other.
    strides: *const i64,
    byte_offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
struct Element {
    code: u8,
    bits: u8,
    lanes: u16,
}

impl Element {
    fn of<T: Pod + Into<Constant>>() -> Self {
        let scalar = T::zeroed().into().scalar();
        let code = match scalar {
            Scalar::BF16 => 4,
            _ if scalar.is_float() => 2,
            _ => u8::from(!scalar.is_signed()),
        };
        Self { code, bits: (8 * size_of::<T>()) as u8, lanes: 1 }
    }
}

/// An owned `DLManagedTensorVersioned`. Dropping it calls its deleter.
#[derive(Debug)]
pub struct DlPack(NonNull<Managed>);

// SAFETY: DLPack lets any thread call the deleter, and nothing changes the description.
unsafe impl Send for DlPack {}
// SAFETY: as above.
unsafe impl Sync for DlPack {}

/// A tensor that another library has made, from [`Stream::import`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Imported<T> {
    /// From the first element to the last, with whatever the strides leave between.
    pub buffer: Buffer<T>,
    /// The size along each axis.
    pub shape: Vec<usize>,
    /// The step along each axis, in elements.
    pub strides: Vec<usize>,
    /// Whether its maker forbids writing it.
    pub is_read_only: bool,
}

/// Why [`Stream::export`] failed, with the buffer back.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub struct NotExported<T> {
    /// The cause.
    pub error: Error,
    /// What was to be exported, unchanged.
    pub buffer: Buffer<T>,
}

impl DlPack {
    /// Takes over a `DLManagedTensorVersioned`.
    ///
    /// # Safety
    ///
    /// The pointer is to one that describes its memory truly, and nothing else calls its deleter.
    pub unsafe fn from_raw(raw: NonNull<c_void>) -> Self {
        Self(raw.cast())
    }

    /// Gives up the `DLManagedTensorVersioned`, whose deleter somebody else must now call.
    pub fn into_raw(self) -> NonNull<c_void> {
        std::mem::ManuallyDrop::new(self).0.cast()
    }
}

impl Drop for DlPack {
    fn drop(&mut self) {
        // SAFETY: every version has the deleter here, and this is its one call.
        unsafe {
            if let Some(deleter) = (*self.0.as_ptr()).deleter {
                deleter(self.0.as_ptr());
            }
        }
    }
}

fn refuse<T>(problem: String) -> Result<T> {
    Err(Error::Foreign { problem })
}

/// The strides of rows that follow each other, and the number of elements.
fn dense(shape: &[usize]) -> Option<(Vec<usize>, usize)> {
    let (mut strides, mut len) = (vec![0; shape.len()], 1_usize);
    for (stride, &size) in strides.iter_mut().zip(shape).rev() {
        (*stride, len) = (len, len.checked_mul(size)?);
    }
    Some((strides, len))
}

impl Device {
    fn dlpack_device(&self) -> Result<[i32; 2]> {
        self.engine.driver.dlpack_device().map_or_else(|| refuse(format!("DLPack has no name for {self}")), Ok)
    }
}

impl Stream {
    /// Makes a buffer of another library's tensor, with no copy. Dropping the buffer waits for its work, and then
    /// lets the tensor go. So does an error here.
    ///
    /// # Safety
    ///
    /// As for [`adopt_raw`](Self::adopt_raw): the tensor is ready at this point of the stream, which is what passing
    /// [`raw`](Self::raw) to Python's `__dlpack__` arranges. A read-only tensor is not written.
    pub unsafe fn import<T: Pod + Into<Constant>>(&self, tensor: DlPack) -> Result<Imported<T>> {
        // SAFETY: every version starts with its number, and the rest is read only if that is known.
        let managed = match unsafe { tensor.0.cast::<[u32; 2]>().read() } {
            // SAFETY: as above.
            [major, _] if major == VERSION[0] => unsafe { tensor.0.as_ref() },
            [major, minor] => return refuse(format!("it is of DLPack {major}.{minor}, and Biplane knows version 1")),
        };
        let (device, element) = (self.device(), Element::of::<T>());
        if managed.device != device.dlpack_device()? {
            return refuse(format!(
                "it is on DLPack's device {:?}, not on {}",
                managed.device,
                device.properties().name
            ));
        }
        if managed.element != element {
            return refuse(format!("its elements are {:?}, not {}", managed.element, std::any::type_name::<T>()));
        }
        let sizes = |list: *const i64| -> Option<Vec<usize>> {
            let rank = usize::try_from(managed.rank).ok().filter(|&rank| rank == 0 || !list.is_null())?;
            // SAFETY: a list that is there has an entry for each axis.
            let list = if rank == 0 { &[] } else { unsafe { slice::from_raw_parts(list, rank) } };
            list.iter().map(|&size| size.try_into().ok()).collect()
        };
        let layout = sizes(managed.shape).and_then(|shape| {
            let strides = if managed.strides.is_null() { dense(&shape)?.0 } else { sizes(managed.strides)? };
            let mut axes = shape.iter().zip(&strides);
            let reach =
                |len: usize, (&size, &stride): (&usize, &usize)| len.checked_add((size - 1).checked_mul(stride)?);
            let len = if shape.contains(&0) { 0 } else { axes.try_fold(1, reach)? };
            Some((managed.data.checked_add(managed.byte_offset)?, len, shape, strides))
        });
        let Some((address, len, shape, strides)) = layout else {
            return refuse("its sizes or strides are negative or too large".into());
        };
        let is_read_only = managed.flags & READ_ONLY != 0;
        // SAFETY: the tensor keeps its memory, and the caller vouches for the rest.
        Ok(Imported { buffer: unsafe { self.adopt_raw(address, len, tensor) }?, shape, strides, is_read_only })
    }

    /// Gives a buffer to another library as a tensor whose rows follow each other, with no copy.
    ///
    /// It is ready at this point of the stream. The memory returns to the pool when the deleter is called, after the
    /// work that this stream has by then; work on other streams must be done.
    pub fn export<T: Pod + Send + Into<Constant>>(
        &self,
        mut buffer: Buffer<T>,
        shape: &[usize],
    ) -> Result<DlPack, NotExported<T>> {
        match self.describe(&mut buffer, shape) {
            Ok((managed, _sizes, queue)) => {
                Ok(DlPack(NonNull::from(Box::leak(Box::new(Exported { managed, _sizes, buffer, queue }))).cast()))
            }
            Err(error) => Err(NotExported { error, buffer }),
        }
    }

    fn describe<T: Pod + Into<Constant>>(
        &self,
        buffer: &mut Buffer<T>,
        shape: &[usize],
    ) -> Result<(Managed, Vec<i64>, QueueId)> {
        let layout = dense(shape).filter(|&(_, len)| len == buffer.len()).and_then(|(strides, _)| {
            let sizes = shape.iter().chain(&strides).map(|&size| size.try_into().ok());
            Some((i32::try_from(shape.len()).ok()?, sizes.collect::<Option<Vec<i64>>>()?))
        });
        let Some((rank, sizes)) = layout else {
            return refuse(format!("{} elements do not have the shape {shape:?}", buffer.len()));
        };
        let loan = self.lend_mut(buffer)?;
        let managed = Managed {
            version: VERSION,
            manager: ptr::null_mut(),
            deleter: Some(Exported::<T>::delete),
            flags: 0,
            data: if loan.elements() == 0 { 0 } else { loan.address() },
            device: self.device().dlpack_device()?,
            rank,
            element: Element::of::<T>(),
            shape: sizes.as_ptr(),
            strides: sizes[shape.len()..].as_ptr(),
            byte_offset: 0,
        };
        Ok((managed, sizes, loan.queue))
    }
}

/// A description, and what it points to.
#[repr(C)]
struct Exported<T> {
    managed: Managed,
    _sizes: Vec<i64>,
    buffer: Buffer<T>,
    queue: QueueId,
}

impl<T: Pod> Exported<T> {
    unsafe extern "C" fn delete(managed: *mut Managed) {
        // SAFETY: the description is the first field of a leaked box, and DLPack calls this once.
        let exported = unsafe { Box::from_raw(managed.cast::<Self>()) };
        let allocation = exported.buffer.span().allocation;
        allocation.engine.lock().note(exported.queue, &[(allocation.block, Access::Write)]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::mem::offset_of;

    #[test]
    fn the_layout_is_that_of_the_c_header() {
        let offsets = [offset_of!(Managed, data), offset_of!(Managed, element), offset_of!(Managed, shape)];
        assert_eq!((offsets, size_of::<Managed>()), ([32, 52, 56], 80));
    }
}
