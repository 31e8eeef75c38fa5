//! Where a model's numbers come from.

use anyhow::Result;
use biplane::bf16;

/// Tensors under the names that `transformers` gives them.
pub trait Weights {
    /// Whether there is such a tensor. Biases may be absent.
    fn has(&self, name: &str) -> bool;

    /// A tensor's elements, row-major. Each is asked for once.
    fn take(&mut self, name: &str, shape: &[usize]) -> Result<Vec<bf16>>;
}

/// Made-up weights, the same each time, with no biases.
pub struct Random(fastrand::Rng);

impl Default for Random {
    fn default() -> Self {
        Self(fastrand::Rng::with_seed(0))
    }
}

impl Weights for Random {
    fn has(&self, name: &str) -> bool {
        !name.ends_with(".bias")
    }

    fn take(&mut self, _: &str, shape: &[usize]) -> Result<Vec<bf16>> {
        // Small enough that no layer's result grows.
        let scale = shape.get(1).map_or(1.0, |&inputs| (inputs as f32).sqrt().recip());
        Ok((0..shape.iter().product()).map(|_| bf16::from_f32(scale * (2.0 * self.0.f32() - 1.0))).collect())
    }
}
