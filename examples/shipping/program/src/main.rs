//! Runs the library on the first card, or on what `BIPLANE_DEVICE` names, and checks its results.

use biplane::{
    Device, DeviceKind, bf16,
    tensor::{TensorArg, TensorMutArg},
};
use std::error::Error;

const CEILING: f32 = 6.0;

fn main() -> Result<(), Box<dyn Error>> {
    println!("{}", layers::bundle()?);
    // With the `simulator` feature there is a compiler, which would otherwise fill any gap in the bundle.
    let device = Device::open()?.with_only_bundle(layers::bundle()?)?;
    println!("{device}");
    // The library listed the first, and the last. The simulator would take minutes over that one.
    let shapes = [[64, 64, 64], [48, 64, 80], [37, 53, 29], [4096, 1024, 1024]];
    let is_simulated = device.properties().kind == DeviceKind::Simulator;
    for &shape in &shapes[..shapes.len() - usize::from(is_simulated)] {
        println!("{shape:?}: {}", run(&device, shape)?);
    }
    let counts = biplane::compile_counts();
    println!("{} kernels from the bundle, {} compiled", counts.from_bundles, counts.compiled + counts.from_disk);
    Ok(())
}

fn run(device: &Device, [rows, inputs, outputs]: [usize; 3]) -> Result<&'static str, Box<dyn Error>> {
    // Small whole numbers, so that every order of adding gives the same sums.
    let number = |at: usize| (at * at % 7) as f32 - 2.0;
    let matrix = |len: usize| device.upload(&Vec::from_iter((0..len).map(number).map(bf16::from_f32)));
    let (x, weights) = (matrix(rows * inputs)?, matrix(inputs * outputs)?);
    let (bias, mut y) = (device.upload(&Vec::from_iter((0..outputs).map(number)))?, device.alloc(rows * outputs)?);

    let (x, weights) = (TensorArg::new(&x, [rows, inputs])?, TensorArg::new(&weights, [inputs, outputs])?);
    layers::dense(device, x, weights, &bias, TensorMutArg::new(&mut y, [rows, outputs])?)?;
    layers::cap(device, &mut y, CEILING)?;
    let y = y.to_vec()?;

    if device.properties().kind == DeviceKind::StandIn {
        return Ok("launched; a stand-in driver computes nothing");
    }
    for (at, &found) in y.iter().enumerate().step_by(y.len().div_ceil(8191)) {
        let (row, column) = (at / outputs, at % outputs);
        let sum: f32 = (0..inputs).map(|k| number(row * inputs + k) * number(k * outputs + column)).sum();
        let expected = (sum + number(column)).clamp(0.0, CEILING);
        if found != expected {
            return Err(format!("row {row}, column {column} is {found}, and not {expected}").into());
        }
    }
    Ok("right")
}
