//! The bounds in the manual are the ones that are tested: its table is read from here.

use super::{
    inputs::{Subject, distance, pairs},
    skew,
};
use crate::math;

type Function<T> = fn(T, T) -> T;

/// Each function, and its correctly rounded reference, which is told where Rust lets a number win over a NaN.
pub fn functions<T: Subject>() -> [(&'static str, Function<T>, Function<f64>); 25] {
    [
        ("exp", |x, _| math::exp(x), |x, _| pxfm::f_exp(x)),
        ("exp2", |x, _| math::exp2(x), |x, _| pxfm::f_exp2(x)),
        ("exp_m1", |x, _| math::exp_m1(x), |x, _| pxfm::f_expm1(x)),
        ("ln", |x, _| math::ln(x), |x, _| pxfm::f_log(x)),
        ("log2", |x, _| math::log2(x), |x, _| pxfm::f_log2(x)),
        ("log10", |x, _| math::log10(x), |x, _| pxfm::f_log10(x)),
        ("ln_1p", |x, _| math::ln_1p(x), |x, _| pxfm::f_log1p(x)),
        ("powf", math::powf, |x, y| if x == 1.0 || y == 0.0 { 1.0 } else { pxfm::f_pow(x, y) }),
        ("rsqrt", |x, _| math::rsqrt(x), |x, _| pxfm::f_rsqrt(x)),
        ("cbrt", |x, _| math::cbrt(x), |x, _| pxfm::f_cbrt(x)),
        (
            "hypot",
            math::hypot,
            |x, y| if x.is_infinite() || y.is_infinite() { f64::INFINITY } else { pxfm::f_hypot(x, y) },
        ),
        ("sin", |x, _| math::sin(x), |x, _| pxfm::f_sin(x)),
        ("cos", |x, _| math::cos(x), |x, _| pxfm::f_cos(x)),
        ("tan", |x, _| math::tan(x), |x, _| pxfm::f_tan(x)),
        ("asin", |x, _| math::asin(x), |x, _| pxfm::f_asin(x)),
        ("acos", |x, _| math::acos(x), |x, _| pxfm::f_acos(x)),
        ("atan", |x, _| math::atan(x), |x, _| pxfm::f_atan(x)),
        ("atan2", math::atan2, pxfm::f_atan2),
        ("sinh", |x, _| math::sinh(x), |x, _| pxfm::f_sinh(x)),
        ("cosh", |x, _| math::cosh(x), |x, _| pxfm::f_cosh(x)),
        ("tanh", |x, _| math::tanh(x), |x, _| pxfm::f_tanh(x)),
        ("asinh", |x, _| math::asinh(x), |x, _| pxfm::f_asinh(x)),
        ("acosh", |x, _| math::acosh(x), |x, _| pxfm::f_acosh(x)),
        ("atanh", |x, _| math::atanh(x), |x, _| pxfm::f_atanh(x)),
        ("erf", |x, _| math::erf(x), |x, _| pxfm::f_erf(x)),
    ]
}

/// The manual's bound for a function, and CUDA's.
pub fn bounds<T: Subject>(name: &str) -> [u64; 2] {
    let manual = std::fs::read_to_string("../docs/maths.md").expect("the manual is in the repository");
    let row = manual.lines().find(|line| line.starts_with(&format!("| `{name}`"))).expect(name);
    let cells: Vec<u64> = row.split('|').filter_map(|cell| cell.trim().parse().ok()).collect();
    cells[if T::WIDE { 2 } else { 0 }..][..2].try_into().expect(name)
}

/// Prints each function's worst distance from the reference, and fails if one is past its bound.
fn measure<T: Subject, I: Iterator<Item = (T, T)>>(inputs: impl Fn() -> I) {
    let mut failed = Vec::new();
    for (name, function, reference) in functions::<T>() {
        let (mut worst, mut at, mut exact_error) = (0, None, 0.0_f64);
        for (x, y) in inputs() {
            let precise = reference(x.into(), y.into());
            for result in skew::each(|| function(x, y)) {
                let found = distance(result, T::of(precise));
                if found > worst {
                    (worst, at) = (found, Some((x, y, result, T::of(precise))));
                }
                if !T::WIDE && (precise as f32).is_finite() && result.into().is_finite() {
                    let unit = f64::from_bits(precise.abs().max(f32::MIN_POSITIVE.into()).to_bits() >> 52 << 52);
                    exact_error = exact_error.max((result.into() - precise).abs() / unit / f64::from(f32::EPSILON));
                }
            }
        }
        let [bound, cuda] = bounds::<T>(name);
        let unrounded = if T::WIDE { String::new() } else { format!(" ({exact_error:.2} from the true value)") };
        println!("{} {name:6} {worst} of {bound} ULP{unrounded}; (x, y, result, reference) = {at:?}", T::NAME);
        if worst > bound || bound > cuda {
            failed.push(name);
        }
    }
    assert!(failed.is_empty(), "past their bounds in {}: {failed:?}", T::NAME);
}

#[test]
fn samples_are_within_the_bounds() {
    measure(|| pairs::<f32>(4000));
    measure(|| pairs::<f64>(4000));
}

#[test]
#[ignore = "takes minutes unless optimised: run `cargo xtask ulp`"]
fn sweep_is_within_the_bounds() {
    let stride: usize = std::env::var("BIPLANE_ULP_STRIDE").expect("run `cargo xtask ulp`").parse().unwrap();
    let count = u32::MAX as usize / stride + 1;
    let strided = || (0..=u32::MAX).step_by(stride).map(f32::from_bits).zip(pairs(count).map(|(_, y)| y));
    println!("one f32 in {stride}, and {count} samples of each type");
    measure(|| strided().chain(pairs(count)));
    measure(|| pairs::<f64>(count));
}

#[test]
fn results_at_special_values_are_rusts() {
    fn check<T: Subject>() {
        for (name, function, reference) in functions::<T>() {
            for (x, y) in pairs::<T>(0) {
                let (result, wanted) = (function(x, y), T::of(reference(x.into(), y.into())));
                let limit = |x: T| x.into() == 0.0 || !x.into().is_finite();
                if limit(wanted) && limit(x) || wanted.into().abs() == 1.0 && (limit(x) || x.into().abs() == 1.0) {
                    assert_eq!(distance(result, wanted), 0, "{name}({x:?}, {y:?}) is {result:?}, not {wanted:?}");
                }
            }
        }
    }
    check::<f32>();
    check::<f64>();
}

#[test]
fn exact_cases_come_out_exact() {
    fn check<T: Subject>() {
        let same = |result: T, wanted: f64| assert_eq!(result.into(), wanted);
        for n in -149..128 {
            same(math::log2(T::of(2.0_f64.powi(n))), n.into());
        }
        for n in 0..=10 {
            same(math::log10(T::of(10.0_f64.powi(n))), n.into());
        }
        for base in -250..250 {
            let base = f64::from(base);
            same(math::cbrt(T::of(base.powi(3))), base);
            for n in (0..24).take_while(|&n| base.abs().powi(n) < 16e6) {
                same(math::powf(T::of(base), T::of(n.into())), base.powi(n));
            }
        }
    }
    check::<f32>();
    check::<f64>();
}
