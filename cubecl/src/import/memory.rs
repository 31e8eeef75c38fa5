//! Variables, indexing, loads and stores.

use super::{CubeValue, Error, Importer, Op, Parts, Result, Ty};
use biplane::Channel;
use biplane_ir::{Binary, Compare, Say, Scalar, Unary, Value};
use cubecl_core::{
    ExecutionMode,
    ir::{
        AddressSpace,
        attributes::ZeroAttr,
        dialect::memory::{CopyOp, DeclareVariableOp, IndexOp},
    },
};
use smallvec::smallvec;
use std::rc::Rc;

/// A longer array is cleared in a loop.
const LONGEST_CLEARED_AT_ONCE: usize = 128;

/// One of CubeCL's pointers.
#[derive(Clone)]
pub struct Pointer {
    pub address: Value,
    /// If false, reads give zeros and writes do nothing.
    pub in_bounds: Value,
    pub to: Rc<Ty>,
    pub space: AddressSpace,
}

pub struct SharedAllocation {
    address: Value,
    bytes: u64,
    align: u32,
    is_free: bool,
}

impl Importer<'_> {
    pub(super) fn memory(&mut self, op: &Op) -> Result<Parts> {
        match op.words().1 {
            "declare_variable" => return self.declare(op),
            "index" => return self.index(op),
            "load" => return self.pointer(op, 0).and_then(|from| self.read(&from)),
            "store" => self.pointer(op, 0).and_then(|to| self.write(&to, &self.operand(op, 1)?))?,
            "copy" => {
                let (from, to) = (self.pointer(op, 0)?, self.pointer(op, 1)?);
                let len = op.typed::<CopyOp>(self.ctx)?.len(self.ctx).0;
                for position in 0..len as u64 {
                    let position = self.b.constant(position);
                    self.copy_element(&from, &to, position)?;
                }
            }
            "free" => {
                let freed = self.number(op, 0)?;
                self.shared.iter_mut().for_each(|allocation| allocation.is_free |= allocation.address == freed);
            }
            _ => return op.uncovered(),
        }
        Ok(Parts::new())
    }

    /// An operand that is a pointer.
    pub(super) fn pointer(&mut self, op: &Op, position: usize) -> Result<Pointer> {
        let parts = self.operand(op, position)?;
        self.as_pointer(op, op.operands[position], &parts)
    }

    fn as_pointer(&mut self, op: &Op, value: CubeValue, parts: &[Value]) -> Result<Pointer> {
        match (&*self.ty(value)?, parts) {
            (Ty::Pointer(to, space), &[address, in_bounds]) => {
                Ok(Pointer { address, in_bounds, to: to.clone(), space: *space })
            }
            _ => op.malformed("has something other than a pointer"),
        }
    }

    fn declare(&mut self, op: &Op) -> Result<Parts> {
        let (ctx, declaration) = (self.ctx, op.typed::<DeclareVariableOp>(self.ctx)?);
        let Ty::Pointer(to, space) = &*self.result_type(op)? else { return op.malformed("gives no pointer") };
        let align = to.align().max(1 << declaration.alignment(ctx).0.trailing_zeros().min(10));
        let address = match space {
            AddressSpace::Local => self.b.local(to.bytes(), align),
            AddressSpace::Shared => self.allocate_shared(to.bytes(), align),
            AddressSpace::Global(_) => return op.malformed("is in global memory"),
        };
        let variable = Pointer { address, in_bounds: self.b.constant(true), to: to.clone(), space: *space };
        match (declaration.initializer(ctx), &**to) {
            (None, _) => {}
            (Some(first), &Ty::Array(ref element, Some(len @ LONGEST_CLEARED_AT_ONCE..))) if first.is::<ZeroAttr>() => {
                let (bounds, zeros) = ([0, len as u64, 1].map(|bound| self.b.constant(bound)), self.zeros(element));
                let first = Pointer { to: element.clone(), ..variable.clone() };
                self.count(None, bounds, |this, position| {
                    let element = this.advance(&first, position);
                    this.store(&element, &zeros)
                })?;
            }
            (Some(first), _) => self.constant(op, &**first, to).and_then(|parts| self.store(&variable, &parts))?,
        }
        Ok(smallvec![address, variable.in_bounds])
    }

    fn allocate_shared(&mut self, bytes: u64, align: u32) -> Value {
        if let Some(free) = self.shared.iter_mut().find(|old| old.is_free && old.bytes >= bytes && old.align >= align) {
            free.is_free = false;
            return free.address;
        }
        let (address, align) = (self.b.shared(bytes, align), align.max(biplane_ir::SHARED_ALIGN));
        self.shared.push(SharedAllocation { address, bytes, align, is_free: false });
        address
    }

    /// CubeCL's tuner tells this error from others, so it is not left to the passes.
    pub(super) fn check_shared(&self) -> Result<()> {
        let requested = self.shared.iter().fold(0_u64, |sum, allocation| sum.saturating_add(allocation.bytes)) as usize;
        let max = self.b.kernel().target.max_shared_bytes as usize;
        if requested > max { Err(Error::SharedMemory { requested, max }) } else { Ok(()) }
    }

    fn index(&mut self, op: &Op) -> Result<Parts> {
        let (array, index, mode) = (self.pointer(op, 0)?, self.number(op, 1)?, self.survey.settings.execution_mode);
        let Ty::Array(element, _) = &*array.to else { return op.malformed("has no array") };
        let is_checked = mode != ExecutionMode::Unchecked && op.typed::<IndexOp>(self.ctx)?.checked(self.ctx);
        let mut in_bounds = array.in_bounds;
        if let (true, AddressSpace::Global(buffer)) = (is_checked, array.space) {
            let len = self.len_in(buffer, element)?;
            let index = self.convert(index, self.scalar(len));
            in_bounds = self.b.compare(Compare::Lt, index, len);
            if mode == ExecutionMode::Validate {
                let start = format!("{}: buffer {buffer} has no index ", self.survey.settings.kernel_name);
                let message = [
                    Say::Text(&start),
                    Say::Value(index),
                    Say::Text("; its length is "),
                    Say::Value(len),
                    Say::Text("\n"),
                ];
                let (outside, print) =
                    (self.b.unary(Unary::Not, in_bounds), self.b.region(|b| b.print(Channel::Stdout, &message)));
                let outside = self.and_active(outside);
                self.b.if_then(outside, print);
            }
        }
        Ok(smallvec![self.b.offset(array.address, index, element.bytes()), in_bounds])
    }

    /// A buffer's length in elements that may be wider or narrower than its own.
    fn len_in(&mut self, buffer: usize, element: &Ty) -> Result<Value> {
        let (len, own, wanted) = (self.buffer_len(buffer)?, self.element_bytes[buffer], element.bytes());
        if own == wanted {
            return Ok(len);
        }
        let len = self.convert(len, Scalar::U64);
        let bytes = self.b.binary_with(Binary::Mul, len, own.into());
        Ok(self.b.binary_with(Binary::Div, bytes, wanted.max(1).into()))
    }

    /// The pointer so many elements on. That is not checked.
    pub(super) fn advance(&mut self, pointer: &Pointer, elements: Value) -> Pointer {
        Pointer { address: self.b.offset(pointer.address, elements, pointer.to.bytes()), ..pointer.clone() }
    }

    pub(super) fn copy_element(&mut self, from: &Pointer, to: &Pointer, position: Value) -> Result<()> {
        let [from, to] = [from, to].map(|pointer| self.advance(pointer, position));
        self.read(&from).and_then(|parts| self.write(&to, &parts))
    }

    pub(super) fn read(&mut self, from: &Pointer) -> Result<Parts> {
        let allowed = self.and_active(from.in_bounds);
        self.guarded(allowed, |this| {
            let load = |(offset, ty)| {
                let address = this.b.offset_bytes(from.address, offset);
                this.b.emit(biplane_ir::Op::Load { align: align_at(&from.to, offset) }, &[address], &[ty])[0]
            };
            Ok(from.to.places().into_iter().map(load).collect())
        })
    }

    pub(super) fn write(&mut self, to: &Pointer, parts: &[Value]) -> Result<()> {
        let allowed = self.and_active(to.in_bounds);
        self.when(allowed, |this| this.store(to, parts))
    }

    /// Writes whether or not the thread is active.
    fn store(&mut self, to: &Pointer, parts: &[Value]) -> Result<()> {
        let places = to.to.places();
        if !places.iter().map(|&(_, ty)| ty.bytes()).eq(parts.iter().map(|&part| self.b.kernel().ty(part).bytes())) {
            return Err(Error::Malformed(format!("{} stores a value of another type", self.b.location())));
        }
        for ((offset, _), &part) in places.into_iter().zip(parts) {
            let address = self.b.offset_bytes(to.address, offset);
            self.b.emit(biplane_ir::Op::Store { align: align_at(&to.to, offset) }, &[address, part], &[]);
        }
        Ok(())
    }
}

fn align_at(ty: &Ty, offset: u64) -> u32 {
    1 << (offset | u64::from(ty.align())).trailing_zeros()
}
