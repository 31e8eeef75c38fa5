//! What a launch knows, in classes coarse enough that few variants of a kernel get compiled.

use crate::{Axis, Constant, Index, target::Target};
use std::ops::RangeInclusive;

/// Everything about a launch that a kernel is compiled for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Specialization {
    /// The chip.
    pub target: &'static Target,
    /// The block size, and bounds on the grid.
    pub geometry: Geometry,
    /// By parameter position. Nothing is known of parameters past the end.
    pub facts: Vec<ParamFacts>,
}

/// The exact block size, and upper bounds on the grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    /// Threads in a block along x, y and z.
    pub block: [u32; 3],
    /// No launch has more blocks along x, y and z.
    pub max_blocks: [u32; 3],
}

impl Geometry {
    /// The class of a launch that is within the target's limits.
    #[inline]
    pub fn of_launch(target: &Target, blocks: [u32; 3], block: [u32; 3]) -> Self {
        let limits = target.max_blocks(block);
        let flat = blocks[1..] == [1, 1];
        // These bounds keep the usual index arithmetic within 31 bits.
        let usual = if flat { i32::MAX as u32 / block.iter().product::<u32>().max(1) } else { u16::MAX.into() };
        let bound = |axis: usize| match blocks[axis] {
            0 | 1 if axis > 0 => 1,
            count if count <= usual => usual.min(limits[axis]),
            _ => limits[axis],
        };
        Self { block, max_blocks: [0, 1, 2].map(bound) }
    }

    /// Threads in a block.
    pub fn threads(&self) -> u32 {
        self.block.iter().product()
    }

    /// Whether every plane of a block has all its lanes.
    pub fn planes_are_full(&self, target: &Target) -> bool {
        self.threads().is_multiple_of(target.plane_width)
    }

    /// The values that an index can take.
    pub fn range(&self, target: &Target, index: Index) -> RangeInclusive<u32> {
        let along = |sizes: [u32; 3], axis: Axis| sizes[axis as usize];
        match index {
            Index::Thread(axis) => 0..=along(self.block, axis) - 1,
            Index::LinearThread => 0..=self.threads() - 1,
            Index::Lane => 0..=self.threads().min(target.plane_width) - 1,
            Index::Plane => 0..=(self.threads() - 1) / target.plane_width,
            Index::Block(axis) => 0..=along(self.max_blocks, axis) - 1,
            Index::BlockCount(axis) => 1..=along(self.max_blocks, axis),
        }
    }
}

/// What is known of an integer or buffer argument. The default knows nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ParamFacts {
    /// The integer or address is a multiple of two to this power.
    pub trailing_zeros: u8,
    /// How large the integer can be.
    pub magnitude: Magnitude,
}

/// A class of integers. Each holds those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Magnitude {
    /// Exactly 1, which only a stride is said to be.
    One,
    /// `0..2^31`: indices fit 32 bits.
    Small,
    /// `0..2^40`, as the length of any real buffer is: sums of such values cannot wrap.
    Large,
    /// Anything, negative values included.
    #[default]
    Any,
}

impl Magnitude {
    /// The greatest value of the class.
    pub const fn greatest(self) -> Option<u64> {
        match self {
            Self::One => Some(1),
            Self::Small => Some((1 << 31) - 1),
            Self::Large => Some((1 << 40) - 1),
            Self::Any => None,
        }
    }
}

impl ParamFacts {
    /// The facts of a buffer at this address: whether it is aligned to 16 bytes.
    #[inline]
    pub fn of_address(address: u64) -> Self {
        Self { trailing_zeros: if address.is_multiple_of(16) { 4 } else { 0 }, magnitude: Magnitude::Any }
    }

    /// What holds of both.
    pub fn in_common_with(self, other: Self) -> Self {
        Self {
            trailing_zeros: self.trailing_zeros.min(other.trailing_zeros),
            magnitude: self.magnitude.max(other.magnitude),
        }
    }

    /// The facts of a scalar: the magnitude of an integer of 32 bits or more, and whether 4, 8 or 16 divides it.
    #[inline]
    pub fn of_scalar(value: Constant) -> Self {
        if !value.scalar().is_int() || value.scalar().bits() < 32 {
            return Self::default();
        }
        let zeros = value.bits().trailing_zeros().min(4) as u8;
        let holds =
            |class: &Magnitude| class.greatest().is_some_and(|greatest| (0..=greatest.into()).contains(&value.int()));
        let magnitude = [Magnitude::Small, Magnitude::Large].into_iter().find(holds).unwrap_or_default();
        Self { trailing_zeros: if zeros < 2 { 0 } else { zeros }, magnitude }
    }
}
