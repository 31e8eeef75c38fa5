//! The file: [`MAGIC`], a version of four bytes, [`Contents`] in postcard's encoding, the blobs, and a checksum.
//!
//! Version 1 must open for ever. So these types, and those of [`biplane_ir::stored`], keep their fields and variants
//! in this order with this meaning; a change needs new types and a new version.

use crate::{Error, Result};
use biplane_ir::stored::{Facts, Message, Precondition, Print, TensorMap, Type};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_128;

const MAGIC: &[u8; 8] = b"BIPLANE\0";
const VERSION: u32 = 1;
/// XXH3 of all that comes before it.
const CHECKSUM_BYTES: usize = 16;

/// The attachment with the outline of each listed call, as 16 bytes. A bundle need not have it.
pub(super) const OUTLINES: &str = "biplane.outlines";

/// All that opening a bundle decodes.
#[derive(Serialize, Deserialize)]
pub(super) struct Contents {
    /// The version of Biplane that wrote it.
    pub release: String,
    /// A hash of all that its recipe listed.
    pub listing: u128,
    pub attachments: Vec<(String, Blob)>,
    pub executables: Vec<Executable>,
}

/// Bytes among those that follow the contents.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Blob {
    pub start: u64,
    pub len: u64,
}

/// The code for one chip.
#[derive(Serialize, Deserialize)]
pub(super) struct Executable {
    pub backend: String,
    pub chip: String,
    pub features: Vec<String>,
    pub formats: Vec<ObjectFormat>,
    pub plane_width: u32,
    pub cards: Vec<Card>,
    pub entries: Vec<Entry>,
}

/// A card that kernels were chosen for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Card {
    pub model: String,
    pub processors: u32,
    pub threads_per_processor: u32,
    pub memory_bytes: u64,
    pub cache_bytes: u64,
}

/// One instance of a kernel, for one block size.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub name: String,
    /// The name of the kernel's function.
    pub kernel: String,
    pub fingerprint: u128,
    pub block: [u32; 3],
    /// Its [`Details`].
    pub details: Blob,
}

/// Each variant's [early reads](Variant::early_reads) may follow it in its blob. Without them it is only slower.
#[derive(Serialize, Deserialize)]
pub(super) struct Details {
    pub parameters: Vec<(String, Parameter)>,
    pub variants: Vec<Variant>,
}

impl Details {
    pub(super) fn decode(blob: &[u8]) -> postcard::Result<Self> {
        let (mut details, mut rest) = postcard::take_from_bytes::<Self>(blob)?;
        if !rest.is_empty() {
            for variant in &mut details.variants {
                (variant.early_reads, rest) = postcard::take_from_bytes(rest)?;
            }
        }
        Ok(details)
    }

    #[cfg(feature = "jit")]
    pub(super) fn encode(&self) -> postcard::Result<Vec<u8>> {
        let mut blob = postcard::to_allocvec(self)?;
        for variant in &self.variants {
            blob.extend(postcard::to_allocvec(&variant.early_reads)?);
        }
        Ok(blob)
    }
}

/// Each is packed at the next multiple of its size. After a kernel's own come: if it prints, the log's address and a
/// `u32`; its tensor maps, of 128 bytes at multiples of 64; and the fault report's address and a `u32`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Parameter {
    Constant(Type),
    /// Two arguments: an address, and a length in elements as a `u64`.
    Binding {
        is_read_only: bool,
        element_bytes: Option<u64>,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Variant {
    /// What it assumes of each argument.
    pub facts: Vec<Facts>,
    pub max_blocks: [u32; 3],
    pub precondition: Precondition,
    pub shared_bytes: u64,
    pub shared_from_launch: bool,
    pub cooperative: bool,
    pub cluster: u32,
    pub messages: Vec<Message>,
    pub prints: Vec<Print>,
    pub tensor_maps: Vec<TensorMap>,
    pub symbol: String,
    /// The best first.
    pub objects: Vec<(ObjectFormat, Blob)>,
    /// If it may start before earlier launches end: the arguments whose buffers those must not write.
    #[serde(skip)]
    pub early_reads: Option<Vec<u32>>,
}

/// A form of a kernel's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ObjectFormat {
    /// NVIDIA's machine code, from `ptxas`.
    Cubin,
    /// Text that NVIDIA's driver compiles.
    Ptx,
    /// AMD's linked machine code.
    CodeObject,
    /// An LLVM module, for the simulator.
    Bitcode,
}

pub(super) fn refusal(problem: impl ToString) -> Error {
    Error::Bundle { problem: problem.to_string() }
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    refusal(format_args!("it is damaged: {cause}"))
}

impl Blob {
    pub(super) fn of(self, blobs: &[u8]) -> Result<&[u8]> {
        let range =
            || Some(usize::try_from(self.start).ok()?..usize::try_from(self.start.checked_add(self.len)?).ok()?);
        range().and_then(|range| blobs.get(range)).ok_or_else(|| damaged("a part lies outside it"))
    }
}

/// A file's contents, its checksum, and where its blobs are.
pub(super) fn decode(file: &[u8]) -> Result<(Contents, u128, Range<usize>)> {
    let cut = || refusal("it is cut short");
    if !file.starts_with(&MAGIC[..file.len().min(MAGIC.len())]) {
        return Err(refusal("it does not start as a bundle does"));
    }
    let (body, checksum) = file.split_last_chunk::<CHECKSUM_BYTES>().ok_or_else(cut)?;
    let (version, rest) = body.get(MAGIC.len()..).and_then(<[u8]>::split_first_chunk).ok_or_else(cut)?;
    let (version, checksum) = (u32::from_le_bytes(*version), u128::from_le_bytes(*checksum));
    if version != VERSION {
        return Err(refusal(format_args!("its format has the version {version}, and this release reads {VERSION}")));
    }
    if xxh3_128(body) != checksum {
        return Err(refusal("its checksum is wrong, so it is damaged or cut short"));
    }
    let (contents, blobs) = postcard::take_from_bytes::<Contents>(rest).map_err(damaged)?;
    contents.attachments.iter().try_for_each(|(_, blob)| blob.of(blobs).map(drop))?;
    Ok((contents, checksum, body.len() - blobs.len()..body.len()))
}

#[cfg(feature = "jit")]
pub(super) fn encode(contents: &Contents, blobs: &[u8]) -> postcard::Result<Vec<u8>> {
    let mut file = [&MAGIC[..], &VERSION.to_le_bytes(), &postcard::to_allocvec(contents)?, blobs].concat();
    file.extend(xxh3_128(&file).to_le_bytes());
    Ok(file)
}
