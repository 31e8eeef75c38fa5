//! The usual reductions. Each is along the axes where `out` has length 1, and treats NaN as PyTorch does.

use super::{Reduction, expect_reduced, fold, fold_views, in_memory_order, reduce};
use crate::{
    Error, Result,
    fallback::{Choice, or_plainest},
    primitives::numbers::{Numeric, Order, expect_room},
};
use biplane::{
    Float, Int, Number, Stream, device, fuse, reinterpret,
    tensor::{TensorArg, TensorMutArg},
};

/// Sums along the axes where `out` has length 1, in [`Numeric::Total`].
///
/// ```
/// use biplane::{prelude::*, tensor::{TensorArg, TensorMutArg}};
///
/// let device = Device::open()?;
/// let (values, mut sums) = (device.upload(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0])?, device.alloc::<f32>(3)?);
/// biplane_ops::sum(&device, TensorMutArg::new(&mut sums, [1, 3])?, TensorArg::new(&values, [2, 3])?)?;
/// assert_eq!(sums.to_vec()?, [5.0, 7.0, 9.0]);
/// # Ok::<(), biplane_ops::Error>(())
/// ```
pub fn sum<O: Number, T: Numeric, const N: usize>(
    stream: &Stream,
    out: TensorMutArg<'_, O, N>,
    input: TensorArg<'_, T, N>,
) -> Result<()> {
    divided_sum("sum", stream, out, input, None)
}

/// Averages along the axes where `out` has length 1. The mean of nothing is NaN.
pub fn mean<O: Float, T: Numeric + Float, const N: usize>(
    stream: &Stream,
    out: TensorMutArg<'_, O, N>,
    input: TensorArg<'_, T, N>,
) -> Result<()> {
    let count = expect_reduced("mean", out.shape(), input.shape())?;
    divided_sum("mean", stream, out, input, Some(count.cast()))
}

fn divided_sum<O: Number, T: Numeric, const N: usize>(
    operation: &'static str,
    stream: &Stream,
    out: TensorMutArg<'_, O, N>,
    input: TensorArg<'_, T, N>,
    divisor: Option<T::Total>,
) -> Result<()> {
    let (out, input) = in_memory_order(operation, out, input)?;
    let reduction = Reduction {
        identity: Number::ZERO,
        fold: fuse!(|total: T::Total, element: T, _: usize| total + element.cast::<T::Total>()),
        combine: fuse!(|a: T::Total, b: T::Total| a + b),
        finish: fuse!([divisor: Option<T::Total>] |total: T::Total| divisor.map_or(total, |by| total / by).cast::<O>()),
    };
    fold(stream, out, input, reduction)
}

/// The greatest elements along the axes where `out` has length 1, or NaN where there is one. Those must not be empty.
pub fn max<T: Numeric, const N: usize>(
    stream: &Stream,
    out: TensorMutArg<'_, T, N>,
    input: TensorArg<'_, T, N>,
) -> Result<()> {
    expect_some("max", out.shape(), input.shape())?;
    let greater = fuse!(|a: T, b: T| if beats(Order::Descending, b, a) { b } else { a });
    reduce(stream, out, input, f64::NEG_INFINITY.cast(), greater)
}

/// The least elements, as [`max`] gives the greatest.
pub fn min<T: Numeric, const N: usize>(
    stream: &Stream,
    out: TensorMutArg<'_, T, N>,
    input: TensorArg<'_, T, N>,
) -> Result<()> {
    expect_some("min", out.shape(), input.shape())?;
    let lesser = fuse!(|a: T, b: T| if beats(Order::Ascending, b, a) { b } else { a });
    reduce(stream, out, input, f64::INFINITY.cast(), lesser)
}

/// The position of the first NaN, or else of the first greatest element, along the axes where `out` has length 1.
///
/// Over several axes, positions count in row-major order. The axes must not be empty.
///
/// ```
/// use biplane::{prelude::*, tensor::{TensorArg, TensorMutArg}};
///
/// let device = Device::open()?;
/// let (logits, mut token) = (device.upload(&[4.0_f32, 9.0, 1.0, 9.0])?, device.alloc::<u32>(1)?);
/// biplane_ops::argmax(&device, TensorMutArg::new(&mut token, [1])?, TensorArg::new(&logits, [4])?)?;
/// assert_eq!(token.to_vec()?, [1]);
/// # Ok::<(), biplane_ops::Error>(())
/// ```
pub fn argmax<I: Int, T: Numeric, const N: usize>(
    stream: &Stream,
    out: TensorMutArg<'_, I, N>,
    input: TensorArg<'_, T, N>,
) -> Result<()> {
    find::<I, T, true, N>("argmax", stream, out, input)
}

/// The position of the first NaN, or else of the first least element, as [`argmax`] gives it.
pub fn argmin<I: Int, T: Numeric, const N: usize>(
    stream: &Stream,
    out: TensorMutArg<'_, I, N>,
    input: TensorArg<'_, T, N>,
) -> Result<()> {
    find::<I, T, false, N>("argmin", stream, out, input)
}

fn expect_some<const N: usize>(operation: &'static str, out: [usize; N], input: [usize; N]) -> Result<usize> {
    match expect_reduced(operation, out, input)? {
        0 => Err(Error::Argument { operation, problem: format!("the shape {input:?} is empty along a reduced axis") }),
        count => Ok(count),
    }
}

/// Whether `new` is strictly nearer to the front than `old`, where NaN is the nearest of all.
#[device]
#[allow(clippy::eq_op, reason = "only NaN differs from itself")]
fn beats<T: Number>(order: Order, new: T, old: T) -> bool {
    let no_better = if order == Order::Descending { new <= old } else { new >= old };
    !no_better & (old == old)
}

fn find<I: Int, T: Numeric, const GREATEST: bool, const N: usize>(
    operation: &'static str,
    stream: &Stream,
    mut out: TensorMutArg<'_, I, N>,
    input: TensorArg<'_, T, N>,
) -> Result<()> {
    let last = expect_some(operation, out.shape(), input.shape())? - 1;
    expect_room::<I>(operation, last)?;
    or_plainest(stream, |choice| {
        if choice.planned(last) <= u32::MAX as usize {
            find_with::<T::Bits, I, T, GREATEST, N>(stream, choice, out.reborrow(), input)
        } else {
            find_with::<u64, I, T, GREATEST, N>(stream, choice, out.reborrow(), input)
        }
    })
}

/// A partial result is an element's bits and its position, in two words `W`.
fn find_with<W: Int, I: Int, T: Number, const GREATEST: bool, const N: usize>(
    stream: &Stream,
    choice: Choice,
    out: TensorMutArg<'_, I, N>,
    input: TensorArg<'_, T, N>,
) -> Result<()> {
    // If nothing beats the worst value then all the elements equal it, and position 0 is right.
    let worst = if GREATEST { f64::NEG_INFINITY } else { f64::INFINITY }.cast::<T>();
    let reduction = Reduction {
        identity: [reinterpret(worst), W::ZERO],
        fold: fuse!(|best: [W; 2], element: T, position: usize| {
            let new = [reinterpret::<T, W>(element), position.cast::<W>()];
            if leads::<W, T, GREATEST>(new, best) { new } else { best }
        }),
        combine: fuse!(|a: [W; 2], b: [W; 2]| {
            let (first, second) = if a[1] <= b[1] { (a, b) } else { (b, a) };
            if leads::<W, T, GREATEST>(second, first) { second } else { first }
        }),
        finish: fuse!(|best: [W; 2]| best[1].cast::<I>()),
    };
    fold_views(stream, choice, input.shape(), out, input, reduction)
}

#[device]
fn leads<W: Int, T: Number, const GREATEST: bool>(new: [W; 2], old: [W; 2]) -> bool {
    let order = if GREATEST { Order::Descending } else { Order::Ascending };
    beats(order, reinterpret::<W, T>(new[0]), reinterpret::<W, T>(old[0]))
}
