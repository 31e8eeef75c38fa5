//! From a call to code that a back end can load. Only [`jit`] knows LLVM.

#[cfg(feature = "jit")]
mod disk;
#[cfg(feature = "jit")]
mod dump;
mod identity;
#[cfg(feature = "jit")]
mod jit;
mod variant;

#[cfg(any(feature = "jit", feature = "foreign"))]
pub(crate) use identity::digest;
#[cfg(feature = "jit")]
pub use jit::Compilation;
#[cfg(feature = "jit")]
pub(crate) use jit::{compile, slot};
pub(crate) use variant::{Argument, Key, Packed, Variant};

use crate::{Error, Result, error::Cause, trace, variable};
use biplane_ir::{Kernel, Precondition, Specialization, asynchronous::TensorMap, report::Message};
use serde::{Deserialize, Serialize};
use std::{
    ops::{Deref, Range},
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

/// The front end and the passes recurse as deep as the source nests. Only the pages that they touch cost anything.
const STACK_BYTES: usize = 256 << 20;

static COMPILED: AtomicU64 = AtomicU64::new(0);
static FROM_DISK: AtomicU64 = AtomicU64::new(0);
pub(crate) static FROM_BUNDLES: AtomicU64 = AtomicU64::new(0);

/// Where this process's launches have got their code from, in variants of kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompileCounts {
    /// From LLVM.
    pub compiled: u64,
    /// From the disk cache.
    pub from_disk: u64,
    /// From bundles, for each device that loaded them.
    pub from_bundles: u64,
}

/// How many variants of kernels this process has compiled, and how many it has found in the disk cache or in bundles.
pub fn compile_counts() -> CompileCounts {
    let [compiled, from_disk, from_bundles] = [&COMPILED, &FROM_DISK, &FROM_BUNDLES].map(|n| n.load(Ordering::Relaxed));
    CompileCounts { compiled, from_disk, from_bundles }
}

/// Where Biplane keeps things from one process to the next, unless `BIPLANE_CACHE` is `off`. It may not exist yet.
pub fn cache_folder() -> Option<PathBuf> {
    if let Some(chosen) = variable("BIPLANE_CACHE") {
        return (chosen != "off").then(|| chosen.into());
    }
    let base = variable("XDG_CACHE_HOME").map(PathBuf::from).filter(|base| base.is_absolute());
    Some(base.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("biplane"))
}

/// Which form of code a back end loads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    Object,
    Simulated,
}

pub(crate) enum Code {
    /// PTX, a cubin or a code object. A zero byte ends each part, as drivers want after text.
    Object { symbol: Vec<u8>, image: Vec<u8> },
    #[cfg(feature = "jit")]
    Simulated(Arc<biplane_sim::Program>),
    /// Another compiler's. A parameter may be packed from several arguments, and some arguments are in none.
    #[cfg(feature = "foreign")]
    Foreign { _image: Arc<crate::foreign::Image>, parameters: Vec<Range<usize>>, owns_module: bool },
}

impl Code {
    pub(crate) fn object(symbol: &[u8], image: &[u8]) -> Self {
        Self::Object { symbol: [symbol, &[0]].concat(), image: [image, &[0]].concat() }
    }
}

/// One variant of a kernel, ready for any device of its target.
pub(crate) struct Compiled {
    pub(crate) name: &'static str,
    pub(crate) code: Code,
    pub(crate) interface: Interface,
}

impl Compiled {
    /// Where the driver finds each parameter in the packed arguments.
    #[inline]
    pub(crate) fn parameters(&self) -> &[Range<usize>] {
        match &self.code {
            #[cfg(feature = "foreign")]
            Code::Foreign { parameters, .. } => parameters,
            _ => &self.ranges,
        }
    }

    /// The shared memory that a launch asks the driver for, once [`Variant::check_shared`] has passed.
    #[inline]
    pub(crate) fn launch_shared_bytes(&self, variant: &Variant) -> u32 {
        match self.code {
            #[cfg(feature = "foreign")]
            Code::Foreign { .. } => variant.shared_bytes as u32,
            _ if self.shared_from_launch => (self.shared_bytes + variant.shared_bytes) as u32,
            _ => 0,
        }
    }

    /// Whether unloading it unloads its module.
    pub(crate) fn owns_module(&self) -> bool {
        match self.code {
            #[cfg(feature = "foreign")]
            Code::Foreign { owns_module, .. } => owns_module,
            _ => true,
        }
    }
}

impl Deref for Compiled {
    type Target = Interface;

    #[inline]
    fn deref(&self) -> &Interface {
        &self.interface
    }
}

/// What launching a variant takes, beside its code.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Interface {
    /// The name of each parameter.
    pub(crate) names: Vec<String>,
    /// Where each parameter goes in the packed arguments.
    pub(crate) ranges: Vec<Range<usize>>,
    pub(crate) messages: Vec<Message>,
    pub(crate) prints: Vec<biplane_ir::output::Print>,
    pub(crate) precondition: Precondition,
    pub(crate) shared_bytes: u64,
    /// Whether each launch asks the driver for all the shared memory, those bytes included.
    pub(crate) shared_from_launch: bool,
    /// Whether all its blocks must be resident at once.
    pub(crate) cooperative: bool,
    /// If it may start before earlier launches end: the parameters whose buffers those must not write.
    pub(crate) early_reads: Option<Vec<u32>>,
    /// The blocks along x in a cluster.
    pub(crate) cluster: u32,
    pub(crate) tensor_maps: Vec<TensorMap>,
}

impl Interface {
    /// Whether the checks that were left to the host pass for this launch.
    #[inline]
    pub(crate) fn admits(&self, variant: &Variant) -> bool {
        variant.with_values(|values| self.precondition.holds(values))
    }
}

/// Holds a variant once it is compiled. Whoever compiles it keeps this locked, and the others wait.
pub(crate) type Slot = Mutex<Option<Arc<Compiled>>>;

impl Variant {
    fn failed(&self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        Error::Compile { kernel: self.name, target: self.target, cause: Cause::from(cause.into()) }
    }

    fn built(&self, launch: &Specialization, form: Form) -> Result<Kernel> {
        trace::span!(DEBUG, "build");
        let mut kernel = (self.build)(launch, &self.comptime).map_err(|error| self.failed(error))?;
        kernel.simulated = form == Form::Simulated;
        if (kernel.target, kernel.geometry) != (launch.target, launch.geometry) {
            let problem = "it was built for another target or block size".into();
            return Err(Error::Arguments { kernel: self.name, problem });
        }
        self.check(kernel.params.iter().map(|param| (&*param.name, param.kind))).map(|()| kernel)
    }

    fn on_compiler_thread<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        thread::scope(|scope| {
            let builder = thread::Builder::new().name("biplane compiler".into()).stack_size(STACK_BYTES);
            let thread = builder.spawn_scoped(scope, trace::inherit(work));
            let thread = thread.map_err(|error| self.failed(format!("cannot start a thread: {error}")))?;
            thread.join().unwrap_or_else(|panic| {
                let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                Err(self.failed(format!("the compiler panicked: {}", text.unwrap_or("no message"))))
            })
        })
    }
}
