//! Instructions that start work and finish later, and those that wait for them.

pub mod group;
mod tensor_map;
mod window;

pub(crate) use tensor_map::Tensor;
pub use tensor_map::{TensorMap, TensorMapError, TiledTensor};
pub use window::{AXES, Window};

use crate::{
    Builder, Error, Kernel, Op, Scalar, Scope, Type, Value, Values,
    target::{Feature, GroupInstruction},
    tile::TileLayout,
};

/// The most blocks in a cluster on every chip that has clusters.
pub const MAX_CLUSTER_BLOCKS: u32 = 8;

/// The shared memory that each phase barrier takes: its own 8 bytes, and a ledger for kernels that can fault.
pub const PHASE_BARRIER_BYTES: u64 = 24;

/// Some blocks of a cluster: those whose ranks differ only in `rank / stride % count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Peers {
    pub count: u32,
    pub stride: u32,
}

impl Peers {
    /// A block by itself.
    pub const NONE: Self = Self { count: 1, stride: 1 };

    /// How far each one's rank is from the first one's.
    pub fn distances(self) -> impl Iterator<Item = u32> {
        (0..self.count).map(move |peer| peer * self.stride)
    }
}

/// Each variant's comment gives `operands -> results`. A *window* is [several](Window::operands).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum AsyncOp {
    /// `tiles, which, phase barrier, window ->`. The block starts to fill a tile in the best way that the target has.
    /// Gone once prepared.
    StartTile(TileLayout),
    /// `tiles, which ->`. Stores what the last start left in registers, if anything. Gone once prepared.
    LandTile(TileLayout),
    /// `tile, phase barrier, window ->`. This block's share of the rows goes to all its peers. Gone once prepared.
    LoadTile { layout: TileLayout, peers: Peers },
    /// `tile, window ->`. If it `adds`, each element is added atomically. Gone once prepared.
    StoreTile { layout: TileLayout, adds: bool },

    /// `shared, global, bool ->`. Copies aligned bytes; without the condition, it reads nothing and writes zeros.
    /// Until it is prepared, the source need only be a multiple of `align`.
    Copy { bytes: u32, align: u32 },
    /// The same, but the plane gives one shared pointer, and lane `l` writes `l × bytes` past it.
    DirectLoad { bytes: u32 },
    /// Closes a group of this thread's copies.
    CommitCopies,
    /// Waits until at most so many groups are unfinished.
    WaitCopies { pending: u32 },

    /// `phase barrier, arrivals in a phase (u32) ->`
    InitBarrier,
    /// A barrier for the block, or its cluster, after which phase barriers can be used.
    PublishBarriers,
    /// `phase barrier ->`
    Arrive,
    /// `phase barrier, bytes (u32) ->`. The phase also waits for so many more bytes.
    Expect { arrives: bool },
    /// `phase barrier, bytes (u32) ->`. The phase no longer waits for so many of the bytes that it expects.
    Forgo,
    /// `phase barrier, rank (u32) ->`. Arrives at the same barrier of a block of the cluster. Unless it `publishes`,
    /// that block need not see this thread's writes.
    ArriveAt { publishes: bool },
    /// `phase barrier, parity (u32) -> bool`: whether the phase with that parity has ended. It may wait for a while,
    /// and a `patient` one for long.
    TestPhase { patient: bool },
    /// `phase barrier, parity (u32) ->`. Where a thread can fault, preparing makes it a loop of tests.
    WaitPhase,

    /// `shared, phase barrier, the first peer's rank (u32), a coordinate (u32) for each axis ->`. `map` counts in the
    /// kernel's tensor maps.
    LoadTensor { map: u32, peers: Peers },
    /// `shared, a coordinate (u32) for each axis ->`
    StoreTensor { map: u32, adds: bool },
    /// Closes a group of this thread's tensor stores.
    CommitStores,
    /// Waits until at most so many groups are unfinished, or with `reads_only` still read shared memory.
    WaitStores { pending: u32, reads_only: bool },
    /// Lets copy engines and group products see what this thread has written to shared memory.
    ProxyFence,

    /// `number (u32) ->`. Arrives at a barrier for so many threads.
    NamedBarrier { threads: u32, waits: bool },
    /// As [`Op::Barrier`], for the cluster.
    ClusterBarrier,
    /// `shared, rank (u32) -> value` at the same place in a block of the cluster.
    LoadRemote,
    /// Waits for the cluster's threads. It orders only the writes of those that have posted.
    ClusterMeeting,
    /// Lets the cluster see this thread's writes after the next meeting.
    Post,
    /// As [`LoadRemote`](Self::LoadRemote), but it is over before the thread goes on to a meeting.
    LoadPosted,
    /// `shared, rank (u32), value ->`
    StoreRemote,
    /// `shared, u32 ->`, or if `remote` then `shared, rank (u32), u32 ->`. Adds atomically within the cluster.
    Tally { remote: bool },

    /// `registers -> the same`. Orders their earlier writes before later products.
    GroupFence,
    /// `A's tile or four u32s, B's tile, sums -> sums`, which only another product or a wait may touch. Without
    /// the sums as operands, it starts from zero.
    GroupProduct { instruction: GroupInstruction, a: Option<group::Descriptor>, b: group::Descriptor },
    /// Closes a group of products.
    CommitProducts,
    /// `sums -> the same`. Waits until at most so many groups are unfinished.
    WaitProducts { pending: u32 },
    /// `pointer to a row, 2 or 4 u32s ->`. The inverse of [`Op::LoadMatrices`].
    StoreMatrices,
    /// Sets the registers of each thread in a group of planes. To get `more`, it waits for others to give them up.
    SetRegisters { count: u32, more: bool },

    /// A hint: no instruction is scheduled across it.
    ScheduleBarrier,
    /// A hint: the next so many instructions of a class are scheduled here.
    ScheduleGroup { class: InstructionClass, count: u32 },
    /// A hint: the plane's priority for issuing, from 0 to 3.
    Priority(u32),
    /// `pointer ->`. A hint: the memory there will soon be read.
    Prefetch,
    /// A hint: the next launch may start, once every block has got here.
    AdmitLater,
    /// Waits until earlier launches have ended. A kernel that has this may start before then.
    AwaitEarlier,

    /// `phase barrier ->`. Ends its life, so that it can be set up again.
    RetireBarrier,
    /// As [`ProxyFence`](Self::ProxyFence), for global memory and for all the accesses that this thread comes after.
    GlobalProxyFence,
}

/// What a scheduling hint applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum InstructionClass {
    Arithmetic,
    Matrix,
    GlobalRead,
    GlobalWrite,
    SharedRead,
    SharedWrite,
}

impl AsyncOp {
    /// What a target needs for it.
    pub fn feature(self) -> Option<Feature> {
        use AsyncOp::*;
        Some(match self {
            Copy { .. } => Feature::AsyncCopies,
            DirectLoad { .. } => Feature::DirectLoads,
            InitBarrier | PublishBarriers | Arrive | Expect { .. } | Forgo | TestPhase { .. } | WaitPhase => {
                Feature::PhaseBarriers
            }
            RetireBarrier => Feature::PhaseBarriers,
            LoadTile { .. } | StoreTile { .. } | LoadTensor { .. } | StoreTensor { .. } => Feature::TensorCopies,
            CommitStores | WaitStores { .. } | ProxyFence | GlobalProxyFence => Feature::TensorCopies,
            NamedBarrier { .. } => Feature::NamedBarriers,
            ArriveAt { .. } | ClusterBarrier | LoadRemote | StoreRemote | Tally { .. } => Feature::Clusters,
            ClusterMeeting | Post | LoadPosted => Feature::Clusters,
            GroupFence | GroupProduct { .. } | CommitProducts | WaitProducts { .. } => Feature::GroupProducts,
            StoreMatrices => Feature::MatrixStores,
            SetRegisters { .. } => Feature::RegisterBudgets,
            StartTile(_) | LandTile(_) | CommitCopies | WaitCopies { .. } => return None,
            ScheduleBarrier | ScheduleGroup { .. } | Priority(_) => return None,
            Prefetch | AdmitLater | AwaitEarlier => return None,
        })
    }

    /// If threads must reach it together: what to call it, and the threads that the IR holds to that.
    pub fn convergence(self) -> Option<(&'static str, Scope)> {
        use AsyncOp::*;
        Some(match self {
            StartTile(_) | LandTile(_) => ("tile copy", Scope::Block),
            PublishBarriers | ClusterBarrier | ClusterMeeting => ("barrier", Scope::Block),
            NamedBarrier { .. } => ("named barrier", Scope::Plane),
            DirectLoad { .. } => ("direct load", Scope::Plane),
            GroupFence | GroupProduct { .. } | CommitProducts | WaitProducts { .. } | StoreMatrices => {
                ("matrix instruction", Scope::Plane)
            }
            SetRegisters { .. } => ("change of registers", Scope::Plane),
            _ => return None,
        })
    }

    /// Whether other planes would hang if one left the kernel before it.
    pub(crate) fn is_awaited(self) -> bool {
        use AsyncOp::*;
        self.convergence().is_some() && !matches!(self, StartTile(_) | LandTile(_) | DirectLoad { .. } | StoreMatrices)
    }

    pub(crate) fn fits(self, args: &[Type], results: &[Type]) -> bool {
        use {AsyncOp::*, Type::Pointer};
        const U32: Type = Type::Scalar(Scalar::U32);
        const U64: Type = Type::Scalar(Scalar::U64);
        let all = |types: &[Type], wanted: Type| types.iter().all(|&ty| ty == wanted);
        let is_word = |ty: &Type| ty.scalar().is_some_and(|scalar| matches!(scalar.bytes(), 4 | 8));
        match (self, args, results) {
            (StartTile(_), [Pointer, U64, Pointer, Pointer, rest @ ..], [])
            | (LoadTile { .. }, [Pointer, Pointer, Pointer, rest @ ..], [])
            | (StoreTile { .. }, [Pointer, Pointer, rest @ ..], []) => rest == [U64; Window::OPERANDS - 1],
            (LandTile(_), [Pointer, U64], [])
            | (Copy { .. } | DirectLoad { .. }, [Pointer, Pointer, Type::BOOL], [])
            | (
                InitBarrier | Expect { .. } | Forgo | ArriveAt { .. } | WaitPhase | Tally { remote: false },
                [Pointer, U32],
                [],
            )
            | (Tally { remote: true }, [Pointer, U32, U32], [])
            | (Arrive | RetireBarrier | Prefetch, [Pointer], [])
            | (AdmitLater | AwaitEarlier | GlobalProxyFence, [], [])
            | (TestPhase { .. }, [Pointer, U32], [Type::BOOL])
            | (NamedBarrier { .. }, [U32], [])
            | (StoreMatrices, [Pointer, U32, U32] | [Pointer, U32, U32, U32, U32], [])
            | (CommitCopies | WaitCopies { .. } | PublishBarriers | CommitStores | WaitStores { .. }, [], [])
            | (ProxyFence | ClusterBarrier | ClusterMeeting | Post | CommitProducts | SetRegisters { .. }, [], [])
            | (ScheduleBarrier | ScheduleGroup { .. } | Priority(0..4), [], []) => true,
            (LoadTensor { .. }, [Pointer, Pointer, corner @ ..], [])
            | (StoreTensor { .. }, [Pointer, corner @ ..], []) => all(corner, U32),
            (LoadRemote | LoadPosted, [Pointer, U32], [value]) | (StoreRemote, [Pointer, U32, value], []) => {
                is_word(value)
            }
            (GroupFence | WaitProducts { .. }, ..) => args == results && args.iter().all(|ty| ty.bytes() == 4),
            (GroupProduct { instruction, a, .. }, ..) => {
                let factors: &[Type] = if a.is_some() { &[Pointer; 2] } else { &[U32, U32, U32, U32, Pointer] };
                let (register, count) = instruction.sum_registers();
                args.strip_prefix(factors).is_some_and(|sums| sums.is_empty() || sums == results)
                    && results.len() as u32 == count
                    && all(results, register.into())
            }
            _ => false,
        }
    }
}

impl Kernel {
    /// The most registers that each thread can start with, on a chip that deals 65,536 out to four planes at a time.
    pub fn starting_registers(&self) -> u32 {
        let share = (1 << 16) / self.geometry.threads().next_multiple_of(128) / 8 * 8;
        share.min(self.register_limit.unwrap_or(255))
    }
}

impl Builder {
    /// Appends an asynchronous instruction that has no results.
    pub fn issue(&mut self, op: AsyncOp, args: &[Value]) {
        self.emit(Op::Async(op), args, &[]);
    }

    /// Appends one whose results take the place of these registers, which are its last operands.
    pub fn issue_on(&mut self, op: AsyncOp, args: &[Value], registers: &[Value]) -> Values {
        let types: Vec<Type> = registers.iter().map(|&value| self.kernel.ty(value)).collect();
        self.emit(Op::Async(op), &[args, registers].concat(), &types)
    }

    /// An error unless the target has a feature.
    pub fn require(&self, feature: Feature) -> Result<(), Error> {
        let (at, target) = (self.location().clone(), self.kernel.target);
        if target.has(feature) { Ok(()) } else { Err(Error::Lacking { at, target, feature }) }
    }

    /// The error for an operation that cannot be done as it is asked for here.
    pub fn misuse(&self, problem: impl Into<String>) -> Error {
        Error::Misuse { at: self.location().clone(), problem: problem.into() }
    }

    /// Makes so many neighbouring blocks along x a cluster.
    pub fn set_cluster(&mut self, blocks: u64) -> Result<(), Error> {
        self.require(Feature::Clusters)?;
        match self.kernel.cluster {
            _ if !(1..=MAX_CLUSTER_BLOCKS.into()).contains(&blocks) => {
                Err(self.misuse(format!("a cluster has 1 to {MAX_CLUSTER_BLOCKS} blocks, not {blocks}")))
            }
            Some(other) if u64::from(other) != blocks => {
                Err(self.misuse(format!("the kernel has clusters of {other} blocks, and so none of {blocks}")))
            }
            _ => {
                self.kernel.cluster = Some(blocks as u32);
                Ok(())
            }
        }
    }

    /// Notes the size of the elements of the buffer that a parameter is.
    pub fn set_element_bytes(&mut self, buffer: Value, bytes: Option<u64>) {
        let params = self.kernel.params.iter_mut();
        params.filter(|param| param.value == buffer).for_each(|param| param.element_bytes = bytes);
    }
}
