//! Elementwise work, moves, reductions, scans and sorts.

use crate::Case;

pub(super) fn cases() -> Vec<Case> {
    Vec::new()
}
