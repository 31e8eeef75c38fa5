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
#[allow(missing_docs, reason = "each field is as its message shows it")]
pub enum Error {
    /// A device's name is in none of the known forms.
    #[error("`{name}` names no device: expected cuda:N, hip:N or sim:TARGET, where TARGET is one of {}", targets(|_| true))]
    UnknownDevice { name: String },
    /// That vendor's driver is not installed.
    #[error("found no {vendor} driver: {problem}")]
    NoDriver { vendor: &'static str, problem: String },
    /// A driver is there, but is broken or too old.
    #[error("cannot use the {vendor} driver {}: {problem}", .library.display())]
    UnusableDriver { vendor: &'static str, library: PathBuf, problem: String },
    /// The driver has fewer cards.
    #[error("there is no card {ordinal}: the {vendor} driver finds {count}")]
    NoSuchCard { vendor: &'static str, ordinal: u32, count: u32 },
    /// No vendor has a card to open, each for its own reason.
    #[error("found no card{}", .reasons.iter().map(|reason| format!("\n  {reason}")).collect::<String>())]
    NoCard { reasons: Vec<Error> },
    /// Only a build with `jit` can simulate.
    #[error("this program was built without Biplane's `jit` feature, so it has no simulator for `{name}`")]
    NoSimulator { name: String },
    /// No target runs on that chip.
    #[error("{card} is a {chip}, which Biplane does not support; it supports {supported}")]
    UnsupportedCard { card: String, chip: String, supported: String },
    /// A name such as `cuda:0:sm_80` asks for code that the card cannot run.
    #[error("{card} cannot run code for {asked}; it runs that of {runs}")]
    ForeignTarget { card: String, asked: &'static str, runs: String },
    /// A call to the driver failed, with the driver's own code.
    #[error("{call} failed: {description} (error {code})")]
    Driver { call: &'static str, code: i32, description: String },
    /// An environment variable has a value that it cannot take.
    #[error("{variable} is `{value}`, but must be {expected}")]
    Setting { variable: &'static str, value: String, expected: &'static str },

    /// The device has no room, even after the pool gave its idle memory back.
    #[error("out of memory: {requested} bytes were asked for, and {free} of the device's {total} are free")]
    OutOfMemory { requested: u128, free: u64, total: u64 },
    /// The host has no room for pinned memory or for a result.
    #[error("out of host memory: {requested} bytes were asked for")]
    OutOfHostMemory { requested: u128 },
    /// A slice was taken out of bounds, and is now used.
    #[error("the range {start}..{end} is not within a buffer or slice of {len} elements")]
    Range { start: usize, end: usize, len: usize },
    /// A tensor's shape or strides do not suit its memory.
    #[error("cannot make this view of a tensor: {problem}")]
    View { problem: String },
    /// The two sides of a copy differ in length.
    #[error("cannot copy {from} elements to {to} elements")]
    Lengths { from: usize, to: usize },
    /// A buffer, graph or the like was made on another device.
    #[error("this {what} belongs to {owner}, but was given to {user}{}", if .owner == .user { ", which was opened separately" } else { "" })]
    WrongDevice { what: &'static str, owner: String, user: String },
    /// Memory cannot be exchanged with another library.
    #[error("cannot share this memory: {problem}")]
    Foreign { problem: String },
    /// A graph was given memory that could be gone before a replay.
    #[error("a graph keeps its buffers, so it cannot use memory that is only borrowed; use `adopt_raw`")]
    BorrowedInGraph,
    /// That work cannot be replayed.
    #[error(
        "a stream that is being captured takes only launches, allocations, fills, writes and copies within the device"
    )]
    NotCapturable,
    /// A node was used with a graph that did not give it.
    #[error("this node is another graph's")]
    WrongGraph,

    /// A block has no threads, or too many.
    #[error("a block has {threads} threads, but {target} allows 1 to {}", .target.max_block_threads)]
    BlockSize { threads: u64, target: &'static Target },
    /// A block or a grid is too long along one axis.
    #[error("the launch has {size} {what} along {axis}, but the limit of {target} is {limit}")]
    AxisLimit { what: &'static str, axis: Axis, size: u64, limit: u32, target: &'static Target },
    /// A cooperative launch has more blocks than the device holds.
    #[error(
        "kernel `{kernel}` has a grid-wide barrier, so all its {blocks} blocks must be resident at once, but {device} {}",
        if *.limit == 0 { "cannot promise that of any".into() } else { format!("holds {}", .limit) }
    )]
    NotResident { kernel: &'static str, blocks: u64, limit: u64, device: String },
    /// A kernel's shared memory and its launch's exceed a block's.
    #[error("kernel `{kernel}` needs {needed} bytes of shared memory in this launch, but the limit of {target} is {}", .target.max_shared_bytes)]
    SharedMemory { kernel: &'static str, needed: u64, target: &'static Target },
    /// The arguments differ from the kernel's parameters.
    #[error("the call does not fit kernel `{kernel}`: {problem}")]
    Arguments { kernel: &'static str, problem: String },
    /// The kernel was refused. The cause has the line and what to do.
    #[error("cannot compile kernel `{kernel}` for {target}: {cause}")]
    Compile { kernel: &'static str, target: &'static Target, cause: Cause },
    /// The driver refused the compiled code.
    #[error("cannot load kernel `{kernel}` on {device}: {cause}")]
    Load { kernel: &'static str, device: String, cause: String },
    /// A stage of the kernel could not be saved.
    #[error("cannot write {}, in the folder that BIPLANE_DUMP names: {cause}", .path.display())]
    Dump { path: PathBuf, cause: Cause },

    /// A bundle is cut, damaged or of a later version.
    #[error("cannot use this bundle: {problem}")]
    Bundle { problem: String },
    /// A bundle has no code that this card runs.
    #[error("{device} needs code for {target}, but the bundle has it for {has}")]
    WrongChip { device: String, target: &'static Target, has: String },
    /// A bundle has the chip, but not this kernel or a variant for this launch.
    #[error("kernel `{kernel}` is not bundled for {target}: {problem}")]
    NotBundled { kernel: String, target: &'static Target, problem: String },
    /// What a recipe lists cannot be built, or differs from the bundle that it is checked against.
    #[error("cannot make the bundle: {problem}")]
    Recipe { problem: String },
    /// A foreign object is damaged, or in a form that is not read.
    #[error("cannot read this object: {problem}")]
    Object { problem: String },
    /// A foreign kernel's own parameters differ from those declared.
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
    /// The buffer for faults was overwritten.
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
