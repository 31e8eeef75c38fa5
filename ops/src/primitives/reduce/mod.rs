//! Reductions along any axes.

mod kernel;
mod named;
mod schedule;

pub use named::{argmax, argmin, max, mean, min, sum};

use super::numbers::{Plain, expect_small};
use super::walk::{Inputs, Operands, Outputs, Sink, Source, by_falling_stride, common_shape, elements};
use crate::{
    Result, expect_shape,
    fallback::{Choice, or_plainest},
};
use biplane::{
    FnArg, Stream,
    block::SharedSlice,
    fuse,
    tensor::{TensorArg, TensorMutArg},
};
use kernel::{combine_parts, fold_elements};
use schedule::Schedule;

/// How [`fold`] makes one result of many elements.
#[derive(Clone, Copy)]
pub struct Reduction<A, F, C, G> {
    /// The partial result of no elements.
    pub identity: A,
    /// `|partial, item, position|` adds an item. Positions count in row-major order over the reduced axes, and each
    /// partial result meets them in rising order, with gaps.
    pub fold: F,
    /// `|a, b|` joins two partial results. It must be associative and commutative.
    pub combine: C,
    /// `|partial|` gives what is written.
    pub finish: G,
}

/// Reduces the inputs along each axis where `out` has length 1, with an associative and commutative operator.
///
/// ```
/// use biplane::{prelude::*, tensor::{TensorArg, TensorMutArg}};
///
/// let device = Device::open()?;
/// let (values, mut products) = (device.upload(&[1, 2, 3, 4, 5, 6])?, device.alloc::<i32>(2)?);
/// let (out, input) = (TensorMutArg::new(&mut products, [2, 1])?, TensorArg::new(&values, [2, 3])?);
/// biplane_ops::reduce(&device, out, input, 1, fuse!(|a: i32, b: i32| a * b))?;
/// assert_eq!(products.to_vec()?, [6, 120]);
/// # Ok::<(), biplane_ops::Error>(())
/// ```
pub fn reduce<T: Plain, const N: usize>(
    stream: &Stream,
    out: TensorMutArg<'_, T, N>,
    input: TensorArg<'_, T, N>,
    identity: T,
    op: impl FnArg<fn(T, T) -> T> + Copy,
) -> Result<()> {
    let ((mut out, input), same) = (in_memory_order("reduce", out, input)?, fuse!(|total: T| total));
    or_plainest(stream, |choice| {
        let (plan, schedule) =
            Schedule::choose(choice, input.shape(), &out.list(), &input.list(), size_of::<T>(), true);
        let (out, input) = (out.reborrow().arrange(&plan)?, input.arrange(&plan)?);
        if schedule.parts() == 1 {
            return combine(stream, out, input, &schedule, identity, op, same);
        }
        let shape = schedule.shape_of_parts(out.shape());
        let mut parts = stream.alloc(shape.iter().product())?;
        combine(stream, TensorMutArg::new(&mut parts, shape)?, input, &schedule, identity, op, same)?;
        finish_parts(stream, out, TensorArg::new(&parts, shape)?, identity, op, same)
    })
}

/// The general reduction: of any [`Inputs`] to any [`Outputs`], along each axis where those have length 1.
///
/// ```
/// use biplane::prelude::*;
/// use biplane_ops::Reduction;
///
/// let device = Device::open()?;
/// let (a, b) = (device.upload(&[1.0_f32, 5.0])?, device.upload(&[4.0_f32, 1.0])?);
/// let mut distance = device.alloc::<f32>(1)?;
/// let reduction = Reduction {
///     identity: 0.0,
///     fold: fuse!(|sum: f32, (a, b): (f32, f32), _position: usize| sum + (a - b) * (a - b)),
///     combine: fuse!(|a: f32, b: f32| a + b),
///     finish: fuse!(|sum: f32| sum.sqrt()),
/// };
/// biplane_ops::fold(&device, &mut distance, (&a, &b), reduction)?;
/// assert_eq!(distance.to_vec()?, [5.0]);
/// # Ok::<(), biplane_ops::Error>(())
/// ```
pub fn fold<O, I, A, F, C, G, const N: usize>(
    stream: &Stream,
    out: O,
    inputs: I,
    reduction: Reduction<A, F, C, G>,
) -> Result<()>
where
    O: Outputs<N>,
    I: Inputs<N>,
    A: Plain,
    F: FnArg<fn(A, I::Item, usize) -> A>,
    C: FnArg<fn(A, A) -> A> + Copy,
    G: FnArg<fn(A) -> O::Item>,
{
    let (Reduction { identity, mut fold, combine, mut finish }, mut out, mut shape) = (reduction, out.views()?, [1; N]);
    inputs.stretch(&mut shape);
    let mut inputs = inputs.views(shape)?;
    expect_reduced("fold", common_shape("fold", &out.list())?, shape)?;
    or_plainest(stream, |choice| {
        let reduction = Reduction { identity, fold: fold.reborrow(), combine, finish: finish.reborrow() };
        fold_views(stream, choice, shape, out.reborrow(), inputs.reborrow(), reduction)
    })
}

/// What a kernel's closure gets from some views, or gives for them.
type Item<V, const N: usize> = <<V as Operands<N>>::InKernel as Source<N>>::Item;

/// [`fold`] of inputs of this shape, which the results fit.
fn fold_views<O: Operands<N, InKernel: Sink<N>>, I: Operands<N, InKernel: Source<N>>, A: Plain, const N: usize>(
    stream: &Stream,
    choice: Choice,
    shape: [usize; N],
    out: O,
    inputs: I,
    reduction: Reduction<
        A,
        impl FnArg<fn(A, Item<I, N>, usize) -> A>,
        impl FnArg<fn(A, A) -> A> + Copy,
        impl FnArg<fn(A) -> Item<O, N>>,
    >,
) -> Result<()> {
    let (Reduction { identity, fold, combine, finish }, written) = (reduction, out.list());
    let (plan, schedule) = Schedule::choose(choice, shape, &written, &inputs.list(), size_of::<A>(), true);
    let (out, inputs) = (out.arrange(&plan)?, inputs.arrange(&plan)?);
    let (Schedule { grid, work, scheme }, staged) = (schedule, staging::<A, N>(&schedule));
    if schedule.parts() == 1 {
        let call = fold_elements(out, inputs, staged, work, scheme, identity, fold, combine, finish);
        return Ok(stream.launch(grid, call)?);
    }
    let shape = schedule.shape_of_parts(plan.shape(written[0].shape));
    let (mut parts, same) = (stream.alloc::<A>(shape.iter().product())?, fuse!(|partial: A| partial));
    let first = TensorMutArg::new(&mut parts, shape)?;
    stream.launch(grid, fold_elements(first, inputs, staged, work, scheme, identity, fold, combine, same))?;
    finish_parts(stream, out, TensorArg::new(&parts, shape)?, identity, combine, finish)
}

/// Gives how many elements make each result.
fn expect_reduced<const N: usize>(operation: &'static str, out: [usize; N], input: [usize; N]) -> Result<usize> {
    let expected: [_; N] = std::array::from_fn(|axis| if out[axis] == 1 { 1 } else { input[axis] });
    expect_shape(operation, "out", &out, &expected)?;
    elements(operation, &input)?;
    Ok((0..N).filter(|&axis| out[axis] == 1).map(|axis| input[axis]).product())
}

/// Where positions do not matter, a permuted view is reduced as fast as any.
fn in_memory_order<'a, 'b, O, T, const N: usize>(
    operation: &'static str,
    out: TensorMutArg<'a, O, N>,
    input: TensorArg<'b, T, N>,
) -> Result<(TensorMutArg<'a, O, N>, TensorArg<'b, T, N>)> {
    expect_reduced(operation, out.shape(), input.shape())?;
    let order = by_falling_stride(input.strides());
    Ok((out.permute(order)?, input.permute(order)?))
}

fn staging<A: Plain, const N: usize>(schedule: &Schedule<N>) -> SharedSlice<A> {
    expect_small::<A>();
    SharedSlice::new(schedule.scheme.staged())
}

fn combine<O: Operands<N, InKernel: Sink<N>>, A: Plain, const N: usize>(
    stream: &Stream,
    out: O,
    parts: TensorArg<'_, A, N>,
    schedule: &Schedule<N>,
    identity: A,
    op: impl FnArg<fn(A, A) -> A>,
    finish: impl FnArg<fn(A) -> Item<O, N>>,
) -> Result<()> {
    let Schedule { grid, work, scheme } = *schedule;
    Ok(stream.launch(grid, combine_parts(out, parts, staging(schedule), work, scheme, identity, op, finish))?)
}

/// The second launch, where several blocks shared each result's elements. If a bundle lacks only this, the first stands.
fn finish_parts<O: Operands<N, InKernel: Sink<N>>, A: Plain, const N: usize>(
    stream: &Stream,
    mut out: O,
    parts: TensorArg<'_, A, N>,
    identity: A,
    op: impl FnArg<fn(A, A) -> A> + Copy,
    mut finish: impl FnArg<fn(A) -> Item<O, N>>,
) -> Result<()> {
    or_plainest(stream, |choice| {
        let (plan, schedule) =
            Schedule::choose(choice, parts.shape(), &out.list(), &parts.list(), size_of::<A>(), false);
        let (out, parts) = (out.reborrow().arrange(&plan)?, parts.arrange(&plan)?);
        combine(stream, out, parts, &schedule, identity, op, finish.reborrow())
    })
}
