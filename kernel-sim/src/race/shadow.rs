//! The stamps of the accesses to each 4-byte word that a later access might race with.
//!
//! A stamp goes once a later one, ordered after it, conflicts with all that it does. Of the reads that nothing orders,
//! two stay: the two farthest apart, since whatever barrier orders both orders them all. So a word rarely needs more
//! than three. It has room for four, each in an array of its own, and the host pays only for the arrays in use.

use super::{
    order::Order,
    stamp::{ATOMIC, BITS, BYTES, Distance, Format, KIND, NARROW, WRITE},
};
use crate::{Error, memory::pages::Pages};
use std::{
    hint, slice,
    sync::atomic::{
        AtomicU8, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
    thread,
};

const SLOTS: usize = 4;
const STAMP: u64 = (1 << BITS) - 1;
/// Above a word's first stamp lie the count of its stamps, and this.
const LOCKED: u64 = 1 << 63;
/// The last stamp has no spare byte, so that a word's shadow and its bits for initialisation fit in 32 bytes.
const PACKED: usize = BITS as usize / 8;

pub(crate) struct Shadow {
    pages: Pages,
    words: usize,
}

/// An access, and how the memory is shared.
pub(crate) struct Visit<'a> {
    pub format: &'a Format,
    pub order: &'a Order,
    /// With no bytes yet.
    pub stamp: u64,
    /// Whether other cores use this shadow.
    pub locks: bool,
}

/// An earlier access that races with this one.
pub(crate) struct Conflict {
    pub stamp: u64,
    /// The first byte that both touch.
    pub offset: u64,
}

impl Shadow {
    pub fn new(bytes: u64) -> Result<Self, Error> {
        let words = bytes.div_ceil(4);
        Ok(Self { pages: Pages::new(words * (8 * (SLOTS - 1) + PACKED) as u64)?, words: words as usize })
    }

    /// Records an access. With `OWN`, the memory is the block's own, where a barrier settles all that came before.
    #[inline(always)]
    pub fn record<const OWN: bool>(&self, visit: &Visit<'_>, start: u64, len: u64) -> Result<(), Conflict> {
        let (mut offset, end) = (start, start + len);
        while offset < end {
            let count = (end - offset).min(4 - offset % 4);
            let bytes = BYTES >> (4 - count) << (offset % 4);
            self.record_word::<OWN>(visit, offset as usize / 4, visit.stamp | bytes).map_err(|stamp| Conflict {
                stamp,
                offset: offset / 4 * 4 + u64::from((stamp & bytes).trailing_zeros()),
            })?;
            offset += count;
        }
        Ok(())
    }

    /// Checks that a read of whole words is ordered after their writes, and records nothing.
    pub fn follows_writes(&self, visit: &Visit<'_>, start: u64, len: u64) -> Result<(), Conflict> {
        for word in start as usize / 4..(start + len) as usize / 4 {
            let head = self.pages.words()[word].load(Relaxed);
            let slots = 0..((head >> BITS) as usize).min(SLOTS);
            let mut stamps = slots.map(|slot| if slot == 0 { head & STAMP } else { self.get(slot, word) });
            let follows = |old: u64| visit.order.follows(visit.format, old, visit.format.distance(old, visit.stamp));
            if let Some(stamp) = stamps.find(|&old| old & WRITE != 0 && !follows(old)) {
                return Err(Conflict { stamp, offset: 4 * word as u64 });
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn record_word<const OWN: bool>(&self, visit: &Visit<'_>, word: usize, new: u64) -> Result<(), u64> {
        let first = &self.pages.words()[word];
        let head = if !OWN && visit.locks { lock(first) } else { first.load(Relaxed) };
        let (old, count) = (head & STAMP, head >> BITS);
        // Most words hold nothing, or one stamp that this one replaces.
        if count == 0 || count == 1 && replaces::<OWN>(visit, new, old) {
            first.store(new | 1 << BITS, Release);
            return Ok(());
        }
        // Of a word that many threads read, most find two readers there already.
        if count == 2 && new & KIND == 0 {
            let second = self.get(1, word);
            if is_peer::<OWN>(visit, new, old) && is_peer::<OWN>(visit, new, second) {
                if is_farther(visit.format, old, new, second) {
                    self.set(1, word, new);
                }
                first.store(head, Release);
                return Ok(());
            }
        }
        let result = self.revise::<OWN>(visit, word, head, new);
        first.store(*result.as_ref().unwrap_or(&head), Release);
        result.map(drop)
    }

    /// Gives the word's new head, or the stamp that races.
    #[inline(never)]
    fn revise<const OWN: bool>(&self, visit: &Visit<'_>, word: usize, head: u64, mut new: u64) -> Result<u64, u64> {
        let format = visit.format;
        let (mut kept, mut count) = ([0; SLOTS], 0);
        let (mut peers, mut peer_count) = ([0; SLOTS], 0);
        let (mut implied, mut changed, bytes) = (false, false, new & BYTES);
        for slot in 0..((head >> BITS) as usize).min(SLOTS) {
            let before = if slot == 0 { head & STAMP } else { self.get(slot, word) };
            let (mut old, distance) = (before, format.distance(before, new));
            if OWN && is_settled(visit, old, distance) {
                old = 0;
            } else if (old ^ new) & !BYTES == 0 {
                (new, old) = (new | old, 0);
            } else if old & bytes == 0 {
                // Other bytes of the word.
            } else if visit.order.follows(format, old, distance) {
                if covers(new, old) {
                    old &= !bytes;
                } else {
                    implied |= format.same_moment(old, new) && covers(old, new) && old & bytes == bytes;
                }
            } else if (old | new) & WRITE != 0 && !both_atomic(old, new, distance) {
                return Err(old);
            } else if (old ^ new) & (KIND | BYTES) == 0 {
                peers[peer_count] = count;
                peer_count += 1;
            }
            changed |= old != before;
            if old & BYTES != 0 {
                kept[count] = old;
                count += 1;
            }
        }

        let place = if implied && new & BYTES == bytes {
            None
        } else if peer_count >= 2 {
            is_farther(format, kept[peers[0]], new, kept[peers[1]]).then_some(peers[1])
        } else if count < SLOTS {
            count += 1;
            Some(count - 1)
        } else {
            // Only accesses to single bytes fill a word. Forgetting one can hide a race, but never invents one.
            let read = kept.iter().position(|old| old & WRITE == 0);
            (new & WRITE != 0).then(|| read.unwrap_or(SLOTS - 1))
        };
        match place {
            Some(place) => kept[place] = new,
            None if !changed => return Ok(head),
            None => {}
        }
        (1..count).for_each(|slot| self.set(slot, word, kept[slot]));
        Ok(kept[0] | (count as u64) << BITS)
    }

    #[inline]
    fn get(&self, slot: usize, word: usize) -> u64 {
        if slot < SLOTS - 1 {
            self.pages.words()[slot * self.words + word].load(Relaxed)
        } else {
            self.packed(word).iter().rfold(0, |high, byte| high << 8 | u64::from(byte.load(Relaxed)))
        }
    }

    #[inline]
    fn set(&self, slot: usize, word: usize, stamp: u64) {
        if slot < SLOTS - 1 {
            self.pages.words()[slot * self.words + word].store(stamp, Relaxed);
        } else {
            self.packed(word).iter().zip(stamp.to_le_bytes()).for_each(|(byte, value)| byte.store(value, Relaxed));
        }
    }

    fn packed(&self, word: usize) -> &[AtomicU8] {
        let area = &self.pages.words()[(SLOTS - 1) * self.words..];
        // SAFETY: any bytes are valid `AtomicU8`s, and this area is never accessed in wider pieces.
        let bytes = unsafe { slice::from_raw_parts(area.as_ptr().cast::<AtomicU8>(), size_of_val(area)) };
        &bytes[PACKED * word..][..PACKED]
    }
}

/// Whether an earlier access is of the same kind and bytes, and not ordered before this one.
#[inline(always)]
fn is_peer<const OWN: bool>(visit: &Visit<'_>, new: u64, old: u64) -> bool {
    let distance = visit.format.distance(old, new);
    (old ^ new) & (KIND | BYTES) == 0
        && !(OWN && distance == Distance::Apart)
        && !visit.order.follows(visit.format, old, distance)
}

#[inline(always)]
fn is_farther(format: &Format, from: u64, this: u64, than: u64) -> bool {
    format.distance(from, this) > format.distance(from, than)
}

#[inline(always)]
fn replaces<const OWN: bool>(visit: &Visit<'_>, new: u64, old: u64) -> bool {
    let distance = visit.format.distance(old, new);
    OWN && is_settled(visit, old, distance)
        || old & !new & BYTES == 0 && covers(new, old) && visit.order.follows(visit.format, old, distance)
}

/// Whether a stamp in a block's own memory is an earlier block's, or from before the latest barrier.
#[inline]
fn is_settled(visit: &Visit<'_>, old: u64, distance: Distance) -> bool {
    distance == Distance::Apart || visit.format.clock(old) < visit.order.barrier()
}

/// Whether every kind of access that conflicts with `b` conflicts with `a`.
#[inline]
fn covers(a: u64, b: u64) -> bool {
    b & !a & WRITE == 0 && (a & ATOMIC == 0 || b & ATOMIC != 0 && b & !a & NARROW == 0)
}

#[inline]
fn both_atomic(a: u64, b: u64, distance: Distance) -> bool {
    a & b & ATOMIC != 0 && (distance != Distance::Apart || (a | b) & NARROW == 0)
}

/// Gives the head. Storing another unlocks the word.
#[inline]
fn lock(first: &AtomicU64) -> u64 {
    // Guessing that the word is empty makes a fresh page fault once, for writing, and not for reading first.
    let (mut guess, mut tries) = (0, 0_u32);
    loop {
        match first.compare_exchange_weak(guess, guess | LOCKED, Acquire, Relaxed) {
            Ok(head) => return head,
            Err(head) => guess = head & !LOCKED,
        }
        tries += 1;
        if tries > 100 {
            thread::yield_now()
        } else if tries > 1 {
            hint::spin_loop()
        }
    }
}
