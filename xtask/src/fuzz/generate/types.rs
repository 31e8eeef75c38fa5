//! The types of generated values. All but slices and closures are `Copy`, comparable and can be logged.

use std::fmt;

pub const INTS: [&str; 12] = ["u8", "u16", "u32", "u64", "u128", "usize", "i8", "i16", "i32", "i64", "i128", "isize"];
pub const FLOATS: [&str; 4] = ["f16", "bf16", "f32", "f64"];
pub const U8: Ty = Ty::Int("u8");
pub const U16: Ty = Ty::Int("u16");
pub const U32: Ty = Ty::Int("u32");
pub const I32: Ty = Ty::Int("i32");
pub const USIZE: Ty = Ty::Int("usize");
pub const F32: Ty = Ty::Float("f32");

#[derive(Clone, PartialEq)]
pub enum Ty {
    Unit,
    Bool,
    Int(&'static str),
    Float(&'static str),
    Tuple(Box<Ty>, Box<Ty>),
    Array(Box<Ty>, usize),
    Vector(Box<Ty>, usize),
    Option(Box<Ty>),
    /// This and the next two are in `biplane_fuzz::items`.
    Pair(Box<Ty>),
    Point,
    Shape,
    Slice(Box<Ty>),
    /// With its parameter and its result.
    Closure(Box<Ty>, Box<Ty>),
}

impl Ty {
    pub fn optional(&self) -> Self {
        Self::Option(self.clone().into())
    }

    pub fn array(&self, len: usize) -> Self {
        Self::Array(self.clone().into(), len)
    }

    pub fn with(&self, second: &Self) -> Self {
        Self::Tuple(self.clone().into(), second.clone().into())
    }

    pub fn is_int(&self) -> bool {
        matches!(self, Self::Int(_))
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Float(_))
    }

    pub fn is_scalar(&self) -> bool {
        self.is_number() || *self == Self::Bool
    }

    pub fn is_half(&self) -> bool {
        matches!(self, Self::Float("f16" | "bf16"))
    }

    pub fn is_signed(&self) -> bool {
        matches!(self, Self::Int(name) if name.starts_with('i'))
    }

    /// The standard library gives arrays a `Default` up to 32 elements.
    pub fn has_default(&self) -> bool {
        !matches!(self, Self::Array(_, 33..)) && self.fields().iter().all(|(_, field)| field.has_default())
    }

    /// Of an integer.
    pub fn bits(&self) -> u32 {
        self.to_string()[1..].parse().unwrap_or(64)
    }

    /// The integer of the same width and the other signedness.
    pub fn counterpart(&self) -> Self {
        let position = INTS.iter().position(|&name| *self == Self::Int(name)).unwrap_or(0);
        Self::Int(INTS[(position + INTS.len() / 2) % INTS.len()])
    }

    /// The fields that a place of this type has. An empty name stands for an element.
    pub fn fields(&self) -> Vec<(&'static str, Ty)> {
        match self.clone() {
            Self::Tuple(first, second) => vec![("0", *first), ("1", *second)],
            Self::Array(element, _) | Self::Vector(element, _) | Self::Slice(element) => vec![("", *element)],
            Self::Pair(side) => vec![("a", (*side).clone()), ("b", *side)],
            Self::Point => vec![("x", I32), ("y", U8), ("z", U16.array(2))],
            _ => Vec::new(),
        }
    }

    /// What the reducer puts in place of an expression.
    pub fn simplest(&self) -> String {
        match self {
            Self::Unit => "()".into(),
            Self::Bool => "true".into(),
            _ if self.is_half() => format!("{self}::ONE"),
            Self::Int(_) | Self::Float(_) => format!("1{self}"),
            Self::Tuple(first, second) => format!("({}, {})", first.simplest(), second.simplest()),
            Self::Array(element, len) => format!("[{}; {len}]", element.simplest()),
            Self::Option(inner) => format!("Some({})", inner.simplest()),
            Self::Pair(side) if !self.has_default() => format!("(Pair {{ a: {0}, b: {0} }})", side.simplest()),
            _ => format!("<{self}>::default()"),
        }
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unit => f.write_str("()"),
            Self::Bool => f.write_str("bool"),
            Self::Int(name) | Self::Float(name) => f.write_str(name),
            Self::Tuple(first, second) => write!(f, "({first}, {second})"),
            Self::Array(element, len) => write!(f, "[{element}; {len}]"),
            Self::Vector(element, len) => write!(f, "Vector<{element}, {len}>"),
            Self::Option(inner) => write!(f, "Option<{inner}>"),
            Self::Pair(side) => write!(f, "Pair<{side}>"),
            Self::Point => f.write_str("Point"),
            Self::Shape => f.write_str("Shape"),
            Self::Slice(element) => write!(f, "[{element}]"),
            Self::Closure(param, result) => write!(f, "impl Fn({param}) -> {result}"),
        }
    }
}
