//! What the macros' output uses. It is no part of the API, and misusing it is unsound.

pub use crate::{
    argument::{Argument, Hosted, Sink, push_comptime, push_value},
    fused::{CapturedStruct, CapturedValue, fused, has_signature, same_signature},
};
pub use biplane_front::{
    Describer, Description,
    overload::{Overload, operands},
    peel::peel,
    probe::{
        DeviceFunction, Free, HasBuiltins, Is, Local, MaybeBuiltin, NoTwin, NotDevice, OfTrait, Refers, Slot, Takes,
        Twin, constant, constant_slots, describer, describer_of, exactly, hold, known, link, linked, never, of_trait,
        open, receiver, repeated, returns, signature, slot, slot_of, tie, twin, unhidden,
    },
    rival::{Alias, LastStep, Unrivalled, Witness, gate, lacking},
    shape::{Declaration, Form, Known, Shape, Shapes, Variant, address},
    steps::steps,
};

use crate::{Atomic, Call, math};
use biplane_front::Library;
use biplane_ir::{Kernel, Specialization};

/// The traits that probes call methods of.
pub mod probing {
    pub use biplane_front::{
        overload::NoOverload as _,
        probe::{Named as _, NumberOwner as _, Otherwise as _, Shallow as _},
        rival::{ArrayGate as _, ClosedGate as _, NoNumberTrait as _},
        steps::NoSteps as _,
    };
}

/// Traits with the names of the built-in methods, which show whether a call gets as far as those.
#[allow(missing_docs, clippy::wrong_self_convention)]
pub mod decoys {
    biplane_macros::decoys!();
}

/// The standard derives that kernels use.
pub mod derives {
    pub use std::prelude::v1::{Clone, Debug, Default, Ord, PartialEq, PartialOrd};
}

/// The standard macros that kernels have.
pub mod macros {
    pub use std::{
        assert, assert_eq, assert_ne, debug_assert, debug_assert_eq, debug_assert_ne, matches, panic, todo,
        unimplemented, unreachable,
    };
}

/// What the kernel-side library tells the lowering.
pub static LIBRARY: Library = Library {
    methods: math::METHODS,
    of_int: crate::number::INT_NAMES,
    of_float: math::FLOAT_NAMES,
    atomic: || std::any::type_name::<Atomic<u32>>().trim_end_matches("u32>"),
};

/// Starts a call of the kernel that a twin describes.
#[inline]
pub fn call<'a, D: Fn(&mut Description) + Copy>(name: &'static str, _: Twin<(), D>) -> Call<'a> {
    // SAFETY: the lowering checks each access against its slice's length, and lays out elements as the host does.
    unsafe { Call::new(name, build::<D>) }
}

fn build<D: Fn(&mut Description) + Copy>(
    launch: &Specialization,
    comptime: &[u64],
) -> Result<Kernel, Box<dyn std::error::Error + Send + Sync>> {
    let kernel = describer_of(|| never(slot::<Twin<(), D>>()));
    // SAFETY: a kernel's function parameters take only `Fused`, which pushes a describer's address.
    Ok(unsafe { biplane_front::build(kernel, &LIBRARY, launch, comptime) }?)
}
