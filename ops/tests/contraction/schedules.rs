//! Which schedule an operation gets, what the thin and direct ones do to memory, and tensors past 2³¹ elements.

use crate::harness::{Case, Placed, spread};
use biplane::{
    Simulation, Target,
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_conformance::assert_mentions;
use biplane_ops::{
    Result,
    contraction::{At, Body, Direct, Operation, Plan, Schedule, Thin, View, ViewMut, Window, store_with},
};

fn simulator(target: &str, change: impl FnOnce(&mut Simulation)) -> Result<Device> {
    let mut simulation = Simulation::default();
    change(&mut simulation);
    Ok(Device::simulated(Target::named(target).unwrap(), simulation)?)
}

/// A simulator that says it is as large as an H100.
fn large_card() -> Result<Device> {
    simulator("sm_90a", |card| (card.processors, card.options.resident_threads) = (132.try_into().unwrap(), 132 * 2048))
}

fn plan(device: &Device, case: &Case) -> Result<Plan> {
    let buffer = |placed: &Placed| device.alloc::<bf16>(placed.shape.iter().product());
    let [first, second, last] = [0, case.tensors.len() - 2, case.tensors.len() - 1].map(|at| &case.tensors[at]);
    let (a, b, mut c) = (buffer(first)?, buffer(second)?, buffer(last)?);
    let (a, b) = (
        View::with_strides(&a, &first.shape, &first.strides)?,
        View::with_strides(&b, &second.shape, &second.strides)?,
    );
    let c = ViewMut::with_strides(&mut c, &last.shape, &last.strides)?;
    if case.tensors.len() == 3 { case.operation.plan(device, (a, b), c) } else { case.operation.plan(device, a, c) }
}

#[test]
fn each_kind_of_shape_gets_its_schedule_on_a_large_card() -> Result<()> {
    let device = large_card()?;
    for (text, extents, parts) in [
        (
            "mk,k->m",
            &[4096, 4096][..],
            &["Thin", "first operand is read once, along k", "16-byte", "split:    none"][..],
        ),
        ("mk,kn->mn", &[4, 4096, 4096], &["Thin", "second operand is read once, along n", "16-byte", "second kernel"]),
        ("mk,k->m", &[576, 1536], &["Thin", "144 of 256 threads", "for 1 of a thread's"]),
        ("mk,k->m", &[4096, 4095], &["Thin", " 2-byte"]),
        ("k,k->", &[100_000_001], &["Thin", "16-byte", "second kernel"]),
        ("bhd,bhkd->bhk", &[8, 8, 1000, 128], &["Thin", "batch 64"]),
        ("mk,kn->mn", &[8, 1024, 1024], &["Thin"]),
        ("mk,kn->mn", &[8, 4096, 4096], &["Tiled"]),
        ("mk,kn->mn", &[9, 1024, 1024], &["Tiled"]),
        ("bmk,bkn->bmn", &[2, 100, 50, 72], &["Tiled", "batch 2, m 100, n 50 and k 72"]),
        ("bmk,bkn->bmn", &[1 << 20, 3, 3, 3], &["Direct"]),
        ("ij,ij->ij", &[4096, 4096], &["Direct", "16-byte"]),
        ("ij->j", &[512, 1 << 16], &["Direct", "16-byte", "second kernel"]),
        ("ij->i", &[1 << 16, 512], &["Direct", "32 on each result", "split:    none"]),
        ("mk,kn->mn", &[0, 5, 5], &["nothing runs"]),
    ] {
        assert_mentions(&plan(&device, &Case::einsum(text, extents))?.to_string(), parts);
    }
    Ok(())
}

#[test]
fn a_thin_product_reads_its_matrix_once_and_in_wide_loads() -> Result<()> {
    for (target, is_transposed) in [("sm_90a", false), ("gfx942", true)] {
        let device = simulator(target, |simulation| simulation.options.profile = true)?;
        let (matrix, vectors, mut result) =
            (device.zeros::<bf16>(64 * 512)?, device.zeros::<bf16>(3 * 512)?, device.zeros::<bf16>(3 * 64)?);
        let a = TensorArg::with_strides(&matrix, [64, 512], if is_transposed { [1, 64] } else { [512, 1] })?;
        biplane_ops::matmul(
            &device,
            a,
            TensorArg::new(&vectors, [3, 512])?.permute([1, 0])?,
            TensorMutArg::new(&mut result, [64, 3])?,
        )?;
        device.sync()?;
        let (profiles, address) = (device.take_profiles()?, device.lend(&matrix)?.address());
        let counts = profiles[0].1.buffers[&address];
        assert_eq!((counts.sectors * 32, counts.wide_bytes), (2 * 64 * 512, 2 * 64 * 512), "{target}");
    }
    Ok(())
}

#[test]
fn a_split_gives_the_same_bits_in_any_order_of_blocks() -> Result<()> {
    let values = biplane_reference::random::<f32>(5003, 1);
    let thin = Schedule::Thin(Thin { threads: 64, sharers: 64, rows: 1, depth: 4, rounds: 2, split_k: 9 });
    let sums = [1, 2, 3].map(|seed| -> Result<u32> {
        let device = simulator("sm_80", |simulation| simulation.options.seed = Some(seed))?;
        let (x, mut sum) = (device.upload(&values)?, device.alloc::<f32>(1)?);
        Operation::dot().plan(&device, (&x, &x), &mut sum)?.with_schedule(thin.clone())?.run(
            &device,
            (&x, &x),
            &mut sum,
        )?;
        Ok(sum.to_vec()?[0].to_bits())
    });
    let [first, second, third] = sums.map(Result::unwrap);
    let right: f64 = values.iter().map(|&value| f64::from(value).powi(2)).sum();
    assert!(first == second && second == third && (f64::from(f32::from_bits(first)) - right).abs() < 1e-3);
    Ok(())
}

#[test]
fn a_depthwise_filter_is_turned_to_suit_channels_last() {
    spread([()], |device, ()| {
        let (image, filter) = ([2, 16, 20, 16], [16, 3, 3]);
        let tensors = vec![Placed::channels_last(&image), Placed::dense(&filter), Placed::channels_last(&image)];
        let operation = Operation::depthwise_conv(Window::default().padding([1, 1]))?;
        let wide = Schedule::Direct(Direct { run: 8, unrolled: 9, sharers: 1, split_k: 1 });
        let case = Case::of_maps(operation, &[2, 16, 20, 16, 3, 3], tensors);
        let plan = case.check::<bf16>(device, &mut |plan| plan.with_schedule(wide.clone()))?;
        assert_mentions(&plan.to_string(), &["16-byte", "copies it with its channels last"]);
        Ok(())
    });
}

#[test]
fn windows_slide_along_wide_loads_and_share_them_among_runs() {
    let (first, last) = (Placed::dense as fn(&[usize]) -> Placed, Placed::channels_last as fn(&[usize]) -> Placed);
    let apart = |shape: &[usize]| Placed::new(shape, &[0, 1, 2, 3], 8 - shape[3] % 8, 0);
    let shifted = |shape: &[usize]| Placed { start: 1, ..Placed::dense(shape) };
    // With no body it is a depthwise convolution. Then come the width, the window's size, stride, padding and dilation.
    let cases = [
        (None, first, [16, 3, 1, 1, 1], "16-byte ones, for 16"),
        (None, first, [8, 7, 1, 3, 1], "16-byte ones, for 16"),
        (None, first, [24, 3, 1, 8, 8], "16-byte ones, for 16"),
        (None, first, [24, 5, 2, 2, 1], "8-byte ones, for 8"),
        (None, first, [14, 3, 1, 1, 1], "4-byte ones, for 8"),
        (None, first, [7, 3, 1, 1, 1], "2-byte ones, for 4"),
        (None, last, [6, 3, 1, 1, 1], "16-byte ones, for 16"),
        (None, shifted, [16, 3, 1, 1, 1], "2-byte"),
        (Some(Body::Max), first, [32, 3, 2, 1, 1], "16-byte ones, for 16"),
        (Some(Body::Max), last, [8, 3, 2, 1, 1], "16-byte ones, for 16"),
        (Some(Body::Min), apart, [15, 3, 2, 1, 1], "2-byte"),
        (Some(Body::Mean), first, [16, 2, 2, 0, 1], "16-byte ones, for 16"),
        (Some(Body::Mean), apart, [10, 3, 1, 0, 1], "4-byte"),
        (Some(Body::MeanWithoutPadding), first, [8, 3, 1, 1, 1], "16-byte ones, for 16"),
    ];
    spread(cases.iter().enumerate(), |device, &(number, &(body, place, [width, size, stride, padding, by], loads))| {
        let window = Window::default().stride([stride; 2]).padding([padding; 2]).dilation([by; 2]);
        let (image, filter) = ([2, 8, 4, width], [8, size, size]);
        let (operation, shapes) = match body {
            Some(body) => (Operation::pool(body, [size; 2], window)?, vec![&image[..]]),
            None => (Operation::depthwise_conv(window)?, vec![&image[..], &filter]),
        };
        let result = operation.result_shape(&shapes)?;
        let mut tensors = vec![place(&image), Placed::dense(&filter), place(&result)];
        if body.is_some() {
            tensors.remove(1);
        }
        let case = Case::of_maps(operation, &[&result[..], &[size; 2]].concat(), tensors);
        // Lanes and blocks can only share the rows of a window that is too large to unroll.
        let parts = if size == 7 { 2 } else { 1 };
        let schedule = Schedule::Direct(Direct { run: 16, unrolled: 9, sharers: parts, split_k: parts });
        let case = Case { is_fused: number % 2 == 0, ..case };
        let plan = case.check::<bf16>(device, &mut |plan| plan.with_schedule(schedule.clone()))?;
        assert_mentions(&plan.to_string(), &[loads]);
        Ok(())
    });
}

/// Rows that lie 2³⁰ elements apart, in buffers that are otherwise untouched.
#[test]
fn offsets_pass_2_to_the_32() {
    const APART: usize = 1 << 30;
    let direct = Schedule::Direct(Direct { run: 4, unrolled: 4, sharers: 2, split_k: 2 });
    spread([None, Some(direct)], |device, schedule| {
        let (mut matrix, mut result) = (device.alloc::<i8>(4 * APART + 16)?, device.alloc::<i8>(4 * APART + 1)?);
        for row in 0..5 {
            device.fill(&mut matrix.slice_mut(row * APART..row * APART + 16), row as i8 + 1)?;
        }
        let (a, x) = (TensorArg::with_strides(&matrix, [5, 16], [APART, 1])?, device.upload(&[1_i8; 16])?);
        let with_row = fuse!(|sum: i32, at: At| (sum + (at.offset >> 30) as i32) as i8);
        let mut y = TensorMutArg::with_strides(&mut result, [5], [APART])?;
        let plan = Operation::matvec().plan(device, (a, &x), store_with(y.reborrow(), with_row))?;
        let plan = schedule.clone().map_or(Ok(plan.clone()), |schedule| plan.with_schedule(schedule))?;
        plan.run(device, (a, &x), store_with(y, with_row))?;
        let found = [0, 1, 2, 3, 4].map(|row| result.slice(row * APART..=row * APART).to_vec().unwrap()[0]);
        assert_eq!(found, [16, 33, 50, 67, 84], "{plan}");

        // Loops that do not merge, so that a thread finds its place by wide divisions.
        let (a, mut sums) =
            (TensorArg::with_strides(&matrix, [5, 2, 2, 3], [APART, 8, 4, 1])?, device.alloc::<i32>(10)?);
        biplane_ops::einsum(device, "ijkl->ji", a, TensorMutArg::new(&mut sums, [2, 5])?)?;
        assert_eq!(sums.to_vec()?, [6, 12, 18, 24, 30, 6, 12, 18, 24, 30]);
        Ok(())
    });
}

#[test]
fn empty_loops_give_what_no_values_give() {
    let bodies = [Body::Sum, Body::Max, Body::Mean];
    spread(bodies, |device, &body| {
        let mut case = Case::einsum("ik,k->i", &[3, 0]);
        case = Case::of_maps(case.operation.with_body(body), &[3, 0], case.tensors);
        case.check::<f32>(device, &mut Ok).map(drop)
    });
}

/// They are compiled and not run, which the simulator would take too long for.
#[test]
fn loops_of_more_than_2_to_the_32_points_fit_the_grid() -> Result<()> {
    const LEN: usize = (1 << 32) + 1;
    let device = Device::named("sim:gfx942")?;
    let (x, mut y) = (device.alloc::<i8>(LEN)?, device.alloc::<i8>(LEN)?);
    for (text, len) in [("i,i->i", LEN), ("i,i->", 1)] {
        let graph = device.capture(|stream| biplane_ops::einsum(stream, text, (&x, &x), y.slice_mut(..len)))?;
        assert!(!graph.compilations().collect::<biplane::Result<Vec<_>>>()?.is_empty());
    }
    Ok(())
}
