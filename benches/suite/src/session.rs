//! Deals the cases out, within a budget, and saves what is known after each.

use crate::{
    Case, Size, cases,
    lane::Lane,
    report,
    results::{Card, Record, Run},
};
use anyhow::{Context, Result, ensure};
use biplane_report::median;
use std::{
    collections::VecDeque,
    fs::{self, File},
    path::PathBuf,
    sync::{Mutex, PoisonError},
    thread,
    time::{Duration, Instant},
};

/// Where the cases go.
pub(crate) enum Stage {
    Card(Card),
    /// Simulated targets. Tiny cases are counted, and a card's are only compiled.
    Simulated(Vec<String>),
    /// A card's steps, with tiny cases, on a simulated target and the peers' CPU forms. It gives no times.
    Rehearsal(String),
}

pub(crate) struct Plan {
    pub stage: Stage,
    /// Those that are asked for, beside the stage's usual ones.
    pub more_sizes: Vec<Size>,
    pub folder: PathBuf,
    pub budget: Duration,
    /// How many cases are in hand at once. Their compilers run side by side, and their clocks take turns.
    pub jobs: usize,
    pub with_peers: bool,
    pub tunes: bool,
    /// Whether to keep the cases that the run in the folder has finished.
    pub resume: bool,
}

/// What the lanes share.
struct Progress {
    run: Run,
    /// Positions among the records.
    left: VecDeque<usize>,
    total: usize,
    finished: usize,
    our_seconds: Vec<f64>,
}

/// Runs the cases that are `wanted`.
pub(crate) fn run(plan: &Plan, cases: &[Case], wanted: impl Fn(&Case) -> bool) -> Result<Run> {
    let planned = plan.stage.select(cases, &plan.more_sizes);
    ensure!(planned.iter().any(|(case, _)| wanted(case)), "no case is left to run; --list names them");
    let mut records: Vec<_> = planned.iter().map(|(case, target)| Record::planned(case, target)).collect();
    if plan.resume {
        restore(plan, &mut records)?;
    }
    let log = fs::create_dir_all(&plan.folder).and_then(|()| File::create(plan.folder.join("operations.log")));
    let log = log.with_context(|| format!("cannot write in {}", plan.folder.display()))?;
    let (start, clock) = (Instant::now(), tempfile::NamedTempFile::new()?);
    let new_lane = || Lane::new(plan, start, &log, clock.path());
    let mut first = new_lane()?;
    let (card, libraries) = first.introduce();
    let has_peers = libraries.get("PyTorch").is_some_and(|version| version.done().is_some());
    let is_finished = |record: &Record| record.figures().is_some() && (record.peers.is_some() || !has_peers);
    let mut left: Vec<_> =
        (0..planned.len()).filter(|&at| wanted(planned[at].0) && !is_finished(&records[at])).collect();
    prioritise(&mut left, &planned);
    if plan.jobs > 1 {
        // A model keeps one lane busy for most of the run.
        left.sort_by_key(|&at| planned[at].0.start.is_none());
    }

    let others = (1..plan.jobs.min(left.len())).map(|_| new_lane()).collect::<Result<Vec<_>>>()?;
    let run = Run { card, tuned: plan.tunes, optimized: !cfg!(debug_assertions), libraries, records };
    let progress = Mutex::new(Progress { run, total: left.len(), left: left.into(), finished: 0, our_seconds: vec![] });
    thread::scope(|scope| {
        let progress = &progress;
        let others: Vec<_> =
            others.into_iter().map(|lane| scope.spawn(move || take_cases(plan, lane, progress, has_peers))).collect();
        take_cases(plan, first, progress, has_peers)?;
        others.into_iter().try_for_each(|lane| lane.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;
    let run = progress.into_inner().unwrap_or_else(PoisonError::into_inner).run;
    report::save(&run, &plan.folder)?;
    Ok(run)
}

/// Until none is left, or the budget ends.
fn take_cases(plan: &Plan, mut lane: Lane<'_>, progress: &Mutex<Progress>, has_peers: bool) -> Result<()> {
    // A case cannot pass between threads.
    let cases = cases::all();
    let planned = plan.stage.select(&cases, &plan.more_sizes);
    let progress = || progress.lock().unwrap_or_else(PoisonError::into_inner);
    loop {
        let next = progress().next(lane.left().as_secs_f64() * plan.jobs as f64, has_peers);
        let Some((at, asks_peers)) = next else { return Ok(()) };
        let ((case, target), start) = (planned[at], Instant::now());
        let Some(ours) = lane.ours(case, target, asks_peers) else { return Ok(()) };
        progress().our_seconds.push(start.elapsed().as_secs_f64());
        let sets = ours.done().map(|figures| figures.time.map_or(1, |time| time.sets));
        let peers = sets.filter(|_| asks_peers).and_then(|sets| lane.peers(case, target, sets));

        let progress = &mut *progress();
        let record = &mut progress.run.records[at];
        (record.ours, record.peers) = (Some(ours), peers);
        progress.finished += 1;
        let outcome = record.failure().map_or(String::new(), |reason| format!(": FAILED: {reason}"));
        let (finished, total, seconds) = (progress.finished, progress.total, start.elapsed().as_secs_f64());
        eprintln!("[{finished}/{total}] {} on {target}, {seconds:.1} s{outcome}", case.name());
        report::save(&progress.run, &plan.folder)?;
    }
}

impl Progress {
    /// The next case, and whether these seconds of a lane's time leave room for its peers.
    fn next(&mut self, seconds_left: f64, has_peers: bool) -> Option<(usize, bool)> {
        // The peers' compilers take most of the time, so they give way to checking and timing the rest of ours.
        let usual = if self.our_seconds.is_empty() { 0.0 } else { median(self.our_seconds.iter().copied()) };
        let is_untaken = |at: usize| self.run.records[at].figures().is_none();
        let untaken = self.left.iter().filter(|&&at| is_untaken(at)).count();
        let asks_peers = has_peers && seconds_left > usual * untaken as f64;
        std::iter::from_fn(|| self.left.pop_front()).find(|&at| asks_peers || is_untaken(at)).map(|at| (at, asks_peers))
    }
}

impl Stage {
    pub fn card(&self) -> Option<&Card> {
        if let Self::Card(card) = self { Some(card) } else { None }
    }

    /// Its cases, each with a target.
    fn select<'a>(&'a self, cases: &'a [Case], more_sizes: &[Size]) -> Vec<(&'a Case, &'a str)> {
        let (targets, sizes): (_, &[_]) = match self {
            Self::Card(card) => (std::slice::from_ref(&card.target), &[Size::Large, Size::Odd, Size::Small]),
            Self::Simulated(targets) => (&targets[..], &[Size::Counted, Size::Large]),
            Self::Rehearsal(target) => (std::slice::from_ref(target), &[Size::Counted, Size::Edge]),
        };
        let sizes = [sizes, more_sizes].concat();
        let pairs = cases.iter().flat_map(|case| targets.iter().map(move |target| (case, target.as_str())));
        let runs = |(case, target): &(&Case, &str)| {
            // Making a large case's state means running kernels, so it cannot be only compiled.
            let is_too_large = case.start.is_some() && case.size == Size::Large && matches!(self, Self::Simulated(_));
            !is_too_large && biplane::Target::named(target).is_some_and(case.runs_on)
        };
        pairs.filter(|pair| sizes.contains(&pair.0.size) && runs(pair)).collect()
    }
}

/// In case the time runs out, the cases with an aim come first, and the operations take turns.
fn prioritise(positions: &mut [usize], planned: &[(&Case, &str)]) {
    positions.sort_by_cached_key(|&at| {
        let (case, target) = planned[at];
        let is_alike =
            |other: &&(&Case, &str)| (other.0.operation, other.0.size, other.1) == (case.operation, case.size, target);
        (case.aims.is_empty(), case.size != Size::Counted, case.size, planned[..at].iter().filter(is_alike).count())
    });
}

/// Takes over what the last run in the folder found, if there is one.
fn restore(plan: &Plan, records: &mut [Record]) -> Result<()> {
    let path = plan.folder.join(report::JSON);
    if !path.exists() {
        return Ok(());
    }
    let last = Run::load(&path)?;
    let [then, now] = [last.card.as_ref(), plan.stage.card()].map(|card| card.map_or("no card", |card| &card.model));
    ensure!(then == now, "cannot resume {}, which was made with {then}, with {now}", path.display());
    ensure!(last.tuned == plan.tunes, "cannot resume {}: only one of the runs has --tune", path.display());
    for old in last.records {
        if let Some(record) = records.iter_mut().find(|record| record.is_same_case(&old)) {
            (record.ours, record.peers) = (old.ours, old.peers);
        }
    }
    Ok(())
}
