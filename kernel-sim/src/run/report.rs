//! Puts findings into words.

use super::{Launch, block::Block, thread::At};
use crate::{
    Error, Event, Finding, FindingKind,
    memory::{
        WINDOW_BITS,
        segment::{CONSTANT, LAUNCH_CONSTANTS, PRIVATE, SHARED},
        split,
    },
    race::stamp::{ATOMIC, Distance, Format},
    sites::{Access, Meeting, Space},
};
use biplane_ir::Location;
use std::ops::Range;

const MOST_EVENTS: usize = 12;

impl Launch<'_> {
    pub(super) fn finding(
        &self,
        kind: FindingKind,
        summary: String,
        events: Vec<Event>,
        note: Option<String>,
    ) -> Box<Error> {
        Box::new(Error::Finding(Box::new(Finding { kind, summary, events, note, seed: self.options.seed })))
    }

    /// An address, in terms of what it is in or near.
    pub(super) fn describe(&self, address: u64) -> String {
        let sites = self.sites;
        let near = |offset: u64, what: String, len: u64| format!("byte {} of {what} of {len} bytes", offset as i64);
        let segment = match address >> WINDOW_BITS << WINDOW_BITS {
            SHARED => &self.shared,
            PRIVATE => &sites.private,
            CONSTANT => &sites.constants,
            LAUNCH_CONSTANTS => return format!("byte {} of the launch's description", address - LAUNCH_CONSTANTS),
            _ => {
                let (slot, offset) = split(address);
                let Some(allocation) = self.heap.slot(slot) else {
                    let freed = if self.heap.was_freed(slot) { ", in a buffer that was freed" } else { "" };
                    return format!("address {address:#x}{freed}");
                };
                // Of the arguments in this allocation, the last that starts at or before the byte.
                let arguments =
                    sites.buffers.iter().filter_map(|buffer| Some((split(buffer.address(self.arguments)?), buffer)));
                let inside = arguments.filter(|((own, _), buffer)| *own == slot && !buffer.name.is_empty());
                let name = inside.min_by_key(|((_, start), _)| offset.wrapping_sub(*start));
                let what = name.map_or("a buffer".into(), |(_, buffer)| format!("`{}`'s buffer", buffer.name));
                return near(offset, what, allocation.len);
            }
        };
        match segment.variable(address) {
            Some(variable) => {
                near(address.wrapping_sub(variable.address), format!("a {} variable", segment.kind), variable.len)
            }
            None => format!("address {:#x} of {} memory", address % (1 << WINDOW_BITS), segment.kind),
        }
    }

    pub(super) fn deadlock<'b>(&self, blocks: impl IntoIterator<Item = &'b Block<'b>>, unstarted: u64) -> Box<Error> {
        let mut blocks: Vec<_> = blocks.into_iter().collect();
        biplane_ir::sort::by_key(&mut blocks, |block| block.ticket.block);
        if let Some(cause) = blocks.iter().find_map(|block| block.starved_phase()) {
            return cause;
        }
        let mut events: Vec<_> = blocks.iter().flat_map(|block| block.whereabouts(0..block.threads.len())).collect();
        let mut summary = "every thread waits, and none can write".to_owned();
        if events.len() > MOST_EVENTS {
            summary += &format!(" (the first of {} blocks are shown)", blocks.len());
            events.truncate(MOST_EVENTS);
        }
        let note = (unstarted > 0).then(|| {
            format!(
                "{unstarted} more blocks cannot start until one of these ends. A card holds only so many at a time; \
                 BIPLANE_SIM_RESIDENT_THREADS sets the simulator's {}",
                self.options.resident_threads
            )
        });
        self.finding(FindingKind::Deadlock, summary, events, note)
    }
}

impl Block<'_> {
    pub fn event(&self, threads: Vec<u32>, action: String, location: &Option<Location>) -> Event {
        Event { threads, block: self.launch.block_index(self.ticket.block), action, location: location.clone() }
    }

    #[cold]
    pub fn bad_access(&self, kind: FindingKind, access: &Access, summary: String) -> Box<Error> {
        let event = self.event(vec![self.current as u32], access.describe(), &access.location);
        self.launch.finding(kind, summary, vec![event], None)
    }

    #[cold]
    pub fn out_of_bounds(&self, access: &Access, address: u64, bytes: u64) -> Box<Error> {
        let window = address >> WINDOW_BITS << WINDOW_BITS;
        let own = [Space::Shared, Space::Private].into_iter().find(|space| space.window() == window);
        let confused = access.space != Space::Generic && window != access.space.window() && own.is_some();
        let through = if confused { ", through a pointer to another kind of memory" } else { "" };
        self.bad_access(
            FindingKind::OutOfBounds,
            &Access { bytes, ..access.clone() },
            self.launch.describe(address) + through,
        )
    }

    #[cold]
    pub fn read_only(&self, access: &Access, address: u64) -> Box<Error> {
        self.bad_access(FindingKind::ReadOnly, access, self.launch.describe(address))
    }

    #[cold]
    pub fn misaligned(&self, access: &Access, address: u64) -> Box<Error> {
        let summary = format!("{} is not aligned to {} bytes", self.launch.describe(address), access.align);
        self.bad_access(FindingKind::Misaligned, access, summary)
    }

    #[cold]
    pub fn uninitialized(&self, access: &Access, address: u64) -> Box<Error> {
        self.bad_access(
            FindingKind::Uninitialized,
            access,
            format!("nothing has written {}", self.launch.describe(address)),
        )
    }

    #[cold]
    pub fn race(&self, format: &Format, stamps: [u64; 2], address: u64) -> Box<Error> {
        let launch = self.launch;
        let event = |stamp: u64| {
            let access = &launch.sites.accesses[format.site(stamp)];
            let block = launch.block_index(format.block(stamp));
            Event { block, ..self.event(vec![format.thread(stamp)], access.describe(), &access.location) }
        };
        let note = match format.distance(stamps[0], stamps[1]) {
            Distance::Apart if stamps[0] & stamps[1] & ATOMIC != 0 => {
                "atomics of different blocks need the device's scope"
            }
            Distance::Apart => "only a release and an acquire at the device's scope order different blocks",
            Distance::InBlock => "the threads are in different planes, and no barrier lies between",
            _ => "the threads are in one plane, but neither a barrier nor a synchronisation of the plane lies between",
        };
        launch.finding(FindingKind::Race, launch.describe(address), stamps.map(event).into(), Some(note.into()))
    }

    #[cold]
    pub fn undefined(&self, location: &Option<Location>, what: &str) -> Box<Error> {
        let event = self.event(vec![self.current as u32], "reaches it".into(), location);
        self.launch.finding(FindingKind::Undefined, what.into(), vec![event], None)
    }

    /// `other` is a thread with another value, and its own; without one, the value differs within the plane.
    #[cold]
    pub fn false_claim(&self, site: usize, value: u64, other: Option<(u32, u64)>) -> Box<Error> {
        let event = |thread, action| self.event(vec![thread], action, &self.launch.sites.claims[site]);
        let with_value = |(thread, value): (u32, u64)| event(thread, format!("has the bits {value:#x}"));
        let (scope, events) = match other {
            Some(other) => ("block", [other, (self.current as u32, value)].map(with_value).into()),
            None => ("plane", vec![event(self.current as u32, "has another value than the first active lane".into())]),
        };
        self.launch.finding(FindingKind::FalseClaim, format!("the value differs within a {scope}"), events, None)
    }

    pub fn prohibited(&self, site: usize) -> Box<Error> {
        let prohibition = &self.launch.sites.prohibitions[site];
        self.undefined(&prohibition.location, prohibition.what)
    }

    fn lanes_of(&self, plane: usize) -> Range<usize> {
        plane * self.width()..self.threads.len().min((plane + 1) * self.width())
    }

    pub fn undefined_meeting(&self, plane: usize, meeting: &Meeting, reason: &str) -> Box<Error> {
        let summary = format!("`{}`: {reason}", meeting.name);
        self.launch.finding(FindingKind::Undefined, summary, self.whereabouts(self.lanes_of(plane)), None)
    }

    pub fn divergence(&self, plane: usize) -> Box<Error> {
        let summary = "its lanes wait at different calls, or in different rounds of a loop".into();
        let note = "the lowering must bring all lanes of a plane to each such call together. Unless the kernel claims \
                    that something is uniform which is not, this is a bug in Biplane";
        self.launch.finding(FindingKind::Divergence, summary, self.whereabouts(self.lanes_of(plane)), Some(note.into()))
    }

    pub fn step_limit(&self) -> Box<Error> {
        let summary = format!("a block has run {} rounds of loops", self.granted);
        let note = "if the kernel needs more, raise BIPLANE_SIM_STEPS".into();
        self.launch.finding(FindingKind::StepLimit, summary, self.whereabouts(0..self.threads.len()), Some(note))
    }

    /// A stamp has only so many bits for its clock.
    #[inline]
    pub fn check_clock(&self, clock: u64) -> Result<(), Box<Error>> {
        match &self.launch.format {
            Some(format) if clock > format.max_clock => Err(self.clock_limit(format)),
            _ => Ok(()),
        }
    }

    #[cold]
    fn clock_limit(&self, format: &Format) -> Box<Error> {
        let summary = format!(
            "a block has synchronised {} times, the most that can be checked in so large a grid",
            format.max_clock
        );
        let note = "use fewer blocks, or set BIPLANE_SIM_RACES=0".into();
        self.launch.finding(FindingKind::StepLimit, summary, self.whereabouts(0..self.threads.len()), Some(note))
    }

    /// What these threads are doing, with those that do the same together.
    fn whereabouts(&self, threads: Range<usize>) -> Vec<Event> {
        let mut groups: Vec<(At, Vec<u32>)> = Vec::new();
        for thread in threads {
            let at = self.threads[thread].at;
            match groups.iter_mut().find(|(known, _)| *known == at) {
                Some((_, members)) => members.push(thread as u32),
                None => groups.push((at, vec![thread as u32])),
            }
        }
        let sites = self.launch.sites;
        let describe = |(at, threads): (At, Vec<u32>)| {
            let (action, location) = match at {
                At::Start => ("not yet started".into(), &None),
                At::End => ("finished".into(), &None),
                At::Loop(site) if sites.loops[site as usize].polls => {
                    ("polling an atomic in a loop".into(), &sites.loops[site as usize].location)
                }
                At::Loop(site) => ("in a loop".into(), &sites.loops[site as usize].location),
                At::Atomic(site) => ("about to run an atomic".into(), &sites.accesses[site as usize].location),
                At::Blocked(site) => {
                    let operation = &sites.operations[site as usize];
                    (format!("waiting in `{}`", operation.name), &operation.location)
                }
                At::Meeting { site, .. } => {
                    let meeting = &sites.meetings[site as usize];
                    let at_barrier = self.planes[threads[0] as usize / self.width()].waits_at.is_some();
                    let whom = if at_barrier { "the block's barrier" } else { "the plane" };
                    (format!("waiting for {whom} in `{}`", meeting.name), &meeting.location)
                }
            };
            self.event(threads, action, location)
        };
        groups.into_iter().take(MOST_EVENTS).map(describe).collect()
    }
}
