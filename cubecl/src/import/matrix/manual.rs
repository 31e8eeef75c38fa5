//! `MmaDefinition`: one native instruction, on registers that the kernel fills itself.

use super::{operand_element, role};
use crate::import::{Error, Importer, Op, Parts, Result, Ty, types::kind_of};
use biplane_ir::{
    Binary, Pure, Scalar, Type, Value,
    target::{Element, Layout, MatrixInstruction, Role, Target},
};
use cubecl_core::ir::{
    ElemType, FloatKind, IntKind, UIntKind,
    dialect::matrix::{ColIndexOp, LdMatrixOp, MmaManualOp, RowIndexOp},
    pliron::context::Context,
    types::{MatrixShape, matrix::MatrixType},
};
use smallvec::smallvec;

const SIGNED: ElemType = ElemType::Int(IntKind::I8);
const UNSIGNED: ElemType = ElemType::UInt(UIntKind::U8);

/// The target's native instructions of one block whose types CubeCL has, with the types of A, B and C. One for `i8`
/// serves for `u8` too.
pub fn instructions(target: &Target) -> impl Iterator<Item = (&'static MatrixInstruction, [ElemType; 3])> {
    use FloatKind::*;
    let kind = |element| {
        let kinds = [F16, BF16, TF32, F32, F64, E4M3, E5M2].map(ElemType::Float).into_iter();
        kinds.chain([IntKind::I8, IntKind::I32].map(ElemType::Int)).find(|&kind| operand_element(kind) == Some(element))
    };
    let plain =
        target.matrix_instructions.iter().filter(|instruction| instruction.native.is_none() && instruction.blocks == 1);
    let typed = plain.filter_map(move |&instruction| {
        let [a, b, c] = instruction.elements.map(kind);
        Some((instruction, [a?, b?, c?]))
    });
    let served = |kind| [Some(kind), (kind == SIGNED).then_some(UNSIGNED)].into_iter().flatten();
    typed.flat_map(move |(instruction, [a, b, c])| {
        served(a).flat_map(move |a| served(b).map(move |b| (instruction, [a, b, c])))
    })
}

fn find(
    target: &Target,
    shape: MatrixShape,
    fits: impl Fn([ElemType; 3]) -> bool,
) -> Option<&'static MatrixInstruction> {
    let has_shape =
        |own: &MatrixInstruction| [own.m, own.n, own.k].map(|side| side as usize) == [shape.m, shape.n, shape.k];
    instructions(target)
        .find(|&(instruction, kinds)| has_shape(instruction) && fits(kinds))
        .map(|(instruction, _)| instruction)
}

/// How an operand is spread over the plane.
pub fn layout(ctx: &Context, target: &Target, operand: &MatrixType) -> Option<Layout> {
    let (role, kind) = (role(operand.ident), kind_of(ctx, operand.elem_ty)?);
    find(target, operand.shape, |kinds| kinds[role as usize] == kind).map(|instruction| *instruction.layout(role))
}

impl Importer<'_> {
    pub(super) fn manual(&mut self, op: &Op) -> Result<Parts> {
        let ctx = self.ctx;
        match op.words().1 {
            "row_index" => self.coordinate(op, &op.typed::<RowIndexOp>(ctx)?.matrix_ty(ctx).0.deref(ctx), 0),
            "col_index" => self.coordinate(op, &op.typed::<ColIndexOp>(ctx)?.matrix_ty(ctx).0.deref(ctx), 1),
            "mma_manual" => self.multiply_registers(op).map(|()| Parts::new()),
            "ldmatrix" if self.b.kernel().target.loads_matrices => self.load_registers(op).map(|()| Parts::new()),
            _ => op.uncovered(),
        }
    }

    fn no_instruction(&self, MatrixShape { m, n, k }: MatrixShape) -> Error {
        let target = self.b.kernel().target;
        Error::Uncovered(format!(
            "{m}×{n}×{k} product of these types on {target}, which has:{}",
            target.matrix_summary()
        ))
    }

    /// The row or column that a slot of a lane holds: [`Layout::lane_position`] plus [`Layout::slot_position`].
    fn coordinate(&mut self, op: &Op, operand: &MatrixType, axis: usize) -> Result<Parts> {
        let layout =
            layout(self.ctx, self.b.kernel().target, operand).ok_or_else(|| self.no_instruction(operand.shape))?;
        let (lane, slot, b) = (self.number(op, 0)?, self.number(op, 1)?, &mut self.b);
        let mut sum = b.constant(0_u32);
        // Each bit of either number stands for a step along one axis.
        let lanes = (0..b.kernel().target.plane_width.ilog2()).map(|bit| (lane, bit, layout.lane_position(1 << bit)));
        let slots = (0..layout.slots().ilog2()).map(|bit| (slot, bit, layout.slot_position(1 << bit)));
        for (number, bit, step) in lanes.chain(slots) {
            let shifted = b.binary_with(Binary::Shr, number, bit.into());
            let set = b.binary_with(Binary::And, shifted, 1);
            let step = b.binary_with(Binary::Mul, set, step[axis].into());
            sum = b.binary(Binary::Add, sum, step);
        }
        Ok(smallvec![sum])
    }

    fn multiply_registers(&mut self, op: &Op) -> Result<()> {
        let (to, shape) = (self.pointer(op, 3)?, op.typed::<MmaManualOp>(self.ctx)?.shape(self.ctx).0);
        let mut kind = |position: usize| match &*self.ty(op.operands[position])? {
            Ty::Array(vector, _) if let Ty::Numbers(element, _) = **vector => Ok(element.kind),
            _ => op.malformed("has no array of registers"),
        };
        let kinds = [kind(0)?, kind(1)?, kind(2)?];
        let instruction =
            find(self.b.kernel().target, shape, |own| own == kinds).ok_or_else(|| self.no_instruction(shape))?;
        let elements = |role: Role| match self.operand(op, role as usize)? {
            elements if elements.len() == instruction.slots(role) as usize => Ok(elements),
            _ => op.malformed("has too many registers, or too few"),
        };
        let operands = [elements(Role::A)?, elements(Role::B)?, elements(Role::C)?];
        let sums = self.product(instruction, operands);
        self.write(&to, &sums)
    }

    /// `A × B + C`. A `u8` is its low seven bits less its top bit, if both are taken as `i8`s.
    fn product(&mut self, instruction: &'static MatrixInstruction, mut operands: [Parts; 3]) -> Parts {
        let is_unsigned = |role: Role| {
            instruction.elements[role as usize] == Element::I8 && self.scalar(operands[role as usize][0]) == Scalar::U8
        };
        let Some(unsigned) = [Role::A, Role::B].into_iter().find(|&role| is_unsigned(role)) else {
            let vectors =
                Role::ALL.map(|role| self.b.pure(Pure::Vector, &operands[role as usize], instruction.vector(role)));
            let sums = instruction.emit(&mut self.b, vectors);
            return self.elements_of(sums);
        };
        let bytes = self.regroup(&operands[unsigned as usize], Scalar::I8);
        let [low, top] = [0x7f, 0x80].map(|mask| {
            operands[unsigned as usize] =
                bytes.iter().map(|&byte| self.b.binary_with(Binary::And, byte, mask)).collect();
            let sums = self.product(instruction, operands.clone());
            operands[Role::C as usize].fill(self.b.constant(0_i32));
            sums
        });
        low.into_iter().zip(top).map(|(low, top)| self.b.binary(Binary::Sub, low, top)).collect()
    }

    fn load_registers(&mut self, op: &Op) -> Result<()> {
        let (load, row, to) = (op.typed::<LdMatrixOp>(self.ctx)?, self.pointer(op, 0)?, self.pointer(op, 1)?);
        let (count, transposed) = (load.factor(self.ctx).0, load.transpose(self.ctx).0);
        let Some(scalar) = to.to.parts().first().and_then(|ty| ty.scalar()) else {
            return op.malformed("has no registers");
        };
        // A plane that is masked reads too, so it must point at something.
        let address = match self.b.kernel().truth(self.active) {
            Some(true) => row.address,
            _ => {
                let (active, spare) = (self.active, self.spare_row());
                self.b.select(active, row.address, spare)
            }
        };
        let types = vec![Type::Vector(Scalar::U16, 2); count.min(8)];
        let registers = self.b.emit(biplane_ir::Op::LoadMatrices { transposed }, &[address], &types);
        let halves: Parts = registers.into_iter().flat_map(|register| self.elements_of(register)).collect();
        let elements = self.regroup(&halves, scalar);
        self.write(&to, &elements)
    }

    /// Sixteen bytes of zeros in shared memory, which are this plane's own.
    fn spare_row(&mut self) -> Value {
        let b = &mut self.b;
        let planes = b.kernel().geometry.threads().div_ceil(b.kernel().target.plane_width);
        let (rows, plane) = (b.shared(16 * u64::from(planes), 16), b.index(biplane_ir::Index::Plane));
        let (row, lane, zero) = (b.offset(rows, plane, 16), b.index(biplane_ir::Index::Lane), b.constant(0_u32));
        let (is_first, zeros) =
            (b.compare(biplane_ir::Compare::Eq, lane, zero), b.filler(Type::Vector(Scalar::U32, 4)));
        let clear = b.region(|b| b.store(row, zeros));
        b.plane(biplane_ir::PlaneOp::Sync, &[]);
        b.if_then(is_first, clear);
        b.plane(biplane_ir::PlaneOp::Sync, &[]);
        row
    }

    fn elements_of(&mut self, vector: Value) -> Parts {
        let Type::Vector(scalar, len) = self.b.kernel().ty(vector) else { return smallvec![vector] };
        (0..len).map(|slot| self.b.pure(Pure::Extract(slot), &[vector], scalar.into())).collect()
    }
}
