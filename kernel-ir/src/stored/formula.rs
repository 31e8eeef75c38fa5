//! Numbers that the host computes from a launch's arguments and grid.

use super::{Codes, Result, Type, require};
use crate::{Axis, Binary, Compare, Pure, Unary, Value, analysis::tracked, formula};
use serde::{Deserialize, Serialize};

const AXES: Codes<Axis> = Codes("an axis", &[Axis::X, Axis::Y, Axis::Z]);

const OPERATIONS: Codes<Pure> = Codes(
    "an operation",
    &[
        Pure::Select,
        Pure::Convert,
        Pure::Bitcast,
        Pure::Compare(Compare::Eq),
        Pure::Compare(Compare::Ne),
        Pure::Compare(Compare::Lt),
        Pure::Compare(Compare::Le),
        Pure::Unary(Unary::Neg),
        Pure::Unary(Unary::Not),
        Pure::Unary(Unary::Abs),
        Pure::Unary(Unary::CountOnes),
        Pure::Unary(Unary::LeadingZeros),
        Pure::Unary(Unary::TrailingZeros),
        Pure::Unary(Unary::ReverseBits),
        Pure::Unary(Unary::SwapBytes),
        Pure::Binary(Binary::Add),
        Pure::Binary(Binary::Sub),
        Pure::Binary(Binary::Mul),
        Pure::Binary(Binary::Div),
        Pure::Binary(Binary::Rem),
        Pure::Binary(Binary::And),
        Pure::Binary(Binary::Or),
        Pure::Binary(Binary::Xor),
        Pure::Binary(Binary::Shl),
        Pure::Binary(Binary::Shr),
        Pure::Binary(Binary::Min),
        Pure::Binary(Binary::Max),
        Pure::Binary(Binary::SaturatingAdd),
        Pure::Binary(Binary::SaturatingSub),
    ],
);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Formulas(Vec<(Type, Step)>);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Step {
    Argument(u32),
    BlockCount(u8),
    Constant(u128),
    /// An operation, and the positions of earlier steps.
    Computed(u8, Vec<u32>),
}

/// The value at a position among so many steps.
pub(super) fn position(at: u32, steps: usize) -> Result<Value> {
    require((at as usize) < steps, "a position in a formula").map(|()| Value(at))
}

impl Formulas {
    pub(super) fn of(formulas: &formula::Formulas) -> Result<Self> {
        let step = |(scalar, step): &(_, formula::Step)| {
            let step = match step {
                formula::Step::Argument(position) => Step::Argument(*position as u32),
                formula::Step::BlockCount(axis) => Step::BlockCount(AXES.code(*axis)?),
                formula::Step::Constant(bits) => Step::Constant(*bits),
                formula::Step::Computed(op, args) => {
                    Step::Computed(OPERATIONS.code(*op)?, args.iter().map(|arg| arg.0).collect())
                }
            };
            Ok((Type::of(*scalar)?, step))
        };
        formulas.0.iter().map(step).collect::<Result<_>>().map(Self)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// For a kernel with so many arguments.
    pub(super) fn read(&self, arguments: usize) -> Result<formula::Formulas> {
        let step = |(at, (ty, step)): (usize, &(Type, Step))| {
            let scalar = ty.read()?;
            require(tracked(scalar.into()).is_some(), "a type in a formula")?;
            let step = match step {
                Step::Argument(argument) => formula::Step::Argument(position(*argument, arguments)?.index()),
                Step::BlockCount(axis) => formula::Step::BlockCount(AXES.value(*axis)?),
                Step::Constant(bits) => formula::Step::Constant(*bits),
                Step::Computed(op, args) => {
                    let args = args.iter().map(|&arg| position(arg, at)).collect::<Result<_>>()?;
                    formula::Step::Computed(OPERATIONS.value(*op)?, args)
                }
            };
            Ok((scalar, step))
        };
        self.0.iter().enumerate().map(step).collect::<Result<_>>().map(formula::Formulas)
    }
}
