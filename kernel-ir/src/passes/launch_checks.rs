//! Moves to the host each check that a launch's arguments and grid are enough to settle.

use super::rewrite::{Rewriter, rewrite};
use crate::{
    Axis, Builder, Index, Inst, Kernel, LaunchValues, Op, Precondition, Source, Value,
    analysis::{Ceiling, Forecast, Invariants, Knowledge, Linear, Part, Test, Variance, tracked},
    contains,
    formula::{Numbers, Transcript},
    precondition::passes,
};

/// Each costs every launch a few nanoseconds.
const MAX_FORECASTS: usize = 24;
const MAX_DECLINED: usize = 4;

/// Removes the checks whose forecasts hold for `sample`, and gives those forecasts.
pub(super) fn move_checks_to_host(mut kernel: Kernel, sample: LaunchValues<'_>) -> (Kernel, Precondition) {
    crate::span!(TRACE, "launch_checks");
    if !contains(&kernel.body, &|inst| matches!(inst.op, Op::Check(_))) {
        return (kernel, Precondition::default());
    }
    // The block counts limit the block indices, whether or not the kernel reads them.
    let mut b = Builder::resume(kernel);
    Axis::ALL.into_iter().for_each(|axis| _ = b.index(Index::BlockCount(axis)));
    kernel = b.kernel;

    let knowledge = Knowledge::new(&kernel);
    let is_known = |value: Value| {
        tracked(kernel.ty(value)).is_some()
            && matches!(
                kernel.source(value),
                Source::Inst | Source::Constant(_) | Source::Param(_) | Source::Index(Index::BlockCount(_))
            )
    };
    let unknown = (0..kernel.value_count() as u32).map(Value).filter(|&value| !is_known(value)).collect();
    let is_computable = |inst: &Inst| matches!(inst.op, Op::Pure(..)) && is_known(inst.results[0]);
    let mut invariants = Invariants::new(Variance::new(&kernel.body, unknown, is_computable), &knowledge);
    invariants.may_divide = true;
    let mut mover = Mover { invariants, sample, inputs: Inputs::default(), forecasts: Vec::new() };
    let kernel = rewrite(kernel, knowledge, &mut |rewriter, inst| mover.inst(rewriter, inst));
    let Inputs { transcript, declined, .. } = mover.inputs;
    (kernel, Precondition { inputs: transcript.formulas, forecasts: mover.forecasts, declined })
}

struct Mover<'a> {
    invariants: Invariants,
    sample: LaunchValues<'a>,
    inputs: Inputs,
    forecasts: Vec<Forecast>,
}

impl Mover<'_> {
    fn inst(&mut self, rewriter: &mut Rewriter<Knowledge>, inst: &Inst) {
        if !matches!(inst.op, Op::Check(_)) || self.take(&rewriter.b.kernel, &rewriter.tracker, inst.args[0]).is_none()
        {
            rewriter.keep(inst, &mut |rewriter, inner| self.inst(rewriter, inner));
        }
    }

    fn take(&mut self, kernel: &Kernel, knowledge: &Knowledge, ok: Value) -> Option<()> {
        let (mut inputs, mut forecasts) = (self.inputs.clone(), self.forecasts.clone());
        for mut forecast in self.invariants.forecast(kernel, knowledge, ok)? {
            // Guards cost time at each launch, so they are kept only where the sample needs them.
            let guards = std::mem::take(&mut forecast.guards);
            match &mut forecast.test {
                Test::Holds(condition) => *condition = inputs.transcript.add(kernel, knowledge, *condition)?,
                Test::NoExcess(ceiling) => inputs.add_ceiling(kernel, knowledge, ceiling)?,
            }
            let mut guards = guards.into_iter();
            while !passes(&forecast, inputs.numbers(self.sample)) {
                let Some((condition, truth)) = guards.next() else {
                    if inputs.declined.len() < MAX_DECLINED {
                        inputs.declined.push(forecast);
                        self.inputs = inputs;
                    }
                    return None;
                };
                forecast.guards.push((inputs.transcript.add(kernel, knowledge, condition)?, truth));
            }
            if !forecasts.iter_mut().any(|kept| kept.absorb(&forecast)) {
                forecasts.push(forecast);
            }
        }
        (forecasts.len() <= MAX_FORECASTS).then(|| (self.inputs, self.forecasts) = (inputs, forecasts))
    }
}

#[derive(Clone, Default)]
struct Inputs {
    transcript: Transcript,
    declined: Vec<Forecast>,
    numbers: Numbers,
}

impl Inputs {
    fn numbers(&mut self, sample: LaunchValues<'_>) -> &[Option<i128>] {
        self.transcript.formulas.compute(sample, &mut self.numbers);
        &self.numbers
    }

    fn add_sum(&mut self, kernel: &Kernel, knowledge: &Knowledge, sum: &mut Linear) -> Option<()> {
        sum.terms
            .iter_mut()
            .try_for_each(|term| self.transcript.add(kernel, knowledge, term.0).map(|position| term.0 = position))
    }

    fn add_ceiling(&mut self, kernel: &Kernel, knowledge: &Knowledge, ceiling: &mut Ceiling) -> Option<()> {
        self.add_sum(kernel, knowledge, &mut ceiling.sum)?;
        ceiling.parts.iter_mut().try_for_each(|(_, part)| match part {
            Part::Product(operands) => {
                operands.iter_mut().try_for_each(|operand| self.add_ceiling(kernel, knowledge, operand))
            }
            Part::Quotient(dividend, divisor) => {
                self.add_ceiling(kernel, knowledge, dividend).and(self.add_sum(kernel, knowledge, divisor))
            }
        })
    }
}
