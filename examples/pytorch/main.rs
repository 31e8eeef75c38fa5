//! Writes the bundle that `swiglu.py` makes a PyTorch operation of.

use anyhow::Result;
use biplane::{bundle::Recipe, prelude::*};
use clap::Parser;
use std::{fs, path::PathBuf};

/// Writes the bundle for swiglu.py.
#[derive(Parser)]
struct Options {
    /// Where it goes.
    file: PathBuf,
    /// The chips to compile for.
    #[arg(long, value_delimiter = ',', default_value = "sm_80,sm_90a,gfx942")]
    targets: Vec<String>,
}

#[device]
fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

#[kernel]
fn swiglu<T: Float>(gate: &[T], up: &[T], out: &mut [T]) {
    let i = grid::thread();
    if i < out.len() {
        let gate = gate[i].cast::<f32>();
        out[i] = (gate * sigmoid(gate) * up[i].cast::<f32>()).cast::<T>();
    }
}

#[kernel]
fn swiglu_backward<T: Float>(slope: &[T], gate: &[T], up: &[T], gate_slope: &mut [T], up_slope: &mut [T]) {
    let i = grid::thread();
    if i < slope.len() {
        let (slope, gate, up) = (slope[i].cast::<f32>(), gate[i].cast::<f32>(), up[i].cast::<f32>());
        let open = sigmoid(gate);
        gate_slope[i] = (slope * up * open * (1.0 + gate * (1.0 - open))).cast::<T>();
        up_slope[i] = (slope * gate * open).cast::<T>();
    }
}

/// Each instance gets a name that ends as PyTorch's for its type does.
fn list<T: Float>(recipe: &mut Recipe, dtype: &str) -> biplane::Result<()> {
    const LEN: usize = 1024;
    recipe.list_as(&format!("swiglu_{dtype}"), |device| {
        let (x, mut y) = (device.alloc(LEN)?, device.alloc(LEN)?);
        device.launch(Grid::cover(LEN), swiglu::<T>(&x, &x, &mut y))
    })?;
    recipe.list_as(&format!("swiglu_backward_{dtype}"), |device| {
        let (x, mut y, mut z) = (device.alloc(LEN)?, device.alloc(LEN)?, device.alloc(LEN)?);
        device.launch(Grid::cover(LEN), swiglu_backward::<T>(&x, &x, &x, &mut y, &mut z))
    })
}

fn main() -> Result<()> {
    let Options { file, targets } = Options::parse();
    let mut recipe = Recipe::new(targets.iter().map(String::as_str))?.for_simulator();
    list::<f32>(&mut recipe, "float32")?;
    list::<f16>(&mut recipe, "float16")?;
    list::<bf16>(&mut recipe, "bfloat16")?;
    let bundle = recipe.build()?.bundle;
    println!("{bundle}");
    Ok(fs::write(file, bundle.bytes())?)
}
