//! Reductions, scans and histograms.

use crate::{
    Aim, Case, Element, Host, Operand,
    Size::{self, Counted, Edge, Large, Odd, Small},
};
use biplane::{Float, bf16, f16};
use biplane_ops::Numeric;
use biplane_reference::{
    Tolerance,
    primitives::{dense, first_extreme, indices, offset, running_sums},
};
use std::cmp::Ordering::Greater;

const ALL: &[usize] = &[0, 1, 2];
const ROWS: &[usize] = &[2];
const COLUMNS: &[usize] = &[1];
const CHANNELS: &[usize] = &[0, 2];

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (size, len) in [(Large, 1 << 27), (Odd, 50_000_017), (Small, 49_152), (Counted, 1 << 15)] {
        cases.extend([sum::<f32>(size, [1, 1, len], ALL), cumsum::<f32>(size, [1, len]), histogram(size, len)]);
    }
    let sums = [
        (Large, [1, 16_384, 8192], ROWS),
        (Large, [1, 1 << 21, 64], ROWS),
        (Large, [1, 16_384, 8192], COLUMNS),
        (Large, [128, 256, 4096], CHANNELS),
        (Odd, [1, 5003, 4099], ROWS),
        (Odd, [1, 5003, 4099], COLUMNS),
        (Counted, [1, 8, 8192], ROWS),
        (Counted, [1, 512, 128], ROWS),
        (Counted, [1, 512, 256], COLUMNS),
        (Counted, [4, 4, 4096], CHANNELS),
        (Edge, [1, 5, 37], ROWS),
        (Edge, [3, 5, 8], CHANNELS),
        (Edge, [2, 0, 3], COLUMNS),
    ];
    cases.extend(sums.map(|(size, shape, axes)| sum::<bf16>(size, shape, axes)));
    let logits =
        [(Large, [1, 1024, 131_072]), (Odd, [1, 301, 50_257]), (Small, [1, 1, 49_152]), (Counted, [1, 2, 32_768])];
    cases.extend(logits.into_iter().chain([(Edge, [1, 5, 37])]).map(|(size, shape)| argmax(size, shape)));
    cases.extend([max([1, 5, 37], ROWS), max([1, 5, 37], COLUMNS), mean([1, 5, 37]), mean([1, 3, 0])]);
    cases.extend([(Large, [1024, 131_072]), (Counted, [2, 16_384])].map(|(size, shape)| cumsum::<bf16>(size, shape)));
    cases.extend([[5, 37], [2, 0]].map(|shape| cumsum::<f32>(Edge, shape)));
    cases.extend([301, 0].map(|len| histogram(Edge, len)));
    cases
}

/// A case with an input, and a result of length 1 along some axes.
fn reduction<T: Element, O: Element>(
    operation: &'static str,
    size: Size,
    shape: [usize; 3],
    axes: &[usize],
) -> (Case, Operand<T, 3>, Operand<O, 3>) {
    let mut case = Case::new(operation, size);
    let x = case.input::<T, 3>("x", shape);
    let y = case.output::<O, 3>("y", std::array::from_fn(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }));
    case.parameter("axes", axes);
    case.note(format!("axes {}", axes.iter().map(usize::to_string).collect::<String>()));
    if size == Edge {
        case.spoil(x);
    }
    case.aims(Aim::STREAMING);
    (case, x, y)
}

/// The elements that make one result.
fn group<T>(host: &Host, x: Operand<T, 3>, result: [usize; 3], at: usize) -> impl Iterator<Item = f64> {
    let strides = dense(x.shape);
    let first = offset(std::array::from_fn(|axis| at / dense(result)[axis] % result[axis]), strides);
    let reduced = std::array::from_fn(|axis| if result[axis] == 1 { x.shape[axis] } else { 1 });
    indices(reduced).map(move |index| host.at(x, first + offset(index, strides)))
}

/// What `f32` additions lose of a sum of this many random numbers.
fn summing<T: Numeric>(count: usize) -> Tolerance {
    Tolerance::rounding_to::<T>(2e-6 * (count as f64).sqrt())
}

fn sum<T: Element + Numeric>(size: Size, shape: [usize; 3], axes: &[usize]) -> Case {
    let (mut case, x, y) = reduction::<T, T>("sum", size, shape, axes);
    case.call(move |stream, t| biplane_ops::sum(stream, t.write(y), t.read(x)));
    let tolerance = summing::<T>(axes.iter().map(|&axis| shape[axis]).product());
    case.expect(y, tolerance, 1, move |host, at| vec![group(host, x, y.shape, at).sum()]);
    case
}

fn mean(shape: [usize; 3]) -> Case {
    let (mut case, x, y) = reduction::<bf16, bf16>("mean", Edge, shape, ROWS);
    case.call(move |stream, t| biplane_ops::mean(stream, t.write(y), t.read(x)));
    case.expect(y, summing::<bf16>(1), 1, move |host, at| {
        vec![group(host, x, y.shape, at).sum::<f64>() / shape[2] as f64]
    });
    case
}

fn max(shape: [usize; 3], axes: &[usize]) -> Case {
    let (mut case, x, y) = reduction::<f16, f16>("amax", Edge, shape, axes);
    case.call(move |stream, t| biplane_ops::max(stream, t.write(y), t.read(x)));
    case.expect(y, Tolerance::EXACT, 1, move |host, at| {
        let group: Vec<_> = group(host, x, y.shape, at).collect();
        vec![group[first_extreme(&group, Greater)]]
    });
    case
}

fn argmax(size: Size, shape: [usize; 3]) -> Case {
    let (mut case, x, y) = reduction::<bf16, i64>("argmax", size, shape, ROWS);
    case.call(move |stream, t| biplane_ops::argmax(stream, t.write(y), t.read(x)));
    case.expect(y, Tolerance::EXACT, 1, move |host, row| {
        vec![first_extreme(&host.piece(x, shape[2], row), Greater) as f64]
    });
    case
}

fn cumsum<T: Element + Numeric + Float>(size: Size, shape @ [_, len]: [usize; 2]) -> Case {
    let mut case = Case::new("cumsum", size);
    let (x, y) = (case.input::<T, 2>("x", shape), case.output::<T, 2>("y", shape));
    if size == Edge {
        case.spoil(x);
    }
    case.aims(&[Aim::ScanRate, Aim::Compilers, Aim::LeastBytes]);
    case.call(move |stream, t| biplane_ops::cumsum(stream, t.write(y), t.read(x)));
    case.expect(y, summing::<T>(len), len, move |host, row| running_sums(&host.piece(x, len, row)));
    case
}

fn histogram(size: Size, len: usize) -> Case {
    const BINS: usize = 256;
    let mut case = Case::new("histogram", size);
    // Far from the edges of bins, where libraries round differently.
    let x = case.input_with::<f32, 1>("x", [len], |_, random| (random * random * 300.0).floor() - 9.5);
    let counts = case.output::<u32, 1>("counts", [BINS]);
    if size == Edge && len > 0 {
        [f64::NAN, f64::INFINITY, 0.0, BINS as f64]
            .into_iter()
            .zip(0..)
            .for_each(|(value, at)| case.set(x, [at], value));
    }
    case.parameter("bins", BINS);
    case.parameter("low", 0.0);
    case.parameter("high", BINS as f64);
    case.aims(&[Aim::LeastBytes]);
    case.call(move |stream, t| {
        biplane_ops::histogram_even(stream, t.buffer_mut(counts), t.buffer(x), 0.0, BINS as f64)
    });
    case.expect(counts, Tolerance::EXACT, BINS, move |host, _| {
        let mut counts = vec![0.0; BINS];
        let inside = (0..len).map(|at| host.at(x, at)).filter(|x| (0.0..=BINS as f64).contains(x));
        inside.for_each(|x| counts[(x as usize).min(BINS - 1)] += 1.0);
        counts
    });
    case
}
