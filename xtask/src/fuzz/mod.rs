//! `cargo xtask fuzz`: random programs must do on the simulator what they do on the host.

mod batch;
mod brackets;
mod generate;
pub mod planted;
mod reduce;
mod text;

use crate::workspace::Workspace;
use anyhow::{Result, bail, ensure};
use batch::{Builder, Verdict};
use fastrand::Rng;
use rayon::iter::{ParallelBridge, ParallelIterator};
use std::{fmt, fs, ops::Range, sync::Mutex};

/// Programs in one kernel.
const GROUP: usize = 10;
/// Programs in one crate.
const BATCH: usize = 100;

pub struct Plan {
    pub seed: u64,
    /// A program depends only on the seed and its number.
    pub numbers: Range<usize>,
    /// Zero for one on each core.
    pub jobs: usize,
    pub list: bool,
}

/// What the programs of one kernel share.
#[derive(Clone, Copy, PartialEq)]
struct Setting {
    targets: [&'static str; 2],
    threads: usize,
    seed: u64,
    faults: bool,
    planes: bool,
    prints: bool,
    /// Whether `out` is in shared memory.
    shared: bool,
}

#[derive(Clone)]
struct Case {
    number: usize,
    setting: Setting,
    /// With the marks of [`text`].
    text: String,
}

impl Case {
    fn new(seed: u64, number: usize) -> Self {
        let group = number / GROUP;
        let rng = &mut Rng::with_seed(Rng::with_seed(seed).u64(..) ^ group as u64).fork();
        let planes = group % 4 == 3;
        let setting = Setting {
            targets: [["sm_80", "sm_90a"][rng.usize(..2)], ["gfx942", "gfx950", "gfx1100", "gfx1201"][rng.usize(..4)]],
            threads: if planes { [7, 43, 64, 64, 75, 128][rng.usize(..6)] } else { 48 },
            seed: rng.u64(..),
            faults: group % 4 == 1,
            planes,
            prints: rng.u8(..4) == 0,
            shared: rng.u8(..4) == 0,
        };
        Self { number, setting, text: generate::program(Rng::with_seed(rng.u64(..) ^ number as u64).fork(), setting) }
    }

    /// The generator brackets every operand, which would hide a fault in precedence. So every other program loses
    /// the brackets that it does not need.
    fn rust(&self) -> String {
        let text = text::plain(&self.text);
        if self.number % 2 == 1 { brackets::only_needed(&text).unwrap_or(text) } else { text }
    }
}

/// What was compared.
#[derive(Default)]
pub struct Tally {
    programs: usize,
    with_planes: usize,
    faults: usize,
    failures: Vec<(Case, Verdict)>,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { programs, with_planes, faults, failures } = self;
        write!(f, "{programs} programs, {with_planes} with plane operations; {faults} faults compared; ")?;
        write!(f, "{} differed", failures.len())
    }
}

/// Runs batches until one has a difference, or all if the plan is to list them.
fn search(builder: &Builder, plan: &Plan) -> Result<Tally> {
    let tally = Mutex::new(Tally::default());
    let run_batch = |first: usize| {
        let numbers = first..plan.numbers.end.min(first.saturating_add(BATCH));
        let cases: Vec<_> = numbers.map(|number| Case::new(plan.seed, number)).collect();
        let verdicts = builder.run(&format!("batch{}", rayon::current_thread_index().unwrap_or(0)), &cases)?;
        let tally = &mut *tally.lock().unwrap();
        for (case, verdict) in cases.into_iter().zip(verdicts) {
            tally.programs += 1;
            tally.with_planes += usize::from(case.setting.planes);
            match &verdict {
                Verdict::Same(faults) => tally.faults += faults,
                Verdict::Differs(how) => {
                    eprintln!("program {}: {how}", case.number);
                    fs::write(builder.folder.join(format!("program{}.rs", case.number)), text::indented(&case.rust()))?;
                    tally.failures.push((case, verdict));
                }
            }
        }
        eprintln!("{tally}");
        anyhow::Ok(())
    };
    let goes_on = |_: &usize| plan.list || tally.lock().is_ok_and(|tally| tally.failures.is_empty());
    let batches = plan.numbers.clone().step_by(BATCH).take_while(goes_on);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(plan.jobs).build()?;
    pool.install(|| batches.par_bridge().try_for_each(run_batch))?;
    Ok(tally.into_inner()?)
}

pub fn run(workspace: &Workspace, plan: &Plan) -> Result<Tally> {
    let builder = Builder::new(workspace, workspace.scratch(&format!("fuzz/{}", plan.seed))?)?;
    let tally = search(&builder, plan)?;
    let Some((case, verdict)) = tally.failures.iter().min_by_key(|(case, _)| case.text.len()).cloned() else {
        return Ok(tally);
    };
    ensure!(!plan.list, "{tally}; they are in {}", builder.folder.display());
    eprintln!("reducing program {}", case.number);
    let (case, verdict) = reduce::reduce(&builder, case, verdict)?;
    // Alone, it leaves a whole crate whose lines are those of the message.
    let alone = builder.run("reduced", std::slice::from_ref(&case))?.pop().filter(|own| own.kind().is_some());
    let Verdict::Differs(how) = alone.unwrap_or(verdict) else { return Ok(tally) };
    bail!(
        "{how}\n\n{}\nThe whole crate is {}. To find it again: cargo xtask fuzz --seed {} --first {} --count {GROUP}",
        text::indented(&case.rust()),
        builder.folder.join("reduced.rs").display(),
        plan.seed,
        case.number / GROUP * GROUP,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_run_has_each_of_the_rarer_forms() {
        let programs: String = (0..1000).map(|number| text::plain(&Case::new(0, number).text)).collect();
        let forms = "println!(¦.fetch_min(¦.compare_exchange(¦Tensor::new¦TensorMut::new¦F8E4M3Fnuz¦math::exp(¦\
                     N: Int¦N: Float¦N: Number¦mod h¦#[unroll]¦const K¦static K¦apply(¦pairs[¦\
                     plane::min(i.b as i32)";
        let missing: Vec<_> = forms.split('¦').filter(|form| !programs.contains(form)).collect();
        assert!(missing.is_empty(), "no program has {missing:?}");
    }
}
