//! Figures for programs to read, beside the tables that benchmarks print for people.

mod aim;
pub mod growth;

pub use aim::{Aim, Status};

use anyhow::{Context, Result};
use std::{env, fs::OpenOptions, io::Write};

/// Names a file for [`record`]. `cargo xtask bench` and the archive's script read it.
pub const FIGURES_VARIABLE: &str = "BIPLANE_FIGURES";

/// Adds a line of JSON to the file that [`FIGURES_VARIABLE`] names, if any.
pub fn record(figure: &serde_json::Value) -> Result<()> {
    let Some(path) = env::var_os(FIGURES_VARIABLE).filter(|path| !path.is_empty()) else { return Ok(()) };
    let file = OpenOptions::new().create(true).append(true).open(&path);
    let written = file.and_then(|mut file| file.write_all(format!("{figure}\n").as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// The middle value, or the upper of the two in the middle.
///
/// # Panics
/// If there are none.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
