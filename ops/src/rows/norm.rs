//! RMSNorm and LayerNorm.

use super::{ByColumn, Part, Plan, Rows, Schedule, Values, Work, merge_moments, merge_sums, moments};
use crate::{Result, expect_shape};
use biplane::{
    Slice, SliceArg, Stream,
    prelude::*,
    tensor::{Tensor, TensorArg, TensorMut, TensorMutArg},
};

/// The options of [`rms_norm`] and [`layer_norm`].
#[derive(Debug)]
#[must_use]
pub struct Norm<'a, T: Float> {
    epsilon: f32,
    weight: Option<Slice<'a, T>>,
    bias: Option<Slice<'a, T>>,
    residual: Option<TensorArg<'a, T, 2>>,
    sum: Option<TensorMutArg<'a, T, 2>>,
}

impl<'a, T: Float> Norm<'a, T> {
    /// Adds `epsilon` to the mean square, or to the variance.
    pub fn new(epsilon: f32) -> Self {
        Self { epsilon, weight: None, bias: None, residual: None, sum: None }
    }

    /// Multiplies the result by a number for each column.
    pub fn weight(self, weight: impl SliceArg<'a, T>) -> Self {
        Self { weight: Some(weight.into_slice()), ..self }
    }

    /// Then adds a number for each column.
    pub fn bias(self, bias: impl SliceArg<'a, T>) -> Self {
        Self { bias: Some(bias.into_slice()), ..self }
    }

    /// First adds the input to `residual`, in place, and normalises that sum as it is stored.
    pub fn residual(self, residual: TensorMutArg<'a, T, 2>) -> Self {
        Self { residual: None, sum: Some(residual), ..self }
    }

    /// The same, but leaves `residual` as it is, and writes the sum to `sum`.
    pub fn residual_into(self, residual: TensorArg<'a, T, 2>, sum: TensorMutArg<'a, T, 2>) -> Self {
        Self { residual: Some(residual), sum: Some(sum), ..self }
    }
}

/// `y = x / √(mean(x²) + ε) × weight + bias` along each row.
pub fn rms_norm<T: Float>(
    stream: &Stream,
    x: TensorArg<'_, T, 2>,
    y: TensorMutArg<'_, T, 2>,
    norm: Norm<'_, T>,
) -> Result<()> {
    normalise("rms_norm", stream, x, y, norm, false)
}

/// `y = (x − mean(x)) / √(variance(x) + ε) × weight + bias` along each row.
pub fn layer_norm<T: Float>(
    stream: &Stream,
    x: TensorArg<'_, T, 2>,
    y: TensorMutArg<'_, T, 2>,
    norm: Norm<'_, T>,
) -> Result<()> {
    normalise("layer_norm", stream, x, y, norm, true)
}

/// Which of the kernel's tensors there are, and whether it takes the mean away.
#[device]
#[derive(Clone, Copy)]
struct Form {
    centres: bool,
    weight: bool,
    bias: bool,
    residual: bool,
    sum: bool,
}

fn normalise<T: Float>(
    name: &'static str,
    stream: &Stream,
    x: TensorArg<'_, T, 2>,
    mut y: TensorMutArg<'_, T, 2>,
    Norm { epsilon, weight, bias, residual, sum }: Norm<'_, T>,
    centres: bool,
) -> Result<()> {
    let shape = x.shape();
    expect_shape(name, "y", &y.shape(), &shape)?;
    weight.map_or(Ok(()), |weight| expect_shape(name, "weight", &[weight.len()], &shape[1..]))?;
    bias.map_or(Ok(()), |bias| expect_shape(name, "bias", &[bias.len()], &shape[1..]))?;
    residual.map_or(Ok(()), |residual| expect_shape(name, "residual", &residual.shape(), &shape))?;
    let sum_name = if residual.is_some() { "sum" } else { "residual" };
    sum.as_ref().map_or(Ok(()), |sum| expect_shape(name, sum_name, &sum.shape(), &shape))?;

    let form = Form {
        centres,
        weight: weight.is_some(),
        bias: bias.is_some(),
        residual: residual.is_some(),
        sum: sum.is_some(),
    };
    let (mut unwritten, unread) = (stream.alloc::<T>(0)?, x.into_data().slice(..0));
    let mut sum = sum.map_or_else(|| TensorMutArg::new(&mut unwritten, [0, 0]), Ok)?;
    let (residual, weight, bias) = (residual.unwrap_or(x), weight.unwrap_or(unread), bias.unwrap_or(unread));
    let work = Work {
        crowded: form.sum,
        by_column: usize::from(form.weight) + usize::from(form.bias),
        ..Work::of(&x).beside(&[residual, y.view(), sum.view()])
    };
    Plan::choose(stream.device().properties(), work).launch(stream, |grid, rows, schedule| {
        let (y, sum) = (y.reborrow(), sum.reborrow());
        stream.launch(grid, norm_rows::<T>(rows, schedule, x, residual, y, sum, &weight, &bias, epsilon, form))
    })
}

/// 1 / √(mean square + ε).
#[device]
pub(super) fn inverse_deviation(part: Part, squares: f32, epsilon: f32) -> f32 {
    math::rsqrt(squares.mul_add(math::fast_recip(part.columns() as f32), epsilon))
}

/// The result, and the sum with the residual.
type Written<'a, T> = (TensorMut<'a, T, 2>, TensorMut<'a, T, 2>);

#[kernel]
#[allow(clippy::too_many_arguments, reason = "they are the operation's tensors")]
fn norm_rows<T: Float>(
    mut rows: Rows<'_>,
    #[comptime] schedule: Schedule,
    x: Tensor<'_, T, 2>,
    residual: Tensor<'_, T, 2>,
    y: TensorMut<'_, T, 2>,
    sum: TensorMut<'_, T, 2>,
    weight: &[T],
    bias: &[T],
    epsilon: f32,
    #[comptime] form: Form,
) {
    let first = rows.first_part(schedule);
    let (weight, bias) = (ByColumn::<T>::new(first, weight), ByColumn::<T>::new(first, bias));
    let read = |part: Part, (_, sum): &Written<'_, T>| {
        let x = part.load(x);
        if !form.sum {
            return [x];
        }
        let residual = if form.residual { part.load(residual) } else { part.load(sum.view()) };
        [part.values::<T>(|at| x.get(at) + residual.get(at))]
    };
    let write = |part: Part, (y, sum): &mut Written<'_, T>, x: &Values<T>, mean: f32, squares: f32| {
        let (weight, bias, scale) = (weight.of(part), bias.of(part), inverse_deviation(part, squares, epsilon));
        part.store(y, |at| {
            let (normal, weight) = ((x.get(at) - mean) * scale, if form.weight { weight.get(at) } else { 1.0 });
            if form.bias { normal.mul_add(weight, bias.get(at)) } else { normal * weight }
        });
        if form.sum {
            part.store(sum, |at| x.element(at));
        }
    };
    if form.centres {
        rows.run(
            schedule,
            &mut (y, sum),
            read,
            |part, [x]| moments(part, x),
            merge_moments,
            |part, written, [x], [_, mean, squares], _| write(part, written, x, mean, squares),
        );
    } else {
        rows.run(
            schedule,
            &mut (y, sum),
            read,
            |part, [x]| [part.dot(|at| x.get(at), |at| x.get(at))],
            merge_sums,
            |part, written, [x], [squares], _| write(part, written, x, 0.0, squares),
        );
    }
}
