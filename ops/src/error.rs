//! What can go wrong.

/// The result of an operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation was not queued.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each field is as its message shows it")]
pub enum Error {
    /// The device or the compiler refused.
    #[error(transparent)]
    Device(#[from] biplane::Error),

    /// A tensor does not match the others.
    #[error("{operation}: `{tensor}` has the shape {found:?}, but must have {expected:?}")]
    Shape { operation: &'static str, tensor: &'static str, found: Vec<usize>, expected: Vec<usize> },

    /// An option or a size is outside what the operation takes.
    #[error("{operation}: {problem}")]
    Argument { operation: &'static str, problem: String },

    /// A mistake at some columns of an einsum string or of indexing maps, which count characters from zero.
    #[error("{operation}: {problem}\n  {text}\n  {}{}", " ".repeat(.columns.start), "^".repeat(.columns.len()))]
    Index { operation: &'static str, problem: String, text: String, columns: std::ops::Range<usize> },
}

// `unwrap` and `fn main() -> Result<()>` print this, so it is the message.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

/// Refuses a tensor of another shape than the operation needs.
pub fn expect_shape(operation: &'static str, tensor: &'static str, found: &[usize], expected: &[usize]) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    Err(Error::Shape { operation, tensor, found: found.into(), expected: expected.into() })
}
