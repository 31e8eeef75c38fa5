//! Lets the copies in flight end before a block that has seen a fault gives up its shared memory.
//!
//! Only a phase's end tells that a tensor load has landed, and after a fault a phase may lack arrivals, or expect bytes
//! that no thread will ask for. A barrier's counts cannot be read. So a *ledger* beside it has a copy of them, from
//! which one thread supplies what is missing, once all the others have stopped.

use crate::{
    AtomicOp, Binary, Builder, Compare, Index, Inst, Kernel, Op, Ordering, Scalar, Scope, Source, Type, Unroll, Value,
    analysis::Knowledge,
    asynchronous::{AsyncOp, PHASE_BARRIER_BYTES},
    walk,
};

/// The offsets of a ledger's `u32`s from its barrier. This one has the arrivals in a phase, or zero before it is set up.
const PER_PHASE: u64 = 8;
/// The arrivals so far, in all phases.
const ARRIVALS: u64 = 12;
/// The bytes that copies were started for, less those that were expected.
const BALANCE: u64 = 16;
/// The patient tests after which a phase is given up. Only a kernel that misuses its barriers comes to that.
const MAX_TESTS: u32 = 1024;

pub(super) struct Drain {
    knowledge: Knowledge,
    /// Every allocation of barriers, and those that tensor loads may signal.
    all: Vec<Value>,
    signalled: Vec<Value>,
    multicasts: bool,
    stores: bool,
    copies: bool,
}

impl Drain {
    pub fn new(kernel: &Kernel) -> Self {
        let (knowledge, mut all, mut signalled) = (Knowledge::new(kernel), Vec::new(), Vec::new());
        let (mut multicasts, mut stores, mut copies) = (false, false, false);
        walk(&kernel.body, &mut |inst| match inst.op {
            Op::Async(AsyncOp::InitBarrier) => all.push(knowledge.trace(inst.args[0]).0),
            Op::Async(AsyncOp::LoadTensor { peers, .. }) => {
                signalled.push(knowledge.trace(inst.args[1]).0);
                multicasts |= peers.count > 1;
            }
            Op::Async(AsyncOp::StoreTensor { .. }) => stores = true,
            Op::Async(AsyncOp::Copy { .. }) => copies = true,
            _ => {}
        });
        crate::sort::by_key(&mut all, |barriers| barriers.index());
        all.dedup();
        let is_plain = signalled.iter().all(|barriers| all.contains(barriers));
        let signalled = all.iter().copied().filter(|barriers| !is_plain || signalled.contains(barriers)).collect();
        Self { knowledge, all, signalled, multicasts, stores, copies }
    }

    /// Emits the entry in the ledger that goes before an instruction, whose new operands are `args`.
    pub fn record(&self, b: &mut Builder, inst: &Inst, args: &[Value]) {
        let (Op::Async(op), false) = (&inst.op, self.signalled.is_empty()) else { return };
        let may_be_signalled = |pointer: Value| {
            let root = self.knowledge.trace(pointer).0;
            self.signalled.contains(&root) || !self.all.contains(&root)
        };
        let [zero, one] = [0_u32, 1].map(|number| b.constant(number));
        match *op {
            AsyncOp::InitBarrier => {
                for (entry, value) in [(PER_PHASE, args[1]), (ARRIVALS, zero), (BALANCE, zero)] {
                    let place = b.offset_bytes(args[0], entry);
                    b.store(place, value);
                }
            }
            AsyncOp::Arrive if may_be_signalled(inst.args[0]) => tally(b, args[0], ARRIVALS, None, one),
            AsyncOp::ArriveAt { .. } if may_be_signalled(inst.args[0]) => {
                tally(b, args[0], ARRIVALS, Some(args[1]), one)
            }
            AsyncOp::Expect { arrives } if may_be_signalled(inst.args[0]) => {
                let less = b.binary(Binary::Sub, zero, args[1]);
                tally(b, args[0], BALANCE, None, less);
                if arrives {
                    tally(b, args[0], ARRIVALS, None, one);
                }
            }
            AsyncOp::LoadTensor { map, peers } => {
                let bytes = b.constant(b.kernel.tensor_maps[map as usize].box_bytes());
                for distance in peers.distances() {
                    let rank = (peers.count > 1).then(|| b.binary_with(Binary::Add, args[2], distance.into()));
                    tally(b, args[1], BALANCE, rank, bytes);
                }
            }
            _ => {}
        }
    }

    /// Emits what a kernel starts with. Gives the shared word that will say whether any thread has died.
    pub fn open(&self, b: &mut Builder) -> Option<Value> {
        let flag = (!self.signalled.is_empty()).then(|| b.shared(4, 4))?;
        by_first_thread(b, |b| {
            let zero = b.constant(0_u32);
            b.store(flag, zero);
            self.each_barrier(b, |b, barrier| {
                let place = b.offset_bytes(barrier, PER_PHASE);
                b.store(place, zero);
            });
        });
        b.emit(Op::Barrier, &[], &[]);
        Some(flag)
    }

    /// Emits what every thread ends with. The blocks of a cluster have just met.
    pub fn close(&self, b: &mut Builder, dead: Value, flag: Option<Value>) {
        let own_work = b.region(|b| {
            if self.stores {
                [AsyncOp::CommitStores, AsyncOp::WaitStores { pending: 0, reads_only: false }]
                    .into_iter()
                    .for_each(|op| b.issue(op, &[]));
            }
            if self.copies {
                finish_copies(b);
            }
            if let Some(flag) = flag {
                let one = b.constant(1_u32);
                b.atomic(AtomicOp::Store, Ordering::Relaxed, Scope::Block, Scalar::U32, &[flag, one]);
            }
        });
        b.if_then(dead, own_work);
        let Some(flag) = flag else { return };
        b.emit(Op::Barrier, &[], &[]);
        by_first_thread(b, |b| {
            let (deaths, all) = (b.load(flag, Scalar::U32), b.region(|b| self.each_barrier(b, end_phases)));
            let any = super::is_set(b, deaths);
            b.if_then(any, all);
        });
        // A block's copy engine also serves the others.
        if self.multicasts {
            b.issue(AsyncOp::ClusterBarrier, &[]);
        }
    }

    fn each_barrier(&self, b: &mut Builder, mut visit: impl FnMut(&mut Builder, Value)) {
        for &barriers in &self.signalled {
            let Source::Shared { bytes, .. } = b.kernel.source(barriers) else { continue };
            let count = b.constant((bytes / PHASE_BARRIER_BYTES) as u32);
            count_to(b, count, |b, index, _| {
                let barrier = b.offset(barriers, index, PHASE_BARRIER_BYTES);
                visit(b, barrier);
            });
        }
    }
}

/// Waits for all of this thread's own copies.
pub(super) fn finish_copies(b: &mut Builder) {
    [AsyncOp::CommitCopies, AsyncOp::WaitCopies { pending: 0 }].into_iter().for_each(|op| b.issue(op, &[]));
}

fn tally(b: &mut Builder, barrier: Value, entry: u64, rank: Option<Value>, more: Value) {
    let args: Vec<Value> = [b.offset_bytes(barrier, entry)].into_iter().chain(rank).chain([more]).collect();
    b.issue(AsyncOp::Tally { remote: rank.is_some() }, &args);
}

fn by_first_thread(b: &mut Builder, work: impl FnOnce(&mut Builder)) {
    let (thread, zero) = (b.index(Index::LinearThread), b.constant(0_u32));
    let (is_first, work) = (b.compare(Compare::Eq, thread, zero), b.region(work));
    b.if_then(is_first, work);
}

/// Emits a loop. `round` gets the counter, and the label that leaves.
fn count_to(b: &mut Builder, end: Value, round: impl FnOnce(&mut Builder, Value, crate::Label)) {
    let (counter, zero, label) = (b.local(4, 4), b.constant(0_u32), b.label());
    b.store(counter, zero);
    let body = b.region(|b| {
        let index = b.load(counter, Scalar::U32);
        let (is_over, leave) = (b.compare(Compare::Le, end, index), b.region(|b| b.jump_out(label, &[])));
        b.if_then(is_over, leave);
        round(b, index, label);
        let next = b.binary_with(Binary::Add, index, 1);
        b.store(counter, next);
        b.jump_back(label);
    });
    b.repeat(label, body, Unroll::Never, &[]);
}

/// Ends the phase that has had all its arrivals, if it has not ended, and then the one after it.
fn end_phases(b: &mut Builder, barrier: Value) {
    let read = |b: &mut Builder, entry: u64| {
        let place = b.offset_bytes(barrier, entry);
        b.load(place, Scalar::U32)
    };
    let per_phase = read(b, PER_PHASE);
    let work = b.region(|b| {
        let [arrivals, balance] = [ARRIVALS, BALANCE].map(|entry| read(b, entry));
        let [phase, arrived] = [Binary::Div, Binary::Rem].map(|op| b.binary(op, arrivals, per_phase));
        let (balance, zero) = (b.convert(balance, Scalar::I32), b.constant(0_i32));
        let adjust = |b: &mut Builder, op: AsyncOp, excess: Value| {
            let (is_some, bytes) = (b.compare(Compare::Lt, zero, excess), b.convert(excess, Scalar::U32));
            let change = b.region(|b| b.issue(op, &[barrier, bytes]));
            b.if_then(is_some, change);
        };
        let (unasked, before) = (b.binary(Binary::Sub, zero, balance), b.binary_with(Binary::Add, phase, 1));
        adjust(b, AsyncOp::Forgo, unasked);
        wait(b, barrier, before);
        adjust(b, AsyncOp::Expect { arrives: false }, balance);
        let missing = b.binary(Binary::Sub, per_phase, arrived);
        count_to(b, missing, |b, _, _| b.issue(AsyncOp::Arrive, &[barrier]));
        wait(b, barrier, phase);
    });
    let is_set_up = super::is_set(b, per_phase);
    b.if_then(is_set_up, work);
}

fn wait(b: &mut Builder, barrier: Value, phase: Value) {
    let (parity, tests) = (b.binary_with(Binary::And, phase, 1), b.constant(MAX_TESTS));
    count_to(b, tests, |b, _, label| {
        let ended = b.emit(Op::Async(AsyncOp::TestPhase { patient: true }), &[barrier, parity], &[Type::BOOL])[0];
        let leave = b.region(|b| b.jump_out(label, &[]));
        b.if_then(ended, leave);
    });
}
