//! How a sort cuts its lines into tiles, and how a tile comes into a block.

#![allow(clippy::needless_range_loop, reason = "counters index several arrays")]

use crate::{
    chunk,
    fallback::Choice,
    primitives::{
        numbers::{Numeric, Order, Plain},
        walk::is_roomy,
    },
};
use biplane::{Device, Number, block, device, plane, reinterpret, tensor::Tensor};

pub const DIGIT_BITS: u32 = 8;
pub const DIGITS: usize = 1 << DIGIT_BITS;

/// A block has a thread for each digit, at least.
const FEWEST_PLANES: usize = 8;
const MOST_PLANES: usize = 16;

/// The most keys of one thread.
pub const ITEMS: usize = 32;

/// Lines of keys, and of the values that go with them.
pub type Pairs<'a, K, V> = (Tensor<'a, K, 2>, Tensor<'a, V, 2>);

/// What a sort is compiled for.
#[device]
#[derive(Clone, Copy)]
pub struct Scheme {
    pub order: Order,
    /// The planes of a block.
    pub planes: usize,
    /// The keys of one thread.
    pub items: usize,
    /// Whether there are values.
    pub paired: bool,
    /// The most that a thread may have in a sweep, if that decides how many blocks share a processor.
    pub registers: Option<usize>,
}

impl Scheme {
    /// The largest tile of which a processor holds two, since it writes the longest runs. Smaller ones serve where a
    /// line is short, or where large ones would leave processors idle.
    pub fn choose<K, V>(device: &Device, choice: Choice, order: Order, paired: bool, [lines, len]: [usize; 2]) -> Self {
        let (width, value_bytes) = (device.plane_width(), usize::from(paired) * size_of::<V>());
        let fit = |planes: usize, keys: usize, bytes: usize, registers| {
            let in_shared = keys.min(bytes / (size_of::<K>() + value_bytes)) / (planes * width);
            let in_registers = (48 / size_of::<K>().div_ceil(4)).min(64 / (1 + value_bytes.div_ceil(4)));
            let most = in_shared.min(in_registers).clamp(1, ITEMS);
            // Fours make wide accesses.
            Self { order, planes, items: if most < 4 { most } else { most / 4 * 4 }, paired, registers }
        };
        let (roomy, usual) = (is_roomy(device), |planes, keys| fit(planes, keys, 48 << 10, None));
        if choice == Choice::Plainest {
            return usual(FEWEST_PLANES, 4096);
        }
        let large = if roomy { fit(12, usize::MAX, 96 << 10, Some(80)) } else { usual(FEWEST_PLANES, 6144) };
        let (fewest, busy) = (FEWEST_PLANES * width, device.properties().processors as usize);
        // With few lines, what counts is how soon one ends. More planes then share it.
        let planes = if roomy && lines < busy { MOST_PLANES } else { FEWEST_PLANES };
        let whole = [usual(FEWEST_PLANES, fewest), usual(FEWEST_PLANES, 4 * fewest), usual(planes, 4096), large];
        whole
            .into_iter()
            .find(|scheme| len <= scheme.tile(width))
            .unwrap_or_else(|| if lines * len < busy * large.tile(width) { usual(FEWEST_PLANES, 4096) } else { large })
    }

    /// The keys of a block, with planes of this width.
    pub fn tile(self, width: usize) -> usize {
        self.planes * width * self.items
    }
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

    pub fn digit<K: Numeric>(self, key: K, pass: u32) -> usize {
        let shift = pass * DIGIT_BITS;
        ((self.order.code(key) >> (shift / 32 * 32)).cast::<u32>() >> (shift % 32)) as usize % DIGITS
    }

    /// Copies the plane's run of the tile at `start` in wide accesses, with `filler` past the line's end.
    fn stage<T: Copy>(self, line: Tensor<'_, T, 1>, start: usize, filler: T, staged: &mut [T]) {
        let columns = (chunk::BYTES / size_of::<T>()).clamp(1, 1 << self.items.trailing_zeros());
        let place = |item: usize| {
            let round = plane::index() * (self.items / columns) + item / columns;
            (round * plane::width() + plane::lane()) * columns + item % columns
        };
        let (mut items, staged) = ([filler; ITEMS], &mut staged[..self.per_block()]);
        if let Some(tile) = line.get_tile([start], [self.per_block()]) {
            #[unroll]
            for item in 0..self.items {
                items[item] = tile[[place(item)]];
            }
        } else {
            #[unroll]
            for item in 0..self.items {
                items[item] = line.get([start + place(item)]).copied().unwrap_or(filler);
            }
        }
        #[unroll]
        for item in 0..self.items {
            staged[place(item)] = items[item];
        }
    }

    /// Brings a tile into shared memory, where each plane may then read its own run.
    ///
    /// Where there are no lines of values, they are the keys' positions.
    pub fn load<K: Numeric, V: Plain>(
        self,
        (keys, values): (Tensor<'_, K, 1>, Option<Tensor<'_, V, 1>>),
        start: usize,
        last: K,
        (staged_keys, staged_values): (&mut [K], &mut [V]),
    ) {
        self.stage(keys, start, last, staged_keys);
        if self.paired {
            if let Some(values) = values {
                self.stage(values, start, reinterpret::<u8, V>(0), staged_values);
            } else {
                #[unroll]
                for item in 0..self.items {
                    staged_values[self.place(item)] = reinterpret::<usize, V>(start + self.place(item));
                }
            }
        }
        plane::sync();
    }

    /// This thread's items of a tile.
    pub fn own<T: Plain>(self, staged: &[T]) -> [T; ITEMS] {
        let mut items = [reinterpret::<u8, T>(0); ITEMS];
        #[unroll]
        for item in 0..self.items {
            items[item] = staged[self.place(item)];
        }
        items
    }
}
