//! What generated code uses to carry rustc's findings out of a body that never runs. Not for direct use.
//!
//! Where there is a choice (is this type known? is this operator overloaded?), an inherent method with a bound
//! answers yes, and a trait's method of the same name answers no.

use crate::{
    Describer, Description,
    description::Owner,
    shape::{Known, Register, Shapes},
    syntax::Probe,
};
use std::{any::type_name, marker::PhantomData, ops};

/// Carries a type, and never holds a value. It is invariant, so that tying two makes their types one at once.
pub struct Slot<T: ?Sized>(PhantomData<fn() -> *mut T>);

impl<T: ?Sized> Clone for Slot<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Slot<T> {}

/// A slot whose type is yet to be inferred.
pub const fn slot<T: ?Sized>() -> Slot<T> {
    Slot(PhantomData)
}

/// The slot of a value's type.
pub const fn slot_of<T: ?Sized>(_: &T) -> Slot<T> {
    slot()
}

/// Stands for a value of the slot's type.
pub fn never<T>(_: Slot<T>) -> T {
    unreachable!("only code that never runs asks a slot for a value")
}

/// Ties a slot to a value's type.
pub fn hold<T>(_: Slot<T>, _: T) {}

/// Ties two slots.
pub fn tie<T>(_: Slot<T>, _: Slot<T>) {}

/// Ties a slot to the type of a place.
pub fn link<T: ?Sized>(_: Slot<T>, place: &T) -> &T {
    place
}

/// Ties a slot to a function with its very generics. Passed by value or by `&`, it would get subtypes of them.
pub fn exactly<T>(_: Slot<T>, function: &mut T) -> &mut T {
    function
}

/// Ties a slot to a closure that evaluates a constant, and another to the constant's type.
pub fn constant<T, F: Fn() -> T>(_: Slot<F>, _: Slot<T>, evaluate: F) -> T {
    evaluate()
}

/// The same two slots, for a constant outside the copy.
pub fn constant_slots<T, F: Fn() -> T + Copy>(_: F) -> (Slot<F>, Slot<T>) {
    (Slot(PhantomData), Slot(PhantomData))
}

/// Stands for `[element; N]`, whether or not the element is `Copy`.
pub fn repeated<T, const N: usize>(_: T, _: [(); N]) -> [T; N] {
    never(slot())
}

/// Ties a slot to what a body returns.
pub fn returns<T>(_: Slot<T>, _: impl FnOnce() -> T) {}

/// The slots of a group. They are opened near their use, since type checking is quadratic in open slots.
pub fn open<T: Copy>(_: Slot<T>) -> T {
    const { conjure() }
}

/// The one value of a type without data: slots, and closures that capture only slots.
///
/// Call it in a `const` block. Otherwise a debug build has a copy for each probe, with a dozen long names of types.
pub(crate) const fn conjure<T: Copy>() -> T {
    union Nothing<T: Copy> {
        unit: (),
        value: T,
    }
    assert!(size_of::<T>() == 0, "a probe captured a value");
    // SAFETY: a type of no bytes has no invalid bits, and generated code asks only for types that are inhabited and
    // that promise nothing by existing.
    unsafe { Nothing { unit: () }.value }
}

/// What a twin returns. Only its type matters: `D` describes the function, and `R` is any `impl Trait` result. For a
/// method, `TAKES` is its `Receiver` as a number.
pub struct Twin<R, D, const TAKES: u8 = { u8::MAX }>(Slot<R>, Slot<D>);

/// Makes a twin's result.
pub fn twin<R, D: Fn(&mut Description) + Copy, const TAKES: u8>(result: Slot<R>, _: D) -> Twin<R, D, TAKES> {
    Twin(result, slot())
}

/// Ties a slot to a twin's result before its closure is written.
pub fn linked<R, D, const TAKES: u8>(result: Slot<R>) -> Twin<R, D, TAKES> {
    Twin(result, slot())
}

/// The function that calls a describing closure.
pub fn describer<D: Fn(&mut Description) + Copy>(_: D) -> Describer {
    const { D::DESCRIBER.unwrap() }
}

/// The describer of the twin that a closure calls.
pub fn describer_of<R, D: Fn(&mut Description) + Copy, const TAKES: u8>(
    _: impl FnOnce() -> Twin<R, D, TAKES>,
) -> Describer {
    const { D::DESCRIBER.unwrap() }
}

/// A describing closure, or [`Builtin`].
pub trait Describe {
    /// What calls the closure.
    const DESCRIBER: Option<Describer>;
}

impl<D: Fn(&mut Description) + Copy> Describe for D {
    const DESCRIBER: Option<Describer> = Some(|description| const { conjure::<D>() }(description));
}

/// Stands for the twin of a function that has none. The lowering either knows the function or refuses it.
pub struct Builtin;

impl Describe for Builtin {
    const DESCRIBER: Option<Describer> = None;
}

/// What the fallback for a missing twin returns.
pub type NoTwin = Twin<(), Builtin>;

/// What a twin's parameter takes where the call does not need it to infer generics.
pub struct Free;

/// A slot of `T`, or [`Free`].
pub trait Is<T> {}
impl<T> Is<T> for Slot<T> {}
impl<T> Is<T> for Free {}

/// A slot of a reference to `T`, or [`Free`].
pub trait Refers<T: ?Sized> {}
impl<T: ?Sized> Refers<T> for Slot<&T> {}
impl<T: ?Sized> Refers<T> for Slot<&mut T> {}
impl<T: ?Sized> Refers<T> for Free {}

/// A function, with its first parameter and a tuple of the others. The tuple ends in `()` only where there are others,
/// and is `((),)` where there is no first, so that no two arities look alike.
#[diagnostic::on_unimplemented(
    message = "a fused closure cannot use this variable unless it lists it",
    label = "this `{Self}` is not among the captures",
    note = "list each with its type, as in `fuse!([scale: f32] |x: f32| x * scale)`"
)]
pub trait Callable<First, Rest, Output> {}
impl<F: FnOnce() -> R, R> Callable<(), ((),), R> for F {}
impl<F: FnOnce(A) -> R, A, R> Callable<A, (), R> for F {}
impl<F: FnOnce(A, B) -> R, A, B, R> Callable<A, (B, ()), R> for F {}
impl<F: FnOnce(A, B, C) -> R, A, B, C, R> Callable<A, (B, C, ()), R> for F {}
impl<F: FnOnce(A, B, C, D) -> R, A, B, C, D, R> Callable<A, (B, C, D, ()), R> for F {}
impl<F: FnOnce(A, B, C, D, E) -> R, A, B, C, D, E, R> Callable<A, (B, C, D, E, ()), R> for F {}
impl<F: FnOnce(A, B, C, D, E, G) -> R, A, B, C, D, E, G, R> Callable<A, (B, C, D, E, G, ()), R> for F {}

/// Ties slots to the signature of a function that is used as a value.
pub fn signature<First, Rest, R>(_: impl Callable<First, Rest, R>, _: Slot<First>, _: Slot<Rest>, _: Slot<R>) {}

/// Finds the type in a path such as `Vector::splat`, where it cannot be named without its generics.
pub trait Named {
    /// The type's slot.
    fn biplane_type() -> Slot<Self> {
        slot()
    }

    /// Gives `next`. Where the receiver is an error, so is the result, and rustc says no more of it.
    fn biplane_then<T>(&self, next: T) -> T {
        next
    }
}

impl<T: ?Sized> Named for T {}

/// Stands for that type where the path starts with a trait, which has found the twin `D` by itself.
pub struct OfTrait<D>(Slot<D>);

/// Makes that of a twin's result.
pub fn of_trait<R, D, const TAKES: u8>(_: Twin<R, D, TAKES>) -> Slot<OfTrait<D>> {
    slot()
}

impl<D> Slot<OfTrait<D>> {
    /// The twin that the trait found, in place of that of the path's type.
    pub fn twin_or<T>(self, _: T) -> Twin<(), D> {
        Twin(slot(), slot())
    }

    /// The type to look for that other twin on. A trait could have a twin for this one.
    pub fn type_or<T>(self, stand_in: Slot<T>) -> Slot<T> {
        stand_in
    }
}

/// How a `#[device]` trait's method takes `self`: a `Receiver` as a number, or a greater one where there is none.
pub struct Takes<const RECEIVER: u8>;

/// A value of the slot's type, to call a twin on.
pub fn receiver<'a, T: ?Sized>(_: Slot<T>) -> &'a T {
    never(slot())
}

/// A type whose methods the lowering has built in. No type parameter can be known to be one.
pub trait Concrete {}
impl<T> Concrete for [T] {}
impl<T, const N: usize> Concrete for [T; N] {}
impl Concrete for std::cmp::Ordering {}
impl<T> Concrete for Option<T> {}
impl<T, E> Concrete for Result<T, E> {}
impl<T> Concrete for ops::Range<T> {}
impl<T> Concrete for ops::RangeInclusive<T> {}
impl<T> Concrete for ops::RangeFrom<T> {}
impl<T> Concrete for ops::RangeTo<T> {}
impl<T> Concrete for ops::RangeToInclusive<T> {}

/// A number, as a bound on a type parameter can say.
pub trait Primitive {}

macro_rules! primitives {
    ($($ty:ty)*) => {$(
        impl Concrete for $ty {}
        impl Primitive for $ty {}
        impl<const DEEP: bool> Known<DEEP> for $ty {}
    )*};
}

primitives!(bool i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize half::f16 half::bf16 f32 f64);

#[allow(missing_docs)]
impl<T: ?Sized + Concrete> Slot<T> {
    pub fn owner(self) -> Owner {
        Owner::Concrete
    }
}

#[allow(missing_docs)]
impl<T: ?Sized + Known> Slot<T> {
    pub fn is_known(self) -> bool {
        true
    }
}

#[allow(missing_docs)]
impl<T: ?Sized + Known<true>> Slot<T> {
    pub fn shape(self) -> Option<Register> {
        Some(Shapes::add_to::<T, true>)
    }

    pub fn report_type(self, description: &mut Description, probe: Probe) {
        description.ty(probe, type_name::<T>(), Some(Shapes::add_to::<T, true>));
    }
}

/// The second choices of [`Slot::shape`] and [`Slot::report_type`].
#[allow(missing_docs)]
pub trait Shallow {
    fn shape(self) -> Option<Register>;
    fn report_type(self, description: &mut Description, probe: Probe);
}

impl<T: ?Sized + Known> Shallow for Slot<T> {
    fn shape(self) -> Option<Register> {
        Some(Shapes::add::<T>)
    }

    fn report_type(self, description: &mut Description, probe: Probe) {
        description.ty(probe, type_name::<T>(), Some(Shapes::add::<T>));
    }
}

/// The second choice of [`Slot::owner`].
#[allow(missing_docs)]
pub trait NumberOwner: Sized {
    fn owner(self) -> Owner {
        Owner::Number
    }
}

impl<T: Primitive> NumberOwner for Slot<T> {}

/// The last choices of a slot's methods.
#[allow(missing_docs)]
pub trait Otherwise {
    fn owner(&self) -> Owner {
        Owner::Other
    }

    fn is_known(&self) -> bool {
        false
    }

    fn shape(&self) -> Option<Register> {
        None
    }

    fn twin_or<T>(&self, twin: T) -> T {
        twin
    }

    fn type_or<T>(&self, _: Slot<T>) -> Self
    where
        Self: Copy,
    {
        *self
    }

    fn report_type(&self, description: &mut Description, probe: Probe);
}

impl<T: ?Sized> Otherwise for Slot<T> {
    fn report_type(&self, description: &mut Description, probe: Probe) {
        description.ty(probe, type_name::<T>(), None);
    }
}

/// Nothing implements this: asking for it refuses a call.
#[diagnostic::on_unimplemented(
    message = "this function is not marked `#[device]`, so kernels cannot call it",
    label = "not a `#[device]` function",
    note = "put `#[device]` on the function or on its `impl`; it stays ordinary Rust on the host"
)]
pub trait DeviceFunction {}

/// Stands for the twin of a free function that has none.
pub enum NotDevice {}

#[allow(missing_docs)]
impl NotDevice {
    pub fn twin(_: impl DeviceFunction, _: impl Sized, _: impl Sized) -> NoTwin {
        never(slot())
    }
}

/// Stands for the twin of a free function that may be one of the standard library's.
pub enum MaybeBuiltin {}

#[allow(missing_docs)]
impl MaybeBuiltin {
    pub fn twin(_: impl Sized, _: impl Sized, _: impl Sized) -> NoTwin {
        never(slot())
    }
}

/// A type whose functions need no twin.
#[diagnostic::on_unimplemented(
    message = "this function of `{Self}` is not marked `#[device]`, so kernels cannot call it",
    label = "not a `#[device]` function",
    note = "put `#[device]` on its `impl`, and on its trait if it has one; it stays ordinary Rust on the host"
)]
pub trait HasBuiltins {}

#[diagnostic::do_not_recommend]
impl<T: Primitive> HasBuiltins for T {}
#[diagnostic::do_not_recommend]
impl HasBuiltins for std::cmp::Ordering {}

/// Refuses a struct that lacks `#[device]`.
pub fn known<T: Known>(_: Slot<T>) {}

/// Stands for a variable.
pub struct Local;

/// Only [`Local`] implements this.
#[diagnostic::on_unimplemented(
    message = "a glob import hides the variable of this name, which kernels cannot follow",
    label = "imported by the `use` in this block",
    note = "rename the variable, or import by name"
)]
pub trait Unhidden {}

#[diagnostic::do_not_recommend]
impl Unhidden for Local {}

/// Refuses a name that no longer means its variable.
pub fn unhidden(_: impl Unhidden) {}
