//! Which lanes' accesses to shared memory a chip serves in one cycle. AMD's are from its Composable Kernel notes on
//! LDS conflicts, and from the measurements in its kernel optimisation guide for IREE.

use super::Chip;
use biplane_ir::target::{AmdFamily, Isa};

impl Chip {
    /// The banks, each 4 bytes wide, that an access of so many words is spread over.
    pub fn banks(self, words: u64, writes: bool) -> u64 {
        if self.target.isa == Isa::AmdGpu(AmdFamily::Cdna4) && !(writes && words > 1) { 64 } else { 32 }
    }

    /// A number that the lanes which are served together share. There are just enough of them to fill the banks.
    pub fn phase(self, lane: u64, words: u64, writes: bool) -> u64 {
        let [quad, eight, sixteen, half] = [2, 3, 4, 5].map(|bit| lane >> bit & 1);
        let is_wide_read = words == 4 && !writes;
        match self.target.isa {
            // Lanes 0 to 3, 12 to 15 and 20 to 27; then the others of that half.
            Isa::AmdGpu(AmdFamily::Cdna4) if is_wide_read => 2 * half + (quad ^ eight ^ sixteen),
            // Lanes 0 to 3 and 20 to 23, 4 to 7 and 16 to 19, and so on.
            Isa::AmdGpu(family) if is_wide_read && family != AmdFamily::Rdna4 => {
                4 * half + 2 * eight + (quad ^ sixteen)
            }
            _ => lane / (self.banks(words, writes) / words).max(1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use biplane_ir::target::Target;

    #[test]
    fn wide_accesses_have_the_published_phases() {
        let with = |name: &str, lane: u64, writes: bool| {
            let chip = Chip::new(Target::named(name).unwrap());
            let is_served = |other: &u64| chip.phase(*other, 4, writes) == chip.phase(lane, 4, writes);
            (0..64).step_by(4).filter(is_served).collect::<Vec<_>>()
        };
        assert_eq!([0, 4, 8, 44].map(|lane| with("gfx942", lane, false)), [[0, 20], [4, 16], [8, 28], [44, 56]]);
        assert_eq!([0, 36].map(|lane| with("gfx950", lane, false)), [[0, 12, 20, 24], [36, 40, 48, 60]]);
        assert_eq!(with("gfx1100", 12, false), [12, 24]);
        assert_eq!([with("gfx942", 0, true), with("gfx1201", 0, false), with("sm_80", 0, false)], [[0, 4]; 3]);
    }
}
