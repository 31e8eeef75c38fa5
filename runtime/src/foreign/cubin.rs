//! The kernels of a cubin. NVIDIA does not document their attributes; these are as `cuobjdump -elf` shows them.

use super::{
    Reading,
    image::{Class, Elf, Image, Signature, Slot, damaged},
};
use crate::bundle::ObjectFormat;
use std::collections::{BTreeMap, BTreeSet};

/// In a symbol's `st_other`: the function is a kernel.
const ENTRY: u8 = 0x10;
/// An attribute of this form has a length and so many bytes. Others have a value in the length's place.
const SIZED: u8 = 4;
const MAX_THREADS: u8 = 0x05;
const REQUIRED_BLOCK: u8 = 0x10;
const PARAMETER: u8 = 0x17;
/// Takes the place of [`PARAMETER`] in a kernel with more than 4 KB of arguments.
const LARGE_PARAMETER: u8 = 0x45;
const CLUSTER: u8 = 0x3d;
/// The space that a parameter points into, where the PTX named one.
const GLOBAL_SPACE: u32 = 4;

pub(super) fn read(file: &Elf<'_>, bytes: &[u8]) -> Reading<Image> {
    let (symbols, names) = file.symbol_table().map_err(damaged)?.ok_or_else(|| damaged("it has no symbols"))?;
    let entries = symbols.iter().filter(|symbol| symbol.st_other & ENTRY != 0 && !symbol.is_undefined());
    let entries = entries.map(|symbol| names.get(symbol.st_name as usize).map_err(damaged));
    let mut entries = entries.collect::<Reading<BTreeSet<_>>>()?;
    let (Some(sections), Some(names)) = file.section_headers_with_strtab().map_err(damaged)? else {
        return Err(damaged("it has no sections"));
    };
    let mut kernels = Vec::new();
    for section in sections {
        let name = names.get(section.sh_name as usize).map_err(damaged)?;
        if let Some(symbol) = name.strip_prefix(".nv.info.").and_then(|symbol| entries.take(symbol)) {
            let kernel = signature(symbol, file.section_data(&section).map_err(damaged)?.0);
            kernels.push(kernel.ok_or_else(|| damaged(format_args!("cannot read the attributes of `{symbol}`")))?);
        }
    }
    if let Some(symbol) = entries.first() {
        return Err(damaged(format_args!("`{symbol}` has no attributes")));
    }
    // Version 8 of the ABI moved the chip to the flags' second byte.
    let chip = (file.ehdr.e_flags >> if file.ehdr.abiversion >= 8 { 8 } else { 0 }) as u8;
    Ok(Image::new(ObjectFormat::Cubin, format!("sm_{chip}"), bytes, kernels))
}

fn signature(symbol: &str, mut attributes: &[u8]) -> Option<Signature> {
    let (mut kernel, mut slots) = (Signature { symbol: symbol.into(), ..Signature::default() }, BTreeMap::new());
    while !attributes.is_empty() {
        let (&[form, attribute, low, high], rest) = attributes.split_first_chunk()?;
        let value;
        (value, attributes) =
            rest.split_at_checked(if form == SIZED { u16::from_le_bytes([low, high]).into() } else { 0 })?;
        match (attribute, &Vec::from_iter(value.as_chunks().0.iter().copied().map(u32::from_le_bytes))[..]) {
            (PARAMETER, &[_, place, flags]) => {
                let class = if flags >> 8 & 15 == GLOBAL_SPACE { Class::Pointer } else { Class::Unknown };
                slots.insert(place as u16, Slot { bytes: (flags >> 18) as usize, class });
            }
            (LARGE_PARAMETER, &[_, place, flags]) => {
                slots.insert(place as u16, Slot { bytes: (flags as u16).into(), class: Class::Unknown });
            }
            (REQUIRED_BLOCK, &[x, y, z]) => kernel.block = Some([x, y, z]),
            (MAX_THREADS, sizes @ [_, _, _]) => {
                kernel.max_threads = Some(sizes.iter().map(|&size| size.into()).fold(1, u64::saturating_mul));
            }
            (CLUSTER, &[along_x, _, _]) => kernel.cluster = Some(along_x),
            (PARAMETER | LARGE_PARAMETER, _) => return None,
            _ => {}
        }
    }
    let has_all = slots.keys().map(|&place| usize::from(place)).eq(0..slots.len());
    has_all.then(|| Signature { slots: slots.into_values().collect(), ..kernel })
}
