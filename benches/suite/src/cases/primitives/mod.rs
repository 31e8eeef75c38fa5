//! Elementwise work, moves, reductions, scans and sorts.

mod moves;
mod orders;
mod totals;

use crate::Case;

pub(super) fn cases() -> Vec<Case> {
    [moves::cases(), totals::cases(), orders::cases()].into_iter().flatten().collect()
}
