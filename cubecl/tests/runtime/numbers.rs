//! Arithmetic at its edges, and on types that are not 32 bits wide.

use crate::{ONE, Values, each_device};
use cubecl_core::{self as cubecl, prelude::*};
use half::{bf16, f16};

#[cube(launch)]
fn divide<I: Int>(dividends: &mut [I], divisors: &mut [I]) {
    let (dividend, divisor) = (dividends[ABSOLUTE_POS], divisors[ABSOLUTE_POS]);
    dividends[ABSOLUTE_POS] = dividend / divisor;
    divisors[ABSOLUTE_POS] = dividend % divisor;
}

fn check_division<I: Int + CubeElement + From<i8>>(client: &Client, least: I) {
    let values = |first: I, rest: [i8; 2]| [first, rest[0].into(), rest[1].into()];
    let (dividends, divisors) =
        (Values::new(client, values(least, [7, -7])), Values::new(client, values((-1).into(), [0, 2])));
    divide::launch::<I>(client, ONE, CubeDim::new_1d(3), dividends.arg(), divisors.arg());
    assert_eq!(dividends.read(), values(least, [7, -3]));
    assert_eq!(divisors.read(), values(0.into(), [0, -1]));
}

#[test]
fn a_division_that_has_no_result_divides_by_one() {
    each_device(|_, client| {
        check_division(client, i8::MIN);
        check_division(client, i32::MIN);
        check_division(client, i64::MIN);
    });
}

#[cube(launch)]
fn widen(results: &mut [f64], a: u8, b: f16, c: i64, d: bf16, e: i16, f: f32, g: f64) {
    results[0] = f64::cast_from(a);
    results[1] = f64::cast_from(b);
    results[2] = f64::cast_from(c);
    results[3] = f64::cast_from(d);
    results[4] = f64::cast_from(e);
    results[5] = f64::cast_from(f);
    results[6] = g;
}

#[test]
fn scalars_of_every_size_arrive() {
    each_device(|_, client| {
        let (results, b, d) = (Values::new(client, [0_f64; 7]), f16::from_f32(1.5), bf16::from_f32(-2.5));
        widen::launch(client, ONE, CubeDim::new_single(), results.arg(), 200, b, -1 << 40, d, -3, 0.25, 0.1);
        assert_eq!(results.read(), [200.0, 1.5, -(2_f64.powi(40)), -2.5, -3.0, 0.25, 0.1]);
    });
}

#[cube(launch)]
fn echo(results: &mut [u64], narrow: u32, wide: u64) {
    results[0] = u64::cast_from(narrow);
    results[1] = wide;
}

/// They are passed as floats.
#[test]
fn integers_with_the_bits_of_a_nan_arrive_unchanged() {
    each_device(|_, client| {
        let (results, narrow, wide) = (Values::new(client, [0_u64; 2]), 0x7f80_0001, 0xfff0_0000_0000_0001);
        echo::launch(client, ONE, CubeDim::new_single(), results.arg(), narrow, wide);
        assert_eq!(results.read(), [narrow.into(), wide]);
    });
}
