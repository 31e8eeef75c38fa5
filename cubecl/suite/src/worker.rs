//! Runs cases in processes of their own, which shows what each prints and survives a fault of the device.

use anyhow::{Context, Result, ensure};
use biplane::{Device, DeviceKind, Simulation};
use biplane_cubecl::{BiplaneDevice, BiplaneRuntime, Runtime};
use biplane_cubecl_cases::{CASES, Case};
use cubecl_server::launched::LaunchedKernels;
use std::{
    env,
    io::{self, Read},
    process::Command,
};

/// The first argument of a worker. The names of its cases follow.
pub const FLAG: &str = "--worker";

/// Starts the line that a worker prints when it is ready, and after each case.
const MARK: &str = "\n\u{1e}";

/// What a case did.
pub struct Run {
    /// How many different kernels it launched, or `None` if it panicked.
    pub kernels: Option<usize>,
    pub output: String,
}

/// Prints what the tests log, because some say only there that they skip a case.
struct Echo;

impl log::Log for Echo {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("cubecl_core::runtime_tests")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            println!("{}", record.args());
        }
    }

    fn flush(&self) {}
}

/// The worker's side. It ends with the first case that panics.
pub fn serve(names: &[String]) -> Result<()> {
    log::set_logger(&Echo).map_err(anyhow::Error::msg)?;
    log::set_max_level(log::LevelFilter::Info);
    let first = Device::open()?;
    let second = match first.properties().kind {
        DeviceKind::Simulator => Some(Device::simulated(first.target(), Simulation::from_env()?)?),
        _ => Device::cards()?
            .iter()
            .find(|name| **name != first.properties().name)
            .map(|name| Device::named(name))
            .transpose()?,
    };
    let devices = [Some(first), second].into_iter().flatten().map(BiplaneDevice::from);
    biplane_cubecl_cases::lend(&devices.map(|device| BiplaneRuntime::client(&device)).collect::<Vec<_>>());
    println!("{MARK}");
    for name in names {
        let case = CASES.iter().find(|case| case.name() == name).with_context(|| format!("no case is named {name}"))?;
        let launched = LaunchedKernels::new();
        (case.run)();
        println!("{MARK}{}", launched.finish().len());
    }
    Ok(())
}

/// Runs cases one after another, with these variables set.
pub fn run(cases: &[&Case], variables: &[(&str, &str)]) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    while runs.len() < cases.len() {
        let (mut reader, writer) = io::pipe()?;
        let mut worker = Command::new(env::current_exe()?)
            .arg(FLAG)
            .args(cases[runs.len()..].iter().map(|case| case.name()))
            .envs(variables.iter().copied())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes)?;
        let (status, text) = (worker.wait()?, String::from_utf8_lossy(&bytes));
        ensure!(text.contains(MARK), "a worker did not start: {text}");
        // Each piece has the count of the case before it, and then its own case's output.
        let mut pieces = text.split(MARK).skip(1).map(|piece| piece.split_once('\n').unwrap_or((piece, ""))).peekable();
        while let Some((_, output)) = pieces.next().filter(|_| runs.len() < cases.len()) {
            runs.push(match pieces.peek() {
                Some((count, _)) => Run { kernels: Some(count.parse()?), output: output.into() },
                None => Run { kernels: None, output: format!("{output}({status})") },
            });
        }
    }
    Ok(runs)
}
