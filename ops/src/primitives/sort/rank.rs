//! Putting a block's keys in the order of one digit, stably.

#![allow(clippy::needless_range_loop, reason = "counters index several arrays")]

use super::scheme::{DIGIT_BITS, DIGITS, ITEMS, Scheme};
use crate::primitives::{
    numbers::{Numeric, Plain},
    walk::LANES,
};
use biplane::{
    Atomic,
    atomic::{Ordering::Relaxed, Scope},
    block::{self, SharedSlice},
    device, plane,
};

/// The digits that share a register.
const PACKED: usize = 4;

/// Where a digit's keys lie in the tile. It means something in that digit's thread.
#[device]
#[derive(Clone, Copy)]
pub struct Run {
    pub start: u32,
    pub count: u32,
}

impl Scheme {
    /// A block's shared memory: its keys, its values, and each plane's counter for each digit.
    pub fn shared<K: Plain, V: Plain>(
        self,
        width: usize,
    ) -> (SharedSlice<K>, SharedSlice<V>, SharedSlice<Atomic<u32>>) {
        let values = usize::from(self.paired) * self.tile(width);
        (SharedSlice::new(self.tile(width)), SharedSlice::new(values), SharedSlice::new(self.planes * DIGITS))
    }
}

#[device]
impl Scheme {
    /// Reorders the tile in shared memory. A barrier must come before it is read.
    ///
    /// `announce` gets each digit's count in that digit's thread. The digits are counted first, so that the blocks
    /// that wait for this one have their answer while it does most of its work.
    pub fn reorder<K: Numeric, V: Plain>(
        self,
        (staged_keys, staged_values): (&mut [K], &mut [V]),
        counters: &[Atomic<u32>],
        pass: u32,
        announce: impl FnOnce(u32),
    ) -> Run {
        let (own, keys) = (&counters[plane::index() * DIGITS..][..DIGITS], self.own(staged_keys));
        #[unroll]
        for round in 0..DIGITS / plane::width() {
            own[round * plane::width() + plane::lane()].scoped(Scope::Block).store(0, Relaxed);
        }
        plane::sync();
        let mut digits = [0; ITEMS / PACKED];
        #[unroll]
        for item in 0..self.items {
            let digit = self.digit(keys[item], pass);
            own[digit].scoped(Scope::Block).fetch_add(1, Relaxed);
            digits[item / PACKED] += (digit as u32) << shift(item);
        }
        let (run, zero) = lay_out(&counters[..plane::count() * DIGITS], announce);

        let mut slots = [0; ITEMS];
        #[unroll]
        for item in 0..self.items {
            let slot = take_slot(own, digits[item / PACKED].wrapping_add(zero), shift(item));
            // No slot is past the end, and saying so costs less than a check.
            slots[item] = slot.min(self.per_block() as u32 - 1) as usize;
            staged_keys[slots[item]] = keys[item];
        }
        if self.paired {
            let values = self.own(staged_values);
            block::sync();
            #[unroll]
            for item in 0..self.items {
                staged_values[slots[item]] = values[item];
            }
        }
        run
    }
}

#[device]
fn shift(item: usize) -> u32 {
    (item % PACKED) as u32 * DIGIT_BITS
}

/// Turns each plane's count of each digit into the slot of its first such key.
///
/// It also gives a zero that the compiler cannot see. Without that, it unpacks the digits, and keeps a register for each.
#[device]
fn lay_out(counters: &[Atomic<u32>], announce: impl FnOnce(u32)) -> (Run, u32) {
    let counter = |plane: usize| counters[plane * DIGITS + block::thread() % DIGITS].scoped(Scope::Block);
    let (mut run, mut totals) = (Run { start: 0, count: 0 }, block::shared::<u32, { DIGITS / LANES }>());
    let (has_digits, lane) = (plane::index() < DIGITS / plane::width(), plane::lane());
    block::sync();
    if has_digits {
        #[unroll]
        for plane in 0..plane::count() {
            run.count += counter(plane).load(Relaxed);
        }
        announce(run.count);
        run.start = plane::exclusive_sum(run.count);
        if lane == plane::width() - 1 {
            totals[plane::index()] = run.start + run.count;
        }
    }
    block::sync();
    if has_digits {
        run.start += plane::sum(if lane < plane::index() { totals[lane % (DIGITS / LANES)] } else { 0 });
        // The counts are read again, since the keys leave no registers to keep them in.
        let mut slot = run.start;
        #[unroll]
        for plane in 0..plane::count() {
            let count = counter(plane).load(Relaxed);
            counter(plane).store(slot, Relaxed);
            slot += count;
        }
    }
    block::sync();
    (run, totals[0] >> 31)
}

/// The slot of a key whose digit is at `shift` in `word`. Lanes with the same digit get theirs in order.
#[device]
fn take_slot(counters: &[Atomic<u32>], word: u32, shift: u32) -> u32 {
    let (peers, lane) = (peers(word, shift), plane::lane());
    let counter = counters[(word >> shift) as usize % DIGITS].scoped(Scope::Block);
    let slot = counter.load(Relaxed) + (peers & ((1 << lane) - 1)).count_ones();
    plane::sync();
    if peers & (u64::MAX << 1) << lane == 0 {
        counter.store(slot + 1, Relaxed);
    }
    plane::sync();
    slot
}

/// A bit for each lane that has the same digit at `shift` in its word.
///
/// The plane votes on each bit. Each lane then works out who has its own number as the digit's low part, and as its
/// high part, and the lanes look their answers up. That takes half the instructions of each working out its own.
#[device]
fn peers(word: u32, shift: u32) -> u64 {
    const LOW_BITS: u32 = LANES.ilog2();
    // LLVM leaves a test for a clear bit as it is, and NVIDIA's assembler then makes seven of them one instruction.
    let clear: [u64; DIGIT_BITS as usize] = std::array::from_fn(|bit| plane::ballot(word & 1 << bit << shift == 0));
    let (digit, mut peers) = ((word >> shift) % DIGITS as u32, 0);
    #[unroll]
    for first in (0..plane::width()).step_by(32) {
        let mut tables = [u32::MAX; 2];
        #[unroll]
        for bit in 0..DIGIT_BITS {
            let if_set = (plane::lane() as u32 >> (bit % LOW_BITS) & 1).wrapping_neg();
            tables[(bit / LOW_BITS) as usize] &= (clear[bit as usize] >> first) as u32 ^ if_set;
        }
        let low = plane::shuffle(tables[0], digit as usize % LANES);
        peers |= u64::from(low & plane::shuffle(tables[1], digit as usize / LANES)) << first;
    }
    peers
}
