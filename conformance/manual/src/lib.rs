//! The manual's Rust, as doctests: `cargo test --workspace --doc manual`. `build.rs` writes them.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/manual.rs"));
