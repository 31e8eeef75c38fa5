//! Why a kernel is refused.

use crate::{Location, Scope, report::Message, target::Target};

/// Why a kernel cannot be compiled.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each field is as its message shows it")]
pub enum Error {
    /// Not all the threads that must run an operation are sure to reach it.
    #[error(
        "{at}: this {operation} needs every thread of the {scope} to reach it, but the condition at {condition} can \
         differ between them. Move it out of the branch; or, if the condition cannot differ, say so with \
         `{scope}::uniform`",
        scope = scope_name(*.scope)
    )]
    DivergentControl { operation: &'static str, scope: Scope, at: Location, condition: Location },
    /// A plane's lanes may disagree about where a fragment is.
    #[error(
        "{at}: a fragment's address and stride must be the same in every lane, but these can differ. If they cannot, \
         say so with `plane::uniform`"
    )]
    VaryingFragmentAddress { at: Location },
    /// A matrix instruction would run with lanes missing.
    #[error(
        "{at}: matrix instructions need whole planes, but a block of {threads} threads is not a multiple of {width}"
    )]
    ShortPlane { at: Location, threads: u32, width: u32 },
    /// The target has no instruction for this fragment.
    #[error("{at}: {target} has no matrix instruction for a {rows}×{columns} fragment of {element}; it has:{}", .target.matrix_summary())]
    NoMatrixInstruction { at: Location, target: &'static Target, element: String, rows: u32, columns: u32 },
    /// It has none that multiplies these fragments.
    #[error(
        "{at}: {target} has no matrix instruction that multiplies {} by {} and adds {}; it has:{}",
        .operands[0], .operands[1], .operands[2], .target.matrix_summary()
    )]
    NoProduct { at: Location, target: &'static Target, operands: Box<[String; 3]> },
    /// A fragment's size does not suit the instructions.
    #[error(
        "{at}: there is no {rows}×{columns} fragment of {element}. Each side is a multiple of 16, up to 256, and the \
         depth of an 8-bit factor is a multiple of 32"
    )]
    FragmentShape { at: Location, element: String, rows: u32, columns: u32 },
    /// A tile cannot have this swizzle.
    #[error(
        "{at}: a tile of {rows} rows of {row_bytes} bytes cannot have a {span}-byte swizzle. A swizzle spans 32, 64 or \
         128 bytes, which must divide a row, and needs a multiple of 8 rows"
    )]
    Swizzle { at: Location, span: u32, rows: u32, row_bytes: u32 },
    /// The target lacks a feature.
    #[error("{at}: {target} has no {feature}; it has {}", features(.target))]
    Lacking { at: Location, target: &'static Target, feature: crate::target::Feature },
    /// An operation was used against its rules.
    #[error("{at}: {problem}")]
    Misuse { at: Location, problem: String },
    /// An `#[unroll]` loop has too many rounds, or an unknown number.
    #[error("{at}: this loop cannot be unrolled, because its number of rounds is not a constant of at most {limit}")]
    NotUnrollable { at: Location, limit: usize },
    /// The checks that break a kernel's `no_runtime_checks`.
    #[error("the kernel is marked `no_runtime_checks`, but these checks cannot be proved to pass:{}", listed(.0))]
    ChecksRemain(Vec<Message>),
    /// The kernel needs more of something than there is.
    #[error("the kernel needs {needed} {what}, but the limit is {limit}")]
    Limit { what: &'static str, needed: u64, limit: u64 },
    /// The verifier found a broken invariant.
    #[error("{at}: malformed IR {stage}: {problem}. This is a bug in Biplane")]
    Malformed { at: Location, stage: &'static str, problem: String },
}

fn scope_name(scope: Scope) -> &'static str {
    match scope {
        Scope::Plane => "plane",
        Scope::Block => "block",
        Scope::Device | Scope::System => "grid",
    }
}

fn features(target: &Target) -> String {
    let names: Vec<_> = target.features().map(|feature| feature.to_string()).collect();
    if names.is_empty() { "only ordinary copies and barriers".into() } else { names.join(", ") }
}

fn listed(checks: &[Message]) -> String {
    checks.iter().map(|check| format!("\n  {}: {check}", check.location)).collect()
}

impl Error {
    /// An error if `needed` is over `limit`.
    pub(crate) fn limit(what: &'static str, needed: u64, limit: u64) -> Result<(), Self> {
        if needed > limit { Err(Self::Limit { what, needed, limit }) } else { Ok(()) }
    }
}
