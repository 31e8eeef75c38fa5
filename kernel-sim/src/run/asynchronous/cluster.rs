//! Clusters: blocks that take turns on one core, and reach into each other.

use super::{
    Outcome,
    shared::{RANK_SHIFT, Span},
};
use crate::run::{
    Launch, Stop,
    block::{Block, Progress},
    stack::Stacks,
};
use std::ptr;

/// The passes that a block runs before the next has its turn.
const SLICE: u64 = 4;

impl Launch<'_> {
    /// Runs clusters one after another.
    pub fn run_clusters(&self) -> Result<(), (u64, Stop)> {
        let mut stacks = Stacks::new(self.sites.host_instructions);
        while self.queue.unstarted() > 0 {
            self.run_cluster(&mut stacks).map_err(|stop| (0, stop))?;
        }
        Ok(())
    }

    fn run_cluster(&self, stacks: &mut Stacks) -> Result<(), Stop> {
        let mut blocks = Vec::new();
        for ticket in (0..self.sites.cluster).map_while(|_| self.queue.next(0)) {
            let mut block = Block::new(self, false)?;
            block.start(ticket);
            blocks.push(block);
        }
        if blocks.len() < self.sites.cluster {
            return Err(Stop::Abandoned);
        }
        let peers: Vec<usize> =
            blocks.iter_mut().map(|block| ptr::from_mut(&mut **block).expose_provenance()).collect();
        blocks.iter_mut().for_each(|block| block.flight.peers = peers.clone());
        let (mut changes, mut unfinished) = (0, (0..blocks.len()).collect::<Vec<_>>());
        while !unfinished.is_empty() {
            let (before, mut stuck) = (changes, true);
            for rank in std::mem::take(&mut unfinished) {
                let progress = blocks[rank].run(stacks, SLICE, &mut changes)?;
                stuck &= progress == Progress::Stuck;
                unfinished.extend((progress != Progress::Finished).then_some(rank));
            }
            if stuck && changes == before {
                return Err(self.deadlock(blocks.iter().map(Box::as_ref), 0).into());
            }
        }
        Ok(())
    }
}

impl Block<'_> {
    /// Its place in its cluster.
    pub(super) fn rank(&self) -> usize {
        (self.ticket.block % self.launch.sites.cluster as u64) as usize
    }

    /// This block, or another of its cluster.
    pub(super) fn peer(&mut self, rank: usize) -> &mut Self {
        if rank == self.rank() {
            return self;
        }
        // SAFETY: the cluster's blocks live in their boxes until all have ended. They share one core, so the others
        // are suspended, and the reference ends before this one is.
        unsafe { &mut *ptr::with_exposed_provenance_mut(self.flight.peers[rank]) }
    }

    pub(super) fn map_shared(&mut self, site: u32) -> Outcome {
        let [address, rank] = [0, 1].map(|position| self.operand(site, position));
        self.demand(rank < self.launch.sites.cluster as u64, site, "the cluster has no such block")?;
        self.give(site, (address % (1 << RANK_SHIFT)) + ((rank + 1) << RANK_SHIFT));
        Ok(())
    }

    /// The bytes that the first operand points to, in any block of the cluster.
    fn remote_span(&mut self, site: u32, bytes: u64) -> Outcome<Span> {
        let address = self.operand(site, 0);
        let span = self.span(site, address, bytes, bytes)?;
        let has_started = span.rank == self.rank() || self.cluster_has_met();
        self.demand(has_started, site, "that block need not have started, since the cluster has not met")?;
        let is_there = self.peer(span.rank).planes.iter().any(|plane| plane.live != 0);
        self.demand(is_there, site, "that block has ended, and its shared memory is gone").map(|()| span)
    }

    /// It counts as a read, so that it races with plain writes and not with its like.
    pub(super) fn add_remotely(&mut self, site: u32) -> Outcome {
        let (span, more) = (self.remote_span(site, 4)?, self.operand(site, 1) as u32);
        self.access_now(site, span, false)?;
        if let Some(word) = self.bytes_of(span).first_chunk_mut() {
            *word = u32::from_le_bytes(*word).wrapping_add(more).to_le_bytes();
        }
        Ok(())
    }

    pub(super) fn remote(&mut self, site: u32, bytes: u64, writes: bool) -> Outcome {
        let span = self.remote_span(site, bytes)?;
        self.access_now(site, span, writes)?;
        if writes {
            let value = self.operand(site, 1).to_le_bytes();
            self.bytes_of(span).copy_from_slice(&value[..bytes as usize]);
        } else {
            self.give_bytes(site, span);
        }
        Ok(())
    }

    pub(super) fn peek(&mut self, site: u32, bytes: u64) -> Outcome {
        let span = self.remote_span(site, bytes)?;
        self.follow_writes(site, span)?;
        self.give_bytes(site, span);
        Ok(())
    }

    fn give_bytes(&mut self, site: u32, span: Span) {
        let value = self.bytes_of(span).iter().rfold(0, |high, &byte| high << 8 | u64::from(byte));
        self.give(site, value);
    }
}
