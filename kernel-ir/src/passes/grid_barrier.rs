//! Builds the barrier for a whole grid from block barriers and a counter in the [report](crate::report) buffer.
//!
//! The blocks' arrivals add up to the counter's top bit, so the last one flips that bit and leaves the rest zero,
//! ready for the next barrier or launch. A fault may leave it otherwise; so the waits watch for faults, and the host
//! clears the counter with the report.

use super::rewrite::{Rewriter, rewrite};
use crate::{
    AtomicOp, Axis, Binary, Builder, Compare, Index, Inst, Kernel, Op, Ordering, PlaneOp, Scalar, Scope, Unroll, Value,
    contains, report,
};

const FLIP: u64 = 1 << 63;

/// Also says whether there were any. The kernel has its report parameters.
pub(super) fn expand_grid_barriers(kernel: Kernel) -> (Kernel, bool) {
    crate::span!(TRACE, "grid_barrier");
    fn visit(rewriter: &mut Rewriter, inst: &Inst) {
        match inst.op {
            Op::GridBarrier => barrier(&mut rewriter.b),
            _ => rewriter.keep(inst, &mut visit),
        }
    }
    let found = contains(&kernel.body, &|inst| matches!(inst.op, Op::GridBarrier));
    (if found { rewrite(kernel, (), &mut visit) } else { kernel }, found)
}

fn barrier(b: &mut Builder) {
    b.emit(Op::Barrier, &[], &[]);
    let (is_first_plane, meet) = (is_zero(b, Index::Plane), b.region(meet_other_blocks));
    b.if_then(is_first_plane, meet);
    b.emit(Op::Barrier, &[], &[]);
    // If the first plane has left, the others must not run on with no barriers.
    b.emit(Op::PollFault, &[], &[]);
}

fn is_zero(b: &mut Builder, index: Index) -> Value {
    let (index, zero) = (b.index(index), b.constant(0_u32));
    b.compare(Compare::Eq, index, zero)
}

/// One lane arrives, and its whole plane waits, so that the plane can leave together after a fault.
fn meet_other_blocks(b: &mut Builder) {
    let [buffer, _] = report::params(&b.kernel);
    let counter = b.offset_bytes(buffer, 8 * report::BARRIER as u64);
    let update = |b: &mut Builder, op, operands: &[Value]| {
        let args = [&[counter], operands].concat();
        b.atomic(op, Ordering::Relaxed, Scope::Device, Scalar::U64, &args).unwrap_or(counter)
    };

    let arrival = b.label();
    let arrive = b.region(|b| {
        b.emit(Op::Fence(Ordering::Release, Scope::Device), &[], &[]);
        let share = share(b);
        let before = update(b, AtomicOp::Add, &[share]);
        b.jump_out(arrival, &[before]);
    });
    let abstain = b.region(|b| {
        let nothing = b.constant(0_u64);
        b.jump_out(arrival, &[nothing]);
    });
    let is_first_lane = is_zero(b, Index::Lane);
    let before = b.if_else(arrival, is_first_lane, [arrive, abstain], &[Scalar::U64.into()])[0];
    let before = b.plane(PlaneOp::First, &[before]).unwrap_or(before);

    let waiting = b.label();
    let round = b.region(|b| {
        b.emit(Op::PollFault, &[], &[]);
        let (now, flip) = (update(b, AtomicOp::Load, &[]), b.constant(FLIP));
        let changed = b.binary(Binary::Xor, now, before);
        let still_waits = b.compare(Compare::Lt, changed, flip);
        let (any_waits, again) = (b.any(still_waits), b.region(|b| b.jump_back(waiting)));
        b.if_then(any_waits, again);
        b.jump_out(waiting, &[]);
    });
    b.repeat(waiting, round, Unroll::Auto, &[]);
    b.emit(Op::Fence(Ordering::Acquire, Scope::Device), &[], &[]);
}

/// What this block adds: one, but for the first block, which makes up the rest of the flip.
fn share(b: &mut Builder) -> Value {
    let (mut blocks, mut is_first) = (b.constant(1_u64), b.constant(true));
    for axis in Axis::ALL {
        let (count, is_zero) = (b.index(Index::BlockCount(axis)), is_zero(b, Index::Block(axis)));
        let count = b.convert(count, Scalar::U64);
        (blocks, is_first) = (b.binary(Binary::Mul, blocks, count), b.binary(Binary::And, is_first, is_zero));
    }
    let (one, past_flip) = (b.constant(1_u64), b.constant(FLIP + 1));
    let rest = b.binary(Binary::Sub, past_flip, blocks);
    b.select(is_first, rest, one)
}
