//! Conversions that the IR lacks, as Rust for kernels to inline. Floats of eight bits and fewer saturate, as CubeCL's do.

use biplane::{
    __private::{Describer, describer_of, never, slot},
    device,
    fp8::{F8E4M3, F8E5M2},
};
use cubecl_core::ir::FloatKind;

/// What [`Inliner::call`](biplane_front::Inliner::call) takes for a function of one number.
macro_rules! describer {
    ($function:ident) => {{
        let _used = $function;
        describer_of(|| $function::twin(slot(), slot(), never(slot())))
    }};
}

/// The functions from a small float's bits to `f32`, and back.
pub fn codec(kind: FloatKind) -> Option<[Describer; 2]> {
    Some(match kind {
        FloatKind::E4M3 => [describer!(from_e4m3), describer!(to_e4m3)],
        FloatKind::E5M2 => [describer!(from_e5m2), describer!(to_e5m2)],
        FloatKind::E2M3 => [describer!(from_e2m3), describer!(to_e2m3)],
        FloatKind::E3M2 => [describer!(from_e3m2), describer!(to_e3m2)],
        FloatKind::E2M1 => [describer!(from_e2m1), describer!(to_e2m1)],
        FloatKind::UE8M0 => [describer!(from_ue8m0), describer!(to_ue8m0)],
        _ => return None,
    })
}

/// The functions from an `f64`, an `i64` and a `u64` to an `f32` that is odd unless it is exact. Rounding that to a
/// narrower float gives what rounding once would.
pub fn to_odd() -> [Describer; 3] {
    [describer!(odd_of_float), describer!(odd_of_signed), describer!(odd_of_unsigned)]
}

/// The function that rounds an `f32` to ten bits of fraction.
pub fn to_tf32() -> Describer {
    describer!(nearest_tf32)
}

#[device]
fn odd_of_float(x: f64) -> f32 {
    let nearest = x as f32;
    let step_back = u32::from(f64::from(nearest).abs() > x.abs());
    f32::from_bits((nearest.to_bits() - step_back) | u32::from(f64::from(nearest) != x))
}

#[device]
fn odd_of_unsigned(x: u64) -> f32 {
    let last_place = 1_u64 << 40_u32.saturating_sub(x.leading_zeros());
    let lost = x & (last_place - 1);
    ((x - lost) | if lost == 0 { 0 } else { last_place }) as f32
}

#[device]
fn odd_of_signed(x: i64) -> f32 {
    let magnitude = odd_of_unsigned(x.unsigned_abs());
    if x < 0 { -magnitude } else { magnitude }
}

/// Ties go away from zero.
#[device]
fn nearest_tf32(x: f32) -> f32 {
    if x.is_nan() { x } else { f32::from_bits((x.to_bits() + 0x1000) & !0x1fff) }
}

#[device]
fn from_e4m3(bits: u8) -> f32 {
    F8E4M3::from_bits(bits).to_f32()
}

#[device]
fn to_e4m3(x: f32) -> u8 {
    F8E4M3::from_f32_saturating(x).to_bits()
}

#[device]
fn from_e5m2(bits: u8) -> f32 {
    F8E5M2::from_bits(bits).to_f32()
}

#[device]
fn to_e5m2(x: f32) -> u8 {
    F8E5M2::from_f32_saturating(x).to_bits()
}

// But for its scale and the place of its sign, a float of six bits is one of the least of a float of eight.

#[device]
fn as_eight_bits(bits: u8) -> u8 {
    (bits & 0x20) << 2 | bits & 0x1f
}

#[device]
fn as_six_bits(bits: u8) -> u8 {
    (bits & 0x80) >> 2 | (bits & 0x7f).min(0x1f)
}

#[device]
fn from_e2m3(bits: u8) -> f32 {
    from_e4m3(as_eight_bits(bits)) * 64.0
}

#[device]
fn to_e2m3(x: f32) -> u8 {
    as_six_bits(to_e4m3(x / 64.0))
}

#[device]
fn from_e3m2(bits: u8) -> f32 {
    from_e5m2(as_eight_bits(bits)) * 4096.0
}

#[device]
fn to_e3m2(x: f32) -> u8 {
    as_six_bits(to_e5m2(x / 4096.0))
}

#[device]
fn from_e2m1(bits: u8) -> f32 {
    from_e2m3((bits & 0xf) << 2)
}

/// The magnitudes are 0, 0.5, 1, 1.5, 2, 3, 4 and 6. Their codes count the midpoints below them; a tie goes to the even one.
#[device]
fn to_e2m1(x: f32) -> u8 {
    let size = x.abs();
    let to_odd = u8::from(size > 0.25) + u8::from(size > 1.25) + u8::from(size > 2.5) + u8::from(size > 5.0);
    let to_even = u8::from(size >= 0.75) + u8::from(size >= 1.75) + u8::from(size >= 3.5);
    if x.is_nan() { 7 } else { u8::from(x.is_sign_negative()) << 3 | (to_odd + to_even) }
}

#[device]
fn from_ue8m0(bits: u8) -> f32 {
    match bits {
        0 => f32::from_bits(1 << 22),
        0xff => f32::NAN,
        _ => f32::from_bits(u32::from(bits) << 23),
    }
}

/// It rounds up, so that what is divided by the scale does not overflow.
#[device]
fn to_ue8m0(x: f32) -> u8 {
    if x.is_nan() {
        0xff
    } else if x <= from_ue8m0(0) {
        0
    } else {
        x.to_bits().div_ceil(1 << 23).min(0xfe) as u8
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each code has the value that its fields say, and each midpoint goes to the even code.
    fn check(decode: fn(u8) -> f32, encode: fn(f32) -> u8, exponent_bits: u32, fraction_bits: u32) {
        let (count, bias) = (1_u8 << (exponent_bits + fraction_bits), (1 << (exponent_bits - 1)) - 1);
        for code in 0..count {
            let (exponent, fraction) =
                (i32::from(code >> fraction_bits), f32::from(code) / f32::from(1_u8 << fraction_bits) % 1.0);
            let value = (fraction + f32::from(exponent > 0)) * 2_f32.powi(exponent.max(1) - bias);
            assert_eq!([decode(code), decode(count | code)], [value, -value], "{code}");
            assert_eq!([encode(value), encode(-value)], [code, count | code], "{value}");
            if code + 1 < count {
                let middle = (value + decode(code + 1)) / 2.0;
                assert_eq!(
                    [middle.next_down(), middle, middle.next_up()].map(encode),
                    [code, code + code % 2, code + 1]
                );
            }
        }
        assert_eq!([1e9, f32::INFINITY, -1e9].map(encode), [count - 1, count - 1, 2 * count - 1]);
    }

    #[test]
    fn floats_of_six_and_four_bits_round_to_even_and_saturate() {
        check(from_e2m3, to_e2m3, 2, 3);
        check(from_e3m2, to_e3m2, 3, 2);
        check(from_e2m1, to_e2m1, 2, 1);
    }
}
