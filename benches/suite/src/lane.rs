//! A process for our side and one for the peers, which take one case at a time.

use crate::{
    Case, Size,
    helper::{Answer, Helper},
    measure,
    python::{self, Python, Request},
    results::{Card, Figures, Kernel},
    session::{Plan, Stage},
    worker::{self, Job, Place},
};
use anyhow::Result;
use serde::{Deserialize, de::DeserializeOwned};
use std::{
    collections::BTreeMap,
    env,
    fs::File,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

/// For one side of one case on a card, with its compiling and tuning.
const CARD_LIMIT: Duration = Duration::from_secs(90);
/// A whole model takes `torch.compile` minutes.
const MODEL_LIMIT: Duration = Duration::from_secs(300);
const HOST_LIMIT: Duration = Duration::from_secs(600);

pub(crate) struct Lane<'a> {
    plan: &'a Plan,
    start: Instant,
    worker: Helper,
    python: Python,
}

impl<'a> Lane<'a> {
    /// The budget counts from `start`. Whoever times something on the card first locks the file `clock`.
    pub fn new(plan: &'a Plan, start: Instant, log: &File, clock: &Path) -> Result<Self> {
        let mut worker = Command::new(env::current_exe()?);
        // No stored winner may stand in for the cost model.
        worker.arg("--serve").env("BIPLANE_CACHE", "off").env(worker::CLOCK, clock).stderr(log.try_clone()?);
        let interprets = if matches!(plan.stage, Stage::Rehearsal(_)) { "1" } else { "0" };
        let mut variables = vec![("TRITON_INTERPRET", interprets.as_ref()), (worker::CLOCK, clock.as_os_str())];
        if plan.jobs > 1 {
            // Each would start a process for each core.
            variables.push(("TORCHINDUCTOR_COMPILE_THREADS", "1".as_ref()));
        }
        Ok(Self { plan, start, worker: Helper::new(worker), python: Python::new(log.try_clone()?, &variables)? })
    }

    pub fn left(&self) -> Duration {
        self.plan.budget.saturating_sub(self.start.elapsed())
    }

    fn limit(&self) -> Duration {
        self.left().min(if self.plan.stage.card().is_some() { CARD_LIMIT } else { HOST_LIMIT })
    }

    fn card_name(&self) -> Option<&'a str> {
        self.plan.stage.card().map(|card| card.name.as_str())
    }

    /// Measures the card's ceilings, and finds the peers' libraries.
    pub fn introduce(&mut self) -> (Option<Card>, BTreeMap<String, Answer<String>>) {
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
    pub fn ours(&mut self, case: &Case, target: &str, asks_peers: bool) -> Option<Answer<Figures>> {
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
    pub fn peers(&mut self, case: &Case, target: &str, sets: usize) -> Option<BTreeMap<String, Answer<Figures>>> {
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
