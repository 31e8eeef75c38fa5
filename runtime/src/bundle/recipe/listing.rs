//! A device that notes launches and runs none, and the kernels that come of its notes.

use super::{Card, refusal};
use crate::{
    Device, DeviceKind, Result, Simulation,
    bundle::format::Parameter,
    compile::{Key, Variant},
    lock,
    view::{Purpose, View},
};
use biplane_ir::{Access, Kernel, Op, ParamKind, asynchronous::AsyncOp, contains, stored};
use rustc_hash::FxHashMap;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

pub(crate) struct Listing {
    attachments: BTreeMap<String, Vec<u8>>,
    keeping: Keeping,
    /// In order, and their positions by their keys.
    launches: Mutex<(Vec<Variant>, FxHashMap<Key, usize>)>,
}

/// What becomes of launches of one kernel whose arguments have different facts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keeping {
    EachLaunch,
    /// The same, for an entry point that has a name of its own, and so nothing to fall back on.
    OneKernel,
    WhatIsCommon,
}

/// One instance of a kernel for one target and block size, with a launch for each set of facts that it was given.
pub(super) struct Listed {
    pub name: String,
    pub fingerprint: u128,
    /// Several, if some compile-time values make no difference to it.
    pub outlines: BTreeSet<u128>,
    pub parameters: Vec<(String, Parameter)>,
    /// Whether its code for the simulator differs from that for a card.
    pub knows_simulator: bool,
    /// Whether it starts copies of its own, which are many times slower from memory that may be misaligned.
    pub starts_copies: bool,
    /// At least one.
    pub samples: Vec<Variant>,
}

impl Listing {
    pub(super) fn new(attachments: BTreeMap<String, Vec<u8>>, keeping: Keeping) -> Arc<Self> {
        Arc::new(Self { attachments, keeping, launches: Mutex::default() })
    }

    /// A device that looks like a card. Its memory is the simulator's.
    pub(super) fn device(self: &Arc<Self>, card: &Card) -> Result<Device> {
        static LISTINGS: AtomicU64 = AtomicU64::new(0);
        let simulation = Simulation { memory_bytes: card.memory_bytes, ..Simulation::default() };
        let device = Device::simulated(card.target, simulation)?;
        let mut properties = device.properties().clone();
        card.stored().describe(&mut properties, format!("listing {}", LISTINGS.fetch_add(1, Ordering::Relaxed)));
        (properties.name, properties.kind) = (format!("listing:{}", card.target), DeviceKind::StandIn);
        Ok(Device(device.viewed(Some(Arc::new(View { properties, purpose: Purpose::Listing(self.clone()) })))))
    }

    pub(crate) fn wants_fallbacks(&self) -> bool {
        self.keeping != Keeping::OneKernel
    }

    pub(crate) fn attachment(&self, name: &str) -> Option<&[u8]> {
        self.attachments.get(name).map(Vec::as_slice)
    }

    #[cold]
    pub(crate) fn note(&self, variant: &Variant) {
        if variant.is_foreign() {
            return;
        }
        let (mut key, (launches, positions)) = (Key::new(), &mut *lock(&self.launches));
        variant.write_key(&mut key);
        if self.keeping == Keeping::WhatIsCommon {
            // A key ends with a word for each argument.
            key.truncate(key.len() - variant.arguments.len());
        }
        let position = *positions.entry(key).or_insert_with(|| {
            launches.push(variant.clone());
            launches.len() - 1
        });
        for (known, new) in launches[position].arguments.iter_mut().zip(&variant.arguments) {
            known.facts = known.facts.in_common_with(new.facts);
        }
    }

    /// The kernel of each launch that was noted.
    pub(super) fn kernels(&self) -> Result<Vec<Listed>> {
        let kernel = |sample: Variant| {
            let (fingerprint, (parameters, knows_simulator, starts_copies)) = sample.identify(|kernel| {
                let asks = contains(&kernel.body, &|inst| matches!(inst.op, Op::IsSimulated));
                let copies = contains(&kernel.body, &|inst| matches!(inst.op, Op::Async(AsyncOp::Copy { .. })));
                (parameters(kernel), asks, copies)
            })?;
            let (name, outlines, samples) = (sample.name.into(), [sample.outline()].into(), vec![sample]);
            Ok(Listed { name, fingerprint, outlines, parameters: parameters?, knows_simulator, starts_copies, samples })
        };
        std::mem::take(&mut *lock(&self.launches)).0.into_iter().map(kernel).collect()
    }
}

/// The kernel's parameters fit a call's arguments, so each buffer is followed by its length.
fn parameters(kernel: &Kernel) -> Result<Vec<(String, Parameter)>> {
    let (mut params, mut all) = (kernel.params.iter(), Vec::new());
    while let Some(param) = params.next() {
        let parameter = match param.kind {
            ParamKind::Scalar(scalar) => Parameter::Constant(stored::Type::of(scalar).map_err(refusal)?),
            kind => {
                params.next();
                let is_read_only = kind == ParamKind::Buffer(Access::Read);
                Parameter::Binding { is_read_only, element_bytes: param.element_bytes }
            }
        };
        all.push((param.name.clone(), parameter));
    }
    Ok(all)
}

impl Listed {
    /// Its first launch.
    pub(super) fn call(&self) -> &Variant {
        &self.samples[0]
    }

    /// Adds it to a list, or its launches to the same kernel there.
    pub(super) fn join(self, all: &mut Vec<Self>) {
        // A fingerprint covers the target and the block size.
        let is_same = |other: &&mut Self| {
            (other.fingerprint, &other.name, other.call().name) == (self.fingerprint, &self.name, self.call().name)
        };
        let Some(same) = all.iter_mut().find(is_same) else { return all.push(self) };
        same.outlines.extend(self.outlines);
        for sample in self.samples {
            if same.samples.iter().all(|known| known.specialization() != sample.specialization()) {
                same.samples.push(sample);
            }
        }
    }
}
