//! CubeCL's types, as the parts that their values have and the bytes that those take.

use super::{CubeValue, Error, Importer, Op, Parts, Result, matrix::Matrix};
use biplane_ir::{Scalar, Type};
use cubecl_core::ir::{
    AddressSpace, AddressType, ElemType, FloatKind, IntKind, UIntKind,
    interfaces::ScalarType,
    pliron::{
        context::Context,
        printable::Printable,
        r#type::{TypeHandle, Typed, type_cast},
    },
    types::{
        ArrayType, AtomicType, PointerType, RuntimeArrayType, VectorType,
        aggregate::SliceType,
        barrier::{BarrierTokenType, BarrierType},
        matrix::MatrixType,
        spirv::{ClampMode, TensorLayoutType, TensorViewType},
    },
};
use std::rc::Rc;

/// A kind of number, and what Biplane's IR holds it as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element {
    pub kind: ElemType,
    pub scalar: Scalar,
}

impl Element {
    pub const F32: Self = Self { kind: ElemType::Float(FloatKind::F32), scalar: Scalar::F32 };

    /// None for a complex number.
    pub fn new(kind: ElemType, address: AddressType) -> Option<Self> {
        let scalar = match kind {
            ElemType::Index => return Self::new(address.unsigned_type(), address),
            ElemType::Bool => Scalar::Bool,
            ElemType::Int(IntKind::I8) => Scalar::I8,
            ElemType::Int(IntKind::I16) => Scalar::I16,
            ElemType::Int(IntKind::I32) => Scalar::I32,
            ElemType::Int(IntKind::I64) => Scalar::I64,
            ElemType::UInt(UIntKind::U8) => Scalar::U8,
            ElemType::UInt(UIntKind::U16) => Scalar::U16,
            ElemType::UInt(UIntKind::U32) => Scalar::U32,
            ElemType::UInt(UIntKind::U64) => Scalar::U64,
            ElemType::Float(FloatKind::F16) => Scalar::F16,
            ElemType::Float(FloatKind::BF16) => Scalar::BF16,
            ElemType::Float(FloatKind::F32 | FloatKind::Flex32 | FloatKind::TF32) => Scalar::F32,
            ElemType::Float(FloatKind::F64) => Scalar::F64,
            ElemType::Float(_) => Scalar::U8,
            ElemType::Complex(_) => return None,
        };
        Some(Self { kind, scalar })
    }

    /// Whether it is a float that is computed with as an `f32`.
    pub fn is_narrow_float(self) -> bool {
        matches!(self.kind, ElemType::Float(_)) && self.scalar.bytes() < 4
    }
}

/// The kind of a number, or of the numbers in a vector.
pub fn kind_of(ctx: &Context, handle: TypeHandle) -> Option<ElemType> {
    let ty = handle.deref(ctx);
    match ty.downcast_ref::<VectorType>() {
        Some(vector) => kind_of(ctx, vector.inner),
        None => type_cast::<dyn ScalarType>(&*ty).map(|scalar| scalar.elem_type(ctx)),
    }
}

pub enum Ty {
    /// One number, or a vector of so many. It may be atomic.
    Numbers(Element, usize),
    /// With no length, it is a buffer.
    Array(Rc<Ty>, Option<usize>),
    Pointer(Rc<Ty>, AddressSpace),
    /// A pointer to an array, a start and a length.
    Slice([Rc<Ty>; 3]),
    Matrix(Matrix),
    /// Only so many `u32`s: a barrier or its token.
    Words(usize),
    /// For each of so many axes, four `u32`s.
    TensorLayout(usize, ClampMode),
    /// An order of axes. It has no parts.
    TensorView(Vec<usize>),
}

impl Ty {
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Array(element, len) => element.bytes().saturating_mul(len.unwrap_or(0) as u64),
            Self::Numbers(element, lanes) => u64::from(element.scalar.bytes()) * *lanes as u64,
            _ => self.places().last().map_or(0, |&(offset, ty)| offset + u64::from(ty.bytes())).next_multiple_of(8),
        }
    }

    /// What CubeCL lets an access assume of its address, as far as instructions gain from it.
    pub fn align(&self) -> u32 {
        match self {
            Self::Array(element, _) => element.align(),
            Self::Numbers(..) => 1 << self.bytes().trailing_zeros().min(4),
            _ => 8,
        }
    }

    /// The type of each part.
    pub fn parts(&self) -> Vec<Type> {
        match self {
            Self::Numbers(element, lanes) => vec![element.scalar.into(); *lanes],
            Self::Array(element, len) => element.parts().repeat(len.unwrap_or(0)),
            Self::Pointer(..) => vec![Type::Pointer, Type::BOOL],
            Self::Slice(fields) => fields.iter().flat_map(|field| field.parts()).collect(),
            Self::Matrix(matrix) => vec![matrix.element.scalar.into(); matrix.slots()],
            Self::Words(count) => vec![Scalar::U32.into(); *count],
            Self::TensorLayout(rank, _) => vec![Scalar::U32.into(); 4 * rank],
            Self::TensorView(_) => Vec::new(),
        }
    }

    /// Where each part lies in memory, and its type.
    pub fn places(&self) -> Vec<(u64, Type)> {
        let mut end = 0_u64;
        let place = |ty: Type| {
            let start = end.next_multiple_of(ty.align().into());
            end = start + u64::from(ty.bytes());
            (start, ty)
        };
        self.parts().into_iter().map(place).collect()
    }
}

impl Importer<'_> {
    pub(super) fn ty(&mut self, value: CubeValue) -> Result<Rc<Ty>> {
        self.resolve(value.get_type(self.ctx))
    }

    pub(super) fn result_type(&mut self, op: &Op) -> Result<Rc<Ty>> {
        op.result.map_or_else(|| op.malformed("has no result"), |result| self.ty(result))
    }

    /// The element and the number of lanes of a number or vector.
    pub(super) fn numbers(&mut self, op: &Op, value: Option<CubeValue>) -> Result<(Element, usize)> {
        match value.map(|value| self.ty(value)).transpose()?.as_deref() {
            Some(&Ty::Numbers(element, lanes)) => Ok((element, lanes)),
            _ => op.malformed("has something other than a number"),
        }
    }

    pub(super) fn element(&self, kind: ElemType) -> Result<Element> {
        Element::new(kind, self.survey.settings.address_type).ok_or_else(|| Error::Uncovered("complex numbers".into()))
    }

    /// What a `usize` is.
    pub(super) fn index_scalar(&self) -> Scalar {
        if self.survey.settings.address_type == AddressType::U32 { Scalar::U32 } else { Scalar::U64 }
    }

    pub(super) fn zeros(&mut self, ty: &Ty) -> Parts {
        ty.parts().into_iter().map(|part| self.b.filler(part)).collect()
    }

    pub(super) fn resolve(&mut self, handle: TypeHandle) -> Result<Rc<Ty>> {
        if let Some(ty) = self.types.get(&handle) {
            return Ok(ty.clone());
        }
        let (ctx, own) = (self.ctx, handle.deref(self.ctx));
        let ty = if let Some(atomic) = own.downcast_ref::<AtomicType>() {
            return self.resolve(atomic.inner);
        } else if let Some(pointer) = own.downcast_ref::<PointerType>() {
            Ty::Pointer(self.resolve(pointer.inner)?, pointer.address_space)
        } else if let Some(array) = own.downcast_ref::<ArrayType>() {
            Ty::Array(self.resolve(array.inner)?, Some(array.length))
        } else if let Some(array) = own.downcast_ref::<RuntimeArrayType>() {
            Ty::Array(self.resolve(array.inner)?, None)
        } else if let Some(slice) = own.downcast_ref::<SliceType>() {
            let index = Rc::new(Ty::Numbers(self.element(ElemType::Index)?, 1));
            Ty::Slice([self.resolve(slice.base_ty)?, index.clone(), index])
        } else if let Some(matrix) = own.downcast_ref::<MatrixType>() {
            Ty::Matrix(self.matrix_type(matrix)?)
        } else if own.is::<BarrierType>() {
            Ty::Words(2)
        } else if own.is::<BarrierTokenType>() {
            Ty::Words(1)
        } else if let Some(layout) = own.downcast_ref::<TensorLayoutType>() {
            Ty::TensorLayout(layout.rank, layout.clamp_mode)
        } else if let Some(view) = own.downcast_ref::<TensorViewType>() {
            Ty::TensorView(view.permutation.clone())
        } else if let Some(kind) = kind_of(ctx, handle) {
            Ty::Numbers(self.element(kind)?, own.downcast_ref::<VectorType>().map_or(1, |vector| vector.vectorization))
        } else {
            return Err(Error::Uncovered(format!("type `{}`", handle.disp(ctx).to_string().trim())));
        };
        Ok(self.types.entry(handle).or_insert(Rc::new(ty)).clone())
    }
}
