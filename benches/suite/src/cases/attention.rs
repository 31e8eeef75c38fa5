//! Attention.

use crate::{Aim, Case, Element, Host, Operand, Size};
use biplane::{Float, bf16, f16, fuse};
use biplane_ops::attention::{Lengths, Options, Position, attention, attention_with};
use biplane_reference::{Tolerance, attention::attend};

#[derive(Clone, Copy)]
struct Shape {
    batch: usize,
    /// Of the queries, and of the keys.
    heads: [usize; 2],
    tokens: [usize; 2],
    size: usize,
    causal: bool,
}

/// The tensors that all the cases have.
#[derive(Clone, Copy)]
struct Tensors<T> {
    shape: Shape,
    q: Operand<T, 4>,
    k: Operand<T, 4>,
    v: Operand<T, 4>,
    out: Operand<T, 4>,
}

impl<T: Element + Float> Tensors<T> {
    fn new(case: &mut Case, shape: Shape) -> Self {
        let Shape { batch, heads, tokens, size, causal } = shape;
        let [queries, keys] = [0, 1].map(|side| [batch, heads[side], tokens[side], size]);
        // Scores then spread about as those of normal inputs do, and a wrong weight shows in the result.
        let q = case.input_with("q", queries, |_, random| 8.0 * random - 4.0);
        let (k, v, out) = (case.input("k", keys), case.input("v", keys), case.output("out", queries));
        case.note(format!("keys {}x{}{}", heads[1], tokens[1], if causal { " causal" } else { "" }));
        case.flops(4 * batch * heads[0] * tokens[0] * tokens[1] * size / if causal { 2 } else { 1 });
        Self { shape, q, k, v, out }
    }

    /// Matrix instructions take weights that are rounded to the values' type.
    fn tolerance() -> Tolerance {
        Tolerance::rounding_to::<T>(T::EPSILON.cast::<f64>() / 2.0 + 1e-5)
    }

    /// The result and the log-sum-exp of one query. `len` takes its sequence, and `bias` its head and a distance.
    fn reference(
        self,
        host: &Host,
        row: usize,
        len: impl Fn(usize) -> usize,
        bias: impl Fn(usize, f64) -> f64,
    ) -> (Vec<f64>, f64) {
        let Shape { heads, tokens, size, causal, .. } = self.shape;
        let (batch, head, token) = (row / tokens[0] / heads[0], row / tokens[0] % heads[0], row % tokens[0]);
        let (first, len) = ((batch * heads[1] + head / (heads[0] / heads[1])) * tokens[1], len(batch));
        let [keys, values] = [self.k, self.v].map(|tensor| host.range(tensor, first * size..(first + len) * size));
        let [keys, values] = [&keys, &values].map(|all| all.chunks(size).collect::<Vec<_>>());
        let score = |_, key: usize, product: f64| {
            let distance = (token + len) as f64 - (tokens[0] + key) as f64;
            (!causal || distance >= 0.0).then(|| product / (size as f64).sqrt() + bias(head, distance))
        };
        attend(&[&host.piece(self.q, size, row)], &keys, &values, size, score).remove(0)
    }
}

fn full<T: Element + Float>(size: Size, shape: Shape) -> (Case, Tensors<T>) {
    let mut case = Case::new("attention", size);
    let tensors @ Tensors { q, k, v, out, .. } = Tensors::<T>::new(&mut case, shape);
    case.parameter("causal", shape.causal);
    case.aims(&[if shape.tokens[0] == 1 { Aim::LeastBytes } else { Aim::Attention }][..usize::from(shape.size == 128)]);
    case.call(move |stream, t| {
        let options = Options { causal: shape.causal, ..Options::default() };
        attention(stream, t.read(q), t.read(k), t.read(v), t.write(out), options)
    });
    let reference = move |host: &Host, row| tensors.reference(host, row, |_| shape.tokens[1], |_, _| 0.0).0;
    case.expect(out, Tensors::<T>::tolerance(), shape.size, reference);
    (case, tensors)
}

/// Four sequences: with NaN and infinities in the queries, with an infinite key, with such values, and with nothing but
/// negative infinity for scores.
fn special<T: Element + Float>(shape: Shape) -> Case {
    let (mut case, Tensors { q, k, v, .. }) = full::<T>(Size::Edge, Shape { batch: 4, ..shape });
    let [queries, keys] = [0, 1].map(|side| shape.heads[side] * shape.tokens[side] * shape.size);
    case.spoil(q);
    case.set(k, [keys + shape.size], f64::INFINITY);
    case.set(v, [2 * keys + 1], f64::NAN);
    case.set(v, [2 * keys + shape.size + 2], f64::INFINITY);
    case.set(k, (3 * keys..4 * keys).step_by(shape.size), 1.0);
    case.set(q, [3 * queries], f64::NEG_INFINITY);
    case
}

/// A cache with NaN past each length.
fn ragged<T: Element + Float>(shape: Shape, lengths: [usize; 3]) -> Case {
    let mut case = Case::new("ragged_attention", Size::Edge);
    let tensors @ Tensors { q, k, v, out, .. } = Tensors::<T>::new(&mut case, Shape { batch: lengths.len(), ..shape });
    let table = case.input_with::<u32, 1>("key_lengths", [lengths.len()], move |at, _| lengths[at] as f64);
    let sums = case.output::<f32, 3>("log_sum_exp", [lengths.len(), shape.heads[0], shape.tokens[0]]);
    let [_, heads, tokens, size] = k.shape;
    for cache in [k, v] {
        let is_past = |at: &usize| at / size % tokens >= lengths[at / size / tokens / heads];
        case.set(cache, (0..k.shape.iter().product()).filter(is_past), f64::NAN);
    }
    case.parameter("causal", shape.causal);
    case.call(move |stream, t| {
        let (key_lengths, log_sum_exp) = (Lengths::Padded(t.buffer(table).slice(..)), Some(t.write(sums)));
        let options = Options { causal: shape.causal, key_lengths, log_sum_exp, ..Options::default() };
        attention(stream, t.read(q), t.read(k), t.read(v), t.write(out), options)
    });
    let reference = move |host: &Host, row| tensors.reference(host, row, |batch| lengths[batch], |_, _| 0.0);
    case.expect(out, Tensors::<T>::tolerance(), size, move |host, row| reference(host, row).0);
    case.expect(sums, Tolerance::rounding_to::<f32>(1e-4), 1, move |host, row| vec![reference(host, row).1]);
    case
}

fn alibi(size: Size, shape: Shape) -> Case {
    let mut case = Case::new("alibi_attention", size);
    let tensors @ Tensors { q, k, v, out, .. } = Tensors::<bf16>::new(&mut case, Shape { causal: true, ..shape });
    let slopes = case.input_with::<f32, 1>("slopes", [shape.heads[0]], |head, _| 0.5_f64.powi(head as i32 % 8 + 1));
    case.call(move |stream, t| {
        let score = fuse!([slopes: &[f32] = t.buffer(slopes)] |score: f32, at: Position| {
            (at.distance as f32).mul_add(-slopes[at.head], score)
        });
        let options = Options { causal: true, ..Options::default() };
        attention_with(stream, t.read(q), t.read(k), t.read(v), t.write(out), options, score)
    });
    case.expect(out, Tensors::<bf16>::tolerance(), shape.size, move |host, row| {
        tensors.reference(host, row, |_| shape.tokens[1], |head, distance| -host.at(slopes, head) * distance).0
    });
    case
}

pub(super) fn cases() -> Vec<Case> {
    let shape = |batch, heads, tokens, size| Shape { batch, heads, tokens, size, causal: false };
    let causal = |shape: Shape| Shape { causal: true, ..shape };
    let long = shape(2, [16, 16], [8192; 2], 128);
    let timed = [
        (Size::Large, long),
        (Size::Large, causal(long)),
        (Size::Large, causal(shape(8, [32, 8], [2048; 2], 64))),
        (Size::Large, shape(8, [32, 8], [1, 8192], 128)),
        (Size::Odd, causal(shape(3, [12, 4], [1531; 2], 128))),
        (Size::Odd, shape(5, [28, 4], [1, 5003], 128)),
        (Size::Small, shape(1, [9, 3], [1, 512], 64)),
        (Size::Small, causal(shape(1, [9, 3], [128; 2], 64))),
        (Size::Counted, shape(8, [4, 1], [1, 1024], 128)),
        (Size::Edge, shape(1, [2, 1], [3, 0], 64)),
    ];
    let mut cases: Vec<_> = timed.into_iter().map(|(size, shape)| full::<bf16>(size, shape).0).collect();
    cases.extend([
        full::<f16>(Size::Edge, causal(shape(1, [2, 1], [70, 45], 64))).0,
        special::<bf16>(shape(0, [1, 1], [66, 19], 128)),
        special::<f32>(shape(0, [4, 2], [1, 19], 21)),
        ragged::<bf16>(causal(shape(0, [1, 1], [66, 140], 128)), [135, 9, 0]),
        ragged::<bf16>(shape(0, [3, 1], [1, 700], 64), [650, 1, 0]),
        alibi(Size::Edge, shape(1, [2, 1], [66, 66], 64)),
        alibi(Size::Large, shape(2, [16, 16], [4096; 2], 128)),
    ]);
    cases
}
