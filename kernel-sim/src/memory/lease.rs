//! Global memory while a launch runs on it.

use super::{Allocation, Heap, split};
use crate::{Error, race::shadow::Shadow};
use std::{ops::Deref, sync::PoisonError};

/// The heap, marked for one launch. Dropping it clears the marks and frees the shadows.
pub(crate) struct Lease<'a>(&'a mut Heap);

impl Heap {
    /// Takes each pointer among the arguments, and whether the kernel only reads through it. An allocation that is
    /// only read has no races, and so needs no shadow.
    pub fn lease(&mut self, buffers: impl Iterator<Item = (u64, bool)>) -> Lease<'_> {
        let mut buffers: Vec<_> = buffers.map(|(address, read_only)| (split(address).0, read_only)).collect();
        biplane_ir::sort::by_key(&mut buffers, |&(_, read_only)| !read_only);
        for (slot, read_only) in buffers {
            if let Some(Some(allocation)) = self.slots.get_mut(slot) {
                allocation.read_only = read_only;
                self.marked.get_mut().unwrap_or_else(PoisonError::into_inner).push(slot);
            }
        }
        Lease(self)
    }

    #[inline]
    pub fn slot(&self, slot: usize) -> Option<&Allocation> {
        self.slots.get(slot)?.as_ref()
    }

    pub fn was_freed(&self, slot: usize) -> bool {
        matches!(self.slots.get(slot), Some(None))
    }

    /// The shadow of the allocation at this address.
    #[inline(always)]
    pub fn shadow<'a>(&self, address: u64, allocation: &'a Allocation) -> Result<&'a Shadow, Box<Error>> {
        let shadow = allocation.shadow.get_or_init(|| {
            self.marked.lock().unwrap_or_else(PoisonError::into_inner).push(split(address).0);
            Shadow::new(allocation.len).map_err(Box::new)
        });
        shadow.as_ref().map_err(Box::clone)
    }
}

impl Deref for Lease<'_> {
    type Target = Heap;

    fn deref(&self) -> &Heap {
        self.0
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        for slot in self.0.marked.get_mut().unwrap_or_else(PoisonError::into_inner).drain(..) {
            if let Some(allocation) = &mut self.0.slots[slot] {
                allocation.read_only = false;
                allocation.shadow.take();
            }
        }
    }
}
