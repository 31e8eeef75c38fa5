//! Activations as `#[device]` functions, to fuse into products and elementwise work: `fuse!(activation::gelu)`.
//!
//! Each is `x` times a share from 0 to 1, and that share is within 3 × 10⁻⁷. As in PyTorch, −∞ gives NaN.

pub(crate) mod tensors;

use biplane::{device, math};
use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

/// `(1 + log2 Φ(−a)) / a`, the constant term first: a minimax fit on 0 to 7 that leaves Φ within 2 × 10⁻⁸. Beyond,
/// it falls without end.
const TAIL: [f32; 8] =
    [-1.151106, -0.45919827, -0.052533615, 0.0071268673, -0.00019170535, -0.00016129311, 3.373767e-5, -2.3349373e-6];

/// `x / (1 + 2^power)`
#[device]
fn logistic_share(x: f32, power: f32) -> f32 {
    x * math::fast_recip(1.0 + math::fast_exp2(power))
}

/// `x / (1 + e^−x)`, which is also called swish.
#[device(exact)]
pub fn silu(x: f32) -> f32 {
    logistic_share(x, x * -LOG2_E)
}

/// `silu(gate) × up`
#[device(exact)]
pub fn swiglu(gate: f32, up: f32) -> f32 {
    silu(gate) * up
}

/// `x Φ(x)`, where Φ is the normal distribution function.
#[device(exact)]
pub fn gelu(x: f32) -> f32 {
    let (a, mut slope) = (x.abs(), TAIL[TAIL.len() - 1]);
    #[unroll]
    for below in 1..TAIL.len() {
        slope = slope.mul_add(a, TAIL[TAIL.len() - 1 - below]);
    }
    let tail = math::fast_exp2(slope.mul_add(a, -1.0));
    x * if x < 0.0 { tail } else { 1.0 - tail }
}

/// `x / 2 × (1 + tanh(√(2 / π) × (x + 0.044715 x³)))`, the form of [`gelu`] that GPT-2 and Gemma use.
#[device(exact)]
pub fn gelu_tanh(x: f32) -> f32 {
    const LINEAR: f32 = -2.0 * LOG2_E * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    logistic_share(x, x * (x * x).mul_add(0.044715 * LINEAR, LINEAR))
}
