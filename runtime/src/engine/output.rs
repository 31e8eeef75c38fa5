//! Brings what kernels print from a stream's log to the host.

use super::{Engine, QueueId, State, Tag};
use crate::{
    Device, Result,
    compile::{Argument, Variant},
    driver::{Direction, Fill, Place, Transfer},
    lock,
};
use biplane_ir::{
    Access, ParamKind,
    output::{self, Channel},
};
use std::{cell::Cell, ptr, sync::Arc};

const LOG_BYTES: u64 = 8 * output::WORDS as u64;

/// Takes the kernels' output in place of the standard streams.
pub(crate) type Printer = Arc<dyn Fn(Channel, &str) + Send + Sync>;

/// What a queue gets when a kernel that prints first runs on it.
pub(crate) struct Log {
    address: u64,
    /// How many launches have used it since it was emptied.
    launches: Cell<u32>,
}

impl Log {
    fn clearing(address: u64) -> Fill {
        Fill { address, pattern: 0, width: 4, count: LOG_BYTES / 4 }
    }

    /// A launch with the arguments that it prints by.
    #[cold]
    pub(super) fn lend(&self, variant: &Variant) -> Variant {
        let launch = Argument::scalar(self.launches.replace(self.launches.get().saturating_add(1)).into());
        let mut variant = variant.clone();
        variant
            .arguments
            .extend([Argument { kind: ParamKind::Buffer(Access::Write), bits: self.address, ..launch }, launch]);
        variant
    }
}

impl Device {
    /// Gives what this device's kernels print to a function, in place of standard output and standard error.
    ///
    /// It is called by the thread that synchronises with the kernels' stream, or that closes the device.
    pub fn on_print(&self, printer: impl Fn(Channel, &str) + Send + Sync + 'static) {
        let printer: Printer = Arc::new(printer);
        let _before = lock(&self.engine.printer).replace(printer);
    }
}

impl Engine {
    /// Prints what a queue's kernels have.
    pub(super) fn flush(&self, queue: QueueId) -> Result<()> {
        let texts = self.lock().take_output(queue)?;
        for (channel, text) in texts {
            let printer = lock(&self.printer).clone();
            match (printer, channel) {
                (Some(printer), _) => printer(channel, &text),
                // Only the macros reach a test harness's capture.
                (None, Channel::Stdout) => print!("{text}"),
                (None, Channel::Stderr) => eprint!("{text}"),
            }
        }
        Ok(())
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let queues = self.lock().queues.ids();
        queues.for_each(|queue| drop(self.flush(queue)));
    }
}

impl State {
    /// Gives the queue a log, if the kernel needs one.
    #[inline]
    pub(crate) fn provide_log(&mut self, queue: QueueId, tag: Tag) -> Result<()> {
        if !self.kernels.get(tag).compiled.prints.is_empty() && self.queues[queue].log.is_none() {
            let address = self.pool.reserve_for_ever(&mut self.queues, LOG_BYTES)?;
            // SAFETY: the pool keeps the memory as long as the device.
            unsafe { self.queues.fill(queue, Log::clearing(address)) }?;
            self.queues[queue].log = Some(Log { address, launches: Cell::new(0) });
        }
        Ok(())
    }

    /// The same for a launch on another stream, which is not ordered after the clearing of a new log.
    #[inline]
    pub(crate) fn provide_log_now(&mut self, queue: QueueId, tag: Tag) -> Result<()> {
        let had_log = self.queues[queue].log.is_some();
        self.provide_log(queue, tag)?;
        if had_log || self.queues[queue].log.is_none() {
            return Ok(());
        }
        // SAFETY: a queue's stream is alive.
        unsafe { self.driver.sync_stream(self.queues[queue].raw) }
    }

    /// Empties a queue's log. It waits with the device locked, so that no launch comes between reading and clearing.
    fn take_output(&mut self, queue: QueueId) -> Result<Vec<(Channel, String)>> {
        let used = self.queues[queue].log.as_ref().filter(|log| log.launches.get() > 0);
        let (Some(&Log { address: from, .. }), stream) = (used, self.queues[queue].raw) else { return Ok(Vec::new()) };
        let no_room = crate::Error::OutOfHostMemory { requested: LOG_BYTES.into() };
        let to = self.driver.allocate(Place::Host, LOG_BYTES)?.ok_or(no_room)?;
        // SAFETY: both hold a log. The copy is read once it is done, and freed only once the stream is idle.
        let texts = unsafe {
            let copied =
                self.driver.copy(stream, Transfer { direction: Direction::ToHost, to, from, bytes: LOG_BYTES });
            self.driver.sync_stream(stream)?;
            let prints = |tag| Some(&self.kernels.by_tag(tag)?.compiled.prints[..]);
            let texts = copied.map(|()| output::read(&*ptr::with_exposed_provenance(to as usize), prints));
            self.driver.free(Place::Host, to).and(texts)?
        };
        // SAFETY: the pool keeps the memory as long as the device.
        unsafe { self.queues.fill(queue, Log::clearing(from)) }?;
        self.queues[queue].log = Some(Log { address: from, launches: Cell::new(0) });
        Ok(texts)
    }
}
