//! Addresses and accesses. Generated code touches only the bytes that a hook has just checked.

use super::{
    function::Translator,
    llvm::{Shape, Type, Value, llvm},
    values::{Parts, Scalar},
};
use crate::{
    Error,
    hardware::WideAtomic,
    memory::{UNWRITTEN, segment::Segment},
    run::hooks,
    sites::{Access, Atomic, AtomicOp, Ordering, Role, Scope, Sites, Space},
};
use biplane_llvm::inkwell::llvm_sys::{LLVMAtomicRMWBinOp::*, LLVMOpcode::*};
use smallvec::smallvec;
use std::mem;

/// The operation of an `atomicrmw`.
pub(super) fn update_op(inst: Value) -> Option<AtomicOp> {
    let known = [
        (LLVMAtomicRMWBinOpXchg, AtomicOp::Swap),
        (LLVMAtomicRMWBinOpAdd, AtomicOp::Add),
        (LLVMAtomicRMWBinOpSub, AtomicOp::Sub),
        (LLVMAtomicRMWBinOpAnd, AtomicOp::And),
        (LLVMAtomicRMWBinOpOr, AtomicOp::Or),
        (LLVMAtomicRMWBinOpXor, AtomicOp::Xor),
        (LLVMAtomicRMWBinOpMin, AtomicOp::SignedMin),
        (LLVMAtomicRMWBinOpMax, AtomicOp::SignedMax),
        (LLVMAtomicRMWBinOpUMin, AtomicOp::Min),
        (LLVMAtomicRMWBinOpUMax, AtomicOp::Max),
        (LLVMAtomicRMWBinOpFAdd, AtomicOp::FloatAdd),
        (LLVMAtomicRMWBinOpFSub, AtomicOp::FloatSub),
    ];
    known.into_iter().find(|&(code, _)| code as u32 == inst.update_code()).map(|(_, op)| op)
}

impl Translator<'_> {
    pub fn space(&self, pointer: Type) -> Result<Space, Error> {
        let space = pointer.address_space().and_then(Space::new);
        space.ok_or_else(|| self.unmodelled(format!("the type `{}`", pointer.print())))
    }

    /// A pointer as a generic address.
    fn generic(&self, pointer: Value, space: Space) -> Value {
        self.host.binary_with(LLVMAdd, self.host.to_word(pointer), space.window())
    }

    /// A generic address as a pointer of this type.
    pub fn specific(&self, address: Value, ty: Type) -> Result<Value, Error> {
        let offset = self.host.binary_with(LLVMSub, address, self.space(ty)?.window());
        Ok(self.host.resize(offset, self.scalar(ty)?.bits(), false))
    }

    pub fn cast_pointer(&self, pointer: Value, from: Type, to: Type) -> Result<Value, Error> {
        self.specific(self.generic(pointer, self.space(from)?), to)
    }

    pub fn address(&mut self, pointer: Value) -> Result<Value, Error> {
        let value = self.part(pointer)?;
        Ok(self.generic(value, self.space(pointer.ty())?))
    }

    pub fn element_address(&mut self, inst: Value) -> Result<Parts, Error> {
        let width = self.scalar(inst.ty())?.bits();
        self.each(inst.operands(), |this, x| {
            let (host, mut ty, mut address) = (&this.host, inst.indexed_type(), x[0]);
            for (depth, &index) in x[1..].iter().enumerate() {
                match ty.shape() {
                    _ if depth == 0 => {}
                    Shape::Array(element, _) | Shape::Vector(element, _) => ty = element,
                    Shape::Struct(fields) => {
                        let field = index.integer().unwrap_or_default() as u32;
                        address = host.binary_with(LLVMAdd, address, this.field_offset(ty, field));
                        ty = fields[field as usize];
                        continue;
                    }
                    _ => return Err(this.unmodelled(format!("`{}`", inst.print()))),
                }
                if !index.is_null() {
                    let offset = host.binary_with(LLVMMul, host.resize(index, width, true), this.size(ty));
                    address = host.binary(LLVMAdd, address, offset);
                }
            }
            Ok(address)
        })
    }

    /// Gives a shared variable or a constant its address.
    pub fn variable(&mut self, variable: Value) -> Result<Value, Error> {
        let (name, len) = (variable.name(), self.size(variable.variable_type()));
        let align = match variable.alignment() {
            0 => llvm!(target::LLVMABIAlignmentOfType(self.layout, variable.variable_type().0)),
            stated => stated,
        };
        let (address, _) = match (self.space(variable.ty())?, variable.initializer()) {
            (Space::Shared, Some(_)) => self.declare(|sites| &mut sites.shared, len, align)?,
            (Space::Shared, None) if len == 0 => {
                let placed = self.declare(|sites| &mut sites.shared, self.chip.target.max_shared_bytes, align)?;
                self.sites.shared.open_latest().ok_or_else(|| self.unmodelled("two external shared arrays"))?;
                placed
            }
            (Space::Generic | Space::Global | Space::Constant, Some(value)) if variable.is_immutable() => {
                let (address, start) = self.declare(|sites| &mut sites.constants, len, align)?;
                // The constant may hold its own address.
                self.values.insert(variable, smallvec![self.specific(address, variable.ty())?]);
                let mut bytes = vec![UNWRITTEN; len as usize];
                self.write_constant(value, &mut bytes)?;
                let mut data = mem::take(&mut self.sites.constant_data);
                data.resize(self.sites.constants.bytes as usize, UNWRITTEN);
                data[start..][..bytes.len()].copy_from_slice(&bytes);
                self.sites.constant_data = data;
                (address, start)
            }
            _ => return Err(self.unmodelled(format!("the variable `{name}`, which is neither shared nor constant"))),
        };
        self.specific(address, variable.ty())
    }

    /// Gives an `alloca` its address. Private memory is not on the host's stack.
    pub fn local(&mut self, inst: Value) -> Result<Value, Error> {
        let count = inst.operand(0).integer().ok_or_else(|| self.unmodelled("private memory of varying size"))?;
        let len = self.size(inst.allocated_type()).saturating_mul(count);
        let (address, _) = self.declare(|sites| &mut sites.private, len, inst.alignment())?;
        self.specific(address, inst.ty())
    }

    /// The new variable's generic address, and its offset in the segment's bytes.
    fn declare(
        &mut self,
        segment: fn(&mut Sites) -> &mut Segment,
        len: u64,
        align: u32,
    ) -> Result<(Value, usize), Error> {
        let kind = segment(&mut self.sites).kind;
        let placed = segment(&mut self.sites).declare(len, align).map(|new| (new.address, new.start as usize));
        let (address, start) = placed.ok_or_else(|| self.unmodelled(format!("so much {kind} memory")))?;
        Ok((self.host.word(address), start))
    }

    /// A plain access by the current instruction.
    pub fn plain(&self, pointer: Value, bytes: u64, align: u32, writes: bool) -> Result<Access, Error> {
        let (location, space) = (self.location(), self.space(pointer.ty())?);
        Ok(Access { location, space, bytes, align: align.max(1).into(), writes, atomic: None })
    }

    pub fn access_site(&mut self, access: Access) -> u32 {
        let next = self.sites.accesses.len() as u32;
        // Fewer sites leave more of a stamp for the clock. But a profile tells instructions apart.
        let site = if self.profile { next } else { *self.access_sites.entry(access.clone()).or_insert(next) };
        if site == next {
            self.sites.accesses.push(access);
        }
        site
    }

    /// Checks an access, and gives the host's pointer.
    fn check(&mut self, inst: Value, pointer: Value, fields: &[(Scalar, u64)], writes: bool) -> Result<Value, Error> {
        let bytes = fields.iter().map(|(scalar, offset)| offset + scalar.bytes()).max().unwrap_or(0);
        let site = self.access_site(self.plain(pointer, bytes, inst.alignment(), writes)?);
        let arguments = [self.address(pointer)?, self.host.word(site.into())];
        Ok(self.hook(hooks::access as _, self.host.pointer, &arguments))
    }

    pub fn load(&mut self, inst: Value) -> Result<Parts, Error> {
        if let Some(ordering) = inst.ordering() {
            return self.atomic(inst, inst.operand(0), AtomicOp::Load, [ordering; 2], &[]);
        }
        let fields = self.stored_fields(inst.ty())?;
        let base = self.check(inst, inst.operand(0), &fields, false)?;
        Ok(fields.iter().map(|&(scalar, offset)| self.host.load(self.host_type(scalar), base, offset)).collect())
    }

    pub fn store(&mut self, inst: Value) -> Result<(), Error> {
        let (value, pointer) = (inst.operand(0), inst.operand(1));
        if let Some(ordering) = inst.ordering() {
            return self.atomic(inst, pointer, AtomicOp::Store, [ordering; 2], &[value]).map(drop);
        }
        let (fields, parts) = (self.stored_fields(value.ty())?, self.parts(value)?);
        let base = self.check(inst, pointer, &fields, true)?;
        parts.into_iter().zip(fields).for_each(|(part, (_, offset))| self.host.store(part, base, offset));
        Ok(())
    }

    /// `llvm.masked.load` or `llvm.masked.store` with a constant mask: a widened access that has gaps.
    pub fn masked(&mut self, call: Value, writes: bool) -> Result<Parts, Error> {
        let [pointer, mask, value] = if writes { [1, 2, 0] } else { [0, 1, 2] }.map(|index| call.operand(index));
        let (address, align) = (self.address(pointer)?, call.argument_alignment(writes.into()));
        let (mut parts, fields) = (self.parts(value)?, self.stored_fields(value.ty())?);
        for ((part, enabled), (scalar, offset)) in parts.iter_mut().zip(self.parts(mask)?).zip(fields) {
            if enabled.integer().ok_or_else(|| self.unmodelled("an access with a varying mask"))? != 0 {
                let align = 1 << (offset as u32 | align).trailing_zeros();
                let site = self.access_site(self.plain(pointer, scalar.bytes(), align, writes)?);
                let arguments = [self.host.binary_with(LLVMAdd, address, offset), self.host.word(site.into())];
                let at = self.hook(hooks::access as _, self.host.pointer, &arguments);
                if writes { self.host.store(*part, at, 0) } else { *part = self.host.load(part.ty(), at, 0) }
            }
        }
        Ok(parts)
    }

    pub fn update(&mut self, inst: Value) -> Result<Parts, Error> {
        let op = update_op(inst).ok_or_else(|| self.unmodelled(format!("`{}`", inst.print())))?;
        self.atomic(inst, inst.operand(0), op, [inst.ordering().unwrap_or_default(); 2], &[inst.operand(1)])
    }

    pub fn compare_exchange(&mut self, inst: Value) -> Result<Parts, Error> {
        let (expected, operands) = (self.part(inst.operand(1))?, [inst.operand(2), inst.operand(1)]);
        let old =
            self.atomic(inst, inst.operand(0), AtomicOp::CompareExchange, inst.exchange_orderings(), &operands)?;
        Ok(smallvec![old[0], self.host.equal(old[0], expected)])
    }

    /// One of LLVM's atomic instructions. Its operands are any new value, and then any expected one.
    fn atomic(
        &mut self,
        inst: Value,
        pointer: Value,
        op: AtomicOp,
        [ordering, failure]: [Ordering; 2],
        operands: &[Value],
    ) -> Result<Parts, Error> {
        let ty = operands.first().unwrap_or(&inst).ty();
        let [(scalar @ (Scalar::Int(8 | 16 | 32 | 64) | Scalar::Float | Scalar::Double), _)] = self.fields(ty)?[..]
        else {
            return Err(self.unmodelled(format!("atomics on `{}`", ty.print())));
        };
        let atomic = Atomic { op, ordering, failure, scope: self.scope(inst)?, role: self.role(inst) };
        self.run_atomic(atomic, scalar, pointer, operands)
    }

    pub fn wide_atomic(&mut self, call: Value, WideAtomic { op, ordering, scope }: WideAtomic) -> Result<Parts, Error> {
        let mut operands: Vec<_> = call.arguments().skip(1).collect();
        operands.reverse();
        let atomic = Atomic { op, ordering, failure: ordering, scope, role: self.role(call) };
        let old = self.run_atomic(atomic, Scalar::Int(128), call.operand(0), &operands)?;
        Ok(if op == AtomicOp::Store { Parts::new() } else { old })
    }

    fn role(&self, inst: Value) -> Role {
        self.roles.atomics.get(&inst).copied().unwrap_or_default()
    }

    fn run_atomic(
        &mut self,
        atomic: Atomic,
        scalar: Scalar,
        pointer: Value,
        operands: &[Value],
    ) -> Result<Parts, Error> {
        let plain = self.plain(pointer, scalar.bytes(), scalar.bytes() as u32, atomic.op != AtomicOp::Load)?;
        let site = self.access_site(Access { atomic: Some(atomic), ..plain });
        let zero = self.host.constant(self.host.int(128), 0);
        let mut arguments = [self.address(pointer)?, self.host.word(site.into()), zero, zero];
        for (argument, &operand) in arguments[2..].iter_mut().zip(operands) {
            let part = self.part(operand)?;
            *argument = self.host.resize(self.host.to_bits(part), 128, false);
        }
        let old = self.hook(hooks::atomic as _, zero.ty(), &arguments);
        Ok(smallvec![self.host.with_bits(self.host_type(scalar), old)])
    }

    pub fn scope(&self, inst: Value) -> Result<Scope, Error> {
        let scope = self.scopes.get(&inst.scope_id()).copied();
        scope.ok_or_else(|| self.unmodelled(format!("the scope of `{}`", inst.print())))
    }

    pub fn fence(&self, ordering: Ordering, scope: Scope) {
        let arguments = [ordering.acquires.into(), ordering.releases.into(), scope as u64].map(|x| self.host.word(x));
        self.hook(hooks::fence as _, self.host.void, &arguments);
    }

    /// `llvm.memcpy` and `llvm.memmove`, or else `llvm.memset`.
    pub fn bulk(&mut self, call: Value, copies: bool) -> Result<(), Error> {
        let [to, from, len] = [0, 1, 2].map(|index| call.operand(index));
        let len = self.part(len)?;
        let len = self.host.to_word(len);
        let mut check = |pointer, writes: bool| {
            let site = self.access_site(self.plain(pointer, 0, call.argument_alignment((!writes).into()), writes)?);
            let arguments = [self.address(pointer)?, self.host.word(site.into()), len];
            Ok::<_, Error>(self.hook(hooks::access_range as _, self.host.pointer, &arguments))
        };
        if copies {
            let (from, to) = (check(from, false)?, check(to, true)?);
            self.host.call(hooks::copy as _, self.host.void, &[to, from, len]);
        } else {
            let (to, byte) = (check(to, true)?, self.part(from)?);
            self.host.call(hooks::fill as _, self.host.void, &[to, self.host.to_word(byte), len]);
        }
        Ok(())
    }
}
