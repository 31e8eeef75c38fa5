//! From a call to code that a back end can load. Only [`jit`] knows LLVM.

mod disk;
mod dump;
mod jit;
mod variant;

pub use disk::cache_folder;
pub use jit::Compilation;
pub(crate) use variant::{Argument, Key, Packed, Variant};

use crate::{Error, Result, error::Cause, lock, trace};
use biplane_ir::{Kernel, Precondition, Prepared, asynchronous::TensorMap, report::Message};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::{
    ops::{Deref, Range},
    sync::{
        Arc, LazyLock, Mutex, Weak,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

/// The front end and the passes recurse as deep as the source nests. Only the pages that they touch cost anything.
const STACK_BYTES: usize = 256 << 20;

static COMPILED: AtomicU64 = AtomicU64::new(0);
static FROM_DISK: AtomicU64 = AtomicU64::new(0);

/// Where this process's launches have got their code from, in variants of kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompileCounts {
    /// From LLVM.
    pub compiled: u64,
    /// From the disk cache.
    pub from_disk: u64,
}

/// How many variants of kernels this process has compiled, and how many it has found in the disk cache.
pub fn compile_counts() -> CompileCounts {
    CompileCounts { compiled: COMPILED.load(Ordering::Relaxed), from_disk: FROM_DISK.load(Ordering::Relaxed) }
}

/// Which form of code a back end loads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    Object,
    Simulated,
}

pub(crate) enum Code {
    /// PTX or a code object. A zero byte ends each part, as drivers want after text.
    Object {
        symbol: Vec<u8>,
        image: Vec<u8>,
    },
    Simulated(Arc<biplane_sim::Program>),
}

impl Code {
    fn object(symbol: &[u8], image: &[u8]) -> Self {
        Self::Object { symbol: [symbol, &[0]].concat(), image: [image, &[0]].concat() }
    }
}

/// One variant of a kernel, ready for any device of its target.
pub(crate) struct Compiled {
    pub(crate) name: &'static str,
    pub(crate) code: Code,
    interface: Interface,
}

impl Deref for Compiled {
    type Target = Interface;

    #[inline]
    fn deref(&self) -> &Interface {
        &self.interface
    }
}

/// What launching a variant takes, beside its code.
#[derive(Serialize, Deserialize)]
pub(crate) struct Interface {
    /// The name of each parameter.
    pub(crate) names: Vec<String>,
    /// Where each parameter goes in the packed arguments.
    pub(crate) ranges: Vec<Range<usize>>,
    pub(crate) messages: Vec<Message>,
    pub(crate) prints: Vec<biplane_ir::output::Print>,
    precondition: Precondition,
    pub(crate) shared_bytes: u64,
    /// Whether each launch asks the driver for all the shared memory, those bytes included.
    pub(crate) shared_from_launch: bool,
    /// Whether all its blocks must be resident at once.
    pub(crate) cooperative: bool,
    /// The blocks along x in a cluster.
    pub(crate) cluster: u32,
    pub(crate) tensor_maps: Vec<TensorMap>,
}

impl Interface {
    fn of(kernel: &Prepared) -> Self {
        let shared = biplane_ir::SharedLayout::of(kernel);
        Self {
            names: kernel.params.iter().map(|param| param.name.clone()).collect(),
            ranges: kernel.argument_ranges(),
            messages: kernel.messages().to_vec(),
            prints: kernel.prints().to_vec(),
            precondition: kernel.precondition().clone(),
            shared_bytes: shared.bytes,
            shared_from_launch: shared.from_launch,
            cooperative: kernel.is_cooperative(),
            cluster: kernel.cluster.unwrap_or(1),
            tensor_maps: kernel.tensor_maps.clone(),
        }
    }

    /// The shared memory that a launch asks the driver for, once [`Variant::check_shared`] has passed.
    #[inline]
    pub(crate) fn launch_shared_bytes(&self, variant: &Variant) -> u32 {
        if self.shared_from_launch { (self.shared_bytes + variant.shared_bytes) as u32 } else { 0 }
    }

    /// Whether the checks that were left to the host pass for this launch.
    #[inline]
    pub(crate) fn admits(&self, variant: &Variant) -> bool {
        variant.with_values(|values| self.precondition.holds(values))
    }
}

/// Holds a variant once it is compiled. Whoever compiles it keeps this locked, and the others wait.
pub(crate) type Slot = Mutex<Option<Arc<Compiled>>>;

/// The process's one slot for a variant. It lasts as long as a device has the variant loaded.
pub(crate) fn slot(variant: &Variant, form: Form) -> Arc<Slot> {
    type Slots = FxHashMap<(Key, &'static str, Form), Weak<Slot>>;
    static SLOTS: LazyLock<Mutex<Slots>> = LazyLock::new(Mutex::default);
    let mut slots = lock(&SLOTS);
    if slots.len() == slots.capacity() {
        slots.retain(|_, slot| slot.strong_count() > 0);
    }
    let entry = slots.entry((variant.key(), variant.target.name, form)).or_default();
    entry.upgrade().unwrap_or_else(|| {
        let slot = Arc::default();
        *entry = Arc::downgrade(&slot);
        slot
    })
}

/// Compiles a variant.
pub(crate) fn compile(variant: &Variant, form: Form) -> Result<Compiled> {
    trace::span!(INFO, "compile", kernel = variant.name, target = variant.target.name, block = ?variant.shape.block);
    variant.on_compiler_thread(|| jit::generate(variant, form))
}

impl Variant {
    fn failed(&self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        Error::Compile { kernel: self.name, target: self.target, cause: Cause::from(cause.into()) }
    }

    fn built(&self, form: Form) -> Result<Kernel> {
        trace::span!(DEBUG, "build");
        let mut kernel = (self.build)(&self.specialization(), &self.comptime).map_err(|error| self.failed(error))?;
        kernel.simulated = form == Form::Simulated;
        self.check(&kernel).map(|()| kernel)
    }

    fn prepare(&self, kernel: Kernel) -> Result<Prepared> {
        trace::span!(DEBUG, "prepare");
        let prepared = if self.cautious {
            biplane_ir::prepare(kernel)
        } else {
            self.with_values(|values| biplane_ir::prepare_for(kernel, values))
        };
        prepared.map_err(|error| self.failed(error))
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
