//! The gradients of RMSNorm and LayerNorm.

use super::{
    ByColumn, MAX_SLOTS, Part, Plan, Rows, Schedule, Values, Work, merge_moments, merge_sums, moments,
    norm::inverse_deviation,
};
use crate::{Reduction, Result, expect_shape, fold, sum};
use biplane::{
    Slice, SliceArg, SliceMut, SliceMutArg, Stream,
    prelude::*,
    tensor::{Tensor, TensorArg, TensorMut, TensorMutArg},
};

/// With that for the ends of a peeled row.
const SLOTS: usize = MAX_SLOTS + 1;

/// The options of [`rms_norm_backward`] and [`layer_norm_backward`].
#[derive(Debug)]
#[must_use]
pub struct NormBackward<'a, T: Float> {
    epsilon: f32,
    weight: Option<Slice<'a, T>>,
    sum_gradient: Option<TensorArg<'a, T, 2>>,
    weight_gradient: Option<SliceMut<'a, T>>,
    bias_gradient: Option<SliceMut<'a, T>>,
}

impl<'a, T: Float> NormBackward<'a, T> {
    /// With the forward pass's `epsilon`.
    pub fn new(epsilon: f32) -> Self {
        Self { epsilon, weight: None, sum_gradient: None, weight_gradient: None, bias_gradient: None }
    }

    /// With the forward pass's weights.
    pub fn weight(self, weight: impl SliceArg<'a, T>) -> Self {
        Self { weight: Some(weight.into_slice()), ..self }
    }

    /// Adds this to `dx`. After a fused residual, `x` is the sum, and this is the gradient that the sum got from its
    /// other uses; `dx` is then that of both the input and the residual.
    pub fn sum_gradient(self, gradient: TensorArg<'a, T, 2>) -> Self {
        Self { sum_gradient: Some(gradient), ..self }
    }

    /// Also writes the weights' gradient.
    pub fn weight_gradient(self, gradient: impl SliceMutArg<'a, T>) -> Self {
        Self { weight_gradient: Some(gradient.into_slice_mut()), ..self }
    }

    /// Also writes the biases' gradient.
    pub fn bias_gradient(self, gradient: impl SliceMutArg<'a, T>) -> Self {
        Self { bias_gradient: Some(gradient.into_slice_mut()), ..self }
    }
}

/// The gradient `dx` of [`rms_norm`](crate::rms_norm)'s input `x`, from its result's gradient `dy`.
pub fn rms_norm_backward<T: Float>(
    stream: &Stream,
    x: TensorArg<'_, T, 2>,
    dy: TensorArg<'_, T, 2>,
    dx: TensorMutArg<'_, T, 2>,
    norm: NormBackward<'_, T>,
) -> Result<()> {
    backward("rms_norm_backward", stream, [x, dy], dx, norm, false)
}

/// The gradient `dx` of [`layer_norm`](crate::layer_norm)'s input `x`, from its result's gradient `dy`.
pub fn layer_norm_backward<T: Float>(
    stream: &Stream,
    x: TensorArg<'_, T, 2>,
    dy: TensorArg<'_, T, 2>,
    dx: TensorMutArg<'_, T, 2>,
    norm: NormBackward<'_, T>,
) -> Result<()> {
    backward("layer_norm_backward", stream, [x, dy], dx, norm, true)
}

/// Which of the kernel's tensors there are, and whether the norm took the mean away.
#[device]
#[derive(Clone, Copy)]
struct Form {
    centres: bool,
    weight: bool,
    sum_gradient: bool,
    /// Those of the weights and of the biases.
    gradients: [bool; 2],
}

fn backward<T: Float>(
    name: &'static str,
    stream: &Stream,
    [x, dy]: [TensorArg<'_, T, 2>; 2],
    mut dx: TensorMutArg<'_, T, 2>,
    NormBackward { epsilon, weight, sum_gradient, weight_gradient, bias_gradient }: NormBackward<'_, T>,
    centres: bool,
) -> Result<()> {
    let (shape @ [_, columns], results) = (x.shape(), [weight_gradient, bias_gradient]);
    expect_shape(name, "dy", &dy.shape(), &shape)?;
    expect_shape(name, "dx", &dx.shape(), &shape)?;
    weight.map_or(Ok(()), |weight| expect_shape(name, "weight", &[weight.len()], &[columns]))?;
    sum_gradient.map_or(Ok(()), |gradient| expect_shape(name, "sum_gradient", &gradient.shape(), &shape))?;
    for (result, tensor) in results.iter().zip(["weight_gradient", "bias_gradient"]) {
        result.as_ref().map_or(Ok(()), |result| expect_shape(name, tensor, &[result.len()], &[columns]))?;
    }

    let gradients = results.each_ref().map(Option::is_some);
    let form = Form { centres, weight: weight.is_some(), sum_gradient: sum_gradient.is_some(), gradients };
    let (weight, added) = (weight.unwrap_or(x.into_data().slice(..0)), sum_gradient.unwrap_or(x));
    let work = Work::of(&x).beside(&[dy, added, dx.view()]);
    let work = Work { held: 2, crowded: true, accumulates: gradients.contains(&true), ..work };
    let plan = Plan::choose(stream.device().properties(), work);
    // Each block leaves the sums of its rows, which are then added in a fixed order.
    let ([groups, _], strides) = plan.layout_of_sums();
    let shapes = gradients.map(|wanted| [if wanted { groups } else { 0 }, columns]);
    let mut sums = [stream.alloc::<f32>(shapes[0][0] * strides[0])?, stream.alloc(shapes[1][0] * strides[0])?];
    plan.launch(stream, |grid, rows, schedule| {
        let [weights, biases] = &mut sums;
        let weights = TensorMutArg::with_strides(weights, shapes[0], strides)?;
        let (biases, dx) = (TensorMutArg::with_strides(biases, shapes[1], strides)?, dx.reborrow());
        let call = norm_backward_rows::<T>(rows, schedule, x, dy, added, &weight, dx, weights, biases, epsilon, form);
        stream.launch(grid, call)
    })?;
    let [weights, biases] = [0, 1].map(|which| TensorArg::with_strides(&sums[which], shapes[which], strides));
    add_up(stream, results, [weights?, biases?])
}

/// Sums the columns for each result that is wanted, in one launch.
fn add_up<T: Float>(
    stream: &Stream,
    results: [Option<SliceMut<'_, T>>; 2],
    [weights, biases]: [TensorArg<'_, f32, 2>; 2],
) -> Result<()> {
    let shape = [1, weights.shape()[1]];
    match results {
        [None, None] => Ok(()),
        [Some(mut out), None] => sum(stream, TensorMutArg::new(&mut out, shape)?, weights),
        [None, Some(mut out)] => sum(stream, TensorMutArg::new(&mut out, shape)?, biases),
        [Some(mut first), Some(mut second)] => {
            let both = Reduction {
                identity: [0.0_f32; 2],
                fold: fuse!(|sums: [f32; 2], (a, b): (f32, f32), _: usize| [sums[0] + a, sums[1] + b]),
                combine: fuse!(|a: [f32; 2], b: [f32; 2]| [a[0] + b[0], a[1] + b[1]]),
                finish: fuse!(|sums: [f32; 2]| (sums[0].cast::<T>(), sums[1].cast::<T>())),
            };
            fold(
                stream,
                (TensorMutArg::new(&mut first, shape)?, TensorMutArg::new(&mut second, shape)?),
                (weights, biases),
                both,
            )
        }
    }
}

/// `dx`, and for each slot this thread's sums for the weight's gradient and for the bias's.
type Written<'a, T> = (TensorMut<'a, T, 2>, [[f32; 2]; SLOTS]);

/// The row is on chip, so its mean and deviation are computed again, and the forward pass saves nothing.
#[kernel]
#[allow(clippy::too_many_arguments, reason = "they are the operation's tensors")]
fn norm_backward_rows<T: Float>(
    mut rows: Rows<'_>,
    #[comptime] schedule: Schedule,
    x: Tensor<'_, T, 2>,
    dy: Tensor<'_, T, 2>,
    sum_gradient: Tensor<'_, T, 2>,
    weight: &[T],
    dx: TensorMut<'_, T, 2>,
    mut weight_sums: TensorMut<'_, f32, 2>,
    mut bias_sums: TensorMut<'_, f32, 2>,
    epsilon: f32,
    #[comptime] form: Form,
) {
    let first = rows.first_part(schedule);
    let (weight, mut written) = (ByColumn::<T>::new(first, weight), (dx, [[0.0; 2]; SLOTS]));
    let factor = |weight: &Values<T>, at: usize| if form.weight { weight.get(at) } else { 1.0 };
    let read = |part: Part, _: &Written<'_, T>| [part.load(x), part.load(dy)];
    // With g = dy × weight, the summary ends with Σ g and Σ g (x − mean).
    let write = |part: Part, (dx, sums): &mut Written<'_, T>, [x, dy]: &[Values<T>; 2], summary: [f32; 4]| {
        let ([mean, squares, level, slope], share) = (summary, math::fast_recip(part.columns() as f32));
        let (weight, added) = (weight.of(part), part.load(sum_gradient));
        let scale = if part.exists() { inverse_deviation(part, squares, epsilon) } else { 0.0 };
        let (level, slope) = (if form.centres { level * share } else { 0.0 }, slope * scale * share);
        let normal = |at: usize| (x.get(at) - mean) * scale;
        #[unroll]
        for (at, [weight, bias]) in sums[..part.slots()].iter_mut().enumerate() {
            (*weight, *bias) = (dy.get(at).mul_add(normal(at), *weight), *bias + dy.get(at));
        }
        part.store(dx, |at| {
            // Fusing the product also spares the registers that would keep g across the barrier.
            let free = dy.get(at).mul_add(factor(&weight, at), normal(at).mul_add(-slope, -level));
            if form.sum_gradient { free.mul_add(scale, added.get(at)) } else { free * scale }
        });
    };
    if form.centres {
        let summarise = |part: Part, [x, dy]: &[Values<T>; 2]| {
            let ([count, mean, squares], weight) = (moments(part, x), weight.of(part));
            let g = |at: usize| dy.get(at) * factor(&weight, at);
            [count, mean, squares, part.sum(g), part.dot(g, |at| x.get(at) - mean)]
        };
        rows.run(schedule, &mut written, read, summarise, merge_centred, |part, written, held, row, _| {
            write(part, written, held, [row[1], row[2], row[3], row[4]]);
        });
    } else {
        let summarise = |part: Part, [x, dy]: &[Values<T>; 2]| {
            let (x, weight) = (|at: usize| x.get(at), weight.of(part));
            [part.dot(x, x), part.dot(|at| dy.get(at) * factor(&weight, at), x)]
        };
        rows.run(schedule, &mut written, read, summarise, merge_sums, |part, written, held, [squares, slope], _| {
            write(part, written, held, [0.0, squares, 0.0, slope]);
        });
    }
    if form.gradients[0] {
        rows.store_sums(schedule, &mut weight_sums, |at| written.1[at][0]);
    }
    if form.gradients[1] {
        rows.store_sums(schedule, &mut bias_sums, |at| written.1[at][1]);
    }
}

/// Merges [`moments`] that are followed by Σ g and Σ g (x − mean), and moves the last to the common mean.
#[device]
fn merge_centred(a: [f32; 5], b: [f32; 5]) -> [f32; 5] {
    let [count, mean, squares] = merge_moments([a[0], a[1], a[2]], [b[0], b[1], b[2]]);
    [count, mean, squares, a[3] + b[3], a[3].mul_add(a[1] - mean, a[4]) + b[3].mul_add(b[1] - mean, b[4])]
}
