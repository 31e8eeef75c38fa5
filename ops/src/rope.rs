//! Rotary position embeddings.

use crate::{Error, Result, chunk, expect_shape};
use biplane::{
    Slice, SliceArg, Stream,
    prelude::*,
    tensor::{Tensor, TensorArg, TensorMut, TensorMutArg},
};
use std::f32::consts::TAU;

const THREADS: usize = 256;
/// The most elements in one access.
const MAX_PIECE: usize = 8;

/// How heads are turned: pair `i` of token `t` by the angle `positions[t] × frequencies[i]`, rounded to `f32`.
///
/// A head's first `2 × frequencies.len()` elements make the pairs, and the rest are copied. Negated frequencies turn
/// the other way, which is the backward pass.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Rope<'a> {
    frequencies: Slice<'a, f32>,
    positions: Slice<'a, u32>,
    interleaved: bool,
}

impl<'a> Rope<'a> {
    /// Pairs element `i` with element `i + frequencies.len()`, as Hugging Face's Llama does.
    pub fn new(frequencies: impl SliceArg<'a, f32>, positions: impl SliceArg<'a, u32>) -> Self {
        Self { frequencies: frequencies.into_slice(), positions: positions.into_slice(), interleaved: false }
    }

    /// Pairs element `2i` with element `2i + 1`, as GPT-J does.
    pub fn interleaved(self) -> Self {
        Self { interleaved: true, ..self }
    }

    /// The grid and the form for so many tokens, each with so many heads of this length.
    fn choose<T>(&self, name: &'static str, stream: &Stream, [tokens, heads, len]: [usize; 3]) -> Result<(Grid, Form)> {
        expect_shape(name, "positions", &[self.positions.len()], &[tokens])?;
        let pairs = self.frequencies.len();
        if pairs > len / 2 {
            let problem = format!("there are {pairs} frequencies, but a head of {len} has only {} pairs", len / 2);
            return Err(Error::Argument { operation: name, problem });
        }
        let divides = |&piece: &usize| pairs.is_multiple_of(piece) && len.is_multiple_of(piece);
        let piece = [chunk::BYTES / size_of::<T>(), 4].into_iter().find(divides).unwrap_or(1);
        let lanes = (len / piece / 2).clamp(1, THREADS).next_power_of_two();
        let most = stream.device().target().max_blocks([THREADS as u32, 1, 1])[0] as usize;
        let blocks = if len == 0 { 0 } else { tokens.saturating_mul(heads).div_ceil(THREADS / lanes).min(most) };
        Ok((Grid::new(blocks, THREADS), Form { piece, lanes, interleaved: self.interleaved }))
    }
}

/// The usual frequencies for `len` turned elements: `base^(−2i / len)`, where the base is often 10,000.
pub fn rope_frequencies(len: usize, base: f32) -> Vec<f32> {
    (0..len / 2).map(|pair| base.powf((2 * pair) as f32 / len as f32).recip()).collect()
}

/// Turns each head of `x`, which is `[tokens, heads, head]`, into `out`.
pub fn rope<T: Float>(
    stream: &Stream,
    x: TensorArg<'_, T, 3>,
    out: TensorMutArg<'_, T, 3>,
    rope: Rope<'_>,
) -> Result<()> {
    expect_shape("rope", "out", &out.shape(), &x.shape())?;
    let (grid, form) = rope.choose::<T>("rope", stream, x.shape())?;
    Ok(stream.launch(grid, rope_heads::<T>(x, out, &rope.frequencies, &rope.positions, form, false))?)
}

/// [`rope`], with the result in the place of `x`.
pub fn rope_in_place<T: Float>(stream: &Stream, x: TensorMutArg<'_, T, 3>, rope: Rope<'_>) -> Result<()> {
    let (grid, form) = rope.choose::<T>("rope_in_place", stream, x.shape())?;
    let none = stream.alloc::<T>(0)?;
    let unread = TensorArg::new(&none, [0; 3])?;
    Ok(stream.launch(grid, rope_heads::<T>(unread, x, &rope.frequencies, &rope.positions, form, true))?)
}

/// All that a layer does between its projections and its attention, in one launch: turns `q` into `q_out`, turns `k`
/// into the rows `slots` of `k_cache`, and copies `v` to the same rows of `v_cache`.
///
/// The inputs are `[tokens, heads, head]`, and the caches `[capacity, heads, head]`. For one sequence, the slots are
/// its positions. They must differ, and one past the capacity fails the launch.
pub fn rope_and_cache<'a, T: Float>(
    stream: &Stream,
    [q, k, v]: [TensorArg<'_, T, 3>; 3],
    [q_out, k_cache, v_cache]: [TensorMutArg<'_, T, 3>; 3],
    slots: impl SliceArg<'a, u32>,
    rope: Rope<'_>,
) -> Result<()> {
    const NAME: &str = "rope_and_cache";
    let ([tokens, q_heads, len], heads, slots) = (q.shape(), k.shape()[1], slots.into_slice());
    let cache = [k_cache.shape()[0], heads, len];
    expect_shape(NAME, "k", &k.shape(), &[tokens, heads, len])?;
    expect_shape(NAME, "v", &v.shape(), &k.shape())?;
    expect_shape(NAME, "q_out", &q_out.shape(), &q.shape())?;
    expect_shape(NAME, "k_cache", &k_cache.shape(), &cache)?;
    expect_shape(NAME, "v_cache", &v_cache.shape(), &cache)?;
    expect_shape(NAME, "slots", &[slots.len()], &[tokens])?;
    let (grid, form) =
        rope.choose::<T>(NAME, stream, [tokens, q_heads.saturating_add(heads.saturating_mul(2)), len])?;
    let Rope { frequencies, positions, .. } = rope;
    Ok(stream
        .launch(grid, rope_layer::<T>(q, k, v, q_out, k_cache, v_cache, &slots, &frequencies, &positions, form))?)
}

#[device]
#[derive(Clone, Copy)]
struct Form {
    /// The neighbours in one access. A thread takes one such piece from each half of the turned elements.
    piece: usize,
    /// The threads that share a head.
    lanes: usize,
    interleaved: bool,
}

#[kernel]
fn rope_heads<T: Float>(
    x: Tensor<'_, T, 3>,
    mut out: TensorMut<'_, T, 3>,
    frequencies: &[f32],
    positions: &[u32],
    #[comptime] form: Form,
    #[comptime] in_place: bool,
) {
    each_head(form, positions.len(), out.shape()[1], |token, head| {
        let from = (!in_place).then(|| head_of(x, token, head));
        turn(form, from, out.select_mut::<2>(0, token).row_mut(head), frequencies, Some(positions[token]));
    });
}

#[kernel]
#[allow(clippy::too_many_arguments, reason = "they are the operation's tensors")]
fn rope_layer<T: Float>(
    q: Tensor<'_, T, 3>,
    k: Tensor<'_, T, 3>,
    v: Tensor<'_, T, 3>,
    mut q_out: TensorMut<'_, T, 3>,
    mut k_cache: TensorMut<'_, T, 3>,
    mut v_cache: TensorMut<'_, T, 3>,
    slots: &[u32],
    frequencies: &[f32],
    positions: &[u32],
    #[comptime] form: Form,
) {
    let (queries, keys) = (q.shape()[1], k.shape()[1]);
    each_head(form, positions.len(), queries + 2 * keys, |token, head| {
        let (position, slot, capacity) = (Some(positions[token]), slots[token] as usize, k_cache.shape()[0]);
        if head < queries {
            return turn(
                form,
                Some(head_of(q, token, head)),
                q_out.select_mut::<2>(0, token).row_mut(head),
                frequencies,
                position,
            );
        }
        assert!(slot < capacity, "token {token} has the slot {slot}, but the cache has {capacity}");
        let head = head - queries;
        if head < keys {
            turn(
                form,
                Some(head_of(k, token, head)),
                k_cache.select_mut::<2>(0, slot).row_mut(head),
                frequencies,
                position,
            );
        } else {
            let head = head - keys;
            turn(
                form,
                Some(head_of(v, token, head)),
                v_cache.select_mut::<2>(0, slot).row_mut(head),
                frequencies,
                None,
            );
        }
    });
}

#[device]
fn head_of<T>(x: Tensor<'_, T, 3>, token: usize, head: usize) -> Tensor<'_, T, 1> {
    x.select::<2>(0, token).row(head)
}

/// Calls `work` with the token and the head of each that this thread shares.
#[device]
fn each_head(form: Form, tokens: usize, heads: usize, mut work: impl FnMut(usize, usize)) {
    let (mut at, heads) = (grid::thread() / form.lanes, heads.max(1));
    while at < tokens * heads {
        work(at / heads, at % heads);
        at += grid::size() / form.lanes;
    }
}

/// Turns this thread's share of a head. With no position it copies, and with no source it works in place.
#[device]
fn turn<T: Float>(
    form: Form,
    from: Option<Tensor<'_, T, 1>>,
    mut to: TensorMut<'_, T, 1>,
    frequencies: &[f32],
    position: Option<u32>,
) {
    let (piece, pairs) = (form.piece, frequencies.len());
    let (own, step) = (block::thread() % form.lanes * piece, form.lanes * piece);
    // Interleaved pairs lie within pieces, unless those are single elements.
    let within = form.interleaved && piece > 1;
    for first in (own..pairs).step_by(step) {
        let starts = if form.interleaved && !within { [2 * first, 2 * first + 1] } else { [first, pairs + first] };
        let mut x = starts.map(|start| load(from.unwrap_or(to.view()), start, piece));
        if let Some(position) = position {
            #[unroll]
            for pair in 0..piece {
                let (side, at) = (2 * pair / piece, 2 * pair % piece);
                let (a, b) = if within { ((side, at), (side, at + 1)) } else { ((0, pair), (1, pair)) };
                let frequency = frequencies[if within { (starts[side] + at) / 2 } else { first + pair }];
                let (sin, cos) = sin_cos(position as f32 * frequency);
                let (real, imaginary) = (x[a.0][a.1].to_f32(), x[b.0][b.1].to_f32());
                x[a.0][a.1] = real.mul_add(cos, -imaginary * sin).cast();
                x[b.0][b.1] = imaginary.mul_add(cos, real * sin).cast();
            }
        }
        store(&mut to, starts[0], piece, x[0]);
        store(&mut to, starts[1], piece, x[1]);
    }
    if let Some(from) = from {
        for first in (2 * pairs + own..to.shape()[0]).step_by(step) {
            store(&mut to, first, piece, load(from, first, piece));
        }
    }
}

#[device]
fn load<T: Float>(from: Tensor<'_, T, 1>, start: usize, piece: usize) -> [T; MAX_PIECE] {
    let tile = from.tile([start], [piece]);
    std::array::from_fn(|at| if at < piece { tile[[at]] } else { T::ZERO })
}

#[device]
fn store<T: Float>(to: &mut TensorMut<'_, T, 1>, start: usize, piece: usize, values: [T; MAX_PIECE]) {
    let mut tile = to.tile_mut([start], [piece]);
    #[unroll]
    for at in 0..piece {
        tile[[at]] = values[at];
    }
}

/// Takes whole turns from an angle at twice the precision, and leaves the rest to the card's instructions. Each result
/// is within 10⁻⁶ for angles up to 2²².
#[device]
fn sin_cos(angle: f32) -> (f32, f32) {
    const PER_RADIAN: f64 = 1.0 / std::f64::consts::TAU;
    let high = PER_RADIAN as f32;
    let low = (PER_RADIAN - high as f64) as f32;
    let whole = (angle * high).round_ties_even();
    math::fast_sin_cos(angle.mul_add(low, angle.mul_add(high, -whole)) * TAU)
}
