//! Writes on each instruction what is proved of it, before later passes hide the proof.

use super::rewrite::{Rewriter, rewrite};
use crate::{Inst, Kernel, Op, Value, analysis::Knowledge};

/// No access is wider.
const MAX_ALIGN_BITS: u32 = 4;

pub(super) fn annotate(kernel: Kernel) -> Kernel {
    crate::span!(TRACE, "annotate");
    let knowledge = Knowledge::new(&kernel);
    rewrite(kernel, knowledge, &mut visit)
}

fn visit(rewriter: &mut Rewriter<Knowledge>, inst: &Inst) {
    let mut op = rewriter.rebuild(inst, &mut visit);
    let proved = |pointer: Value| 1 << rewriter.tracker.bounds(pointer).zeros.min(MAX_ALIGN_BITS);
    match &mut op {
        Op::Load { align } | Op::Store { align } => *align = proved(inst.args[0]).max(*align),
        Op::Pure(_, wrap) => {
            *wrap = rewriter.tracker.definition(inst.results[0]).map(|(.., wrap)| wrap).unwrap_or_default()
        }
        _ => {}
    }
    rewriter.put(inst, op);
}
