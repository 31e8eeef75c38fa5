//! Atomics on `.b128`, after the PTX ISA's `ld`, `st` and `atom`.

use crate::{
    hardware::WideAtomic,
    sites::{AtomicOp, Ordering, Scope},
};

/// `None` for other assembly, or if the chip lacks the instruction.
pub(crate) fn read(capability: u32, text: &str) -> Option<WideAtomic> {
    let (mnemonic, operands) = text.split_once(".b128 ")?;
    let [name, semantics, scope, ref operation @ ..] = mnemonic.split('.').collect::<Vec<_>>()[..] else { return None };
    let (op, since) = match (name, semantics, operation, operands) {
        ("ld", "relaxed" | "acquire", [], "$0, [$1];") => (AtomicOp::Load, 70),
        ("st", "relaxed" | "release", [], "[$0], $1;") => (AtomicOp::Store, 70),
        ("atom", _, ["exch"], "$0, [$1], $2;") => (AtomicOp::Swap, 90),
        ("atom", _, ["cas"], "$0, [$1], $2, $3;") => (AtomicOp::CompareExchange, 90),
        _ => return None,
    };
    let (acquires, releases) = match semantics {
        "relaxed" => (false, false),
        "acquire" => (true, false),
        "release" => (false, true),
        "acq_rel" => (true, true),
        _ => return None,
    };
    let scope = match scope {
        "cta" => Scope::Block,
        "gpu" | "sys" => Scope::Device,
        _ => return None,
    };
    (capability >= since).then_some(WideAtomic { op, ordering: Ordering { acquires, releases }, scope })
}
