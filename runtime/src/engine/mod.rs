//! The logic that all back ends share: ordering, pooling, loading and faults.
//!
//! One lock guards a device's [`State`]. Work is ordered, queued and noted under it in one step, so the notes always
//! agree with the driver's queues. Compiling, and waiting for work, happen outside it.

mod allocation;
mod faults;
#[cfg(feature = "foreign")]
mod foreign;
mod kernels;
mod order;
mod output;
mod pool;
mod queues;
mod transfer;

pub(crate) use allocation::{Allocation, Lender};
pub(crate) use kernels::Tag;
pub use pool::MemoryStats;
pub(crate) use pool::{ALIGNMENT, BlockId};
pub(crate) use queues::{Point, QueueId};
pub(crate) use transfer::{Step, fill_steps};

use crate::{Ceilings, Error, Properties, Result, driver::Driver, lock, view::View};
use std::sync::{Arc, Mutex, MutexGuard};

/// An open device. Everything that was made on it keeps it alive.
pub(crate) struct Engine {
    pub(crate) driver: Arc<dyn Driver>,
    properties: Properties,
    state: Mutex<State>,
    printer: Mutex<Option<output::Printer>>,
    pub(crate) ceilings: Mutex<Option<Ceilings>>,
    /// Those with bundles. A view's number is one more than its position.
    pub(crate) views: Mutex<Vec<Arc<View>>>,
    /// Held while bundled code is loaded, so that it is loaded once.
    loading: Mutex<()>,
}

/// What a device is doing. Nothing that holds an [`Allocation`] may be dropped while this is locked.
pub(crate) struct State {
    driver: Arc<dyn Driver>,
    pub(crate) queues: queues::Queues,
    pub(crate) pool: pool::Pool,
    pub(crate) kernels: kernels::Kernels,
}

impl Engine {
    pub(crate) fn new(driver: Arc<dyn Driver>) -> Arc<Self> {
        let state = State {
            queues: queues::Queues::new(driver.clone()),
            pool: pool::Pool::new(driver.clone()),
            kernels: kernels::Kernels::default(),
            driver: driver.clone(),
        };
        Arc::new(Self {
            properties: driver.properties().clone(),
            driver,
            state: Mutex::new(state),
            printer: Mutex::default(),
            ceilings: Mutex::default(),
            views: Mutex::default(),
            loading: Mutex::default(),
        })
    }

    #[inline]
    pub(crate) fn properties(&self) -> &Properties {
        &self.properties
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Checks that something of `owner`'s is this device's.
    #[inline]
    pub(crate) fn owns(&self, what: &'static str, owner: &Self) -> Result<()> {
        if std::ptr::eq(self, owner) {
            return Ok(());
        }
        Err(Error::WrongDevice { what, owner: owner.properties.name.clone(), user: self.properties.name.clone() })
    }

    /// Blocks until the work up to some points is done, where an error has nowhere to go.
    pub(crate) fn outwait(&self, points: impl IntoIterator<Item = Point>) {
        if points.into_iter().any(|point| self.wait(point).is_err()) {
            self.lock().queues.finish();
        }
    }

    /// Blocks until the work up to a point is done.
    pub(crate) fn wait(&self, point: Point) -> Result<()> {
        let Some(mark) = self.lock().queues.pending_mark(point)? else { return Ok(()) };
        // SAFETY: a queue's events live as long as the device.
        unsafe { self.driver.sync_event(mark.event) }?;
        self.lock().queues.note_done(Point { tick: mark.tick, ..point });
        Ok(())
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // Errors have nobody to go to, and each thing is released whatever became of the one before.
        self.queues.finish();
        // SAFETY: all work is done, and nothing else of the device is left.
        unsafe {
            self.kernels.unload(&*self.driver);
            self.pool.destroy();
            self.queues.destroy();
        }
    }
}
