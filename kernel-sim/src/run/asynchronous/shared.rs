//! Shared memory as asynchronous work sees it: which words are in flight, and which writes no proxy fence has followed.

use super::{Origin, Outcome};
use crate::{
    FindingKind,
    memory::segment::SHARED,
    race::{
        shadow::{Conflict, Visit},
        stamp::WRITE,
    },
    run::block::Block,
    sites::{Access, Space},
};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A cluster's address has one more than its block's rank from this bit up. With zero there, it is the block's own.
pub(super) const RANK_SHIFT: u32 = 28;

#[derive(Clone, Copy, Default)]
pub(super) struct Word {
    /// The copy that will write it.
    writer: Option<Origin>,
    /// How many instructions will read it, and the latest of them.
    readers: u32,
    reader: Option<Origin>,
    /// The latest ordinary write: its thread, its access, and when.
    written: Option<(u32, u32, u64)>,
    /// The same for the latest ordinary access of either kind.
    touched: Option<(u32, u32, u64)>,
}

/// Bytes of the shared memory of one of the cluster's blocks.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub rank: usize,
    pub offset: u64,
    pub bytes: u64,
    /// Generic, as that block would give it.
    address: u64,
}

impl Span {
    fn words(self) -> std::ops::Range<usize> {
        self.offset as usize / 4..(self.offset + self.bytes).div_ceil(4) as usize
    }

    pub fn in_block(self, rank: usize) -> Self {
        Self { rank, ..self }
    }
}

impl Block<'_> {
    /// Checks that a 32-bit address of shared memory is good for so many aligned bytes.
    pub(super) fn span(&self, site: u32, address: u64, bytes: u64, align: u64) -> Outcome<Span> {
        let rank = ((address >> RANK_SHIFT) as usize).checked_sub(1).unwrap_or(self.rank());
        self.demand(rank < self.launch.sites.cluster, site, "the cluster has no such block")?;
        let address = SHARED + address % (1 << RANK_SHIFT);
        let access = Access { align, ..self.launch.sites.accesses[self.operation(site).shared[0] as usize].clone() };
        Ok(Span { rank, offset: self.locate(&access, address, bytes)?.offset, bytes, address })
    }

    pub(super) fn bytes_of(&mut self, span: Span) -> &mut [u8] {
        &mut self.peer(span.rank).shared.bytes()[span.offset as usize..][..span.bytes as usize]
    }

    /// Checks an ordinary access by the current thread against the work in flight.
    #[inline(always)]
    pub fn check_flight(&mut self, site: u32, address: u64, offset: u64, bytes: u64) -> Outcome {
        if self.flight.words.is_empty() {
            return Ok(());
        }
        self.use_words(site, Span { rank: self.rank(), offset, bytes, address }, true)
    }

    /// `is_ordinary`: whether a write goes through the generic proxy.
    fn use_words(&mut self, site: u32, span: Span, is_ordinary: bool) -> Outcome {
        let access = &self.launch.sites.accesses[site as usize];
        self.flight.tick += 1;
        let written =
            is_ordinary.then_some((self.current as u32, site, self.flight.tick)).filter(|_| span.rank == self.rank());
        let words = &mut self.peer(span.rank).flight.words[span.words()];
        let (kind, what, origin) = match words
            .iter()
            .find(|word| word.writer.is_some() || access.writes && word.readers > 0)
        {
            None => {
                words.iter_mut().filter(|_| access.writes).for_each(|word| word.written = written);
                words.iter_mut().for_each(|word| word.touched = written.or(word.touched));
                return Ok(());
            }
            Some(Word { writer: None, reader, .. }) => (FindingKind::StageReused, "is still being read", *reader),
            Some(Word { writer, .. }) if access.writes => (FindingKind::StageReused, "is still being written", *writer),
            Some(Word { writer, .. }) => (FindingKind::MissingWait, "has not arrived", *writer),
        };
        if self.has_faulted() {
            return Ok(());
        }
        let own = self.event(vec![self.current as u32], access.describe(), &access.location);
        let events = origin.map(|origin| self.started(origin)).into_iter().chain([own]).collect();
        let note = "an asynchronous instruction may run until a wait covers it".into();
        self.suspicion.take();
        Err(self.launch.finding(kind, format!("{} {what}", self.launch.describe(span.address)), events, Some(note)))
    }

    /// After a fault threads skip their waits, and must still come to their end.
    #[cold]
    fn has_faulted(&self) -> bool {
        let launch = self.launch;
        let report = launch.sites.buffers.last().filter(|_| launch.source.reports_faults);
        let status = Access { location: None, space: Space::Global, bytes: 8, align: 8, writes: false, atomic: None };
        let place = report.and_then(|report| self.locate(&status, report.address(launch.arguments)?, 8).ok());
        // SAFETY: these 8 bytes were just checked, and their address is aligned.
        place.is_some_and(|place| unsafe { AtomicU64::from_ptr(place.host.cast()) }.load(Relaxed) != 0)
    }

    /// Looks for a race with an access by the current thread, and records it.
    fn stamp(&mut self, site: u32, span: Span) -> Outcome {
        self.visit(site, span, |block, visit| block.record_shared(visit, span.offset, span.bytes))
    }

    /// Checks a read against the writes before it, and leaves no stamp for those after it.
    pub(super) fn follow_writes(&mut self, site: u32, span: Span) -> Outcome {
        let access = self.operation(site).shared[0];
        self.visit(access, span, |block, visit| block.shared_shadow.follows_writes(visit, span.offset, span.bytes))
    }

    fn visit(&mut self, site: u32, span: Span, act: impl FnOnce(&Self, &Visit<'_>) -> Result<(), Conflict>) -> Outcome {
        let Some(format) = &self.launch.format else { return Ok(()) };
        let order = std::mem::take(&mut self.orders[self.current]);
        let kind = if self.launch.sites.accesses[site as usize].writes { WRITE } else { 0 };
        let visit =
            Visit { format, order: &order, stamp: format.stamp(order.identity, order.clock, site, kind), locks: false };
        order.note_access();
        let (stamp, recorded) = (visit.stamp, act(self.peer(span.rank), &visit));
        self.orders[self.current] = order;
        recorded.map_err(|conflict| {
            self.suspicion.take();
            self.race(format, [conflict.stamp, stamp], span.address + (conflict.offset - span.offset))
        })
    }

    /// An access that is over at once.
    pub(super) fn access_now(&mut self, site: u32, span: Span, writes: bool) -> Outcome {
        let access = self.operation(site).shared[usize::from(writes)];
        self.use_words(access, span, true)?;
        self.stamp(access, span)?;
        if writes {
            self.peer(span.rank).shared_written.insert(span.offset..span.offset + span.bytes, true)
        } else {
            self.check_written(access, span)
        }
        Ok(())
    }

    fn check_written(&mut self, access: u32, span: Span) {
        let missing = self.peer(span.rank).shared_written.missing(span.offset..span.offset + span.bytes).next();
        if let Some(first) = missing.filter(|_| self.launch.options.uninitialized) {
            let access = &self.launch.sites.accesses[access as usize];
            self.suspicion.get_or_init(|| self.uninitialized(access, span.address + (first - span.offset)));
        }
    }

    /// From now until it [lands](Self::land), nothing else may touch the span.
    pub(super) fn start_writing(&mut self, site: u32, span: Span) -> Outcome {
        let (access, origin) = (self.operation(site).shared[1], self.origin(site));
        self.use_words(access, span, false)?;
        self.stamp(access, span).map_err(|mut error| {
            if let crate::Error::Finding(finding) = &mut *error {
                finding.kind = FindingKind::StageReused;
                finding.note = Some("nothing orders the earlier access before the copy starts".into());
            }
            error
        })?;
        self.peer(span.rank).flight.words[span.words()].iter_mut().for_each(|word| word.writer = Some(origin));
        Ok(())
    }

    /// A copy engine can overtake a thread's earlier access, even a read, unless that thread has had a proxy fence.
    pub(super) fn check_released(&mut self, site: u32, span: Span) -> Outcome {
        let flight = &self.peer(span.rank).flight;
        let is_unfenced = |&(thread, _, when): &(u32, u32, u64)| flight.threads[thread as usize].fenced_at < when;
        let unfenced = flight.words[span.words()].iter().find_map(|word| word.touched.filter(is_unfenced));
        let Some((thread, access, _)) = unfenced.filter(|_| !self.has_faulted()) else { return Ok(()) };
        let access = &self.launch.sites.accesses[access as usize];
        let earlier = self.peer(span.rank).event(vec![thread], access.describe(), &access.location);
        let summary = format!("a copy may overtake an access to {}", self.launch.describe(span.address));
        Err(self.launch.finding(
            FindingKind::MissingProxyFence,
            summary,
            vec![earlier, self.started(self.origin(site))],
            None,
        ))
    }

    pub(super) fn land(&mut self, span: Span, data: &[u8]) {
        self.bytes_of(span).copy_from_slice(data);
        let block = self.peer(span.rank);
        block.shared_written.insert(span.offset..span.offset + span.bytes, true);
        block.flight.words[span.words()].iter_mut().for_each(|word| word.writer = None);
    }

    /// Starts a read through the asynchronous proxy. Until it [ends](Self::finish_reading), nothing may write the span.
    pub(super) fn start_reading(&mut self, site: u32, span: Span) -> Outcome {
        let (access, origin) = (self.operation(site).shared[0], self.origin(site));
        self.use_words(access, span, false)?;
        self.stamp(access, span)?;
        self.check_written(access, span);
        let (threads, words) = (&self.flight.threads, &mut self.flight.words[span.words()]);
        // A fence by the writer after its write will do, and so will one by the reader.
        let fenced_at = |thread: u32| threads[thread as usize].fenced_at.max(threads[origin.thread as usize].fenced_at);
        let unfenced = words.iter().find_map(|word| word.written.filter(|&(thread, _, when)| fenced_at(thread) < when));
        words.iter_mut().for_each(|word| (word.readers, word.reader) = (word.readers + 1, Some(origin)));
        let Some((thread, write, _)) = unfenced else { return Ok(()) };
        let write = &self.launch.sites.accesses[write as usize];
        let events = vec![self.event(vec![thread], write.describe(), &write.location), self.started(origin)];
        let summary = format!("the write to {} may not be seen", self.launch.describe(span.address));
        let note = "each thread that writes needs a proxy fence before the barrier".into();
        Err(self.launch.finding(FindingKind::MissingProxyFence, summary, events, Some(note)))
    }

    pub(super) fn finish_reading(&mut self, site: u32, span: Span) -> Outcome {
        self.flight.words[span.words()].iter_mut().for_each(|word| word.readers -= 1);
        self.stamp(self.operation(site).shared[0], span)
    }
}
