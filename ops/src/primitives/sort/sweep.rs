//! Sorting long lines: one launch counts every digit, and then one for each digit reads and writes each key once.
//!
//! This is the method of Adinets and Merrill's Onesweep. Counts are words `W`, whose two low bits hold a state.

#![allow(clippy::needless_range_loop, clippy::too_many_arguments, reason = "as kernels have them")]

use super::scheme::{DIGITS, Pairs, Scheme};
use crate::{
    collective::block_exclusive_scan,
    counts::Size,
    launch::take_head_start,
    primitives::{
        histogram::{Tally, each_item},
        look_back::take_ticket,
        numbers::{Numeric, Plain},
        walk::{Space, Tiling},
    },
};
use biplane::{
    Atomic, Int, Number,
    atomic::{AtomicNumber, Ordering::Relaxed},
    block::{self, SharedSlice},
    device, kernel,
    tensor::{Tensor, TensorMut},
};

pub const STATE_BITS: u32 = 2;

/// How many earlier tiles a thread asks about at once. Tiles finish far faster than one trip to memory takes.
const WINDOW: usize = 3;

/// `counts` has a row of digits for each pass of each line.
#[kernel]
pub fn count_digits<K: Numeric, W: AtomicNumber + Int>(
    counts: &[Atomic<W>],
    keys: Tensor<'_, K, 2>,
    counters: SharedSlice<Atomic<u32>>,
    blocks: Space<2>,
    per_line: Size,
    #[comptime] scheme: Scheme,
    #[comptime] tiling: Tiling,
    #[comptime] copies: usize,
) {
    if block::index() >= blocks.count() {
        return;
    }
    let ([line, first], bins) = (blocks.locate(block::index(), [0, 2]), size_of::<K>() * DIGITS);
    let tally = Tally::cleared(&counters[..bins * copies], copies);
    take_head_start();
    each_item(&keys, [line, 0], keys.shape()[1], tiling, [first, per_line.get()], |key, is_within| {
        if is_within {
            #[unroll]
            for pass in 0..size_of::<K>() {
                tally.add(pass * DIGITS + scheme.digit(key, pass as u32));
            }
        }
    });
    tally.hand_in(&counts[line * bins..][..bins]);
}

/// `last` is a key that no other comes after. It fills the last tile, and lands past the end of `out`, to be dropped.
#[kernel]
pub fn sweep<K: Numeric, V: Plain, W: AtomicNumber + Int>(
    mut out: (TensorMut<'_, K, 2>, TensorMut<'_, V, 2>),
    input: Pairs<'_, K, V>,
    counts: &[W],
    tickets: &[Atomic<W>],
    board: &[Atomic<W>],
    mut staged_keys: SharedSlice<K>,
    mut staged_values: SharedSlice<V>,
    counters: SharedSlice<Atomic<u32>>,
    tiles: Space<2>,
    pass: u8,
    last: K,
    #[comptime] scheme: Scheme,
) {
    if let Some(registers) = scheme.registers {
        block::limit_registers(registers);
    }
    take_head_start();
    let (pass, digit) = (u32::from(pass) % size_of::<K>() as u32, block::thread());
    let Some(ticket) = tickets.get(pass as usize) else { return };
    let claimed = take_ticket(ticket);
    if claimed >= tiles.count() {
        return;
    }
    let [line, tile] = tiles.locate(claimed, [0, 2]);
    let (Some(unsorted), Some(mut sorted)) = (input.0.get_row(line), out.0.get_row_mut(line)) else { return };
    let (start, column) = (tile * scheme.per_block(), Column { board, digit, pass });

    scheme.load((unsorted, input.1.get_row(line)), start, last, (&mut staged_keys, &mut staged_values));
    let run = scheme.reorder((&mut staged_keys, &mut staged_values), &counters, pass, |count| {
        if tile > 0 {
            column.post(claimed, OWN, count.cast::<W>());
        }
    });

    // The first tile starts each digit after all the lesser ones, and the others inherit that.
    let (mut before, mut offsets) = (W::ZERO, block::shared::<W, DIGITS>());
    if tile == 0 {
        let count = counts.get((line * size_of::<K>() + pass as usize) * DIGITS + digit).filter(|_| digit < DIGITS);
        before = block_exclusive_scan(count.copied().unwrap_or(W::ZERO), W::ZERO, |a, b| a + b).0;
    }
    if digit < DIGITS {
        if tile > 0 {
            before = column.look_back(claimed);
        }
        column.post(claimed, ALL, before + run.count.cast::<W>());
        offsets[digit] = before.wrapping_sub(run.start.cast::<W>());
    }
    block::sync();

    #[unroll]
    for item in 0..scheme.items {
        let slot = item * block::size() + block::thread();
        let key = staged_keys[slot];
        let position = offsets[scheme.digit(key, pass)].wrapping_add(slot.cast::<W>()).cast::<usize>();
        if let Some(element) = sorted.get_mut([position]) {
            *element = key;
        }
        if scheme.paired
            && let Some(element) = out.1.get_mut([line, position])
        {
            *element = staged_values[slot];
        }
    }
}

/// The states of a count: it is the tile's own, or that of all the keys that go before the tile's last of the digit.
const OWN: u32 = 1;
const ALL: u32 = 2;

/// One digit's counts in every tile.
#[device]
struct Column<'a, W: AtomicNumber> {
    board: &'a [Atomic<W>],
    digit: usize,
    pass: u32,
}

#[device]
impl<W: AtomicNumber + Int> Column<'_, W> {
    /// The states move on with each pass, so that what the last one left means that nothing is posted yet.
    fn bits(&self, state: u32) -> W {
        ((state + ALL * self.pass) % (1 << STATE_BITS)).cast::<W>()
    }

    fn post(&self, tile: usize, state: u32, count: W) {
        if let Some(word) = self.board.get(tile * DIGITS + self.digit) {
            word.store(count << STATE_BITS | self.bits(state), Relaxed);
        }
    }

    /// Adds up the earlier tiles' own counts, back to one that has counted all before it, as a line's first does.
    fn look_back(&self, mut tile: usize) -> W {
        let (mut sum, mut is_done) = (W::ZERO, false);
        while !is_done {
            let mut words = [W::ZERO; WINDOW];
            #[unroll]
            for back in 0..WINDOW {
                let word = self.board.get(tile.wrapping_sub(back + 1).wrapping_mul(DIGITS).wrapping_add(self.digit));
                words[back] = word.map_or(self.bits(ALL), |word| word.load(Relaxed));
            }
            let mut is_open = true;
            #[unroll]
            for back in 0..WINDOW {
                let state = words[back] & ((1_u32 << STATE_BITS) - 1).cast::<W>();
                let is_all = is_open & (state == self.bits(ALL));
                is_open &= state == self.bits(OWN);
                sum += if is_all | is_open { words[back] >> STATE_BITS } else { W::ZERO };
                (is_done, tile) = (is_done | is_all, tile - usize::from(is_open));
            }
        }
        sum
    }
}
