//! Softmax, norms, cross-entropy, activations and RoPE.

mod activations;
mod norms;
mod rope;
mod softmax;

use crate::{Case, Size};

/// The shapes at which every row operation is measured.
const SHAPES: [(Size, [usize; 2]); 4] =
    [(Size::Large, [32_768, 4096]), (Size::Odd, [4099, 5001]), (Size::Small, [8, 4096]), (Size::Counted, [8, 4096])];

pub(super) fn cases() -> Vec<Case> {
    [softmax::cases(), norms::cases(), activations::cases(), rope::cases()].into_iter().flatten().collect()
}
