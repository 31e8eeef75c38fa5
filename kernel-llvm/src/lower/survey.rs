//! What the lowering must know of a whole kernel before it starts.

use biplane_ir::{
    Access, AtomicOp, Binary, Inst, Kernel, Label, Op, ParamKind, PlaneOp, Prepared, Pure, Source, Type, Unroll, Value,
    asynchronous::AsyncOp, contains, walk,
};
use std::collections::{HashMap, HashSet};

/// A local array of more bytes than this cannot stay in registers, so unrolling for it gains nothing.
const REGISTER_BYTES: u64 = 1024;

/// The allocation that a pointer is known to derive from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Root {
    Unknown,
    Buffer(u32, Access),
    Table,
    Shared,
    SmallLocal,
}

pub(super) struct Survey {
    /// By [`Value::index`].
    roots: Vec<Root>,
    /// By [`Value::index`]: whether the value can affect an address, a branch or a divisor.
    steers: Vec<bool>,
    /// The position of the parameter that faults are written to.
    report: u32,
    /// The block that faulting threads leave.
    fault_exit: Option<Label>,
    /// The user's writable buffers, if threads may pass values through them, and those that an atomic load may read;
    /// all, if earlier launches may write them.
    shared_buffers: Vec<u32>,
    unrolled: HashSet<Label>,
    has_locals: bool,
    loads_directly: bool,
}

impl Survey {
    pub fn of(kernel: &Prepared) -> Self {
        let (inputs, report) = (Inputs::of(kernel), kernel.params.len().saturating_sub(2) as u32);
        let mut survey = Self {
            roots: roots(kernel),
            steers: inputs.behind(steering_operands(kernel), |_| true),
            report,
            fault_exit: None,
            shared_buffers: Vec::new(),
            unrolled: HashSet::new(),
            loads_directly: contains(&kernel.body, &|inst| matches!(inst.op, Op::Async(AsyncOp::DirectLoad { .. }))),
            has_locals: contains(&kernel.body, &|inst| matches!(inst.op, Op::Local { .. })),
        };
        survey.fault_exit = survey.find_fault_exit(kernel);
        survey.unrolled = survey.find_unrolled(kernel, &inputs);
        if kernel.early_reads().is_some() {
            // A load from a `noalias` buffer could move up past the wait, in LLVM or in the assembler.
            let is_buffer = |&position: &u32| matches!(kernel.params[position as usize].kind, ParamKind::Buffer(_));
            survey.shared_buffers = (0..report).filter(is_buffer).collect();
        } else if contains(&kernel.body, &|inst| survey.synchronizes(inst)) {
            let writable = |&position: &u32| kernel.params[position as usize].kind == ParamKind::Buffer(Access::Write);
            let polled = survey.find_polled(kernel);
            survey.shared_buffers =
                (0..report).filter(|position| writable(position) || polled.contains(position)).collect();
        }
        survey
    }

    /// Whether a buffer can be `noalias`, which lets LLVM carry its contents across barriers and fences.
    pub fn is_exclusive(&self, param: u32) -> bool {
        param != self.report && !self.shared_buffers.contains(&param)
    }

    pub fn shared_buffers(&self) -> &[u32] {
        &self.shared_buffers
    }

    /// The parameter that a pointer derives from, if that is plain.
    pub fn buffer(&self, pointer: Value) -> Option<u32> {
        if let Root::Buffer(param, _) = self.roots[pointer.index()] { Some(param) } else { None }
    }

    /// Whether this reads shared memory while direct loads fill other parts of it. A barrier lies between one and a read
    /// of what it wrote.
    pub fn overlaps_direct_loads(&self, inst: &Inst) -> bool {
        self.loads_directly && matches!(inst.op, Op::Load { .. }) && self.roots[inst.args[0].index()] == Root::Shared
    }

    pub fn may_be_local(&self, pointer: Value) -> bool {
        self.has_locals && matches!(self.roots[pointer.index()], Root::Unknown | Root::SmallLocal)
    }

    /// Whether an instruction may read an undefined value that safety depends on.
    pub fn must_freeze(&self, read: &Inst) -> bool {
        let constant = matches!(self.roots[read.args[0].index()], Root::Buffer(_, Access::Read) | Root::Table);
        !constant && read.results.iter().any(|result| self.steers[result.index()])
    }

    /// Whether this arm of a branch is there only for faults.
    pub fn is_cold(&self, arm: &[Inst]) -> bool {
        // Checks that were merged or taken out of a loop run one by one in arms that do nothing else.
        let is_dry_run = |inst: &Inst| matches!(inst.op, Op::Loop { unroll: Unroll::Never, .. });
        arm.iter().any(|inst| match &inst.op {
            Op::Break(label) => Some(*label) == self.fault_exit,
            Op::Block { body, .. } => body.iter().any(is_dry_run),
            op => matches!(op, Op::Unreachable) || is_dry_run(inst),
        })
    }

    pub fn wants_unrolling(&self, label: Label) -> bool {
        self.unrolled.contains(&label)
    }

    fn reports(&self, inst: &Inst) -> bool {
        let writes =
            matches!(inst.op, Op::Store { .. }) || matches!(inst.op, Op::Atomic(op, ..) if op != AtomicOp::Load);
        writes && self.buffer(inst.args[0]) == Some(self.report)
    }

    fn synchronizes(&self, inst: &Inst) -> bool {
        match inst.op {
            Op::Async(AsyncOp::Prefetch | AsyncOp::AdmitLater | AsyncOp::AwaitEarlier) => false,
            Op::Barrier | Op::Fence(..) | Op::Async(_) | Op::Plane(PlaneOp::Sync) => true,
            Op::Assembly(ref assembly) => !assembly.pure,
            Op::Atomic(..) => self.buffer(inst.args[0]) != Some(self.report),
            _ => false,
        }
    }

    /// The read-only buffers that an atomic load may read. LLVM takes each load from a `noalias readonly` buffer for one
    /// by way of NVIDIA's read-only cache, and crashes on an atomic one.
    fn find_polled(&self, kernel: &Kernel) -> HashSet<u32> {
        let (mut polled, mut escaped, mut is_blind) = (HashSet::new(), HashSet::new(), false);
        walk(&kernel.body, &mut |inst| match inst.op {
            Op::Atomic(AtomicOp::Load, ..) => {
                polled.extend(self.buffer(inst.args[0]));
                is_blind |= self.roots[inst.args[0].index()] == Root::Unknown;
            }
            Op::Load { .. } | Op::Pure(Pure::Offset { .. }, _) | Op::Async(_) => {}
            _ => escaped.extend(inst.args.iter().filter_map(|&arg| self.buffer(arg))),
        });
        if is_blind { &polled | &escaped } else { polled }
    }

    fn find_fault_exit(&self, kernel: &Kernel) -> Option<Label> {
        let outer = kernel.body.iter().position(|inst| matches!(inst.op, Op::Block { .. }))?;
        kernel.body[outer].op.label().filter(|_| contains(&kernel.body[outer + 1..], &|inst| self.reports(inst)))
    }

    /// The loops that must go, and those whose counters index a local array, which would otherwise stay in memory.
    fn find_unrolled(&self, kernel: &Kernel, inputs: &Inputs) -> HashSet<Label> {
        let mut indices = Vec::new();
        walk(&kernel.body, &mut |inst| {
            if matches!(inst.op, Op::Pure(Pure::Offset { .. }, _))
                && self.roots[inst.args[0].index()] == Root::SmallLocal
            {
                indices.push(inst.args[1]);
            }
        });
        let mut loaded = HashSet::new();
        walk(&kernel.body, &mut |inst| {
            if matches!(inst.op, Op::Load { .. } | Op::Atomic(..)) && self.roots[inst.args[0].index()] != Root::Table {
                loaded.extend(inst.results.iter().copied());
            }
        });
        // No unrolling makes a constant of what was loaded.
        let indexes = inputs.behind(indices, |value| !loaded.contains(&value));
        let mut unrolled = HashSet::new();
        walk(&kernel.body, &mut |inst| {
            if let Op::Loop { label, params, unroll, .. } = &inst.op
                && (*unroll == Unroll::Full || params.iter().any(|param| indexes[param.index()]))
            {
                unrolled.insert(*label);
            }
        });
        unrolled
    }
}

fn roots(kernel: &Kernel) -> Vec<Root> {
    let mut roots = vec![Root::Unknown; kernel.value_count()];
    walk(&kernel.body, &mut |inst| {
        for &arg in inst.args.iter().filter(|&&arg| kernel.ty(arg) == Type::Pointer) {
            match kernel.source(arg) {
                Source::Param(position) if let ParamKind::Buffer(access) = kernel.params[position as usize].kind => {
                    roots[arg.index()] = Root::Buffer(position, access);
                }
                Source::Table { .. } => roots[arg.index()] = Root::Table,
                Source::Shared { .. } => roots[arg.index()] = Root::Shared,
                _ => {}
            }
        }
        match inst.op {
            Op::Local { bytes, .. } if bytes <= REGISTER_BYTES => roots[inst.results[0].index()] = Root::SmallLocal,
            Op::Pure(Pure::Offset { .. }, _) => roots[inst.results[0].index()] = roots[inst.args[0].index()],
            _ => {}
        }
    });
    roots
}

/// The operands for which an undefined value would be undefined behaviour.
fn steering_operands(kernel: &Kernel) -> Vec<Value> {
    let mut operands = Vec::new();
    walk(&kernel.body, &mut |inst| match inst.op {
        // A pointer is made definite before it is stored, because freezing it later would hide its address space.
        Op::Store { .. } if kernel.ty(inst.args[1]) == Type::Pointer => operands.extend(&inst.args),
        Op::Load { .. } | Op::Store { .. } | Op::Atomic(..) | Op::LoadMatrices { .. } | Op::If { .. } => {
            operands.push(inst.args[0])
        }
        Op::Pure(Pure::Binary(Binary::Div | Binary::Rem), _)
            if kernel.ty(inst.args[0]).scalar().is_some_and(|scalar| scalar.is_int()) =>
        {
            operands.extend(&inst.args);
        }
        Op::Async(AsyncOp::GroupFence | AsyncOp::WaitProducts { .. }) => {}
        Op::Async(AsyncOp::GroupProduct { .. } | AsyncOp::StoreMatrices) => {
            operands.extend(inst.args.iter().filter(|&&arg| kernel.ty(arg) == Type::Pointer));
        }
        Op::Async(_) => operands.extend(&inst.args),
        // Who takes part, and which lane a shuffle reads.
        Op::Plane(_) => operands.extend(inst.args.iter().step_by(2)),
        _ => {}
    });
    operands
}

/// For each value, by [`Value::index`], those that it is computed or copied from.
struct Inputs(Vec<Vec<Value>>);

impl Inputs {
    fn of(kernel: &Kernel) -> Self {
        let mut inputs = vec![Vec::new(); kernel.value_count()];
        let mut constructs = HashMap::new();
        walk(&kernel.body, &mut |inst| {
            constructs.extend(inst.op.label().map(|label| (label, inst)));
            let construct = inst.op.jump_target().and_then(|label| constructs.get(&label));
            let copies = match (&inst.op, construct.map(|construct| (&construct.op, &construct.results))) {
                (Op::Loop { params, .. }, _) | (Op::Continue(_), Some((Op::Loop { params, .. }, _))) => params,
                (Op::Break(_), Some((_, results))) => results,
                _ => return inst.results.iter().for_each(|result| inputs[result.index()].extend(&inst.args)),
            };
            copies.iter().zip(&inst.args).for_each(|(copy, &arg)| inputs[copy.index()].push(arg));
        });
        Self(inputs)
    }

    /// Marks the values, and all that they come from by way of values that are `passable`.
    fn behind(&self, mut pending: Vec<Value>, passable: impl Fn(Value) -> bool) -> Vec<bool> {
        let mut marked = vec![false; self.0.len()];
        while let Some(value) = pending.pop() {
            if !std::mem::replace(&mut marked[value.index()], true) && passable(value) {
                pending.extend(&self.0[value.index()]);
            }
        }
        marked
    }
}
