//! What the tuner tells, while it runs and when it is done.

use crate::Error;
use biplane::DeviceKind;
use std::{
    fmt,
    io::{self, IsTerminal, Write},
    time::Duration,
};

/// What became of one candidate.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// Its result is right. It has the time of one run only if a card took that.
    Right(Option<Duration>),
    /// Its result is wrong.
    Wrong,
    /// It was refused, could not be compiled, ran out of memory or faulted.
    Failed(Error),
    /// The budget ended first.
    NotTried,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Right(Some(time)) => write!(f, "{time:.3?}"),
            Self::Right(None) => f.write_str("right"),
            Self::Wrong => f.write_str("skipped: its result is wrong"),
            Self::Failed(error) => write!(f, "skipped: {error}"),
            Self::NotTried => f.write_str("not tried within the budget"),
        }
    }
}

/// The outcome of tuning. It prints as a line for each candidate that was tried.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning<C> {
    /// The fastest candidate that is right. With no card it is the first that is right.
    pub winner: C,
    /// Every candidate, in the order given.
    pub trials: Vec<(C, Verdict)>,
    /// What ran them.
    pub device: DeviceKind,
    /// Why the winner will not outlast this process, if the store's folder could not be written.
    pub unsaved: Option<Error>,
}

impl<C: fmt::Debug> fmt::Display for Tuning<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (left, tried): (Vec<_>, Vec<_>) =
            self.trials.iter().partition(|trial| matches!(trial.1, Verdict::NotTried));
        for (candidate, verdict) in tried {
            writeln!(f, "{candidate:?}: {verdict}")?;
        }
        if !left.is_empty() {
            writeln!(f, "{} more: {}", left.len(), Verdict::NotTried)?;
        }
        write!(f, "The winner is {:?}.", self.winner)?;
        if self.device != DeviceKind::Card {
            f.write_str(" No card timed it, and no card will use it.")?;
        }
        self.unsaved.iter().try_for_each(|error| write!(f, "\n{error}"))
    }
}

/// What the tuner is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Compiling candidates, on several threads.
    Compiling,
    /// Checking and timing them, one by one.
    Trying,
    /// Nothing more.
    Done,
}

/// How far the tuner has come. It prints as one line.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// That of the [`Key`](super::Key).
    pub operation: &'a str,
    /// What it is doing.
    pub stage: Stage,
    /// The candidates that have been through that.
    pub done: usize,
    /// All of them.
    pub candidates: usize,
    /// The best time so far, if a card took it.
    pub best: Option<Duration>,
}

impl fmt::Display for Progress<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.stage == Stage::Compiling { "compiled" } else { "tried" };
        let name = self.operation.split_whitespace().next().unwrap_or_default().escape_debug();
        write!(f, "tuning {name}: {verb} {} of {}", self.done, self.candidates)?;
        self.best.iter().try_for_each(|best| write!(f, ", the best in {best:.3?}"))
    }
}

/// Keeps one line up to date, if standard error is a terminal.
pub(super) fn show_on_terminal(progress: Progress<'_>) {
    if io::stderr().is_terminal() {
        // A terminal that has gone is no reason to stop.
        let _ = write!(io::stderr(), "\r\x1b[K{progress}{}", if progress.stage == Stage::Done { "\n" } else { "" });
    }
}
