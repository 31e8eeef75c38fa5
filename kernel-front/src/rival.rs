//! Probes that tell the standard library's methods from others of the same name, which have no twins either.
//!
//! rustc does not say which method it chose. These ask what must hold if it chose the standard one.
#![allow(missing_docs)]

use crate::{
    Describer,
    overload::{Operands, Overload},
    probe::{NoTwin, Primitive, Slot, never, slot},
    syntax::{Receiver, method_id},
};
use std::ops::{self, Deref};

/// Says that a type has `Index`, with or without `#[device]`, so that indexing does not go through its `Deref`.
impl<L: ?Sized + ops::Index<R>, R> Overload<{ method_id("any_index") }, R> for L {
    fn describer() -> Describer {
        |_| {}
    }
}

/// A type that has the standard trait of a method.
pub trait Implements<const METHOD: u128, Other: ?Sized> {}

impl<const METHOD: u128, L: ?Sized + Implements<METHOD, R>, R: ?Sized> Operands<METHOD, L, R> {
    pub fn implemented(self) -> bool {
        true
    }
}

impl<L: Clone> Implements<{ method_id("clone") }, ()> for L {}
impl<L: Ord> Implements<{ method_id("cmp") }, ()> for L {}
impl<L: ?Sized + PartialEq<R>, R: ?Sized> Implements<{ method_id("eq") }, R> for L {}
impl<L: ?Sized + PartialOrd<R>, R: ?Sized> Implements<{ method_id("partial_cmp") }, R> for L {}

/// Has every operator, so a method of this gives `()` if the operator's trait is in scope, and else [`Unimported`].
pub struct Witness;

pub struct Unimported;

impl Deref for Witness {
    type Target = Unimported;

    fn deref(&self) -> &Unimported {
        &Unimported
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $assign_name:ident $assign:ident,)* ; $($prefix_name:ident $prefix:ident,)*) => {
        $(
            impl<L: ops::$name<R>, R> Implements<{ method_id(stringify!($method)) }, R> for L {}
            impl<L: ops::$assign_name<R>, R> Implements<{ method_id(stringify!($assign)) }, R> for L {}
            impl ops::$name<()> for Witness {
                type Output = ();
                fn $method(self, (): ()) {}
            }
            impl ops::$assign_name<()> for Witness {
                fn $assign(&mut self, (): ()) {}
            }
        )*
        $(
            impl<L: ops::$prefix_name> Implements<{ method_id(stringify!($prefix)) }, ()> for L {}
            impl ops::$prefix_name for Witness {
                type Output = ();
                fn $prefix(self) {}
            }
        )*
        impl Unimported {
            $(
                pub fn $method(&self, (): ()) -> Self { Self }
                pub fn $assign(&self, (): ()) -> Self { Self }
            )*
            $(pub fn $prefix(&self) -> Self { Self })*
        }
    };
}

operators! {
    Add add AddAssign add_assign, Sub sub SubAssign sub_assign, Mul mul MulAssign mul_assign,
    Div div DivAssign div_assign, Rem rem RemAssign rem_assign, BitAnd bitand BitAndAssign bitand_assign,
    BitOr bitor BitOrAssign bitor_assign, BitXor bitxor BitXorAssign bitxor_assign,
    Shl shl ShlAssign shl_assign, Shr shr ShrAssign shr_assign,;
    Neg neg, Not not,
}

/// What a decoy gives.
pub struct Unrivalled;

/// The last type that rustc tries, as it dereferences a receiver, before it finds a built-in method that `TAKES` its own
/// so. The decoy takes `&mut self` on this, so any other method up to here comes before it. `WHY` keeps the impls apart.
pub trait LastStep<const TAKES: u8, const WHY: u8> {}

/// A type besides numbers and arrays whose own methods are built in.
pub trait Compound {}
impl<T> Compound for [T] {}
impl Compound for std::cmp::Ordering {}
impl<T> Compound for Option<T> {}
impl<T, E> Compound for Result<T, E> {}
impl<T> Compound for ops::Range<T> {}
impl<T> Compound for ops::RangeInclusive<T> {}
impl<T> Compound for ops::RangeFrom<T> {}
impl<T> Compound for ops::RangeTo<T> {}
impl<T> Compound for ops::RangeToInclusive<T> {}

impl<const TAKES: u8, T, const N: usize> LastStep<TAKES, 0> for [T; N] {}
impl<const TAKES: u8, T: Deref<Target: Primitive>> LastStep<TAKES, 1> for T {}
impl<const TAKES: u8, T: Deref<Target: Compound>> LastStep<TAKES, 2> for T {}
impl<T: Deref<Target = [E; N]>, E, const N: usize> LastStep<{ Receiver::Value as u8 }, 3> for T {}
impl<'a, T: Deref<Target = &'a C>, C: ?Sized + Compound + 'a> LastStep<{ Receiver::Shared as u8 }, 3> for T {}
impl<'a, T: Deref<Target = &'a P>, P: Primitive + 'a> LastStep<{ Receiver::Shared as u8 }, 4> for T {}
impl<'a, T: Deref<Target = &'a mut C>, C: ?Sized + Compound + 'a> LastStep<{ Receiver::Mutable as u8 }, 3> for T {}

/// Chooses the receiver for a decoy, by the call's twin and its own receiver. `Skip` stands for one that needs no
/// decoy: its method has a twin, or rustc has no step to take from it.
pub struct Gate<Twin, T: ?Sized, Skip>(Slot<Twin>, Slot<T>, Skip);

pub const fn gate<Twin, T: ?Sized, Skip>(twin: Slot<Twin>, own: Slot<T>, skip: Skip) -> Gate<Twin, T, Skip> {
    Gate(twin, own, skip)
}

impl<T: Deref, Skip> Gate<NoTwin, T, Skip> {
    pub fn receiver<'a>(self) -> &'a T {
        never(slot())
    }
}

pub trait ArrayGate<T>: Sized {
    fn receiver<'a>(self) -> &'a T {
        never(slot())
    }
}

impl<T, const N: usize, Skip> ArrayGate<[T; N]> for Gate<NoTwin, [T; N], Skip> {}

pub trait ClosedGate<Skip> {
    fn receiver<'a>(&self) -> &'a Skip {
        never(slot())
    }
}

impl<Twin, T: ?Sized, Skip> ClosedGate<Skip> for Gate<Twin, T, Skip> {}

/// What a hidden method of `Number`, `Int` and `Float` gives, to show that the trait applies.
pub struct Applies;

/// Those methods where it does not.
pub trait NoNumberTrait {
    fn biplane_number(&mut self) {}
    fn biplane_kind(&mut self) {}
}

impl<T: ?Sized> NoNumberTrait for &T {}

/// Names a type in a module that cannot import it.
pub trait Alias {
    type Of;
}

/// The names whose paths, given with their types, mean the constant `()` that stands for a missing method.
pub fn lacking(paths: &[(&'static str, &str)]) -> Vec<&'static str> {
    paths.iter().filter(|(_, ty)| *ty == "()").map(|(name, _)| *name).collect()
}
