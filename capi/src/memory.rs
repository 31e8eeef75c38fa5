//! Device memory for a caller that has none of its own, as on the simulator.

use crate::{
    boundary::{BiplaneStatus, Outcome, given, guard, invalid, list, place, places},
    device::{BiplaneDevice, Opened},
};
use biplane::{Buffer, SliceMut};
use std::{
    collections::BTreeMap,
    ffi::c_void,
    mem::MaybeUninit,
    sync::{MutexGuard, PoisonError},
};

impl Opened {
    fn buffers(&self) -> MutexGuard<'_, BTreeMap<u64, Buffer<u8>>> {
        self.buffers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_range(
        &self,
        address: u64,
        bytes: usize,
        work: impl FnOnce(SliceMut<'_, u8>) -> biplane::Result<()>,
    ) -> Outcome {
        let mut buffers = self.buffers();
        let range = buffers.range_mut(..=address).next_back().and_then(|(start, buffer)| {
            let first = (address - start) as usize;
            let end = first.checked_add(bytes).filter(|&end| end <= buffer.len())?;
            Some(buffer.slice_mut(first..end))
        });
        let outside =
            || invalid(format_args!("{bytes} bytes at {address:#x} are not within memory from `biplane_allocate`"));
        Ok(work(range.ok_or_else(outside)?)?)
    }
}

/// Allocates zeros on the device, at a multiple of 256. Launches take any other library's memory as well.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_allocate(
    device: *const BiplaneDevice,
    bytes: usize,
    address: *mut u64,
) -> BiplaneStatus {
    guard(|| {
        // SAFETY: the caller's pointers are valid.
        let (opened, address) = unsafe { (&given("device", device)?.0, place("address", address)?) };
        // Even the empty have addresses of their own.
        let buffer = opened.device.zeros(bytes.max(1))?;
        let start = opened.device.lend(&buffer)?.address();
        opened.device.sync()?;
        opened.buffers().insert(*address.write(start), buffer);
        Ok(())
    })
}

/// Frees what `biplane_allocate` gave, which no queued launch may use. Closing the device does so too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_free(device: *const BiplaneDevice, address: u64) -> BiplaneStatus {
    guard(|| {
        // SAFETY: the caller's pointer is valid.
        let buffer = unsafe { given("device", device) }?.0.buffers().remove(&address);
        buffer.map(drop).ok_or_else(|| invalid(format_args!("{address:#x} is not from `biplane_allocate`")))
    })
}

/// Copies to memory from `biplane_allocate`, and waits for the copy. It waits for no launch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_write(
    device: *const BiplaneDevice,
    to: u64,
    from: *const c_void,
    bytes: usize,
) -> BiplaneStatus {
    guard(|| {
        // SAFETY: the caller's pointers are valid.
        let (opened, from) = unsafe { (&given("device", device)?.0, list::<u8>("from", from.cast(), bytes)?) };
        opened.with_range(to, bytes, |mut to| opened.device.write(&mut to, from).and_then(|()| opened.device.sync()))
    })
}

/// Copies from memory from `biplane_allocate`, likewise.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_read(
    device: *const BiplaneDevice,
    to: *mut c_void,
    from: u64,
    bytes: usize,
) -> BiplaneStatus {
    guard(|| {
        // SAFETY: the caller's pointers are valid.
        let (opened, to) = unsafe { (&given("device", device)?.0, places::<u8>("to", to.cast(), bytes)?) };
        opened.with_range(from, bytes, |from| {
            to.fill(MaybeUninit::new(0));
            // SAFETY: they have just been filled.
            opened.device.read(&from, unsafe { to.assume_init_mut() })
        })
    })
}
