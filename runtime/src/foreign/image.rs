//! One chip's code, and what it says of its kernels, whatever its format.

use super::Reading;
use crate::bundle::ObjectFormat;
use biplane_ir::target::{Isa, Target};
use elf::{ElfBytes, abi, endian::LittleEndian};
use std::fmt;
use xxhash_rust::xxh3::xxh3_128;

pub(super) type Elf<'a> = ElfBytes<'a, LittleEndian>;

/// What a driver loads as one module.
pub(crate) struct Image {
    pub(super) format: ObjectFormat,
    pub(super) chip: String,
    /// With a zero after them, as drivers want after text.
    pub(crate) bytes: Vec<u8>,
    pub(crate) hash: u128,
    pub(super) kernels: Vec<Signature>,
}

/// What an image says of one kernel.
#[derive(Default)]
pub(super) struct Signature {
    pub symbol: String,
    pub slots: Vec<Slot>,
    /// The block size that every launch must have.
    pub block: Option<[u32; 3]>,
    pub max_threads: Option<u64>,
    /// The blocks along x in a cluster.
    pub cluster: Option<u32>,
}

/// One parameter.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub bytes: usize,
    pub class: Class,
}

/// As much of a parameter's type as its format keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Pointer,
    /// One that the kernel is known to write through.
    WrittenPointer,
    Float,
    /// With 8 bytes, it may be a pointer.
    Integer,
    /// Anything but a pointer.
    Value,
    Unknown,
}

impl Image {
    pub(super) fn new(format: ObjectFormat, chip: String, bytes: &[u8], kernels: Vec<Signature>) -> Self {
        Self { format, chip, bytes: [bytes, &[0]].concat(), hash: xxh3_128(bytes), kernels }
    }

    /// Whether to offer it to the driver, which knows best which other chips run PTX, a cubin or a generic code object.
    pub(super) fn may_run_on(&self, target: &Target) -> bool {
        match (self.format, target.isa) {
            (ObjectFormat::CodeObject, Isa::AmdGpu(_)) => {
                self.chip.split(':').next().is_some_and(|chip| chip == target.name || chip.ends_with("-generic"))
            }
            (format, isa) => format != ObjectFormat::CodeObject && matches!(isa, Isa::Ptx { .. }),
        }
    }
}

pub(super) fn damaged(cause: impl fmt::Display) -> String {
    format!("it is damaged or cut short: {cause}")
}

/// An ELF file all of whose parts are there. A driver is given no length, and would read past the end of any other.
pub(super) fn whole_elf(bytes: &[u8]) -> Reading<Elf<'_>> {
    let file = Elf::minimal_parse(bytes).map_err(damaged)?;
    let sections = file.section_headers().into_iter().flatten().filter(|section| section.sh_type != abi::SHT_NOBITS);
    let segments = file.segments().into_iter().flatten().map(|segment| (segment.p_offset, segment.p_filesz));
    // Relocatable cubins have types of their own for what takes no room.
    let stored = sections.filter(|_| file.ehdr.e_type != abi::ET_REL);
    let mut parts = stored.map(|section| (section.sh_offset, section.sh_size)).chain(segments);
    if parts.any(|(start, len)| start.checked_add(len).is_none_or(|end| end > bytes.len() as u64)) {
        return Err(damaged("a part lies outside it"));
    }
    if file.ehdr.e_type == abi::ET_REL && matches!(file.ehdr.e_machine, abi::EM_CUDA | abi::EM_AMDGPU) {
        return Err("it is relocatable code, which must be linked first".into());
    }
    Ok(file)
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = if self.bytes == 1 { "1 byte".into() } else { format!("{} bytes", self.bytes) };
        match self.class {
            Class::Pointer => f.write_str("a pointer"),
            Class::WrittenPointer => f.write_str("a written pointer"),
            Class::Float => write!(f, "a float of {bytes}"),
            Class::Integer if self.bytes == 8 => f.write_str("an integer or pointer of 8 bytes"),
            Class::Integer => write!(f, "an integer of {bytes}"),
            Class::Value => write!(f, "a value of {bytes}"),
            Class::Unknown => f.write_str(&bytes),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.symbol, Vec::from_iter(self.slots.iter().map(Slot::to_string)).join(", "))
    }
}
