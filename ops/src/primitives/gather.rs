//! Reading a tensor at indices that another holds.

use super::walk::{
    Form, Items, MOST, Operand, Operands, Origins, Pattern, Plan, Sink, Source, Sweep, THREADS, by_falling_stride,
    corner, elements,
};
use crate::{
    Error, Result, expect_shape,
    fallback::{Choice, or_plainest},
};
use biplane::{
    Grid, Int, SliceArg, Stream,
    bytemuck::Pod,
    device, kernel,
    tensor::{Tensor, TensorArg, TensorMut, TensorMutArg},
};
use std::array;

/// Copies the row `ids[i]` of `table` to row `i` of `out`. An id that names no row is a fault.
///
/// ```
/// use biplane::{prelude::*, tensor::{TensorArg, TensorMutArg}};
///
/// let device = Device::open()?;
/// let (table, ids) = (device.upload(&[0.0, 0.5, 1.0, 1.5, 2.0, 2.5])?, device.upload(&[2_u32, 0])?);
/// let mut rows = device.alloc::<f32>(4)?;
/// biplane_ops::embedding(&device, TensorMutArg::new(&mut rows, [2, 2])?, TensorArg::new(&table, [3, 2])?, &ids)?;
/// assert_eq!(rows.to_vec()?, [2.0, 2.5, 0.0, 0.5]);
/// # Ok::<(), biplane_ops::Error>(())
/// ```
pub fn embedding<'a, T: Pod, I: Int>(
    stream: &Stream,
    out: TensorMutArg<'_, T, 2>,
    table: TensorArg<'_, T, 2>,
    ids: impl SliceArg<'a, I>,
) -> Result<()> {
    select("embedding", stream, out, table, 0, ids)
}

/// Copies the slices of `source` that `indices` name along an axis. An index that names none is a fault.
pub fn index_select<'a, T: Pod, I: Int, const N: usize>(
    stream: &Stream,
    out: TensorMutArg<'_, T, N>,
    source: TensorArg<'_, T, N>,
    axis: usize,
    indices: impl SliceArg<'a, I>,
) -> Result<()> {
    select("index_select", stream, out, source, axis, indices)
}

/// `out[p] = source[q]`, where `q` is `p` with `indices[p]` along the axis. An index outside that axis is a fault.
///
/// `indices` has the shape of `out`. Along the other axes, `source` is at least as long.
pub fn gather<T: Pod, I: Int, const N: usize>(
    stream: &Stream,
    out: TensorMutArg<'_, T, N>,
    mut source: TensorArg<'_, T, N>,
    axis: usize,
    indices: TensorArg<'_, I, N>,
) -> Result<()> {
    expect_axis::<N>("gather", axis)?;
    expect_shape("gather", "out", &out.shape(), &indices.shape())?;
    for other in (0..N).filter(|&other| other != axis) {
        let (len, own) = (out.shape()[other], source.shape()[other]);
        if len > own {
            let problem = format!("axis {other} has length {len} in `indices`, but only {own} in `source`");
            return Err(Error::Argument { operation: "gather", problem });
        }
        source = source.slice(other, 0..len)?;
    }
    launch("gather", stream, out, source, axis, indices)
}

fn expect_axis<const N: usize>(operation: &'static str, axis: usize) -> Result<()> {
    if axis < N {
        return Ok(());
    }
    Err(Error::Argument { operation, problem: format!("there is no axis {axis} among {N}") })
}

fn select<'a, T: Pod, I: Int, const N: usize>(
    operation: &'static str,
    stream: &Stream,
    out: TensorMutArg<'_, T, N>,
    source: TensorArg<'_, T, N>,
    axis: usize,
    indices: impl SliceArg<'a, I>,
) -> Result<()> {
    expect_axis::<N>(operation, axis)?;
    let (indices, mut shape) = (indices.into_slice(), source.shape());
    shape[axis] = indices.len();
    expect_shape(operation, "out", &out.shape(), &shape)?;
    let indices = TensorArg::with_strides(&indices, shape, array::from_fn(|other| usize::from(other == axis)))?;
    launch(operation, stream, out, source, axis, indices)
}

fn launch<T: Pod, I: Int, const N: usize>(
    operation: &'static str,
    stream: &Stream,
    mut out: TensorMutArg<'_, T, N>,
    source: TensorArg<'_, T, N>,
    axis: usize,
    indices: TensorArg<'_, I, N>,
) -> Result<()> {
    const { assert!(I::BITS <= 64, "an index has 64 bits at most") };
    if elements(operation, &out.shape())? == 0 {
        return Ok(());
    }
    let (written, read) = (Operand::of(out.view()), [Operand::of(indices), Operand::of(source)]);
    or_plainest(stream, |choice| {
        let (plan, (grid, sweep, pattern)) = match choice {
            Choice::Best => choose(written, read, axis),
            Choice::Plainest => (Plan::unchanged(), Sweep::plainest(written.shape)),
        };
        let (out, source, indices) = (out.reborrow().arrange(&plan)?, source.arrange(&plan)?, indices.arrange(&plan)?);
        Ok(stream.launch(grid, gather_elements(out, source, indices, sweep, pattern, plan.place(axis).unwrap_or(0)))?)
    })
}

/// What is read is the indices, and then the source.
fn choose<const N: usize>(
    written: Operand<N>,
    read: [Operand<N>; 2],
    axis: usize,
) -> (Plan<N>, (Grid, Sweep<N>, Pattern)) {
    let (mut shape, mut order) = (written.shape, by_falling_stride(written.strides));
    // The source needs this axis even if one index picks from it.
    shape[axis] = shape[axis].max(2);
    if let Some(single) = order.iter().position(|&other| other == axis && written.shape[axis] == 1) {
        order[..=single].rotate_right(1);
    }
    let plan = Plan::new(shape, order, |a, b| a != axis && b != axis, read.iter().chain([&written]));
    // Each read waits for its index, so a thread takes many. In a large block, scattered ones meet in the first cache.
    let share = if plan.repeated(&read[..1]) == 1 { [THREADS, 16] } else { [4 * THREADS, 8] };
    (plan, Sweep::along(&plan, &[written], &read[..1], share))
}

#[kernel]
fn gather_elements<T: Pod, I: Int, const N: usize>(
    mut out: TensorMut<'_, T, N>,
    source: Tensor<'_, T, N>,
    indices: Tensor<'_, I, N>,
    sweep: Sweep<N>,
    #[comptime] pattern: Pattern,
    #[comptime] axis: usize,
) {
    sweep.run(pattern, |form, origins| {
        out.store(form, origins, pick(source, axis, form, origins, indices.load(form, origins, 0)))
    });
}

#[device]
fn pick<T: Copy, I: Int, const N: usize>(
    source: Tensor<'_, T, N>,
    axis: usize,
    form: Form,
    origins: &Origins<N>,
    indices: Items<I>,
) -> Items<T> {
    let (len, mut items) = (source.shape()[axis], [None; MOST]);
    // Neighbours in the result are neighbours in the source if they share an index along another axis.
    let run = if form.repeats(0) && axis != N - 1 { form.columns } else { 1 };
    #[unroll]
    for first in (0..form.patches * form.columns).step_by(run) {
        let (index, mut origin) = (indices[first].unwrap(), origins[first / form.columns]);
        origin[N - 1] += first % form.columns;
        origin[axis] = index.cast::<usize>();
        assert!(origin[axis] < len, "the index {index} is out of range for an axis of length {len}");
        let piece = source.tile(origin, corner::<N>(1, 1, run));
        #[unroll]
        for column in 0..run {
            items[first + column] = Some(piece[corner::<N>(0, 0, column)]);
        }
    }
    items
}
