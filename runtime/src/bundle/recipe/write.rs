//! Compiles all that a recipe lists, and lays it out as a file.

use super::{
    Built, Recipe,
    listing::Listed,
    refusal,
    variants::{Made, Maker},
};
use crate::{
    Result,
    bundle::{
        Bundle, RELEASE,
        format::{self, Blob, Contents, Details, Entry, Executable},
        layout::Layout,
    },
    variable,
};
use biplane_ir::target::{Isa, Target};
use std::{
    collections::BTreeSet,
    num::NonZero,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

fn append(blobs: &mut Vec<u8>, bytes: &[u8]) -> Blob {
    blobs.extend(bytes);
    Blob { start: (blobs.len() - bytes.len()) as u64, len: bytes.len() as u64 }
}

impl Recipe {
    /// Compiles the bundle. The same recipe and tools give the same bytes.
    pub fn build(&self) -> Result<Built> {
        let (mut blobs, mut notes) = (Vec::new(), BTreeSet::new());
        let mut executables: Vec<_> = Target::supported().filter_map(|target| self.executable(target)).collect();
        for maker in self.make_all()? {
            notes.extend(maker.notes);
            let chip = maker.kernel.call().target.name;
            let Some(executable) = executables.iter_mut().find(|code| code.chip == chip) else { continue };
            executable.formats.extend(maker.made.iter().flat_map(|made| &made.objects).map(|(format, _)| *format));
            biplane_ir::sort::by_key(&mut executable.formats, Clone::clone);
            executable.formats.dedup();
            executable.entries.push(entry(maker.kernel, maker.made, &mut blobs)?);
        }
        let outlines =
            Vec::from_iter(self.kernels.iter().flat_map(|kernel| &kernel.outlines).flat_map(|own| own.to_le_bytes()));
        let attachments =
            self.attachments.iter().map(|(name, bytes)| (&**name, bytes)).chain([(format::OUTLINES, &outlines)]);
        let attachments = attachments.map(|(name, bytes)| (name.into(), append(&mut blobs, bytes)));
        let contents = Contents {
            release: RELEASE.into(),
            listing: self.digest(),
            attachments: attachments.collect(),
            executables,
        };
        // SAFETY: a recipe has just made it.
        let bundle = unsafe { Bundle::from_bytes(format::encode(&contents, &blobs).map_err(refusal)?) }?;
        Ok(Built { bundle, notes: notes.into_iter().collect() })
    }

    fn executable(&self, target: &Target) -> Option<Executable> {
        let cards: Vec<_> = self.cards.iter().filter(|card| card.target == target).map(|card| card.stored()).collect();
        (!cards.is_empty()).then(|| Executable {
            backend: if let Isa::Ptx { .. } = target.isa { "cuda" } else { "hip" }.into(),
            chip: target.name.into(),
            features: target.features().map(|feature| format!("{feature:?}")).collect(),
            formats: Vec::new(),
            plane_width: target.plane_width,
            cards,
            entries: Vec::new(),
        })
    }

    /// On as many threads as cargo has jobs.
    fn make_all(&self) -> Result<Vec<Maker<'_>>> {
        let (next, results) = (AtomicUsize::new(0), Vec::from_iter(self.kernels.iter().map(|_| OnceLock::new())));
        let work = || {
            while let at = next.fetch_add(1, Ordering::Relaxed)
                && let Some(kernel) = self.kernels.get(at)
            {
                let (ptxas, for_simulator) = (self.ptxas.as_ref(), self.for_simulator);
                let mut maker = Maker { kernel, ptxas, for_simulator, made: Vec::new(), notes: Vec::new() };
                if results[at].get_or_init(|| maker.make_all().map(|()| maker)).is_err() {
                    next.store(self.kernels.len(), Ordering::Relaxed);
                }
            }
        };
        let jobs = variable("NUM_JOBS").and_then(|jobs| jobs.to_str()?.parse::<NonZero<usize>>().ok());
        let threads = jobs.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZero::get);
        thread::scope(|scope| (0..threads.min(self.kernels.len())).for_each(|_| drop(scope.spawn(work))));
        results.into_iter().filter_map(OnceLock::into_inner).collect()
    }
}

fn entry(kernel: &Listed, made: Vec<Made>, blobs: &mut Vec<u8>) -> Result<Entry> {
    let mut details = Details { parameters: kernel.parameters.clone(), variants: Vec::new() };
    let layout = Layout::of(&details)?;
    for Made { mut variant, objects, ranges } in made {
        // What could not be read back as it was meant must not be written.
        if layout.interface(&variant)?.ranges != ranges {
            return Err(refusal(format_args!("the format cannot hold the arguments of `{}`", kernel.name)));
        }
        variant.objects = objects.into_iter().map(|(format, bytes)| (format, append(blobs, &bytes))).collect();
        details.variants.push(variant);
    }
    Ok(Entry {
        name: kernel.name.clone(),
        kernel: kernel.call().name.into(),
        fingerprint: kernel.fingerprint,
        block: kernel.call().shape.block,
        details: append(blobs, &details.encode().map_err(refusal)?),
    })
}
