//! A model's shapes.

/// All that tells one model of the family from another, but for its weights.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Config {
    pub layers: usize,
    pub hidden: usize,
    pub intermediate: usize,
    pub vocabulary: usize,
    pub heads: usize,
    pub kv_heads: usize,
    /// The elements in a head.
    pub head: usize,
    /// The most positions that it can attend to.
    pub context: usize,
    pub epsilon: f32,
    /// Whether the embeddings are also the last layer's weights.
    pub is_tied: bool,
    /// The angle by which each pair of a head's elements turns from one position to the next.
    pub frequencies: Vec<f32>,
}

impl Config {
    /// SmolLM2-135M's.
    pub fn smol() -> Self {
        Self {
            layers: 30,
            hidden: 576,
            intermediate: 1536,
            vocabulary: 49152,
            heads: 9,
            kv_heads: 3,
            head: 64,
            context: 8192,
            epsilon: 1e-5,
            is_tied: true,
            frequencies: biplane_ops::rope_frequencies(64, 100_000.0),
        }
    }
}
