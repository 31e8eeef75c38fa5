//! Finds LLVM and loads it at run time.

mod imports;

use crate::Error;
use inkwell::targets::{InitializationConfig, Target};
use std::{
    env,
    ffi::{CStr, OsStr, c_uint},
    fmt, fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

/// The oldest major version that works.
pub(crate) const OLDEST: u32 = 22;
/// How far to look among the system's versioned file names. Later ones work through `BIPLANE_LLVM`.
const NEWEST_SEARCHED: u32 = OLDEST + 12;

/// The LLVM library that this process uses.
#[derive(Debug)]
pub struct Library {
    path: PathBuf,
    version: Version,
    _handle: libloading::Library,
}

/// A version of LLVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// What decides whether Biplane can use it.
    pub major: u32,
    /// The second number.
    pub minor: u32,
    /// The third number.
    pub patch: u32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

/// Loads LLVM, once for the process: `BIPLANE_LLVM` if set, else the building toolchain's, else the system's.
///
/// [`inkwell`] works once this has succeeded, with the host's and both vendors' code generators set up.
pub fn load() -> Result<&'static Library, Error> {
    static LIBRARY: OnceLock<Result<Library, Error>> = OnceLock::new();
    LIBRARY.get_or_init(|| find(variable("BIPLANE_LLVM"))).as_ref().map_err(Error::clone)
}

/// What decides the code that a kernel becomes, besides the kernel and the contents of [`Library::path`]: this
/// crate's source, and where LLVM and the linker are looked for. It is for caches, and loads nothing.
pub fn identity() -> String {
    let versions = [env!("CARGO_PKG_VERSION"), biplane_ir::VERSION, env!("BIPLANE_SOURCE_HASH")];
    format!("{versions:?} {:?} {:?}", toolchain(), ["BIPLANE_LLVM", "BIPLANE_LLD"].map(variable))
}

fn find(chosen: Option<PathBuf>) -> Result<Library, Error> {
    if let Some(chosen) = chosen {
        let path = libraries_in(&chosen).pop().unwrap_or(chosen);
        return Library::open(&path).map_err(|problem| Error::ChosenLibrary { path, problem });
    }
    let own = toolchain().map(|sysroot| libraries_in(&sysroot.join("lib"))).unwrap_or_default();
    // Oldest first, because that is the best tested.
    let system =
        (OLDEST..=NEWEST_SEARCHED).flat_map(|major| [format!("libLLVM.so.{major}.1"), format!("libLLVM-{major}.so")]);
    let mut refused = Vec::new();
    for path in own.into_iter().chain(system.chain(["libLLVM.so".into()]).map(PathBuf::from)) {
        match Library::open(&path) {
            Ok(library) => return Ok(library),
            Err(problem) if problem.starts_with(&format!("{}: cannot open", path.display())) => {}
            Err(problem) => refused.push(format!("{}: {problem}", path.display())),
        }
    }
    Err(Error::NoLibrary { refused })
}

/// A path from the environment. An empty value counts as unset.
pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The root of the Rust toolchain that built this program. It may be gone by now.
pub(crate) fn toolchain() -> Option<&'static Path> {
    option_env!("BIPLANE_BUILD_SYSROOT").map(Path::new)
}

fn libraries_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let libraries = entries.filter(|entry| entry.file_name().as_bytes().starts_with(b"libLLVM.so"));
    let mut paths: Vec<_> = libraries.map(|entry| entry.path()).collect();
    biplane_ir::sort::by_key(&mut paths, Clone::clone);
    paths
}

impl Library {
    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The version that the library reports.
    pub fn version(&self) -> Version {
        self.version
    }

    fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: the file is LLVM by its name or by the user's word, and LLVM's initialisers are sound.
        let handle = unsafe { libloading::Library::new(path) }
            .map_err(|error| std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string))?;
        type GetVersion = unsafe extern "C" fn(*mut c_uint, *mut c_uint, *mut c_uint);
        // SAFETY: this is the function's type in every LLVM that has it.
        let get_version = *unsafe { handle.get::<GetVersion>(b"LLVMGetVersion\0") }
            .map_err(|_| format!("it is not LLVM {OLDEST} or later: it lacks the function LLVMGetVersion"))?;
        let mut version = Version { major: 0, minor: 0, patch: 0 };
        // SAFETY: it writes three integers.
        unsafe { get_version(&mut version.major, &mut version.minor, &mut version.patch) };
        if version.major < OLDEST {
            return Err(format!("it is LLVM {version}, and Biplane needs {OLDEST} or later"));
        }
        // SAFETY: `load` runs this under its lock, and keeps the first library that binds.
        unsafe { imports::bind(&handle) }.map_err(|name| format!("LLVM {version} lacks the function {name}"))?;

        let parts = InitializationConfig { disassembler: false, ..InitializationConfig::default() };
        Target::initialize_nvptx(&parts);
        Target::initialize_amd_gpu(&parts);
        #[cfg(target_arch = "x86_64")]
        Target::initialize_x86(&parts);
        #[cfg(target_arch = "aarch64")]
        Target::initialize_aarch64(&parts);
        let path = file_of(get_version as *const _).unwrap_or_else(|| path.into());
        Ok(Self { path, version, _handle: handle })
    }
}

/// The file that a loaded function came from, wherever the system's search found it.
fn file_of(function: *const libc::c_void) -> Option<PathBuf> {
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: on success `dladdr` fills `info`, and the name lives as long as the library.
    let name = unsafe {
        (libc::dladdr(function, info.as_mut_ptr()) != 0).then(|| CStr::from_ptr(info.assume_init().dli_fname))?
    };
    fs::canonicalize(OsStr::from_bytes(name.to_bytes())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_get_the_same_library() {
        let [first, second] =
            [(); 2].map(|()| std::thread::spawn(|| load().unwrap())).map(|thread| thread.join().unwrap());
        assert!(std::ptr::eq(first, second) && first.version().major >= OLDEST && first.path().is_file());
    }

    #[test]
    fn a_bad_choice_is_an_error_that_says_why() {
        for (chosen, why) in
            [("/no/such/libLLVM.so", "No such file"), ("libc.so.6", "lacks the function LLVMGetVersion")]
        {
            let message = find(Some(chosen.into())).unwrap_err().to_string();
            assert!(message.contains("BIPLANE_LLVM") && message.contains(chosen) && message.contains(why), "{message}");
        }
    }
}
