//! What limits and paces a processor of each target. The rates are the vendors' nominal ones, for a typical card,
//! but for the memory's on an H100.

use biplane::{Target, mma::catalogue::Element};

/// One processor, which is a multiprocessor or a compute unit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Chip {
    /// Its 32-bit registers.
    pub registers: usize,
    /// The most that a thread can have.
    pub thread_registers: usize,
    pub shared_bytes: usize,
    /// How many dies take a grid's blocks in turn, each with a cache of its own.
    pub dies: usize,
    /// Whether the compiler's scheduler does better with hints.
    pub takes_hints: bool,
    /// What it fetches from the second-level cache at a time.
    pub line_bytes: usize,
    /// Cycles a second.
    pub clock: f64,
    /// Its share of the memory's bytes a cycle.
    pub memory_rate: f64,
    /// Bytes a cycle from the second-level cache.
    pub cache_rate: f64,
    /// Multiply-adds a cycle: on matrix instructions for 16-bit factors and for `f64`, and each thread's own in `f32`
    /// and in `f64`.
    rates: [f64; 4],
}

impl Chip {
    pub fn of(target: &Target) -> Self {
        let (gigahertz, memory_rate, cache_rate, rates) = match target.like() {
            "sm_75" => (1.5, 5.0, 24.0, [512.0, 2.0, 64.0, 2.0]),
            "sm_80" => (1.4, 12.0, 40.0, [1024.0, 64.0, 64.0, 32.0]),
            // Their planes' own instructions reach about two thirds of what those of groups do.
            "sm_90a" | "sm_100a" => (1.7, 12.6, 48.0, [1280.0, 128.0, 128.0, 64.0]),
            "gfx90a" => (1.7, 8.0, 32.0, [512.0, 128.0, 64.0, 64.0]),
            "gfx942" => (1.9, 8.0, 32.0, [1024.0, 128.0, 64.0, 64.0]),
            "gfx950" => (2.2, 12.0, 32.0, [2048.0, 64.0, 64.0, 64.0]),
            "gfx1201" => (2.5, 4.0, 24.0, [512.0, 2.0, 64.0, 2.0]),
            "gfx1030" | "gfx1100" | "gfx1151" => (2.3, 4.0, 24.0, [256.0, 2.0, 64.0, 2.0]),
            _ => (2.0, 4.5, 24.0, [512.0, 2.0, 128.0, 2.0]),
        };
        let is_cdna = target.plane_width == 64;
        Self {
            registers: if is_cdna { 1 << 17 } else { 1 << 16 },
            thread_registers: if is_cdna { 512 } else { 255 },
            shared_bytes: target.max_shared_bytes as usize,
            dies: if matches!(target.name, "gfx942" | "gfx950") { 8 } else { 1 },
            takes_hints: is_cdna,
            line_bytes: if target.loads_matrices { 64 } else { 128 },
            clock: gigahertz * 1e9,
            memory_rate,
            cache_rate,
            rates,
        }
    }

    /// Multiply-adds a cycle on a plane's matrix instructions.
    pub fn matrix_rate(&self, factor: Element) -> f64 {
        match factor {
            Element::F64 => self.rates[1],
            Element::F32 => 128.0,
            _ => self.rates[0] * 2.0 / f64::from(factor.bytes()),
        }
    }

    /// The same on those of warpgroups.
    pub fn group_rate(&self, factor: Element) -> f64 {
        4096.0 / f64::from(factor.bytes())
    }

    /// The same with no matrix instruction.
    pub fn scalar_rate(&self, sum: Element) -> f64 {
        self.rates[if sum == Element::F64 { 3 } else { 2 }]
    }
}
