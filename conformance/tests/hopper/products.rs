//! Every form of a warpgroup's product.

use crate::{entry, hopper};
use biplane::{
    Result,
    barrier::Barriers,
    fp8::{F8E4M3, F8E5M2},
    mma::{A, Accumulator, Best, Choice, Element, Fragment, Major, Tf32},
    pipeline::Pipeline,
    prelude::*,
    tile::{Tile, Tiles},
    tma::{self, View},
    warpgroup::{self, Sums},
};
use biplane_conformance::{assert_mentions, failure};

const M: usize = 128;

/// Each of two groups takes a band. The tiles are the whole matrices.
#[kernel]
fn product<
    U: Element,
    V: Element,
    T: Number,
    const N: usize,
    const AR: usize,
    const AC: usize,
    const BR: usize,
    const BC: usize,
>(
    a: &[U],
    b: &[V],
    c: &mut [T],
    #[comptime] a_major: Major,
    #[comptime] b_major: Major,
) {
    let (left, right, full) = (Tile::<U, AR, AC>::shared(), Tile::<V, BR, BC>::shared(), Barriers::<1>::new(1).at(0));
    if block::thread() == 0 {
        full.arrive_expecting(AR * AC * size_of::<U>() + BR * BC * size_of::<V>());
        tma::load(left, a, View::new(AR, AC), [0, 0], full);
        tma::load(right, b, View::new(BR, BC), [0, 0], full);
    }
    full.wait(0);
    // One group adds to its sums, and the other overwrites them.
    let (mut sums, band) = (Sums::<T, N>::fill(T::ONE), warpgroup::index());
    if band == 0 {
        sums.add_product(left, a_major, band, right, b_major);
        sums.wait::<0>();
    } else {
        sums = Sums::<T, N>::product(left, a_major, band, right, b_major);
        sums.wait::<0>();
        sums = sums.map(|_, _, sum| sum + T::ONE);
    }
    sums.for_each(|row, column, sum| c[(64 * band + row) * N + column] = sum);
}

fn stored<T>(salt: usize, [rows, columns]: [usize; 2], major: Major, convert: fn(f32) -> T) -> Vec<T> {
    let at = |row, column| if major == Major::Row { entry(salt, row, column) } else { entry(salt, column, row) };
    (0..rows * columns).map(|i| convert(at(i / columns, i % columns))).collect()
}

fn expected<T: Number>([m, n, k]: [usize; 3], start: f32) -> Vec<T> {
    (0..m * n)
        .map(|i| T::from_f32(start + (0..k).map(|k| entry(1, i / n, k) * entry(2, k, i % n)).sum::<f32>()))
        .collect()
}

fn check<
    U: Element,
    V: Element,
    T: Number,
    const N: usize,
    const AR: usize,
    const AC: usize,
    const BR: usize,
    const BC: usize,
>(
    [a_major, b_major]: [Major; 2],
    left: fn(f32) -> U,
    right: fn(f32) -> V,
) -> Result<()> {
    let device = hopper();
    let (a, b) =
        (device.upload(&stored(1, [AR, AC], a_major, left))?, device.upload(&stored(2, [BR, BC], b_major, right))?);
    let mut c = device.zeros(M * N)?;
    device.launch(Grid::new(1, 256), product::<U, V, T, N, AR, AC, BR, BC>(&a, &b, &mut c, a_major, b_major))?;
    assert!(c.to_vec()? == expected::<T>([M, N, AR * AC / M], 1.0), "{AR}×{AC} times {BR}×{BC}");
    Ok(())
}

const ALONG_K: [Major; 2] = [Major::Row, Major::Column];

#[test]
fn each_element_type_multiplies() -> Result<()> {
    check::<f16, f16, f32, 8, M, 16, 8, 16>(ALONG_K, f16::from_f32, f16::from_f32)?;
    check::<bf16, bf16, f32, 256, M, 32, 256, 32>(ALONG_K, bf16::from_f32, bf16::from_f32)?;
    check::<f32, f32, f32, 40, M, 64, 40, 64>(ALONG_K, |x| x, |x| x)?;
    check::<f16, f16, f16, 24, M, 32, 24, 32>(ALONG_K, f16::from_f32, f16::from_f32)?;
    check::<i8, i8, i32, 24, M, 96, 24, 96>(ALONG_K, |x| x as i8, |x| x as i8)?;
    check::<F8E4M3, F8E5M2, f32, 72, M, 128, 72, 128>(ALONG_K, F8E4M3::from_f32, F8E5M2::from_f32)
}

#[test]
fn sixteen_bit_factors_can_be_transposed() -> Result<()> {
    let (across, half) = ([Major::Column, Major::Row], f16::from_f32);
    check::<f16, f16, f32, 128, 32, M, 32, 128>(across, half, half)?;
    check::<f16, f16, f32, 96, M, 32, 32, 96>([Major::Row; 2], half, half)?;
    check::<f16, f16, f32, 48, M, 32, 32, 48>([Major::Row; 2], half, half)
}

/// Each plane loads its own rows of A, and the sums pass through fragments both ways.
#[kernel]
fn from_registers<U: Element, T: Number, I: Choice>(a: &[U], b: &[U], c: &mut [T]) {
    let (right, top) = (Tile::<U, 32, 64>::shared(), 16 * plane::index());
    for at in (block::thread()..32 * 64).step_by(128) {
        right.set(at / 64, at % 64, b[at]);
    }
    tma::fence();
    block::sync();
    let mut sums =
        Sums::<T, 32>::from_fragment(Fragment::<Accumulator, T, 16, 32>::load(&c[top * 32..], 32, Major::Row));
    sums.add_fragment_product(Fragment::<A, U, 16, 64, I>::load(&a[top * 64..], 64, Major::Row), right, Major::Column);
    sums.wait::<0>();
    sums.to_fragment().store(&mut c[top * 32..], 32, Major::Row);
}

fn check_registers<U: Element, T: Number, I: Choice>(convert: fn(f32) -> U) -> Result<()> {
    let device = hopper();
    let a = device.upload(&stored(1, [64, 64], Major::Row, convert))?;
    let b = device.upload(&stored(2, [32, 64], Major::Column, convert))?;
    let start = stored(3, [64, 32], Major::Row, T::from_f32);
    let mut c = device.upload(&start)?;
    device.launch(Grid::new(1, 128), from_registers::<U, T, I>(&a, &b, &mut c))?;
    assert!(c.to_vec()?.into_iter().eq(expected::<T>([64, 32, 64], 0.0).into_iter().zip(start).map(|(x, y)| x + y)));
    Ok(())
}

#[test]
fn the_left_factor_can_be_in_registers() -> Result<()> {
    check_registers::<bf16, f32, Best>(bf16::from_f32)?;
    check_registers::<f16, f16, Best>(f16::from_f32)?;
    check_registers::<f32, f32, Tf32>(|x| x)?;
    check_registers::<i8, i32, Best>(|x| x as i8)?;
    check_registers::<F8E4M3, f32, Best>(F8E4M3::from_f32)
}

/// The tile that `cargo xtask verify triton` also has Triton compile.
#[kernel]
fn pipelined<T: Number, const BR: usize, const BC: usize>(a: &[bf16], b: &[bf16], c: &mut [T], k: usize) {
    let (left, right) = (Tiles::<bf16, 64, 64, 2>::shared(), Tiles::<bf16, BR, BC, 2>::shared());
    let (out, mut sums) = (Tile::<T, 64, 128>::shared(), Sums::<f32, 128>::fill(0.0));
    Pipeline::<2>::new().run(
        k.div_ceil(64),
        |step, fill| {
            fill.copy(left, a, View::new(60, k), [0, 64 * step]);
            if BR == 64 {
                fill.copy(right, b, View::new(k, 120), [64 * step, 0]);
            } else {
                fill.copy(right, b, View::new(120, k), [0, 64 * step]);
            }
        },
        |_, stage| {
            sums.add_product(
                left.at(stage),
                Major::Row,
                0,
                right.at(stage),
                if BR == 64 { Major::Row } else { Major::Column },
            );
            sums.wait::<0>();
        },
    );
    sums.store(out, 0, |_, _, sum| T::from_f32(sum));
    tma::fence();
    block::sync();
    if block::thread() == 0 {
        tma::store(out, c, View::new(60, 120), [0, 0]);
        tma::wait_for_stores::<0>();
    }
}

fn check_pipelined<T: Number, const BR: usize, const BC: usize>(k: usize, b_major: Major) -> Result<()> {
    let (device, shape) = (hopper(), if b_major == Major::Row { [k, 120] } else { [120, k] });
    let a = device.upload(&stored(1, [60, k], Major::Row, bf16::from_f32))?;
    let (b, mut c) = (device.upload(&stored(2, shape, b_major, bf16::from_f32))?, device.zeros(60 * 120)?);
    device.launch(Grid::new(1, 128), pipelined::<T, BR, BC>(&a, &b, &mut c, k))?;
    assert!(c.to_vec()? == expected::<T>([60, 120, k], 0.0));
    Ok(())
}

#[test]
fn a_pipeline_feeds_products_and_a_store_clips_the_result() -> Result<()> {
    check_pipelined::<bf16, 128, 64>(200, Major::Column)?;
    check_pipelined::<bf16, 64, 128>(200, Major::Row)
}

#[test]
fn products_read_what_threads_have_copied() -> Result<()> {
    check_pipelined::<f32, 128, 64>(132, Major::Column)
}

#[test]
fn what_a_target_lacks_is_refused_with_what_it_has() -> Result<()> {
    for (name, has) in [("sm_80", "cp.async"), ("gfx942", "global_load_lds"), ("gfx1201", "only ordinary")] {
        let device = Device::named(&format!("sim:{name}"))?;
        let (a, mut c) = (device.zeros::<f16>(M * 16)?, device.zeros::<f32>(M * 8)?);
        let call = product::<f16, f16, f32, 8, M, 16, 8, 16>(&a, &a, &mut c, Major::Row, Major::Column);
        assert_mentions(&failure(&device, Grid::new(1, 256), call), &[name, "has no warpgroup products", has]);
    }
    let device = hopper();
    let (a, b, mut c) = (device.zeros::<f16>(M * 16)?, device.zeros::<bf16>(M * 16)?, device.zeros::<f32>(M * 8)?);
    let mixed = product::<f16, bf16, f32, 8, M, 16, 8, 16>(&a, &b, &mut c, Major::Row, Major::Column);
    assert_mentions(&failure(&device, Grid::new(1, 256), mixed), &["sm_90a has no", "f32.f16.bf16", "f32.e4m3.e5m2"]);
    let odd = a.slice(1..);
    let unaligned = product::<f16, f16, f32, 8, M, 16, 8, 16>(&odd, &a, &mut c, Major::Row, Major::Column);
    assert_mentions(&failure(&device, Grid::new(1, 256), unaligned), &["products.rs", "multiples of 16 bytes"]);
    Ok(())
}
