//! A thread as a coroutine, and how it can tell that it is stuck.

use super::{
    Stop,
    block::Block,
    stack::{Stack, Stacks},
};
use corosensei::{Coroutine, CoroutineResult, Yielder};
use std::ptr;

/// The steps between looks at whether the launch has ended.
const FUEL: u64 = 1 << 16;

/// Each resumption lends the block to the coroutine, by exposing its address.
pub(super) type Switch = Yielder<usize, ()>;

pub(super) struct Thread {
    pub at: At,
    pub switch: *const Switch,
    /// For the launches before this one.
    pub has_waited: bool,
    /// For each polling loop that the thread is in, from the outermost.
    visits: Vec<Visit>,
}

/// Where a thread is suspended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum At {
    Start,
    Meeting {
        site: u32,
        round: u64,
    },
    Loop(u32),
    Atomic(u32),
    /// In an asynchronous instruction that waits for others.
    Blocked(u32),
    End,
}

/// A thread's latest arrival at a loop's header.
struct Visit {
    site: u32,
    carried: Vec<u32>,
    changes: u64,
    /// Whether the round before began with the same values and the same memory.
    repeats: bool,
}

impl Default for Thread {
    fn default() -> Self {
        Self { at: At::Start, switch: ptr::null(), has_waited: false, visits: Vec::new() }
    }
}

impl Thread {
    #[inline]
    pub fn restart(&mut self) {
        (self.at, self.has_waited) = (At::Start, false);
        self.visits.clear();
    }

    /// Notes an arrival at a polling loop's header, and says whether the thread has been round the loop.
    pub fn visit(&mut self, site: u32, depth: usize, carried: &[u32], changes: u64) -> bool {
        self.visits.truncate(depth + 1);
        if let Some(last) = self.visits.get_mut(depth).filter(|last| last.site == site) {
            last.repeats = last.changes == changes && last.carried == carried;
            last.changes = changes;
            last.carried.copy_from_slice(carried);
            return true;
        }
        self.visits.truncate(depth);
        self.visits.push(Visit { site, carried: carried.into(), changes, repeats: false });
        false
    }

    /// Whether it will only repeat itself until something is written. A loop that counts its tries is never stuck.
    #[inline]
    pub fn is_stuck(&self, changes: u64) -> bool {
        matches!(self.at, At::Blocked(_))
            || self.at != At::End && self.visits.iter().any(|visit| visit.repeats && visit.changes == changes)
    }
}

pub(super) struct Fiber(Option<Coroutine<usize, (), (), Stack>>);

impl Fiber {
    /// Ends the thread wherever it is.
    fn end(&mut self) -> Option<Stack> {
        let mut coroutine = self.0.take()?;
        // SAFETY: neither generated code nor a suspended hook holds anything that needs dropping.
        unsafe { coroutine.force_reset() };
        Some(coroutine.into_stack())
    }
}

impl Drop for Fiber {
    fn drop(&mut self) {
        self.end();
    }
}

impl Block<'_> {
    #[inline]
    pub fn registers_of(&self, thread: usize) -> *mut u32 {
        self.registers.start().cast::<u32>().wrapping_add(thread * self.launch.sites.register_count)
    }

    /// Runs a thread until it is suspended or ends.
    #[inline]
    pub fn resume(&mut self, thread: usize, stacks: &mut Stacks) -> Result<(), Stop> {
        let mut fiber = match self.fibers[thread].take() {
            Some(fiber) => fiber,
            None => Fiber(Some(Coroutine::with_stack(stacks.take()?, run_current))),
        };
        self.current = thread;
        let block = ptr::from_mut(self).expose_provenance();
        let suspended = fiber.0.as_mut().is_some_and(|coroutine| coroutine.resume(block) == CoroutineResult::Yield(()));
        if suspended && self.stop.is_none() && self.threads[thread].at != At::End {
            self.fibers[thread] = Some(fiber);
            return Ok(());
        }
        fiber.end().into_iter().for_each(|stack| stacks.give(stack));
        self.threads[thread].at = At::End;
        self.stop.take().map_or_else(|| Ok(self.check_has_waited(thread)?), Err)
    }

    /// Counts a round of a loop.
    #[inline]
    pub fn step(&mut self, site: u32) -> Result<(), Stop> {
        if self.fuel == 0 {
            self.refuel(site)?;
        }
        self.fuel -= 1;
        Ok(())
    }

    #[cold]
    fn refuel(&mut self, site: u32) -> Result<(), Stop> {
        if self.suspicion.get().is_some() && self.granted > 0 || self.launch.queue.is_abandoned(self.ticket.position) {
            return Err(Stop::Abandoned);
        }
        self.fuel = FUEL.min(self.launch.options.steps - self.granted);
        self.granted += self.fuel;
        if self.fuel == 0 {
            self.threads[self.current].at = At::Loop(site);
            return Err(self.step_limit().into());
        }
        Ok(())
    }
}

fn run_current(switch: &Switch, block: usize) {
    let (entry, registers, arguments) = {
        // SAFETY: `resume` passed its block, and does not use it until this coroutine is suspended.
        let block = unsafe { &mut *ptr::with_exposed_provenance_mut::<Block<'_>>(block) };
        block.threads[block.current].switch = switch;
        (block.launch.code.machine.entry, block.registers_of(block.current), block.launch.arguments.as_ptr())
    };
    // SAFETY: the registers and the arguments have the sizes that the code's sites ask for, and it touches no other
    // memory unless a hook has checked it. A block stays in its box, so the pointer serves after a suspension too.
    unsafe { entry(block, registers, arguments) }
}
