//! Brings faults from a stream's report buffer to whoever depends on the work.

use super::{
    Allocation, Engine, Point, QueueId, State,
    queues::{Queues, this_thread},
};
use crate::{
    Error, Result,
    driver::{Direction, Fill, Place, RawStream, Transfer},
};
use biplane_ir::{Access, report};
use smallvec::SmallVec;
use std::sync::Arc;

type Report = [u64; report::WORDS];
pub(super) const REPORT_BYTES: u64 = size_of::<Report>() as u64;

/// What is known of the faults in one queue's work.
pub(crate) struct Watch {
    /// The address of the buffer that its kernels report to.
    pub(crate) report: u64,
    /// The tick of the latest launch that can fault, and the thread that queued it.
    risk: (u64, u64),
    /// Faults up to this tick have been reported, those of the work that it depends on too.
    checked: u64,
    /// The other queues whose unchecked results this one has used, each with this one's tick of first use.
    sources: Vec<(QueueId, u64)>,
    /// How many faults have been taken from the buffer.
    taken: u64,
    /// A fault that somebody else found first, which the owner has yet to hear of, and the thread that launched it.
    owed: Option<(u64, Error)>,
}

impl Watch {
    pub(super) fn new(report: u64) -> Self {
        Self { report, risk: (0, 0), checked: 0, sources: Vec::new(), taken: 0, owed: None }
    }

    pub(super) fn clearing(report: u64) -> Fill {
        Fill { address: report, pattern: 0, width: 1, count: REPORT_BYTES }
    }

    /// Notes that the work up to `end` can fault.
    #[inline]
    pub(crate) fn note_risk(&mut self, end: Point) {
        self.risk = (end.tick, this_thread());
    }

    fn is_at_risk(&self) -> bool {
        self.risk.0 > self.checked
    }

    pub(super) fn is_clean(&self) -> bool {
        !self.is_at_risk() && self.sources.is_empty()
    }

    pub(super) fn forget_owner(&mut self) {
        self.owed = None;
    }
}

impl Queues {
    /// Whether there may be a fault, in a piece of work or in what it used, that the calling thread must hear of.
    #[inline]
    pub(super) fn may_be_spoilt(&self, work: Point) -> bool {
        let watch = &self[work.queue].watch;
        work.tick > watch.checked && !watch.is_clean() || watch.owed.is_some()
    }

    /// Notes that the next work on `queue` uses the result of `write`.
    #[inline]
    pub(super) fn depend(&mut self, queue: QueueId, write: Point) {
        if write.queue == queue || !self.may_be_spoilt(write) {
            return;
        }
        let theirs = self[write.queue].watch.sources.iter().map(|&(source, _)| source);
        let new: SmallVec<[QueueId; 8]> = theirs.chain([write.queue]).filter(|&source| source != queue).collect();
        let tick = self.advance(queue).tick;
        let sources = &mut self[queue].watch.sources;
        sources.retain(|(source, _)| !new.contains(source));
        sources.extend(new.into_iter().map(|source| (source, tick)));
    }
}

/// Who waits for a queue.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Asker {
    /// The thread or stream whose queue it is.
    Owner,
    /// Somebody who waits for the whole device, or for one of the queue's results.
    Other,
}

/// Report buffers on their way to the host.
struct Inspection {
    /// Each with its [`Watch::taken`] at the time.
    suspects: SmallVec<[(QueueId, u64); 4]>,
    copies: Option<Allocation>,
    end: Point,
}

impl Engine {
    /// Waits for a queue's work, and reports a fault in it or in the work whose results it used.
    pub(crate) fn settle(self: &Arc<Self>, queue: QueueId) -> Result<()> {
        self.settle_as(Asker::Owner, queue)
    }

    fn settle_as(self: &Arc<Self>, asker: Asker, queue: QueueId) -> Result<()> {
        let inspection = self.inspect(queue)?;
        self.wait(inspection.end)?;

        let mut state = self.lock();
        if state.queues[queue].log.is_some() {
            drop(state);
            self.flush(queue)?;
            state = self.lock();
        }
        let owed = state.take_owed(asker, queue);
        let (mut own, mut faulted_sources) = (None, Vec::new());
        for (index, &(suspect, taken)) in inspection.suspects.iter().enumerate() {
            let Some(copies) = &inspection.copies else { break };
            // SAFETY: the allocation holds a report for each suspect, and the copies are done.
            let report = unsafe { copies.host_pointer().cast::<Report>().add(index).read() };
            match state.fault_on(state.queues[suspect].raw, &report) {
                Some(fault) if suspect == queue => own = Some(state.take_fault(asker, queue, taken, fault)?),
                Some(_) => faulted_sources.push(suspect),
                None => {}
            }
        }
        let watch = &mut state.queues[queue].watch;
        watch.checked = watch.checked.max(inspection.end.tick);
        watch.sources.retain(|&(_, tick)| tick > inspection.end.tick);
        drop(state);

        // Another queue may still be writing its report, so only its own turn gives the whole of it. Its fault came
        // first, and may be the cause of this queue's.
        let upstream =
            faulted_sources.into_iter().map(|source| self.settle_as(Asker::Other, source)).fold(Ok(()), Result::and);
        owed.map_or(upstream, Err).and(own.map_or(Ok(()), Err))
    }

    /// Waits for all queues, and reports the first fault in any.
    pub(crate) fn settle_all(self: &Arc<Self>) -> Result<()> {
        let queues = self.lock().queues.ids();
        let mut queues = queues.collect::<SmallVec<[_; 8]>>().into_iter();
        let outcome = queues.by_ref().try_for_each(|queue| self.settle_as(Asker::Other, queue));
        // Their faults stay for the next synchronisation.
        let waited = queues.try_for_each(|queue| {
            let end = self.lock().queues.advance(queue);
            self.wait(end).and_then(|()| self.flush(queue))
        });
        outcome.and(waited)
    }

    fn inspect(self: &Arc<Self>, queue: QueueId) -> Result<Inspection> {
        // Declared first, so that it is dropped after the lock.
        let copies;
        let mut state = self.lock();
        let sources = state.queues[queue].watch.sources.iter().map(|&(source, _)| source);
        let watched = sources.chain([queue]).map(|id| (id, &state.queues[id].watch));
        let (suspects, reports): (SmallVec<_>, SmallVec<[u64; 4]>) = watched
            .filter(|(_, watch)| watch.is_at_risk())
            .map(|(id, watch)| ((id, watch.taken), watch.report))
            .unzip();
        if reports.is_empty() {
            return Ok(Inspection { suspects, copies: None, end: state.queues.advance(queue) });
        }
        copies = Allocation::new(self, &mut state, queue, Place::Host, reports.len() as u128 * REPORT_BYTES as u128)?;
        let end = state.submit(queue, &[(copies.block, Access::Write)], |driver, stream| {
            reports.iter().zip((copies.address..).step_by(REPORT_BYTES as usize)).try_for_each(|(&from, to)| {
                // SAFETY: reports live as long as the device, and the pool keeps `copies` until this is done.
                unsafe { driver.copy(stream, Transfer { direction: Direction::ToHost, to, from, bytes: REPORT_BYTES }) }
            })
        })?;
        Ok(Inspection { suspects, copies: Some(copies), end })
    }
}

impl State {
    /// A finding came before any fault in the report, and may be its cause.
    pub(crate) fn fault_on(&self, stream: RawStream, report: &Report) -> Option<Error> {
        if let Some(finding) = self.driver.finding(stream) {
            return Some(finding);
        }
        let tag = report::faulted_tag(report)?;
        let fault = self.kernels.by_tag(tag).and_then(|kernel| {
            let fault = report::read_fault(report, &kernel.compiled.messages)?;
            Some(Error::Fault { kernel: kernel.compiled.name, fault: Box::new(fault) })
        });
        Some(fault.unwrap_or(Error::DamagedReport))
    }

    /// Clears a queue's report, unless another thread that saw the same fault has done so.
    fn take_fault(&mut self, asker: Asker, queue: QueueId, taken: u64, fault: Error) -> Result<Error> {
        if self.queues[queue].watch.taken == taken {
            // SAFETY: reports live as long as the device.
            unsafe { self.queues.fill(queue, Watch::clearing(self.queues[queue].watch.report)) }?;
            self.driver.forget_finding(self.queues[queue].raw);
            let watch = &mut self.queues[queue].watch;
            watch.taken += 1;
            if asker == Asker::Other && watch.risk.1 != this_thread() {
                watch.owed.get_or_insert((watch.risk.1, fault.clone()));
            }
        }
        Ok(fault)
    }

    /// A fault, on a queue or its sources, that somebody else found first but that is the asker's.
    fn take_owed(&mut self, asker: Asker, queue: QueueId) -> Option<Error> {
        let sources = self.queues[queue].watch.sources.iter().map(|&(source, _)| source);
        let queues: SmallVec<[QueueId; 4]> = sources.chain([queue]).collect();
        let take = |id| {
            let is_own = id == queue && asker == Asker::Owner;
            self.queues[id].watch.owed.take_if(|(thread, _)| is_own || *thread == this_thread())
        };
        queues.into_iter().map(take).fold(None, Option::or).map(|(_, fault)| fault)
    }
}
