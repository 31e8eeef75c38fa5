//! What the probes beside a call show of which method rustc chose.

use super::MethodCall;
use crate::{
    description::{Callee, Owner},
    syntax::{listed, methods},
    types::Kind,
};

/// What is sure of a call whose method has no twin.
#[derive(Clone, Copy)]
pub(crate) struct Resolution {
    /// What the receiver is known to be where the call is written.
    pub owner: Owner,
    /// Whether the method can be a standard trait's.
    pub standard: bool,
    pub number_trait: bool,
    /// Whether no method comes before the steps at which built-in types have theirs.
    unrivalled: bool,
    /// Whether a built-in method would take the receiver as it is written, and so be the first that rustc finds.
    immediate: bool,
    through_deref: bool,
}

impl Resolution {
    /// For a call by a path, which says whose function it is, and for one that the lowering makes.
    pub const CERTAIN: Self = Self {
        owner: Owner::Concrete,
        standard: true,
        number_trait: true,
        unrivalled: true,
        immediate: true,
        through_deref: false,
    };

    pub fn of(call: &MethodCall, callee: &Callee, owner: Owner) -> Self {
        let immediate = match call.written.ty().pointee() {
            None => true,
            Some(to) if to.pointee().is_some() => false,
            _ => methods::receiver_on(call.place.ty().element().is_some(), call.name, call.args.len())
                .is_some_and(|takes| callee.written == Some(takes)),
        };
        let (standard, number_trait) = (callee.standard != Some(false), callee.number_trait);
        Self { owner, standard, number_trait, unrivalled: callee.unrivalled, immediate, through_deref: false }
    }

    pub fn through_deref(self) -> Self {
        Self { owner: Owner::Concrete, standard: true, immediate: false, through_deref: true, ..self }
    }

    /// Whether rustc got as far as the methods of the receiver's own type.
    pub fn reaches_own(self, call: &MethodCall) -> bool {
        let as_slice = matches!(call.place.ty().kind, Kind::Array(..)) && !listed(methods::OF_ARRAYS, call.name);
        self.unrivalled || self.immediate && !as_slice
    }

    /// Whether it got as far as those that standard traits give that type.
    pub fn reaches_traits(self) -> bool {
        self.unrivalled || !self.through_deref
    }
}
