//! One line of AMD's assembly, taken apart.

/// Where `vcc` and `exec` are among the scalar registers.
pub const VCC: usize = 106;
pub const EXEC: usize = 126;
/// The vector registers count on from here.
pub const VECTORS: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Registers {
        first: usize,
        count: usize,
    },
    Integer(u64),
    Float(f64),
    /// `null`, `off`, or a label.
    Nothing,
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub place: Place,
    /// `v0.l` or `v0.h`: whether it is the high half.
    pub half: Option<bool>,
    pub extends_sign: bool,
    pub absolute: bool,
    pub negated: bool,
}

pub struct Instruction<'a> {
    pub text: &'a str,
    /// `v`, `s` or `global`.
    pub unit: &'a str,
    /// The mnemonic's other words, but for its types and its encoding.
    pub stem: String,
    /// Each is a letter and a number of bits. The last is the sources'.
    pub types: Vec<(char, u32)>,
    pub operands: Vec<Operand>,
    modifiers: Vec<(&'a str, &'a str)>,
}

impl<'a> Instruction<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut words = text.split_whitespace().map(|word| word.trim_end_matches(','));
        let mut parts = words.next().unwrap().split('_');
        let (unit, mut stem, mut types) = (parts.next().unwrap(), Vec::new(), Vec::new());
        for part in parts.filter(|part| !["e32", "e64", "sdwa", "nc", "dual"].contains(part)) {
            match part[1..].parse() {
                Ok(bits) => types.push((char::from(part.as_bytes()[0]), bits)),
                Err(_) => stem.push(part),
            }
        }
        let (modifiers, operands): (Vec<_>, Vec<_>) =
            words.partition(|&word| word == "clamp" || word.split('[').next().is_some_and(|name| name.contains(':')));
        let modifiers = modifiers.into_iter().map(|word| word.split_once(':').unwrap_or((word, ""))).collect();
        let operands = operands.into_iter().map(Operand::parse).collect();
        Self { text, unit, stem: stem.join("_"), types, operands, modifiers }
    }

    pub fn modifier(&self, name: &str) -> Option<&'a str> {
        self.modifiers.iter().find(|(own, _)| *own == name).map(|&(_, value)| value)
    }

    /// One of a list such as `op_sel:[0,1]`.
    pub fn flag(&self, name: &str, position: usize) -> Option<bool> {
        Some(self.modifier(name)?.as_bytes().get(1 + 2 * position) == Some(&b'1'))
    }

    /// The first bit and the bits of the part of a register that a modifier such as `src0_sel:BYTE_1` picks.
    pub fn part(&self, name: &str) -> Option<(u32, u32)> {
        let (kind, position) = self.modifier(name)?.split_once('_')?;
        let bits = if kind == "BYTE" { 8 } else { 16 };
        Some((bits * position.parse::<u32>().unwrap(), bits))
    }
}

pub fn integer(text: &str) -> Option<u64> {
    match text.split_once("0x") {
        Some((sign, digits)) => {
            u64::from_str_radix(digits, 16).ok().map(|n| if sign == "-" { n.wrapping_neg() } else { n })
        }
        None => text.parse::<i64>().ok().map(|n| n as u64),
    }
}

impl Operand {
    fn parse(word: &str) -> Self {
        let name = word.trim_start_matches("sext(").trim_matches(['-', '|', ')']);
        let (name, half) = name.split_once('.').map_or((name, None), |(name, half)| (name, Some(half == "h")));
        let numbered = || {
            let (file, numbers) = name.split_at_checked(1)?;
            let numbers = numbers.trim_matches(['[', ']']);
            let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
            let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
            let start = [("s", 0), ("v", VECTORS)].into_iter().find(|&(own, _)| own == file)?.1;
            Some((start + first, last + 1 - first))
        };
        let registers = match name {
            "vcc" => Some((VCC, 2)),
            "vcc_lo" => Some((VCC, 1)),
            "vcc_hi" => Some((VCC + 1, 1)),
            "exec" => Some((EXEC, 2)),
            "exec_lo" => Some((EXEC, 1)),
            _ => numbered(),
        };
        let Some((first, count)) = registers else {
            let place = integer(word).map(Place::Integer).or(word.parse().ok().map(Place::Float));
            let place = place.unwrap_or(Place::Nothing);
            return Self { place, half: None, extends_sign: false, absolute: false, negated: false };
        };
        Self {
            place: Place::Registers { first, count },
            half,
            extends_sign: word.starts_with("sext("),
            absolute: word.contains('|'),
            negated: word.starts_with('-'),
        }
    }
}
