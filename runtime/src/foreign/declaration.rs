//! What a foreign kernel takes, and checking that against what its object says.

use super::{
    Reading,
    image::{Class, Signature, Slot},
};
use crate::Extent;
use biplane_ir::{Access, Constant, Scalar};
use bytemuck::Pod;
use std::{any::type_name, fmt};

/// The most bytes of arguments that any driver takes.
const MAX_ARGUMENT_BYTES: usize = 32 << 10;

/// What a foreign kernel takes, for [`Object::declare`](super::Object::declare).
#[derive(Clone, Debug, Hash)]
#[must_use]
pub struct Declaration {
    pub(super) symbol: String,
    pub(super) parameters: Vec<Parameter>,
    pub(super) block: Option<[u64; 3]>,
    pub(super) shared_bytes: u64,
    pub(super) cooperative: bool,
}

/// One parameter in a [`Declaration`].
#[derive(Clone, Debug, Hash)]
pub struct Parameter {
    /// With their offsets.
    pub(super) fields: Vec<(usize, Field)>,
    pub(super) bytes: usize,
    align: usize,
    is_record: bool,
}

/// A parameter, or a field of one that is a struct.
#[derive(Clone, Debug, Hash)]
pub(super) struct Field {
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(super) enum Kind {
    Scalar(Scalar),
    Buffer {
        access: Access,
        element: &'static str,
        bytes: usize,
        align: usize,
    },
    /// Of the buffer that has the field's name.
    Length(Scalar),
    Null,
    Bytes(usize),
}

fn scalar_of<T: Default + Into<Constant>>() -> Scalar {
    T::default().into().scalar()
}

impl Parameter {
    fn single(name: &str, kind: Kind, bytes: usize, align: usize) -> Self {
        Self { fields: vec![(0, Field { name: name.into(), kind })], bytes, align, is_record: false }
    }

    fn buffer<T: Pod>(name: &str, access: Access) -> Self {
        let kind = Kind::Buffer { access, element: type_name::<T>(), bytes: size_of::<T>(), align: align_of::<T>() };
        Self::single(name, kind, 8, 8)
    }

    /// A number or a `bool`, from [`Value::constant`](super::Value::constant). A graph can change it by this name.
    pub fn scalar<T: Default + Into<Constant>>(name: &str) -> Self {
        Self::single(name, Kind::Scalar(scalar_of::<T>()), size_of::<T>(), size_of::<T>())
    }

    /// A pointer to elements that the kernel only reads, from [`Value::read`](super::Value::read).
    pub fn read<T: Pod>(name: &str) -> Self {
        Self::buffer::<T>(name, Access::Read)
    }

    /// A pointer to elements that it may write, from [`Value::write`](super::Value::write).
    pub fn write<T: Pod>(name: &str) -> Self {
        Self::buffer::<T>(name, Access::Write)
    }

    /// The number of elements of the buffer with this name. A call fills it in, and is refused if it does not fit a `T`.
    pub fn length<T: Default + Into<Constant>>(buffer: &str) -> Self {
        Self::single(buffer, Kind::Length(scalar_of::<T>()), size_of::<T>(), size_of::<T>())
    }

    /// A pointer that a call fills in as null, such as those for scratch memory that Triton adds.
    pub fn null() -> Self {
        Self::single("null", Kind::Null, 8, 8)
    }

    /// Plain data, such as a `#[repr(C)]` struct or an array, from [`Value::bytes`](super::Value::bytes).
    pub fn bytes<T: Pod>(name: &str) -> Self {
        Self::single(name, Kind::Bytes(size_of::<T>()), size_of::<T>(), align_of::<T>())
    }

    /// A struct, laid out as in C. A call passes its fields one by one, so they can be buffers.
    pub fn record(fields: impl IntoIterator<Item = Self>) -> Self {
        let mut record = Self { fields: Vec::new(), bytes: 0, align: 1, is_record: true };
        for Self { fields, bytes, align, .. } in fields {
            let start = record.bytes.next_multiple_of(align);
            record.fields.extend(fields.into_iter().map(|(offset, field)| (start + offset, field)));
            (record.bytes, record.align) = (start + bytes, record.align.max(align));
        }
        Self { bytes: record.bytes.next_multiple_of(record.align), ..record }
    }

    fn fits(&self, Slot { bytes, class }: Slot) -> bool {
        let kind = self.fields.first().filter(|_| !self.is_record).map(|(_, field)| field.kind);
        let suits = match (kind, class) {
            // Compilers pass a struct with one field as they like.
            (None | Some(Kind::Bytes(_)), _) | (_, Class::Unknown) => true,
            (Some(Kind::Buffer { access, .. }), Class::WrittenPointer) => access == Access::Write,
            (Some(Kind::Buffer { .. } | Kind::Null), _) => !matches!(class, Class::Float | Class::Value),
            (Some(Kind::Scalar(scalar) | Kind::Length(scalar)), _) => match class {
                Class::Float => scalar.is_float(),
                // PTX has no parameters of the 16-bit floats.
                Class::Integer => !scalar.is_float() || bytes == 2,
                _ => class == Class::Value,
            },
        };
        suits && self.bytes == bytes
    }
}

impl Declaration {
    /// Of the kernel with this symbol, and with all its parameters in order.
    pub fn new(symbol: &str, parameters: impl IntoIterator<Item = Parameter>) -> Self {
        let parameters = parameters.into_iter().collect();
        Self { symbol: symbol.into(), parameters, block: None, shared_bytes: 0, cooperative: false }
    }

    /// Refuses launches with any other block size, whether or not the object does.
    pub fn with_block(self, block: impl Extent) -> Self {
        Self { block: Some(block.extent()), ..self }
    }

    /// Gives each block so much dynamic shared memory. [`Call::reserve_shared`](crate::Call::reserve_shared) adds more.
    pub fn with_shared_bytes(self, shared_bytes: u64) -> Self {
        Self { shared_bytes, ..self }
    }

    /// Launches it with all its blocks resident at once, as a barrier for the whole grid needs.
    pub fn cooperative(self) -> Self {
        Self { cooperative: true, ..self }
    }

    pub(super) fn check(&self, own: &Signature) -> Reading<()> {
        if self.parameters.len() != own.slots.len() {
            return Err(format!(
                "{} parameters are declared, but it has {}: {own}",
                self.parameters.len(),
                own.slots.len()
            ));
        }
        let mut pairs = self.parameters.iter().zip(&own.slots).enumerate();
        if let Some((position, (parameter, slot))) = pairs.find(|(_, (parameter, slot))| !parameter.fits(**slot)) {
            return Err(format!("parameter {position} is declared as {parameter}, but is {slot}"));
        }
        if own.slots.iter().map(|slot| slot.bytes).sum::<usize>() > MAX_ARGUMENT_BYTES {
            return Err(format!("it has more than {MAX_ARGUMENT_BYTES} bytes of parameters"));
        }
        self.block.map_or(Ok(()), |block| own.check_block(block))
    }
}

impl Signature {
    pub(super) fn check_block(&self, block: [u64; 3]) -> Reading<()> {
        match (self.block, self.max_threads) {
            (Some(own), _) if own.map(u64::from) != block => {
                Err(format!("it was compiled for blocks of {own:?}, and not of {block:?}"))
            }
            (_, Some(most)) if block.into_iter().fold(1, u64::saturating_mul) > most => {
                Err(format!("it was compiled for blocks of at most {most} threads, and not of {block:?}"))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match self.kind {
            Kind::Scalar(scalar) => write!(f, "`{name}: {scalar}`"),
            Kind::Buffer { access: Access::Read, element, .. } => write!(f, "`{name}: &[{element}]`"),
            Kind::Buffer { element, .. } => write!(f, "`{name}: &mut [{element}]`"),
            Kind::Length(scalar) => write!(f, "`{name}.len() as {scalar}`"),
            Kind::Null => f.write_str("a null pointer"),
            Kind::Bytes(bytes) => write!(f, "`{name}`, of {bytes} bytes"),
        }
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fields[..] {
            [(_, field)] if !self.is_record => field.fmt(f),
            _ => write!(f, "a struct of {} bytes", self.bytes),
        }
    }
}
