//! How a kernel tells the host that it faulted: through memory, because a trap ruins a driver's context.
//!
//! [`prepare`](crate::prepare) appends two parameters to every kernel: a buffer of [`WORDS`] `u64`s, zeroed at
//! first, and a `u32` tag by which the host knows the kernel. The first thread to fault fills the buffer. It stays
//! filled, through later launches too, until the host zeroes it.

use crate::{Access, Builder, Constant, Format, Kernel, Location, ParamKind, Scalar, Value};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The most 64-bit words that one message's values take. A 128-bit value takes two.
pub const MAX_VALUE_WORDS: usize = 16;
/// Zero, or the tag in the high half and one more than the message's index in the low half.
pub(crate) const STATUS: usize = 0;
/// The thread within its block, then the block along x, y and z. Each is the low half of its word.
pub(crate) const PLACE: usize = 1;
pub(crate) const VALUES: usize = PLACE + 4;
/// The counter of grid barriers, which lives here because each stream has one such buffer.
pub(crate) const BARRIER: usize = VALUES + MAX_VALUE_WORDS;
/// The length of the buffer.
pub const WORDS: usize = BARRIER + 1;

/// Appends the tensor maps, the buffer and the tag to a kernel's parameters.
pub(crate) fn add_params(mut kernel: Kernel) -> Kernel {
    let body = std::mem::take(&mut kernel.body);
    let mut b = Builder::resume(kernel);
    for _ in 0..b.kernel.tensor_maps.len() {
        b.param("map", ParamKind::TensorMap);
    }
    b.param("report", ParamKind::Buffer(Access::Write));
    b.param("tag", ParamKind::Scalar(Scalar::U32));
    Kernel { body, ..b.kernel }
}

/// The buffer and the tag, once they are added.
pub(crate) fn params(kernel: &Kernel) -> [Value; 2] {
    [2, 1].map(|back| kernel.params[kernel.params.len() - back].value)
}

/// Text with holes for values that a kernel computes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Message {
    /// The source that reports it.
    pub location: Location,
    /// The text and the holes, in order.
    pub pieces: Vec<Piece>,
}

/// A part of a message.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Piece {
    /// Shown as it is.
    Text(String),
    /// The next value.
    Value(Scalar, Format),
    /// Starts texts of which one is shown: that whose position the next value is.
    Choice(Scalar),
    /// Starts the next text of a choice.
    Or,
    /// Ends a choice.
    End,
}

impl Message {
    /// The types of the holes.
    pub fn holes(&self) -> impl Iterator<Item = Scalar> {
        self.pieces.iter().filter_map(|piece| {
            if let Piece::Value(scalar, _) | Piece::Choice(scalar) = piece { Some(*scalar) } else { None }
        })
    }

    /// The number of 64-bit words that the holes take.
    pub(crate) fn words(&self) -> usize {
        self.holes().map(|scalar| scalar.bytes().div_ceil(8) as usize).sum()
    }

    pub(crate) fn render(&self, words: &[u64]) -> String {
        let mut words = words.iter().map(|&word| u128::from(word));
        let mut next = |scalar: Scalar| {
            let parts = words.by_ref().take(scalar.bytes().div_ceil(8) as usize);
            Constant::new(scalar, parts.enumerate().map(|(i, word)| word << (64 * i)).sum())
        };
        // For each open choice: how far ahead the chosen text is, and where the current one started.
        let (mut text, mut open) = (String::new(), Vec::new());
        for piece in &self.pieces {
            match *piece {
                Piece::Text(ref part) => text.push_str(part),
                Piece::Value(scalar, format) => text.push_str(&format.number(next(scalar))),
                Piece::Choice(scalar) => open.push((next(scalar).bits(), text.len())),
                Piece::Or | Piece::End => {
                    let Some((ahead, start)) = open.pop() else { continue };
                    text.truncate(if ahead == 0 { text.len() } else { start });
                    open.extend((*piece == Piece::Or).then_some((ahead.wrapping_sub(1), text.len())));
                }
            }
        }
        text
    }
}

/// Shows each hole as `_`.
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pieces.iter().try_for_each(|piece| match piece {
            Piece::Text(text) => f.write_str(text),
            Piece::Value(..) => f.write_str("_"),
            Piece::Or => f.write_str("|"),
            Piece::Choice(_) | Piece::End => Ok(()),
        })
    }
}

/// What a faulting thread reported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The check that failed.
    pub location: Location,
    /// What Rust would have panicked with.
    pub message: String,
    /// The thread within its block, counting along x first.
    pub thread: u32,
    /// The block along x, y and z.
    pub block: [u32; 3],
}

/// The tag of the kernel that faulted, if one did.
pub fn faulted_tag(buffer: &[u64; WORDS]) -> Option<u32> {
    (buffer[STATUS] != 0).then_some((buffer[STATUS] >> 32) as u32)
}

/// Reads a fault with the [messages](crate::Prepared::messages) of the kernel that its tag names.
pub fn read_fault(buffer: &[u64; WORDS], messages: &[Message]) -> Option<Fault> {
    let message = messages.get((buffer[STATUS] as u32).checked_sub(1)? as usize)?;
    Some(Fault {
        location: message.location.clone(),
        message: message.render(&buffer[VALUES..]),
        thread: buffer[PLACE] as u32,
        block: [1, 2, 3].map(|axis| buffer[PLACE + axis] as u32),
    })
}
