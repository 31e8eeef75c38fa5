//! An N-body step, a 3D stencil, a sparse product, a 4-bit product and a Monte Carlo estimate, each checked on the host.

mod kernels;

use anyhow::{Result, ensure};
use biplane::{
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use fastrand::Rng;
use kernels::{BLOCK, Body, GROUP, SOFTENING};

fn main() -> Result<()> {
    let (device, rng) = (&Device::open()?, &mut Rng::with_seed(1));
    n_body(device, rng)?;
    stencil(device, rng)?;
    sparse_matvec(device, rng)?;
    quantised_matvec(device, rng)?;
    monte_carlo(device)
}

fn random(rng: &mut Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| 2.0 * rng.f32() - 1.0).collect()
}

fn check(name: &str, got: &[f32], wanted: impl Fn(usize) -> f64) -> Result<()> {
    for (at, &got) in got.iter().enumerate() {
        let wanted = wanted(at);
        ensure!((f64::from(got) - wanted).abs() <= 1e-4 * (1.0 + wanted.abs()), "{name}[{at}] is {got}, not {wanted}");
    }
    println!("{name}: {} values are right", got.len());
    Ok(())
}

fn n_body(device: &Device, rng: &mut Rng) -> Result<()> {
    let (count, dt) = (300, 0.01);
    let bodies: Vec<_> = (0..count).map(|_| Body { position: [(); 3].map(|()| rng.f32()), mass: rng.f32() }).collect();
    let (now, mut velocities, mut next) = (device.upload(&bodies)?, device.zeros(count)?, device.alloc(count)?);
    device.launch(Grid::cover(count), kernels::n_body(&now, &mut velocities, &mut next, dt))?;

    let velocity = |at: usize| {
        let pull = |other: &Body| {
            let offset = [0, 1, 2].map(|axis| f64::from(other.position[axis] - bodies[at / 3].position[axis]));
            let squared = offset.iter().map(|d| d * d).sum::<f64>() + f64::from(SOFTENING);
            f64::from(other.mass) * offset[at % 3] / squared.powf(1.5)
        };
        f64::from(dt) * bodies.iter().map(pull).sum::<f64>()
    };
    check("velocities", velocities.to_vec()?.as_flattened(), velocity)?;
    let positions: Vec<_> = next.to_vec()?.iter().flat_map(|body| body.position).collect();
    check("positions", &positions, |at| f64::from(bodies[at / 3].position[at % 3]) + f64::from(dt) * velocity(at))
}

fn stencil(device: &Device, rng: &mut Rng) -> Result<()> {
    let (shape @ [depth, height, width], alpha) = ([9, 13, 37], 0.125);
    let cells = random(rng, depth * height * width);
    // The faces keep their values.
    let (u, mut out) = (device.upload(&cells)?, device.upload(&cells)?);
    let call = kernels::stencil(TensorArg::new(&u, shape)?, TensorMutArg::new(&mut out, shape)?, alpha);
    device.launch(Grid::new([width.div_ceil(32), height.div_ceil(BLOCK / 32)], [32, BLOCK / 32]), call)?;

    check("stencil", &out.to_vec()?, |at| {
        let (steps, here) = ([height * width, width, 1], f64::from(cells[at]));
        if steps.iter().zip(shape).any(|(step, len)| [0, len - 1].contains(&(at / step % len))) {
            return here;
        }
        let around: f64 = steps.iter().map(|step| f64::from(cells[at - step]) + f64::from(cells[at + step])).sum();
        here + f64::from(alpha) * (around - 6.0 * here)
    })
}

fn sparse_matvec(device: &Device, rng: &mut Rng) -> Result<()> {
    let (rows, x, mut starts) = (50, random(rng, 1000), vec![0]);
    (0..rows).for_each(|row| starts.push(starts[row] + rng.u32(..700)));
    let values = random(rng, starts[rows] as usize);
    let columns: Vec<_> = values.iter().map(|_| rng.u32(..x.len() as u32)).collect();
    let inputs = (device.upload(&starts)?, device.upload(&columns)?, device.upload(&values)?, device.upload(&x)?);
    let mut y = device.alloc(rows)?;
    let call = kernels::sparse_matvec(&inputs.0, &inputs.1, &inputs.2, &inputs.3, &mut y);
    device.launch(Grid::cover(rows * device.plane_width()), call)?;

    check("sparse product", &y.to_vec()?, |row| {
        let entries = starts[row] as usize..starts[row + 1] as usize;
        entries.map(|at| f64::from(values[at]) * f64::from(x[columns[at] as usize])).sum()
    })
}

fn quantised_matvec(device: &Device, rng: &mut Rng) -> Result<()> {
    let (rows, groups) = (21, 70);
    let weights: Vec<[u32; 4]> = (0..rows * groups).map(|_| [(); 4].map(|()| rng.u32(..))).collect();
    let scales: Vec<_> = weights.iter().map(|_| f16::from_f32(rng.f32() / 8.0)).collect();
    let x = random(rng, groups * GROUP);
    let (inputs, mut y) =
        ((device.upload(&weights)?, device.upload(&scales)?, device.upload(&x)?), device.alloc(rows)?);
    let call = kernels::quantised_matvec(&inputs.0, &inputs.1, &inputs.2, &mut y);
    device.launch(Grid::cover(rows * device.plane_width()), call)?;

    let bytes: &[u8] = bytemuck::cast_slice(&weights);
    let weight = |at: usize| (f64::from(bytes[at / 2] >> (at % 2 * 4) & 15) - 8.0) * scales[at / GROUP].to_f64();
    check("4-bit product", &y.to_vec()?, |row| {
        x.iter().enumerate().map(|(column, &x)| weight(row * groups * GROUP + column) * f64::from(x)).sum()
    })
}

fn monte_carlo(device: &Device) -> Result<()> {
    // A `#[device]` function is ordinary Rust too. This is the first of its authors' test vectors.
    ensure!(kernels::philox([0; 4], [0; 2]) == [0x6627_E8D5, 0xE169_C58D, 0xBC57_AC4C, 0x9B00_DBD8]);
    let (threads, rounds, mut hits) = (4 * BLOCK, 256, device.zeros(1)?);
    device.launch(Grid::cover(threads), kernels::monte_carlo(7, rounds, &mut hits))?;

    let points = 2.0 * threads as f64 * f64::from(rounds);
    let (estimate, pi) = (4.0 * hits.to_vec()?[0] as f64 / points, std::f64::consts::PI);
    let deviation = (pi * (4.0 - pi) / points).sqrt();
    ensure!((estimate - pi).abs() < 4.0 * deviation, "{estimate} is too far from π");
    println!("Monte Carlo: π is {estimate:.4} ± {deviation:.4}");
    Ok(())
}
