//! Cross-entropy of logits with class numbers, and its gradient.

use super::{Plan, Rows, Schedule, Work, exponentials, merge_exponentials, merge_sums, softmax_factor};
use crate::{Result, expect_shape, launch::take_head_start};
use biplane::{
    Slice, SliceArg, SliceMut, SliceMutArg, Stream,
    prelude::*,
    tensor::{Tensor, TensorArg, TensorMut, TensorMutArg},
};

/// What becomes of the rows' losses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// There is one for each row, which is zero if that is ignored.
    EachRow,
    /// There is one, their sum.
    Sum,
    /// There is one, their mean over the rows that are not ignored. If all are, it is NaN and the gradient is zero.
    Mean,
}

/// The right class of each row. One that is neither a column nor ignored fails the launch.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Targets<'a, I: Int> {
    classes: Slice<'a, I>,
    ignored: i64,
    loss: Loss,
}

impl<'a, I: Int> Targets<'a, I> {
    /// As in PyTorch, the class −100 is ignored, and the loss is the mean.
    pub fn new(classes: impl SliceArg<'a, I>) -> Self {
        Self { classes: classes.into_slice(), ignored: -100, loss: Loss::Mean }
    }

    /// Ignores the rows with this class instead.
    pub fn ignoring(self, class: I) -> Self {
        Self { ignored: class.cast(), ..self }
    }

    /// Gives this loss instead.
    pub fn loss(self, loss: Loss) -> Self {
        Self { loss, ..self }
    }

    fn losses(&self) -> usize {
        if self.loss == Loss::EachRow { self.classes.len() } else { 1 }
    }
}

/// `−log_softmax(logits)[target]` of each row, or their sum or mean.
pub fn cross_entropy<'a, T: Float, I: Int>(
    stream: &Stream,
    logits: TensorArg<'_, T, 2>,
    targets: Targets<'_, I>,
    loss: impl SliceMutArg<'a, f32>,
) -> Result<()> {
    launch("cross_entropy", stream, Logits::Read(logits), targets, Some(loss.into_slice_mut()), None)
}

/// [`cross_entropy`] and the gradient of the loss, or of the losses' sum, from one read of the logits.
pub fn cross_entropy_with_gradient<'a, T: Float, I: Int>(
    stream: &Stream,
    logits: TensorArg<'_, T, 2>,
    targets: Targets<'_, I>,
    loss: impl SliceMutArg<'a, f32>,
    gradient: TensorMutArg<'_, T, 2>,
) -> Result<()> {
    let (logits, loss) = (Logits::WithGradient(logits, gradient), Some(loss.into_slice_mut()));
    launch("cross_entropy_with_gradient", stream, logits, targets, loss, None)
}

/// [`cross_entropy_with_gradient`], with the gradient in the place of the logits.
pub fn cross_entropy_in_place<'a, T: Float, I: Int>(
    stream: &Stream,
    logits: TensorMutArg<'_, T, 2>,
    targets: Targets<'_, I>,
    loss: impl SliceMutArg<'a, f32>,
) -> Result<()> {
    launch("cross_entropy_in_place", stream, Logits::Replaced(logits), targets, Some(loss.into_slice_mut()), None)
}

/// The gradient of [`cross_entropy`]'s logits, from that of its loss or losses.
pub fn cross_entropy_backward<'a, T: Float, I: Int>(
    stream: &Stream,
    logits: TensorArg<'_, T, 2>,
    targets: Targets<'_, I>,
    loss_gradient: impl SliceArg<'a, f32>,
    gradient: TensorMutArg<'_, T, 2>,
) -> Result<()> {
    let logits = Logits::WithGradient(logits, gradient);
    launch("cross_entropy_backward", stream, logits, targets, None, Some(loss_gradient.into_slice()))
}

enum Logits<'a, T> {
    Read(TensorArg<'a, T, 2>),
    WithGradient(TensorArg<'a, T, 2>, TensorMutArg<'a, T, 2>),
    Replaced(TensorMutArg<'a, T, 2>),
}

fn launch<T: Float, I: Int>(
    name: &'static str,
    stream: &Stream,
    logits: Logits<'_, T>,
    targets: Targets<'_, I>,
    mut loss: Option<SliceMut<'_, f32>>,
    upstream: Option<Slice<'_, f32>>,
) -> Result<()> {
    let (unread, mut unwritten) = (stream.alloc::<T>(0)?, stream.alloc::<T>(0)?);
    let in_place = matches!(logits, Logits::Replaced(_));
    let (work, logits, mut gradient) = match logits {
        Logits::Read(x) => (Work { revisits: false, ..Work::of(&x) }, x, TensorMutArg::new(&mut unwritten, [0, 0])?),
        Logits::WithGradient(x, gradient) => {
            expect_shape(name, "gradient", &gradient.shape(), &x.shape())?;
            (Work::of(&x), x, gradient)
        }
        Logits::Replaced(x) => (Work::of(&x.view()), TensorArg::new(&unread, [0, 0])?, x),
    };
    // Rows of no columns have no gradient, but still have losses.
    let work = Work { revisits: work.revisits && work.shape[1] > 0, ..work.beside(&[gradient.view()]) };
    let (Targets { classes, ignored, .. }, rows) = (targets, work.shape[0]);
    expect_shape(name, "targets", &[classes.len()], &[rows])?;
    loss.as_ref().map_or(Ok(()), |loss| expect_shape(name, "loss", &[loss.len()], &[targets.losses()]))?;
    upstream.map_or(Ok(()), |upstream| expect_shape(name, "loss_gradient", &[upstream.len()], &[targets.losses()]))?;

    let mut share = stream.alloc(usize::from(work.revisits && targets.loss == Loss::Mean))?;
    let totals = loss.is_some() && targets.loss != Loss::EachRow;
    let mut losses = stream.alloc(if totals { rows } else { 0 })?;
    if !share.is_empty() {
        total(stream, targets, losses.slice(..0), Total::Share, share.slice_mut(..))?;
    }
    Plan::choose(stream.device().properties(), work).launch(stream, |grid, rows, schedule| {
        let mut losses = loss.as_mut().filter(|_| !totals).map_or(losses.slice_mut(..), |loss| loss.slice_mut(..));
        let (gradient, upstream) = (gradient.reborrow(), upstream.unwrap_or(share.slice(..0)));
        let call = cross_entropy_rows::<T, I>(
            rows,
            schedule,
            logits,
            gradient,
            &classes,
            ignored,
            &mut losses,
            &upstream,
            &share,
            in_place,
        );
        stream.launch(grid, call)
    })?;
    match loss.filter(|_| totals) {
        Some(loss) if targets.loss == Loss::Mean => total(stream, targets, losses.slice(..), Total::Mean, loss),
        Some(loss) => total(stream, targets, losses.slice(..), Total::Sum, loss),
        None => Ok(()),
    }
}

/// Each of `losses`, `upstream` and `share` may be empty. `upstream` has a factor for each row, or one for all.
#[kernel]
#[allow(clippy::too_many_arguments, reason = "they are the operation's tensors")]
fn cross_entropy_rows<T: Float, I: Int>(
    mut rows: Rows<'_>,
    #[comptime] schedule: Schedule,
    logits: Tensor<'_, T, 2>,
    gradient: TensorMut<'_, T, 2>,
    classes: &[I],
    ignored: i64,
    losses: &mut [f32],
    upstream: &[f32],
    share: &[f32],
    #[comptime] in_place: bool,
) {
    // A row's class, and what its gradient is multiplied by.
    let label = |row: usize| {
        let class = classes.get(row).map_or(ignored, |class| class.cast::<i64>());
        let upstream = upstream.get(if upstream.len() == 1 { 0 } else { row }).copied().unwrap_or(1.0);
        (class, if class == ignored { 0.0 } else { upstream * share.first().copied().unwrap_or(1.0) })
    };
    take_head_start();
    // Read now, this arrives with the logits.
    let first_label = label(rows.first_part(schedule).row());
    rows.run(
        schedule,
        &mut (gradient, losses),
        |part, (gradient, _)| [part.load(if in_place { gradient.view() } else { logits })],
        |part, [x]| exponentials(part, x),
        merge_exponentials,
        |part, (gradient, losses), [x], [top, sum], own| {
            let (row, columns) = (part.row(), part.columns());
            let (class, scale) = if schedule.repeats { label(row) } else { first_label };
            let (counts, target) = (class != ignored, class as usize);
            // The thread that will overwrite the target's logit is the one that can read it.
            let owns = if schedule.revisits && counts && target < columns { part.holds(target) } else { part.leads() };
            let source = if in_place { gradient.view() } else { logits };
            let below = if owns { source.get([row, target]).map_or(0.0, |x| x.to_f32()) - top } else { 0.0 };
            if schedule.revisits {
                let factor = scale * softmax_factor([top, sum], own);
                part.store(gradient, |at| math::fast_exp(x.get(at) - own[0]) * factor);
                if owns
                    && counts
                    && let Some(at_target) = gradient.get_mut([row, target])
                {
                    *at_target = (math::fast_exp(below).mul_add(math::fast_recip(sum), -1.0) * scale).cast();
                }
            }
            if owns {
                assert!(
                    !counts || target < columns,
                    "row {row} has the target {class}, but there are {columns} classes"
                );
                if let Some(loss) = losses.get_mut(row) {
                    *loss = if counts { math::fast_ln(sum) - below } else { 0.0 };
                }
            }
        },
    );
}

#[device]
#[derive(Clone, Copy)]
enum Total {
    Sum,
    Mean,
    /// What each row that counts has of a mean. It needs no losses.
    Share,
}

/// The losses are themselves one row.
fn total<I: Int>(
    stream: &Stream,
    Targets { classes, ignored, .. }: Targets<'_, I>,
    losses: Slice<'_, f32>,
    total: Total,
    mut result: SliceMut<'_, f32>,
) -> Result<()> {
    let (shape, losses) = ([1, classes.len()], TensorArg::new(&losses, [1, losses.len()])?);
    let work = Work { shape, aligned: true, revisits: false, ..Work::of(&losses) };
    let plan = Plan::choose(stream.device().properties(), work);
    plan.launch(stream, |grid, rows, schedule| {
        stream.launch(grid, total_loss::<I>(rows, schedule, losses, &classes, ignored, total, &mut result))
    })
}

#[kernel]
fn total_loss<I: Int>(
    mut rows: Rows<'_>,
    #[comptime] schedule: Schedule,
    losses: Tensor<'_, f32, 2>,
    classes: &[I],
    ignored: i64,
    total: Total,
    mut result: &mut [f32],
) {
    let counts = |row: usize| f32::from(classes.get(row).is_some_and(|class| class.cast::<i64>() != ignored));
    rows.run(
        schedule,
        &mut result,
        |part, _| [part.load(losses)],
        |part, [losses]| [part.sum(|at| losses.get(at)), part.sum(|at| counts(part.column(at)))],
        merge_sums,
        |part, result, _, [sum, count], _| {
            if part.leads() {
                result[0] = match total {
                    Total::Sum => sum,
                    Total::Mean => sum / count,
                    Total::Share => 1.0 / count,
                };
            }
        },
    );
}
