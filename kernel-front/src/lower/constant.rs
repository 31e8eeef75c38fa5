//! Literals, and constants that the host has evaluated.

use super::{Lowering, Memory, Place, Val};
use crate::{
    Flow,
    description::Fact,
    shape::Address,
    syntax::{Literal, LiteralType, Probe},
    types::{Head, Kind, TAG, Ty},
    world::scalar_named,
};
use biplane_ir::{Constant, Scalar, Value, Values};

/// The most bytes in one constant.
const MAX_TABLE_BYTES: usize = 16 << 20;

/// One part of a constant.
enum Leaf {
    Number(Constant),
    Table(Value),
}

pub(super) fn literal_of(literal: Literal, scalar: Scalar) -> Constant {
    match literal {
        Literal::Bool(value) => value.into(),
        Literal::Int(bits) => Constant::new(scalar, bits),
        Literal::Float(bits, _) if scalar == Scalar::F32 => Constant::new(scalar, bits.into()),
        Literal::Float(_, bits) => Constant::new(Scalar::F64, bits.into()),
    }
}

/// How far apart values of a type are in the host's arrays.
fn host_bytes(ty: &Ty) -> Option<u64> {
    match &ty.kind {
        Kind::Array(element, len) => Some(host_bytes(element)? * len),
        Kind::Record(..) if !ty.is_plain() => ty.shape.as_ref().map(|shape| shape.bytes),
        _ => ty.known.then_some(ty.bytes),
    }
}

impl Lowering {
    pub(super) fn literal(&mut self, literal: Literal, ty: &LiteralType) -> Flow<Val> {
        let scalar = match *ty {
            LiteralType::OfOther => None,
            LiteralType::Named(ref name) => scalar_named(name),
            LiteralType::Inferred(probe) => self.probed(probe)?.scalar(),
            LiteralType::CastTo(probe) => {
                let float = matches!(literal, Literal::Float(..));
                let taken = self.probed(probe)?.scalar().filter(|to| to.is_float() == float);
                taken.or(Some(if float { Scalar::F64 } else { Scalar::I32 }))
            }
        };
        let Some(scalar) = scalar else { return self.stale() };
        let value = self.b.constant(literal_of(literal, scalar));
        Ok(self.val(value))
    }

    pub(super) fn constant(&mut self, probe: Probe) -> Flow<Place> {
        let Fact::Constant(name, evaluate) = self.frame.function.fact(probe) else { return self.stale() };
        let ty = self.world.resolve(&self.b, name)?;
        let (mut leaves, mut outcome) = (Vec::new(), Ok(()));
        self.limit(ty.bytes as usize, MAX_TABLE_BYTES, "bytes in one constant")?;
        // SAFETY: the visitor gets the address of a value of the type that is called `name`.
        evaluate(&mut |address| outcome = unsafe { self.member_leaves(address, &ty, 0, &mut leaves) });
        outcome?;
        let Some(layout) = &ty.parts else {
            return self.table(ty.bytes, ty.align, leaves).map(|pointer| Memory::new(ty.clone(), pointer).into());
        };
        let mut parts: Values = layout.iter().map(|&(_, part)| self.b.filler(part)).collect();
        for (offset, leaf) in leaves {
            let Some(position) = layout.iter().position(|part| part.0 == offset) else { return self.stale() };
            parts[position] = match leaf {
                Leaf::Number(constant) => self.b.constant(constant),
                Leaf::Table(pointer) => pointer,
            };
        }
        Ok(Place::Value(Val { ty, parts }))
    }

    /// Lists the parts of a host value, unless it only has the name of the type that `ty` stands for.
    ///
    /// # Safety
    ///
    /// `address` must be that of a value, and `ty` must have been resolved from the name of its type.
    unsafe fn member_leaves(
        &mut self,
        address: Address,
        ty: &Ty,
        offset: u64,
        leaves: &mut Vec<(u64, Leaf)>,
    ) -> Flow<()> {
        if !self.world.is(ty, address.ty) {
            return self.refuse(format!(
                "kernels cannot tell that this constant's `{ty}` is the `#[device]` type of that name. If two types have \
                 the name, rename one"
            ));
        }
        // SAFETY: the name gives the arrays and references, and what is innermost in them has just been checked.
        unsafe { self.leaves(address.pointer, ty, offset, leaves) }
    }

    /// Lists a host value's parts, by their offsets in the kernel's layout.
    ///
    /// # Safety
    ///
    /// `address` must be that of a value of the very type that `ty` stands for.
    unsafe fn leaves(&mut self, address: *const u8, ty: &Ty, offset: u64, leaves: &mut Vec<(u64, Leaf)>) -> Flow<()> {
        // SAFETY: the shape is that of the value's type.
        let inspection = ty.shape.as_ref().map(|shape| unsafe { (shape.inspect)(address) });
        let mut members: Vec<(*const u8, &Ty, u64)> = Vec::new();
        match (&ty.kind, inspection) {
            (&Kind::Scalar(scalar), _) => {
                let mut bytes = [0; 16];
                // SAFETY: a scalar has this many bytes, all initialised.
                unsafe { address.copy_to(bytes.as_mut_ptr(), scalar.bytes() as usize) };
                leaves.push((offset, Leaf::Number(Constant::new(scalar, u128::from_le_bytes(bytes)))));
            }
            (Kind::Array(element, len), _) if let Some(stride) = host_bytes(element) => {
                let member =
                    |index: u64| (address.wrapping_add((index * stride) as usize), element, index * element.bytes);
                members.extend((0..if element.bytes == 0 { 0 } else { *len }).map(member));
            }
            (Kind::Ref { to, .. }, inspection) if to.known && to.is_slice() == inspection.is_some() => {
                let (start, referent) = match (inspection, to.element()) {
                    (Some((len, start)), Some(element)) => {
                        leaves.push((offset + 8, Leaf::Number(len.into())));
                        (start[0].pointer, Ty::new(Kind::Array(element.clone(), len as u64)))
                    }
                    // SAFETY: a reference to a sized type is its address.
                    _ => (unsafe { address.cast::<*const u8>().read() }, to.clone()),
                };
                self.limit(referent.bytes as usize, MAX_TABLE_BYTES, "bytes in one constant")?;
                let mut inner = Vec::new();
                // SAFETY: the reference is valid.
                unsafe { self.leaves(start, &referent, 0, &mut inner) }?;
                leaves.push((offset, Leaf::Table(self.table(referent.bytes, referent.align, inner)?)));
            }
            (Kind::Record(head, fields), Some((variant, addresses))) => {
                let mut positions = 0..fields.len();
                if head.is_enum() {
                    leaves.push((offset, Leaf::Number(Constant::new(TAG, variant as u128))));
                    positions = head.fields_of(variant);
                }
                for (field, at) in addresses.into_iter().zip(positions) {
                    // SAFETY: the shape gave the field's address, and the name of its type.
                    unsafe { self.member_leaves(field, &fields[at], offset + ty.offsets[at], leaves) }?;
                }
            }
            (Kind::Record(Head::Blob(_), fields), _) => members.push((address, &fields[0], 0)),
            (Kind::Record(_, fields), _) if fields.is_empty() => {}
            (Kind::Unknown(name), _) if let Some((made, _)) = name.split_once("::{{constructor}}") => {
                let made = made.split('<').next().and_then(|path| path.rsplit("::").find(|own| !own.is_empty()));
                let made = made.unwrap_or(name);
                return self.refuse(format!("kernels cannot pass `{made}` as a function. Write `|x| {made}(x)`"));
            }
            _ => return self.refuse_type("use a constant of", ty),
        }
        // SAFETY: each member's address and type come from the whole's.
        members
            .into_iter()
            .try_for_each(|(address, ty, within)| unsafe { self.leaves(address, ty, offset + within, leaves) })
    }

    fn table(&mut self, size: u64, align: u32, leaves: Vec<(u64, Leaf)>) -> Flow<Value> {
        let mut bytes = vec![0; size.max(1) as usize];
        for (offset, leaf) in leaves {
            let Leaf::Number(constant) = leaf else {
                return self.refuse("kernels cannot use a constant table that holds references. Use nested arrays");
            };
            let count = constant.scalar().bytes() as usize;
            bytes[offset as usize..][..count].copy_from_slice(&constant.bits().to_le_bytes()[..count]);
        }
        Ok(*self.tables.entry((bytes, align)).or_insert_with_key(|(bytes, _)| self.b.table(bytes.clone(), align)))
    }

    /// A table with an array whose elements are all constants, so that no thread needs a copy to index it.
    pub(super) fn table_of(&mut self, val: &Val) -> Option<Memory> {
        let layout = val.ty.parts.as_ref().filter(|parts| val.ty.has_array && parts.len() > 16)?;
        let leaf = |(&(offset, _), &part)| Some((offset, Leaf::Number(self.b.kernel().constant(part)?)));
        let leaves = layout.iter().zip(&val.parts).map(leaf).collect::<Option<_>>()?;
        Some(Memory::new(val.ty.clone(), self.table(val.ty.bytes, val.ty.align, leaves).ok()?))
    }
}
