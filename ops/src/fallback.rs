//! How an operation that is listed for one size serves every size, where nothing can be compiled.
//!
//! Beside the schedule that suits its tensors best, each operation has a *plainest* one. That one's kernels depend on
//! the types, closures and options, but on no size, stride or address.

use crate::{Error, Result};
use biplane::Stream;

/// Which of an operation's schedules to launch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Best,
    Plainest,
}

impl Choice {
    /// The count to compile for, where a kernel for a great and odd one also takes every other.
    pub fn planned(self, count: usize) -> usize {
        const GREAT_AND_ODD: usize = (1 << 48) + 1;
        if self == Self::Best { count } else { GREAT_AND_ODD }
    }
}

/// Launches the best schedule, or the plainest if the stream's bundle lacks that. A bundle's listing gets both.
///
/// The best may be found missing after some of its launches, so only its last may change what the plainest reads.
pub fn or_plainest(stream: &Stream, mut launch: impl FnMut(Choice) -> Result<()>) -> Result<()> {
    let outcome = launch(Choice::Best);
    if is_not_bundled(&outcome) || outcome.is_ok() && stream.lists_fallbacks() {
        launch(Choice::Plainest)
    } else {
        outcome
    }
}

/// Whether a launch found its kernel in no bundle, so that another schedule might serve.
pub fn is_not_bundled(outcome: &Result<()>) -> bool {
    matches!(outcome, Err(Error::Device(biplane::Error::NotBundled { .. })))
}
