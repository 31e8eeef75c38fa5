//! Work that a thread starts and that ends later. It ends as late as is allowed: in the wait that covers it.

mod barriers;
mod cluster;
mod copies;
mod global;
mod products;
mod shared;

use super::block::Block;
use crate::{
    Error, FindingKind,
    hardware::asynchronous::{Action, Operand, Queue},
    sites::Operation,
};
use barriers::{Gate, Phases};
use rustc_hash::FxHashMap;
use std::{collections::VecDeque, slice};

type Outcome<T = ()> = Result<T, Box<Error>>;

/// A block's work in flight.
#[derive(Default)]
pub(super) struct Flight {
    /// By word of shared memory. Empty if the kernel has no asynchronous instruction.
    words: Vec<shared::Word>,
    /// Kept only if the kernel has tensor stores.
    global_writes: Option<global::Writes>,
    /// Orders writes and proxy fences.
    tick: u64,
    threads: Vec<ThreadState>,
    planes: Vec<products::Warp>,
    /// By offset in shared memory.
    barriers: FxHashMap<u64, Phases>,
    /// The named barriers, and then the cluster's, which its first block keeps.
    gates: [Gate; 17],
    /// The registers that warps have given up, for each of their threads.
    spare_registers: u32,
    /// The address of each block of the cluster, if there are several.
    peers: Vec<usize>,
}

#[derive(Default)]
struct ThreadState {
    fenced_at: u64,
    fenced_globally_at: u64,
    copies: Groups<copies::Landing>,
    stores: Groups<copies::Store>,
    /// The round that it last arrived for, of a named barrier and of the cluster's.
    rounds: [u64; 2],
}

/// Work that is committed in groups.
struct Groups<T> {
    open: Vec<T>,
    closed: VecDeque<Vec<T>>,
}

impl<T> Default for Groups<T> {
    fn default() -> Self {
        Self { open: Vec::new(), closed: VecDeque::new() }
    }
}

impl<T> Groups<T> {
    fn commit(&mut self) {
        self.closed.push_back(std::mem::take(&mut self.open));
    }

    /// Takes all but the latest `pending` groups.
    fn finish(&mut self, pending: u64) -> Vec<T> {
        self.closed.drain(..self.closed.len().saturating_sub(pending as usize)).flatten().collect()
    }

    fn iter(&self) -> impl Iterator<Item = &T> {
        self.closed.iter().flatten().chain(&self.open)
    }
}

/// A thread, and the asynchronous instruction that it ran.
#[derive(Clone, Copy)]
struct Origin {
    thread: u32,
    site: u32,
    /// Of its block in the cluster.
    rank: u8,
}

/// How a thread goes on from an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    AtOnce,
    /// After the others have run.
    Later,
    /// By running it again after the others.
    Again,
}

impl<'a> Block<'a> {
    pub fn clear_flight(&mut self) {
        if !self.launch.sites.operations.is_empty() {
            let stores = |operation: &Operation| matches!(operation.action, Action::StoreTensor { .. });
            self.flight = Flight {
                global_writes: self.launch.sites.operations.iter().any(stores).then(global::Writes::default),
                words: vec![shared::Word::default(); self.launch.shared.bytes.div_ceil(4) as usize],
                threads: self.threads.iter().map(|_| ThreadState::default()).collect(),
                planes: self.planes.iter().map(|_| products::Warp::default()).collect(),
                ..Flight::default()
            };
        }
    }

    fn operation(&self, site: u32) -> &'a Operation {
        &self.launch.sites.operations[site as usize]
    }

    fn origin(&self, site: u32) -> Origin {
        Origin { thread: self.current as u32, site, rank: self.rank() as u8 }
    }

    /// The current thread's registers.
    fn own_registers(&mut self) -> &mut [u32] {
        // SAFETY: these are its own, and its generated code is not running.
        unsafe { slice::from_raw_parts_mut(self.registers_of(self.current), self.launch.sites.register_count) }
    }

    fn operand(&mut self, site: u32, position: usize) -> u64 {
        let operation = self.operation(site);
        match operation.operands[position] {
            Operand::Immediate(value) => value,
            Operand::Argument(at) => self.own_registers()[operation.arguments[at].clone()]
                .iter()
                .rfold(0, |high, &word| high << 32 | u64::from(word)),
        }
    }

    fn give(&mut self, site: u32, value: u64) {
        let result = self.operation(site).result.clone();
        self.own_registers()[result].iter_mut().zip([value, value >> 32]).for_each(|(word, part)| *word = part as u32);
    }

    /// A finding about the current thread's instruction.
    fn objection(&self, kind: FindingKind, site: u32, summary: impl Into<String>) -> Box<Error> {
        self.launch.finding(kind, summary.into(), vec![self.started(self.origin(site))], None)
    }

    fn demand(&self, holds: bool, site: u32, rule: &str) -> Outcome {
        if holds { Ok(()) } else { Err(self.objection(FindingKind::Undefined, site, rule)) }
    }

    fn started(&self, origin: Origin) -> crate::Event {
        let operation = self.operation(origin.site);
        let mut event = self.event(vec![origin.thread], format!("`{}`", operation.name), &operation.location);
        event.block[0] = event.block[0] - self.rank() as u32 + u32::from(origin.rank);
        event
    }

    /// Runs an instruction as the current thread, or the wait that follows a collective one.
    pub fn perform(&mut self, site: u32) -> Outcome<Next> {
        let (thread, mut next) = (self.current, Next::AtOnce);
        match self.operation(site).action {
            Action::Copy => self.start_copy(site)?,
            Action::Commit(Queue::Stores) => self.flight.threads[thread].stores.commit(),
            Action::Commit(_) => self.flight.threads[thread].copies.commit(),
            Action::Wait(Queue::Stores) => {
                let pending = self.operand(site, 0);
                self.finish_stores(pending)?
            }
            Action::WaitForReads => self.finish_store_reads(site)?,
            // This changes nothing for others, and is part of fences, which a stuck thread may repeat.
            Action::Wait(_) => return self.finish_copies(site).map(|()| next),
            Action::Init => self.init_barrier(site)?,
            Action::Invalidate => self.invalidate_barrier(site)?,
            Action::Signal { arrives, expects } => self.signal(site, arrives, expects)?,
            Action::Complete => self.complete_bytes(site)?,
            Action::Add => self.add_remotely(site)?,
            Action::Test { repeats } => {
                next = self.test_phase(site, if repeats { Next::Again } else { Next::Later })?
            }
            Action::LoadTensor { rank, multicast } => self.load_tensor(site, rank, multicast)?,
            Action::StoreTensor { rank, .. } => self.store_tensor(site, rank)?,
            Action::ProxyFence => {
                self.flight.tick += 1;
                self.flight.threads[thread].fenced_at = self.flight.tick;
            }
            Action::GlobalProxyFence => {
                self.flight.tick += 1;
                self.flight.threads[thread].fenced_globally_at = self.flight.tick;
            }
            Action::Named { .. } | Action::ClusterWait => next = self.pass_gate(site)?,
            Action::MapShared => self.map_shared(site)?,
            Action::Peek { bytes } => self.peek(site, bytes)?,
            Action::ClusterFence => self.release_to_cluster()?,
            Action::Remote { bytes, writes } => self.remote(site, bytes, writes)?,
            Action::SetRegisters { .. } => next = self.take_registers(),
            Action::DirectLoad
            | Action::AwaitEarlier
            | Action::ClusterArrive { .. }
            | Action::StoreMatrices
            | Action::GroupFence
            | Action::Product(_) => {}
        }
        self.changes.set(self.changes.get() + u64::from(next == Next::AtOnce));
        Ok(next)
    }

    /// Runs an instruction that all the lanes of a plane have reached.
    pub fn perform_together(&mut self, plane: usize, site: u32) -> Outcome {
        let (action, first) = (self.operation(site).action, plane * self.width());
        self.changes.set(self.changes.get() + 1);
        self.current = first;
        if action.takes_warpgroup() {
            return self.perform_in_warpgroup(plane, site, action);
        } else if let Action::StoreMatrices = action {
            return self.store_matrices(site);
        }
        let position = usize::from(matches!(action, Action::DirectLoad));
        let shared_operand =
            |this: &mut Self| (!matches!(action, Action::ClusterArrive { .. })).then(|| this.operand(site, position));
        let leader = shared_operand(self);
        for lane in crate::hardware::each_lane(self.planes[plane].live) {
            self.current = first + lane as usize;
            let agrees = shared_operand(self) == leader;
            self.demand(agrees, site, "an operand that must be the same in every lane differs")?;
            if let Action::DirectLoad = action { self.load_directly(site, lane)? } else { self.reach_gate(site)? }
        }
        Ok(())
    }

    /// Checks that a block that has ended leaves nothing running on its shared memory, and lets its stores end.
    pub fn check_landed(&mut self) -> Outcome {
        let mut origins = Vec::from_iter(self.flight.barriers.values().filter_map(Phases::unawaited));
        for thread in &self.flight.threads {
            origins.extend(thread.stores.iter().filter(|store| store.is_reading()).map(|store| store.origin));
            // A wave does not end before its direct loads have.
            let copies = thread.copies.iter().map(|copy| copy.origin);
            origins.extend(copies.filter(|origin| matches!(self.operation(origin.site).action, Action::Copy)));
        }
        if let Some(origin) = origins.into_iter().min_by_key(|origin| (origin.site, origin.thread)) {
            let summary = "a block ends while a copy still uses its shared memory".into();
            return Err(self.launch.finding(FindingKind::CopyOutlivesBlock, summary, vec![self.started(origin)], None));
        }
        for thread in 0..self.flight.threads.len() {
            self.current = thread;
            self.finish_stores(0)?;
        }
        self.check_warpgroups()
    }
}
