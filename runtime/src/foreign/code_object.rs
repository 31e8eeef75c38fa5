//! The kernels of an AMD code object, from its metadata, and the file in which hipcc puts one for each chip.

use super::{
    Reading,
    image::{Class, Elf, Image, Signature, Slot, damaged, whole_elf},
};
use crate::bundle::ObjectFormat;
use elf::{abi, note::Note};
use serde::Deserialize;

pub(super) const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const NT_AMDGPU_METADATA: u64 = 32;
/// The metadata nests five deep.
const MAX_DEPTH: usize = 16;

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<Kernel>,
    #[serde(rename = "amdhsa.target")]
    target: String,
}

#[derive(Deserialize)]
struct Kernel {
    #[serde(rename = ".name")]
    name: String,
    #[serde(rename = ".args", default)]
    arguments: Vec<Argument>,
    #[serde(rename = ".reqd_workgroup_size")]
    block: Option<[u32; 3]>,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_threads: u64,
}

#[derive(Deserialize)]
struct Argument {
    #[serde(rename = ".size")]
    bytes: u32,
    #[serde(rename = ".value_kind")]
    kind: String,
    /// The compiler gives it for a `__restrict__` pointer that is only read, or only written.
    #[serde(rename = ".actual_access")]
    access: Option<String>,
}

impl Argument {
    /// None for one that the driver adds.
    fn slot(&self) -> Option<Slot> {
        let class = match (&*self.kind, self.access.as_deref()) {
            (kind, _) if kind.starts_with("hidden_") => return None,
            ("global_buffer", Some("write_only" | "read_write")) => Class::WrittenPointer,
            ("global_buffer", _) => Class::Pointer,
            ("by_value", _) => Class::Value,
            _ => Class::Unknown,
        };
        Some(Slot { bytes: self.bytes as usize, class })
    }
}

pub(super) fn read(file: &Elf<'_>, bytes: &[u8]) -> Reading<Image> {
    let segments = file.segments().into_iter().flatten().filter(|segment| segment.p_type == abi::PT_NOTE);
    let notes = segments.filter_map(|segment| file.segment_data_as_notes(&segment).ok()).flatten();
    let mut descriptions = notes.filter_map(|note| match note {
        Note::Unknown(note) if note.n_type == NT_AMDGPU_METADATA => Some(note.desc),
        _ => None,
    });
    let mut reader =
        rmp_serde::Deserializer::from_read_ref(descriptions.next().ok_or_else(|| damaged("it has no metadata"))?);
    reader.set_max_depth(MAX_DEPTH);
    let Metadata { kernels, target } = Metadata::deserialize(&mut reader).map_err(damaged)?;
    // What comes before the chip differs between releases of LLVM.
    let chip = target.find("gfx").map(|at| &target[at..]).ok_or_else(|| damaged("it names no chip"))?;
    let signature = |Kernel { name, arguments, block, max_threads }| Signature {
        symbol: name,
        slots: Vec::from_iter(arguments.iter().filter_map(Argument::slot)),
        block: block.filter(|block: &[u32; 3]| *block != [0; 3]),
        max_threads: Some(max_threads),
        cluster: None,
    };
    Ok(Image::new(ObjectFormat::CodeObject, chip.into(), bytes, kernels.into_iter().map(signature).collect()))
}

/// After its magic, the file has the number of entries, and each one's offset, size, and name with its length.
pub(super) fn read_bundle(bytes: &[u8]) -> Reading<Vec<Image>> {
    fn word(rest: &mut &[u8]) -> Option<usize> {
        let (word, tail) = rest.split_first_chunk()?;
        *rest = tail;
        usize::try_from(u64::from_le_bytes(*word)).ok()
    }
    let (mut rest, mut images, mut left) = (&bytes[BUNDLE_MAGIC.len()..], Vec::new(), bytes.len());
    let outside = || damaged("a part lies outside it");
    for _ in 0..word(&mut rest).ok_or_else(outside)? {
        let mut entry = || {
            let [start, len, name_len] = [word(&mut rest)?, word(&mut rest)?, word(&mut rest)?];
            // Entries do not overlap, so reading them all takes no more memory than the file does.
            left = left.checked_sub(len)?;
            Some((rest.split_off(..name_len)?, bytes.get(start..start.checked_add(len)?)?))
        };
        let (name, code) = entry().ok_or_else(outside)?;
        if !name.starts_with(b"host-") {
            images.push(read(&whole_elf(code)?, code)?);
        }
    }
    Ok(images)
}
