//! What differs between the vendors, apart from [planes](Planes).

use crate::{
    Object,
    amdgpu::Amdgpu,
    atomic::{self, Update, Wide},
    emitter::{Emitter, Ty, Val},
    error::{Error, Result},
    nvptx::Nvptx,
    plane::Planes,
};
use biplane_ir::{
    Axis, Kernel, Ordering, Scope, Unary,
    asynchronous::AsyncOp,
    target::{Isa, MatrixInstruction, Target},
};
use inkwell::{targets::FileType, values::FunctionValue};
use std::ops::RangeInclusive;

/// One vendor's side of the lowering, for one chip.
pub(crate) trait Vendor: Planes {
    fn triple(&self) -> &'static str;

    /// LLVM's feature string for the chip. `calls` tells whether the kernel calls an intrinsic with some text in its name,
    /// or has metadata of that name, which stands for assembly.
    fn features(&self, calls: &dyn Fn(&str) -> bool) -> String;

    /// Whether assembly text is only for people, and so worth LLVM's comments.
    fn comments_assembly(&self) -> bool;

    /// Passes to run on the function just before its accesses are widened.
    fn function_passes(&self) -> &'static [&'static str] {
        &[]
    }

    /// Passes to run on the finished module.
    fn module_passes(&self) -> &'static [&'static str] {
        &[]
    }

    /// The kind of debug information that gives profilers source lines and changes no code.
    fn line_table(&self) -> &'static str {
        "LineTablesOnly"
    }

    /// Makes a function an entry point with exact launch bounds.
    fn declare_kernel<'c>(&self, e: &Emitter<'c>, function: FunctionValue<'c>, kernel: &Kernel);

    fn thread<'c>(&self, e: &Emitter<'c>, axis: Axis, range: RangeInclusive<u32>) -> Val<'c>;

    fn block<'c>(&self, e: &Emitter<'c>, axis: Axis, range: RangeInclusive<u32>) -> Val<'c>;

    fn block_count<'c>(&self, e: &Emitter<'c>, axis: Axis, range: RangeInclusive<u32>) -> Val<'c>;

    /// Moves a `u32` that a plane's lanes agree on to where the chip keeps such values.
    fn uniform<'c>(&self, _: &Emitter<'c>, value: Val<'c>, _: RangeInclusive<u32>) -> Val<'c> {
        value
    }

    /// The hardware's instruction for one of the `Fast` operations; `None` for the others.
    fn approximate<'c>(&self, e: &Emitter<'c>, op: Unary, a: Val<'c>) -> Option<Val<'c>>;

    /// LLVM's name for the narrowest scope that covers this one.
    fn scope(&self, scope: Scope) -> &'static str;

    /// Whether a pointer is to a thread's own memory, which atomic instructions cannot reach.
    fn is_local<'c>(&self, e: &Emitter<'c>, pointer: Val<'c>) -> Val<'c>;

    fn fence(&self, e: &Emitter<'_>, ordering: Ordering, scope: Scope) {
        atomic::fence(e, ordering, self.scope(scope));
    }

    /// Emits what must come before an atomic that may write. Gives the ordering that the atomic itself still needs.
    fn before_write(&self, _: &Emitter<'_>, ordering: Ordering, _: Scope) -> Ordering {
        ordering
    }

    /// An atomic read-modify-write. Gives the old value.
    fn update<'c>(&self, e: &Emitter<'c>, update: Update<'c>, scope: Scope) -> Val<'c>;

    /// Gives the old value, unless it is a store.
    fn wide_atomic<'c>(&self, e: &Emitter<'c>, wide: Wide<'_, 'c>) -> Option<Val<'c>> {
        e.fail(Error::Malformed(format!("{:?} of 16 bytes for {}", wide.op, self.triple())));
        None
    }

    fn barrier(&self, e: &Emitter<'_>);

    /// `a × b + c`
    fn multiply_accumulate<'c>(
        &self,
        e: &Emitter<'c>,
        instruction: &MatrixInstruction,
        operands: [Val<'c>; 3],
    ) -> Val<'c>;

    /// The bits that each of `count` matrices gives this lane; `None` if the chip has no such instruction.
    fn load_matrices<'c>(
        &self,
        _: &Emitter<'c>,
        _row: Val<'c>,
        _count: u32,
        _transposed: bool,
    ) -> Option<Vec<Val<'c>>> {
        None
    }

    /// The constraint that gives an operand of inline assembly a register of its own lane.
    fn register_class(&self, ty: biplane_ir::Type) -> &'static str;

    /// The registers that any inline assembly may change.
    fn scratch_registers(&self) -> &'static [&'static str] {
        &[]
    }

    /// Why a user's assembly cannot be given to LLVM, if it cannot.
    fn refuse_assembly(&self, _text: &str) -> Option<String> {
        None
    }

    /// An asynchronous instruction. Gives its results.
    fn issue<'c>(&self, e: &Emitter<'c>, issue: &Issue<'_, 'c>) -> Vec<Val<'c>>;

    /// Edits the copy of an optimised module that only the code generator sees.
    fn before_generating(&self, _: &Emitter<'_>) {}

    /// What the driver loads, given a way to run LLVM's code generator.
    fn object(&self, generate: &dyn Fn(FileType) -> Result<Vec<u8>>) -> Result<Object>;
}

/// An asynchronous instruction with its operands.
#[derive(Clone, Copy)]
pub(crate) struct Issue<'a, 'c> {
    pub op: AsyncOp,
    pub args: &'a [Val<'c>],
    pub results: &'a [Ty<'c>],
    pub kernel: &'a Kernel,
    /// The address of each of the kernel's tensor maps.
    pub maps: &'a [Val<'c>],
}

impl<'c> Issue<'_, 'c> {
    /// For one that preparing a kernel removes or refuses.
    pub fn refuse(&self, e: &Emitter<'c>) -> Vec<Val<'c>> {
        e.fail(Error::Malformed(format!("{:?} for {}", self.op, self.kernel.target)));
        Vec::new()
    }
}

pub(crate) fn of(target: &Target) -> Box<dyn Vendor> {
    match target.isa {
        Isa::Ptx { capability, .. } => Box::new(Nvptx { capability }),
        Isa::AmdGpu(family) => Box::new(Amdgpu { family }),
    }
}
