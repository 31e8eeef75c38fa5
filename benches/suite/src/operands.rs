//! A case's tensors, on the host and on the device.

use crate::{
    case::{Case, Operand},
    element::{Element, Stored, Values},
};
use biplane::{
    Buffer, Result, Stream,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_ops::{
    contraction::{Operands, Operation, Output, SumOf},
    tune::Tuner,
};
use std::{any::Any, cell::Cell, ops::Range};

/// A case's inputs as they were before the call, for its references.
pub struct Host(pub(crate) Vec<Option<Box<dyn Values>>>);

impl Host {
    /// The same numbers on each run.
    pub(crate) fn of(case: &Case) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let values = case.operands.iter().map(|one| Some(one.generate.as_ref()?(&mut random, &one.overrides)));
        Self(values.collect())
    }

    /// One element, by its row-major position.
    ///
    /// # Panics
    /// If it is no input's.
    pub fn at<T, const N: usize>(&self, input: Operand<T, N>, at: usize) -> f64 {
        self.0[input.index].as_ref().expect("a reference can read only inputs").at(at)
    }

    /// Neighbouring elements.
    pub fn range<T, const N: usize>(&self, input: Operand<T, N>, range: Range<usize>) -> Vec<f64> {
        range.map(|at| self.at(input, at)).collect()
    }

    /// The piece with this number, of pieces of `len` elements. The last may be shorter.
    pub fn piece<T, const N: usize>(&self, input: Operand<T, N>, len: usize, piece: usize) -> Vec<f64> {
        self.range(input, piece * len..((piece + 1) * len).min(input.shape.iter().product()))
    }

    /// Every element.
    pub fn all<T, const N: usize>(&self, input: Operand<T, N>) -> Vec<f64> {
        self.range(input, 0..input.shape.iter().product())
    }
}

/// One buffer for each of a case's tensors.
pub(crate) struct Set(pub Vec<Box<dyn Stored>>);

impl Set {
    /// With the inputs, and poison in the outputs.
    pub fn filled(stream: &Stream, case: &Case, host: &Host) -> Result<Self> {
        let buffers = case.operands.iter().zip(&host.0).map(|(operand, values)| match values {
            Some(values) => values.upload(stream),
            None => (operand.allocate)(stream, operand.len(), true),
        });
        buffers.collect::<Result<_>>().map(Self)
    }

    /// With nothing in it, which is enough to compile the case.
    pub fn blank(stream: &Stream, case: &Case) -> Result<Self> {
        let buffers = case.operands.iter().map(|operand| (operand.allocate)(stream, operand.len(), false));
        buffers.collect::<Result<_>>().map(Self)
    }

    pub fn duplicate(&self, stream: &Stream) -> Result<Self> {
        self.0.iter().map(|buffer| buffer.duplicate(stream)).collect::<Result<_>>().map(Self)
    }

    /// Queues the case's call.
    pub fn queue(&mut self, stream: &Stream, case: &Case) -> biplane_ops::Result<()> {
        self.call(stream, case, None)
    }

    /// Tunes the case's contraction, if it has one.
    pub fn tune(&mut self, case: &Case, tuner: &Tuner<'_>) -> biplane_ops::Result<()> {
        self.call(tuner.device(), case, Some(tuner))
    }

    fn call(&mut self, stream: &Stream, case: &Case, tuner: Option<&Tuner<'_>>) -> biplane_ops::Result<()> {
        let loans = self.0.iter_mut().map(|buffer| Cell::new(Loan::Free(&mut **buffer as &mut dyn Any)));
        case.call.borrow_mut()(stream, &Buffers { loans: loans.collect(), tuner })
    }
}

#[derive(Default)]
enum Loan<'a> {
    Free(&'a mut dyn Any),
    Shared(&'a dyn Any),
    #[default]
    Taken,
}

/// A case's tensors on the device, for one call. Each can be read many times, or written once.
///
/// The methods panic if a tensor is asked for in both ways, or twice to write: use `reborrow` and `view` for that.
pub struct Buffers<'a> {
    loans: Vec<Cell<Loan<'a>>>,
    tuner: Option<&'a Tuner<'a>>,
}

impl<'a> Buffers<'a> {
    /// Queues a contraction, or tunes it if that is what the suite is doing.
    pub fn contract<'b, I: Operands<'b>>(
        &self,
        stream: &Stream,
        operation: &Operation,
        operands: I,
        result: impl Output<'b, SumOf<'b, I::Left>>,
    ) -> biplane_ops::Result<()> {
        match self.tuner {
            Some(tuner) => operation.tune(tuner, operands, result).map(|tuning| eprintln!("{tuning}")),
            None => operation.run(stream, operands, result),
        }
    }

    /// A tensor's elements, to read.
    pub fn buffer<T: Element, const N: usize>(&self, operand: Operand<T, N>) -> &'a Buffer<T> {
        let buffer: &dyn Any = match self.loans[operand.index].take() {
            Loan::Free(buffer) => buffer,
            Loan::Shared(buffer) => buffer,
            Loan::Taken => panic!("the call reads a tensor that it has taken to write"),
        };
        self.loans[operand.index].set(Loan::Shared(buffer));
        buffer.downcast_ref::<Buffer<T>>().expect("the tensor is another case's")
    }

    /// A tensor's elements, to write.
    pub fn buffer_mut<T: Element, const N: usize>(&self, operand: Operand<T, N>) -> &'a mut Buffer<T> {
        let Loan::Free(buffer) = self.loans[operand.index].take() else {
            panic!("the call writes a tensor that it has already taken")
        };
        buffer.downcast_mut::<Buffer<T>>().expect("the tensor is another case's")
    }

    /// A tensor, to read.
    pub fn read<T: Element, const N: usize>(&self, operand: Operand<T, N>) -> TensorArg<'a, T, N> {
        TensorArg::new(self.buffer(operand), operand.shape).expect("the buffer was made for the shape")
    }

    /// A tensor, to write.
    pub fn write<T: Element, const N: usize>(&self, operand: Operand<T, N>) -> TensorMutArg<'a, T, N> {
        TensorMutArg::new(self.buffer_mut(operand), operand.shape).expect("the buffer was made for the shape")
    }
}
