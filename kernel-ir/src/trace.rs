//! Spans for the `tracing` crate.

/// Enters a span until the end of the block, if the calling crate has its feature `tracing`.
#[doc(hidden)]
#[macro_export]
macro_rules! span {
    ($level:ident, $name:literal $(, $($fields:tt)*)?) => {
        #[cfg(feature = "tracing")]
        let _span = tracing::span!(target: "biplane", tracing::Level::$level, $name $(, $($fields)*)?).entered();
    };
}
