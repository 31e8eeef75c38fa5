//! Reads PTX and code objects, ours or a peer's, with the vendors' tools. It shares no code with the compiler.

mod amd;
mod hot_path;
mod nvidia;
mod process;

pub use hot_path::HotPath;
pub use process::Run;

use anyhow::{Context, Result, bail};
use std::{
    env, fs,
    ops::Range,
    path::{Path, PathBuf},
};

/// The programs that turn a kernel into readable machine code.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Tools {
    pub ptxas: PathBuf,
    pub nvdisasm: PathBuf,
    pub objdump: PathBuf,
}

/// What a compiled kernel tells its driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// The entry point's name.
    pub symbol: String,
    /// The chip that it is for.
    pub target: String,
    /// The block size that it requires.
    pub block: Option<[u32; 3]>,
    /// The arguments that a launch must pass. Those that the driver adds are left out.
    pub arguments: Vec<Argument>,
}

/// One argument of a [`Signature`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Argument {
    pub bytes: Range<usize>,
    pub is_buffer: bool,
}

/// What a card would run.
#[derive(Clone, Debug, Default)]
pub struct MachineCode {
    /// Vector registers of each thread.
    pub registers: u32,
    /// Bytes of each thread that did not fit its registers.
    pub spilled_bytes: u32,
    /// In order, without the padding after the last.
    pub instructions: Vec<Instruction>,
    steps: Vec<hot_path::Step>,
}

/// One machine instruction.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Instruction {
    pub text: String,
    pub kind: Kind,
}

/// The kinds of instruction that checks and benchmarks count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A matrix product.
    Matrix,
    /// A 128-bit read of global memory.
    WideLoad,
    /// A 128-bit write of global memory.
    WideStore,
    /// Anything else.
    Other,
}

impl MachineCode {
    /// The number of instructions of a kind.
    pub fn count(&self, kind: Kind) -> usize {
        self.instructions.iter().filter(|instruction| instruction.kind == kind).count()
    }
}

impl Signature {
    /// Reads a `.ptx` or `.hsaco` file with one kernel in it.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || match Format::of(path)? {
            Format::Ptx => nvidia::signature(&fs::read_to_string(path)?),
            Format::CodeObject => amd::signature(&fs::read(path)?),
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}

impl Tools {
    /// The tools that [`variables`](Self::variables) name, or else those that `PATH` has.
    pub fn from_env() -> Self {
        let usual = Self { ptxas: "ptxas".into(), nvdisasm: "nvdisasm".into(), objdump: "llvm-objdump".into() };
        let [ptxas, nvdisasm, objdump] = usual.variables().map(|(name, usual)| {
            env::var_os(name).filter(|path| !path.is_empty()).map_or_else(|| usual.into(), PathBuf::from)
        });
        Self { ptxas, nvdisasm, objdump }
    }

    /// The environment variables that pass these tools to another program.
    pub fn variables(&self) -> [(&'static str, &Path); 3] {
        [("BIPLANE_PTXAS", &self.ptxas), ("BIPLANE_NVDISASM", &self.nvdisasm), ("BIPLANE_OBJDUMP", &self.objdump)]
    }

    /// Assembles a `.ptx` file for its own target. A warning is an error.
    pub fn assemble(&self, ptx: &Path) -> Result<()> {
        nvidia::assemble(self, ptx).map(drop)
    }

    /// The machine code of a `.ptx` or `.hsaco` file with one kernel in it.
    pub fn machine_code(&self, path: &Path) -> Result<MachineCode> {
        let code = match Format::of(path)? {
            Format::Ptx => nvidia::machine_code(self, path)?,
            Format::CodeObject => amd::machine_code(self, path)?,
        };
        anyhow::ensure!(!code.instructions.is_empty(), "found no instructions in {}", path.display());
        Ok(code)
    }
}

/// The form in which a driver takes a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Format {
    Ptx,
    CodeObject,
}

impl Format {
    /// The format that a file's extension stands for.
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("ptx") => Ok(Self::Ptx),
            Some("hsaco") => Ok(Self::CodeObject),
            _ => bail!("{} is neither a .ptx nor a .hsaco file", path.display()),
        }
    }
}

/// Classifies a listing, and drops the instructions that only pad its end.
fn instructions<'a>(
    lines: impl Iterator<Item = &'a str>,
    padding: &[&str],
    kind: fn(&str) -> Kind,
) -> Vec<Instruction> {
    let mut lines: Vec<_> = lines.collect();
    while lines.pop_if(|last| padding.contains(last)).is_some() {}
    lines.into_iter().map(|text| Instruction { text: text.into(), kind: kind(text) }).collect()
}
