//! Closures and functions that the host passes into kernels.

use crate::{Argument, Call, Slice, SliceMut, StructArg, argument::push_value};
use biplane_front::{Describer, probe::Slot};
use bytemuck::Pod;
use std::marker::PhantomData;

/// What a kernel's `impl Fn` parameter takes, where `P` is the function's type, such as `fn(f32) -> f32`.
///
/// A library can take one from its caller and hand it to its own kernel, which is compiled with the function inlined.
///
/// ```
/// use biplane::{FnArg, prelude::*};
///
/// #[kernel]
/// fn apply(values: &mut [f32], f: impl Fn(f32) -> f32) {
///     if let Some(value) = values.get_mut(grid::thread()) {
///         *value = f(*value);
///     }
/// }
///
/// fn map(device: &Device, values: &mut Buffer<f32>, f: impl FnArg<fn(f32) -> f32>) -> biplane::Result<()> {
///     device.launch(Grid::cover(values.len()), apply(values, f))
/// }
///
/// let device = Device::open()?;
/// let mut values = device.upload(&[1.0, -2.0])?;
/// let scale = 3.0;
/// map(&device, &mut values, fuse!([scale: f32] |x: f32| x.max(0.0) * scale))?;
/// assert_eq!(values.to_vec()?, [3.0, 0.0]);
/// # Ok::<(), biplane::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "a kernel cannot call `{Self}` as a `{P}`",
    label = "expected `fuse!(..)` of a closure or function with that signature",
    note = "write `fuse!(|x: f32| x + 1.0)`, or `fuse!(name)` for a `#[device]` function"
)]
pub trait FnArg<P>: Sealed {
    /// The same function for one launch, so that this one can be used again, whatever it captures.
    fn reborrow(&mut self) -> impl FnArg<P>;

    #[doc(hidden)]
    fn push<'a>(self, call: &mut Call<'a>)
    where
        Self: 'a;
}

pub trait Sealed {}

/// What [`fuse!`](crate::fuse) gives: a function of type `P` for kernels, with its captures `C`.
#[derive(Clone, Copy)]
pub struct Fused<P, C> {
    /// Describes a function from the captures to the closure.
    maker: Describer,
    captures: C,
    signature: PhantomData<P>,
}

impl<P, C> Sealed for Fused<P, C> {}

impl<P, C: Captures> FnArg<P> for Fused<P, C> {
    #[inline]
    fn reborrow(&mut self) -> impl FnArg<P> {
        Fused { maker: self.maker, captures: &mut self.captures, signature: self.signature }
    }

    #[inline]
    fn push<'a>(self, call: &mut Call<'a>)
    where
        Self: 'a,
    {
        call.push_comptime((self.maker as *const ()).expose_provenance() as u64);
        self.captures.push(call);
    }
}

/// Makes what `fuse!` gives.
pub fn fused<P, C: Captures>(_: Slot<P>, maker: Describer, captures: C) -> Fused<P, C> {
    Fused { maker, captures, signature: PhantomData }
}

/// What a closure captures, as nested pairs.
pub trait Captures {
    /// Adds them to a call's arguments.
    fn push<'a>(self, call: &mut Call<'a>)
    where
        Self: 'a;
}

impl<C: Captures> Captures for &mut C {
    #[inline]
    fn push<'a>(self, call: &mut Call<'a>)
    where
        Self: 'a,
    {
        const { assert!(!std::mem::needs_drop::<C>(), "a closure's captures cannot have destructors") };
        // SAFETY: captures are numbers and borrows, and own nothing. The copy's borrows last only as long as the call,
        // for all of which the original is borrowed exclusively.
        unsafe { std::ptr::read(self) }.push(call);
    }
}

/// A capture that is made of numbers.
#[derive(Clone, Copy)]
pub struct CapturedValue<T>(pub T);

/// A capture that stands for the struct `S`, which holds slices.
#[derive(Clone, Copy)]
pub struct CapturedStruct<S, H>(pub Slot<S>, pub H);

macro_rules! captures {
    ($(<$($param:ident $(: $bound:path)?),*> $ty:ty => |$own:pat_param, $call:pat_param| $push:expr;)*) => {$(
        impl<$($param $(: $bound)?),*> Captures for $ty {
            #[inline]
            fn push<'a>(self, $call: &mut Call<'a>) where Self: 'a {
                let $own = self;
                $push
            }
        }
    )*};
}

captures! {
    <> () => |(), _| {};
    <A: Captures, B: Captures> (A, B) => |(first, rest), call| { first.push(call); rest.push(call) };
    <T: Argument> CapturedValue<T> => |value, call| push_value(&value.0, call);
    <T: Pod> Slice<'_, T> => |slice, call| call.push_slice(slice);
    <T: Pod> SliceMut<'_, T> => |slice, call| call.push_slice_mut(slice);
    <S, H: StructArg<S>> CapturedStruct<S, H> => |host, call| host.1.push(call);
}

/// A function that can be called as the pointer `P` can.
#[diagnostic::on_unimplemented(message = "`fuse!` takes a closure or a function, with up to six parameters")]
pub trait Signature<P> {}

impl<F: Fn() -> R, R> Signature<fn() -> R> for F {}
impl<F: Fn(A) -> R, A, R> Signature<fn(A) -> R> for F {}
impl<F: Fn(A, B) -> R, A, B, R> Signature<fn(A, B) -> R> for F {}
impl<F: Fn(A, B, C) -> R, A, B, C, R> Signature<fn(A, B, C) -> R> for F {}
impl<F: Fn(A, B, C, D) -> R, A, B, C, D, R> Signature<fn(A, B, C, D) -> R> for F {}
impl<F: Fn(A, B, C, D, E) -> R, A, B, C, D, E, R> Signature<fn(A, B, C, D, E) -> R> for F {}
impl<F: Fn(A, B, C, D, E, G) -> R, A, B, C, D, E, G, R> Signature<fn(A, B, C, D, E, G) -> R> for F {}

/// Ties a slot to a function's signature.
pub fn has_signature<P>(_: Slot<P>, _: impl Signature<P>) {}

/// The same for the type in another slot.
pub fn same_signature<P>(_: Slot<P>, _: Slot<impl Signature<P>>) {}
