//! Which loads may go before the checks of indices that were themselves just loaded, as in `x[at[0]] + x[at[1]]`.
//!
//! A load may have lost its own check because an earlier one implied it. But all that such a check implies is that its
//! index is small and its slice is not empty. From a slice's second check on, only the first of these is news.

use crate::{
    Compare, Inst, Kernel, Op, Pure, Scalar, Value,
    analysis::{Memories, Memory},
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Follows the instructions of one region.
#[derive(Default)]
pub(super) struct Indices {
    run: Run,
    /// The lengths that a check has shown not to be zero.
    lens: FxHashSet<Value>,
}

/// What has come since the last branch or other check, either of which may relate a loaded value to others.
#[derive(Default)]
struct Run {
    /// Loaded values, and conversions of them.
    loaded: FxHashSet<Value>,
    /// These, and all that is computed from them.
    derived: FxHashSet<Value>,
    /// For each test that a loaded value is below a length, that length.
    tests: FxHashMap<Value, Value>,
}

impl Indices {
    /// Whether this is a check that implies nothing new, except of a value that was just loaded.
    pub fn is_routine(&self, check: &Inst) -> bool {
        self.run.tests.get(&check.args[0]).is_some_and(|len| self.lens.contains(len))
    }

    /// Whether this is a load that neither a routine check nor a store can affect.
    pub fn is_independent(&self, inst: &Inst, memories: &Memories) -> bool {
        matches!(inst.op, Op::Load { .. })
            && memories.of(inst.args[0]) == Memory::ReadOnly
            && !self.run.derived.contains(&inst.args[0])
    }

    pub fn pass(&mut self, kernel: &Kernel, inst: &Inst) {
        let run = &mut self.run;
        if matches!(inst.op, Op::Load { .. }) || inst.args.iter().any(|arg| run.derived.contains(arg)) {
            run.derived.extend(&inst.results);
        }
        match (&inst.op, &inst.args[..]) {
            (Op::Load { .. }, _) => run.loaded.extend(&inst.results),
            (Op::Pure(Pure::Convert, _), [from]) if run.loaded.contains(from) => run.loaded.extend(&inst.results),
            (Op::Pure(Pure::Compare(Compare::Lt), _), &[index, len]) => {
                let is_unsigned = kernel.ty(index).scalar().is_some_and(Scalar::is_unsigned);
                if is_unsigned && run.loaded.contains(&index) && !run.derived.contains(&len) {
                    run.tests.insert(inst.results[0], len);
                }
            }
            (Op::Check(_), [ok, ..]) if let Some(&len) = run.tests.get(ok) => _ = self.lens.insert(len),
            (Op::Pure(..) | Op::Store { .. }, _) => {}
            _ => *run = Run::default(),
        }
    }
}
