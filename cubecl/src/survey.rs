//! A kernel in CubeCL's IR, and what a launch must know of it before it is imported.

use crate::cluster::Cluster;
use cubecl_core::{
    CompilationError, CubeKernel, define_kernel,
    environment::backtrace::BackTrace,
    ir::{
        AddressSpace,
        attributes::BufferIOAttr,
        dialect::{
            OperationPtrExt,
            barrier::CommitCopyAsyncOp,
            general::{ShapeOp, StrideOp},
            spirv::{LoadTensorOp, StoreTensorOp},
        },
        interfaces::side_effects::{MemoryEffect, MemoryEffectsOp},
        metadata::Info,
        pliron::{
            builtin::ops::{FuncOp, ModuleOp},
            context::{Context, Ptr},
            linked_list::ContainsLinkedList,
            op::{Op, op_cast},
            operation::Operation,
            r#type::Typed,
            value::Value,
        },
        settings::KernelSettings,
        types::PointerType,
    },
};

/// A kernel's operations.
pub struct Definition {
    pub ctx: Context,
    pub module: ModuleOp,
    pub entry: FuncOp,
}

/// What holds for every launch of a kernel.
pub struct Survey {
    pub settings: KernelSettings,
    /// One cube, unless the kernel has a `cluster_dim`.
    pub cluster: Cluster,
    /// Where a launch has its scalars, lengths, shapes and strides.
    pub info: Info,
    /// What it does with each buffer.
    pub io: Vec<BufferIOAttr>,
    pub reads_shapes: bool,
    pub commits_copies: bool,
}

fn invalid(reason: String) -> CompilationError {
    CompilationError::Validation { reason, backtrace: BackTrace::capture() }
}

/// Runs a kernel's `#[cube]` function, which gives its operations.
pub fn define(kernel: &dyn CubeKernel) -> Result<(Definition, Survey), CompilationError> {
    if let Some(source) = kernel.source() {
        return Err(invalid(format!("Biplane takes only CubeCL's IR, but this kernel is written in {}", source.lang)));
    }
    let kernel = define_kernel(kernel)?;
    let errors = kernel.body.pop_errors();
    if !errors.is_empty() {
        return Err(invalid(errors.join("\n")));
    }
    let (module, entry) = (kernel.body.state().module, kernel.body.state().entry_func);
    let ctx = kernel.body.into_context().ok_or_else(|| invalid("the kernel's scope is still borrowed".into()))?;
    let sides = kernel.settings.cluster_dim.map_or([1; 3], |cluster| [cluster.x, cluster.y, cluster.z]);
    let mut survey = Survey {
        cluster: Cluster::new(sides).ok_or_else(|| invalid(format!("there is no cluster of {sides:?} cubes")))?,
        settings: kernel.settings,
        io: vec![BufferIOAttr::Dead; kernel.info.num_meta()],
        info: kernel.info,
        reads_shapes: false,
        commits_copies: false,
    };
    let mut pending = vec![module.get_operation()];
    while let Some(op) = pending.pop() {
        survey.note(&ctx, op);
        pending.extend(nested(&ctx, op));
    }
    Ok((Definition { ctx, module, entry }, survey))
}

/// The operations directly inside one.
pub fn nested(ctx: &Context, op: Ptr<Operation>) -> impl Iterator<Item = Ptr<Operation>> {
    let blocks = op.regions(ctx).into_iter().flat_map(|region| region.deref(ctx).iter(ctx));
    blocks.flat_map(|block| block.deref(ctx).iter(ctx))
}

/// The memory that a value points into, if it is a pointer.
pub fn space(ctx: &Context, value: Value) -> Option<AddressSpace> {
    value.get_type(ctx).deref(ctx).downcast_ref::<PointerType>().map(|pointer| pointer.address_space)
}

impl Survey {
    fn note(&mut self, ctx: &Context, op: Ptr<Operation>) {
        self.reads_shapes |= op.is_op::<ShapeOp>(ctx) || op.is_op::<StrideOp>(ctx);
        self.commits_copies |= op.is_op::<CommitCopyAsyncOp>(ctx);
        let buffer =
            |value| if let Some(AddressSpace::Global(buffer)) = space(ctx, value) { Some(buffer) } else { None };
        if !op.deref(ctx).operands().any(|operand| buffer(operand).is_some()) {
            return;
        }
        let effects = match op_cast::<dyn MemoryEffectsOp>(&*op.dyn_op(ctx)) {
            Some(op) => op.memory_effects(ctx),
            // These two do not declare theirs.
            None if op.is_op::<LoadTensorOp>(ctx) => vec![MemoryEffect::Read(op.operand(ctx, 0))],
            None if op.is_op::<StoreTensorOp>(ctx) => vec![MemoryEffect::Write(op.operand(ctx, 0))],
            None => Vec::new(),
        };
        for effect in effects {
            let Some(io) = effect.value().and_then(buffer).and_then(|buffer| self.io.get_mut(buffer)) else { continue };
            let own = if effect.modifies() { BufferIOAttr::WriteOnly } else { BufferIOAttr::ReadOnly };
            *io = if io.is_dead() || *io == own { own } else { BufferIOAttr::ReadWrite };
        }
    }
}
