//! Behaviour that is the same on every device.

mod assembly;
mod atomics;
mod capture;
mod checks;
mod configured;
mod divergence;
mod fragments;
mod grids;
mod halves;
mod head_starts;
mod indices;
mod matrices;
mod pipelines;
mod planes;
mod printing;
mod registers;
mod shared;
mod sizes;
mod tensors;
mod uniformity;
