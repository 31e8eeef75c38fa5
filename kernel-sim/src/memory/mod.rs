//! A simulated card's global memory.

mod lease;
pub(crate) mod pages;
pub(crate) mod segment;
pub(crate) mod written;

use crate::{Error, race::shadow::Shadow};
use pages::Pages;
use std::{
    collections::VecDeque,
    fmt,
    ops::Range,
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
};
use written::Written;

/// An address is a window's number above an offset of this many bits. Each allocation has a window to itself and
/// starts in its middle, so an access that misses one allocation does not hit another.
pub(crate) const WINDOW_BITS: u32 = 40;
const HALF_WINDOW: u64 = 1 << (WINDOW_BITS - 1);
/// Lower windows hold null and the other kinds of memory.
const FIRST_WINDOW: u64 = 16;
const MAX_ALLOCATIONS: usize = (1 << (63 - WINDOW_BITS)) - FIRST_WINDOW as usize;
/// So many freed windows stay empty, so that a use after a free is found.
const QUARANTINE: usize = 1024;
/// What unwritten bytes read as: a NaN in every float type.
pub(crate) const UNWRITTEN: u8 = 0xff;

/// Where the allocation that holds an address starts.
pub(crate) fn start_of(address: u64) -> u64 {
    (address >> WINDOW_BITS << WINDOW_BITS) + HALF_WINDOW
}

/// A card's global memory. The host pays only for the pages that are touched.
///
/// Threads may share it. Its methods, and launches on it, run one at a time.
pub struct Memory {
    capacity: u64,
    heap: Mutex<Heap>,
}

#[derive(Default)]
pub(crate) struct Heap {
    slots: Vec<Option<Allocation>>,
    freed: VecDeque<usize>,
    used: u64,
    /// The slots that the running launch has marked or given a shadow.
    marked: Mutex<Vec<usize>>,
}

pub(crate) struct Allocation {
    pub len: u64,
    pub data: Pages,
    /// `None` once all of it has been written.
    pub written: Option<Written>,
    /// Whether the running launch may only read it.
    pub read_only: bool,
    shadow: OnceLock<Result<Shadow, Box<Error>>>,
}

impl Memory {
    /// Memory that holds up to `capacity` bytes at a time.
    pub fn new(capacity: u64) -> Self {
        Self { capacity, heap: Mutex::default() }
    }

    /// The most bytes that it holds at a time.
    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// The bytes that are allocated now.
    pub fn used(&self) -> u64 {
        self.lock().used
    }

    /// Allocates uninitialised bytes, and gives their address: never zero, and a multiple of 256.
    pub fn allocate(&self, bytes: u64) -> Result<u64, Error> {
        let mut heap = self.lock();
        let has_window = heap.slots.len() < MAX_ALLOCATIONS || heap.freed.len() > QUARANTINE;
        let free = if has_window { (self.capacity - heap.used).min(HALF_WINDOW - 1) } else { 0 };
        if bytes > free || !has_window {
            return Err(Error::OutOfMemory { requested: bytes, free });
        }
        let allocation = Allocation::new(bytes)?;
        let reused = if heap.freed.len() > QUARANTINE { heap.freed.pop_front() } else { None };
        let slot = reused.unwrap_or_else(|| {
            heap.slots.push(None);
            heap.slots.len() - 1
        });
        heap.slots[slot] = Some(allocation);
        heap.used += bytes;
        Ok(((slot as u64 + FIRST_WINDOW) << WINDOW_BITS) + HALF_WINDOW)
    }

    /// Frees what [`allocate`](Self::allocate) gave.
    pub fn free(&self, address: u64) -> Result<(), Error> {
        let mut heap = self.lock();
        let (slot, offset) = split(address);
        let allocation = heap.slots.get_mut(slot).filter(|_| offset == 0).and_then(Option::take);
        heap.used -= allocation.ok_or(Error::NotAllocated { address })?.len;
        heap.freed.push_back(slot);
        Ok(())
    }

    /// Replaces an allocation with `bytes` uninitialised bytes at the same address, so that a pool can hand it to a
    /// new owner and have accesses checked against that owner's size.
    pub fn renew(&self, address: u64, bytes: u64) -> Result<(), Error> {
        let heap = &mut *self.lock();
        let (slot, offset) = split(address);
        let old = heap.slots.get_mut(slot).filter(|_| offset == 0).and_then(Option::as_mut);
        let old = old.ok_or(Error::NotAllocated { address })?;
        let others = heap.used - old.len;
        let free = (self.capacity - others).min(HALF_WINDOW - 1);
        if bytes > free {
            return Err(Error::OutOfMemory { requested: bytes, free });
        }
        *old = Allocation::new(bytes)?;
        heap.used = others + bytes;
        Ok(())
    }

    /// Copies from the host.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        let mut heap = self.lock();
        let (allocation, range) = heap.find(address, bytes.len() as u64)?;
        allocation.bytes(&range).copy_from_slice(bytes);
        allocation.mark_written(range);
        Ok(())
    }

    /// Copies to the host. Bytes that nothing has written read as `0xff`.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        let mut heap = self.lock();
        let (allocation, range) = heap.find(address, bytes.len() as u64)?;
        bytes.copy_from_slice(allocation.bytes(&range));
        for offset in allocation.written.iter().flat_map(|written| written.missing(range.clone())) {
            bytes[(offset - range.start) as usize] = UNWRITTEN;
        }
        Ok(())
    }

    /// Sets `bytes` bytes to `value`. Zeroing a whole allocation touches none of it.
    pub fn fill(&self, address: u64, bytes: u64, value: u8) -> Result<(), Error> {
        let mut heap = self.lock();
        let (allocation, range) = heap.find(address, bytes)?;
        if value == 0 && bytes == allocation.len {
            allocation.data = Pages::new(bytes)?;
        } else {
            allocation.bytes(&range).fill(value);
        }
        allocation.mark_written(range);
        Ok(())
    }

    /// Copies within the card, as if through a temporary. A copy of an unwritten byte is unwritten.
    pub fn copy(&self, to: u64, from: u64, bytes: u64) -> Result<(), Error> {
        const PIECE: u64 = 1 << 20;
        let mut heap = self.lock();
        heap.find(to, bytes)?;
        heap.find(from, bytes)?;
        let pieces = bytes.div_ceil(PIECE);
        for piece in 0..pieces {
            let start = PIECE * if to > from { pieces - 1 - piece } else { piece };
            let len = PIECE.min(bytes - start);
            let (source, range) = heap.find(from + start, len)?;
            let data = source.bytes(&range).to_vec();
            let missing = source.written.iter().flat_map(|written| written.missing(range.clone()));
            let missing: Vec<u64> = missing.map(|offset| offset - range.start).collect();
            let (target, range) = heap.find(to + start, len)?;
            target.bytes(&range).copy_from_slice(&data);
            target.mark_written(range.clone());
            for offset in missing {
                target.mark_unwritten(range.start + offset..range.start + offset + 1)?;
            }
        }
        Ok(())
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Heap> {
        self.heap.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}

/// The slot that an address falls in, and the distance from its allocation's start. Both wrap below zero.
#[inline]
pub(crate) fn split(address: u64) -> (usize, u64) {
    let slot = (address >> WINDOW_BITS).wrapping_sub(FIRST_WINDOW);
    (slot as usize, (address % (1 << WINDOW_BITS)).wrapping_sub(HALF_WINDOW))
}

impl Heap {
    fn find(&mut self, address: u64, bytes: u64) -> Result<(&mut Allocation, Range<u64>), Error> {
        let (slot, offset) = split(address);
        let allocation = self.slots.get_mut(slot).and_then(Option::as_mut);
        match (allocation, offset.checked_add(bytes)) {
            (Some(allocation), Some(end)) if end <= allocation.len => Ok((allocation, offset..end)),
            _ => Err(Error::OutOfRange { address, bytes }),
        }
    }
}

impl Allocation {
    fn new(len: u64) -> Result<Self, Error> {
        let (data, written) = (Pages::new(len)?, Some(Written::new(len)?));
        Ok(Self { len, data, written, read_only: false, shadow: OnceLock::new() })
    }

    fn bytes(&mut self, range: &Range<u64>) -> &mut [u8] {
        &mut self.data.bytes()[range.start as usize..range.end as usize]
    }

    fn mark_written(&mut self, range: Range<u64>) {
        if range == (0..self.len) {
            self.written = None;
        } else if let Some(written) = &self.written {
            written.insert(range, true);
        }
    }

    fn mark_unwritten(&mut self, range: Range<u64>) -> Result<(), Error> {
        if let Some(written) = &self.written {
            written.remove(range);
        } else {
            let written = Written::new(self.len)?;
            written.insert(0..range.start, true);
            written.insert(range.end..self.len, true);
            self.written = Some(written);
        }
        Ok(())
    }
}

#[cfg(test)]
mod renewal {
    use super::*;

    #[test]
    fn a_renewed_allocation_has_its_new_size_and_no_contents() {
        let memory = Memory::new(100);
        let address = memory.allocate(64).unwrap();
        memory.fill(address, 64, 7).unwrap();
        memory.renew(address, 2).unwrap();
        let mut bytes = [0; 2];
        memory.read(address, &mut bytes).unwrap();
        assert_eq!((bytes, memory.used()), ([UNWRITTEN; 2], 2));
        assert!(matches!(memory.write(address, &[0; 3]), Err(Error::OutOfRange { .. })));
        assert!(matches!(memory.renew(address, 101), Err(Error::OutOfMemory { free: 100, .. })));
    }
}
