//! The kernel's parameters, and the operations that read them.

use super::{Error, Importer, Op, Parts, Result, Ty};
use crate::arguments::carrier;
use biplane_ir::{Compare, Constant, ParamKind, Scalar, Value};
use cubecl_core::ir::{
    AddressSpace,
    dialect::{
        BlockPtrExt, OperationPtrExt,
        general::{BufferLenOp, ReadScalarOp, ShapeOp, StrideOp},
    },
    pliron::{builtin::ops::FuncOp, linked_list::ContainsLinkedList, r#type::Typed},
};
use smallvec::smallvec;

impl Importer<'_> {
    pub(super) fn entry(&mut self, function: FuncOp) -> Result<()> {
        let (addresses, in_bounds) = (self.declare_parameters(), self.b.constant(true));
        let body = function.get_entry_block(self.ctx);
        self.element_bytes = vec![0; addresses.len()];
        for argument in body.arguments(self.ctx) {
            match &*self.ty(argument)? {
                &Ty::Pointer(ref array, AddressSpace::Global(buffer))
                    if let (Ty::Array(element, _), Some(&address)) = (&**array, addresses.get(buffer)) =>
                {
                    self.element_bytes[buffer] = element.bytes();
                    self.values.insert(argument, smallvec![address, in_bounds]);
                }
                _ => return Err(Error::Malformed("a parameter is no buffer".into())),
            }
        }
        // CubeCL declares it before anything else.
        self.running = body.deref(self.ctx).get_head().and_then(|op| op.opt_result(self.ctx));
        self.block(body).map(drop)
    }

    /// Gives the address of each buffer.
    fn declare_parameters(&mut self) -> Vec<Value> {
        let (layout, b) = (self.layout, &mut self.b);
        let mut allocations = Vec::new();
        for (allocation, access) in layout.accesses(self.survey).into_iter().enumerate() {
            let first = layout.buffers.iter().position(|place| place.allocation == allocation).unwrap_or_default();
            allocations.push(b.param(&format!("buffer {first}"), ParamKind::Buffer(access)));
            b.param(&format!("buffer {first}.len"), ParamKind::Scalar(Scalar::U64));
        }
        let mut addresses: Vec<_> = layout.buffers.iter().map(|place| allocations[place.allocation]).collect();
        for (buffer, _) in layout.buffers.iter().enumerate().filter(|(_, place)| place.has_offset) {
            let offset = b.param(&format!("buffer {buffer}.offset"), ParamKind::Scalar(Scalar::U64));
            addresses[buffer] = b.offset(addresses[buffer], offset, 1);
        }
        for range in layout.numbers(self.survey) {
            let number = b.param(&format!("info[{}]", range.start), ParamKind::Scalar(carrier(range.len())));
            self.numbers.insert(range.start, number);
        }
        addresses
    }

    /// One of an array of numbers in the launch's information.
    fn passed(&mut self, start: Option<usize>, position: usize, scalar: Scalar) -> Result<Value> {
        let number = start.and_then(|start| self.numbers.get(&(start + position * scalar.bytes() as usize)));
        let &number = number.ok_or_else(|| Error::Malformed("it reads an argument that it does not declare".into()))?;
        Ok(self.as_scalar(number, scalar))
    }

    /// A buffer's length, in the elements that it is declared with.
    pub(super) fn buffer_len(&mut self, buffer: usize) -> Result<Value> {
        let info = &self.survey.info;
        self.passed(info.sized_meta.map(|field| field.offset), info.buffer_len_index(buffer), self.index_scalar())
    }

    pub(super) fn argument(&mut self, op: &Op) -> Result<Parts> {
        let ctx = self.ctx;
        Ok(smallvec![match op.words().1 {
            "read_scalar" => {
                let read: ReadScalarOp = op.typed(ctx)?;
                let (kind, scalar) =
                    (super::types::kind_of(ctx, read.ty(ctx).get_type(ctx)), self.numbers(op, op.result)?.0.scalar);
                let field = self.survey.info.scalars.iter().find(|field| Some(field.ty) == kind);
                self.passed(field.map(|field| field.offset), read.id(ctx).0, scalar)?
            }
            "buffer_len" => self.buffer_len(op.typed::<BufferLenOp>(ctx)?.buffer_idx(ctx).0)?,
            "shape" => self.along_axis(op, op.typed::<ShapeOp>(ctx)?.buffer_idx(ctx).0, 0)?,
            _ => {
                let shapes = self.layout.ranks.iter().sum();
                self.along_axis(op, op.typed::<StrideOp>(ctx)?.buffer_idx(ctx).0, shapes)?
            }
        }])
    }

    /// A tensor's entry for an axis, in the list of shapes or of strides, which follows so many `others`. Past the last
    /// axis it is zero.
    fn along_axis(&mut self, op: &Op, tensor: usize, others: usize) -> Result<Value> {
        let Some(&rank) = self.layout.ranks.get(tensor) else { return op.malformed("names no tensor") };
        let first = others + self.layout.ranks[..tensor].iter().sum::<usize>();
        let (scalar, wanted) = (self.index_scalar(), self.number(op, 0)?);
        let (wanted, mut chosen) = (self.convert(wanted, scalar), self.b.filler(scalar.into()));
        for axis in 0..rank {
            let entry = self.passed(Some(self.survey.info.dynamic_meta_offset), first + axis, scalar)?;
            let axis = self.b.constant(Constant::new(scalar, axis as u128));
            let is_wanted = self.b.compare(Compare::Eq, wanted, axis);
            chosen = self.b.select(is_wanted, entry, chosen);
        }
        Ok(chosen)
    }
}
