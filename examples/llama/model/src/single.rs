//! One token's projections, with what comes before and after each fused in.
//!
//! A small model's decode step is a chain of short kernels, so its time is their number times their latency. Each of
//! these loads its weights while the kernels before it still run, and only then waits for its input.

use biplane::{prelude::*, reinterpret, schedule};
use biplane_ops::activation;
use std::array;

/// Elements in 16 bytes.
const CHUNK: usize = 8;
/// The most chunks of weights that a lane holds.
const HELD: usize = 8;

/// What a kernel is compiled for. A model has few shapes.
#[device]
#[derive(Clone, Copy)]
pub(crate) struct Form {
    pub(crate) inputs: usize,
    /// Whether the input goes through an RMSNorm first.
    pub(crate) is_normed: bool,
}

/// A projection, and the norm before it if it has one.
#[device(host = ProjectionArg)]
#[derive(Clone, Copy)]
pub(crate) struct Projection<'a> {
    pub(crate) weights: &'a [bf16],
    pub(crate) bias: &'a [bf16],
    pub(crate) gain: &'a [bf16],
    pub(crate) epsilon: f32,
}

/// A lane's chunk of the line that starts at `line`. Past the end it takes the last, which spares the loads a branch.
#[device]
fn chunk(all: &[bf16], line: usize, index: usize, form: Form) -> Vector<f32, CHUNK> {
    let (first, len) = ((index * plane::width() + plane::lane()) * CHUNK, form.inputs);
    let within =
        |at: usize| if len.is_multiple_of(CHUNK) { first.min(len - CHUNK) + at } else { (first + at).min(len - 1) };
    let words = reinterpret::<[bf16; CHUNK], [u32; CHUNK / 2]>(array::from_fn(|at| all[line + within(at)]));
    Vector::from_fn(|at| f32::from_bits(if at % 2 == 0 { words[at / 2] << 16 } else { words[at / 2] & 0xffff_0000 }))
}

/// The outputs of some rows, in all the plane's lanes. `extra` is added before any norm, and may read what
/// earlier kernels wrote.
#[device]
fn outputs<const ROWS: usize>(
    projection: Projection<'_>,
    rows: [usize; ROWS],
    x: &[bf16],
    form: Form,
    extra: impl Fn(usize) -> f32,
) -> [f32; ROWS] {
    let Projection { weights, bias, gain, epsilon } = projection;
    let span = CHUNK * plane::width();
    let count = form.inputs.div_ceil(span).min(HELD / ROWS);
    // Left to itself, `ptxas` saves registers by putting each load off until the one before is used.
    block::limit_registers(128);
    let load = |first: usize| -> [Vector<f32, CHUNK>; HELD] {
        array::from_fn(|slot| {
            let (row, index) = (rows[slot % ROWS], first + slot / ROWS);
            let own = chunk(weights, row * form.inputs, index, form);
            if form.is_normed { own * chunk(gain, 0, index, form) } else { own }
        })
    };
    schedule::admit_later();
    let (mut held, bias) = (load(0), rows.map(|row| bias[row].to_f32()));
    schedule::wait_for_earlier();
    // As the start of a sum, it is loaded beside the input and not after it.
    let mut sums = rows.map(extra).map(|extra| Vector([if plane::lane() == 0 { extra } else { 0.0 }, 0.0]));
    let mut squares = Vector::<f32, 2>::splat(0.0);
    for first in (0..form.inputs.div_ceil(span)).step_by(count) {
        if first > 0 {
            held = load(first);
        }
        #[unroll]
        for index in 0..count {
            let (values, start) =
                (chunk(x, 0, first + index, form), ((first + index) * plane::width() + plane::lane()) * CHUNK);
            #[unroll]
            for at in 0..CHUNK {
                let end = if form.inputs.is_multiple_of(CHUNK) { start } else { start + at };
                let value = if end < form.inputs { values[at] } else { 0.0 };
                squares[at % 2] = value.mul_add(value, squares[at % 2]);
                #[unroll]
                for row in 0..ROWS {
                    sums[row][at % 2] = value.mul_add(held[index * ROWS + row][at], sums[row][at % 2]);
                }
            }
        }
    }
    // Each plane adds up the squares for itself, which costs less than waiting for a norm.
    let scale = if form.is_normed {
        (plane::sum(squares.sum()) * (1.0 / form.inputs as f32) + epsilon).fast_rsqrt()
    } else {
        1.0
    };
    array::from_fn(|row| plane::sum(sums[row].sum()).mul_add(scale, bias[row]))
}

#[device]
fn own_plane() -> usize {
    block::index() * plane::count() + plane::index()
}

/// Each plane gives one output, plus that of `residual`.
#[kernel]
pub(crate) fn project_onto(
    projection: Projection<'_>,
    x: &[bf16],
    residual: &[bf16],
    out: &mut [bf16],
    #[comptime] form: Form,
) {
    let row = own_plane();
    if row < out.len() {
        let [output] = outputs(projection, [row], x, form, |row| residual[row].to_f32());
        if plane::lane() == 0 {
            out[row] = output.cast();
        }
    }
}

/// Each plane gives two logits.
#[kernel]
pub(crate) fn project_to_logits(projection: Projection<'_>, x: &[bf16], out: &mut [f32], #[comptime] form: Form) {
    let first = 2 * own_plane();
    if first < out.len() {
        let both = outputs(projection, [first, (first + 1).min(out.len() - 1)], x, form, |_| 0.0);
        if plane::lane() < 2 && first + plane::lane() < out.len() {
            out[first + plane::lane()] = if plane::lane() == 0 { both[0] } else { both[1] };
        }
    }
}

/// Each plane gives one output of SwiGLU. The first half of the rows gates the second.
#[kernel]
pub(crate) fn project_gated(projection: Projection<'_>, x: &[bf16], out: &mut [bf16], #[comptime] form: Form) {
    let row = own_plane();
    if row < out.len() {
        let [gate, up] = outputs(projection, [row, row + out.len()], x, form, |_| 0.0);
        if plane::lane() == 0 {
            out[row] = activation::swiglu(gate, up).cast();
        }
    }
}

/// The heads of a layer.
#[device]
#[derive(Clone, Copy)]
pub(crate) struct Heads {
    pub(crate) queries: usize,
    pub(crate) keys: usize,
    /// Half of a head's elements.
    pub(crate) pairs: usize,
}

/// Each plane gives a pair of a head's elements that turn together, and puts those of keys and values in the cache.
#[kernel]
#[allow(clippy::too_many_arguments, reason = "they are the layer's tensors")]
pub(crate) fn project_and_cache(
    projection: Projection<'_>,
    x: &[bf16],
    frequencies: &[f32],
    position: &[u32],
    queries: &mut [bf16],
    keys: &mut [bf16],
    values: &mut [bf16],
    capacity: usize,
    #[comptime] heads: Heads,
    #[comptime] form: Form,
) {
    let (head, pair, size) = (own_plane() / heads.pairs, own_plane() % heads.pairs, 2 * heads.pairs);
    let first_value = heads.queries + heads.keys;
    if head >= first_value + heads.keys {
        return;
    }
    let position = position[0] as usize;
    let (sin, cos) = (position as f32 * frequencies[pair]).sin_cos();
    let [real, imaginary] =
        outputs(projection, [head * size + pair, head * size + heads.pairs + pair], x, form, |_| 0.0);
    assert!(position < capacity, "the token has the position {position}, but the cache has room for {capacity}");
    if plane::lane() < 2 {
        let (own, other) = if plane::lane() == 0 { (real, -imaginary) } else { (imaginary, real) };
        let (turned, element) = (own.mul_add(cos, other * sin), pair + plane::lane() * heads.pairs);
        let cached = |first: usize| ((head - first) * capacity + position) * size + element;
        if head < heads.queries {
            queries[head * size + element] = turned.cast();
        } else if head < first_value {
            keys[cached(heads.queries)] = turned.cast();
        } else {
            values[cached(first_value)] = own.cast();
        }
    }
}
