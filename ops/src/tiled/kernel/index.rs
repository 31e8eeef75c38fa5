//! From a row and a column of an operand to its place in memory.
//!
//! These types hold tuples and no arrays, so that the constants in them stay constants, and pick the code.

use super::plan::swapped;
use crate::{
    counts::{Size, reciprocal},
    tiled::{
        At,
        nest::{LEFT, RESULT, RIGHT},
    },
};
use biplane::device;

/// Three windows of so many positions leave two bits of a word.
pub const SHORT_WINDOW: usize = 10;

/// A number to divide by, with its [`reciprocal`].
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Divisor {
    number: Size,
    multiplier: Size,
    shift: u8,
}

impl Divisor {
    pub fn new(number: usize) -> Self {
        let (multiplier, shift) = reciprocal(number);
        Self { number: Size::new(number), multiplier: Size::new(multiplier as usize), shift }
    }
}

#[device]
impl Divisor {
    pub fn get(self) -> usize {
        self.number.get()
    }

    /// The quotient and the remainder. Unless it is wide, the dividend is under 2^31.
    pub fn divide(self, dividend: usize, is_wide: bool) -> (usize, usize) {
        let quotient = if is_wide {
            dividend / self.get().max(1)
        } else {
            fit((fit(dividend, false) * fit(self.multiplier.get(), false)) >> self.shift, false)
        };
        (quotient, fit(dividend - quotient * self.get(), is_wide))
    }
}

/// One loop.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub extent: Divisor,
    pub weight: Size,
    pub strides: (Size, Size, Size),
}

/// The loops of batch, m, n or k, innermost first.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Group {
    pub len: Size,
    pub ranges: (Range, Range, Range, Range),
}

/// A window's numbers.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub stride: Size,
    pub dilation: Size,
    pub padding: Size,
    pub size: Size,
}

/// A problem's numbers.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Loops {
    pub batch: Group,
    pub m: Group,
    pub n: Group,
    pub k: Group,
    pub windows: (Span, Span, Span),
    /// The elements that padding would take before each factor.
    pub padding: (Size, Size),
}

/// What is constant about a group.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub loops: usize,
    /// Whether its loops are in the caller's order.
    pub is_in_order: bool,
}

/// Which operand has a window, and the positions of its loops.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Spanned {
    pub operand: usize,
    pub output: usize,
    pub filter: usize,
}

/// What is constant about a problem.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Forms {
    pub batch: Form,
    pub m: Form,
    pub n: Form,
    pub k: Form,
    pub windows: (Option<Spanned>, Option<Spanned>, Option<Spanned>),
    /// Whether every window spans at most [`SHORT_WINDOW`] positions.
    pub windows_are_short: bool,
    /// Whether indices need more than 32 bits.
    pub is_wide: bool,
}

/// The runs of an operand. Its *outer* group is m, or n for the right factor; its *inner* one is k, or n for the result.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub width: usize,
    /// Whether they lie along the outer group.
    pub runs_down: bool,
    /// Whether one stride serves each whole group.
    pub outer_is_even: bool,
    pub inner_is_even: bool,
    /// Whether a run may end in zeros that follow its row.
    pub is_padded: bool,
}

/// Lets the compiler compute an index in 32 bits, unless the problem is wide. Either way it is modular.
#[device]
pub fn fit(index: usize, is_wide: bool) -> usize {
    if is_wide { index % (1 << 62) } else { index as u32 as usize }
}

#[device]
impl Range {
    /// The flat index of the loops outside this one, and its own.
    fn split(self, flat: usize, is_last: bool, is_wide: bool) -> (usize, usize) {
        if is_last { (0, flat) } else { self.extent.divide(flat, is_wide) }
    }

    fn stride(self, operand: usize) -> usize {
        match operand {
            LEFT => self.strides.0.get(),
            RIGHT => self.strides.1.get(),
            _ => self.strides.2.get(),
        }
    }
}

/// A group as one operand has it.
#[device]
#[derive(Clone, Copy)]
pub struct Walk {
    group: Group,
    form: Form,
    operand: usize,
    is_even: bool,
    /// Whether its innermost stride is known to be 1.
    has_runs: bool,
    is_wide: bool,
}

#[device]
impl Walk {
    pub fn len(self) -> usize {
        self.group.len.get()
    }

    fn indices(self, flat: usize) -> (usize, usize, usize, usize) {
        let (ranges, loops) = (self.group.ranges, self.form.loops);
        let (rest, first) = ranges.0.split(flat, loops <= 1, self.is_wide);
        let (rest, second) = ranges.1.split(rest, loops <= 2, self.is_wide);
        let (fourth, third) = ranges.2.split(rest, loops <= 3, self.is_wide);
        (first, second, third, fourth)
    }

    /// The index of the loop at a position, or 0 if there is none.
    fn index(self, flat: usize, position: usize) -> usize {
        let indices = self.indices(flat);
        match position {
            0 => indices.0,
            1 => indices.1,
            2 => indices.2,
            3 => indices.3,
            _ => 0,
        }
    }

    /// The sum of each loop's index times its own factor.
    fn weighted(self, flat: usize, factor: impl Fn(Range) -> usize) -> usize {
        let ((a, b, c, d), ranges) = (self.indices(flat), self.group.ranges);
        a * factor(ranges.0) + b * factor(ranges.1) + c * factor(ranges.2) + d * factor(ranges.3)
    }

    pub fn offset(self, flat: usize) -> usize {
        let operand = self.operand;
        match (self.is_even, self.has_runs) {
            (true, true) => flat,
            (true, false) => flat * self.group.ranges.0.stride(operand),
            _ => self.weighted(flat, |range| range.stride(operand)),
        }
    }

    /// The flat index in the caller's order of the loops.
    fn coordinate(self, flat: usize) -> usize {
        if self.form.is_in_order {
            return flat;
        }
        fit(self.weighted(flat, |range| range.weight.get()), self.is_wide).min(self.len().max(1) - 1)
    }
}

/// An operand of one of the batch's products.
#[device]
#[derive(Clone, Copy)]
pub struct Matrix {
    pub outer: Walk,
    pub inner: Walk,
    pub access: Access,
    pub is_wide: bool,
    /// The offset of its first element, which padding may put before the slice.
    start: usize,
    operand: usize,
    batch: usize,
    spans: (Span, Span, Span),
    forms: Forms,
}

#[device]
impl Matrix {
    pub fn new(loops: Loops, forms: Forms, access: Access, operand: usize, batch: usize) -> Self {
        let is_wide = forms.is_wide;
        let walk = |group: Group, form: Form, (is_even, has_runs): (bool, bool)| Walk {
            group,
            form,
            operand,
            is_even,
            has_runs,
            is_wide,
        };
        let outer = (access.outer_is_even, access.width > 1 && access.runs_down);
        let inner = (access.inner_is_even, access.width > 1 && !access.runs_down);
        let outer = if operand == RIGHT { walk(loops.n, forms.n, outer) } else { walk(loops.m, forms.m, outer) };
        let inner = if operand == RESULT { walk(loops.n, forms.n, inner) } else { walk(loops.k, forms.k, inner) };
        let (batches, batch) =
            (walk(loops.batch, forms.batch, (false, false)), batch.min(loops.batch.len.get().max(1) - 1));
        let padding = match operand {
            LEFT => loops.padding.0.get(),
            RIGHT => loops.padding.1.get(),
            _ => 0,
        };
        let (start, batch) = (batches.offset(batch).wrapping_sub(padding), batches.coordinate(batch));
        Self { outer, inner, access, is_wide, start, operand, batch, spans: loops.windows, forms }
    }

    /// The same matrix, so many elements further on.
    pub fn moved(self, elements: usize) -> Self {
        Self { start: self.start.wrapping_add(elements), ..self }
    }

    fn in_window(self, window: Option<Spanned>, span: Span, outer: usize, inner: usize) -> bool {
        match window {
            Some(window) if window.operand == self.operand => {
                let output = self.outer.index(outer, window.output) * span.stride.get();
                let filter = self.inner.index(inner, window.filter) * span.dilation.get();
                fit((output + filter).wrapping_sub(span.padding.get()), self.is_wide) < span.size.get()
            }
            _ => true,
        }
    }

    /// Whether the run that starts here is within the rows and columns.
    pub fn contains(self, outer: usize, inner: usize) -> bool {
        let (has_row, has_column) = self.sides_contain(outer, inner);
        has_row & has_column
    }

    fn sides_contain(self, outer: usize, inner: usize) -> (bool, bool) {
        let (down, across) =
            swapped(self.access.runs_down, 0, if self.access.is_padded { 0 } else { self.access.width - 1 });
        (outer + down < self.outer.len(), inner + across < self.inner.len())
    }

    /// Whether it is also no padding.
    pub fn has(self, outer: usize, inner: usize) -> bool {
        let (windows, spans) = (self.forms.windows, self.spans);
        if !self.forms.windows_are_short || !matches!(windows.0, Some(window) if window.operand == self.operand) {
            return self.contains(outer, inner)
                & self.in_window(windows.0, spans.0, outer, inner)
                & self.in_window(windows.1, spans.1, outer, inner)
                & self.in_window(windows.2, spans.2, outer, inner);
        }
        // One word depends on the row alone and one on the column, so a loop along k has one test for each run.
        let bits = |window: Option<Spanned>, span: Span, first: u32| match window {
            Some(window) if window.operand == self.operand => {
                let corner = (self.outer.index(outer, window.output) * span.stride.get()) as u32;
                let below = |position: usize| {
                    (1_u32 << (position as u32).saturating_sub(corner).min(SHORT_WINDOW as u32)) << first
                };
                let tap = (self.inner.index(inner, window.filter) * span.dilation.get()) as u32;
                let padding = span.padding.get();
                (below(padding + span.size.get()).wrapping_sub(below(padding)), (1_u32 << first).wrapping_shl(tap))
            }
            _ => (0, 0),
        };
        let (first, second) = (bits(windows.0, spans.0, 0), bits(windows.1, spans.1, SHORT_WINDOW as u32));
        let third = bits(windows.2, spans.2, 2 * SHORT_WINDOW as u32);
        let (has_row, has_column) = self.sides_contain(outer, inner);
        let inside = first.0 | second.0 | third.0 | (has_row as u32) << 30;
        let wanted = first.1 | second.1 | third.1 | 1 << 30 | (!has_column as u32) << 31;
        wanted & !inside == 0
    }

    /// Which run of the slice starts here, if the matrix has it.
    pub fn run(self, outer: usize, inner: usize) -> usize {
        fit(self.start.wrapping_add(self.outer.offset(outer)).wrapping_add(self.inner.offset(inner)), self.is_wide)
            / self.access.width
    }

    /// The place of an element of that run.
    pub fn at(self, outer: usize, inner: usize, run: usize, element: usize) -> At {
        let (down, across) = swapped(self.access.runs_down, 0, element);
        let (row, column) =
            swapped(self.operand == RIGHT, self.outer.coordinate(outer + down), self.inner.coordinate(inner + across));
        At { batch: self.batch, row, column, offset: run * self.access.width + element }
    }
}
