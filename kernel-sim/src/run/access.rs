//! Checks an access: where it falls, its alignment, whether its bytes were written, and whether it races.

use super::block::Block;
use crate::{
    Error,
    memory::{
        Allocation, WINDOW_BITS,
        segment::{CONSTANT, LAUNCH_CONSTANTS, PRIVATE, SHARED},
        split,
    },
    race::{
        shadow::{Conflict, Visit},
        stamp::{ATOMIC, NARROW, WRITE},
    },
    sites::{Access, Scope, Space},
};

/// Bytes that lie inside one allocation.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub host: *mut u8,
    pub address: u64,
    /// From the start of the allocation, or of the block's shared memory.
    pub offset: u64,
    pub bytes: u64,
    pub owner: Owner<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Owner<'a> {
    Global(&'a Allocation),
    Shared,
    /// Private or constant: no other thread can write it.
    Untracked,
}

impl<'a> Block<'a> {
    /// Checks an access by the current thread, and gives the host's pointer. `bytes` overrides the site's.
    #[inline(always)]
    pub fn access(&mut self, site: u32, address: u64, bytes: Option<u64>) -> Result<*mut u8, Box<Error>> {
        let access = &self.launch.sites.accesses[site as usize];
        let place = self.locate(access, address, bytes.unwrap_or(access.bytes))?;
        if access.writes {
            self.changes.set(self.changes.get() + 1);
        }
        match place.owner {
            Owner::Shared => self.check_flight(site, address, place.offset, place.bytes)?,
            Owner::Global(_) => {
                self.check_head_start(access, address)?;
                // A copy engine's accesses are all of ranges.
                if access.writes && bytes.is_none() {
                    self.note_global_write(site, address, place.bytes);
                }
            }
            Owner::Untracked => {}
        }
        self.track_writing(access, place, !access.writes, access.writes);
        self.check_race(site, access, place, access.writes)?;
        self.profile(site, place);
        Ok(place.host)
    }

    /// All that keeps a kernel from the host's memory.
    #[inline(always)]
    pub fn locate(&self, access: &Access, address: u64, bytes: u64) -> Result<Place<'a>, Box<Error>> {
        let (launch, sites) = (self.launch, self.launch.sites);
        let (found, immutable) = match (address >> WINDOW_BITS << WINDOW_BITS, access.space) {
            (SHARED, Space::Shared | Space::Generic) => {
                (launch.shared.offset(address, bytes).map(|offset| (self.shared.start(), offset, Owner::Shared)), false)
            }
            (PRIVATE, Space::Private | Space::Generic) => {
                let own = self.private.start().wrapping_add(self.current * sites.private.bytes as usize);
                (sites.private.offset(address, bytes).map(|offset| (own, offset, Owner::Untracked)), false)
            }
            (_, Space::Shared | Space::Private) => (None, false),
            (CONSTANT, _) => {
                let start = sites.constant_data.as_ptr().cast_mut();
                (sites.constants.offset(address, bytes).map(|offset| (start, offset, Owner::Untracked)), true)
            }
            (LAUNCH_CONSTANTS, _) => {
                let offset = address - LAUNCH_CONSTANTS;
                let fits = is_inside(offset, bytes, launch.constants.len() as u64);
                (fits.then_some((launch.constants.as_ptr().cast_mut(), offset, Owner::Untracked)), true)
            }
            _ => {
                let (slot, offset) = split(address);
                let allocation = launch.heap.slot(slot).filter(|allocation| is_inside(offset, bytes, allocation.len));
                let found = allocation.map(|allocation| (allocation.data.start(), offset, Owner::Global(allocation)));
                (found, access.space == Space::Constant || allocation.is_some_and(|allocation| allocation.read_only))
            }
        };
        match found {
            None => Err(self.out_of_bounds(access, address, bytes)),
            Some(_) if immutable && access.writes => Err(self.read_only(access, address)),
            Some(_) if address & (access.align - 1) != 0 => Err(self.misaligned(access, address)),
            Some((start, offset, owner)) => {
                Ok(Place { host: start.wrapping_add(offset as usize), address, offset, bytes, owner })
            }
        }
    }

    #[inline(always)]
    pub fn track_writing(&self, access: &Access, place: Place<'_>, reads: bool, writes: bool) {
        let (written, alone) = match place.owner {
            Owner::Global(Allocation { written: Some(written), .. }) => (written, !self.parallel),
            Owner::Shared => (&self.shared_written, true),
            _ => return,
        };
        let range = place.offset..place.offset + place.bytes;
        if reads && !written.contains(range.clone()) && self.launch.options.uninitialized {
            let first = written.missing(range.clone()).next().unwrap_or(place.offset);
            let address = place.address + (first - place.offset);
            self.suspicion.get_or_init(|| self.uninitialized(access, address));
        }
        if writes {
            written.insert(range, alone);
        }
    }

    #[inline(always)]
    pub fn check_race(&mut self, site: u32, access: &Access, place: Place<'_>, writes: bool) -> Result<(), Box<Error>> {
        let Some(format) = &self.launch.format else { return Ok(()) };
        let shadow = match place.owner {
            Owner::Global(allocation) if !allocation.read_only => {
                Some(self.launch.heap.shadow(place.address, allocation)?)
            }
            Owner::Shared => None,
            _ => return Ok(()),
        };
        let order = &self.orders[self.current];
        let kind = match access.atomic {
            Some(atomic) if atomic.scope == Scope::Device => ATOMIC,
            Some(atomic) if atomic.scope != Scope::Thread => ATOMIC | NARROW,
            _ => {
                order.note_access();
                0
            }
        };
        let stamp = format.stamp(order.identity, order.clock, site, if writes { kind | WRITE } else { kind });
        let visit = Visit { format, order, stamp, locks: self.parallel };
        let recorded = match shadow {
            Some(shadow) => shadow.record::<false>(&visit, place.offset, place.bytes),
            None => self.record_shared(&visit, place.offset, place.bytes),
        };
        recorded.map_err(|conflict| {
            let address = place.address + (conflict.offset - place.offset);
            self.suspicion.take();
            self.race(format, [conflict.stamp, stamp], address)
        })
    }

    /// A block's barrier does not settle what the other blocks of its cluster have done to its memory.
    #[inline(always)]
    pub fn record_shared(&self, visit: &Visit<'_>, offset: u64, bytes: u64) -> Result<(), Conflict> {
        match self.launch.sites.cluster {
            1 => self.shared_shadow.record::<true>(visit, offset, bytes),
            _ => self.shared_shadow.record::<false>(visit, offset, bytes),
        }
    }

    #[inline(always)]
    pub fn profile(&mut self, site: u32, place: Place<'_>) {
        let Some(recorder) = &mut self.recorder else { return };
        let writes = self.launch.sites.accesses[site as usize].writes;
        match place.owner {
            Owner::Global(_) => recorder.access(self.current, site, [false, writes], place.address, place.bytes),
            Owner::Shared => recorder.access(self.current, site, [true, writes], place.offset, place.bytes),
            _ => {}
        }
    }
}

#[inline]
fn is_inside(offset: u64, bytes: u64, len: u64) -> bool {
    offset <= len && bytes <= len - offset
}
