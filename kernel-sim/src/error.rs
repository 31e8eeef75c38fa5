//! Why the simulator refused something, or what it found.

use crate::Finding;
use biplane_ir::Location;

/// Why the simulator refused something, or what it found.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each field is as its message shows it")]
pub enum Error {
    /// A kernel went wrong while it ran. Memory holds what had been written by then.
    #[error(transparent)]
    Finding(#[from] Box<Finding>),
    /// The simulated card is full.
    #[error("the simulated card is out of memory: {requested} bytes were asked for, and {free} are free")]
    OutOfMemory { requested: u64, free: u64 },
    /// The host has no room for it.
    #[error("the host could not give the simulator {bytes} bytes of memory")]
    HostMemory { bytes: u64 },
    /// Memory was freed that is no allocation.
    #[error("no allocation starts at {address:#x}")]
    NotAllocated { address: u64 },
    /// A copy or a fill reaches outside its allocation.
    #[error("the {bytes} bytes at {address:#x} are not inside one allocation")]
    OutOfRange { address: u64, bytes: u64 },
    /// The packed arguments have the wrong size.
    #[error("the kernel takes {expected} bytes of arguments, and was given {given}")]
    Arguments { expected: usize, given: usize },
    /// The grid's blocks cannot be counted.
    #[error("a grid of {blocks:?} blocks is too large to simulate")]
    GridTooLarge { blocks: [u32; 3] },
    /// An environment variable has a value that it cannot take.
    #[error("{name} is `{value}`, but must be {expected}")]
    Variable { name: &'static str, value: String, expected: &'static str },
    /// The kernel has an instruction or intrinsic with no model.
    #[error(
        "the simulator does not model {what} on {target}{}",
        .location.as_ref().map_or(String::new(), |location| format!(", at {location}"))
    )]
    Unmodelled { what: String, target: &'static str, location: Option<Location> },
    /// The module has something that the simulator cannot translate.
    #[error("the simulator cannot compile this module: {0}")]
    Module(String),
    /// LLVM failed.
    #[error(transparent)]
    Llvm(#[from] biplane_llvm::Error),
}

impl Error {
    /// Whether it matters even in a kernel that has faulted, because it harms other blocks.
    pub fn outranks_faults(&self) -> bool {
        matches!(self, Self::Finding(finding) if finding.kind == crate::FindingKind::CopyOutlivesBlock)
    }
}
