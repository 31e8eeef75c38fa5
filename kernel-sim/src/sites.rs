//! What the simulator knows of a kernel's instructions. Generated code names each by its index.

use crate::{
    hardware::{
        PlaneInstruction, Register,
        asynchronous::{Action, Operand},
    },
    memory::segment::{self, Segment},
};
use biplane_ir::Location;
use std::ops::Range;

pub(crate) struct Sites {
    pub accesses: Vec<Access>,
    pub meetings: Vec<Meeting>,
    pub operations: Vec<Operation>,
    /// The blocks in a cluster.
    pub cluster: usize,
    /// The most registers that a thread starts with, if the kernel says.
    pub register_limit: Option<u32>,
    /// Whether the kernel may start while earlier launches still run.
    pub starts_early: bool,
    pub loops: Vec<Loop>,
    pub prohibitions: Vec<Prohibition>,
    /// Where the author claims that a value is uniform, or a sum is used that may be in flight.
    pub claims: Vec<Option<Location>>,
    pub stretches: Vec<Stretch>,
    pub buffers: Vec<Parameter>,
    pub argument_bytes: usize,
    pub shared: Segment,
    pub private: Segment,
    pub constants: Segment,
    pub constant_data: Vec<u8>,
    /// The 32-bit words through which a thread and the hooks exchange values.
    pub register_count: usize,
    pub host_instructions: usize,
    /// Whether a block may wait for another.
    pub blocks_wait: bool,
    /// Whether a thread may learn anything from an atomic.
    pub communicates: bool,
}

impl Sites {
    pub fn new(blocks_wait: bool, communicates: bool) -> Self {
        Self {
            accesses: Vec::new(),
            meetings: Vec::new(),
            operations: Vec::new(),
            cluster: 1,
            register_limit: None,
            starts_early: false,
            loops: Vec::new(),
            prohibitions: Vec::new(),
            claims: Vec::new(),
            stretches: Vec::new(),
            buffers: Vec::new(),
            argument_bytes: 0,
            shared: Segment::shared(),
            private: Segment::private(),
            constants: Segment::constant(),
            constant_data: Vec::new(),
            register_count: Register::COUNT,
            host_instructions: 0,
            blocks_wait,
            communicates,
        }
    }
}

/// A parameter that is a pointer.
pub(crate) struct Parameter {
    pub name: String,
    pub offset: usize,
    pub read_only: bool,
    /// Whether the kernel starts early only if no launch that is still running writes this buffer.
    pub is_read_early: bool,
}

impl Parameter {
    pub fn address(&self, arguments: &[u8]) -> Option<u64> {
        Some(u64::from_le_bytes(*arguments.get(self.offset..)?.first_chunk()?))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub location: Option<Location>,
    pub space: Space,
    /// Zero if it varies.
    pub bytes: u64,
    pub align: u64,
    pub writes: bool,
    pub atomic: Option<Atomic>,
}

impl Access {
    pub fn describe(&self) -> String {
        let verb = match self.atomic {
            Some(Atomic { scope: Scope::Device, .. }) => "atomic ",
            Some(_) => "block-scoped atomic ",
            None => "",
        };
        let verb = format!("{verb}{}", if self.writes { "write" } else { "read" });
        match self.bytes {
            0 => format!("{verb} of a range"),
            1 => format!("{verb} of 1 byte"),
            bytes => format!("{verb} of {bytes} bytes"),
        }
    }
}

/// An address space. Both vendors number these alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Space {
    Generic,
    Global,
    Shared,
    Constant,
    Private,
}

impl Space {
    pub fn new(number: u32) -> Option<Self> {
        let known = [
            Some(Self::Generic),
            Some(Self::Global),
            None,
            Some(Self::Shared),
            Some(Self::Constant),
            Some(Self::Private),
        ];
        *known.get(number as usize)?
    }

    /// The generic address of this space's address 0.
    pub fn window(self) -> u64 {
        match self {
            Self::Shared => segment::SHARED,
            Self::Private => segment::PRIVATE,
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Atomic {
    pub op: AtomicOp,
    pub ordering: Ordering,
    /// The ordering of a compare-and-exchange that fails.
    pub failure: Ordering,
    pub scope: Scope,
    pub role: Role,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Role {
    /// Whether results depend on the order in which blocks run it.
    pub takes_turn: bool,
    /// Whether a loop may wait for it to read something else.
    pub polls: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum AtomicOp {
    Load,
    Store,
    Swap,
    CompareExchange,
    Add,
    Sub,
    And,
    Or,
    Xor,
    Min,
    Max,
    SignedMin,
    SignedMax,
    FloatAdd,
    FloatSub,
}

impl AtomicOp {
    /// Whether two of these leave the same value in either order.
    pub fn commutes(self) -> bool {
        use AtomicOp::*;
        matches!(self, Add | Sub | And | Or | Xor | Min | Max | SignedMin | SignedMax)
    }
}

/// One thread runs at a time, so sequential consistency adds nothing to acquiring and releasing.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Ordering {
    pub acquires: bool,
    pub releases: bool,
}

impl Ordering {
    pub const BOTH: Self = Self { acquires: true, releases: true };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Scope {
    Thread,
    Plane,
    Block,
    Device,
}

impl Scope {
    /// In the order of `scope as usize`.
    pub const ALL: [Self; 4] = [Self::Thread, Self::Plane, Self::Block, Self::Device];
}

/// An instruction that a plane's lanes run together.
pub(crate) struct Meeting {
    pub name: String,
    pub location: Option<Location>,
    pub instruction: PlaneInstruction,
    /// The registers of each operand.
    pub operands: Vec<Range<usize>>,
    pub result: Range<usize>,
    /// If it reads memory: the access, and what makes its pointer a generic address.
    pub access: Option<(u32, u64)>,
}

/// An asynchronous instruction.
pub(crate) struct Operation {
    pub name: String,
    pub location: Option<Location>,
    pub action: Action,
    pub operands: Vec<Operand>,
    /// The registers of each of the call's arguments.
    pub arguments: Vec<Range<usize>>,
    /// Those that hold what the result's registers held before.
    pub tied: Range<usize>,
    pub result: Range<usize>,
    /// The accesses that stand for its reads and its writes.
    pub shared: [u32; 2],
    pub global: [u32; 2],
}

pub(crate) struct Loop {
    pub location: Option<Location>,
    /// The number of loops round it.
    pub depth: usize,
    /// Whether it may wait for an atomic to read something else.
    pub polls: bool,
    /// For a loop that polls, the registers with what it carries from round to round.
    pub carried: Range<usize>,
}

/// Something that must not happen.
pub(crate) struct Prohibition {
    pub what: &'static str,
    pub location: Option<Location>,
}

/// Instructions with no branch among them.
pub(crate) struct Stretch {
    /// One for each instruction that has a place in the source.
    pub lines: Vec<Location>,
}
