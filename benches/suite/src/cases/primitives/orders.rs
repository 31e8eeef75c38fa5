//! Compaction, sorts and top-k.

use crate::{
    Aim, Case, Element, Host, Limits, Operand,
    Size::{self, Counted, Edge, Large, Odd, Small},
};
use biplane::{bf16, fuse};
use biplane_ops::{Numeric, Order};
use biplane_reference::{Tolerance, primitives::sorted_positions};

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (size, len) in [(Large, 1 << 26), (Odd, 10_000_019), (Small, 4096), (Edge, 301), (Edge, 0)] {
        cases.extend([
            select_above(size, len),
            sort::<i32>(size, len, 31),
            sort::<f32>(size, len, 0),
            sort_pairs(size, len),
        ]);
    }
    cases.extend([select_above(Counted, 1 << 15), sort::<i64>(Large, 1 << 25, 63), sort::<bf16>(Large, 1 << 26, 0)]);
    let tops = [
        (Large, [512, 131_072], 50),
        (Large, [1 << 19, 128], 8),
        (Odd, [33, 50_257], 1000),
        (Small, [1, 49_152], 40),
        (Edge, [5, 37], 7),
        (Edge, [5, 1500], 40),
    ];
    cases.extend(tops.map(|(size, shape, k)| top_k(size, shape, k)));
    cases.push(sort_rows([5, 37]));
    cases.extend(counted());
    cases
}

/// A sort of 32-bit keys reads them five times and writes them four, which is 4.5 times the least bytes, and runs
/// that end within a sector add to that. Only the reads can be wide, and random keys collide in banks.
fn counted() -> [Case; 5] {
    // Two of the largest tiles.
    const LEN: usize = 24_576;
    let mut equal = sort::<i32>(Counted, LEN, -2);
    equal.note("all equal");
    let cases = [
        (sort::<i32>(Counted, LEN, 31), 5.7, 0.5, 36_000),
        (equal, 4.9, 0.5, 0),
        (sort_pairs(Counted, LEN), 5.15, 0.5, 36_500),
        (top_k(Counted, [2, 32_768], 8), 1.05, 0.95, 50),
        (top_k(Counted, [256, 128], 8), 1.0, 0.85, 0),
    ];
    cases.map(|(mut case, bytes, wide, conflicts)| {
        case.reaches(Limits { bytes, wide, conflicts });
        case
    })
}

/// Puts repeats of each special value among the first keys.
fn spoil<T>(case: &mut Case, keys: Operand<T, 1>) {
    let special = [f64::NAN, f64::INFINITY, 0.0, -0.0, f64::NEG_INFINITY, -f64::NAN];
    (0..keys.shape[0].min(30)).for_each(|at| case.set(keys, [at], special[at % special.len()]));
}

fn select_above(size: Size, len: usize) -> Case {
    let mut case = Case::new("select_above", size);
    let (x, bound) = (case.input::<f32, 1>("x", [len]), 0.0_f32);
    let (y, count) = (case.output::<f32, 1>("y", [len]), case.output::<i64, 1>("count", [1]));
    if size == Edge {
        spoil(&mut case, x);
    }
    case.parameter("bound", bound);
    case.partial(y);
    case.bytes(size_of::<f32>() * (len + len / 2));
    case.aims(&[Aim::ScanRate, Aim::LeastBytes]);
    case.call(move |stream, t| {
        biplane_ops::compact(
            stream,
            t.buffer_mut(y),
            t.buffer_mut(count),
            t.buffer(x),
            fuse!([bound: f32] |x: f32| x > bound),
        )
    });
    let kept = move |host: &Host| host.all(x).into_iter().filter(move |&x| x > bound.into());
    case.expect(y, Tolerance::EXACT, len, move |host, _| kept(host).collect());
    case.expect(count, Tolerance::EXACT, 1, move |host, _| vec![kept(host).count() as f64]);
    case
}

/// The keys are up to two to the power `bits` either side of zero.
fn sort<K: Element + Numeric>(size: Size, len: usize, bits: i32) -> Case {
    let mut case = Case::new("sort", size);
    let keys = case.input_with::<K, 1>("keys", [len], move |_, random| (2.0 * random - 1.0) * 2_f64.powi(bits));
    let sorted = case.output::<K, 1>("sorted", [len]);
    if size == Edge {
        spoil(&mut case, keys);
    }
    case.aims(&[Aim::Sort]);
    case.call(move |stream, t| biplane_ops::sort(stream, t.buffer_mut(sorted), t.buffer(keys), Order::Ascending));
    case.expect(sorted, Tolerance::EXACT, len, move |host, _| {
        let mut keys = host.all(keys);
        keys.sort_unstable_by(|a, b| a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan())));
        keys
    });
    case
}

fn sort_pairs(size: Size, len: usize) -> Case {
    let mut case = Case::new("sort_pairs", size);
    let keys = case.input::<f32, 1>("keys", [len]);
    let values = case.input_with::<i32, 1>("values", [len], |at, _| at as f64);
    let (sorted, moved) = (case.output::<f32, 1>("sorted", [len]), case.output::<i32, 1>("moved", [len]));
    if size == Edge {
        spoil(&mut case, keys);
    }
    case.aims(&[Aim::Sort]);
    case.call(move |stream, t| {
        let (out, input) = ((t.buffer_mut(sorted), t.buffer_mut(moved)), (t.buffer(keys), t.buffer(values)));
        biplane_ops::sort_pairs(stream, out, input, Order::Ascending)
    });
    expect_first(&mut case, keys, (sorted, moved), false);
    case
}

fn sort_rows(shape: [usize; 2]) -> Case {
    let mut case = Case::new("sort_rows", Edge);
    let x = case.input_with::<f32, 2>("x", shape, |_, random| (9.0 * random).floor() - 4.0);
    let (values, indices) = (case.output::<f32, 2>("values", shape), case.output::<i32, 2>("indices", shape));
    case.spoil(x);
    case.call(move |stream, t| {
        biplane_ops::sort_with_indices(stream, t.write(values), t.write(indices), t.read(x), Order::Descending)
    });
    expect_first(&mut case, x, (values, indices), true);
    case
}

fn top_k(size: Size, shape @ [rows, len]: [usize; 2], k: usize) -> Case {
    let mut case = Case::new("top_k", size);
    let x = case.input::<f32, 2>("x", shape);
    let (values, indices) = (case.output::<f32, 2>("values", [rows, k]), case.output::<i32, 2>("indices", [rows, k]));
    if size == Edge {
        // No ties, whose order PyTorch leaves open.
        [f64::NAN, f64::INFINITY].into_iter().zip(1..).for_each(|(value, at)| case.set(x, [3 * at], value));
        case.set(x, len + k..2 * len, f64::NEG_INFINITY);
    }
    case.parameter("k", k);
    case.note(format!("k {k}"));
    case.call(move |stream, t| {
        biplane_ops::top_k(stream, t.write(values), t.write(indices), t.read(x), Order::Descending)
    });
    expect_first(&mut case, x, (values, indices), true);
    case
}

/// Each row of the results is the start of that row in a stable sort.
fn expect_first<const N: usize>(
    case: &mut Case,
    keys: Operand<f32, N>,
    (values, positions): (Operand<f32, N>, Operand<i32, N>),
    descending: bool,
) {
    let (len, k) = (keys.shape[N - 1], values.shape[N - 1]);
    let first = move |host: &Host, row| sorted_positions(&host.piece(keys, len, row), descending).into_iter().take(k);
    case.expect(values, Tolerance::EXACT, k, move |host, row| {
        first(host, row).map(|at| host.at(keys, row * len + at)).collect()
    });
    case.expect(positions, Tolerance::EXACT, k, move |host, row| first(host, row).map(|at| at as f64).collect());
}
