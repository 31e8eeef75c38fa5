//! Matrices from and to a `TensorView`: a window on a tensor, whose elements are the matrix's, row by row.

use super::Matrix;
use crate::import::{Error, Importer, Op, Parts, Result, Ty};
use biplane_ir::{Binary, Compare, Constant, Scalar, Value};
use cubecl_core::ir::types::spirv::ClampMode;

/// What a layout has for each axis, as `u32`s.
#[derive(Clone, Copy)]
struct Axis {
    extent: Value,
    stride: Value,
    /// Of the window.
    start: Value,
    span: Value,
}

fn axes(parts: &[Value]) -> Vec<Axis> {
    parts.as_chunks().0.iter().map(|&[extent, stride, start, span]| Axis { extent, stride, start, span }).collect()
}

fn parts(axes: Vec<Axis>) -> Parts {
    axes.into_iter().flat_map(|axis| [axis.extent, axis.stride, axis.start, axis.span]).collect()
}

impl Importer<'_> {
    pub(super) fn tensor(&mut self, op: &Op) -> Result<Parts> {
        match op.words().1 {
            "create_layout" => self.create_layout(op),
            "create_view" => Ok(Parts::new()),
            "slice_layout" => {
                let mut axes = axes(&self.operand(op, 0)?);
                let rank = axes.len();
                for (position, axis) in axes.iter_mut().enumerate() {
                    let offset = self.number(op, 1 + position)?;
                    axis.start = self.b.binary(Binary::Add, axis.start, offset);
                    axis.span = self.number(op, 1 + rank + position)?;
                }
                Ok(parts(axes))
            }
            "load_tensor" => self.load_tensor(op),
            "store_tensor" => {
                let elements = self.operand(op, 1)?;
                let Ty::Matrix(matrix) = *self.ty(op.operands[1])? else { return op.malformed("has no matrix") };
                let places = self.window(op, 2, &matrix)?;
                self.scatter(places, &elements).map(|()| Parts::new())
            }
            _ => op.uncovered(),
        }
    }

    fn create_layout(&mut self, op: &Op) -> Result<Parts> {
        let Ty::TensorLayout(rank, _) = *self.result_type(op)? else { return op.malformed("gives no layout") };
        let (start, mut dense, mut axes) = (self.b.constant(0_u32), self.b.constant(1_u32), Vec::new());
        for position in (0..rank).rev() {
            let extent = self.number(op, position)?;
            let stride = if op.operands.len() > rank { self.number(op, rank + position)? } else { dense };
            axes.insert(0, Axis { extent, stride, start, span: extent });
            dense = self.b.binary(Binary::Mul, dense, extent);
        }
        Ok(parts(axes))
    }

    fn load_tensor(&mut self, op: &Op) -> Result<Parts> {
        let Ty::Matrix(matrix) = *self.result_type(op)? else { return op.malformed("gives no matrix") };
        let places = self.window(op, 1, &matrix)?;
        let outside = match *self.ty(op.operands[1])? {
            Ty::TensorLayout(_, ClampMode::Undefined) => 0,
            Ty::TensorLayout(_, ClampMode::Constant(bits)) => bits,
            _ => return Err(Error::Uncovered("tensor views that clamp or repeat at their edges".into())),
        };
        let [outside, zero] =
            [outside, 0].map(|bits| self.b.constant(Constant::new(matrix.element.scalar, bits.into())));
        let mut elements = self.gather(&matrix, places.clone())?;
        for ((element, [_, is_there]), (_, is_inside)) in elements.iter_mut().zip(places).zip(self.positions(&matrix)) {
            let otherwise = self.b.select(is_inside, outside, zero);
            *element = self.b.select(is_there, *element, otherwise);
        }
        Ok(elements)
    }

    /// The address of each of this lane's elements, and whether the tensor has it. The buffer is the first operand, the
    /// layout is at `position`, and an order of the axes may follow.
    fn window(&mut self, op: &Op, position: usize, matrix: &Matrix) -> Result<Vec<[Value; 2]>> {
        let (buffer, mut axes) = (self.pointer(op, 0)?.address, axes(&self.operand(op, position)?));
        if let Some(&view) = op.operands.get(position + 1)
            && let Ty::TensorView(order) = &*self.ty(view)?
        {
            let ordered = order.iter().map(|&axis| axes.get(axis).copied()).collect::<Option<Vec<_>>>();
            axes = ordered
                .filter(|ordered| ordered.len() == axes.len())
                .map_or_else(|| op.malformed("has a view of other axes"), Ok)?;
        }
        let columns = self.b.constant(u64::from(matrix.shape[1]));
        let positions = self.positions(matrix);
        let place = |([row, column], mut is_there): ([Value; 2], Value)| {
            let rest = self.scaled_sum(row, columns, column);
            let (mut rest, mut index) = (self.b.convert(rest, Scalar::U32), self.b.constant(0_u64));
            for axis in axes.iter().rev() {
                let within = self.divide(Binary::Rem, rest, axis.span);
                rest = self.divide(Binary::Div, rest, axis.span);
                let coordinate = self.b.binary(Binary::Add, axis.start, within);
                let is_below = self.b.compare(Compare::Lt, coordinate, axis.extent);
                is_there = self.b.binary(Binary::And, is_there, is_below);
                let [coordinate, stride] = [coordinate, axis.stride].map(|number| self.b.convert(number, Scalar::U64));
                index = self.scaled_sum(coordinate, stride, index);
            }
            [self.b.offset(buffer, index, matrix.element.scalar.bytes().into()), is_there]
        };
        Ok(positions.into_iter().map(place).collect())
    }
}
