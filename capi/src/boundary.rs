//! What every function does at the edge of Rust: checking pointers, and turning errors and panics into statuses.

use biplane::Error;
use std::{
    cell::RefCell,
    ffi::{CStr, CString, c_char},
    mem::{self, MaybeUninit},
    panic::{self, AssertUnwindSafe},
    slice,
};

/// How a call ended.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BiplaneStatus {
    /// It succeeded.
    Ok = 0,
    /// An argument does not fit.
    InvalidArgument = 1,
    /// There is no such device, or its driver cannot be used.
    NoDevice = 2,
    /// The bundle cannot be read, or is cut or damaged.
    BadBundle = 3,
    /// The bundle lacks the chip, the kernel or the variant.
    NotBundled = 4,
    /// The device or the host has no room.
    OutOfMemory = 5,
    /// A kernel did what would have been a panic in Rust, or the simulator stopped it. The device goes on working.
    Fault = 6,
    /// The driver failed.
    Driver = 7,
    /// A bug in Biplane.
    Panic = 8,
}

pub struct Failure(BiplaneStatus, String);

pub type Outcome<T = ()> = Result<T, Failure>;

pub fn invalid(problem: impl ToString) -> Failure {
    Failure(BiplaneStatus::InvalidArgument, problem.to_string())
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::UnknownDevice { .. }
            | Error::NoDriver { .. }
            | Error::UnusableDriver { .. }
            | Error::NoSuchCard { .. }
            | Error::NoCard { .. }
            | Error::NoSimulator { .. }
            | Error::UnsupportedCard { .. }
            | Error::Setting { .. } => BiplaneStatus::NoDevice,
            Error::Bundle { .. } => BiplaneStatus::BadBundle,
            Error::WrongChip { .. } | Error::NotBundled { .. } => BiplaneStatus::NotBundled,
            Error::OutOfMemory { .. } | Error::OutOfHostMemory { .. } => BiplaneStatus::OutOfMemory,
            Error::Fault { .. } | Error::Simulator { .. } | Error::DamagedReport => BiplaneStatus::Fault,
            Error::Driver { .. } | Error::Load { .. } | Error::Compile { .. } => BiplaneStatus::Driver,
            _ => BiplaneStatus::InvalidArgument,
        };
        Self(status, error.to_string())
    }
}

impl From<biplane_ops::Error> for Failure {
    fn from(error: biplane_ops::Error) -> Self {
        if let biplane_ops::Error::Device(error) = error { error.into() } else { invalid(error) }
    }
}

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

/// The body of every exported function that does any work.
#[inline]
pub fn guard(work: impl FnOnce() -> Outcome) -> BiplaneStatus {
    let outcome = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let words = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        let failure = Failure(BiplaneStatus::Panic, format!("Biplane panicked: {}", words.unwrap_or("no message")));
        // Its drop could panic too.
        mem::forget(panic);
        Err(failure)
    });
    let Err(Failure(status, message)) = outcome else { return BiplaneStatus::Ok };
    // A thread that is ending has nowhere to keep it.
    let _ = LAST_ERROR.try_with(|last| last.replace(c_text(message)));
    status
}

/// Why this thread's latest call that failed did so. It lasts until the thread's next such call.
#[unsafe(no_mangle)]
pub extern "C" fn biplane_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

pub fn c_text(text: impl ToString) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}

fn null(name: &str) -> Failure {
    invalid(format_args!("`{name}` is null"))
}

/// # Safety
///
/// Here and below, the pointer is null, or valid for as long as the result is used.
#[inline]
pub unsafe fn given<'a, T>(name: &str, pointer: *const T) -> Outcome<&'a T> {
    // SAFETY: as the caller says.
    unsafe { pointer.as_ref() }.ok_or_else(|| null(name))
}

/// Where a result goes.
pub unsafe fn place<'a, T>(name: &str, pointer: *mut T) -> Outcome<&'a mut MaybeUninit<T>> {
    // SAFETY: as the caller says.
    unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }.ok_or_else(|| null(name))
}

#[inline]
fn check_list<T>(name: &str, pointer: *const T, len: usize) -> Outcome {
    if len > isize::MAX as usize / size_of::<T>() {
        return Err(invalid(format_args!("`{name}` cannot have {len} elements")));
    }
    if pointer.is_null() { Err(null(name)) } else { Ok(()) }
}

/// An empty one may be null.
#[inline]
pub unsafe fn list<'a, T>(name: &str, pointer: *const T, len: usize) -> Outcome<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    // SAFETY: as the caller says.
    check_list(name, pointer, len).map(|()| unsafe { slice::from_raw_parts(pointer, len) })
}

/// Where so many results go.
pub unsafe fn places<'a, T>(name: &str, pointer: *mut T, len: usize) -> Outcome<&'a mut [MaybeUninit<T>]> {
    if len == 0 {
        return Ok(&mut []);
    }
    // SAFETY: as the caller says.
    check_list(name, pointer, len).map(|()| unsafe { slice::from_raw_parts_mut(pointer.cast(), len) })
}

pub unsafe fn raw_text<'a>(name: &str, pointer: *const c_char) -> Outcome<&'a CStr> {
    // SAFETY: as the caller says.
    if pointer.is_null() { Err(null(name)) } else { Ok(unsafe { CStr::from_ptr(pointer) }) }
}

pub unsafe fn text<'a>(name: &str, pointer: *const c_char) -> Outcome<&'a str> {
    // SAFETY: as the caller says.
    unsafe { raw_text(name, pointer) }?.to_str().map_err(|_| invalid(format_args!("`{name}` is not UTF-8")))
}

/// Gives the caller a new handle. It is made only if there is a place for it.
pub unsafe fn hand_over<T>(name: &str, pointer: *mut *mut T, make: impl FnOnce() -> Outcome<T>) -> Outcome {
    // SAFETY: as the caller says.
    unsafe { place(name, pointer) }?.write(Box::into_raw(Box::new(make()?)));
    Ok(())
}

/// # Safety
///
/// The handle is null, or was [handed over](hand_over) and is not used again.
pub unsafe fn close<T>(handle: *mut T) -> Outcome {
    // SAFETY: as the caller says.
    drop((!handle.is_null()).then(|| unsafe { Box::from_raw(handle) }));
    Ok(())
}
