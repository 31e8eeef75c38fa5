//! The command line.

use crate::{
    Aim, Case, Size, agree, cases,
    helper::Answer,
    report,
    results::{Card, Run},
    session::{self, Plan, Stage},
    verdict, worker,
};
use anyhow::{Context, Result, bail, ensure};
use biplane::{Device, DeviceKind, Target};
use biplane_report::Status;
use std::{env, path::PathBuf, process::ExitCode, thread, time::Duration};

const USUAL_TARGETS: [&str; 2] = ["sm_90a", "gfx942"];
/// Of a card's memory, for two processes and a large case's tensors.
const BYTES_FOR_A_JOB: u64 = 6 << 30;

mod flags {
    use std::{num::NonZeroUsize, path::PathBuf};

    xflags::xflags! {
        /// Checks and times every operation beside its peers. With no card, it counts bytes and reads code.
        cmd operations {
            /// Only the cases whose names hold one of these.
            repeated words: String
            /// Only the cases of this size: large, odd, small, counted or edge.
            repeated --size size: String
            /// Lists the cases instead.
            optional --list
            /// The folder for the table, the JSON and the page. The default is $OUT, or else the current one.
            optional --out folder: PathBuf
            /// Stops after so many seconds.
            optional --budget seconds: u64
            /// How many cases are prepared at once. The default suits the card's memory and the cores.
            optional --jobs count: NonZeroUsize
            /// Keeps what the last run in the folder finished, and does the rest.
            optional --resume
            /// Tunes each product and convolution for five seconds first.
            optional --tune
            /// Leaves the peers out.
            optional --no-peers
            /// Writes the table and the page of a saved run instead.
            optional --show run: PathBuf
            /// Compares two runs instead. Give it twice, the older JSON file first.
            repeated --compare run: PathBuf
            /// Simulates this target, card or not. With no card, the default is sm_90a and gfx942.
            repeated --target target: String
            /// Fails unless each memory-bound operation is within its bytes and widths, with no spills or conflicts.
            optional --require-least-bytes
            /// Compares the results on the simulator with PyTorch's instead, each operation on one target in turn.
            optional --agree
            /// With --agree, runs each case on every target.
            optional --every
            /// Goes through a card's steps with tiny cases on the simulator and the CPU, and fails if a peer does.
            optional --rehearse
            /// For the suite's own use.
            optional --serve
            /// Cargo adds this.
            optional --bench
        }
    }
}

/// Does what the command line asks.
pub fn main() -> ExitCode {
    match run(&flags::Operations::from_env_or_exit()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(flags: &flags::Operations) -> Result<()> {
    if flags.serve {
        return worker::serve();
    }
    let folder = flags.out.clone().or_else(|| env::var_os("OUT").filter(|out| !out.is_empty()).map(PathBuf::from));
    let folder = folder.unwrap_or_else(|| ".".into());
    if let Some(path) = &flags.show {
        let run = Run::load(path)?;
        return report::save(&run, &folder).map(|()| report::print(&run, &folder));
    }
    match &flags.compare[..] {
        [] => {}
        [old, new] => return report::compare(&Run::load(old)?, &Run::load(new)?, &folder),
        _ => bail!("give --compare twice: the older run, then the newer"),
    }
    let sizes = flags.size.iter().map(|size| serde_json::from_value(size.as_str().into()));
    let sizes: Vec<Size> = sizes.collect::<Result<_, _>>().context("that is no size")?;
    let wanted = |case: &Case| {
        let is_named = flags.words.is_empty() || flags.words.iter().any(|word| case.name().contains(word));
        is_named && (sizes.is_empty() || sizes.contains(&case.size))
    };
    for target in &flags.target {
        ensure!(Target::named(target).is_some(), "no target is named {target}");
    }
    let cases = cases::all();
    if flags.list {
        cases.iter().filter(|case| wanted(case)).for_each(|case| println!("{:9}{}", case.size.name(), case.name()));
        return Ok(());
    }
    if flags.agree {
        let tiny: Vec<_> = cases.iter().filter(|case| case.size >= Size::Counted && wanted(case)).collect();
        ensure!(!tiny.is_empty(), "no case is left to run; --list names them");
        let devices = targets(flags).into_iter().map(|target| Device::named(&format!("sim:{target}")));
        return agree::run(&tiny, &devices.collect::<Result<Vec<_>, _>>()?, flags.every);
    }
    let budget = flags.budget.map_or(Duration::MAX, Duration::from_secs);
    let (stage, usual_jobs) = stage(flags)?;
    let plan = Plan {
        stage,
        jobs: flags.jobs.map_or(usual_jobs, usize::from),
        more_sizes: sizes.clone(),
        folder,
        budget,
        with_peers: !flags.no_peers,
        tunes: flags.tune,
        resume: flags.resume,
    };
    let run = session::run(&plan, &cases, wanted)?;
    report::print(&run, &plan.folder);
    verdict::verdicts(&run).iter().try_for_each(|verdict| verdict.summary(&run).record().map(drop))?;
    conclude(flags, &run)
}

fn targets(flags: &flags::Operations) -> Vec<String> {
    if flags.target.is_empty() { USUAL_TARGETS.map(String::from).into() } else { flags.target.clone() }
}

/// With the number of jobs that suits it. Where compilers are timed, that is one.
fn stage(flags: &flags::Operations) -> Result<(Stage, usize)> {
    let cores = thread::available_parallelism()?.get();
    if flags.rehearse {
        return Ok((Stage::Rehearsal(targets(flags).remove(0)), cores));
    }
    let is_chosen = env::var_os("BIPLANE_DEVICE").is_some_and(|name| !name.is_empty());
    if !flags.target.is_empty() {
        return Ok((Stage::Simulated(targets(flags)), 1));
    }
    let properties = Device::open()?.properties().clone();
    let target = properties.target.name.into();
    Ok(match properties.kind {
        DeviceKind::Card => {
            let ceilings = Answer::Unavailable("they were not measured".into());
            let jobs = ((properties.memory_bytes / BYTES_FOR_A_JOB) as usize).clamp(1, cores);
            (Stage::Card(Card { name: properties.name, model: properties.model, target, ceilings }), jobs)
        }
        _ => (Stage::Simulated(if is_chosen { vec![target] } else { targets(flags) }), 1),
    })
}

/// A missed aim or a failing peer is reported, and is an error only if that was asked for.
fn conclude(flags: &flags::Operations, run: &Run) -> Result<()> {
    let failed = run.records.iter().filter(|record| record.failure().is_some()).count();
    ensure!(failed == 0, "{failed} cases failed");
    ensure!(run.records.iter().any(|record| record.ours.is_some()), "the budget ended before the first case did");
    if flags.rehearse && !flags.no_peers {
        let answers: Vec<_> = run.records.iter().flat_map(|record| record.peers()).map(|(_, answer)| answer).collect();
        ensure!(!answers.iter().any(|answer| matches!(answer, Answer::Failed(_))), "a peer failed");
        let right = answers.iter().filter_map(|answer| answer.done()).count();
        ensure!(right > 0, "no peer ran");
        println!("{right} results of peers are right");
    }
    if flags.require_least_bytes {
        let verdicts = verdict::verdicts(run);
        let met = |aim| verdicts.iter().find(|verdict| verdict.aim == aim && verdict.status == Status::Met);
        let least = met(Aim::LeastBytes).context("the aim for the least bytes is not met")?.met;
        let scatters = met(Aim::Scatter).context("a sort or top-k is not within its limits")?.met;
        println!("{least} cases move the least bytes, and {scatters} that scatter keep within their limits");
    }
    Ok(())
}
