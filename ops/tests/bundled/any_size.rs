//! Each operation is listed for one size, and must then be right at others that choose other schedules.

use biplane::{
    Buffer, Device, Number, bf16,
    bundle::{Card, Recipe},
    bytemuck::Pod,
    fuse,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_conformance::TESTED_TARGETS;
use biplane_ops::{
    self as ops, NormBackward, Order, Result, Rope, Targets,
    attention::{Lengths, Options, Position, attention_with},
    contraction::{At, Body, Operation, Window, store_with},
};
use biplane_reference::{
    Tolerance, assert_close,
    attention::attend,
    contraction::{Fold, Nest, Steps},
    primitives::{dense, first_extreme, groups, indices, running_sums, sorted_positions, view},
    random, rows, widen,
};
use std::{cmp::Ordering, fmt::Debug};

const NEAR: Tolerance = Tolerance { absolute: 1e-4, relative: 1e-4 };

/// Lists the first case, and runs all with only that bundle. `BIPLANE_EVERY_CASE` asks for all six targets.
fn list_one_and_run<C: Copy + Debug>(target: &str, cases: &[C], run: impl Fn(&Device, C) -> Result<()>) -> Result<()> {
    let targets = if std::env::var_os("BIPLANE_EVERY_CASE").is_some() { &TESTED_TARGETS[..] } else { &[target] };
    for &target in targets {
        // Tiny sizes then choose the schedules of large ones.
        let mut card = Card::typical(target)?;
        card.processors = 1;
        let mut recipe = Recipe::for_cards([card]).for_simulator().with_ptxas(None);
        recipe.list(|device| run(device, cases[0]))?;
        let built = recipe.build()?;
        let device = Device::named(&format!("sim:{target}"))?.with_only_bundle(&built.bundle)?;
        for &case in cases {
            println!("{case:?} on {target}");
            run(&device, case)?;
        }
    }
    Ok(())
}

/// A listing runs nothing, so it has no results.
#[track_caller]
fn check<T: Number>(device: &Device, found: &Buffer<T>, right: &[f64], tolerance: Tolerance) -> Result<()> {
    if !device.is_listing() {
        assert_close("the result", &found.to_vec()?, right, tolerance);
    }
    Ok(())
}

/// A row-major tensor that starts one element into its buffer, if it has an odd number.
struct Input<T: Pod, const N: usize> {
    buffer: Buffer<T>,
    shape: [usize; N],
    values: Vec<f64>,
}

impl<T: Number, const N: usize> Input<T, N> {
    /// Whole numbers from -8 to 8, whose sums are exact.
    fn whole(device: &Device, shape: [usize; N]) -> Result<Self> {
        let mut random = fastrand::Rng::with_seed(shape[0] as u64);
        Self::of(device, shape, Vec::from_iter((0..shape.iter().product()).map(|_| random.i32(-8..=8).cast())))
    }

    fn random(device: &Device, shape: [usize; N], seed: u64) -> Result<Self> {
        Self::of(device, shape, random(shape.iter().product(), seed))
    }

    fn of(device: &Device, shape: [usize; N], values: Vec<T>) -> Result<Self> {
        let buffer = device.upload(&[&values[..values.len() % 2], &values].concat())?;
        Ok(Self { buffer, shape, values: widen(&values) })
    }

    fn slice(&self) -> biplane::Slice<'_, T> {
        self.buffer.slice(self.values.len() % 2..)
    }

    fn arg(&self) -> TensorArg<'_, T, N> {
        let all = TensorArg::new(&self.buffer, [self.buffer.len()]).unwrap();
        all.slice(0, self.values.len() % 2..self.buffer.len()).unwrap().restride(self.shape, dense(self.shape)).unwrap()
    }

    fn rows(&self) -> impl Iterator<Item = &[f64]> {
        self.values.chunks(self.shape[N - 1].max(1))
    }
}

#[test]
fn elementwise_work() -> Result<()> {
    let cases = [[[4, 64], [4, 64]], [[1, 1], [1, 1]], [[3, 601], [1, 601]], [[70, 33], [70, 1]], [[0, 5], [1, 5]]];
    list_one_and_run("gfx942", &cases, |device, [shape, other]| {
        let (x, bias) = (Input::<f32, 2>::whole(device, shape)?, Input::<bf16, 2>::whole(device, other)?);
        let (mut y, mut seen) = (device.alloc::<f32>(x.values.len())?, device.zeros::<u32>(1)?);
        // What a closure may write cannot be copied, and must still serve a second try.
        let add = fuse!([seen: &[biplane::Atomic<u32>] = &mut seen] |(x, bias): (f32, bf16)| {
            seen[0].fetch_add(1, biplane::atomic::Ordering::Relaxed);
            x + bias.to_f32()
        });
        ops::elementwise(device, TensorMutArg::new(&mut y, shape)?, (x.arg(), bias.arg()), add)?;
        ops::update(device, &mut y, (), fuse!(|y: f32, (): ()| 2.0 * y))?;
        let biases = view(&bias.values, shape, bias.arg().broadcast(shape)?.strides());
        check(device, &seen, &[x.values.len() as f64], Tolerance::EXACT)?;
        check(device, &y, &Vec::from_iter(x.values.iter().zip(biases).map(|(x, b)| 2.0 * (x + b))), Tolerance::EXACT)
    })
}

#[test]
fn transposes_and_gathers() -> Result<()> {
    list_one_and_run("sm_90a", &[[64, 64], [1, 1], [67, 45], [3, 500], [128, 1]], |device, shape @ [rows, columns]| {
        let (x, mut y) = (Input::<f32, 2>::random(device, shape, 1)?, device.alloc(rows * columns)?);
        ops::transpose(device, TensorMutArg::new(&mut y, [columns, rows])?, x.arg())?;
        check(device, &y, &view(&x.values, [columns, rows], [1, columns]), Tolerance::EXACT)?;
        let ids = device.upload(&Vec::from_iter((0..rows as u32).rev()))?;
        ops::embedding(device, TensorMutArg::new(&mut y, shape)?, x.arg(), &ids)?;
        check(device, &y, &Vec::from_iter(x.values.rchunks(columns).flatten().copied()), Tolerance::EXACT)
    })
}

#[test]
fn reductions() -> Result<()> {
    let cases = [
        [[2, 4, 64], [2, 4, 1]],
        [[1, 1, 1], [1, 1, 1]],
        [[3, 5, 37], [1, 5, 1]],
        [[7, 3, 5], [7, 1, 5]],
        [[1, 3, 9001], [1, 1, 1]],
    ];
    list_one_and_run("gfx1100", &cases, |device, [shape, out]| {
        let x = Input::<f32, 3>::whole(device, shape)?;
        let groups = groups(&x.values, shape, out);
        let each = |total: fn(&[f64]) -> f64| Vec::from_iter(groups.iter().map(|group| total(group)));
        let (mut y, mut places) = (device.alloc::<f32>(groups.len())?, device.alloc::<u32>(groups.len())?);
        ops::sum(device, TensorMutArg::new(&mut y, out)?, x.arg())?;
        check(device, &y, &each(|group| group.iter().sum()), Tolerance::EXACT)?;
        ops::min(device, TensorMutArg::new(&mut y, out)?, x.arg())?;
        check(device, &y, &each(|group| group[first_extreme(group, Ordering::Less)]), Tolerance::EXACT)?;
        ops::argmax(device, TensorMutArg::new(&mut places, out)?, x.arg())?;
        check(device, &places, &each(|group| first_extreme(group, Ordering::Greater) as f64), Tolerance::EXACT)
    })
}

#[test]
fn scans() -> Result<()> {
    list_one_and_run("sm_80", &[[2, 16], [1, 1], [9, 3], [3, 601], [1, 20_001]], |device, shape| {
        let x = Input::<f32, 2>::whole(device, shape)?;
        let mut y = device.alloc::<f32>(x.values.len())?;
        ops::cumsum(device, TensorMutArg::new(&mut y, shape)?, x.arg())?;
        check(device, &y, &Vec::from_iter(x.rows().flat_map(running_sums)), Tolerance::EXACT)
    })
}

#[test]
fn compaction_and_histograms() -> Result<()> {
    list_one_and_run("gfx1201", &[[64, 9], [0, 9], [1, 9], [1001, 600], [9001, 9000]], |device, [len, bins]| {
        let x = Input::<i32, 1>::whole(device, [len])?;
        let (mut kept, mut count, mut counts) = (device.zeros(len)?, device.alloc::<u32>(1)?, device.alloc(bins)?);
        ops::compact(device, &mut kept, &mut count, &x.slice(), fuse!(|x: i32| x > 0))?;
        let mut right = Vec::from_iter(x.values.iter().copied().filter(|&x| x > 0.0));
        check(device, &count, &[right.len() as f64], Tolerance::EXACT)?;
        right.resize(len, 0.0);
        check(device, &kept, &right, Tolerance::EXACT)?;
        ops::histogram(device, &mut counts, x.arg(), fuse!(|x: i32| Some(x.unsigned_abs() as usize)))?;
        let count = |bin: usize| x.values.iter().filter(|x| x.abs() == bin as f64).count() as f64;
        check::<u32>(device, &counts, &Vec::from_iter((0..bins).map(count)), Tolerance::EXACT)
    })
}

#[test]
fn sorts_and_top_k() -> Result<()> {
    list_one_and_run(
        "gfx950",
        &[[2, 16, 4], [1, 1, 1], [35, 9, 9], [2, 301, 301], [1, 4501, 40]],
        |device, [rows, len, k]| {
            let x = Input::<i16, 2>::whole(device, [rows, len])?;
            let (mut best, mut places) = (device.alloc(rows * k)?, device.alloc::<u32>(rows * k)?);
            let out = (TensorMutArg::new(&mut best, [rows, k])?, TensorMutArg::new(&mut places, [rows, k])?);
            ops::top_k(device, out.0, out.1, x.arg(), Order::Descending)?;
            let firsts =
                x.rows().flat_map(|row| sorted_positions(row, true).into_iter().take(k).map(|at| (at as f64, row[at])));
            let (positions, keys): (Vec<_>, Vec<_>) = firsts.unzip();
            check(device, &places, &positions, Tolerance::EXACT)?;
            check(device, &best, &keys, Tolerance::EXACT)?;

            let (mut sorted, mut right) = (device.alloc(rows * len)?, x.values.clone());
            ops::sort(device, &mut sorted, &x.slice(), Order::Ascending)?;
            right.sort_by(f64::total_cmp);
            check(device, &sorted, &right, Tolerance::EXACT)
        },
    )
}

#[test]
fn row_operations() -> Result<()> {
    let cases = [[3, 64], [1, 1], [5, 997], [2, 4097], [1, 40_000], [70, 3]];
    list_one_and_run("sm_90a", &cases, |device, shape @ [count, columns]| {
        let (x, classes) = (Input::<f32, 2>::random(device, shape, 1)?, device.zeros::<u32>(count)?);
        let (mut y, mut loss) = (device.alloc(count * columns)?, device.alloc(1)?);
        ops::softmax(device, x.arg(), TensorMutArg::new(&mut y, shape)?)?;
        check(device, &y, &Vec::from_iter(x.rows().flat_map(rows::softmax)), Tolerance { absolute: 0.0, ..NEAR })?;
        ops::cross_entropy(device, x.arg(), Targets::new(&classes), &mut loss)?;
        check(device, &loss, &[x.rows().map(|row| rows::cross_entropy(row, Some(0))).sum::<f64>() / count as f64], NEAR)
    })
}

#[test]
fn sums_over_rows() -> Result<()> {
    list_one_and_run("gfx942", &[[3, 64], [1, 1], [0, 7], [70, 3], [5, 4101]], |device, shape @ [count, columns]| {
        let [x, dy] = [1, 2].map(|seed| Input::<f32, 2>::random(device, shape, seed).unwrap());
        let weight = Input::<f32, 1>::random(device, [columns], 3)?;
        let (mut dx, mut dw, mut db) = (device.alloc(count * columns)?, device.alloc(columns)?, device.alloc(columns)?);
        let weights = weight.slice();
        let norm = NormBackward::new(0.1).weight(&weights).weight_gradient(&mut dw).bias_gradient(&mut db);
        ops::layer_norm_backward(device, x.arg(), dy.arg(), TensorMutArg::new(&mut dx, shape)?, norm)?;
        let norm = rows::Norm { centres: true, epsilon: 0.1, weight: Some(&weight.values), bias: None };
        let pairs = || x.rows().zip(dy.rows());
        check(device, &dx, &Vec::from_iter(pairs().flat_map(|(x, dy)| norm.backward(x, dy))), NEAR)?;
        let [weights, biases] = norm.parameter_gradients(pairs().map(|(x, dy)| [x.to_vec(), dy.to_vec()]), columns);
        check(device, &dw, &weights, NEAR)?;
        check(device, &db, &biases, NEAR)
    })
}

#[test]
fn rope() -> Result<()> {
    list_one_and_run("sm_80", &[[2, 2, 64], [1, 1, 2], [5, 3, 91]], |device, shape @ [tokens, heads, len]| {
        let (x, mut y) = (Input::<f32, 3>::random(device, shape, 1)?, device.alloc(tokens * heads * len)?);
        let usual = ops::rope_frequencies(len, 1e4);
        let (frequencies, positions) = (device.upload(&usual)?, device.upload(&Vec::from_iter(1..=tokens as u32))?);
        ops::rope(device, x.arg(), TensorMutArg::new(&mut y, shape)?, Rope::new(&frequencies, &positions))?;
        let turned = |(at, head)| rows::rope(head, (at / heads + 1) as f64, &widen(&usual), false);
        check(device, &y, &Vec::from_iter(x.rows().enumerate().flat_map(turned)), NEAR)
    })
}

#[test]
fn attention() -> Result<()> {
    let cases = [[1, 1, 1, 8, 64], [4, 2, 1, 37, 5], [2, 1, 21, 30, 256], [3, 3, 70, 72, 33]];
    list_one_and_run("sm_90a", &cases, |device, [heads, groups, queries, room, size]| {
        let q = Input::<bf16, 4>::random(device, [1, heads, queries, size], 1)?;
        let [k, v] = [2, 3].map(|seed| Input::<bf16, 4>::random(device, [1, groups, room, size], seed).unwrap());
        let (keys, mut out) = (room - 1, device.alloc(q.values.len())?);
        let lengths = device.upload(&[keys as u32])?;
        let key_lengths = Lengths::Padded(lengths.slice(..));
        let options = Options { scale: Some(0.25), causal: true, key_lengths, ..Options::default() };
        let tilted = fuse!(|score: f32, at: Position| score - (at.head as i32 * at.distance) as f32 / 16.0);
        attention_with(device, q.arg(), k.arg(), v.arg(), TensorMutArg::new(&mut out, q.shape)?, options, tilted)?;

        let [q, k, v] = [&q, &k, &v].map(|tensor| Vec::from_iter(tensor.rows()));
        let results = (0..heads).flat_map(|head| {
            let first = head / (heads / groups) * room;
            let score = |query: usize, key: usize, product: f64| {
                Some(0.25 * product - (head * (query + keys - queries).checked_sub(key)?) as f64 / 16.0)
            };
            attend(&q[head * queries..][..queries], &k[first..][..keys], &v[first..][..keys], size, score)
        });
        check(device, &out, &Vec::from_iter(results.flat_map(|(row, _)| row)), Tolerance::rounding_to::<bf16>(1e-4))
    })
}

#[test]
fn products_with_any_axis_of_one_or_none() -> Result<()> {
    let cases =
        [[2, 3, 5, 4], [1, 1, 1, 1], [1, 1, 33, 20], [3, 17, 1, 9], [2, 5, 7, 1], [2, 3, 4, 0], [1, 20, 19, 18]];
    list_one_and_run("gfx1100", &cases, |device, sizes @ [batch, m, n, k]| {
        let (a, b) = (Input::<f32, 3>::whole(device, [batch, m, k])?, Input::<f32, 3>::whole(device, [batch, k, n])?);
        let mut c = device.alloc::<f32>(batch * m * n)?;
        let marked = fuse!(|sum: f32, at: At| sum + (4096 * at.batch + 64 * at.row + at.column) as f32);
        let result = store_with(TensorMutArg::new(&mut c, [batch, m, n])?, marked);
        Operation::batched_matmul().run(device, (a.arg(), b.arg()), result)?;
        let (nest, load) =
            (Nest::product(sizes, false), |operand: usize, at, _: &[usize]| [&a, &b][operand].values[at]);
        let right = |(at, [batch, row, column]): (usize, [usize; 3])| {
            nest.element(at, load) + (4096 * batch + 64 * row + column) as f64
        };
        check(device, &c, &Vec::from_iter(indices([batch, m, n]).enumerate().map(right)), Tolerance::EXACT)
    })
}

#[test]
fn windows() -> Result<()> {
    let (window, steps) =
        (Window::default().stride([2, 2]).padding([1, 1]), Steps { stride: 2, padding: 1, dilation: 1 });
    list_one_and_run("sm_80", &[[2, 3, 4, 4], [1, 1, 1, 1], [1, 5, 9, 2]], |device, image| {
        let (x, filters) =
            (Input::<f32, 4>::whole(device, image)?, Input::<f32, 4>::whole(device, [image[1], image[1], 3, 3])?);
        let (shape, load) =
            ([image[0], image[1], image[2].div_ceil(2), image[3].div_ceil(2)], |operand: usize, at, _: &[usize]| {
                [&x, &filters][operand].values[at]
            });
        let mut y = device.alloc::<f32>(shape.iter().product())?;
        let right = |nest: Nest| Vec::from_iter((0..shape.iter().product()).map(|at| nest.element(at, load)));
        Operation::conv2d(window)?.run(device, (x.arg(), filters.arg()), TensorMutArg::new(&mut y, shape)?)?;
        check(device, &y, &right(Nest::convolution(&image, &filters.shape, 1, &[steps; 2])), Tolerance::EXACT)?;
        Operation::pool(Body::MeanWithoutPadding, [3, 3], window)?.run(
            device,
            x.arg(),
            TensorMutArg::new(&mut y, shape)?,
        )?;
        check(device, &y, &right(Nest::pooling(Fold::MeanOfInside, &image, &[3, 3], &[steps; 2])), NEAR)
    })
}

#[test]
fn an_operation_of_one_kernel_can_be_listed_under_a_name() -> Result<()> {
    let mut recipe = Recipe::new(["sm_80"])?.with_ptxas(None);
    recipe.list_as("softmax_f32", |device| {
        let (x, mut y) = (device.alloc::<f32>(4096)?, device.alloc::<f32>(4096)?);
        ops::softmax(device, TensorArg::new(&x, [4, 1024])?, TensorMutArg::new(&mut y, [4, 1024])?)
    })?;
    assert_eq!(recipe.build()?.bundle.entry_points()?.len(), 1);
    Ok(())
}
