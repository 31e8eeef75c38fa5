//! An open device.

use crate::{
    Call, Grid, MemoryStats, Properties, Resources, Result, Stream, compile::Variant, driver::Place, engine::Engine,
};
use biplane_ir::target::Target;
use std::{fmt, ops::Deref, sync::Arc};

/// A card, or a simulation of one. Clones share it; it closes when they, and all that was made on it, are gone.
///
/// A device is also a [`Stream`]: each thread that uses it has a queue of its own. So `device.launch(..)` and
/// `device.upload(..)` work from any number of threads, and a function that takes `&Stream` takes `&Device` too.
pub struct Device(pub(crate) Stream);

impl Device {
    pub(crate) fn of(engine: Arc<Engine>) -> Self {
        Self(Stream::of_threads(engine))
    }

    /// What the device is, for choosing kernels. If it [has only a bundle](Self::with_only_bundle), that is the card
    /// which the bundle was made for.
    pub fn properties(&self) -> &Properties {
        self.viewed_properties()
    }

    /// What the device is, whatever bundle it has.
    pub fn own_properties(&self) -> &Properties {
        self.engine.properties()
    }

    /// What its kernels are compiled for.
    pub fn target(&self) -> &'static Target {
        self.properties().target
    }

    /// The number of lanes in a plane.
    pub fn plane_width(&self) -> usize {
        self.target().plane_width as usize
    }

    /// A new stream.
    pub fn stream(&self) -> Result<Stream> {
        self.another()
    }

    /// Waits for the work of every stream and thread, and reports the first fault in any.
    pub fn sync(&self) -> Result<()> {
        self.engine.settle_all()
    }

    /// Compiles and loads the variant that a launch would use, without running it, and says what it takes.
    pub fn resources(&self, grid: Grid, call: Call<'_>) -> Result<Resources> {
        let mut variant = Variant::new(&call, self.target(), grid.within(self.target())?)?;
        if let Some(view) = &self.view {
            view.admit(&mut variant);
        }
        let (state, tag) = self.engine.lock_with(&variant)?;
        state.resources(tag, &variant)
    }

    /// The bytes of the device's memory that no program holds. Idle memory in the pool counts as held.
    pub fn free_bytes(&self) -> Result<u64> {
        self.engine.driver.free_bytes()
    }

    /// What the pool of device memory holds.
    pub fn memory_stats(&self) -> MemoryStats {
        self.engine.lock().pool.stats(Place::Device)
    }

    /// What the pool of pinned host memory holds.
    pub fn pinned_stats(&self) -> MemoryStats {
        self.engine.lock().pool.stats(Place::Host)
    }

    /// Gives the pools' idle memory back to the driver, after waiting for the work that still uses it.
    pub fn trim(&self) -> Result<()> {
        let state = &mut *self.engine.lock();
        [Place::Device, Place::Host].into_iter().try_for_each(|place| state.pool.trim(&mut state.queues, place))
    }
}

impl Deref for Device {
    type Target = Stream;

    #[inline]
    fn deref(&self) -> &Stream {
        &self.0
    }
}

impl Clone for Device {
    fn clone(&self) -> Self {
        self.0.device()
    }
}

/// Whether the two share buffers: whether one is a clone of the other.
impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.engine, &other.engine)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.own_properties().fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
