//! Rotary position embeddings.

use crate::{
    Error, Result, chunk, expect_shape,
    fallback::{Choice, or_plainest},
    launch::{self, take_head_start},
    primitives::walk::{Space, THREADS, elements},
};
use biplane::{
    Slice, SliceArg, Stream,
    prelude::*,
    tensor::{Tensor, TensorArg, TensorMut, TensorMutArg},
};
use std::f32::consts::TAU;

/// With this many for each processor, a card is full even if each takes several heads.
const MANY_THREADS: usize = 2048;
const MAX_HEADS: usize = 4;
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

    /// Has `launch` queue a kernel for so many tokens, each with tensors of so many heads of this length. Threads go by
    /// token, group and piece.
    fn launch<T>(
        &self,
        name: &'static str,
        stream: &Stream,
        tokens: usize,
        heads: &[usize],
        len: usize,
        mut launch: impl FnMut(Grid, Space<3>, Form) -> biplane::Result<()>,
    ) -> Result<()> {
        expect_shape(name, "positions", &[self.positions.len()], &[tokens])?;
        let pairs = self.frequencies.len();
        if pairs > len / 2 {
            let problem = format!("there are {pairs} frequencies, but a head of {len} has only {} pairs", len / 2);
            return Err(Error::Argument { operation: name, problem });
        }
        let divides = |&piece: &usize| pairs.is_multiple_of(piece) && len.is_multiple_of(piece);
        let groups = |each: usize| heads.iter().map(|heads| heads.div_ceil(each)).fold(0, usize::saturating_add);
        let many = MANY_THREADS * stream.device().properties().processors as usize;
        or_plainest(stream, |choice| {
            let is_best = choice == Choice::Best;
            let piece =
                [chunk::BYTES / size_of::<T>(), 4, 2].into_iter().find(divides).filter(|_| is_best).unwrap_or(1);
            let lanes = (len / piece).div_ceil(2);
            let is_large = elements(name, &[tokens, groups(1), lanes])? >= many;
            // Narrow pieces of one head would leave the memory idle.
            let most = (chunk::BYTES / (piece * size_of::<T>())).clamp(1, MAX_HEADS);
            let each = if is_large && is_best { most.min(heads[0].next_power_of_two()) } else { 1 };
            let threads = Space::new([tokens, groups(each), lanes], [0, 3]);
            let form = Form { piece, heads: each, interleaved: self.interleaved };
            Ok(launch(launch::grid(threads.count().div_ceil(THREADS), THREADS), threads, form)?)
        })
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
    mut out: TensorMutArg<'_, T, 3>,
    rope: Rope<'_>,
) -> Result<()> {
    expect_shape("rope", "out", &out.shape(), &x.shape())?;
    let [tokens, heads, len] = x.shape();
    rope.launch::<T>("rope", stream, tokens, &[heads], len, |grid, threads, form| {
        stream
            .launch(grid, rope_heads::<T>(x, out.reborrow(), &rope.frequencies, &rope.positions, threads, form, false))
    })
}

/// [`rope`], with the result in the place of `x`.
pub fn rope_in_place<T: Float>(stream: &Stream, mut x: TensorMutArg<'_, T, 3>, rope: Rope<'_>) -> Result<()> {
    let [tokens, heads, len] = x.shape();
    let none = stream.alloc::<T>(0)?;
    let unread = TensorArg::new(&none, [0; 3])?;
    rope.launch::<T>("rope_in_place", stream, tokens, &[heads], len, |grid, threads, form| {
        stream.launch(
            grid,
            rope_heads::<T>(unread, x.reborrow(), &rope.frequencies, &rope.positions, threads, form, true),
        )
    })
}

/// All that a layer does between its projections and its attention, in one launch: turns `q` into `q_out`, turns `k`
/// into the rows `slots` of `k_cache`, and copies `v` to the same rows of `v_cache`.
///
/// The inputs are `[tokens, heads, head]`, and the caches `[capacity, heads, head]`. For one sequence, the slots are
/// its positions. They must differ, and one past the capacity fails the launch.
pub fn rope_and_cache<'a, T: Float>(
    stream: &Stream,
    [q, k, v]: [TensorArg<'_, T, 3>; 3],
    [mut q_out, mut k_cache, mut v_cache]: [TensorMutArg<'_, T, 3>; 3],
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
    let Rope { frequencies, positions, .. } = rope;
    rope.launch::<T>(NAME, stream, tokens, &[q_heads, heads, heads], len, |grid, threads, form| {
        let (q_out, k_cache, v_cache) = (q_out.reborrow(), k_cache.reborrow(), v_cache.reborrow());
        let call = rope_layer::<T>(q, k, v, q_out, k_cache, v_cache, &slots, &frequencies, &positions, threads, form);
        stream.launch(grid, call)
    })
}

#[device]
#[derive(Clone, Copy)]
struct Form {
    /// The neighbours in one access. A thread takes one such piece from each half of the turned elements.
    piece: usize,
    /// The heads in a group. A thread takes the same pieces of each, so they share its sines and cosines.
    heads: usize,
    interleaved: bool,
}

/// What one thread turns.
#[device]
#[derive(Clone, Copy)]
struct Share<'a> {
    form: Form,
    frequencies: &'a [f32],
    token: usize,
    group: usize,
    /// Its number among the threads of the group.
    lane: usize,
}

#[kernel]
fn rope_heads<T: Float>(
    x: Tensor<'_, T, 3>,
    mut out: TensorMut<'_, T, 3>,
    frequencies: &[f32],
    positions: &[u32],
    threads: Space<3>,
    #[comptime] form: Form,
    #[comptime] in_place: bool,
) {
    let Some(share @ Share { token, .. }) = Share::new(form, frequencies, &threads) else { return };
    let from = (!in_place).then(|| x.select::<2>(0, token));
    share.turn(from, out.select_mut::<2>(0, token), Some(positions[token]));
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
    threads: Space<3>,
    #[comptime] form: Form,
) {
    let Some(share @ Share { token, group, .. }) = Share::new(form, frequencies, &threads) else { return };
    let (queries, keys) = (q.shape()[1].div_ceil(form.heads), k.shape()[1].div_ceil(form.heads));
    let (position, slot, capacity) = (Some(positions[token]), slots[token] as usize, k_cache.shape()[0]);
    if group < queries {
        return share.turn(Some(q.select::<2>(0, token)), q_out.select_mut::<2>(0, token), position);
    }
    assert!(slot < capacity, "token {token} has the slot {slot}, but the cache has {capacity}");
    if group < queries + keys {
        let share = Share { group: group - queries, ..share };
        share.turn(Some(k.select::<2>(0, token)), k_cache.select_mut::<2>(0, slot), position);
    } else {
        let share = Share { group: group - queries - keys, ..share };
        share.turn(Some(v.select::<2>(0, token)), v_cache.select_mut::<2>(0, slot), None);
    }
}

#[device]
#[allow(clippy::needless_range_loop, reason = "counters are also positions")]
impl<'a> Share<'a> {
    fn new(form: Form, frequencies: &'a [f32], threads: &Space<3>) -> Option<Self> {
        take_head_start();
        let [token, group, lane] = threads.locate(grid::thread(), [0, 3]);
        (grid::thread() < threads.count()).then_some(Self { form, frequencies, token, group, lane })
    }

    /// Takes a token's heads. With no position it copies, and with no source it works in place.
    fn turn<T: Float>(self, from: Option<Tensor<'_, T, 2>>, mut to: TensorMut<'_, T, 2>, position: Option<u32>) {
        let (piece, pairs) = (self.form.piece, self.frequencies.len());
        let first = self.lane * piece;
        if first < pairs {
            // Interleaved pairs lie within pieces, unless those are single elements.
            let within = self.form.interleaved && piece > 1;
            let starts =
                if self.form.interleaved && !within { [2 * first, 2 * first + 1] } else { [first, pairs + first] };
            let mut x = starts.map(|start| self.load(from.unwrap_or(to.view()), start));
            if let Some(position) = position {
                #[unroll]
                for pair in 0..piece {
                    let (side, at) = (2 * pair / piece, 2 * pair % piece);
                    let (a, b) = if within { ((side, at), (side, at + 1)) } else { ((0, pair), (1, pair)) };
                    let frequency = self.frequencies[if within { starts[side] / 2 + at / 2 } else { first + pair }];
                    let (sin, cos) = sin_cos(position as f32 * frequency);
                    #[unroll]
                    for head in 0..self.form.heads {
                        let (real, imaginary) = (x[a.0][head][a.1].to_f32(), x[b.0][head][b.1].to_f32());
                        x[a.0][head][a.1] = real.mul_add(cos, -imaginary * sin).cast();
                        x[b.0][head][b.1] = imaginary.mul_add(cos, real * sin).cast();
                    }
                }
            }
            self.store(&mut to, starts[0], x[0]);
            self.store(&mut to, starts[1], x[1]);
        } else if let Some(from) = from {
            // The other threads copy two pieces each of what is not turned.
            for start in [2 * first, 2 * first + piece] {
                if start < to.shape()[1] {
                    self.store(&mut to, start, self.load(from, start));
                }
            }
        }
    }

    /// Past the last head it reads that again, so that no load waits for a branch.
    fn load<T: Float>(self, from: Tensor<'_, T, 2>, start: usize) -> Pieces<T> {
        let (mut pieces, Form { piece, heads, .. }) = ([[T::ZERO; MAX_PIECE]; MAX_HEADS], self.form);
        #[unroll]
        for head in 0..heads {
            let tile = from.tile([(self.group * heads + head).min(from.shape()[0] - 1), start], [1, piece]);
            #[unroll]
            for at in 0..piece {
                pieces[head][at] = tile[[0, at]];
            }
        }
        pieces
    }

    fn store<T: Float>(self, to: &mut TensorMut<'_, T, 2>, start: usize, pieces: Pieces<T>) {
        let Form { piece, heads, .. } = self.form;
        #[unroll]
        for head in 0..heads {
            let Some(mut tile) = to.get_tile_mut([self.group * heads + head, start], [1, piece]) else { return };
            #[unroll]
            for at in 0..piece {
                tile[[0, at]] = pieces[head][at];
            }
        }
    }
}

/// One of each head in a group.
type Pieces<T> = [[T; MAX_PIECE]; MAX_HEADS];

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
