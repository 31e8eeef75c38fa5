//! The time from a kernel's first call to its PTX for sm_90a, with no cache: in Biplane's language, in CubeCL's by way
//! of Biplane, and in CubeCL's by way of C++ and NVRTC, which `CUDA_PATH` must lead to. Then how the runtime scales.

mod kernels;
mod nvrtc;
mod sample;
mod scale;

use anyhow::{Context, Result, bail, ensure};
use biplane_report::{Aim, growth::Counting, median};
use sample::{Kernel, Way};
use std::{env, fmt::Debug, num::NonZeroUsize, process::Command};

const DEFAULT_RUNS: usize = 9;
/// The share of NVRTC's time that is aimed at.
const AIM: f64 = 0.25;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--sample", way, first, second] => {
            let kernels = [named(&Kernel::ALL, first)?, named(&Kernel::ALL, second)?];
            let [first, second] = sample::take(named(&Way::ALL, way)?, kernels)?;
            println!("{first} {second}");
            Ok(())
        }
        [runs] => compare(runs.parse::<NonZeroUsize>().context("the number of runs must be above 0")?.get()),
        [] => compare(DEFAULT_RUNS).and_then(|()| scale::run()),
        _ => bail!("usage: cubecl [RUNS]"),
    }
}

fn named<T: Copy + Debug>(all: &[T], name: &str) -> Result<T> {
    all.iter().copied().find(|one| format!("{one:?}") == name).with_context(|| format!("{name} is none of {all:?}"))
}

fn compare(runs: usize) -> Result<()> {
    sample::check_twins()?;
    let ways = if nvrtc::toolkit().is_some() {
        println!("NVRTC {}.", nvrtc::Nvrtc::load()?.version()?);
        &Way::ALL[..]
    } else {
        println!("NVRTC is left out, because CUDA_PATH is not set.");
        &Way::ALL[..2]
    };
    if cfg!(debug_assertions) {
        println!("THIS IS A DEBUG BUILD: the Rust code of all three ways is several times slower than with --release.");
    }
    // By way, by kernel, and by whether it came first or second in its process.
    let mut times = vec![<[[Vec<f64>; 2]; 2]>::default(); ways.len()];
    for [first, second] in [[Kernel::Add, Kernel::Softmax], [Kernel::Softmax, Kernel::Add]].repeat(runs) {
        // In turns, so that all meet the same load.
        for (way, times) in ways.iter().zip(&mut times) {
            let names = [format!("{way:?}"), format!("{first:?}"), format!("{second:?}")];
            let output = Command::new(env::current_exe()?).arg("--sample").args(names).output()?;
            ensure!(output.status.success(), "{} failed: {}", way.title(), String::from_utf8_lossy(&output.stderr));
            let seconds = str::from_utf8(&output.stdout)?.split_whitespace();
            for (place, (kernel, seconds)) in [first, second].into_iter().zip(seconds).enumerate() {
                times[kernel as usize][place].push(seconds.parse()?);
            }
        }
    }
    println!(
        "Milliseconds on the host, the median of {runs} fresh processes. The first kernel of each loads the compiler."
    );
    for (place, title) in ["first", "second"].into_iter().enumerate() {
        for kernel in Kernel::ALL {
            let middle = |times: &[[Vec<f64>; 2]; 2]| 1e3 * median(times[kernel as usize][place].iter().copied());
            let medians: Vec<_> = times.iter().map(middle).collect();
            let peer = medians.get(Way::Nvrtc as usize).copied();
            println!("\n{kernel:?}, as the {title} kernel");
            for (way, &own) in ways.iter().zip(&medians) {
                let work = format!("First call to PTX: {kernel:?} as a process's {title} kernel, {}", way.title());
                let aim = Aim::share(work, own, ("CubeCL with NVRTC", peer), AIM, "ms");
                match way {
                    Way::Nvrtc => println!("  {:22}{own:.1} ms", way.title()),
                    _ => println!("  {:22}{:20}{}", way.title(), aim.ours.clone(), aim.record()?),
                }
            }
        }
    }
    Ok(())
}
