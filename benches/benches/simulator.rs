//! The simulator with all its checks on, beside Oclgrind with its own, on the same kernels. None of this is a card's
//! time. Both sides include compiling, if `BIPLANE_CACHE` is `off`.

use anyhow::{Context, Result, ensure};
use biplane::{Simulation, Target, prelude::*};
use biplane_report::Aim;
use std::{fs, num::NonZeroUsize, process::Command, time::Instant};

const OCLGRIND: &str = "oclgrind-kernel";
const AIM_RATIO: f64 = 50.0;
const AIM_BYTES: f64 = 8.0;
const LEN: usize = 1 << 20;
const SIDE: usize = 128;
const SUMMED: usize = 1 << 17;

#[kernel]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = grid::thread();
    if i < y.len() {
        y[i] += a * x[i];
    }
}

#[kernel]
fn product(a: &[f32], b: &[f32], c: &mut [f32], n: usize) {
    let (mut a_tile, mut b_tile) = (block::shared::<[f32; 16], 16>(), block::shared::<[f32; 16], 16>());
    let (x, y, column, row) = (block::thread_x(), block::thread_y(), grid::thread_x(), grid::thread_y());
    let mut sum = 0.0;
    for start in (0..n).step_by(16) {
        a_tile[y][x] = a[row * n + start + x];
        b_tile[y][x] = b[(start + y) * n + column];
        block::sync();
        for k in 0..16 {
            sum += a_tile[y][k] * b_tile[k][x];
        }
        block::sync();
    }
    c[row * n + column] = sum;
}

#[kernel]
fn tree_sum(x: &[f32], sums: &mut [f32]) {
    let (mut tile, t) = (block::shared::<f32, 256>(), block::thread());
    tile[t] = x[grid::thread()];
    for level in (0..8).rev() {
        block::sync();
        if t < 1 << level {
            tile[t] += tile[t + (1 << level)];
        }
    }
    if t == 0 {
        sums[block::index()] = tile[0];
    }
}

fn device(cores: Option<NonZeroUsize>) -> Result<Device> {
    let mut simulation = Simulation::default();
    simulation.options.cores = cores;
    Ok(Device::simulated(Target::named("sm_90a").context("no such target")?, simulation)?)
}

/// Runs a kernel on ones, and checks its first result.
fn simulate(name: &str) -> Result<()> {
    let device = device(None)?;
    let (ones, mut out) = (device.upload(&vec![1.0; LEN])?, device.zeros(LEN)?);
    let (grid, call, first) = match name {
        "saxpy" => (Grid::cover(LEN), saxpy(2.0, &ones, &mut out), 2),
        "product" => (Grid::new([SIDE / 16; 2], [16, 16]), product(&ones, &ones, &mut out, SIDE), SIDE),
        _ => (Grid::cover(SUMMED), tree_sum(&ones, &mut out), 256),
    };
    device.launch(grid, call)?;
    ensure!(out.slice(0..1).to_vec()? == [first as f32], "{name} is wrong");
    Ok(())
}

fn oclgrind(name: &str) -> Result<()> {
    let floats = |len: usize, fill: u8| format!("<size={} float fill={fill}>", 4 * len);
    let (square, number) = (floats(SIDE * SIDE, 1), |n: usize| format!("<size=4 uint> {n}"));
    let launch = match name {
        "saxpy" => {
            format!("{LEN} 1 1\n256 1 1\n<size=4 float> 2\n{}\n{}\n{}", floats(LEN, 1), floats(LEN, 0), number(LEN))
        }
        "product" => format!("{SIDE} {SIDE} 1\n16 16 1\n{square}\n{square}\n{square}\n{}", number(SIDE)),
        _ => format!("{SUMMED} 1 1\n256 1 1\n{}\n{}", floats(SUMMED, 1), floats(SUMMED / 256, 0)),
    };
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("kernels.cl"), include_str!("../peers/simulator.cl"))?;
    fs::write(folder.path().join("launch.sim"), format!("kernels.cl\n{name}\n{launch}\n"))?;
    let mut command = Command::new(OCLGRIND);
    let output = command.args(["--data-races", "--uninitialized", "launch.sim"]).current_dir(&folder).output()?;
    ensure!(
        output.status.success() && output.stderr.is_empty(),
        "Oclgrind: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}

fn peak_bytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kilobytes = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(1024.0 * kilobytes.context("the system does not tell the peak of memory")?.parse::<f64>()?)
}

/// A large saxpy: its seconds, and the growth of the process's peak for each byte written.
fn large(cores: Option<NonZeroUsize>) -> Result<(f64, f64)> {
    let (device, len) = (device(cores)?, 16 * LEN);
    let (mut x, mut y) = (device.alloc(len)?, device.alloc(len)?);
    [&mut x, &mut y].into_iter().try_for_each(|buffer| device.fill(buffer, 1.0))?;
    device.sync()?;
    let before = peak_bytes()?;
    let time = seconds(|| Ok(device.launch(Grid::cover(len), saxpy(2.0, &x, &mut y)).and_then(|()| device.sync())?))?;
    Ok((time, (peak_bytes()? - before) / (4 * len) as f64))
}

fn main() -> Result<()> {
    println!("{:9} {:>10} {:>10} {:>6}  aim of {AIM_RATIO}", "kernel", "Oclgrind", "Biplane", "ratio");
    let has_peer = Command::new(OCLGRIND).arg("--version").output().is_ok();
    if !has_peer {
        println!("There is no {OCLGRIND}, which is in Debian's `oclgrind`.");
    }
    for name in ["saxpy", "product", "tree_sum"] {
        let (own, peer) = (seconds(|| simulate(name))?, has_peer.then(|| seconds(|| oclgrind(name))).transpose()?);
        let work = format!("Simulating {name} with all checks");
        let status = Aim::share(work, own, ("Oclgrind", peer), 1.0 / AIM_RATIO, "s").record()?;
        let peer = peer.unwrap_or(f64::NAN);
        println!("{name:9} {peer:9.2}s {own:9.3}s {:6.0}  {status}", peer / own);
    }
    let ((all, bytes), (one, _)) = (large(None)?, large(NonZeroUsize::new(1))?);
    println!("saxpy on 2^24 elements: {one:.2}s on one core, {all:.2}s on all");
    let status =
        Aim::at_most("The simulator's own memory for each byte written", bytes, AIM_BYTES, "bytes").record()?;
    println!("{bytes:.1} bytes of its own for each byte written: aim of {AIM_BYTES} {status}");
    Ok(())
}
