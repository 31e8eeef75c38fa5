//! Barriers for part of a block, and for copies: what producer and consumer planes are built from.

use crate::{
    block,
    cluster::Cluster,
    comptime::value,
    device,
    intrinsic::{issue, only_in_kernels},
    plane,
};
use biplane_front::{
    Flow, Intrinsic,
    shape::{Form, Known, Shape, Shapes},
};
use biplane_ir::{
    Binary, Scalar, Type, Value,
    asynchronous::{AsyncOp, PHASE_BARRIER_BYTES},
};

/// A phase counts fewer arrivals, and fewer bytes, than this.
const PHASE_LIMIT: usize = 1 << 20;
/// Named barriers, but for the block's own.
const NAMES: usize = 15;

/// A barrier in shared memory (`mbarrier`) that goes through phases. A phase ends once it has had its arrivals, and all
/// the bytes that they expect. This is a handle.
#[derive(Clone, Copy, Debug)]
pub struct Barrier(());

/// `COUNT` barriers, of which a kernel can pick one as it runs.
#[derive(Clone, Copy, Debug)]
pub struct Barriers<const COUNT: usize>(());

fn handle<H>() -> Option<Shape> {
    Some(Shape::new::<H>(Form::Registers(|_| Ok(vec![Type::Pointer])), |_| (0, Vec::new())))
}

impl Known for Barrier {
    fn shape(_: &mut Shapes) -> Option<Shape> {
        handle::<Self>()
    }
}

impl<const COUNT: usize> Known for Barriers<COUNT> {
    fn shape(_: &mut Shapes) -> Option<Shape> {
        handle::<Self>()
    }
}

/// Issues an instruction on the first argument, and the second as a `u32`.
fn with_number(call: &mut Intrinsic<'_>, op: AsyncOp) -> Flow<Vec<Value>> {
    let ([barrier, number], b) = ([0, 1].map(|position| call.value(position)), call.builder());
    let number = b.convert(number, Scalar::U32);
    b.issue(op, &[barrier, number]);
    Ok(Vec::new())
}

fn lower_arrive(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
    let barrier = call.value(0);
    call.builder().issue(AsyncOp::Arrive, &[barrier]);
    Ok(Vec::new())
}

fn lower_reserve(call: &mut Intrinsic<'_>, count: usize) -> Flow<Vec<Value>> {
    let b = call.builder();
    Ok(vec![b.shared(PHASE_BARRIER_BYTES.saturating_mul(b.size(count)? as u64), 8)])
}

fn lower_pick(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
    let (first, index) = (call.value(0), call.value(1));
    Ok(vec![call.builder().offset(first, index, PHASE_BARRIER_BYTES)])
}

#[device]
#[allow(unused_variables)]
impl Barrier {
    /// Arrives. What this thread did before comes before what those do who see the phase end.
    #[device(lower = lower_arrive)]
    pub fn arrive(self) {
        only_in_kernels("Barrier::arrive")
    }

    /// Arrives, and makes the phase wait for so many more bytes of copies.
    pub fn arrive_expecting(self, bytes: usize) {
        assert!(bytes < PHASE_LIMIT, "a phase cannot expect {} bytes", bytes);
        self.expect(bytes);
    }

    /// Arrives at this barrier of the cluster's block `rank % BLOCKS`, with the same effect as
    /// [`arrive`](Self::arrive).
    pub fn arrive_in<const BLOCKS: usize>(self, cluster: Cluster<BLOCKS>, rank: usize) {
        self.arrive_at(rank % value::<BLOCKS>());
    }

    /// Waits for the end of a phase, counting from 0. Only the number's lowest bit counts, so it must be the current
    /// phase or the one before; at first, phase 1 stands for the one before.
    pub fn wait(self, phase: usize) {
        self.wait_for_parity(phase % 2);
    }

    #[device(lower = |call| with_number(call, AsyncOp::InitBarrier))]
    fn init(self, arrivals: usize) {
        only_in_kernels("Barriers::new")
    }

    #[device(lower = |call| with_number(call, AsyncOp::Expect { arrives: true }))]
    fn expect(self, bytes: usize) {
        only_in_kernels("Barrier::arrive_expecting")
    }

    #[device(lower = |call| with_number(call, AsyncOp::ArriveAt { publishes: true }))]
    fn arrive_at(self, rank: usize) {
        only_in_kernels("Barrier::arrive_in")
    }

    /// Says only that this thread has done reading, which costs less.
    #[device(lower = |call| with_number(call, AsyncOp::ArriveAt { publishes: false }))]
    fn release_at(self, rank: usize) {
        only_in_kernels("Ring::release")
    }

    #[device(lower = |call| with_number(call, AsyncOp::WaitPhase))]
    fn wait_for_parity(self, parity: usize) {
        only_in_kernels("Barrier::wait")
    }
}

#[device]
#[allow(unused_variables)]
impl<const COUNT: usize> Barriers<COUNT> {
    /// Barriers whose phases each take so many arrivals. Every thread of the block, or of the cluster, must reach this.
    pub fn new(arrivals: usize) -> Self {
        let barriers = Self::reserve();
        barriers.init(arrivals);
        barriers
    }

    /// One of them.
    pub fn at(self, index: usize) -> Barrier {
        assert!(index < value::<COUNT>(), "there is no barrier {} among {}", index, value::<COUNT>());
        self.pick(index)
    }

    #[device(lower = |call| lower_reserve(call, COUNT))]
    pub(crate) fn reserve() -> Self {
        only_in_kernels("Barriers::new")
    }

    pub(crate) fn init(self, arrivals: usize) {
        self.set_up(arrivals);
        publish();
    }

    fn set_up(self, arrivals: usize) {
        assert!(arrivals > 0 && arrivals < PHASE_LIMIT, "a phase cannot take {} arrivals", arrivals);
        if block::thread() == 0 {
            for index in 0..value::<COUNT>() {
                self.pick(index).init(arrivals);
            }
        }
    }

    #[device(lower = lower_pick)]
    fn pick(self, index: usize) -> Barrier {
        only_in_kernels("Barriers::at")
    }
}

#[device(lower = |call| issue(call, AsyncOp::PublishBarriers))]
fn publish() {
    only_in_kernels("Barriers::new")
}

/// A place on a round of stages.
#[device]
#[derive(Clone, Copy)]
pub(crate) struct Turn<const STAGES: usize> {
    stage: u32,
    lap: u32,
}

#[device]
impl<const STAGES: usize> Turn<STAGES> {
    pub(crate) fn first() -> Self {
        Self { stage: 0, lap: 0 }
    }

    pub(crate) fn stage(self) -> usize {
        self.stage.min(value::<STAGES>() as u32 - 1) as usize
    }

    /// Whether it has been round an odd number of times, as 0 or 1.
    pub(crate) fn lap(self) -> usize {
        self.lap as usize
    }

    pub(crate) fn advance(&mut self) {
        let wraps = self.stage + 1 >= value::<STAGES>() as u32;
        self.stage = if wraps { 0 } else { self.stage + 1 };
        self.lap ^= wraps as u32;
    }

    fn advance_by(&mut self, count: usize) {
        let stages = value::<STAGES>() as u32;
        let ahead = self.stage + (count % (2 * value::<STAGES>())) as u32;
        self.stage = ahead % stages;
        self.lap ^= ahead / stages % 2;
    }
}

/// Hands `STAGES` stages from one producing thread to consuming planes, and back. Each thread's copy keeps its own
/// place, so a thread has one of the two roles.
///
/// With `BLOCKS` above 1, a stage is free once the consumers of the whole cluster have released it, as
/// [`multicast`](crate::tma::multicast) needs.
#[device]
#[derive(Clone, Copy)]
pub struct Ring<const STAGES: usize, const BLOCKS: usize> {
    full: Barriers<STAGES>,
    free: Barriers<STAGES>,
    turn: Turn<STAGES>,
}

#[device]
impl<const STAGES: usize, const BLOCKS: usize> Ring<STAGES, BLOCKS> {
    /// For so many consuming planes in each block. Every thread of the block must reach this.
    pub fn new(consumers: usize) -> Self {
        Self::with_fillers(consumers, 0)
    }

    /// The same, where so many planes also [`fill`](Self::fill) a part of each stage themselves.
    pub fn with_fillers(consumers: usize, fillers: usize) -> Self {
        let (full, free) = (Barriers::<STAGES>::reserve(), Barriers::<STAGES>::reserve());
        full.set_up(1 + fillers);
        free.init(consumers * value::<BLOCKS>());
        Self { full, free, turn: Turn::<STAGES>::first() }
    }

    /// Waits until the next stage is free. Gives it, and the barrier for the copies that bring it `bytes`.
    pub fn produce(&mut self, bytes: usize) -> (usize, Barrier) {
        let stage = self.claim();
        (stage, self.expect(stage, bytes))
    }

    /// The first half of [`produce`](Self::produce), which every thread that fills calls.
    pub fn claim(&mut self) -> usize {
        let stage = self.turn.stage();
        self.free.at(stage).wait(self.turn.lap() + 1);
        self.turn.advance();
        stage
    }

    /// Its second half, which one thread calls for each stage, even with no bytes.
    pub fn expect(self, stage: usize, bytes: usize) -> Barrier {
        let barrier = self.full.at(stage % value::<STAGES>());
        barrier.arrive_expecting(bytes);
        barrier
    }

    /// Says that this plane has written its part of a stage.
    pub fn fill(self, stage: usize) {
        let barrier = self.full.at(stage % value::<STAGES>());
        plane::sync();
        if plane::lane() == 0 {
            barrier.arrive();
        }
    }

    /// Passes over stages that other planes consume. This one may consume again only once they have had them.
    pub fn skip(&mut self, stages: usize) {
        self.turn.advance_by(stages);
    }

    /// Waits until the next stage is full, and gives it.
    pub fn consume(&mut self) -> usize {
        let stage = self.turn.stage();
        self.full.at(stage).wait(self.turn.lap());
        self.turn.advance();
        stage
    }

    /// Says that this plane has done with a stage. Other blocks need not see its writes for that.
    pub fn release(self, stage: usize) {
        let barrier = self.free.at(stage % value::<STAGES>());
        plane::sync();
        if plane::lane() < value::<BLOCKS>() {
            if value::<BLOCKS>() > 1 {
                Cluster::<BLOCKS>::join();
                barrier.release_at(plane::lane());
            } else {
                barrier.arrive();
            }
        }
    }
}

fn lower_named(call: &mut Intrinsic<'_>, threads: u32, waits: bool) -> Flow<Vec<Value>> {
    let (name, b) = (call.value(0), call.builder());
    let (width, block) = (b.kernel().target.plane_width, b.kernel().geometry.threads());
    if !threads.is_multiple_of(width) || !(1..=block).contains(&threads) {
        return call
            .refuse(format!("a barrier counts whole planes of the block's {block} threads, and so not {threads}"));
    }
    let name = b.binary_with(Binary::Rem, name, NAMES as u128);
    let name = b.convert(name, Scalar::U32);
    let number = b.binary_with(Binary::Add, name, 1);
    b.issue(AsyncOp::NamedBarrier { threads, waits }, &[number]);
    Ok(Vec::new())
}

/// Waits until `THREADS` threads have reached the barrier `name % 15`, and makes what each wrote visible to the others.
/// Whole planes call it.
#[device(lower = |call| lower_named(call, THREADS, true))]
#[allow(unused_variables)]
pub fn sync<const THREADS: u32>(name: usize) {
    only_in_kernels("barrier::sync")
}

/// As [`sync`], without waiting.
#[device(lower = |call| lower_named(call, THREADS, false))]
#[allow(unused_variables)]
pub fn arrive<const THREADS: u32>(name: usize) {
    only_in_kernels("barrier::arrive")
}
