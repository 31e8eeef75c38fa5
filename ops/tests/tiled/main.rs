//! The tiled schedule gives exact results in every configuration, on every device.

mod cases;
mod choices;
mod code;
mod convolutions;
mod products;
mod random;
