//! What `biplane-macros` tells `biplane-front`: a function's syntax, with its names resolved and its sugar gone.
//!
//! It crosses rustc as one byte string, since the same tree as a constant expression takes longer to compile than the
//! function does.

pub mod methods;
mod tree;

pub use tree::{
    Arm, At, Bound, Closure, Expr, Function, Kind, Literal, LiteralType, Message, Mode, Operator, Param, Passing,
    Pattern, Probe, Receiver, Segment, Site, Statement, Target, Variable,
};

impl Function {
    /// The bytes that the macros put in a literal.
    pub fn encode(&self) -> postcard::Result<Vec<u8>> {
        postcard::to_allocvec(self)
    }

    /// The function that was [encoded](Self::encode).
    pub fn decode(bytes: &[u8]) -> postcard::Result<Self> {
        postcard::from_bytes(bytes)
    }
}

/// Whether a name is in a list of words.
pub fn listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|own| own == name)
}

/// A standard trait's method, as a constant that can be a generic argument.
pub const fn method_id(name: &str) -> u128 {
    let (mut id, mut rest) = (0, name.as_bytes());
    while let [byte, tail @ ..] = rest {
        (id, rest) = (id << 8 | *byte as u128, tail);
    }
    id
}
