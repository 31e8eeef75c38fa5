//! Operands and results, with the caller's code fused in or without.

use super::view::{IntoView, IntoViewMut, Layout, View, ViewMut};
use crate::tiled::{self, At, Factor, Operand, Sum};
use biplane::{FnArg, Number, mma::Element};
use std::marker::PhantomData;

/// What [`fuse!`](biplane::fuse) gives for a function of type `P`, if it captures nothing that it could write.
#[diagnostic::on_unimplemented(
    message = "an operation cannot call `{Self}` as a `{P}`",
    note = "write `fuse!(|x: f32, at: At| ..)`, and capture only values and memory that is read"
)]
pub trait Closure<P>: FnArg<P> + Copy + Sync {}

impl<P, C: FnArg<P> + Copy + Sync> Closure<P> for C {}

/// A tensor of [`Factor`]s, or what [`load_with`] gives.
pub trait Input<'a> {
    /// What memory holds.
    type Stored: Element;
    /// What the operation sees.
    type Factor: Factor;

    #[doc(hidden)]
    #[allow(clippy::type_complexity)]
    fn into_parts(self) -> (Layout, Operand<'a, Self::Stored, impl Closure<fn(Self::Stored, At) -> Self::Factor>>);
}

impl<'a, V: IntoView<'a, Element: Factor>> Input<'a> for V {
    type Stored = V::Element;
    type Factor = V::Element;

    fn into_parts(self) -> (Layout, Operand<'a, V::Element, impl Closure<fn(V::Element, At) -> V::Element>>) {
        let View { data, layout } = self.into_view();
        (layout, Operand { function: tiled::operand(&data).function, data, is_plain: true })
    }
}

/// What [`load_with`] gives.
#[derive(Clone, Copy)]
pub struct LoadWith<'a, T, F, L>(View<'a, T>, L, PhantomData<F>);

/// An operand whose elements pass through a closure as they are loaded, to be scaled or dequantised, say.
///
/// The closure may be called many times for one element, and is never called for padding.
pub fn load_with<'a, V: IntoView<'a>, F: Factor, L: Closure<fn(V::Element, At) -> F>>(
    tensor: V,
    closure: L,
) -> LoadWith<'a, V::Element, F, L> {
    LoadWith(tensor.into_view(), closure, PhantomData)
}

impl<'a, T: Element, F: Factor, L: Closure<fn(T, At) -> F>> Input<'a> for LoadWith<'a, T, F, L> {
    type Stored = T;
    type Factor = F;

    fn into_parts(self) -> (Layout, Operand<'a, T, impl Closure<fn(T, At) -> F>>) {
        (self.0.layout, Operand { data: self.0.data, function: self.1, is_plain: false })
    }
}

/// One [`Input`], or a pair of them whose products have the same type of sum.
pub trait Operands<'a> {
    /// The first, or the only one.
    type Left: Input<'a>;
    /// The second, or the first again.
    type Right: Input<'a, Factor: Factor<Sum = SumOf<'a, Self::Left>>>;
    /// One or two.
    const COUNT: usize;

    #[doc(hidden)]
    fn into_pair(self) -> (Self::Left, Self::Right);
}

/// What an operand's values are added up in: `f32`, or `f64` for `f64` and `i32` for `i8`.
pub type SumOf<'a, I> = <<I as Input<'a>>::Factor as Factor>::Sum;

impl<'a, I: Input<'a> + Copy> Operands<'a> for I {
    type Left = I;
    type Right = I;
    const COUNT: usize = 1;

    fn into_pair(self) -> (I, I) {
        (self, self)
    }
}

impl<'a, A: Input<'a>, B: Input<'a, Factor: Factor<Sum = SumOf<'a, A>>>> Operands<'a> for (A, B) {
    type Left = A;
    type Right = B;
    const COUNT: usize = 2;

    fn into_pair(self) -> Self {
        self
    }
}

/// A tensor of numbers, to which sums `S` are converted as `as` does; or what [`store_with`] gives.
pub trait Output<'a, S> {
    /// What memory holds.
    type Stored: Element;

    #[doc(hidden)]
    #[allow(clippy::type_complexity)]
    fn into_parts(self) -> (Layout, tiled::Output<'a, Self::Stored, impl Closure<fn(S, At) -> Self::Stored>>);
}

impl<'a, S: Sum, V: IntoViewMut<'a, Element: Number>> Output<'a, S> for V {
    type Stored = V::Element;

    fn into_parts(self) -> (Layout, tiled::Output<'a, V::Element, impl Closure<fn(S, At) -> V::Element>>) {
        let ViewMut { mut data, layout } = self.into_view_mut();
        let function = tiled::output::<S, V::Element>(&mut data).function;
        (layout, tiled::Output { data, function, is_plain: true })
    }
}

/// What [`store_with`] gives.
pub struct StoreWith<'a, T, R>(ViewMut<'a, T>, R);

/// A result whose elements a closure makes of the sums: with a bias, an activation, a residual or a gate, say.
///
/// The closure is called once for each element. Other tensors that it reads are its captures.
pub fn store_with<'a, V: IntoViewMut<'a>, S: Sum, R: Closure<fn(S, At) -> V::Element>>(
    tensor: V,
    closure: R,
) -> StoreWith<'a, V::Element, R> {
    StoreWith(tensor.into_view_mut(), closure)
}

impl<'a, S: Sum, T: Element, R: Closure<fn(S, At) -> T>> Output<'a, S> for StoreWith<'a, T, R> {
    type Stored = T;

    fn into_parts(self) -> (Layout, tiled::Output<'a, T, impl Closure<fn(S, At) -> T>>) {
        (self.0.layout, tiled::Output { data: self.0.data, function: self.1, is_plain: false })
    }
}
