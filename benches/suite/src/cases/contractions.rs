//! Products and other contractions.

use crate::Case;

pub(super) fn cases() -> Vec<Case> {
    Vec::new()
}
