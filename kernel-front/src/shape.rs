//! What kernels need to know of a type beyond its name: its fields, and how to read a constant of it.

use crate::{overload::Overloaded, probe::Slot};
use biplane_ir::{Builder, Type};
use rustc_hash::FxHashMap;
use std::{
    any::{TypeId, type_name},
    cmp,
    marker::PhantomData,
    ops,
    rc::Rc,
    sync::atomic,
};

/// Adds a type's shape, and those of the types in it.
pub type Register = fn(&mut Shapes);

/// A host value's variant (or a slice's length), and the addresses of that variant's fields (or of the elements).
pub type Inspection = (usize, Vec<Address>);

/// Where a value of the host is, and what its type is. Two types can have one name, so only this can be trusted.
#[derive(Clone, Copy)]
pub struct Address {
    pub(crate) pointer: *const u8,
    pub(crate) ty: TypeId,
}

/// A type that kernels can use. With `DEEP`, so are the fields whose types depend on its generic arguments.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not marked `#[device]`, so kernels cannot use it",
    label = "not a `#[device]` type",
    note = "put `#[device]` on the struct or enum; it stays ordinary Rust on the host"
)]
pub trait Known<const DEEP: bool = false> {
    /// Adds the shapes of the types in this one, and gives its own unless its name says all.
    fn shape(_: &mut Shapes) -> Option<Shape> {
        None
    }
}

/// A struct, or one variant of an enum.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Variant {
    pub name: &'static str,
    pub fields: &'static [&'static str],
}

/// A type's make-up.
pub struct Shape {
    pub(crate) form: Form,
    pub(crate) ty: TypeId,
    pub(crate) bytes: u64,
    pub(crate) align: u32,
    pub(crate) needs_drop: bool,
    pub(crate) inspect: Inspect,
}

/// Takes the address of a value of the shape's type.
pub(crate) type Inspect = unsafe fn(*const u8) -> Inspection;

/// What kind of type a shape is of.
#[allow(missing_docs)]
pub enum Form {
    /// The name says all but how to read a constant.
    Structural,
    Struct(Declaration, Vec<usize>),
    /// With each variant's discriminant.
    Enum(Declaration, Vec<i128>),
    /// Values of the IR that depend on the target, and that only intrinsics take apart.
    Registers(fn(&Builder) -> Result<Vec<Type>, biplane_ir::Error>),
}

/// A struct or enum as it is declared.
pub struct Declaration {
    /// Tells apart types of the same name.
    pub site: (&'static str, u32, u32),
    /// A struct has one.
    pub variants: &'static [Variant],
    /// The type of each field of each variant.
    pub fields: Vec<&'static str>,
    /// The path of its module.
    pub module: &'static str,
    /// For each field of a struct, the path from there of the module that can see it; empty if all can.
    pub visibilities: &'static [&'static str],
    /// The standard traits that it derives.
    pub derives: &'static [&'static str],
    /// The variant that is marked `#[default]`.
    pub default: &'static str,
    /// The methods that it may have from an `impl` of its own without `#[device]`.
    pub unmarked: &'static [&'static str],
    /// Where a macro may have given it others, the names that it is sure to have no method of its own by.
    pub lacks: Option<Vec<&'static str>>,
}

impl Declaration {
    /// Whether code in a module can see a struct's field.
    pub(crate) fn shows(&self, field: usize, to: &str) -> bool {
        let Some(path) = self.visibilities.get(field).filter(|path| !path.is_empty()) else { return true };
        let mut within: Vec<_> = self.module.split("::").collect();
        for segment in path.split("::") {
            match segment {
                "self" => {}
                "crate" | "$crate" => within.truncate(1),
                "super" => drop(within.pop()),
                name => within.push(name),
            }
        }
        to.split("::").take(within.len()).eq(within)
    }
}

impl Shape {
    /// The shape of `T`.
    pub fn new<T>(form: Form, inspect: fn(&T) -> Inspection) -> Self {
        // SAFETY: `fn(&T)` and `fn(*const u8)` are called alike, and `Inspect` asks for the address of a `T`.
        let inspect = unsafe { std::mem::transmute::<fn(&T) -> Inspection, Inspect>(inspect) };
        let (bytes, align) = (size_of::<T>() as u64, align_of::<T>() as u32);
        Self { form, ty: identity::<T>(), bytes, align, needs_drop: std::mem::needs_drop::<T>(), inspect }
    }

    pub(crate) fn declaration(&self) -> Option<&Declaration> {
        if let Form::Struct(declaration, _) | Form::Enum(declaration, _) = &self.form {
            Some(declaration)
        } else {
            None
        }
    }
}

/// A field's address, for an [`Inspection`].
pub fn address<T>(field: &T) -> Address {
    Address { pointer: std::ptr::from_ref(field).cast(), ty: identity::<T>() }
}

/// The `TypeId` that a type has with `'static` for its lifetimes.
fn identity<T: ?Sized>() -> TypeId {
    trait Identified {
        fn id(&self) -> TypeId
        where
            Self: 'static;
    }
    impl<T: ?Sized> Identified for PhantomData<T> {
        fn id(&self) -> TypeId
        where
            Self: 'static,
        {
            TypeId::of::<T>()
        }
    }
    // SAFETY: the value holds no borrow that the longer lifetime could outlast.
    unsafe { std::mem::transmute::<&dyn Identified, &(dyn Identified + 'static)>(&PhantomData::<T>) }.id()
}

/// Plain data whose fields need not be known.
#[derive(Clone, Copy)]
pub(crate) struct Blob {
    pub name: &'static str,
    pub bytes: u64,
    pub align: u32,
    pub ty: TypeId,
}

impl Blob {
    pub fn of<T>() -> Self {
        Self {
            name: type_name::<T>(),
            bytes: size_of::<T>() as u64,
            align: align_of::<T>() as u32,
            ty: identity::<T>(),
        }
    }
}

/// The shapes of the types that a kernel mentions, by name.
#[derive(Default)]
pub struct Shapes {
    pub(crate) by_name: FxHashMap<&'static str, Rc<Shape>>,
    pub(crate) overloads: Vec<Overloaded>,
    /// The names that two types have.
    pub(crate) ambiguous: rustc_hash::FxHashSet<&'static str>,
    identities: FxHashMap<&'static str, TypeId>,
    /// The sizes of the types that are innermost in fields and constants.
    pub(crate) sizes: FxHashMap<&'static str, u64>,
    /// For an array, a slice or a reference, a type further in.
    held: FxHashMap<TypeId, TypeId>,
    seen: rustc_hash::FxHashSet<(&'static str, usize)>,
}

impl Shapes {
    /// Adds `T`, and the types in it.
    pub fn add<T: Known + ?Sized>(&mut self) {
        self.add_to::<T, false>();
    }

    /// The same, to either depth.
    pub fn add_to<T: Known<DEEP> + ?Sized, const DEEP: bool>(&mut self) {
        self.note::<T>();
        self.add_named(type_name::<T>(), T::shape);
    }

    /// Notes which type a name is that of, whether or not it has a shape.
    pub(crate) fn note<T: ?Sized>(&mut self) {
        self.note_named(type_name::<T>(), identity::<T>());
    }

    fn note_named(&mut self, name: &'static str, own: TypeId) {
        // A function's closures all have one name, and are told apart by their values.
        let holds_closure =
            name.match_indices("{{closure}}").any(|(at, text)| !name[at + text.len()..].starts_with("::"));
        if !holds_closure && *self.identities.entry(name).or_insert(own) != own {
            self.ambiguous.insert(name);
        }
    }

    /// Notes a type, and the one that is innermost in its arrays and references.
    pub(crate) fn note_holder<T, Inner>(&mut self) {
        self.note::<T>();
        self.note::<Inner>();
        self.holds(identity::<T>(), identity::<Inner>());
        self.note_size(type_name::<Inner>(), size_of::<Inner>());
    }

    fn note_size(&mut self, name: &'static str, bytes: usize) {
        self.sizes.insert(name, bytes as u64);
    }

    fn holds(&mut self, outer: TypeId, inner: TypeId) {
        if outer != inner {
            self.held.insert(outer, inner);
        }
    }

    /// Adds the type that `Outer` holds.
    fn add_held<Outer: ?Sized, T: Known<DEEP> + ?Sized, const DEEP: bool>(&mut self) -> Option<Shape> {
        self.holds(identity::<Outer>(), identity::<T>());
        self.add_to::<T, DEEP>();
        None
    }

    /// A type, and those that are known to be inside its arrays and references.
    pub(crate) fn layers(&self, ty: TypeId) -> impl Iterator<Item = TypeId> {
        std::iter::successors(Some(ty), |ty| self.held.get(ty).copied())
    }

    fn add_named(&mut self, name: &'static str, shape: fn(&mut Self) -> Option<Shape>) {
        if self.seen.insert((name, shape as usize))
            && let Some(shape) = shape(self)
        {
            let site = |shape: &Shape| shape.declaration().map(|declaration| declaration.site);
            if self.by_name.get(name).is_some_and(|other| site(other) != site(&shape)) {
                self.ambiguous.insert(name);
            }
            self.by_name.insert(name, Rc::new(shape));
        }
    }

    /// Adds a field's type if it is known, and gives its name.
    pub fn field<T, Inner>(&mut self, shape: Option<Register>, _: Slot<Inner>) -> &'static str {
        self.note_holder::<T, Inner>();
        shape.inspect(|register| register(self));
        type_name::<T>()
    }
}

impl<T: ?Sized, const DEEP: bool> Known<DEEP> for PhantomData<T> {}
impl<const DEEP: bool> Known<DEEP> for () {}

fn structural<T>(inspect: fn(&T) -> Inspection) -> Option<Shape> {
    Some(Shape::new(Form::Structural, inspect))
}

impl<T: Known<DEEP>, const N: usize, const DEEP: bool> Known<DEEP> for [T; N] {
    fn shape(shapes: &mut Shapes) -> Option<Shape> {
        shapes.add_held::<Self, T, DEEP>()
    }
}

impl<T: Known<DEEP>, const DEEP: bool> Known<DEEP> for [T] {
    fn shape(shapes: &mut Shapes) -> Option<Shape> {
        // A reference to a slice is the one reference whose bytes do not say where it points.
        shapes.add_named(type_name::<&[T]>(), |_| {
            structural::<&[T]>(|slice| {
                (slice.len(), vec![Address { pointer: slice.as_ptr().cast(), ty: identity::<T>() }])
            })
        });
        shapes.add_held::<Self, T, DEEP>()
    }
}

impl<T: Known<DEEP> + ?Sized, const DEEP: bool> Known<DEEP> for &T {
    fn shape(shapes: &mut Shapes) -> Option<Shape> {
        shapes.add_held::<Self, T, DEEP>()
    }
}

impl<T: Known<DEEP> + ?Sized, const DEEP: bool> Known<DEEP> for &mut T {
    fn shape(shapes: &mut Shapes) -> Option<Shape> {
        shapes.add_held::<Self, T, DEEP>()
    }
}

impl<T: Known<DEEP>, const DEEP: bool> Known<DEEP> for Option<T> {
    fn shape(shapes: &mut Shapes) -> Option<Shape> {
        shapes.add_to::<T, DEEP>();
        structural::<Self>(|option| (option.is_some().into(), option.iter().map(address).collect()))
    }
}

impl<T: Known<DEEP>, E: Known<DEEP>, const DEEP: bool> Known<DEEP> for Result<T, E> {
    fn shape(shapes: &mut Shapes) -> Option<Shape> {
        shapes.add_to::<(T, E), DEEP>();
        structural::<Self>(|result| (result.is_err().into(), vec![result.as_ref().map_or_else(address, address)]))
    }
}

impl<T: Known<DEEP>, const DEEP: bool> Known<DEEP> for ops::Range<T> {
    fn shape(_: &mut Shapes) -> Option<Shape> {
        structural::<Self>(|range| (0, vec![address(&range.start), address(&range.end)]))
    }
}

macro_rules! tuples {
    ($(($($index:tt $ty:ident)*))*) => {$(
        impl<$($ty: Known<DEEP>),*, const DEEP: bool> Known<DEEP> for ($($ty,)*) {
            fn shape(shapes: &mut Shapes) -> Option<Shape> {
                $(shapes.add_to::<$ty, DEEP>();)*
                structural::<Self>(|tuple| (0, vec![$(address(&tuple.$index)),*]))
            }
        }
    )*};
}

tuples! {
    (0 A) (0 A 1 B) (0 A 1 B 2 C) (0 A 1 B 2 C 3 D) (0 A 1 B 2 C 3 D 4 E) (0 A 1 B 2 C 3 D 4 E 5 F)
    (0 A 1 B 2 C 3 D 4 E 5 F 6 G) (0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H)
}

macro_rules! orderings {
    ($($module:ident: $($variant:ident)*;)*) => {$(
        impl<const DEEP: bool> Known<DEEP> for $module::Ordering {
            fn shape(_: &mut Shapes) -> Option<Shape> {
                const ALL: &[$module::Ordering] = &[$($module::Ordering::$variant),*];
                let variants = &[$(Variant { name: stringify!($variant), fields: &[] }),*];
                let declaration = Declaration { site: ("", 0, 0), variants, fields: Vec::new(), module: "", visibilities: &[], derives: &["Clone", "Copy", "Debug", "PartialEq", "PartialOrd", "Ord"], default: "", unmarked: &[], lacks: None };
                let form = Form::Enum(declaration, ALL.iter().map(|&variant| variant as i128).collect());
                Some(Shape::new::<Self>(form, |value| (ALL.iter().take_while(|&other| other != value).count(), Vec::new())))
            }
        }
    )*};
}

orderings! {
    cmp: Less Equal Greater;
    atomic: Relaxed Release Acquire AcqRel SeqCst;
}
