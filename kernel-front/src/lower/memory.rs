//! Values, places, and the loads and stores between them.

use super::Lowering;
use crate::{
    Flow,
    types::{Head, Kind, Std, TAG, Ty},
};
use biplane_ir::{Compare, Constant, Scalar, Source, Value, Values};

/// A Rust value: one IR value for each part, or for a large one a pointer to memory that nothing else uses.
#[derive(Clone)]
pub(crate) struct Val {
    pub ty: Ty,
    pub parts: Values,
}

/// What an expression names before it is read.
#[derive(Clone)]
pub(crate) enum Place {
    /// A temporary, or a variable that never changes. It is never large.
    Value(Val),
    Memory(Memory),
}

#[derive(Clone)]
pub(crate) struct Memory {
    pub ty: Ty,
    pub pointer: Value,
    /// A slice's length.
    pub len: Option<Value>,
}

impl Memory {
    pub fn new(ty: Ty, pointer: Value) -> Self {
        Self { ty, pointer, len: None }
    }

    pub fn slice(element: Ty, pointer: Value, len: Value) -> Self {
        Self { ty: Ty::new(Kind::Slice(element)), pointer, len: Some(len) }
    }

    pub fn reference(self) -> Val {
        Val { ty: self.ty.reference(), parts: [self.pointer].into_iter().chain(self.len).collect() }
    }
}

impl Place {
    pub fn ty(&self) -> &Ty {
        match self {
            Self::Value(val) => &val.ty,
            Self::Memory(memory) => &memory.ty,
        }
    }
}

impl From<Val> for Place {
    fn from(val: Val) -> Self {
        if val.ty.parts.is_some() { Self::Value(val) } else { Self::Memory(Memory::new(val.ty, val.parts[0])) }
    }
}

impl From<Memory> for Place {
    fn from(memory: Memory) -> Self {
        Self::Memory(memory)
    }
}

impl Val {
    /// What a reference refers to.
    pub fn referent(&self) -> Option<Memory> {
        let ty = self.ty.pointee()?.clone();
        Some(Memory { ty, pointer: self.parts[0], len: self.parts.get(1).copied() })
    }
}

impl Lowering {
    pub fn allocate(&mut self, ty: &Ty) -> Memory {
        Memory::new(ty.clone(), self.b.local(ty.bytes.max(1), ty.align))
    }

    fn shifted(&mut self, pointer: Value, bytes: u64) -> Value {
        if bytes == 0 { pointer } else { self.b.offset_bytes(pointer, bytes) }
    }

    pub fn read(&mut self, place: &Place) -> Flow<Val> {
        let memory = match place {
            Place::Value(val) => return Ok(val.clone()),
            Place::Memory(memory) => memory,
        };
        let ty = memory.ty.clone();
        if ty.is_slice() {
            return self.refuse_type("use the whole value of", &ty);
        }
        let Some(parts) = &ty.parts else {
            let copy = self.allocate(&ty);
            self.copy(&copy, memory)?;
            self.inherit_constants(copy.pointer, memory.pointer, 0);
            return Ok(Val { ty, parts: [copy.pointer].into_iter().collect() });
        };
        let load = |&(offset, part)| {
            let mut constants = self.constants.get(&memory.pointer).into_iter().flatten();
            if let Some(&(_, constant)) = constants.find(|&&(at, own)| at == offset && self.b.kernel().ty(own) == part)
            {
                return constant;
            }
            let address = self.shifted(memory.pointer, offset);
            self.b.load(address, part)
        };
        let parts = parts.iter().map(load).collect();
        Ok(Val { ty, parts })
    }

    /// Reads a place that holds one scalar.
    pub fn read_scalar(&mut self, place: &Place) -> Flow<Value> {
        let val = self.read(place)?;
        self.scalar(val)
    }

    /// The scalar that a value is, or refers to.
    pub fn scalar(&mut self, val: Val) -> Flow<Value> {
        match val.referent() {
            Some(memory) => self.read_scalar(&memory.into()),
            None if val.ty.scalar().is_some() => Ok(val.parts[0]),
            None => self.refuse_type("compute with", &val.ty),
        }
    }

    /// Writes to a place that may outlast this round of a loop.
    pub fn write(&mut self, to: &Memory, val: Val) -> Flow<()> {
        if val.ty.leaves_array_behind {
            return self.refuse(
                "kernels cannot assign or keep an iterator that has taken an array this large. Give the array a name, \
                 and use `iter().copied()`",
            );
        }
        self.initialise(to, val)
    }

    /// Writes to a place that lasts no longer than the value's own memory.
    pub fn initialise(&mut self, to: &Memory, val: Val) -> Flow<()> {
        let val = self.conform(val, &to.ty)?;
        let Some(parts) = &to.ty.parts else { return self.copy(to, &Memory::new(val.ty, val.parts[0])) };
        for (&(offset, _), value) in parts.iter().zip(val.parts) {
            let address = self.shifted(to.pointer, offset);
            self.b.store(address, value);
        }
        Ok(())
    }

    /// Copies between places that do not overlap.
    pub fn copy(&mut self, to: &Memory, from: &Memory) -> Flow<()> {
        if to.ty.parts.is_some() && !to.ty.is_slice() {
            let val = self.read(&from.clone().into())?;
            return self.initialise(to, val);
        }
        if let Some(len) = self.length(to) {
            return self.count_up(len, |this, index| {
                let (to, from) = (this.element(to, index), this.element(from, index));
                this.copy(&to, &from)
            });
        }
        (0..to.ty.fields().len()).try_for_each(|field| {
            let (to, from) = (self.memory_field(to, field), self.memory_field(from, field));
            self.copy(&to, &from)
        })
    }

    /// Gives a place an address. What is written there is lost if the place was a value.
    pub fn spill(&mut self, place: Place) -> Flow<Memory> {
        match place {
            Place::Memory(memory) if !self.is_table(memory.pointer) => {
                self.constants.remove(&memory.pointer);
                Ok(memory)
            }
            place => {
                let (memory, val) = (self.allocate(place.ty()), self.read(&place)?);
                self.initialise(&memory, val)?;
                Ok(memory)
            }
        }
    }

    /// Gives a place an address that is only read.
    pub fn address(&mut self, place: Place) -> Flow<Memory> {
        match place {
            Place::Memory(memory) => Ok(memory),
            Place::Value(val) => self.table_of(&val).map_or_else(|| self.spill(val.into()), Ok),
        }
    }

    pub fn borrow(&mut self, place: Place, mutable: bool) -> Flow<Val> {
        Ok(if mutable { self.spill(place)? } else { self.address(place)? }.reference())
    }

    fn is_table(&self, pointer: Value) -> bool {
        matches!(self.b.kernel().source(pointer), Source::Table { .. })
    }

    fn memory_field(&mut self, record: &Memory, field: usize) -> Memory {
        let offset = record.ty.offsets[field];
        let pointer = self.shifted(record.pointer, offset);
        self.inherit_constants(pointer, record.pointer, offset);
        Memory::new(record.ty.fields()[field].clone(), pointer)
    }

    /// Says that `to` holds what is `offset` bytes after `from`.
    fn inherit_constants(&mut self, to: Value, from: Value, offset: u64) {
        if let Some(constants) = self.constants.get(&from) {
            let own = constants.iter().filter_map(|&(at, constant)| Some((at.checked_sub(offset)?, constant)));
            self.constants.insert(to, own.collect());
        }
    }

    /// The parts of a value that are constants, by their offsets.
    fn constants_in(&self, val: &Val) -> Vec<(u64, Value)> {
        let Some(parts) = &val.ty.parts else { return self.constants.get(&val.parts[0]).cloned().unwrap_or_default() };
        let all = parts.iter().zip(&val.parts).map(|(&(offset, _), &part)| (offset, part));
        all.filter(|&(_, part)| self.known(part).is_some()).collect()
    }

    pub fn field(&mut self, record: &Place, field: usize) -> Place {
        match record {
            Place::Memory(memory) => self.memory_field(memory, field).into(),
            Place::Value(val) => {
                let fields = val.ty.fields();
                let start: usize = fields[..field].iter().map(Ty::part_count).sum();
                let parts = val.parts[start..][..fields[field].part_count()].into();
                Place::Value(Val { ty: fields[field].clone(), parts })
            }
        }
    }

    pub fn read_field(&mut self, record: &Place, field: usize) -> Flow<Val> {
        let place = self.field(record, field);
        self.read(&place)
    }

    pub fn scalar_field(&mut self, record: &Place, field: usize) -> Flow<Value> {
        let place = self.field(record, field);
        self.read_scalar(&place)
    }

    /// The length of an array or slice.
    pub fn length(&mut self, memory: &Memory) -> Option<Value> {
        if let Kind::Array(_, len) = memory.ty.kind { Some(self.b.constant(len)) } else { memory.len }
    }

    /// An element of an array or slice, without a check.
    pub fn element(&mut self, sequence: &Memory, index: Value) -> Memory {
        let ty = sequence.ty.element().unwrap_or(&self.unit).clone();
        let pointer = if ty.bytes == 0 { sequence.pointer } else { self.b.offset(sequence.pointer, index, ty.bytes) };
        Memory::new(ty, pointer)
    }

    /// An element at a constant index within the array.
    pub fn nth_element(&mut self, array: &Place, index: u64) -> Place {
        match array {
            Place::Memory(memory) => {
                let index = self.b.constant(index);
                self.element(memory, index).into()
            }
            Place::Value(val) => {
                let ty = val.ty.element().unwrap_or(&self.unit).clone();
                let parts = val.parts[index as usize * ty.part_count()..][..ty.part_count()].into();
                Place::Value(Val { ty, parts })
            }
        }
    }

    /// A record or array of these members. Those that are absent belong to other variants.
    pub fn assemble(&mut self, ty: Ty, members: Vec<Option<Val>>) -> Flow<Val> {
        if ty.parts.is_none() {
            // An array's elements are too many, and the lowering changes closures and iterators by itself.
            let is_followed =
                matches!(ty.head(), Some(Head::Tuple | Head::User(..) | Head::Std(Std::Option | Std::Result)));
            let (whole, mut constants) = (self.allocate(&ty), Vec::new());
            for (position, member) in members.into_iter().enumerate() {
                let Some(member) = member else { continue };
                let to = match ty.element() {
                    Some(element) => {
                        Memory::new(element.clone(), self.shifted(whole.pointer, position as u64 * element.bytes))
                    }
                    None => self.memory_field(&whole, position),
                };
                let member = self.conform(member, &to.ty)?;
                if is_followed {
                    let own = self.constants_in(&member).into_iter();
                    constants.extend(own.map(|(offset, constant)| (ty.offsets[position] + offset, constant)));
                }
                self.initialise(&to, member)?;
            }
            self.constants.insert(whole.pointer, constants);
            return Ok(Val { ty, parts: [whole.pointer].into_iter().collect() });
        }
        let mut parts = Values::new();
        for (position, member) in members.into_iter().enumerate() {
            let member_type = ty.element().unwrap_or_else(|| &ty.fields()[position]);
            match member {
                Some(member) => parts.extend(self.conform(member, member_type)?.parts),
                None => parts.extend(member_type.ir_types().into_iter().map(|part| self.b.filler(part))),
            }
        }
        Ok(Val { ty, parts })
    }

    pub fn record(&mut self, head: Head, fields: Vec<Val>) -> Flow<Val> {
        let ty = Ty::new(Kind::Record(head, fields.iter().map(|field| field.ty.clone()).collect()));
        self.assemble(ty, fields.into_iter().map(Some).collect())
    }

    pub fn std(&mut self, std: Std, fields: Vec<Val>) -> Flow<Val> {
        self.record(Head::Std(std), fields)
    }

    /// An enum's variant with these fields.
    pub fn variant(&mut self, ty: &Ty, variant: usize, fields: Vec<Val>) -> Flow<Val> {
        let Some(head) = ty.head().filter(|head| head.is_enum()) else { return self.refuse_type("make a", ty) };
        let mut members = vec![None; ty.fields().len()];
        let tag = self.b.constant(Constant::new(TAG, variant as u128));
        members[0] = Some(self.val(tag));
        members.splice(head.fields_of(variant), fields.into_iter().map(Some));
        self.assemble(ty.clone(), members)
    }

    /// `Some(payload)` if `present`, and else `None`.
    pub fn option(&mut self, present: Value, payload: Val) -> Flow<Val> {
        let tag = self.b.convert(present, TAG);
        let tag = self.val(tag);
        self.std(Std::Option, vec![tag, payload])
    }

    pub fn some(&mut self, payload: Val) -> Flow<Val> {
        self.variant(&Ty::option(payload.ty.clone()), 1, vec![payload])
    }

    pub fn is_variant(&mut self, value: &Place, variant: usize) -> Flow<Value> {
        let tag = self.scalar_field(value, 0)?;
        let wanted = self.like(tag, variant as u128);
        Ok(self.b.compare(Compare::Eq, tag, wanted))
    }

    /// A variable for one scalar.
    pub fn cell(&mut self, value: Value) -> Value {
        let bytes = self.b.kernel().ty(value).scalar().unwrap_or(Scalar::U64).bytes();
        let cell = self.b.local(bytes.into(), bytes);
        self.b.store(cell, value);
        cell
    }
}
