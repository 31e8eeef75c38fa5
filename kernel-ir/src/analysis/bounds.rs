//! The interval and alignment of one value, and how operations change them.

use crate::{Binary, Constant, Scalar, Type, Unary};

/// The value is in `lo..=hi`, and a multiple of two to the power `zeros`. Of a pointer, only `zeros` is known; of
/// floats, vectors and 128-bit integers, nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub lo: i128,
    pub hi: i128,
    pub zeros: u32,
}

/// No alignment past this is of use.
const MAX_ZEROS: u32 = 32;

/// The scalar, if its values are followed: booleans, and integers of up to 64 bits.
pub(crate) fn tracked(ty: Type) -> Option<Scalar> {
    ty.scalar().filter(|scalar| !scalar.is_float() && scalar.bits() <= 64)
}

impl Bounds {
    pub const ANY: Self = Self { lo: i128::MIN, hi: i128::MAX, zeros: 0 };

    pub fn new(lo: i128, hi: i128) -> Self {
        Self { lo, hi, zeros: if lo == hi { lo.trailing_zeros().min(MAX_ZEROS) } else { 0 } }
    }

    pub fn of_type(ty: Type) -> Self {
        match tracked(ty) {
            Some(scalar) if scalar.is_signed() => Self::new(-1 << (scalar.bits() - 1), (scalar.mask() >> 1) as i128),
            Some(scalar) => Self::new(0, scalar.mask() as i128),
            None => Self::ANY,
        }
    }

    pub fn of_constant(constant: Constant) -> Self {
        tracked(constant.scalar().into()).map_or(Self::ANY, |_| Self::new(constant.int(), constant.int()))
    }

    /// Adds that the value is a multiple of two to the power `zeros`.
    pub fn aligned(self, zeros: u32) -> Self {
        self.meet(Self { zeros: zeros.min(MAX_ZEROS), ..Self::ANY })
    }

    pub fn constant(self) -> Option<i128> {
        (self.lo == self.hi).then_some(self.lo)
    }

    pub fn within(self, other: Self) -> bool {
        other.lo <= self.lo && self.hi <= other.hi
    }

    pub fn fits(self, scalar: Scalar) -> bool {
        self.within(Self::of_type(scalar.into()))
    }

    /// What holds if either does.
    pub fn join(self, other: Self) -> Self {
        Self { lo: self.lo.min(other.lo), hi: self.hi.max(other.hi), zeros: self.zeros.min(other.zeros) }
    }

    /// What holds if both do. If they contradict each other the code is never reached, and `self` will do.
    pub fn meet(self, other: Self) -> Self {
        let zeros = self.zeros.max(other.zeros);
        let (lo, hi) = (self.lo.max(other.lo), self.hi.min(other.hi));
        let (lo, hi) = (lo.saturating_add((1 << zeros) - 1) >> zeros << zeros, hi >> zeros << zeros);
        if lo <= hi { Self { lo, hi, zeros } } else { self }
    }

    /// A join that jumps to the next limit that matters, so that a loop's bounds settle in a few rounds.
    pub fn widen(self, other: Self, ty: Type) -> Self {
        let (joined, limits) = (self.join(other), Self::of_type(ty));
        let lo = [self.lo, 0, -1, i32::MIN.into()].into_iter().find(|&lo| lo <= joined.lo).unwrap_or(limits.lo);
        let hi = [self.hi, i32::MAX.into(), u32::MAX.into(), i64::MAX.into()].into_iter().find(|&hi| hi >= joined.hi);
        Self { lo: lo.max(limits.lo), hi: hi.unwrap_or(limits.hi).min(limits.hi), zeros: joined.zeros }
    }

    /// The bounds of an exact result once it has wrapped into a type.
    pub fn wrapped(self, scalar: Scalar) -> Self {
        if self.fits(scalar) { self } else { Self::of_type(scalar.into()).aligned(self.zeros.min(scalar.bits())) }
    }

    /// The result of `Add`, `Sub` or `Mul` before it wraps.
    pub fn exact(op: Binary, a: Self, b: Self) -> Option<Self> {
        let zeros = a.zeros.min(b.zeros);
        match op {
            Binary::Add => Some(Self { lo: a.lo.saturating_add(b.lo), hi: a.hi.saturating_add(b.hi), zeros }),
            Binary::Sub => Some(Self { lo: a.lo.saturating_sub(b.hi), hi: a.hi.saturating_sub(b.lo), zeros }),
            Binary::Mul => {
                Some(Self { zeros: (a.zeros + b.zeros).min(MAX_ZEROS), ..corners(a, b, i128::saturating_mul) })
            }
            _ => None,
        }
    }

    pub(super) fn unary(op: Unary, a: Self, scalar: Scalar) -> Self {
        match op {
            Unary::Not if scalar == Scalar::Bool => Self::new(1 - a.hi, 1 - a.lo),
            Unary::Neg => Self { lo: -a.hi, hi: -a.lo, ..a }.wrapped(scalar),
            Unary::Abs => Self { lo: 0, hi: a.hi.max(-a.lo), ..a }.wrapped(scalar),
            Unary::CountOnes | Unary::LeadingZeros | Unary::TrailingZeros => Self::new(0, scalar.bits().into()),
            _ => Self::of_type(scalar.into()),
        }
    }

    /// The operations that [`exact`](Self::exact) leaves.
    pub(super) fn binary(op: Binary, a: Self, b: Self, scalar: Scalar) -> Self {
        let (any, common_zeros) = (Self::of_type(scalar.into()), a.zeros.min(b.zeros));
        let is_count = b.within(Self::new(0, i128::from(scalar.bits()) - 1));
        let saturated = |op| {
            let exact = Self::exact(op, a, b).unwrap_or(any);
            if exact.within(any) {
                exact
            } else {
                Self::new(exact.lo.clamp(any.lo, any.hi), exact.hi.clamp(any.lo, any.hi))
            }
        };
        match op {
            // The divisor has been checked not to be zero.
            Binary::Div if b.lo >= 0 => corners(a, Self::new(b.lo.max(1), b.hi.max(1)), |a, b| a / b),
            Binary::Rem if b.lo >= 0 => {
                let most = (b.hi - 1).max(0);
                Self::new(a.lo.clamp(-most, 0), a.hi.clamp(0, most)).aligned(common_zeros)
            }
            Binary::And => {
                let hi = [a, b].into_iter().filter(|side| side.lo >= 0).map(|side| side.hi).min();
                hi.map_or(any, |hi| Self::new(0, hi)).aligned(a.zeros.max(b.zeros))
            }
            Binary::Or | Binary::Xor if a.lo >= 0 && b.lo >= 0 => {
                let ones = ((a.hi | b.hi) as u128 + 1).next_power_of_two() as i128 - 1;
                Self::new(if op == Binary::Or { a.lo.max(b.lo) } else { 0 }, ones).aligned(common_zeros)
            }
            Binary::Shl if is_count => {
                corners(a, b, |a, b| a.saturating_mul(1 << b)).aligned(a.zeros + b.lo as u32).wrapped(scalar)
            }
            Binary::Shr if is_count => corners(a, b, |a, b| a >> b).aligned(a.zeros.saturating_sub(b.hi as u32)),
            Binary::Shr => Self::new(a.lo.min(0), a.hi.max(0)),
            Binary::Min => Self { lo: a.lo.min(b.lo), hi: a.hi.min(b.hi), zeros: common_zeros },
            Binary::Max => Self { lo: a.lo.max(b.lo), hi: a.hi.max(b.hi), zeros: common_zeros },
            Binary::SaturatingAdd => saturated(Binary::Add),
            Binary::SaturatingSub => saturated(Binary::Sub),
            _ => any,
        }
    }
}

/// The bounds of a function that is monotonic in each operand.
fn corners(a: Bounds, b: Bounds, op: impl Fn(i128, i128) -> i128) -> Bounds {
    let [w, x, y, z] = [op(a.lo, b.lo), op(a.lo, b.hi), op(a.hi, b.lo), op(a.hi, b.hi)];
    Bounds::new(w.min(x).min(y).min(z), w.max(x).max(y).max(z))
}
