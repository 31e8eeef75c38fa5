//! The functions on the host, against correctly rounded references.

mod accuracy;
mod card;
mod exact;
mod fast;
mod inputs;
mod kernels;
pub mod skew;
