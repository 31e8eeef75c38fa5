//! Stable radix sort, eight bits at a time.

mod block;
mod rank;
mod scheme;
mod sweep;

use super::{
    histogram::Counting,
    look_back::cleared,
    numbers::{Numeric, Order, Plain, expect_room, expect_small},
    top_k::top_k,
    walk::{Space, elements},
};
use crate::{
    Result,
    counts::Size,
    expect_shape,
    fallback::{Choice, or_plainest},
    launch::grid,
};
use biplane::{
    Buffer, Int, Slice, SliceArg, SliceMut, SliceMutArg, Stream,
    atomic::AtomicNumber,
    block::SharedSlice,
    tensor::{Strided, TensorArg, TensorMutArg},
};
use scheme::{DIGITS, Scheme};

/// The most lines, for each processor, that the plainest schedule sorts with the same launches.
const LINES_AT_ONCE: usize = 32;

/// Writes the keys in order. Equal keys keep theirs, and every key keeps its bits.
///
/// ```
/// use biplane_ops::Order;
///
/// let device = biplane::Device::open()?;
/// let (keys, mut sorted) = (device.upload(&[2.5_f32, -1.0, f32::INFINITY, 0.0])?, device.alloc(4)?);
/// biplane_ops::sort(&device, &mut sorted, &keys, Order::Descending)?;
/// assert_eq!(sorted.to_vec()?, [f32::INFINITY, 2.5, 0.0, -1.0]);
/// # Ok::<(), biplane_ops::Error>(())
/// ```
pub fn sort<'a, 'b, K: Numeric>(
    stream: &Stream,
    out: impl SliceMutArg<'a, K>,
    keys: impl SliceArg<'b, K>,
    order: Order,
) -> Result<()> {
    let (mut out, keys, mut nothing) = (out.into_slice_mut(), keys.into_slice(), stream.alloc::<u32>(0)?);
    expect_shape("sort", "out", &[out.len()], &[keys.len()])?;
    let out = (written_line(&mut out)?, TensorMutArg::new(&mut nothing, [0, 0])?);
    sort_line(stream, out, read_line(&keys)?, None, order)
}

/// [`sort`], with a value that goes with each key.
pub fn sort_pairs<'a, 'b, 'c, 'd, K: Numeric, V: Plain>(
    stream: &Stream,
    (out_keys, out_values): (impl SliceMutArg<'a, K>, impl SliceMutArg<'b, V>),
    (keys, values): (impl SliceArg<'c, K>, impl SliceArg<'d, V>),
    order: Order,
) -> Result<()> {
    let (mut out_keys, mut out_values) = (out_keys.into_slice_mut(), out_values.into_slice_mut());
    let (keys, values) = (keys.into_slice(), values.into_slice());
    for (name, len) in [("out_keys", out_keys.len()), ("out_values", out_values.len()), ("values", values.len())] {
        expect_shape("sort_pairs", name, &[len], &[keys.len()])?;
    }
    let out = (written_line(&mut out_keys)?, written_line(&mut out_values)?);
    sort_line(stream, out, read_line(&keys)?, Some(read_line(&values)?), order)
}

/// Sorts each row, and gives the position that each key had in it, as a stable `torch.sort` does.
pub fn sort_with_indices<K: Numeric, I: Int>(
    stream: &Stream,
    out: TensorMutArg<'_, K, 2>,
    indices: TensorMutArg<'_, I, 2>,
    keys: TensorArg<'_, K, 2>,
    order: Order,
) -> Result<()> {
    expect_shape("sort_with_indices", "out", &out.shape(), &keys.shape())?;
    expect_shape("sort_with_indices", "indices", &indices.shape(), &keys.shape())?;
    expect_room::<I>("sort_with_indices", keys.shape()[1].saturating_sub(1))?;
    top_k(stream, out, indices, keys, order)
}

fn read_line<'a, T: Plain>(slice: &'a Slice<'_, T>) -> Result<TensorArg<'a, T, 2>> {
    Ok(TensorArg::new(slice, [1, slice.len()])?)
}

fn written_line<'a, T: Plain>(slice: &'a mut SliceMut<'_, T>) -> Result<TensorMutArg<'a, T, 2>> {
    let len = slice.len();
    Ok(TensorMutArg::new(slice, [1, len])?)
}

type Out<'a, 'b, K, V> = (TensorMutArg<'a, K, 2>, TensorMutArg<'b, V, 2>);

fn sort_line<K: Numeric, V: Plain>(
    stream: &Stream,
    mut out: Out<'_, '_, K, V>,
    keys: TensorArg<'_, K, 2>,
    values: Option<TensorArg<'_, V, 2>>,
    order: Order,
) -> Result<()> {
    or_plainest(stream, |choice| sort_lines(stream, choice, (out.0.reborrow(), out.1.reborrow()), keys, values, order))
}

/// Writes as much of each sorted line as `out` has room for. If it has no lines of values, there are none; and if it
/// has, but none are given, they are the keys' positions.
pub(super) fn sort_lines<K: Numeric, V: Plain>(
    stream: &Stream,
    choice: Choice,
    mut out: Out<'_, '_, K, V>,
    keys: TensorArg<'_, K, 2>,
    values: Option<TensorArg<'_, V, 2>>,
    order: Order,
) -> Result<()> {
    expect_small::<V>();
    let (shape @ [lines, len], width, nothing) = (keys.shape(), stream.device().plane_width(), stream.alloc(0)?);
    if elements("sort", &shape)? == 0 {
        return Ok(());
    }
    let input = (
        without_lone_stride(keys)?,
        without_lone_stride(values.map_or_else(|| TensorArg::new(&nothing, [0, 0]), Ok)?)?,
    );
    let scheme = Scheme::choose::<K, V>(&stream.device(), choice, order, out.1.shape()[0] > 0, shape);
    if choice == Choice::Plainest {
        // Even a short line then needs some kilobytes of scratch, so they take turns.
        let most = LINES_AT_ONCE * stream.device().properties().processors.max(1) as usize;
        return (0..lines).step_by(most).try_for_each(|first| {
            let turn = [first, first + most];
            let out = (some_of(out.0.reborrow(), turn)?, some_of(out.1.reborrow(), turn)?);
            sort_long_lines::<K, V, u64>(
                stream,
                choice,
                out,
                (some_of(input.0, turn)?, some_of(input.1, turn)?),
                scheme,
            )
        });
    }
    if len <= scheme.tile(width) {
        let (keys, values, counters) = scheme.shared(width);
        let call = block::sort_short_lines(out, input, keys, values, counters, order.last(), scheme);
        return Ok(stream.launch(grid(lines, scheme.planes * width), call)?);
    }
    if len + scheme.tile(width) <= (u32::MAX >> sweep::STATE_BITS) as usize {
        sort_long_lines::<K, V, u32>(stream, choice, out, input, scheme)
    } else {
        sort_long_lines::<K, V, u64>(stream, choice, out, input, scheme)
    }
}

/// As many of a range of lines as there are.
fn some_of<S>(lines: Strided<S, 2>, range: [usize; 2]) -> Result<Strided<S, 2>> {
    let [first, end] = range.map(|line| line.min(lines.shape()[0]));
    Ok(lines.slice(0, first..end)?)
}

/// The same lines. If there is only one, it loses the stride that would hide its alignment.
pub(super) fn without_lone_stride<T: Plain>(lines: TensorArg<'_, T, 2>) -> Result<TensorArg<'_, T, 2>> {
    let (shape, [_, stride]) = (lines.shape(), lines.strides());
    Ok(if shape[0] == 1 { lines.restride(shape, [0, stride])? } else { lines })
}

/// Memory for the keys and values between passes.
pub(super) struct Spare<K: Plain, V: Plain> {
    keys: Buffer<K>,
    values: Buffer<V>,
    shapes: [[usize; 2]; 2],
}

impl<K: Plain, V: Plain> Spare<K, V> {
    pub fn new(stream: &Stream, shape: [usize; 2], paired: bool) -> Result<Self> {
        let shapes = [shape, if paired { shape } else { [0, 0] }];
        let [keys, values] = shapes.map(|[lines, len]| lines * len);
        Ok(Self { keys: stream.alloc(keys)?, values: stream.alloc(values)?, shapes })
    }

    pub fn views(&mut self) -> Result<Out<'_, '_, K, V>> {
        Ok((TensorMutArg::new(&mut self.keys, self.shapes[0])?, TensorMutArg::new(&mut self.values, self.shapes[1])?))
    }
}

fn sort_long_lines<K: Numeric, V: Plain, W: AtomicNumber + Int>(
    stream: &Stream,
    choice: Choice,
    mut out: Out<'_, '_, K, V>,
    input: (TensorArg<'_, K, 2>, TensorArg<'_, V, 2>),
    scheme: Scheme,
) -> Result<()> {
    /// Room for a counter of tickets for each pass.
    const TICKETS: usize = 32;
    let (shape @ [lines, len], passes, width) = (input.0.shape(), size_of::<K>(), stream.device().plane_width());
    let (tiles, bins) = (Space::new([lines, len.div_ceil(scheme.tile(width))], [0, 2]), passes * DIGITS);
    // All that can fail for want of memory comes before anything is written.
    let mut odd = Spare::new(stream, if passes > 1 { shape } else { [0, 0] }, scheme.paired)?;
    let is_cut = out.0.shape() != shape;
    let mut even = Spare::new(stream, if is_cut && passes > 2 { shape } else { [0, 0] }, scheme.paired)?;
    let mut scratch = cleared::<W>(stream, TICKETS + lines * bins + tiles.count() * DIGITS)?;
    let (mut tickets, rest) = scratch.split_at_mut(TICKETS);
    let (mut counts, mut board) = rest.split_at_mut(lines * bins);

    let Counting { tiling, copies, per_line } =
        Counting::choose(&stream.device(), choice, shape, [size_of::<K>()], bins);
    let (blocks, counters) = (Space::new([lines, per_line], [0, 2]), SharedSlice::new(bins * copies));
    let count =
        sweep::count_digits(&mut counts, input.0, counters, blocks, Size::new(per_line), scheme, tiling, copies);
    stream.launch(grid(blocks.count(), tiling.team), count)?;

    let mut sweep =
        |pass: usize, to: &mut Out<'_, '_, K, V>, from: (TensorArg<'_, K, 2>, TensorArg<'_, V, 2>)| -> Result<()> {
            let ((keys, values, counters), to) = (scheme.shared(width), (to.0.reborrow(), to.1.reborrow()));
            let (from, pass, last) =
                ((without_lone_stride(from.0)?, without_lone_stride(from.1)?), pass as u8, scheme.order.last());
            let call = sweep::sweep(
                to,
                from,
                &counts,
                &mut tickets,
                &mut board,
                keys,
                values,
                counters,
                tiles,
                pass,
                last,
                scheme,
            );
            Ok(stream.launch(grid(tiles.count(), scheme.planes * width), call)?)
        };
    if passes == 1 {
        return sweep(0, &mut out, input);
    }
    // The passes go to and fro between the spare memory and the result, unless that is too short to hold a line.
    let (mut odd, mut even) = (odd.views()?, even.views()?);
    sweep(0, &mut odd, input)?;
    for pass in (1..passes - 1).step_by(2) {
        let mut even =
            if is_cut { (even.0.reborrow(), even.1.reborrow()) } else { (out.0.reborrow(), out.1.reborrow()) };
        sweep(pass, &mut even, (odd.0.view(), odd.1.view()))?;
        sweep(pass + 1, &mut odd, (even.0.view(), even.1.view()))?;
    }
    sweep(passes - 1, &mut out, (odd.0.view(), odd.1.view()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counters_for_over_a_billion_keys_sort_too() {
        biplane_conformance::try_each_device(|device| -> Result<()> {
            let mut values: Vec<_> = (0..1500_u16).map(|at| at.wrapping_mul(40_503)).collect();
            let (keys, mut sorted) = (device.upload(&values)?, device.alloc(values.len())?);
            let (none, mut nowhere) = (device.alloc::<u32>(0)?, device.alloc::<u32>(0)?);
            let out = (TensorMutArg::new(&mut sorted, [1, 1500])?, TensorMutArg::new(&mut nowhere, [0, 0])?);
            let input = (TensorArg::new(&keys, [1, 1500])?, TensorArg::new(&none, [0, 0])?);
            let scheme = Scheme { order: Order::Ascending, planes: 8, items: 1, paired: false, registers: None };
            sort_long_lines::<u16, u32, u64>(device, Choice::Best, out, input, scheme)?;
            values.sort_unstable();
            assert_eq!(sorted.to_vec()?, values);
            Ok(())
        });
    }
}
