//! Listing kernels, and making a bundle of them.

mod card;
mod facts;
mod listing;
mod ptxas;
mod sizes;
mod variants;
mod write;

pub use card::Card;
pub(crate) use listing::Listing;
pub use sizes::sizes;

use super::{Bundle, RELEASE, format, listed};
use crate::{Device, Error, Result, compile::digest, variable};
use listing::{Keeping, Listed};
use ptxas::Ptxas;
use std::{
    collections::BTreeMap,
    fmt, fs,
    path::{Path, PathBuf},
};

/// What [`include_bundle!`](crate::include_bundle) reads.
const EMBEDDED: &str = "biplane.bundle";
const VARIABLES: [&str; 4] = [ptxas::VARIABLE, "BIPLANE_LLVM", "BIPLANE_LLD", "BIPLANE_LINE_TABLES"];

/// The cards and kernels of a bundle that is to be made. A build script lists them, and embeds the bundle:
///
/// ```no_run
/// # use biplane_runtime::{Buffer, Call, Grid, bundle::Recipe};
/// # fn double(_: &mut Buffer<f32>) -> Call<'_> { unimplemented!() }
/// let mut recipe = Recipe::new(["sm_80", "sm_90a", "gfx942"])?;
/// recipe.list(|device| device.launch(Grid::cover(1024), double(&mut device.alloc(1024)?)))?;
/// recipe.embed()?;
/// # Ok::<(), biplane_runtime::Error>(())
/// ```
pub struct Recipe {
    cards: Vec<Card>,
    attachments: BTreeMap<String, Vec<u8>>,
    kernels: Vec<Listed>,
    ptxas: Option<Ptxas>,
    for_simulator: bool,
}

/// What a [`Recipe`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Built {
    /// Its [bytes](Bundle::bytes) are the file.
    pub bundle: Bundle,
    /// What it lacks, and why: a general variant, or a cubin.
    pub notes: Vec<String>,
}

fn refusal(problem: impl ToString) -> Error {
    Error::Recipe { problem: problem.to_string() }
}

impl Recipe {
    /// For [a typical card](Card::typical) of each of these targets.
    pub fn new<'a>(targets: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        targets.into_iter().map(Card::typical).collect::<Result<Vec<_>>>().map(Self::for_cards)
    }

    /// For particular cards. Those of one target share the kernels that they have in common.
    pub fn for_cards(cards: impl IntoIterator<Item = Card>) -> Self {
        let (cards, ptxas) = (cards.into_iter().collect(), Ptxas::find());
        Self { cards, attachments: BTreeMap::new(), kernels: Vec::new(), ptxas, for_simulator: false }
    }

    /// Adds each variant's LLVM module, so that the simulator can run what is shipped.
    pub fn for_simulator(self) -> Self {
        Self { for_simulator: true, ..self }
    }

    /// Makes cubins with this `ptxas`, or none. By default it is the one that `BIPLANE_PTXAS` names, or any on the path.
    pub fn with_ptxas(self, program: Option<PathBuf>) -> Self {
        Self { ptxas: program.map(Ptxas::chosen), ..self }
    }

    /// Adds data that [operations read](crate::Stream::attachment), such as tuned configurations. It comes before the
    /// kernels, since it may decide which they are.
    pub fn attach(&mut self, name: &str, data: impl Into<Vec<u8>>) -> Result<()> {
        if !self.kernels.is_empty() {
            return Err(refusal(format_args!("`{name}` must be attached before any kernel is listed")));
        }
        if name == format::OUTLINES {
            return Err(refusal(format_args!("the name `{name}` is Biplane's own")));
        }
        self.attachments.insert(name.into(), data.into());
        Ok(())
    }

    /// Adds every kernel that `launch` launches. It is called for each card, with a device that runs none of them.
    ///
    /// Each gets a variant for the alignments and sizes that it was given, and a general one for all others. Buffers
    /// from `alloc` cost no memory here, however large they are.
    pub fn list<E: From<Error>>(&mut self, launch: impl FnMut(&Device) -> Result<(), E>) -> Result<(), E> {
        let found = self.find(Keeping::EachLaunch, launch)?;
        found.into_iter().flatten().for_each(|kernel| kernel.join(&mut self.kernels));
        Ok(())
    }

    /// Adds the kernels of many cases, such as [all the sizes](sizes()) that an operation is to take.
    ///
    /// Operations choose their kernels by the shapes, but most shapes share them. Here each kernel gets one variant for
    /// what its launches have in common, beside its general one, so a further case costs only the time to list it.
    pub fn list_all<T, E: From<Error>>(
        &mut self,
        cases: impl IntoIterator<Item = T> + Clone,
        mut launch: impl FnMut(&Device, T) -> Result<(), E>,
    ) -> Result<(), E> {
        let launch_all = |device: &Device| cases.clone().into_iter().try_for_each(|case| launch(device, case));
        self.find(Keeping::WhatIsCommon, launch_all)?
            .into_iter()
            .flatten()
            .for_each(|kernel| kernel.join(&mut self.kernels));
        Ok(())
    }

    /// As [`list`](Self::list), for one instance of one kernel, whose [entry point](Bundle::entry_point) gets a name of its own.
    pub fn list_as<E: From<Error>>(
        &mut self,
        name: &str,
        launch: impl FnMut(&Device) -> Result<(), E>,
    ) -> Result<(), E> {
        let found = self.find(Keeping::OneKernel, launch)?;
        if let Some(kernels) = found.iter().find(|kernels| kernels.len() != 1) {
            let (count, names) = (kernels.len(), listed(kernels.iter().map(|kernel| &kernel.name)));
            return Err(
                refusal(format_args!("`{name}` must name one kernel, but {count} were launched: {names}")).into()
            );
        }
        found.into_iter().flatten().for_each(|kernel| Listed { name: name.into(), ..kernel }.join(&mut self.kernels));
        Ok(())
    }

    /// For each card.
    fn find<E: From<Error>>(
        &self,
        keeping: Keeping,
        mut launch: impl FnMut(&Device) -> Result<(), E>,
    ) -> Result<Vec<Vec<Listed>>, E> {
        let kernels = |card| {
            let (listing, mut kernels) = (Listing::new(self.attachments.clone(), keeping), Vec::new());
            launch(&listing.device(card)?)?;
            listing.kernels()?.into_iter().for_each(|kernel| kernel.join(&mut kernels));
            Ok(kernels)
        };
        self.cards.iter().map(kernels).collect()
    }

    fn digest(&self) -> u128 {
        let launches = |kernel: &Listed| Vec::from_iter(kernel.samples.iter().map(|sample| sample.specialization()));
        let kernels = Vec::from_iter(
            self.kernels.iter().map(|each| (&each.name, each.fingerprint, &each.outlines, launches(each))),
        );
        digest((RELEASE, &self.cards, &self.attachments, self.for_simulator, kernels))
    }

    /// An error unless a file is a bundle of just what is listed, from today's source. It needs no LLVM.
    pub fn check(&self, file: impl AsRef<Path>) -> Result<()> {
        self.checked(file.as_ref()).map(drop)
    }

    fn checked(&self, file: &Path) -> Result<Vec<u8>> {
        let bytes = fs::read(file).map_err(|error| refusal(format_args!("cannot read {}: {error}", file.display())))?;
        let (contents, ..) = format::decode(&bytes)?;
        if contents.listing == self.digest() {
            return Ok(bytes);
        }
        let entries = || contents.executables.iter().flat_map(|executable| &executable.entries);
        let changed = self.kernels.iter().filter(|kernel| entries().all(|own| own.fingerprint != kernel.fingerprint));
        let changed = listed(changed.map(|kernel| &kernel.name));
        Err(format::refusal(format_args!(
            "{} is stale: it is not of what the recipe lists now (new or changed kernels: {changed})",
            file.display()
        )))
    }

    /// In a build script: builds the bundle for [`include_bundle!`](crate::include_bundle), and shows its notes as warnings.
    ///
    /// Cargo runs the script again when it changes, or a crate that it depends on, such as the one with the kernels.
    pub fn embed(&self) -> Result<()> {
        let (place, built) = (embedded()?, self.build()?);
        VARIABLES.iter().for_each(|variable| println!("cargo::rerun-if-env-changed={variable}"));
        built.notes.iter().flat_map(|note| note.lines()).for_each(|line| println!("cargo::warning={line}"));
        write(&place, built.bundle.bytes())
    }

    /// The same for a bundle that was built before. If it is [stale](Self::check), that is an error.
    pub fn embed_file(&self, file: impl AsRef<Path>) -> Result<()> {
        println!("cargo::rerun-if-changed={}", file.as_ref().display());
        write(&embedded()?, &self.checked(file.as_ref())?)
    }
}

fn embedded() -> Result<PathBuf> {
    let folder = variable("OUT_DIR").ok_or_else(|| refusal("only a build script can embed one: OUT_DIR is not set"))?;
    Ok(Path::new(&folder).join(EMBEDDED))
}

fn write(file: &Path, bytes: &[u8]) -> Result<()> {
    fs::write(file, bytes).map_err(|error| refusal(format_args!("cannot write {}: {error}", file.display())))
}

impl fmt::Debug for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recipe({} kernels for {} cards)", self.kernels.len(), self.cards.len())
    }
}
