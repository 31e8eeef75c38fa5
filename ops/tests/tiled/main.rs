//! The tiled schedule gives exact results in every configuration, on every device.

mod cases;
mod choices;
mod convolutions;
mod products;
