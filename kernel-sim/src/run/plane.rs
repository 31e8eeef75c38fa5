//! Runs a plane's lanes from one instruction that they share to the next.
//!
//! A plane goes on only when all its live lanes wait at the same call. Regrouping them would hide the very
//! miscompilations that a card shows.

use super::{Stop, block::Block, stack::Stacks, thread::At};
use crate::{
    hardware::{Lanes, Objection, SharedReader, Wait, each_lane},
    race::order::Order,
    sites::{Meeting, Ordering, Scope},
};
use std::{mem, ptr, slice};

/// Each mask has a bit for each lane.
#[derive(Clone, Default)]
pub(super) struct Plane {
    pub live: u64,
    ready: u64,
    /// Those that go on in the next pass.
    pub paused: u64,
    pub arrival: Arrival,
    /// The instruction at which it waits for the block's barrier.
    pub waits_at: Option<u32>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Arrival {
    #[default]
    Away,
    Arrived,
    /// All have arrived, and this plane has yet to notice.
    Released,
}

impl Plane {
    pub fn new(lanes: usize) -> Self {
        let live = u64::MAX >> (64 - lanes);
        Self { live, ready: live, ..Self::default() }
    }

    pub fn wake(&mut self) {
        self.ready |= mem::take(&mut self.paused);
    }
}

impl Block<'_> {
    pub fn run_plane(&mut self, index: usize, stacks: &mut Stacks) -> Result<(), Stop> {
        loop {
            let plane = &mut self.planes[index];
            if let Some(site) = plane.waits_at {
                if plane.arrival != Arrival::Released {
                    return Ok(());
                }
                (plane.waits_at, plane.arrival, plane.ready) = (None, Arrival::Away, plane.live);
                self.implicit_fence(index, &self.launch.sites.meetings[site as usize], ACQUIRE, Scope::Block);
            }
            self.run_lanes(index, stacks)?;
            if self.planes[index].paused != 0 {
                return Ok(());
            }
            let gone = self.planes[index].live == 0;
            if !gone {
                self.meet(index)?;
            }
            if let Some(recorder) = &mut self.recorder {
                recorder.flush(index);
            }
            if gone {
                return Ok(());
            }
        }
    }

    fn run_lanes(&mut self, index: usize, stacks: &mut Stacks) -> Result<(), Stop> {
        let ready = mem::take(&mut self.planes[index].ready);
        let Some(random) = &mut self.random else {
            return each_lane(ready).try_for_each(|lane| self.run_lane(index, lane, stacks));
        };
        let mut lanes: Vec<u32> = each_lane(ready).collect();
        random.shuffle(&mut lanes);
        lanes.into_iter().try_for_each(|lane| self.run_lane(index, lane, stacks))
    }

    #[inline]
    fn run_lane(&mut self, index: usize, lane: u32, stacks: &mut Stacks) -> Result<(), Stop> {
        let thread = index * self.width() + lane as usize;
        self.resume(thread, stacks)?;
        self.advanced |= !self.threads[thread].is_stuck(self.changes.get());
        match self.threads[thread].at {
            At::End => self.planes[index].live &= !(1 << lane),
            At::Loop(_) | At::Atomic(_) | At::Blocked(_) => self.planes[index].paused |= 1 << lane,
            At::Start | At::Meeting { .. } => {}
        }
        Ok(())
    }

    /// Runs the instruction that the plane's live lanes have reached.
    fn meet(&mut self, index: usize) -> Result<(), Stop> {
        let (live, first, sites) = (self.planes[index].live, index * self.width(), self.launch.sites);
        let at = |lane: u32| self.threads[first + lane as usize].at;
        let leader = at(live.trailing_zeros());
        let (At::Meeting { site, .. }, true) = (leader, each_lane(live).all(|lane| at(lane) == leader)) else {
            return Err(self.divergence(index).into());
        };
        let (meeting, stride) = (&sites.meetings[site as usize], sites.register_count);
        if let Some(operation) = meeting.instruction.operation {
            self.perform_together(index, operation)?;
        }
        let (width, lanes) = (self.width(), self.width().min(self.threads.len() - first));
        // SAFETY: these are the plane's own registers. Its threads are suspended, and a reader touches no register.
        let registers = unsafe { slice::from_raw_parts_mut(self.registers_of(first), lanes * stride) };
        let (operands, result) = (&meeting.operands[..], meeting.result.clone());
        let shared = &mut Reader { block: self, first, access: meeting.access.unwrap_or_default() };
        match (meeting.instruction.compute)(&mut Lanes {
            width: width as u32,
            live,
            registers,
            stride,
            operands,
            result,
            shared,
        }) {
            Ok(()) => self.wait(index, site, meeting),
            Err(Objection::Undefined(reason)) => Err(self.undefined_meeting(index, meeting, &reason).into()),
            Err(Objection::Memory(error)) => Err(error.into()),
        }
    }

    fn wait(&mut self, index: usize, site: u32, meeting: &Meeting) -> Result<(), Stop> {
        let (wait, live, width) = (meeting.instruction.wait, self.planes[index].live, self.width());
        if wait == Wait::Plane && self.launch.format.is_some() {
            self.implicit_fence(index, meeting, RELEASE, Scope::Plane);
            let end = self.orders.len().min((index + 1) * width);
            let clock = Order::meet(&mut self.orders[index * width..end], Scope::Plane, |lane| live >> lane & 1 == 1);
            self.check_clock(clock)?;
            self.implicit_fence(index, meeting, ACQUIRE, Scope::Plane);
        }
        if matches!(wait, Wait::Barrier | Wait::Arrive) {
            if mem::replace(&mut self.planes[index].arrival, Arrival::Arrived) != Arrival::Away {
                return Err(self
                    .undefined_meeting(index, meeting, "the plane has not waited since it last arrived")
                    .into());
            }
            self.implicit_fence(index, meeting, RELEASE, Scope::Block);
            self.note_meeting(index);
        }
        match wait {
            Wait::Barrier | Wait::Leave => self.planes[index].waits_at = Some(site),
            _ => self.planes[index].ready = live,
        }
        Ok(())
    }

    /// A fence that is part of a barrier. It orders nothing for later atomics.
    fn implicit_fence(&mut self, index: usize, meeting: &Meeting, ordering: Ordering, scope: Scope) {
        if meeting.instruction.fences && self.launch.format.is_some() {
            let first = index * self.width();
            each_lane(self.planes[index].live)
                .for_each(|lane| self.orders[first + lane as usize].fence(ordering, scope, false));
        }
    }
}

const ACQUIRE: Ordering = Ordering { acquires: true, releases: false };
const RELEASE: Ordering = Ordering { acquires: false, releases: true };

struct Reader<'a, 'b> {
    block: &'a mut Block<'b>,
    /// The plane's first thread.
    first: usize,
    access: (u32, u64),
}

impl SharedReader for Reader<'_, '_> {
    fn read(&mut self, lane: u32, pointer: u64, words: &mut [u32]) -> Result<(), Objection> {
        let ((site, window), bytes) = (self.access, size_of_val(words));
        self.block.current = self.first + lane as usize;
        let from =
            self.block.access(site, pointer.wrapping_add(window), Some(bytes as u64)).map_err(Objection::Memory)?;
        // SAFETY: that many bytes were just checked, and they are not the buffer's.
        unsafe { ptr::copy_nonoverlapping(from, words.as_mut_ptr().cast(), bytes) };
        Ok(())
    }

    fn probe(&mut self, lane: u32, pointer: u64) -> Result<(), Objection> {
        let (site, window) = self.access;
        let access = &self.block.launch.sites.accesses[site as usize];
        self.block.current = self.first + lane as usize;
        self.block.locate(access, pointer.wrapping_add(window), access.bytes).map(drop).map_err(Objection::Memory)
    }
}
