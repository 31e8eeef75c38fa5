//! Putting a block's keys in the order of one digit, stably.

#![allow(clippy::needless_range_loop, reason = "counters index several arrays")]

use crate::{
    collective::block_exclusive_scan,
    primitives::{
        numbers::{Numeric, Order, Plain},
        walk::LANES,
    },
};
use biplane::{Number, Target, block, device, plane, reinterpret, tensor::Tensor};

pub const DIGIT_BITS: u32 = 8;
pub const DIGITS: usize = 1 << DIGIT_BITS;

/// The planes of a block. It has a thread for each digit, at least.
pub const PLANES: usize = 8;

/// The most keys of one thread.
pub const ITEMS: usize = 24;

/// Lines of keys, and of the values that go with them.
pub type Pairs<'a, K, V> = (Tensor<'a, K, 2>, Tensor<'a, V, 2>);

/// What a sort is compiled for.
#[device]
#[derive(Clone, Copy)]
pub struct Scheme {
    pub order: Order,
    /// The keys of one thread.
    pub items: usize,
    /// Whether there are values.
    pub paired: bool,
}

impl Scheme {
    /// The largest tile that leaves room for several blocks on a processor, or a smaller one for a short line.
    pub fn choose<K, V>(target: &Target, order: Order, paired: bool, len: usize) -> Self {
        let (threads, bytes) = (threads(target), size_of::<K>() + usize::from(paired) * size_of::<V>());
        let (most_keys, most_bytes) =
            if target.max_shared_bytes > 128 << 10 { (6144, 48 << 10) } else { (5120, 40 << 10) };
        let in_registers = if size_of::<K>() > 4 { 16 } else { ITEMS };
        let most = (most_keys.min(most_bytes / bytes) / threads).min(in_registers);
        let items = [1, 4].into_iter().find(|items| len <= items * threads).map_or(most, |items| items.min(most));
        Self { order, items, paired }
    }
}

pub fn threads(target: &Target) -> usize {
    PLANES * target.plane_width as usize
}

/// Where each of a thread's keys goes in the tile. For a thread below [`DIGITS`], also where that digit's keys go.
#[device]
pub struct Ranks {
    pub slots: [u32; ITEMS],
    pub start: u32,
    pub count: u32,
}

#[device]
impl Scheme {
    pub fn per_block(self) -> usize {
        self.items * block::size()
    }

    /// Where one of this thread's items lies in the tile. Each plane has one run, and deals it out one to a lane.
    pub fn place(self, item: usize) -> usize {
        (plane::index() * self.items + item) * plane::width() + plane::lane()
    }

    /// The 32 bits of a key's code that hold a pass's digit, and where it is in them.
    fn word<K: Numeric>(self, key: K, pass: u32) -> (u32, u32) {
        let shift = pass * DIGIT_BITS;
        ((self.order.code(key) >> (shift / 32 * 32)).cast::<u32>(), shift % 32)
    }

    pub fn digit<K: Numeric>(self, key: K, pass: u32) -> usize {
        let (word, shift) = self.word(key, pass);
        (word >> shift) as usize % DIGITS
    }

    /// This thread's elements of the tile at `start`, with `filler` past the line's end.
    pub fn load<T: Copy>(self, line: Tensor<'_, T, 1>, start: usize, filler: T) -> [T; ITEMS] {
        let mut items = [filler; ITEMS];
        if let Some(tile) = line.get_tile([start], [self.per_block()]) {
            #[unroll]
            for item in 0..self.items {
                items[item] = tile[[self.place(item)]];
            }
        } else {
            #[unroll]
            for item in 0..self.items {
                items[item] = line.get([start + self.place(item)]).copied().unwrap_or(filler);
            }
        }
        items
    }

    /// The same for the values of a line. Where there are no lines of values, they are the keys' positions.
    pub fn load_values<V: Plain>(self, values: Tensor<'_, V, 2>, line: usize, start: usize) -> [V; ITEMS] {
        let mut items = [reinterpret::<u8, V>(0); ITEMS];
        if !self.paired {
            return items;
        }
        if let Some(given) = values.get_row(line) {
            return self.load(given, start, items[0]);
        }
        #[unroll]
        for item in 0..self.items {
            items[item] = reinterpret::<usize, V>(start + self.place(item));
        }
        items
    }

    /// Puts items in their slots.
    pub fn scatter<T: Copy>(self, items: &[T; ITEMS], slots: &[u32; ITEMS], staged: &mut [T]) {
        let staged = &mut staged[..self.per_block()];
        #[unroll]
        for item in 0..self.items {
            // No slot is past the end, and saying so costs less than a check.
            staged[slots[item].min(self.per_block() as u32 - 1) as usize] = items[item];
        }
    }

    /// `announce` gets each digit's count, in that digit's thread, as soon as it is known.
    pub fn rank<K: Numeric>(self, keys: &[K; ITEMS], pass: u32, announce: impl FnOnce(u32)) -> Ranks {
        // A counter has its digit above its count, so that a key's rank brings the digit along in one register.
        const TAG: u32 = 16;
        let mut counters = block::shared::<[u32; DIGITS], PLANES>();
        let (own, lane, digit) = (plane::index(), plane::lane(), block::thread());
        #[unroll]
        for round in 0..DIGITS / plane::width() {
            let digit = round * plane::width() + lane;
            counters[own][digit] = (digit as u32) << TAG;
        }
        plane::sync();

        let mut slots = [0; ITEMS];
        #[unroll]
        for item in 0..self.items {
            let (word, shift) = self.word(keys[item], pass);
            let (digit, peers) = (self.digit(keys[item], pass), peers(word, shift));
            slots[item] = counters[own][digit] + (peers & ((1 << lane) - 1)).count_ones();
            plane::sync();
            if peers & (u64::MAX << 1) << lane == 0 {
                counters[own][digit] = slots[item] + 1;
            }
            plane::sync();
        }
        block::sync();

        let (mut below, mut count) = ([0; PLANES], 0);
        if digit < DIGITS {
            #[unroll]
            for plane in 0..PLANES {
                below[plane] = count;
                count += counters[plane][digit] % (1 << TAG);
            }
            announce(count);
        }
        let (start, _) = block_exclusive_scan(count, 0, |a, b| a + b);
        if digit < DIGITS {
            #[unroll]
            for plane in 0..PLANES {
                counters[plane][digit] = (start + below[plane]).wrapping_sub((digit as u32) << TAG);
            }
        }
        block::sync();
        #[unroll]
        for item in 0..self.items {
            slots[item] = slots[item].wrapping_add(counters[own][(slots[item] >> TAG) as usize % DIGITS]);
        }
        Ranks { slots, start, count }
    }
}

/// A bit for each lane that has the same digit at `shift` in its word.
///
/// The plane votes on each bit. Each lane then works out who has its own number as the digit's low part, and as its
/// high part, and the lanes look their answers up. That takes half the instructions of each working out its own.
#[device]
fn peers(word: u32, shift: u32) -> u64 {
    const LOW_BITS: u32 = LANES.ilog2();
    let votes: [u64; DIGIT_BITS as usize] = std::array::from_fn(|bit| plane::ballot(word & 1 << bit << shift != 0));
    let (digit, mut peers) = ((word >> shift) % DIGITS as u32, 0);
    #[unroll]
    for first in (0..plane::width()).step_by(32) {
        let mut tables = [u32::MAX; 2];
        #[unroll]
        for bit in 0..DIGIT_BITS {
            let unless_set = (plane::lane() as u32 >> (bit % LOW_BITS) & 1).wrapping_sub(1);
            tables[(bit / LOW_BITS) as usize] &= (votes[bit as usize] >> first) as u32 ^ unless_set;
        }
        let low = plane::shuffle(tables[0], digit as usize % LANES);
        peers |= u64::from(low & plane::shuffle(tables[1], digit as usize / LANES)) << first;
    }
    peers
}
