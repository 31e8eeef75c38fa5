//! Why lowering stops.

use biplane_ir::Location;

/// Why a kernel is refused.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each field is as its message shows it")]
pub enum Error {
    /// Valid Rust that kernels lack.
    #[error("{at}: {problem}")]
    Unsupported { at: Location, problem: String },
    /// A function reaches itself.
    #[error("{at}: `{function}` calls itself, and kernels cannot recurse. Write it as a loop")]
    Recursion { at: Location, function: &'static str },
    /// The kernel is past a stated limit.
    #[error("{at}: this kernel has more than {limit} {what}, which is the limit")]
    Limit { at: Location, what: &'static str, limit: usize },
    /// The IR refused what was built.
    #[error(transparent)]
    Ir(#[from] biplane_ir::Error),
}

/// Why an expression gives no value.
#[derive(Debug)]
pub enum Stop {
    /// No thread gets past it: the open region has its terminator.
    Diverged,
    /// The kernel is refused.
    Refused(Box<Error>),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Refused(Box::new(error.into()))
    }
}

/// The outcome of lowering an expression.
pub type Flow<T> = Result<T, Stop>;

/// Turns divergence into `None`, where a region ends and code after it may be reached in other ways.
pub(crate) fn reached<T>(flow: Flow<T>) -> Flow<Option<T>> {
    match flow {
        Err(Stop::Diverged) => Ok(None),
        other => other.map(Some),
    }
}
