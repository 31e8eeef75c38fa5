//! Cooperative matrices, as fragments.

pub mod manual;
mod memory;
mod tensor;

use super::{
    Error, Importer, Op, Parts, Result, Ty,
    memory::Pointer,
    types::{Element, kind_of},
};
use biplane_ir::{
    Binary, Index, Scalar, Value,
    fragment::{self, FragmentType, choice},
    target::{self, Role, Target},
};
use cubecl_core::ir::{
    ElemType, FloatKind, IntKind,
    dialect::{BlockPtrExt, OperationPtrExt, matrix::ElementwiseOp},
    pliron::builtin::{op_interfaces::SymbolTableInterface, ops::FuncOp},
    types::{MatrixIdent, MatrixScope, matrix::MatrixType},
};
use smallvec::smallvec;

/// The rows and columns of the least accumulator.
pub const SIDE: u32 = 16;

/// What a plane holds of a matrix. Its parts are this lane's elements.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub element: Element,
    /// What products take it as. An accumulator of 16 bits is widened for each.
    computed: Element,
    fragment: FragmentType,
    shape: [u32; 2],
    /// Whether the fragment is deeper than that, with zeros for the rest.
    is_padded: bool,
    /// Whether each plane of the cube has the rows after those of the last.
    is_shared_out: bool,
}

impl Matrix {
    pub fn slots(&self) -> usize {
        self.fragment.part_count() * self.fragment.layout().slots() as usize
    }

    /// The fragment with the matrix's own elements.
    fn stored(&self) -> FragmentType {
        self.fragment.holding(self.element.scalar)
    }
}

/// What matrix instructions call a kind of number.
fn operand_element(kind: ElemType) -> Option<target::Element> {
    Some(match kind {
        ElemType::Float(FloatKind::F16) => target::Element::F16,
        ElemType::Float(FloatKind::BF16) => target::Element::BF16,
        ElemType::Float(FloatKind::TF32) => target::Element::TF32,
        ElemType::Float(FloatKind::F32) => target::Element::F32,
        ElemType::Float(FloatKind::F64) => target::Element::F64,
        ElemType::Float(FloatKind::E4M3) => target::Element::F8E4M3,
        ElemType::Float(FloatKind::E5M2) => target::Element::F8E5M2,
        ElemType::Int(IntKind::I8) => target::Element::I8,
        ElemType::Int(IntKind::I32) => target::Element::I32,
        _ => return None,
    })
}

/// The factors, the sums and the depth of each product that the target has.
pub fn products(target: &Target) -> impl Iterator<Item = (ElemType, ElemType, u32)> {
    let [half, brain, tensor, single] =
        [FloatKind::F16, FloatKind::BF16, FloatKind::TF32, FloatKind::F32].map(ElemType::Float);
    let [byte, word] = [IntKind::I8, IntKind::I32].map(ElemType::Int);
    let products = [
        (half, single, 16),
        (half, half, 16),
        (brain, single, 16),
        (brain, brain, 16),
        (tensor, single, 8),
        (single, single, 16),
        (byte, word, 16),
    ];
    let is_native =
        |factor| target.matrix_instructions.iter().any(|instruction| Some(instruction.elements[0]) == factor);
    products.into_iter().filter(move |&(factor, ..)| is_native(operand_element(factor)))
}

fn role(ident: MatrixIdent) -> Role {
    match ident {
        MatrixIdent::A => Role::A,
        MatrixIdent::B => Role::B,
        MatrixIdent::Accumulator => Role::C,
    }
}

impl Importer<'_> {
    pub(super) fn matrix_type(&mut self, ty: &MatrixType) -> Result<Matrix> {
        let kind = kind_of(self.ctx, ty.elem_ty).ok_or_else(|| Error::Malformed("a matrix holds no numbers".into()))?;
        let (element, role) = (self.element(kind)?, role(ty.ident));
        let [m, n, k] = [ty.shape.m, ty.shape.n, ty.shape.k].map(|side| side.min(1 << 16) as u32);
        let is_shared_out = ty.scope == MatrixScope::Cube && role != Role::B;
        let kernel = self.b.kernel();
        let planes = if is_shared_out { kernel.geometry.threads().div_ceil(kernel.target.plane_width) } else { 1 };
        if !m.is_multiple_of(planes) {
            return Err(Error::Uncovered(format!("matrices of {m} rows in a cube of {planes} planes")));
        }
        // A fragment is at least as deep as it is wide, and at least 32 bytes.
        let depth = k.next_multiple_of(SIDE.max(32 / element.scalar.bytes()));
        let [shape, padded] = [k, depth].map(|k| [[m / planes, k], [k, n], [m / planes, n]][role as usize]);
        let computed = if role == Role::C && element.is_narrow_float() { Element::F32 } else { element };
        let rank: choice::Rank = if kind == FloatKind::TF32.into() { choice::best_or_tf32 } else { choice::best };
        let fragment =
            FragmentType::chosen(&self.b, role, (computed.scalar, operand_element(computed.kind)), padded, rank)?;
        Ok(Matrix { element, computed, fragment, shape, is_padded: shape != padded, is_shared_out })
    }

    pub(super) fn matrix(&mut self, op: &Op) -> Result<Parts> {
        match op.words() {
            ("matrix", "fill") => {
                let ((to, matrix), (from, _)) =
                    (self.variable_at(op, 0)?, self.numbers(op, op.operands.get(1).copied())?);
                let number = self.cast(from, matrix.element, self.number(op, 1)?)?;
                self.set_elements(&to, &matrix, smallvec![number; matrix.slots()])?;
            }
            ("matrix", "load") => self.load_matrix(op)?,
            ("matrix", "store") => self.store_matrix(op)?,
            ("matrix", "multiply_accumulate") => self.multiply(op)?,
            ("matrix", "cast") => self.cast_matrix(op)?,
            ("matrix", "elementwise") => self.map_matrix(op)?,
            ("matrix", _) => return self.manual(op),
            _ => return self.tensor(op),
        }
        Ok(Parts::new())
    }

    /// An operand that points to a matrix.
    fn variable_at(&mut self, op: &Op, position: usize) -> Result<(Pointer, Matrix)> {
        let pointer = self.pointer(op, position)?;
        if let Ty::Matrix(matrix) = *pointer.to { Ok((pointer, matrix)) } else { op.malformed("has no matrix") }
    }

    /// The fragment's parts, of the matrix that an operand points to, with its elements cast.
    fn fragment_at(
        &mut self,
        op: &Op,
        position: usize,
        to: impl Fn(&Matrix) -> Element,
    ) -> Result<(Matrix, Vec<Value>)> {
        let (from, matrix) = self.variable_at(op, position)?;
        let elements =
            self.read(&from).and_then(|elements| self.cast_each([matrix.element, to(&matrix)], &elements))?;
        Ok((matrix, matrix.fragment.holding(to(&matrix).scalar).assemble(&mut self.b, &elements)))
    }

    /// Writes a matrix's elements, but zeros for its padding.
    fn set_elements(&mut self, to: &Pointer, matrix: &Matrix, mut elements: Parts) -> Result<()> {
        if matrix.is_padded {
            let zero = self.b.filler(matrix.element.scalar.into());
            for (element, position) in elements.iter_mut().zip(matrix.fragment.positions(&mut self.b)) {
                let is_inside = self.is_inside(matrix, position);
                *element = self.b.select(is_inside, *element, zero);
            }
        }
        self.write(to, &elements)
    }

    /// The first row that this plane holds, as a `u64`.
    fn first_row(&mut self, matrix: &Matrix) -> Value {
        let plane = if matrix.is_shared_out { self.b.index(Index::Plane) } else { self.b.constant(0_u32) };
        let plane = self.b.convert(plane, Scalar::U64);
        self.b.binary_with(Binary::Mul, plane, matrix.shape[0].into())
    }

    /// The row and column in the whole matrix of each of this lane's elements, as `u64`s, and whether it is no padding.
    fn positions(&mut self, matrix: &Matrix) -> Vec<([Value; 2], Value)> {
        let (first, positions) = (self.first_row(matrix), matrix.fragment.positions(&mut self.b));
        let place = |at @ [row, column]: [Value; 2]| {
            ([self.b.binary(Binary::Add, first, row), column], self.is_inside(matrix, at))
        };
        positions.into_iter().map(place).collect()
    }

    fn multiply(&mut self, op: &Op) -> Result<()> {
        let mut operand = |position| self.fragment_at(op, position, |matrix| matrix.computed);
        let [(a, left), (b, right), (c, sums)] = [operand(0)?, operand(1)?, operand(2)?];
        let (to, d) = self.variable_at(op, 3)?;
        if [a.shape[0], b.shape[1]] != c.shape || a.shape[1] != b.shape[0] || c.shape != d.shape {
            return op.malformed("has matrices whose shapes do not fit");
        }
        let sums = fragment::multiply_accumulate(
            &mut self.b,
            [a, b, c].map(|matrix| matrix.fragment),
            [&left, &right, &sums],
        )?;
        let sums = c.fragment.elements(&mut self.b, &sums);
        let sums = self.cast_each([c.computed, d.element], &sums)?;
        self.write(&to, &sums)
    }

    fn cast_matrix(&mut self, op: &Op) -> Result<()> {
        let (to, new) = self.variable_at(op, 1)?;
        let (old, parts) = self.fragment_at(op, 0, |_| new.element)?;
        let form = |matrix: &Matrix| (matrix.shape, matrix.is_padded, matrix.is_shared_out);
        if form(&old) != form(&new) {
            return Err(Error::Uncovered("`matrix.cast` between operands of different shapes".into()));
        }
        let parts = old.fragment.holding(new.element.scalar).rearrange(&mut self.b, &parts, &new.stored(), false);
        let elements = new.stored().elements(&mut self.b, &parts);
        self.write(&to, &elements)
    }

    /// Inlines a closure for each element.
    fn map_matrix(&mut self, op: &Op) -> Result<()> {
        let (ctx, (from, matrix), (to, _)) = (self.ctx, self.variable_at(op, 0)?, self.variable_at(op, 1)?);
        let closure = self.module.lookup(ctx, &op.typed::<ElementwiseOp>(ctx)?.closure(ctx));
        let Some(closure) = closure.and_then(|closure| closure.as_op::<FuncOp>(ctx)) else {
            return op.malformed("has no closure");
        };
        let (body, mut elements) = (closure.get_entry_block(ctx), self.read(&from)?);
        for (position, capture) in body.arguments(ctx).into_iter().skip(3).enumerate() {
            self.values.insert(capture, self.operand(op, 2 + position)?);
        }
        for (element, (position, _)) in elements.iter_mut().zip(self.positions(&matrix)) {
            let [row, column] = position.map(|coordinate| self.b.convert(coordinate, Scalar::U32));
            self.values.extend(body.arguments(ctx).into_iter().zip([row, column, *element].map(|arg| smallvec![arg])));
            let [result] = self.block(body)?[..] else { return op.malformed("has a closure with no result") };
            *element = self.parts(result)?[0];
        }
        self.set_elements(&to, &matrix, elements)
    }
}
