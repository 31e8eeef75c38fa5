//! Queues of work, and launching on them.

use crate::{
    Call, Device, Error, Graph, Grid, Properties, Result,
    compile::Variant,
    engine::{Engine, QueueId, State},
    lock,
    view::View,
};
use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard},
};

/// A queue of work on a device. Its work runs in order, and may overlap that of other streams.
///
/// Work that shares a buffer is ordered across streams without help. A [`Device`] is itself a stream: the calling
/// thread's. Dropping a stream neither waits for its work nor cancels it.
pub struct Stream {
    pub(crate) engine: Arc<Engine>,
    route: Route,
    pub(crate) view: Option<Arc<View>>,
}

/// Where a stream's work goes.
enum Route {
    /// To the calling thread's queue.
    Thread,
    Claimed(Claim),
    Captured(Arc<Mutex<Graph>>),
}

#[derive(Clone)]
struct Claim {
    queue: QueueId,
    /// The queue is this stream's while this lives.
    _token: Arc<()>,
    /// Whether the work goes to a stream that the user has lent.
    is_lent: bool,
}

impl Stream {
    pub(crate) fn of_threads(engine: Arc<Engine>) -> Self {
        Self { engine, route: Route::Thread, view: None }
    }

    pub(crate) fn capturing(&self, graph: Arc<Mutex<Graph>>) -> Self {
        Self { engine: self.engine.clone(), route: Route::Captured(graph), view: self.view.clone() }
    }

    /// The same queue, with another view of the device.
    pub(crate) fn viewed(&self, view: Option<Arc<View>>) -> Self {
        let route = match &self.route {
            Route::Thread => Route::Thread,
            Route::Claimed(claim) => Route::Claimed(Claim { is_lent: false, ..claim.clone() }),
            Route::Captured(graph) => Route::Captured(graph.clone()),
        };
        Self { engine: self.engine.clone(), route, view }
    }

    #[inline]
    pub(crate) fn viewed_properties(&self) -> &Properties {
        self.view.as_ref().map_or(self.engine.properties(), |view| &view.properties)
    }

    /// The graph that work is added to, if this stream runs none.
    #[inline]
    pub(crate) fn captured(&self) -> Option<MutexGuard<'_, Graph>> {
        if let Route::Captured(graph) = &self.route { Some(lock(graph)) } else { None }
    }

    /// A new queue, with the same view of the device.
    pub(crate) fn another(&self) -> Result<Self> {
        let (engine, token) = (&self.engine, Arc::new(()));
        let queue = engine.lock().claim_queue(Arc::downgrade(&token))?;
        let route = Route::Claimed(Claim { queue, _token: token, is_lent: false });
        Ok(Self { engine: engine.clone(), route, view: self.view.clone() })
    }

    /// A stream whose work goes to `raw`.
    ///
    /// # Safety
    ///
    /// `raw` is a stream of this device, and outlives the result.
    pub(crate) unsafe fn lent(&self, raw: crate::driver::RawStream) -> Result<Self> {
        let mut stream = self.another()?;
        if let Route::Claimed(claim) = &mut stream.route {
            // SAFETY: dropping the result redirects the queue back.
            unsafe { self.engine.lock().queues.redirect(claim.queue, Some(raw)) }?;
            claim.is_lent = true;
        }
        Ok(stream)
    }

    #[inline]
    pub(crate) fn queue_in(&self, state: &mut State) -> Result<QueueId> {
        match &self.route {
            Route::Thread => state.thread_queue(),
            Route::Claimed(claim) => Ok(claim.queue),
            Route::Captured(_) => Err(Error::NotCapturable),
        }
    }

    /// The queue that will probably be the first to use memory which this stream allocates.
    #[inline]
    pub(crate) fn likely_queue_in(&self, state: &mut State) -> Result<QueueId> {
        if let Route::Claimed(claim) = &self.route { Ok(claim.queue) } else { state.thread_queue() }
    }

    #[inline]
    pub(crate) fn lock(&self) -> Result<(MutexGuard<'_, State>, QueueId)> {
        let mut state = self.engine.lock();
        let queue = self.queue_in(&mut state)?;
        Ok((state, queue))
    }

    pub(crate) fn queue(&self) -> Result<QueueId> {
        Ok(self.lock()?.1)
    }

    /// The device that runs the work.
    pub fn device(&self) -> Device {
        Device(Self { engine: self.engine.clone(), route: Route::Thread, view: self.view.clone() })
    }

    /// Queues a kernel. The first launch of each variant compiles it, unless [a bundle](Self::with_bundle) has it.
    ///
    /// A fault while it runs is reported by the next synchronisation that depends on it.
    pub fn launch(&self, grid: Grid, call: Call<'_>) -> Result<()> {
        crate::trace::span!(TRACE, "launch", kernel = call.name, blocks = ?grid.blocks(), block = ?grid.block());
        if let Some(mut graph) = self.captured() {
            return graph.launch_in(self.view.as_deref(), grid, call).map(drop);
        }
        let target = self.viewed_properties().target;
        let mut variant = Variant::without_arguments(&call, target, grid.within(target)?);
        variant.add_arguments(&call)?;
        let accesses = self.engine.accesses(&call)?;
        if variant.shape.is_empty() || self.view.as_ref().is_some_and(|view| !view.admit(&mut variant)) {
            return Ok(());
        }
        let (mut state, tag) = self.engine.lock_to_run(&variant)?;
        let queue = self.queue_in(&mut state)?;
        // SAFETY: all three come from the call, which still borrows its buffers.
        unsafe { state.launch(queue, tag, &variant, &accesses) }
    }

    /// Waits for this stream's work. Reports the first fault in it, or in the work whose results it used.
    pub fn sync(&self) -> Result<()> {
        self.engine.settle(self.queue()?)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Route::Claimed(Claim { queue, is_lent: true, .. }) = self.route {
            // SAFETY: nothing is lent. If the driver can neither order nor wait, no work is running.
            let _ = unsafe { self.engine.lock().queues.redirect(queue, None) };
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream(on {})", self.engine.properties().name)
    }
}
