//! Why the simulator refused something, or what it found.

use crate::Finding;
use biplane_ir::Location;

/// Why the simulator refused something, or what it found.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// A kernel went wrong while it ran. Memory holds what had been written by then.
    #[error(transparent)]
    Finding(#[from] Box<Finding>),
    #[error("the simulated card is out of memory: {requested} bytes were asked for, and {free} are free")]
    OutOfMemory { requested: u64, free: u64 },
    #[error("the host could not give the simulator {bytes} bytes of memory")]
    HostMemory { bytes: u64 },
    #[error("no allocation starts at {address:#x}")]
    NotAllocated { address: u64 },
    #[error("the {bytes} bytes at {address:#x} are not inside one allocation")]
    OutOfRange { address: u64, bytes: u64 },
    #[error("the kernel takes {expected} bytes of arguments, and was given {given}")]
    Arguments { expected: usize, given: usize },
    #[error("a grid of {blocks:?} blocks is too large to simulate")]
    GridTooLarge { blocks: [u32; 3] },
    #[error("{name} is `{value}`, but must be {expected}")]
    Variable { name: &'static str, value: String, expected: &'static str },
    #[error(
        "the simulator does not model {what} on {target}{}",
        .location.as_ref().map_or(String::new(), |location| format!(", at {location}"))
    )]
    Unmodelled { what: String, target: &'static str, location: Option<Location> },
    #[error("the simulator cannot compile this module: {0}")]
    Module(String),
    #[error(transparent)]
    Llvm(#[from] biplane_llvm::Error),
}

impl Error {
    /// Whether it matters even in a kernel that has faulted, because it harms other blocks.
    pub fn outranks_faults(&self) -> bool {
        matches!(self, Self::Finding(finding) if finding.kind == crate::FindingKind::CopyOutlivesBlock)
    }
}
