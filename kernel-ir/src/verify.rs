//! Checks the invariants that every pass and back end relies on:
//!
//! - each region ends with its only terminator;
//! - each value is defined once, and used only where it is visible;
//! - each label names one construct, and jumps go to constructs that enclose them;
//! - operands, results and jumps have the types that the operation asks for;
//! - nesting and size are within their limits.

use crate::{
    AtomicOp, Binary, Error, Inst, Kernel, Label, Op, PlaneOp, Pure, Reduction, Scalar, Source, Type, Unary, Value,
    report::MAX_VALUE_WORDS,
    target::{Role, Target},
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// The deepest nesting of branches, blocks and loops, with calls inlined.
pub const MAX_NESTING: usize = 1000;
/// The most instructions in a kernel, with calls inlined and loops unrolled.
pub const MAX_INSTRUCTIONS: usize = 2_000_000;

type Types = SmallVec<[Type; 4]>;

pub(crate) fn verify(kernel: &Kernel, stage: &'static str) -> Result<(), Error> {
    crate::span!(TRACE, "verify");
    let leaves =
        kernel.values.iter().map(|(_, source)| if *source == Source::Inst { State::Unseen } else { State::Visible });
    let mut verifier = Verifier {
        kernel,
        stage,
        values: leaves.collect(),
        open: FxHashMap::from_iter([(Label::KERNEL, (Types::new(), None))]),
        used_labels: FxHashSet::from_iter([Label::KERNEL]),
        size: 0,
    };
    verifier.region(&kernel.body, &[], None)?;
    Error::limit("instructions", verifier.size as u64, MAX_INSTRUCTIONS as u64)
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unseen,
    Visible,
    Gone,
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    stage: &'static str,
    values: Vec<State>,
    /// The enclosing constructs: what a break passes and, for a loop, what a continue passes.
    open: FxHashMap<Label, (Types, Option<Types>)>,
    used_labels: FxHashSet<Label>,
    size: usize,
}

impl Verifier<'_> {
    fn require(&self, holds: bool, inst: Option<&Inst>, problem: impl FnOnce() -> String) -> Result<(), Error> {
        if holds {
            return Ok(());
        }
        let at = inst.map(|inst| self.kernel.location(inst.loc).clone()).unwrap_or_default();
        Err(Error::Malformed { at, stage: self.stage, problem: problem() })
    }

    fn types(&self, values: &[Value]) -> Types {
        values.iter().map(|&value| self.kernel.ty(value)).collect()
    }

    fn define(&mut self, values: &[Value], inst: Option<&Inst>) -> Result<(), Error> {
        for value in values {
            self.require(self.values.get(value.index()) == Some(&State::Unseen), inst, || {
                format!("{value} is defined twice")
            })?;
            self.values[value.index()] = State::Visible;
        }
        Ok(())
    }

    fn region(&mut self, region: &[Inst], params: &[Value], parent: Option<&Inst>) -> Result<(), Error> {
        Error::limit("levels of nesting", self.open.len() as u64, MAX_NESTING as u64)?;
        let terminator = region.iter().position(|inst| inst.op.is_terminator());
        self.require(terminator.is_some_and(|at| at + 1 == region.len()), parent, || {
            "a region must end with its only terminator".into()
        })?;
        self.size += region.len();
        self.define(params, parent)?;
        region.iter().try_for_each(|inst| self.inst(inst))?;
        for value in region.iter().flat_map(|inst| &inst.results).chain(params) {
            self.values[value.index()] = State::Gone;
        }
        Ok(())
    }

    fn inst(&mut self, inst: &Inst) -> Result<(), Error> {
        for arg in &inst.args {
            self.require(self.values.get(arg.index()) == Some(&State::Visible), Some(inst), || {
                format!("{arg} is not visible")
            })?;
        }
        let (args, results) = (self.types(&inst.args), self.types(&inst.results));
        self.require(self.fits(&inst.op, &args, &results), Some(inst), || {
            format!("`{}` cannot take {args:?} to {results:?}", self.kernel.mnemonic(&inst.op))
        })?;
        if let Op::Check(_) = inst.op {
            let words = args[1..].iter().map(|ty| u64::from(ty.bytes().div_ceil(8))).sum();
            Error::limit("values in one message", words, MAX_VALUE_WORDS as u64)?;
        }
        if let Some(label) = inst.op.label() {
            let new = self.used_labels.insert(label);
            self.require(new, Some(inst), || format!("{label} names two constructs"))?;
            self.open.insert(label, (results, matches!(inst.op, Op::Loop { .. }).then_some(args)));
            inst.op.regions().try_for_each(|region| self.region(region, inst.op.params(), Some(inst)))?;
            self.open.remove(&label);
        }
        self.define(&inst.results, Some(inst))
    }

    fn fits(&self, op: &Op, args: &[Type], results: &[Type]) -> bool {
        use Type::Pointer;
        const U64: Type = Type::Scalar(Scalar::U64);
        match (op, args, results) {
            (Op::Pure(op, _), _, &[result]) => pure_fits(*op, args, result),
            (Op::Local { align, .. }, [], [Pointer])
            | (Op::Load { align }, [Pointer], [_])
            | (Op::Store { align }, [Pointer, _], []) => align.is_power_of_two(),
            (Op::Atomic(op, ..), [Pointer, operands @ ..], _) => {
                atomic_fits(self.kernel.target, *op, operands, results)
            }
            (Op::Witness(_), [U64], []) => true,
            (Op::Async(op), ..) => op.fits(args, results),
            (Op::Fence(..) | Op::Barrier | Op::GridBarrier | Op::PollFault | Op::Unreachable, [], []) => true,
            (Op::Plane(op), [Type::BOOL, operands @ ..], _) => plane_fits(*op, operands, results),
            (Op::Mma(mma), _, _) => {
                args == [Role::A, Role::B, Role::C].map(|role| mma.vector(role))
                    && results == [mma.vector(Role::C)]
                    && mma.native.is_none()
                    && self.kernel.target.matrix_instructions.contains(mma)
            }
            (Op::LoadMatrices { transposed: true }, [Pointer], [column]) if column.bytes() == 8 => {
                self.kernel.target.loads_columns
            }
            (Op::LoadMatrices { .. }, [Pointer], [_] | [_, _] | [_, _, _, _]) => {
                self.kernel.target.loads_matrices && results.iter().all(|ty| ty.bytes() == 4)
            }
            (Op::LoadFragment(fragment, _, None), [Pointer, U64], _)
            | (Op::LoadFragment(fragment, _, Some(_)), [Pointer, U64, U64], _) => results == fragment.part_types(),
            (Op::WholePlane, [], []) => true,
            (Op::AssumeUniform(_), [Type::Scalar(_)], _) => args == results,
            (Op::Check(id), [Type::BOOL, values @ ..], []) => {
                self.kernel.message(*id).holes().map(Type::from).eq(values.iter().copied())
            }
            (Op::Print(index), _, []) => self.kernel.prints.get(*index as usize).is_some_and(|print| {
                print.message.words() <= MAX_VALUE_WORDS
                    && print.message.holes().map(Type::from).eq(args.iter().copied())
            }),
            (Op::IsSimulated, [Type::BOOL, Type::BOOL], [Type::BOOL]) => true,
            (Op::Assembly(_), ..) => crate::Assembly::fits(args, results),
            (Op::If { .. }, [Type::BOOL], _) | (Op::Block { .. }, [], _) => true,
            (Op::Loop { params, .. }, ..) => args == &self.types(params)[..],
            (Op::Break(label), _, []) => self.open.get(label).is_some_and(|(results, _)| args == &results[..]),
            (Op::Continue(label), _, []) => {
                self.open.get(label).is_some_and(|(_, params)| params.as_deref() == Some(args))
            }
            _ => false,
        }
    }
}

fn pure_fits(op: Pure, args: &[Type], result: Type) -> bool {
    use Scalar::{BF16, Bool, F16, F32, F64};
    use Type::{Pointer, Scalar as S, Vector};
    let all_same = args.iter().all(|&arg| arg == result);
    match (op, args, result) {
        (Pure::Unary(op), [_], S(scalar)) if all_same => match op {
            Unary::Neg => scalar != Bool,
            Unary::Not => !scalar.is_float(),
            Unary::Abs => scalar.is_signed() || scalar.is_float(),
            Unary::CountOnes | Unary::LeadingZeros | Unary::TrailingZeros | Unary::ReverseBits | Unary::SwapBytes => {
                scalar.is_int()
            }
            Unary::Sqrt | Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::RoundTiesEven => {
                matches!(scalar, F32 | F64)
            }
            Unary::FastExp2
            | Unary::FastLog2
            | Unary::FastRecip
            | Unary::FastRsqrt
            | Unary::FastSin
            | Unary::FastCos => scalar == F32,
        },
        (Pure::Binary(op), [_, _], S(scalar)) if all_same => binary_fits(op, scalar),
        (Pure::Compare(_), [S(a), S(b)], Type::BOOL) => a == b,
        (Pure::MulAdd, [_, _, _], S(F32 | F64)) => all_same,
        (Pure::Exact(op), _, S(scalar)) => scalar.is_float() && pure_fits(op.plain(), args, result),
        (Pure::Select, &[Type::BOOL, a, b], _) => a == result && b == result,
        (Pure::Convert, [S(F16 | BF16)], S(other)) | (Pure::Convert, &[S(other)], S(F16 | BF16)) => other == F32,
        (Pure::Convert, [S(_)], S(to)) => to != Bool,
        (Pure::Bitcast, &[from], to) => {
            from.bytes() == to.bytes() && [from, to].iter().all(|ty| !matches!(*ty, Pointer | Type::BOOL))
        }
        (Pure::Offset { .. }, [Pointer, S(index)], Pointer) => index.is_int() && index.bits() <= 64,
        (Pure::Vector, _, Vector(element, len)) => {
            args.len() == len.into() && args.iter().all(|&arg| arg == S(element))
        }
        (Pure::Extract(slot), &[Vector(element, len)], _) => slot < len && result == S(element),
        _ => false,
    }
}

fn binary_fits(op: Binary, scalar: Scalar) -> bool {
    match op {
        Binary::Add | Binary::Sub | Binary::Mul | Binary::Div => scalar != Scalar::Bool,
        Binary::Min | Binary::Max => true,
        Binary::And | Binary::Or | Binary::Xor => !scalar.is_float(),
        Binary::Rem | Binary::Shl | Binary::Shr | Binary::SaturatingAdd | Binary::SaturatingSub => scalar.is_int(),
        Binary::CopySign => scalar.is_float(),
    }
}

fn atomic_fits(target: &Target, op: AtomicOp, operands: &[Type], results: &[Type]) -> bool {
    let Some(&ty @ Type::Scalar(scalar)) = operands.first().or(results.first()) else { return false };
    let (operand_count, result_count, takes_floats) = match op {
        AtomicOp::Load => (0, 1, true),
        AtomicOp::Store => (1, 0, true),
        AtomicOp::Swap | AtomicOp::Add => (1, 1, true),
        AtomicOp::CompareExchange { .. } => (2, 1, false),
        _ => (1, 1, false),
    };
    (operands.len(), results.len()) == (operand_count, result_count)
        && operands.iter().chain(results).all(|&other| other == ty)
        && (scalar.is_int() || takes_floats && matches!(scalar, Scalar::F32 | Scalar::F64))
        && op.feature(scalar).is_none_or(|feature| target.has(feature))
}

fn plane_fits(op: PlaneOp, operands: &[Type], results: &[Type]) -> bool {
    use Type::Scalar as S;
    let combines = |reduction: Reduction, scalar| binary_fits(reduction.binary(), scalar);
    match (op, operands, results) {
        (PlaneOp::Shuffle(_), [S(value), S(Scalar::U32)], [S(result)]) | (PlaneOp::First, [S(value)], [S(result)]) => {
            value == result
        }
        (PlaneOp::Reduce(op) | PlaneOp::InclusiveScan(op) | PlaneOp::ExclusiveScan(op), [S(value)], [S(result)]) => {
            value == result && combines(op, *value)
        }
        (PlaneOp::Ballot, [Type::BOOL], [S(Scalar::U64)])
        | (PlaneOp::Any, [Type::BOOL], [Type::BOOL])
        | (PlaneOp::Sync, [], []) => true,
        _ => false,
    }
}
