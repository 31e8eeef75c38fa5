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
    atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::SeqCst},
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
    pub fn atomic(&mut self, site: u32, address: u64, operand: u128, expected: u128) -> Result<u128, Stop> {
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
        let change = |old| change(atomic.op, place.bytes, flushes, old, operand, expected);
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
fn update(place: Place<'_>, change: impl Fn(u128) -> Option<u128>) -> u128 {
    macro_rules! update_as {
        ($atomic:ty) => {{
            // SAFETY: the place has that many bytes. Its address is aligned, and so is the host's, which has the same
            // low bits.
            let cell = unsafe { <$atomic>::from_ptr(place.host.cast()) };
            let (Ok(old) | Err(old)) = cell.try_update(SeqCst, SeqCst, |old| change(old.into()).map(|new| new as _));
            old.into()
        }};
    }
    match (place.owner, place.bytes) {
        // Only a load comes here, and the bytes may be shared with Rust's references, or unaligned on the host.
        (Owner::Untracked, _) => {
            // SAFETY: the place has that many bytes, and nothing writes them meanwhile.
            let bytes = unsafe { std::slice::from_raw_parts(place.host, place.bytes as usize) };
            bytes.iter().rfold(0, |high, &byte| high << 8 | u128::from(byte))
        }
        (_, 1) => update_as!(AtomicU8),
        (_, 2) => update_as!(AtomicU16),
        (_, 4) => update_as!(AtomicU32),
        (_, 8) => update_as!(AtomicU64),
        // No atomic of 16 bytes commutes, so each takes its turn, and no other core comes between the halves.
        _ => {
            // SAFETY: as above, with 16.
            let [low, high] = [0, 8].map(|start| unsafe { AtomicU64::from_ptr(place.host.add(start).cast()) });
            let old = u128::from(high.load(SeqCst)) << 64 | u128::from(low.load(SeqCst));
            if let Some(new) = change(old) {
                low.store(new as u64, SeqCst);
                high.store((new >> 64) as u64, SeqCst);
            }
            old
        }
    }
}

/// The new value, if the atomic writes.
fn change(op: AtomicOp, bytes: u64, flushes: bool, old: u128, operand: u128, expected: u128) -> Option<u128> {
    let unused = 128 - 8 * bytes;
    let signed = |value: &u128| (value << unused).cast_signed();
    let add = |sign: f64| -> u128 {
        if bytes == 8 {
            return (f64::from_bits(old as u64) + sign * f64::from_bits(operand as u64)).to_bits().into();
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
    Some(new << unused >> unused)
}
