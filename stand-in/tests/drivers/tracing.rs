//! The spans that a subscriber sees.

use crate::{kernels::*, on_both};
use biplane_runtime::Grid;
use std::sync::{Arc, Mutex};
use tracing::{Event, Metadata, Subscriber, span};

struct Names(Arc<Mutex<Vec<String>>>);

impl Subscriber for Names {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &span::Attributes<'_>) -> span::Id {
        self.0.lock().unwrap().push(format!("{} {}", span.metadata().name(), span.values()));
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[test]
fn compiling_and_launching_have_spans_that_name_the_kernel() {
    // While there is only one subscriber, `tracing` asks whichever thread meets a span first whether it is wanted.
    let _second = tracing::Dispatch::new(Names(Arc::default()));
    on_both(|_, _, device| {
        let (names, mut out) = (Arc::default(), device.zeros(1)?);
        let mut launch = || device.launch(Grid::cover(1), constant(0x7ace, &mut out));
        tracing::subscriber::with_default(Names(Arc::clone(&names)), || launch().and_then(|()| launch()))?;
        let names = names.lock().unwrap();
        let count = |start: &str| names.iter().filter(|name| name.starts_with(start)).count();
        assert_eq!(["launch ", "compile", "build", "load"].map(count), [2, 1, 1, 1], "{names:?}");
        assert!(names[..2].iter().all(|name| name.contains("constant")), "{names:?}");
        Ok(())
    });
}
