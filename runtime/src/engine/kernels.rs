//! The kernels that a device has loaded, and launching them.

use super::{BlockId, Engine, QueueId, State};
use crate::{
    Call, DeviceKind, Error, Resources, Result,
    bundle::Choice,
    call::Arg,
    compile::{self, Compiled, Form, Packed, Slot, Variant},
    driver::{Driver, Launch, RawKernel, RawStream},
    grid::Shape,
    lock,
    view::View,
};
use biplane_ir::Access;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::{Arc, MutexGuard};

/// A loaded kernel's number, which it leaves in its fault reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tag(u32);

pub(crate) struct Loaded {
    pub(crate) compiled: Arc<Compiled>,
    pub(crate) raw: RawKernel,
    tag: Tag,
    /// Whether a synchronisation must look for its faults.
    pub(crate) can_fault: bool,
    /// If its blocks must all be resident: the shared memory of the latest launch, and the most blocks with so much.
    resident_blocks: Option<(u64, u64)>,
    /// Keeps the variant there for other devices.
    _slot: Option<Arc<Slot>>,
}

#[derive(Default)]
pub(crate) struct Kernels {
    loaded: Vec<Loaded>,
    tags: FxHashMap<Box<[u64]>, Tag>,
}

impl Loaded {
    pub(crate) fn pack(&self, variant: &Variant, report: u64, driver: &dyn Driver) -> Result<Packed> {
        let mut packed = Packed::new();
        self.pack_into(variant, report, driver, &mut packed).map(|()| packed)
    }

    #[inline(always)]
    fn pack_into(&self, variant: &Variant, report: u64, driver: &dyn Driver, packed: &mut Packed) -> Result<()> {
        let (ranges, tensor_maps) = (&self.compiled.ranges, &self.compiled.tensor_maps);
        variant.pack(ranges, report, self.tag.0, packed);
        for (map, range) in tensor_maps.iter().zip(&ranges[ranges.len() - 2 - tensor_maps.len()..]) {
            let tensor = variant.with_values(|launch| map.resolve(launch, report)).map_err(|error| {
                let problem = format!("in `{}`, {error}", self.compiled.names[map.buffer()]);
                Error::Arguments { kernel: variant.name, problem }
            })?;
            packed[range.clone()].copy_from_slice(&driver.encode_tensor_map(&tensor)?);
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn launch<'a>(&'a self, variant: &Variant, arguments: &'a [u8]) -> Launch<'a> {
        Launch {
            kernel: self.raw,
            shape: variant.shape,
            shared_bytes: self.compiled.launch_shared_bytes(variant),
            arguments,
            ranges: self.compiled.parameters(),
            cooperative: self.compiled.cooperative,
            starts_early: false,
        }
    }
}

impl Kernels {
    #[inline]
    pub(crate) fn get(&self, tag: Tag) -> &Loaded {
        &self.loaded[tag.0 as usize]
    }

    pub(super) fn find(&self, key: &[u64]) -> Option<Tag> {
        self.tags.get(key).copied()
    }

    /// Lets another key find a kernel.
    pub(super) fn alias(&mut self, key: &[u64], tag: Tag) {
        self.tags.insert(key.into(), tag);
    }

    pub(super) fn by_tag(&self, reported: u32) -> Option<&Loaded> {
        self.loaded.get(reported as usize)
    }

    /// # Safety
    ///
    /// All work is done, and no kernel is used again.
    pub(super) unsafe fn unload(&mut self, driver: &dyn Driver) {
        for kernel in self.loaded.drain(..).rev().filter(|kernel| kernel.compiled.owns_module()) {
            // SAFETY: each is unloaded once.
            let _ = unsafe { driver.unload(kernel.raw) };
        }
    }
}

impl Engine {
    /// What a call does to which blocks, if they are all this device's.
    #[inline]
    pub(crate) fn accesses(&self, call: &Call<'_>) -> Result<SmallVec<[(BlockId, Access); 12]>> {
        let mut accesses = SmallVec::new();
        for arg in &call.args {
            if let Arg::Slice(span, access) = arg {
                self.owns("buffer", &span.allocation.engine)?;
                accesses.push((span.allocation.block, *access));
            }
        }
        Ok(accesses)
    }

    /// Locks the device, with a variant loaded that can run its grid.
    #[inline]
    pub(crate) fn lock_to_run(&self, variant: &Variant) -> Result<(MutexGuard<'_, State>, Tag)> {
        let (mut state, tag) = self.lock_with(variant)?;
        let kernel = state.kernels.get(tag);
        let (along_x, cluster) = (variant.shape.blocks[0], kernel.compiled.cluster);
        if cluster > 1 && !along_x.is_multiple_of(cluster) {
            let problem = format!("it runs in clusters of {cluster} blocks along x, but the launch has {along_x}");
            return Err(Error::Arguments { kernel: variant.name, problem });
        }
        if !kernel.compiled.cooperative {
            return Ok((state, tag));
        }
        let limit = match kernel.resident_blocks {
            _ if !self.properties.cooperative => 0,
            Some((shared_bytes, limit)) if shared_bytes == variant.shared_bytes => limit,
            _ => state.resources(tag, variant)?.resident_blocks,
        };
        state.kernels.loaded[tag.0 as usize].resident_blocks = Some((variant.shared_bytes, limit));
        let blocks = variant.shape.blocks.into_iter().map(u64::from).product();
        if blocks > limit {
            return Err(Error::NotResident {
                kernel: variant.name,
                blocks,
                limit,
                device: self.properties.name.clone(),
            });
        }
        Ok((state, tag))
    }

    /// Locks the device, with a variant loaded.
    #[inline]
    pub(crate) fn lock_with(&self, variant: &Variant) -> Result<(MutexGuard<'_, State>, Tag)> {
        let (state, tag) = self.lock_with_exactly(variant)?;
        let compiled = &state.kernels.get(tag).compiled;
        variant.check_shared(compiled.shared_bytes)?;
        if compiled.admits(variant) {
            return Ok((state, tag));
        }
        drop(state);
        let (state, tag) = self.lock_with_exactly(&Variant { cautious: true, ..variant.clone() })?;
        variant.check_shared(state.kernels.get(tag).compiled.shared_bytes).map(|()| (state, tag))
    }

    #[inline]
    fn lock_with_exactly(&self, variant: &Variant) -> Result<(MutexGuard<'_, State>, Tag)> {
        let mut key = compile::Key::new();
        variant.write_key(&mut key);
        let state = self.lock();
        if let Some(&tag) = state.kernels.tags.get(&key[..]) {
            return Ok((state, tag));
        }
        drop(state);
        let tag = self.load(variant, &key)?;
        Ok((self.lock(), tag))
    }

    #[cold]
    fn load(&self, variant: &Variant, key: &[u64]) -> Result<Tag> {
        #[cfg(feature = "foreign")]
        if let Some(kernel) = &variant.foreign {
            return self.load_foreign(variant, key, kernel);
        }
        let view = self.numbered_view(variant.view);
        let Some(shipment) = view.as_deref().and_then(View::shipment) else { return self.load_compiled(variant, key) };
        match shipment.choose(variant, self.form()) {
            Err(Error::NotBundled { .. } | Error::Compile { .. }) if shipment.may_compile() => {
                self.load_compiled(variant, key)
            }
            choice => self.load_bundled(variant, key, &choice?),
        }
    }

    fn form(&self) -> Form {
        if self.properties.kind == DeviceKind::Simulator { Form::Simulated } else { Form::Object }
    }

    fn load_bundled(&self, variant: &Variant, key: &[u64], choice: &Choice<'_>) -> Result<Tag> {
        // Launches with many sets of facts may share the code. No launch's key starts with zero.
        let (shared_key, _loading) = ([0, variant.view.into(), choice.number()], lock(&self.loading));
        let known = self.lock().kernels.find(&shared_key);
        let tag = match known {
            Some(tag) => tag,
            None => choice.load(variant, |compiled| self.install(Arc::new(compiled), None, &shared_key))?,
        };
        self.lock().kernels.alias(key, tag);
        Ok(tag)
    }

    #[cfg(feature = "jit")]
    fn load_compiled(&self, variant: &Variant, key: &[u64]) -> Result<Tag> {
        let slot = compile::slot(variant, self.form());
        let mut held = lock(&slot);
        if let Some(&tag) = self.lock().kernels.tags.get(key) {
            return Ok(tag);
        }
        let compiled = match &*held {
            Some(compiled) => compiled.clone(),
            None => held.insert(Arc::new(compile::compile(variant, self.form())?)).clone(),
        };
        self.install(compiled, Some(slot.clone()), key)
    }

    #[cfg(not(feature = "jit"))]
    fn load_compiled(&self, variant: &Variant, _: &[u64]) -> Result<Tag> {
        let problem = "this program has no compiler, and the launch was not on a stream from `with_bundle`".into();
        Err(Error::NotBundled { kernel: variant.name.into(), target: variant.target, problem })
    }

    /// Hands code to the driver.
    fn install(&self, compiled: Arc<Compiled>, slot: Option<Arc<Slot>>, key: &[u64]) -> Result<Tag> {
        crate::trace::span!(DEBUG, "load", kernel = compiled.name);
        // SAFETY: `Loaded` keeps `compiled` until the kernel is unloaded.
        let raw = unsafe { self.driver.load(&compiled) }?;
        Ok(self.keep(compiled, raw, slot, key))
    }

    /// Keeps a loaded kernel until the device closes.
    pub(super) fn keep(&self, compiled: Arc<Compiled>, raw: RawKernel, slot: Option<Arc<Slot>>, key: &[u64]) -> Tag {
        let can_fault = self.form() == Form::Simulated || !compiled.messages.is_empty();
        let kernels = &mut self.lock().kernels;
        let tag = Tag(kernels.loaded.len() as u32);
        kernels.loaded.push(Loaded { compiled, raw, tag, can_fault, resident_blocks: None, _slot: slot });
        kernels.alias(key, tag);
        tag
    }
}

impl State {
    /// What a launch of a variant, with its tag, takes of the device.
    pub(crate) fn resources(&self, tag: Tag, variant: &Variant) -> Result<Resources> {
        let kernel = self.kernels.get(tag);
        let (blocks, shared_bytes) = (kernel.compiled.cluster, kernel.compiled.launch_shared_bytes(variant));
        // SAFETY: the kernel stays loaded as long as the device.
        let mut resources = unsafe { self.driver.resources(kernel.raw, variant.shape.threads(), shared_bytes) }?;
        let cluster = Shape { blocks: [blocks, 1, 1], ..variant.shape };
        if blocks > 1
            // SAFETY: likewise.
            && let Some(count) = unsafe { self.driver.resident_clusters(kernel.raw, cluster, shared_bytes) }?
        {
            resources.resident_blocks = u64::from(count) * u64::from(blocks);
        }
        Ok(resources)
    }

    /// Queues a launch.
    ///
    /// # Safety
    ///
    /// `tag` is the variant's, and `accesses` cover the variant's buffers, which are alive.
    #[inline]
    pub(crate) unsafe fn launch(
        &mut self,
        queue: QueueId,
        tag: Tag,
        variant: &Variant,
        accesses: &[(BlockId, Access)],
    ) -> Result<()> {
        self.provide_log(queue, tag)?;
        self.order(queue, accesses)?;
        // SAFETY: the note below keeps the blocks alive, and the caller vouches for the rest.
        let outcome = unsafe { self.start(queue, tag, variant) };
        let end = self.note(queue, accesses);
        if self.kernels.get(tag).can_fault {
            self.queues[queue].watch.note_risk(end);
        }
        outcome
    }

    /// Hands a launch to the driver.
    ///
    /// # Safety
    ///
    /// `tag` is the variant's, the queue has any log that it needs, and the caller orders and notes the accesses to its buffers.
    #[inline]
    pub(crate) unsafe fn start(&self, queue: QueueId, tag: Tag, variant: &Variant) -> Result<()> {
        // SAFETY: the stream and the report are the queue's, and the caller vouches for the rest.
        unsafe { self.start_on(self.queues[queue].raw, self.queues[queue].watch.report, queue, tag, variant) }
    }

    /// The same with any stream and fault report. Only the log is the queue's.
    ///
    /// # Safety
    ///
    /// As for [`start`](Self::start), and those two are this device's.
    #[inline(always)]
    pub(crate) unsafe fn start_on(
        &self,
        stream: RawStream,
        report: u64,
        queue: QueueId,
        tag: Tag,
        variant: &Variant,
    ) -> Result<()> {
        if variant.shape.is_empty() {
            return Ok(());
        }
        let (kernel, queue) = (self.kernels.get(tag), &self.queues[queue]);
        let mut arguments = Packed::new();
        match &queue.log {
            Some(log) if !kernel.compiled.prints.is_empty() => {
                kernel.pack_into(&log.lend(variant), report, &*self.driver, &mut arguments)?
            }
            _ => kernel.pack_into(variant, report, &*self.driver, &mut arguments)?,
        }
        // SAFETY: the arguments were checked against the kernel when it was compiled.
        unsafe { self.driver.launch(stream, kernel.launch(variant, &arguments)) }
    }
}
