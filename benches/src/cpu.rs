//! CPU time, which other work on the machine disturbs less than it does the clock's.

use anyhow::Result;
use biplane_inspect::Run;
use std::process::Command;

/// Runs a command, and gives the CPU seconds that it and its children took. No other command may end meanwhile.
pub fn seconds(command: &mut Command) -> Result<f64> {
    let before = of_children();
    command.collect()?;
    Ok(of_children() - before)
}

fn of_children() -> f64 {
    // SAFETY: zeros are a valid `rusage`, and the call only fills it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).iter().sum()
}
