//! A terse way to append LLVM instructions.

use crate::error::{Error, Result};
use biplane_ir::{Constant, Scalar, Type};
use inkwell::{
    AddressSpace, IntPredicate,
    attributes::{Attribute, AttributeLoc},
    basic_block::BasicBlock,
    builder::{Builder, BuilderError},
    context::Context,
    llvm_sys::{LLVMGEPFlagInBounds, LLVMGEPFlagNUW, core},
    module::Module,
    types::{ArrayType, AsTypeRef, BasicType, BasicTypeEnum},
    values::{
        AsValueRef, BasicMetadataValueEnum, BasicValue, BasicValueEnum, CallSiteValue, InstructionOpcode as Opcode,
        InstructionValue,
    },
};
use std::{cell::OnceCell, num::NonZeroU32, ops::RangeInclusive};

/// An LLVM value.
pub(crate) type Val<'c> = BasicValueEnum<'c>;
/// An LLVM type.
pub(crate) type Ty<'c> = BasicTypeEnum<'c>;

/// Address spaces that both vendors number alike.
pub(crate) mod space {
    pub const GENERIC: u16 = 0;
    pub const GLOBAL: u16 = 1;
    pub const SHARED: u16 = 3;
}

/// Builds one module. Its methods do not fail: the first error is kept, and [`finish`](Self::finish) returns it.
pub(crate) struct Emitter<'c> {
    pub context: &'c Context,
    pub builder: Builder<'c>,
    pub module: Module<'c>,
    failure: OnceCell<Error>,
}

impl<'c> Emitter<'c> {
    pub fn new(context: &'c Context, name: &str) -> Self {
        Self::editing(context, context.create_module(name))
    }

    pub fn editing(context: &'c Context, module: Module<'c>) -> Self {
        Self { context, builder: context.create_builder(), module, failure: OnceCell::new() }
    }

    pub fn finish(self) -> Result<Module<'c>> {
        self.failure.into_inner().map_or(Ok(self.module), Err)
    }

    pub fn fail(&self, error: impl Into<Error>) {
        self.failure.get_or_init(|| error.into());
    }

    /// What inkwell built, unless it refused.
    pub fn built<T>(&self, result: Result<T, impl Into<Error>>) -> Option<T> {
        result.map_err(|error| self.fail(error)).ok()
    }

    /// The value that inkwell built, or a stand-in of its type.
    pub fn value(&self, ty: Ty<'c>, result: Result<impl BasicValue<'c>, BuilderError>) -> Val<'c> {
        self.built(result).map_or_else(|| self.poison(ty), |value| value.as_basic_value_enum())
    }

    pub fn int_type(&self, bits: u32) -> Ty<'c> {
        let ty = NonZeroU32::new(bits).and_then(|bits| self.context.custom_width_int_type(bits).ok());
        ty.unwrap_or(self.context.bool_type()).into()
    }

    pub fn scalar_type(&self, scalar: Scalar) -> Ty<'c> {
        match scalar {
            Scalar::F16 => self.context.f16_type().into(),
            Scalar::BF16 => self.context.bf16_type().into(),
            Scalar::F32 => self.context.f32_type().into(),
            Scalar::F64 => self.context.f64_type().into(),
            _ => self.int_type(scalar.bits()),
        }
    }

    pub fn vector_type(&self, scalar: Scalar, len: u32) -> Ty<'c> {
        match self.scalar_type(scalar) {
            Ty::FloatType(element) => element.vec_type(len).into(),
            element => element.into_int_type().vec_type(len).into(),
        }
    }

    pub fn bytes_type(&self, len: u64) -> ArrayType<'c> {
        // SAFETY: this makes an array type. inkwell's own way takes only 32 bits of length.
        unsafe { ArrayType::new(core::LLVMArrayType2(self.context.i8_type().as_type_ref(), len)) }
    }

    pub fn pointer_type(&self, space: u16) -> Ty<'c> {
        self.context.ptr_type(AddressSpace::from(space)).into()
    }

    pub fn ty(&self, ty: Type) -> Ty<'c> {
        match ty {
            Type::Scalar(scalar) => self.scalar_type(scalar),
            Type::Vector(scalar, len) => self.vector_type(scalar, len.into()),
            Type::Pointer => self.pointer_type(space::GENERIC),
        }
    }

    pub fn poison(&self, ty: Ty<'c>) -> Val<'c> {
        // SAFETY: every basic type has a poison value.
        unsafe { Val::new(core::LLVMGetPoison(ty.as_type_ref())) }
    }

    pub fn constant(&self, constant: impl Into<Constant>) -> Val<'c> {
        let constant = constant.into();
        let bits = self.int(self.int_type(constant.scalar().bits()), constant.bits());
        self.bitcast(bits, self.scalar_type(constant.scalar()))
    }

    /// The integer of this type with the low bits of `bits`.
    pub fn int(&self, ty: Ty<'c>, bits: u128) -> Val<'c> {
        ty.into_int_type().const_int_arbitrary_precision(&[bits as u64, (bits >> 64) as u64]).into()
    }

    pub fn binary(&self, op: Opcode, a: Val<'c>, b: Val<'c>) -> Val<'c> {
        self.value(a.get_type(), self.builder.build_binop(op, a, b, ""))
    }

    /// An operation on an integer and a constant of its type.
    pub fn binary_with(&self, op: Opcode, a: Val<'c>, bits: u128) -> Val<'c> {
        self.binary(op, a, self.int(a.get_type(), bits))
    }

    pub fn not(&self, a: Val<'c>) -> Val<'c> {
        self.binary_with(Opcode::Xor, a, u128::MAX)
    }

    pub fn compare(&self, predicate: IntPredicate, a: Val<'c>, b: Val<'c>) -> Val<'c> {
        self.value(
            self.int_type(1),
            self.builder.build_int_compare(predicate, a.into_int_value(), b.into_int_value(), ""),
        )
    }

    /// Compares an integer with a constant of its type.
    pub fn compare_with(&self, predicate: IntPredicate, a: Val<'c>, bits: u128) -> Val<'c> {
        self.compare(predicate, a, self.int(a.get_type(), bits))
    }

    pub fn compare_floats(&self, predicate: inkwell::FloatPredicate, a: Val<'c>, b: Val<'c>) -> Val<'c> {
        let (a, b) = (a.into_float_value(), b.into_float_value());
        self.value(self.int_type(1), self.builder.build_float_compare(predicate, a, b, ""))
    }

    pub fn select(&self, condition: Val<'c>, a: Val<'c>, b: Val<'c>) -> Val<'c> {
        self.value(a.get_type(), self.builder.build_select(condition.into_int_value(), a, b, ""))
    }

    /// `a && b`, where `b` may be poison unless `a`.
    pub fn and_then(&self, a: Val<'c>, b: Val<'c>) -> Val<'c> {
        self.select(a, b, self.constant(false))
    }

    /// A cast, unless the value has that type already.
    pub fn cast(&self, op: Opcode, a: Val<'c>, to: Ty<'c>) -> Val<'c> {
        if a.get_type() == to { a } else { self.value(to, self.builder.build_cast(op, a, to, "")) }
    }

    pub fn bitcast(&self, a: Val<'c>, to: Ty<'c>) -> Val<'c> {
        self.cast(Opcode::BitCast, a, to)
    }

    /// Truncates or extends an integer.
    pub fn resize(&self, a: Val<'c>, bits: u32, signed: bool) -> Val<'c> {
        let extend = if signed { Opcode::SExt } else { Opcode::ZExt };
        let wider = a.get_type().into_int_type().get_bit_width() < bits;
        self.cast(if wider { extend } else { Opcode::Trunc }, a, self.int_type(bits))
    }

    pub fn to_space(&self, pointer: Val<'c>, space: u16) -> Val<'c> {
        self.cast(Opcode::AddrSpaceCast, pointer, self.pointer_type(space))
    }

    /// `pointer + index * stride` bytes, within one allocation.
    pub fn offset(&self, pointer: Val<'c>, index: Val<'c>, stride: u64, signed: bool) -> Val<'c> {
        let flags = if signed { LLVMGEPFlagInBounds } else { LLVMGEPFlagInBounds | LLVMGEPFlagNUW };
        let (element, mut index) =
            (self.bytes_type(stride).as_type_ref(), self.resize(index, 64, signed).as_value_ref());
        let (builder, pointer) = (self.builder.as_mut_ptr(), pointer.as_value_ref());
        // SAFETY: there is one index, which is all that an array of elements takes.
        unsafe {
            Val::new(core::LLVMBuildGEPWithNoWrapFlags(builder, element, pointer, &mut index, 1, c"".as_ptr(), flags))
        }
    }

    pub fn freeze(&self, a: Val<'c>) -> Val<'c> {
        // SAFETY: any basic value can be frozen, and the result has its type.
        unsafe { Val::new(core::LLVMBuildFreeze(self.builder.as_mut_ptr(), a.as_value_ref(), c"".as_ptr())) }
    }

    pub fn vector(&self, ty: Ty<'c>, elements: &[Val<'c>]) -> Val<'c> {
        elements.iter().zip(0_u32..).fold(self.poison(ty), |vector, (&element, index)| {
            let index = self.constant(index).into_int_value();
            self.value(ty, self.builder.build_insert_element(vector.into_vector_value(), element, index, ""))
        })
    }

    /// An element of a vector, or a field of a struct.
    pub fn extract(&self, whole: Val<'c>, index: u32) -> Val<'c> {
        let part = match whole {
            Val::StructValue(fields) => self.builder.build_extract_value(fields, index, ""),
            _ => {
                self.builder.build_extract_element(whole.into_vector_value(), self.constant(index).into_int_value(), "")
            }
        };
        self.value(whole.get_type(), part)
    }

    /// A new block, just after the current one.
    pub fn block(&self, name: &str) -> BasicBlock<'c> {
        self.context.insert_basic_block_after(self.current_block(), name)
    }

    /// Branches to the code that one of two functions appends. Gives their value, if both have one.
    pub fn either(
        &self,
        condition: Val<'c>,
        then: impl Fn() -> Option<Val<'c>>,
        otherwise: impl Fn() -> Option<Val<'c>>,
    ) -> Option<Val<'c>> {
        let [end, second, first] = ["end", "else", "then"].map(|name| self.block(name));
        self.built(self.builder.build_conditional_branch(condition.into_int_value(), first, second));
        let arm = |block, append: &dyn Fn() -> Option<Val<'c>>| {
            self.builder.position_at_end(block);
            let value = append();
            self.built(self.builder.build_unconditional_branch(end));
            value.map(|value| (value, self.current_block()))
        };
        let arms = arm(first, &then).zip(arm(second, &otherwise));
        self.builder.position_at_end(end);
        let ((a, from_a), (b, from_b)) = arms?;
        let phi = self.built(self.builder.build_phi(a.get_type(), ""))?;
        phi.add_incoming(&[(&a, from_a), (&b, from_b)]);
        Some(phi.as_basic_value())
    }

    pub fn current_block(&self) -> BasicBlock<'c> {
        self.builder.get_insert_block().expect("lowering starts by opening the entry block")
    }

    pub fn attribute(&self, name: &str, value: u64) -> Attribute {
        self.context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), value)
    }

    /// The attribute which says that an integer is in a range, which must leave some value out.
    pub fn range(&self, bits: u32, range: RangeInclusive<u32>) -> Attribute {
        let (start, end) = (u64::from(*range.start()), u64::from(*range.end()) + 1);
        let kind = Attribute::get_named_enum_kind_id("range");
        // SAFETY: each bound is one word, which is all that LLVM reads for up to 64 bits.
        unsafe {
            Attribute::new(core::LLVMCreateConstantRangeAttribute(self.context.raw(), kind, bits.min(64), &start, &end))
        }
    }

    /// Calls an intrinsic by its full name. Declaring it from the call's types leaves any mismatch with this LLVM to
    /// the verifier, where asking LLVM for the declaration could crash.
    fn call_site(&self, name: &str, result: Option<Ty<'c>>, args: &[Val<'c>]) -> Option<CallSiteValue<'c>> {
        let function = self.module.get_function(name).unwrap_or_else(|| {
            let params: Vec<_> = args.iter().map(|arg| arg.get_type().into()).collect();
            let ty = result
                .map_or_else(|| self.context.void_type().fn_type(&params, false), |ty| ty.fn_type(&params, false));
            self.module.add_function(name, ty, None)
        });
        if function.get_intrinsic_id() == 0 {
            self.fail(Error::MissingIntrinsic { name: name.into(), version: self.built(crate::load())?.version() });
        }
        let args: Vec<BasicMetadataValueEnum<'_>> = args.iter().map(|&arg| arg.into()).collect();
        self.built(self.builder.build_call(function, &args, ""))
    }

    /// Calls an intrinsic, and gives the call an attribute.
    pub fn call_with(
        &self,
        name: &str,
        result: Ty<'c>,
        args: &[Val<'c>],
        attribute: Option<(AttributeLoc, Attribute)>,
    ) -> Val<'c> {
        let call = self.call_site(name, Some(result), args);
        if let (Some(call), Some((place, attribute))) = (call, attribute) {
            call.add_attribute(place, attribute);
        }
        call.and_then(|call| call.try_as_basic_value().basic()).unwrap_or_else(|| self.poison(result))
    }

    pub fn call(&self, name: &str, result: Ty<'c>, args: &[Val<'c>]) -> Val<'c> {
        self.call_with(name, result, args, None)
    }

    pub fn call_void(&self, name: &str, args: &[Val<'c>]) {
        self.call_site(name, None, args);
    }

    /// Calls an intrinsic that LLVM must not copy into branches, whether or not its declaration says so.
    pub fn call_convergent(&self, name: &str, result: Ty<'c>, args: &[Val<'c>]) -> Val<'c> {
        self.call_with(name, result, args, Some((AttributeLoc::Function, self.attribute("convergent", 0))))
    }

    /// Calls an intrinsic that gives a `u32` in a known range.
    pub fn call_in_range(&self, name: &str, args: &[Val<'c>], range: RangeInclusive<u32>) -> Val<'c> {
        self.call_with(name, self.int_type(32), args, Some((AttributeLoc::Return, self.range(32, range))))
    }

    /// Calls an intrinsic that is overloaded on the type of its first argument, which is also that of its result.
    pub fn call_overloaded(&self, stem: &str, args: &[Val<'c>]) -> Val<'c> {
        let ty = args[0].get_type();
        self.call(&format!("{stem}.{}", self.suffix(ty)), ty, args)
    }

    /// How a number or vector type appears in an intrinsic's name.
    pub fn suffix(&self, ty: Ty<'c>) -> String {
        match ty {
            Ty::VectorType(vector) => format!("v{}{}", vector.get_size(), self.suffix(vector.get_element_type())),
            Ty::FloatType(float) if float == self.context.bf16_type() => "bf16".into(),
            Ty::FloatType(float) => format!("f{}", float.get_bit_width()),
            _ => format!("i{}", ty.into_int_type().get_bit_width()),
        }
    }

    /// Attaches a metadata node to a value that is an instruction.
    pub fn annotate(&self, value: Val<'c>, kind: &str, node: &[BasicMetadataValueEnum<'c>]) {
        if let Some(instruction) = value.as_instruction_value() {
            self.annotate_instruction(instruction, kind, node);
        }
    }

    /// Puts an instruction in (`alias.scope`) or out of (`noalias`) the scope of direct loads. Unless told so, the code
    /// generator makes each read of shared memory wait for all such loads, those for later stages too.
    pub fn scope_direct_loads(&self, instruction: InstructionValue<'c>, kind: &str) {
        let domain = self.context.metadata_node(&[self.context.metadata_string("stages").into()]);
        let scope = self.context.metadata_node(&[self.context.metadata_string("in flight").into(), domain.into()]);
        self.annotate_instruction(instruction, kind, &[scope.into()]);
    }

    pub fn annotate_instruction(
        &self,
        instruction: InstructionValue<'c>,
        kind: &str,
        node: &[BasicMetadataValueEnum<'c>],
    ) {
        self.built(instruction.set_metadata(self.context.metadata_node(node), self.context.get_kind_id(kind)));
    }
}
