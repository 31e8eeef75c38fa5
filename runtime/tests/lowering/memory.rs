//! Accesses of every kind to every memory.

use crate::support::{self, SCALARS, SLOT, TWINS};
use biplane_ir::{
    Access, AtomicOp, Axis, Binary, Builder, Compare, Constant, Index, Op, Ordering, Scalar, Scope, Type, Value,
    asynchronous::AsyncOp, target::Target,
};

const THREADS: u32 = 64;

/// A pointer into each memory that can be written, and one that may be into either of two.
fn memories(b: &mut Builder) -> [Value; 4] {
    let (global, shared, local) = (support::buffer(b, Access::Write), b.shared(1 << 14, 16), b.local(1 << 12, 16));
    let [thread, block] = [Index::LinearThread, Index::Block(Axis::X)].map(|index| b.index(index));
    let first = b.compare(Compare::Lt, thread, block);
    let either = b.select(first, global, shared);
    [global, shared, local, either].map(|memory| b.offset(memory, thread, 64))
}

#[test]
fn every_type_moves_between_all_memories_on_every_target() {
    let vectors = [
        (Scalar::U8, 3),
        (Scalar::I8, 16),
        (Scalar::F16, 2),
        (Scalar::BF16, 3),
        (Scalar::BF16, 8),
        (Scalar::F32, 1),
        (Scalar::F64, 5),
        (Scalar::U128, 2),
    ];
    let types: Vec<_> =
        SCALARS.map(Type::from).into_iter().chain(vectors.map(|(scalar, len)| Type::Vector(scalar, len))).collect();
    for target in Target::all() {
        let mut b = support::start("moves", target, [THREADS, 1, 1]);
        let (memories, table, lane) =
            (memories(&mut b), b.table((0..2048).map(|i| i as u8).collect(), 16), b.index(Index::Lane));
        let table = b.offset(table, lane, 16);
        for &ty in &types {
            let mut from = table;
            for to in memories {
                let value = b.load(from, ty);
                b.store(to, value);
                b.emit(Op::Barrier, &[], &[]);
                from = b.offset(to, lane, 16);
            }
        }
        support::emit(&support::lower(b));
    }
}

#[test]
fn every_atomic_compiles_for_every_target() {
    use {AtomicOp::*, Ordering::*, Scalar::*};
    let orderings = [Relaxed, Acquire, Release, AcqRel, SeqCst];
    let scopes = [Scope::Plane, Scope::Block, Scope::Device, Scope::System];
    for (target, mut turn) in Target::all().zip(0_usize..) {
        let mut b = support::start("atomics", target, [THREADS, 1, 1]);
        let memories = memories(&mut b);
        for scalar in [I8, U16, I32, U32, I64, U64, I128, F32, F64] {
            let ops = [Load, Store, Swap, Add, Sub, And, Or, Xor, Min, Max, CompareExchange { failure: Acquire }];
            let mut value = b.load(memories[0], scalar);
            for op in ops.into_iter().take(if scalar.is_float() { 4 } else { ops.len() }) {
                if b.require_atomic(op, scalar).is_err() {
                    continue;
                }
                turn += 1;
                for (memory, scope) in memories.into_iter().zip(scopes.into_iter().cycle().skip(turn % 4)) {
                    let ordering = match (op, orderings[turn % 5]) {
                        (Load, Release | AcqRel) | (Store, Acquire | AcqRel) => SeqCst,
                        (_, ordering) => ordering,
                    };
                    let operands = if op == Load { 0 } else { 1 + usize::from(matches!(op, CompareExchange { .. })) };
                    let doubled = b.binary(Binary::Add, value, value);
                    value =
                        b.atomic(op, ordering, scope, scalar, &[memory, value, doubled][..=operands]).unwrap_or(value);
                }
            }
            b.store(memories[0], value);
        }
        for (ordering, scope) in orderings.into_iter().flat_map(|ordering| scopes.map(|scope| (ordering, scope))) {
            b.emit(Op::Fence(ordering, scope), &[], &[]);
        }
        support::emit(&support::lower(b));
    }
}

#[test]
fn atomics_give_the_old_value_and_leave_the_new_in_every_memory() {
    use AtomicOp::*;
    let exchange = CompareExchange { failure: Ordering::Relaxed };
    // The operation, its operands, and the value that it leaves.
    let steps: [(AtomicOp, &[i64], i64); 12] = [
        (Store, &[12], 12),
        (Add, &[3], 15),
        (Sub, &[20], -5),
        (Max, &[6], 6),
        (Min, &[-9], -9),
        (And, &[30], 22),
        (Or, &[3], 23),
        (Xor, &[6], 17),
        (exchange, &[16, 1], 17),
        (exchange, &[17, 2], 2),
        (Swap, &[-40], -40),
        (Load, &[], -40),
    ];
    for (name, scope) in TWINS.as_flattened().iter().zip([Scope::Device, Scope::System].into_iter().cycle()) {
        let mut b = support::start("atomic_steps", support::target(name), [1; 3]);
        let ([global, mut output], mut expected) = (support::input_and_output(&mut b, Access::Write), Vec::new());
        let memories = [global, b.shared(16, 16), b.local(16, 16)];
        let scalars = [Scalar::I8, Scalar::I64, Scalar::I128].into_iter();
        for scalar in Vec::from_iter(scalars.filter(|&scalar| b.require_atomic(Swap, scalar).is_ok())) {
            let number = |value: i64| Constant::new(scalar, value as u128);
            for memory in memories {
                expected.extend(steps[..steps.len() - 1].iter().map(|step| number(step.2).bits()));
                for (op, operands, _) in steps {
                    let operands = operands.iter().map(|&operand| b.constant(number(operand)));
                    let args: Vec<_> = [memory].into_iter().chain(operands).collect();
                    if let Some(old) = b.atomic(op, Ordering::SeqCst, scope, scalar, &args) {
                        b.store(output, old);
                        output = b.offset_bytes(output, SLOT);
                    }
                }
            }
        }
        assert_eq!(support::run(&support::lower(b), 1, &[0], expected.len()), expected, "{name}");
    }
}

#[test]
fn only_a_kernel_with_a_wide_atomic_asks_for_newer_ptx() {
    for (scalar, version, load) in [(Scalar::U64, "7.0", "global.b64"), (Scalar::U128, "8.4", "b128")] {
        let mut b = support::start("wide_load", support::target("sm_80"), [1; 3]);
        let [input, output] = support::input_and_output(&mut b, Access::Read);
        let value = b.atomic(AtomicOp::Load, Ordering::Acquire, Scope::Device, scalar, &[input]).unwrap();
        b.store(output, value);
        let ptx = support::lower(b).assembly().unwrap();
        assert!(
            ptx.contains(&format!(".version {version}")) && ptx.contains(&format!("ld.acquire.gpu.{load}")),
            "{ptx}"
        );
    }
}

/// Each of a cluster's two blocks of one thread writes its number plus 7, and reads the other's after a meeting.
fn exchange(posts: bool) -> Vec<u128> {
    let mut b = support::start("exchange", support::target("sm_90a"), [1; 3]);
    b.set_cluster(2).unwrap();
    let [_, output] = support::input_and_output(&mut b, Access::Read);
    let (place, block) = (b.shared(16, 16), b.index(Index::Block(Axis::X)));
    let (own, other) = (b.binary_with(Binary::Add, block, 7), b.binary_with(Binary::Xor, block, 1));
    b.store(place, own);
    if posts {
        b.issue(AsyncOp::Post, &[]);
    }
    b.issue(AsyncOp::ClusterMeeting, &[]);
    let theirs = b.emit(Op::Async(AsyncOp::LoadPosted), &[place, other], &[Scalar::U32.into()])[0];
    b.issue(AsyncOp::ClusterMeeting, &[]);
    let slot = b.offset(output, block, SLOT);
    b.store(slot, theirs);
    support::run(&support::lower(b), 2, &[0], 2)
}

#[test]
fn a_posted_number_reaches_the_cluster() {
    assert_eq!(exchange(true), [8, 7]);
}

/// An H100 then reads a stale number now and again.
#[test]
#[should_panic(expected = "race")]
fn a_number_that_is_not_posted_is_a_race() {
    exchange(false);
}
