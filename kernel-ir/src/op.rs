//! The instruction set. Each variant's comment gives `operands -> results`.

use crate::{
    Label, Loc, MessageId, Value,
    asynchronous::AsyncOp,
    fragment::{FragmentType, Major},
    target::MatrixInstruction,
    tile::TileLayout,
};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A short list of values.
pub type Values = SmallVec<[Value; 4]>;

/// Instructions in order. The last one, and no other, is a terminator. A value is visible from its definition to
/// the end of its region, nested regions included.
pub type Region = Vec<Inst>;

/// One instruction.
#[derive(Clone, Debug, Hash)]
#[allow(missing_docs)]
pub struct Inst {
    pub op: Op,
    pub args: Values,
    pub results: Values,
    pub loc: Loc,
}

/// What an instruction does.
#[derive(Clone, Debug, Hash)]
#[allow(missing_docs)]
pub enum Op {
    /// A function of the operands alone, with one result.
    Pure(Pure, Wrap),
    /// `-> pointer` to uninitialised memory of this thread, which lives until the kernel ends or the instruction
    /// runs again.
    Local { bytes: u64, align: u32 },
    /// `pointer -> value`. A `Bool` is a byte, true unless zero.
    Load { align: u32 },
    /// `pointer, value ->`
    Store { align: u32 },
    /// `pointer, operands of the operation -> the old value`; a store has no result.
    Atomic(AtomicOp, Ordering, Scope),
    /// Orders this thread's accesses, as `std::sync::atomic::fence` does.
    Fence(Ordering, Scope),
    /// Waits for the block's threads, and makes what each wrote before it visible to all.
    Barrier,
    /// The same for all the threads of the grid, whose blocks must then be resident at once. Gone once prepared.
    GridBarrier,
    /// `active, operands of the operation -> result`. Every existing lane of a plane runs it together once the
    /// kernel is [prepared](crate::prepare). Lanes whose `active` is false contribute nothing, and their results
    /// are ignored. The constant `true` means that all existing lanes take part.
    Plane(PlaneOp),
    /// `a, b, c -> a × b + c`, on each lane's vectors. The instruction is native. Needs a full plane.
    Mma(&'static MatrixInstruction),
    /// `pointer to a row of shared memory -> 1, 2 or 4 vectors of four bytes`. Loads one 8×8 matrix for
    /// each result; lane `8i + r` points at the 16 aligned bytes of row `r` of matrix `i`. Lane `l` receives
    /// columns `2(l % 4)` and the next of row `l / 4`, of the matrix or its transpose. Needs a full plane.
    ///
    /// The other form is transposed, and gives one vector of four 16-bit numbers. Each 16 lanes load a 4×16 matrix:
    /// the lane `4r + i` of them points at the 8 aligned bytes from column `4i` of row `r`, and lane `c` receives
    /// column `c`.
    LoadMatrices { transposed: bool },
    /// `operands -> results`, in registers.
    Assembly(crate::Assembly),
    /// `u64 ->`. Evidence for a claim of uniformity, which the simulator checks and a card ignores. For a plane it
    /// must be zero. For a block, all its threads must give the same sequence of these.
    Witness(Scope),
    /// Starts work that ends later, or waits for such work.
    Async(AsyncOp),

    /// `pointer, stride in elements (u64) -> the fragment's parts`; from a tile, `pointer, row, column (u64) -> ..`.
    /// Gone once the kernel is prepared.
    LoadFragment(FragmentType, Major, Option<TileLayout>),
    /// `->`. Refuses the kernel unless every lane of a full plane is sure to get here. Gone once prepared.
    WholePlane,
    /// `value -> value`, which the author states to be the same in the whole scope. Gone once prepared.
    AssumeUniform(Scope),
    /// `ok, the message's values ->`. Unless `ok`, the launch fails with the message. Gone once prepared.
    Check(MessageId),
    /// `the message's values ->`. Writes the [print](crate::Prepared::prints) with this index. Gone once prepared.
    Print(u32),
    /// `false, true -> bool`: [`Kernel::simulated`](crate::Kernel::simulated). Gone once prepared.
    IsSimulated,
    /// Ends the plane if any thread of the launch has faulted. Gone once prepared.
    PollFault,

    /// `condition -> results`. Runs one of the regions; a break to `label` gives the results.
    If { label: Label, then: Region, otherwise: Region },
    /// `-> results`. Runs the region; a break to `label` gives the results.
    Block { label: Label, body: Region },
    /// `first values of params -> results`. A continue to `label` runs the region again with new `params`; a break
    /// gives the results.
    Loop { label: Label, params: Values, body: Region, unroll: Unroll },
    /// `results of the labelled construct ->`. A terminator.
    Break(Label),
    /// `next values of the loop's params ->`. A terminator.
    Continue(Label),
    /// A terminator that no thread reaches.
    Unreachable,
}

/// Operations without effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pure {
    /// `a -> same type`
    Unary(Unary),
    /// `a, b -> same type`
    Binary(Binary),
    /// `a, b -> bool`. With a NaN, only `Ne` is true.
    Compare(Compare),
    /// `a, b, c -> a * b + c`, rounded once. `f32` and `f64`.
    MulAdd,
    /// A float operation that `fast_math` leaves alone.
    Exact(Rounded),
    /// `condition, a, b -> a or b`
    Select,
    /// `a -> a as T`, by Rust's rules: integers wrap, floats saturate to integers and NaN gives 0, the rest rounds
    /// to nearest even. The result is not `Bool`. `f16` and `bf16` convert to and from `f32` only.
    Convert,
    /// `a -> the same bits` as another number or vector of that size.
    Bitcast,
    /// `pointer, index -> pointer + index * stride` bytes, inside the same allocation or at its end. The index is
    /// any integer of up to 64 bits.
    Offset {
        /// Bytes from one element to the next.
        stride: u64,
    },
    /// `elements -> vector`
    Vector,
    /// `vector -> element`
    Extract(u8),
}

/// The float operations that `fast_math` may fuse, reorder or approximate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Rounded {
    Add,
    Sub,
    Mul,
    Div,
    MulAdd,
    Sqrt,
}

impl Rounded {
    pub(crate) const ALL: [Self; 6] = [Self::Add, Self::Sub, Self::Mul, Self::Div, Self::MulAdd, Self::Sqrt];

    /// The same operation, open to `fast_math`.
    pub fn plain(self) -> Pure {
        match self {
            Self::Add => Pure::Binary(Binary::Add),
            Self::Sub => Pure::Binary(Binary::Sub),
            Self::Mul => Pure::Binary(Binary::Mul),
            Self::Div => Pure::Binary(Binary::Div),
            Self::MulAdd => Pure::MulAdd,
            Self::Sqrt => Pure::Unary(Unary::Sqrt),
        }
    }
}

/// What is proved about an integer `Add`, `Sub`, `Mul` or `Shl`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Wrap {
    /// With the bits read as unsigned, the result is exact.
    pub never_unsigned: bool,
    /// With the bits read as signed, the result is exact.
    pub never_signed: bool,
}

/// Operations on one scalar. The result has its type, bit counts included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Unary {
    /// Integers wrap; floats flip the sign bit.
    Neg,
    /// Integers and `Bool`.
    Not,
    /// Signed integers wrap; floats clear the sign bit.
    Abs,
    CountOnes,
    LeadingZeros,
    TrailingZeros,
    ReverseBits,
    SwapBytes,
    /// Correctly rounded. This and the roundings take `f32` and `f64`.
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    RoundTiesEven,
    /// The hardware's approximation of 2^x. The `Fast` operations take `f32`, and may flush subnormals.
    FastExp2,
    FastLog2,
    FastRecip,
    FastRsqrt,
    /// Of radians.
    FastSin,
    /// Of radians.
    FastCos,
}

/// Operations on two scalars of one type. Integers wrap. Floats round to nearest even and keep subnormals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers: undefined for a zero divisor and for `MIN / -1`, so a check comes first.
    Div,
    /// Integers only; undefined where `Div` is.
    Rem,
    And,
    Or,
    Xor,
    /// The count is masked to the type's width.
    Shl,
    /// The count is masked; signed types keep their sign.
    Shr,
    /// Floats: a NaN, quiet or signalling, loses to a number.
    Min,
    /// Floats: as `Min`.
    Max,
    SaturatingAdd,
    SaturatingSub,
    /// Floats: `a` with the sign of `b`.
    CopySign,
}

/// Comparisons. Swap the operands for `>` and `>=`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Compare {
    Eq,
    Ne,
    Lt,
    Le,
}

/// Atomic operations, on any integer. `f32` and `f64` take `Load`, `Store`, `Swap` and `Add`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum AtomicOp {
    /// No further operand.
    Load,
    Store,
    Swap,
    Add,
    Sub,
    And,
    Or,
    Xor,
    Min,
    Max,
    /// `expected, new`. Never fails spuriously.
    CompareExchange {
        failure: Ordering,
    },
}

impl AtomicOp {
    /// What a target needs for it, on a number of this type.
    pub fn feature(self, scalar: crate::Scalar) -> Option<crate::target::Feature> {
        use crate::target::Feature::{WideAtomicAccesses, WideAtomicUpdates};
        let wide = if let Self::Load | Self::Store = self { WideAtomicAccesses } else { WideAtomicUpdates };
        (scalar.bytes() == 16).then_some(wide)
    }
}

/// The orderings of `std::sync::atomic`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Ordering {
    Relaxed,
    Acquire,
    Release,
    AcqRel,
    SeqCst,
}

/// A set of threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Scope {
    Plane,
    Block,
    Device,
    /// The host and other devices too.
    System,
}

/// Operations among the active lanes of a plane, on any scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PlaneOp {
    /// `value, u32 -> value` of the source lane; the lane's own where that is inactive or outside the plane.
    Shuffle(Shuffle),
    /// `value -> value` of the lowest active lane.
    First,
    /// `bool -> u64` with a bit for each active lane that passed true.
    Ballot,
    /// `bool -> bool`: whether any active lane passed true.
    Any,
    /// `value -> value`, the same in every active lane.
    Reduce(Reduction),
    /// `value -> value`: the reduction over the active lanes up to this one.
    InclusiveScan(Reduction),
    /// `value -> value`: the reduction over the active lanes below this one; for none, [`Reduction::empty`].
    ExclusiveScan(Reduction),
    /// `->`. Makes what each lane wrote before it visible to the others.
    Sync,
}

/// How a shuffle's operand names the source lane. No arithmetic here wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shuffle {
    /// `operand`
    Index,
    /// `operand`, which is the same in all active lanes.
    Broadcast,
    /// `lane ^ operand`
    Xor,
    /// `lane - operand`
    Up,
    /// `lane + operand`
    Down,
}

/// How a plane combines values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Reduction {
    Sum,
    Product,
    Min,
    Max,
    And,
    Or,
    Xor,
}

/// Whether a loop is unrolled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unroll {
    /// Where the count is constant and it pays.
    Auto,
    /// Wholly, or the kernel is refused.
    Full,
    /// Never: the loop is cold.
    Never,
}

impl Op {
    /// Whether this ends a region.
    pub fn is_terminator(&self) -> bool {
        matches!(self, Self::Break(_) | Self::Continue(_) | Self::Unreachable)
    }

    /// Whether a plane's lanes must run this together.
    pub fn is_convergent(&self) -> bool {
        use Op::*;
        if let Async(op) = self {
            return op.convergence().is_some();
        }
        matches!(
            self,
            Barrier
                | GridBarrier
                | Plane(_)
                | Mma(_)
                | LoadMatrices { .. }
                | LoadFragment(..)
                | WholePlane
                | AssumeUniform(_)
                | PollFault
        )
    }

    /// The label of an `If`, `Block` or `Loop`.
    pub fn label(&self) -> Option<Label> {
        match self {
            Self::If { label, .. } | Self::Block { label, .. } | Self::Loop { label, .. } => Some(*label),
            _ => None,
        }
    }

    /// Where a `Break` or `Continue` goes.
    pub fn jump_target(&self) -> Option<Label> {
        if let Self::Break(label) | Self::Continue(label) = self { Some(*label) } else { None }
    }

    /// A loop's parameters; none for other instructions.
    pub fn params(&self) -> &[Value] {
        if let Self::Loop { params, .. } = self { params } else { &[] }
    }

    /// A copy with each region replaced by what `rebuild` makes of its position and contents.
    pub(crate) fn map_regions(&self, mut rebuild: impl FnMut(usize, &Region) -> Region) -> Self {
        match self {
            Self::If { label, then, otherwise } => {
                Self::If { label: *label, then: rebuild(0, then), otherwise: rebuild(1, otherwise) }
            }
            Self::Block { label, body } => Self::Block { label: *label, body: rebuild(0, body) },
            Self::Loop { label, params, body, unroll } => {
                Self::Loop { label: *label, params: params.clone(), body: rebuild(0, body), unroll: *unroll }
            }
            leaf => leaf.clone(),
        }
    }

    /// The regions directly inside.
    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        let pair = match self {
            Self::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Self::Block { body, .. } | Self::Loop { body, .. } => [Some(body), None],
            _ => [None, None],
        };
        pair.into_iter().flatten()
    }

    /// The regions directly inside.
    pub fn regions_mut(&mut self) -> impl Iterator<Item = &mut Region> {
        let pair = match self {
            Self::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Self::Block { body, .. } | Self::Loop { body, .. } => [Some(body), None],
            _ => [None, None],
        };
        pair.into_iter().flatten()
    }
}

impl Inst {
    /// For an `If` with no results that has nothing to do on one side: the other region, and the condition's value
    /// that runs it.
    pub(crate) fn one_armed(&self) -> Option<(&Region, bool)> {
        let Op::If { label, then, otherwise } = &self.op else { return None };
        let idle =
            |arm: &Region| matches!(&arm[..], [only] if only.op.jump_target() == Some(*label) && only.args.is_empty());
        if idle(otherwise) { Some((then, true)) } else { idle(then).then_some((otherwise, false)) }
    }
}

/// The number of instructions in a region, however deep.
pub(crate) fn size(region: &[Inst]) -> usize {
    let mut count = 0;
    walk(region, &mut |_| count += 1);
    count
}

/// Visits every instruction, each before those nested in it.
pub fn walk<'a>(region: &'a [Inst], visit: &mut impl FnMut(&'a Inst)) {
    for inst in region {
        visit(inst);
        inst.op.regions().for_each(|inner| walk(inner, visit));
    }
}

/// Visits every instruction, each before those nested in it.
pub(crate) fn walk_mut(region: &mut [Inst], visit: &mut impl FnMut(&mut Inst)) {
    for inst in region {
        visit(inst);
        inst.op.regions_mut().for_each(|inner| walk_mut(inner, visit));
    }
}

/// Whether any instruction in the region, however deep, passes the test.
pub fn contains(region: &[Inst], test: &impl Fn(&Inst) -> bool) -> bool {
    region.iter().any(|inst| test(inst) || inst.op.regions().any(|inner| contains(inner, test)))
}
