//! The state that both vendors' functions work on.

use crate::{
    Launched,
    kernels::{Executable, Graph, Module},
    memory::Allocation,
    streams::{Event, Stream},
};
use cudarc::driver::sys::CUresult;
use std::collections::{BTreeMap, BTreeSet};

/// Why a call fails. HIP numbers these errors as CUDA does.
#[derive(Debug)]
pub(crate) enum Refusal {
    /// The caller broke a rule.
    Broken(CUresult, String),
    /// A correct program can get this too.
    Status(u32),
}

pub(crate) type Outcome<T = ()> = Result<T, Refusal>;

pub(crate) fn status<T>(code: CUresult) -> Outcome<T> {
    Err(Refusal::Status(code as u32))
}

pub(crate) fn rule(holds: bool, rule: &str) -> Outcome {
    if holds { Ok(()) } else { Err(Refusal::Broken(CUresult::CUDA_ERROR_INVALID_VALUE, rule.into())) }
}

pub(crate) fn live<T>(found: Option<T>, what: &str) -> Outcome<T> {
    found.ok_or_else(|| Refusal::Broken(CUresult::CUDA_ERROR_INVALID_HANDLE, format!("no such {what} is alive")))
}

/// A card that is not there.
#[derive(Clone, Debug)]
pub struct Card {
    /// What CUDA says that it is.
    pub capability: [i32; 2],
    /// What HIP says that it is.
    pub architecture: String,
    /// The size of its memory.
    pub memory_bytes: u64,
}

impl Card {
    pub(crate) const MODEL: &str = "Biplane stand-in";
    /// The number of processors.
    pub const PROCESSORS: i32 = 3;
    /// The most threads on each.
    pub const THREADS_PER_PROCESSOR: i32 = 2048;
    /// The size of the second-level cache.
    pub const CACHE_BYTES: i32 = 1 << 16;
}

impl Default for Card {
    fn default() -> Self {
        Self { capability: [9, 0], architecture: "gfx942:sramecc+:xnack-".into(), memory_bytes: 1 << 30 }
    }
}

/// A call that is to fail, once. One that releases or waits does its job first, as it would in a dead context.
#[derive(Clone, Copy, Debug)]
pub enum Failure {
    /// The call made when [`Machine::calls`] has this value, with a code that no driver has yet.
    At(usize),
    /// The next call of a function, with a code.
    Of(&'static str, u32),
}

/// Everything that the library knows.
pub struct Machine {
    /// Both vendors' drivers see these.
    pub cards: Vec<Card>,
    /// As `cuDriverGetVersion` gives it.
    pub cuda_version: i32,
    /// As `hipRuntimeGetVersion` gives it.
    pub hip_version: i32,
    /// The call that is to fail.
    pub failure: Option<Failure>,
    /// The function that did.
    pub failed: Option<&'static str>,
    /// Words for the next launch to leave in its last buffer, as a faulting kernel would: with its tag in the first.
    pub next_report: Option<Vec<u64>>,
    /// Each broken rule.
    pub violations: Vec<String>,
    /// The latest launches that streams have reached, oldest first.
    pub launched: Vec<Launched>,
    /// How often each function has been called, and under `cubins` how many of those were loaded.
    pub counts: BTreeMap<&'static str, usize>,

    pub(crate) started: bool,
    pub(crate) handles: usize,
    /// By card.
    pub(crate) retains: BTreeMap<usize, usize>,
    pub(crate) peers: BTreeSet<[usize; 2]>,
    pub(crate) allocations: BTreeMap<u64, Allocation>,
    /// Their sum, by card.
    pub(crate) held_bytes: BTreeMap<Option<usize>, u64>,
    pub(crate) streams: BTreeMap<usize, Stream>,
    pub(crate) events: BTreeMap<usize, Event>,
    pub(crate) modules: BTreeMap<usize, Module>,
    pub(crate) graphs: BTreeMap<usize, Graph>,
    pub(crate) executables: BTreeMap<usize, Executable>,
    /// By executable graph.
    pub(crate) counts_of_changes: BTreeMap<usize, usize>,
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            cards: vec![Card::default(); 2],
            cuda_version: 12_080,
            hip_version: 70_051_831,
            failure: None,
            failed: None,
            next_report: None,
            violations: Vec::new(),
            launched: Vec::new(),
            counts: BTreeMap::new(),
            started: false,
            handles: 0,
            retains: BTreeMap::new(),
            peers: BTreeSet::new(),
            allocations: BTreeMap::new(),
            held_bytes: BTreeMap::new(),
            streams: BTreeMap::new(),
            events: BTreeMap::new(),
            modules: BTreeMap::new(),
            graphs: BTreeMap::new(),
            executables: BTreeMap::new(),
            counts_of_changes: BTreeMap::new(),
        }
    }
}

impl Machine {
    /// The number of calls so far.
    pub fn calls(&self) -> usize {
        self.counts.values().sum()
    }

    /// The number of calls so far of functions with this in their names.
    pub fn calls_of(&self, part: &str) -> usize {
        self.counts.iter().filter(|(name, _)| name.contains(part)).map(|(_, count)| count).sum()
    }

    /// What has been made and not released.
    pub fn leaks(&self) -> Vec<String> {
        let counts = [
            ("context references", self.retains.values().sum()),
            ("allocations", self.allocations.len()),
            ("streams", self.streams.values().filter(|stream| !stream.destroyed).count()),
            ("events", self.events.len()),
            ("modules", self.modules.len()),
            ("graphs", self.graphs.len()),
            ("executable graphs", self.executables.len()),
        ];
        counts.into_iter().filter(|&(_, count)| count > 0).map(|(what, count)| format!("{count} {what}")).collect()
    }

    /// A handle that has never been used. The next few numbers are free to derive others from it.
    pub(crate) fn handle(&mut self) -> usize {
        self.handles += 16;
        0x10_000 + self.handles
    }

    pub(crate) fn start(&mut self, flags: u32) -> Outcome {
        rule(flags == 0, "the flags must be 0")?;
        self.started = !self.cards.is_empty();
        if self.started { Ok(()) } else { status(CUresult::CUDA_ERROR_NO_DEVICE) }
    }

    pub(crate) fn card(&self, device: i32) -> Outcome<usize> {
        rule(self.started, "the driver must be started first")?;
        live(usize::try_from(device).ok().filter(|&card| card < self.cards.len()), "card")
    }

    pub(crate) fn can_access_peer(&self, device: i32, peer: i32) -> Outcome<i32> {
        Ok((self.card(device)? != self.card(peer)?).into())
    }

    pub(crate) fn enable_peer(&mut self, card: usize, peer: usize, flags: u32) -> Outcome {
        rule(flags == 0 && card != peer, "the flags must be 0, and the peer another card")?;
        if self.peers.insert([card, peer]) { Ok(()) } else { status(CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) }
    }
}
