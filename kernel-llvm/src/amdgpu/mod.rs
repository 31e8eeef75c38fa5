//! AMD's side of the lowering.

mod asynchronous;
mod defects;
mod linker;
mod matrix;
mod node;
mod plane;

use crate::{
    Object,
    atomic::{self, Update},
    emitter::{Emitter, Val},
    error::Result,
    vendor::{Issue, Vendor},
};
use biplane_ir::{
    Axis, Kernel, Ordering, Scope, Unary,
    target::{AmdFamily, MatrixInstruction},
};
use inkwell::{
    attributes::AttributeLoc,
    llvm_sys::{LLVMCallConv, core},
    module::FlagBehavior,
    targets::FileType,
    values::{AsValueRef, BasicValue, FunctionValue, InstructionOpcode as Opcode},
};
use std::ops::RangeInclusive;

const CONSTANT_SPACE: u16 = 4;
/// Version 5, which every ROCm that has these chips loads.
const CODE_OBJECT_VERSION: u32 = 500;
/// The operand of CDNA's `s_waitcnt vmcnt(0)`. The other counters' fields are full, so they are not waited for.
const VECTOR_MEMORY_DONE: u32 = 0x0f70;

pub(crate) struct Amdgpu {
    pub family: AmdFamily,
}

impl Amdgpu {
    /// Whether this may start a write-back of the L2 cache, which the chip's other dies and the host cannot see into.
    fn writes_back(&self, ordering: Ordering, scope: Scope) -> bool {
        self.family.is_cdna() && scope >= Scope::Device && !matches!(ordering, Ordering::Relaxed | Ordering::Acquire)
    }

    /// Runs an instruction that waits for a scope's threads, but orders no memory by itself.
    fn meet(&self, e: &Emitter<'_>, instruction: &str, scope: Scope) {
        atomic::fence(e, Ordering::Release, self.scope(scope));
        e.call_void(instruction, &[]);
        atomic::fence(e, Ordering::Acquire, self.scope(scope));
    }
}

impl Vendor for Amdgpu {
    fn triple(&self) -> &'static str {
        "amdgcn-amd-amdhsa"
    }

    fn features(&self, _: &dyn Fn(&str) -> bool) -> String {
        if self.family.is_cdna() { "+wavefrontsize64" } else { "+wavefrontsize32" }.into()
    }

    fn comments_assembly(&self) -> bool {
        true
    }

    /// Pairs float operations into packed instructions.
    fn function_passes(&self) -> &'static [&'static str] {
        &["slp-vectorizer"]
    }

    /// Finds the registers and hidden arguments that a kernel can do without.
    fn module_passes(&self) -> &'static [&'static str] {
        &["amdgpu-attributor"]
    }

    fn declare_kernel<'c>(&self, e: &Emitter<'c>, function: FunctionValue<'c>, kernel: &Kernel) {
        e.module.add_basic_value_flag(
            "amdhsa_code_object_version",
            FlagBehavior::Error,
            e.constant(CODE_OBJECT_VERSION),
        );
        function.set_call_conventions(LLVMCallConv::LLVMAMDGPUKERNELCallConv as u32);
        let threads = kernel.geometry.threads();
        for (key, value) in
            [("amdgpu-flat-work-group-size", &*format!("{threads},{threads}")), ("uniform-work-group-size", "true")]
        {
            function.add_attribute(AttributeLoc::Function, e.context.create_string_attribute(key, value));
        }
        if let Some(limit) = kernel.register_limit {
            // LLVM takes the planes that are to share a SIMD's registers. Some RDNA chips have half as many again.
            let (registers, most) = if self.family.is_cdna() { (512, 8) } else { (1024, 16) };
            let planes = (registers / limit).min(most).to_string();
            function.add_attribute(
                AttributeLoc::Function,
                e.context.create_string_attribute("amdgpu-waves-per-eu", &planes),
            );
        }
        let block = e.context.metadata_node(&kernel.geometry.block.map(|size| e.constant(size).into()));
        let kind = e.context.get_kind_id("reqd_work_group_size");
        // SAFETY: a function is a global object, and the metadata is a node.
        unsafe {
            core::LLVMGlobalSetMetadata(function.as_value_ref(), kind, core::LLVMValueAsMetadata(block.as_value_ref()))
        };
    }

    fn thread<'c>(&self, e: &Emitter<'c>, axis: Axis, range: RangeInclusive<u32>) -> Val<'c> {
        e.call_in_range(&format!("llvm.amdgcn.workitem.id.{axis}"), &[], range)
    }

    fn block<'c>(&self, e: &Emitter<'c>, axis: Axis, range: RangeInclusive<u32>) -> Val<'c> {
        e.call_in_range(&format!("llvm.amdgcn.workgroup.id.{axis}"), &[], range)
    }

    /// The three counts are the first of the hidden arguments, which the driver appends.
    fn block_count<'c>(&self, e: &Emitter<'c>, axis: Axis, range: RangeInclusive<u32>) -> Val<'c> {
        let hidden = e.call("llvm.amdgcn.implicitarg.ptr", e.pointer_type(CONSTANT_SPACE), &[]);
        let (ty, address) = (e.int_type(32), e.offset(hidden, e.constant(axis as u64), 4, false));
        let count = e.value(ty, e.builder.build_load(ty, address.into_pointer_value(), ""));
        e.annotate(count, "range", &[*range.start(), range.end() + 1].map(|bound| e.constant(bound).into()));
        e.annotate(count, "invariant.load", &[]);
        count
    }

    fn uniform<'c>(&self, e: &Emitter<'c>, value: Val<'c>, range: RangeInclusive<u32>) -> Val<'c> {
        e.call_in_range("llvm.amdgcn.readfirstlane.i32", &[value], range)
    }

    fn approximate<'c>(&self, e: &Emitter<'c>, op: Unary, a: Val<'c>) -> Option<Val<'c>> {
        let turns = || e.binary(Opcode::FMul, a, e.constant(0.5 * std::f32::consts::FRAC_1_PI));
        let (name, a) = match op {
            Unary::FastExp2 => ("llvm.amdgcn.exp2", a),
            Unary::FastLog2 => ("llvm.amdgcn.log", a),
            Unary::FastRecip => ("llvm.amdgcn.rcp", a),
            Unary::FastRsqrt => ("llvm.amdgcn.rsq", a),
            Unary::FastSin => ("llvm.amdgcn.sin", turns()),
            Unary::FastCos => ("llvm.amdgcn.cos", turns()),
            _ => return None,
        };
        Some(e.call_overloaded(name, &[a]))
    }

    fn scope(&self, scope: Scope) -> &'static str {
        match scope {
            Scope::Plane => "wavefront",
            Scope::Block => "workgroup",
            Scope::Device => "agent",
            Scope::System => "",
        }
    }

    fn is_local<'c>(&self, e: &Emitter<'c>, pointer: Val<'c>) -> Val<'c> {
        e.call("llvm.amdgcn.is.private", e.int_type(1), &[pointer])
    }

    /// LLVM 22 drops the wait for a `buffer_wbl2` where the plane has no other access in flight, and then a flag can
    /// overtake the data that it publishes (llvm-project#178316). It keeps a wait that was asked for.
    fn fence(&self, e: &Emitter<'_>, ordering: Ordering, scope: Scope) {
        atomic::fence(e, ordering, self.scope(scope));
        if self.writes_back(ordering, scope) {
            e.call_void("llvm.amdgcn.s.waitcnt", &[e.constant(VECTOR_MEMORY_DONE)]);
        }
    }

    /// Only a [fence](Self::fence) leaves room for the wait, so that does the releasing.
    fn before_write(&self, e: &Emitter<'_>, ordering: Ordering, scope: Scope) -> Ordering {
        if !self.writes_back(ordering, scope) {
            return ordering;
        }
        self.fence(e, Ordering::Release, scope);
        match ordering {
            Ordering::Release => Ordering::Relaxed,
            Ordering::AcqRel => Ordering::Acquire,
            other => other,
        }
    }

    fn update<'c>(&self, e: &Emitter<'c>, update: Update<'c>, scope: Scope) -> Val<'c> {
        let old = update.instruction(e, self.scope(scope));
        // Without these, LLVM makes a retry loop of the operations that would not cross the bus to the host.
        if let Some(instruction) = old.as_instruction_value().filter(|_| scope != Scope::System) {
            e.annotate_instruction(instruction, "amdgpu.no.fine.grained.memory", &[]);
            if update.scalar.is_float() {
                e.annotate_instruction(instruction, "amdgpu.ignore.denormal.mode", &[]);
            }
        }
        old
    }

    fn barrier(&self, e: &Emitter<'_>) {
        self.meet(e, "llvm.amdgcn.s.barrier", Scope::Block);
    }

    fn multiply_accumulate<'c>(
        &self,
        e: &Emitter<'c>,
        instruction: &MatrixInstruction,
        operands: [Val<'c>; 3],
    ) -> Val<'c> {
        if self.family.is_cdna() {
            matrix::mfma(e, instruction, operands)
        } else {
            matrix::wmma(e, instruction, operands)
        }
    }

    fn register_class(&self, _: biplane_ir::Type) -> &'static str {
        "v"
    }

    fn scratch_registers(&self) -> &'static [&'static str] {
        if self.family.is_cdna() { &["vcc", "scc"] } else { &["vcc_lo", "scc"] }
    }

    /// The assembler is in this process, which some directives would end or hang.
    fn refuse_assembly(&self, text: &str) -> Option<String> {
        // A result's half is written `{0}.l`.
        let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"._}".contains(c));
        let directive =
            words.find(|word| word.strip_prefix('.').is_some_and(|name| name.starts_with(char::is_alphabetic)));
        directive.map(|name| format!("assembly holds instructions and numbered labels, but `{name}` is a directive"))
    }

    fn load_matrices<'c>(&self, e: &Emitter<'c>, row: Val<'c>, count: u32, transposed: bool) -> Option<Vec<Val<'c>>> {
        (self.family == AmdFamily::Cdna4 && count == 1 && transposed).then(|| vec![matrix::load_columns(e, row)])
    }

    fn issue<'c>(&self, e: &Emitter<'c>, issue: &Issue<'_, 'c>) -> Vec<Val<'c>> {
        asynchronous::issue(e, issue)
    }

    fn before_generating(&self, e: &Emitter<'_>) {
        defects::avoid(e, self.features(&|_| false));
    }

    fn object(&self, generate: &dyn Fn(FileType) -> Result<Vec<u8>>) -> Result<Object> {
        let linker = linker::Linker::start()?;
        Ok(Object { bytes: linker.link(&generate(FileType::Object)?)?, extension: "hsaco" })
    }
}
