//! Softmax, norms, cross-entropy, activations and rotary embeddings, against their references.

mod cases;
mod cross_entropy;
mod norms;
mod rope;
mod softmax;
