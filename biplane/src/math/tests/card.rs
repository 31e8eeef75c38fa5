//! The manual's bounds on a card, whose approximate instructions are the real ones.

use super::{
    accuracy::{bounds, functions},
    inputs::{Subject, distance, pairs},
};
use crate::{atomic::Ordering, prelude::*};

const SAMPLES: usize = 100_000;

macro_rules! numbered {
    ($x:ident, $y:ident; $($number:literal $name:ident($($arg:ident)?))*) => {
        /// Each with its number, and whether it has a second argument.
        const NUMBERED: &[(&str, u32, bool)] = &[$((stringify!($name), $number, !stringify!($($arg)?).is_empty())),*];

        #[device]
        fn nth<T: math::Real>(number: u32, $x: T, $y: T) -> T {
            match number {
                $($number => $x.$name($($arg)?),)*
                _ => $x,
            }
        }
    };
}

numbered! {
    x, y;
    0 exp() 1 exp2() 2 exp_m1() 3 ln() 4 log2() 5 log10() 6 ln_1p() 7 powf(y) 8 rsqrt() 9 cbrt() 10 hypot(y) 11 sin()
    12 cos() 13 tan() 14 asin() 15 acos() 16 atan() 17 atan2(y) 18 sinh() 19 cosh() 20 tanh() 21 asinh() 22 acosh()
    23 atanh() 24 erf()
}

#[kernel]
fn apply<T: math::Real>(xs: &[T], ys: &[T], out: &mut [T], #[comptime] number: u32) {
    let i = grid::thread();
    if i < out.len() {
        out[i] = nth(number, xs[i], ys[i]);
    }
}

/// Keeps the greatest distance from the rounded `f64` result, with the argument's bits below it.
#[kernel]
fn every_f32(worst: &[Atomic<u64>], #[comptime] number: u32) {
    let x = f32::from_bits(grid::thread() as u32);
    let (found, wanted) = (nth(number, x, x), nth(number, x as f64, 0.0) as f32);
    let apart = if found.is_nan() && wanted.is_nan() { 0 } else { found.to_bits().abs_diff(wanted.to_bits()) };
    let most = plane::max((apart as u64) << 32 | x.to_bits() as u64);
    if plane::lane() == 0 && most >> 32 > worst[0].load(Ordering::Relaxed) >> 32 {
        worst[0].fetch_max(most, Ordering::Relaxed);
    }
}

fn report<T: Subject>(name: &str, inputs: &str, apart: u64, at: impl std::fmt::Debug) -> Option<String> {
    let [bound, _] = bounds::<T>(name);
    let line = format!("{} {name:6} {apart} of {bound} ULP over {inputs}, at {at:?}", T::NAME);
    std::println!("{line}");
    (apart > bound).then_some(line)
}

fn past_bounds<T: Subject>(device: &Device) -> crate::Result<Vec<String>> {
    let (xs, ys): (Vec<T>, Vec<T>) = pairs::<T>(SAMPLES).unzip();
    let (x, y, mut out) = (device.upload(&xs)?, device.upload(&ys)?, device.zeros(xs.len())?);
    let mut failed = Vec::new();
    for (&(name, number, _), (same_name, _, reference)) in NUMBERED.iter().zip(functions::<T>()) {
        assert_eq!(name, same_name);
        device.launch(Grid::cover(xs.len()), apply(&x, &y, &mut out, number))?;
        let results = xs.iter().zip(&ys).zip(out.to_vec()?);
        let apart = results.map(|((&x, &y), found)| (distance(found, T::of(reference(x.into(), y.into()))), [x, y]));
        let (apart, at) = apart.max_by_key(|(apart, _)| *apart).expect("there are samples");
        failed.extend(report::<T>(name, "the samples", apart, at));
    }
    Ok(failed)
}

#[test]
#[ignore = "needs a card: run `cargo xtask ulp --card`"]
fn samples_are_within_the_bounds() -> crate::Result<()> {
    let device = Device::gpu()?;
    assert_eq!([past_bounds::<f32>(&device)?, past_bounds::<f64>(&device)?].concat(), [""; 0]);
    Ok(())
}

#[test]
#[ignore = "needs a card: run `cargo xtask ulp --card`"]
fn every_f32_is_within_the_bounds() -> crate::Result<()> {
    let (device, mut failed) = (Device::gpu()?, Vec::new());
    for &(name, number, _) in NUMBERED.iter().filter(|(_, _, has_two)| !has_two) {
        let mut worst = device.zeros::<u64>(1)?;
        device.launch(Grid::new(1 << 24, 256), every_f32(&mut worst, number))?;
        let worst = worst.to_vec()?[0];
        failed.extend(report::<f32>(name, "every f32", worst >> 32, f32::from_bits(worst as u32)));
    }
    assert_eq!(failed, [""; 0]);
    Ok(())
}
