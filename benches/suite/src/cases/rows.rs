//! Softmax, norms, cross-entropy, activations and RoPE.

use crate::Case;

pub(super) fn cases() -> Vec<Case> {
    Vec::new()
}
