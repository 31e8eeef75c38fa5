//! What host code and kernels can ask about the instruction for some types.

use super::{
    Choice, Element,
    catalogue::{MatrixInstruction, Role, Target},
};
use crate::{device, intrinsic::only_in_kernels};
use biplane_front::{Flow, Intrinsic};
use biplane_ir::{Value, fragment::choice::takes};

/// A row of the catalogue, as kernels see it: `D = A × B + C`, where A is m×k and B is k×n.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// The rows of A, C and D.
    pub m: usize,
    /// The columns of B, C and D.
    pub n: usize,
    /// The columns of A, and the rows of B.
    pub k: usize,
    /// How many separate products of that size it makes.
    pub blocks: usize,
    /// The left factor.
    pub a: Operand,
    /// The right factor.
    pub b: Operand,
    /// The sums, before and after.
    pub c: Operand,
}

/// How an operand is spread over the plane. The pairs are those of a [`Layout`](super::catalogue::Layout).
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    /// The elements in each lane.
    pub slots: usize,
    /// How often the lanes' pattern repeats.
    pub outer: (usize, usize),
    /// The lanes in that pattern.
    pub thread: (usize, usize),
    /// The difference in lane number between neighbours.
    pub tstrides: (usize, usize),
    /// The neighbours that each lane holds.
    pub element: (usize, usize),
}

/// A target's first instruction, by the choice `I`, that multiplies `U` by `V` and adds `T`.
pub fn best_instruction<U: Element, V: Element, T: Element, I: Choice>(
    target: &Target,
) -> Option<&'static MatrixInstruction> {
    let kinds = [U::kind()?, V::kind()?, T::kind()?];
    let able = |row: &&MatrixInstruction| Role::ALL.into_iter().zip(kinds).all(|(role, kind)| takes(row, role, kind));
    let ranked = target.matrix_instructions.iter().copied().filter(able).filter_map(|row| Some((I::rank(row)?, row)));
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, row)| row)
}

/// The same for the card that a kernel is compiled for. It is a constant, so code for a lacking type can be skipped.
#[device]
pub fn instruction<U: Element, V: Element, T: Element, I: Choice>() -> Option<Instruction> {
    let found = described::<U, V, T, I>();
    if found.m == 0 { None } else { Some(found) }
}

/// All zeros, if there is none.
#[device(lower = |call| describe(call, best_instruction::<U, V, T, I>))]
#[allow(clippy::extra_unused_type_parameters)]
fn described<U: Element, V: Element, T: Element, I: Choice>() -> Instruction {
    only_in_kernels("mma::instruction")
}

fn describe(call: &mut Intrinsic<'_>, find: fn(&Target) -> Option<&'static MatrixInstruction>) -> Flow<Vec<Value>> {
    let b = call.builder();
    let mut numbers = Vec::new();
    if let Some(row) = find(b.kernel().target) {
        numbers.extend([row.m, row.n, row.k, row.blocks]);
        for (role, layout) in Role::ALL.into_iter().zip(row.layouts) {
            numbers.push(row.slots(role));
            numbers.extend([layout.outer, layout.thread, layout.tstrides, layout.element].concat());
        }
    }
    numbers.resize(size_of::<Instruction>() / size_of::<usize>(), 0);
    Ok(numbers.into_iter().map(|number| b.constant(u64::from(number))).collect())
}
