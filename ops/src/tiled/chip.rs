//! What limits and paces a processor of a typical card.

use biplane::{Target, TypicalCard, mma::catalogue::Element};

/// One processor, which is a multiprocessor or a compute unit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Chip {
    /// Its 32-bit registers.
    pub registers: usize,
    /// The most that a thread can have.
    pub thread_registers: usize,
    pub shared_bytes: usize,
    /// Whether the compiler's scheduler does better with hints.
    pub takes_hints: bool,
    /// What it fetches from the second-level cache at a time.
    pub line_bytes: usize,
    pub card: TypicalCard,
}

impl Chip {
    pub fn of(target: &Target) -> Self {
        let is_cdna = target.plane_width == 64;
        Self {
            registers: if is_cdna { 1 << 17 } else { 1 << 16 },
            thread_registers: if is_cdna { 512 } else { 255 },
            shared_bytes: target.max_shared_bytes as usize,
            takes_hints: is_cdna,
            line_bytes: if target.loads_matrices { 64 } else { 128 },
            card: target.typical_card(),
        }
    }

    /// Multiply-adds a cycle on a plane's matrix instructions.
    pub fn matrix_rate(&self, factor: Element) -> f64 {
        match factor {
            Element::F64 => self.card.matrix_rates[1],
            Element::F32 => 128.0,
            _ => self.card.matrix_rates[0] * 2.0 / f64::from(factor.bytes()),
        }
    }

    /// The same on those of warpgroups.
    pub fn group_rate(&self, factor: Element) -> f64 {
        4096.0 / f64::from(factor.bytes())
    }

    /// The same with no matrix instruction.
    pub fn scalar_rate(&self, sum: Element) -> f64 {
        self.card.scalar_rates[usize::from(sum == Element::F64)]
    }
}
