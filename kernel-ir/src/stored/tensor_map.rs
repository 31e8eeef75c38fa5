//! What a launch tells a copy engine.

use super::{
    Result, Type,
    formula::{Formulas, position},
    require,
};
use crate::asynchronous::{self, AXES, Tensor};
use serde::{Deserialize, Serialize};

/// The longest side of a box.
const MAX_SIDE: u32 = 256;

/// An [`asynchronous::TensorMap`]. Numbers that change with the launch are positions in its formulas.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TensorMap {
    buffer: u32,
    buffer_element_bytes: u64,
    formulas: Formulas,
    offsets: Vec<(u32, u64)>,
    len: u32,
    start: u32,
    axes: Vec<[u32; 2]>,
    element_bytes: u32,
    is_written: bool,
    added_as: Option<Type>,
    part: [u32; 2],
    guards: Vec<(Formulas, u32, bool)>,
}

impl TensorMap {
    /// Converts to the format.
    pub fn of(asynchronous::TensorMap { tensor, part, guards }: &asynchronous::TensorMap) -> Result<Self> {
        let guards = guards.iter().map(|(formulas, at, truth)| Ok((Formulas::of(formulas)?, at.0, *truth)));
        Ok(Self {
            buffer: tensor.buffer.0,
            buffer_element_bytes: tensor.buffer.1,
            formulas: Formulas::of(&tensor.formulas)?,
            offsets: tensor.offsets.iter().map(|&(index, stride)| (index.0, stride)).collect(),
            len: tensor.len.0,
            start: tensor.start.0,
            axes: tensor.axes.iter().map(|axis| axis.map(|at| at.0)).collect(),
            element_bytes: tensor.element_bytes,
            is_written: tensor.is_written,
            added_as: tensor.added_as.map(Type::of).transpose()?,
            part: *part,
            guards: guards.collect::<Result<_>>()?,
        })
    }

    /// Converts from it, for a kernel with so many arguments.
    pub fn read(&self, arguments: usize) -> Result<asynchronous::TensorMap> {
        let has_buffer = self.buffer as usize + 1 < arguments && self.buffer_element_bytes <= u32::MAX.into();
        let has_shape = (1..=AXES).contains(&self.axes.len()) && self.part.iter().all(|&side| side <= MAX_SIDE);
        require(has_buffer && has_shape && matches!(self.element_bytes, 1 | 2 | 4 | 8), "a tensor map")?;
        let at = |at| position(at, self.formulas.len());
        let tensor = Tensor {
            buffer: (self.buffer, self.buffer_element_bytes),
            formulas: self.formulas.read(arguments)?,
            offsets: self.offsets.iter().map(|&(index, stride)| Ok((at(index)?, stride))).collect::<Result<_>>()?,
            len: at(self.len)?,
            start: at(self.start)?,
            axes: self.axes.iter().map(|&[size, stride]| Ok([at(size)?, at(stride)?])).collect::<Result<_>>()?,
            element_bytes: self.element_bytes,
            is_written: self.is_written,
            added_as: self.added_as.map(Type::read).transpose()?,
        };
        let guard = |(formulas, at, truth): &(Formulas, u32, bool)| {
            Ok((formulas.read(arguments)?, position(*at, formulas.len())?, *truth))
        };
        let guards = self.guards.iter().map(guard).collect::<Result<_>>()?;
        Ok(asynchronous::TensorMap { tensor, part: self.part, guards })
    }
}
