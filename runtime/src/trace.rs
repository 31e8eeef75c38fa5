//! Spans for the `tracing` crate. Without that feature they are nothing.

/// Notes something in the current span.
#[cfg(feature = "jit")]
macro_rules! event {
    ($level:ident, $($fields:tt)*) => {
        #[cfg(feature = "tracing")]
        tracing::event!(target: "biplane", tracing::Level::$level, $($fields)*);
    };
}

pub(crate) use biplane_ir::span;
#[cfg(feature = "jit")]
pub(crate) use event;

/// Makes work for another thread report to this thread's subscriber and span.
pub(crate) fn inherit<T>(work: impl FnOnce() -> T + Send) -> impl FnOnce() -> T + Send {
    #[cfg(feature = "tracing")]
    let work = {
        let (subscriber, span) = (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current());
        move || tracing::dispatcher::with_default(&subscriber, || span.in_scope(work))
    };
    work
}
