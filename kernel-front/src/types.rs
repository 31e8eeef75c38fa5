//! Rust's types as the lowering sees them, with their layout in a thread's memory.

use crate::{
    lower::{Closure, FunctionItem},
    shape::{Form, Shape, Variant},
};
use biplane_ir::{Scalar, Type};
use std::{fmt, rc::Rc};

/// A value with more parts than this lives in memory, and is copied by a loop.
const MAX_PARTS: u64 = 256;

/// The type of an enum's first field, which holds the variant's position.
pub(crate) const TAG: Scalar = Scalar::U32;

/// A type. `usize` is `u64`, and references are equal whatever their mutability.
#[derive(Clone)]
pub(crate) struct Ty(Rc<Layout>);

pub(crate) struct Layout {
    pub kind: Kind,
    pub bytes: u64,
    pub align: u32,
    /// Of each field of a record.
    pub offsets: Vec<u64>,
    /// The IR values that make a value, by offset; none if it lives in memory.
    pub parts: Option<Vec<(u64, Type)>>,
    /// Whether it holds an array, and so may be indexed.
    pub has_array: bool,
    /// Whether it holds an iterator that took an array too large to go along with it. The array stays where the
    /// iterator was made, and the next round of a loop overwrites it.
    pub leaves_array_behind: bool,
    /// Whether no part of it is [`Kind::Unknown`].
    pub known: bool,
    /// How to read a constant of it.
    pub shape: Option<Rc<Shape>>,
}

pub(crate) enum Kind {
    Scalar(Scalar),
    Ref {
        to: Ty,
        mutable: bool,
    },
    Slice(Ty),
    Array(Ty, u64),
    /// An enum's fields are its tag, then those of every variant, side by side.
    Record(Head, Vec<Ty>),
    Registers(&'static str, Vec<Type>),
    /// A name that says too little: a closure, an iterator, or a type that kernels cannot use.
    Unknown(&'static str),
}

/// What tells records with the same fields apart.
#[derive(Clone)]
pub(crate) enum Head {
    Tuple,
    Std(Std),
    User(&'static str, Rc<Shape>),
    /// Plain data, as one array of unsigned integers.
    Blob(&'static str),
    Closure(Rc<Closure>),
    Function(Rc<FunctionItem>),
    Text(&'static str),
}

/// The standard library's types that the lowering has built in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Std {
    Option,
    Result,
    Range,
    /// The third field says whether it is exhausted.
    RangeInclusive,
    RangeFrom,
    RangeTo,
    RangeToInclusive,
    RangeFull,
    // These iterators hold a range of positions, what they index, and for pieces of slices the size.
    Iter,
    IntoIter,
    Chunks,
    ChunksExact,
    Windows,
    // These hold a closure, if they have one, then an item or an `Option` of the next.
    Once,
    Repeat,
    RepeatWith,
    FromFn,
    Successors,
    // These hold the iterators that they adapt, then their own state.
    Map,
    /// Gives each item after its key.
    Keyed,
    Filter,
    FilterMap,
    /// Its state is whether the outer iterator has more, then an `Option` of the inner one at each end.
    Flatten,
    Cycle,
    MapWhile,
    Scan,
    SkipWhile,
    TakeWhile,
    Copied,
    Cloned,
    Enumerate,
    Zip,
    Chain,
    Rev,
    StepBy,
    Take,
    Skip,
    /// No value's type: a range of positions, and the iterator whose items they stand for.
    Indexed,
}

impl Head {
    /// The variants of an enum, or the one of a struct whose fields have names.
    pub fn variants(&self) -> &'static [Variant] {
        const fn variant(name: &'static str, fields: &'static [&'static str]) -> Variant {
            Variant { name, fields }
        }
        match self {
            Self::User(_, shape) => shape.declaration().map_or(&[], |declaration| declaration.variants),
            Self::Std(Std::Option) => const { &[variant("None", &[]), variant("Some", &["0"])] },
            Self::Std(Std::Result) => const { &[variant("Ok", &["0"]), variant("Err", &["0"])] },
            Self::Std(Std::Range) => const { &[variant("Range", &["start", "end"])] },
            Self::Std(Std::RangeFrom) => const { &[variant("RangeFrom", &["start"])] },
            Self::Std(Std::RangeTo | Std::RangeToInclusive) => const { &[variant("RangeTo", &["end"])] },
            _ => &[],
        }
    }

    pub fn is_enum(&self) -> bool {
        match self {
            Self::User(_, shape) => matches!(shape.form, Form::Enum(..)),
            other => matches!(other, Self::Std(Std::Option | Std::Result)),
        }
    }

    /// The positions, among the record's fields, of a variant's.
    pub fn fields_of(&self, variant: usize) -> std::ops::Range<usize> {
        let count = |variants: &[Variant]| variants.iter().map(|variant| variant.fields.len()).sum::<usize>();
        let start = usize::from(self.is_enum()) + count(&self.variants()[..variant]);
        start..start + self.variants()[variant].fields.len()
    }

    /// Whether the type gets the trait field by field.
    pub fn derives(&self, name: &str) -> bool {
        match self {
            Self::User(_, shape) => shape.declaration().is_some_and(|declaration| declaration.derives.contains(&name)),
            Self::Blob(_) => name == "Clone",
            _ => true,
        }
    }
}

impl Ty {
    pub fn new(kind: Kind) -> Self {
        Self::with_shape(kind, None)
    }

    pub fn with_shape(kind: Kind, shape: Option<Rc<Shape>>) -> Self {
        let (offsets, bytes, align) = place_fields(&kind);
        let inner: &[Ty] = match &kind {
            Kind::Array(element, _) | Kind::Slice(element) | Kind::Ref { to: element, .. } => {
                std::slice::from_ref(element)
            }
            Kind::Record(_, fields) => fields,
            _ => &[],
        };
        let known = !matches!(kind, Kind::Unknown(_)) && inner.iter().all(|ty| ty.known);
        let has_array = match kind {
            // Its cursor gives the array an address.
            Kind::Record(Head::Std(Std::IntoIter), _) => false,
            Kind::Record(..) => inner.iter().any(|ty| ty.has_array),
            _ => matches!(kind, Kind::Array(..)),
        };
        let leaves_array_behind = match &kind {
            Kind::Record(Head::Std(Std::IntoIter), fields) if fields[1].pointee().is_some() => true,
            Kind::Ref { .. } => false,
            _ => inner.iter().any(|ty| ty.leaves_array_behind),
        };
        let parts = list_parts(&kind, &offsets);
        Self(Rc::new(Layout { kind, bytes, align, offsets, parts, has_array, leaves_array_behind, known, shape }))
    }

    pub fn tuple(fields: Vec<Ty>) -> Self {
        Self::new(Kind::Record(Head::Tuple, fields))
    }

    pub fn option(payload: Ty) -> Self {
        Self::new(Kind::Record(Head::Std(Std::Option), vec![TAG.into(), payload]))
    }

    pub fn reference(self) -> Self {
        Self::new(Kind::Ref { to: self, mutable: false })
    }

    pub fn scalar(&self) -> Option<Scalar> {
        if let Kind::Scalar(scalar) = self.kind { Some(scalar) } else { None }
    }

    pub fn pointee(&self) -> Option<&Ty> {
        if let Kind::Ref { to, .. } = &self.kind { Some(to) } else { None }
    }

    /// The element type of an array or slice.
    pub fn element(&self) -> Option<&Ty> {
        if let Kind::Array(element, _) | Kind::Slice(element) = &self.kind { Some(element) } else { None }
    }

    pub fn head(&self) -> Option<&Head> {
        if let Kind::Record(head, _) = &self.kind { Some(head) } else { None }
    }

    pub fn std(&self) -> Option<Std> {
        if let Some(&Head::Std(std)) = self.head() { Some(std) } else { None }
    }

    /// The text of a string literal, which is part of its type.
    pub fn text(&self) -> Option<&'static str> {
        if let Some(&Head::Text(text)) = self.head() { Some(text) } else { None }
    }

    pub fn fields(&self) -> &[Ty] {
        if let Kind::Record(_, fields) = &self.kind { fields } else { &[] }
    }

    pub fn is_slice(&self) -> bool {
        matches!(self.kind, Kind::Slice(_))
    }

    /// The types of the IR values that stand for a value of this type.
    pub fn ir_types(&self) -> Vec<Type> {
        self.parts.as_ref().map_or(vec![Type::Pointer], |parts| parts.iter().map(|&(_, ty)| ty).collect())
    }

    pub fn part_count(&self) -> usize {
        self.parts.as_ref().map_or(1, Vec::len)
    }

    pub fn holds_reference(&self) -> bool {
        self.pointee().is_some() || self.element().into_iter().chain(self.fields()).any(Ty::holds_reference)
    }

    /// Whether every pattern of bits is a value, laid out as on the host.
    pub fn is_plain(&self) -> bool {
        match &self.kind {
            Kind::Scalar(scalar) => *scalar != Scalar::Bool,
            Kind::Array(element, _) => element.is_plain(),
            Kind::Record(Head::Blob(_), _) => true,
            Kind::Record(Head::Tuple, fields) => fields.is_empty(),
            Kind::Record(head @ Head::User(..), fields) => !head.is_enum() && fields.iter().all(Ty::is_plain),
            _ => false,
        }
    }
}

/// The offsets of a record's fields, then the type's size and alignment.
fn place_fields(kind: &Kind) -> (Vec<u64>, u64, u32) {
    let in_order = |sizes: &mut dyn Iterator<Item = (u64, u32)>| {
        let (mut offsets, mut end, mut most) = (Vec::new(), 0_u64, 1);
        for (bytes, align) in sizes {
            offsets.push(end.next_multiple_of(align.into()));
            end = end.next_multiple_of(align.into()) + bytes;
            most = most.max(align);
        }
        (offsets, end.next_multiple_of(most.into()), most)
    };
    match kind {
        Kind::Scalar(scalar) => (Vec::new(), scalar.bytes().into(), scalar.bytes()),
        Kind::Ref { to, .. } => (Vec::new(), if to.is_slice() { 16 } else { 8 }, 8),
        Kind::Slice(element) => (Vec::new(), 0, element.align),
        // No memory is this large, so whatever asks for it is refused, and sums of sizes cannot overflow.
        Kind::Array(element, len) => (Vec::new(), element.bytes.saturating_mul(*len).min(1 << 48), element.align),
        Kind::Record(Head::User(_, shape), fields)
            if let Form::Struct(_, offsets) = &shape.form
                && fields.iter().all(Ty::is_plain) =>
        {
            (offsets.iter().map(|&offset| offset as u64).collect(), shape.bytes, shape.align)
        }
        Kind::Record(_, fields) => in_order(&mut fields.iter().map(|field| (field.bytes, field.align))),
        Kind::Registers(_, types) => in_order(&mut types.iter().map(|ty| (ty.bytes().into(), ty.align()))),
        Kind::Unknown(_) => (Vec::new(), 0, 1),
    }
}

fn list_parts(kind: &Kind, offsets: &[u64]) -> Option<Vec<(u64, Type)>> {
    let mut parts = Vec::new();
    let mut append = |offset: u64, ty: &Ty| {
        parts.extend(ty.parts.as_ref()?.iter().map(|&(within, part)| (offset + within, part)));
        (parts.len() as u64 <= MAX_PARTS).then_some(())
    };
    match kind {
        Kind::Scalar(scalar) => parts.push((0, (*scalar).into())),
        Kind::Ref { to, .. } if to.is_slice() => parts.extend([(0, Type::Pointer), (8, Scalar::U64.into())]),
        Kind::Ref { .. } => parts.push((0, Type::Pointer)),
        Kind::Array(_, len) if *len > MAX_PARTS => return None,
        Kind::Array(element, len) => (0..*len).try_for_each(|index| append(index * element.bytes, element))?,
        Kind::Record(_, fields) => offsets.iter().zip(fields).try_for_each(|(&offset, field)| append(offset, field))?,
        Kind::Registers(_, types) => parts.extend(offsets.iter().copied().zip(types.iter().copied())),
        Kind::Slice(_) | Kind::Unknown(_) => {}
    }
    Some(parts)
}

impl From<Scalar> for Ty {
    fn from(scalar: Scalar) -> Self {
        Self::new(Kind::Scalar(scalar))
    }
}

impl std::ops::Deref for Ty {
    type Target = Layout;

    fn deref(&self) -> &Layout {
        &self.0
    }
}

impl PartialEq for Ty {
    fn eq(&self, other: &Self) -> bool {
        use Kind::*;
        Rc::ptr_eq(&self.0, &other.0)
            || match (&self.kind, &other.kind) {
                (Scalar(a), Scalar(b)) => a == b,
                (Ref { to: a, .. }, Ref { to: b, .. }) | (Slice(a), Slice(b)) => a == b,
                (Array(a, m), Array(b, n)) => m == n && a == b,
                (Record(a, xs), Record(b, ys)) => a == b && xs == ys,
                (Registers(a, _), Registers(b, _)) | (Unknown(a), Unknown(b)) => a == b,
                _ => false,
            }
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        use Head::*;
        match (self, other) {
            (Tuple, Tuple) => true,
            (Std(a), Std(b)) => a == b,
            (User(a, _), User(b, _)) | (Blob(a), Blob(b)) | (Text(a), Text(b)) => a == b,
            (Closure(a), Closure(b)) => a == b,
            (Function(a), Function(b)) => a == b,
            _ => false,
        }
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |types: &[Ty]| types.iter().map(Ty::to_string).collect::<Vec<_>>().join(", ");
        match &self.kind {
            Kind::Scalar(scalar) => write!(f, "{scalar}"),
            Kind::Ref { to, .. } => write!(f, "&{to}"),
            Kind::Slice(element) => write!(f, "[{element}]"),
            Kind::Array(element, len) => write!(f, "[{element}; {len}]"),
            Kind::Registers(name, _) | Kind::Unknown(name) => f.write_str(name),
            Kind::Record(head, fields) => match head {
                Head::Tuple => write!(f, "({})", list(fields)),
                Head::Std(std) if head.is_enum() => write!(f, "{std:?}<{}>", list(&fields[1..])),
                Head::Std(std) => write!(f, "{std:?}"),
                Head::User(name, _) | Head::Blob(name) => f.write_str(name),
                Head::Closure(closure) => write!(f, "closure at line {}", closure.line()),
                Head::Function(function) => write!(f, "fn {}", function.name()),
                Head::Text(text) => write!(f, "{text:?}"),
            },
        }
    }
}
