//! A vendor's driver library, loaded at run time.

use super::Vendor;
use crate::{Error, Result, variable};
use libloading::os::unix::{self, RTLD_LAZY, RTLD_LOCAL};
use std::{
    mem::ManuallyDrop,
    path::{Path, PathBuf},
};

/// It stays loaded until the process ends, because drivers leave threads and exit handlers behind.
pub(crate) struct Library {
    handle: ManuallyDrop<unix::Library>,
    vendor: &'static str,
    path: PathBuf,
}

/// A driver's function, with its name for errors.
#[derive(Clone, Copy)]
pub(crate) struct Function<F> {
    pub(crate) name: &'static str,
    pub(crate) call: F,
}

impl Library {
    /// Loads the library at `path`, or else the one that the vendor's variable names, or else the system's.
    pub(super) fn load<V: Vendor>(path: Option<&Path>) -> Result<Self> {
        let open = |path: &Path, flags| {
            // SAFETY: the file is a driver by its name or by the user's word, and drivers' initialisers are sound.
            match unsafe { unix::Library::open(Some(path), RTLD_LAZY | RTLD_LOCAL | flags) } {
                Ok(handle) => Ok(Self { handle: ManuallyDrop::new(handle), vendor: V::NAME, path: path.into() }),
                Err(error) => Err(std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string)),
            }
        };
        let unusable = |path: &Path, problem| Error::UnusableDriver { vendor: V::NAME, library: path.into(), problem };
        if let Some(path) = path.map(PathBuf::from).or_else(|| variable(V::VARIABLE).map(PathBuf::from)) {
            return open(&path, 0).map_err(|problem| unusable(&path, problem));
        }
        // A copy that the program already has goes first: streams and memory can only be shared within one.
        let candidates = V::candidates();
        if let Some(loaded) = candidates.iter().find_map(|path| open(path, libc::RTLD_NOLOAD).ok()) {
            return Ok(loaded);
        }
        let mut broken = None;
        for path in &candidates {
            match open(path, 0) {
                Ok(library) => return Ok(library),
                Err(problem) if problem.starts_with(&format!("{}: cannot open", path.display())) => {}
                Err(problem) => drop(broken.get_or_insert(unusable(path, problem))),
            }
        }
        let problem = format!("{} is not installed, and {} is not set", candidates[0].display(), V::VARIABLE);
        Err(broken.unwrap_or(Error::NoDriver { vendor: V::NAME, problem }))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn unusable(&self, problem: String) -> Error {
        Error::UnusableDriver { vendor: self.vendor, library: self.path.clone(), problem }
    }

    /// # Safety
    ///
    /// `F` is the type of the function with this name.
    pub(crate) unsafe fn get<F: Copy>(&self, name: &'static str) -> Result<Function<F>> {
        const { assert!(size_of::<F>() == size_of::<*const ()>()) };
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        Ok(Function { name, call: unsafe { std::mem::transmute_copy(&self.address(name)?) } })
    }

    /// Not generic, so that the search is compiled once and not for each function.
    fn address(&self, name: &str) -> Result<*const ()> {
        // SAFETY: every symbol is an address.
        let symbol = unsafe { self.handle.get::<*const ()>(name) };
        Ok(*symbol.map_err(|_| self.unusable(format!("it lacks the function {name}")))?)
    }

    /// Whether it says that it is made for tests, and runs no kernel.
    pub(super) fn is_stand_in(&self) -> bool {
        // SAFETY: it is not called.
        unsafe { self.get::<unsafe extern "C" fn()>("biplane_stand_in") }.is_ok()
    }
}
