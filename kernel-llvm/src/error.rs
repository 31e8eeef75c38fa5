//! Why a kernel could not be compiled.

use crate::{Version, library::OLDEST};
use std::path::PathBuf;

/// Why LLVM could not be loaded, or could not compile a kernel.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each field is as its message shows it")]
pub enum Error {
    /// No usable LLVM was found.
    #[error(
        "found no LLVM {OLDEST} or later. Install the Rust toolchain that built this program, or an LLVM library \
         (Debian and Ubuntu: libllvm{OLDEST}; conda-forge: libllvm{OLDEST}), or set BIPLANE_LLVM to \
         the path of one{}",
        .refused.iter().map(|line| format!("\n  refused {line}")).collect::<String>()
    )]
    NoLibrary { refused: Vec<String> },
    /// The LLVM that the user chose is not usable.
    #[error("cannot use {}, which BIPLANE_LLVM names: {problem}", .path.display())]
    ChosenLibrary { path: PathBuf, problem: String },
    /// No linker for code objects was found.
    #[error(
        "found no lld, which links code objects. Install the Rust toolchain that built this program, or lld (Debian \
         and Ubuntu: lld-{OLDEST}; conda-forge: lld), or set BIPLANE_LLD to its path"
    )]
    NoLinker,
    /// The linker could not start, or refused its input.
    #[error("the linker {} failed: {problem}", .path.display())]
    Linker { path: PathBuf, problem: String },
    /// This LLVM has dropped or renamed something that the kernel needs.
    #[error("LLVM {version} lacks the intrinsic {name}. Set BIPLANE_LLVM to the path of LLVM {OLDEST}")]
    MissingIntrinsic { name: String, version: Version },
    /// LLVM reported an error.
    #[error("LLVM could not {step}: {message}")]
    Llvm { step: &'static str, message: String },
    /// The kernel's inline assembly is wrong.
    #[error("{at}: {problem}")]
    Assembly { at: biplane_ir::Location, problem: String },
    /// The IR has something that no prepared kernel should.
    #[error("cannot lower {0}. This is a bug in Biplane")]
    Malformed(String),
}

impl Error {
    pub(crate) fn llvm(step: &'static str, message: impl ToString) -> Self {
        Self::Llvm { step, message: message.to_string().trim_end().into() }
    }
}

impl From<inkwell::builder::BuilderError> for Error {
    fn from(error: inkwell::builder::BuilderError) -> Self {
        Self::llvm("build an instruction", error)
    }
}

impl From<inkwell::values::InstructionValueError> for Error {
    fn from(error: inkwell::values::InstructionValueError) -> Self {
        Self::llvm("build an instruction", error)
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
