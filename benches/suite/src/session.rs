//! Takes the cases in turn, within a budget, and saves what is known after each.

use crate::{
    Case, Size,
    helper::{Answer, Helper},
    measure,
    python::{self, Python, Request},
    report,
    results::{Card, Figures, Kernel, Record, Run},
    worker::{self, Job, Place},
};
use anyhow::{Context, Result, ensure};
use biplane_benches::report::median;
use serde::{Deserialize, de::DeserializeOwned};
use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

/// For one side of one case on a card, with its compiling and tuning.
const CARD_LIMIT: Duration = Duration::from_secs(90);
/// A whole model takes `torch.compile` minutes.
const MODEL_LIMIT: Duration = Duration::from_secs(300);
const HOST_LIMIT: Duration = Duration::from_secs(600);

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
    pub with_peers: bool,
    pub tunes: bool,
    /// Whether to keep the cases that the run in the folder has finished.
    pub resume: bool,
}

struct Session<'a> {
    plan: &'a Plan,
    start: Instant,
    worker: Helper,
    python: Python,
}

/// Runs the cases that are `wanted`.
pub(crate) fn run(plan: &Plan, cases: &[Case], wanted: impl Fn(&Case) -> bool) -> Result<Run> {
    let planned = plan.stage.select(cases, &plan.more_sizes);
    ensure!(planned.iter().any(|(case, _)| wanted(case)), "no case is left to run; --list names them");
    let mut records: Vec<_> = planned.iter().map(|(case, target)| Record::planned(case, target)).collect();
    if plan.resume {
        restore(plan, &mut records)?;
    }
    let mut session = Session::start(plan)?;
    let (card, libraries) = session.introduce();
    let asks_peers = libraries.get("PyTorch").is_some_and(|version| version.done().is_some());
    let mut run = Run { card, tuned: plan.tunes, optimized: !cfg!(debug_assertions), libraries, records };
    let is_finished = |record: &Record| record.figures().is_some() && (record.peers.is_some() || !asks_peers);
    let mut left: Vec<_> =
        (0..planned.len()).filter(|&at| wanted(planned[at].0) && !is_finished(&run.records[at])).collect();
    prioritise(&mut left, &planned);

    let mut our_times = Vec::new();
    for (done, &at) in left.iter().enumerate() {
        let ((case, target), start) = (planned[at], Instant::now());
        // The peers' compilers take most of the time, so they give way to checking and timing the rest of ours.
        let usual = if our_times.is_empty() { 0.0 } else { median(our_times.iter().copied()) };
        let untaken = left[done..].iter().filter(|&&at| run.records[at].figures().is_none()).count();
        let asks_peers = asks_peers && session.left().as_secs_f64() > usual * untaken as f64;
        if !asks_peers && run.records[at].figures().is_some() {
            continue;
        }
        let Some(ours) = session.ours(case, target, asks_peers) else { break };
        our_times.push(start.elapsed().as_secs_f64());
        let sets = ours.done().map(|figures| figures.time.map_or(1, |time| time.sets));
        run.records[at].peers = sets.filter(|_| asks_peers).and_then(|sets| session.peers(case, target, sets));
        run.records[at].ours = Some(ours);
        let outcome = run.records[at].failure().map_or(String::new(), |reason| format!(": FAILED: {reason}"));
        eprintln!("[{}/{}] {} on {target}{outcome}", done + 1, left.len(), case.name());
        report::save(&run, &plan.folder)?;
    }
    report::save(&run, &plan.folder)?;
    Ok(run)
}

impl Stage {
    fn card(&self) -> Option<&Card> {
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

impl<'a> Session<'a> {
    fn start(plan: &'a Plan) -> Result<Self> {
        let log = fs::create_dir_all(&plan.folder).and_then(|()| File::create(plan.folder.join("operations.log")));
        let log = log.with_context(|| format!("cannot write in {}", plan.folder.display()))?;
        let mut worker = Command::new(env::current_exe()?);
        // No stored winner may stand in for the cost model.
        worker.arg("--serve").env("BIPLANE_CACHE", "off").stderr(log.try_clone()?);
        let interpret = [("TRITON_INTERPRET", if matches!(plan.stage, Stage::Rehearsal(_)) { "1" } else { "0" })];
        Ok(Self { plan, start: Instant::now(), worker: Helper::new(worker), python: Python::new(log, &interpret)? })
    }

    fn left(&self) -> Duration {
        self.plan.budget.saturating_sub(self.start.elapsed())
    }

    fn limit(&self) -> Duration {
        self.left().min(if self.plan.stage.card().is_some() { CARD_LIMIT } else { HOST_LIMIT })
    }

    fn card_name(&self) -> Option<&'a str> {
        self.plan.stage.card().map(|card| card.name.as_str())
    }

    /// Measures the card's ceilings, and finds the peers' libraries.
    fn introduce(&mut self) -> (Option<Card>, BTreeMap<String, Answer<String>>) {
        let card = self.plan.stage.card();
        let card = card.map(|card| Card {
            ceilings: self.work(Place::Card { name: card.name.clone() }, Job::Ceilings),
            ..card.clone()
        });
        if !self.plan.with_peers {
            return (card, BTreeMap::new());
        }
        let versions = self.python.ask(&Request::Versions { card: self.card_name() }, self.limit()).required();
        (card, versions.unwrap_or_else(|error| [("Python".into(), Answer::Unavailable(error.to_string()))].into()))
    }

    fn work<T: DeserializeOwned>(&mut self, device: Place, job: Job) -> Answer<T> {
        let answer = self.worker.ask(&worker::Request { device, job }, self.limit());
        if answer.done().is_none() {
            // A card's context may be beyond use now.
            self.worker.stop();
        }
        answer
    }

    /// `None` if the budget ended first.
    fn ours(&mut self, case: &Case, target: &str, asks_peers: bool) -> Option<Answer<Figures>> {
        let job = match (&self.plan.stage, case.size) {
            (Stage::Simulated(_), Size::Counted | Size::Edge) => Job::Count { case: case.name() },
            (Stage::Simulated(_), _) => Job::Compile { case: case.name() },
            _ => Job::Time {
                case: case.name(),
                tunes: self.plan.tunes,
                for_peers: asks_peers.then(|| self.python.folder().into()),
            },
        };
        let place = match (self.card_name(), &job) {
            (Some(name), _) => Place::Card { name: name.into() },
            (None, Job::Count { .. }) => Place::Counter { target: target.into() },
            (None, _) => Place::LikeCard { target: target.into() },
        };
        let answer = self.work(place, job);
        (answer.done().is_some() || !self.left().is_zero()).then_some(answer)
    }

    /// `None` if the budget ended first.
    fn peers(&mut self, case: &Case, target: &str, sets: usize) -> Option<BTreeMap<String, Answer<Figures>>> {
        let (described, mut answers) = (&python::describe(case, self.python.folder()), BTreeMap::new());
        if !matches!(self.plan.stage, Stage::Simulated(_)) {
            let names = self.python.ask::<Vec<String>>(
                &Request::Peers { operation: case.operation, card: self.card_name() },
                self.limit(),
            );
            // Without the list, asking for one peer records the reason.
            for peer in names.required().unwrap_or_else(|_| vec!["eager".into()]) {
                let request = Request::Time { case: described, peer: &peer, sets, card: self.card_name() };
                let limit = if case.start.is_some() { self.left().min(MODEL_LIMIT) } else { self.limit() };
                let answer = self.python.ask(&request, limit);
                answers.insert(peer, answer);
            }
        } else if case.size < Size::Counted {
            answers.extend(
                self.triton_code(&Request::Compile { case: described, target }).map(|it| ("Triton".into(), it)),
            );
        }
        (!self.left().is_zero()).then_some(answers)
    }

    /// `None` if the operation has no Triton form.
    fn triton_code(&mut self, request: &Request<'_>) -> Option<Answer<Figures>> {
        #[derive(Deserialize)]
        struct Compiled {
            name: String,
            seconds: f64,
            path: PathBuf,
        }
        let read = |Compiled { name, seconds, path }| Kernel {
            name,
            compile_seconds: seconds,
            code: measure::read_code(&path),
        };
        Some(match self.python.ask::<Option<Vec<Compiled>>>(request, self.limit()) {
            Answer::Done(kernels) => {
                Answer::Done(Figures { kernels: kernels?.into_iter().map(read).collect(), ..Figures::default() })
            }
            Answer::Unavailable(reason) => Answer::Unavailable(reason),
            Answer::Failed(reason) => Answer::Failed(reason),
        })
    }
}
