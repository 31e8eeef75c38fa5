//! The steps that rustc takes before it finds a method, any of which could have another of that name. Not for direct use.
//!
//! At each step rustc tries a type by value, by `&` and by `&mut`, and then dereferences it. A probe calls the method
//! again on each of [three receivers](Steps), with a decoy in scope that wins unless there is such a rival.
#![allow(missing_docs)]

use crate::{
    probe::{Builtin, Slot, Twin, never, slot},
    syntax::Receiver,
};

/// The most references round a receiver that the probe sees through.
pub(crate) const MOST_REFERENCES: usize = 2;

const VALUE: u8 = Receiver::Value as u8;
const SHARED: u8 = Receiver::Shared as u8;
const MUTABLE: u8 = Receiver::Mutable as u8;

/// A call whose receiver is `Written`, and `T` behind its references. If it has no twin, the standard library's method
/// of its name takes `self` as `STANDARD` says.
///
/// Its `receivers` are one to try by value alone, and two to try in all three ways. `Skip` stands where there is
/// nothing to try: it has the decoy as a method of its own, which no trait can hide.
pub struct Steps<const STANDARD: u8, Callee, Written: ?Sized, T: ?Sized, Skip>(
    Slot<Callee>,
    Slot<Written>,
    Slot<T>,
    Skip,
);

pub const fn steps<const STANDARD: u8, Callee, Written: ?Sized, T: ?Sized, Skip>(
    callee: Slot<Callee>,
    written: Slot<Written>,
    behind: Slot<T>,
    skip: Skip,
) -> Steps<STANDARD, Callee, Written, T, Skip> {
    Steps(callee, written, behind, skip)
}

macro_rules! receivers {
    ($([$($params:tt)*] $standard:ident, $callee:ty, $written:ty => $receivers:ty;)*) => {$(
        impl<'a, 'b, T, Skip, $($params)*> Steps<$standard, $callee, $written, T, Skip> {
            pub fn receivers(self) -> &'a $receivers {
                never(slot())
            }
        }
    )*};
    ($($takes:ident, $written:ty => $receivers:ty;)*) => {
        receivers!($([R, D, const ANY: u8] ANY, Twin<R, D, $takes>, $written => $receivers;)*);
    };
}

// For a twin.
receivers! {
    VALUE, &'a T => (Skip, &'a T, Skip);
    VALUE, &'a mut T => (Skip, &'a mut T, Skip);
    VALUE, &'a &'b T => (Skip, &'b T, &'a &'b T);
    VALUE, &'a mut &'b T => (Skip, &'b T, &'a mut &'b T);
    VALUE, &'a &'b mut T => (Skip, &'b mut T, &'a &'b mut T);
    VALUE, &'a mut &'b mut T => (Skip, &'b mut T, &'a mut &'b mut T);
    SHARED, T => (T, Skip, Skip);
    SHARED, &'a mut T => (T, &'a mut T, Skip);
    SHARED, &'a &'b T => (Skip, Skip, &'a &'b T);
    SHARED, &'a mut &'b T => (Skip, Skip, &'a mut &'b T);
    SHARED, &'a &'b mut T => (T, &'b mut T, &'a &'b mut T);
    SHARED, &'a mut &'b mut T => (T, &'b mut T, &'a mut &'b mut T);
    MUTABLE, T => (T, &'a T, Skip);
    MUTABLE, &'a mut &'b mut T => (Skip, Skip, &'a mut &'b mut T);
}

// References have the standard traits too, so with any other receiver those come first.
receivers! {
    [] SHARED, Twin<(), Builtin>, T => (T, Skip, Skip);
    [] SHARED, Twin<(), Builtin>, &'a mut T => (T, &'a mut T, Skip);
    [] MUTABLE, Twin<(), Builtin>, T => (T, &'a T, Skip);
}

/// A call whose method is at the first step.
pub trait NoSteps<Skip> {
    fn receivers<'a>(&self) -> &'a (Skip, Skip, Skip) {
        never(slot())
    }
}

impl<const STANDARD: u8, Callee, W: ?Sized, T: ?Sized, Skip> NoSteps<Skip> for Steps<STANDARD, Callee, W, T, Skip> {}
