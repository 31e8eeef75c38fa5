//! What the simulator reports about a kernel that went wrong.

use biplane_ir::Location;
use std::fmt;

/// Something that a kernel did wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What sort of mistake it is.
    pub kind: FindingKind,
    /// What happened, in a line.
    pub summary: String,
    /// What the threads that had a part in it did, the earliest first.
    pub events: Vec<Event>,
    /// What may help.
    pub note: Option<String>,
    /// The launch's seed, which replays it.
    pub seed: Option<u64>,
}

/// The sorts of mistakes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FindingKind {
    /// Two threads used the same bytes, one of them wrote, and nothing ordered them.
    Race,
    /// A read of shared or global memory that nothing wrote.
    Uninitialized,
    /// An address is not aligned as its instruction demands.
    Misaligned,
    /// An access outside every allocation.
    OutOfBounds,
    /// A write to memory that the kernel may only read.
    ReadOnly,
    /// Every thread waits for another.
    Deadlock,
    /// A block ran for longer than [`Options::steps`](crate::Options::steps).
    StepLimit,
    /// A plane's lanes did not reach an instruction together. That is a fault of the lowering.
    Divergence,
    /// A value that the kernel claims to be uniform differs between threads.
    FalseClaim,
    /// Memory that a copy fills is read before a wait covers the copy.
    MissingWait,
    /// A block ends while a copy still reads or fills its shared memory.
    CopyOutlivesBlock,
    /// A copy engine or a warpgroup's product reads what a thread wrote, or a copy engine overwrites what a thread
    /// used, with no proxy fence between.
    MissingProxyFence,
    /// A barrier's phase expects more or fewer bytes than its copies bring.
    TransactionCount,
    /// Shared memory is written while it is still read or filled.
    StageReused,
    /// A sum is used before a wait covers the product that writes it.
    AccumulatorInFlight,
    /// Something else that the vendor or LLVM leaves undefined.
    Undefined,
    /// A kernel with a head start does something before its wait for earlier launches that must come after it. That is
    /// a fault of the compiler.
    TooEarly,
}

/// What a thread did, or what several threads of a block do alike.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The threads within their block, counting along x first, in order.
    pub threads: Vec<u32>,
    /// The block along x, y and z.
    pub block: [u32; 3],
    /// For example, "write of 4 bytes".
    pub action: String,
    /// Where in the source, if the module says.
    pub location: Option<Location>,
}

impl std::error::Error for Finding {}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Race => "data race",
            Self::Uninitialized => "read of uninitialised memory",
            Self::Misaligned => "misaligned access",
            Self::OutOfBounds => "access out of bounds",
            Self::ReadOnly => "write to read-only memory",
            Self::Deadlock => "deadlock",
            Self::StepLimit => "step limit reached",
            Self::Divergence => "divergent plane",
            Self::FalseClaim => "false claim of uniformity",
            Self::MissingWait => "missing wait",
            Self::CopyOutlivesBlock => "copy left running",
            Self::MissingProxyFence => "missing proxy fence",
            Self::TransactionCount => "wrong transaction count",
            Self::StageReused => "stage reused too early",
            Self::AccumulatorInFlight => "accumulator in flight",
            Self::Undefined => "undefined behaviour",
            Self::TooEarly => "no wait for earlier launches",
        })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.summary)?;
        self.events.iter().try_for_each(|event| write!(f, "\n  {event}"))?;
        self.note.iter().try_for_each(|note| write!(f, "\n  note: {note}"))?;
        self.seed.iter().try_for_each(|seed| write!(f, "\n  note: BIPLANE_SIM_SEED={seed} replays this"))
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_RUNS: usize = 6;
        f.write_str(if self.threads.len() == 1 { "thread " } else { "threads " })?;
        for (index, run) in self.threads.chunk_by(|a, b| a + 1 == *b).enumerate().take(MOST_RUNS + 1) {
            f.write_str(if index > 0 { ", " } else { "" })?;
            match run {
                _ if index == MOST_RUNS => write!(f, "... ({} in all)", self.threads.len())?,
                [first, .., last] => write!(f, "{first}-{last}")?,
                _ => write!(f, "{}", run[0])?,
            }
        }
        let [x, y, z] = self.block;
        write!(f, " of block ({x}, {y}, {z}): {}", self.action)?;
        self.location.iter().try_for_each(|location| write!(f, " at {location}"))
    }
}
