//! Atomics of 16 bytes, as inline PTX.
//!
//! LLVM 22 has none before sm_90. There it makes a load of a compare-and-exchange, which writes, and crashes on a
//! sequentially consistent swap.

use super::asynchronous::assembly;
use crate::{
    atomic::Wide,
    emitter::{Emitter, Val},
    error::Error,
    vendor::Vendor,
};
use biplane_ir::{
    AtomicOp,
    Ordering::{AcqRel, Acquire, Release, SeqCst},
    Scope,
};

/// The metadata of a module that has one, and so needs PTX 8.4.
pub(super) const MARK: &str = "biplane.b128";

pub(super) fn atomic<'c>(nvptx: &dyn Vendor, e: &Emitter<'c>, wide: Wide<'_, 'c>) -> Option<Val<'c>> {
    let Wide { op, ordering, scope, args } = wide;
    // An instruction has one ordering, whether it writes or not.
    let orderings = [ordering, if let AtomicOp::CompareExchange { failure } = op { failure } else { ordering }];
    if orderings.contains(&SeqCst) {
        nvptx.fence(e, SeqCst, scope);
    }
    let acquires = op != AtomicOp::Store && orderings.iter().any(|own| matches!(own, Acquire | AcqRel | SeqCst));
    let releases = op != AtomicOp::Load && matches!(ordering, Release | AcqRel | SeqCst);
    let order = [["relaxed", "release"], ["acquire", "acq_rel"]][usize::from(acquires)][usize::from(releases)];
    let scope = match scope {
        Scope::Plane | Scope::Block => "cta",
        Scope::Device => "gpu",
        Scope::System => "sys",
    };
    let text = match op {
        AtomicOp::Load => format!("ld.{order}.{scope}.b128 $0, [$1];"),
        AtomicOp::Store => format!("st.{order}.{scope}.b128 [$0], $1;"),
        AtomicOp::CompareExchange { .. } => format!("atom.{order}.{scope}.cas.b128 $0, [$1], $2, $3;"),
        _ => format!("atom.{order}.{scope}.exch.b128 $0, [$1], $2;"),
    };
    if e.module.get_global_metadata_size(MARK) == 0 {
        let marked = e.module.add_global_metadata(MARK, &e.context.metadata_node(&[]));
        e.built(marked.map_err(|error| Error::llvm("mark the module", error)));
    }
    let old = (op != AtomicOp::Store).then(|| e.int_type(128));
    assembly(e, &text, old.as_slice(), args, &[]).pop()
}
