//! Developer commands: `cargo xtask --help`.

mod bench;
mod fuzz;
mod pack;
mod programs;
mod tools;
mod ulp;
mod verify;
mod workspace;

use flags::XtaskCmd;
use std::{env, process::ExitCode};
use workspace::Workspace;

mod flags {
    use std::{ffi::OsString, num::NonZeroU32, path::PathBuf};

    xflags::xflags! {
        cmd xtask {
            /// Runs all that a change must pass, and installs the outside tools for it under the target folder.
            cmd verify {
                /// The steps to run. With none, all of them.
                repeated steps: String
                /// Lists the steps instead.
                optional --list
                /// Leaves nothing out to save time: every case on every target, and the slow forms of some checks.
                optional --thorough
                /// The folder with the vendors' tables of matrix layouts.
                optional --data folder: PathBuf
            }
            /// Writes the archive that checks and times everything on a machine with a card but no Rust.
            cmd pack {
                /// Where to write it, instead of biplane-card.tar.xz in the target folder.
                optional --output file: PathBuf
            }
            /// Measures the maths functions against correctly rounded references.
            cmd ulp {
                /// Measures them on a card, with every f32.
                optional --card
                /// Tries one f32 in so many, and as many samples again. 2039 unless given; 1 tries them all.
                optional --stride count: NonZeroU32
            }
            /// Compares random programs on the host and on the simulator, and reduces one that differs.
            cmd fuzz {
                /// Picks the programs. The default is 0.
                optional --seed seed: u64
                /// How many programs to run. The default is 1000.
                optional --count count: usize
                /// The number of the first program. The default is 0.
                optional --first number: usize
                /// Batches at once. The default is one for each core.
                optional --jobs jobs: usize
                /// Lists every program that differs, instead of stopping to reduce the first.
                optional --list
                /// Plants bugs in a copy of the checkout, and fails unless the programs catch each.
                optional --planted
            }
            /// Runs every benchmark beside its peers and lists each aim; or the one that is named first.
            cmd bench {
                /// Passed on to that benchmark, which is `operations` if none is named.
                repeated arguments: OsString
            }
        }
    }
}

fn main() -> ExitCode {
    // A benchmark's flags are its own.
    let command = match env::args_os().nth(1) {
        Some(first) if first == "bench" => {
            XtaskCmd::Bench(flags::Bench { arguments: env::args_os().skip(2).collect() })
        }
        _ => flags::Xtask::from_env_or_exit().subcommand,
    };
    let outcome = Workspace::find().and_then(|workspace| match command {
        XtaskCmd::Verify(flags) if flags.list => {
            verify::list();
            Ok(())
        }
        XtaskCmd::Verify(flags) => verify::run(workspace, &flags.steps, flags.data, flags.thorough),
        XtaskCmd::Pack(flags) => pack::run(&workspace, flags.output),
        XtaskCmd::Ulp(flags) => ulp::run(&workspace, flags.stride, flags.card),
        XtaskCmd::Fuzz(flags) => {
            let (seed, first, list) = (flags.seed.unwrap_or(0), flags.first.unwrap_or(0), flags.list);
            let numbers = first..first.saturating_add(flags.count.unwrap_or(1000));
            let plan = fuzz::Plan { seed, numbers, jobs: flags.jobs.unwrap_or(0), list };
            if flags.planted {
                fuzz::planted::run(&workspace, &plan)
            } else {
                fuzz::run(&workspace, &plan).map(|tally| println!("{tally}"))
            }
        }
        XtaskCmd::Bench(flags) => bench::run(&workspace, &flags.arguments),
    });
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
