//! The catalogue of matrix instructions that four planes issue together, and that run asynchronously.

use super::{Element, Feature, Layout, Role, Target};
use crate::Scalar;
use std::fmt;

/// One instruction: `D = A × B + D`, where A is 64×k, and B is k×n. B is in shared memory; A is there or in registers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct GroupInstruction {
    /// The columns of B and D.
    pub n: u32,
    /// Of A, B and D.
    pub elements: [Element; 3],
}

const FAMILIES: [[Element; 3]; 13] = {
    use Element::*;
    [
        [F16, F16, F32],
        [BF16, BF16, F32],
        [TF32, TF32, F32],
        [I8, I8, I32],
        [F8E4M3, F8E4M3, F32],
        [F8E4M3, F8E5M2, F32],
        [F8E5M2, F8E4M3, F32],
        [F8E5M2, F8E5M2, F32],
        [F16; 3],
        [F8E4M3, F8E4M3, F16],
        [F8E4M3, F8E5M2, F16],
        [F8E5M2, F8E4M3, F16],
        [F8E5M2, F8E5M2, F16],
    ]
};

impl GroupInstruction {
    /// The rows of A and D.
    pub const M: u32 = 64;
    /// The planes that issue it. Each has a quarter of the rows, in order.
    pub const PLANES: u32 = 4;
    /// The bytes of A's rows.
    pub const K_BYTES: u32 = 32;

    /// The columns of A.
    pub fn k(&self) -> u32 {
        Self::K_BYTES / self.elements[0].bytes()
    }

    /// The type and number of each thread's registers of sums. One holds two of `f16`.
    pub fn sum_registers(&self) -> (Scalar, u32) {
        let sum = self.elements[2];
        if sum.bytes() == 2 { (Scalar::U32, self.n / 4) } else { (sum.scalar(), self.n / 2) }
    }

    /// Whether it can read factors from shared memory whose neighbours lie across k, and not along it.
    pub fn transposes(&self) -> bool {
        self.elements[0].bytes() == 2
    }

    /// How one plane holds its 16 rows of A or of the accumulator. B is never in registers.
    pub fn layout(&self, role: Role) -> Option<Layout> {
        let (across, element) = match role {
            Role::A => (2, 4 / self.elements[0].bytes()),
            Role::B => return None,
            Role::C => (self.n / 8, 2),
        };
        Some(Layout { outer: [2, across], thread: [8, 4], tstrides: [4, 1], element: [1, element] })
    }
}

/// The mnemonic in the vendor's assembly.
impl fmt::Display for GroupInstruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, d] = self.elements.map(|element| element.to_string().replace('i', "s").replace("f8", ""));
        write!(f, "wgmma.mma_async.sync.aligned.m{}n{}k{}.{d}.{a}.{b}", Self::M, self.n, self.k())
    }
}

impl fmt::Debug for GroupInstruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Target {
    /// Its instructions for groups of planes.
    pub fn group_instructions(&self) -> impl Iterator<Item = GroupInstruction> {
        let widths = |elements: [Element; 3]| {
            let exists = move |n: &u32| elements[0] != Element::I8 || *n < 32 || n.is_multiple_of(16);
            (8..=256).step_by(8).filter(exists).map(move |n| GroupInstruction { n, elements })
        };
        FAMILIES.into_iter().filter(|_| self.has(Feature::GroupProducts)).flat_map(widths)
    }
}
