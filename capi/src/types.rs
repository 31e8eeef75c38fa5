//! One numbering of the types of arguments and of matrix operands.

#![allow(missing_docs)]

use crate::boundary::{Outcome, invalid};
use biplane::{bundle::Scalar, mma::catalogue::Element};

/// The type of an argument, or of a matrix's elements: one of the numbers from `BIPLANE_BUFFER` on.
pub type BiplaneType = u32;

pub const BIPLANE_BUFFER: BiplaneType = 1;
pub const BIPLANE_I8: BiplaneType = 2;
pub const BIPLANE_I16: BiplaneType = 3;
pub const BIPLANE_I32: BiplaneType = 4;
pub const BIPLANE_I64: BiplaneType = 5;
/// Also Rust's `bool`.
pub const BIPLANE_U8: BiplaneType = 6;
pub const BIPLANE_U16: BiplaneType = 7;
pub const BIPLANE_U32: BiplaneType = 8;
/// Also Rust's `usize`.
pub const BIPLANE_U64: BiplaneType = 9;
pub const BIPLANE_F16: BiplaneType = 10;
pub const BIPLANE_BF16: BiplaneType = 11;
pub const BIPLANE_F32: BiplaneType = 12;
pub const BIPLANE_F64: BiplaneType = 13;
/// This and the rest are only for matrices.
pub const BIPLANE_TF32: BiplaneType = 14;
pub const BIPLANE_F8E4M3: BiplaneType = 15;
pub const BIPLANE_F8E5M2: BiplaneType = 16;
pub const BIPLANE_F8E4M3_FNUZ: BiplaneType = 17;
pub const BIPLANE_F8E5M2_FNUZ: BiplaneType = 18;

/// cbindgen:ignore
const SCALARS: [(BiplaneType, Scalar); 12] = [
    (BIPLANE_I8, Scalar::I8),
    (BIPLANE_I16, Scalar::I16),
    (BIPLANE_I32, Scalar::I32),
    (BIPLANE_I64, Scalar::I64),
    (BIPLANE_U8, Scalar::U8),
    (BIPLANE_U16, Scalar::U16),
    (BIPLANE_U32, Scalar::U32),
    (BIPLANE_U64, Scalar::U64),
    (BIPLANE_F16, Scalar::F16),
    (BIPLANE_BF16, Scalar::BF16),
    (BIPLANE_F32, Scalar::F32),
    (BIPLANE_F64, Scalar::F64),
];

/// cbindgen:ignore
const ELEMENTS: [(BiplaneType, Element); 11] = [
    (BIPLANE_I8, Element::I8),
    (BIPLANE_I32, Element::I32),
    (BIPLANE_F16, Element::F16),
    (BIPLANE_BF16, Element::BF16),
    (BIPLANE_F32, Element::F32),
    (BIPLANE_F64, Element::F64),
    (BIPLANE_TF32, Element::TF32),
    (BIPLANE_F8E4M3, Element::F8E4M3),
    (BIPLANE_F8E5M2, Element::F8E5M2),
    (BIPLANE_F8E4M3_FNUZ, Element::F8E4M3Fnuz),
    (BIPLANE_F8E5M2_FNUZ, Element::F8E5M2Fnuz),
];

#[inline]
fn meaning<T: Copy>(table: &[(BiplaneType, T)], number: BiplaneType, what: &str) -> Outcome<T> {
    let found = table.iter().find(|(own, _)| *own == number).map(|&(_, meaning)| meaning);
    found.ok_or_else(|| invalid(format_args!("{number} is no type of {what}")))
}

/// Zero for what no argument or operand is.
fn number<T: PartialEq>(table: &[(BiplaneType, T)], meaning: T) -> BiplaneType {
    table.iter().find(|(_, own)| *own == meaning).map_or(0, |&(number, _)| number)
}

#[inline]
pub(crate) fn scalar(ty: BiplaneType) -> Outcome<Scalar> {
    meaning(&SCALARS, ty, "an argument")
}

pub(crate) fn element(ty: BiplaneType) -> Outcome<Element> {
    meaning(&ELEMENTS, ty, "a matrix")
}

pub(crate) fn of_scalar(scalar: Scalar) -> BiplaneType {
    number(&SCALARS, scalar)
}

pub(crate) fn of_element(element: Element) -> BiplaneType {
    number(&ELEMENTS, element)
}
