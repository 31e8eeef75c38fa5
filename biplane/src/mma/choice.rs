//! How an author picks the instruction that fragments are on.

use super::catalogue::{Element, MatrixInstruction};
use biplane_ir::{Builder, Error, fragment::choice};

/// Ranks the instructions that could take a fragment's type and shape.
///
/// ```
/// use biplane::mma::{Choice, catalogue::MatrixInstruction};
///
/// #[derive(Clone, Copy)]
/// enum Wide {}
///
/// impl Choice for Wide {
///     fn rank(instruction: &MatrixInstruction) -> Option<u32> {
///         (instruction.name == "vmfma_f32_32x32x16_f16").then_some(0)
///     }
/// }
/// ```
pub trait Choice: Copy + 'static {
    /// `None` rules an instruction out. The lowest of the rest wins, and among equals the target's first.
    fn rank(instruction: &MatrixInstruction) -> Option<u32>;

    /// The ranks in the kernel that is being built.
    #[doc(hidden)]
    fn ranks(_: &Builder) -> Result<impl Fn(&MatrixInstruction) -> Option<u32>, Error> {
        Ok(Self::rank)
    }
}

/// The card's best instruction. `f32` factors keep all their bits.
#[derive(Clone, Copy, Debug)]
pub enum Best {}

/// As [`Best`], but the card may read only the high 19 bits of `f32` factors.
#[derive(Clone, Copy, Debug)]
pub enum Tf32 {}

/// For both factors of a product whose A was an accumulator: the best instruction that takes it from the lanes where it
/// is, if the card has one.
#[derive(Clone, Copy, Debug)]
pub enum Chained {}

/// The card's first instruction of this shape, native or virtual. `f32` factors keep all their bits.
#[derive(Clone, Copy, Debug)]
pub enum On<const M: u32, const N: u32, const K: u32> {}

/// The instruction at this position in the target's catalogue. With a [placeholder](crate::comptime), the host picks it.
///
/// Only fragments know their target: [`best_instruction`](super::best_instruction) finds nothing for this choice.
#[derive(Clone, Copy, Debug)]
pub enum Listed<const POSITION: usize> {}

impl<const POSITION: usize> Choice for Listed<POSITION> {
    fn rank(_: &MatrixInstruction) -> Option<u32> {
        None
    }

    fn ranks(b: &Builder) -> Result<impl Fn(&MatrixInstruction) -> Option<u32>, Error> {
        let listed = b.kernel().target.matrix_instructions.get(b.size(POSITION)?).copied();
        Ok(move |instruction: &MatrixInstruction| (Some(instruction) == listed).then_some(0))
    }
}

impl Choice for Best {
    fn rank(instruction: &MatrixInstruction) -> Option<u32> {
        choice::best(instruction)
    }
}

impl Choice for Tf32 {
    fn rank(instruction: &MatrixInstruction) -> Option<u32> {
        choice::best_or_tf32(instruction)
    }
}

impl Choice for Chained {
    fn rank(instruction: &MatrixInstruction) -> Option<u32> {
        choice::chained(instruction)
    }
}

impl<const M: u32, const N: u32, const K: u32> Choice for On<M, N, K> {
    fn rank(&MatrixInstruction { m, n, k, elements, .. }: &MatrixInstruction) -> Option<u32> {
        ([m, n, k] == [M, N, K] && elements[0] != Element::TF32).then_some(0)
    }
}
