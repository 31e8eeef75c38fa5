//! A problem with what is known of its operands.

use super::{
    At, Config, Factor, Operand, Output, Problem,
    nest::{Nest, OPERANDS},
    require,
    schedule::Schedule,
};
use crate::Result;
use biplane::{
    FnArg, Properties, Slice,
    mma::{Element, catalogue},
};

/// What decides how an operand can be moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Memory {
    /// Of an element.
    pub bytes: usize,
    pub len: usize,
    pub is_aligned: bool,
    /// Whether it has no closure.
    pub is_plain: bool,
    /// Whether zeros follow each row, up to a multiple of 16 bytes.
    pub is_padded: bool,
}

impl Memory {
    fn of<T: Element>(data: Slice<'_, T>, is_plain: bool) -> Self {
        Self { bytes: size_of::<T>(), len: data.len(), is_aligned: data.is_aligned(), is_plain, is_padded: false }
    }

    pub fn of_all<S: Element, T: Element, O: Element, A, B, C>(
        left: &Operand<'_, S, A>,
        right: &Operand<'_, T, B>,
        output: &Output<'_, O, C>,
    ) -> [Self; 3] {
        let result = Self::of(output.data.slice(..), output.is_plain());
        [Self::of(left.data, left.is_plain()), Self::of(right.data, right.is_plain()), result]
    }
}

/// A [`Problem`] with the types, the alignment and the closures of its operands: all that a [`Config`] depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Task {
    pub(super) nest: Nest,
    pub(super) memory: [Memory; 3],
    /// Of both factors and of the sums.
    pub(super) elements: [catalogue::Element; 3],
    pub(super) tf32: bool,
}

impl Task {
    /// Checks that the problem is within the schedule's limits, and that the slices hold it.
    pub fn new<S: Element, T: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
        problem: &Problem,
        left: &Operand<'_, S, impl FnArg<fn(S, At) -> F>>,
        right: &Operand<'_, T, impl FnArg<fn(T, At) -> G>>,
        output: &Output<'_, O, impl FnArg<fn(F::Sum, At) -> O>>,
    ) -> Result<Self> {
        Self::of(Nest::new(problem)?, problem.tf32, left, right, output)
    }

    pub(super) fn of<S: Element, T: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
        nest: Nest,
        tf32: bool,
        left: &Operand<'_, S, impl FnArg<fn(S, At) -> F>>,
        right: &Operand<'_, T, impl FnArg<fn(T, At) -> G>>,
        output: &Output<'_, O, impl FnArg<fn(F::Sum, At) -> O>>,
    ) -> Result<Self> {
        Self::checked(nest, tf32, Memory::of_all(left, right, output), [F::kind(), G::kind(), F::Sum::kind()])
    }

    /// The same for plain, aligned operands of which only the elements are known: both factors', and the result's.
    pub fn of_elements(problem: &Problem, elements: [catalogue::Element; 3]) -> Result<Self> {
        use catalogue::Element::{F32, F64, I8, I32, TF32};
        let sum = |factor| match factor {
            I8 => Some(I32),
            F64 => Some(F64),
            I32 | TF32 => None,
            _ => Some(F32),
        };
        let [left, right, _] = elements;
        require(sum(left) == sum(right), || format!("{left} cannot be multiplied by {right}"))?;
        let memory = elements.map(|element| Memory {
            bytes: element.bytes() as usize,
            len: isize::MAX as usize / element.bytes() as usize,
            is_aligned: true,
            is_plain: true,
            is_padded: false,
        });
        Self::checked(Nest::new(problem)?, problem.tf32, memory, [Some(left), Some(right), sum(left)])
    }

    fn checked(nest: Nest, tf32: bool, memory: [Memory; 3], kinds: [Option<catalogue::Element>; 3]) -> Result<Self> {
        for ((name, Memory { len, .. }), reach) in OPERANDS.iter().zip(memory).zip(nest.reach) {
            require(reach <= len as u128, || format!("the {name} reaches {reach} elements, but its slice has {len}"))?;
        }
        require(!kinds.contains(&None), || "factors are floats or `i8`".into())?;
        Ok(Self { nest, memory, elements: kinds.map(|kind| kind.unwrap_or(catalogue::Element::F32)), tf32 })
    }

    /// The extents of batch, m, n and k.
    pub fn sizes(&self) -> [usize; 4] {
        self.nest.sizes
    }

    /// An error that names the limit, if the configuration cannot serve this task on the card.
    pub fn validate(&self, card: &Properties, config: &Config) -> Result<()> {
        Schedule::new(self, card, config).map(drop)
    }

    /// The bytes of an element of a factor in shared memory, or of a sum.
    pub(super) fn bytes(&self, operand: usize) -> usize {
        self.elements[operand].bytes() as usize
    }

    /// Whether an instruction for these elements gives what the caller asks for.
    pub(super) fn suits(&self, elements: [catalogue::Element; 3]) -> bool {
        use catalogue::Element::{F32, TF32};
        elements == self.elements || self.tf32 && self.elements == [F32; 3] && elements == [TF32, TF32, F32]
    }
}
