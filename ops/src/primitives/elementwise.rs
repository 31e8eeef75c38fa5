//! A caller's closure, applied at each position of some tensors in one kernel.

use super::walk::{
    Form, Inputs, MOST, Operand, Operands, Origins, Outputs, Pattern, Plan, Sink, Source, Sweep, THREADS, Views,
    by_falling_stride, common_shape, elements,
};
use crate::{
    Result,
    fallback::{Choice, or_plainest},
};
use biplane::{FnArg, Grid, Stream, device, kernel};

/// Writes `f` of the inputs' elements at each position of `out`, to whose shape they are broadcast.
///
/// ```
/// use biplane::{prelude::*, tensor::{TensorArg, TensorMutArg}};
///
/// let device = Device::open()?;
/// let x = device.upload(&[1.0_f32, 2.0, 3.0, -4.0])?;
/// let bias = device.upload(&[bf16::ONE, bf16::ZERO])?;
/// let mut y = device.alloc::<f32>(4)?;
/// let scale = 2.0;
/// biplane_ops::elementwise(
///     &device,
///     TensorMutArg::new(&mut y, [2, 2])?,
///     (TensorArg::new(&x, [2, 2])?, &bias),
///     fuse!([scale: f32] |(x, bias): (f32, bf16)| (scale * x + bias.to_f32()).max(0.0)),
/// )?;
/// assert_eq!(y.to_vec()?, [3.0, 4.0, 7.0, 0.0]);
/// # Ok::<(), biplane_ops::Error>(())
/// ```
pub fn elementwise<O: Outputs<N>, I: Inputs<N>, const N: usize>(
    stream: &Stream,
    out: O,
    inputs: I,
    mut f: impl FnArg<fn(I::Item) -> O::Item>,
) -> Result<()> {
    visit("elementwise", stream, out, inputs, |out, inputs, (grid, sweep, pattern)| {
        stream.launch(grid, map_elements(out.reborrow(), inputs.reborrow(), sweep, pattern, f.reborrow()))
    })
}

/// [`elementwise`] in place: `f` also gets the elements that it replaces. With no other inputs, pass `()`.
///
/// ```
/// use biplane::prelude::*;
///
/// let device = Device::open()?;
/// let (mut weights, mut speeds) = (device.upload(&[1.0_f32, 2.0])?, device.upload(&[0.0_f32, 1.0])?);
/// let gradients = device.upload(&[1.0_f32, 1.0])?;
/// let step = fuse!(|(weight, speed): (f32, f32), gradient: f32| {
///     let speed = 0.5 * speed + gradient;
///     (weight - speed, speed)
/// });
/// biplane_ops::update(&device, (&mut weights, &mut speeds), &gradients, step)?;
/// assert_eq!(weights.to_vec()?, [0.0, 0.5]);
/// # Ok::<(), biplane_ops::Error>(())
/// ```
pub fn update<O: Outputs<N>, I: Inputs<N>, const N: usize>(
    stream: &Stream,
    values: O,
    inputs: I,
    mut f: impl FnArg<fn(O::Item, I::Item) -> O::Item>,
) -> Result<()> {
    visit("update", stream, values, inputs, |values, inputs, (grid, sweep, pattern)| {
        stream.launch(grid, update_elements(values.reborrow(), inputs.reborrow(), sweep, pattern, f.reborrow()))
    })
}

/// Has `launch` queue a kernel with the views and their schedule, unless there are no elements.
fn visit<O: Outputs<N>, I: Inputs<N>, const N: usize>(
    operation: &'static str,
    stream: &Stream,
    out: O,
    inputs: I,
    mut launch: impl FnMut(&mut O::Views, &mut I::Views, (Grid, Sweep<N>, Pattern)) -> biplane::Result<()>,
) -> Result<()> {
    /// Under this many columns, a block's neighbouring rows already use the rest of each sector.
    const NARROW: usize = 32;
    let out = out.views()?;
    let written = out.list();
    let shape = common_shape(operation, &written)?;
    let inputs = inputs.views(shape)?;
    if elements(operation, &shape)? == 0 {
        return Ok(());
    }
    let read = inputs.list();
    let (plan, crosses) = follow_output(&written, &read);
    let (mut out, mut inputs, shape) = (out.arrange(&plan)?, inputs.arrange(&plan)?, plan.shape(shape));
    or_plainest(stream, |choice| {
        let schedule = match choice {
            Choice::Best if crosses && shape[N - 1] >= NARROW => Sweep::across(&plan, &written, &read),
            Choice::Best => Sweep::along(&plan, &written, &read, [THREADS, 1]),
            Choice::Plainest => Sweep::plainest(shape),
        };
        Ok(launch(&mut out, &mut inputs, schedule)?)
    })
}

/// Axes in the order of the first output's memory; and whether another tensor runs along the last but one instead.
pub(super) fn follow_output<const N: usize>(outputs: &[Operand<N>], inputs: &[Operand<N>]) -> (Plan<N>, bool) {
    let all = || outputs.iter().chain(inputs);
    let mut plan = Plan::new(outputs[0].shape, by_falling_stride(outputs[0].strides), |_, _| true, all());
    let crossing =
        |operand: Operand<N>| operand.nearest_axis().filter(|&axis| axis < N - 1 && operand.strides[N - 1] > 1);
    let Some(axis) = all().find_map(|operand| crossing(plan.arrange(operand))) else { return (plan, false) };
    plan.swap(axis, N.saturating_sub(2));
    (plan, true)
}

#[kernel]
fn map_elements<O: Sink<N>, I: Source<N>, const N: usize>(
    mut out: Views<'_, O>,
    inputs: Views<'_, I>,
    sweep: Sweep<N>,
    #[comptime] pattern: Pattern,
    f: impl Fn(I::Item) -> O::Item,
) {
    sweep.run(pattern, |form, origins| {
        let items = inputs.load(form, origins, 0);
        store_each(&mut out, form, origins, |item| f(items[item].unwrap()));
    });
}

#[kernel]
fn update_elements<O: Sink<N>, I: Source<N>, const N: usize>(
    mut values: Views<'_, O>,
    inputs: Views<'_, I>,
    sweep: Sweep<N>,
    #[comptime] pattern: Pattern,
    f: impl Fn(O::Item, I::Item) -> O::Item,
) {
    sweep.run(pattern, |form, origins| {
        let (old, items) = (values.load(form, origins, 0), inputs.load(form, origins, 0));
        store_each(&mut values, form, origins, |item| f(old[item].unwrap(), items[item].unwrap()));
    });
}

/// All the results come before any store, so that a closure's branches cannot split a wide one.
#[device]
#[allow(clippy::needless_range_loop, reason = "the counter is also an argument")]
pub(super) fn store_each<O: Sink<N>, const N: usize>(
    out: &mut O,
    form: Form,
    origins: &Origins<N>,
    result: impl Fn(usize) -> O::Item,
) {
    let mut results = [None; MOST];
    #[unroll]
    for item in 0..form.patches * form.per_patch() {
        results[item] = Some(result(item));
    }
    out.store(form, origins, results);
}
