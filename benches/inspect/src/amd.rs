//! Code objects, through their metadata and `llvm-objdump`.

use crate::{Argument, Instruction, Kind, MachineCode, Run, Signature, Tools, hot_path::Step};
use anyhow::{Context, Result, ensure};
use elf::{ElfBytes, abi, endian::LittleEndian, note::Note};
use serde::Deserialize;
use std::{fs, path::Path, process::Command};

const NT_AMDGPU_METADATA: u64 = 32;

/// The runtime reads other fields of this for foreign kernels. A check of the runtime must not rest on its reader.
#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.kernels")]
    kernels: [Kernel; 1],
    #[serde(rename = "amdhsa.target")]
    target: String,
}

#[derive(Deserialize)]
struct Kernel {
    #[serde(rename = ".name")]
    name: String,
    #[serde(rename = ".args", default)]
    args: Vec<Arg>,
    #[serde(rename = ".reqd_workgroup_size")]
    block: Option<[u32; 3]>,
    #[serde(rename = ".vgpr_count")]
    registers: u32,
    #[serde(rename = ".private_segment_fixed_size")]
    scratch_bytes: u32,
    #[serde(rename = ".sgpr_spill_count", default)]
    scalar_spills: u32,
    #[serde(rename = ".vgpr_spill_count", default)]
    vector_spills: u32,
}

#[derive(Deserialize)]
struct Arg {
    #[serde(rename = ".offset")]
    offset: usize,
    #[serde(rename = ".size")]
    size: usize,
    #[serde(rename = ".value_kind")]
    kind: String,
}

fn metadata(object: &[u8]) -> Result<Metadata> {
    let file = ElfBytes::<LittleEndian>::minimal_parse(object)?;
    ensure!(file.ehdr.e_machine == abi::EM_AMDGPU && file.ehdr.e_type == abi::ET_DYN, "it is no linked code object");
    let section = file.section_header_by_name(".note")?.context("it has no notes")?;
    let note = file.section_data_as_notes(&section)?.find_map(|note| match note {
        Note::Unknown(note) if note.n_type == NT_AMDGPU_METADATA => Some(note.desc),
        _ => None,
    });
    Ok(rmp_serde::from_slice(note.context("it has no metadata")?)?)
}

pub(crate) fn signature(object: &[u8]) -> Result<Signature> {
    let Metadata { kernels: [kernel], target } = metadata(object)?;
    let passed = kernel.args.iter().filter(|arg| !arg.kind.starts_with("hidden_"));
    let argument =
        |arg: &Arg| Argument { bytes: arg.offset..arg.offset + arg.size, is_buffer: arg.kind == "global_buffer" };
    Ok(Signature {
        arguments: passed.map(argument).collect(),
        symbol: kernel.name,
        // LLVM 23 has `unknown` between the last two dashes before the chip, where 22 has nothing.
        target: target[target.find("gfx").unwrap_or(0)..].into(),
        block: kernel.block,
    })
}

pub(crate) fn machine_code(tools: &Tools, path: &Path) -> Result<MachineCode> {
    let [kernel] = metadata(&fs::read(path)?)?.kernels;
    let listing = Command::new(&tools.objdump).arg("--disassemble").arg(path).text()?;
    // Spills may also go to other registers, which takes no scratch memory.
    let spilled_bytes = kernel.scratch_bytes.max(4 * (kernel.scalar_spills + kernel.vector_spills));
    Ok(MachineCode {
        registers: kernel.registers,
        spilled_bytes,
        instructions: instructions(&listing),
        steps: steps(&listing),
    })
}

fn steps(listing: &str) -> Vec<Step> {
    let lines: Vec<_> = listing.lines().filter_map(|line| line.strip_prefix('\t')?.split_once("// ")).collect();
    let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
    let addresses: Vec<_> = lines.iter().filter_map(|(_, note)| hex(note.split_once(':')?.0)).collect();
    let step = |(text, note): &(&str, &str)| {
        let mnemonic = text.split_whitespace().next().unwrap_or_default();
        let offset = note.rsplit_once("+0x").and_then(|(_, offset)| hex(offset.trim_end_matches('>')));
        Step {
            jump: offset.and_then(|offset| addresses.binary_search(&(addresses[0] + offset)).ok()),
            falls_through: !matches!(mnemonic, "s_branch" | "s_endpgm"),
            ends: mnemonic == "s_endpgm",
            reports: mnemonic.starts_with("global_atomic_cmpswap"),
            works: ["global_load", "global_store", "ds_", "v_mfma", "v_wmma"]
                .iter()
                .any(|start| mnemonic.starts_with(start)),
        }
    };
    lines.iter().map(step).collect()
}

fn instructions(listing: &str) -> Vec<Instruction> {
    let lines = listing.lines().filter_map(|line| Some(line.strip_prefix('\t')?.split_once("//")?.0.trim()));
    crate::instructions(lines, &["s_nop 0", "s_code_end"], kind)
}

fn kind(instruction: &str) -> Kind {
    let mnemonic = instruction.split_whitespace().next().unwrap_or_default();
    match mnemonic.split('_').collect::<Vec<_>>()[..] {
        ["v", "mfma" | "wmma", ..] => Kind::Matrix,
        ["global" | "buffer", "load", .., "dwordx4" | "b128"] => Kind::WideLoad,
        ["global" | "buffer", "store", "dwordx4" | "b128"] => Kind::WideStore,
        _ => Kind::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_is_classified_without_its_padding() {
        let listing = "0000 <k>:\n\ts_load_dwordx4 s[4:7], s[0:1], 0x0 // 0: C0\n\ts_nop 0 // 1: BF\n\
                       \tglobal_load_dwordx4 v[4:7], v[2:3], off // 2: DC\n\tv_wmma_f32_16x16x16_f16 v[0:7] // 3: CC\n\
                       \tglobal_store_b128 v0, v[4:7], s[0:1] // 4: DC\n\ts_nop 0 // 5: BF\n\ts_code_end // 6: BF";
        let kinds: Vec<_> = instructions(listing).iter().map(|instruction| instruction.kind).collect();
        assert_eq!(kinds, [Kind::Other, Kind::Other, Kind::WideLoad, Kind::Matrix, Kind::WideStore]);
    }
}
