//! The time in each of the compiler's spans, without that in the spans inside it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};
use tracing::{Event, Metadata, Subscriber, span};

pub type Seconds = BTreeMap<&'static str, f64>;

#[derive(Default)]
struct State {
    /// By the span's number, less one.
    names: Vec<&'static str>,
    /// One stack serves, since a thread waits while its compiler's thread works.
    entered: Vec<&'static str>,
    since: Option<Instant>,
    seconds: Seconds,
}

impl State {
    fn charge(&mut self) {
        let now = Instant::now();
        if let (Some(since), Some(name)) = (self.since.replace(now), self.entered.last()) {
            *self.seconds.entry(name).or_default() += (now - since).as_secs_f64();
        }
    }
}

#[derive(Clone, Default)]
struct Clocks(Arc<Mutex<State>>);

impl Clocks {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Subscriber for Clocks {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &span::Attributes<'_>) -> span::Id {
        let mut state = self.state();
        state.names.push(span.metadata().name());
        span::Id::from_u64(state.names.len() as u64)
    }

    fn enter(&self, id: &span::Id) {
        let state = &mut *self.state();
        state.charge();
        state.entered.push(state.names[id.into_u64() as usize - 1]);
    }

    fn exit(&self, _: &span::Id) {
        let mut state = self.state();
        state.charge();
        state.entered.pop();
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn event(&self, _: &Event<'_>) {}
}

/// Does some work, and gives its stages' times too.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Seconds) {
    let clocks = Clocks::default();
    let made = tracing::subscriber::with_default(clocks.clone(), work);
    let seconds = std::mem::take(&mut clocks.state().seconds);
    (made, seconds)
}
