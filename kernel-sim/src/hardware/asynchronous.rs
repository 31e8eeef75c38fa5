//! The instructions that start work which ends later, and those that wait, as the simulator runs them.

use super::nvidia::wgmma::Product;

/// Each variant's comment lists its operands, in the order of the vendor's assembly.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    /// `shared, global, bytes, bytes to read`
    Copy,
    /// `global, shared of lane 0, bytes, offset, cache policy`
    DirectLoad,
    Commit(Queue),
    /// `groups that may remain`
    Wait(Queue),
    /// `groups of stores that may still read shared memory`
    WaitForReads,
    /// `barrier, arrivals`
    Init,
    /// `barrier`
    Invalidate,
    /// `barrier, bytes` if it `expects` any.
    Signal {
        arrives: bool,
        expects: bool,
    },
    /// `barrier, bytes`
    Complete,
    /// `barrier, parity`. One that `repeats` is a loop that goes on until the test passes.
    Test {
        repeats: bool,
    },
    /// `shared, map, coordinates, barrier, mask` if it is a `multicast`.
    LoadTensor {
        rank: usize,
        multicast: bool,
    },
    /// `map, coordinates, shared`
    StoreTensor {
        rank: usize,
        adds: bool,
    },
    ProxyFence,
    GlobalProxyFence,
    /// Waits for the launches before this one.
    AwaitEarlier,
    /// `number, threads`
    Named {
        waits: bool,
    },
    ClusterArrive {
        releases: bool,
    },
    ClusterWait,
    /// Makes this thread's next arrival release.
    ClusterFence,
    /// `shared, rank`
    MapShared,
    /// `shared in the cluster, value` if it `writes`.
    Remote {
        bytes: u64,
        writes: bool,
    },
    /// `shared in the cluster`. It acquires, so it can race only with an earlier write.
    Peek {
        bytes: u64,
    },
    /// `shared in the cluster, value`
    Add,
    GroupFence,
    /// `A's descriptor or registers, B's descriptor`
    Product(Product),
    /// `row, a register for each matrix`
    StoreMatrices,
    /// `count`
    SetRegisters {
        more: bool,
    },
}

/// Work that a thread commits in groups, and waits for in order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Queue {
    Copies,
    /// Each instruction is a group.
    DirectLoads,
    Stores,
    Products,
}

impl Action {
    /// Whether a whole plane runs it at once.
    pub fn is_collective(self) -> bool {
        use Action::*;
        matches!(self, DirectLoad | Named { .. } | ClusterArrive { .. } | StoreMatrices) || self.takes_warpgroup()
    }

    /// Whether it adds atomically to global memory.
    pub fn adds(self) -> bool {
        matches!(self, Self::StoreTensor { adds: true, .. })
    }

    /// Whether all four warps of a warpgroup must run it.
    pub fn takes_warpgroup(self) -> bool {
        use Action::*;
        matches!(self, GroupFence | Product(_) | Commit(Queue::Products) | Wait(Queue::Products) | SetRegisters { .. })
    }
}

/// Where an instruction's operand comes from.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Immediate(u64),
    /// The call's argument at this position.
    Argument(usize),
}
