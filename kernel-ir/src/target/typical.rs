//! A common card of each target, for planning with no card at hand.

use super::Target;

/// What a card has beyond its [`Target`]'s description.
///
/// The sizes are what drivers report, or else from ROCm's table of GPU specifications. On RDNA a processor is two
/// compute units, and of a card with several dies HIP reports one die's cache. The rates are the vendors' nominal ones,
/// but for the memory's on an H100.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TypicalCard {
    /// As its driver counts them.
    pub processors: u32,
    /// The threads that each holds at once.
    pub threads_per_processor: u32,
    /// Of its memory.
    pub memory_bytes: u64,
    /// Of its second-level cache.
    pub cache_bytes: u64,
    /// How many dies take a grid's blocks in turn, each with a cache of its own.
    pub dies: u32,
    /// A processor's cycles a second.
    pub clock: f64,
    /// A processor's share of the memory's bytes a cycle.
    pub memory_rate: f64,
    /// Its bytes a cycle from the second-level cache.
    pub cache_rate: f64,
    /// Its multiply-adds a cycle on a plane's matrix instructions, for 16-bit factors and for `f64`.
    pub matrix_rates: [f64; 2],
    /// The same with no matrix instruction, for `f32` and for `f64`.
    pub scalar_rates: [f64; 2],
}

/// Processors, their threads, GiB, MiB of cache and dies; GHz and the two rates of bytes; the four of multiply-adds.
type Row = (&'static str, [u32; 5], [f64; 3], [u16; 4]);

/// On sm_90a and sm_100a, planes' own matrix instructions reach about two thirds of what those of groups do.
const CARDS: [Row; 14] = [
    ("sm_75", [40, 1024, 15, 4, 1], [1.5, 5.0, 24.0], [512, 2, 64, 2]), // T4
    ("sm_80", [108, 2048, 80, 40, 1], [1.4, 12.0, 40.0], [1024, 64, 64, 32]), // A100
    ("sm_86", [82, 1536, 24, 6, 1], [2.0, 4.5, 24.0], [512, 2, 128, 2]), // RTX 3090
    ("sm_89", [128, 1536, 24, 72, 1], [2.0, 4.5, 24.0], [512, 2, 128, 2]), // RTX 4090
    ("sm_90a", [132, 2048, 80, 50, 1], [1.7, 12.6, 48.0], [1280, 128, 128, 64]), // H100 SXM
    ("sm_100a", [148, 2048, 178, 126, 1], [1.7, 12.6, 48.0], [1280, 128, 128, 64]), // B200
    ("sm_120", [170, 1536, 31, 96, 1], [2.0, 4.5, 24.0], [512, 2, 128, 2]), // RTX 5090
    ("gfx90a", [110, 2048, 64, 8, 1], [1.7, 8.0, 32.0], [512, 128, 64, 64]), // Half an MI250X
    ("gfx942", [304, 2048, 192, 4, 8], [1.9, 8.0, 32.0], [1024, 128, 64, 64]), // MI300X
    ("gfx950", [256, 2048, 288, 4, 8], [2.2, 12.0, 32.0], [2048, 64, 64, 64]), // MI355X
    ("gfx1030", [40, 2048, 16, 4, 1], [2.3, 4.0, 24.0], [256, 2, 64, 2]), // RX 6900 XT
    ("gfx1100", [48, 2048, 24, 6, 1], [2.3, 4.0, 24.0], [256, 2, 64, 2]), // RX 7900 XTX
    ("gfx1151", [20, 2048, 64, 2, 1], [2.3, 4.0, 24.0], [256, 2, 64, 2]), // Radeon 8060S
    ("gfx1201", [32, 2048, 16, 8, 1], [2.5, 4.0, 24.0], [512, 2, 64, 2]), // RX 9070 XT
];

impl Target {
    /// A common card of this target, or of the one that it is [like](Self::like).
    pub fn typical_card(&self) -> TypicalCard {
        let like = self.like();
        let row = CARDS.iter().find(|row| row.0 == like).expect("each target has a row");
        let (_, [processors, threads_per_processor, memory, cache, dies], [gigahertz, memory_rate, cache_rate], rates) =
            *row;
        TypicalCard {
            processors,
            threads_per_processor,
            memory_bytes: u64::from(memory) << 30,
            cache_bytes: u64::from(cache) << 20,
            dies,
            clock: gigahertz * 1e9,
            memory_rate,
            cache_rate,
            matrix_rates: [rates[0].into(), rates[1].into()],
            scalar_rates: [rates[2].into(), rates[3].into()],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_target_has_a_card_that_holds_its_largest_block() {
        assert!(
            Target::supported().all(|target| target.typical_card().threads_per_processor >= target.max_block_threads)
        );
    }
}
