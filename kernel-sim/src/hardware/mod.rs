//! What the vendors' instructions do, from the vendors' documents. Nothing here is shared with the lowering, so that
//! one mistake cannot pass on both sides.

mod amd;
pub(crate) mod asynchronous;
mod banks;
mod lanes;
pub(crate) mod matrix;
mod number;
pub(crate) mod nvidia;

pub(crate) use lanes::{Lanes, Objection, SharedReader, each_lane};

use crate::sites::{AtomicOp, Ordering, Scope, Space};
use asynchronous::{Action, Operand};
use biplane_ir::target::{AmdFamily, Isa, Target};
use matrix::Model;

/// The bytes that a driver gives a kernel about its launch.
pub(crate) const LAUNCH_CONSTANT_BYTES: usize = 512;

#[derive(Clone, Copy)]
pub(crate) struct Chip {
    pub target: &'static Target,
}

/// A call of an intrinsic.
pub(crate) struct Call<'a> {
    /// Without the types of an overloaded one.
    pub name: &'a str,
    /// Each operand's value, if it is a constant integer.
    pub constants: &'a [Option<u64>],
    /// The registers that each operand takes.
    pub words: &'a [usize],
    pub block: [u32; 3],
}

/// What an intrinsic does.
pub(crate) enum Intrinsic {
    Nothing,
    /// Gives its first operand.
    Identity,
    Constant(u32),
    Register(Register),
    /// Points at this offset in [`Chip::launch_constants`].
    LaunchConstants(u64),
    /// Says whether a generic pointer points into a space.
    PointsInto(Space),
    /// Of an `f32`.
    Approximation(fn(f64) -> f64),
    /// Of the lane's number, and up to two operands.
    OfLane(extern "C" fn(u32, u32, u32) -> u32),
    Fence(Ordering, Scope),
    Exit,
    Plane(PlaneInstruction),
    /// Its operands are the call's.
    Asynchronous(Action),
}

/// Assembly that is an atomic of 16 bytes. Its arguments are the pointer, any expected value, and any new one.
pub(crate) struct WideAtomic {
    pub op: AtomicOp,
    pub ordering: Ordering,
    pub scope: Scope,
}

/// Says where a thread is. These are the first of its registers.
#[derive(Clone, Copy)]
pub(crate) enum Register {
    Thread(usize),
    Block(usize),
    BlockCount(usize),
    Lane,
}

impl Register {
    pub const COUNT: usize = 10;

    pub fn index(self) -> usize {
        match self {
            Self::Thread(axis) => axis,
            Self::Block(axis) => 3 + axis,
            Self::BlockCount(axis) => 6 + axis,
            Self::Lane => 9,
        }
    }
}

type Compute = dyn Fn(&mut Lanes<'_>) -> Result<(), Objection> + Send + Sync;

/// An instruction that runs once all of a plane's live lanes have reached it.
pub(crate) struct PlaneInstruction {
    pub compute: Box<Compute>,
    pub wait: Wait,
    /// Whether the wait orders memory with no fences round it.
    pub fences: bool,
    /// The size and alignment of what a lane reads from shared memory, at its first operand.
    pub shared_read_bytes: Option<u32>,
    /// The asynchronous operation that it stands for.
    pub operation: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    /// One that says nothing about memory.
    None,
    Plane,
    /// Arrives at the block's barrier, and waits there.
    Barrier,
    /// The first half of that.
    Arrive,
    /// The second half.
    Leave,
}

impl PlaneInstruction {
    fn new(compute: impl Fn(&mut Lanes<'_>) -> Result<(), Objection> + Send + Sync + 'static) -> Self {
        Self { compute: Box::new(compute), wait: Wait::None, fences: false, shared_read_bytes: None, operation: None }
    }

    pub fn collective(operation: u32) -> Self {
        Self { operation: Some(operation), ..Self::new(|_| Ok(())) }
    }

    fn waiting(wait: Wait, fences: bool) -> Self {
        Self { wait, fences, ..Self::new(|_| Ok(())) }
    }
}

impl Chip {
    pub fn new(target: &'static Target) -> Self {
        Self { target }
    }

    /// `None` for one that is not modelled, or that this chip lacks.
    pub fn intrinsic(self, call: &Call<'_>) -> Option<Intrinsic> {
        if [".mma.m", ".mfma.", ".wmma."].iter().any(|family| call.name.contains(family)) {
            let mut named = self.matrix_models().into_iter().filter(|model| model.intrinsic == call.name);
            return named.find_map(|model| model.instruction(call)).map(Intrinsic::Plane);
        }
        match self.target.isa {
            Isa::Ptx { capability, .. } => nvidia::intrinsic(capability, call),
            Isa::AmdGpu(family) => amd::intrinsic(family, self.target.plane_width, call),
        }
    }

    fn matrix_models(self) -> Vec<Model> {
        match self.target.isa {
            Isa::Ptx { capability, .. } => nvidia::matrix::models(capability),
            Isa::AmdGpu(family) => amd::matrix::models(family),
        }
    }

    /// What inline assembly with so many results does, if anything, and its other operands. `None` as for an intrinsic.
    pub fn assembly(self, text: &str, results: usize) -> Option<(Option<Action>, Vec<Operand>)> {
        let Isa::Ptx { capability, .. } = self.target.isa else { return None };
        nvidia::ptx::read(capability, text, results)
    }

    /// `None` for other assembly, or if this chip lacks the instruction.
    pub fn wide_atomic(self, text: &str) -> Option<WideAtomic> {
        let Isa::Ptx { capability, .. } = self.target.isa else { return None };
        nvidia::wide::read(capability, text)
    }

    fn is_amd(self) -> bool {
        matches!(self.target.isa, Isa::AmdGpu(_))
    }

    /// LLVM's names for the scopes of atomics and fences.
    pub fn scopes(self) -> &'static [(&'static str, Scope)] {
        if self.is_amd() { amd::SCOPES } else { nvidia::SCOPES }
    }

    pub fn triple(self) -> &'static str {
        if self.is_amd() { amd::TRIPLE } else { nvidia::TRIPLE }
    }

    /// As much of LLVM's data layout as says where things lie.
    pub fn data_layout(self) -> &'static str {
        if self.is_amd() { amd::DATA_LAYOUT } else { nvidia::DATA_LAYOUT }
    }

    /// LLVM's calling convention for kernels.
    pub fn kernel_convention(self) -> u32 {
        if self.is_amd() { amd::KERNEL_CONVENTION } else { nvidia::KERNEL_CONVENTION }
    }

    /// Whether a plane has one program counter, so that lanes in different rounds of a loop never meet.
    pub fn runs_in_lockstep(self) -> bool {
        self.is_amd()
    }

    /// Whether an atomic `f32` addition in global memory flushes subnormals.
    pub fn flushes_atomic_add(self) -> bool {
        matches!(self.target.isa, Isa::Ptx { .. } | Isa::AmdGpu(AmdFamily::Cdna2))
    }

    pub fn launch_constants(self, blocks: [u32; 3], block: [u32; 3]) -> [u8; LAUNCH_CONSTANT_BYTES] {
        let mut bytes = [crate::memory::UNWRITTEN; LAUNCH_CONSTANT_BYTES];
        if self.is_amd() {
            amd::describe_launch(&mut bytes, blocks, block);
        }
        bytes
    }
}

fn axis(name: &str) -> Option<usize> {
    ["x", "y", "z"].iter().position(|&known| known == name)
}

/// Zero for what would be a subnormal `f32`.
pub(crate) fn flush(x: f64) -> f64 {
    if (x as f32).is_subnormal() { 0f64.copysign(x) } else { x }
}

/// An approximation that flushes subnormal operands and results.
fn flushing(x: f64, function: fn(f64) -> f64) -> f64 {
    flush(function(flush(x)))
}

fn reciprocal_root(x: f64) -> f64 {
    x.sqrt().recip()
}
