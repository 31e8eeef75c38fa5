//! Matrices from and to memory. As in CubeCL, their bounds are not checked.

use super::Matrix;
use crate::import::{Control, Importer, Op, Parts, Result};
use biplane_ir::{Binary, Compare, Scalar, Value, fragment::Major};
use cubecl_core::ir::{
    dialect::matrix::{LoadOp, StoreOp},
    types::MatrixLayout,
};
use smallvec::smallvec;

/// A matrix in memory.
#[derive(Clone, Copy)]
struct Lines {
    start: Value,
    /// In elements, as a `u64`.
    stride: Value,
    major: Major,
}

impl Importer<'_> {
    pub(super) fn load_matrix(&mut self, op: &Op) -> Result<()> {
        let ((to, matrix), layout) = (self.variable_at(op, 0)?, op.typed::<LoadOp>(self.ctx)?.layout(self.ctx).0);
        let (lines, fragment) = (self.lines(op, layout)?, matrix.stored());
        let elements = if matrix.is_padded || self.control == Control::Masks {
            let places = self.places_of(&matrix, lines);
            self.gather(&matrix, places)?
        } else {
            let load = biplane_ir::Op::LoadFragment(fragment, lines.major, None);
            let start = self.own_start(&matrix, lines);
            let parts = self.b.emit(load, &[start, lines.stride], &fragment.part_types());
            fragment.elements(&mut self.b, &parts).into()
        };
        self.write(&to, &elements)
    }

    pub(super) fn store_matrix(&mut self, op: &Op) -> Result<()> {
        let lines = self.lines(op, op.typed::<StoreOp>(self.ctx)?.layout(self.ctx).0)?;
        let (matrix, parts) = self.fragment_at(op, 0, |matrix| matrix.element)?;
        if matrix.is_padded {
            let (places, elements) = (self.places_of(&matrix, lines), matrix.stored().elements(&mut self.b, &parts));
            return self.scatter(places, &elements);
        }
        let endless = [self.own_start(&matrix, lines), self.b.constant(u64::MAX)];
        matrix.stored().store(&mut self.b, &parts, endless, lines.stride, lines.major);
        Ok(())
    }

    fn lines(&mut self, op: &Op, layout: MatrixLayout) -> Result<Lines> {
        let major = match layout {
            MatrixLayout::RowMajor => Major::Row,
            MatrixLayout::ColMajor => Major::Column,
            MatrixLayout::Undefined => return op.malformed("has neither rows nor columns for its layout"),
        };
        Ok(Lines { start: self.pointer(op, 1)?.address, stride: self.convert(self.number(op, 2)?, Scalar::U64), major })
    }

    fn address(&mut self, matrix: &Matrix, lines: Lines, [row, column]: [Value; 2]) -> Value {
        let (line, within) = if lines.major == Major::Row { (row, column) } else { (column, row) };
        let index = self.scaled_sum(line, lines.stride, within);
        self.b.offset(lines.start, index, matrix.element.scalar.bytes().into())
    }

    /// Where this plane's rows start.
    fn own_start(&mut self, matrix: &Matrix, lines: Lines) -> Value {
        let corner = [self.first_row(matrix), self.b.constant(0_u64)];
        self.address(matrix, lines, corner)
    }

    /// The address of each of this lane's elements, and whether it is there.
    fn places_of(&mut self, matrix: &Matrix, lines: Lines) -> Vec<[Value; 2]> {
        self.positions(matrix).into_iter().map(|(at, is_inside)| [self.address(matrix, lines, at), is_inside]).collect()
    }

    /// Whether a position in the plane's fragment is no padding.
    pub(super) fn is_inside(&mut self, matrix: &Matrix, position: [Value; 2]) -> Value {
        if !matrix.is_padded {
            return self.b.constant(true);
        }
        let [row, column] = [0, 1].map(|axis| {
            let side = self.b.constant(u64::from(matrix.shape[axis]));
            self.b.compare(Compare::Lt, position[axis], side)
        });
        self.b.binary(Binary::And, row, column)
    }

    /// Reads each element that is there from its address. The others are zeros.
    pub(super) fn gather(&mut self, matrix: &Matrix, places: Vec<[Value; 2]>) -> Result<Parts> {
        let load = |[address, is_there]: [Value; 2]| {
            self.guarded(is_there, |this| Ok(smallvec![this.b.load(address, matrix.element.scalar)]))
                .map(|parts| parts[0])
        };
        places.into_iter().map(load).collect()
    }

    /// Writes each element that is there to its address.
    pub(super) fn scatter(&mut self, places: Vec<[Value; 2]>, elements: &[Value]) -> Result<()> {
        places.into_iter().zip(elements).try_for_each(|([address, is_there], &element)| {
            self.when(is_there, |this| {
                this.b.store(address, element);
                Ok(())
            })
        })
    }
}
