//! The kernels of the `classics` example beside the same in CUDA C++: their machine code, and on a card their times.
//!
//! `cargo xtask bench nvcc [KERNEL...]` installs nvcc first. `BIPLANE_NVCC` names another.

mod contest;
#[path = "../../../examples/classics/kernels.rs"]
mod kernels;

use anyhow::{Result, ensure};
use biplane::{
    FnArg,
    bytemuck::Pod,
    foreign::{Parameter, Value},
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use contest::{Case, Contest};
use kernels::{BLOCK, Body, GROUP, philox};

type Compare = fn(&Contest) -> Result<()>;

const CASES: [(&str, Compare); 5] = [
    ("n_body", n_body),
    ("stencil", stencil),
    ("sparse_matvec", sparse_matvec),
    ("quantised_matvec", quantised_matvec),
    ("monte_carlo", monte_carlo),
];

#[kernel]
fn generate<T: Pod>(out: &mut [T], seed: u32, element: impl Fn([u32; 4]) -> T) {
    if let Some(own) = out.get_mut(grid::thread()) {
        *own = element(philox([grid::thread() as u32, 0, 0, 0], [seed, 0]));
    }
}

#[device]
fn unit(bits: u32) -> f32 {
    (bits >> 8) as f32 / (1 << 24) as f32
}

fn random<T: Pod>(device: &Device, len: usize, element: impl FnArg<fn([u32; 4]) -> T>) -> Result<Buffer<T>> {
    let mut out = device.alloc(len)?;
    device.launch(Grid::cover(len), generate(&mut out, fastrand::u32(..), element))?;
    Ok(out)
}

fn floats(device: &Device, len: usize) -> Result<Buffer<f32>> {
    random(device, len, fuse!(|bits: [u32; 4]| unit(bits[0]) - 0.5))
}

fn main() -> Result<()> {
    fastrand::seed(1);
    let words: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let is_wanted = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    let chosen: Vec<_> = CASES.iter().filter(|(name, _)| is_wanted(name)).collect();
    ensure!(!chosen.is_empty(), "the kernels are {}", CASES.map(|(name, _)| name).join(", "));
    let contest = Contest::open()?;
    chosen.iter().try_for_each(|(_, compare)| compare(&contest))
}

fn n_body(contest: &Contest) -> Result<()> {
    let (device, count) = (&contest.device, contest.size(1 << 17));
    let body = fuse!(|b: [u32; 4]| Body { position: [unit(b[0]), unit(b[1]), unit(b[2])], mass: unit(b[3]) });
    let (bodies, mut next, grid) = (random(device, count, body)?, device.alloc(count)?, Grid::cover(count));
    let [mut ours, mut theirs] = [device.zeros(count)?, device.zeros(count)?];
    let parameters = [
        Parameter::read::<Body>("bodies"),
        Parameter::length::<i32>("bodies"),
        Parameter::write::<[f32; 3]>("velocities"),
        Parameter::write::<Body>("next"),
        Parameter::scalar::<f32>("dt"),
    ];
    let case =
        Case::new(contest, "n_body", ("MUFU.RSQ", 1), grid, kernels::n_body(&bodies, &mut ours, &mut next, 1e-3))?;
    let values = [Value::read(&bodies), Value::write(&mut theirs), Value::write(&mut next), Value::constant(1e-3_f32)];
    case.beside(parameters, values)?.report([&ours, &theirs], |[x, y, z]| f64::from(x + y + z))
}

fn stencil(contest: &Contest) -> Result<()> {
    let (device, shape @ [depth, height, width]) = (&contest.device, [128, contest.size(1024), contest.size(512)]);
    let u = floats(device, depth * height * width)?;
    let [mut ours, mut theirs] = [device.zeros(u.len())?, device.zeros(u.len())?];
    let grid = Grid::new([width.div_ceil(32), height / (BLOCK / 32)], [32, BLOCK / 32]);
    let call = kernels::stencil(TensorArg::new(&u, shape)?, TensorMutArg::new(&mut ours, shape)?, 0.1);
    let parameters = [Parameter::read::<f32>("u"), Parameter::write::<f32>("out")]
        .into_iter()
        .chain(["depth", "height", "width"].map(Parameter::scalar::<i32>))
        .chain([Parameter::scalar::<f32>("alpha")]);
    let values = [Value::read(&u), Value::write(&mut theirs)]
        .into_iter()
        .chain(shape.map(|len| Value::constant(len as i32)))
        .chain([Value::constant(0.1_f32)]);
    Case::new(contest, "stencil", ("STG", 1), grid, call)?
        .beside(parameters, values)?
        .report([&ours, &theirs], f64::from)
}

fn sparse_matvec(contest: &Contest) -> Result<()> {
    let (device, rows, mut starts) = (&contest.device, contest.size(1 << 17), vec![0]);
    (0..rows).for_each(|row| starts.push(starts[row] + fastrand::u32(..512)));
    let (entries, starts, x) = (starts[rows] as usize, device.upload(&starts)?, floats(device, 1 << 14)?);
    let columns = random(device, entries, fuse!([len: u32 = x.len() as u32] |bits: [u32; 4]| bits[0] % len))?;
    let (values, [mut ours, mut theirs]) = (floats(device, entries)?, [device.alloc(rows)?, device.alloc(rows)?]);
    let parameters = [
        Parameter::read::<u32>("starts"),
        Parameter::read::<u32>("columns"),
        Parameter::read::<f32>("values"),
        Parameter::read::<f32>("x"),
        Parameter::write::<f32>("y"),
        Parameter::length::<i32>("y"),
    ];
    let call = kernels::sparse_matvec(&starts, &columns, &values, &x, &mut ours);
    let case = Case::new(contest, "sparse_matvec", ("FFMA", 1), Grid::cover(32 * rows), call)?;
    let inputs = [Value::read(&starts), Value::read(&columns), Value::read(&values), Value::read(&x)];
    case.beside(parameters, inputs.into_iter().chain([Value::write(&mut theirs)]))?.report([&ours, &theirs], f64::from)
}

fn quantised_matvec(contest: &Contest) -> Result<()> {
    let (device, rows, columns) = (&contest.device, contest.size(1 << 15), 8192);
    let weights = random(device, rows * columns / GROUP, fuse!(|bits: [u32; 4]| bits))?;
    let scales = random(device, weights.len(), fuse!(|bits: [u32; 4]| f16::from_f32(unit(bits[0]))))?;
    let (x, [mut ours, mut theirs]) = (floats(device, columns)?, [device.alloc(rows)?, device.alloc(rows)?]);
    let parameters = [
        Parameter::read::<[u32; 4]>("weights"),
        Parameter::read::<f16>("scales"),
        Parameter::read::<f32>("x"),
        Parameter::length::<i32>("x"),
        Parameter::write::<f32>("y"),
        Parameter::length::<i32>("y"),
    ];
    let call = kernels::quantised_matvec(&weights, &scales, &x, &mut ours);
    let case = Case::new(contest, "quantised_matvec", ("I2FP", GROUP), Grid::cover(32 * rows), call)?;
    let values = [Value::read(&weights), Value::read(&scales), Value::read(&x), Value::write(&mut theirs)];
    case.beside(parameters, values)?.report([&ours, &theirs], f64::from)
}

fn monte_carlo(contest: &Contest) -> Result<()> {
    let (device, grid, seed, rounds) =
        (&contest.device, Grid::cover(contest.size(1 << 20)), 0x9E37_79B9_7F4A_7C15, 250);
    let [mut ours, mut theirs] = [device.zeros(1)?, device.zeros(1)?];
    let parameters =
        [Parameter::scalar::<u64>("seed"), Parameter::scalar::<u32>("rounds"), Parameter::write::<u64>("hits")];
    let case = Case::new(contest, "monte_carlo", ("I2FP", 4), grid, kernels::monte_carlo(seed, rounds, &mut ours))?;
    let values = [Value::constant(seed), Value::constant(rounds), Value::write(&mut theirs)];
    case.beside(parameters, values)?.report([&ours, &theirs], |hits: u64| hits as f64)
}
