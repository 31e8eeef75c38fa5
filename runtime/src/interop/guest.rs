//! Launching on streams and memory that are wholly another program's.

use crate::{
    Buffer, Device, Error, Extent, Grid, Result, Stream,
    bundle::{EntryPoint, RawValue},
    compile::Variant,
    driver::RawStream,
    lock,
};
use biplane_ir::report::WORDS;
use rustc_hash::FxHashMap;
use std::{ffi::c_void, fmt, sync::Mutex};

/// How many streams get a fault report of their own. Later ones share one more.
const STREAMS: usize = 1024;

/// Launches [entry points](EntryPoint) on another program's streams and pointers, as that program's own kernels are.
///
/// A launch is one call to the driver, once its kernel is loaded. It allocates nothing, records no event and keeps no
/// hold on the stream, so the stream may be being captured into a graph. Ordering is left to the caller.
pub struct Guest {
    /// For reading and clearing the reports, and for the log of kernels that print.
    own: Stream,
    reports: Mutex<Buffer<[u64; WORDS]>>,
    address: u64,
    /// The position of each stream's report, by its handle.
    positions: Mutex<FxHashMap<usize, usize>>,
}

impl Device {
    /// A [`Guest`] on this device. It allocates and waits, so make it before any capture starts.
    pub fn guest(&self) -> Result<Guest> {
        let own = self.stream()?;
        let reports = own.zeros(STREAMS + 1)?;
        own.sync()?;
        let address = reports.span().part()?.address;
        Ok(Guest { own, reports: Mutex::new(reports), address, positions: Mutex::default() })
    }
}

impl Guest {
    /// Queues the most specialised variant whose facts hold. Each block gets `shared_bytes` for its shared slices.
    ///
    /// # Safety
    ///
    /// - `stream` is one of this card's primary context, or null for the legacy default stream.
    /// - Each buffer is this device's memory until the launch is done, and one that is written overlaps no other.
    /// - The values are as [`EntryPoint::launch`] asks, but for their alignment, which is checked.
    /// - This guest outlives the launch, and any graph that it is captured in.
    /// - Launches with a grid-wide barrier that were given the same `stream` never run at the same time.
    pub unsafe fn launch(
        &self,
        stream: *mut c_void,
        entry: &EntryPoint,
        blocks: impl Extent,
        shared_bytes: u64,
        values: &[RawValue],
    ) -> Result<()> {
        let (engine, stream) = (&self.own.engine, RawStream(stream.expose_provenance()));
        // SAFETY: as the caller says.
        let (view, call) = unsafe { entry.raw_call(engine, shared_bytes, values) }?;
        let target = view.properties.target;
        let mut variant = Variant::without_arguments(&call, target, Grid::new(blocks, entry.block).within(target)?);
        variant.add_arguments(&call)?;
        if variant.shape.is_empty() || !view.admit(&mut variant) {
            return Ok(());
        }
        let position = self.position(stream);
        let (mut state, tag) = engine.lock_to_run(&variant)?;
        // The barrier's counter is in the report.
        if position == STREAMS && state.kernels.get(tag).compiled.cooperative {
            let problem =
                format!("it has a grid-wide barrier, which only the first {STREAMS} streams of a guest can run");
            return Err(Error::Arguments { kernel: variant.name, problem });
        }
        let queue = self.own.queue_in(&mut state)?;
        state.provide_log_now(queue, tag)?;
        let report = self.address + (position * size_of::<[u64; WORDS]>()) as u64;
        // SAFETY: the queue has any log, the report is ours, and the caller vouches for the rest.
        unsafe { state.start_on(stream, report, queue, tag, &variant) }
    }

    fn position(&self, stream: RawStream) -> usize {
        let mut positions = lock(&self.positions);
        match positions.len() {
            STREAMS => positions.get(&stream.0).copied().unwrap_or(STREAMS),
            next => *positions.entry(stream.0).or_insert(next),
        }
    }

    /// Waits for a stream, and reports the first fault in the launches that were given it.
    ///
    /// # Safety
    ///
    /// `stream` is as for [`launch`](Self::launch), and is not being captured.
    pub unsafe fn sync(&self, stream: *mut c_void) -> Result<()> {
        let stream = RawStream(stream.expose_provenance());
        // SAFETY: as the caller says.
        unsafe { self.own.engine.driver.sync_stream(stream) }?;
        self.take_fault([(stream, self.position(stream))])
    }

    /// Reports a fault of any launch that has run, in a replayed graph too; one for each call.
    ///
    /// It waits for none of them, so the caller first waits in its own way.
    pub fn check(&self) -> Result<()> {
        let mut all = Vec::from_iter(lock(&self.positions).iter().map(|(&stream, &at)| (RawStream(stream), at)));
        biplane_ir::sort::by_key(&mut all, |&(_, position)| position);
        all.extend(all.get(STREAMS - 1).map(|&(stream, _)| (stream, STREAMS)));
        self.take_fault(all)
    }

    /// Of streams with the positions of their reports, which rise by one.
    fn take_fault(&self, streams: impl AsRef<[(RawStream, usize)]>) -> Result<()> {
        let (streams, mut reports) = (streams.as_ref(), lock(&self.reports));
        let (first, mut copies) = (streams.first().map_or(0, |own| own.1), vec![[0; WORDS]; streams.len()]);
        self.own.read(&reports.slice(first..first + streams.len()), &mut copies)?;
        for (&(stream, position), report) in streams.iter().zip(&copies) {
            let Some(fault) = self.own.engine.lock().fault_on(stream, report) else { continue };
            self.own.engine.driver.forget_finding(stream);
            self.own.fill(&mut reports.slice_mut(position..=position), [0; WORDS])?;
            return self.own.sync().and(Err(fault));
        }
        Ok(())
    }
}

impl fmt::Debug for Guest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Guest(on {})", self.own.engine.properties().name)
    }
}
