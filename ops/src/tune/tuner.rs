//! Compiling, checking and timing candidates within a budget.

use super::{
    Key, Progress, Stage, Store, Tuning, Verdict,
    report::show_on_terminal,
    timing::{Runs, rotation},
};
use crate::{Error, Result};
use biplane::{Device, DeviceKind, Stream};
use serde::Serialize;
use std::{
    num::NonZero,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

/// Each compiling thread holds a set of data.
const MOST_THREADS: usize = 16;
/// So many of the fastest are timed again, in turns, since a card's clocks drift while the others are tried.
const FINALISTS: usize = 3;
const FINAL_ROUNDS: usize = 5;

/// Tries candidates on one device.
#[must_use = "nothing is tried until `tune`"]
pub struct Tuner<'a> {
    device: Device,
    budget: Duration,
    store: Store,
    is_timing: bool,
    progress: Box<dyn Fn(Progress<'_>) + Sync + 'a>,
}

impl<'a> Tuner<'a> {
    /// With a budget of ten seconds, [the standard store](Store::standard), and progress on a terminal.
    pub fn new(device: &Device) -> Self {
        Self {
            device: device.clone(),
            budget: Duration::from_secs(10),
            store: Store::standard().clone(),
            is_timing: device.properties().kind == DeviceKind::Card,
            progress: Box::new(show_on_terminal),
        }
    }

    /// The time after which no further candidate is started, once one is right. Compiling gets half of it.
    pub fn budget(self, budget: Duration) -> Self {
        Self { budget, ..self }
    }

    /// Where the winners go.
    pub fn store(self, store: &Store) -> Self {
        Self { store: store.clone(), ..self }
    }

    /// What is told after each candidate, from any thread but by one at a time.
    pub fn progress(self, show: impl Fn(Progress<'_>) + Sync + 'a) -> Self {
        Self { progress: Box::new(show), ..self }
    }

    /// Ranks by the host's clock where there is no card, to rehearse all that tuning does on one. That says nothing of
    /// a card: no such time is reported, and the winner is still stored for the simulator alone.
    pub fn rehearse(self) -> Self {
        Self { is_timing: true, ..self }
    }

    /// The device that it tries candidates on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Tries the candidates in their order, so the most promising should be first, and stores the winner.
    ///
    /// - `make_data` makes a set of buffers for the tuner to own. It is called many times.
    /// - `run` queues one run of a candidate on that set. It is [captured](Device::capture), so it must not wait. A
    ///   set that is timed is run on many times.
    /// - `is_right` looks at a fresh set after one run.
    ///
    /// A candidate that fails or is wrong is skipped. It is an error if that leaves none, or if no data can be made.
    pub fn tune<C: Clone + Serialize + Sync, D>(
        &self,
        key: &Key,
        candidates: &[C],
        make_data: impl Fn() -> Result<D> + Sync,
        run: impl Fn(&Stream, &C, &mut D) -> Result<()> + Sync,
        is_right: impl Fn(&D) -> Result<bool>,
    ) -> Result<Tuning<C>> {
        // A fault of the caller's earlier work would otherwise be blamed on a candidate, and lost.
        Stream::sync(&self.device)?;
        // Faults on a stream of its own are neither mistaken for the caller's nor left for the caller to find.
        let (start, stream, kind) = (Instant::now(), self.device.stream()?, self.device.properties().kind);
        let on_card = |time: Duration| (kind == DeviceKind::Card).then_some(time);
        let show = |stage, done, best: Option<Duration>| {
            let best = best.and_then(on_card);
            (self.progress)(Progress { operation: &key.operation, stage, done, candidates: candidates.len(), best });
        };
        let compiled = self.compile(candidates, &make_data, &run, start, &|done| show(Stage::Compiling, done, None));

        let mut sets = if self.is_timing { rotation(&self.device, &make_data)? } else { Vec::new() };
        let mut verdicts = vec![Verdict::NotTried; candidates.len()];
        // The fastest so far, in order.
        let mut finalists: Vec<(Duration, usize, Option<Runs>)> = Vec::new();
        let mut tried = 0;
        for (index, candidate) in candidates.iter().enumerate() {
            if !finalists.is_empty() && (index >= compiled || start.elapsed() >= self.budget) {
                break;
            }
            let mut data = make_data()?;
            let queued = run(&stream, candidate, &mut data);
            let checked = stream.sync().map_err(Error::from).and(queued).and_then(|()| is_right(&data));
            drop(data);
            let mut time = || -> Result<_> {
                let mut runs = Runs::new(&stream, &mut sets, |stream, data| run(stream, candidate, data))?;
                Ok((runs.time(&stream, 3)?, index, Some(runs)))
            };
            let timed = match checked {
                Ok(true) if self.is_timing => time().map(Some),
                other => other.map(|is_right| is_right.then_some((Duration::ZERO, index, None))),
            };
            verdicts[index] = match timed {
                Ok(Some(entry)) => {
                    let time = entry.0;
                    finalists.insert(finalists.partition_point(|other| other.0 <= time), entry);
                    finalists.truncate(FINALISTS);
                    Verdict::Right(on_card(time))
                }
                Ok(None) => Verdict::Wrong,
                Err(error) => {
                    // It may have left its sets with a fault that would follow them to the next candidate.
                    let _ = stream.sync();
                    Verdict::Failed(error)
                }
            };
            tried += 1;
            show(Stage::Trying, tried, finalists.first().map(|best| best.0));
        }

        let mut times = vec![Vec::new(); finalists.len()];
        for _ in (0..FINAL_ROUNDS).take_while(|_| start.elapsed() < self.budget) {
            for ((.., runs), times) in finalists.iter_mut().zip(&mut times) {
                times.extend(runs.as_mut().map(|runs| runs.time(&stream, 3)).transpose()?);
            }
        }
        for ((time, index, _), mut times) in finalists.iter_mut().zip(times).filter(|(_, times)| !times.is_empty()) {
            times.sort_unstable();
            *time = times[times.len() / 2];
            verdicts[*index] = Verdict::Right(on_card(*time));
        }
        let best = finalists.iter().min_by_key(|finalist| finalist.0);
        show(Stage::Done, tried, best.map(|best| best.0));
        let Some(&(_, best, _)) = best else { return Err(none_is_right(key, &verdicts)) };
        let winner = candidates[best].clone();
        let unsaved = self.store.put(self.device.properties(), key, &winner).err();
        Ok(Tuning { winner, trials: candidates.iter().cloned().zip(verdicts).collect(), device: kind, unsaved })
    }

    /// Compiles the first candidates, as many as half the budget allows, and counts them.
    fn compile<C: Sync, D>(
        &self,
        candidates: &[C],
        make_data: &(impl Fn() -> Result<D> + Sync),
        run: &(impl Fn(&Stream, &C, &mut D) -> Result<()> + Sync),
        start: Instant,
        show: &(dyn Fn(usize) + Sync),
    ) -> usize {
        let (next, done) = (AtomicUsize::new(0), Mutex::new(0));
        let work = || {
            // A thread with no room for its data leaves the work to the others.
            let Ok(mut data) = make_data() else { return };
            while start.elapsed() < self.budget / 2
                && let Some(candidate) = candidates.get(next.fetch_add(1, Ordering::Relaxed))
            {
                // Capturing compiles, and runs nothing. Whatever fails here fails again when it is tried.
                let _ = self.device.capture(|stream| run(stream, candidate, &mut data));
                let mut done = done.lock().unwrap_or_else(PoisonError::into_inner);
                *done += 1;
                show(*done);
            }
        };
        let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS).min(candidates.len());
        thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
        next.into_inner()
    }
}

fn none_is_right(key: &Key, verdicts: &[Verdict]) -> Error {
    const SHOWN: usize = 8;
    let lines = verdicts.iter().enumerate().take(SHOWN).map(|(index, verdict)| format!("\n  {index}: {verdict}"));
    let (count, lines) = (verdicts.len(), lines.collect::<String>());
    let problem = format!("none of the {count} candidates for {:?} is right{lines}", key.operation);
    Error::Argument { operation: "tuning", problem }
}
