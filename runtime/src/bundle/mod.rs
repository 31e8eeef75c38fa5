//! Kernels that were compiled ahead of time.
//!
//! A `Recipe`, which needs the `jit` feature, lists kernels and builds a [`Bundle`].
//! [`include_bundle!`](crate::include_bundle) embeds it, and launches on a stream from
//! [`with_bundle`](crate::Stream::with_bundle) take their code from it. An [`EntryPoint`] launches one without its source.

mod entry;
mod format;
mod layout;
#[cfg(feature = "jit")]
mod recipe;
mod shipment;
mod value;

pub use biplane_ir::{Constant, Scalar};
#[cfg(feature = "foreign")]
pub(crate) use entry::lasting;
pub use entry::{EntryPoint, Parameter, ParameterKind};
pub use format::ObjectFormat;
#[cfg(feature = "jit")]
pub(crate) use recipe::Listing;
#[cfg(feature = "jit")]
pub use recipe::{Built, Card, Recipe, sizes};
pub(crate) use shipment::{Choice, Mode, Shipment};
pub(crate) use value::Passed;
pub use value::{RawValue, Value};

use crate::Result;
use format::{Blob, Contents, Details, Entry, damaged, refusal};
use std::{borrow::Cow, fmt, fs, ops::Range, path::Path, sync::Arc};

const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// The bundle that this crate's build script embedded, as a `Result<&'static Bundle>`. It is opened once.
///
/// It needs no `unsafe`, because what a build script writes is as much a part of the program as its source is.
#[macro_export]
macro_rules! include_bundle {
    () => {{
        static BUNDLE: ::std::sync::LazyLock<$crate::Result<$crate::bundle::Bundle>> =
            ::std::sync::LazyLock::new(|| {
                let bytes: &[u8] = ::core::include_bytes!(::core::concat!(::core::env!("OUT_DIR"), "/biplane.bundle"));
                // SAFETY: the crate's own build script wrote them.
                unsafe { $crate::bundle::Bundle::from_bytes(bytes) }
            });
        BUNDLE.as_ref().map_err(::core::clone::Clone::clone)
    }};
}

/// Compiled kernels for some chips. Clones share it.
#[derive(Clone)]
pub struct Bundle(Arc<File>);

struct File {
    bytes: Cow<'static, [u8]>,
    contents: Contents,
    checksum: u128,
    blobs: Range<usize>,
}

/// What a bundle has for one chip.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Executable<'a> {
    /// `cuda` or `hip`.
    pub backend: &'a str,
    /// The target's name.
    pub chip: &'a str,
    /// What its code may use that other chips lack.
    pub features: &'a [String],
    /// The forms that its code has.
    pub formats: &'a [ObjectFormat],
}

impl Bundle {
    /// Opens a bundle in memory. One that is cut or damaged is an error.
    ///
    /// # Safety
    ///
    /// A bundle is code, as a shared library is. These bytes must come from a `Recipe`, and not from someone who could
    /// have changed them and mended the checksum.
    pub unsafe fn from_bytes(bytes: impl Into<Cow<'static, [u8]>>) -> Result<Self> {
        let bytes = bytes.into();
        let (contents, checksum, blobs) = format::decode(&bytes)?;
        Ok(Self(Arc::new(File { bytes, contents, checksum, blobs })))
    }

    /// Reads a bundle's file.
    ///
    /// # Safety
    ///
    /// As for [`from_bytes`](Self::from_bytes).
    pub unsafe fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = fs::read(path).map_err(|error| refusal(format_args!("cannot read {}: {error}", path.display())))?;
        // SAFETY: as the caller says.
        unsafe { Self::from_bytes(bytes) }
    }

    /// The file.
    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// What it has for each chip.
    pub fn executables(&self) -> impl Iterator<Item = Executable<'_>> {
        self.0.contents.executables.iter().map(|format::Executable { backend, chip, features, formats, .. }| {
            Executable { backend, chip, features, formats }
        })
    }

    /// What its recipe attached under a name.
    pub fn attachment(&self, name: &str) -> Option<&[u8]> {
        self.blob(self.0.contents.attachments.iter().find(|(own, _)| own == name)?.1).ok()
    }

    fn blob(&self, blob: Blob) -> Result<&[u8]> {
        blob.of(&self.0.bytes[self.0.blobs.clone()])
    }

    fn details(&self, entry: &Entry) -> Result<Details> {
        Details::decode(self.blob(entry.details)?).map_err(damaged)
    }
}

/// Each name once, in order, as a list for people.
pub(crate) fn listed(names: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
    biplane_ir::sort::by_key(&mut names, Clone::clone);
    names.dedup();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// A line for each chip, with its formats and entry points.
impl fmt::Display for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes from Biplane {}", self.0.bytes.len(), self.0.contents.release)?;
        self.0.contents.executables.iter().try_for_each(|format::Executable { chip, formats, entries, .. }| {
            write!(f, "\n{chip} {formats:?}: {}", listed(entries.iter().map(|entry| &entry.name)))
        })
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bundle(for {})", listed(self.executables().map(|executable| executable.chip)))
    }
}
