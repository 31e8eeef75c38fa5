//! Atomics and fences.

use super::{
    Stop,
    access::{Owner, Place},
    block::Block,
};
use crate::{
    hardware::flush,
    race::order::{Order, Releases},
    sites::{Atomic, AtomicOp, Ordering, Scope},
};
use std::sync::{
    PoisonError,
    atomic::{AtomicU32, AtomicU64, Ordering::SeqCst},
};

impl Block<'_> {
    /// With a seed, a thread sometimes lets the others run before an atomic. A polling loop does so every round.
    pub fn is_preempted(&mut self, site: u32) -> bool {
        let atomic = self.launch.sites.accesses[site as usize].atomic;
        self.random
            .as_mut()
            .is_some_and(|random| atomic.is_some_and(|atomic| !atomic.role.polls) && random.below(4) == 0)
    }

    pub fn fence(&mut self, ordering: Ordering, scope: Scope) -> Result<(), Stop> {
        if self.launch.format.is_some() {
            self.orders[self.current].fence(ordering, scope, self.launch.sites.communicates);
            self.check_clock(self.orders[self.current].clock)?;
        }
        Ok(())
    }

    /// Gives the old value.
    pub fn atomic(&mut self, site: u32, address: u64, operand: u64, expected: u64) -> Result<u64, Stop> {
        let access = &self.launch.sites.accesses[site as usize];
        let Some(atomic) = access.atomic else { return Ok(0) };
        let place = self.locate(access, address, access.bytes)?;
        if matches!(place.owner, Owner::Untracked) && access.writes {
            return Err(self.undefined(&access.location, "an atomic on private memory").into());
        }
        let global = matches!(place.owner, Owner::Global(_));
        if global {
            self.check_head_start(access, address)?;
            if access.writes {
                self.note_global_write(site, address, place.bytes);
            }
        }
        if global && atomic.role.takes_turn {
            self.take_turn(access.writes)?;
        }
        self.track_writing(access, place, atomic.op != AtomicOp::Store, false);

        let flushes = global && self.launch.chip.flushes_atomic_add();
        let change = |old| change(atomic.op, place.bytes == 8, flushes, old, operand, expected);
        let old = update(place, change);
        let new = change(old);
        self.changes.set(self.changes.get() + u64::from(new.is_some_and(|new| new != old)));
        self.track_writing(access, place, false, new.is_some());

        if atomic.op != AtomicOp::Store {
            let failed = atomic.op == AtomicOp::CompareExchange && new.is_none();
            let acquires = if failed { atomic.failure.acquires } else { atomic.ordering.acquires };
            self.synchronise(atomic, global, |order, releases| {
                order.read_atomically(releases, address, acquires, atomic.scope)
            });
        }
        self.check_race(site, access, place, new.is_some())?;
        if let (Some(format), Some(_)) = (&self.launch.format, new) {
            let kind = (atomic.ordering.releases, atomic.op != AtomicOp::Store);
            self.synchronise(atomic, global, |order, releases| {
                order.write_atomically(format, releases, address, kind, atomic.scope)
            });
            self.check_clock(self.orders[self.current].clock)?;
        }
        self.profile(site, place);
        Ok(old)
    }

    /// Lets all earlier blocks finish first, so that the result is the same on any number of cores.
    fn take_turn(&mut self, writes: bool) -> Result<(), Stop> {
        if !self.has_turn {
            self.launch.queue.wait_for_turn(self.ticket.position);
            self.has_turn = true;
        }
        // A fault that follows from garbage must not be reported in place of the read that gave the garbage.
        let follows_garbage = writes && self.suspicion.get().is_some();
        if follows_garbage || self.launch.queue.is_abandoned(self.ticket.position) {
            Err(Stop::Abandoned)
        } else {
            Ok(())
        }
    }

    fn synchronise(&mut self, atomic: Atomic, global: bool, act: impl FnOnce(&mut Order, &mut [&mut Releases])) {
        let order = &mut self.orders[self.current];
        if self.launch.format.is_none() || !self.launch.sites.communicates {
            // No thread can learn anything.
        } else if global && atomic.role.takes_turn {
            act(
                order,
                &mut [&mut self.releases, &mut self.launch.releases.lock().unwrap_or_else(PoisonError::into_inner)],
            );
        } else if !global {
            act(order, &mut [&mut self.releases]);
        }
    }
}

/// Gives the old value.
fn update(place: Place<'_>, change: impl Fn(u64) -> Option<u64>) -> u64 {
    let (Ok(old) | Err(old)) = match place.owner {
        // Only a load comes here, and the bytes may be shared with Rust's references, or unaligned on the host.
        Owner::Untracked => {
            // SAFETY: the place has that many bytes, and nothing writes them meanwhile.
            let bytes = unsafe { std::slice::from_raw_parts(place.host, place.bytes as usize) };
            Ok(bytes.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)))
        }
        _ if place.bytes == 8 => {
            // SAFETY: the place has 8 bytes. Its address is aligned, and so is the host's, which has the same low bits.
            unsafe { AtomicU64::from_ptr(place.host.cast()) }.try_update(SeqCst, SeqCst, change)
        }
        _ => {
            // SAFETY: likewise, with 4.
            let cell = unsafe { AtomicU32::from_ptr(place.host.cast()) };
            cell.try_update(SeqCst, SeqCst, |old| change(old.into()).map(|new| new as u32))
                .map(u64::from)
                .map_err(u64::from)
        }
    };
    old
}

/// The new value, if the atomic writes.
fn change(op: AtomicOp, wide: bool, flushes: bool, old: u64, operand: u64, expected: u64) -> Option<u64> {
    let signed = |value: &u64| if wide { *value as i64 } else { i64::from(*value as i32) };
    let add = |sign: f64| {
        if wide {
            return (f64::from_bits(old) + sign * f64::from_bits(operand)).to_bits();
        }
        let settle = |x: f64| if flushes { flush(x) } else { x };
        let [a, b] = [old, operand].map(|bits| settle(f32::from_bits(bits as u32).into()));
        (settle(a + sign * b) as f32).to_bits().into()
    };
    let new = match op {
        AtomicOp::Load => return None,
        AtomicOp::CompareExchange if old != expected => return None,
        AtomicOp::Store | AtomicOp::Swap | AtomicOp::CompareExchange => operand,
        AtomicOp::Add => old.wrapping_add(operand),
        AtomicOp::Sub => old.wrapping_sub(operand),
        AtomicOp::And => old & operand,
        AtomicOp::Or => old | operand,
        AtomicOp::Xor => old ^ operand,
        AtomicOp::Min => old.min(operand),
        AtomicOp::Max => old.max(operand),
        AtomicOp::SignedMin => std::cmp::min_by_key(old, operand, signed),
        AtomicOp::SignedMax => std::cmp::max_by_key(old, operand, signed),
        AtomicOp::FloatAdd => add(1.0),
        AtomicOp::FloatSub => add(-1.0),
    };
    Some(if wide { new } else { new & u64::from(u32::MAX) })
}
