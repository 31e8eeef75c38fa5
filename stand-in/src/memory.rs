//! Allocations, copies and fills.

use crate::{
    Machine,
    machine::{Outcome, live, rule, status},
    streams::Work,
};
use cudarc::driver::sys::CUresult;

/// Device addresses are here, where the host has no memory, and are never used twice.
const DEVICE_BASE: u64 = 1 << 56;
const ALIGNMENT: usize = 256;
/// What new memory holds, so that nobody can rely on zeros.
const GARBAGE: u8 = 0xa5;

pub(crate) struct Allocation {
    /// `None` for pinned host memory.
    card: Option<usize>,
    len: u64,
    /// The contents start at the first aligned byte.
    bytes: Vec<u8>,
    /// How many pieces of queued work use it.
    pub(crate) users: usize,
}

impl Allocation {
    fn start(&mut self) -> *mut u8 {
        let start = self.bytes.as_mut_ptr();
        start.wrapping_add(start.align_offset(ALIGNMENT))
    }
}

impl Machine {
    pub(crate) fn free_bytes(&self, card: usize) -> u64 {
        self.cards[card].memory_bytes - self.held_bytes.get(&Some(card)).unwrap_or(&0)
    }

    pub(crate) fn allocate(&mut self, card: Option<usize>, len: usize) -> Outcome<u64> {
        rule(len > 0, "an allocation needs a size")?;
        if len as u64 > card.map_or(self.cards[0].memory_bytes, |card| self.free_bytes(card)) {
            return status(CUresult::CUDA_ERROR_OUT_OF_MEMORY);
        }
        let mut allocation = Allocation { card, len: len as u64, bytes: vec![GARBAGE; len + ALIGNMENT], users: 0 };
        let address = match card {
            Some(_) => DEVICE_BASE + ((self.handle() as u64) << 28),
            None => allocation.start().expose_provenance() as u64,
        };
        *self.held_bytes.entry(card).or_default() += allocation.len;
        self.allocations.insert(address, allocation);
        Ok(address)
    }

    pub(crate) fn free(&mut self, card: Option<usize>, address: u64) -> Outcome {
        let allocation = live(self.allocations.get(&address), "allocation")?;
        rule(allocation.card == card, "memory must be freed where and as it was allocated")?;
        rule(allocation.users == 0, "queued work still uses this memory")?;
        *self.held_bytes.entry(card).or_default() -= allocation.len;
        self.allocations.remove(&address);
        Ok(())
    }

    /// The start of the allocation that holds a range: a card's, or else pinned.
    pub(crate) fn holder(&self, card: Option<usize>, address: u64, bytes: u64) -> Outcome<u64> {
        let (&start, allocation) = live(self.allocations.range(..=address).next_back(), "allocation")?;
        let is_within = (address - start).checked_add(bytes).is_some_and(|end| end <= allocation.len);
        rule(is_within, "a range must be within one live allocation")?;
        rule(allocation.card == card, "the memory is not the card's, or not pinned, as it must be")?;
        Ok(start)
    }

    /// Where the byte at an address is kept, in an allocation that has users.
    pub(crate) fn pointer(&mut self, address: u64) -> *mut u8 {
        let (&start, allocation) = self.allocations.range_mut(..=address).next_back().expect("its users keep it alive");
        allocation.start().wrapping_add((address - start) as usize)
    }

    /// Each end is an address, and its card unless it is the host's.
    pub(crate) fn copy(
        &mut self,
        card: usize,
        ends: [(u64, Option<usize>); 2],
        bytes: usize,
        stream: usize,
    ) -> Outcome {
        let [(to, to_card), (from, from_card)] = ends;
        let uses = vec![self.holder(to_card, to, bytes as u64)?, self.holder(from_card, from, bytes as u64)?];
        rule(to.abs_diff(from) >= bytes as u64, "the ranges of a copy must not overlap")?;
        self.queue(card, stream, Work::Copy { to, from, bytes }, uses)
    }

    pub(crate) fn fill(&mut self, card: usize, to: u64, unit: &[u8], count: usize, stream: usize) -> Outcome {
        rule(to.is_multiple_of(unit.len() as u64), "a fill must be aligned to its unit")?;
        let uses = vec![self.holder(Some(card), to, (unit.len() * count) as u64)?];
        self.queue(card, stream, Work::Fill { to, unit: unit.into(), count }, uses)
    }
}
