//! The kinds of number that matrix instructions take.

use crate::Scalar;
use std::fmt;

/// The type of a matrix operand's elements. Some exist only here, and the IR holds them as another [`Scalar`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    /// IEEE's half precision.
    F16,
    /// The upper half of an `f32`.
    BF16,
    /// An `f32` of which the instruction reads ten bits of the fraction.
    TF32,
    /// Single precision, with none of it dropped.
    F32,
    /// Double precision.
    F64,
    /// Signed bytes.
    I8,
    /// The sums of their products.
    I32,
    /// The Open Compute Project's E4M3: no infinities, and 448 at most.
    F8E4M3,
    /// The Open Compute Project's E5M2: the high byte of an `f16`.
    F8E5M2,
    /// E4M3 with a bias of 8, in which the bits of negative zero are the only NaN.
    F8E4M3Fnuz,
    /// E5M2 with a bias of 16, in which the bits of negative zero are the only NaN.
    F8E5M2Fnuz,
}

impl Element {
    /// The element that means the same as a scalar.
    pub fn of(scalar: Scalar) -> Option<Self> {
        [Self::F16, Self::BF16, Self::F32, Self::F64, Self::I8, Self::I32]
            .into_iter()
            .find(|element| element.scalar() == scalar)
    }

    /// What the IR holds it as.
    pub const fn scalar(self) -> Scalar {
        match self {
            Self::F16 => Scalar::F16,
            Self::BF16 => Scalar::BF16,
            Self::TF32 | Self::F32 => Scalar::F32,
            Self::F64 => Scalar::F64,
            Self::I8 => Scalar::I8,
            Self::I32 => Scalar::I32,
            Self::F8E4M3 | Self::F8E5M2 | Self::F8E4M3Fnuz | Self::F8E5M2Fnuz => Scalar::U8,
        }
    }

    /// Size in memory.
    pub const fn bytes(self) -> u32 {
        self.scalar().bytes()
    }

    /// Whether this is one of the 8-bit floats.
    pub const fn is_fp8(self) -> bool {
        matches!(self.scalar(), Scalar::U8)
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
