//! Which values some code changes from one run of it to the next.

use crate::{Inst, Kernel, Value, walk};
use rustc_hash::FxHashSet;

pub(crate) struct Variance {
    variant: FxHashSet<Value>,
    /// The instructions in the code that always give the same.
    pub computations: Vec<Inst>,
}

impl Variance {
    /// `variant` are the values from outside that do change; `can_precede` picks what can be computed beforehand.
    pub fn new(code: &[Inst], mut variant: FxHashSet<Value>, can_precede: impl Fn(&Inst) -> bool) -> Self {
        let mut computations = Vec::new();
        walk(code, &mut |inst| {
            if can_precede(inst) && !inst.args.iter().any(|arg| variant.contains(arg)) {
                computations.push(inst.clone());
            } else {
                variant.extend(inst.results.iter().chain(inst.op.params()).copied());
            }
        });
        Self { variant, computations }
    }

    /// Among the rounds of a loop.
    pub fn of_loop(kernel: &Kernel, repeated: &Inst) -> Self {
        Self::new(std::slice::from_ref(repeated), FxHashSet::default(), |inst| kernel.can_speculate(inst))
    }

    pub fn varies(&self, value: Value) -> bool {
        self.variant.contains(&value)
    }
}
