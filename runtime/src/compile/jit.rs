//! Everything that needs LLVM.

use super::{
    COMPILED, Code, Compiled, FROM_DISK, Form, Interface, Key, Slot, Variant, digest, disk::Entry, dump::Dump,
};
use crate::{Call, Error, Grid, Result, lock, trace, variable};
use biplane_ir::{Kernel, Prepared, Specialization, target::Target};
use biplane_llvm::{Module, Object};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::{
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::{Arc, LazyLock, Mutex, Weak, atomic::Ordering},
};

/// Each stage of one variant of a kernel, from [`Call::compile`].
#[non_exhaustive]
pub struct Compilation {
    /// The IR that was lowered. Its `params` and `argument_ranges` say how a launch packs its arguments.
    pub ir: Prepared,
    /// The optimised LLVM module.
    pub module: Module,
    /// What a driver would load.
    pub object: Object,
}

impl Compilation {
    /// The argument layout as text, as in the `.layout` files of `BIPLANE_DUMP`.
    pub fn layout(&self) -> String {
        super::dump::layout(&self.ir, self.module.symbol())
    }
}

impl Call<'_> {
    /// Compiles the variant that a launch on any target would use, with no cache and no need of such a device.
    ///
    /// The buffers only give their lengths and alignments, so they may be any device's. The simulator's cost nothing
    /// until they are touched.
    pub fn compile(&self, target: &'static Target, grid: Grid) -> Result<Compilation> {
        Variant::new(self, target, grid.within(target)?)?.compilation()
    }

    /// As [`compile`](Self::compile), for the variant that suits any sizes because its threads make every check that
    /// is not proved. A launch falls back on it when the host cannot tell that those checks pass.
    pub fn compile_cautious(&self, target: &'static Target, grid: Grid) -> Result<Compilation> {
        Variant { cautious: true, ..Variant::new(self, target, grid.within(target)?)? }.compilation()
    }
}

impl Variant {
    /// Of the code that a launch would run: the cautious variant, if the checks that were left to the host fail.
    pub(crate) fn launched_compilation(&self) -> Result<Compilation> {
        let hopeful = self.compilation()?;
        let holds = self.with_values(|values| hopeful.ir.precondition().holds(values));
        if holds { Ok(hopeful) } else { Self { cautious: true, ..self.clone() }.compilation() }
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

    fn compilation(&self) -> Result<Compilation> {
        self.compilation_for(&self.specialization(), Form::Object)
    }

    /// Whether the passes take the kernel with only these facts. It needs no LLVM.
    pub(crate) fn try_preparing(&self, launch: &Specialization) -> Result<()> {
        self.on_compiler_thread(|| self.check_shared(self.prepare(self.built(launch, Form::Object)?)?.shared_bytes()))
    }

    /// For facts that this launch has, or for fewer.
    pub(crate) fn compilation_for(&self, launch: &Specialization, form: Form) -> Result<Compilation> {
        self.on_compiler_thread(|| {
            let ir = self.prepare(self.built(launch, form)?)?;
            self.check_shared(ir.shared_bytes())?;
            let dump = Dump::start(&ir)?;
            let module = lower(self, &ir, dump.as_ref())?;
            let object = emit(self, &module, dump.as_ref())?;
            Ok(Compilation { ir, module, object })
        })
    }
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
            early_reads: kernel.early_reads().map(Vec::from),
            cluster: kernel.cluster.unwrap_or(1),
            tensor_maps: kernel.tensor_maps.clone(),
        }
    }
}

/// The process's one slot for a variant. It lasts as long as a device has the variant loaded.
pub(crate) fn slot(variant: &Variant, form: Form) -> Arc<Slot> {
    type Slots = FxHashMap<(Key, &'static str, Form), Weak<Slot>>;
    static SLOTS: LazyLock<Mutex<Slots>> = LazyLock::new(Mutex::default);
    let mut key = Key::new();
    Variant { view: 0, ..variant.clone() }.write_key(&mut key);
    let mut slots = lock(&SLOTS);
    if slots.len() == slots.capacity() {
        slots.retain(|_, slot| slot.strong_count() > 0);
    }
    let entry = slots.entry((key, variant.target.name, form)).or_default();
    entry.upgrade().unwrap_or_else(|| {
        let slot = Arc::default();
        *entry = Arc::downgrade(&slot);
        slot
    })
}

/// Compiles a variant.
pub(crate) fn compile(variant: &Variant, form: Form) -> Result<Compiled> {
    trace::span!(INFO, "compile", kernel = variant.name, target = variant.target.name, block = ?variant.shape.block);
    variant.on_compiler_thread(|| generate(variant, form))
}

/// A variant from the disk cache, unless it is not there or is to be dumped.
///
/// The key is the IR as it was built, because preparing it would be most of the cost of a hit.
fn generate(variant: &Variant, form: Form) -> Result<Compiled> {
    let (built, options) = (variant.built(&variant.specialization(), form)?, (form, wants_lines()?, variant.cautious));
    let entry = Entry::of(|| digest((biplane_llvm::identity(), options, &built)))?;
    if let Some(compiled) =
        entry.as_ref().filter(|_| !Dump::is_wanted()).and_then(|entry| recall(entry, variant, &built, form))
    {
        FROM_DISK.fetch_add(1, Ordering::Relaxed);
        return Ok(compiled);
    }
    let kernel = &variant.prepare(built)?;
    let (dump, interface) = (Dump::start(kernel)?, Interface::of(kernel));
    let module = lower(variant, kernel, dump.as_ref())?;
    let object = (form == Form::Object || dump.is_some()).then(|| emit(variant, &module, dump.as_ref())).transpose()?;
    let (code, stored) = match object.filter(|_| form == Form::Object) {
        Some(object) => (Code::object(module.symbol().as_bytes(), object.bytes()), object.bytes().to_vec()),
        None => (simulate(&module).map_err(|error| variant.failed(error))?, module.bitcode()),
    };
    COMPILED.fetch_add(1, Ordering::Relaxed);
    if let Some(Err(_error)) = entry.map(|entry| remember(&entry, &interface, module.symbol(), &stored)) {
        trace::event!(WARN, error = %_error, "cannot write to the disk cache");
    }
    Ok(Compiled { name: variant.name, code, interface })
}

impl Code {
    /// The simulator's program for a bundled module.
    pub(crate) fn of_bitcode(variant: &Variant, kernel: &str, bitcode: &[u8]) -> Result<Self> {
        let empty = biplane_ir::Builder::new(kernel, &variant.general()).finish();
        variant.on_compiler_thread(|| {
            let module = Module::from_bitcode(&empty, bitcode).map_err(|error| variant.failed(error))?;
            simulate(&module).map_err(|error| variant.failed(error))
        })
    }
}

fn simulate(module: &Module) -> Result<Code, biplane_sim::Error> {
    Ok(Code::Simulated(Arc::new(biplane_sim::Program::compile(module)?)))
}

/// Changes when a file does.
fn stamp(file: &Path) -> io::Result<String> {
    let metadata = fs::metadata(file)?;
    Ok(format!("{} {:?}", metadata.len(), metadata.modified()?))
}

/// An entry of the disk cache. The object or bitcode follows it.
#[derive(Serialize, Deserialize)]
struct Header<'a, I> {
    /// LLVM's file, and that file's stamp.
    llvm: &'a [u8],
    stamp: &'a str,
    symbol: &'a str,
    interface: I,
}

fn remember(entry: &Entry, interface: &Interface, symbol: &str, code: &[u8]) -> io::Result<()> {
    trace::span!(DEBUG, "cache write");
    let llvm = biplane_llvm::load().map_err(io::Error::other)?.path();
    let header = Header { llvm: llvm.as_os_str().as_bytes(), stamp: &stamp(llvm)?, symbol, interface };
    entry.write(&[&postcard::to_allocvec(&header).map_err(io::Error::other)?, code].concat())
}

fn recall(entry: &Entry, variant: &Variant, kernel: &Kernel, form: Form) -> Option<Compiled> {
    trace::span!(DEBUG, "cache read");
    let contents = entry.read()?;
    let (header, code) = postcard::take_from_bytes::<Header<'_, Interface>>(&contents).ok()?;
    // An entry that was prepared for odd sizes must not slow every later process down.
    let suits = variant.with_values(|values| header.interface.precondition.suits(values));
    if !suits || stamp(OsStr::from_bytes(header.llvm).as_ref()).ok()? != header.stamp {
        return None;
    }
    trace::event!(DEBUG, "found in the disk cache");
    let code = match form {
        Form::Object => Code::object(header.symbol.as_bytes(), code),
        Form::Simulated => simulate(&Module::from_bitcode(kernel, code).ok()?).ok()?,
    };
    Some(Compiled { name: variant.name, code, interface: header.interface })
}

fn wants_lines() -> Result<bool> {
    match variable("BIPLANE_LINE_TABLES").map(|value| value.to_string_lossy().into_owned()) {
        Some(value) if value != "0" && value != "1" => {
            Err(Error::Setting { variable: "BIPLANE_LINE_TABLES", value, expected: "0 or 1" })
        }
        value => Ok(value.is_some_and(|value| value == "1")),
    }
}

fn lower(variant: &Variant, kernel: &Prepared, dump: Option<&Dump>) -> Result<Module> {
    trace::span!(DEBUG, "lower");
    let module = biplane_llvm::lower(kernel).map_err(|error| variant.failed(error))?;
    if let Some(dump) = dump {
        dump.write("ll", module.text())?;
        dump.write("layout", super::dump::layout(kernel, module.symbol()))?;
    }
    Ok(module)
}

fn emit(variant: &Variant, module: &Module, dump: Option<&Dump>) -> Result<Object> {
    trace::span!(DEBUG, "emit");
    let object = if wants_lines()? { module.emit_with_lines() } else { module.emit() };
    let object = object.map_err(|error| variant.failed(error))?;
    dump.map_or(Ok(()), |dump| dump.write(object.extension(), object.bytes()))?;
    Ok(object)
}
