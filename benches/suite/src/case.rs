//! One operation at one size: its tensors, its call, and what it must give.

use crate::{
    Limits,
    aim::Aim,
    element::{self, Element, Stored, Values},
    operands::{Buffers, Host},
};
use biplane::{Device, Stream, Target};
use biplane_reference::Tolerance;
use serde::{Deserialize, Serialize};
use std::{cell::RefCell, marker::PhantomData, time::Duration};

/// What a case is for. A card takes them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Size {
    /// Fills a card and overflows its cache. With no card it is compiled and not run.
    Large,
    /// For a card: sizes that no tile divides.
    Odd,
    /// For a card: a few microseconds of work, as in decoding.
    Small,
    /// For the simulator's counts: aligned, and just large enough for the schedule of a large input.
    Counted,
    /// For the simulator, beside PyTorch: tiny, with special values, empty axes and every option.
    Edge,
}

impl Size {
    pub(crate) fn name(self) -> &'static str {
        ["large", "odd", "small", "counted", "edge"][self as usize]
    }
}

/// A tensor of a [`Case`], in row-major order.
#[derive(Debug)]
pub struct Operand<T, const N: usize> {
    pub(crate) index: usize,
    /// The length of each axis.
    pub shape: [usize; N],
    element: PhantomData<fn() -> T>,
}

impl<T, const N: usize> Clone for Operand<T, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize> Copy for Operand<T, N> {}

type Generate = Box<dyn Fn(&mut fastrand::Rng, &[(usize, f64)]) -> Box<dyn Values>>;
/// Queues an operation once.
pub type Call = Box<dyn FnMut(&Stream, &Buffers<'_>) -> biplane_ops::Result<()>>;
type Start = Box<dyn Fn(&Device, &Host) -> anyhow::Result<Call>>;
type Reference = Box<dyn Fn(&Host, usize) -> Vec<f64>>;

pub(crate) struct Declared {
    pub name: &'static str,
    pub element: &'static str,
    pub element_bytes: usize,
    pub shape: Vec<usize>,
    /// `None` for an output.
    pub generate: Option<Generate>,
    pub allocate: fn(&Stream, usize, bool) -> biplane::Result<Box<dyn Stored>>,
    pub overrides: Vec<(usize, f64)>,
    pub is_cached: bool,
    pub is_partial: bool,
}

impl Declared {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> u64 {
        (self.len() * self.element_bytes) as u64
    }
}

pub(crate) struct Expected {
    pub operand: usize,
    pub tolerance: Tolerance,
    pub piece_len: usize,
    pub reference: Reference,
}

/// One operation at one size.
pub struct Case {
    pub(crate) operation: &'static str,
    pub(crate) size: Size,
    pub(crate) notes: Vec<String>,
    pub(crate) operands: Vec<Declared>,
    pub(crate) parameters: serde_json::Map<String, serde_json::Value>,
    pub(crate) expected: Vec<Expected>,
    pub(crate) aims: Vec<Aim>,
    pub(crate) limits: Limits,
    pub(crate) flops: u64,
    pub(crate) call: RefCell<Call>,
    pub(crate) start: Option<Start>,
    pub(crate) runs_on: fn(&Target) -> bool,
    bytes: Option<u64>,
}

impl Case {
    /// Of runs, for one sample. Heavy arithmetic meets the card's power limit, where a short time says little.
    pub(crate) fn batch(&self) -> Duration {
        let is_heavy = self.size == Size::Large && self.flops > 300 * self.least_bytes();
        Duration::from_millis(if is_heavy { 30 } else { 2 })
    }

    /// The operation's name is also that of its PyTorch form in `peers/forms/`.
    pub fn new(operation: &'static str, size: Size) -> Self {
        Self {
            operation,
            size,
            notes: Vec::new(),
            operands: Vec::new(),
            parameters: serde_json::Map::new(),
            expected: Vec::new(),
            aims: Vec::new(),
            limits: Limits::default(),
            flops: 0,
            call: RefCell::new(Box::new(|_, _| Ok(()))),
            start: None,
            runs_on: |_| true,
            bytes: None,
        }
    }

    /// An input of random numbers from -1 to 1. The PyTorch form gets it under this name.
    pub fn input<T: Element, const N: usize>(&mut self, name: &'static str, shape: [usize; N]) -> Operand<T, N> {
        self.input_with(name, shape, |_, random| 2.0 * random - 1.0)
    }

    /// An input whose elements come from their position and a random number from 0 up to 1.
    pub fn input_with<T: Element, const N: usize>(
        &mut self,
        name: &'static str,
        shape: [usize; N],
        value: impl Fn(usize, f64) -> f64 + 'static,
    ) -> Operand<T, N> {
        let operand = self.output(name, shape);
        self.operands[operand.index].generate = Some(generator::<T>(shape.iter().product(), Box::new(value)));
        operand
    }

    /// A tensor that the call writes: a result, or scratch if nothing is [expected](Self::expect) of it.
    pub fn output<T: Element, const N: usize>(&mut self, name: &'static str, shape: [usize; N]) -> Operand<T, N> {
        self.operands.push(Declared {
            name,
            element: T::NAME,
            element_bytes: size_of::<T>(),
            shape: shape.into(),
            generate: None,
            allocate: element::allocate::<T>,
            overrides: Vec::new(),
            is_cached: false,
            is_partial: false,
        });
        Operand { index: self.operands.len() - 1, shape, element: PhantomData }
    }

    /// Sets some elements of an input, by their row-major positions.
    pub fn set<T, const N: usize>(&mut self, input: Operand<T, N>, at: impl IntoIterator<Item = usize>, value: f64) {
        self.operands[input.index].overrides.extend(at.into_iter().map(|at| (at, value)));
    }

    /// Puts a NaN in an input's first row, +∞ in its second and -∞ in its third, and fills its fourth with -∞, as
    /// far as it has rows.
    pub fn spoil<T, const N: usize>(&mut self, input: Operand<T, N>) {
        let (len, columns) = (self.operands[input.index].len(), input.shape.last().copied().unwrap_or(1));
        let singles = [(columns / 2, f64::NAN), (columns + columns / 3, f64::INFINITY), (2 * columns, -f64::INFINITY)];
        for (at, value) in singles {
            self.set(input, (at < len).then_some(at), value);
        }
        self.set(input, 3 * columns..len.min(4 * columns), -f64::INFINITY);
        self.note("special values");
    }

    /// Says that a small input is read again for each row, which a card's cache absorbs. Its bytes count once.
    pub fn cached<T, const N: usize>(&mut self, input: Operand<T, N>) {
        self.operands[input.index].is_cached = true;
    }

    /// Says that only the start of an output is written, as much as the reference and the PyTorch form give.
    pub fn partial<T, const N: usize>(&mut self, output: Operand<T, N>) {
        self.operands[output.index].is_partial = true;
    }

    /// A number, flag, string or list that the PyTorch form gets under this name.
    pub fn parameter(&mut self, name: &str, value: impl Serialize) {
        self.parameters.insert(name.into(), serde_json::json!(value));
    }

    /// Adds to the case's name, which starts with the operation and the first tensor's type and shape.
    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// The least bytes that it must move, if that is not each input and each result once.
    pub fn bytes(&mut self, bytes: usize) {
        self.bytes = Some(bytes as u64);
    }

    /// The arithmetic operations that it must do, if they can bound it. A multiply-add is two.
    pub fn flops(&mut self, flops: usize) {
        self.flops = flops as u64;
    }

    /// Holds it to each of these aims that covers its size.
    pub fn aims(&mut self, aims: &[Aim]) {
        self.aims.extend(aims.iter().filter(|aim| aim.covers(self.size)));
    }

    /// Holds a counted case that cannot meet [`Aim::LeastBytes`] to what it does reach.
    pub fn reaches(&mut self, limits: Limits) {
        self.limits = limits;
        self.aims(&[Aim::Scatter]);
    }

    /// Leaves it out on other targets.
    pub fn only_on(&mut self, runs_on: fn(&Target) -> bool) {
        self.runs_on = runs_on;
    }

    /// Queues the operation once. It is recorded in graphs, so it must not synchronise.
    pub fn call(&mut self, call: impl Fn(&Stream, &Buffers<'_>) -> biplane_ops::Result<()> + 'static) {
        self.call = RefCell::new(Box::new(call));
    }

    /// As [`call`](Self::call), for one that keeps something which is made from the inputs, such as a model.
    pub fn call_with_state(&mut self, start: impl Fn(&Device, &Host) -> anyhow::Result<Call> + 'static) {
        self.start = Some(Box::new(start));
    }

    /// What an output, or an input that is changed in place, must hold. The PyTorch form returns these in order.
    ///
    /// The result is cut into pieces of `piece_len` elements, such as rows, and `reference` gives the piece with a
    /// number. Of a large result only some pieces are checked, so one should take well under a second.
    pub fn expect<T, const N: usize>(
        &mut self,
        result: Operand<T, N>,
        tolerance: Tolerance,
        piece_len: usize,
        reference: impl Fn(&Host, usize) -> Vec<f64> + 'static,
    ) {
        self.expected.push(Expected { operand: result.index, tolerance, piece_len, reference: Box::new(reference) });
    }

    pub(crate) fn least_bytes(&self) -> u64 {
        let inputs = self.operands.iter().filter(|operand| operand.generate.is_some());
        let results = self.expected.iter().map(|expected| &self.operands[expected.operand]);
        self.bytes.unwrap_or_else(|| inputs.chain(results).map(Declared::bytes).sum())
    }

    pub(crate) fn name(&self) -> String {
        let first = self.operands.first().map_or(String::new(), |first| {
            let shape: Vec<_> = first.shape.iter().map(usize::to_string).collect();
            format!(" {} {}", first.element, shape.join("x"))
        });
        self.notes.iter().fold(format!("{}{first}", self.operation), |name, note| format!("{name} {note}"))
    }
}

fn generator<T: Element>(len: usize, value: Box<dyn Fn(usize, f64) -> f64>) -> Generate {
    Box::new(move |random, overrides| {
        let mut values: Vec<_> = (0..len).map(|at| T::from_double(value(at, random.f64()))).collect();
        overrides.iter().for_each(|&(at, value)| values[at] = T::from_double(value));
        Box::new(values)
    })
}
