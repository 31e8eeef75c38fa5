//! A bundle on a device: which of its chips, entries, variants and objects a launch gets.

use super::{
    Bundle, ObjectFormat, RELEASE,
    format::{self, Entry, Executable, damaged},
    layout::Layout,
    listed,
};
use crate::{
    DeviceKind, Error, Properties, Result,
    compile::{Code, Compiled, FROM_BUNDLES, Form, Variant},
    lock,
};
use biplane_ir::{
    Specialization,
    target::{Isa, Target},
};
use rustc_hash::FxHashMap;
use std::sync::{Mutex, atomic::Ordering};

/// How launches use a bundle.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    OrCompiled,
    Only,
    /// A call has no source. Its one compile-time word is the position of its entry.
    ByName,
}

pub(crate) struct Shipment {
    bundle: Bundle,
    mode: Mode,
    pub(super) executable: usize,
    /// By a call's function, block size and compile-time words.
    fingerprints: Mutex<FxHashMap<Vec<u64>, u128>>,
}

/// The variant that a launch gets.
pub(crate) struct Choice<'a> {
    bundle: &'a Bundle,
    entry: &'a Entry,
    /// Of the entry, and of the variant in it.
    positions: [usize; 2],
    layout: Layout,
    variant: format::Variant,
}

impl Bundle {
    /// The position and target of the best code for a device: its own chip's, or else portable PTX for an older one.
    pub(super) fn executable_for(&self, device: &Properties, may_be_older: bool) -> Result<(usize, &'static Target)> {
        let (own, all) = (device.target, &self.0.contents.executables);
        let rank = |target: &Target| match (target.isa, own.isa) {
            _ if target == own => Some((true, u32::MAX)),
            // An older chip may have more shared memory than this one, and its kernels may count on that.
            (Isa::Ptx { capability, portable: true }, Isa::Ptx { capability: has, .. }) if may_be_older => {
                (capability < has).then_some((target.max_shared_bytes <= own.max_shared_bytes, capability))
            }
            _ => None,
        };
        let known = all.iter().enumerate().filter_map(|(position, code)| Some((position, Target::named(&code.chip)?)));
        let best = known.filter(|(_, target)| rank(target).is_some()).max_by_key(|(_, target)| rank(target));
        best.ok_or_else(|| {
            let has = listed(all.iter().map(|code| &code.chip));
            Error::WrongChip { device: device.name.clone(), target: own, has }
        })
    }
}

impl Shipment {
    /// Also gives what operations are to plan for.
    pub(crate) fn new(bundle: &Bundle, mode: Mode, device: &Properties) -> Result<(Self, Properties)> {
        let (executable, target) = bundle.executable_for(device, mode != Mode::OrCompiled)?;
        let shipment = Self { bundle: bundle.clone(), mode, executable, fingerprints: Mutex::default() };
        let distance = |card: &&format::Card| (card.model != device.model, card.processors.abs_diff(device.processors));
        let mut properties = Properties { target, ..device.clone() };
        if let Some(card) = shipment.code().cards.iter().min_by_key(distance).filter(|_| mode == Mode::Only) {
            card.describe(&mut properties, format!("bundle {:032x}", bundle.0.checksum));
        }
        let has_modules = shipment.code().formats.contains(&ObjectFormat::Bitcode);
        if device.kind == DeviceKind::Simulator && mode != Mode::OrCompiled && !has_modules {
            return Err(format::refusal("it has no LLVM modules for the simulator; `Recipe::for_simulator` adds them"));
        }
        Ok((shipment, properties))
    }

    #[inline]
    pub(crate) fn is(&self, bundle: &Bundle, mode: Mode) -> bool {
        (self.bundle.0.checksum, self.mode) == (bundle.0.checksum, mode)
    }

    pub(crate) fn bundle(&self) -> &Bundle {
        &self.bundle
    }

    #[inline]
    pub(crate) fn may_compile(&self) -> bool {
        self.mode == Mode::OrCompiled
    }

    fn code(&self) -> &Executable {
        &self.bundle.0.contents.executables[self.executable]
    }

    /// The most specialised variant whose facts hold.
    pub(crate) fn choose(&self, call: &Variant, form: Form) -> Result<Choice<'_>> {
        // The simulator knows only this release's modules.
        let can_simulate = self.bundle.0.contents.release == RELEASE;
        let is_usable = |format| {
            if form == Form::Object {
                format != ObjectFormat::Bitcode
            } else {
                can_simulate && format == ObjectFormat::Bitcode
            }
        };
        let (launch, mut best, mut unmet) = (call.specialization(), None, Vec::new());
        for (position, entry) in self.entries(call)? {
            let mut details = self.bundle.details(entry)?;
            let layout = Layout::of(&details)?;
            call.check(layout.arguments())?;
            details.variants.iter_mut().for_each(|variant| variant.objects.retain(|&(format, _)| is_usable(format)));
            for (index, variant) in details.variants.into_iter().enumerate() {
                if variant.objects.is_empty() || call.cautious && !variant.precondition.is_empty() {
                    continue;
                }
                match fit(&variant, &layout, &launch)? {
                    Err(assumption) => unmet.push(assumption),
                    Ok(rank) if best.as_ref().is_some_and(|(most, _)| *most >= rank) => {}
                    Ok(rank) => {
                        let (bundle, positions, layout) = (&self.bundle, [position, index], layout.clone());
                        best = Some((rank, Choice { bundle, entry, positions, layout, variant }));
                    }
                }
            }
        }
        best.map(|(_, choice)| choice).ok_or_else(|| {
            let release = &self.bundle.0.contents.release;
            missing(
                call,
                match unmet.is_empty() {
                    true => format!("this device can run none of its objects, which are from Biplane {release}"),
                    false => format!("each variant assumes what this launch lacks: {}", listed(unmet)),
                },
            )
        })
    }

    /// Those of the call's kernel, with their positions: at least one.
    fn entries(&self, call: &Variant) -> Result<Vec<(usize, &Entry)>> {
        let all = &self.code().entries;
        let mut entries: Vec<_> = all.iter().enumerate().collect();
        if self.mode == Mode::ByName {
            entries.retain(|&(position, _)| call.comptime[..] == [position as u64]);
            return Ok(entries);
        }
        entries.retain(|(_, entry)| entry.kernel == call.name);
        if entries.is_empty() {
            return Err(missing(call, format!("the bundle has {}", listed(all.iter().map(|entry| &entry.kernel)))));
        }
        let block = call.shape.block;
        if entries.iter().all(|(_, entry)| entry.block != block) {
            let blocks = listed(entries.iter().map(|(_, entry)| format!("{:?}", entry.block)));
            return Err(missing(call, format!("the bundle has it for blocks of {blocks}, and not of {block:?}")));
        }
        entries.retain(|(_, entry)| entry.block == block);
        // An operation may try hundreds of schedules, and building each would be a stall.
        let (count, fingerprint) = (entries.len(), self.may_have(call).then(|| self.fingerprint(call)).transpose()?);
        entries.retain(|(_, entry)| Some(entry.fingerprint) == fingerprint);
        if entries.is_empty() {
            let release = &self.bundle.0.contents.release;
            let problem = format!(
                "the bundle has {count} of that name and block size, from Biplane {release}, but none with this code. \
                 Either the bundle is stale, or these generic arguments, closures or `#[comptime]` values were not listed"
            );
            return Err(missing(call, problem));
        }
        Ok(entries)
    }

    fn may_have(&self, call: &Variant) -> bool {
        let outlines = self.bundle.attachment(format::OUTLINES);
        outlines.is_none_or(|outlines| outlines.as_chunks().0.contains(&call.outline().to_le_bytes()))
    }

    fn fingerprint(&self, call: &Variant) -> Result<u128> {
        let head = [call.build as usize as u64].into_iter().chain(call.shape.block.map(u64::from));
        let key: Vec<_> = head.chain(call.comptime.iter().copied()).collect();
        if let Some(&known) = lock(&self.fingerprints).get(&key) {
            return Ok(known);
        }
        let (fingerprint, ()) = call.identify(|_| ())?;
        lock(&self.fingerprints).insert(key, fingerprint);
        Ok(fingerprint)
    }
}

fn missing(call: &Variant, problem: String) -> Error {
    Error::NotBundled { kernel: call.name.into(), target: call.target, problem }
}

/// How much a variant assumes, if the launch has all that; else the first thing that it lacks.
fn fit(variant: &format::Variant, layout: &Layout, launch: &Specialization) -> Result<Result<i64, String>> {
    if variant.facts.len() != launch.facts.len() {
        return Err(damaged("a variant's facts do not match its arguments"));
    }
    let mut rank = 0;
    for ((assumed, has), (name, _)) in variant.facts.iter().zip(&launch.facts).zip(layout.arguments()) {
        let assumed = assumed.read().map_err(damaged)?;
        if has.trailing_zeros < assumed.trailing_zeros {
            let multiple = 2_u64.saturating_pow(assumed.trailing_zeros.into());
            return Ok(Err(format!("`{name}` is a multiple of {multiple}")));
        }
        if let Some(greatest) = assumed.magnitude.greatest().filter(|_| has.magnitude > assumed.magnitude) {
            return Ok(Err(format!("`{name}` is from {} to {greatest}", u8::from(greatest == 1))));
        }
        rank += i64::from(assumed.trailing_zeros) - assumed.magnitude as i64;
    }
    for (most, has) in variant.max_blocks.into_iter().zip(launch.geometry.max_blocks) {
        if has > most {
            return Ok(Err(format!("the grid is like those of at most {:?} blocks", variant.max_blocks)));
        }
        rank += i64::from(has == most);
    }
    Ok(Ok(2 * rank + i64::from(!variant.precondition.is_empty())))
}

impl format::Card {
    /// Makes a device look like this card. The driver's name keeps what was planned or tuned for others apart.
    pub(super) fn describe(&self, device: &mut Properties, driver: String) {
        (device.model, device.driver) = (self.model.clone(), driver);
        (device.processors, device.threads_per_processor) = (self.processors, self.threads_per_processor);
        (device.memory_bytes, device.cache_bytes) = (self.memory_bytes, self.cache_bytes);
    }
}

impl Choice<'_> {
    /// Tells it from the others for its chip.
    pub(crate) fn number(&self) -> u64 {
        (self.positions[0] as u64) << 32 | self.positions[1] as u64
    }

    /// Offers its objects, the best first, until one loads: a cubin is refused by a newer card or an older driver.
    pub(crate) fn load<T>(&self, call: &Variant, mut load: impl FnMut(Compiled) -> Result<T>) -> Result<T> {
        let mut outcome = Err(damaged(format_args!("`{}` has no objects", self.entry.name)));
        for &(format, blob) in &self.variant.objects {
            let (interface, bytes) = (self.layout.interface(&self.variant)?, self.bundle.blob(blob)?);
            let code = match format {
                #[cfg(feature = "jit")]
                ObjectFormat::Bitcode => Code::of_bitcode(call, &self.entry.kernel, bytes)?,
                _ => Code::object(self.variant.symbol.as_bytes(), bytes),
            };
            outcome = load(Compiled { name: call.name, code, interface });
            if outcome.is_ok() {
                FROM_BUNDLES.fetch_add(1, Ordering::Relaxed);
                break;
            }
        }
        outcome
    }
}
