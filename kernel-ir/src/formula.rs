//! Values of a kernel that the host can compute too, from a launch's arguments and grid.

use crate::{
    Axis, Constant, Index, Kernel, LaunchValues, Pure, Scalar, Source, Value, Values,
    analysis::{Knowledge, tracked},
    evaluate::evaluate,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Each step costs every launch a few nanoseconds.
const MAX_STEPS: usize = 64;

/// Steps that each give one number. A [`Value`] here is a position in the list.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
pub(crate) struct Formulas(pub Vec<(Scalar, Step)>);

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub(crate) enum Step {
    Argument(usize),
    BlockCount(Axis),
    Constant(u128),
    /// Of earlier steps.
    Computed(Pure, SmallVec<[Value; 4]>),
}

/// By position; `None` for a division by zero.
pub(crate) type Numbers = SmallVec<[Option<i128>; 24]>;

impl Formulas {
    /// Appends the numbers that `numbers` lacks.
    pub fn compute(&self, launch: LaunchValues<'_>, numbers: &mut Numbers) {
        for (scalar, step) in &self.0[numbers.len()..] {
            let bits = match step {
                Step::Argument(position) => Some((launch.argument)(*position).into()),
                Step::BlockCount(axis) => Some(launch.blocks[*axis as usize].into()),
                Step::Constant(bits) => Some(*bits),
                Step::Computed(op, args) => {
                    let operand =
                        |arg: &Value| Some(Constant::new(self.0[arg.index()].0, numbers[arg.index()]? as u128));
                    let args: Option<SmallVec<[_; 3]>> = args.iter().map(operand).collect();
                    args.and_then(|args| evaluate(*op, &args, *scalar)).map(Constant::bits)
                }
            };
            numbers.push(bits.map(|bits| Constant::new(*scalar, bits).int()));
        }
    }
}

/// Turns a kernel's values into formulas.
#[derive(Clone, Default)]
pub(crate) struct Transcript {
    pub formulas: Formulas,
    positions: FxHashMap<Value, Value>,
}

impl Transcript {
    /// The position of a value, if it is an integer or a `bool` that is the same throughout a launch.
    pub fn add(&mut self, kernel: &Kernel, knowledge: &Knowledge, value: Value) -> Option<Value> {
        self.add_at(kernel, knowledge, value, 0)
    }

    fn add_at(&mut self, kernel: &Kernel, knowledge: &Knowledge, value: Value, depth: usize) -> Option<Value> {
        if let Some(&position) = self.positions.get(&value) {
            return Some(position);
        }
        let scalar = tracked(kernel.ty(value)).filter(|_| self.formulas.0.len() + depth < MAX_STEPS)?;
        let step = match kernel.source(value) {
            Source::Param(position) => Step::Argument(position as usize),
            Source::Index(Index::BlockCount(axis)) => Step::BlockCount(axis),
            Source::Constant(constant) => Step::Constant(constant.bits()),
            _ => {
                let (op, args, _) = knowledge.definition(value)?;
                let args = args.iter().map(|&arg| self.add_at(kernel, knowledge, arg, depth + 1));
                Step::Computed(op, args.collect::<Option<Values>>()?)
            }
        };
        let (steps, step) = (&mut self.formulas.0, (scalar, step));
        let position = steps.iter().position(|known| *known == step).unwrap_or(steps.len());
        steps.extend((position == steps.len()).then_some(step));
        Some(*self.positions.entry(value).or_insert(Value(position as u32)))
    }
}
