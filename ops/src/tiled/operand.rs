//! The memory that a contraction reads and writes, and the caller's code that is fused into it.

use biplane::{
    Fused, Number, Slice, SliceArg, SliceMut, SliceMutArg, bf16, device, f16,
    fp8::{Encoding, Fp8},
    fuse,
    mma::Element,
};

/// Where an element is. Each index counts through its group's loops in row-major order.
///
/// The left factor's rows are m and its columns k; the right one's are k and n; the result's are m and n.
#[device]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct At {
    /// Which of the separate products it belongs to.
    pub batch: usize,
    /// Its row.
    pub row: usize,
    /// Its column.
    pub column: usize,
    /// Its position in its slice, and so in another tensor with the same strides.
    pub offset: usize,
}

/// What products are added up in.
#[device]
pub trait Sum: Number {
    /// `self + a × b`, rounded once, or wrapping.
    fn plus_product(self, a: Self, b: Self) -> Self;
}

#[device]
impl Sum for f32 {
    fn plus_product(self, a: Self, b: Self) -> Self {
        a.mul_add(b, self)
    }
}

#[device]
impl Sum for f64 {
    fn plus_product(self, a: Self, b: Self) -> Self {
        a.mul_add(b, self)
    }
}

#[device]
impl Sum for i32 {
    fn plus_product(self, a: Self, b: Self) -> Self {
        self.wrapping_add(a.wrapping_mul(b))
    }
}

/// What can be multiplied.
#[device]
pub trait Factor: Element {
    /// What its products are added up in.
    type Sum: Sum;

    /// The same number as a sum.
    fn widen(self) -> Self::Sum;
}

macro_rules! factors {
    ($($factor:ty => $sum:ty),*) => {$(
        #[device]
        impl Factor for $factor {
            type Sum = $sum;

            fn widen(self) -> $sum {
                self.cast::<$sum>()
            }
        }
    )*};
}

factors!(f16 => f32, bf16 => f32, f32 => f32, f64 => f64, i8 => i32);

#[device]
impl<E: Encoding> Factor for Fp8<E> {
    type Sum = f32;

    fn widen(self) -> f32 {
        self.to_f32()
    }
}

/// The function of an operand or an output that has no closure.
pub type Plain<T, U> = Fused<fn(T, At) -> U, ()>;

/// A factor's memory, which starts at its first element, and what makes a [`Factor`] of each element.
#[derive(Clone, Copy)]
pub struct Operand<'a, S, F> {
    /// The elements.
    pub data: Slice<'a, S>,
    /// It takes an element and its place. It may be called several times for one, and is not called for padding.
    pub function: F,
    pub(crate) is_plain: bool,
}

impl<'a, S: Element, F> Operand<'a, S, F> {
    /// The factor that a closure makes of these elements as they are loaded.
    pub fn fused(data: impl SliceArg<'a, S>, function: F) -> Self {
        Self { data: data.into_slice(), function, is_plain: false }
    }

    /// Whether the function changes nothing, so that copy engines can move the elements.
    pub fn is_plain(&self) -> bool {
        self.is_plain
    }

    /// The same function on other memory.
    pub fn with_data<'b>(self, data: impl SliceArg<'b, S>) -> Operand<'b, S, F> {
        Operand { data: data.into_slice(), function: self.function, is_plain: self.is_plain }
    }
}

/// The factor that has these very elements.
pub fn operand<'a, T: Element>(data: impl SliceArg<'a, T>) -> Operand<'a, T, Plain<T, T>> {
    Operand { data: data.into_slice(), function: unchanged::<T>(), is_plain: true }
}

fn unchanged<T: Element>() -> Plain<T, T> {
    fuse!(|element: T, _: At| element)
}

/// The result's memory, which starts at its first element, and what makes each element of its sum.
pub struct Output<'a, O, F> {
    /// The elements.
    pub data: SliceMut<'a, O>,
    /// It takes a sum and its place, and is called once for each.
    pub function: F,
    pub(crate) is_plain: bool,
}

impl<'a, O: Element, F> Output<'a, O, F> {
    /// The result that a closure makes of the sums.
    pub fn fused(data: impl SliceMutArg<'a, O>, function: F) -> Self {
        Self { data: data.into_slice_mut(), function, is_plain: false }
    }

    /// Whether the function only converts.
    pub fn is_plain(&self) -> bool {
        self.is_plain
    }

    /// The same function on other memory.
    pub fn with_data<'b>(self, data: impl SliceMutArg<'b, O>) -> Output<'b, O, F> {
        Output { data: data.into_slice_mut(), function: self.function, is_plain: self.is_plain }
    }
}

/// The result that is the sums, converted as [`Number::cast`] does.
pub fn output<'a, S: Sum, O: Number>(data: impl SliceMutArg<'a, O>) -> Output<'a, O, Plain<S, O>> {
    Output { data: data.into_slice_mut(), function: converted::<S, O>(), is_plain: true }
}

fn converted<S: Sum, O: Number>() -> Plain<S, O> {
    fuse!(|sum: S, _: At| sum.cast::<O>())
}
