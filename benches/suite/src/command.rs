//! The command line.

use crate::{Size, agree, cases, python::Python};
use anyhow::{Result, ensure};
use biplane::Device;
use std::process::ExitCode;

mod flags {
    xflags::xflags! {
        /// Checks and times the operations.
        cmd operations {
            /// Only the cases whose names hold one of these.
            repeated words: String
            /// Compares the results on the simulator with PyTorch's.
            optional --agree
            /// The simulated targets. The default is sm_90a and gfx942.
            repeated --target target: String
            /// Runs each case on each target, and not on one in turn.
            optional --every
            /// Cargo adds this.
            optional --bench
        }
    }
}

/// Does what the command line asks.
pub fn main() -> ExitCode {
    match run(flags::Operations::from_env_or_exit()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(flags: flags::Operations) -> Result<()> {
    let mut cases = cases::all();
    cases.retain(|case| case.size >= Size::Counted);
    cases.retain(|case| flags.words.is_empty() || flags.words.iter().any(|word| case.name().contains(word)));
    ensure!(!cases.is_empty(), "no case is named like that");
    let targets = if flags.target.is_empty() { vec!["sm_90a".into(), "gfx942".into()] } else { flags.target };
    let devices = targets.iter().map(|target| Device::named(&format!("sim:{target}")));
    let devices = devices.collect::<Result<Vec<_>, _>>()?;
    if !flags.agree {
        return cases.iter().try_for_each(|case| crate::check::run(&devices[0], case).map(drop));
    }
    let log = tempfile::NamedTempFile::new()?;
    agree::run(&cases, &devices, flags.every, &mut Python::new(log.path())?)
}
