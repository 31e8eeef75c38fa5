//! Where a kernel's shared memory lies, and whether the kernel declares it or each launch asks for it.

use crate::{Builder, Kernel, Source, Value, walk};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

/// The alignment of [`Builder::launch_shared`], and the least of any other allocation.
pub const SHARED_ALIGN: u32 = 16;

/// A kernel's shared allocations, side by side.
#[derive(Clone, Debug)]
pub struct SharedLayout {
    /// Those of fixed size, with their padding. What a launch adds comes after them.
    pub bytes: u64,
    /// What the first needs.
    pub align: u32,
    /// Whether each launch asks the driver for all of it, as one piece. Otherwise the kernel declares each allocation.
    pub from_launch: bool,
    offsets: Vec<(Value, u64)>,
}

impl SharedLayout {
    /// The layout of the allocations that a kernel's body uses.
    pub fn of(kernel: &Kernel) -> Self {
        let (mut allocations, mut seen) = (Vec::new(), FxHashSet::default());
        walk(&kernel.body, &mut |inst| {
            for &arg in &inst.args {
                if let Source::Shared { bytes, align } = kernel.source(arg)
                    && seen.insert(arg)
                {
                    allocations.push((arg, bytes, align));
                }
            }
        });
        let is_open = |value: Value| Some(value) == kernel.launch_shared;
        crate::sort::by_key(&mut allocations, |&(value, _, align)| (is_open(value), Reverse(align)));
        let (mut end, mut offsets, mut slack) = (0_u64, Vec::new(), 0_u64);
        for &(value, bytes, align) in &allocations {
            offsets.push((value, end));
            end = end.saturating_add(bytes.checked_next_multiple_of(align.into()).unwrap_or(u64::MAX));
            // An assembler chooses its own order, which may leave gaps.
            slack += u64::from(align - SHARED_ALIGN);
        }
        Self {
            bytes: end,
            align: allocations.first().map_or(SHARED_ALIGN, |&(.., align)| align),
            from_launch: seen.into_iter().any(is_open)
                || end.saturating_add(slack) > kernel.target.max_declared_shared_bytes,
            offsets,
        }
    }

    /// Where an allocation starts in the one piece.
    pub fn offset(&self, allocation: Value) -> Option<u64> {
        self.offsets.iter().find(|(value, _)| *value == allocation).map(|&(_, offset)| offset)
    }
}

impl Builder {
    /// The start of the shared memory whose size each launch chooses.
    pub fn launch_shared(&mut self) -> Value {
        let start = self.kernel.launch_shared.unwrap_or_else(|| self.shared(0, SHARED_ALIGN));
        *self.kernel.launch_shared.insert(start)
    }
}
