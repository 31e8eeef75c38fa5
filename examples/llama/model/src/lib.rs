//! A Llama-family model in `bf16`, with a KV cache and a decode step that can be captured as one graph.

mod config;
mod linear;
mod model;
mod session;
mod single;
mod weights;

pub use config::Config;
pub use model::Model;
pub use session::Session;
pub use weights::{Random, Weights};
