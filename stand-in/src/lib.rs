//! One library that stands in for both the CUDA and the HIP driver.
//!
//! It keeps memory, streams and events, checks each call against the rules that the vendors document, and fails on
//! demand. Work runs as late as is allowed. **It runs no kernel**: it checks a launch against the module's own
//! parameter list, and notes it.
//!
//! Each export's types are checked at build time against cudarc's or cubecl-hip-sys's, which are generated from the
//! vendors' headers. Cargo builds the library beside whatever depends on this crate, and [`StandIn`] loads a copy.

mod cuda;
mod export;
mod hip;
mod image;
mod kernels;
mod machine;
mod memory;
mod streams;

pub use kernels::Launched;
pub use machine::{Card, Failure, Machine};

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::{
        LazyLock, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

const FILE: &str = "libbiplane_stand_in.so";

/// The state of one loaded copy of the library.
#[derive(Default)]
pub struct Shared {
    machine: Mutex<Machine>,
    hollow: AtomicBool,
}

static SHARED: LazyLock<Shared> = LazyLock::new(Shared::default);

/// Tells the runtime that this is no card's driver, and gives [`StandIn`] the state.
#[unsafe(no_mangle)]
pub extern "C" fn biplane_stand_in() -> &'static Shared {
    &SHARED
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Machine> {
        self.machine.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A copy of the library with a state of its own, so that tests can run side by side.
pub struct StandIn {
    library: &'static libloading::Library,
    shared: &'static Shared,
    path: PathBuf,
    _folder: Option<tempfile::TempDir>,
}

impl StandIn {
    /// Loads a copy.
    ///
    /// # Panics
    ///
    /// If the library is not beside the running program.
    pub fn load() -> Self {
        Self::edited(|_| {})
    }

    /// Loads a copy that lacks a function.
    pub fn without(function: &str) -> Self {
        let name = [b"\0", function.as_bytes(), b"\0"].concat();
        Self::edited(|bytes| {
            // The first is in the table of exported names.
            let start = bytes.windows(name.len()).position(|window| window == name).expect("the function is exported");
            bytes[start + 1] = b'_';
        })
    }

    fn edited(edit: impl FnOnce(&mut [u8])) -> Self {
        let mut bytes = fs::read(Self::built()).expect("the library can be read");
        edit(&mut bytes);
        let folder = tempfile::tempdir().expect("a temporary folder can be made");
        let path = folder.path().join(FILE);
        fs::write(&path, bytes).expect("the copy can be written");
        Self::at(path, Some(folder))
    }

    /// Loads the library where it was built, as the runtime would from a variable that names it.
    pub fn in_place() -> Self {
        Self::at(Self::built(), None)
    }

    fn at(path: PathBuf, folder: Option<tempfile::TempDir>) -> Self {
        // SAFETY: it is this crate, from the same run of the compiler, so its types are laid out as they are here.
        unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(&path).expect("the copy loads")));
            let get = library.get::<extern "C" fn() -> &'static Shared>("biplane_stand_in").expect("it is a stand-in");
            Self { shared: get(), library, path, _folder: folder }
        }
    }

    /// The library as Cargo built it. Another process can load it, and then has two of each vendor's cards.
    pub fn built() -> PathBuf {
        let program = env::current_exe().expect("the program has a path");
        let mut places = program.ancestors().skip(1).take(2).flat_map(|folder| [folder.join("deps"), folder.into()]);
        places
            .find_map(|folder| Some(folder.join(FILE)).filter(|path| path.exists()))
            .expect("Cargo has built the library")
    }

    /// The copy, for the runtime to load.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its state. Calls into the library wait while this is held.
    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        self.shared.lock()
    }

    /// Makes launches, CUDA's loads, and calls about the current card return at once and unchecked: for timing their
    /// callers, or giving them nonsense.
    pub fn make_hollow(&self) {
        self.shared.hollow.store(true, Ordering::Relaxed);
    }

    /// One of its exports, to call as another library would.
    ///
    /// # Safety
    ///
    /// `F` is the function's type.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> F {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        *unsafe { self.library.get::<F>(name) }.expect("the function is exported")
    }
}
