//! Operations on one row, activations and rotary embeddings, by their textbook formulas.

use std::f64::consts::PI;

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `x − ln Σ e^x`
pub fn log_softmax(x: &[f64]) -> Vec<f64> {
    let top = x.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let log_sum = x.iter().map(|x| (x - top).exp()).sum::<f64>().ln();
    x.iter().map(|x| x - top - log_sum).collect()
}

/// `e^x / Σ e^x`
pub fn softmax(x: &[f64]) -> Vec<f64> {
    log_softmax(x).into_iter().map(f64::exp).collect()
}

/// The gradient of [`softmax`]'s input, from its result and that result's gradient.
pub fn softmax_backward(y: &[f64], dy: &[f64]) -> Vec<f64> {
    let along = dot(y, dy);
    y.iter().zip(dy).map(|(y, dy)| y * (dy - along)).collect()
}

/// The gradient of [`log_softmax`]'s input, from its result and that result's gradient.
pub fn log_softmax_backward(y: &[f64], dy: &[f64]) -> Vec<f64> {
    let total: f64 = dy.iter().sum();
    y.iter().zip(dy).map(|(y, dy)| dy - y.exp() * total).collect()
}

/// The loss of a row of logits, where no target means that it is ignored.
pub fn cross_entropy(logits: &[f64], target: Option<usize>) -> f64 {
    target.map_or(0.0, |target| -log_softmax(logits)[target])
}

/// The gradient of `scale` times [`cross_entropy`].
pub fn cross_entropy_backward(logits: &[f64], target: Option<usize>, scale: f64) -> Vec<f64> {
    let dy: Vec<_> = (0..logits.len()).map(|at| if target == Some(at) { -scale } else { 0.0 }).collect();
    log_softmax_backward(&log_softmax(logits), &dy)
}

/// LayerNorm, or RMSNorm.
#[derive(Clone, Copy, Debug)]
pub struct Norm<'a> {
    /// Whether the mean is taken away, as in LayerNorm.
    pub centres: bool,
    /// Added to the mean square.
    pub epsilon: f64,
    /// Ones, if there are none.
    pub weight: Option<&'a [f64]>,
    /// Zeros, if there are none.
    pub bias: Option<&'a [f64]>,
}

impl Norm<'_> {
    /// The row before its weights and biases, and what it was divided by.
    pub fn normalise(&self, x: &[f64]) -> (Vec<f64>, f64) {
        let centre = if self.centres { mean(x.iter().copied()) } else { 0.0 };
        let deviation = (mean(x.iter().map(|x| (x - centre).powi(2))) + self.epsilon).sqrt();
        (x.iter().map(|x| (x - centre) / deviation).collect(), deviation)
    }

    fn weigh(&self, row: &[f64]) -> Vec<f64> {
        row.iter().enumerate().map(|(at, x)| x * self.weight.map_or(1.0, |weight| weight[at])).collect()
    }

    /// The result for a row.
    pub fn forward(&self, x: &[f64]) -> Vec<f64> {
        let weighed = self.weigh(&self.normalise(x).0);
        weighed.iter().enumerate().map(|(at, x)| x + self.bias.map_or(0.0, |bias| bias[at])).collect()
    }

    /// The gradient of a row, from that of its result.
    pub fn backward(&self, x: &[f64], dy: &[f64]) -> Vec<f64> {
        let ((normal, deviation), g) = (self.normalise(x), self.weigh(dy));
        let along = dot(&normal, &g) / x.len() as f64;
        let level = if self.centres { mean(g.iter().copied()) } else { 0.0 };
        normal.iter().zip(g).map(|(normal, g)| (g - level - normal * along) / deviation).collect()
    }

    /// The gradients of the weights and of the biases, from each row and its result's gradient.
    pub fn parameter_gradients(&self, rows: impl Iterator<Item = [Vec<f64>; 2]>, columns: usize) -> [Vec<f64>; 2] {
        let (mut weight, mut bias) = (vec![0.0; columns], vec![0.0; columns]);
        for [x, dy] in rows {
            for (at, normal) in self.normalise(&x).0.into_iter().enumerate() {
                weight[at] += dy[at] * normal;
                bias[at] += dy[at];
            }
        }
        [weight, bias]
    }
}

/// `x / (1 + e^−x)`
pub fn silu(x: f64) -> f64 {
    x / (1.0 + (-x).exp())
}

/// `x` times the normal distribution's mass below it.
pub fn gelu(x: f64) -> f64 {
    0.5 * x * (1.0 + biplane::math::erf(x / 2_f64.sqrt()))
}

/// The approximation of [`gelu`] by a hyperbolic tangent.
pub fn gelu_tanh(x: f64) -> f64 {
    0.5 * x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

/// One head, with each pair turned by the position times its frequency, rounded to `f32` as `transformers` does.
pub fn rope(head: &[f64], position: f64, frequencies: &[f64], interleaved: bool) -> Vec<f64> {
    let mut turned = head.to_vec();
    for (pair, frequency) in frequencies.iter().enumerate() {
        let (a, b) = if interleaved { (2 * pair, 2 * pair + 1) } else { (pair, pair + frequencies.len()) };
        let (sin, cos) = f64::from((position * frequency) as f32).sin_cos();
        (turned[a], turned[b]) = (head[a] * cos - head[b] * sin, head[b] * cos + head[a] * sin);
    }
    turned
}
