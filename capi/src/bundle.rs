//! Bundles, and finding their kernels.

use crate::{
    boundary::{BiplaneStatus, c_text, close, given, guard, hand_over, list, place, raw_text, text},
    device::{BiplaneDevice, Opened},
    types::{self, BIPLANE_BUFFER, BiplaneType},
};
use biplane::bundle::{Bundle, EntryPoint, Parameter, ParameterKind};
use std::{
    ffi::{CString, OsStr, c_char, c_void},
    os::unix::ffi::OsStrExt,
    sync::{Arc, OnceLock},
};

/// Compiled kernels for some chips.
pub struct BiplaneBundle {
    bundle: Bundle,
    description: OnceLock<CString>,
}

/// One entry point of a bundle, on one device.
pub struct BiplaneKernel {
    pub(crate) opened: Arc<Opened>,
    pub(crate) entry: EntryPoint,
    parameters: Vec<BiplaneParameter>,
    /// Its chip, and the names that its parameters point to.
    texts: Vec<CString>,
}

/// One parameter of a kernel. A Rust struct is its fields, named by position, as in "params.0".
#[repr(C)]
pub struct BiplaneParameter {
    /// As in the source.
    pub name: *const c_char,
    /// What it takes.
    pub r#type: BiplaneType,
    /// For a buffer, whether the kernel only reads it.
    pub is_read_only: bool,
    /// For a buffer, the size of an element.
    pub element_bytes: u64,
}

/// What a launch of a kernel takes. Its pointers last as long as the kernel.
#[repr(C)]
pub struct BiplaneKernelInfo {
    /// The target that its code is for, which may be older than the device's.
    pub chip: *const c_char,
    /// The threads of a block along x, y and z.
    pub block: [u32; 3],
    /// The lanes in a plane.
    pub plane_width: u32,
    /// The most shared memory that it takes, apart from what a launch adds.
    pub shared_bytes: u64,
    /// In order.
    pub parameters: *const BiplaneParameter,
    /// The number of those.
    pub parameter_count: usize,
}

impl From<Bundle> for BiplaneBundle {
    fn from(bundle: Bundle) -> Self {
        Self { bundle, description: OnceLock::new() }
    }
}

/// Reads a bundle's file. A bundle is code, as a shared library is: its checksum finds damage, but not malice.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_bundle_open(path: *const c_char, bundle: *mut *mut BiplaneBundle) -> BiplaneStatus {
    // SAFETY: the caller's pointers are valid, and it trusts the file.
    guard(|| unsafe {
        hand_over("bundle", bundle, || Ok(Bundle::open(OsStr::from_bytes(raw_text("path", path)?.to_bytes()))?.into()))
    })
}

/// The same for a file in memory, which is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_bundle_from_bytes(
    bytes: *const c_void,
    len: usize,
    bundle: *mut *mut BiplaneBundle,
) -> BiplaneStatus {
    // SAFETY: the caller's pointers are valid, and it trusts the bytes.
    guard(|| unsafe {
        hand_over("bundle", bundle, || Ok(Bundle::from_bytes(list::<u8>("bytes", bytes.cast(), len)?.to_vec())?.into()))
    })
}

/// Closes a bundle. Its kernels go on working. It takes null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_bundle_close(bundle: *mut BiplaneBundle) {
    // SAFETY: the caller gives the handle up.
    guard(|| unsafe { close(bundle) });
}

/// Gives a line for each chip, with its formats and kernels. The text lasts as long as the bundle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_bundle_describe(
    bundle: *const BiplaneBundle,
    description: *mut *const c_char,
) -> BiplaneStatus {
    guard(|| {
        // SAFETY: the caller's pointers are valid.
        let (own, description) = unsafe { (given("bundle", bundle)?, place("description", description)?) };
        description.write(own.description.get_or_init(|| c_text(&own.bundle)).as_ptr());
        Ok(())
    })
}

fn described((parameter, name): (&Parameter, &CString)) -> BiplaneParameter {
    let (r#type, is_read_only, element_bytes) = match parameter.kind {
        ParameterKind::Constant(scalar) => (types::of_scalar(scalar), false, 0),
        ParameterKind::Binding { is_read_only, element_bytes, .. } => {
            (BIPLANE_BUFFER, is_read_only, element_bytes.unwrap_or(0))
        }
    };
    BiplaneParameter { name: name.as_ptr(), r#type, is_read_only, element_bytes }
}

/// Finds a kernel by name, in the best code that a bundle has for a device. If it is not there, the error lists what is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_kernel_open(
    device: *const BiplaneDevice,
    bundle: *const BiplaneBundle,
    name: *const c_char,
    kernel: *mut *mut BiplaneKernel,
) -> BiplaneStatus {
    // SAFETY: the caller's pointers are valid.
    guard(|| unsafe {
        hand_over("kernel", kernel, || {
            let opened = given("device", device)?.0.clone();
            let entry = given("bundle", bundle)?.bundle.entry_point(&opened.device, text("name", name)?)?;
            let names = entry.parameters.iter().map(|parameter| &parameter.name);
            let texts = Vec::from_iter([&entry.chip].into_iter().chain(names).map(c_text));
            let parameters = entry.parameters.iter().zip(&texts[1..]).map(described).collect();
            Ok(BiplaneKernel { opened, entry, parameters, texts })
        })
    })
}

/// Closes a kernel. Its code stays loaded until its device closes. It takes null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_kernel_close(kernel: *mut BiplaneKernel) {
    // SAFETY: the caller gives the handle up.
    guard(|| unsafe { close(kernel) });
}

/// Says what a launch of a kernel takes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_kernel_info(
    kernel: *const BiplaneKernel,
    info: *mut BiplaneKernelInfo,
) -> BiplaneStatus {
    guard(|| {
        // SAFETY: the caller's pointers are valid.
        let (BiplaneKernel { entry, parameters, texts, .. }, info) =
            unsafe { (given("kernel", kernel)?, place("info", info)?) };
        info.write(BiplaneKernelInfo {
            chip: texts[0].as_ptr(),
            block: entry.block,
            plane_width: entry.plane_width,
            shared_bytes: entry.shared_bytes,
            parameters: parameters.as_ptr(),
            parameter_count: parameters.len(),
        });
        Ok(())
    })
}
