//! The steps that rustc takes before it finds a method, any of which could have another of that name. Not for direct use.
//!
//! At each step rustc tries a type by value, by `&` and by `&mut`, and then dereferences it. A probe calls the method
//! again on each of [four receivers](Steps), with a decoy in scope that wins unless there is such a rival.
#![allow(missing_docs)]

use crate::{
    probe::{NoTwin, Slot, Twin, never, slot},
    syntax::Receiver,
};

/// The most references round a receiver that the probe sees through.
pub(crate) const MOST_REFERENCES: usize = 2;

const VALUE: u8 = Receiver::Value as u8;
const SHARED: u8 = Receiver::Shared as u8;
const MUTABLE: u8 = Receiver::Mutable as u8;

/// A call whose receiver is `Written`, and `T` behind its references. If it has no twin, the standard library's method
/// of its name takes `self` as `STANDARD` says, and is `FORWARDED` if `&mut T` has it too.
///
/// Its `receivers` are two to try by value alone, and two to try in all three ways. `Skip` stands where there is
/// nothing to try: it has the decoy as a method of its own, which no trait can hide.
pub struct Steps<const STANDARD: u8, const FORWARDED: bool, Callee, Written: ?Sized, T: ?Sized, Skip>(
    Slot<Callee>,
    Slot<Written>,
    Slot<T>,
    Skip,
);

pub const fn steps<const STANDARD: u8, const FORWARDED: bool, Callee, Written: ?Sized, T: ?Sized, Skip>(
    callee: Slot<Callee>,
    written: Slot<Written>,
    behind: Slot<T>,
    skip: Skip,
) -> Steps<STANDARD, FORWARDED, Callee, Written, T, Skip> {
    Steps(callee, written, behind, skip)
}

macro_rules! receivers {
    ($([$($params:tt)*] $standard:ident, $forwarded:tt, $callee:ty, $written:ty => $receivers:ty;)*) => {$(
        impl<'a, 'b, T, Skip, $($params)*> Steps<$standard, $forwarded, $callee, $written, T, Skip> {
            pub fn receivers(self) -> &'a $receivers {
                never(slot())
            }
        }
    )*};
    ($($takes:ident, $written:ty => $receivers:ty;)*) => {
        receivers!($([R, D, const ANY: u8, const EITHER: bool] ANY, EITHER, Twin<R, D, $takes>, $written => $receivers;)*);
    };
}

// For a twin.
receivers! {
    VALUE, &'a T => (Skip, Skip, &'a T, Skip);
    VALUE, &'a mut T => (Skip, Skip, &'a mut T, Skip);
    VALUE, &'a &'b T => (Skip, Skip, &'b T, &'a &'b T);
    VALUE, &'a mut &'b T => (Skip, Skip, &'b T, &'a mut &'b T);
    VALUE, &'a &'b mut T => (Skip, Skip, &'b mut T, &'a &'b mut T);
    VALUE, &'a mut &'b mut T => (Skip, Skip, &'b mut T, &'a mut &'b mut T);
    SHARED, T => (T, Skip, Skip, Skip);
    SHARED, &'a mut T => (T, Skip, &'a mut T, Skip);
    SHARED, &'a &'b T => (Skip, Skip, Skip, &'a &'b T);
    SHARED, &'a mut &'b T => (Skip, Skip, Skip, &'a mut &'b T);
    SHARED, &'a &'b mut T => (T, Skip, &'b mut T, &'a &'b mut T);
    SHARED, &'a mut &'b mut T => (T, Skip, &'b mut T, &'a mut &'b mut T);
    MUTABLE, T => (T, &'a T, Skip, Skip);
    MUTABLE, &'a mut &'b mut T => (Skip, Skip, Skip, &'a mut &'b mut T);
}

// With any other receiver, a reference's own standard trait comes first, or `rival` has a decoy.
receivers! {
    [] VALUE, false, NoTwin, &'a mut T => (Skip, Skip, &'a mut T, Skip);
    [] VALUE, false, NoTwin, &'a &'b T => (Skip, Skip, Skip, &'a &'b T);
    [] VALUE, false, NoTwin, &'a mut &'b T => (Skip, Skip, Skip, &'a mut &'b T);
    [const EITHER: bool] SHARED, EITHER, NoTwin, T => (T, Skip, Skip, Skip);
    [] SHARED, false, NoTwin, &'a mut T => (T, Skip, &'a mut T, Skip);
    [] SHARED, false, NoTwin, &'a &'b mut T => (T, Skip, Skip, Skip);
    [] SHARED, false, NoTwin, &'a mut &'b mut T => (T, Skip, Skip, Skip);
    [] SHARED, true, NoTwin, &'a mut T => (&'a mut T, Skip, Skip, Skip);
    [] MUTABLE, false, NoTwin, T => (T, &'a T, Skip, Skip);
}

/// A call whose method is at the first step.
pub trait NoSteps<Skip> {
    fn receivers<'a>(&self) -> &'a (Skip, Skip, Skip, Skip) {
        never(slot())
    }
}

impl<const STANDARD: u8, const FORWARDED: bool, Callee, W: ?Sized, T: ?Sized, Skip> NoSteps<Skip>
    for Steps<STANDARD, FORWARDED, Callee, W, T, Skip>
{
}
