//! What can go wrong.

use biplane_ir::{Axis, report::Fault, target::Target};
use std::{path::PathBuf, sync::Arc};

/// The result of anything that uses a device.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error of another layer, which its `downcast_ref` gives back.
pub type Cause = Arc<dyn std::error::Error + Send + Sync>;

/// Why a device could not do something.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error("`{name}` names no device: expected cuda:N, hip:N or sim:TARGET, where TARGET is one of {}", targets(|_| true))]
    UnknownDevice { name: String },
    #[error("found no {vendor} driver: {problem}")]
    NoDriver { vendor: &'static str, problem: String },
    #[error("cannot use the {vendor} driver {}: {problem}", .library.display())]
    UnusableDriver { vendor: &'static str, library: PathBuf, problem: String },
    #[error("there is no card {ordinal}: the {vendor} driver finds {count}")]
    NoSuchCard { vendor: &'static str, ordinal: u32, count: u32 },
    #[error("found no card{}", .reasons.iter().map(|reason| format!("\n  {reason}")).collect::<String>())]
    NoCard { reasons: Vec<Error> },
    #[error("this program was built without Biplane's `jit` feature, so it has no simulator for `{name}`")]
    NoSimulator { name: String },
    #[error("{card} is a {chip}, which Biplane does not support; it supports {supported}")]
    UnsupportedCard { card: String, chip: String, supported: String },
    #[error("{card} cannot run code for {asked}; it runs that of {runs}")]
    ForeignTarget { card: String, asked: &'static str, runs: String },
    #[error("{call} failed: {description} (error {code})")]
    Driver { call: &'static str, code: i32, description: String },
    #[error("{variable} is `{value}`, but must be {expected}")]
    Setting { variable: &'static str, value: String, expected: &'static str },

    #[error("out of memory: {requested} bytes were asked for, and {free} of the device's {total} are free")]
    OutOfMemory { requested: u128, free: u64, total: u64 },
    #[error("out of host memory: {requested} bytes were asked for")]
    OutOfHostMemory { requested: u128 },
    #[error("the range {start}..{end} is not within a buffer or slice of {len} elements")]
    Range { start: usize, end: usize, len: usize },
    #[error("cannot make this view of a tensor: {problem}")]
    View { problem: String },
    #[error("cannot copy {from} elements to {to} elements")]
    Lengths { from: usize, to: usize },
    #[error("this {what} belongs to {owner}, but was given to {user}{}", if .owner == .user { ", which was opened separately" } else { "" })]
    WrongDevice { what: &'static str, owner: String, user: String },
    #[error("cannot share this memory: {problem}")]
    Foreign { problem: String },
    #[error("a graph keeps its buffers, so it cannot use memory that is only borrowed; use `adopt_raw`")]
    BorrowedInGraph,
    #[error(
        "a stream that is being captured takes only launches, allocations, fills, writes and copies within the device"
    )]
    NotCapturable,
    #[error("this node is another graph's")]
    WrongGraph,

    #[error("a block has {threads} threads, but {target} allows 1 to {}", .target.max_block_threads)]
    BlockSize { threads: u64, target: &'static Target },
    #[error("the launch has {size} {what} along {axis}, but the limit of {target} is {limit}")]
    AxisLimit { what: &'static str, axis: Axis, size: u64, limit: u32, target: &'static Target },
    #[error(
        "kernel `{kernel}` has a grid-wide barrier, so all its {blocks} blocks must be resident at once, but {device} {}",
        if *.limit == 0 { "cannot promise that of any".into() } else { format!("holds {}", .limit) }
    )]
    NotResident { kernel: &'static str, blocks: u64, limit: u64, device: String },
    #[error("kernel `{kernel}` needs {needed} bytes of shared memory in this launch, but the limit of {target} is {}", .target.max_shared_bytes)]
    SharedMemory { kernel: &'static str, needed: u64, target: &'static Target },
    #[error("the call does not fit kernel `{kernel}`: {problem}")]
    Arguments { kernel: &'static str, problem: String },
    #[error("cannot compile kernel `{kernel}` for {target}: {cause}")]
    Compile { kernel: &'static str, target: &'static Target, cause: Cause },
    #[error("cannot load kernel `{kernel}` on {device}: {cause}")]
    Load { kernel: &'static str, device: String, cause: String },
    #[error("cannot write {}, in the folder that BIPLANE_DUMP names: {cause}", .path.display())]
    Dump { path: PathBuf, cause: Cause },

    #[error("cannot use this bundle: {problem}")]
    Bundle { problem: String },
    #[error("{device} needs code for {target}, but the bundle has it for {has}")]
    WrongChip { device: String, target: &'static Target, has: String },
    #[error("kernel `{kernel}` is not bundled for {target}: {problem}")]
    NotBundled { kernel: String, target: &'static Target, problem: String },
    #[error("cannot make the bundle: {problem}")]
    Recipe { problem: String },
    #[error("cannot read this object: {problem}")]
    Object { problem: String },
    #[error("the declaration does not fit kernel `{kernel}`: {problem}")]
    Declaration { kernel: String, problem: String },

    /// Where Rust would have panicked.
    #[error(
        "kernel `{kernel}` faulted at {}: {} (thread {} of block {:?})",
        .fault.location, .fault.message, .fault.thread, .fault.block
    )]
    Fault { kernel: &'static str, fault: Box<Fault> },
    /// What only the simulator can see, such as a data race.
    #[error("the simulator stopped kernel `{kernel}`: {cause}")]
    Simulator { kernel: &'static str, cause: Cause },
    #[error("a kernel left a fault report that cannot be read; `unsafe` code may have written out of bounds")]
    DamagedReport,
}

// `unwrap` and `fn main() -> Result<()>` print this, so it is the message.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

/// The names of some targets, as a list for people.
pub(crate) fn targets(keep: impl Fn(&Target) -> bool) -> String {
    Target::supported().filter(|target| keep(target)).map(|target| target.name).collect::<Vec<_>>().join(", ")
}
