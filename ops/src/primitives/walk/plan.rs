//! Putting axes in a good order, and joining those that all the tensors step through as one.

use super::Operand;
use crate::{Error, Result, chunk};
use std::{array, cmp::Reverse};

/// New axes for tensors of one shape. Those in use are the last; the rest have length 1.
#[derive(Clone, Copy)]
pub struct Plan<const N: usize> {
    /// For each old axis, the new one that it is a part of. Those of length 1 are dropped.
    places: [Option<usize>; N],
    /// For each new axis, its innermost part.
    innermost: [Option<usize>; N],
}

impl<const N: usize> Plan<N> {
    /// Takes the axes in `order`, outermost first, and joins neighbours where `may_join` and the strides allow.
    pub fn new<'a>(
        shape: [usize; N],
        order: [usize; N],
        may_join: impl Fn(usize, usize) -> bool,
        operands: impl IntoIterator<Item = &'a Operand<N>> + Clone,
    ) -> Self {
        let (mut plan, mut place, mut previous) = (Self { places: [None; N], innermost: [None; N] }, N, None);
        for axis in order.into_iter().rev().filter(|&axis| shape[axis] != 1) {
            let continues = |inner: usize| {
                let steps_over =
                    |own: &Operand<N>| Some(own.strides[axis]) == own.strides[inner].checked_mul(shape[inner]);
                may_join(axis, inner) && operands.clone().into_iter().all(steps_over)
            };
            if !previous.is_some_and(continues) {
                place -= 1;
                plan.innermost[place] = Some(axis);
            }
            (plan.places[axis], previous) = (Some(place), Some(axis));
        }
        plan
    }

    /// Leaves every axis where it is.
    pub fn unchanged() -> Self {
        Self { places: array::from_fn(Some), innermost: array::from_fn(Some) }
    }

    /// The range of new axes in use.
    pub fn axes(&self) -> [usize; 2] {
        [self.innermost.iter().take_while(|axis| axis.is_none()).count(), N]
    }

    /// The new axis that an old one is a part of.
    pub fn place(&self, axis: usize) -> Option<usize> {
        self.places[axis]
    }

    /// An old axis that is a part of a new one.
    pub fn origin(&self, place: usize) -> Option<usize> {
        self.innermost[place]
    }

    /// Swaps two new axes.
    pub fn swap(&mut self, a: usize, b: usize) {
        self.innermost.swap(a, b);
        for place in self.places.iter_mut().flatten().filter(|place| [a, b].contains(place)) {
            *place = a + b - *place;
        }
    }

    pub fn shape(&self, old: [usize; N]) -> [usize; N] {
        array::from_fn(|place| (0..N).filter(|&axis| self.places[axis] == Some(place)).map(|axis| old[axis]).product())
    }

    pub fn arrange(&self, operand: &Operand<N>) -> Operand<N> {
        let mut arranged = *operand;
        arranged.shape = self.shape(operand.shape);
        arranged.strides = self.innermost.map(|axis| axis.map_or(0, |axis| operand.strides[axis]));
        arranged
    }

    /// [`Form::repeated`](super::Form::repeated) for these inputs.
    pub fn repeated(&self, inputs: &[Operand<N>]) -> u64 {
        let repeats = |input: &Operand<N>| self.innermost[N - 1].is_some_and(|axis| input.strides[axis] == 0);
        inputs.iter().zip(0..u64::BITS).map(|(input, bit)| u64::from(repeats(input)) << bit).sum()
    }
}

/// The axes in the order of memory.
pub fn by_falling_stride<const N: usize>(strides: [usize; N]) -> [usize; N] {
    let mut order = array::from_fn(|axis| axis);
    order.sort_by_key(|&axis| Reverse(strides[axis]));
    order
}

/// The number of elements. Broadcasting can make more than any card could visit, and those are refused.
pub fn elements(operation: &'static str, shape: &[usize]) -> Result<usize> {
    const MOST: usize = 1 << 48;
    if shape.iter().fold(1, |count: usize, &len| count.saturating_mul(len.max(1))) > MOST {
        return Err(Error::Argument { operation, problem: format!("the shape {shape:?} spans over 2^48 elements") });
    }
    Ok(shape.iter().product())
}

/// How many neighbours a thread takes, so that the widest elements fill an access and no lane skips any memory.
pub fn per_access(element_bytes: impl IntoIterator<Item = usize>) -> usize {
    let count = |bytes: usize| if bytes.is_power_of_two() { (chunk::BYTES / bytes).max(1) } else { 1 };
    element_bytes.into_iter().map(count).min().unwrap_or(1)
}
