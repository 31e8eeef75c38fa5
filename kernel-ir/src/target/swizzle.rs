//! The swizzles that suit a chip's banks better than the standard one.
//!
//! Which lanes a chip serves at once, and which lanes hold which elements, are both linear in the bits of a lane's
//! number. So a read has no conflicts exactly if some vectors over those bits are independent. Each entry here is the
//! one of all keys that leaves the fewest in the reads of fragments, along k and across it, and then repeats soonest.

/// For one size of element and one span: what each of the low bits of a row's number XORs its chunks' numbers with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Swizzle {
    pub element_bytes: u32,
    pub span: u32,
    pub keys: Keys,
}

pub(crate) type Keys = [u8; 5];

const fn of(element_bytes: u32, span: u32, keys: Keys) -> Swizzle {
    Swizzle { element_bytes, span, keys }
}

/// Lanes read 32 bytes of each of four rows, or for 8-bit factors a word of every fourth row.
pub(super) const MMA_SYNC: &[Swizzle] = &[
    of(8, 64, [0, 2, 1, 0, 0]),
    of(8, 128, [5, 2, 4, 0, 0]),
    of(4, 64, [0, 2, 1, 0, 0]),
    of(4, 128, [2, 4, 1, 0, 0]),
    of(1, 64, [0, 1, 2, 1, 0]),
    of(1, 128, [1, 2, 4, 1, 0]),
];

/// Copy engines and group products know only the standard swizzle. No such product takes `f64`.
pub(super) const MMA_SYNC_WITH_ENGINE: &[Swizzle] = MMA_SYNC.split_at(2).0;

/// Of 16-byte reads, lanes 0 to 3 and 20 to 23 are served together.
pub(super) const CDNA3: &[Swizzle] = &[
    of(1, 32, [0, 0, 0, 1, 1]),
    of(1, 64, [0, 1, 2, 1, 1]),
    of(1, 128, [1, 2, 4, 1, 2]),
    of(2, 32, [0, 0, 0, 1, 1]),
    of(2, 64, [0, 1, 2, 2, 0]),
    of(2, 128, [1, 2, 4, 2, 0]),
    of(4, 32, [0; 5]),
    of(8, 32, [0, 0, 0, 1, 0]),
];

/// There are 64 banks, lanes 12 to 15 and 24 to 27 are served with those, and 16-bit factors can be read transposed.
pub(super) const CDNA4: &[Swizzle] = &[
    of(1, 32, [0, 0, 1, 0, 1]),
    of(1, 64, [0, 1, 0, 3, 2]),
    of(1, 128, [1, 3, 6, 4, 2]),
    of(1, 256, [1, 2, 4, 8, 2]),
    of(2, 32, [0, 0, 1, 0, 1]),
    of(2, 64, [0, 1, 3, 2, 0]),
    of(2, 128, [2, 4, 3, 2, 0]),
    of(2, 256, [13, 10, 4, 8, 0]),
    of(8, 64, [0, 1, 3, 2, 0]),
    of(8, 128, [4, 1, 2, 4, 0]),
    of(8, 256, [1, 10, 4, 8, 0]),
];

/// The halves of a plane read rows that are 8 or 16 apart.
pub(super) const RDNA4: &[Swizzle] = &[
    of(1, 32, [0, 0, 1, 1, 1]),
    of(1, 64, [0, 1, 2, 1, 2]),
    of(1, 128, [1, 2, 4, 1, 2]),
    of(2, 64, [0, 2, 1, 2, 0]),
    of(2, 128, [2, 4, 1, 2, 0]),
];
