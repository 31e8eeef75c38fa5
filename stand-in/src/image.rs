//! What a module says of its kernels, read from the PTX, the cubin or the code object alone.

use elf::{ElfBytes, abi, endian::LittleEndian, file::FileHeader, note::Note};
use rmpv::Value;
use std::{collections::BTreeMap, slice};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Parameter {
    pub(crate) offset: usize,
    pub(crate) bytes: usize,
    pub(crate) is_pointer: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Image {
    pub(crate) chip: String,
    pub(crate) symbol: String,
    pub(crate) parameters: Vec<Parameter>,
    /// The block size that every launch must have.
    pub(crate) block: Option<[u32; 3]>,
    pub(crate) max_threads: u32,
    /// The blocks along x in a cluster.
    pub(crate) cluster: u32,
    /// The most shared memory that a launch may ask for.
    pub(crate) max_launch_shared: u32,
}

impl Image {
    /// The most shared memory that the chip has for a block.
    pub(crate) fn chip_shared_bytes(&self) -> u32 {
        1024 * match self.chip.trim_end_matches(['a', 'f']) {
            "sm_80" => 163,
            "sm_86" | "sm_89" | "sm_120" => 99,
            "sm_90" | "sm_100" => 227,
            "gfx950" => 160,
            _ => 64,
        }
    }
}

/// What follows a directive, to the end of its line.
fn directive<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.trim().strip_prefix(name)).map(str::trim)
}

fn sizes(list: &str) -> Option<[u32; 3]> {
    let mut sizes = [1; 3];
    for (size, text) in sizes.iter_mut().zip(list.split(',')) {
        *size = text.trim().parse().ok()?;
    }
    Some(sizes)
}

/// Here and below, there is at least one.
pub(crate) fn of_ptx(text: &str) -> Option<Vec<Image>> {
    let version: f32 = directive(text, ".version")?.parse().ok()?;
    // Families came with 8.8.
    (version >= 8.8 || !directive(text, ".target")?.ends_with('f')).then_some(())?;
    text.split_once(".entry ")?.1.split(".entry ").map(|entry| of_entry(text, entry)).collect()
}

fn of_entry(text: &str, entry: &str) -> Option<Image> {
    let (symbol, rest) = entry.split_once('(')?;
    let (list, rest) = rest.split_once(')')?;
    let head = rest.split_once('{')?.0;
    let mut end = 0_usize;
    let parameter = |declaration: &str| {
        let words: Vec<_> = declaration.split_whitespace().collect();
        let [bytes, align]: [usize; 2] = match words[..] {
            [_, ".align", align, ".b8", name] => [name.split(['[', ']']).nth(1)?.parse().ok()?, align.parse().ok()?],
            _ => [words.get(1)?.trim_start_matches(|c: char| !c.is_ascii_digit()).parse::<usize>().ok()? / 8; 2],
        };
        let offset = end.next_multiple_of(align);
        end = offset + bytes;
        Some(Parameter { offset, bytes, is_pointer: words.contains(&".ptr") })
    };
    Some(Image {
        chip: directive(text, ".target")?.split(',').next()?.into(),
        symbol: symbol.trim().into(),
        parameters: list.split_terminator(',').map(parameter).collect::<Option<_>>()?,
        block: directive(head, ".reqntid").and_then(sizes),
        max_threads: directive(head, ".maxntid").and_then(sizes).map_or(1024, |sizes| sizes.iter().product()),
        cluster: directive(head, ".reqnctapercluster").and_then(sizes).map_or(1, |sizes| sizes[0]),
        max_launch_shared: if text.contains(".extern .shared") { 48 << 10 } else { 0 },
    })
}

/// # Safety
///
/// `start` is followed by a whole ELF file, or by 64 bytes that do not start one. They outlive the result.
unsafe fn elf_file<'a>(start: *const u8) -> Option<ElfBytes<'a, LittleEndian>> {
    // SAFETY: as the caller says.
    let (identity, tail) = unsafe { slice::from_raw_parts(start, 64) }.split_at(abi::EI_NIDENT);
    let header = FileHeader::<LittleEndian>::parse_tail(elf::file::parse_ident(identity).ok()?, tail).ok()?;
    let end = |offset: u64, count: u16, bytes: u16| offset as usize + usize::from(count) * usize::from(bytes);
    let len = end(header.e_shoff, header.e_shnum, header.e_shentsize).max(end(
        header.e_phoff,
        header.e_phnum,
        header.e_phentsize,
    ));
    // SAFETY: likewise; one of the tables of headers is a file's last part.
    ElfBytes::minimal_parse(unsafe { slice::from_raw_parts(start, len) }).ok()
}

/// Its chip has no suffix.
///
/// # Safety
///
/// `start` is followed by a whole ELF file, or by 64 bytes that do not start one.
pub(crate) unsafe fn of_cubin(start: *const u8) -> Option<Vec<Image>> {
    // SAFETY: as the caller says.
    let file = unsafe { elf_file(start) }.filter(|file| file.ehdr.e_machine == abi::EM_CUDA)?;
    let (Some(sections), Some(names)) = file.section_headers_with_strtab().ok()? else { return None };
    let symbol_of = |name: u32| names.get(name as usize).ok()?.strip_prefix(".nv.info.");
    // CUDA 13 moved the chip to the flags' second byte.
    let chip = (file.ehdr.e_flags >> if file.ehdr.abiversion >= 8 { 8 } else { 0 }) as u8;
    let described = sections.iter().filter_map(|section| Some((symbol_of(section.sh_name)?, section)));
    let images = described.map(|(symbol, section)| of_attributes(chip, symbol, file.section_data(&section).ok()?.0));
    images.collect::<Option<Vec<_>>>().filter(|images| !images.is_empty())
}

fn of_attributes(chip: u8, symbol: &str, mut rest: &[u8]) -> Option<Image> {
    /// An attribute of this form has a length and so many bytes. Others have a value in the length's place.
    const SIZED: u8 = 4;
    const PARAMETER: u8 = 0x17;
    const LARGE_PARAMETER: u8 = 0x45;
    const REQUIRED_BLOCK: u8 = 0x10;
    const CLUSTER: u8 = 0x3d;
    const GLOBAL_SPACE: u32 = 4;
    let (mut flags, mut block, mut cluster) = (BTreeMap::new(), None, 1);
    while let Some((&[form, attribute, low, high], tail)) = rest.split_first_chunk() {
        let value;
        (value, rest) =
            tail.split_at_checked(if form == SIZED { u16::from_le_bytes([low, high]).into() } else { 0 })?;
        match (attribute, &Vec::from_iter(value.as_chunks().0.iter().copied().map(u32::from_le_bytes))[..]) {
            (PARAMETER, &[_, place, own]) => drop(flags.insert(place as u16, own)),
            (LARGE_PARAMETER, &[_, place, own]) => drop(flags.insert(place as u16, own << 18)),
            (REQUIRED_BLOCK, &[x, y, z]) => block = Some([x, y, z]),
            (CLUSTER, &[x, _, _]) => cluster = x,
            _ => {}
        }
    }
    // A cubin's own offsets are in the constant bank, where the driver puts each argument.
    let mut end = 0_usize;
    let parameter = |flags: u32| {
        let bytes = (flags >> 18) as usize;
        let offset = end.next_multiple_of(bytes.clamp(1, 64));
        end = offset + bytes;
        Parameter { offset, bytes, is_pointer: flags >> 8 & 15 == GLOBAL_SPACE }
    };
    let (chip, parameters) = (format!("sm_{chip}"), flags.into_values().map(parameter).collect());
    Some(Image {
        chip,
        symbol: symbol.into(),
        parameters,
        block,
        max_threads: 1024,
        cluster,
        max_launch_shared: 48 << 10,
    })
}

/// # Safety
///
/// `start` is followed by a whole ELF file, or by 64 bytes that do not start one.
pub(crate) unsafe fn of_code_object(start: *const u8) -> Option<Vec<Image>> {
    // SAFETY: as the caller says.
    let file = unsafe { elf_file(start) }?;
    if (file.ehdr.e_machine, file.ehdr.e_type) != (abi::EM_AMDGPU, abi::ET_DYN) {
        return None;
    }
    let segment = file.segments()?.iter().find(|segment| segment.p_type == abi::PT_NOTE)?;
    let metadata = file.segment_data_as_notes(&segment).ok()?.find_map(|note| match note {
        Note::Unknown(note) if note.name.starts_with(b"AMDGPU") => rmpv::decode::read_value(&mut &*note.desc).ok(),
        _ => None,
    })?;
    let (target, kernels) = (metadata["amdhsa.target"].as_str()?, metadata["amdhsa.kernels"].as_array()?);
    kernels.first()?;
    kernels.iter().map(|kernel| of_metadata(&target[target.find("gfx")?..], kernel)).collect()
}

fn of_metadata(chip: &str, kernel: &Value) -> Option<Image> {
    let number = |value: &Value| value.as_u64().map(|number| number as usize);
    let arguments = kernel[".args"].as_array().into_iter().flatten();
    let explicit =
        arguments.filter(|argument| argument[".value_kind"].as_str().is_some_and(|kind| !kind.starts_with("hidden_")));
    let parameter = |argument: &Value| {
        let is_pointer = argument[".value_kind"].as_str() == Some("global_buffer");
        Some(Parameter { offset: number(&argument[".offset"])?, bytes: number(&argument[".size"])?, is_pointer })
    };
    let required = &kernel[".reqd_workgroup_size"];
    let image = Image {
        cluster: 1,
        chip: chip.into(),
        symbol: kernel[".name"].as_str()?.into(),
        parameters: explicit.map(parameter).collect::<Option<_>>()?,
        block: required.is_array().then(|| [0, 1, 2].map(|axis| number(&required[axis]).unwrap_or(0) as u32)),
        max_threads: number(&kernel[".max_flat_workgroup_size"])? as u32,
        max_launch_shared: 0,
    };
    let declared = number(&kernel[".group_segment_fixed_size"])? as u32;
    Some(Image { max_launch_shared: image.chip_shared_bytes().checked_sub(declared)?, ..image })
}
