//! Reads LLVM IR. inkwell's typed handles suit code that knows its types; a translator of any instruction needs one
//! handle for all, and has to survive the new enum values of later LLVMs.
//!
//! Handles are valid while their context lives, and [`compile`](super::compile) lets none outlive it. A method that
//! names a kind of value is called only once the value is known to be of that kind.

use crate::sites::Ordering;
use biplane_ir::Location;
use biplane_llvm::inkwell::llvm_sys::{
    LLVMAtomicOrdering, LLVMIntPredicate, LLVMOpcode, LLVMRealPredicate, LLVMTypeKind, core, prelude::*,
};
use std::{
    ffi::{CStr, c_char},
    iter, mem, slice,
};

/// Calls a function of LLVM's C interface.
macro_rules! llvm {
    ($($path:ident)::+($($argument:expr),*)) => {
        // SAFETY: the handles are alive and of the kinds that the function takes; see `compile::llvm`.
        unsafe { biplane_llvm::inkwell::llvm_sys::$($path)::+($($argument),*) }
    };
}
pub(super) use llvm;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(super) struct Value(pub LLVMValueRef);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(super) struct Type(pub LLVMTypeRef);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(super) struct BasicBlock(pub LLVMBasicBlockRef);

pub(super) enum Shape {
    Void,
    Int(u32),
    Half,
    BFloat,
    Float,
    Double,
    Pointer { space: u32 },
    Vector(Type, u32),
    Array(Type, u64),
    Struct(Vec<Type>),
    Other,
}

/// The result of a function that returns a C enum, which may be one that this build has no name for.
fn number<A, E>(function: unsafe extern "C" fn(A) -> E, handle: A) -> u32 {
    // In a direct call, the optimiser would take the enum's range from the function's declaration.
    // SAFETY: it reads a local variable.
    let function = unsafe { (&raw const function).read_volatile() };
    const { assert!(size_of::<E>() == size_of::<u32>()) };
    // SAFETY: a C enum is returned as an integer of its size, and the handle is alive.
    unsafe { mem::transmute::<unsafe extern "C" fn(A) -> E, unsafe extern "C" fn(A) -> u32>(function)(handle) }
}

fn text(start: *const c_char, len: usize) -> String {
    if start.is_null() {
        return String::new();
    }
    // SAFETY: LLVM gave this pointer with this length.
    String::from_utf8_lossy(unsafe { slice::from_raw_parts(start.cast(), len) }).into_owned()
}

/// Copies and frees a string that LLVM allocated.
pub(super) fn take_message(message: *mut c_char) -> String {
    // SAFETY: it is a C string.
    let copy = unsafe { CStr::from_ptr(message) }.to_string_lossy().trim().to_owned();
    llvm!(core::LLVMDisposeMessage(message));
    copy
}

pub(super) fn attribute_kind(name: &str) -> u32 {
    llvm!(core::LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()))
}

pub(super) fn intrinsic_id(name: &str) -> u32 {
    llvm!(core::LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len()))
}

fn ordering(ordering: LLVMAtomicOrdering) -> Option<Ordering> {
    use LLVMAtomicOrdering::*;
    let (acquires, releases) = match ordering {
        LLVMAtomicOrderingNotAtomic => return None,
        LLVMAtomicOrderingUnordered | LLVMAtomicOrderingMonotonic => (false, false),
        LLVMAtomicOrderingAcquire => (true, false),
        LLVMAtomicOrderingRelease => (false, true),
        LLVMAtomicOrderingAcquireRelease | LLVMAtomicOrderingSequentiallyConsistent => (true, true),
    };
    Some(Ordering { acquires, releases })
}

impl Value {
    fn some(raw: LLVMValueRef) -> Option<Self> {
        (!raw.is_null()).then_some(Self(raw))
    }

    pub fn ty(self) -> Type {
        Type(llvm!(core::LLVMTypeOf(self.0)))
    }

    pub fn name(self) -> String {
        let mut len = 0;
        let start = llvm!(core::LLVMGetValueName2(self.0, &mut len));
        text(start, len)
    }

    pub fn print(self) -> String {
        take_message(llvm!(core::LLVMPrintValueToString(self.0)))
    }

    pub fn is_instruction(self) -> bool {
        !llvm!(core::LLVMIsAInstruction(self.0)).is_null()
    }

    pub fn is_expression(self) -> bool {
        !llvm!(core::LLVMIsAConstantExpr(self.0)).is_null()
    }

    pub fn is_variable(self) -> bool {
        !llvm!(core::LLVMIsAGlobalVariable(self.0)).is_null()
    }

    pub fn is_function(self) -> bool {
        !llvm!(core::LLVMIsAFunction(self.0)).is_null()
    }

    pub fn is_constant(self) -> bool {
        llvm!(core::LLVMIsConstant(self.0)) != 0
    }

    pub fn is_number(self) -> bool {
        !llvm!(core::LLVMIsAConstantInt(self.0)).is_null() || !llvm!(core::LLVMIsAConstantFP(self.0)).is_null()
    }

    /// Whether it is `undef` or `poison`.
    pub fn is_undefined(self) -> bool {
        llvm!(core::LLVMIsUndef(self.0)) != 0
    }

    pub fn is_null(self) -> bool {
        llvm!(core::LLVMIsNull(self.0)) != 0
    }

    /// Its bits, if it is a constant integer of up to 64.
    pub fn integer(self) -> Option<u64> {
        let fits = !llvm!(core::LLVMIsAConstantInt(self.0)).is_null() && matches!(self.ty().shape(), Shape::Int(..=64));
        fits.then(|| llvm!(core::LLVMConstIntGetZExtValue(self.0)))
    }

    /// An element of a constant vector, array or struct.
    pub fn element(self, index: u32) -> Option<Self> {
        Self::some(llvm!(core::LLVMGetAggregateElement(self.0, index)))
    }

    /// What an instruction or a constant expression does.
    pub fn opcode(self) -> Option<LLVMOpcode> {
        let code = match () {
            _ if self.is_instruction() => number(core::LLVMGetInstructionOpcode, self.0),
            _ if self.is_expression() => number(core::LLVMGetConstOpcode, self.0),
            _ => return None,
        };
        match code {
            // SAFETY: these are the enum's values.
            1..=5 | 7..=69 => Some(unsafe { mem::transmute::<u32, LLVMOpcode>(code) }),
            // LLVM 23 numbers its two kinds of branch anew.
            70 | 71 => Some(LLVMOpcode::LLVMBr),
            _ => None,
        }
    }

    pub fn operand(self, index: u32) -> Self {
        Self(llvm!(core::LLVMGetOperand(self.0, index)))
    }

    pub fn operands(self) -> impl Iterator<Item = Self> {
        (0..llvm!(core::LLVMGetNumOperands(self.0)) as u32).map(move |index| self.operand(index))
    }

    pub fn users(self) -> impl Iterator<Item = Self> {
        let some = |used: LLVMUseRef| (!used.is_null()).then_some(used);
        iter::successors(some(llvm!(core::LLVMGetFirstUse(self.0))), move |&used| {
            some(llvm!(core::LLVMGetNextUse(used)))
        })
        .map(|used| Self(llvm!(core::LLVMGetUser(used))))
    }

    pub fn alignment(self) -> u32 {
        llvm!(core::LLVMGetAlignment(self.0))
    }

    /// The instructions after this one in its block.
    pub fn following(self) -> impl Iterator<Item = Self> {
        iter::successors(Some(self), |inst| Self::some(llvm!(core::LLVMGetNextInstruction(inst.0)))).skip(1)
    }

    /// The instructions before this one in its block, the nearest first.
    pub fn preceding(self) -> impl Iterator<Item = Self> {
        iter::successors(Some(self), |inst| Self::some(llvm!(core::LLVMGetPreviousInstruction(inst.0)))).skip(1)
    }

    /// An instruction's place in the source.
    pub fn location(self) -> Option<Location> {
        let line = llvm!(core::LLVMGetDebugLocLine(self.0));
        (line != 0).then(|| {
            let mut len = 0;
            let file = llvm!(core::LLVMGetDebugLocFilename(self.0, &mut len));
            Location { file: text(file, len as usize).into(), line, column: llvm!(core::LLVMGetDebugLocColumn(self.0)) }
        })
    }

    pub fn int_predicate(self) -> LLVMIntPredicate {
        llvm!(core::LLVMGetICmpPredicate(self.0))
    }

    pub fn float_predicate(self) -> LLVMRealPredicate {
        llvm!(core::LLVMGetFCmpPredicate(self.0))
    }

    /// The ordering of a load, store, fence or `atomicrmw`, if it is atomic.
    pub fn ordering(self) -> Option<Ordering> {
        ordering(llvm!(core::LLVMGetOrdering(self.0)))
    }

    /// The orderings of a `cmpxchg` that succeeds and that fails.
    pub fn exchange_orderings(self) -> [Ordering; 2] {
        [llvm!(core::LLVMGetCmpXchgSuccessOrdering(self.0)), llvm!(core::LLVMGetCmpXchgFailureOrdering(self.0))]
            .map(|given| ordering(given).unwrap_or_default())
    }

    pub fn scope_id(self) -> u32 {
        llvm!(core::LLVMGetAtomicSyncScopeID(self.0))
    }

    /// An `atomicrmw`'s operation, as an `LLVMAtomicRMWBinOp`.
    pub fn update_code(self) -> u32 {
        number(core::LLVMGetAtomicRMWBinOp, self.0)
    }

    pub fn allocated_type(self) -> Type {
        Type(llvm!(core::LLVMGetAllocatedType(self.0)))
    }

    pub fn indexed_type(self) -> Type {
        Type(llvm!(core::LLVMGetGEPSourceElementType(self.0)))
    }

    /// The path of an `extractvalue` or `insertvalue`.
    pub fn indices(self) -> Vec<u32> {
        let (start, len) = (llvm!(core::LLVMGetIndices(self.0)), llvm!(core::LLVMGetNumIndices(self.0)));
        // SAFETY: the instruction has that many, and at least one.
        unsafe { slice::from_raw_parts(start, len as usize) }.to_vec()
    }

    /// A `shufflevector`'s choices; `None` for poison.
    pub fn shuffle_mask(self) -> impl Iterator<Item = Option<usize>> {
        (0..llvm!(core::LLVMGetNumMaskElements(self.0)))
            .map(move |index| usize::try_from(llvm!(core::LLVMGetMaskValue(self.0, index))).ok())
    }

    /// A phi's values, each with the block that it comes from.
    pub fn incoming(self) -> impl Iterator<Item = (Self, BasicBlock)> {
        (0..llvm!(core::LLVMCountIncoming(self.0))).map(move |index| {
            let block = BasicBlock(llvm!(core::LLVMGetIncomingBlock(self.0, index)));
            (Self(llvm!(core::LLVMGetIncomingValue(self.0, index))), block)
        })
    }

    pub fn condition(self) -> Self {
        Self(llvm!(core::LLVMGetCondition(self.0)))
    }

    /// The value that leads a `switch` to this successor, from 1.
    pub fn case_value(self, successor: usize) -> Self {
        Self(llvm!(core::LLVMGetSwitchCaseValue(self.0, successor as u32)))
    }

    pub fn callee(self) -> Self {
        Self(llvm!(core::LLVMGetCalledValue(self.0)))
    }

    pub fn arguments(self) -> impl Iterator<Item = Self> {
        self.operands().take(llvm!(core::LLVMGetNumArgOperands(self.0)) as usize)
    }

    /// The text of a callee that is inline assembly.
    pub fn assembly(self) -> Option<String> {
        (!llvm!(core::LLVMIsAInlineAsm(self.0)).is_null()).then(|| {
            let mut len = 0;
            let start = llvm!(core::LLVMGetInlineAsmAsmString(self.0, &mut len));
            text(start, len)
        })
    }

    /// The name of a function that is an intrinsic, without the types of an overloaded one.
    pub fn intrinsic_name(self) -> Option<String> {
        let (id, mut name) = (llvm!(core::LLVMGetIntrinsicID(self.0)), self.name());
        if id == 0 {
            return None;
        }
        while let Some(dot) = name.rfind('.').filter(|&dot| dot > "llvm".len() && intrinsic_id(&name[..dot]) == id) {
            name.truncate(dot);
        }
        Some(name)
    }

    /// Whether a function has an attribute: on parameter `index - 1`, or on itself for `u32::MAX`.
    pub fn has_attribute(self, index: u32, name: &str) -> bool {
        !llvm!(core::LLVMGetEnumAttributeAtIndex(self.0, index, attribute_kind(name))).is_null()
    }

    /// The value of a function's attribute that is text.
    pub fn text_attribute(self, name: &str) -> Option<String> {
        let attribute =
            llvm!(core::LLVMGetStringAttributeAtIndex(self.0, u32::MAX, name.as_ptr().cast(), name.len() as u32));
        (!attribute.is_null()).then(|| {
            let mut len = 0;
            let start = llvm!(core::LLVMGetStringAttributeValue(attribute, &mut len));
            text(start, len as usize)
        })
    }

    /// The type and alignment of what a function's parameter `index - 1` points to, if that is passed by value.
    pub fn by_value(self, index: u32) -> Option<(Type, u64)> {
        let [ty, align] = ["byval", "align"]
            .map(|name| llvm!(core::LLVMGetEnumAttributeAtIndex(self.0, index, attribute_kind(name))));
        (!ty.is_null() && !align.is_null())
            .then(|| (Type(llvm!(core::LLVMGetTypeAttributeValue(ty))), llvm!(core::LLVMGetEnumAttributeValue(align))))
    }

    /// The alignment that a call states for an argument, or 1.
    pub fn argument_alignment(self, index: u32) -> u32 {
        let attribute = llvm!(core::LLVMGetCallSiteEnumAttribute(self.0, index + 1, attribute_kind("align")));
        if attribute.is_null() { 1 } else { llvm!(core::LLVMGetEnumAttributeValue(attribute)).min(1 << 30) as u32 }
    }

    pub fn parameters(self) -> Vec<Self> {
        (0..llvm!(core::LLVMCountParams(self.0))).map(|index| Self(llvm!(core::LLVMGetParam(self.0, index)))).collect()
    }

    pub fn entry(self) -> BasicBlock {
        BasicBlock(llvm!(core::LLVMGetEntryBasicBlock(self.0)))
    }

    pub fn variable_type(self) -> Type {
        Type(llvm!(core::LLVMGlobalGetValueType(self.0)))
    }

    pub fn initializer(self) -> Option<Self> {
        Self::some(llvm!(core::LLVMGetInitializer(self.0)))
    }

    pub fn is_immutable(self) -> bool {
        llvm!(core::LLVMIsGlobalConstant(self.0)) != 0
    }

    /// The bytes of a constant that is an array of them.
    pub fn bytes(self) -> Option<Vec<u8>> {
        let is_string =
            !llvm!(core::LLVMIsAConstantDataArray(self.0)).is_null() && llvm!(core::LLVMIsConstantString(self.0)) != 0;
        is_string.then(|| {
            let mut len = 0;
            let start = llvm!(core::LLVMGetAsString(self.0, &mut len));
            // SAFETY: LLVM gave this pointer with this length.
            unsafe { slice::from_raw_parts(start.cast(), len) }.to_vec()
        })
    }
}

impl Type {
    pub fn shape(self) -> Shape {
        use LLVMTypeKind::*;
        let kind = number(core::LLVMGetTypeKind, self.0);
        let is = |known: LLVMTypeKind| kind == known as u32;
        let element = || Self(llvm!(core::LLVMGetElementType(self.0)));
        match () {
            _ if is(LLVMIntegerTypeKind) => Shape::Int(llvm!(core::LLVMGetIntTypeWidth(self.0))),
            _ if is(LLVMFloatTypeKind) => Shape::Float,
            _ if is(LLVMPointerTypeKind) => Shape::Pointer { space: llvm!(core::LLVMGetPointerAddressSpace(self.0)) },
            _ if is(LLVMVoidTypeKind) => Shape::Void,
            _ if is(LLVMHalfTypeKind) => Shape::Half,
            _ if is(LLVMBFloatTypeKind) => Shape::BFloat,
            _ if is(LLVMDoubleTypeKind) => Shape::Double,
            _ if is(LLVMVectorTypeKind) => Shape::Vector(element(), llvm!(core::LLVMGetVectorSize(self.0))),
            _ if is(LLVMArrayTypeKind) => Shape::Array(element(), llvm!(core::LLVMGetArrayLength2(self.0))),
            _ if is(LLVMStructTypeKind) => {
                let fields = 0..llvm!(core::LLVMCountStructElementTypes(self.0));
                Shape::Struct(fields.map(|index| Self(llvm!(core::LLVMStructGetTypeAtIndex(self.0, index)))).collect())
            }
            _ => Shape::Other,
        }
    }

    /// The address space of a pointer, or of a vector of them.
    pub fn address_space(self) -> Option<u32> {
        match self.shape() {
            Shape::Pointer { space } => Some(space),
            Shape::Vector(element, _) => element.address_space(),
            _ => None,
        }
    }

    pub fn print(self) -> String {
        take_message(llvm!(core::LLVMPrintTypeToString(self.0)))
    }
}

impl BasicBlock {
    pub fn instructions(self) -> impl Iterator<Item = Value> {
        let first = Value(llvm!(core::LLVMGetFirstInstruction(self.0)));
        iter::once(first).chain(first.following())
    }

    pub fn successors(self) -> impl Iterator<Item = Self> {
        let last = llvm!(core::LLVMGetBasicBlockTerminator(self.0));
        (0..llvm!(core::LLVMGetNumSuccessors(last))).map(move |index| Self(llvm!(core::LLVMGetSuccessor(last, index))))
    }
}
