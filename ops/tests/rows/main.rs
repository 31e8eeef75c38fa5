//! Softmax, norms, cross-entropy, activations and rotary embeddings, against their references.

mod activations;
mod cases;
mod cross_entropy;
mod norm_gradients;
mod norms;
mod rope;
mod schedules;
mod softmax;
