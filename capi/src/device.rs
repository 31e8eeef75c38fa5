//! Opening a device, and hearing of its faults.

use crate::{
    boundary::{BiplaneStatus, Outcome, c_text, close, given, guard, hand_over, invalid, place, text},
    target::{self, BiplaneTarget},
};
use biplane::{Buffer, Device, DeviceKind, interop::Guest};
use std::{
    collections::BTreeMap,
    ffi::{CString, c_char, c_void},
    sync::{Arc, Mutex},
};

/// An open card, or a simulator.
pub struct BiplaneDevice(pub(crate) Arc<Opened>);

pub(crate) struct Opened {
    pub device: Device,
    pub guest: Guest,
    /// What `biplane_allocate` gave, by address.
    pub buffers: Mutex<BTreeMap<u64, Buffer<u8>>>,
    /// Its name and model.
    texts: [CString; 2],
}

impl Opened {
    /// The driver's stream for the caller's. A simulator has only ours.
    #[inline]
    pub fn stream(&self, stream: *mut c_void) -> Outcome<*mut c_void> {
        if !stream.is_null() && self.device.properties().kind == DeviceKind::Simulator {
            return Err(invalid("on a simulator, `stream` must be null"));
        }
        Ok(stream)
    }
}

/// What a device is. Its pointers last as long as the device.
#[repr(C)]
pub struct BiplaneDeviceInfo {
    /// Such as "cuda:0".
    pub name: *const c_char,
    /// What the driver calls it.
    pub model: *const c_char,
    /// What its kernels are compiled for.
    pub target: *const BiplaneTarget,
    /// The size of its memory.
    pub memory_bytes: u64,
    /// The number of multiprocessors, or compute units.
    pub processors: u32,
    /// False for a simulator, and for a driver that is made for tests.
    pub is_card: bool,
}

/// Opens "cuda:N" or "hip:N", or with the library's feature `simulator` also "sim:TARGET". For null, it opens the card
/// that BIPLANE_DEVICE names, or else the first. It allocates and waits, so call it before any capture starts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_device_open(name: *const c_char, device: *mut *mut BiplaneDevice) -> BiplaneStatus {
    // SAFETY: the caller's pointers are valid.
    guard(|| unsafe {
        hand_over("device", device, || {
            let device = if name.is_null() { Device::gpu() } else { Device::named(text("name", name)?) }?;
            let texts = [&device.properties().name, &device.properties().model].map(c_text);
            Ok(BiplaneDevice(Arc::new(Opened { guest: device.guest()?, buffers: Mutex::default(), texts, device })))
        })
    })
}

/// Closes a device, once its kernels are closed too. By then their launches must be done, and no graph of them may be
/// replayed again. It takes null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_device_close(device: *mut BiplaneDevice) {
    // SAFETY: the caller gives the handle up.
    guard(|| unsafe { close(device) });
}

/// Says what a device is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_device_info(
    device: *const BiplaneDevice,
    info: *mut BiplaneDeviceInfo,
) -> BiplaneStatus {
    guard(|| {
        // SAFETY: the caller's pointers are valid.
        let (opened, info) = unsafe { (&given("device", device)?.0, place("info", info)?) };
        let properties = opened.device.properties();
        info.write(BiplaneDeviceInfo {
            name: opened.texts[0].as_ptr(),
            model: opened.texts[1].as_ptr(),
            target: target::named(properties.target.name)?,
            memory_bytes: properties.memory_bytes,
            processors: properties.processors,
            is_card: properties.kind == DeviceKind::Card,
        });
        Ok(())
    })
}

/// Waits for a stream, and reports the first fault in the launches that were given it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_synchronize(device: *const BiplaneDevice, stream: *mut c_void) -> BiplaneStatus {
    // SAFETY: the caller's pointers are valid, and its stream is this device's.
    guard(|| unsafe {
        let opened = &given("device", device)?.0;
        Ok(opened.guest.sync(opened.stream(stream)?)?)
    })
}

/// Reports a fault of any launch that has run, in a replayed graph too; one for each call. It waits for no launch, so
/// first wait in your own way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_check(device: *const BiplaneDevice) -> BiplaneStatus {
    // SAFETY: the caller's pointer is valid.
    guard(|| Ok(unsafe { given("device", device) }?.0.guest.check()?))
}
