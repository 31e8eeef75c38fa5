//! What a caller can ask for.

use biplane::{Slice, device, tensor::TensorMutArg};

/// The choices of one call. By default every query sees every key.
#[derive(Debug, Default)]
pub struct Options<'a> {
    /// What the products are multiplied by. By default, one over the square root of the head size.
    pub scale: Option<f32>,
    /// Whether a query sees only the keys up to its own. A sequence's last query is at its last key.
    pub causal: bool,
    /// How many queries each sequence has, and so how many results.
    pub query_lengths: Lengths<'a>,
    /// How many keys and values each sequence has.
    pub key_lengths: Lengths<'a>,
    /// Takes `ln Σ exp(score)` for each query, as `[batch, heads, tokens]`.
    pub log_sum_exp: Option<TensorMutArg<'a, f32, 3>>,
}

/// Which of a tensor's tokens are each sequence's. Kernels read the tables, so one graph serves any lengths.
#[derive(Clone, Copy, Debug, Default)]
pub enum Lengths<'a> {
    /// All those of its entry in the batch.
    #[default]
    Full,
    /// The first so many of its entry. What follows them never reaches a result, and the results there are zeros.
    Padded(Slice<'a, u32>),
    /// The tensor has one entry, in which sequence `i` has the tokens `starts[i]..starts[i + 1]`.
    Packed {
        /// One more than there are sequences.
        starts: Slice<'a, u32>,
        /// No sequence has more tokens.
        longest: usize,
    },
}

/// Which score a function is given. Tokens count from the start of their sequence.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The sequence.
    pub batch: usize,
    /// The query's head.
    pub head: usize,
    /// The query's token.
    pub query: usize,
    /// The key's token.
    pub key: usize,
    /// How many tokens the key lies before the query, when the last query is at the last key.
    pub distance: i32,
}
