//! A nest of loops as a kernel's argument, and a thread's point in it.

#![allow(clippy::needless_range_loop, reason = "the counters are constants once the loops are unrolled")]

use crate::{
    contraction::{
        MOST_LOOPS, MOST_PADDED_AXES,
        nest::{Loop, Nest},
    },
    counts::reciprocal,
    tiled::At,
};
use biplane::device;
use std::array;

/// A size or a stride. It travels as the bits of a float, since a kernel is compiled for the size and the divisors of
/// each integer, and with so many of those nearly every new shape would compile it again.
#[device]
#[derive(Clone, Copy, Debug, Default)]
pub struct Word(f64);

impl Word {
    pub fn new(number: usize) -> Self {
        Self(f64::from_bits(number as u64))
    }
}

#[device]
impl Word {
    pub fn get(self) -> usize {
        self.0.to_bits() as usize
    }
}

#[device]
#[derive(Clone, Copy, Debug, Default)]
struct Counter {
    extent: Word,
    /// Divides a number under 2³¹ by the extent: a factor in the low half, and a shift in the high one.
    reciprocal: Word,
    weight: Word,
    strides: [Word; 3],
}

/// A schedule cuts four unrolled loops off the others.
const MOST_COUNTERS: usize = MOST_LOOPS + 4;

/// The numbers of a nest.
#[device]
#[derive(Clone, Copy, Debug, Default)]
pub struct Walk {
    counters: [Counter; MOST_COUNTERS],
    starts: [Word; 3],
    /// The first position along each padded axis, its length and its stride.
    padded: [[Word; 3]; MOST_PADDED_AXES],
}

/// What a kernel is compiled for of a nest.
#[device]
#[derive(Clone, Copy, Debug, Default)]
pub struct Pattern {
    /// Two bits for each counter.
    roles: u64,
    /// Three bits for each counter: whether it has a stride in each tensor.
    moves: u64,
    padded_axes: usize,
    /// The counters that move along each padded axis, and their factors.
    movers: [[(usize, isize); 3]; MOST_PADDED_AXES],
    /// Offsets in each tensor count pieces of so many elements, which proves to the compiler that those are aligned.
    pub units: [usize; 3],
    /// Whether every index and offset is under 2³¹.
    is_narrow: bool,
}

impl Pattern {
    /// The same, with no stride that is known to be zero.
    pub fn for_any_strides(self) -> Self {
        Self { moves: u64::MAX, ..self }
    }
}

/// For these loops in place of the nest's own. Each unit divides its tensor's start and strides.
///
/// A padded axis adds to an offset by way of its position. Overlapping windows then visibly load the same elements.
pub fn describe(nest: &Nest, loops: &[Loop], units: [usize; 3], is_narrow: bool) -> (Walk, Pattern) {
    let in_units = |offset: isize, tensor: usize| Word::new((offset / units[tensor] as isize) as usize);
    let unpadded = |[first, second, third]: [isize; 3], positions: &dyn Fn(usize) -> isize| {
        let parts =
            nest.padded.iter().enumerate().map(|(which, axis)| positions(which).wrapping_mul(axis.stride as isize));
        [parts.fold(first, isize::wrapping_sub), second, third]
    };
    let starts = unpadded(nest.starts, &|which| nest.padded[which].start);
    let mut walk = Walk { starts: [0, 1, 2].map(|tensor| in_units(starts[tensor], tensor)), ..Walk::default() };
    let mut pattern = Pattern { padded_axes: nest.padded.len(), units, is_narrow, ..Pattern::default() };
    for (slot, each) in loops.iter().enumerate() {
        let (multiplier, shift) = reciprocal(each.extent);
        let strides = unpadded(each.strides, &|which| each.shifts[which]);
        walk.counters[slot] = Counter {
            extent: Word::new(each.extent),
            reciprocal: Word::new(usize::from(shift) << 32 | multiplier as usize),
            weight: Word::new(each.weight),
            strides: [0, 1, 2].map(|tensor| in_units(strides[tensor], tensor)),
        };
        pattern.roles |= (each.role as u64) << (2 * slot);
        (0..3).for_each(|tensor| pattern.moves |= u64::from(strides[tensor] != 0) << (3 * slot + tensor));
    }
    for (which, axis) in nest.padded.iter().enumerate() {
        walk.padded[which] = [Word::new(axis.start as usize), Word::new(axis.len), in_units(axis.stride as isize, 0)];
        let movers = loops.iter().map(|each| each.shifts[which]).enumerate().filter(|&(_, by)| by != 0);
        pattern.movers[which].iter_mut().zip(movers).for_each(|(to, mover)| *to = mover);
    }
    (walk, pattern)
}

/// Where some values of the counters lead. The compiler drops whatever part nobody asks for.
#[device]
#[derive(Clone, Copy, Default)]
pub struct Point {
    offsets: [usize; 3],
    /// The row-major indices over the loops of each role.
    flat: [usize; 4],
    positions: [usize; MOST_PADDED_AXES],
}

#[device]
impl Point {
    pub fn plus(self, steps: Self) -> Self {
        Self {
            offsets: array::from_fn(|tensor| self.offsets[tensor] + steps.offsets[tensor]),
            flat: array::from_fn(|role| self.flat[role] + steps.flat[role]),
            positions: array::from_fn(|axis| self.positions[axis] + steps.positions[axis]),
        }
    }
}

/// A walk with its pattern.
#[device]
#[derive(Clone, Copy)]
pub struct Walker<'a> {
    pub walk: &'a Walk,
    pub pattern: &'a Pattern,
}

#[device]
impl Walker<'_> {
    /// Sums wrap on their way to a real index. Cutting that to 32 bits lets the compiler compute all of it so.
    pub fn narrowed(self, index: usize) -> usize {
        if self.pattern.is_narrow { index as u32 as usize } else { index }
    }

    /// The lesser of an index and a slice's last one. Slices end where their tensors do.
    pub fn least(self, index: usize, last: usize) -> usize {
        if self.pattern.is_narrow { (index as u32).min(last as u32) as usize } else { index.min(last) }
    }

    pub fn origin(self) -> Point {
        let (offsets, positions) =
            (self.walk.starts.map(|start| start.get()), self.walk.padded.map(|axis| axis[0].get()));
        Point { offsets, flat: [0; 4], positions }
    }

    /// The point `steps` further along a constant counter.
    pub fn along(self, mut point: Point, slot: usize, steps: usize) -> Point {
        let (counter, role) = (&self.walk.counters[slot], (self.pattern.roles >> (2 * slot) & 3) as usize);
        #[unroll]
        for tensor in 0..3 {
            if self.pattern.moves >> (3 * slot + tensor) & 1 == 1 {
                point.offsets[tensor] += steps * counter.strides[tensor].get();
            }
        }
        point.flat[role] += steps * counter.weight.get();
        #[unroll]
        for which in 0..3 * self.pattern.padded_axes {
            let (mover, factor) = self.pattern.movers[which / 3][which % 3];
            if mover == slot {
                point.positions[which / 3] += steps * factor as usize;
            }
        }
        point
    }

    /// The quotient and the remainder by a counter's extent.
    pub fn divide(self, index: usize, slot: usize) -> (usize, usize) {
        let (extent, reciprocal) = (self.walk.counters[slot].extent.get(), self.walk.counters[slot].reciprocal.get());
        let quotient = if self.pattern.is_narrow {
            self.narrowed((self.narrowed(index) * self.narrowed(reciprocal)) >> (reciprocal >> 32))
        } else {
            index / extent.max(1)
        };
        (quotient, self.narrowed(index - quotient * extent))
    }

    /// The point with this number among those of `count` counters, of which `first` is the fastest.
    pub fn numbered(self, mut point: Point, mut number: usize, first: usize, count: usize) -> Point {
        #[unroll]
        for slot in first..first + count {
            let (rest, steps) = if slot + 1 < first + count { self.divide(number, slot) } else { (0, number) };
            (point, number) = (self.along(point, slot, steps), rest);
        }
        point
    }

    /// Whether the first operand has an element there, and not padding.
    pub fn is_inside(self, point: Point) -> bool {
        let mut is_inside = true;
        #[unroll]
        for axis in 0..self.pattern.padded_axes {
            is_inside &= self.narrowed(point.positions[axis]) < self.narrowed(self.walk.padded[axis][1].get());
        }
        is_inside
    }

    /// The number of the point's piece of a tensor.
    pub fn piece(self, point: Point, tensor: usize) -> usize {
        let mut offset = point.offsets[tensor];
        #[unroll]
        for axis in 0..if tensor == 0 { self.pattern.padded_axes } else { 0 } {
            offset += point.positions[axis] * self.walk.padded[axis][2].get();
        }
        self.narrowed(offset)
    }

    /// That of the piece's first element.
    pub fn offset(self, point: Point, tensor: usize) -> usize {
        self.piece(point, tensor) * self.pattern.units[tensor]
    }

    /// What a tensor's closure is told.
    pub fn at(self, point: Point, tensor: usize, offset: usize) -> At {
        let [batch, m, n, k] = point.flat.map(|index| self.narrowed(index));
        At { batch, row: [m, k, m][tensor], column: [k, n, n][tensor], offset }
    }
}
