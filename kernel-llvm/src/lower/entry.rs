//! The kernel's signature, and the values that are there from its start.

use super::survey::Survey;
use crate::{
    arithmetic::{self, Licence},
    emitter::{Emitter, Ty, Val, space},
    plane::Lanes,
    vendor::Vendor,
};
use biplane_ir::{
    Access, Axis, Binary, Index, Kernel, Magnitude, Param, ParamKind, Prepared, Scalar, SharedLayout, Source, Value,
    Wrap, asynchronous::TensorMap, walk,
};
use inkwell::{
    AddressSpace,
    attributes::{Attribute, AttributeLoc},
    module::Linkage,
    values::{ArrayValue, FunctionValue, InstructionOpcode as Opcode},
};

/// Adds the kernel's function to the module, and opens its entry block.
pub(super) fn declare<'c>(
    e: &Emitter<'c>,
    vendor: &dyn Vendor,
    kernel: &Prepared,
    survey: &Survey,
    symbol: &str,
) -> FunctionValue<'c> {
    let ty = |param: &Param| match param.kind {
        ParamKind::Scalar(scalar) => e.scalar_type(scalar).into(),
        ParamKind::Buffer(_) => e.pointer_type(space::GLOBAL).into(),
        ParamKind::TensorMap => e.pointer_type(space::GENERIC).into(),
    };
    let params: Vec<_> = kernel.params.iter().map(ty).collect();
    let function = e.module.add_function(symbol, e.context.void_type().fn_type(&params, false), None);
    // The simulator's reports name buffers by these.
    for (value, param) in function.get_param_iter().zip(&kernel.params) {
        value.set_name(&param.name.replace(char::is_control, "_"));
    }
    e.builder.position_at_end(e.context.append_basic_block(function, "entry"));

    let chip = [("target-cpu", kernel.target.name), ("target-features", &vendor.features(&|_| false))];
    let chip = chip.map(|(key, value)| e.context.create_string_attribute(key, value));
    for attribute in ["convergent", "nounwind", "norecurse"].map(|name| e.attribute(name, 0)).into_iter().chain(chip) {
        function.add_attribute(AttributeLoc::Function, attribute);
    }
    for (param, position) in kernel.params.iter().zip(0..) {
        for attribute in attributes(e, param, survey.is_exclusive(position)) {
            function.add_attribute(AttributeLoc::Param(position), attribute);
        }
    }
    // The simulator holds a kernel with a head start to this list, on which the runtime relies.
    if let Some(positions) = kernel.early_reads() {
        let list = Vec::from_iter(positions.iter().map(u32::to_string)).join(",");
        function.add_attribute(AttributeLoc::Function, e.context.create_string_attribute("biplane-early-reads", &list));
    }
    vendor.declare_kernel(e, function, kernel);
    function
}

fn attributes(e: &Emitter<'_>, param: &Param, exclusive: bool) -> Vec<Attribute> {
    let mut attributes = vec![e.attribute("noundef", 0)];
    match param.kind {
        ParamKind::Scalar(scalar)
            if param.facts.magnitude == Magnitude::Small && scalar.is_int() && scalar.bits() >= 32 =>
        {
            attributes.push(e.range(scalar.bits(), 0..=i32::MAX as u32));
        }
        ParamKind::Scalar(_) => {}
        ParamKind::TensorMap => {
            let (by_value, ty) = (Attribute::get_named_enum_kind_id("byval"), e.bytes_type(TensorMap::BYTES as u64));
            attributes.push(e.context.create_type_attribute(by_value, ty.into()));
            attributes.extend([e.attribute("align", TensorMap::ALIGN as u64), e.attribute("readonly", 0)]);
        }
        ParamKind::Buffer(access) => {
            attributes.push(e.attribute("align", 1 << param.facts.trailing_zeros.min(16)));
            attributes.extend(exclusive.then(|| e.attribute("noalias", 0)));
            attributes.extend((access == Access::Read).then(|| e.attribute("readonly", 0)));
        }
    }
    attributes
}

/// Lowers each value that the body uses and no instruction defines. Gives them by [`Value::index`].
pub(super) fn read_leaves<'a, 'c>(
    e: &'a Emitter<'c>,
    vendor: &'a dyn Vendor,
    kernel: &'a Kernel,
    function: FunctionValue<'c>,
) -> (Vec<Option<Val<'c>>>, Lanes<'a, 'c>) {
    let leaves = Leaves::new(e, vendor, kernel, function);
    let mut values = vec![None; kernel.value_count()];
    walk(&kernel.body, &mut |inst| {
        for &arg in &inst.args {
            values[arg.index()] = values[arg.index()].or_else(|| leaves.read(arg));
        }
    });
    (values, leaves.lanes)
}

struct Leaves<'a, 'c> {
    e: &'a Emitter<'c>,
    vendor: &'a dyn Vendor,
    kernel: &'a Kernel,
    params: Vec<Val<'c>>,
    threads: [Val<'c>; 3],
    linear_thread: Val<'c>,
    lanes: Lanes<'a, 'c>,
    shared: SharedLayout,
}

impl<'a, 'c> Leaves<'a, 'c> {
    fn new(e: &'a Emitter<'c>, vendor: &'a dyn Vendor, kernel: &'a Kernel, function: FunctionValue<'c>) -> Self {
        let block = kernel.geometry.block;
        let threads = Axis::ALL.map(|axis| match block[axis as usize] {
            1 => e.constant(0_u32),
            _ => vendor.thread(e, axis, kernel.geometry.range(kernel.target, Index::Thread(axis))),
        });
        let exact = Licence { wrap: Wrap { never_unsigned: true, never_signed: true }, fast_math: false };
        let linear_thread = [1, 0].into_iter().fold(threads[2], |above, axis| {
            let start = arithmetic::binary(e, Binary::Mul, Scalar::U32, [above, e.constant(block[axis])], exact);
            arithmetic::binary(e, Binary::Add, Scalar::U32, [start, threads[axis]], exact)
        });
        let lanes = Lanes::new(e, kernel, linear_thread);
        Self {
            e,
            vendor,
            kernel,
            params: function.get_params(),
            threads,
            linear_thread,
            lanes,
            shared: SharedLayout::of(kernel),
        }
    }

    fn read(&self, value: Value) -> Option<Val<'c>> {
        let e = self.e;
        Some(match self.kernel.source(value) {
            Source::Inst => return None,
            Source::Constant(constant) => e.constant(constant),
            Source::Unspecified => e.poison(e.ty(self.kernel.ty(value))),
            Source::Param(position) => self.param(position as usize),
            Source::Index(index) => self.index(index),
            Source::Shared { .. } if self.shared.from_launch => {
                e.offset(self.launch_shared(), e.constant(self.shared.offset(value)?), 1, false)
            }
            Source::Shared { bytes, align } => {
                let contents = e.bytes_type(bytes.max(1)).get_undef();
                self.variable(&format!("shared_{value}"), space::SHARED, contents, align)
            }
            Source::Table { table, align } => {
                let bytes = self.kernel.table(table);
                // An assembler takes no empty array.
                let contents = e.context.const_string(bytes, bytes.is_empty());
                self.variable(&format!("table_{value}"), space::GLOBAL, contents, align)
            }
        })
    }

    fn param(&self, position: usize) -> Val<'c> {
        let (value, zeros) = (self.params[position], self.kernel.params[position].facts.trailing_zeros);
        match value.get_type() {
            Ty::PointerType(_) => self.e.to_space(value, space::GENERIC),
            // No attribute says this of an integer. The mask costs one scalar instruction.
            Ty::IntType(_) if zeros > 0 => self.e.binary_with(Opcode::And, value, u128::MAX << zeros.min(64)),
            _ => value,
        }
    }

    fn index(&self, index: Index) -> Val<'c> {
        let (e, range) = (self.e, self.kernel.geometry.range(self.kernel.target, index));
        match index {
            _ if range.start() == range.end() => e.constant(*range.start()),
            Index::Thread(axis) => self.threads[axis as usize],
            Index::LinearThread => self.linear_thread,
            Index::Lane => self.lanes.lane,
            Index::Plane => self.vendor.uniform(
                e,
                e.binary_with(Opcode::LShr, self.linear_thread, self.lanes.width.ilog2().into()),
                range,
            ),
            Index::Block(axis) => self.vendor.block(e, axis, range),
            Index::BlockCount(axis) => self.vendor.block_count(e, axis, range),
        }
    }

    /// Both vendors take an external array of no size for the shared memory that a launch asks for.
    fn launch_shared(&self) -> Val<'c> {
        const NAME: &str = "launch_shared";
        let e = self.e;
        let variable = e
            .module
            .get_global(NAME)
            .unwrap_or_else(|| e.module.add_global(e.bytes_type(0), Some(AddressSpace::from(space::SHARED)), NAME));
        variable.set_alignment(self.shared.align);
        e.to_space(variable.as_pointer_value().into(), space::GENERIC)
    }

    fn variable(&self, name: &str, space: u16, contents: ArrayValue<'c>, align: u32) -> Val<'c> {
        let variable = self.e.module.add_global(contents.get_type(), Some(AddressSpace::from(space)), name);
        variable.set_linkage(Linkage::Internal);
        variable.set_initializer(&contents);
        variable.set_constant(space != space::SHARED);
        variable.set_alignment(align);
        self.e.to_space(variable.as_pointer_value().into(), space::GENERIC)
    }
}
