//! Runs AMD's assembly as a wave with one lane, after the CDNA and RDNA manuals. It knows what integer arithmetic needs.

use crate::{
    alu,
    operand::{EXEC, Instruction, Operand, Place, VCC, VECTORS, integer},
};
use std::collections::HashMap;

/// What a register holds before it is written.
const GARBAGE: u32 = 0xa5c3_96e1;

pub struct Program<'a> {
    /// RDNA issues some instructions in pairs.
    steps: Vec<Vec<Instruction<'a>>>,
    labels: HashMap<&'a str, usize>,
    is_cdna: bool,
}

struct Wave<'a> {
    registers: [u32; VECTORS + 256],
    scc: bool,
    memory: &'a mut [u8],
    is_cdna: bool,
}

impl<'a> Program<'a> {
    pub fn parse(assembly: &'a str, is_cdna: bool) -> Self {
        let (mut steps, mut labels) = (Vec::new(), HashMap::new());
        for line in assembly.lines().map(|line| line.split(';').next().unwrap().trim()) {
            if let Some(label) = line.strip_suffix(':') {
                labels.insert(label, steps.len());
            } else if ["s_", "v_", "global_", "scratch_"].iter().any(|unit| line.starts_with(unit)) {
                steps.push(line.split(" :: ").map(Instruction::parse).collect());
            }
        }
        Self { steps, labels, is_cdna }
    }

    /// The arguments are at the start of the memory. Fails with an instruction that it does not know.
    pub fn run(&self, memory: &mut [u8]) -> Result<(), &'a str> {
        let mut wave = Wave { registers: [GARBAGE; _], scc: false, memory, is_cdna: self.is_cdna };
        // The arguments' address is in one of these pairs, and the thread's index in the first vector register.
        wave.registers[..6].fill(0);
        wave.registers[VECTORS] = 0;
        wave.registers[EXEC..][..2].copy_from_slice(&[1, 0]);
        let mut next = 0;
        loop {
            let step = &self.steps[next];
            let [is_active, vcc] = [EXEC, VCC].map(|mask| wave.registers[mask] & 1 == 1);
            next += 1;
            let jumps = match &*step[0].stem {
                "endpgm" => return Ok(()),
                "branch" => true,
                stem if let Some(test) = stem.strip_prefix("cbranch_") => match test {
                    "execz" | "execnz" => is_active == (test == "execnz"),
                    "vccz" | "vccnz" => vcc == (test == "vccnz"),
                    _ => wave.scc == (test == "scc1"),
                },
                _ => {
                    let before = wave.registers;
                    step.iter().try_for_each(|it| wave.execute(it, &Registers(&before)).ok_or(it.text))?;
                    false
                }
            };
            if jumps {
                next = self.labels[step[0].text.split_whitespace().last().unwrap()];
            }
        }
    }
}

/// As they were before a step.
pub struct Registers<'a>(&'a [u32]);

impl Registers<'_> {
    /// All of an operand, where the instruction takes so many bits.
    pub fn read(&self, operand: Operand, bits: u32) -> u64 {
        match operand.place {
            Place::Registers { first, count } => {
                let whole = self.0[first..][..count].iter().rfold(0, |high, &word| high << 32 | u64::from(word));
                operand.half.map_or(whole, |is_high| whole >> (16 * u32::from(is_high)) & 0xffff)
            }
            Place::Integer(value) => value & alu::mask(bits.max(32)),
            Place::Float(value) if bits == 64 => value.to_bits(),
            Place::Float(value) => (value as f32).to_bits().into(),
            Place::Nothing => 0,
        }
    }

    /// An operand of a vector instruction, with its modifiers. `position` counts the sources.
    fn source(&self, it: &Instruction<'_>, operand: Operand, position: usize, bits: u32) -> u64 {
        let mut value = self.read(operand, bits);
        if let Some((first, bits)) = it.part(&format!("src{position}_sel")) {
            let part = value >> first & alu::mask(bits);
            value = if operand.extends_sign { alu::signed(part, bits) as u32 as u64 } else { part };
        }
        if operand.half.is_none() && !it.stem.starts_with("pk_") && it.flag("op_sel", position) == Some(true) {
            value >>= 16;
        }
        value & !(u64::from(operand.absolute) << 31) ^ u64::from(operand.negated) << 31
    }
}

impl Wave<'_> {
    fn write(&mut self, operand: Operand, value: u64) {
        let Place::Registers { first, count } = operand.place else { return };
        match operand.half {
            Some(is_high) => self.write_part(first, (16 * u32::from(is_high), 16), value),
            None => self.registers[first..][..count].copy_from_slice(&[value as u32, (value >> 32) as u32][..count]),
        }
    }

    fn write_part(&mut self, register: usize, (first, bits): (u32, u32), value: u64) {
        let mask = (alu::mask(bits) << first) as u32;
        self.registers[register] = self.registers[register] & !mask | (value << first) as u32 & mask;
    }

    fn execute(&mut self, it: &Instruction<'_>, before: &Registers<'_>) -> Option<()> {
        let is_active = self.registers[EXEC] & 1 == 1;
        match (it.unit, it.stem.split('_').next()?) {
            ("s", "waitcnt" | "wait" | "nop" | "delay" | "clause" | "sendmsg" | "setprio") => Some(()),
            ("s", "load") => self.access(it, before),
            ("s", _) => self.scalar(it, before),
            ("global", _) if is_active => self.access(it, before),
            ("global", _) => Some(()),
            ("v", _) => self.vector(it, before, is_active),
            _ => None,
        }
    }

    fn access(&mut self, it: &Instruction<'_>, before: &Registers<'_>) -> Option<()> {
        let (stores, words) = (it.stem.starts_with("store"), Vec::from_iter(it.stem.split('_')));
        let mut addends = it.operands.clone();
        let data = addends.remove(stores.into());
        let offset = it.modifier("offset").and_then(integer).unwrap_or(0);
        let address = addends.iter().fold(offset, |sum, &addend| sum.wrapping_add(before.read(addend, 64))) as usize;
        let Place::Registers { first, count } = data.place else { return None };
        let (letter, bits) = match words[1..] {
            [size, ..] if size.ends_with("byte") => (if size == "sbyte" { 'i' } else { 'u' }, 8),
            [size, ..] if size.ends_with("short") => (if size == "sshort" { 'i' } else { 'u' }, 16),
            _ => it.types.last().copied().unwrap_or(('b', 32 * count as u32)),
        };
        let (bytes, shift) = (&mut self.memory[address..][..bits as usize / 8], 16 * u32::from(words.contains(&"hi")));
        for (register, bytes) in (first..).zip(bytes.chunks_mut(4)) {
            if stores {
                bytes.copy_from_slice(&(before.0[register] >> shift).to_le_bytes()[..bytes.len()]);
                continue;
            }
            let value = bytes.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte));
            let value = if letter == 'i' { alu::signed(value, bits) as u32 } else { value as u32 };
            let kept = if it.types.contains(&('d', 16)) { !(0xffff << shift) } else { 0 };
            self.registers[register] = self.registers[register] & kept | value << shift & !kept;
        }
        Some(())
    }

    fn scalar(&mut self, it: &Instruction<'_>, before: &Registers<'_>) -> Option<()> {
        let (ty @ (letter, bits), stem) = (*it.types.last()?, it.stem.replace("_co", "").replace("andn2", "and_not1"));
        let mut values = Vec::from_iter(it.operands.iter().map(|&operand| before.read(operand, bits)));
        // The forms with a constant of 16 bits, whose destination is also a source.
        let short = ["movk", "addk", "mulk", "cmpk"].into_iter().find(|&short| stem.starts_with(short));
        let stem = short.map_or(stem.clone(), |short| stem.replacen(short, &short[..3], 1));
        if short.is_some() {
            values[1] = if letter == 'i' { alu::signed(values[1], 16) as u32 as u64 } else { values[1] };
            values.insert(0, values[0]);
            if stem != "add" && stem != "mul" {
                values.remove(0);
            }
        }
        if let Some(test) = stem.strip_prefix("cmp_") {
            self.scc = alu::compare(test, ty, values[0], values[1])?;
            return Some(());
        }
        if let Some(bit) = stem.strip_prefix("bitcmp") {
            self.scc = values[0] >> (values[1] % u64::from(bits)) & 1 == u64::from(bit == "1");
            return Some(());
        }
        if let Some(op) = stem.strip_suffix("_saveexec") {
            let exec = u64::from(self.registers[EXEC]);
            self.registers[EXEC] = alu::compute(op, &it.types, &[values[1], exec], false)? as u32;
            self.scc = self.registers[EXEC] != 0;
            self.write(it.operands[0], exec);
            return Some(());
        }
        let value = match (&*stem, &values[1..]) {
            ("cselect", &[a, b]) => [b, a][usize::from(self.scc)],
            ("bitset0", &[bit]) => values[0] & !(1 << (bit % u64::from(bits))),
            ("bitset1", &[bit]) => values[0] | 1 << (bit % u64::from(bits)),
            ("fmac", &[a, b]) => alu::compute("fma", &it.types, &[a, b, values[0]], false)?,
            ("bfe", &[a, field]) => alu::field(ty, a, field as u32 % bits, field as u32 >> 16 & 0x7f),
            ("add" | "sub" | "addc" | "subb" | "add_ci" | "sub_ci", &[a, b]) if bits == 32 && letter != 'f' => {
                let value;
                (value, self.scc) = alu::with_carry(stem.starts_with("sub"), a, b, stem.len() > 3 && self.scc);
                value
            }
            (_, sources) => alu::compute(&stem, &it.types, sources, false)?,
        };
        let sets_scc = ["and", "or", "xor", "not", "nand", "nor", "xnor", "orn2", "lshl", "lshr", "ashr", "bfe", "abs"];
        if sets_scc.contains(&stem.split('_').next()?) || stem == "bcnt1" {
            self.scc = value & alu::mask(bits) != 0;
        }
        self.write(it.operands[0], value);
        Some(())
    }

    fn vector(&mut self, it: &Instruction<'_>, before: &Registers<'_>, is_active: bool) -> Option<()> {
        let (ty @ (_, bits), stem) = (*it.types.last()?, it.stem.trim_start_matches("s_"));
        let sources = |first: usize| {
            Vec::from_iter(
                it.operands[first..].iter().zip(0..).map(|(&operand, at)| before.source(it, operand, at, bits)),
            )
        };
        if let Some((kind, test)) = stem.split_once('_').filter(|(kind, _)| kind.starts_with("cmp")) {
            let values = sources(it.operands.len() - 2);
            let holds = alu::compare(test, ty, values[0], values[1])? && is_active;
            if kind == "cmp" {
                self.write(it.operands[0], holds.into())
            } else {
                self.registers[EXEC] = holds.into()
            }
            return Some(());
        }
        let (destination, clamps) = (it.operands[0], it.modifier("clamp").is_some());
        let value = match stem {
            _ if stem.contains("_co") && it.types.len() == 1 => {
                let mut values = sources(2);
                if stem.contains("rev") {
                    values.swap(0, 1);
                }
                let carries = values.get(2).is_some_and(|mask| mask & 1 == 1);
                let (value, carry) = alu::with_carry(stem.starts_with("sub"), values[0], values[1], carries);
                self.write(it.operands[1], (carry && is_active).into());
                value
            }
            "mad" | "mad_co" if it.types[0].1 == 64 => {
                let [a, b, c] = [2, 3, 4].map(|at| before.read(it.operands[at], if at == 4 { 64 } else { 32 }));
                self.write(it.operands[1], GARBAGE.into());
                alu::compute("mad", &it.types, &[a, b, c], false)?
            }
            "cndmask" => sources(1)[sources(1).get(2).map_or(before.0[VCC].into(), |&mask| mask) as usize & 1],
            // These add to their destination.
            _ if let Some(at) = ["fmac", "mac", "dot4c"].iter().position(|&own| own == stem) => {
                let sources = [sources(1), vec![before.read(destination, 32)]].concat();
                alu::compute(["fma", "mad", "dot4"][at], &it.types, &sources, false)?
            }
            "dot4_iu8" if it.flag("neg_lo", 0)? && it.flag("neg_lo", 1)? => {
                alu::compute("dot4", &[('i', 32), ('i', 8)], &sources(1), false)?
            }
            "pk_mov" => {
                let word =
                    |at: usize| sources(1)[at] >> (32 * u32::from(it.flag("op_sel", at) == Some(true))) & alu::mask(32);
                word(0) | word(1) << 32
            }
            "bitop3" => alu::by_table(integer(it.modifier("bitop3")?)?, &sources(1)),
            _ if let Some(op) = stem.strip_prefix("pk_") => {
                let half = |list, default, negations| {
                    let pick = |(value, at): (u64, usize)| {
                        let sign = u64::from(it.flag(negations, at) == Some(true)) << (bits - 1);
                        value >> (bits * u32::from(it.flag(list, at).unwrap_or(default))) ^ sign
                    };
                    alu::compute(op, &it.types, &Vec::from_iter(sources(1).into_iter().zip(0..).map(pick)), clamps)
                };
                half("op_sel", false, "neg_lo")? | half("op_sel_hi", true, "neg_hi")? << bits
            }
            _ => alu::compute(stem, &it.types, &sources(1), clamps)?,
        };
        let Place::Registers { first, .. } = destination.place else { return None };
        if !is_active && first >= VECTORS {
            return Some(());
        }
        let is_half =
            it.types[0].1 == 16 && !stem.starts_with("pk_") && !stem.contains("_pk") && destination.half.is_none();
        // CDNA's oldest 16-bit instructions clear the other half.
        let is_old = !["mad", "min3", "max3", "med3", "bitop3"].contains(&stem) && (ty.0, stem.len()) != ('i', 3)
            || ["min", "max"].contains(&stem);
        match it.part("dst_sel") {
            Some(part) if it.modifier("dst_unused") == Some("UNUSED_PRESERVE") => self.write_part(first, part, value),
            Some((first, bits)) => self.write(destination, (value & alu::mask(bits)) << first),
            None if is_half && !(self.is_cdna && is_old) && it.modifier("dst_sel").is_none() => {
                let is_high = it.flag("op_sel", it.operands.len() - 1) == Some(true);
                self.write(Operand { half: Some(is_high), ..destination }, value);
            }
            None => self.write(destination, value),
        }
        Some(())
    }
}
