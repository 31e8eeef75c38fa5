//! CubeCL's way to PTX: its C++ back end, and NVRTC with the options that `cubecl-cuda` gives it.

use anyhow::{Context, Result, ensure};
use cubecl_core::{Compiler, CubeKernel};
use cubecl_cpp::{
    shared::{CompilationOptions, CppCompiler, CppSupportedFeatures},
    target::Cuda,
};
use libloading::Library;
use std::{
    env,
    ffi::{CString, c_char, c_int, c_void},
    path::PathBuf,
    ptr::{null, null_mut},
};

type Program = *mut c_void;
type Strings = *const *const c_char;

/// NVRTC, loaded.
pub struct Nvrtc {
    library: Library,
    /// NVRTC looks for this by name, and finds it if it is loaded.
    _builtins: Library,
    options: Vec<CString>,
}

/// The folder with NVRTC and CUDA's headers: a toolkit, or what PyPI's packages put in `nvidia/cu13`.
pub fn toolkit() -> Option<PathBuf> {
    env::var_os("CUDA_PATH").map(PathBuf::from)
}

impl Nvrtc {
    pub fn load() -> Result<Self> {
        let toolkit = toolkit().context("CUDA_PATH is not set")?;
        let load = |start: &str| {
            let files = ["lib", "lib64"].into_iter().flat_map(|folder| toolkit.join(folder).read_dir()).flatten();
            let file = files.flatten().find(|file| file.file_name().to_string_lossy().starts_with(start));
            let file = file.with_context(|| format!("{} has no {start}", toolkit.display()))?;
            // SAFETY: it is NVIDIA's library.
            anyhow::Ok(unsafe { Library::new(file.path()) }?)
        };
        let includes =
            ["include", "include/cccl"].map(|folder| format!("--include-path={}", toolkit.join(folder).display()));
        let options = ["--gpu-architecture=sm_90a".into(), "-lineinfo".into()].into_iter().chain(includes);
        let options = options.map(CString::new).collect::<Result<_, _>>()?;
        Ok(Self { library: load("libnvrtc.so")?, _builtins: load("libnvrtc-builtins.so")?, options })
    }

    pub fn version(&self) -> Result<String> {
        let [mut major, mut minor] = [0; 2];
        // SAFETY: that is its signature.
        unsafe {
            self.library.get::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>("nvrtcVersion")?(
                &mut major, &mut minor,
            )
        };
        Ok(format!("{major}.{minor}"))
    }

    pub fn compile(&self, kernel: &dyn CubeKernel) -> Result<String> {
        type Create =
            unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int;
        type Compile = unsafe extern "C" fn(Program, c_int, Strings) -> c_int;
        let supports_features = CppSupportedFeatures {
            grid_constants: true,
            clusters: true,
            fast_math: true,
            fast_tanh: true,
            elect_sync: true,
            dp4a: true,
        };
        let options = CompilationOptions { supports_features, ..CompilationOptions::default() };
        let source = CString::new(CppCompiler::<Cuda>::default().compile(kernel.define(), &options)?.to_string())?;
        let options: Vec<_> = self.options.iter().map(|option| option.as_ptr()).collect();
        let mut program = null_mut();
        // SAFETY: those are their signatures, and the strings outlive the calls. As in CubeCL, the program is not freed.
        unsafe {
            let status = self.library.get::<Create>("nvrtcCreateProgram")?(
                &mut program,
                source.as_ptr(),
                null(),
                0,
                null(),
                null(),
            );
            ensure!(status == 0, "NVRTC made no program: status {status}");
            let status =
                self.library.get::<Compile>("nvrtcCompileProgram")?(program, options.len() as c_int, options.as_ptr());
            ensure!(status == 0, "NVRTC refused the kernel: {}", self.text(program, "nvrtcGetProgramLog")?);
            self.text(program, "nvrtcGetPTX")
        }
    }

    /// # Safety
    ///
    /// `getter` copies a text out of the program, and has a twin that gives its size.
    unsafe fn text(&self, program: Program, getter: &str) -> Result<String> {
        let (mut len, sizer) = (0, format!("{getter}Size"));
        // SAFETY: as the caller says.
        unsafe {
            self.library.get::<unsafe extern "C" fn(Program, *mut usize) -> c_int>(&*sizer)?(program, &mut len);
            let mut bytes = vec![0; len];
            self.library.get::<unsafe extern "C" fn(Program, *mut u8) -> c_int>(getter)?(program, bytes.as_mut_ptr());
            Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').into())
        }
    }
}
