//! Finds the type inside references, or inside arrays and slices too, where it cannot be named. Not for direct use.
#![allow(missing_docs)]

use crate::probe::{Slot, slot};
use std::ops::Deref;

/// A reference.
pub trait Reference {
    type To: ?Sized;
}

impl<T: ?Sized> Reference for &T {
    type To = T;
}

impl<T: ?Sized> Reference for &mut T {
    type To = T;
}

/// A type whose name shows that it holds or refers to values of one other type, and nothing else.
pub trait Holder {
    type Of;
}

impl<T, const N: usize> Holder for [T; N] {
    type Of = T;
}

impl<T> Holder for &T {
    type Of = T;
}

impl<T> Holder for &mut T {
    type Of = T;
}

impl<T> Holder for &[T] {
    type Of = T;
}

impl<T> Holder for &mut [T] {
    type Of = T;
}

/// Removes up to `DEPTH` layers from `T`: each depth dereferences to the one below.
pub struct Peel<const DEPTH: u8, T: ?Sized>(Slot<T>);

pub const fn peel<T: ?Sized>(slot: Slot<T>) -> Peel<3, T> {
    Peel(slot)
}

macro_rules! ladder {
    ($($method:ident: $layer:ident::$inner:ident)*) => {$(
        impl<T: ?Sized + $layer<$inner: $layer<$inner: $layer>>> Peel<3, T> {
            pub fn $method(&self) -> Slot<<<T::$inner as $layer>::$inner as $layer>::$inner> {
                slot()
            }
        }

        impl<T: ?Sized + $layer<$inner: $layer>> Peel<2, T> {
            pub fn $method(&self) -> Slot<<T::$inner as $layer>::$inner> {
                slot()
            }
        }

        impl<T: ?Sized + $layer> Peel<1, T> {
            pub fn $method(&self) -> Slot<T::$inner> {
                slot()
            }
        }

        impl<T: ?Sized> Peel<0, T> {
            pub fn $method(&self) -> Slot<T> {
                slot()
            }
        }
    )*};
}

ladder!(peeled: Reference::To innermost: Holder::Of);

macro_rules! peel_less {
    ($($depth:literal)*) => {$(
        impl<T: ?Sized> Deref for Peel<$depth, T> {
            type Target = Peel<{ $depth - 1 }, T>;

            fn deref(&self) -> &Self::Target {
                const { &Peel(slot()) }
            }
        }
    )*};
}

peel_less!(1 2 3);
