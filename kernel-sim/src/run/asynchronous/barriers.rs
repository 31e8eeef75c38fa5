//! Barriers that count: `mbarrier` objects, named barriers, and the cluster's.

use super::{Next, Origin, Outcome, copies::Landing, shared::Span};
use crate::{
    Error, FindingKind, hardware::asynchronous::Action, race::order::Releases, run::block::Block, sites::Scope,
};
use std::mem;

/// The greatest count of arrivals, or of bytes, in a phase.
const MOST: u64 = (1 << 20) - 1;
const CLUSTER_GATE: usize = 16;

/// What threads have released at a barrier.
#[derive(Default)]
struct Ledger {
    current: Releases,
    /// In the latest round or phase that has ended.
    ended: Releases,
}

impl Ledger {
    fn turn(&mut self) {
        self.ended = mem::take(&mut self.current);
    }
}

/// An `mbarrier` object.
#[derive(Default)]
pub(super) struct Phases {
    arrivals: u64,
    /// The arrivals that the current phase lacks.
    missing: u64,
    expected_bytes: u64,
    /// The last instruction that expected any.
    expecter: Option<Origin>,
    copies: Vec<Landing>,
    ended: u64,
    ledger: Ledger,
}

impl Phases {
    pub fn unawaited(&self) -> Option<Origin> {
        self.copies.first().map(|copy| copy.origin)
    }

    fn copied_bytes(&self) -> u64 {
        self.copies.iter().map(|copy| copy.span.bytes).sum()
    }
}

/// A barrier for a number of threads.
#[derive(Default)]
pub(super) struct Gate {
    arrived: u64,
    threads: u64,
    ended: u64,
    ledger: Ledger,
}

impl Block<'_> {
    /// Leaves what the current thread has done with a barrier.
    fn release(&mut self, ledger: impl Fn(&mut Self) -> &mut Ledger) -> Outcome {
        let Some(format) = &self.launch.format else { return Ok(()) };
        let mut releases = mem::take(&mut ledger(self).current);
        self.orders[self.current].write_atomically(format, &mut [&mut releases], 0, (true, true), Scope::Block);
        ledger(self).current = releases;
        self.check_clock(self.orders[self.current].clock)
    }

    fn acquire(&mut self, ledger: impl Fn(&mut Self) -> &mut Ledger) {
        let mut releases = mem::take(&mut ledger(self).ended);
        self.orders[self.current].read_atomically(&[&mut releases], 0, true, Scope::Block);
        ledger(self).ended = releases;
    }

    fn phases(&mut self, at: Span) -> &mut Phases {
        self.peer(at.rank).flight.barriers.entry(at.offset).or_default()
    }

    pub(super) fn barrier_operand(&mut self, site: u32, position: usize) -> Outcome<Span> {
        let address = self.operand(site, position);
        self.span(site, address, 8, 8)
    }

    /// Checks that the barrier was set up, and that this is ordered after that.
    fn use_barrier(&mut self, site: u32, at: Span) -> Outcome {
        let exists = self.phases(at).arrivals > 0;
        self.demand(exists, site, "the barrier has not been initialised")?;
        self.access_now(site, at, false)
    }

    pub(super) fn init_barrier(&mut self, site: u32) -> Outcome {
        let (at, arrivals) = (self.barrier_operand(site, 0)?, self.operand(site, 1));
        let is_new = self.phases(at).arrivals == 0;
        self.demand((1..=MOST).contains(&arrivals), site, "a phase must have 1 to 2^20 - 1 arrivals")?;
        self.demand(is_new, site, "the barrier must be invalidated before it is initialised again")?;
        *self.phases(at) = Phases { arrivals, missing: arrivals, ..Phases::default() };
        self.access_now(site, at, true)
    }

    pub(super) fn invalidate_barrier(&mut self, site: u32) -> Outcome {
        let at = self.barrier_operand(site, 0)?;
        self.use_barrier(site, at)?;
        let is_idle = mem::take(self.phases(at)).copies.is_empty();
        self.demand(is_idle, site, "a copy has yet to signal this barrier")?;
        self.access_now(site, at, true)
    }

    fn wrong_count(&mut self, at: Span) -> Box<Error> {
        let phases = mem::take(self.phases(at));
        self.miscount(&phases)
    }

    fn miscount(&self, phases: &Phases) -> Box<Error> {
        let summary =
            format!("a phase expects {} bytes, but its copies bring {}", phases.expected_bytes, phases.copied_bytes());
        let origins = [phases.expecter, phases.unawaited()];
        let events = origins.into_iter().flatten().map(|origin| self.started(origin)).collect();
        self.launch.finding(FindingKind::TransactionCount, summary, events, None)
    }

    /// Lets the copies land and the phase end, if nothing else is missing.
    fn settle(&mut self, at: Span) -> Outcome {
        let phases = self.phases(at);
        if phases.missing > 0 || phases.copied_bytes() < phases.expected_bytes {
            return Ok(());
        } else if phases.copied_bytes() > phases.expected_bytes {
            return Err(self.wrong_count(at));
        }
        (phases.missing, phases.expected_bytes, phases.ended) = (phases.arrivals, 0, phases.ended + 1);
        phases.ledger.turn();
        mem::take(&mut phases.copies).into_iter().for_each(|copy| self.land(copy.span, &copy.data));
        self.changes.set(self.changes.get() + 1);
        Ok(())
    }

    pub(super) fn send(&mut self, site: u32, at: Span, copy: Landing) -> Outcome {
        self.use_barrier(site, at)?;
        self.phases(at).copies.push(copy);
        self.release(|this| &mut this.phases(at).ledger)
    }

    pub(super) fn signal(&mut self, site: u32, arrives: bool, expects: bool) -> Outcome {
        let (at, origin) = (self.barrier_operand(site, 0)?, self.origin(site));
        self.use_barrier(site, at)?;
        self.settle(at)?;
        if expects {
            let (bytes, phases) = (self.operand(site, 1), self.phases(at));
            (phases.expected_bytes, phases.expecter) = (phases.expected_bytes + bytes, Some(origin));
            let fits = phases.expected_bytes <= MOST;
            self.demand(fits, site, "a phase can expect 2^20 - 1 bytes")?;
        }
        if arrives {
            let Some(missing) = self.phases(at).missing.checked_sub(1) else { return Err(self.wrong_count(at)) };
            self.phases(at).missing = missing;
            self.release(|this| &mut this.phases(at).ledger)?;
        }
        Ok(())
    }

    /// Counts bytes as having come, though no copy brings them.
    pub(super) fn complete_bytes(&mut self, site: u32) -> Outcome {
        let (at, bytes) = (self.barrier_operand(site, 0)?, self.operand(site, 1));
        self.use_barrier(site, at)?;
        let Some(left) = self.phases(at).expected_bytes.checked_sub(bytes) else { return Err(self.wrong_count(at)) };
        self.phases(at).expected_bytes = left;
        Ok(())
    }

    pub(super) fn test_phase(&mut self, site: u32, on_failure: Next) -> Outcome<Next> {
        let (at, parity) = (self.barrier_operand(site, 0)?, self.operand(site, 1));
        self.demand(
            parity < 2 && at.rank == self.rank(),
            site,
            "it takes a parity of 0 or 1, and the block's own barrier",
        )?;
        self.use_barrier(site, at)?;
        if self.phases(at).ended % 2 == parity {
            self.settle(at)?;
        }
        let has_ended = self.phases(at).ended % 2 != parity;
        self.give(site, has_ended.into());
        if has_ended {
            self.acquire(|this| &mut this.phases(at).ledger);
        }
        Ok(if has_ended { Next::AtOnce } else { on_failure })
    }

    /// Of a block that is stuck: a phase that lacks only bytes which no copy will bring.
    pub fn starved_phase(&self) -> Option<Box<Error>> {
        let is_starved = |phases: &&Phases| phases.missing == 0 && phases.copied_bytes() < phases.expected_bytes;
        let phases = self.flight.barriers.values().find(is_starved)?;
        Some(self.miscount(phases))
    }

    /// The block that keeps the instruction's barrier, its number there, and the threads that it waits for.
    fn gate_of(&mut self, site: u32) -> Outcome<(usize, usize, u64)> {
        if !matches!(self.operation(site).action, Action::Named { .. }) {
            return Ok((0, CLUSTER_GATE, (self.threads.len() * self.launch.sites.cluster) as u64));
        }
        let [number, threads] = [0, 1].map(|position| self.operand(site, position));
        self.demand((1..16).contains(&number), site, "barriers 1 to 15 are modelled with a count")?;
        self.demand(threads > 0 && threads.is_multiple_of(32), site, "a barrier counts whole warps")?;
        Ok((self.rank(), number as usize, threads))
    }

    /// Only that shows that all of the cluster's blocks have started.
    pub(super) fn cluster_has_met(&mut self) -> bool {
        self.peer(0).flight.gates[CLUSTER_GATE].ended > 0
    }

    pub(super) fn release_to_cluster(&mut self) -> Outcome {
        self.release(|this| &mut this.peer(0).flight.gates[CLUSTER_GATE].ledger)
    }

    pub(super) fn reach_gate(&mut self, site: u32) -> Outcome {
        let (rank, number, threads) = self.gate_of(site)?;
        if !matches!(self.operation(site).action, Action::ClusterArrive { releases: false }) {
            self.release(|this| &mut this.peer(rank).flight.gates[number].ledger)?;
        }
        let gate = &mut self.peer(rank).flight.gates[number];
        let (round, agrees) = (gate.ended, gate.arrived == 0 || gate.threads == threads);
        (gate.arrived, gate.threads) = ((gate.arrived + 1) % threads, threads);
        if gate.arrived == 0 {
            gate.ended += 1;
            gate.ledger.turn();
        }
        self.flight.threads[self.current].rounds[number / CLUSTER_GATE] = round;
        self.demand(agrees, site, "threads at one barrier disagree on its count")
    }

    pub(super) fn pass_gate(&mut self, site: u32) -> Outcome<Next> {
        let (rank, number, _) = self.gate_of(site)?;
        if self.flight.threads[self.current].rounds[number / CLUSTER_GATE] == self.peer(rank).flight.gates[number].ended
        {
            return Ok(Next::Again);
        }
        self.acquire(|this| &mut this.peer(rank).flight.gates[number].ledger);
        self.note_meeting(self.current / self.width());
        Ok(Next::AtOnce)
    }
}
