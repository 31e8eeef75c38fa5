//! Global memory as a copy engine sees it: a store can overtake a thread's earlier write, unless a proxy fence lies between.

use super::Outcome;
use crate::{FindingKind, run::block::Block};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// A tensor store writes whole ones.
const CHUNK_BYTES: u64 = 16;

/// By chunk, the latest write by one of the block's threads: that thread, its access, and when.
pub(super) type Writes = FxHashMap<u64, (u32, u32, u64)>;

fn chunks(address: u64, bytes: u64) -> Range<u64> {
    address / CHUNK_BYTES..address.saturating_add(bytes).div_ceil(CHUNK_BYTES)
}

impl Block<'_> {
    #[inline(always)]
    pub fn note_global_write(&mut self, site: u32, address: u64, bytes: u64) {
        let Some(writes) = &mut self.flight.global_writes else { return };
        self.flight.tick += 1;
        writes.extend(chunks(address, bytes).map(|chunk| (chunk, (self.current as u32, site, self.flight.tick))));
    }

    /// Checks the start of a tensor store to some bytes. A fence by the writer will do, and so will one by this thread.
    pub(super) fn check_store(&self, site: u32, address: u64, bytes: u64) -> Outcome {
        let (accesses, threads) = (&self.launch.sites.accesses, &self.flight.threads);
        self.check_head_start(&accesses[self.operation(site).global[1] as usize], address)?;
        let fenced_at =
            |thread: usize| threads[thread].fenced_globally_at.max(threads[self.current].fenced_globally_at);
        let mut written =
            chunks(address, bytes).filter_map(|chunk| Some((chunk, *self.flight.global_writes.as_ref()?.get(&chunk)?)));
        let Some((chunk, (thread, write, _))) =
            written.find(|&(_, (thread, _, when))| fenced_at(thread as usize) < when)
        else {
            return Ok(());
        };
        let write = &accesses[write as usize];
        let events = vec![self.event(vec![thread], write.describe(), &write.location), self.started(self.origin(site))];
        let summary = format!("a store may overtake the write to {}", self.launch.describe(chunk * CHUNK_BYTES));
        Err(self.launch.finding(FindingKind::MissingProxyFence, summary, events, None))
    }
}
