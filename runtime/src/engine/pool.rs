//! Keeps freed memory for reuse, because drivers take microseconds to allocate and stall the device to free.

use super::{QueueId, order::Uses, queues::Queues};
use crate::{
    Error, Result,
    driver::{Driver, Place},
};
use biplane_ir::Access;
use rustc_hash::FxHashMap;
use std::{
    collections::VecDeque,
    ops::{Index, IndexMut},
    sync::Arc,
};

/// What drivers align to.
pub(crate) const ALIGNMENT: u64 = 256;
/// Sizes round up to an eighth of a power of two, but never by more than this.
const COARSEST_STEP: u64 = 32 << 20;
/// Idle memory is given back when the pool must grow and holds more of it than this, and than was ever in use.
const IDLE_ALLOWANCE: u64 = 256 << 20;
/// With this many blocks of a size idle but busy on other streams, the pool waits for one instead of growing.
const BUSY_BLOCKS: usize = 8;

/// What one of a device's pools holds, in bytes as rounded by the pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// Held by live buffers.
    pub in_use: u64,
    /// The most that has been in use at once.
    pub peak: u64,
    /// Kept for reuse.
    pub idle: u64,
    /// How many allocations went to the driver.
    pub driver_allocations: u64,
    /// How many did not.
    pub reuses: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BlockId(u32);

/// One allocation of the driver's, or memory that somebody has lent.
#[derive(Default)]
pub(crate) struct Block {
    pub(crate) address: u64,
    /// Where the pool got it and its size; `None` if it is lent.
    origin: Option<(Place, u64)>,
    /// The bytes that the owner asked for, until the owner's first work.
    pub(super) unused: Option<u64>,
    pub(super) uses: Uses,
}

#[derive(Default)]
struct Shelf {
    /// By size, the longest idle first.
    idle: FxHashMap<u64, VecDeque<BlockId>>,
    stats: MemoryStats,
}

pub(crate) struct Pool {
    driver: Arc<dyn Driver>,
    blocks: Vec<Block>,
    vacant: Vec<BlockId>,
    /// By [`Place`].
    shelves: [Shelf; 2],
    permanent: Vec<u64>,
}

fn round(bytes: u64) -> Option<u64> {
    let step = (1 << bytes.max(1).ilog2() >> 3).clamp(ALIGNMENT, COARSEST_STEP);
    bytes.max(1).checked_next_multiple_of(step)
}

impl Pool {
    pub(super) fn new(driver: Arc<dyn Driver>) -> Self {
        Self { driver, blocks: Vec::new(), vacant: Vec::new(), shelves: Default::default(), permanent: Vec::new() }
    }

    pub(crate) fn stats(&self, place: Place) -> MemoryStats {
        self.shelves[place as usize].stats
    }

    /// A block of at least `bytes`, if possible one that work on `queue`, or else the host, need not wait for.
    #[inline]
    pub(super) fn take(&mut self, queues: &mut Queues, place: Place, bytes: u128, queue: QueueId) -> Result<BlockId> {
        let fits = u64::try_from(bytes).ok().filter(|&bytes| bytes <= isize::MAX as u64);
        let Some(size) = fits.and_then(round) else { return Err(self.no_room(place, bytes)) };
        let id = match self.reuse(queues, place, size, queue)? {
            Some(id) => id,
            None => self.grow(queues, place, size)?.ok_or_else(|| self.no_room(place, bytes))?,
        };
        let stats = &mut self.shelves[place as usize].stats;
        stats.in_use += size;
        stats.peak = stats.peak.max(stats.in_use);
        self[id].uses.is_result = false;
        self[id].unused = (place == Place::Device).then_some(bytes as u64);
        Ok(id)
    }

    #[inline]
    fn reuse(&mut self, queues: &mut Queues, place: Place, size: u64, queue: QueueId) -> Result<Option<BlockId>> {
        let shelf = &mut self.shelves[place as usize];
        let Some(idle) = shelf.idle.get_mut(&size).filter(|idle| !idle.is_empty()) else { return Ok(None) };
        let users = |index: usize| self.blocks[idle[index].0 as usize].uses.before(Access::Write);
        let mut latest = (0..idle.len()).rev().take(BUSY_BLOCKS);
        let ready = match place {
            Place::Device => latest.find(|&index| users(index).all(|point| queues.follows(queue, point))),
            Place::Host => match latest.find(|&index| users(index).all(|point| queues.is_done(point))) {
                None => users(0).try_fold(true, |done, point| Ok(done && queues.poll(point)?))?.then_some(0),
                found => found,
            },
        };
        let chosen = ready.or((idle.len() >= BUSY_BLOCKS).then_some(0));
        Ok(chosen.and_then(|index| shelf.remove(size, index)))
    }

    #[cold]
    fn grow(&mut self, queues: &mut Queues, place: Place, size: u64) -> Result<Option<BlockId>> {
        let stats = self.stats(place);
        if stats.idle > stats.peak.max(IDLE_ALLOWANCE) {
            self.trim(queues, place)?;
        }
        let address = match self.driver.allocate(place, size)? {
            Some(address) => Some(address),
            None => match self.shelves[place as usize].remove(size, 0) {
                Some(busy) => return Ok(Some(busy)),
                None => self.allocate_after_trim(queues, place, size)?,
            },
        };
        self.shelves[place as usize].stats.driver_allocations += u64::from(address.is_some());
        Ok(address.map(|address| self.insert(Block { address, origin: Some((place, size)), ..Block::default() })))
    }

    fn allocate_after_trim(&mut self, queues: &mut Queues, place: Place, size: u64) -> Result<Option<u64>> {
        self.trim(queues, place)?;
        self.driver.allocate(place, size)
    }

    #[cold]
    fn no_room(&self, place: Place, requested: u128) -> Error {
        match (place, self.driver.free_bytes()) {
            (Place::Host, _) => Error::OutOfHostMemory { requested },
            (_, Ok(free)) => Error::OutOfMemory { requested, free, total: self.driver.properties().memory_bytes },
            (_, Err(error)) => error,
        }
    }

    /// Device memory of the runtime's own.
    pub(super) fn reserve_for_ever(&mut self, queues: &mut Queues, bytes: u64) -> Result<u64> {
        let address = match self.driver.allocate(Place::Device, bytes)? {
            None => self.allocate_after_trim(queues, Place::Device, bytes)?,
            address => address,
        };
        let address = address.ok_or_else(|| self.no_room(Place::Device, bytes.into()))?;
        self.permanent.push(address);
        Ok(address)
    }

    /// Tracks the work on memory that is somebody else's.
    pub(crate) fn adopt(&mut self, address: u64) -> BlockId {
        self.insert(Block { address, ..Block::default() })
    }

    fn insert(&mut self, block: Block) -> BlockId {
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.blocks.push(Block::default());
            BlockId(self.blocks.len() as u32 - 1)
        });
        self[id] = block;
        id
    }

    /// Takes a block back from its owner. Work on it may still be queued.
    #[inline]
    pub(super) fn give_back(&mut self, id: BlockId) {
        let Some((place, size)) = self[id].origin else { return self.vacant.push(id) };
        let shelf = &mut self.shelves[place as usize];
        shelf.idle.entry(size).or_default().push_back(id);
        shelf.stats.in_use -= size;
        shelf.stats.idle += size;
    }

    /// Waits for the work on idle blocks, and gives them to the driver.
    pub(crate) fn trim(&mut self, queues: &mut Queues, place: Place) -> Result<()> {
        let shelf = &mut self.shelves[place as usize];
        for (&size, idle) in &mut shelf.idle {
            while let Some(&id) = idle.front() {
                let block = &mut self.blocks[id.0 as usize];
                block.uses.before(Access::Write).try_for_each(|point| queues.block_until(point))?;
                idle.pop_front();
                shelf.stats.idle -= size;
                self.vacant.push(id);
                // SAFETY: no buffer has the block, its work is done, and it is forgotten here.
                unsafe { self.driver.free(place, std::mem::take(block).address) }?;
            }
        }
        shelf.idle.clear();
        Ok(())
    }

    /// # Safety
    ///
    /// All work is done, and no block is used again.
    pub(super) unsafe fn destroy(&mut self) {
        let pooled = self.blocks.drain(..).filter_map(|block| Some((block.origin?.0, block.address)));
        for (place, address) in pooled.chain(self.permanent.drain(..).map(|address| (Place::Device, address))) {
            // SAFETY: each is freed once, and not used again.
            let _ = unsafe { self.driver.free(place, address) };
        }
    }
}

impl Shelf {
    #[inline]
    fn remove(&mut self, size: u64, index: usize) -> Option<BlockId> {
        let id = self.idle.get_mut(&size)?.remove(index)?;
        self.stats.idle -= size;
        self.stats.reuses += 1;
        Some(id)
    }
}

impl Index<BlockId> for Pool {
    type Output = Block;

    #[inline]
    fn index(&self, id: BlockId) -> &Block {
        &self.blocks[id.0 as usize]
    }
}

impl IndexMut<BlockId> for Pool {
    #[inline]
    fn index_mut(&mut self, id: BlockId) -> &mut Block {
        &mut self.blocks[id.0 as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_round_up_by_an_eighth_at_most() {
        for (bytes, size) in [(0, 256), (256, 256), (257, 512), (4097, 4608), ((1 << 20) + 1, 9 << 17)] {
            assert_eq!(round(bytes), Some(size), "{bytes}");
        }
        assert_eq!(round((64 << 30) + 1), Some((64 << 30) + COARSEST_STEP));
        assert_eq!(round(u64::MAX), None);
    }
}
