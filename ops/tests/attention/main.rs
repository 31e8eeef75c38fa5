//! Attention against its reference.

mod case;
mod decode;
