//! SwiGLU and GELU.

use crate::cases::{Matrix, absolute, rotate};
use biplane::prelude::*;
use biplane_ops::{activation, gelu, gelu_tanh, swiglu};
use biplane_reference::{Tolerance, rows as reference};

/// On the host they use correctly rounded instructions, so a third of the stated error is left for a card's.
#[test]
fn each_share_is_within_its_stated_error_over_the_whole_range() {
    let functions = [activation::silu, activation::gelu, activation::gelu_tanh];
    let references = [reference::silu, reference::gelu, reference::gelu_tanh];
    let near = (-20_000..20_000).map(|step| step as f32 / 1000.0);
    let all = (0..=u32::MAX).step_by(1 << 18).map(f32::from_bits).filter(|x| !x.is_subnormal());
    for x in near.chain(all) {
        for (which, (found, right)) in functions.into_iter().zip(references).enumerate() {
            let (found, right) = (found(x), right(x.into()));
            assert!(
                absolute(2e-7 * f64::from(x.abs())).admits(found.into(), right),
                "{which}: {x} gives {found}, not {right}"
            );
        }
    }
}

#[test]
fn tensors_are_activated_with_one_rounding() {
    const ERROR: Tolerance = Tolerance { absolute: 3e-7 * 6.0, relative: 0.0 };
    rotate(3, &["swiglu", "gelu", "gelu_tanh"], |device, name| {
        let (x, mut y) = (Matrix::<bf16>::spoilt(device, [9, 48], 6.0)?, Matrix::blank(device, [9, 24])?);
        let (left, right) = (x.read().slice(1, 0..24)?, x.read().slice(1, 24..48)?);
        let function = match name {
            "swiglu" => {
                swiglu(device, right, left, y.write()).map(|()| (|x, up| reference::silu(x) * up) as fn(_, f64) -> _)
            }
            "gelu" => gelu(device, right, y.write()).map(|()| (|x, _| reference::gelu(x)) as _),
            _ => gelu_tanh(device, right, y.write()).map(|()| (|x, _| reference::gelu_tanh(x)) as _),
        }?;
        y.assert_rows(name, ERROR, |row| (0..24).map(|at| function(x.row(row)[24 + at], x.row(row)[at])).collect())
    });
}
