//! NVIDIA's side of the lowering.

mod asynchronous;
mod matrix;
mod plane;
mod wide;

use crate::{
    Object,
    atomic::{self, Update, Wide},
    emitter::{Emitter, Val},
    error::Result,
    vendor::{Issue, Vendor},
};
use biplane_ir::{Axis, Kernel, Ordering, Scope, Unary, target::MatrixInstruction};
use inkwell::{attributes::AttributeLoc, llvm_sys::LLVMCallConv, targets::FileType, values::FunctionValue};
use std::ops::RangeInclusive;

pub(crate) struct Nvptx {
    pub capability: u32,
}

impl Vendor for Nvptx {
    fn triple(&self) -> &'static str {
        "nvptx64-nvidia-cuda"
    }

    /// The oldest PTX that has the chip and the kernel's instructions, because a driver refuses any newer than itself.
    fn features(&self, calls: &dyn Fn(&str) -> bool) -> String {
        let version = match self.capability {
            ..80 => 65,
            80..86 => 70,
            86..89 => 71,
            89 => 78,
            90..100 => 80,
            100..120 => 86,
            120.. => 87,
        };
        let for_types = if calls(".row.col.f32.e") || calls(wide::MARK) { 84 } else { 0 };
        format!("+ptx{}", for_types.max(version))
    }

    fn comments_assembly(&self) -> bool {
        false
    }

    /// Any fuller kind marks the PTX for debugging, which turns off the driver's optimiser.
    fn line_table(&self) -> &'static str {
        "DebugDirectivesOnly"
    }

    fn declare_kernel<'c>(&self, e: &Emitter<'c>, function: FunctionValue<'c>, kernel: &Kernel) {
        let [x, y, z] = kernel.geometry.block;
        asynchronous::declare(e, function, kernel);
        function.set_call_conventions(LLVMCallConv::LLVMPTXKernelCallConv as u32);
        function.add_attribute(
            AttributeLoc::Function,
            e.context.create_string_attribute("nvvm.reqntid", &format!("{x},{y},{z}")),
        );
        if kernel.register_limit.is_some() {
            // This takes the place of the limit that the block's size sets.
            let limit = e.context.create_string_attribute("nvvm.maxnreg", &kernel.starting_registers().to_string());
            function.add_attribute(AttributeLoc::Function, limit);
        }
    }

    fn thread<'c>(&self, e: &Emitter<'c>, axis: Axis, range: RangeInclusive<u32>) -> Val<'c> {
        e.call_in_range(&format!("llvm.nvvm.read.ptx.sreg.tid.{axis}"), &[], range)
    }

    fn block<'c>(&self, e: &Emitter<'c>, axis: Axis, range: RangeInclusive<u32>) -> Val<'c> {
        e.call_in_range(&format!("llvm.nvvm.read.ptx.sreg.ctaid.{axis}"), &[], range)
    }

    fn block_count<'c>(&self, e: &Emitter<'c>, axis: Axis, range: RangeInclusive<u32>) -> Val<'c> {
        e.call_in_range(&format!("llvm.nvvm.read.ptx.sreg.nctaid.{axis}"), &[], range)
    }

    fn approximate<'c>(&self, e: &Emitter<'c>, op: Unary, a: Val<'c>) -> Option<Val<'c>> {
        let name = match op {
            Unary::FastExp2 => "llvm.nvvm.ex2.approx.ftz.f32",
            Unary::FastLog2 => "llvm.nvvm.lg2.approx.ftz.f",
            Unary::FastRecip => "llvm.nvvm.rcp.approx.ftz.f",
            Unary::FastRsqrt => "llvm.nvvm.rsqrt.approx.ftz.f",
            Unary::FastSin => "llvm.nvvm.sin.approx.ftz.f",
            Unary::FastCos => "llvm.nvvm.cos.approx.ftz.f",
            _ => return None,
        };
        Some(e.call(name, a.get_type(), &[a]))
    }

    fn scope(&self, scope: Scope) -> &'static str {
        match scope {
            Scope::Plane | Scope::Block => "block",
            Scope::Device => "device",
            Scope::System => "",
        }
    }

    fn is_local<'c>(&self, e: &Emitter<'c>, pointer: Val<'c>) -> Val<'c> {
        e.call("llvm.nvvm.isspacep.local", e.int_type(1), &[pointer])
    }

    /// LLVM 22 drops the ordering and scope of an `atomicrmw`, which leaves it relaxed and for the device. So fences
    /// order it, and the system's scope takes a `cmpxchg`, which keeps both.
    fn update<'c>(&self, e: &Emitter<'c>, update: Update<'c>, scope: Scope) -> Val<'c> {
        let (before, after) = match update.ordering {
            Ordering::AcqRel => (Ordering::Release, Ordering::Acquire),
            Ordering::SeqCst => (Ordering::SeqCst, Ordering::Acquire),
            Ordering::Release => (Ordering::Release, Ordering::Relaxed),
            other => (Ordering::Relaxed, other),
        };
        let (relaxed, name) = (Update { ordering: Ordering::Relaxed, ..update }, self.scope(scope));
        atomic::fence(e, before, name);
        let old = if scope == Scope::System { relaxed.retry_loop(e, name) } else { relaxed.instruction(e, name) };
        atomic::fence(e, after, name);
        old
    }

    fn wide_atomic<'c>(&self, e: &Emitter<'c>, wide: Wide<'_, 'c>) -> Option<Val<'c>> {
        wide::atomic(self, e, wide)
    }

    fn barrier(&self, e: &Emitter<'_>) {
        e.call_void("llvm.nvvm.barrier.cta.sync.aligned.all", &[e.constant(0_u32)]);
    }

    fn multiply_accumulate<'c>(
        &self,
        e: &Emitter<'c>,
        instruction: &MatrixInstruction,
        operands: [Val<'c>; 3],
    ) -> Val<'c> {
        matrix::multiply_accumulate(e, instruction, operands)
    }

    fn load_matrices<'c>(&self, e: &Emitter<'c>, row: Val<'c>, count: u32, transposed: bool) -> Option<Vec<Val<'c>>> {
        Some(matrix::load(e, row, count, transposed))
    }

    fn register_class(&self, ty: biplane_ir::Type) -> &'static str {
        match (ty.bytes(), ty.scalar().is_some_and(|scalar| scalar.is_float())) {
            (2, _) => "h",
            (4, false) => "r",
            (4, true) => "f",
            (_, false) => "l",
            (_, true) => "d",
        }
    }

    fn issue<'c>(&self, e: &Emitter<'c>, issue: &Issue<'_, 'c>) -> Vec<Val<'c>> {
        asynchronous::issue(self, e, issue)
    }

    fn object(&self, generate: &dyn Fn(FileType) -> Result<Vec<u8>>) -> Result<Object> {
        Ok(Object { bytes: generate(FileType::Assembly)?, extension: "ptx" })
    }
}
