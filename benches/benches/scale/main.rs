//! Each feature at its usual size and at ten times that: time and memory must grow no faster than the job.
//!
//! `cargo xtask bench scale [WORD...]` runs the jobs whose names hold one of the words. All times are the host's.

mod compiler;
mod kernels;
mod runtime;
mod shipping;
mod simulator;
mod stages;

use anyhow::Result;
use biplane::Device;
use biplane_report::growth::Counting;
use biplane_stand_in::StandIn;
use std::env;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn main() -> Result<()> {
    let words: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    set_variable("BIPLANE_CACHE", "off");
    [compiler::run, runtime::run, shipping::run, simulator::run].iter().try_for_each(|run| run(&words))
}

fn set_variable(name: &str, value: impl AsRef<std::ffi::OsStr>) {
    // SAFETY: between jobs, no other thread is running.
    unsafe { env::set_var(name, value) };
}

fn open(stand_in: &StandIn) -> biplane::Result<Device> {
    // SAFETY: the stand-in has the driver's functions.
    unsafe { Device::with_driver("cuda:0", stand_in.path()) }
}
