//! What generated code calls. A hook that finds something wrong never returns.
//!
//! # Safety
//! Each takes the block that is running, and is called only on the coroutine of that block's current thread.

use super::{Stop, asynchronous::Next, block::Block, thread::At};
use crate::sites::{Ordering, Scope};
use std::{ptr, slice};

/// The running block's address, as generated code passes it on.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Running(usize);

impl Running {
    /// Runs some work on the block, and stops the thread for good if that fails.
    #[inline(always)]
    fn with<T>(self, work: impl FnOnce(&mut Block<'_>) -> Result<T, Stop>) -> T {
        // SAFETY: only generated code can make a `Running`, from the block that resumed it. The scheduler is waiting
        // for this thread, and the reference ends before the thread is suspended.
        let block = unsafe { &mut *ptr::with_exposed_provenance_mut::<Block<'_>>(self.0) };
        match work(block) {
            Ok(value) => value,
            Err(stop) => {
                block.stop = Some(stop);
                self.end()
            }
        }
    }

    #[inline(always)]
    fn suspend(self, at: At) {
        let switch = {
            // SAFETY: as in `with`.
            let block = unsafe { &mut *ptr::with_exposed_provenance_mut::<Block<'_>>(self.0) };
            let thread = &mut block.threads[block.current];
            thread.at = at;
            thread.switch
        };
        // SAFETY: the switch is this coroutine's own, and lives on its stack.
        unsafe { (*switch).suspend(()) };
    }

    #[cold]
    fn end(self) -> ! {
        loop {
            self.suspend(At::End);
        }
    }
}

/// Checks a load or store, and gives the host's pointer.
pub(crate) extern "C" fn access(running: Running, address: u64, site: u64) -> *mut u8 {
    running.with(|block| Ok(block.access(site as u32, address, None)?))
}

/// As [`access`], for any number of bytes.
pub(crate) extern "C" fn access_range(running: Running, address: u64, site: u64, bytes: u64) -> *mut u8 {
    if bytes == 0 {
        ptr::dangling_mut()
    } else {
        running.with(|block| Ok(block.access(site as u32, address, Some(bytes))?))
    }
}

/// # Safety
/// Both pointers come from [`access_range`], for this many bytes.
pub(crate) unsafe extern "C" fn copy(to: *mut u8, from: *const u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { ptr::copy(from, to, bytes) }
}

/// # Safety
/// The pointer comes from [`access_range`], for this many bytes.
pub(crate) unsafe extern "C" fn fill(to: *mut u8, byte: u64, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { ptr::write_bytes(to, byte as u8, bytes) }
}

/// Gives the old value.
pub(crate) extern "C" fn atomic(running: Running, address: u64, site: u64, operand: u128, expected: u128) -> u128 {
    if running.with(|block| Ok(block.is_preempted(site as u32))) {
        running.suspend(At::Atomic(site as u32));
    }
    running.with(|block| block.atomic(site as u32, address, operand, expected))
}

pub(crate) extern "C" fn fence(running: Running, acquires: u64, releases: u64, scope: u64) {
    let ordering = Ordering { acquires: acquires != 0, releases: releases != 0 };
    running.with(|block| block.fence(ordering, Scope::ALL[scope as usize]));
}

/// Waits until the plane has run an instruction. Its operands and results are in the thread's registers.
pub(crate) extern "C" fn meet(running: Running, site: u64, round: u64) {
    running.suspend(At::Meeting { site: site as u32, round });
}

/// Runs an asynchronous instruction. Its operands and results are in the thread's registers.
pub(crate) extern "C" fn perform(running: Running, site: u64) {
    let mut next = Next::Again;
    while next == Next::Again {
        next = running.with(|block| Ok(block.perform(site as u32)?));
        if next != Next::AtOnce {
            running.suspend(At::Blocked(site as u32));
        }
    }
}

pub(crate) extern "C" fn await_earlier(running: Running) {
    running.with(|block| {
        block.threads[block.current].has_waited = true;
        Ok(())
    });
}

/// Checks a register that may hold a sum in flight.
pub(crate) extern "C" fn touch(running: Running, bits: u64, site: u64) {
    running.with(|block| Ok(block.touch(bits as u32, site as usize)?));
}

/// Starts a round of a loop.
pub(crate) extern "C" fn step(running: Running, site: u64) {
    running.with(|block| block.step(site as u32));
}

/// Starts a round of a loop that may be waiting for another thread, and so lets the others run first.
pub(crate) extern "C" fn poll(running: Running, site: u64) {
    let repeats = running.with(|block| {
        block.step(site as u32)?;
        let polling = &block.launch.sites.loops[site as usize];
        // SAFETY: these are the thread's own registers, which it has just filled.
        let registers = unsafe { slice::from_raw_parts(block.registers_of(block.current), polling.carried.end) };
        let changes = block.changes.get();
        Ok(block.threads[block.current].visit(site as u32, polling.depth, &registers[polling.carried.clone()], changes))
    });
    if repeats {
        running.suspend(At::Loop(site as u32));
    }
}

pub(crate) extern "C" fn forbid(running: Running, happened: u64, site: u64) {
    if happened != 0 {
        running.with(|block| Err::<(), _>(block.prohibited(site as usize).into()));
    }
}

pub(crate) extern "C" fn witness(running: Running, value: u64, of_block: u64, site: u64) {
    running.with(|block| Ok(block.witness(value, of_block != 0, site as usize)?));
}

pub(crate) extern "C" fn exit(running: Running) {
    running.end()
}

/// Starts a stretch of instructions, in code that is compiled for a profile.
pub(crate) extern "C" fn visit(running: Running, stretch: u64, round: u64) {
    running.with(|block| {
        block.recorder.iter_mut().for_each(|recorder| recorder.visit(block.current, stretch as u32, round));
        Ok(())
    });
}
