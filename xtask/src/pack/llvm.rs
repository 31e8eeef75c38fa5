//! LLVM is most of the archive, so what no program here can reach is zeroed before it is compressed.

use anyhow::{Context, Result};
use elf::{ElfBytes, abi, endian::AnyEndian};
use std::ops::Range;

/// The back ends for other processors, by how the names of their classes and tables start.
const UNUSED: [&str; 15] = [
    "ARM",
    "AVR",
    "BPF",
    "CSKY",
    "Hexagon",
    "LoongArch",
    "M68k",
    "MSP430",
    "Mips",
    "PPC",
    "RISCV",
    "Sparc",
    "SystemZ",
    "WebAssembly",
    "Xtensa",
];
const OTHER_HOST: &str = if cfg!(target_arch = "aarch64") { "X86" } else { "AArch64" };
/// The linker may have merged a smaller function with an equal one that is used.
const LEAST_BYTES: u64 = 512;

pub(super) fn zero_unused(library: &mut [u8]) -> Result<()> {
    for range in unused(library)? {
        library.get_mut(range).context("a symbol lies outside the library")?.fill(0);
    }
    Ok(())
}

fn unused(library: &[u8]) -> Result<Vec<Range<usize>>> {
    let file = ElfBytes::<AnyEndian>::minimal_parse(library)?;
    let (sections, names) = file.section_headers_with_strtab()?;
    let (sections, names) = sections.zip(names).context("it has no sections")?;
    let span = |start: u64, len: u64| start as usize..(start + len) as usize;
    let mut ranges = Vec::new();
    for section in sections.iter() {
        // LLVM throws nothing, and no panic passes through it.
        if names.get(section.sh_name as usize)?.contains(".eh_frame") {
            ranges.push(span(section.sh_offset, section.sh_size));
        }
    }
    let Some((symbols, names)) = file.symbol_table()? else { return Ok(ranges) };
    for symbol in symbols.iter().filter(|symbol| symbol.st_size >= LEAST_BYTES) {
        let section = sections.get(symbol.st_shndx.into())?;
        let is_constant = section.sh_type == abi::SHT_PROGBITS && section.sh_flags & u64::from(abi::SHF_WRITE) == 0;
        if is_constant && is_unused(names.get(symbol.st_name as usize)?) {
            ranges.push(span(symbol.st_value - section.sh_addr + section.sh_offset, symbol.st_size));
        }
    }
    Ok(ranges)
}

/// By the first part of a mangled name, after `llvm` or the anonymous namespace.
fn is_unused(symbol: &str) -> bool {
    let Some(name) = symbol.strip_prefix("_Z").map(|name| name.trim_start_matches(['Z', 'N', 'K'])) else {
        return false;
    };
    let name = name.strip_prefix("4llvm").or_else(|| name.strip_prefix("12_GLOBAL__N_1")).unwrap_or(name);
    let name = name.trim_start_matches('L').trim_start_matches(|letter: char| letter.is_ascii_digit());
    let mut rests = UNUSED.iter().chain([&OTHER_HOST]).filter_map(|back_end| name.strip_prefix(back_end));
    // A namespace with just the back end's name also holds what reads any target's triple.
    rests.any(|rest| !rest.trim_start_matches('L').starts_with(|letter: char| letter.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_foreign_back_end_owns_is_unused() {
        for name in
            ["_ZNK4llvm19RISCVTargetLowering4dumpEv", "_ZN12_GLOBAL__N_112ARMAsmParser3runEv", "_ZL14LoongArchTable"]
        {
            assert!(is_unused(name), "{name}");
        }
        for name in
            ["_ZN4llvm6Triple12getARMCPUForEv", "_ZN4llvm3ARM14getArchSynonymE", "LLVMInitializeARMTarget", "ARMv8"]
        {
            assert!(!is_unused(name), "{name}");
        }
    }
}
