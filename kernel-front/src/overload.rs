//! Finds the `#[device]` implementations of the standard library's traits. Not for direct use.

use crate::{Describer, Description, probe::Slot, shape::Shapes};
use std::any::type_name;

/// The twin of a method of one of the standard library's traits, such as `Add::add`.
pub trait Overload<const METHOD: u128, Other: ?Sized> {
    /// Describes the method.
    fn describer() -> Describer;
}

/// A method of a standard trait, with the types of its operands.
#[derive(Clone, Copy)]
pub(crate) struct Overloaded {
    pub method: u128,
    pub operands: [&'static str; 2],
    /// None where code uses the method, and sees no `#[device]` implementation.
    pub describer: Option<Describer>,
}

/// The types of an operator's operands.
pub struct Operands<const METHOD: u128, L: ?Sized, R: ?Sized>(Slot<L>, Slot<R>);

/// Starts to look for an overload.
pub const fn operands<const METHOD: u128, L: ?Sized, R: ?Sized>(l: Slot<L>, r: Slot<R>) -> Operands<METHOD, L, R> {
    Operands(l, r)
}

impl<const METHOD: u128, L: ?Sized + Overload<METHOD, R>, R: ?Sized> Operands<METHOD, L, R> {
    /// Says that a function uses the implementation.
    pub fn report_overload(self, description: &mut Description) {
        description.overload(METHOD, [type_name::<L>(), type_name::<R>()], Some(L::describer()));
    }

    /// Adds the implementation with its type, for generic code that cannot see it.
    pub fn offer(self, shapes: &mut Shapes) {
        let operands = [type_name::<L>(), type_name::<R>()];
        shapes.overloads.push(Overloaded { method: METHOD, operands, describer: Some(L::describer()) });
    }
}

/// The last choices of the methods of [`Operands`].
#[allow(missing_docs)]
pub trait NoOverload {
    fn report_overload(&self, description: &mut Description);

    fn offer(&self, _: &mut Shapes) {}

    fn implemented(&self) -> bool {
        false
    }
}

impl<const METHOD: u128, L: ?Sized, R: ?Sized> NoOverload for Operands<METHOD, L, R> {
    fn report_overload(&self, description: &mut Description) {
        description.overload(METHOD, [type_name::<L>(), type_name::<R>()], None);
    }
}
