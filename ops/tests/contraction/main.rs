//! Contractions and convolutions: how they are described, what they give, and how they are tuned.

mod harness;
mod maps;
mod named;
mod random;
mod refusals;
mod schedules;
mod store;
mod tuner;
